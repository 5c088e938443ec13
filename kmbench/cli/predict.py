"""`kmbench predict`: the clusters of new samples."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from kmbench.cli.console import say_saved, show
from kmbench.cli.options import RESULTS, with_option_group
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
    from kmbench.clustering.predict import open_model, save
    from kmbench.clustering.prediction import classify
    from kmbench.clustering.prediction_report import report_of
    from kmbench.report.csv import csv_files
    from kmbench.store.results import claim_folder

    model, source = open_model(folder), reading.source(file)
    output = claim_folder(
        out or RESULTS / f"{source.name}-predicted", "predict", ["assignments.csv"]
    )
    data = source.load()
    prediction = classify(model, data)
    show(report_of(prediction, data.describe()))
    save(prediction, output, csv_files({"assignments.csv": prediction.assignments}))
    say_saved(output.path, no_figures=True)
