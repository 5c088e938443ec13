"""Find the table among the cells of a text file or worksheet: titles, header, body, footer."""

import re
from dataclasses import replace
from itertools import dropwhile, takewhile

import numpy as np

from kmbench.errors import InputError, listing, option
from kmbench.io import vocabulary
from kmbench.io.cells import TextCells
from kmbench.io.file_options import FileOptions, as_list
from kmbench.io.numbers import Kind
from kmbench.io.roles import last_row_is_sum
from kmbench.io.table import Role, Table

HEAD_ROWS = 200  # titles, the header and footnotes are sought among so many rows
HEAD_COLUMNS = 50
LONG_RUN = 7  # so many rising numbers in a row are no accident
FEWEST_FRACTIONS = 13  # for whole numbers above them to stand out

_COMMENT = r"^(#|//|```|[!%])"


class Head:
    """The top left corner of some rows, for questions about the first of them."""

    def __init__(self, cells: TextCells, rows: np.ndarray, columns: np.ndarray) -> None:
        corner = rows[:HEAD_ROWS], columns[:HEAD_COLUMNS]
        self.text = cells.text(*corner)
        self.kinds = cells.kinds(*corner)
        self.words = self.kinds > Kind.NUMBER
        self.numbers = self.kinds == Kind.NUMBER
        self.numeric = self.numbers[1:].sum(axis=0) > self.words[1:].sum(axis=0)  # by column

    def word_recurs(self) -> bool:
        """Return whether a word of the first row comes again in its column, as a class would."""
        return bool(((self.text[1:] == self.text[0]) & self.words[0]).any())

    def starts_with_names(self) -> bool:
        """Return whether words stand above most numbers or, in a table of text, never recur."""
        if self.numeric.any():
            return 2 * self.words[0, self.numeric].sum() >= self.numeric.sum()
        return not self.word_recurs()

    def has_row_names(self) -> bool:
        """Return whether the later rows start with words or whole numbers that never repeat."""
        names = self.text[1:, 0].tolist()
        distinct = len(set(names)) == len(names)
        return distinct and bool(self.words[1:, 0].any() or all(map(str.isdecimal, names)))

    def starts_with_units(self) -> bool:
        """Return whether the first row has text above the numbers, and no name of its own."""
        is_named = self.words[0, 0] and not self.numeric[0]
        if self.numbers[0].any() or (is_named and not vocabulary.units(self.text[0, 0])):
            return False
        return bool((self.words[0] | (self.text[0] == "-"))[self.numeric].any())


def find_table(cells: TextCells, options: FileOptions) -> Table:
    """Return the table without its titles, comments, units, footnotes and totals."""
    written = np.flatnonzero(cells.filled)
    rows = _without_margins(cells, written)
    table = Table(cells, rows, cells.used_columns(rows))
    head = Head(cells, rows, table.columns)
    is_short = _header_is_short(cells, table, head)
    has_header = options.header
    if has_header is None:
        has_header = is_short or _has_header(table, head, options)
    if has_header:
        header = table.row(0)
        header[0] = header[0].lstrip("#").strip() or header[0]
        table = replace(table, rows=rows[1:], header=header)
        if is_short:
            table = replace(table, header=["", *header[:-1]], roles={table.columns[0]: Role.ID})
        if len(rows) > 2 and Head(cells, table.rows, table.columns).starts_with_units():
            table = table.take(slice(1, None))
    skipped = written[np.isin(written, np.append(table.rows, rows[0]), invert=True)]
    table = _without_totals(table.noting("skipped text in rows", map(str, skipped + 1)))
    require_even(cells, table, None if is_short or not has_header else rows[0])
    return table


def require_even(cells: TextCells, table: Table, header_row: int | None = None) -> None:
    """Refuse rows of another length: their cells may have slipped into the wrong columns."""
    rows = table.rows if header_row is None else np.append(header_row, table.rows)
    widths = np.minimum(cells.widths[rows], table.columns[-1] + 1)
    if cells.separator is None or len(set(widths)) < 2:
        return
    if header_row is not None:  # last columns of optional remarks may be left off
        needed = table.columns[~table.is_text & (table.columns < widths[0])].max(initial=0) + 1
        widths[(needed <= widths) & (widths < widths[0])] = widths[0]
    usual = np.bincount(widths).argmax()
    if (uneven := np.flatnonzero(widths != usual)).size:
        others = f" (so do rows {listing(map(str, rows[uneven[1:]] + 1))})" * (len(uneven) > 1)
        raise InputError(
            f"row {rows[uneven[0]] + 1} has {widths[uneven[0]]} fields, and so differs from the "
            f"usual {usual}{others}; look for a lost cell, or a separator inside a value that "
            "lacks quotes"
        )


