"""The text and tables of the report of `cluster`, and the exported files."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from kmbench.clustering.associations import CLUSTERS, MISSING, significant
from kmbench.clustering.choose_k import RARE_GROUPS
from kmbench.clustering.figures import cluster_figures
from kmbench.clustering.null_test import MIN_SUBJECTS
from kmbench.clustering.result import TABLES, ClusterResult, Procedure
from kmbench.clustering.survival_report import survival_blocks
from kmbench.errors import counted, listing
from kmbench.report.blocks import Block, LazyFigure, Lines, Section, Table, Text, nonempty
from kmbench.report.formatting import decimals, precise, whole
from kmbench.report.page import Export, page_files
from kmbench.report.writers.csv import csv_files
from kmbench.stats.scores import ari_of_counts
from kmbench.store.folder import Content

CLUSTER_TABLES = tuple(f"{name}.csv" for name in TABLES)
MAX_SHOWN_CROSSTABS = 4  # the others are folded
MIN_PRINTED_P = 1e-10  # the chi-squared approximation means little below this
_CONFIDENCE_SENTENCES = {
    "high": "The clusters are well separated, and stable across subsamples.",
    "moderate": "The clusters are fairly stable, but their number or boundaries are uncertain.",
    "low": "The evidence for these clusters is weak, so check them against other data.",
}
_REFERENCES = {
    "Fränti 2018": "Fränti P (2018). Efficiency of random swap clustering. J Big Data 5:13.",
    "Arabie 1985": "Hubert L, Arabie P (1985). Comparing partitions. J Classif 2:193-218.",
    "Meier 1958": "Kaplan EL, Meier P (1958). Nonparametric estimation from incomplete "
    "observations. J Am Stat Assoc 53:457-481.",
    "Langsrud 2005": "Langsrud Ø (2005). Rotation tests. Stat Comput 15:53-60.",
    "Lloyd 1982": "Lloyd SP (1982). Least squares quantization in PCM. IEEE Trans Inf Theory "
    "28:129-137.",
    "Mantel 1966": "Mantel N (1966). Evaluation of survival data and two new rank order statistics "
    "arising in its consideration. Cancer Chemother Rep 50:163-170.",
    "Rousseeuw 1987": "Rousseeuw PJ (1987). Silhouettes: a graphical aid to the interpretation and "
    "validation of cluster analysis. J Comput Appl Math 20:53-65.",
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
    headline = f"Recommended: {verdict}. Confidence in k: {recommended.confidence}."
    reasons = " ".join(recommended.reasons)
    if k != recommended.k:
        headline = f"Using k = {k}, as asked. Recommended: {verdict}."
        reasons = f"On the recommended k, with {recommended.confidence} confidence: {reasons}"
    subject = result.procedure.subject if result.procedure else None
    return nonempty(
        Text(headline, lead=True),
        Text(_answer(result)),
        *(Text(f"Warning: {warning}") for warning in result.warnings),
        *show("pca"),
        Section("The clusters", [_clusters_table(result), *show("markers")] if k > 1 else []),
        Section("Survival", [*survival_blocks(result.survival, subject), *show("survival")]),
        Section("The sample sheet", nonempty(*_sample_sheet(result), *show("pca-sheet"))),
        Section(
            "How this was decided",
            nonempty(
                Text(result.data.description),
                Text(_depths(result.data.depths)),
                Text(result.data.preprocessing),
                Text(_subjects(result.procedure)),
                Text(reasons),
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
            _CONFIDENCE_SENTENCES[recommended.confidence]
            if result.k == recommended.k
            else _quality(result, result.k),
        ]
    elif recommended.k > 1:
        sentences = []
    if others := [str(k) for k in recommended.runners_up if k != result.k]:
        which = "Runners-up" if recommended.k > 1 else "The best partitions"
        sentences.append(
            f"{which}: k = {' and '.join(others)}. assignments.csv has the clusters at every k."
        )
    return " ".join(filter(None, sentences))


def _quality(result: ClusterResult, k: int) -> str:
    silhouette, stability = result.sweep.set_index("k").loc[k, ["silhouette", "stability"]]
    if pd.isna(silhouette + stability):
        return ""
    return f"At k = {k}, the mean silhouette is {silhouette:.2f} and the stability {stability:.2f}."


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
        "Higher is better, except for SSE. Stability is the mean ARI with subsamples' partitions.",
        "The score, which chooses k, is the silhouette times the stability." * ("score" in curves),
        "A k without a stability had too low a silhouette to be chosen, and had a quicker search."
        * _was_screened(result),
        f"Test against a single Gaussian: {result.null_test.statement}, "
        f"at the level of {100 * result.null_test.alpha:g}%.",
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
        "Samples": map(whole, summary["size"]),
        "Mean confidence": map(decimals, summary["mean_confidence"]),
    }
    note = "Markers describe the clusters. They do not confirm them, as both come from one table."
    return Table.of("Sizes and markers", columns, [note], text_columns=2)


def _sample_sheet(result: ClusterResult) -> Iterator[Block]:
    """Yield the associations, the most relevant contingency tables, and the others folded."""
    tables = dict(_contingency_tables(result.crosstabs))
    leading: list[str | None] = list(tables)
    if result.associations is not None:
        found = significant(result.associations)
        if len(found):
            yield _associations_table(found)
        if others := sorted(set(result.associations["column"]) - set(found["column"])):
            # Whether a column is censored cannot be told from its values, so none is cleared.
            yield Text(
                f"associations.csv also has the tests of {listing(others, 12)}. These tests are "
                "not valid for censored times, which need --survival, or for repeated samples of a "
                "patient, which need --subject."
            )
        leading = [result.data.class_column, *found["column"][found["with"] == CLUSTERS]]
    for name in leading[:MAX_SHOWN_CROSSTABS]:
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
    return Table.of("Columns that are associated with the data", columns, [note], text_columns=2)


def _contingency_tables(crosstabs: pd.DataFrame) -> Iterator[tuple[str, Table]]:
    for column, cells in crosstabs.groupby("column", sort=False):
        counts = cells.pivot_table("samples", "value", "cluster", aggfunc="sum", sort=False)
        ari = ari_of_counts(counts.drop(index=MISSING, errors="ignore").to_numpy(int))
        notes = [f"ARI {ari:z.2f}, where 0 is chance and 1 is the same grouping."]
        notes += ["The ARI omits the samples with a missing value."] * (MISSING in counts.index)
        yield str(column), contingency_table(f"Clusters by {column}", str(column), counts, notes)


def contingency_table(
    title: str, heading: str, counts: pd.DataFrame, notes: Sequence[str] = ()
) -> Table:
    """Return a table of `counts`, which are categories x clusters."""
    rows = [[str(category), *map(whole, row)] for category, row in counts.iterrows()]
    return Table(title, [heading, *(f"Cluster {cluster}" for cluster in counts)], rows, notes)


def methods_paragraph(result: ClusterResult) -> Section:
    """Return a description of the analysis for a paper, with its references."""
    procedure, recommended, null_test = result.procedure, result.recommendation, result.null_test
    assert procedure and result.plot_data and result.associations is not None
    algorithm = "k-means (Lloyd 1982) with a swap search (Fränti 2018)"
    if procedure.algorithm:
        algorithm = f"the algorithm {procedure.algorithm}"
    if procedure.parameters:
        parameters = (f"{key} = {value}" for key, value in procedure.parameters.items())
        algorithm += f" ({', '.join(parameters)})"
    sentences = [
        f"We clustered {procedure.shape} with kmbench {procedure.version} (seed {procedure.seed}).",
        f"It {procedure.preprocessing}.",
        f"The samples were partitioned by {algorithm}, for each k from 2 to {procedure.k_max}.",
        "Stability was the mean adjusted Rand index (Hubert and Arabie 1985) between each "
        f"partition and those of {procedure.n_subsamples} random subsets of "
        f"{counted(procedure.subsample_size, 'sample')}.",
        _subjects(procedure),
        "A rotation test (Langsrud 2005) against a single Gaussian, with "
        f"{null_test.n_simulations} null data sets, gave {null_test.statement}.",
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
            "From the product of the mean silhouette (Rousseeuw 1987) and the stability, kmbench "
            f"recommended k = {recommended.k}."
        )
        sentences += [each for each in recommended.reasons if each.startswith(RARE_GROUPS)]
    if result.k != recommended.k:
        sentences.append(f"We chose k = {result.k}.")
    if result.k > 1:
        sentences += [
            _quality(result, result.k),
            "Markers were ranked by the standardised difference between their mean in a cluster "
            f"and in the other samples, on {procedure.marker_scale}.",
        ]
    if len(result.associations):
        n_components = len(result.plot_data.explained_variance_ratio)
        exact = " (Fisher's test for small counts)" * (result.manifest["format_version"] > 2)
        sentences.append(
            "Sample annotations were tested against the clusters and the first "
            f"{counted(n_components, 'principal component')} by Pearson's chi-squared{exact}, "
            "Kruskal-Wallis or Spearman tests, with Bonferroni's correction."
        )
    if result.survival:
        sentences.append(
            "Survival curves (Kaplan and Meier 1958) were compared by the log-rank test "
            "(Mantel 1966)."
        )
    text = " ".join(filter(None, sentences))
    cited = [reference for citation, reference in _REFERENCES.items() if citation in text]
    return Section("For a Methods section", [Text(text), Lines(cited)])


def _subjects(procedure: Procedure | None) -> str:
    if not (procedure and procedure.n_subjects):
        return ""
    tests = "The tests of association and of clustering"
    if procedure.n_subjects < MIN_SUBJECTS:
        tests = "The tests of association, but not the test of clustering,"
    return (
        f"The samples came from {counted(procedure.n_subjects, 'subject')} ({procedure.subject}). "
        f"Subsamples kept a subject's samples together. {tests} used one random sample of each."
    )
