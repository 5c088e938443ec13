"""`kmbench report`, and the writing of reports that the other commands share with it."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from kmbench.cli.console import say, say_saved, show
from kmbench.cli.options import MeasureName, NoFigures
from kmbench.report.drawer import Drawer

if TYPE_CHECKING:
    from kmbench.benchmark.exports import Files
    from kmbench.benchmark.result import BenchmarkResult
    from kmbench.store.folder import OutputFolder


def report(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output of run, compare or cluster.")],
    measure: MeasureName = None,
    no_figures: NoFigures = False,
) -> None:
    """Draw the tables and figures of stored results again, without running anything.

    Example: kmbench report results/cancer13 --measure sse
    """
    with Drawer(not no_figures) as drawer:
        _report(folder, measure, drawer)


def _report(folder: Path, measure: str | None, drawer: Drawer) -> None:
    from kmbench.api import load_result
    from kmbench.store.results import compared_folders

    parts = compared_folders(folder)
    results = {part: load_result(part, measure=measure) for part in parts or [folder]}
    for part, result in results.items():
        with claim(part, result.command, not drawer.wanted, check_now=False) as locked:
            locked.write_parts(publish(result, drawer, print_tables=not parts))
    if parts:
        with claim(folder, "compare", not drawer.wanted, check_now=False) as locked:
            by_name = {part.name: result for part, result in results.items()}
            publish_comparison(by_name, locked, drawer)
    elif results[folder].rows:
        say_saved(folder, not drawer.wanted)
    else:
        say(f"\n{folder} is of format 1, which kept too little to draw again; its files stay.")


def claim(path: Path, command: str, no_figures: bool, check_now: bool = True) -> "OutputFolder":
    """Return a command's output folder. With `check_now`, refuse before any work is done if the
    output would replace a file of the user's."""
    from kmbench.benchmark.exports import file_names
    from kmbench.store.results import claim_folder

    return claim_folder(path, command, file_names(command, not no_figures) if check_now else ())


def publish_comparison(
    results: Mapping[str, "BenchmarkResult"], folder: "OutputFolder", drawer: Drawer
) -> None:
    from kmbench.benchmark import document, exports

    blocks = document.report_of_several(list(results.values()))
    page = drawer.begin(exports.comparison_page(results, blocks))
    show(blocks)
    folder.write_parts(chain([exports.comparison_files(results, blocks)], page), clear=True)
    say_saved(folder.path, not drawer.wanted)


def publish(
    result: "BenchmarkResult", drawer: Drawer, print_tables: bool = True
) -> Iterator["Files"]:
    """Print a result's tables. Return their files, and then those of the page."""
    from kmbench.benchmark import document, exports
    from kmbench.clustering import report as clusters

    is_cluster = result.command == "cluster"
    blocks = clusters.report_of(result) if is_cluster else document.report_of(result)
    # In format 1 the files of `cluster` are its result, and nothing else was kept.
    page = drawer.begin(exports.page_of(result, blocks)) if result.rows else None
    if print_tables:
        show(blocks)
    if page is None:
        return iter(())
    tables = exports.cluster_files(result) if is_cluster else exports.run_files(result, blocks)
    return chain([tables], page)
