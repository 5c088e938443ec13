"""`kmbench report`: the tables and figures of a stored result."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import kmbench
from kmbench.cli.console import say, say_saved, show
from kmbench.cli.options import MeasureName, NoFigures, Verbose, export_for, preloading_for_figures


def report(
    folder: Annotated[
        Path, Argument(metavar="DIR", help="The output folder of run, compare, cluster or predict.")
    ],
    measure: MeasureName = None,
    no_figures: NoFigures = False,
    verbose: Verbose = False,
) -> None:
    """Rebuild the tables and figures of stored results, without running any trial.

    Example: kmbench report results/cancer13 --measure sse
    """
    with preloading_for_figures(no_figures, jobs=None):
        from kmbench.benchmark.result import BenchmarkResult, report_of_several

        result = kmbench.write_report(folder, measure=measure, export=export_for(no_figures))
    if isinstance(result, dict):
        show(report_of_several(result.values()), verbose)
    elif isinstance(result, BenchmarkResult):
        show(result.report, verbose)
    else:
        from kmbench.clustering.predict import Prediction
        from kmbench.clustering.prediction_report import prediction_report
        from kmbench.clustering.report import cluster_report

        show(
            prediction_report(result) if isinstance(result, Prediction) else cluster_report(result),
            verbose,
        )
        if not isinstance(result, Prediction) and result.plot_data is None:
            say(
                f"\n{folder} is from an early release that did not save the data for "
                "its figures, so its files were not rebuilt."
            )
            return
    say_saved(folder, no_figures)
