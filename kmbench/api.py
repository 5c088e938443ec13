"""Opening a stored result. This needs no kernels, so it imports none."""

from pathlib import Path

from kmbench.benchmark.result import BenchmarkResult
from kmbench.errors import InputError
from kmbench.store.results import read_result


def load_result(folder: str | Path, *, measure: str | None = None) -> BenchmarkResult:
    """Return the result stored in a folder. It needs neither the data nor the config.

    `measure` replaces the config's, in the verdicts of its `summary`."""
    result = BenchmarkResult.of(read_result(Path(folder)))
    if measure and result.command == "cluster":
        raise InputError(f"{folder} is from 'kmbench cluster', which compares nothing by a measure")
    return result.by_measure(measure) if measure else result
