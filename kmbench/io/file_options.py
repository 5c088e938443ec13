"""What a user can say about a file."""

from dataclasses import dataclass
from typing import Literal

Column = str | int  # a name, or a number from 1
Columns = list[Column] | Column | None  # a name may be a pattern, with * and ?
Side = Literal["rows", "columns"]
NONE = "none"  # as label_column or id_column: the file has no such column


@dataclass(frozen=True)
class FileOptions:
    samples_in: Side | None = None
    labels: str | None = None
    label_column: Column | None = None
    id_column: Column | None = None
    drop: Columns = None
    keep: Columns = None  # measurements, whatever their names and contents suggest
    columns: Columns = None  # the only measurements
    header: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    table: str | int | None = None  # the worksheet or variable, where a file has several


def as_list(columns: Columns) -> list[Column]:
    """Return the entries of an option that takes one column or several."""
    if columns is None:
        return []
    return columns if isinstance(columns, list) else [columns]
