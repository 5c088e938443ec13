"""Read AnnData's .h5ad files. Sparse matrices stay sparse."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from kmbench.io.file_options import Column, FileOptions
from kmbench.io.formats.tenx import select_feature_type
from kmbench.io.infer import vocabulary
from kmbench.io.lookup import choose, find_name
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import check_size, frame_table, matrix_table, metadata_of, to_strings


def read_h5ad(path: Path, options: FileOptions) -> RawTable:
    """Return X, a layer, `raw` or an entry of `obsm`, without reading the other matrices."""
    import anndata
    import h5py

    with h5py.File(path) as file:
        keys = {"X": "X", "raw": "raw/X"}
        for group in ("layers", "obsm"):
            for name in file[group] if isinstance(file.get(group), h5py.Group) else ():
                keys[f"{group}/{name}" if name in keys else name] = f"{group}/{name}"
        names = [name for name, key in keys.items() if key in file]
        likely = ["X"] if "X" in names else []
        wanted = next((name for name in names if keys[name] == options.table), options.table)
        fields = file["var"] if isinstance(file.get("var"), h5py.Group) else ()
        wanted, feature_type = matrix_and_feature_type(wanted, names, fields)
        key = keys[choose("matrix", wanted, names, likely)]
        _check_element_size(file[key])
        if isinstance(file["obs"], h5py.Dataset):  # files from before 2020 can only be read whole
            data = anndata.read_h5ad(path)
            matrix = data.X if key == "X" else data.layers[key.partition("/")[2]]
            cells, genes = data.obs, data.var
        else:
            elements = key, "obs", "raw/var" if key == "raw/X" else "var"
            matrix, cells, genes = (anndata.io.read_elem(file[each]) for each in elements)
    table = frame_table(matrix) if isinstance(matrix, pd.DataFrame) else matrix_table(matrix)
    return annotated_table(table, cells, None if key.startswith("obsm/") else genes, feature_type)


def annotated_table(
    table: RawTable, cells: pd.DataFrame, genes: pd.DataFrame | None, feature_type: Column | None
) -> RawTable:
    """Return one of an AnnData's matrices with its `obs` and, unless it is None, its `var`."""
    if genes is not None:
        table = replace(table, header=to_strings(genes.index), column_metadata=metadata_of(genes))
    table = replace(
        table,
        row_ids=to_strings(cells.index),
        row_metadata=metadata_of(cells),
        samples_in="rows",
        is_matrix=not table.is_text.any(),
    )
    return select_feature_type(table, feature_type)


def matrix_and_feature_type(
    table: Column | None, matrices: list[str], feature_fields: Iterable[Any]
) -> tuple[Column | None, Column | None]:
    """Return the `table` option as a matrix or, if it is none and `var` has types, as a type."""
    is_matrix = str(table).isdecimal() or find_name(table, matrices) is not None
    has_types = any(vocabulary.feature_type(str(name)) for name in feature_fields)
    return (None, table) if has_types and not is_matrix else (table, None)


def _check_element_size(element: Any) -> None:
    if hasattr(element, "shape"):
        check_size(element.shape)
    elif "indptr" in element:
        shape = element.attrs.get("shape", element.attrs.get("h5sparse_shape"))
        check_size(shape.tolist(), stored=len(element["data"]))
