"""Read delimited text, such as CSV and TSV: detect the separator and split lines into cells."""

import re
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kmbench.errors import InputError
from kmbench.io.formats.decoding import read_blocks, read_text
from kmbench.io.numbers import CellType, matches
from kmbench.io.text_cells import THREADS, Block, TextCells

SNIFFED_LINES = 200  # the number of lines from which the separator is detected
SNIFFED_COLUMNS = 30

_BLOCKS_AHEAD = 2 * THREADS  # reading further ahead of the threads would only use more memory
_ROW_END = "\0"  # a sentinel that cannot occur in text


def read_cells(
    path: Path,
    decimal: str | None = None,
    split_on_spaces: bool = True,
    separator: str | None = None,
) -> TextCells:
    """Return the cells of a delimited text file. Large files are split on several threads."""
    text_blocks = read_blocks(path)
    first = list(islice(text_blocks, 2))  # the second block may be a short file's last line
    first = first or [b"\n"]
    separator = separator or _find_separator(b"".join(first))
    if separator == " " and not split_on_spaces:
        separator = "\t"
    tasks: list[Future[Block]] = []
    with ThreadPoolExecutor(THREADS) as pool:
        for text in chain(first, text_blocks):
            wait(tasks[-_BLOCKS_AHEAD - 1 : -_BLOCKS_AHEAD])
            tasks.append(pool.submit(_split, text, separator))
    blocks = [task.result() for task in tasks]
    if any(map(_ends_in_quotes, blocks)):  # a quoted cell with line breaks may span two blocks
        blocks = [_split(read_text(path).encode("utf-8"), separator)]
        if _ends_in_quotes(blocks[0]):
            raise InputError(f"a quotation mark in row {len(blocks[0].widths) + 1} is never closed")
    if any(block.multiline_rows for block in blocks):
        _check_stray_quotes(blocks, separator)
    return TextCells(blocks, separator, decimal)


def _check_stray_quotes(blocks: list[Block], separator: str) -> None:
    """Reject a quoted cell that spans several complete rows, as between two ditto marks."""
    widths = np.concatenate([block.widths[block.n_filled > 0] for block in blocks])
    width, first_line = int(np.bincount(widths, minlength=1).argmax()), 1
    delimiter = None if separator == " " else separator  # None splits on runs of spaces
    for block in blocks:
        for row, text in block.multiline_rows:
            line, lines = first_line + row, text.split("\n")
            line_widths = [len(each.split(delimiter)) for each in lines]
            if line_widths.count(width) > 1:
                raise InputError(
                    f"the quotation mark on line {line} is not closed until line "
                    f"{line + len(lines) - 1}, which would merge these rows into one; remove the "
                    "stray quotation marks, or the line breaks within the cell"
                )
            first_line += len(lines) - 1
        first_line += len(block.widths)


def _split(text: bytes, separator: str) -> Block:
    """Split whole lines of text into cells.

    Arrow's CSV reader is slow on thousands of columns, and it rejects short rows such as titles. It
    is therefore given one long column, in which each separator becomes a line break and a sentinel
    ends each row.
    """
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
    starts = np.append(0, ends + 1)[:-1]
    multiline_rows = []
    if has_quotes and column.count(b"\n") > len(cells):  # undo the changes within quotes
        cells = pc.replace_substring(cells, f"\n{_ROW_END}\n", "\r")
        cells = pc.replace_substring(pc.replace_substring(cells, "\n", separator), "\r", "\n")
        breaks = np.flatnonzero(matches(cells, "\n"))
        for row in np.unique(np.searchsorted(ends, breaks[breaks < ends.max(initial=0)])).tolist():
            multiline_rows.append((row, separator.join(cells[starts[row] : ends[row]].to_pylist())))
    if b" " in text or not text.isascii() or (separator != "\t" and b"\t" in text):
        cells = pc.utf8_trim_whitespace(cells)
    empty = np.flatnonzero(pc.binary_length(cells).to_numpy() == 0)
    n_filled = ends - starts - (np.searchsorted(empty, ends) - np.searchsorted(empty, starts))
    return Block(cells, cells, starts, ends - starts, n_filled, tuple(multiline_rows))


def _ends_in_quotes(block: Block) -> bool:
    return len(block.cells) != (block.widths + 1).sum()


def _find_separator(head: bytes) -> str:
    """Return the separator that gives most rows the same width and yields the most numbers."""
    lines = head.split(b"\n", SNIFFED_LINES)[:SNIFFED_LINES]
    lines = [line for line in lines if line.strip() and line[:1] not in b"#!"] or lines
    sample = b"\n".join(lines) + b"\n"

    def score(separator: str) -> tuple[bool, bool, int, float]:
        cells = TextCells([_split(sample, separator)], separator, None)
        rows = np.arange(len(cells.widths))
        agreement = np.bincount(cells.widths, minlength=3)[2:].max() / max(len(rows), 1)
        numbers = int((cells.types(rows, np.arange(SNIFFED_COLUMNS)) == CellType.NUMBER).sum())
        # Lists such as 3,17,40 in a description must not outvote tabs.
        return agreement >= 0.5, separator == "\t" and numbers > len(rows), numbers, agreement

    scores = {separator: score(separator) for separator in "\t;|," if separator.encode() in sample}
    best = max(scores, key=scores.__getitem__, default=",")
    decimal_commas = best == "," and re.search(rb"\d,\d+ +-?\d+,\d+\s", sample[:10_000])
    if best in scores and scores[best][0] and not decimal_commas:
        return best
    return " " if score(" ")[0] else best
