"""The regression run."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import kmbench
from kmbench.cli.console import say
from kmbench.cli.options import Jobs
from kmbench.cli.progress_bar import trial_progress
from kmbench.errors import InputError
from kmbench.shipped_files import REFERENCE


def check(
    configs: Annotated[
        list[str] | None, Argument(help="By default, all the shipped configs.")
    ] = None,
    accept: Annotated[bool, Option("--accept", help="Make the new values the reference.")] = False,
    reference: Annotated[
        Path | None, Option(metavar="DIR", help="The tables; by default the shipped ones.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """Run the shipped configs afresh, and name each cell that has left its reference value.

    Example: kmbench check leukemia50
    """
    from kmbench.benchmark.api import run_plan
    from kmbench.papers.regression import accept_as_reference, differences
    from kmbench.runner.config import load_config, shipped_configs
    from kmbench.runner.execute import Execution
    from kmbench.runner.plan import make_plan

    if accept and not reference and REFERENCE.is_relative_to(Path(kmbench.__file__).parent):
        raise InputError("--accept would change the installed package; add --reference DIR")
    passed = True
    # The reference is of the trials on all the samples.
    for config in [
        load_config(each, resamples=0) for each in configs or shipped_configs().values()
    ]:
        with trial_progress(config.name) as bar:
            result = run_plan(make_plan(config), None, Execution(jobs), progress=bar)
        table = (reference or REFERENCE) / f"{config.name}.csv"
        moved = [] if accept and not table.exists() else list(differences(result, table))
        failures = result.trials["message"].dropna().unique()
        verdict = "FAILED" if len(failures) else "ok" if not moved else "DIFFERS"
        if accept and verdict != "FAILED":
            accept_as_reference(result, table)
            verdict = "accepted"
        say("\n  ".join([f"{config.name}: {verdict}", *failures[:5], *moved]))
        passed &= verdict in ("ok", "accepted")
    if not passed:
        say("If the change is meant, --accept records the new values.")
        raise typer.Exit(1)
