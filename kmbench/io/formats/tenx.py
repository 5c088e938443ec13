"""Read 10x Genomics' feature-barcode matrices. The matrices stay sparse."""

from pathlib import Path
from typing import Any

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.lookup import choose
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import check_size, matrix_table, to_strings

GENE_EXPRESSION = "Gene Expression"  # the feature type of genes


def read_10x_h5(path: Path, options: FileOptions) -> RawTable:
    """Return the matrix of Cell Ranger 3 or later, or one genome's matrix from Cell Ranger 2."""
    import h5py
    from scipy.sparse import csc_array

    with h5py.File(path) as file:
        groups = [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
        if not groups:
            raise InputError("of HDF5 files, only 10x Genomics' matrices and .h5ad are read")
        is_version_3 = groups == ["matrix"]
        group = file["matrix" if is_version_3 else choose("genome", options.table, groups, groups)]
        shape = group["shape"][:].tolist()
        check_size(shape, stored=len(group["data"]))
        matrix = csc_array(tuple(group[name][:] for name in ("data", "indices", "indptr")), shape)
        matrix.check_format()
        fields = ["genes", "gene_names"]
        if is_version_3:
            fields = [f"features/{name}" for name in ("id", "name", "feature_type")]
        features = [to_strings(group[name][:]) for name in fields]
        return tenx_table(matrix, features, to_strings(group["barcodes"][:]), options)


def tenx_table(
    matrix: Any, features: list[list[str]], barcodes: list[str], options: FileOptions
) -> RawTable:
    """Return the features of one type from a matrix of shape (features, cells).

    `features` holds up to three lists: the ids, the symbols and the types of the features.
    """
    ids, *others = features or [[]]
    for what, names, size in zip(
        ("features", "barcodes"), (ids, barcodes), matrix.shape, strict=True
    ):
        if names and len(names) != size:
            raise InputError(f"{len(names):,} {what} are listed, but the matrix has {size:,}")
    metadata = dict(zip(("symbol", "feature_type"), others, strict=False))
    table = matrix_table(
        matrix,
        header=barcodes or None,
        row_ids=ids or None,
        row_metadata=metadata,
        samples_in="columns",
    )
    if "feature_type" not in metadata:
        return table
    types = list(dict.fromkeys(metadata["feature_type"]))
    likely = [GENE_EXPRESSION] if GENE_EXPRESSION in types else []
    chosen = choose("type of feature", options.table, types, likely)
    table = table.take(np.array(metadata["feature_type"]) == chosen)
    return table.with_note(
        "left out the features of type", [kind for kind in types if kind != chosen]
    )
