"""Blocks as text for the terminal, through rich."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import rich.box
import rich.table
import rich.text
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, Segments

from kmbench.report.blocks import Block, Lines, Section, Table, Text, printable


def renderables(blocks: Iterable[Block], verbose: bool = False) -> Iterator[RenderableType]:
    """Yield the objects for rich to print. Figures and code are always left out."""
    for block in blocks:
        match block:
            case Section(folded=True) | Section(verbose_only=True) if not verbose:
                pass
            case Table(verbose_only=True) if not verbose:
                pass
            case Section():
                yield from ("", _text(block.title, "bold underline"))
                yield from renderables(block.blocks, verbose)
            case Text():
                yield from ("", _text(block.text, "bold" if block.lead else ""))
            case Lines() if block.lines:
                yield ""
                # The lines are not wrapped, so that each stays one line in a log.
                yield from (Segments([Segment(printable(line) + "\n")]) for line in block.lines)
            case Table():
                yield _SplitTable(block)


def _text(text: str, style: str = "") -> rich.text.Text:
    """Wrap a string so that rich never reads it as markup."""
    return rich.text.Text(printable(text), style)


@dataclass(frozen=True)
class _SplitTable:
    """A table that is split to the terminal's width, so that no number is truncated."""

    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in self.table.split(options.max_width):
            grid = rich.table.Table(
                box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False
            )
            for index, heading in enumerate(map(printable, part.columns)):
                if index < part.text_columns:
                    grid.add_column(_text(heading), overflow="fold")
                    continue
                words = [*heading.split(), *(row[index] for row in part.rows)]
                width = max(_text(word).cell_len for word in words)
                lines = _text(heading).wrap(console, width, justify="right")
                header = rich.text.Text("\n").join(lines)
                grid.add_column(header, justify="right", width=width, no_wrap=True)
            for row in part.rows:
                grid.add_row(*map(_text, row))
            yield from ("", _text(part.title, "bold"), grid)
            if part.terminal_notes:
                yield from (_text(note, "dim") for note in part.notes)
