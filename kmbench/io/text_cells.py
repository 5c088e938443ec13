"""The cells of a text file or worksheet, stored as strings until their roles are known."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmbench.errors import InputError, counted, listing, option
from kmbench.io.numbers import (
    CellType,
    cell_types,
    contradicts_mark,
    decimal_mark,
    matches,
    normalise_separators,
    to_floats,
)
from kmbench.io.table import RawTable
from kmbench.numerics.matrices import check_cells

# Arrow releases the GIL, so blocks are split and parsed in parallel. Further threads would use
# more memory for little gain.
THREADS = 2
SAMPLED_CELLS = 20_000  # enough to infer the type of each column
MIN_SAMPLED_ROWS = 10


class Block(NamedTuple):
    """Consecutive rows of a file. The cells form one flat array, so rows may differ in width."""

    cells: pa.Array  # strings, in row-major order
    numeric_text: pa.Array  # `cells`, with a worksheet's typed numbers written unambiguously
    starts: np.ndarray  # the position of each row in `cells`
    widths: np.ndarray
    n_filled: np.ndarray  # the number of non-empty cells in each row
    multiline_rows: tuple[tuple[int, str], ...] = ()  # index and text of rows with line breaks


class TextCells:
    """The `Cells` of a format without types. A cell beyond the end of its row is empty."""

    is_typed = False

    def __init__(self, blocks: list[Block], separator: str | None, decimal: str | None) -> None:
        self.blocks = blocks
        self.separator = separator  # None in a worksheet
        self.mark = {"point": ".", "comma": ",", None: None}[decimal]
        self.widths = np.concatenate([block.widths for block in blocks])
        self.n_filled = np.concatenate([block.n_filled for block in blocks])
        self.first_rows = np.cumsum([0] + [len(block.widths) for block in blocks])

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self._gather(rows, columns).to_numpy(zero_copy_only=False)
        return cells.reshape(len(rows), len(columns))

    def types(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the CellType of each cell, of shape (rows, columns)."""
        return cell_types(self._gather(rows, columns)).reshape(len(rows), len(columns))

    def matches(self, pattern: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the cells that contain a match of a regular expression."""
        return matches(self._gather(rows, columns), pattern).reshape(len(rows), len(columns))

    def used_columns(self, rows: np.ndarray) -> np.ndarray:
        """Return the positions of the columns that have a non-empty cell in these rows."""
        used = np.zeros(self.widths[rows].max(), bool)
        for subset in (_sample(rows, used), rows):  # the sample is enough to find most columns
            undetermined = np.flatnonzero(~used)
            subset = subset[self.widths[subset] > undetermined.min(initial=len(used))]
            used[undetermined] = self.matches(".", subset, undetermined).any(axis=0)
        return np.flatnonzero(used)

    def text_columns(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the columns with over three times as many text cells as numbers.

        A column with less text is a numeric column that has invalid cells.
        """

        def is_text(types: np.ndarray) -> np.ndarray:
            non_numeric = (types > CellType.NUMBER).sum(axis=0)
            numbers = (types == CellType.NUMBER).sum(axis=0)
            return (types == CellType.TEXT).any(axis=0) & (non_numeric > 3 * numbers)

        types = self.types(_sample(rows, columns), columns)
        text = is_text(types)
        undetermined = (types < CellType.NUMBER).all(axis=0)
        text[undetermined] = is_text(self.types(rows, columns[undetermined]))
        return text

    def text_rows(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that start with text and hold no number."""
        text = self.types(rows, columns[:1])[:, 0] == CellType.TEXT
        text[text] = (self.types(rows[text], columns) != CellType.NUMBER).all(axis=1)
        return text

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self._gather(rows, columns, numeric_text=True)
        return to_floats(cells, self._evident_mark(cells) or ".")[0].reshape(
            len(rows), len(columns)
        )

    def plain_text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return `text`, with its numbers rewritten with a decimal point and no digit grouping.

        If the columns have no common decimal mark, each column is judged separately.
        """
        text = self.text(rows, columns)
        cells = self._gather(rows, columns, numeric_text=True)
        if mark := self._evident_mark(cells):
            old, new = (
                each.to_numpy(zero_copy_only=False).reshape(text.shape)
                for each in (cells, normalise_separators(cells, mark))
            )
            return np.where(
                (old != new) & (self.types(rows, columns) == CellType.NUMBER), new, text
            )
        if len(columns) > 1:
            return np.hstack([self.plain_text(rows, column) for column in columns[:, None]])
        return text

    def _evident_mark(self, cells: pa.Array) -> str | None:
        with suppress(InputError):  # an ambiguous mark is an error only in the measurements
            return self.mark or decimal_mark(cells[:SAMPLED_CELLS], self.separator)
        return None

    def measurements(self, table: RawTable) -> np.ndarray:
        shape = table.shape
        check_cells(shape[0] * shape[1])
        # Each sample is stored contiguously, so that transposing X does not require a copy.
        X = np.empty(shape, order="F" if table.samples_in == "columns" else "C")
        sampled_columns = table.columns[:: 1 + shape[1] * MIN_SAMPLED_ROWS // SAMPLED_CELLS]
        sample = self._gather(
            _sample(table.rows, sampled_columns), sampled_columns, numeric_text=True
        )
        mark = self.mark or decimal_mark(sample, self.separator)
        axis = 0 if table.samples_in == "columns" else 1  # along which a sample's values lie
        is_mixed = np.zeros(shape[1 - axis], bool)

        def convert(batch: tuple[slice, Block, np.ndarray]) -> np.ndarray:
            part, block, rows = batch
            cells = _take(block, rows, table.columns, numeric_text=True)
            block_mark = mark or decimal_mark(cells, self.separator) or "."
            found = contradicts_mark(cells, block_mark, (len(rows), shape[1]), axis)
            is_mixed[np.flatnonzero(found) + (part.start if axis else 0)] = True
            values, invalid = to_floats(cells, block_mark)
            X[part] = values.reshape(-1, shape[1])
            return part.start * shape[1] + invalid

        context = copy_context()  # `option` reads the user's interface from the context
        with ThreadPoolExecutor(THREADS) as pool:
            batches = self._rows_by_block(table.rows)
            found = pool.map(lambda batch: context.copy().run(convert, batch), batches)
            rows, columns = np.unravel_index(np.concatenate(list(found)), shape)
        if rows.size:
            raise _invalid_cells_error(table, rows, columns)
        if is_mixed.any():
            names = np.array(table.row_names if axis else table.column_names)[is_mixed].tolist()
            raise InputError(
                f"the decimal mark in {listing(map(repr, names))} differs from that of the other "
                "samples, so the values would be read 1,000 times too large; use the same decimal "
                f"mark throughout the file, or exclude these samples with {option('drop')}"
            )
        return X

    def _rows_by_block(self, rows: np.ndarray) -> Iterator[tuple[slice, Block, np.ndarray]]:
        """Split `rows` by block, and yield (slice of `rows`, block, row indices in the block)."""
        bounds = np.searchsorted(rows, self.first_rows)
        for number in np.flatnonzero(np.diff(bounds)):
            part = slice(bounds[number], bounds[number + 1])
            yield part, self.blocks[number], rows[part] - self.first_rows[number]

    def _gather(
        self, rows: np.ndarray, columns: np.ndarray, numeric_text: bool = False
    ) -> pa.Array:
        """Return the selected cells as one flat array, in row-major order."""
        check_cells(len(rows) * len(columns))
        parts = [
            _take(block, block_rows, columns, numeric_text)
            for _, block, block_rows in self._rows_by_block(rows)
        ]
        return pa.concat_arrays(parts) if parts else pa.array([], pa.string())


def _take(block: Block, rows: np.ndarray, columns: np.ndarray, numeric_text: bool) -> pa.Array:
    cells = block.numeric_text if numeric_text else block.cells
    positions = (block.starts[rows, None] + columns).ravel()
    if block.widths[rows].min() > columns.max(initial=-1):
        return cells.take(positions)
    absent = (columns >= block.widths[rows, None]).ravel()
    return cells.take(pa.array(positions, mask=absent)).fill_null("")


def _sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return all rows of a small table, or a fixed random sample of the rows of a large one."""
    count = max(SAMPLED_CELLS // max(len(columns), 1), MIN_SAMPLED_ROWS)
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def _invalid_cells_error(table: RawTable, rows: np.ndarray, columns: np.ndarray) -> InputError:
    i, j = rows[0], columns[0]
    row = repr(table.row_ids[i]) if table.row_ids else f"on row {table.rows[i] + 1}"
    column = repr(table.column_names[j])
    sample, feature = (column, row) if table.samples_in == "columns" else (row, column)
    affected = [repr(table.column_names[each]) for each in np.unique(columns)]
    names = f"{'columns' if len(affected) > 1 else 'column'} {listing(affected)}"
    return InputError(
        f"the value {table.column(j, [i])[0]!r} in sample {sample}, feature {feature} is not a "
        f"number ({counted(len(rows), 'non-numeric cell')} in total, in {names}); correct these "
        "cells, leave them empty to mark missing values, or remove their columns with "
        f"{option('drop')}"
    )
