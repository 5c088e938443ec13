"""`kmbench inspect`: a description of a file, as the comments of a config to start from."""

import re
from typing import Any

from kmbench.cli.console import out, say
from kmbench.cli.options import with_option_group
from kmbench.cli.reading import DataFile, Reading
from kmbench.errors import advice_for


@with_option_group
@advice_for("command")
def inspect(file: DataFile, reading: Reading) -> None:
    """Show how a data file is read, and print a config that benchmarks algorithms on it.

    Example: kmbench inspect counts.tsv --labels samples.csv > study.yaml
    """
    from kmbench.data.inspection import inspect_source

    description, config = inspect_source(reading.source(file))
    unicode = out.encoding == "utf-8"  # configs are UTF-8, and ASCII is a subset of it
    escape = repr if unicode else ascii
    for line in description:
        say("# " + "".join(escape(c)[1:-1] for c in line))
    say("\n" + _as_yaml(config, unicode))


def _as_yaml(config: dict[str, Any], unicode: bool) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        """Quotes text such as 12e3, which is a number in YAML 1.2 though not to PyYAML."""

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(""), list("-+.0123456789"))
    text = yaml.dump(config, Dumper=Dumper, sort_keys=False, allow_unicode=unicode, width=10**6)
    return text.rstrip()
