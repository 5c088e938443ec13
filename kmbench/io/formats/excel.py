"""Read Excel workbooks."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import check_decompressed_size
from kmbench.io.lookup import choose
from kmbench.io.text_cells import Block, TextCells
from kmbench.numerics.matrices import check_cells

_MAX_EMPTY_CELLS = 10**6  # a larger worksheet must have one filled cell in every hundred


def read_worksheet(path: Path, options: FileOptions) -> TextCells:
    """Return the cells of one worksheet. The others are read only far enough to detect a table."""
    with _open_worksheets(path) as sheets:
        tables = [name for name in sheets if options.table is None and _has_table(sheets[name])]
        name = choose("worksheet", options.table, list(sheets), tables)
        return TextCells([_block(sheets[name])], None, options.decimal)


def worksheet_names(path: Path) -> list[str]:
    """Return the names of the worksheets that are not empty."""
    with _open_worksheets(path) as sheets:
        return [
            name
            for name, sheet in sheets.items()
            if any(row.count(None) < len(row) for row in sheet.values)
        ]


@contextmanager
def _open_worksheets(path: Path) -> Iterator[dict[str, Any]]:
    from openpyxl import load_workbook

    with ZipFile(path) as archive:
        check_decompressed_size(sum(member.file_size for member in archive.infolist()))
    with closing(load_workbook(path, read_only=True, data_only=True)) as book:
        sheets = {sheet.title: sheet for sheet in book.worksheets}
        for sheet in sheets.values():
            sheet.reset_dimensions()  # otherwise each row is padded to the declared width
        yield sheets


def _has_table(sheet: Any) -> bool:
    wide_rows = (row for row in sheet.values if len(row) - row.count(None) > 1)
    return len(list(islice(wide_rows, 2))) == 2


def _block(sheet: Any) -> Block:
    """Return a worksheet's cells. Each row ends at its last value."""
    cells: list[str] = []
    numeric_text: list[str] = []
    widths, n_filled, total_filled = [], [], 0
    for padded in sheet.values:
        # A cell that only has a format pads its row with up to 16,384 empty cells.
        filled = (j for j, value in enumerate(padded, 1) if value is not None)
        row = padded[: max(islice(filled, len(padded) - padded.count(None)), default=0)]
        line = ["" if value is None else str(value).strip() for value in row]
        cells += line
        numeric_text += map(_numeric_text, row, line)
        widths.append(len(line))
        n_filled.append(len(line) - line.count(""))
        total_filled += n_filled[-1]
        if len(cells) > _MAX_EMPTY_CELLS + 100 * total_filled:
            raise InputError(
                f"the worksheet spans over {len(cells):,} cells, but only {total_filled:,} of them "
                f"are filled; delete the stray cells at the far right of {sheet.title!r}"
            )
        check_cells(len(cells))
    starts = np.cumsum([0, *widths])[:-1]
    strings = pa.array(cells, pa.string()), pa.array(numeric_text, pa.string())
    return Block(*strings, starts, np.array(widths, int), np.array(n_filled, int))


def _numeric_text(value: Any, cell: str) -> str:
    """Write a typed 1.234 as 1.234e0, so that its point cannot be a thousands separator."""
    return f"{cell}e0" if isinstance(value, float) and "e" not in cell else cell
