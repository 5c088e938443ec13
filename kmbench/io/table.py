"""What a reader hands over: typed columns, and whatever the format declares about them."""

import fnmatch
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from kmbench.errors import InputError, listing, option, unknown
from kmbench.io.file_options import Column, Side
from kmbench.numerics.matrices import Matrix, check_cells, is_sparse, to_dense

ALL = slice(None)
MAX_SPARSE_SIDE = 10_000_000  # each row and column gets a name, even if it stores no value

Facts = Mapping[str, list[str]]  # by name, a text for each row or for each column


class Role(Enum):
    CATEGORY = auto()
    ID = auto()
    ANNOTATION = auto()


class Lookup(dict[str, list[int]]):
    """The places of each name in some lists."""

    def __init__(self, *lists: list[str]) -> None:
        for names in lists:
            self.add(names)

    def add(self, names: list[str]) -> None:
        for place, name in enumerate(names):
            self.setdefault(name, []).append(place)

    def find(self, entry: Column) -> list[int]:
        """Return the places of a name, or else of the names that match it with * and ?."""
        wanted = str(entry).strip()
        if wanted in self or not {"*", "?"} & set(wanted):
            return self.get(wanted, [])
        return [
            place
            for name in fnmatch.filter(self, wanted.replace("[", "[[]"))
            for place in self[name]
        ]


class Cells(Protocol):
    """A file's cells. Rows and columns are arrays of positions, in rising order."""

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the cells as strings, with "" for an empty one."""

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> Matrix:
        """Return the cells as floats, with NaN for whatever is no number."""

    def measurements(self, table: "Table", turned: bool) -> Matrix:
        """Return a table's cells as floats, transposed if `turned`. Refuse any in doubt."""

    def holds_text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the columns whose type is not a number."""


@dataclass(frozen=True, eq=False)
class TypedCells:
    """The cells of a format that declares types. A column of text holds codes into its levels."""

    values: Matrix
    levels: Mapping[int, Sequence[str]] = field(default_factory=dict)

    def table(self, **declared: Any) -> "Table":
        """Return the table of all these cells."""
        rows, columns = self.values.shape
        return Table(self, np.arange(rows), np.arange(columns), **declared)

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        values = to_dense(self.numbers(rows, columns))
        cells = np.empty(values.shape, object)
        for place, column in enumerate(columns.tolist()):
            cells[:, place] = texts(values[:, place], self.levels.get(column))
        return cells

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> Matrix:
        part = self.values if len(columns) == self.values.shape[1] else self.values[:, columns]
        return part if len(rows) == part.shape[0] else part[rows]

    def measurements(self, table: "Table", turned: bool) -> Matrix:
        if (is_text := self.holds_text(table.rows, table.columns)).any():
            raise InputError(f"{listing(np.array(table.names)[is_text])}: text, not numbers")
        X = self.numbers(table.rows, table.columns)
        return X.T if turned else X

    def holds_text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.isin(columns, list(self.levels))


@dataclass(frozen=True, eq=False)
class Table:
    cells: Cells
    rows: np.ndarray  # the table's part of the cells
    columns: np.ndarray
    header: list[str] | None = None
    row_ids: list[str] | None = None  # where they are not a column
    roles: Mapping[int, Role] = field(default_factory=dict)  # by the column's position in `cells`
    is_matrix: bool = False  # every column without a role is a measurement
    text_columns: frozenset[int] | None = None  # see with_fixed_types
    kept: frozenset[int] = frozenset()  # the positions of what the user says are measurements
    samples_in: Side | None = None
    row_facts: Facts = field(default_factory=dict)
    column_facts: Facts = field(default_factory=dict)
    label: str | None = None  # the column or fact that holds the classes
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @cached_property
    def names(self) -> list[str]:
        """The header, with the column's number wherever it gives no name."""
        header = self.header or [""] * len(self.columns)
        positions = self.columns.tolist()
        return [name or f"column {j + 1}" for name, j in zip(header, positions, strict=True)]

    @property
    def row_names(self) -> list[str]:
        """The rows' ids, or else their numbers in the file."""
        return self.row_ids or [f"row {i + 1}" for i in self.rows]

    @cached_property
    def is_text(self) -> np.ndarray:
        """A mask of the columns that hold no measurements, by their type or declared role."""
        declared = np.isin(self.columns, list(self.roles))
        if self.is_matrix:
            return declared
        if self.text_columns is not None:
            return np.isin(self.columns, list(self.text_columns))
        return declared | self.cells.holds_text(self.rows, self.columns)

    def with_fixed_types(self) -> Self:
        """Return the table with `is_text` settled, so that its parts need not work it out again."""
        return replace(self, text_columns=frozenset(self.columns[self.is_text].tolist()))

    @cached_property
    def is_kept(self) -> np.ndarray:
        return np.isin(self.columns, list(self.kept))

    def having(self, role: Role) -> np.ndarray:
        """Return a mask of the columns that are declared to have this role."""
        return np.isin(self.columns, [j for j, its in self.roles.items() if its is role])

    def column(self, j: int, rows: Any = ALL) -> list[str]:
        return self.cells.text(self.rows[rows], self.columns[[j]])[:, 0].tolist()

    def row(self, i: int) -> list[str]:
        return self.cells.text(self.rows[[i]], self.columns)[0].tolist()

    def numbers(self, rows: Any, columns: Any) -> np.ndarray:
        """Return a part of the table as dense floats, with NaN for whatever is no number."""
        part = self.cells.numbers(self.rows[rows], self.columns[columns])
        return to_dense(part).astype(float, copy=False)

    def find(self, column: Column | None) -> int | None:
        """Return the place of a column, given its name or its number in the file."""
        if (j := find_name(column, self.names)) is not None:
            return j
        number = re.fullmatch(r"(?:column )?([1-9][0-9]{0,9})", str(column).strip())
        if number and int(number[1]) - 1 in self.columns:
            return int(np.searchsorted(self.columns, int(number[1]) - 1))
        return None

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(self.names)

    def find_all(self, entry: Column) -> list[int]:
        """Return the places of the columns that a name, a pattern or a number stands for."""
        if found := self.lookup.find(entry):
            return found
        return [] if (j := self.find(entry)) is None else [j]

    def take(self, rows: Any = ALL, columns: Any = ALL) -> Self:
        """Return the table of these rows and columns, each a mask or a slice."""

        def part(names: list[str], kept: Any) -> list[str]:
            return np.array(names, object)[kept].tolist()

        return replace(
            self,
            rows=self.rows[rows],
            columns=self.columns[columns],
            header=self.header and part(self.header, columns),
            row_ids=self.row_ids and part(self.row_ids, rows),
            row_facts={name: part(fact, rows) for name, fact in self.row_facts.items()},
            column_facts={name: part(fact, columns) for name, fact in self.column_facts.items()},
        )

    def noting(self, what: str, names: Iterable[str]) -> Self:
        """Return the table with a note such as "left out: a, b", if there are any names."""
        listed = listing(dict.fromkeys(names))
        return replace(self, notes=(*self.notes, f"{what}: {listed}")) if listed else self


