"""The commands that run configs: run and compare."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import kmbench
from kmbench.cli.console import err, say, say_saved, show
from kmbench.cli.options import (
    RESULTS,
    RunArguments,
    output_for,
    preloading_for_figures,
    with_option_group,
)
from kmbench.cli.progress_bar import ConsoleObserver
from kmbench.errors import InputError

if TYPE_CHECKING:
    from kmbench.benchmark.result import BenchmarkResult


@with_option_group
def run(
    config: Annotated[str, Argument(help="A YAML file, or a shipped config's name.")],
    options: RunArguments,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The output folder; by default results/CONFIG.")
    ] = None,
) -> None:
    """Run a config and print its tables. An interrupted run resumes where it stopped.

    Example: kmbench run leukemia50 --trials 200 --out results/quick
    """
    observer = ConsoleObserver(describe_builtin_data=options.verbose)
    with observer.loading(), preloading_for_figures(options.no_figures, options.jobs):
        output = output_for(out)
        result = kmbench.run(config, out=output, observer=observer, **options.keywords())
    show(result.report, options.verbose)
    say_saved(output, options.no_figures)
    _exit_if_any_failed([result])


@with_option_group
def compare(
    options: RunArguments,
    configs: Annotated[
        list[str] | None, Argument(help="YAML files, or shipped configs' names.")
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Run ./configs/*.yaml, or else the shipped configs.")
    ] = False,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder of the configs' subfolders; by default results."),
    ] = None,
) -> None:
    """Run several configs, and compare the algorithms across their data sets.

    Each config's own tables are in its subfolder.

    Example: kmbench compare leukemia50 colon2000
    """
    if everything == bool(configs):
        raise InputError("name the configs to compare, or give --all, but not both")
    observer = ConsoleObserver(describe_builtin_data=False, verbose=options.verbose)
    with observer.loading(), preloading_for_figures(options.no_figures, options.jobs):
        from kmbench.benchmark.result import report_of_several

        output = output_for(out)
        results = kmbench.compare(
            configs or _all_configs(), out=output, observer=observer, **options.keywords()
        )
    observer.partial_report(report_of_several(results.values()))
    say_saved(output, options.no_figures, folder=out or RESULTS)
    _exit_if_any_failed(results.values())


def _all_configs() -> Sequence[Path]:
    from kmbench.benchmark.config import shipped_configs

    local = Path("configs")
    if not local.is_dir():
        return list(shipped_configs().values())
    if not (found := sorted([*local.glob("*.yaml"), *local.glob("*.yml")])):
        raise InputError(f"{local.absolute()} has no .yaml file")
    return found


def _exit_if_any_failed(results: Iterable["BenchmarkResult"]) -> None:
    rows = [row for result in results for row in (*result.rows, *result.proofs)]
    if failed := sum(len(row.trials) - row.count for row in rows):
        say(f"Failed trials: {failed:,}. Run the same command to retry them.", err, "red")
    if unscored := sum(row.measure_failures for row in rows):
        say(f"Trials in which a measure failed: {unscored:,}.", err, "red")
    if failed or unscored:
        raise typer.Exit(1)
