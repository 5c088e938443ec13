"""The options that say how to read a data file."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from kmbench.data.sources import Source

DataFile = Annotated[
    str,
    Argument(
        help="A data file, a 10x Genomics folder, or the name of a built-in data set.",
        metavar="FILE",
    ),
]


def _reading_option(text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel="Reading the file")


@dataclass(frozen=True)
class Reading:
    """How to read a file: the keys of a config's `dataset` mapping."""

    samples_in: Annotated[
        str | None,
        _reading_option("Whether the samples are in the rows or the columns.", "rows|columns"),
    ] = None
    labels: Annotated[
        Path | None, _reading_option("A sample sheet, or a list of class labels.", "FILE")
    ] = None
    label_column: Annotated[
        str | None, _reading_option("The column that holds the class labels, or 'none'.", "COLUMN")
    ] = None
    id_column: Annotated[
        str | None, _reading_option("The column that identifies the rows, or 'none'.", "COLUMN")
    ] = None
    drop: Annotated[
        list[str] | None, _reading_option("A column or row to exclude. Can be repeated.", "COLUMN")
    ] = None
    keep: Annotated[
        list[str] | None,
        _reading_option(
            "A column to use as a measurement, whatever its name. Can be repeated.", "COLUMN"
        ),
    ] = None
    columns: Annotated[
        list[str] | None,
        _reading_option(
            "Use only the matching columns as measurements. Can be repeated.", "PATTERN"
        ),
    ] = None
    header: Annotated[bool | None, _reading_option("Whether the first row is a header.")] = None
    decimal: Annotated[
        str | None, _reading_option("The file's decimal mark, if it is ambiguous.", "point|comma")
    ] = None
    table: Annotated[
        str | None,
        _reading_option("The worksheet, variable, layer or feature type to read.", "NAME"),
    ] = None
    unlabelled: Annotated[
        str | None,
        _reading_option(
            "Whether to keep (the default) or drop samples without a class label.", "keep|drop"
        ),
    ] = None
    join: Annotated[
        str | None,
        _reading_option(
            "Match the sample sheet by row order, or let several samples share a row whose id is "
            "a prefix of theirs.",
            "position|prefix",
        ),
    ] = None

    def source(self, file: str) -> "Source":
        from kmbench.data.sources import one_source

        return one_source(file, **asdict(self))
