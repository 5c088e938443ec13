"""Tables as CSV files that are safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kmbench.store.folder import Content

# The start of a formula, also after a character that a spreadsheet may treat as the separator.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])(?![+-]\d+\.?\d*\Z)")
_NEEDS_QUOTES = re.compile('[,"\n]')
_LINES_PER_CHUNK = 20_000


def csv_files(frames: Mapping[str, pd.DataFrame]) -> dict[str, Content]:
    """Return, for each file name, a function that writes the table to an open file."""
    return {name: partial(_write_csv, frame) for name, frame in frames.items()}


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Write the table, with an apostrophe before text that is like a formula.

    Arrow's own writer would quote all text, and write the float 1.0 as the integer 1."""
    if not _is_ascii(frame):  # without a byte order mark, Excel would not read the text as UTF-8
        file.write(codecs.BOM_UTF8)
    _write_lines([pa.array([_cell(name)]) for name in frame.columns], file)
    for start in range(0, len(frame), _LINES_PER_CHUNK):
        part = frame.iloc[start : start + _LINES_PER_CHUNK]
        _write_lines([_cells(column) for _, column in part.items()], file)


def _is_ascii(frame: pd.DataFrame) -> bool:
    texts = [column for _, column in frame.items() if not pd.api.types.is_numeric_dtype(column)]
    distinct = chain(frame.columns, *(column.unique() for column in texts))
    return all(str(value).isascii() for value in distinct)


def _write_lines(columns: Sequence[pa.Array], file: BinaryIO) -> None:
    lines = pc.binary_join_element_wise(*columns, ",", null_handling="replace")
    lines = pc.if_else(pc.equal(lines, ""), '""', lines)  # readers would skip an empty line
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    file.write(text[0].as_buffer())
    file.write(b"\n")


def _cells(column: pd.Series) -> pa.Array:
    """Return a column as text, in which a missing value is null or empty."""
    if not pd.api.types.is_any_real_numeric_dtype(column):
        return pa.array(map(_cell, column.tolist()), pa.string())
    texts = pa.array(column).cast(pa.string())
    if pd.api.types.is_integer_dtype(column):
        return texts
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))
    return pc.binary_join_element_wise(texts, pc.if_else(is_whole, ".0", ""), "")


@lru_cache(2**16, typed=True)  # enough for the gene names, which each cluster repeats
def _cell(value: object) -> str:
    if isinstance(value, str):
        text = _FORMULA.sub(r"\1'", value.replace("\r", "\n"))
    else:
        text = "" if pd.isna(value) else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