def matrix_table(matrix: Matrix, **declared: Any) -> Table:
    """Return the table of a dense or sparse matrix of numbers."""
    if matrix.ndim != 2:
        raise InputError(f"the array has {matrix.ndim} dimensions, where a table has two")
    if matrix.dtype.kind not in "biuf":
        kind = "complex numbers" if matrix.dtype.kind == "c" else f"values of type {matrix.dtype}"
        raise InputError(f"the matrix holds {kind}, which cannot be clustered")
    check_size(matrix.shape, matrix.nnz if is_sparse(matrix) else None)
    if is_sparse(matrix):
        declared["is_matrix"] = True
        matrix = matrix if matrix.format == "csc" else matrix.tocsr()
    return TypedCells(matrix).table(**declared)


def frame_table(frame: pd.DataFrame) -> Table:
    """Return the table of a data frame."""
    check_cells(frame.size)
    # A named index is columns like any others, so that options can name them.
    named = [name for name in frame.index.names if name and name not in frame]
    frame = frame.reset_index(named) if named else frame
    is_number = np.array([dtype.kind in "iuf" for dtype in frame.dtypes], bool)
    values = np.empty(frame.shape)
    values[:, is_number] = frame.loc[:, is_number].to_numpy(float, na_value=np.nan)
    # A float would round these integers, and so they can only be ids.
    for j in np.flatnonzero([dtype.kind in "iu" for dtype in frame.dtypes]).tolist():
        is_number[j] = not (abs(values[:, j]) > 2**53).any()
    levels = {}
    for j in np.flatnonzero(~is_number).tolist():
        codes, distinct = pd.factorize(frame.iloc[:, j])
        values[:, j] = np.where(codes < 0, np.nan, codes)
        levels[j] = texts(distinct)
    header, row_ids = axis_names(frame.columns), axis_names(frame.index)
    roles = dict.fromkeys(range(len(named)), Role.ID)
    return TypedCells(values, levels).table(header=header, row_ids=row_ids, roles=roles)


def axis_names(axis: pd.Index) -> list[str] | None:
    """Return an index as strings, or None for pandas' default of 0, 1, 2..."""
    is_default = isinstance(axis, pd.RangeIndex) and (axis.start, axis.step) == (0, 1)
    return None if is_default else texts(axis)


def texts(values: Any, levels: Sequence[str] | None = None) -> list[str]:
    """Return a vector as strings, with "" where it is missing. With `levels`, it holds codes."""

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

    return [text(value) for value in values.tolist()]


def check_size(shape: Sequence[int], stored: int | None = None) -> None:
    """Refuse a matrix beyond the limits. A sparse one is judged by its `stored` values."""
    check_cells(int(np.prod(shape, dtype=object)) if stored is None else stored)
    if stored is not None and max(shape) > MAX_SPARSE_SIDE:
        raise InputError(
            f"a side of the matrix is {max(shape):,}; the limit is {MAX_SPARSE_SIDE:,}"
        )


def find_name(name: Column | None, names: Sequence[str]) -> int | None:
    """Return the place of a name as it is spelt, or else in any letter case."""
    if name is None:
        return None
    wanted = str(name).strip()
    if wanted in names:
        return names.index(wanted)
    folded = [each.casefold() for each in names]
    return folded.index(wanted.casefold()) if wanted.casefold() in folded else None


def choose(kind: str, wanted: Column | None, names: list[str], likely: list[str]) -> str:
    """Return the part of a file that `table` names, or else the only likely one."""
    if wanted is None:
        if len(likely := likely or names) == 1:
            return likely[0]
        choices = listing((option("table", name) for name in likely), 20)
        raise InputError(f"which {kind}? Choose from {choices}")
    if (found := find_name(wanted, names)) is not None:
        return names[found]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(unknown(kind, wanted, names))
