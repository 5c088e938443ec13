"""Files of named variables: NumPy's, MATLAB's and R's. Nothing is ever unpickled."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kmbench.errors import InputError
from kmbench.io import vocabulary
from kmbench.io.file_options import FileOptions
from kmbench.io.sample_sheet import loose_id
from kmbench.io.table import (
    Table,
    axis_names,
    check_size,
    choose,
    find_name,
    frame_table,
    matrix_table,
    texts,
)
from kmbench.io.text import check_unpacked
from kmbench.numerics.matrices import to_dense

USUAL_NAMES = ("x", "data", "fea")  # of the matrix


class Variable(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], Any]  # gives an array, a sparse matrix, a Series, a DataFrame or a Table
    is_frame: bool = False
    is_named: bool = False  # a vector that may be joined by its names, whatever its length

    @property
    def is_matrix(self) -> bool:
        return len(self.shape) == 2 and min(self.shape) > 1


def read_npy(path: Path, options: FileOptions) -> Table:
    return _as_table(np.load(path, mmap_mode="c", allow_pickle=False))


def read_npz(path: Path, options: FileOptions) -> Table:
    with np.load(path, allow_pickle=False) as arrays:
        headers = {name: _npy_header(arrays.zip, name) for name in arrays}
        shapes = {name: header[0] for name, header in headers.items()}
        if {"format", "shape", "data"} <= shapes.keys():
            from scipy.sparse import load_npz

            check_size(arrays["shape"].tolist(), stored=shapes["data"][0])
            return matrix_table(load_npz(path))

        def load(name: str) -> np.ndarray:
            if headers[name][2].hasobject:
                raise InputError(f"{name} is pickled; save it with .astype(str) or .astype(float)")
            check_size(shapes[name])
            check_unpacked(arrays.zip.getinfo(f"{name}.npy").file_size)
            return arrays[name]

        variables = {name: Variable(shape, partial(load, name)) for name, shape in shapes.items()}
        return from_variables(variables, options)


def _npy_header(archive: Any, name: str) -> tuple[tuple[int, ...], bool, np.dtype]:
    with archive.open(f"{name}.npy") as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)
        return np.lib.format.read_array_header_2_0(file)


def read_matlab(path: Path, options: FileOptions) -> Table:
    from scipy.io import matlab

    if matlab.matfile_version(path)[0] == 2:
        raise InputError("MATLAB's 7.3 format is not read; save it again with -v7")

    def load(name: str, shape: tuple[int, ...], kind: str) -> Any:
        check_size(shape, stored=0 if kind == "sparse" else None)
        return matlab.loadmat(path, variable_names=[name], simplify_cells=True)[name]

    listed = matlab.whosmat(path)
    variables = {
        name: Variable(shape, partial(load, name, shape, kind))
        for name, shape, kind in listed
        if kind != "struct" and np.prod(shape) > 1
    }
    # A struct's size shows only once it is read, so it is left alone if the matrix is outside.
    if not any(
        find_name(options.table or name, list(variables)) is not None for name in USUAL_NAMES
    ):
        structs = {
            name: load(name, shape, kind) for name, shape, kind in listed if kind == "struct"
        }
        variables |= members(structs)
    return from_variables(variables, options)


def members(values: Mapping[str, Any], parent: str = "") -> Iterator[tuple[str, Variable]]:
    """Yield the vectors and matrices, named `list$name` within R's lists and MATLAB's structs."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from members(value, f"{parent}{name}$")
        elif len(shape := getattr(value, "shape", ())) in (1, 2):
            load = partial(lambda loaded: loaded, value)
            kinds = isinstance(value, pd.DataFrame), isinstance(value, pd.Series)
            yield f"{parent}{name}", Variable(shape, load, *kinds)


def from_variables(variables: Mapping[str, Variable], options: FileOptions) -> Table:
    """Return the matrix among a file's variables, with the others as facts about its sides."""
    if not variables:
        raise InputError("the file holds no matrix or data frame")
    name = _choose_matrix(variables, options)
    table = _as_table(variables[name].load())
    sides = {len(table.rows), len(table.columns), int((~table.is_text).sum())}
    vectors: dict[str, pd.Series] = {}
    for other, variable in sorted(variables.items(), key=lambda item: item[0].count("$")):
        parent = other[: other.rfind("$") + 1]
        if other == name or not name.startswith(parent):
            continue
        short = other.removeprefix(parent)
        if variable.is_frame:  # it describes the samples only if it names them
            vectors |= _columns_by_id(variable.load(), {*table.names, *(table.row_ids or [])})
        elif not variable.is_matrix:
            is_label = vocabulary.label(short) or vocabulary.label_vector(short)
            if is_label or variable.is_named or max(variable.shape) in sides:
                vectors[short] = _as_series(variable.load())
    labels = [*filter(vocabulary.label, vectors), *filter(vocabulary.label_vector, vectors)]
    if labels:
        # A nameless matrix with its labels beside it holds measurements alone.
        table = replace(table, label=labels[0], is_matrix=table.is_matrix or not table.header)
    table = _with_names(table, vectors, options)
    for short, vector in vectors.items():
        table = _with_fact(table, short, vector)
    return table.noting("read variable", [name] if len(variables) > 1 else [])


