"""The text and tables of the reports of `cluster` and `predict`, and the exported files."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from kmbench.clustering.associations import (
    CLUSTERS,
    MAX_CATEGORIES,
    MIN_STRENGTH,
    MISSING,
    significant,
)
from kmbench.clustering.figures import cluster_figures
from kmbench.clustering.predict import Prediction
from kmbench.clustering.result import TABLES, ClusterResult, summarise_clusters
from kmbench.errors import counted, listing
from kmbench.report.blocks import Block, LazyFigure, Section, Table, Text, nonempty
from kmbench.report.formatting import decimals, precise, whole
from kmbench.report.page import Export, page_files
from kmbench.report.writers.csv import csv_files
from kmbench.stats.scores import ari_of_counts
from kmbench.store.folder import Content

CLUSTER_TABLES = tuple(f"{name}.csv" for name in TABLES)
MAX_WARNED_COLUMNS = 3  # columns of the sample sheet that a warning names
MIN_PRINTED_P = 1e-10  # the chi-squared approximation means little below this
MAX_UNASSIGNED = 0.25  # `predict` warns if a larger fraction of the samples fits no cluster
_CONFIDENCE_SENTENCES = {
    "high": "They are well apart, and resampling leaves them as they are.",
    "moderate": "They hold up to resampling, but their number or borders are in some doubt.",
    "low": "Take them as a suggestion, and check them against other evidence.",
}


def cluster_files(
    result: ClusterResult, export: Export, jobs: int | None
) -> Iterator[Mapping[str, Content]]:
    """Yield the CSV files, and then the files of the page."""
    if export:
        yield csv_files({f"{name}.csv": table for name, table in result.tables.items()})
    if export == "page":
        blocks = [*cluster_report(result), methods_paragraph(result)]
        yield page_files(
            f"kmbench: clusters in {result.data.name}", blocks, [result.manifest], jobs
        )


def cluster_report(result: ClusterResult) -> list[Block]:
    """Return the report: the answer first, then the evidence."""
    figures = {figure.name: figure for figure in cluster_figures(result)}

    def show(*names: str) -> list[LazyFigure]:
        return [figures[name] for name in names if name in figures]

    k, recommended = result.k, result.recommendation
    verdict = f"k = {recommended.k}" + (" (no clusters found)" if recommended.k == 1 else "")
    return nonempty(
        Text(f"Recommended: {verdict}. Sureness: {recommended.confidence}.", lead=True),
        Text(f"Using k = {k}, as asked." if k != recommended.k else "", lead=True),
        Text(_answer(result)),
        *(Text(f"Warning: {warning}") for warning in _warnings(result)),
        *show("pca"),
        Section("The clusters", [_clusters_table(result), *show("markers")] if k > 1 else []),
        Section("The sample sheet", nonempty(*_sample_sheet(result), *show("pca-sheet"))),
        Section(
            "How this was decided",
            nonempty(
                Text(result.data.description),
                Text(_depths(result.data.depths)),
                Text(result.data.preprocessing),
                Text(" ".join(recommended.reasons)),
                _sweep_table(result),
                *show("curves", "splits", "consensus"),
            ),
        ),
    )


def _answer(result: ClusterResult) -> str:
    recommended, sizes = result.recommendation, result.summary["size"]
    sentences = [f"The {counted(sizes.sum(), 'sample')} look like one group."]
    if result.k > 1:
        sentences = [
            f"The {counted(sizes.sum(), 'sample')} fall into {counted(len(sizes), 'cluster')}, "
            f"of {listing(map(str, sizes), 10)}.",
            _CONFIDENCE_SENTENCES[recommended.confidence] if result.k == recommended.k else "",
        ]
    elif recommended.k > 1:
        sentences = []
    if recommended.runners_up:
        which = "Runners-up" if recommended.k > 1 else "The best divisions"
        sentences.append(
            f"{which}: k = {' and '.join(map(str, recommended.runners_up))}. "
            "assignments.csv has the clusters at every k."
        )
    return " ".join(filter(None, sentences))


def _warnings(result: ClusterResult) -> Iterator[str]:
    yield from result.warnings
    found = significant(result.associations, MIN_STRENGTH)
    found = found[found["column"] != result.data.class_column]
    with_clusters = listing(found["column"][found["with"] == CLUSTERS], MAX_WARNED_COLUMNS)
    with_any = listing(found["column"].unique(), MAX_WARNED_COLUMNS)
    if with_any:
        finding = f"The samples vary with {with_any}"
        if with_clusters:
            finding = f"The clusters go with {with_clusters}"
        yield f"{finding}. If that is technical, such as a batch or a site, it may be an artefact."


def _depths(depths: Mapping[str, list[float]]) -> str:
    return " ".join(
        f"{name.capitalize()}: {whole(low)} to {whole(high)}, with a median of {whole(median)}."
        for name, (low, median, high) in depths.items()
    )


def _sweep_table(result: ClusterResult) -> Table:
    curves = result.sweep
    columns = {
        "k": map(str, curves["k"]),
        "SSE": map(precise, curves["sse"]),
        "BIC": map(precise, curves["bic"]),
        "Silhouette": map(decimals, curves["silhouette"]),
        "Stability": map(decimals, curves["stability"]),
        "Score": map(decimals, curves.get("score", ())),
    }
    notes = [
        "Higher is better, but for SSE. Stability is the mean ARI with the resamples' partitions.",
        "The score, which chooses k, is the silhouette times the stability." * ("score" in curves),
        "A k without a stability had too low a silhouette to be chosen, and had a quicker search."
        * _was_screened(result),
        f"Test against one Gaussian cloud: p = {result.null_test.p:.3g}, "
        f"judged at {100 * result.null_test.alpha:g}%.",
    ]
    return Table.of("The clusters at each k", columns, notes)


def _was_screened(result: ClusterResult) -> bool:
    """Return whether the sweep computed the stability for only some values of k."""
    stabilities = result.sweep.loc[result.sweep["k"] > 1, "stability"]
    return bool(result.procedure and not result.procedure.algorithm and stabilities.hasnans)


def _clusters_table(result: ClusterResult) -> Table:
    summary = result.summary
    columns = {
        "Cluster": map(str, summary["cluster"]),
        "Marked by": [markers or "no single feature" for markers in summary["top_markers"]],
        **_size_columns(summary),
    }
    note = "Markers describe the clusters. They do not confirm them, as both come from one table."
    return Table.of("Sizes and markers", columns, [note], text_columns=2)


def _size_columns(summary: pd.DataFrame) -> dict[str, Iterator[str]]:
    return {
        "Samples": map(whole, summary["size"]),
        "Mean confidence": map(decimals, summary["mean_confidence"]),
    }


def _sample_sheet(result: ClusterResult) -> Iterator[Block]:
    """Yield the associations, the most relevant contingency tables, and the others folded."""
    tables = dict(_contingency_tables(result.crosstabs))
    leading: list[str | None] = list(tables)
    if result.associations is not None:
        found = significant(result.associations)
        if len(found):
            yield _associations_table(found)
        if others := sorted(set(result.associations["column"]) - set(found["column"])):
            yield Text(f"No association beyond chance: {listing(others, 12)}.")
        leading = [result.data.class_column, *found["column"][found["with"] == CLUSTERS]]
    for name in leading[: MAX_WARNED_COLUMNS + 1]:
        if name is not None and name in tables:
            yield tables.pop(name)
    yield Section("The clusters by other columns", list(tables.values()), folded=True)


def _associations_table(associations: pd.DataFrame) -> Table:
    by_column = associations.groupby("column", sort=False)
    columns = {
        "Column": list(by_column.groups),
        "Associated with (strength)": [
            ", ".join(
                f"{target} ({value:.2f})" for target, value in tests[["with", "strength"]].values
            )
            for _, tests in by_column
        ],
        "Lowest adjusted p": [
            f"{p:.2g}" if p > MIN_PRINTED_P else f"<{MIN_PRINTED_P:g}"
            for p in by_column["adjusted_p"].min()
        ],
    }
    note = "Strength runs from 0 to 1. PC1 is the first principal component."
    return Table.of("Columns that go with the data", columns, [note], text_columns=2)


def _contingency_tables(crosstabs: pd.DataFrame) -> Iterator[tuple[str, Table]]:
    for column, cells in crosstabs.groupby("column", sort=False):
        counts = cells.pivot_table("samples", "value", "cluster", aggfunc="sum", sort=False)
        ari = ari_of_counts(counts.drop(index=MISSING, errors="ignore").to_numpy(int))
        notes = [f"ARI {ari:z.2f}, where 0 is chance and 1 is the same grouping."]
        yield str(column), _contingency_table(f"Clusters by {column}", str(column), counts, notes)


def _contingency_table(
    title: str, heading: str, counts: pd.DataFrame, notes: Sequence[str] = ()
) -> Table:
    """Return a table of `counts`, which are categories x clusters."""
    rows = [[str(category), *map(whole, row)] for category, row in counts.iterrows()]
    return Table(title, [heading, *(f"Cluster {cluster}" for cluster in counts)], rows, notes)


def methods_paragraph(result: ClusterResult) -> Section:
    """Return a description of the analysis for a paper."""
    procedure, recommended, null_test = result.procedure, result.recommendation, result.null_test
    assert procedure and result.plot_data and result.associations is not None
    algorithm = "k-means with a swap search for the lowest sum of squares"
    if procedure.algorithm:
        algorithm = f"the algorithm {procedure.algorithm}"
    if procedure.parameters:
        parameters = (f"{key} = {value}" for key, value in procedure.parameters.items())
        algorithm += f" ({', '.join(parameters)})"
    sentences = [
        f"We clustered {procedure.shape} with kmbench {procedure.version} (seed {procedure.seed}).",
        f"It {procedure.preprocessing}.",
        f"The samples were divided by {algorithm}, for each k from 2 to {procedure.k_max}.",
        "Stability was the mean adjusted Rand index between each partition and those of "
        f"{procedure.n_subsamples} random subsets of "
        f"{counted(procedure.subsample_size, 'sample')}.",
        f"A rotation test against one Gaussian cloud, with {null_test.n_simulations} null data "
        f"sets, gave p = {null_test.p:.3g}.",
    ]
    if _was_screened(result):
        sentences.append(
            "The values of k were first screened by the silhouette of a quicker search, and only "
            "those that could have the best score had the full search and a stability."
        )
    if recommended.k == 1:
        sentences.append("kmbench found no evidence of distinct clusters.")
    else:
        sentences.append(
            "By the product of mean silhouette width and stability, kmbench recommended "
            f"k = {recommended.k}, with {recommended.confidence} sureness."
        )
    if result.k != recommended.k:
        sentences.append(f"We chose k = {result.k}.")
    if result.k > 1:
        sentences.append(
            "Markers were ranked by the standardised difference between their mean in a cluster "
            f"and in the other samples, on {procedure.marker_scale}."
        )
    if len(result.associations):
        n_components = len(result.plot_data.explained_variance_ratio)
        sentences.append(
            "Sample annotations were tested against the clusters and the first "
            f"{counted(n_components, 'principal component')} by Pearson's chi-squared, "
            "Kruskal-Wallis or Spearman tests, with Bonferroni's correction."
        )
    return Section("For a Methods section", [Text(" ".join(sentences))])


def prediction_report(prediction: Prediction) -> list[Block]:
    """Return the report of `predict`."""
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
    warning = (
        "Warning: many samples fit no cluster. They may be of another tissue, platform or unit, "
        "or the features' ids may be out of step with their values."
    )
    summary = summarise_clusters(table)
    columns = {"Cluster": map(str, summary["cluster"]), **_size_columns(summary)}
    return nonempty(
        Text(answer, lead=True),
        Text(warning if unassigned > MAX_UNASSIGNED * len(table) else ""),
        Text(prediction.description),
        Text(found),
        Table.of("Clusters", columns),
        *_agreement(prediction),
    )


def _agreement(prediction: Prediction) -> list[Block]:
    if not (scores := prediction.agreement):
        return []
    counts = pd.crosstab(prediction.classes, prediction.assignments["cluster"].to_numpy())
    counts = counts.drop(index="", errors="ignore")  # the unlabelled samples
    shown = counts if len(counts) <= MAX_CATEGORIES else counts.head(0)
    return [
        _contingency_table("Clusters by known class", "Class", shown),
        Text(
            f"Agreement with the known classes: ARI {scores['ari']:z.2f}; "
            f"{scores['accuracy']:.1%} right when clusters are matched to classes one to one."
        ),
    ]
