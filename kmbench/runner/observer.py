"""How a caller follows the progress of a run."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from kmbench.report.blocks import Block

# Called with the number of trials done, which counts fractions of running ones, and the total.
# The first call reports the stored trials. Later calls may come from another thread.
Progress = Callable[[float, int], None]


class Observer:
    """Receives the events of a run. This base class ignores them; the commands print them."""

    def reading(self, path: Path) -> None:
        """Called for each data file before it is first read."""

    def data_loaded(self, description: str, builtin: bool) -> None:
        """Called for each data set once it has been read and preprocessed."""

    def progress(self, name: str) -> AbstractContextManager[Progress | None]:
        """Return a context that lasts while a config or a data set runs, and yields a callback."""
        return nullcontext()

    def partial_report(self, blocks: Sequence[Block]) -> None:
        """Called by `compare` with each part of its report that is ready before the end."""
