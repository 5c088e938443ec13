"""What a report is made of. Every string is plain text: each format escapes it in its own way."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import isnan

MOST_NAMED = 4  # in a sentence
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Text:
    """A paragraph."""

    text: str
    lead: bool = False  # the finding, set off from the rest


@dataclass(frozen=True)
class Lines:
    """Short lines: one under the other in the terminal, and a list elsewhere."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Preformatted text, shown only on the page."""

    text: str


@dataclass(frozen=True)
class Figure:
    """A rendered figure, shown only on the page. `figures.rendering.render` makes one."""

    name: str  # of its files, without the suffix
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Illustration:
    """The place for some figures. They take long to draw, so only the page asks for them."""

    subject: object


class Strong(str):
    """A cell that is set in bold."""


@dataclass(frozen=True)
class Table:
    """Rows of formatted cells under their headings, with notes below."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    text_columns: int = 1  # this many at the left hold words, the rest numbers
    terminal_notes: bool = True  # False keeps the notes out of the terminal only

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
        """Return each column's width in characters, with its gap, if its heading wraps."""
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
        """Return the indices of the number columns, in runs that fit beside the text columns."""
        widths = self.widths(gap)
        text_widths = widths[: self.text_columns]
        # Text columns wrap at a quarter of the line if that avoids a split. If not, they get half.
        room = width + gap - sum(min(each, width // 4 + gap) for each in text_widths)
        if sum(widths[self.text_columns :]) > room:
            room = width + gap - min(sum(text_widths), width // 2)
        parts: list[list[int]] = [[]]
        for index in range(self.text_columns, len(widths)):
            if parts[-1] and sum(widths[each] for each in [*parts[-1], index]) > room:
                parts.append([])
            parts[-1].append(index)
        return parts


@dataclass(frozen=True)
class PaperTable(Table):
    """A table that also gets files of its own. Its title is a whole caption."""

    label: str = ""  # for LaTeX's \ref; only letters, digits, colons and hyphens
    summary_rows: int = 0  # this many at the foot are ruled off


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. The page lists its outermost sections as its contents."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False  # closed on the page, and left out of the terminal


Block = Text | Lines | Code | Figure | Illustration | Table | Section


def walk(blocks: Iterable[Block], depth: int = 0) -> Iterator[tuple[Block, int]]:
    """Yield every block in reading order, with the number of sections around it."""
    for block in blocks:
        yield block, depth
        if isinstance(block, Section):
            yield from walk(block.blocks, depth + 1)


def nonempty(*blocks: Block) -> list[Block]:
    """Return the blocks that have something to show."""
    contents = ("text", "lines", "rows", "blocks")
    return [each for each in blocks if all(getattr(each, name, True) for name in contents)]


def printable(text: object) -> str:
    """Replace line breaks, and what steers a terminal or the direction of writing, by spaces."""
    return _UNPRINTABLE.sub(" ", str(text))


def formatter(pattern: str, scale: float = 1) -> Callable[[float], str]:
    """Return a function that writes a number by this pattern, and NaN as an empty cell."""
    return lambda value: "" if isnan(value) else pattern.format(value * scale)


whole = formatter("{:,.0f}")
percent = formatter("{:z.1%}")
decimals = formatter("{:z.3f}")
precise = formatter("{:z.6g}")


def rounded(value: float, sign: str = "") -> str:
    """Write three significant digits, or all of those before the point."""
    digits = ",.0f" if abs(value) >= 100 else ".3g"
    return formatter(f"{{:{sign}z{digits}}}")(value)


def span(low: float, high: float, write: Callable[[float], str], between: str = " to ") -> str:
    """Write a range, or one number if both ends are written alike."""
    return write(low) if write(low) == write(high) else write(low) + between + write(high)


def with_interval(value: float, low: float, high: float, write: Callable[[float], str]) -> str:
    """Write a value, and its limits unless they are unknown or add nothing."""
    limits = span(low, high, write)
    return write(value) if limits in ("", write(value)) else f"{write(value)} ({limits})"


def tally(words: Sequence[str], *kinds: str) -> str:
    """Count each of the `kinds` that occurs among the words, as in "2 better, 1 worse"."""
    return ", ".join(f"{words.count(kind)} {kind}" for kind in kinds if kind in words)


def listed(names: Sequence[str]) -> str:
    """Return names as they stand in a sentence."""
    if len(names) > MOST_NAMED:
        names = [*names[: MOST_NAMED - 1], f"{len(names) - MOST_NAMED + 1} others"]
    comma = "; " if any(", " in name for name in names) else ", "
    return " and ".join(filter(None, [comma.join(names[:-1]), names[-1]]))
