"""The report of `kmbench cluster`, from its result: the answer first, and the method after.

A result of format 1 has fewer facts and tables, so those that came later are optional."""

from collections.abc import Iterator, Mapping

import pandas as pd

from kmbench.clustering.associations import CLUSTERS, LEVEL, WEAK
from kmbench.core.result import Result
from kmbench.errors import counted, listing
from kmbench.report.blocks import (
    Block,
    Figure,
    Section,
    Table,
    Text,
    decimals,
    nonempty,
    precise,
    whole,
)
from kmbench.stats.scores import ari_of_counts

MARKERS_SHOWN = 5
LEAST_EFFECT = 0.2  # standard deviations by which a marker must differ to be named
MOST_WARNED_OF = 3  # columns of the sample sheet
_SURENESS = {
    "high": "They are well apart, and resampling leaves them as they are.",
    "moderate": "They hold up to resampling, but their number or borders are in some doubt.",
    "low": "Take them as a suggestion, and check them against other evidence.",
}

SMALLEST_P = 1e-10  # that is printed; the approximations behind it mean little below


def report_of(result: Result, figures: Mapping[str, Figure] | None = None) -> list[Block]:
    """Return the findings and tables, with any of the figures, by name, in their places."""

    def drawn(*names: str) -> list[Figure]:
        return [figures[name] for name in names if figures and name in figures]

    facts = result.manifest
    k, recommended = facts["k"], facts["recommended_k"]
    verdict = f"k = {recommended}" + (" (no clusters found)" if recommended == 1 else "")
    return nonempty(
        Text(f"Recommended: {verdict}. Sureness: {facts['sureness']}.", lead=True),
        Text(f"Using k = {k}, as asked." if k != recommended else "", lead=True),
        Text(_answer(result)),
        *(Text(f"Warning: {warning}") for warning in _warnings(result)),
        *drawn("pca"),
        Section("The clusters", [_clusters(result), *drawn("markers")] if k > 1 else []),
        Section("The sample sheet", nonempty(*_sheet(result), *drawn("pca-sheet"))),
        Section(
            "How this was decided",
            nonempty(
                Text(facts.get("read") or facts["data"][0]["read"]),
                Text(_depths(facts.get("depths", {}))),
                Text(facts["preprocessing"]),
                Text(" ".join(facts.get("reasons", ()))),
                _curves(result),
                *drawn("curves", "splits", "consensus"),
            ),
        ),
    )


def _answer(result: Result) -> str:
    facts, labels = result.manifest, result.tables["assignments"]["cluster"]
    sizes = labels[labels >= 0].value_counts().sort_index()
    sentences = [f"The {counted(sizes.sum(), 'sample')} look like one group."]
    if facts["k"] > 1:
        sentences = [
            f"The {counted(sizes.sum(), 'sample')} fall into {counted(len(sizes), 'cluster')}, "
            f"of {listing(map(str, sizes), 10)}.",
            _SURENESS[facts["sureness"]] if facts["k"] == facts["recommended_k"] else "",
        ]
    elif facts["recommended_k"] > 1:
        sentences = []
    if others := facts.get("runners_up"):
        which = "Runners-up" if facts["recommended_k"] > 1 else "The best divisions"
        sentences.append(
            f"{which}: k = {' and '.join(map(str, others))}. "
            "assignments.csv has the clusters at every k."
        )
    return " ".join(filter(None, sentences))


def _ties(result: Result) -> pd.DataFrame:
    """Return the associations that chance does not explain."""
    ties = result.tables.get("associations")
    return (
        pd.DataFrame(columns=["column", "with", "strength"])
        if ties is None
        else ties[ties["adjusted_p"] < LEVEL]
    )


def _warnings(result: Result) -> Iterator[str]:
    yield from result.manifest.get("warnings", ())
    ties = _ties(result)
    ties = ties[(ties["column"] != result.manifest.get("known_class")) & (ties["strength"] >= WEAK)]
    with_clusters = ties["with"] == CLUSTERS
    follow = listing(ties["column"][with_clusters], MOST_WARNED_OF)
    vary = listing(ties["column"].unique(), MOST_WARNED_OF)
    if follow or vary:
        finding = f"The clusters go with {follow}" if follow else f"The samples vary with {vary}"
        yield f"{finding}. If that is technical, such as a batch or a site, it may be an artefact."


def _depths(depths: Mapping[str, list[float]]) -> str:
    return " ".join(
        f"{name.capitalize()}: {whole(low)} to {whole(high)}, with a median of {whole(median)}."
        for name, (low, median, high) in depths.items()
    )


def _curves(result: Result) -> Table:
    curves, facts = result.tables["sweep"], result.manifest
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
        f"Test against one Gaussian cloud: p = {facts['p_no_clusters']:.3g}, "
        f"judged at {100 * facts['config']['alpha']:g}%.",
    ]
    return Table.of("The clusters at each k", columns, notes)


