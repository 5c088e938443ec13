"""`kmbench check`: the regression check against reference tables."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import kmbench
from kmbench.cli.console import say
from kmbench.cli.options import Jobs, Plugins
from kmbench.cli.progress_bar import ConsoleObserver

_STATUS_TEXT = {
    "ok": "matches the reference",
    "accepted": "saved as the reference",
    "DIFFERS": "DIFFERS from the reference",
    "FAILED": "some trials FAILED",
}


def check(
    configs: Annotated[
        list[str] | None,
        Argument(help="YAML files or names of shipped configs; by default all shipped configs."),
    ] = None,
    accept: Annotated[
        bool, Option("--accept", help="Save the new results as the reference tables.")
    ] = False,
    reference: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="The folder of the reference tables; by default the shipped one."
        ),
    ] = None,
    jobs: Jobs = None,
    plugin: Plugins = None,
) -> None:
    """Run configs again, and list the results that differ from the saved reference tables.

    Example: kmbench check leukemia50
    """
    from kmbench.benchmark.config import config_name, shipped_configs
    from kmbench.papers.regression import check_result, reference_folder

    folder = reference_folder(reference, accept)
    named = [(config_name(each), each) for each in configs or shipped_configs().values()]
    observer = ConsoleObserver(describe_builtin_data=False, describe_files=False)
    outcomes = []
    for name, config in named:
        # The reference tables cover only the trials on all the samples.
        result = kmbench.run(
            config, resamples=0, jobs=jobs, plugins=plugin or (), observer=observer
        )
        outcome = check_result(result, folder / f"{name}.csv", accept)
        say("\n  ".join([f"{name}: {_STATUS_TEXT[outcome.status]}", *outcome.messages]))
        outcomes.append(outcome)
    if any(outcome.status == "DIFFERS" for outcome in outcomes):
        say("To save the new results as the reference, run the command again with --accept.")
    if not all(outcome.passed for outcome in outcomes):
        raise typer.Exit(1)