def _columns_by_id(frame: pd.DataFrame, ids: set[str]) -> dict[str, pd.Series]:
    """Return a frame's columns, named by its row names or else by a column that holds `ids`."""
    of_text = (texts(column) for _, column in frame.select_dtypes(object).items())
    for names in (axis_names(frame.index) or [], *of_text):
        if not ids.isdisjoint(names):
            return dict(frame.set_axis(names).items())
    return {}


def _choose_matrix(variables: Mapping[str, Variable], options: FileOptions) -> str:
    """Return the name of the matrix. One within a list needs the list's name only if in doubt."""
    short_names = {name: name.rpartition("$")[2] for name in variables}
    matrices = [name for name in variables if variables[name].is_matrix]
    within = [name for name in matrices if short_names[name] == options.table]
    if within and options.table not in variables:
        return choose("variable", None, within, within)
    usual = [name for name in matrices if short_names[name].lower() in USUAL_NAMES]
    outermost = [name for name in usual if "$" not in name]
    return choose("variable", options.table, list(variables), outermost or usual or matrices)


def _as_table(value: Any) -> Table:
    if isinstance(value, Table):
        return value
    if isinstance(value, pd.Series | pd.DataFrame):
        return frame_table(pd.DataFrame(value))
    if value.dtype.kind in "OV":  # MATLAB's cells, or NumPy's records
        if any(isinstance(cell, np.ndarray) and cell.size > 1 for cell in value.flat):
            raise InputError("the cell array holds matrices; save one as a variable of its own")
        return frame_table(pd.DataFrame(value).infer_objects())
    if value.dtype.kind in "SU":
        frame = pd.DataFrame(value.astype(str))
        return frame_table(with_numbers(frame) if value.ndim == 2 else frame)
    return matrix_table(value.reshape(-1, 1) if value.ndim == 1 else value)


def with_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert the columns of numerals in a matrix of text, which cannot type them one by one."""
    for j in range(frame.shape[1]):
        with suppress(ValueError):
            frame.isetitem(j, frame.iloc[:, j].astype(float))
    return frame


def _as_series(vector: Any) -> pd.Series:
    if isinstance(vector, Table):  # an R matrix of one row or column
        names = vector.row_ids if len(vector.columns) == 1 else vector.header
        return pd.Series(vector.cells.text(vector.rows, vector.columns).ravel(), names)
    if isinstance(vector, pd.Series):
        return vector
    return pd.Series(np.ravel(to_dense(vector)).tolist(), dtype=object)


def _with_names(table: Table, vectors: dict[str, pd.Series], options: FileOptions) -> Table:
    """Name a nameless matrix's features by a vector such as `features`, taken out of `vectors`."""
    name = next(filter(vocabulary.gene_id, vectors), None)
    if name is None or table.header or table.row_ids or table.is_text.any():
        return table
    features = texts(vectors[name])
    sizes = {"rows": len(table.columns), "columns": len(table.rows)}
    sides = [side for side, size in sizes.items() if size == len(features)]
    sides = [side for side in sides if options.samples_in in (None, side)]
    if len(sides) != 1:
        return table
    del vectors[name]
    if sides == ["rows"]:
        return replace(table, header=features, samples_in="rows", is_matrix=True)
    return replace(table, row_ids=features, samples_in="columns", is_matrix=True)


def _with_fact(table: Table, name: str, vector: pd.Series) -> Table:
    """Add a vector to the side whose ids it names. Failing that, to each side of its length."""
    cells, names = texts(vector), axis_names(vector.index)
    for_rows = for_columns = None
    if names:
        first_text = map(table.column, np.flatnonzero(table.is_text).tolist())
        for_rows = _by_name(cells, names, table.row_ids or next(first_text, []))
        for_columns = _by_name(cells, names, table.names)
    if for_rows is None and for_columns is None:
        for_rows = cells if len(cells) == len(table.rows) else None
        for_columns = cells if len(cells) == len(table.columns) else None
        if len(cells) == (~table.is_text).sum():
            remaining = iter(cells)
            for_columns = ["" if is_text else next(remaining) for is_text in table.is_text]
    return replace(
        table,
        row_facts={**table.row_facts, **({name: for_rows} if for_rows else {})},
        column_facts={**table.column_facts, **({name: for_columns} if for_columns else {})},
    )


def _by_name(cells: list[str], names: list[str], ids: list[str]) -> list[str] | None:
    """Return the cells in the order of `ids`, or None if `names` has none of them."""
    if ids == names:
        return cells
    if not set(ids) <= set(names):
        ids, names = list(map(loose_id, ids)), list(map(loose_id, names))
    repeats = Counter(names)
    if not any(repeats[each] for each in ids):
        return None
    by_name = dict(zip(names, cells, strict=True))
    return [by_name[each] if repeats[each] == 1 else "" for each in ids]
