"""Tables as CSV files that are safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import BinaryIO

import numpy as np
import pandas as pd

from kmbench.store.folder import Content

# What a spreadsheet would evaluate, also after a separator that it may take for the file's own.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=\s*[=+\-@])(?![+-]\d+\.?\d*\Z)")
_NEEDS_QUOTES = re.compile('[,"\n]')
_LINES_AT_ONCE = 20_000


def csv_files(frames: Mapping[str, pd.DataFrame]) -> dict[str, Content]:
    return {name: partial(_write_csv, frame) for name, frame in frames.items()}


def _write_csv(frame: pd.DataFrame, file: BinaryIO) -> None:
    """Write what `to_csv` would, with an apostrophe before text that a spreadsheet would run."""
    _write_lines([[_quoted(str(name))] for name in frame.columns], file)
    for start in range(0, len(frame), _LINES_AT_ONCE):
        part = frame.iloc[start : start + _LINES_AT_ONCE]
        _write_lines([_cells(column) for _, column in part.items()], file)


def _write_lines(columns: Sequence[Sequence[str]], file: BinaryIO) -> None:
    lines = map(",".join, zip(*columns, strict=True))
    file.write("".join([(line or '""') + "\n" for line in lines]).encode())


def _cells(column: pd.Series) -> list[str]:
    """Return a column as text. Trials repeat few values, so each is written out only once."""
    codes, values = pd.factorize(column)
    if pd.api.types.is_numeric_dtype(column):
        texts = list(map(str, values.to_numpy()))
    else:
        texts = [_quoted(value) if isinstance(value, str) else str(value) for value in values]
    return np.array([*texts, ""], object)[codes].tolist()  # the code of a missing value is -1


def _quoted(text: str) -> str:
    text = _FORMULA.sub(r"\1'", text.replace("\r", "\n"))
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
