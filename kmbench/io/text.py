"""Text files: unpack, decode, find the separator and split into cells."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kmbench.errors import InputError, counted
from kmbench.io.cells import THREADS, Block, TextCells
from kmbench.io.numbers import Kind
from kmbench.numerics import matrices

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 2**21  # small enough for a block's cells to stay in the processor's cache
HEAD_LINES = 200  # enough to find the separator
HEAD_COLUMNS = 30

_UNCHECKED_BYTES = 64 * 2**20  # a longer file is measured before the rest of it is held
_BLOCKS_AHEAD = 2 * THREADS  # of those being split; reading further would only fill memory
_SKIMMED_BYTES = 2**16
_ROW_END = "\0"  # no text holds it


def check_unpacked(size: int, limit: int | None = None) -> None:
    """Raise InputError if a file unpacks to more bytes than the limit."""
    if size > (limit := limit or MAX_UNPACKED_BYTES):
        raise InputError(f"the file unpacks to over {limit:,} bytes, the limit")


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        files = [name for name in names if not name.endswith("/")]
        if len(files) != 1:
            raise InputError(f"the archive holds {counted(len(files), 'file')}; unpack the table")
        check_unpacked(archive.getinfo(files[0]).file_size)
        return archive.open(files[0])


UNPACKERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def read_text(path: Path) -> str:
    """Return a file's text, with \\n at the end of every line."""
    return b"".join(_whole_lines(_read_utf8(path))).decode("utf-8")


def read_cells(path: Path, decimal: str | None = None, blanks_separate: bool = True) -> TextCells:
    """Return the cells of delimited text."""
    texts = _whole_lines(_read_utf8(path))
    first = list(islice(texts, 2))  # the second may be a short file's last line
    separator = _find_separator(b"".join(first))
    if separator == " " and not blanks_separate:
        separator = "\t"
    tasks: list[Future[Block]] = []
    with ThreadPoolExecutor(THREADS) as pool:
        for text in chain(first, texts):
            wait(tasks[-_BLOCKS_AHEAD - 1 : -_BLOCKS_AHEAD])
            tasks.append(pool.submit(_split, text, separator))
    blocks = [task.result() for task in tasks]
    if any(map(_ends_in_quotes, blocks)):  # a cell that spans lines may span two blocks as well
        blocks = [_split(read_text(path).encode("utf-8"), separator)]
        if _ends_in_quotes(blocks[0]):
            raise InputError(f"a quotation mark in row {len(blocks[0].widths) + 1} is never closed")
    return TextCells(blocks, separator, decimal)


def check_unpacked_size(path: Path, packing: str, limit: int, are_cells: bool = False) -> None:
    """Go through a file without holding it, and refuse too many bytes or, in text, cells."""
    cells = 0
    with UNPACKERS.get(packing, open)(path, "rb") as file:
        piece = file.read(_SKIMMED_BYTES)
        separator = max(b"\t,;| \n", key=piece.count)
        while piece:
            check_unpacked(file.tell(), limit)
            if are_cells:
                cells += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == separator))
                matrices.check_cells(cells)
            piece = file.read(_SKIMMED_BYTES)


