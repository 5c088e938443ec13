"""The folder of other people's data. Tests that read it skip when it is absent."""

import os
from pathlib import Path

EXTERNAL = Path(os.environ.get("KMBENCH_EXTERNAL_DATA", "external-data")).absolute()
