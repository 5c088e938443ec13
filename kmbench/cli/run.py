"""The commands that run configs: run and compare."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from kmbench.cli.console import err, say, say_saved
from kmbench.cli.options import RESULTS, Running, with_option_group
from kmbench.cli.progress_bar import trial_progress
from kmbench.cli.report import claim, publish, publish_comparison
from kmbench.errors import InputError
from kmbench.report.drawer import Drawer

if TYPE_CHECKING:
    from kmbench.benchmark.result import BenchmarkResult
    from kmbench.runner.config import Config
    from kmbench.store.folder import OutputFolder


@with_option_group
def run(
    config: Annotated[str, Argument(help="A YAML file, or a shipped config's name.")],
    options: Running,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The output folder; by default results/CONFIG.")
    ] = None,
) -> None:
    """Run a config and print its tables. An interrupted run carries on where it stopped.

    Example: kmbench run leukemia50 --trials 200 --out results/quick
    """
    with Drawer(not options.no_figures, options.jobs) as drawer:
        loaded = options.config(config)
        folder = claim(out or RESULTS / loaded.name, "run", options.no_figures)
        result = _run_into(folder, loaded, options, drawer, alone=True)
    say_saved(folder.path, options.no_figures)
    _exit_if_any_failed([result])


@with_option_group
def compare(
    options: Running,
    configs: Annotated[
        list[str] | None, Argument(help="YAML files, or shipped configs' names.")
    ] = None,
    everything: Annotated[
        bool, Option("--all", help="Take ./configs/*.yaml, or else the shipped configs.")
    ] = False,
    out: Annotated[
        Path, Option(metavar="DIR", help="The output folder; each config gets a subfolder.")
    ] = RESULTS,
) -> None:
    """Run several configs, and compare the algorithms across their data sets.

    Each config's own tables are in its subfolder.

    Example: kmbench compare leukemia50 colon2000
    """
    if everything == bool(configs):
        raise InputError("name the configs to compare, or give --all, but not both")
    loaded = [options.config(each) for each in configs or _all_configs()]
    names = [config.name.casefold() for config in loaded]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two configs are called {twice[0]!r}, and would share a folder")

    folders = [claim(out / config.name, "run", options.no_figures) for config in loaded]
    with (
        claim(out, "compare", options.no_figures) as top,
        Drawer(not options.no_figures, options.jobs) as drawer,
    ):
        results = {
            config.name: _run_into(folder, config, options, drawer, alone=False)
            for folder, config in zip(folders, loaded, strict=True)
        }
        publish_comparison(results, top, drawer)
    _exit_if_any_failed(list(results.values()))


def _all_configs() -> Sequence[Path]:
    from kmbench.runner.config import shipped_configs

    own = Path("configs")
    if not own.is_dir():
        return list(shipped_configs().values())
    if not (found := sorted([*own.glob("*.yaml"), *own.glob("*.yml")])):
        raise InputError(f"{own.absolute()} has no .yaml file")
    return found


def _run_into(
    folder: "OutputFolder", config: "Config", options: Running, drawer: Drawer, alone: bool
) -> "BenchmarkResult":
    """Run one config. Unless it is `alone`, print only what was read from the user's files."""
    from kmbench.benchmark.api import run_plan
    from kmbench.runner.plan import make_plan

    def announce(description: str, builtin: bool) -> None:
        if alone or not builtin:
            say(description)

    execution = options.execution()
    export = partial(publish, drawer=drawer, print_tables=alone)
    with trial_progress(config.name) as progress:
        plan = make_plan(config, announce)
        return run_plan(plan, folder, execution, progress=progress, export=export)


def _exit_if_any_failed(results: Sequence["BenchmarkResult"]) -> None:
    rows = [row for result in results for row in (*result.rows, *result.proofs)]
    if failed := sum(len(row.trials) - row.count for row in rows):
        say(f"Failed trials: {failed:,}. The same command tries them again.", err, "red")
        raise typer.Exit(1)
