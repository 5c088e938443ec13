"""From a file to a Table, by the reader of its format."""

import re
import warnings
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from itertools import islice
from math import prod
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from kmbench.errors import InputError
from kmbench.io import arff, expression, layout, single_cell, text, variables
from kmbench.io.cells import Block, TextCells
from kmbench.io.file_options import FileOptions
from kmbench.io.table import Table, choose, frame_table
from kmbench.numerics import matrices
from kmbench.numerics.matrices import check_cells

_FEW_EMPTY_CELLS = 10**6  # so many are passed over in a second
_UNREAD = {
    **dict.fromkeys((".pkl", ".pickle"), "a pickle can run code, so kmbench never opens one"),
    ".ods": "OpenDocument spreadsheets are not read",
    ".json": "JSON is not read",
}
# suffix: the library that reads it, and the extra that installs the library
_EXTRAS = {
    **dict.fromkeys((".xlsx", ".xlsm"), ("openpyxl", "excel")),
    **dict.fromkeys((".rds", ".rda", ".rdata"), ("rdata", "r")),
    **dict.fromkeys((".h5ad", ".h5"), ("anndata", "h5ad")),
}


def read_table(path: Path, options: FileOptions, blanks_separate: bool = True) -> Table:
    """Return a file's table. What a library warns of becomes a note."""
    suffix = _suffix(path)
    if suffix in _UNREAD:
        raise InputError(f"{_UNREAD[suffix]}; save the table as CSV")
    if suffix in _EXTRAS and not find_spec(_EXTRAS[suffix][0]):
        library, extra = _EXTRAS[suffix]
        raise InputError(
            f'this format needs {library}; in kmbench\'s checkout, run: pip install ".[{extra}]"'
        )
    try:
        with warnings.catch_warnings(record=True) as caught:
            if suffix in _READERS:
                table = _READERS[suffix](path, options)
            else:
                table = _in_cells(text.read_cells(path, options.decimal, blanks_separate), options)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise InputError(f"cannot be read: {str(error) or type(error).__name__}") from error
    about_file = (each for each in caught if issubclass(each.category, UserWarning))
    return table.noting("the reader warns", (" ".join(str(w.message).split()) for w in about_file))


def _suffix(path: Path) -> str:
    """Return the suffix that tells the format, as .arff does in a.arff.txt.gz. A folder's is /."""
    if path.is_dir():
        return "/"
    text_format = re.search(
        r"(\.(arff|cls|mtx|json))(\.txt)?(\.(gz|bz2|xz|zip))?$", path.name.lower()
    )
    return text_format[1] if text_format else path.suffix.lower()


def _in_cells(cells: TextCells, options: FileOptions) -> Table:
    return expression.read_by_preamble(cells) or layout.find_table(cells, options)


def _workbook(path: Path, options: FileOptions) -> Table:
    """Return the table of one worksheet. The others are read only far enough to see a table."""
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        text.check_unpacked(sum(member.file_size for member in archive.infolist()))
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        sizes = {name: (s.max_row or 0, s.max_column or 0) for name, s in sheets.items()}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # or each row would be padded to the stated width
        tables = [name for name in sheets if options.table is None and _has_table(sheets[name])]
        name = choose("worksheet", options.table, list(sheets), tables)
        block = _block(sheets[name], sizes[name])
    return _in_cells(TextCells([block], None, options.decimal), options)


def _has_table(sheet: Any) -> bool:
    wide_rows = (row for row in sheet.values if len(row) - row.count(None) > 1)
    return len(list(islice(wide_rows, 2))) == 2


def _block(sheet: Any, stated_size: tuple[int, int]) -> Block:
    """Return a worksheet's cells. Its stated size may be that of a stray format, far out."""
    cells: list[str] = []
    numerals: list[str] = []
    widths, filled, empty = [], [], 0
    for row in sheet.values:
        line = ["" if value is None else str(value).strip() for value in row]
        cells += line
        numerals += map(_numeral, row, line)
        widths.append(len(line))
        filled.append(len(line) - line.count(""))
        empty += widths[-1] - filled[-1]
        if empty > _FEW_EMPTY_CELLS and prod(stated_size) > matrices.MAX_CELLS:
            raise InputError(
                f"the worksheet spans {prod(stated_size):,} cells, and the limit is "
                f"{matrices.MAX_CELLS:,}; delete any stray cells far out on {sheet.title!r}"
            )
        check_cells(len(cells))
    starts = np.cumsum([0, *widths])[:-1]
    strings = pa.array(cells, pa.string()), pa.array(numerals, pa.string())
    return Block(*strings, starts, np.array(widths, int), np.array(filled, int))


def _numeral(value: Any, cell: str) -> str:
    """Return a typed 1.234 as 1.234e0, which cannot be taken for thousands."""
    return f"{cell}e0" if isinstance(value, float) and "e" not in cell else cell


def _parquet(path: Path, options: FileOptions) -> Table:
    from pyarrow import parquet

    about = parquet.read_metadata(path)
    check_cells(about.num_rows * about.num_columns)
    text.check_unpacked(
        sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
    )
    schema = about.schema.to_arrow_schema()
    nested = [field.name for field in schema if pa.types.is_nested(field.type)]
    flat = [name for name in schema.names if name not in nested]
    # As dictionaries, texts that repeat are held once.
    with parquet.ParquetFile(path, read_dictionary=flat) as file:
        columns = file.read(flat, use_threads=False)
    frame = columns.to_pandas(use_threads=False)
    decimals = [field.name for field in schema if pa.types.is_decimal(field.type)]
    # Arrow restores a category of text, but not one of numbers.
    saved = (schema.pandas_metadata or {}).get("columns", [])
    types = {each["name"]: "category" for each in saved if each["pandas_type"] == "categorical"}
    types |= dict.fromkeys(decimals, "float")
    frame = frame.astype({name: kind for name, kind in types.items() if name in frame})
    return frame_table(frame).noting("left out", nested)


def _r(path: Path, options: FileOptions) -> Table:
    from kmbench.io.r import read_r

    return read_r(path, options)


_READERS: dict[str, Callable[[Path, FileOptions], Table]] = {
    **dict.fromkeys((".xlsx", ".xlsm"), _workbook),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _r),
    ".arff": arff.read_arff,
    ".cls": expression.read_cls,
    ".npy": variables.read_npy,
    ".npz": variables.read_npz,
    ".mat": variables.read_matlab,
    ".h5ad": single_cell.read_h5ad,
    ".h5": single_cell.read_10x_h5,
    ".mtx": single_cell.read_mtx,
    "/": single_cell.read_10x_folder,
}
