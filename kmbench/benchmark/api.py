"""`kmbench.run` and `kmbench.compare`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from kmbench.benchmark.config import Config, load_config, locate
from kmbench.benchmark.document import one_line, replication_report
from kmbench.benchmark.execute import execute
from kmbench.benchmark.exports import COMPARE_TABLES, RUN_TABLES, comparison_files, run_files
from kmbench.benchmark.plan import make_plan
from kmbench.benchmark.result import BenchmarkResult
from kmbench.errors import InputError
from kmbench.papers.claims import papers
from kmbench.plugins.catalogue import PluginFiles
from kmbench.report.blocks import Lines
from kmbench.report.page import Export, exported_names
from kmbench.runner.execution import RunOptions, open_store
from kmbench.runner.observer import Observer
from kmbench.shipped_files import CONFIGS
from kmbench.stats.comparison import comparisons_of
from kmbench.store.default_folder import DefaultOutput, Input, Output, claim_output, inputs_entry
from kmbench.store.folder import OutputFolder
from kmbench.store.results import claim_folder, result_index

ConfigLike = str | Path | Mapping[str, Any]


def run(
    config: ConfigLike,
    *,
    out: Output | None = None,
    jobs: int | None = None,
    trials: int | None = None,
    seed: int | None = None,
    measure: str | list[str] | None = None,
    resamples: int | None = None,
    plugins: PluginFiles = (),
    scheduler: str | None = None,
    fresh: bool = False,
    reuse: bool = False,
    export: Export = None,
    observer: Observer | None = None,
) -> BenchmarkResult:
    """Run a config, which is a path, a shipped config's name or a dict.

    The keyword arguments correspond to the options of `kmbench run`.

    Nothing is written unless `out` is given. Then the run can resume, and the result is stored
    there for `kmbench.load_result` and `kmbench report`. `export="tables"` also writes the CSV,
    Markdown and LaTeX files, and `export="page"` adds report.html and the figures."""
    options = RunOptions(jobs, scheduler, fresh, reuse)
    overrides = {"trials": trials, "seed": seed, "measure": measure, "resamples": resamples}
    loaded = load_config(config, plugins, **overrides)
    exported = exported_names(export, RUN_TABLES, out)
    observer = observer or Observer()
    inputs = [] if out is None else _inputs(config, loaded, observer)
    folder = None if out is None else claim_output(out, loaded.name, "run", inputs, exported)
    return _run_config(loaded, inputs, folder, options, export, observer)


def compare(
    configs: Iterable[ConfigLike],
    *,
    out: Output,
    jobs: int | None = None,
    plugins: PluginFiles = (),
    scheduler: str | None = None,
    fresh: bool = False,
    reuse: bool = False,
    export: Export = "tables",
    observer: Observer | None = None,
    **overrides: Any,
) -> dict[str, BenchmarkResult]:
    """Run several configs into subfolders of `out`, and write their comparison at its top.

    It takes the options of `kmbench.run`, and returns the results by the names of their configs."""
    options = RunOptions(jobs, scheduler, fresh, reuse)
    configs = list(configs)
    loaded = [load_config(config, plugins, **overrides) for config in configs]
    _require_distinct_names(loaded)
    exported = exported_names(export, RUN_TABLES, out)
    top = out.parent if isinstance(out, DefaultOutput) else Path(out)
    observer, runs = observer or Observer(), []
    for given, config in zip(configs, loaded, strict=True):
        inputs = _inputs(given, config, observer)
        subfolder = out if isinstance(out, DefaultOutput) else top / config.name
        runs.append((config, inputs, claim_output(subfolder, config.name, "run", inputs, exported)))
    with claim_folder(top, "compare", exported_names(export, COMPARE_TABLES, out)) as locked:
        results = _run_configs(runs, options, export, observer)
        subfolders = [folder.path.name for _, _, folder in runs]
        by_subfolder = dict(zip(subfolders, results, strict=True))
        locked.write_parts(comparison_files(by_subfolder, export, jobs))
    return {result.manifest["name"]: result for result in results}


def _require_distinct_names(configs: Sequence[Config]) -> None:
    names = [config.name.casefold() for config in configs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two configs are called {repeated[0]!r}, and would share a folder; rename one of them"
        )


def _inputs(given: ConfigLike, config: Config, observer: Observer) -> list[Input]:
    """Return the config's data sets, and the config itself if it is a file."""
    sources = [spec.source for spec in config.datasets]
    for source in sources:
        if isinstance(source.origin, Path):
            observer.reading(source.origin)
    inputs = [Input.of_dataset(source.name, source.as_config()) for source in sources]
    if isinstance(given, Mapping):
        return inputs
    path = locate(given)
    is_shipped = path.resolve().parent == CONFIGS.resolve()  # its path depends on the installation
    return [Input("config", config.name) if is_shipped else Input.of_file("config", path), *inputs]


def _run_configs(
    runs: Sequence[tuple[Config, list[Input], OutputFolder]],
    options: RunOptions,
    export: Export,
    observer: Observer,
) -> list[BenchmarkResult]:
    """Run the configs and return their results in order, reporting each as soon as possible.

    Those that repeat the first paper's experiment run first, so that its tables are ready early."""
    results = {
        index: _run_config(*each, options, export, observer)
        for index, each in enumerate(runs)
        if _repeats_the_paper(each[0])
    }
    if results:
        observer.partial_report(replication_report(comparisons_of(list(results.values()))))
    for index, each in enumerate(runs):
        if index not in results:
            result = results[index] = _run_config(*each, options, export, observer)
            observer.partial_report([Lines([one_line(result)])])
    return [results[index] for index in range(len(runs))]


def _repeats_the_paper(config: Config) -> bool:
    """Return whether a config has only the first paper's data and algorithms, and no other work."""
    if config.settings.prove or any(config.pipelines.values()):
        return False
    algorithms = {each.method.name for each in config.algorithms}
    published = papers()["figures"]
    return all(algorithms <= set(published.get(each.source.name, ())) for each in config.datasets)


def _run_config(
    config: Config,
    inputs: list[Input],
    folder: OutputFolder | None,
    options: RunOptions,
    export: Export,
    observer: Observer,
) -> BenchmarkResult:
    with observer.progress(config.name) as progress:
        plan = make_plan(config, observer.data_loaded)
        with open_store(folder, plan.workload, options) as store:
            result = execute(plan, store, options, progress)
            if inputs:
                result = replace(result, manifest=result.manifest | inputs_entry(inputs))
            ranges = [(row.trials, row.resamples) for row in (*plan.rows, *plan.proofs)]
            store.save(result_index(result, ranges), run_files(result, export, options.jobs))
    return result
