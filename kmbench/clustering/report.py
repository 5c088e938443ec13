"""The text and tables of the report of `cluster`, and the exported files."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from kmbench.clustering.associations import CLUSTERS, MISSING, significant
from kmbench.clustering.choose_k import RARE_GROUPS, describe_quality
from kmbench.clustering.figures import cluster_figures
from kmbench.clustering.null_test import MIN_SUBJECTS
from kmbench.clustering.result import TABLES, ClusterResult, Procedure
from kmbench.clustering.survival_report import survival_blocks
from kmbench.errors import counted
from kmbench.report.blocks import Block, LazyFigure, Lines, Section, Table, Text, nonempty
from kmbench.report.formatting import decimals, listed, precise, whole
from kmbench.report.page import Export, page_files
from kmbench.report.writers.csv import csv_files
from kmbench.stats.scores import ari_of_counts
from kmbench.store.folder import Content

CLUSTER_TABLES = tuple(f"{name}.csv" for name in TABLES)
MAX_SHOWN_CROSSTABS = 4  # on the page; the others are folded
MAX_PRINTED_CROSSTABS = 2  # in the terminal, without --verbose
MIN_PRINTED_P = 1e-10  # the chi-squared approximation means little below this
ARI_SCALE = "0 is chance agreement and 1 is identical grouping"
# Each key is the end of a citation in the Methods paragraph.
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

    subject = result.procedure.subject if result.procedure else None
    clusters: list[Block] = [_clusters_table(result), *show("markers")] if result.k > 1 else []
    choice: list[Block] = [_sweep_table(result), *show("curves", "splits", "consensus")]
    data = nonempty(
        Text(result.data.description),
        Text(_depths(result.data.depths)),
        Text(result.data.preprocessing),
        Text(_subjects(result.procedure)),
    )
    return nonempty(
        Text(_headline(result), lead=True),
        Text(" ".join(result.recommendation.reasons)),
        Text(_requested_k(result)),
        Text(_alternatives(result)),
        *(Text(f"Warning: {warning}") for warning in result.warnings),
        *show("pca"),
        Section("Clusters", clusters),
        Section("Survival", [*survival_blocks(result.survival, subject), *show("survival")]),
        Section("Sample annotations", nonempty(*_annotations(result), *show("pca-sheet"))),
        # A result of format 1 has no page, so the terminal always shows its table.
        Section("Choice of k", choice, verbose_only=result.plot_data is not None),
        Section("Data and preprocessing", data),
        Section("Next steps", nonempty(Text(_next_steps(result)))),
    )


def _headline(result: ClusterResult) -> str:
    recommended = result.recommendation
    k, confidence = recommended.k, f"with {recommended.confidence} confidence"
    if result.k != k:
        return f"Using k = {result.k}, as requested. Recommended: k = {k}, {confidence}."
    if k == 1:
        return f"No distinct clusters were found. Recommended: k = 1, {confidence}."
    samples = counted(result.summary["size"].sum(), "sample")
    return f"Recommended: k = {k} clusters for the {samples}, {confidence}."


def _requested_k(result: ClusterResult) -> str:
    """Describe the partition at a k that the user chose in place of the recommended one."""
    if result.k in (1, result.recommendation.k):
        return ""
    caveat = "Because no distinct clusters were found, this partition may be arbitrary."
    return " ".join(filter(None, [_quality(result), caveat * (result.recommendation.k == 1)]))


def _quality(result: ClusterResult) -> str:
    silhouette, stability = result.sweep.set_index("k").loc[result.k, ["silhouette", "stability"]]
    if pd.isna(silhouette + stability):
        return ""
    return describe_quality(result.k, silhouette, stability)


def _alternatives(result: ClusterResult) -> str:
    """Compare the scores of the recommended k, its runners-up and the k in use."""
    recommended = result.recommendation
    if recommended.k == 1 or not recommended.runners_up or "score" not in result.sweep:
        return ""
    ks = dict.fromkeys([recommended.k, *recommended.runners_up, result.k])
    scores = result.sweep.set_index("k")["score"].reindex(ks).dropna()
    best, *others = (f"{score:.3f} at k = {k}" for k, score in scores.items())
    return (
        f"The choice of k is based on a score, the silhouette times the stability. It is {best}, "
        f"compared with {listed(others)}."
    )


def _next_steps(result: ClusterResult) -> str:
    if result.k == 1:
        return ""
    recommended = result.recommendation
    is_weak = recommended.confidence == "low" or recommended.k == 1
    return (
        "The evidence is weak, so confirm these clusters in independent data before you rely on "
        "them. "
        * is_weak
        + "Each sample's cluster, at every k that was tried, is in assignments.csv, and the ranked "
        "markers are in markers.csv. To assign new samples to these clusters, use kmbench predict."
    )


def _depths(depths: Mapping[str, list[float]]) -> str:
    return " ".join(
        f"{name.capitalize()} per sample: median {whole(median)}, "
        f"range {whole(low)} to {whole(high)}."
        for name, (low, median, high) in depths.items()
    )


def _sweep_table(result: ClusterResult) -> Table:
    curves = result.sweep
    columns = {
        "k": map(str, curves["k"]),
        "SSE": map(precise, curves["sse"]),
        "BIC": map(precise, curves["bic"]),
        "Mean silhouette": map(decimals, curves["silhouette"]),
        "Stability": map(decimals, curves["stability"]),
        "Score": map(decimals, curves.get("score", ())),
    }
    notes = [
        "SSE is the within-cluster sum of squares. For the other measures, including this form of "
        "the BIC, higher is better.",
        "Stability is the mean adjusted Rand index between the clusters of all the samples and "
        "those of random subsamples.",
        "The score, which selects k, is the mean silhouette times the stability."
        * ("score" in curves),
        "Where the stability is blank, a quick search found the silhouette too low for that k to "
        "be selected." * _was_screened(result),
        f"Test against a single Gaussian distribution: {result.null_test.statement} "
        f"(significance level {result.null_test.alpha:g}).",
    ]
    return Table.of("Quality of the partition at each k", columns, notes)


def _was_screened(result: ClusterResult) -> bool:
    """Return whether the sweep computed the stability for only some values of k."""
    stabilities = result.sweep.loc[result.sweep["k"] > 1, "stability"]
    return bool(result.procedure and not result.procedure.algorithm and stabilities.hasnans)


def _clusters_table(result: ClusterResult) -> Table:
    summary = result.summary
    columns = {
        "Cluster": map(str, summary["cluster"]),
        "Top markers": [markers or "none" for markers in summary["top_markers"]],
        "Samples": map(whole, summary["size"]),
        "Assignment stability": map(decimals, summary["mean_confidence"]),
    }
    notes = [
        "Markers are the features that differ most between a cluster and the other samples. They "
        "come from the same data, so they do not confirm the clusters.",
        "Assignment stability is the mean fraction of subsamples that keep a sample in its cluster "
        "(the column 'confidence' of assignments.csv).",
    ]
    return Table.of("Cluster sizes and markers", columns, notes, text_columns=2)


def _annotations(result: ClusterResult) -> Iterator[Block]:
    """Yield the associations, the most relevant contingency tables, and the others folded."""
    tables = dict(_contingency_tables(result.crosstabs, result.data.class_column))
    leading: list[str | None] = list(tables)
    others: list[str] = []
    if result.associations is not None:
        found = significant(result.associations)
        leading = [result.data.class_column, *found["column"][found["with"] == CLUSTERS]]
        others = sorted(set(result.associations["column"]) - set(found["column"]))
        if len(found):
            yield _associations_table(found)
    shown = [name for name in dict.fromkeys(leading) if name is not None and name in tables]
    for position, name in enumerate(shown[:MAX_SHOWN_CROSSTABS]):
        yield replace(tables.pop(name), verbose_only=position >= MAX_PRINTED_CROSSTABS)
    if others:
        # The values do not reveal whether a column is censored, so none is declared unrelated.
        yield Text(
            f"The association tests for {listed(others, 12)} are in associations.csv. They are not "
            "valid for censored survival times (use --survival) or for repeated samples from one "
            "patient (use --subject)."
        )
    yield Section("Clusters by other annotations", list(tables.values()), folded=True)


def _associations_table(associations: pd.DataFrame) -> Table:
    """Tabulate each column's test against the clusters or, failing that, its best component."""
    clusters_first = associations.sort_values(
        "with", key=lambda target: target != CLUSTERS, kind="stable"
    )
    tests = clusters_first.drop_duplicates("column")
    columns = {
        "Annotation": tests["column"],
        "Associated with": [
            "the clusters" if target == CLUSTERS else target.replace("PC", "principal component ")
            for target in tests["with"]
        ],
        "Strength": [f"{strength:.2f}" for strength in tests["strength"]],
        "Adjusted p": [
            f"{p:.2g}" if p > MIN_PRINTED_P else f"<{MIN_PRINTED_P:g}" for p in tests["adjusted_p"]
        ],
    }
    note = (
        "Strength ranges from 0 (none) to 1 (perfect): it is Cramér's V or, for numbers, a "
        "correlation of ranks. The p-values are Bonferroni-adjusted."
    )
    return Table.of("Significant associations", columns, [note], text_columns=2)


