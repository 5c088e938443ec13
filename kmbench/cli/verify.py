"""`kmbench verify`: the contract's checks, run on a plug-in."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from kmbench.cli.console import say


def verify(
    file: Annotated[Path, Argument(help="A Python file with your own algorithms or seedings.")],
    timeout: Annotated[
        float, Option(min=1, help="The time limit for each check, in seconds.")
    ] = 60,
) -> None:
    """Test your own algorithms with the checks that every built-in algorithm passes.

    Example: kmbench verify my_method.py
    """
    from kmbench.plugins.contract import methods_in, run_checks

    passed = True
    for title, method in methods_in(file).items():
        say(title, style="bold")
        for check, failure in run_checks(method, timeout):
            say(f"  FAILED  {check}: {failure}" if failure else f"  ok      {check}")
            passed &= not failure
    if not passed:
        raise typer.Exit(1)
