"""`kmbench cluster`: the clusters in a table that has no labels."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from kmbench.cli.console import say_saved
from kmbench.cli.options import RESULTS, Fresh, Jobs, NoFigures, Plugins, with_option_group
from kmbench.cli.progress_bar import trial_progress
from kmbench.cli.reading import DataFile, Reading
from kmbench.cli.report import claim, publish
from kmbench.errors import advice_for
from kmbench.report.drawer import Drawer


@with_option_group
@advice_for("command")
def cluster(
    file: DataFile,
    reading: Reading,
    k: Annotated[
        int | None, Option("-k", "--k", help="Use this k, not the recommended one.")
    ] = None,
    k_max: Annotated[
        int | None, Option(help="The largest k to try; by default 5 to 20, as the samples allow.")
    ] = None,
    preprocess: Annotated[
        str,
        Option(metavar="STEPS", help="auto, expression, standardize, none, or a config's steps."),
    ] = "auto",
    algorithm: Annotated[
        str | None, Option(metavar="NAME", help="An algorithm, written as in a config.")
    ] = None,
    plugin: Plugins = None,
    alpha: Annotated[float, Option(help="The level of the test against no clusters.")] = 0.01,
    resamples: Annotated[
        int | None, Option(help="For stability; by default 200, and fewer for many samples.")
    ] = None,
    seed: Annotated[int, Option(help="The seed of the starts and resamples.")] = 0,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The output folder; by default results/FILE-clusters."),
    ] = None,
    jobs: Jobs = None,
    fresh: Fresh = False,
    no_figures: NoFigures = False,
) -> None:
    """Find out whether a table has clusters, how many, and what marks them. Needs no labels.

    Example: kmbench cluster expression.csv --labels samples.csv
    """
    from kmbench.benchmark.api import run_plan
    from kmbench.clustering.api import ClusterSettings, analyse, plan_clustering
    from kmbench.runner.execute import Execution

    execution = Execution(jobs, fresh=fresh)
    settings = ClusterSettings.checked(
        k=k,
        k_max=k_max,
        preprocess=preprocess,
        algorithm=algorithm,
        alpha=alpha,
        resamples=resamples,
        seed=seed,
    )
    method, source = settings.method(plugin or ()), reading.source(file)
    folder = claim(out or RESULTS / f"{source.name}-clusters", "cluster", no_figures)
    with Drawer(not no_figures, jobs) as drawer, trial_progress(source.name) as progress:
        plan, clustering = plan_clustering(source.load(), source.as_config(), settings, method)
        export = partial(publish, drawer=drawer)
        run_plan(
            plan,
            folder,
            execution,
            analyse=partial(analyse, clustering),
            progress=progress,
            export=export,
        )
    say_saved(folder.path, no_figures)
