"""The cells of a text file or worksheet. They stay text until their roles are known."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmbench.errors import InputError, counted, listing, option
from kmbench.io.numbers import Kind, decimal_mark, kinds_of, matches, to_floats
from kmbench.io.table import Table
from kmbench.numerics.matrices import check_cells

THREADS = 2  # Arrow's kernels release the GIL; each further thread reserves memory for little gain
SAMPLED_CELLS = 20_000  # enough to tell what each column holds
FEWEST_SAMPLED_ROWS = 10


class Block(NamedTuple):
    """Some rows of a file, which may differ in width. One array serves for any shape of table."""

    cells: pa.Array  # strings, row after row
    numerals: pa.Array  # the same, but that a worksheet's typed numbers are spelt beyond doubt
    starts: np.ndarray  # of each row in `cells`
    widths: np.ndarray
    filled: np.ndarray  # how many of each row's cells are not empty


class TextCells:
    """The `Cells` of a file without types. A cell beyond the end of its row is empty."""

    def __init__(self, blocks: list[Block], separator: str | None, decimal: str | None) -> None:
        self.blocks = blocks
        self.separator = separator  # None in a worksheet
        self.mark = {"point": ".", "comma": ",", None: None}[decimal]
        self.widths = np.concatenate([block.widths for block in blocks])
        self.filled = np.concatenate([block.filled for block in blocks])
        self.first_rows = np.cumsum([0] + [len(block.widths) for block in blocks])

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self._gather(rows, columns).to_numpy(zero_copy_only=False)
        return cells.reshape(len(rows), len(columns))

    def kinds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the Kind of each cell."""
        return kinds_of(self._gather(rows, columns)).reshape(len(rows), len(columns))

    def matches(self, pattern: str, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the cells in which a regular expression is found."""
        return matches(self._gather(rows, columns), pattern).reshape(len(rows), len(columns))

    def used_columns(self, rows: np.ndarray) -> np.ndarray:
        """Return the columns in which any of these rows has something."""
        used = np.zeros(self.widths[rows].max(), bool)
        for some in (_sample(rows, used), rows):  # most columns show in the sample
            unseen = np.flatnonzero(~used)
            some = some[self.widths[some] > unseen.min(initial=len(used))]
            used[unseen] = self.matches(".", some, unseen).any(axis=0)
        return np.flatnonzero(used)

    def holds_text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Text outnumbers numbers three to one; with less, they are numbers with faulty cells."""

        def is_text(kinds: np.ndarray) -> np.ndarray:
            faults, numbers = (kinds > Kind.NUMBER).sum(axis=0), (kinds == Kind.NUMBER).sum(axis=0)
            return (kinds == Kind.WORD).any(axis=0) & (faults > 3 * numbers)

        kinds = self.kinds(_sample(rows, columns), columns)
        text = is_text(kinds)
        unseen = (kinds < Kind.NUMBER).all(axis=0)
        text[unseen] = is_text(self.kinds(rows, columns[unseen]))
        return text

    def rows_of_text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that start with a word and hold no number."""
        text = self.kinds(rows, columns[:1])[:, 0] == Kind.WORD
        text[text] = (self.kinds(rows[text], columns) != Kind.NUMBER).all(axis=1)
        return text

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        cells = self._gather(rows, columns, numerals=True)
        mark = None
        with suppress(InputError):  # only the measurements are worth a question
            mark = self.mark or decimal_mark(cells[:SAMPLED_CELLS], self.separator)
        return to_floats(cells, mark or ".")[0].reshape(len(rows), len(columns))

    def measurements(self, table: Table, turned: bool) -> np.ndarray:
        shape = table.shape
        check_cells(shape[0] * shape[1])
        X = np.empty(shape, order="F" if turned else "C")
        some = table.columns[:: 1 + shape[1] * FEWEST_SAMPLED_ROWS // SAMPLED_CELLS]
        sample = self._gather(_sample(table.rows, some), some, numerals=True)
        mark = self.mark or decimal_mark(sample, self.separator)

        def convert(batch: tuple[slice, Block, np.ndarray]) -> np.ndarray:
            part, block, rows = batch
            cells = _take(block, rows, table.columns, numerals=True)
            values, faulty = to_floats(cells, mark or decimal_mark(cells, self.separator) or ".")
            X[part] = values.reshape(-1, shape[1])
            return part.start * shape[1] + faulty

        context = copy_context()  # it holds the terms in which a question is put to the user
        with ThreadPoolExecutor(THREADS) as pool:
            found = pool.map(lambda b: context.copy().run(convert, b), self._parts(table.rows))
            rows, columns = np.unravel_index(np.concatenate(list(found)), shape)
        if rows.size:
            raise _not_numbers(table, rows, columns, turned)
        return X.T if turned else X

    def _parts(self, rows: np.ndarray) -> Iterator[tuple[slice, Block, np.ndarray]]:
        """Yield each block that has some of `rows`, with their place there and in the block."""
        bounds = np.searchsorted(rows, self.first_rows)
        for number in np.flatnonzero(np.diff(bounds)):
            part = slice(bounds[number], bounds[number + 1])
            yield part, self.blocks[number], rows[part] - self.first_rows[number]

    def _gather(self, rows: np.ndarray, columns: np.ndarray, numerals: bool = False) -> pa.Array:
        check_cells(len(rows) * len(columns))
        parts = [_take(block, some, columns, numerals) for _, block, some in self._parts(rows)]
        return pa.concat_arrays(parts) if parts else pa.array([], pa.string())


def _take(block: Block, rows: np.ndarray, columns: np.ndarray, numerals: bool) -> pa.Array:
    cells = block.numerals if numerals else block.cells
    places = (block.starts[rows, None] + columns).ravel()
    if block.widths[rows].min() > columns.max(initial=-1):
        return cells.take(places)
    absent = (columns >= block.widths[rows, None]).ravel()
    return cells.take(pa.array(places, mask=absent)).fill_null("")


def _sample(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return all the rows of a small table, or the same random few of a large one."""
    count = max(SAMPLED_CELLS // max(len(columns), 1), FEWEST_SAMPLED_ROWS)
    if len(rows) <= count:
        return rows
    return np.sort(np.random.default_rng(0).choice(rows, count, replace=False))


def _not_numbers(table: Table, rows: np.ndarray, columns: np.ndarray, turned: bool) -> InputError:
    i, j = rows[0], columns[0]
    row = repr(table.row_ids[i]) if table.row_ids else f"on row {table.rows[i] + 1}"
    sample, feature = (repr(table.names[j]), row) if turned else (row, repr(table.names[j]))
    names = listing(repr(table.names[each]) for each in np.unique(columns))
    return InputError(
        f"{table.column(j, [i])[0]!r} in sample {sample}, feature {feature} is not a number "
        f"({counted(len(rows), 'such cell')}, under {names}); correct such cells, empty them for "
        f"the impute step to fill, or leave their columns out with {option('drop')}"
    )
