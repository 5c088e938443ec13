"""Parse numbers from arrays of strings, with either decimal mark and thousands separators."""

from contextlib import suppress
from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmbench.errors import InputError, option

MISSING_MARKERS = ["", "na", "n/a", "n.a.", "nan", "-nan", "null", "<na>", "?", ".", "-", "--"]
MISSING_MARKERS += ["#n/a", "#div/0!", "#num!", "#value!", "#ref!", "#name?", "#null!"]
_MISSING_NUMBERS = [*MISSING_MARKERS, "filtered"]  # the last is written by Spectronaut

_MIN_CELLS_FOR_MARK = 5  # this many cells show which decimal mark a sample uses
_SIGN = "[-+\N{MINUS SIGN}]?"
_PLAIN = rf"(?i)^{_SIGN}((\d+[.,]?\d*|[.,]\d+)(e{_SIGN}\d+)?|inf(inity)?)$"
_LEADING_GROUP = rf"^{_SIGN}[1-9]\d{{0,2}}"
_AMBIGUOUS = rf"{_LEADING_GROUP}[.,]\d{{3}}$"  # either three decimal places or thousands
_MALFORMED = r"^[-<>=≤≥~$€£( ]*\d[\d,]*\.?\d* ?[%$€£)*]*$"
# The following dictionaries hold one pattern for each decimal mark.
_THOUSANDS_SEPARATOR = {".": "[,' \xa0\u202f\u2019]", ",": "[.' \xa0\u202f\u2019]"}
_GROUPED = {
    mark: rf"{_LEADING_GROUP}({_THOUSANDS_SEPARATOR[mark]}\d{{3}})+([{mark}]\d+)?$" for mark in ".,"
}
_INTEGER_PART = rf"^{_SIGN}[\d' \xa0\x{{202f}}\x{{2019}}]*"
_UNAMBIGUOUS = {
    ".": rf"{_INTEGER_PART}(\.\d+|(,\d{{3}})+(,\d{{3}}|\.\d+))$",  # 0.5, 1,234,567 or 1,234.5
    ",": rf"{_INTEGER_PART}(,\d+|(\.\d{{3}})+(\.\d{{3}}|,\d+))$",
}


class CellType(IntEnum):
    """The content of a text cell. The order matters: types above NUMBER cannot be parsed."""

    EMPTY = 0
    MISSING = 1
    NUMBER = 2
    MALFORMED = 3  # a number with extra symbols, such as <0.1, 12%, $5 or (3.5)
    TEXT = 4


def cell_types(cells: pa.Array) -> np.ndarray:
    """Return the CellType of each cell."""
    types = np.full(len(cells), CellType.NUMBER, np.uint8)
    non_numeric = ~matches(cells, "|".join([_PLAIN, *_GROUPED.values()]))
    rest = cells.filter(non_numeric)
    types[non_numeric] = np.select(
        [matches(rest, "^$"), _is_missing(rest), matches(rest, _MALFORMED)],
        [CellType.EMPTY, CellType.MISSING, CellType.MALFORMED],
        CellType.TEXT,
    )
    return types


def to_floats(cells: pa.Array, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' values, and the positions of cells that are neither numbers nor missing.

    `mark` is the decimal mark. Each cleaning step takes as long as the parsing, so it runs only
    after parsing has failed.
    """
    none_invalid = np.empty(0, int)
    if mark == ",":
        cells = normalise_separators(cells, mark)
    with suppress(pa.ArrowInvalid):
        return _cast(cells), none_invalid
    cells = pc.if_else(_is_missing(cells), None, cells)
    with suppress(pa.ArrowInvalid):
        return _cast(cells), none_invalid
    cells = pc.replace_substring(normalise_separators(cells, "."), "\N{MINUS SIGN}", "-")
    invalid = ~matches(cells.fill_null("0"), _PLAIN)
    return _cast(pc.if_else(invalid, None, cells)), np.flatnonzero(invalid)


def decimal_mark(cells: pa.Array, separator: str | None) -> str | None:
    """Infer the decimal mark from unambiguous cells, such as 0,5.

    Return None if the mark makes no difference, and raise InputError if it is ambiguous.
    """
    characters = _characters(cells)
    if b"." not in characters and b"," not in characters:
        return None
    is_ambiguous = matches(cells, _AMBIGUOUS)
    others, ambiguous = cells.filter(~is_ambiguous), cells.filter(is_ambiguous)
    evident = [mark for mark, pattern in _UNAMBIGUOUS.items() if matches(others, pattern).any()]
    if len(evident) == 1:
        return evident[0]
    if not len(ambiguous):
        return None
    if not evident and separator != ";" and not matches(ambiguous, ",").any():
        # A point is the decimal mark, unless the cells around 1.234 look like counts below 1,000.
        integers = _cast(cells.filter(matches(cells, r"^-?\d+$")))
        if separator == "," or not 10 <= abs(integers).max(initial=0) < 1000:
            return "."
    raise InputError(
        f"the separator in {ambiguous[0].as_py()!r} could be a decimal mark or a thousands "
        f"separator; specify the file's decimal mark with {option('decimal', 'point')} or "
        f"{option('decimal', 'comma')}"
    )


def contradicts_mark(cells: pa.Array, mark: str, shape: tuple[int, int], axis: int) -> np.ndarray:
    """Return a mask of the samples that use the other decimal mark. Each lies along `axis`.

    With a decimal point, 9,418 is read as 9418. That is implausible in a sample without fractions,
    if another sample has fractions and no thousands separators.
    """
    characters = _characters(cells)
    if b"," not in characters or b"." not in characters:
        return np.zeros(shape[1 - axis], bool)
    other = "," if mark == "." else "."
    grouped, fractions = (
        matches(cells, pattern).reshape(shape).sum(axis=axis)
        for pattern in (rf"{_LEADING_GROUP}[{other}]\d{{3}}$", rf"\d[{mark}]\d")
    )
    has_reference = ((fractions >= _MIN_CELLS_FOR_MARK) & (grouped == 0)).any()
    return (grouped >= _MIN_CELLS_FOR_MARK) & (fractions == 0) & has_reference


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the cells that contain a match of a regular expression."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _characters(cells: pa.Array) -> bytes:
    return (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()


def _is_missing(cells: pa.Array) -> np.ndarray:
    return pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING_NUMBERS)).to_numpy(
        zero_copy_only=False
    )


def normalise_separators(cells: pa.Array, mark: str) -> pa.Array:
    """Return the cells without thousands separators, and with a point as the decimal mark."""
    if (grouped := matches(cells, _GROUPED[mark])).any():
        joined = pc.replace_substring_regex(cells.filter(grouped), _THOUSANDS_SEPARATOR[mark], "")
        cells = pc.replace_with_mask(cells, grouped, joined)
    return pc.replace_substring(cells, ",", ".")


def _cast(cells: pa.Array) -> np.ndarray:
    cells[:1000].cast(pa.float64())  # a cast that fails is slow, so try a prefix first
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
