"""Read Weka's ARFF format, dense or sparse.

No library is used, because SciPy's reader supports neither strings nor sparse rows, and liac-arff
supports neither dates nor ranges.
"""

import re
from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kmbench.errors import InputError
from kmbench.io.file_options import FileOptions
from kmbench.io.formats.decoding import read_text
from kmbench.io.table import RawTable, Role
from kmbench.io.typed_cells import TypedCells
from kmbench.numerics.matrices import check_cells

_QUOTED = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_TOKEN = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^,\s{{}}]+")
# Unlike a token, a field may contain spaces without being quoted.
_FIELD = re.compile(rf"{_QUOTED}|%.*|[{{}}]|[^,\s{{}}](?:[^,{{}}%]*[^,\s{{}}%])?")


class Attribute(NamedTuple):
    name: str
    role: Role | None  # None for a numeric attribute
    codes: dict[str, int]  # in declared order if nominal, and otherwise in order of appearance

    def value(self, token: str) -> float:
        """Return a cell's number or category code. Only an unquoted ? is a missing value."""
        if token == "?":
            return np.nan
        text = _unquote(token)
        if self.role is Role.ANNOTATION:
            return self.codes.setdefault(text, len(self.codes))
        try:
            return self.codes[text] if self.role else float(text)
        except (KeyError, ValueError):
            expected = "a declared category" if self.role else "a number"
            raise InputError(f"the value {text!r} of {self.name!r} is not {expected}") from None


def read_arff(path: Path, options: FileOptions) -> RawTable:
    """Return the table of an ARFF file. The last attribute holds the labels if it is nominal."""
    from scipy.sparse import csr_array

    head, *body = re.split(r"(?im)^[ \t]*@data\b", read_text(path), maxsplit=1)
    attributes = [
        _parse_attribute(part) for part in re.split(r"(?im)^[ \t]*@attribute\b", head)[1:]
    ]
    if not body or not attributes:
        raise InputError("an ARFF file must have @attribute lines, followed by a @data line")
    values, columns, row_ends = array("d"), array("i"), [0]
    for number, line in enumerate(body[0].split("\n"), head.count("\n") + 1):
        if line.lstrip()[:1] in "%":
            continue
        try:
            tokens_by_column = _parse_row(line, len(attributes))
            values.extend(attributes[j].value(token) for j, token in tokens_by_column.items())
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
        columns.extend(tokens_by_column)
        row_ends.append(len(values))
        check_cells(len(values))
    # A value that a sparse row omits is 0, which is also the code of the first category.
    shape = len(row_ends) - 1, len(attributes)
    X = csr_array((np.array(values), np.array(columns), row_ends), shape)
    roles = {j: each.role for j, each in enumerate(attributes) if each.role}
    levels = {j: list(attributes[j].codes) for j in roles}
    has_class = attributes[-1].role is Role.CATEGORY
    if has_class:  # it is never a feature, even if the user chooses other labels
        roles[len(attributes) - 1] = Role.ANNOTATION
    is_dense = len(values) == shape[0] * shape[1]
    return TypedCells(X.toarray() if is_dense else X, levels).table(
        header=[each.name for each in attributes],
        roles=roles,
        is_matrix=not is_dense,
        samples_in="rows",
        label=attributes[-1].name if has_class else None,
        declares_classes=True,
    )


def _parse_attribute(declaration: str) -> Attribute:
    name, kind, *rest = _tokens(declaration)
    if kind == "{":
        brace = declaration.index("{", declaration.index(name) + len(name))
        fields = _tokens(declaration[brace + 1 :], _FIELD)
        fields = fields[: fields.index("}")]
        if len(fields) <= 1:  # the categories are separated by spaces and not by commas
            fields = rest[: rest.index("}")]
        categories = dict.fromkeys(map(_unquote, fields))
        return Attribute(_unquote(name), Role.CATEGORY, {c: i for i, c in enumerate(categories)})
    if kind.lower().startswith(("numeric", "real", "integer")):
        return Attribute(_unquote(name), None, {})
    if kind.lower() not in ("string", "date"):
        raise InputError(
            f"attribute {name} has the unknown type {kind!r}; if its name contains spaces, put the "
            "name in quotes"
        )
    return Attribute(_unquote(name), Role.ANNOTATION, {"": 0})


def _parse_row(line: str, width: int) -> dict[int, str]:
    """Return the tokens of a dense or sparse data line, by column."""
    tokens = _tokens(line)
    if tokens[0] != "{" and len(tokens) > width:  # a category such as Type 1 may lack quotes
        tokens = _tokens(line, _FIELD)
    if tokens[-3::2] == ["{", "}"]:
        raise InputError("the row ends with a sample weight, which kmbench does not support")
    if tokens[0] != "{":
        if len(tokens) != width:
            raise InputError(f"the row has {len(tokens)} values for {width} attributes")
        return dict(enumerate(tokens))
    tokens_by_column = dict(zip(map(int, tokens[1:-1:2]), tokens[2:-1:2], strict=True))
    if not all(0 <= j < width for j in tokens_by_column):
        raise InputError(f"the row has an index beyond the {width} declared attributes")
    return tokens_by_column


def _tokens(text: str, pattern: re.Pattern[str] = _TOKEN) -> list[str]:
    return [token for token in pattern.findall(text) if token[0] != "%"]


def _unquote(token: str) -> str:
    is_quoted = token[0] in "'\"" and token[-1] == token[0]
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if is_quoted else token
