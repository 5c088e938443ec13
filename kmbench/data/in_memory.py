"""Data in memory, read by the same steps as a file: arrays, data frames and AnnData objects."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset, RowNumbers
from kmbench.errors import InputError, counted, option
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.h5ad import annotated_table, matrix_and_feature_type
from kmbench.io.formats.variables import as_table
from kmbench.io.loading import read_sheet, to_dataset
from kmbench.io.lookup import choose, find_name
from kmbench.io.sample_sheet import SampleSheet
from kmbench.io.table import RawTable, Role
from kmbench.io.typed_cells import TypedCells, axis_names, frame_table, metadata_of, to_strings
from kmbench.numerics.matrices import is_sparse


def load_from_memory(name: str, data: Any, labels: Any, options: FileOptions) -> Dataset:
    """Return a data set from an object whose rows are samples. The object is not modified.

    `labels` is a vector, a column's name, a sample sheet as a data frame or a path, or None."""
    if isinstance(data, Dataset) and labels is None and options == FileOptions():
        return data
    options = replace(options, samples_in=options.samples_in or "rows")
    table = _table(data, options)
    if 0 in table.shape:
        raise InputError(f"the data is empty; its shape is {table.shape}")
    sheet = None
    if isinstance(labels, str) and (_has_column(table, labels) or not Path(labels).suffix):
        options = replace(options, label_column=labels)
    elif isinstance(labels, str | os.PathLike):
        sheet = read_sheet(Path(labels).expanduser(), table, options)
    elif isinstance(labels, pd.DataFrame):
        sheet = SampleSheet.from_table("labels", frame_table(_aligned(labels, data)))
    elif labels is not None:
        vector = _aligned(labels, data) if isinstance(labels, pd.Series) else _series(labels)
        sheet = _vector_sheet(vector, table, options)
        options = replace(options, label_column=sheet.first_row[-1])
    return to_dataset(name, table, sheet, options)


def _table(data: Any, options: FileOptions) -> RawTable:
    if isinstance(data, Dataset):
        return _dataset_table(data)
    if hasattr(data, "obs") and hasattr(data, "layers"):
        return _anndata_table(data, options)
    if hasattr(data, "to_pandas"):  # Polars, Arrow and xarray
        data = data.to_pandas()
    if is_sparse(data):
        if not getattr(data, "has_canonical_format", True):
            data = data.copy()  # SciPy would sum the caller's repeated entries in place
    elif np.ma.isMaskedArray(data):
        data = np.ma.filled(data.astype(float), np.nan)
    elif not isinstance(data, pd.DataFrame):
        data = _array(data, "the rows have different lengths")
    if data.ndim == 0:
        raise InputError(
            "expected an array, a sparse matrix, a DataFrame, an AnnData or a loaded data set, "
            f"not {data.item()!r:.80}"
        )
    if data.ndim != 2 and not data.dtype.names:
        raise InputError(
            f"expected the shape (n_samples, n_features), not {data.shape}; give class labels as "
            f"{option('labels')}, and a single feature as X.reshape(-1, 1)"
        )
    table = as_table(data)
    # As in scikit-learn, every column of an array is a feature.
    return replace(table, is_matrix=table.header is None and not table.is_text.any())


def _anndata_table(data: Any, options: FileOptions) -> RawTable:
    """Return X, a layer, `raw` or an entry of `obsm`, as the `table` option selects."""
    parts = {"X": (data.X, data.var)}
    if data.raw is not None:
        parts["raw"] = data.raw.X, data.raw.var
    parts |= {name: (matrix, data.var) for name, matrix in data.layers.items() if name}
    parts |= {name: (matrix, None) for name, matrix in data.obsm.items() if name not in parts}
    names = [name for name, (matrix, _) in parts.items() if matrix is not None]
    wanted, feature_type = matrix_and_feature_type(options.table, names, data.var.columns)
    matrix, genes = parts[choose("matrix", wanted, names, ["X"] * ("X" in names))]
    table = _table(matrix.to_memory() if hasattr(matrix, "to_memory") else matrix, options)
    return annotated_table(table, data.obs, genes, feature_type)


def _dataset_table(data: Dataset) -> RawTable:
    metadata = metadata_of(data.annotations)
    label = None
    if data.y is not None:
        labels = to_strings(data.y)
        label = next((name for name, cells in metadata.items() if cells == labels), "class")
        metadata = {**metadata, label: labels}
    return TypedCells(data.X, data.categories).table(
        header=data.features,
        row_ids=_sample_ids(data),
        roles=dict.fromkeys(data.categories, Role.CATEGORY),
        is_matrix=True,
        row_metadata=metadata,
        column_metadata=metadata_of(data.feature_annotations),
        label=label,
    )


def _sample_ids(data: Dataset) -> list[str] | None:
    return None if data.samples == RowNumbers(len(data.samples)) else list(data.samples)


def _has_column(table: RawTable, name: str) -> bool:
    return find_name(name, [*table.column_names, *table.row_metadata]) is not None


def _array(values: Any, message_if_ragged: str) -> np.ndarray:
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(message_if_ragged) from None


def _series(labels: Any) -> pd.Series:
    message = "labels should be a column's name, or hold one label for each sample"
    shape = _array(labels, message).shape
    if not shape or shape[1:] not in ((), (1,)):
        raise InputError(message + (f", but their shape is {shape}" if shape else ""))
    return pd.Series(np.array(labels, object).ravel())


def _aligned(labels: Any, data: Any) -> Any:
    """Return a Series or DataFrame with its index only if that is needed to join it by id."""
    index = getattr(getattr(data, "obs", data), "index", None)
    if isinstance(data, Dataset) and _sample_ids(data):
        index = pd.Index(data.samples)
    if not isinstance(index, pd.Index) or (labels.ndim == 1 and index.equals(labels.index)):
        return labels.reset_index(drop=True)
    rows, label_rows = pd.RangeIndex(len(index)), pd.RangeIndex(len(labels))
    if index.equals(rows) and labels.index.is_unique and _is_within(labels.index, rows):
        is_list = axis_names(labels.index) is None
        return labels if is_list else labels.reindex(rows).reset_index(drop=True)
    if labels.index.equals(label_rows) and not index.equals(rows) and _is_within(index, label_rows):
        if len(index) < len(labels):  # the data was filtered, and kept its row numbers
            return labels.loc[index].reset_index(drop=True)
        raise InputError(
            "the index of the data is shuffled, but that of the labels is not; pass "
            "labels.loc[data.index] to join them by index, or an array to join them by position"
        )
    return labels


def _is_within(index: pd.Index, rows: pd.RangeIndex) -> bool:
    return index.nlevels == 1 and index.isin(rows).all()


def _vector_sheet(labels: pd.Series, table: RawTable, options: FileOptions) -> SampleSheet:
    cells = to_strings(labels.astype(object))
    heading = labels.name if isinstance(labels.name, str) and labels.name.strip() else "class"
    column = [f"{heading} (labels)" if heading in cells else heading, *cells]
    if ids := axis_names(labels.index):
        return SampleSheet("labels", [["id", *ids], column])
    if options.samples_in == "rows" and len(cells) != len(table.rows):
        raise InputError(
            f"there are {counted(len(cells), 'label')} for {counted(len(table.rows), 'sample')}; "
            "the rows of the data must be the samples"
        )
    return SampleSheet("labels", [column])