def _clusters(result: Result) -> Table:
    assignments, markers = result.tables["assignments"], result.tables["markers"]
    confidences = assignments[assignments["cluster"] >= 0].groupby("cluster")["confidence"]
    strong = markers[markers["effect"].abs() >= LEAST_EFFECT]
    if result.manifest.get("scale"):  # a cluster is known by the genes that it expresses
        strong = strong.iloc[(strong["effect"] < 0).argsort(kind="stable")]
    names: dict[int, list[str]] = {cluster: [] for cluster in confidences.groups}
    for marker in strong.groupby("cluster").head(MARKERS_SHOWN).to_dict("records"):
        name = marker.get("symbol") or marker["feature"]
        names[marker["cluster"]].append(f"{name} ({'high' if marker['effect'] > 0 else 'low'})")
    columns = {
        "Cluster": map(str, names),
        "Marked by": [", ".join(each) or "no single feature" for each in names.values()],
        "Samples": map(whole, confidences.size()),
        "Mean confidence": map(decimals, confidences.mean()),
    }
    note = "Markers describe the clusters. They do not confirm them, as both come from one table."
    return Table.of("Sizes and markers", columns, [note], text_columns=2)


def _sheet(result: Result) -> Iterator[Block]:
    ties, tested = _ties(result), result.tables.get("associations")
    if tested is not None and len(tested):
        if len(ties):
            yield _associations(ties)
        if unrelated := listing(sorted(set(tested["column"]) - set(ties["column"])), 12):
            yield Text(f"No association beyond chance: {unrelated}.")
    tables = dict(_crosstabs(result.tables["crosstabs"]))
    leading = [result.manifest.get("known_class"), *ties["column"][ties["with"] == CLUSTERS]]
    if tested is None:
        leading = list(tables)
    yield from (tables.pop(name) for name in leading[: MOST_WARNED_OF + 1] if name in tables)
    yield Section("The clusters by other columns", list(tables.values()), folded=True)


def _associations(ties: pd.DataFrame) -> Table:
    by_column = ties.groupby("column", sort=False)
    columns = {
        "Column": list(by_column.groups),
        "Associated with (strength)": [
            ", ".join(
                f"{target} ({value:.2f})" for target, value in own[["with", "strength"]].values
            )
            for _, own in by_column
        ],
        "Lowest adjusted p": [
            f"{p:.2g}" if p > SMALLEST_P else f"<{SMALLEST_P:g}"
            for p in by_column["adjusted_p"].min()
        ],
    }
    note = "Strength runs from 0 to 1. PC1 is the first principal component."
    return Table.of("Columns that go with the data", columns, [note], text_columns=2)


def _crosstabs(cells: pd.DataFrame) -> Iterator[tuple[str, Table]]:
    for column, own in cells.groupby("column", sort=False):
        counts = own.pivot_table("samples", "value", "cluster", aggfunc="sum", sort=False)
        ari = ari_of_counts(counts.to_numpy(int))
        notes = [f"ARI {ari:z.2f}, where 0 is chance and 1 is the same grouping."]
        rows = [[str(value), *map(whole, line)] for value, line in counts.iterrows()]
        headings = [str(column), *(f"Cluster {cluster}" for cluster in counts)]
        yield str(column), Table(f"Clusters by {column}", headings, rows, notes)


def methods_paragraph(result: Result) -> Section:
    """Return what ran, in words for a paper."""
    facts, config = result.manifest, result.manifest["config"]
    search = result.rows[-1].method
    algorithm = f"the algorithm {search.name}"
    if config["algorithm"] in (None, "auto"):
        algorithm = "k-means with a swap search for the lowest sum of squares"
    elif not search.uses_defaults:
        algorithm += (
            f" ({', '.join(f'{key} = {value}' for key, value in search.parameters.items())})"
        )
    sentences = [
        f"We clustered {facts['clustered']} with kmbench {facts['versions']['kmbench']} "
        f"(seed {config['seed']}).",
        f"It {facts['done']}.",
        f"The samples were divided by {algorithm}, for each k from 2 to {config['k_max_tried']}.",
        f"Stability was the mean adjusted Rand index between each partition and those of "
        f"{config['resamples']} random subsets of {counted(facts['drawn_samples'], 'sample')}.",
        f"A rotation test against one Gaussian cloud, with {facts['null_clouds']} null data sets, "
        f"gave p = {facts['p_no_clusters']:.3g}.",
    ]
    if facts["recommended_k"] == 1:
        sentences.append("kmbench found no evidence of distinct clusters.")
    else:
        sentences.append(
            f"By the product of mean silhouette width and stability, kmbench recommended "
            f"k = {facts['recommended_k']}, with {facts['sureness']} sureness."
        )
    if facts["k"] != facts["recommended_k"]:
        sentences.append(f"We chose k = {facts['k']}.")
    if facts["k"] > 1:
        sentences.append(
            "Markers were ranked by the standardised difference between their mean in a cluster "
            f"and in the other samples, on {facts['marker_scale']}."
        )
    if len(result.tables["associations"]):
        sentences.append(
            "Sample annotations were tested against the clusters and the first "
            f"{counted(len(facts['explained']), 'principal component')} by Pearson's chi-squared, "
            "Kruskal-Wallis or Spearman tests, with Bonferroni's correction."
        )
    return Section("For a Methods section", [Text(" ".join(sentences))])
