"""The regression run."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import kmbench
from kmbench.cli.console import say
from kmbench.cli.options import Jobs
from kmbench.cli.progress_bar import ConsoleObserver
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
    from kmbench.benchmark.config import config_name, shipped_configs
    from kmbench.papers.regression import accept_as_reference, differences

    if accept and not reference and REFERENCE.is_relative_to(Path(kmbench.__file__).parent):
        raise InputError("--accept would change the installed package; add --reference DIR")
    passed = True
    observer = ConsoleObserver(describe_builtin_data=False, describe_files=False)
    for name, config in [
        (config_name(each), each) for each in configs or shipped_configs().values()
    ]:
        # The reference tables cover only the trials on all the samples.
        result = kmbench.run(config, resamples=0, jobs=jobs, observer=observer)
        table = (reference or REFERENCE) / f"{name}.csv"
        moved = [] if accept and not table.exists() else list(differences(result, table))
        failures = result.trials["message"].dropna().unique()
        verdict = "FAILED" if len(failures) else "ok" if not moved else "DIFFERS"
        if accept and verdict != "FAILED":
            accept_as_reference(result, table)
            verdict = "accepted"
        say("\n  ".join([f"{name}: {verdict}", *failures[:5], *moved]))
        passed &= verdict in ("ok", "accepted")
    if not passed:
        say("If the change is meant, --accept records the new values.")
        raise typer.Exit(1)
