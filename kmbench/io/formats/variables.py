"""Build a table from a file of named variables, as NumPy, MATLAB and R write them."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.infer import vocabulary
from kmbench.io.lookup import choose
from kmbench.io.sample_sheet import normalise_id, unmatched_error
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import axis_names, frame_table, matrix_table, to_strings
from kmbench.numerics.matrices import to_dense

USUAL_NAMES = ("x", "data", "fea")  # the usual names of the data matrix


class Variable(NamedTuple):
    """A variable's shape, and a function that loads its value."""

    shape: tuple[int, ...]
    # Returns an array, a sparse matrix, a Series, a DataFrame or a RawTable.
    load: Callable[[], Any]
    is_frame: bool = False
    is_named: bool = False  # whether it is a vector that can be joined by its names

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2 and min(self.shape) > 1


def find_variables(values: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, Variable]]:
    """Yield the vectors and matrices. Those in R lists and MATLAB structs are named `list$name`."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from find_variables(value, f"{parent}{name}$")
        elif len(shape := getattr(value, "shape", ())) in (1, 2):
            load = partial(lambda loaded: loaded, value)
            kinds = isinstance(value, pd.DataFrame), isinstance(value, pd.Series)
            yield f"{parent}{name}", Variable(shape, load, *kinds)


def from_variables(variables: Mapping[str, Variable], options: FileOptions) -> RawTable:
    """Return the data matrix among the variables, with the others as row or column metadata."""
    if not variables:
        raise InputError("the file holds no matrix or data frame")
    name = _choose_matrix(variables, options)
    table = as_table(variables[name].load())
    lengths = {len(table.rows), len(table.columns), int((~table.is_text).sum())}
    vectors: dict[str, pd.Series] = {}
    for other, variable in sorted(variables.items(), key=lambda item: item[0].count("$")):
        parent = other[: other.rfind("$") + 1]
        if other == name or not name.startswith(parent):
            continue
        short_name = other.removeprefix(parent)
        if variable.is_frame:  # a data frame is metadata only if it contains the ids
            vectors |= _columns_by_id(
                variable.load(), {*table.column_names, *(table.row_ids or [])}
            )
        elif not variable.is_matrix:
            is_label = vocabulary.label(short_name) or vocabulary.label_vector(short_name)
            if is_label or variable.is_named or max(variable.shape) in lengths:
                vectors[short_name] = _as_series(variable.load())
    labels = [*filter(vocabulary.label, vectors), *filter(vocabulary.label_vector, vectors)]
    if labels:
        # An unnamed matrix with a separate label vector holds only measurements.
        table = replace(table, label=labels[0], is_matrix=table.is_matrix or not table.header)
    table = _with_feature_names(table, vectors, options)
    for short_name, vector in vectors.items():
        table = _with_metadata(table, short_name, vector, options)
    return table.with_note("data variable", [name] if len(variables) > 1 else [])


def _columns_by_id(frame: pd.DataFrame, ids: set[str]) -> dict[str, pd.Series]:
    """Return a frame's columns, indexed by the row names or the text column that contains `ids`."""
    text_columns = (to_strings(column) for _, column in frame.select_dtypes(object).items())
    for names in (axis_names(frame.index) or [], *text_columns):
        if not ids.isdisjoint(names):
            return dict(frame.set_axis(names).items())
    return {}


def _choose_matrix(variables: Mapping[str, Variable], options: FileOptions) -> str:
    """Return the name of the data matrix. A nested name needs `list$` only if it is ambiguous."""
    short_names = {name: name.rpartition("$")[2] for name in variables}
    matrices = [name for name in variables if variables[name].is_matrix]
    nested = [name for name in matrices if short_names[name] == options.table]
    if nested and options.table not in variables:
        return choose("variable", None, nested, nested)
    usual = [name for name in matrices if short_names[name].lower() in USUAL_NAMES]
    outermost = [name for name in usual if "$" not in name]
    return choose("variable", options.table, list(variables), outermost or usual or matrices)


