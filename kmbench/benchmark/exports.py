"""The files that `run` and `compare` write beside their stored results."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from kmbench.benchmark.result import BenchmarkResult, report_of_several
from kmbench.core.dataset import RowNumbers
from kmbench.core.result import Result
from kmbench.report.blocks import Block, PaperTable, walk
from kmbench.report.page import Export, page_files
from kmbench.report.writers.csv import csv_files
from kmbench.report.writers.latex import floats, latex
from kmbench.report.writers.markdown import markdown
from kmbench.store.folder import Content
from kmbench.store.results import comparison_index

Files = Mapping[str, Content]

COMPARE_TABLES = ("summary.csv", "tables.md", "tables.tex")
RUN_TABLES = (
    *COMPARE_TABLES,
    "trials.csv",
    "resamples.csv",
    "assignments.csv",
    "main-table.md",
    "main-table.tex",
)


def run_files(result: BenchmarkResult, export: Export, jobs: int | None = None) -> Iterator[Files]:
    """Yield the files of a run's tables, and then those of its page."""
    if not export:
        return
    yield run_tables(result)
    if export == "page":
        yield page_files(
            f"kmbench: {result.manifest['name']}", result.report, [result.manifest], jobs
        )


def comparison_files(
    results: Mapping[str, BenchmarkResult], export: Export, jobs: int | None = None
) -> Iterator[Files]:
    """Yield the index of a comparison, its tables and its page. `results` is keyed by subfolder."""
    yield comparison_index(list(results))
    if not export:
        return
    blocks = report_of_several(results.values())
    summaries = {result.manifest["name"]: result.summary for result in results.values()}
    summary = pd.concat(summaries, names=["config", None]).reset_index("config")
    yield csv_files({"summary.csv": summary}) | _documents(blocks)
    if export == "page":
        manifests = [result.manifest for result in results.values()]
        yield page_files("kmbench: comparison", blocks, manifests, jobs)


def run_tables(result: BenchmarkResult) -> Files:
    """Return the CSV, Markdown and LaTeX files of a run."""
    tables = {
        "trials.csv": result.trials,
        "summary.csv": result.summary,
        "assignments.csv": assignments(result),
    }
    if len(result.resamples):
        tables["resamples.csv"] = result.resamples
    main = [block for block, _ in walk(result.report) if isinstance(block, PaperTable)]
    texts = {"main-table.md": markdown(main).encode(), "main-table.tex": floats(main).encode()}
    return csv_files(tables) | _documents(result.report) | texts


def assignments(result: Result) -> pd.DataFrame:
    """Return the table of assignments.csv, which has one line for each sample of each data set.

    Each column holds the labels of a method's best trial, or those of a proof's partition."""
    values_of_k = Counter(name for name, _ in {(row.data.name, row.k) for row in result.rows})
    several_pipelines = len({row.data.pipeline for row in result.rows}) > 1
    frames: dict[str, dict] = {}
    for row in (*result.rows, *result.proofs):
        dataset, samples = row.data.name, row.data.samples
        if dataset not in frames:
            names = np.arange(1, len(samples) + 1) if isinstance(samples, RowNumbers) else samples
            frames[dataset] = {"sample": names}
        columns = frames[dataset]
        name = row.label + (f", {row.data.pipeline}" if several_pipelines else "")
        name += f", k={row.k}" if values_of_k[dataset] > 1 else ""
        while name in columns or name == "dataset":
            name += " (cluster)"
        labels = row.best_fit.labels if row.best_fit else [None] * len(samples)
        columns[name] = pd.array(labels, "Int32")
    tables = {dataset: pd.DataFrame(columns, copy=False) for dataset, columns in frames.items()}
    if len(tables) == 1:
        return tables.popitem()[1]
    return pd.concat(tables, names=["dataset", None]).reset_index("dataset")


def _documents(blocks: Sequence[Block]) -> dict[str, Content]:
    return {"tables.md": markdown(blocks).encode(), "tables.tex": latex(blocks).encode()}
