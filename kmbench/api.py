"""Opening the stored result of any command. This needs no kernels, so it imports none."""

from pathlib import Path

from kmbench.benchmark.result import BenchmarkResult
from kmbench.errors import InputError
from kmbench.report.page import Export
from kmbench.store.results import claim_folder, compared_folders, read_result


def load_result(folder: str | Path, *, measure: str | None = None) -> BenchmarkResult:
    """Return the result stored in a folder. It needs neither the data nor the config.

    `measure` replaces the config's, in the verdicts of its `summary`."""
    result = BenchmarkResult.of(read_result(Path(folder)))
    if measure and result.command == "cluster":
        raise InputError(f"{folder} is from 'kmbench cluster', which compares nothing by a measure")
    return result.by_measure(measure) if measure else result


def write_report(
    folder: str | Path, *, measure: str | None = None, export: Export = "page"
) -> BenchmarkResult | dict[str, BenchmarkResult]:
    """Write the tables and the page of a stored result again, without running anything.

    Returns the result or, for the folder of `compare`, the results by name."""
    from kmbench.benchmark.exports import comparison_files, run_files
    from kmbench.clustering.exports import cluster_files

    folder = Path(folder)
    parts = compared_folders(folder)
    results = {part: load_result(part, measure=measure) for part in parts or [folder]}
    for part, result in results.items():
        files_of = cluster_files if result.command == "cluster" else run_files
        if result.rows:  # format 1 stored only the CSV files of `cluster`
            with claim_folder(part, result.command) as locked:
                locked.write_parts(files_of(result, export, None))
    if not parts:
        return results[folder]
    by_name = {part.name: result for part, result in results.items()}
    with claim_folder(folder, "compare") as locked:
        locked.write_parts(comparison_files(by_name, export, None), clear=True)
    return by_name
