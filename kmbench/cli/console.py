"""Where the commands print. Text is never read as markup, since much of it is the user's."""

import os
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console

from kmbench.report.blocks import Block, printable


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Discard further output: `kmbench run | head` must still save its results."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str, console: Console = out, style: str | None = None) -> None:
    """Print lines that may hold the user's names."""
    console.print("\n".join(map(printable, text.split("\n"))), style=style, soft_wrap=True)


def say_saved(folder: Path, no_figures: bool) -> None:
    page = "" if no_figures else f"; open {folder / 'report.html'}"
    say(f"\nSaved in {folder}{page}")


def show(blocks: Iterable[Block]) -> None:
    from kmbench.report.writers import terminal

    for renderable in terminal.renderables(blocks):
        out.print(renderable, crop=False)
