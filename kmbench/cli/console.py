"""Terminal output. Text is never parsed as markup, because it may contain the user's names."""

import errno
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from kmbench.report.blocks import Block, printable

if TYPE_CHECKING:
    from kmbench.store.default_folder import DefaultOutput


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        try:
            super().print(*objects, **options)
        except OSError as error:
            if error.errno != errno.EINVAL:  # which is how Windows reports a closed pipe
                raise
            self.on_broken_pipe()

    def on_broken_pipe(self) -> None:
        """Discard further output: `kmbench run | head` must still save its results."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def say(text: str, console: Console = out, style: str | None = None) -> None:
    """Print text, with any control characters replaced by spaces."""
    console.print("\n".join(map(printable, text.split("\n"))), style=style, soft_wrap=True)


def say_saved(output: "Path | DefaultOutput", no_figures: bool, folder: Path | None = None) -> None:
    """Print the output folder, with any notes on it. `folder` is the top folder of a comparison."""
    if isinstance(output, Path):
        folder, notes = output, []
    else:
        folder, notes = folder or output.chosen or output.parent, output.notes
    page = "" if no_figures else f"; open {folder / 'report.html'}"
    say("\n".join(["", *notes, f"Saved in {folder}{page}"]))


def show(blocks: Iterable[Block], verbose: bool = False) -> None:
    from kmbench.report.writers import terminal

    for renderable in terminal.renderables(blocks, verbose):
        out.print(renderable, crop=False)
