"""Weka's ARFF, dense or sparse. SciPy's reader takes neither strings nor sparse rows, and
liac-arff neither dates nor ranges."""

import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.table import Role, Table, TypedCells
from kmbench.io.text import read_text
from kmbench.numerics.matrices import check_cells

_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^,\s{{}}]+")


class Attribute(NamedTuple):
    name: str
    role: Role | None  # None for a number
    codes: dict[str, int]  # a nominal attribute's, as declared; a string's, as they are met

    def value(self, token: str) -> float:
        """Return a cell's number or code. Only a bare ? is missing."""
        if token == "?":
            return np.nan
        text = _unquoted(token)
        if self.role is Role.ANNOTATION:
            return self.codes.setdefault(text, len(self.codes))
        try:
            return self.codes[text] if self.role else float(text)
        except (KeyError, ValueError):
            expected = "a declared category" if self.role else "a number"
            raise InputError(f"has {text!r} for {self.name!r}, which is not {expected}") from None


def read_arff(path: Path, options: FileOptions) -> Table:
    """Return the table. Its class is the last attribute, if that is nominal."""
    from scipy.sparse import csr_array

    head, *body = re.split(r"(?im)^[ \t]*@data\b", read_text(path), maxsplit=1)
    attributes = [_attribute(part) for part in re.split(r"(?im)^[ \t]*@attribute\b", head)[1:]]
    if not body or not attributes:
        raise InputError("an ARFF file needs @attribute lines, and then a line @data")
    values, columns, row_ends = array("d"), array("i"), [0]
    for number, line in enumerate(body[0].split("\n"), head.count("\n") + 1):
        if not (tokens := _tokens(line)):
            continue
        try:
            given = _row(tokens, len(attributes))
            values.extend(attributes[j].value(token) for j, token in given.items())
        except InputError as error:
            raise InputError(f"line {number} {error}") from None
        columns.extend(given)
        row_ends.append(len(values))
        check_cells(len(values))
    # What a sparse row leaves out is 0, which is also the code of the first category.
    shape = len(row_ends) - 1, len(attributes)
    X = csr_array((np.array(values), np.array(columns), row_ends), shape)
    roles = {j: each.role for j, each in enumerate(attributes) if each.role}
    levels = {j: list(attributes[j].codes) for j in roles}
    has_class = attributes[-1].role is Role.CATEGORY
    if has_class:  # and so no feature, whichever column the user takes for the classes
        roles[len(attributes) - 1] = Role.ANNOTATION
    is_dense = len(values) == shape[0] * shape[1]
    return TypedCells(X.toarray() if is_dense else X, levels).table(
        header=[each.name for each in attributes],
        roles=roles,
        is_matrix=not is_dense,
        samples_in="rows",
        label=attributes[-1].name if has_class else None,
    )


def _attribute(declaration: str) -> Attribute:
    name, kind, *rest = _tokens(declaration)
    if kind == "{":
        categories = dict.fromkeys(map(_unquoted, rest[: rest.index("}")]))
        return Attribute(_unquoted(name), Role.CATEGORY, {c: i for i, c in enumerate(categories)})
    if kind.lower().startswith(("numeric", "real", "integer")):
        return Attribute(_unquoted(name), None, {})
    return Attribute(_unquoted(name), Role.ANNOTATION, {"": 0})


def _row(tokens: list[str], width: int) -> dict[int, str]:
    """Return a line's tokens by column."""
    if tokens[-3::2] == ["{", "}"]:
        raise InputError("ends with a weight, and kmbench weighs samples alike")
    if tokens[0] != "{":
        if len(tokens) != width:
            raise InputError(f"has {len(tokens)} values, not {width}")
        return dict(enumerate(tokens))
    given = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
    if not all(0 <= j < width for j in given):
        raise InputError(f"has a value beyond the {width} attributes")
    return given


def _tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if token[0] != "%"]


def _unquoted(token: str) -> str:
    is_quoted = token[0] in "'\"" and token[-1] == token[0]
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if is_quoted else token
