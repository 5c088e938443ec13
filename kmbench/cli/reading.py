"""The options that say how to read a data file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from kmbench.data.sources import Source

DataFile = Annotated[
    str, Argument(help="A table, a 10x folder, or a built-in data set.", metavar="FILE")
]


def _key(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Reading the file")


@dataclass(frozen=True)
class Reading:
    """How to read a file: the keys of a config's `dataset` mapping."""

    samples_in: Annotated[
        str | None, _key("Whether samples are rows or columns.", "rows|columns")
    ] = None
    labels: Annotated[Path | None, _key("A sample sheet or file of classes.", "FILE")] = None
    label_column: Annotated[str | None, _key("The column of classes, or 'none'.", "COLUMN")] = None
    id_column: Annotated[str | None, _key("The column of ids, or 'none'.", "COLUMN")] = None
    drop: Annotated[list[str] | None, _key("Leave this out; repeatable.", "COLUMN")] = None
    keep: Annotated[list[str] | None, _key("Make this a feature; repeatable.", "COLUMN")] = None
    columns: Annotated[
        list[str] | None, _key("Only these are measurements; repeatable.", "PATTERN")
    ] = None
    header: Annotated[bool | None, _key("Whether the first row is a header.")] = None
    decimal: Annotated[str | None, _key("The decimal mark.", "point|comma")] = None
    table: Annotated[str | None, _key("The worksheet, variable or layer.", "NAME")] = None
    unlabelled: Annotated[
        str | None, _key("Cluster the samples without a label, or drop them.", "keep|drop")
    ] = None
    join: Annotated[
        str | None,
        _key("Join the sample sheet by order, or by shared prefixes.", "position|prefix"),
    ] = None

    def source(self, file: str) -> "Source":
        from kmbench.data.sources import one_source

        return one_source(file, **asdict(self))
