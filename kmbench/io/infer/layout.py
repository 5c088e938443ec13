"""Find the header and the data in a text file or worksheet, among titles and footnotes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import dropwhile, takewhile

import numpy as np

from kmbench.errors import InputError, counted, listing, option
from kmbench.io.file_options import FileOptions, as_list
from kmbench.io.infer import vocabulary
from kmbench.io.infer.roles import last_row_is_sum
from kmbench.io.lookup import find_name
from kmbench.io.numbers import CellType
from kmbench.io.table import RawTable, Role
from kmbench.io.text_cells import TextCells

PREVIEW_ROWS = 200  # the number of rows that are searched for titles, the header and footnotes
PREVIEW_COLUMNS = 50
MIN_INCREASING_RUN = 7  # this many increasing numbers in a row are not a coincidence
MIN_FRACTIONAL_CELLS = 13  # integers above this many fractional values may be a header

_COMMENT = r"^(#|//|```|[!%])"


class Preview:
    """The top left corner of a selection of cells, from which its first row is classified."""

    def __init__(self, cells: TextCells, rows: np.ndarray, columns: np.ndarray) -> None:
        corner = rows[:PREVIEW_ROWS], columns[:PREVIEW_COLUMNS]
        self.text = cells.text(*corner)
        self.types = cells.types(*corner)
        self.is_text = self.types > CellType.NUMBER
        self.is_number = self.types == CellType.NUMBER
        self.numeric_columns = self.is_number[1:].sum(axis=0) > self.is_text[1:].sum(axis=0)

    def first_row_text_repeats(self) -> bool:
        """Return whether text in the first row is repeated in its column, as a label would be."""
        return bool(((self.text[1:] == self.text[0]) & self.is_text[0]).any())

    def starts_with_header(self) -> bool:
        """Return whether the first row looks like a header.

        It must have text above at least half of the numeric columns. If no column is numeric, its
        text must not be repeated below.
        """
        if self.numeric_columns.any():
            return 2 * self.is_text[0, self.numeric_columns].sum() >= self.numeric_columns.sum()
        return not self.first_row_text_repeats()

    def has_row_names(self) -> bool:
        """Return whether the first column holds distinct text or integers below the first row."""
        names = self.text[1:, 0].tolist()
        distinct = len(set(names)) == len(names)
        return distinct and bool(self.is_text[1:, 0].any() or all(map(str.isdecimal, names)))


def find_table(cells: TextCells, options: FileOptions) -> RawTable:
    """Return the table without its titles, comments, units, footnotes and totals."""
    non_empty = np.flatnonzero(cells.n_filled)
    rows = _table_rows(cells, non_empty)
    table = RawTable(cells, rows, cells.used_columns(rows))
    preview = Preview(cells, rows, table.columns)
    is_short = _header_is_short(cells, table, preview)
    has_header = options.header
    if has_header is None:
        has_header = is_short or _has_header(table, preview, options)
    commented = _commented_header(cells, non_empty[non_empty < rows[0]], len(table.columns))
    if (
        commented
        and not (is_short or preview.starts_with_header())
        and (options.header or (options.header is None and not has_header))
    ):
        table, has_header = replace(table, header=commented), False
        non_empty = np.delete(non_empty, np.searchsorted(non_empty, rows[0]) - 1)
    if has_header:
        header = table.row(0)
        header[0] = header[0].lstrip("#").strip() or header[0]
        table = replace(table, rows=rows[1:], header=header)
        if is_short:
            table = replace(table, header=["", *header[:-1]], roles={table.columns[0]: Role.ID})
        if len(rows) > 2 and _starts_with_units(cells, table, options):
            table = table.take(slice(1, None))
    skipped = non_empty[np.isin(non_empty, np.append(table.rows, rows[0]), invert=True)]
    table = _without_totals(
        table.with_note("rows skipped as titles, units or comments", map(str, skipped + 1))
    )
    check_row_widths(cells, table, None if is_short or not has_header else rows[0])
    return table


def check_row_widths(cells: TextCells, table: RawTable, header_row: int | None = None) -> None:
    """Reject rows of unequal width, because their cells may be in the wrong columns."""
    rows = table.rows if header_row is None else np.append(header_row, table.rows)
    widths = np.minimum(cells.widths[rows], table.columns[-1] + 1)
    if cells.separator is None or len(set(widths)) < 2:
        return
    if header_row is not None:  # a row may omit trailing columns of text
        needed = table.columns[~table.is_text & (table.columns < widths[0])].max(initial=0) + 1
        widths[(needed <= widths) & (widths < widths[0])] = widths[0]
    typical = np.bincount(widths).argmax()
    if (uneven := np.flatnonzero(widths != typical)).size:
        others = listing(map(str, rows[uneven[1:]] + 1))
        others = others and f" (other irregular rows: {others})"
        raise InputError(
            f"row {rows[uneven[0]] + 1} has {counted(widths[uneven[0]], 'field')}, but most rows "
            f"have {typical}{others}; look for a missing cell, or for an unquoted value that "
            "contains the separator"
        )


def _commented_header(cells: TextCells, rows_above: np.ndarray, width: int) -> list[str] | None:
    """Return the words of a comment such as `# a b c`, if it has one word for each column.

    `numpy.savetxt` writes its header in this way.
    """
    if not rows_above.size:
        return None
    columns = np.arange(cells.widths[rows_above[-1]])
    line = " ".join(cells.text(rows_above[-1:], columns)[0])
    words = line.lstrip("#% ").replace(",", " ").split()
    are_names = all(re.search(r"[^\W\deE]|^[eE]", word) for word in words)
    fits_table = len(set(words)) == len(words) == width
    return words if line[0] in "#%" and fits_table and are_names else None


def _starts_with_units(cells: TextCells, table: RawTable, options: FileOptions) -> bool:
    """Return whether the first row has text above numeric columns, and no row name."""
    preview = Preview(cells, table.rows, table.columns)
    name, heading = preview.text[0, 0], (table.header or [""])[0]
    # Above numeric gene ids, text in the first column names a row of sample metadata.
    is_named = preview.is_text[0, 0] and (
        not preview.numeric_columns[0]
        or not heading
        or vocabulary.any_id(heading)
        or vocabulary.label(name)
        or find_name(options.label_column, [name]) is not None
    )
    if preview.is_number[0].any() or (is_named and not vocabulary.units(name)):
        return False
    return bool((preview.is_text[0] | (preview.text[0] == "-"))[preview.numeric_columns].any())


def _table_rows(cells: TextCells, rows: np.ndarray) -> np.ndarray:
    """Return the rows from the header to the last data row, without the comments among them."""
    if not rows.size:
        raise InputError("the file is empty")
    first_column = cells.used_columns(rows[:PREVIEW_ROWS])[:1]
    has_marker = cells.matches(_COMMENT, rows, first_column)[:, 0]
    if has_marker.all():  # the comment marker is then part of the ids
        return rows
    plain, comments = rows[~has_marker], rows[has_marker]
    lower_half = plain[len(plain) // 2 :]
    columns = cells.used_columns(lower_half[: min(1 + len(lower_half) // 2, PREVIEW_ROWS)])
    typical = np.quantile(cells.n_filled[lower_half], 0.6, method="higher")

    plain = plain[_count_titles(cells, plain[:PREVIEW_ROWS], columns, typical) :]
    plain = plain[: len(plain) - _count_footnotes(cells, plain[-PREVIEW_ROWS:], typical)]
    preview = Preview(cells, plain, columns)

    # A row that starts with a comment marker is data if it has the shape of the table.
    width = np.bincount(cells.widths[plain]).argmax()
    fits_table = (cells.widths[comments] >= width) & (2 * cells.n_filled[comments] > typical)
    fits_table &= cells.n_filled[comments] <= max(width, cells.n_filled[plain[0]])
    comments = comments[fits_table]
    lone_marker = "^#$" if cells.separator == " " else "^$"
    comments = comments[~cells.matches(lone_marker, comments, first_column)[:, 0]]
    above, below = comments[comments < plain[0]], comments[comments > plain[0]]
    below = below[~cells.matches(r"^\S\s", below, first_column)[:, 0]]
    if preview.numeric_columns.any():
        is_number = cells.types(below, columns[:PREVIEW_COLUMNS]) == CellType.NUMBER
        below = below[is_number.any(axis=1)]
    header = above[-1:]
    # Prefer a commented header that names ids, such as #OTU ID.
    if header.size and preview.starts_with_header():
        corner = cells.text(header, first_column)[0, 0].lstrip("# ")
        header = header if vocabulary.any_id(corner) else above[:0]
    return np.sort(np.concatenate([header, plain, below]))


def _is_remark(cells: TextCells, rows: np.ndarray, typical: float) -> np.ndarray:
    """Return a mask of the rows that start with text and fill at most half the typical cells."""
    types = cells.types(rows, cells.used_columns(rows)[:PREVIEW_COLUMNS])
    first = types[np.arange(len(rows)), (types != CellType.EMPTY).argmax(axis=1)]
    return (first > CellType.NUMBER) & (2 * cells.n_filled[rows] <= typical)


def _count_titles(cells: TextCells, rows: np.ndarray, columns: np.ndarray, typical: float) -> int:
    """Return the number of leading rows that are remarks, or group names above a header."""
    remarks = int(np.argmin(_is_remark(cells, rows, typical)))
    preview = Preview(cells, rows, columns)
    is_full = (preview.types[:, 1:] != CellType.EMPTY).all(axis=1)
    is_full &= cells.n_filled[rows] >= len(columns) - 1
    full = remarks + int(np.argmax(is_full[remarks:]))
    names = preview.text[full]
    if len(set(names)) < len(names) and full + 2 < len(rows):
        below = Preview(cells, rows[full + 1 :], columns)
        if below.numeric_columns.any() and below.is_text[0, below.numeric_columns].all():
            full, names = full + 1, below.text[0]
    are_distinct = len(set(names)) == len(names)
    is_header = are_distinct and Preview(cells, rows[full:], columns).starts_with_header()
    if is_header and (preview.is_number[remarks:full].sum(axis=1) < 2).all():
        return full
    may_be_header = remarks and len(columns) == 2
    if may_be_header and Preview(cells, rows[remarks - 1 :], columns).has_row_names():
        return remarks - 1  # R's header with one name, above the ids and a single column
    return remarks


def _count_footnotes(cells: TextCells, rows: np.ndarray, typical: float) -> int:
    """Return the number of trailing rows that are footnotes.

    Footnotes start with a sentence or after an empty row. A single id directly below the data is a
    sample whose values are missing.
    """
    preview = Preview(cells, rows, cells.used_columns(rows))
    is_remark = _is_remark(cells, rows, typical) & ~preview.is_number.any(axis=1)
    for i in range(np.flatnonzero(~is_remark).max(initial=0) + 1, len(rows)):
        is_sentence = max(len(cell.split()) for cell in preview.text[i]) > 2
        if cells.n_filled[rows[i]] <= 2 and (is_sentence or rows[i] > rows[i - 1] + 1):
            return len(rows) - i
    return 0


def _without_totals(table: RawTable) -> RawTable:
    """Remove a first row of totals, and last rows that summarise the others."""

    def name(i: int) -> str:
        words = (cell for cell in table.row(i)[:PREVIEW_COLUMNS] if re.search(r"[^\W\d]", cell))
        return next(words, "")

    # Rows such as SD and Max are summaries only below a total or a mean. Alone, they are data.
    names = list(takewhile(vocabulary.summary, map(name, range(len(table.rows) - 1, 1, -1))))
    totals = list(dropwhile(lambda each: not vocabulary.total(each), reversed(names)))
    table = table.take(slice(len(table.rows) - len(totals)))
    if len(table.rows) > 2 and last_row_is_sum(table):
        totals.append(name(-1) or "the last row")
        table = table.take(slice(-1))
    if len(table.rows) > 2 and vocabulary.total(name(0)):
        totals.append(name(0))
        table = table.take(slice(1, None))
    return table.with_note("rows skipped as totals", totals)


def _header_is_short(cells: TextCells, table: RawTable, preview: Preview) -> bool:
    """Return whether the header has no entry for the column of row names, as R writes it."""
    if min(preview.text.shape) < 2 or not preview.has_row_names():
        return False
    first, later = table.rows[0], table.rows[1:PREVIEW_ROWS]
    *names, last = table.row(0)
    is_data = preview.is_text[0, 0] == preview.is_text[1, 0] and not (
        Preview(cells, table.rows, table.columns[1:]).starts_with_header()
    )
    if last or not all(names) or is_data:
        return False
    if cells.separator and cells.widths[first] <= table.columns[-1]:
        return bool((cells.widths[later] > table.columns[-1]).all())
    # Either a spreadsheet has padded the short header, or the last column has no name.
    is_used = cells.matches(".", later, table.columns[-1:]).mean() > 0.5
    return bool(is_used and preview.is_text[1:, 0].any() and not vocabulary.any_id(names[0]))


def _has_header(table: RawTable, preview: Preview, options: FileOptions) -> bool:
    """Return whether the first row is a header. Raise InputError if that is ambiguous."""
    if len(table.rows) == 1:
        return bool(preview.is_text.all())
    if preview.starts_with_header():
        return True
    if preview.first_row_text_repeats() or vocabulary.alignment_summary(preview.text[0, 0]):
        return False

    # A numeric first row is either data or a header, such as patient numbers or wavelengths.
    first = table.row(0)
    named = [options.label_column, options.id_column, *as_list(options.drop)]
    for word in (cell for cell in first if re.search(r"[^\W\d]", cell)):
        if word in named or vocabulary.any_id(word.lstrip("# ")) or vocabulary.label(word):
            return True
    if not first[0] and preview.has_row_names() and (preview.is_text[1, 0] or all(first[1:])):
        return True
    values = table.numbers(slice(PREVIEW_ROWS), np.flatnonzero(preview.numeric_columns))
    names, below = values[0], values[1:]
    are_integers = (names % 1 == 0).all() and len(set(names)) == len(names) > 1
    are_consecutive = are_integers and names[0] in (0, 1) and (np.diff(names) == 1).all()
    above_fractions = are_integers and (below != below.round()).mean() > 0.8
    is_long = len(names) >= MIN_INCREASING_RUN - 1
    if are_consecutive and (is_long or (above_fractions and names[0] == 0)):
        return True
    has_odd_name = preview.is_text[0, 0] and vocabulary.breaks_pattern(
        first[0], preview.text[1:, 0]
    )
    with np.errstate(invalid="ignore"):  # the values may be infinite
        only_first_increases = (np.diff(names) > 0).all() and not (np.diff(below) > 0).all()
    ambiguities = (
        preview.is_text[0, preview.numeric_columns].any(),
        has_odd_name and are_integers,
        only_first_increases and len(names) > MIN_INCREASING_RUN,
        above_fractions and below.size >= MIN_FRACTIONAL_CELLS,
        are_consecutive and len(below) > MIN_INCREASING_RUN,
    )
    if any(ambiguities):
        raise InputError(
            f"cannot tell whether row {table.rows[0] + 1} ({listing(first, 4)}) is a header or "
            f"data; set {option('header', True)} or {option('header', False)}"
        )
    return False


def expression_table(
    cells: TextCells, header_row: int, rows: np.ndarray, ids: int, annotations: Iterable[int]
) -> RawTable:
    """Return a table of genes by samples, for a format that declares its own layout.

    `ids` and `annotations` are column positions. Every other column is a sample.
    """
    columns = cells.used_columns(np.append(header_row, rows))
    header = cells.text(np.array([header_row]), columns)[0].tolist()
    roles = dict.fromkeys(annotations, Role.ANNOTATION) | {ids: Role.ID}
    table = RawTable(
        cells, rows, columns, header, roles=roles, is_matrix=True, samples_in="columns"
    )
    check_row_widths(cells, table)
    return table
