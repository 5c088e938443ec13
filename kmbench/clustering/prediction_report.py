"""The report of `predict`: its text, tables and figures, and the exported files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from kmbench.clustering.associations import MAX_CATEGORIES
from kmbench.clustering.predict import Prediction
from kmbench.clustering.report import contingency_table
from kmbench.clustering.shift import SHIFT_RATIO
from kmbench.clustering.survival_report import survival_blocks, survival_figures
from kmbench.errors import counted
from kmbench.report.blocks import Block, LazyFigure, Section, Table, Text, nonempty
from kmbench.report.figures.partitions import Grouping
from kmbench.report.figures.pca_scatter import pca_figure
from kmbench.report.formatting import decimals, whole
from kmbench.report.page import Export, page_files
from kmbench.report.writers.csv import csv_files
from kmbench.store.folder import Content


def prediction_files(prediction: Prediction, export: Export) -> Iterator[Mapping[str, Content]]:
    """Yield the CSV files, and then the files of the page."""
    if export:
        yield csv_files({f"{name}.csv": table for name, table in prediction.tables.items()})
    if export == "page":
        title = f"kmbench: {prediction.name} in the clusters of {prediction.clustered}"
        yield page_files(title, prediction_report(prediction), [prediction.manifest], jobs=1)


def prediction_report(prediction: Prediction) -> list[Block]:
    """Return the report: the answer first, then the evidence."""
    table = prediction.assignments
    unassigned = int((table["cluster"] < 0).sum())
    answer = (
        f"{len(table) - unassigned:,} of {counted(len(table), 'sample')} joined a cluster of "
        f"{prediction.clustered} (k = {prediction.k})."
    )
    if unassigned:
        answer += f" The cluster -1 marks the {unassigned:,} that did not fit."
    found = (
        f"Found {prediction.features_found:,} of the "
        f"{counted(prediction.features_used, 'feature')} that the model uses."
    )
    if prediction.reproduced is not None:
        found += (
            f" With these alone, an estimated {prediction.reproduced:.0%} of the samples of "
            f"{prediction.clustered} would keep their cluster."
        )
    scatter, *curves = prediction_figures(prediction)
    return nonempty(
        Text(answer, lead=True),
        Text(_shift(prediction)),
        *(Text(f"Warning: {warning}") for warning in prediction.warnings),
        _sizes_table(prediction),
        scatter,
        *_agreement(prediction),
        Section("Survival", [*survival_blocks(prediction.survival, prediction.subject), *curves]),
        Section(
            "The data", [Text(prediction.description), Text(" ".join([found, *prediction.notes]))]
        ),
    )


def _shift(prediction: Prediction) -> str:
    shift, finding = prediction.shift, "The cohorts were not tested for a shift."
    if shift.ratio is not None:
        finding = (
            f"{'There is a' if shift.detected else 'There is no'} significant shift between the "
            f"cohorts: their squared difference is {shift.ratio:,.1f} times that expected by "
            f"chance, and the limit is {SHIFT_RATIO}."
        )
    if shift.batch:
        finding = f"The new samples were centred within their batches ({shift.batch}). {finding}"
    if not shift.centred:
        return f"{finding} The new cohort was not centred on the first."
    return (
        f"{finding} Each feature was centred on its mean in {prediction.clustered}, which assumes "
        "that both cohorts have a similar mix of classes."
    )


def _sizes_table(prediction: Prediction) -> Table:
    table, first_sizes = prediction.assignments, dict(enumerate(prediction.first_sizes))
    clusters = [*range(prediction.k), *({-1} & set(table["cluster"]))]
    by_cluster = table.groupby("cluster")

    def shares(sizes: Mapping[int, int]) -> list[str]:
        total = sum(sizes.values())
        return [
            f"{whole(sizes[c])} ({sizes[c] / total:.0%})" if c in sizes else "" for c in clusters
        ]

    columns = {
        "Cluster": list(map(str, clusters)),
        "First cohort": shares(first_sizes),
        "New samples": shares(by_cluster.size().reindex(clusters, fill_value=0).to_dict()),
        "Mean confidence": list(map(decimals, by_cluster["confidence"].mean().reindex(clusters))),
    }
    if "typicality" in table:
        medians = by_cluster["typicality"].median().reindex(clusters)
        columns["Median typicality"] = list(map(decimals, medians))
    note = "Typicality is the fraction of the first cohort's population that would fit worse."
    return Table.of("Cluster sizes", columns, [note * ("typicality" in table)])


def _agreement(prediction: Prediction) -> list[Block]:
    if not (scores := prediction.agreement):
        return []
    counts = pd.crosstab(prediction.classes, prediction.assignments["cluster"].to_numpy())
    counts = counts.drop(index="", errors="ignore")  # the unlabelled samples
    shown = counts if len(counts) <= MAX_CATEGORIES else counts.head(0)
    return [
        contingency_table("Clusters by known class", "Class", shown),
        Text(
            f"Agreement with the known classes: ARI {scores['ari']:z.2f}; "
            f"{scores['accuracy']:.1%} right when clusters are matched to classes one to one."
        ),
    ]


def prediction_figures(prediction: Prediction) -> Iterator[LazyFigure]:
    """Yield pca, which shows the new samples among the centres, and survival."""
    k, labels = prediction.k, prediction.assignments["cluster"].to_numpy()[prediction.plotted_rows]
    codes = np.r_[np.where(labels < 0, k, labels), [k + 1] * k]
    groups = Grouping(codes, [*map(str, range(k)), "no cluster", "centres"])
    panels = {f"New samples in the clusters of {prediction.clustered}": groups}
    figure = pca_figure(prediction.components, prediction.explained_variance_ratio, panels)
    caption = (
        "The new samples after any adjustment, and the first cohort's centres, on their first two "
        "principal components."
    )
    yield replace(figure, caption=caption)
    yield from survival_figures(prediction.survival)
