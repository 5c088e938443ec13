"""AnnData, 10x Genomics' outputs and Matrix Market. Sparse matrices stay sparse."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.table import Facts, Table, check_size, choose, frame_table, matrix_table, texts
from kmbench.io.text import read_text

GENE_EXPRESSION = "Gene Expression"  # the type of feature that 10x gives to genes


def read_h5ad(path: Path, options: FileOptions) -> Table:
    """Return X, a layer, `raw` or an entry of `obsm`. No other matrix is read."""
    import anndata
    import h5py

    with h5py.File(path) as file:
        places = {"X": "X", "raw": "raw/X"}
        for group in ("layers", "obsm"):
            for name in file[group] if isinstance(file.get(group), h5py.Group) else ():
                places[f"{group}/{name}" if name in places else name] = f"{group}/{name}"
        names = [name for name, place in places.items() if place in file]
        likely = ["X"] if "X" in names else []
        wanted = next((name for name in names if places[name] == options.table), options.table)
        place = places[choose("matrix", wanted, names, likely)]
        _check_element(file[place])
        if isinstance(file["obs"], h5py.Dataset):  # from before 2020, and only read whole
            data = anndata.read_h5ad(path)
            matrix = data.X if place == "X" else data.layers[place.partition("/")[2]]
            cells, genes = data.obs, data.var
        else:
            elements = place, "obs", "raw/var" if place == "raw/X" else "var"
            matrix, cells, genes = (anndata.io.read_elem(file[each]) for each in elements)
    table = frame_table(matrix) if isinstance(matrix, pd.DataFrame) else matrix_table(matrix)
    if not place.startswith("obsm/"):
        table = replace(table, header=texts(genes.index), column_facts=_facts(genes))
    return replace(
        table,
        row_ids=texts(cells.index),
        row_facts=_facts(cells),
        samples_in="rows",
        is_matrix=not table.is_text.any(),
    )


def _check_element(element: Any) -> None:
    if hasattr(element, "shape"):
        check_size(element.shape)
    elif "indptr" in element:
        shape = element.attrs.get("shape", element.attrs.get("h5sparse_shape"))
        check_size(shape.tolist(), stored=len(element["data"]))


def _facts(frame: pd.DataFrame) -> Facts:
    return {str(name): texts(column) for name, column in frame.items()}


def read_10x_h5(path: Path, options: FileOptions) -> Table:
    """Return Cell Ranger's matrix: that of version 3 or later, or of one genome in version 2."""
    import h5py
    from scipy.sparse import csc_array

    with h5py.File(path) as file:
        groups = [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
        if not groups:
            raise InputError("of HDF5 files, only 10x Genomics' matrices and .h5ad are read")
        is_recent = groups == ["matrix"]
        group = file["matrix" if is_recent else choose("genome", options.table, groups, groups)]
        shape = group["shape"][:].tolist()
        check_size(shape, stored=len(group["data"]))
        matrix = csc_array(tuple(group[name][:] for name in ("data", "indices", "indptr")), shape)
        matrix.check_format()
        fields = ["genes", "gene_names"]
        if is_recent:
            fields = [f"features/{name}" for name in ("id", "name", "feature_type")]
        features = [texts(group[name][:]) for name in fields]
        return _tenx_table(matrix, features, texts(group["barcodes"][:]), options)


def read_10x_folder(path: Path, options: FileOptions) -> Table:
    matrices = sorted(file.name for file in path.glob("*matrix.mtx*"))
    if not matrices:
        raise InputError("a folder must be 10x Genomics' output, and this has no matrix.mtx")
    if len(matrices) > 1:
        raise InputError(f"the folder holds several matrices; name one, such as {matrices[0]}")
    return read_mtx(path / matrices[0], options)


def read_mtx(path: Path, options: FileOptions) -> Table:
    """Return a Matrix Market matrix, named by 10x's lists if they lie beside it."""
    from scipy import io

    *shape, entries, layout, _, _ = io.mminfo(path)
    check_size(shape, stored=entries if layout == "coordinate" else None)
    matrix = io.mmread(path)
    prefix, is_tenx, _ = path.name.rpartition("matrix.mtx")
    if not is_tenx:
        return matrix_table(matrix)
    genes = _lines(path.parent, f"{prefix}features.tsv", f"{prefix}genes.tsv")
    features = [list(column) for column in zip(*(line.split("\t") for line in genes), strict=True)]
    barcodes = [line.split("\t")[0] for line in _lines(path.parent, f"{prefix}barcodes.tsv")]
    if not (genes or barcodes):
        return matrix_table(matrix, samples_in=options.samples_in or "columns")
    return _tenx_table(matrix, features, barcodes, options)


def _lines(folder: Path, *names: str) -> list[str]:
    """Return the lines of the first of these files that exists, packed or not."""
    files = (folder / f"{name}{packing}" for name in names for packing in ("", ".gz"))
    file = next(filter(Path.is_file, files), None)
    return read_text(file).strip("\n").split("\n") if file else []


def _tenx_table(
    matrix: Any, features: list[list[str]], barcodes: list[str], options: FileOptions
) -> Table:
    """Return one type of feature by cells. `features` has their ids, symbols and types."""
    ids, *others = features or [[]]
    for what, names, size in zip(
        ("features", "barcodes"), (ids, barcodes), matrix.shape, strict=True
    ):
        if names and len(names) != size:
            raise InputError(f"{len(names):,} {what} are listed, but the matrix has {size:,}")
    facts = dict(zip(("symbol", "feature_type"), others, strict=False))
    table = matrix_table(
        matrix, header=barcodes or None, row_ids=ids or None, row_facts=facts, samples_in="columns"
    )
    if "feature_type" not in facts:
        return table
    types = list(dict.fromkeys(facts["feature_type"]))
    likely = [GENE_EXPRESSION] if GENE_EXPRESSION in types else []
    chosen = choose("type of feature", options.table, types, likely)
    table = table.take(np.array(facts["feature_type"]) == chosen)
    return table.noting("left out the features of type", [kind for kind in types if kind != chosen])
