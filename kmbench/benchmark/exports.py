"""The files that each command writes beside its stored result."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from kmbench.benchmark.result import BenchmarkResult
from kmbench.clustering import report as clusters
from kmbench.core.result import Result
from kmbench.report.blocks import Block, PaperTable, Section, walk
from kmbench.report.csv import csv_files
from kmbench.report.drawer import Page
from kmbench.report.latex import floats, latex
from kmbench.report.markdown import markdown
from kmbench.store.folder import MODEL, Content
from kmbench.store.results import comparison_index

Files = Mapping[str, Content]

_CLUSTER_TABLES = ("assignments", "sweep", "markers", "crosstabs", "associations")
_OF_EVERY_REPORT = ("summary.csv", "tables.md", "tables.tex")
_MAIN = ("main-table.md", "main-table.tex")
_TABLES = {
    "run": (*_OF_EVERY_REPORT, "trials.csv", "resamples.csv", "assignments.csv", *_MAIN),
    "compare": _OF_EVERY_REPORT,
    "cluster": (*(f"{name}.csv" for name in _CLUSTER_TABLES), MODEL),
}


def file_names(command: str, figures: bool) -> list[str]:
    """Return what a command will write, as far as that is known before it runs."""
    return [*_TABLES[command], *(["report.html", "figures/any"] if figures else [])]


def run_files(result: BenchmarkResult, blocks: Sequence[Block]) -> Files:
    tables = {
        "trials.csv": result.trials,
        "summary.csv": result.summary,
        "assignments.csv": assignments(result),
    }
    if len(result.resamples):
        tables["resamples.csv"] = result.resamples
    main = [block for block, _ in walk(blocks) if isinstance(block, PaperTable)]
    texts = {"main-table.md": markdown(main).encode(), "main-table.tex": floats(main).encode()}
    return csv_files(tables) | _documents(blocks) | texts


def page_of(result: BenchmarkResult, blocks: Sequence[Block]) -> Page:
    """Return the page of a run, or that of `cluster`, which has blocks of its own."""
    if result.command == "cluster":
        return partial(_cluster_page, result)
    return partial(_page, f"kmbench: {result.manifest['name']}", blocks, [result.manifest])


def comparison_files(results: Mapping[str, BenchmarkResult], blocks: Sequence[Block]) -> Files:
    """`results` are by the names of their subfolders."""
    summaries = {result.manifest["name"]: result.summary for result in results.values()}
    summary = pd.concat(summaries, names=["config", None]).reset_index("config")
    index = comparison_index(list(results))
    return csv_files({"summary.csv": summary}) | _documents(blocks) | index


def comparison_page(results: Mapping[str, BenchmarkResult], blocks: Sequence[Block]) -> Page:
    manifests = [result.manifest for result in results.values()]
    return partial(_page, "kmbench: comparison", blocks, manifests)


def cluster_files(result: Result) -> Files:
    return csv_files({f"{name}.csv": result.tables[name] for name in _CLUSTER_TABLES})


def _cluster_page(result: Result, cores: int) -> dict[str, bytes]:
    from kmbench.clustering.cluster_figures import figures_of

    blocks = clusters.report_of(result, figures_of(result, cores))
    title = f"kmbench: clusters in {result.manifest['name']}"
    return _page(title, [*blocks, clusters.methods_paragraph(result)], [result.manifest], cores)


def assignments(result: Result) -> pd.DataFrame:
    """Return a line for each sample of each data set, and a column for each row's best trial and
    each proof's partition."""
    values_of_k = Counter(name for name, _ in {(row.data.name, row.k) for row in result.rows})
    several_pipelines = len({row.data.pipeline for row in result.rows}) > 1
    frames: dict[str, dict] = {}
    for row in (*result.rows, *result.proofs):
        dataset, samples = row.data.name, row.data.samples
        columns = frames.setdefault(dataset, {"dataset": dataset, "sample": samples})
        name = row.label + (f", {row.data.pipeline}" if several_pipelines else "")
        name += f", k={row.k}" if values_of_k[dataset] > 1 else ""
        while name in columns:
            name += " (cluster)"
        labels = row.best_fit.labels if row.best_fit else [None] * len(samples)
        columns[name] = pd.array(labels, "Int32")
    table = pd.concat(map(pd.DataFrame, frames.values()))
    return table if len(frames) > 1 else table.drop(columns="dataset")


def _documents(blocks: Sequence[Block]) -> dict[str, Content]:
    return {"tables.md": markdown(blocks).encode(), "tables.tex": latex(blocks).encode()}


def _page(
    title: str, blocks: Sequence[Block], manifests: Sequence[Mapping[str, Any]], cores: int
) -> dict[str, bytes]:
    from kmbench.report.html import as_yaml, html_files
    from kmbench.report.illustrator import illustrated

    provenance = []
    for manifest in manifests:
        rest = {key: value for key, value in manifest.items() if key != "config"}
        provenance += [
            as_yaml(f"The config of {manifest['name']}", manifest["config"]),
            as_yaml(f"The data, versions and machine of {manifest['name']}", rest),
        ]
    body = illustrated(blocks, cores)
    return html_files(title, [*body, Section("Config and provenance", provenance)])