def _without_margins(cells: TextCells, rows: np.ndarray) -> np.ndarray:
    """Return the rows from the header to the last of the data, less any comments among them."""
    if not rows.size:
        raise InputError("the file is empty")
    first_column = cells.used_columns(rows[:HEAD_ROWS])[:1]
    is_signed = cells.matches(_COMMENT, rows, first_column)[:, 0]
    if is_signed.all():  # then the sign is part of the ids
        return rows
    plain, signed = rows[~is_signed], rows[is_signed]
    lower_half = plain[len(plain) // 2 :]
    columns = cells.used_columns(lower_half[: min(1 + len(lower_half) // 2, HEAD_ROWS)])
    usual = np.quantile(cells.filled[lower_half], 0.6, method="higher")

    plain = plain[_count_titles(cells, plain[:HEAD_ROWS], columns, usual) :]
    plain = plain[: len(plain) - _count_footnotes(cells, plain[-HEAD_ROWS:], usual)]
    head = Head(cells, plain, columns)

    # A row that starts with a comment sign is no comment if it has the shape of the table.
    width = np.bincount(cells.widths[plain]).argmax()
    shaped = (cells.widths[signed] >= width) & (2 * cells.filled[signed] > usual)
    signed = signed[shaped & (cells.filled[signed] <= max(width, cells.filled[plain[0]]))]
    lone_sign = "^#$" if cells.separator == " " else "^$"
    signed = signed[~cells.matches(lone_sign, signed, first_column)[:, 0]]
    above, below = signed[signed < plain[0]], signed[signed > plain[0]]
    below = below[~cells.matches(r"^\S\s", below, first_column)[:, 0]]
    if head.numeric.any():
        below = below[(cells.kinds(below, columns[:HEAD_COLUMNS]) == Kind.NUMBER).any(axis=1)]
    header = above[-1:]
    if header.size and head.starts_with_names():  # of two headers, #OTU ID is the true one
        corner = cells.text(header, first_column)[0, 0].lstrip("# ")
        header = header if vocabulary.any_id(corner) else above[:0]
    return np.sort(np.concatenate([header, plain, below]))


def _is_remark(cells: TextCells, rows: np.ndarray, usual: float) -> np.ndarray:
    """Return a mask of the rows that start with a word and fill at most half the usual cells."""
    kinds = cells.kinds(rows, cells.used_columns(rows)[:HEAD_COLUMNS])
    first = kinds[np.arange(len(rows)), (kinds != Kind.EMPTY).argmax(axis=1)]
    return (first > Kind.NUMBER) & (2 * cells.filled[rows] <= usual)


def _count_titles(cells: TextCells, rows: np.ndarray, columns: np.ndarray, usual: float) -> int:
    """Return how many rows are remarks, or stand with gaps above a full row of names."""
    remarks = int(np.argmin(_is_remark(cells, rows, usual)))
    head = Head(cells, rows, columns)
    is_full = (head.kinds[:, 1:] != Kind.EMPTY).all(axis=1)
    is_full &= cells.filled[rows] >= len(columns) - 1
    full = remarks + int(np.argmax(is_full[remarks:]))
    names = head.text[full]
    are_distinct = len(set(names)) == len(names)
    is_header = are_distinct and Head(cells, rows[full:], columns).starts_with_names()
    if is_header and (head.numbers[remarks:full].sum(axis=1) < 2).all():
        return full
    if remarks and len(columns) == 2 and Head(cells, rows[remarks - 1 :], columns).has_row_names():
        return remarks - 1  # R's header of one name, above ids and one column
    return remarks


def _count_footnotes(cells: TextCells, rows: np.ndarray, usual: float) -> int:
    """Return how many last rows are remarks, from one that is a sentence or is set apart.

    A lone id right under the data is a sample whose values are missing."""
    head = Head(cells, rows, cells.used_columns(rows))
    is_remark = _is_remark(cells, rows, usual) & ~head.numbers.any(axis=1)
    for i in range(np.flatnonzero(~is_remark).max(initial=0) + 1, len(rows)):
        is_sentence = max(len(cell.split()) for cell in head.text[i]) > 2
        if cells.filled[rows[i]] <= 2 and (is_sentence or rows[i] > rows[i - 1] + 1):
            return len(rows) - i
    return 0


def _without_totals(table: Table) -> Table:
    """Leave out a first row of totals, and last rows that sum up the others."""

    def name(i: int) -> str:
        words = (cell for cell in table.row(i)[:HEAD_COLUMNS] if re.search(r"[^\W\d]", cell))
        return next(words, "")

    # Rows such as SD and Max count only below a total or a mean; on their own they may be samples.
    names = list(takewhile(vocabulary.summary, map(name, range(len(table.rows) - 1, 1, -1))))
    totals = list(dropwhile(lambda each: not vocabulary.total(each), reversed(names)))
    table = table.take(slice(len(table.rows) - len(totals)))
    if len(table.rows) > 2 and last_row_is_sum(table):
        totals.append(name(-1) or "the last row")
        table = table.take(slice(-1))
    if len(table.rows) > 2 and vocabulary.total(name(0)):
        totals.append(name(0))
        table = table.take(slice(1, None))
    return table.noting("left out as totals", totals)


def _header_is_short(cells: TextCells, table: Table, head: Head) -> bool:
    """Return whether the first row is names with none above the row names, as R writes them."""
    if min(head.text.shape) < 2 or not head.has_row_names():
        return False
    first, later = table.rows[0], table.rows[1:HEAD_ROWS]
    *names, last = table.row(0)
    is_data = head.words[0, 0] == head.words[1, 0] and not (
        Head(cells, table.rows, table.columns[1:]).starts_with_names()
    )
    if last or not all(names) or is_data:
        return False
    if cells.separator and cells.widths[first] <= table.columns[-1]:
        return bool((cells.widths[later] > table.columns[-1]).all())
    # A spreadsheet has padded the header; or else the last column merely lacks a name.
    is_used = cells.matches(".", later, table.columns[-1:]).mean() > 0.5
    return bool(is_used and head.words[1:, 0].any() and not vocabulary.any_id(names[0]))


def _has_header(table: Table, head: Head, options: FileOptions) -> bool:
    """Return whether the first row is names. Where numbers might be names, ask."""
    if len(table.rows) == 1:
        return bool(head.words.all())
    if head.starts_with_names():
        return True
    if head.word_recurs() or vocabulary.tally(head.text[0, 0]):
        return False

    # Numbers above the numbers: data, or names such as patients' numbers and wavelengths.
    first = table.row(0)
    named = [options.label_column, options.id_column, *as_list(options.drop)]
    for word in (cell for cell in first if re.search(r"[^\W\d]", cell)):
        if word in named or vocabulary.any_id(word.lstrip("# ")) or vocabulary.label(word):
            return True
    if not first[0] and head.has_row_names() and (head.words[1, 0] or all(first[1:])):
        return True
    values = table.numbers(slice(HEAD_ROWS), np.flatnonzero(head.numeric))
    names, below = values[0], values[1:]
    are_whole = (names % 1 == 0).all() and len(set(names)) == len(names) > 1
    count_up = are_whole and names[0] in (0, 1) and (np.diff(names) == 1).all()
    above_fractions = are_whole and (below != below.round()).mean() > 0.8
    if count_up and (len(names) >= LONG_RUN - 1 or (above_fractions and names[0] == 0)):
        return True
    doubts = (
        head.words[0, head.numeric].any(),
        head.words[0, 0] and are_whole and vocabulary.is_unlike(first[0], head.text[1:, 0]),
        len(names) > LONG_RUN and (np.diff(names) > 0).all() and not (np.diff(below) > 0).all(),
        above_fractions and below.size >= FEWEST_FRACTIONS,
        count_up and len(below) > LONG_RUN,
    )
    if any(doubts):
        raise InputError(
            f"cannot tell whether row {table.rows[0] + 1} ({listing(first, 4)}) is names or data; "
            f"set {option('header', True)} or {option('header', False)}"
        )
    return False
