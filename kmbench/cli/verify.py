"""The contract suite, on a plug-in."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from kmbench.cli.console import say
from kmbench.errors import InputError

if TYPE_CHECKING:
    from kmbench.core.method import Method


def verify(
    file: Annotated[Path, Argument(help="A Python file of algorithms or seedings.")],
    timeout: Annotated[float, Option(min=1, help="Seconds that each test may take.")] = 60,
) -> None:
    """Put a plug-in through the tests that every built-in algorithm passes.

    Example: kmbench verify examples/macqueen.py
    """
    from kmbench.plugins.catalogue import Catalogue
    from kmbench.plugins.discovery import from_file

    catalogue = Catalogue([file])
    methods = {}
    for (kind, name), plugin in from_file(file).items():
        declared = (plugin.definition if kind == "algorithm" else plugin).declared
        if required := [each.name for each in declared.values() if each.default is each.empty]:
            raise InputError(f"{name} is tested at its defaults, so give {required[0]!r} one")
        if kind == "algorithm":
            methods[name] = catalogue.find(name).configure({})
        else:
            title = f"{name}, as the start of kmeans"
            methods[title] = catalogue.find("kmeans").configure({"init": name})
    passed = True
    for title, method in methods.items():
        say(title, style="bold")
        for clause, breach in _breaches(method, timeout):
            say(f"  FAILED  {clause}: {breach}" if breach else f"  ok      {clause}")
            passed &= not breach
    if not passed:
        raise typer.Exit(1)


def _breaches(method: "Method", timeout: float) -> Iterator[tuple[str, str | None]]:
    """Yield each clause and how the method breaks it. A crash or a hang fails only its clause."""
    from kmbench.child_process import ChildProcess, ProcessDied
    from kmbench.plugins import contract

    waiting = list(contract.CLAUSES)
    while waiting:
        with closing(ChildProcess()) as child:
            while waiting and child.alive:
                clause = waiting.pop(0)
                try:
                    yield clause, child.call(contract.breach, method, clause, timeout=timeout)
                except ProcessDied as death:
                    yield clause, str(death)
