"""Read GenePattern's CLS format of class labels."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import read_text
from kmbench.io.table import RawTable
from kmbench.io.typed_cells import frame_table


def read_cls(path: Path, options: FileOptions) -> RawTable:
    """Return the labels as a table with one column.

    The file holds the numbers of samples and classes, the class names, and then a code or a name
    for each sample.
    """
    first, *lines = [line for line in read_text(path).splitlines() if _fields(line)] or [""]
    sizes = [int(size) for size in _fields(first) if size.isdecimal()]
    if len(sizes) < 2 or not lines:
        raise InputError(
            "a CLS file must start with the numbers of samples and classes, followed by the labels"
        )
    samples, classes = sizes[:2]
    names = _fields(lines.pop(0).replace("#", "", 1), classes) if "#" in lines[0][:3] else []
    codes = _fields("\t".join(lines), samples)
    if len(codes) != samples:
        raise InputError(
            f"the first line declares {samples} samples, but the file has {len(codes)} labels"
        )
    in_order = list(dict.fromkeys(codes))
    key = _names_by_code(names, in_order, classes) if names else {}
    table = frame_table(pd.DataFrame({"class": [key.get(code, code) for code in codes]}))
    pairs = zip(in_order, names, strict=False)
    conflicts = [
        f"code {code} is {key[code]} (GSEA: {name})"
        for code, name in pairs
        if key[code] != name and code not in names and code.isdecimal()
    ]
    return replace(table, declares_classes=bool(names)).with_note(
        "class names assigned by code, as in GenePattern, although GSEA would assign them in "
        "order of appearance (replace the codes with names to remove the ambiguity)",
        conflicts,
    )


def _fields(line: str, expected: int = 0) -> list[str]:
    """Split a line into fields. Spaces separate fields unless there are already `expected`."""
    fields = [field.strip() for field in re.findall(r'[^\t,;"]+', line) if field.strip()]
    return fields if len(fields) == expected else " ".join(fields).split()


def _names_by_code(names: list[str], codes: list[str], n_declared: int) -> dict[str, str]:
    """Map each code to its class name.

    The codes are either the names themselves or numbers from 0 or 1. Any other codes are matched to
    the names in order of appearance.
    """
    if len(names) in (n_declared, len(codes)):
        numbers = [str(number) for number in range(len(names) + 1)]
        for keys in (names, map(str.lower, names), map(str.upper, names), numbers, numbers[1:]):
            if set(codes) <= (key := dict(zip(keys, names, strict=False))).keys():
                return key
    if len(names) != len(codes):
        raise InputError(
            f"the file names {len(names)} classes, but its labels have {len(codes)} distinct values"
        )
    return dict(zip(codes, names, strict=True))
