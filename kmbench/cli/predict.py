"""`kmbench predict`: the clusters of new samples."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import kmbench
from kmbench.cli.cluster import Subject, SurvivalColumns
from kmbench.cli.console import say_saved, show
from kmbench.cli.options import NoFigures, export_for, output_for, with_option_group
from kmbench.cli.progress_bar import ConsoleObserver
from kmbench.cli.reading import DataFile, Reading
from kmbench.errors import advice_for


@with_option_group
@advice_for("command")
def predict(
    folder: Annotated[
        Path,
        Argument(metavar="DIR", help="The output folder of kmbench cluster, or its model.npz."),
    ],
    file: DataFile,
    reading: Reading,
    adjust: Annotated[
        Literal["auto", "center", "none"],
        Option(
            help="When to centre each feature on the first cohort's mean: if a shift is detected "
            "(auto), always (center) or never (none)."
        ),
    ] = "auto",
    subject: Subject = None,
    survival: SurvivalColumns = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The output folder; by default results/FILE-predicted."),
    ] = None,
    no_figures: NoFigures = False,
) -> None:
    """Assign new samples to the clusters that kmbench cluster found, or to -1 if none fits.

    Example: kmbench predict results/cohort1-clusters cohort2.tsv
    """
    with ConsoleObserver().loading():
        from kmbench.clustering.prediction_report import prediction_report

        source = reading.source(file)
        output = output_for(out)
        prediction = kmbench.predict(
            folder,
            source,
            adjust=adjust,
            subject=subject,
            survival=survival,
            out=output,
            export=export_for(no_figures),
        )
    show(prediction_report(prediction))
    say_saved(output, no_figures)
