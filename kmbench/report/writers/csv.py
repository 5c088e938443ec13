"""Tables as CSV files that are safe to open in a spreadsheet."""

import codecs
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import chain
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from kmbench.store.folder import Content

# The start of a formula, also after a character that a spreadsheet may treat as the separator.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])(?![+-]\d+\.?\d*\Z)")
_NEEDS_QUOTES = re.compile('[,"\n]')
_LINES_PER_CHUNK = 20_000


def csv_files(frames: Mapping[str, pd.DataFrame]) -> dict[str, Content]:
    """Return, for each file name, a function that writes the table to an open file."""
    return {name: partial(_write_csv, frame) for name, frame in frames.items()}


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Write the table as `to_csv` does, with an apostrophe before text that is like a formula."""
    if not _is_ascii(frame):  # without a byte order mark, Excel would not read the text as UTF-8
        file.write(codecs.BOM_UTF8)
    _write_lines([[_cell(name)] for name in frame.columns], file)
    if len(frame.columns) > 1 and all(map(pd.api.types.is_integer_dtype, frame.dtypes)):
        # Arrow is ten times as fast. It would format floats and quote text differently.
        table = pa.table([pa.array(column) for _, column in frame.items()], list(frame.columns))
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
        return
    for start in range(0, len(frame), _LINES_PER_CHUNK):
        part = frame.iloc[start : start + _LINES_PER_CHUNK]
        _write_lines([_cells(column) for _, column in part.items()], file)


def _is_ascii(frame: pd.DataFrame) -> bool:
    texts = [column for _, column in frame.items() if not pd.api.types.is_numeric_dtype(column)]
    distinct = chain(frame.columns, *(column.unique() for column in texts))
    return all(str(value).isascii() for value in distinct)


def _write_lines(columns: Sequence[Sequence[str]], file: BinaryIO) -> None:
    lines = map(",".join, zip(*columns, strict=True))
    file.write("".join([(line or '""') + "\n" for line in lines]).encode())


def _cells(column: pd.Series) -> list[str]:
    """Return a column as text. Values repeat often, so each distinct one is formatted once."""
    if not pd.api.types.is_numeric_dtype(column):
        return list(map(_cell, column.tolist()))
    codes, values = pd.factorize(column)
    # Python's floats are formatted faster than NumPy's, but would lengthen single precision.
    numbers = values.tolist() if values.dtype == float else values.to_numpy()
    texts = np.array([*map(str, numbers), ""], object)
    return texts[codes].tolist()  # the code of a missing value is -1


@lru_cache(2**16, typed=True)  # enough for the gene names, which each cluster repeats
def _cell(value: object) -> str:
    if isinstance(value, str):
        text = _FORMULA.sub(r"\1'", value.replace("\r", "\n"))
    else:
        text = "" if pd.isna(value) else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
