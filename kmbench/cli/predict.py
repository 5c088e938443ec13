"""`kmbench predict`: the clusters of new samples."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import kmbench
from kmbench.cli.console import say_saved, show
from kmbench.cli.options import output_for, with_option_group
from kmbench.cli.reading import DataFile, Reading
from kmbench.errors import advice_for


@with_option_group
@advice_for("command")
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="The output of cluster.")],
    file: DataFile,
    reading: Reading,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The output folder; by default results/FILE-predicted."),
    ] = None,
) -> None:
    """Give each sample of a new file one of the clusters found before, or -1 if it fits none.

    Example: kmbench predict results/cohort1-clusters cohort2.tsv
    """
    from kmbench.clustering.report import prediction_report

    source = reading.source(file)
    output = output_for(out)
    show(prediction_report(kmbench.predict(folder, source, out=output)))
    say_saved(output, no_figures=True)