def _contingency_tables(
    crosstabs: pd.DataFrame, class_column: str | None
) -> Iterator[tuple[str, Table]]:
    for column, cells in crosstabs.groupby("column", sort=False):
        counts = cells.pivot_table("samples", "value", "cluster", aggfunc="sum", sort=False)
        ari = ari_of_counts(counts.drop(index=MISSING, errors="ignore").to_numpy(int))
        notes = [f"Adjusted Rand index: {ari:z.2f} ({ARI_SCALE})."]
        notes += ["The index omits the samples with a missing value."] * (MISSING in counts.index)
        notes += ["These class labels were not used for clustering."] * (column == class_column)
        yield str(column), contingency_table(str(column), counts, notes)


def contingency_table(annotation: str, counts: pd.DataFrame, notes: Sequence[str]) -> Table:
    """Return a table of `counts`, which are the annotation's categories x clusters."""
    rows = [[str(category), *map(whole, row)] for category, row in counts.iterrows()]
    clusters = [f"Cluster {cluster}" if cluster >= 0 else "Unassigned" for cluster in counts]
    title = f"Number of samples by {annotation} and cluster"
    return Table(title, [annotation, *clusters], rows, notes)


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
        f"We used kmbench {procedure.version} (seed {procedure.seed}) to cluster "
        f"{procedure.shape}.",
        f"In preprocessing, kmbench {procedure.preprocessing}.",
        f"The samples were partitioned by {algorithm}, for each k from 2 to {procedure.k_max}.",
        "The stability of each partition was measured as its mean adjusted Rand index (Hubert and "
        f"Arabie 1985) with the partitions of {procedure.n_subsamples} random subsamples of "
        f"{counted(procedure.subsample_size, 'sample')}.",
        _subjects(procedure),
        "The null hypothesis of a single Gaussian distribution was tested with a rotation test "
        f"(Langsrud 2005) on {null_test.n_simulations} simulated data sets "
        f"({null_test.statement}; significance level {null_test.alpha:g}).",
    ]
    if _was_screened(result):
        sentences.append(
            "The values of k were first screened by the silhouette after a shorter search; the "
            "full search and the subsampling were run only for those that could be selected."
        )
    if recommended.k == 1:
        sentences.append("No distinct clusters were found.")
    else:
        sentences.append(
            "Based on the product of the mean silhouette (Rousseeuw 1987) and the stability, "
            f"kmbench recommended k = {recommended.k}."
        )
        sentences += [each for each in recommended.reasons if each.startswith(RARE_GROUPS)]
    if result.k != recommended.k:
        sentences.append(f"We chose k = {result.k}.")
    if result.k > 1:
        sentences += [
            _quality(result),
            "Features were ranked as markers by the standardised difference between their mean in "
            f"a cluster and their mean in the other samples, on {procedure.marker_scale}.",
        ]
    if len(result.associations):
        n_components = len(result.plot_data.explained_variance_ratio)
        fisher = " Fisher's exact," * (result.manifest["format_version"] > 2)
        sentences.append(
            "Sample annotations were tested for association with the clusters and the first "
            f"{counted(n_components, 'principal component')} by Pearson's chi-squared,{fisher} "
            "Kruskal-Wallis or Spearman tests, as appropriate, with Bonferroni correction."
        )
    if result.survival:
        test = " and compared by the log-rank test (Mantel 1966)" * (result.survival.p is not None)
        sentences.append(f"Survival curves were estimated (Kaplan and Meier 1958){test}.")
    text = " ".join(filter(None, sentences))
    cited = [reference for citation, reference in _REFERENCES.items() if citation in text]
    return Section("Text for a Methods section", [Text(text), Lines(cited)])


def _subjects(procedure: Procedure | None) -> str:
    if not (procedure and procedure.n_subjects):
        return ""
    tests = "The association tests and the test for clusters used one random sample per subject."
    if procedure.n_subjects < MIN_SUBJECTS:
        tests = (
            "The association tests used one random sample per subject. With so few subjects, the "
            "test for clusters used all the samples, so its p-value may be too small."
        )
    return (
        f"The samples came from {counted(procedure.n_subjects, 'subject')} (column "
        f"{procedure.subject!r}), and subsampling was done by subject. {tests}"
    )
