"""The blocks that make up a report. Every string is plain text, which the writers escape."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    lead: bool = False  # a main finding, which is emphasised


@dataclass(frozen=True)
class Lines:
    """Short lines of text. Every format except the terminal shows them as a list."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Preformatted text, shown only on the page."""

    text: str


@dataclass(frozen=True)
class LazyFigure:
    """A figure, shown only on the page. Drawing is slow, so it is deferred until it is needed.

    `draw` must be called within `figures.style.drawing()`. It may be a closure."""

    name: str  # of its files, without the suffix
    caption: str
    draw: Callable[[], "Figure"] = field(compare=False)

    def with_notes(self, *notes: str) -> "LazyFigure":
        """Return the figure with these sentences appended to its caption."""
        return replace(self, caption=" ".join(filter(None, [self.caption, *notes])))

    def __reduce__(self) -> tuple[Any, ...]:
        from joblib import wrap_non_picklable_objects

        draw = wrap_non_picklable_objects(self.draw, keep_wrapper=False)
        return LazyFigure, (self.name, self.caption, draw)


class Strong(str):
    """A cell that is set in bold."""


class Emphasis(str):
    """A cell that is set in italics."""


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells under their headings, with notes below."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1  # the number of leading columns that hold text; the rest hold numbers
    terminal_notes: bool = True  # whether the terminal shows the notes
    verbose_only: bool = False  # whether the terminal shows the table only with --verbose

    @classmethod
    def of(
        cls,
        title: str,
        columns: Mapping[str, Iterable[str]],
        notes: Sequence[str] = (),
        text_columns: int = 1,
        terminal_notes: bool = True,
    ) -> "Table":
        """Build a table from each heading's cells, leaving out empty columns and notes."""
        cells = {heading: list(column) for heading, column in columns.items()}
        kept = {heading: column for heading, column in cells.items() if any(column)}
        rows = list(zip(*kept.values(), strict=True))
        notes = [note for note in notes if note]
        return cls(title, list(kept), rows, notes, text_columns, terminal_notes)

    def widths(self, gap: int) -> list[int]:
        """Return each column's width in characters, including the gap. Headings may wrap."""
        return [
            gap + max(map(len, [*heading.split(), "", *(row[index] for row in self.rows)]))
            for index, heading in enumerate(self.columns)
        ]

    def split(self, width: int, gap: int = 2) -> Iterator["Table"]:
        """Yield parts of about `width` characters, each repeating the text columns."""
        text_indices = list(range(self.text_columns))
        parts = self._number_columns_by_part(width, gap)
        for part in parts:
            yield replace(
                self,
                title=self.title + ("" if part is parts[0] else " (continued)"),
                columns=[self.columns[index] for index in text_indices + part],
                rows=[
                    [row[index] for index in text_indices + part]
                    for row in self.rows
                    if len(parts) == 1 or any(row[index] for index in part)
                ],
                notes=self.notes if part is parts[-1] else (),
            )

    def _number_columns_by_part(self, width: int, gap: int) -> list[list[int]]:
        """Return the indices of the number columns, in groups that fit beside the text columns."""
        widths = self.widths(gap)
        text_widths = widths[: self.text_columns]
        # Text columns wrap at a quarter of the line if that avoids a split. If not, they get half.
        available = width + gap - sum(min(each, width // 4 + gap) for each in text_widths)
        if sum(widths[self.text_columns :]) > available:
            available = width + gap - min(sum(text_widths), width // 2)
        parts: list[list[int]] = [[]]
        for index in range(self.text_columns, len(widths)):
            if parts[-1] and sum(widths[each] for each in [*parts[-1], index]) > available:
                parts.append([])
            parts[-1].append(index)
        return parts


@dataclass(frozen=True)
class PaperTable(Table):
    """A table for publication, also exported on its own. Its title is a full caption."""

    label: str = ""  # for LaTeX's \ref; only letters, digits, colons and hyphens
    summary_rows: int = 0  # the number of final rows that are set below a rule


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. The page lists its outermost sections as its contents."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False  # collapsed on the page, and in the terminal only with --verbose
    verbose_only: bool = False  # open on the page, and in the terminal only with --verbose


Block = Text | Lines | Code | LazyFigure | Table | Section


def walk(blocks: Iterable[Block], depth: int = 0) -> Iterator[tuple[Block, int]]:
    """Yield every block in reading order, with its nesting depth."""
    for block in blocks:
        yield block, depth
        if isinstance(block, Section):
            yield from walk(block.blocks, depth + 1)


def nonempty(*blocks: Block) -> list[Block]:
    """Return the blocks that have content."""
    contents = ("text", "lines", "rows", "blocks")
    return [each for each in blocks if all(getattr(each, name, True) for name in contents)]


def printable(text: object) -> str:
    """Replace line breaks, control characters and bidirectional overrides by spaces."""
    return _UNPRINTABLE.sub(" ", str(text))
