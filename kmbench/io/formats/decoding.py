"""Decompress and decode text files, within the limits on their size."""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np

from kmbench.errors import InputError, counted
from kmbench.numerics import matrices

MAX_DECOMPRESSED_BYTES = 8 * 2**30
MAX_LINE_BYTES = 64 * 2**20
BLOCK_BYTES = 2**21  # small enough for a block's cells to stay in the processor's cache
_UNCHECKED_BYTES = 64 * 2**20  # the size of a longer file is checked before more is loaded
_SCAN_CHUNK_BYTES = 2**16


def check_decompressed_size(size: int, limit: int | None = None) -> None:
    """Raise InputError if a decompressed size in bytes exceeds the limit."""
    if size > (limit := limit or MAX_DECOMPRESSED_BYTES):
        raise InputError(f"the decompressed file exceeds the limit of {limit:,} bytes")


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with ZipFile(path) as archive:
        # macOS adds hidden files, such as .DS_Store and __MACOSX/._table.csv.
        files = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in "."]
        if len(files) != 1:
            raise InputError(
                f"the archive holds {counted(len(files), 'file')} instead of one; extract the "
                "table and give its path"
            )
        check_decompressed_size(archive.getinfo(files[0]).file_size)
        return archive.open(files[0])


DECOMPRESSORS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def read_text(path: Path) -> str:
    """Return a file's text, with every line ending converted to a line feed."""
    return b"".join(read_blocks(path)).decode("utf-8")


def read_blocks(path: Path) -> Iterator[bytes]:
    """Yield a file's text as blocks of whole lines, in UTF-8."""
    return _whole_lines(_read_utf8(path))


def scan_size(
    path: Path, compression: str, limit: int | None = None, count_cells: bool = False
) -> int:
    """Return a file's decompressed size. Raise InputError if it has too many bytes or cells.

    `compression` is a suffix such as ".gz". The file is never held in memory.
    """
    cells = 0
    with DECOMPRESSORS.get(compression, open)(path, "rb") as file:
        chunk = file.read(_SCAN_CHUNK_BYTES)
        separator = max(b"\t,;| \n", key=chunk.count)
        while chunk:
            check_decompressed_size(file.tell(), limit)
            if count_cells:
                cells += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == separator))
                matrices.check_cells(cells)
            chunk = file.read(_SCAN_CHUNK_BYTES)
        return file.tell()


def _read_utf8(path: Path) -> Iterator[bytes]:
    """Yield a file's text in chunks of UTF-8. Reject an oversized table before it is loaded."""
    compression = path.suffix.lower()
    needs_scan = compression in DECOMPRESSORS or path.stat().st_size > matrices.MAX_CELLS
    with DECOMPRESSORS.get(compression, open)(path, "rb") as file:
        while (chunk := file.read(BLOCK_BYTES)) and chunk.isascii():
            yield chunk
            if needs_scan and file.tell() >= _UNCHECKED_BYTES:
                scan_size(path, compression, count_cells=True)
                needs_scan = False
        if not chunk:
            return
        if needs_scan:
            scan_size(path, compression, count_cells=True)
        from bs4 import UnicodeDammit

        rest = UnicodeDammit(chunk + file.read(), user_encodings=["utf-8", "cp1252", "latin-1"])
    yield from iter(partial(io.BytesIO(str(rest.unicode_markup).encode()).read, BLOCK_BYTES), b"")


def _whole_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Regroup chunks of text into blocks that end with a line feed."""
    rest = b""
    for chunk in chunks:
        if b"\0" in chunk:
            raise InputError(
                "the file is not text (it contains NUL bytes); save the table as CSV or .xlsx"
            )
        end = chunk.rfind(b"\n") + 1 or chunk.rfind(b"\r", 0, -1) + 1
        text, rest = (rest + memoryview(chunk)[:end], chunk[end:]) if end else (b"", rest + chunk)
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"a row is longer than the limit of {MAX_LINE_BYTES:,} bytes")
        if text:
            yield text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    if rest:
        yield rest.replace(b"\r", b"\n").removesuffix(b"\n") + b"\n"
