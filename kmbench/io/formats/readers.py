"""Detect a file's format and call its reader."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats import (
    arff,
    cls,
    delimited,
    excel,
    gct,
    geo,
    h5ad,
    matlab,
    matrix_market,
    numpy_files,
    parquet,
    res,
    tenx,
)
from kmbench.io.infer import layout
from kmbench.io.table import RawTable
from kmbench.io.text_cells import TextCells

_UNSUPPORTED = {
    **dict.fromkeys((".pkl", ".pickle"), "kmbench never opens a pickle, because it can run code"),
    ".ods": "OpenDocument spreadsheets are not supported",
    ".json": "JSON is not supported",
}
_OPTIONAL_LIBRARIES = {
    **dict.fromkeys((".xlsx", ".xlsm"), "openpyxl"),
    **dict.fromkeys((".rds", ".rda", ".rdata"), "rdata"),
    ".h5ad": "anndata",
    ".h5": "h5py",
}


def read_table(path: Path, options: FileOptions, split_on_spaces: bool = True) -> RawTable:
    """Return the table in a file. Warnings from the reading library become notes."""
    suffix = _suffix(path)
    if suffix in _UNSUPPORTED:
        raise InputError(f"{_UNSUPPORTED[suffix]}; save the table as CSV")
    if (library := _OPTIONAL_LIBRARIES.get(suffix)) and not find_spec(library):
        raise InputError(
            f"reading this format needs the package {library}; run: pip install {library}"
        )
    try:
        with warnings.catch_warnings(record=True) as caught:
            if suffix in _READERS:
                table = _READERS[suffix](path, options)
            else:
                cells = delimited.read_cells(path, options.decimal, split_on_spaces)
                table = _table_from_cells(cells, options)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        reason = str(error) or type(error).__name__
        raise InputError(f"the file cannot be read: {reason}") from error
    user_warnings = (each for each in caught if issubclass(each.category, UserWarning))
    messages = (" ".join(str(each.message).split()) for each in user_warnings)
    return table.with_note("warning while reading", messages)


def worksheet_names(path: Path) -> list[str]:
    """Return a workbook's non-empty worksheets, or an empty list for any other file."""
    if _READERS.get(_suffix(path)) is _read_excel:
        # `read_table` reports any error or warning when it reads the same file.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            return excel.worksheet_names(path)
    return []


def _suffix(path: Path) -> str:
    """Return the suffix that identifies the format: .arff for a.arff.txt.gz, and / for a folder."""
    if path.is_dir():
        return "/"
    text_format = re.search(
        r"(\.(arff|cls|mtx|json))(\.txt)?(\.(gz|bz2|xz|zip))?$", path.name.lower()
    )
    return text_format[1] if text_format else path.suffix.lower()


def _table_from_cells(cells: TextCells, options: FileOptions) -> RawTable:
    return _read_by_preamble(cells) or layout.find_table(cells, options)


def _read_by_preamble(cells: TextCells) -> RawTable | None:
    """Return the table of a GCT, RES or GEO series matrix file, or None for any other file.

    These formats are detected by their first line, so copies saved as CSV or Excel work too.
    """
    rows = np.flatnonzero(cells.n_filled)
    if len(rows) < 4:
        return None
    first, second = cells.text(rows[:1], np.arange(2))[0]
    if re.fullmatch(r"#1[.,][23]", first):
        return gct.read_gct(cells, rows)
    if first.startswith(("!Series_", "!Sample_", "!series_matrix")):
        return geo.read_series_matrix(cells, rows)
    if (first.lower(), second.lower()) == ("description", "accession"):
        return res.read_res(cells, rows)
    return None


def _read_excel(path: Path, options: FileOptions) -> RawTable:
    return _table_from_cells(excel.read_worksheet(path, options), options)


def _read_r(path: Path, options: FileOptions) -> RawTable:
    from kmbench.io.formats.r import read_r  # it imports the optional library rdata

    return read_r(path, options)


_READERS: dict[str, Callable[[Path, FileOptions], RawTable]] = {
    **dict.fromkeys((".xlsx", ".xlsm"), _read_excel),
    **dict.fromkeys((".parquet", ".pq"), parquet.read_parquet),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _read_r),
    ".arff": arff.read_arff,
    ".cls": cls.read_cls,
    ".npy": numpy_files.read_npy,
    ".npz": numpy_files.read_npz,
    ".mat": matlab.read_matlab,
    ".h5ad": h5ad.read_h5ad,
    ".h5": tenx.read_10x_h5,
    ".mtx": matrix_market.read_mtx,
    "/": matrix_market.read_mtx_folder,
}