def as_table(value: Any) -> RawTable:
    """Return the value of a variable as a table."""
    if isinstance(value, RawTable):
        return value
    if isinstance(value, pd.Series | pd.DataFrame):
        return frame_table(pd.DataFrame(value))
    if value.dtype.kind in "OV":  # a MATLAB cell array or a NumPy record array
        if any(isinstance(cell, np.ndarray) and cell.size > 1 for cell in value.flat):
            raise InputError(
                "the cell array holds matrices; save the data matrix as a separate variable"
            )
        return frame_table(pd.DataFrame(value).infer_objects())
    if value.dtype.kind in "SU":
        frame = pd.DataFrame(value.astype(str))
        return frame_table(convert_numeric_columns(frame) if value.ndim == 2 else frame)
    return matrix_table(value.reshape(-1, 1) if value.ndim == 1 else value)


def convert_numeric_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns of a string matrix to floats wherever all their cells are numbers."""
    for j in range(frame.shape[1]):
        with suppress(ValueError):
            frame.isetitem(j, frame.iloc[:, j].astype(float))
    return frame


def _as_series(vector: Any) -> pd.Series:
    if isinstance(vector, RawTable):  # an R matrix of one row or column
        names = vector.row_ids if len(vector.columns) == 1 else vector.header
        return pd.Series(vector.cells.text(vector.rows, vector.columns).ravel(), names)
    if isinstance(vector, pd.Series):
        return vector
    return pd.Series(np.ravel(to_dense(vector)).tolist(), dtype=object)


def _with_feature_names(
    table: RawTable, vectors: dict[str, pd.Series], options: FileOptions
) -> RawTable:
    """Name the features of an unnamed matrix from a vector such as `features`.

    The vector's length also determines the orientation. The vector is removed from `vectors`.
    """
    name = next(filter(vocabulary.gene_id, vectors), None)
    if name is None or table.header or table.row_ids or table.is_text.any():
        return table
    features = to_strings(vectors[name])
    n_features = {"rows": len(table.columns), "columns": len(table.rows)}
    allowed = [options.samples_in] if options.samples_in else list(n_features)
    orientations = [each for each in allowed if n_features[each] == len(features)]
    if len(orientations) != 1:
        return table
    del vectors[name]
    if orientations == ["rows"]:
        return replace(table, header=features, samples_in="rows", is_matrix=True)
    return replace(table, row_ids=features, samples_in="columns", is_matrix=True)


def _with_metadata(table: RawTable, name: str, vector: pd.Series, options: FileOptions) -> RawTable:
    """Add a vector as metadata of the axis whose ids it names.

    If the vector or the table has no ids, the vector is added to each axis of the same length.
    """
    cells, names = to_strings(vector), axis_names(vector.index)
    for_rows = for_columns = None
    if names:
        first_text = map(table.column, np.flatnonzero(table.is_text).tolist())
        for_rows = _align_by_name(cells, names, table.row_ids or next(first_text, []))
        for_columns = _align_by_name(cells, names, table.column_names)
    if for_rows is None and for_columns is None:
        ids = table.row_ids if len(cells) == len(table.rows) else table.header
        if names and ids and options.join != "position":
            if name == (options.label_column or table.label) and not options.labels:
                raise unmatched_error(ids[0], name, names[0])
            return table
        for_rows = cells if len(cells) == len(table.rows) else None
        for_columns = cells if len(cells) == len(table.columns) else None
        if len(cells) == (~table.is_text).sum():
            remaining = iter(cells)
            for_columns = ["" if is_text else next(remaining) for is_text in table.is_text]
    return replace(
        table,
        row_metadata={**table.row_metadata, **({name: for_rows} if for_rows else {})},
        column_metadata={**table.column_metadata, **({name: for_columns} if for_columns else {})},
    )


def _align_by_name(cells: list[str], names: list[str], ids: list[str]) -> list[str] | None:
    """Reorder `cells`, which are indexed by `names`, to match `ids`. Return None if none match."""
    if ids == names:
        return cells
    if not set(ids) <= set(names):
        ids, names = list(map(normalise_id, ids)), list(map(normalise_id, names))
    repeats = Counter(names)
    if not any(repeats[each] for each in ids):
        return None
    by_name = dict(zip(names, cells, strict=True))
    return [by_name[each] if repeats[each] == 1 else "" for each in ids]
