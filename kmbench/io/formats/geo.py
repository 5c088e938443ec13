"""Read the series matrix files of the Gene Expression Omnibus (GEO)."""

import re
from dataclasses import replace

import numpy as np

from kmbench.errors import InputError
from kmbench.io.infer.layout import expression_table
from kmbench.io.table import RawTable
from kmbench.io.text_cells import TextCells

# Splits "tissue: liver; age: 61". A semicolon in parentheses, as in t(9;22), is not a separator.
_NEXT_CHARACTERISTIC = re.compile(r";(?=[^:;()]*(?:\([^:()]*\)[^:;()]*)?:(?!:))")


def read_series_matrix(cells: TextCells, rows: np.ndarray) -> RawTable:
    """Return the table of a series matrix, given its cells and its non-empty rows."""
    keys = cells.text(rows, np.arange(1))[:, 0].tolist()
    if "!series_matrix_table_end" not in keys:
        raise InputError(
            "the series matrix is truncated (it has no line !series_matrix_table_end); download it "
            "again"
        )
    begin, end = keys.index("!series_matrix_table_begin"), keys.index("!series_matrix_table_end")
    if end <= begin + 2:
        raise InputError(
            "the series matrix has no expression values; look for them in the supplementary files "
            "of the series on GEO"
        )
    table = expression_table(cells, rows[begin + 1], rows[begin + 2 : end], 0, [])
    metadata_rows = [i for i in range(begin) if keys[i].startswith("!Sample_")]
    lines = cells.text(rows[metadata_rows], table.columns).tolist()
    return replace(table, column_metadata=_sample_metadata(lines))


def _sample_metadata(lines: list[list[str]]) -> dict[str, list[str]]:
    """Return the metadata in the !Sample_ lines.

    A characteristic is named by the prefix of its cell, which may vary along a line.
    """
    metadata: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    for line in lines:
        key = line[0].removeprefix("!Sample_")
        for j, cell in enumerate(line[1:], 1):
            named = [(key, cell)]
            if key.startswith("characteristics") and ":" in cell:
                named = [part.partition(":")[::2] for part in _NEXT_CHARACTERISTIC.split(cell)]
            for name, value in named:
                name = spelling.setdefault(name.strip().lower(), name.strip())
                if name != key and name in metadata and metadata[name][j]:
                    name = f"{name}_{key.removeprefix('characteristics_')}"  # as in tissue_ch2
                if value.strip():
                    values = metadata.setdefault(name, [""] * len(line))
                    values[j] = values[j] or value.strip()
    return metadata
