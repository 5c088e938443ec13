"""Read Matrix Market files, with the lists of barcodes and features that accompany them."""

import re
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, NamedTuple

import numpy as np

from kmbench.core.dataset import default_names
from kmbench.errors import InputError, listing, option
from kmbench.io.file_options import FileOptions
from kmbench.io.formats import decoding, delimited
from kmbench.io.formats.tenx import select_feature_type
from kmbench.io.infer import vocabulary
from kmbench.io.table import Metadata, RawTable
from kmbench.io.typed_cells import check_size, matrix_table
from kmbench.numerics.matrices import Matrix

# The words in a file name that say what the file lists, and the words that say nothing.
_SUBJECTS = {
    "barcodes": "(cell)?barcodes?|cells?|cell(name|id)s?|samples|obs",
    "features": "features?|genes?|(gene|feature)(name|id)s?|transcripts|peaks|var",
    "rows": "rows?|row(names|data)",
    "columns": "cols?|columns|col(names|data)",
}
_FILLER = re.compile("all|names?|ids?|symbols?|list|meta(data)?|info|annotations?|matrix|mtx")
_LIST_SUFFIX = re.compile(r"(\.(tsv|csv|txt)|(?<=_rows)|(?<=_cols))(\.(gz|bz2|xz|zip))?$")
_HEADING = vocabulary.NamePattern(r"x|0|V1|bc_wells|cells?|cell.?(name|barcode)s?")


class NameList(NamedTuple):
    """A file that lists the rows or the columns of the matrix."""

    name: str
    cells: np.ndarray  # strings, of shape (lines, fields), including any header

    def fits(self, size: int) -> bool:
        first = self.cells[0]
        has_header = not first[0] or any(
            _HEADING(cell) or vocabulary.any_id(cell) for cell in first
        )
        return len(self.cells) == size or (has_header and len(self.cells) == size + 1)

    def parse(self, size: int, default_fields: tuple[str, ...]) -> tuple[list[str], Metadata]:
        """Return the ids and the other fields. `default_fields` applies without a header."""
        columns = self.cells[-size:].T.tolist()
        fields = self.cells[0].tolist() if len(self.cells) > size else ["", *default_fields]
        if len(columns) > 1 and columns[0] in (
            default_names(size),
            ["0", *default_names(size - 1)],
        ):
            columns, fields = columns[1:], fields[1:] if len(self.cells) > size else fields
        return columns[0], dict(zip(fields[1:], columns[1:], strict=False))


def read_mtx_folder(path: Path, options: FileOptions) -> RawTable:
    """Return the folder's only matrix, or else the one that is named as 10x Genomics names it."""
    files = [file for file in _visible_files(path) if re.search(r"\.mtx(\.\w+)?$", file.name)]
    files = [file for file in files if "matrix.mtx" in file.name] or files
    if not files:
        raise InputError(
            "the folder has no matrix.mtx or other .mtx file; give a data file instead"
        )
    if len(files) > 1:
        raise InputError(f"the folder holds several matrices; choose one, such as {files[0]}")
    return read_mtx(files[0], options)


def read_mtx(path: Path, options: FileOptions) -> RawTable:
    """Return a matrix. The lengths of its lists of barcodes and features give its orientation."""
    matrix = _read_matrix(path)
    lists = _find_lists(path, matrix.shape)
    subjects = {"rows": ("barcodes", "features"), "columns": ("features", "barcodes")}
    fitting = [
        orientation
        for orientation, names in subjects.items()
        if all(
            lists[n].fits(size) for n, size in zip(names, matrix.shape, strict=True) if n in lists
        )
    ]
    samples_in = options.samples_in
    if lists.keys() & {"barcodes", "features"}:
        if len(fitting) == 2 and path.name.startswith("cells_x_"):
            samples_in = samples_in or "rows"
        elif len(fitting) == 2 and "matrix.mtx" in path.name and "barcodes" in lists:
            samples_in = samples_in or "columns"  # a square matrix follows 10x Genomics
        elif len(fitting) == 1:
            samples_in = "rows" if fitting == ["rows"] else "columns"
        if samples_in not in fitting:
            raise InputError(
                f"the lists {listing(each.name for each in lists.values())} do not show which "
                f"axis holds the samples; correct them, or set {option('samples_in', 'rows')} "
                f"or {option('samples_in', 'columns')}"
            )
    elif lists and path.name.startswith("quants_mat"):  # alevin writes cells in rows
        samples_in = samples_in or "rows"
    axes = []
    for axis, size in enumerate(matrix.shape):
        subject = subjects[samples_in][axis] if samples_in else ""
        names = lists.get(subject) or lists.get(("rows", "columns")[axis])
        fields = ("symbol", "feature_type") if subject == "features" else ()
        axes.append(names.parse(size, fields) if names else (None, {}))
    (row_ids, row_metadata), (header, column_metadata) = axes
    table = matrix_table(
        matrix,
        header=header,
        row_ids=row_ids,
        row_metadata=row_metadata,
        column_metadata=column_metadata,
        samples_in=samples_in,
    ).with_note("names read from", [each.name for each in lists.values()])
    return select_feature_type(table, options.table)


