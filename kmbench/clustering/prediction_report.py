"""The report of `predict`: its text, tables and figures, and the exported files."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from kmbench.clustering.associations import MAX_CATEGORIES
from kmbench.clustering.predict import MAX_UNASSIGNED, Prediction
from kmbench.clustering.reference import MIN_TYPICALITY
from kmbench.clustering.report import ARI_SCALE, contingency_table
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

_NEXT_STEPS = (
    "Each sample's cluster is in assignments.csv, where -1 means unassigned. An assignment does "
    "not prove that the clusters exist in the new cohort. To check that, run kmbench cluster on "
    "the new cohort and compare the two sets of labels."
)


def prediction_files(prediction: Prediction, export: Export) -> Iterator[Mapping[str, Content]]:
    """Yield the CSV files, and then the files of the page."""
    if export:
        yield csv_files({f"{name}.csv": table for name, table in prediction.tables.items()})
    if export == "page":
        title = f"kmbench: {prediction.name} assigned to the clusters of {prediction.clustered}"
        yield page_files(title, prediction_report(prediction), [prediction.manifest], jobs=1)


def prediction_report(prediction: Prediction) -> list[Block]:
    """Return the report: the answer first, then the evidence."""
    table = prediction.assignments
    n_assigned = int((table["cluster"] >= 0).sum())
    headline = (
        f"Assigned {n_assigned:,} of {counted(len(table), 'sample')} to the "
        f"{counted(prediction.k, 'cluster')} found in {prediction.clustered}."
    )
    scatter, *curves = prediction_figures(prediction)
    return nonempty(
        Text(headline, lead=True),
        Text(_unassigned(table)),
        Text(_shift(prediction)),
        *(Text(f"Warning: {warning}") for warning in prediction.warnings),
        _sizes_table(prediction),
        scatter,
        *_agreement(prediction),
        Section("Survival", [*survival_blocks(prediction.survival, prediction.subject), *curves]),
        Section("Data", [Text(prediction.description), Text(_features(prediction))]),
        Section("Next steps", [Text(_NEXT_STEPS)]),
    )


def _unassigned(table: pd.DataFrame) -> str:
    if not (n := int((table["cluster"] < 0).sum())):
        return ""
    text = f"No cluster was a good fit for the other {counted(n, 'sample')} ({n / len(table):.0%})."
    if "typicality" in table:
        text += (
            f" About {MIN_TYPICALITY:.0%} would be unassigned even if both cohorts came from the "
            "same population."
        )
        if MIN_TYPICALITY < n / len(table) <= MAX_UNASSIGNED:
            text += (
                f" The observed fraction is below the warning threshold of {MAX_UNASSIGNED:.0%}."
            )
    return text


def _features(prediction: Prediction) -> str:
    text = (
        f"The new data has {prediction.features_found:,} of the "
        f"{counted(prediction.features_used, 'feature')} that the model uses."
    )
    if prediction.reproduced is not None:
        text += (
            f" With only these features, an estimated {prediction.reproduced:.0%} of the first "
            "cohort's samples would stay in the same cluster."
        )
    return " ".join([text, *prediction.notes])


def _shift(prediction: Prediction) -> str:
    shift, finding = prediction.shift, "The cohorts were not tested for a systematic shift."
    if shift.ratio is not None:
        finding = (
            f"{'A' if shift.detected else 'No'} systematic shift, such as a platform effect, was "
            "detected between the cohorts: the squared difference between their means is "
            f"{shift.ratio:,.1f} times that expected by chance, where more than "
            f"{SHIFT_RATIO} indicates a shift."
        )
    if shift.batch:
        finding = f"The new samples were centred within batches ({shift.batch!r}). {finding}"
    if not shift.centred:
        return f"{finding} The new cohort's means were not adjusted."
    return (
        f"{finding} Each feature of the new cohort was adjusted so that its mean equals "
        "that in the first cohort. If the cohorts have different proportions of the subtypes, this "
        "correction can bias the assignments."
    )


def _sizes_table(prediction: Prediction) -> Table:
    table, first_sizes = prediction.assignments, dict(enumerate(prediction.first_sizes))
    clusters = [*range(prediction.k), *({-1} & set(table["cluster"]))]
    sizes = table["cluster"].value_counts().reindex(clusters, fill_value=0)
    assigned = table[table["cluster"] >= 0].groupby("cluster")

    def shares(sizes: Mapping[int, int]) -> list[str]:
        total = sum(sizes.values())
        return [
            f"{whole(sizes[c])} ({sizes[c] / total:.0%})" if c in sizes else "" for c in clusters
        ]

    columns = {
        "Cluster": [str(cluster) if cluster >= 0 else "Unassigned" for cluster in clusters],
        "First cohort": shares(first_sizes),
        "New cohort": shares(sizes.to_dict()),
        "Mean probability": list(map(decimals, assigned["confidence"].mean().reindex(clusters))),
    }
    notes = [
        "The probability that a new sample belongs to its cluster assumes that it belongs to one "
        "of the clusters. It is the column 'confidence' of assignments.csv."
    ]
    if "typicality" in table:
        medians = assigned["typicality"].median().reindex(clusters)
        columns["Median typicality"] = list(map(decimals, medians))
        notes.append(
            "A typicality of 0.3 means that a sample fits its cluster better than an estimated 30% "
            "of the first cohort's population. The median is near 0.5 if the cohorts are alike. A "
            f"sample below {MIN_TYPICALITY} is unassigned."
        )
    return Table.of("Number of samples in each cluster", columns, notes if len(assigned) else ())


def _agreement(prediction: Prediction) -> list[Block]:
    if not (scores := prediction.agreement):
        return []
    counts = pd.crosstab(prediction.classes, prediction.assignments["cluster"].to_numpy())
    counts = counts.drop(index="", errors="ignore")  # the unlabelled samples
    counts = counts[sorted(counts, key=lambda cluster: cluster < 0)]
    shown = counts if len(counts) <= MAX_CATEGORIES else counts.head(0)
    return [
        contingency_table("known class", shown, ()),
        Text(
            f"The adjusted Rand index with the known classes is {scores['ari']:z.2f} "
            f"({ARI_SCALE}). The accuracy is {scores['accuracy']:.1%} when each cluster is matched "
            "to one class" + (" and unassigned samples count as errors." if -1 in counts else ".")
        ),
    ]


def prediction_figures(prediction: Prediction) -> Iterator[LazyFigure]:
    """Yield pca, which shows the new samples among the centres, and survival."""
    k, labels = prediction.k, prediction.assignments["cluster"].to_numpy()[prediction.plotted_rows]
    codes = np.r_[np.where(labels < 0, k, labels), [k + 1] * k]
    groups = Grouping(codes, [*map(str, range(k)), "unassigned", "cluster centres"])
    panels = {f"New samples in the clusters of {prediction.clustered}": groups}
    figure = pca_figure(prediction.components, prediction.explained_variance_ratio, panels)
    caption = (
        "The new samples (after any centring) and the first cohort's cluster centres, on their "
        "first two principal components (explained variance in brackets)."
    )
    yield replace(figure, caption=caption)
    yield from survival_figures(prediction.survival)
