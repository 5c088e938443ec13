"""Read Matrix Market files, with the lists of features and barcodes that accompany them."""

from pathlib import Path

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import read_text
from kmbench.io.formats.tenx import tenx_table
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import check_size, matrix_table


def read_10x_folder(path: Path, options: FileOptions) -> RawTable:
    names = sorted(file.name for file in path.glob("*matrix.mtx*"))
    if not names:
        raise InputError("a folder must be 10x Genomics' output, and this has no matrix.mtx")
    if len(names) > 1:
        raise InputError(f"the folder holds several matrices; name one, such as {names[0]}")
    return read_mtx(path / names[0], options)


def read_mtx(path: Path, options: FileOptions) -> RawTable:
    """Return a Matrix Market matrix, with names from any 10x Genomics lists in its folder."""
    from scipy import io

    *shape, entries, layout, _, _ = io.mminfo(path)
    check_size(shape, stored=entries if layout == "coordinate" else None)
    matrix = io.mmread(path)
    prefix, is_tenx, _ = path.name.rpartition("matrix.mtx")
    if not is_tenx:
        return matrix_table(matrix)
    genes = _companion_lines(path.parent, f"{prefix}features.tsv", f"{prefix}genes.tsv")
    features = [list(column) for column in zip(*(line.split("\t") for line in genes), strict=True)]
    barcodes = [
        line.split("\t")[0] for line in _companion_lines(path.parent, f"{prefix}barcodes.tsv")
    ]
    if not (genes or barcodes):
        return matrix_table(matrix, samples_in=options.samples_in or "columns")
    return tenx_table(matrix, features, barcodes, options)


def _companion_lines(folder: Path, *names: str) -> list[str]:
    """Return the lines of the first of these files that exists, compressed or not."""
    files = (folder / f"{name}{compression}" for name in names for compression in ("", ".gz"))
    file = next(filter(Path.is_file, files), None)
    return read_text(file).strip("\n").split("\n") if file else []