def _read_utf8(path: Path) -> Iterator[bytes]:
    """Yield the file's text in pieces. A table beyond the limits is refused before it is held."""
    packing = path.suffix.lower()
    may_be_vast = packing in UNPACKERS or path.stat().st_size > matrices.MAX_CELLS
    with UNPACKERS.get(packing, open)(path, "rb") as file:
        while (piece := file.read(BLOCK_BYTES)) and piece.isascii():
            yield piece
            if may_be_vast and file.tell() >= _UNCHECKED_BYTES:
                check_unpacked_size(path, packing, MAX_UNPACKED_BYTES, are_cells=True)
                may_be_vast = False
        if not piece:
            return
        if may_be_vast:
            check_unpacked_size(path, packing, MAX_UNPACKED_BYTES, are_cells=True)
        from bs4 import UnicodeDammit

        rest = UnicodeDammit(piece + file.read(), user_encodings=["utf-8", "cp1252", "latin-1"])
    yield from iter(partial(io.BytesIO(str(rest.unicode_markup).encode()).read, BLOCK_BYTES), b"")


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the text again in blocks that end with \\n."""
    rest = b""
    for piece in chain(pieces, [b"\n"]):
        if b"\0" in piece:
            raise InputError("holds NUL bytes, so is not text; save the table as CSV or .xlsx")
        end = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
        text, rest = (rest + memoryview(piece)[:end], piece[end:]) if end else (b"", rest + piece)
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"a row is over {MAX_LINE_BYTES:,} bytes long, the limit")
        if text:
            yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _split(text: bytes, separator: str) -> Block:
    """Return the rows of some lines of text.

    Arrow's CSV reader is slow on thousands of columns, and refuses the short rows of titles. So
    it is given one long column: each separator becomes a line break, and a mark ends each row."""
    has_quotes = b'"' in text
    if separator == " ":
        text = text.replace(b"\t", b" ")
    elif has_quotes:
        text = text.replace(f'{separator} "'.encode(), f'{separator}"'.encode())
    column = text.replace(b"\n", f"\n{_ROW_END}\n".encode()).replace(separator.encode(), b"\n")
    cells = csv.read_csv(
        pa.py_buffer(column),
        csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(column) + 1),
        csv.ParseOptions(
            delimiter="\x1f", newlines_in_values=has_quotes, ignore_empty_lines=separator == " "
        ),
        csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False),
    )["cell"].chunk(0)
    ends = np.flatnonzero(pc.equal(cells, _ROW_END).to_numpy(zero_copy_only=False))
    if has_quotes and column.count(b"\n") > len(cells):  # undo the changes within quotes
        cells = pc.replace_substring(cells, f"\n{_ROW_END}\n", "\r")
        cells = pc.replace_substring(pc.replace_substring(cells, "\n", separator), "\r", "\n")
    if b" " in text or not text.isascii() or (separator != "\t" and b"\t" in text):
        cells = pc.utf8_trim_whitespace(cells)
    starts = np.append(0, ends + 1)[:-1]
    empty = np.flatnonzero(pc.binary_length(cells).to_numpy() == 0)
    filled = ends - starts - (np.searchsorted(empty, ends) - np.searchsorted(empty, starts))
    return Block(cells, cells, starts, ends - starts, filled)


def _ends_in_quotes(block: Block) -> bool:
    return len(block.cells) != (block.widths + 1).sum()


def _find_separator(head: bytes) -> str:
    """Return the separator that gives most rows one width; of several, that which finds numbers."""
    lines = head.split(b"\n", HEAD_LINES)[:HEAD_LINES]
    lines = [line for line in lines if line.strip() and line[:1] not in b"#!"] or lines
    sample = b"\n".join(lines) + b"\n"

    def merit(separator: str) -> tuple[bool, bool, int, float]:
        cells = TextCells([_split(sample, separator)], separator, None)
        rows = np.arange(len(cells.widths))
        agreeing = np.bincount(cells.widths, minlength=3)[2:].max() / max(len(rows), 1)
        numbers = int((cells.kinds(rows, np.arange(HEAD_COLUMNS)) == Kind.NUMBER).sum())
        # Lists such as 3,17,40 in a description must not outvote tabs.
        return agreeing >= 0.5, separator == "\t" and numbers > len(rows), numbers, agreeing

    merits = {mark: merit(mark) for mark in "\t;|," if mark.encode() in sample}
    best = max(merits, key=merits.__getitem__, default=",")
    decimal_commas = best == "," and re.search(rb"\d,\d+ +-?\d+,\d+\s", sample[:10_000])
    if best in merits and merits[best][0] and not decimal_commas:
        return best
    return " " if merit(" ")[0] else best
