"""Opening and reporting the stored result of any command.

The package `clustering` is imported on demand, since it loads kernels that a benchmark's result
does not need."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from kmbench.benchmark.result import BenchmarkResult
from kmbench.errors import InputError
from kmbench.report.page import Export
from kmbench.store.folder import MANIFEST, STORED_RESULT
from kmbench.store.results import (
    claim_folder,
    command_that_wrote,
    compared_folders,
    manifest_file,
    read_manifest,
    read_result,
)

if TYPE_CHECKING:
    from kmbench.clustering.predict import Prediction
    from kmbench.clustering.result import ClusterResult

StoredResult: TypeAlias = "BenchmarkResult | ClusterResult | Prediction"


def load_result(folder: str | Path, *, measure: str | None = None) -> StoredResult:
    """Return the result that `run`, `cluster` or `predict` stored, without its data or config.

    `measure` replaces the config's measure in the verdicts of a benchmark's `summary`."""
    folder = Path(folder)
    if (command := command_that_wrote(folder)) not in ("cluster", "predict"):
        return _load_benchmark(folder, measure)
    if measure:
        raise InputError(
            f"{folder} is from 'kmbench {command}', so a measure cannot be chosen; omit that option"
        )
    from kmbench.clustering.storage import read_cluster_result, read_prediction

    return read_cluster_result(folder) if command == "cluster" else read_prediction(folder)


def write_report(
    folder: str | Path, *, measure: str | None = None, export: Export = "page"
) -> "StoredResult | dict[str, BenchmarkResult]":
    """Write the tables and the page of a stored result again, without running anything.

    Exports that are not written again are removed, and `measure` is recorded in manifest.json.
    Returns the result or, for the folder of `compare`, the results by name."""
    from kmbench.benchmark.exports import comparison_files

    folder = Path(folder)
    if not (subfolders := compared_folders(folder)):
        result = load_result(folder, measure=measure)
        _write_exports(folder, result, export)
        return result
    results = {each.name: _load_benchmark(each, measure) for each in subfolders}
    for subfolder in subfolders:
        _write_exports(subfolder, results[subfolder.name], export)
    with claim_folder(folder, "compare") as locked:
        locked.write_parts(comparison_files(results, export, None))
    return results


def _load_benchmark(folder: Path, measure: str | None) -> BenchmarkResult:
    result = BenchmarkResult.of(read_result(folder))
    measure = measure or _reported_measure(folder)
    if measure and measure != result.manifest["config"].get("measure"):
        return result.by_measure(measure)
    return result


def _reported_measure(folder: Path) -> str | None:
    """Return the measure in manifest.json. `write_report` changes it, but never the archive."""
    match read_manifest(folder / MANIFEST):
        case {"config": {"measure": str(measure)}}:
            return measure
    return None


def _write_exports(folder: Path, result: StoredResult, export: Export) -> None:
    if isinstance(result, BenchmarkResult):
        from kmbench.benchmark.exports import run_files

        parts = run_files(result, export, None)
        if result.manifest["config"].get("measure") != _reported_measure(folder):
            # The manifest is written with the tables, so that their measures always agree.
            parts = chain([{**manifest_file(result.manifest), **next(parts, {})}], parts)
        with claim_folder(folder, "run") as locked:
            locked.write_parts(parts, keep=STORED_RESULT)
        return
    from kmbench.clustering.predict import Prediction
    from kmbench.clustering.prediction_report import prediction_files
    from kmbench.clustering.report import cluster_files

    if isinstance(result, Prediction):
        with claim_folder(folder, "predict") as locked:
            locked.write_parts(prediction_files(result, export), keep=STORED_RESULT)
    elif result.plot_data:  # in format 1, the CSV files are the stored result itself
        with claim_folder(folder, "cluster") as locked:
            locked.write_parts(cluster_files(result, export, None), keep=STORED_RESULT)
