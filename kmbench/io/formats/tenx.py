"""Read 10x Genomics' feature-barcode matrices. The matrices stay sparse."""

from pathlib import Path

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import Column, FileOptions
from kmbench.io.infer import vocabulary
from kmbench.io.lookup import choose
from kmbench.io.table import ALL, RawTable
from kmbench.io.typed_cells import check_size, matrix_table, to_strings


def read_10x_h5(path: Path, options: FileOptions) -> RawTable:
    """Return the matrix of Cell Ranger 3 or later, or one genome's matrix from Cell Ranger 2."""
    import h5py
    from scipy.sparse import csc_array

    with h5py.File(path) as file:
        groups = [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
        if not groups:
            raise InputError(
                "this HDF5 file is not a 10x Genomics matrix; "
                "the only other supported HDF5 format is .h5ad"
            )
        is_version_3 = groups == ["matrix"]
        group = file["matrix" if is_version_3 else choose("genome", options.table, groups, groups)]
        shape = group["shape"][:].tolist()
        check_size(shape, stored=len(group["data"]))
        matrix = csc_array(tuple(group[name][:] for name in ("data", "indices", "indptr")), shape)
        matrix.check_format()
        fields = ["genes", "gene_names"]
        if is_version_3:
            fields = [f"features/{name}" for name in ("id", "name", "feature_type")]
        barcodes, ids, *others = (to_strings(group[name][:]) for name in ("barcodes", *fields))
    if [len(ids), len(barcodes)] != shape:
        raise InputError("the numbers of features and barcodes do not match the matrix")
    metadata = dict(zip(("symbol", "feature_type"), others, strict=False))
    table = matrix_table(
        matrix, header=barcodes, row_ids=ids, row_metadata=metadata, samples_in="columns"
    )
    return select_feature_type(table, options.table)


def select_feature_type(table: RawTable, wanted: Column | None = None) -> RawTable:
    """Keep the features of one type, by default the genes, if the feature metadata gives types."""
    in_rows = table.samples_in == "columns"
    metadata = table.row_metadata if in_rows else table.column_metadata
    field = next(filter(vocabulary.feature_type, metadata), None)
    if field is None:
        return table
    types = list(dict.fromkeys(metadata[field]))
    if wanted is None and not any(map(vocabulary.modality, types)):
        return table  # the field holds something else, such as biotypes
    chosen = choose("feature type", wanted, types, list(filter(vocabulary.expression, types)))
    mask = np.array(metadata[field]) == chosen
    table = table.take(mask) if in_rows else table.take(ALL, mask)
    return table.with_note("feature types not read", [t for t in types if t != chosen])
