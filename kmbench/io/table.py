"""The table that a reader returns: a view of a file's cells, with what the format declares."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from kmbench.errors import listing
from kmbench.io.file_options import Column, Orientation
from kmbench.io.lookup import NameIndex, find_name
from kmbench.numerics.matrices import Matrix, to_dense

ALL = slice(None)

Metadata = Mapping[str, list[str]]  # each field holds one string per row, or one per column


class Role(Enum):
    """The role that a file format declares for a column that is not numeric."""

    CATEGORY = auto()
    ID = auto()
    ANNOTATION = auto()


class Cells(Protocol):
    """The cells of a file. `rows` and `columns` are arrays of positions in increasing order."""

    @property
    def is_typed(self) -> bool:
        """Whether the format declares types and missing values, as delimited text does not."""

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the cells as strings, of shape (rows, columns). An empty cell is ""."""

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> Matrix:
        """Return the cells as floats, of shape (rows, columns). A non-numeric cell is NaN."""

    def measurements(self, table: "RawTable") -> Matrix:
        """Return a table's cells as numbers. Raise InputError for an invalid or ambiguous cell."""

    def text_columns(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the columns that hold text rather than numbers."""

    def text_rows(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a mask of the rows that hold text within numeric columns."""


@dataclass(frozen=True, eq=False)
class TransposedCells:
    """A view of other cells with rows and columns exchanged. It copies no data."""

    source: Cells

    @property
    def is_typed(self) -> bool:
        return self.source.is_typed

    def text(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.source.text(columns, rows).T

    def numbers(self, rows: np.ndarray, columns: np.ndarray) -> Matrix:
        return self.source.numbers(columns, rows).T

    def measurements(self, table: "RawTable") -> Matrix:
        return self.source.measurements(table.transpose()).T

    def text_columns(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.source.text_rows(columns, rows)

    def text_rows(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return self.source.text_columns(columns, rows)


@dataclass(frozen=True, eq=False)
class RawTable:
    """An immutable selection of rows and columns from a file's cells.

    `rows`, `columns`, `roles`, `text_columns` and `kept` hold positions in `cells`, so they stay
    valid in any selection. Methods take and return indices into the table itself.
    """

    cells: Cells
    rows: np.ndarray
    columns: np.ndarray
    header: list[str] | None = None
    row_ids: list[str] | None = None  # set only if the ids are not one of the columns
    roles: Mapping[int, Role] = field(default_factory=dict)
    is_matrix: bool = False  # every column without a role is a measurement
    text_columns: frozenset[int] | None = None  # see with_fixed_types
    kept: frozenset[int] = frozenset()  # the columns that the user declares to be measurements
    samples_in: Orientation | None = None
    row_metadata: Metadata = field(default_factory=dict)
    column_metadata: Metadata = field(default_factory=dict)
    label: str | None = None  # the column or metadata field that holds the class labels
    declares_classes: bool = (
        False  # the format lists the classes, so their names are taken literally
    )
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def is_transposed(self) -> bool:
        """Whether the table's rows are the file's columns."""
        return isinstance(self.cells, TransposedCells)

    @cached_property
    def column_names(self) -> list[str]:
        """The header. An unnamed column is identified by its position in the file."""
        if self.is_transposed:
            return self.transpose().row_names
        header = self.header or [""] * len(self.columns)
        positions = self.columns.tolist()
        return [name or f"column {j + 1}" for name, j in zip(header, positions, strict=True)]

    @property
    def row_names(self) -> list[str]:
        """The row ids. Without ids, the rows are identified by their positions in the file."""
        if self.is_transposed:
            return self.transpose().column_names
        return self.row_ids or [f"row {i + 1}" for i in self.rows]

    @cached_property
    def is_text(self) -> np.ndarray:
        """A mask of the columns that are not numeric, by their content or their declared role."""
        declared = np.isin(self.columns, list(self.roles))
        if self.is_matrix:
            return declared
        if self.text_columns is not None:
            return np.isin(self.columns, list(self.text_columns))
        return declared | self.cells.text_columns(self.rows, self.columns)

    def with_fixed_types(self) -> Self:
        """Return the table with `is_text` stored, so that selections do not infer it again."""
        return replace(self, text_columns=frozenset(self.columns[self.is_text].tolist()))

    @cached_property
    def is_kept(self) -> np.ndarray:
        """A mask of the columns that the user declares to be measurements."""
        return np.isin(self.columns, list(self.kept))

    def has_role(self, role: Role) -> np.ndarray:
        """Return a mask of the columns that are declared to have this role."""
        return np.isin(self.columns, [j for j, declared in self.roles.items() if declared is role])

    def column(self, j: int, rows: Any = ALL) -> list[str]:
        return self.cells.text(self.rows[rows], self.columns[[j]])[:, 0].tolist()

    def row(self, i: int) -> list[str]:
        return self.cells.text(self.rows[[i]], self.columns)[0].tolist()

    def numbers(self, rows: Any, columns: Any) -> np.ndarray:
        """Return part of the table as a dense array of floats. A non-numeric cell is NaN."""
        part = self.cells.numbers(self.rows[rows], self.columns[columns])
        return to_dense(part).astype(float, copy=False)

    def find(self, column: Column | None) -> int | None:
        """Return the index of a column, given its name or its number in the file."""
        if self.is_transposed:  # a number never selects one of the file's rows
            return find_name(column, self.header or [])
        if (j := find_name(column, self.column_names)) is not None:
            return j
        number = re.fullmatch(r"(?:column )?([1-9][0-9]{0,9})", str(column).strip())
        if number and int(number[1]) - 1 in self.columns:
            return int(np.searchsorted(self.columns, int(number[1]) - 1))
        return None

    @cached_property
    def column_index(self) -> NameIndex:
        return NameIndex(self.column_names)

    def find_all(self, entry: Column) -> list[int]:
        """Return the indices of the columns that a name, a glob pattern or a number selects."""
        if found := self.column_index.find(entry):
            return found
        return [] if (j := self.find(entry)) is None else [j]

    def take(self, rows: Any = ALL, columns: Any = ALL) -> Self:
        """Return the table of these rows and columns. Each argument is a mask or a slice."""

        def select(values: list[str], selection: Any) -> list[str]:
            return np.array(values, object)[selection].tolist()

        def select_fields(metadata: Metadata, selection: Any) -> Metadata:
            return {name: select(values, selection) for name, values in metadata.items()}

        return replace(
            self,
            rows=self.rows[rows],
            columns=self.columns[columns],
            header=self.header and select(self.header, columns),
            row_ids=self.row_ids and select(self.row_ids, rows),
            row_metadata=select_fields(self.row_metadata, rows),
            column_metadata=select_fields(self.column_metadata, columns),
        )

    def transpose(self) -> "RawTable":
        """Return a view with rows and columns exchanged.

        Types and roles belong to the file's columns, so every column of the view is numeric.
        """
        cells = self.cells
        return RawTable(
            cells.source if isinstance(cells, TransposedCells) else TransposedCells(cells),
            rows=self.columns,
            columns=self.rows,
            header=self.row_ids,
            row_ids=self.header,
            is_matrix=self.is_matrix,
            text_columns=frozenset(),
            samples_in=self.samples_in and ("rows" if self.samples_in == "columns" else "columns"),
            row_metadata=self.column_metadata,
            column_metadata=self.row_metadata,
            label=self.label,
            declares_classes=self.declares_classes,
            notes=self.notes,
        )

    def with_note(self, prefix: str, names: Iterable[str]) -> Self:
        """Return the table with a note such as "id column: gene", unless `names` is empty."""
        listed = listing(dict.fromkeys(names))
        return replace(self, notes=(*self.notes, f"{prefix}: {listed}")) if listed else self
