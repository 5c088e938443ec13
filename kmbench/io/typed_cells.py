"""Tables from formats that declare the types of their values: arrays and data frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kmbench.errors import InputError, counted, listing
from kmbench.io.table import Metadata, RawTable, Role
from kmbench.numerics.matrices import Matrix, check_cells, is_sparse, to_dense

MAX_SPARSE_DIMENSION = 10_000_000  # each row and column needs a name, even if it is empty
# A sparse matrix with more cells than this is rejected if it has over a hundred times more rows, or
# columns, than stored values.
MAX_EMPTY_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class TypedCells:
    """The `Cells` of a format that declares types.

    `values` has the shape (rows, columns). A text column j holds integer codes into `levels[j]`.
    """

    values: Matrix
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)
    is_typed = True

    def table(self, **declared: Any) -> RawTable:
        """Return a table of all the cells. The keywords are fields of RawTable."""
        rows, columns = self.values.shape
        return RawTable(self, np.arange(rows), np.arange(columns), **declared)

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = to_dense(self.numbers(rows, columns))
        cells = np.empty(values.shape, object)
        for position, column in enumerate(columns.tolist()):
            cells[:, position] = to_strings(values[:, position], self.levels.get(column))
        return cells

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> Matrix:
        values = self.values
        if len(rows) < values.shape[0] and len(columns) < values.shape[1] and not is_sparse(values):
            return values[np.ix_(rows, columns)]  # without a copy of whole rows or columns
        part = values if len(columns) == values.shape[1] else values[:, columns]
        return part if len(rows) == part.shape[0] else part[rows]

    def measurements(self, table: RawTable) -> Matrix:
        if (is_text := self.text_columns(table.rows, table.columns)).any():
            names = listing(np.array(table.column_names)[is_text])
            raise InputError(f"these columns hold text instead of numbers: {names}")
        return self.numbers(table.rows, table.columns)

    def text_columns(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.isin(columns, list(self.levels))

    def text_rows(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.zeros(len(rows), bool)  # a numeric column cannot hold text


def matrix_table(matrix: Matrix, **declared: Any) -> RawTable:
    """Return a dense or sparse numeric matrix as a table. The keywords are fields of RawTable."""
    if matrix.ndim != 2:
        raise InputError(
            f"the array has {matrix.ndim} dimensions, but a table of samples must have 2"
        )
    if matrix.dtype.kind not in "biuf":
        kind = "complex numbers" if matrix.dtype.kind == "c" else f"values of type {matrix.dtype}"
        raise InputError(f"the matrix holds {kind}, which cannot be clustered")
    is_mapped = isinstance(matrix, np.memmap) and matrix.flags.c_contiguous
    if not (is_mapped and matrix.dtype in (np.float32, np.float64)):  # it would be copied
        check_size(matrix.shape, matrix.nnz if is_sparse(matrix) else None)
    if is_sparse(matrix):
        (rows, columns), stored = matrix.shape, matrix.nnz
        if rows * columns > MAX_EMPTY_CELLS and 100 * stored < max(rows, columns):
            raise InputError(
                f"the matrix has {rows:,} rows and {columns:,} columns, but only "
                f"{counted(stored, 'stored value')}; remove the empty rows and columns"
            )
        declared["is_matrix"] = True
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
        if repeated := stored - matrix.nnz:
            declared["notes"] = (
                f"summed {counted(repeated, 'repeated entry', 'repeated entries')}",
            )
    return TypedCells(matrix).table(**declared)


def frame_table(frame: pd.DataFrame) -> RawTable:
    """Return a data frame as a table."""
    check_cells(frame.size)
    # A named index becomes ordinary columns, so that options can refer to them.
    named = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(named) if named else frame
    is_number = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    values = np.empty(frame.shape)
    values[:, is_number] = frame.loc[:, is_number].to_numpy(float, na_value=np.nan)
    # Integers that a float cannot represent exactly are ids, so they are stored as text.
    for j in np.flatnonzero([dtype.kind in "iu" for dtype in frame.dtypes]).tolist():
        is_number[j] = not (abs(values[:, j]) > 2**53).any()
    levels = {}
    for j in np.flatnonzero(~is_number).tolist():
        codes, distinct = pd.factorize(frame.iloc[:, j])
        values[:, j] = np.where(codes < 0, np.nan, codes)
        levels[j] = to_strings(distinct)
    header, row_ids = axis_names(frame.columns), axis_names(frame.index)
    roles = dict.fromkeys(range(len(named)), Role.ID)
    return TypedCells(values, levels).table(header=header, row_ids=row_ids, roles=roles)


def metadata_of(frame: pd.DataFrame | None) -> Metadata:
    """Return the columns of a data frame as strings, by name."""
    return {} if frame is None else {str(name): to_strings(cells) for name, cells in frame.items()}


def axis_names(axis: pd.Index) -> list[str] | None:
    """Return an index as strings, or None if it is pandas' default index 0, 1, 2, ..."""
    is_default = isinstance(axis, pd.RangeIndex) and (axis.start, axis.step) == (0, 1)
    return None if is_default else to_strings(axis)


def to_strings(values: Any, levels: Sequence[str] | None = None) -> list[str]:
    """Return a vector as strings, with "" for a missing value.

    If `levels` is given, the vector holds integer codes into it.
    """

    def text(value: Any) -> str:
        if isinstance(value, str):
            return value.strip()
        if pd.isna(value) is True:
            return ""
        if levels is not None:
            return levels[int(value)]
        if isinstance(value, bytes):
            return value.decode("utf-8", "replace")
        return str(value).removesuffix(".0")

    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":  # labels repeat
        codes, distinct = pd.factorize(values.astype(values.dtype.newbyteorder("=")))
        return np.array([*map(text, distinct.tolist()), ""], object)[codes].tolist()
    return [text(value) for value in values.tolist()]


def check_size(shape: Sequence[int], stored: int | None = None) -> None:
    """Raise InputError if a matrix is too large. For a sparse matrix, `stored` values count."""
    check_cells(int(np.prod(shape, dtype=object)) if stored is None else stored)
    if stored is not None and max(shape) > MAX_SPARSE_DIMENSION:
        raise InputError(
            f"the sparse matrix has {max(shape):,} rows or columns; the limit is "
            f"{MAX_SPARSE_DIMENSION:,}"
        )
