"""Gene expression formats. They are known by their content, so re-saved copies work too."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kmbench.errors import InputError
from kmbench.io.cells import TextCells
from kmbench.io.file_options import FileOptions
from kmbench.io.layout import require_even
from kmbench.io.table import Role, Table, frame_table
from kmbench.io.text import read_text

GCT_MISSING = ("-666", "-666.0", "na")  # in the metadata of GCT 1.3

# "tissue: liver; age: 61". A semicolon within brackets, as in t(9;22), parts nothing.
_NEXT_CHARACTERISTIC = re.compile(r";(?=[^:;()]*(?:\([^:()]*\)[^:;()]*)?:(?!:))")


def read_by_preamble(cells: TextCells) -> Table | None:
    """Return the table of a GCT, RES or GEO series matrix, or None if the file is none of them."""
    rows = np.flatnonzero(cells.filled)
    if len(rows) < 4:
        return None
    first, second = cells.text(rows[:1], np.arange(2))[0]
    if re.fullmatch(r"#1[.,][23]", first):
        return _gct(cells, rows)
    if first.startswith(("!Series_", "!Sample_", "!series_matrix")):
        return _geo(cells, rows)
    if (first.lower(), second.lower()) == ("description", "accession"):
        return _res(cells, rows)
    return None


def read_cls(path: Path, options: FileOptions) -> Table:
    """Return GenePattern's classes: after the counts and the names, a code or name per sample."""
    first, *lines = [line for line in read_text(path).splitlines() if _words(line)] or [""]
    sizes = [int(size) for size in _words(first) if size.isdecimal()]
    if len(sizes) < 2 or not lines:
        raise InputError("a CLS file of classes starts with the numbers of samples and classes")
    samples, classes = sizes[:2]
    names = _words(lines.pop(0).replace("#", "", 1), classes) if "#" in lines[0][:3] else []
    codes = _words("\t".join(lines), samples)
    if len(codes) != samples:
        raise InputError(f"the first line promises {samples} samples, but {len(codes)} follow")
    key = _class_key(names, list(dict.fromkeys(codes)), classes) if names else {}
    return frame_table(pd.DataFrame({"class": [key.get(code, code) for code in codes]}))


def _words(line: str, expected: int = 0) -> list[str]:
    """Return a CLS line's fields. Blanks part them too, unless there are enough without."""
    fields = [field.strip() for field in re.findall(r'[^\t,;"]+', line) if field.strip()]
    return fields if len(fields) == expected else " ".join(fields).split()


def _class_key(names: list[str], codes: list[str], promised: int) -> dict[str, str]:
    """Return each code's class. Codes are names, or count from 0 or 1, or go by appearance."""
    if len(names) in (promised, len(codes)):
        numbers = [str(number) for number in range(len(names) + 1)]
        for keys in (names, map(str.lower, names), map(str.upper, names), numbers, numbers[1:]):
            if set(codes) <= (key := dict(zip(keys, names, strict=False))).keys():
                return key
    if len(names) != len(codes):
        raise InputError(f"{len(names)} classes are named, but {len(codes)} are used")
    return dict(zip(codes, names, strict=True))


def _genes(
    cells: TextCells, header_row: int, rows: np.ndarray, ids: int, annotations: Iterable[int]
) -> Table:
    """Return a table of genes in which every column without a role is a sample."""
    columns = cells.used_columns(np.append(header_row, rows))
    header = cells.text(np.array([header_row]), columns)[0].tolist()
    roles = dict.fromkeys(annotations, Role.ANNOTATION) | {ids: Role.ID}
    table = Table(cells, rows, columns, header, roles=roles, is_matrix=True, samples_in="columns")
    require_even(cells, table)
    return table


def _gct(cells: TextCells, rows: np.ndarray) -> Table:
    second_line = " ".join(cells.text(rows[1:2], np.arange(4))[0])
    sizes = [int(size) for size in second_line.split() if size.isdecimal()]
    if len(sizes) not in (2, 4):
        raise InputError("the second line of a GCT file gives the numbers of rows and samples")
    genes, samples, gene_facts, sample_facts = [*sizes, 1, 0] if len(sizes) == 2 else sizes
    annotations = range(1, 1 + min(gene_facts, cells.widths.max()))
    table = _genes(cells, rows[2], rows[3 + sample_facts :], 0, annotations)
    found = len(table.rows), len(table.columns) - 1 - gene_facts
    if found != (genes, samples):
        raise InputError(
            f"the GCT file promises {genes} rows of {samples} samples, "
            f"but holds {found[0]} of {found[1]}"
        )
    lines = cells.text(rows[3 : 3 + sample_facts], table.columns)
    lines[np.isin(lines, GCT_MISSING)] = ""
    return replace(table, column_facts={line[0]: line.tolist() for line in lines})


def _res(cells: TextCells, rows: np.ndarray) -> Table | None:
    # The line of the samples' descriptions may be blank, and so the count may come second.
    for i in (1, 2):
        count = cells.text(rows[[i]], np.arange(1))[0, 0]
        if cells.filled[rows[i]] == 1 and count.isdecimal():
            body = rows[i + 1 :]
            if len(body) != int(count):
                raise InputError(f"the RES file promises {count} rows, but holds {len(body)}")
            table = _genes(cells, rows[0], body, 1, [0, *range(3, cells.widths.max(), 2)])
            return replace(table, header=[name or "call" for name in table.header or []])
    return None


def _geo(cells: TextCells, rows: np.ndarray) -> Table:
    keys = cells.text(rows, np.arange(1))[:, 0].tolist()
    if "!series_matrix_table_end" not in keys:
        raise InputError("the series matrix is cut short: !series_matrix_table_end is missing")
    begin, end = keys.index("!series_matrix_table_begin"), keys.index("!series_matrix_table_end")
    if end <= begin + 2:
        raise InputError("the series matrix holds no values; GEO has them in a supplementary file")
    table = _genes(cells, rows[begin + 1], rows[begin + 2 : end], 0, [])
    about_samples = [i for i in range(begin) if keys[i].startswith("!Sample_")]
    lines = cells.text(rows[about_samples], table.columns).tolist()
    return replace(table, column_facts=_geo_facts(lines))


def _geo_facts(lines: list[list[str]]) -> dict[str, list[str]]:
    """Return the facts by name. A characteristic's is its prefix, which may vary along a line."""
    facts: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    for line in lines:
        key = line[0].removeprefix("!Sample_")
        for j, cell in enumerate(line[1:], 1):
            named = [(key, cell)]
            if key.startswith("characteristics") and ":" in cell:
                named = [part.partition(":")[::2] for part in _NEXT_CHARACTERISTIC.split(cell)]
            for name, value in named:
                name = spelling.setdefault(name.strip().lower(), name.strip())
                if name != key and name in facts and facts[name][j]:
                    name = f"{name}_{key.removeprefix('characteristics_')}"  # as in tissue_ch2
                if value.strip():
                    fact = facts.setdefault(name, [""] * len(line))
                    fact[j] = fact[j] or value.strip()
    return facts