def _read_matrix(path: Path) -> Matrix:
    from scipy import io

    *shape, entries, layout, _, _ = io.mminfo(path)
    check_size(shape, stored=entries if layout == "coordinate" else None)
    compression = path.suffix.lower()
    # SciPy allocates the declared entries before it reads any.
    if entries > path.stat().st_size and entries > decoding.scan_size(path, compression):
        raise InputError(f"the file declares {entries:,} values, but is too short to hold them")
    with decoding.DECOMPRESSORS.get(compression, open)(path, "rb") as file:
        chunks = _as_real(file)
        return io.mmread(SimpleNamespace(read=lambda size: next(chunks, b"")))


def _as_real(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the file in chunks, with its values declared as real numbers.

    SciPy ignores the rest of a value that it cannot parse: the fraction in an `integer` file, and
    whatever follows a decimal comma or Fortran's exponent D.
    """
    yield re.sub(rb"(?i)(unsigned-)?integer", b"real", file.readline())
    while (line := file.readline()).startswith(b"%"):
        yield line
    yield line
    while chunk := file.read(decoding.BLOCK_BYTES):
        if b"," in chunk:
            raise InputError(
                "a value contains a comma; use a decimal point and no thousands separator"
            )
        yield chunk.replace(b"D", b"e")


def _find_lists(path: Path, shape: tuple[int, int]) -> dict[str, NameList]:
    """Return the lists in a matrix's folder by subject, such as "barcodes".

    Apart from its subject, a list's name may have only words from the matrix's name. The list
    that shares the most words is used, so that each GEO sample in a folder has its own lists.
    """
    matrix_words = _words(path.name.lower().rpartition(".mtx")[0])
    candidates = []
    for file in _visible_files(path.parent):
        stem, is_list = _LIST_SUFFIX.subn("", file.name.lower())
        words = _words(stem) if is_list else []
        for i, word in enumerate(words):
            others, remaining = words[:i] + words[i + 1 :], iter(matrix_words)
            for subject, pattern in _SUBJECTS.items():
                if re.fullmatch(pattern, word) and all(each in remaining for each in others):
                    is_own = others == matrix_words
                    candidates.append((-len(others), len(stem), file, subject, is_own))
    lists: dict[str, NameList] = {}
    for *_, file, subject, is_own in sorted(candidates):
        if subject in lists:
            continue
        cells = delimited.read_cells(file, separator="," if ".csv" in file.name else "\t")
        rows = np.flatnonzero(cells.n_filled)
        if not rows.size:
            raise InputError(f"{file.name} is empty")
        names = NameList(file.name, cells.text(rows, cells.used_columns(rows)))
        sizes = {"rows": shape[:1], "columns": shape[1:]}.get(subject, shape)
        if any(map(names.fits, sizes)):
            lists[subject] = names
        elif is_own:
            raise InputError(
                f"{file.name} lists {len(rows):,} {subject}, but the matrix has {shape[0]:,} rows "
                f"and {shape[1]:,} columns; correct the list, or move it out of the folder"
            )
    return lists


def _words(name: str) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", name) if not _FILLER.fullmatch(word)]


def _visible_files(folder: Path) -> list[Path]:
    """Return a folder's files without the hidden ones, such as the ._ files that macOS adds."""
    return sorted(file for file in folder.iterdir() if not file.name.startswith("."))
