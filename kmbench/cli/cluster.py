"""`kmbench cluster`: the clusters in a table that has no labels."""

from pathlib import Path
from typing import Annotated

from typer import Option

import kmbench
from kmbench.cli.console import say_saved, show
from kmbench.cli.options import (
    Fresh,
    Jobs,
    NoFigures,
    Plugins,
    Verbose,
    export_for,
    output_for,
    preloading_for_figures,
    with_option_group,
)
from kmbench.cli.progress_bar import ConsoleObserver
from kmbench.cli.reading import DataFile, Reading
from kmbench.errors import advice_for

Subject = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The sample-sheet column that identifies each patient."),
]
SurvivalColumns = Annotated[
    tuple[str, str] | None,
    Option(
        metavar="TIME STATUS",
        help="Compare the clusters' survival, using these two sample-sheet columns.",
    ),
]


@with_option_group
@advice_for("command")
def cluster(
    file: DataFile,
    reading: Reading,
    k: Annotated[
        int | None,
        Option("-k", "--k", help="Use this number of clusters instead of the recommended one."),
    ] = None,
    k_max: Annotated[
        int | None,
        Option(help="The largest k to try; by default 5 to 20, depending on the sample size."),
    ] = None,
    preprocess: Annotated[
        str,
        Option(
            metavar="STEPS",
            help="Preprocessing: auto, expression, standardize, none, or steps as in a config.",
        ),
    ] = "auto",
    algorithm: Annotated[
        str | None,
        Option(metavar="NAME", help="The algorithm, as in a config; by default swap-kmeans."),
    ] = None,
    batch: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Remove the batch effect given by this sample-sheet column."),
    ] = None,
    subject: Subject = None,
    survival: SurvivalColumns = None,
    plugin: Plugins = None,
    alpha: Annotated[float, Option(help="The significance level of the test for clusters.")] = 0.01,
    resamples: Annotated[
        int | None,
        Option(
            help="The number of subsamples for stability; by default 200, fewer for large data."
        ),
    ] = None,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The output folder; by default results/FILE-clusters."),
    ] = None,
    jobs: Jobs = None,
    fresh: Fresh = False,
    no_figures: NoFigures = False,
    verbose: Verbose = False,
) -> None:
    """Test a data set for clusters, choose their number, and find their marker features.

    Labels are optional, and are only compared with the finished clusters.

    Example: kmbench cluster expression.csv --labels samples.csv
    """
    observer = ConsoleObserver(describe_builtin_data=False, describe_files=False)
    with observer.loading(), preloading_for_figures(no_figures, jobs, "kmbench.clustering.figures"):
        from kmbench.clustering.report import cluster_report

        source = reading.source(file)
        output = output_for(out)
        result = kmbench.cluster(
            source,
            k=k,
            k_max=k_max,
            preprocess=preprocess,
            algorithm=algorithm,
            batch=batch,
            subject=subject,
            survival=survival,
            plugins=plugin or (),
            alpha=alpha,
            resamples=resamples,
            seed=seed,
            out=output,
            jobs=jobs,
            fresh=fresh,
            export=export_for(no_figures),
            observer=observer,
        )
    show(cluster_report(result), verbose)
    say_saved(output, no_figures)
