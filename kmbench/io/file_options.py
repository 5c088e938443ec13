"""The options that control how a data file is read."""

from dataclasses import dataclass
from typing import Literal

Column = str | int  # a name, or a column number that starts from 1
Columns = list[Column] | Column | None  # a name may be a glob pattern, with * and ?
Orientation = Literal["rows", "columns"]
NONE = "none"  # as label_column or id_column: the file has no such column


@dataclass(frozen=True)
class FileOptions:
    """The reading options of a `dataset` entry, which docs/data.md describes."""

    samples_in: Orientation | None = None
    labels: str | None = None
    label_column: Column | None = None
    id_column: Column | None = None
    drop: Columns = None
    keep: Columns = None  # measurements, regardless of their names and contents
    columns: Columns = None  # the only columns that are measurements
    header: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    table: str | int | None = None  # the worksheet or variable, where a file has several
    unlabelled: Literal["keep", "drop"] = "keep"
    join: Literal["position", "prefix"] | None = None  # allows a join that is not one to one by id


def as_list(columns: Columns) -> list[Column]:
    """Return the value of an option that takes one or several columns as a list."""
    if columns is None:
        return []
    return columns if isinstance(columns, list) else [columns]
