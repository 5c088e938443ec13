"""Tests of the sample sheet for association with the clusters and the principal components."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc, gammaln

from kmbench.clustering.sample_checks import QUALITY_MEASURES
from kmbench.core.dataset import Dataset
from kmbench.data.fitted import MAX_NUMERIC_CATEGORIES, as_text, sheet_column
from kmbench.io.infer import vocabulary
from kmbench.report.formatting import listed
from kmbench.stats.scores import crosstab

CLUSTERS = "clusters"  # the value of `with` in a test against the clusters
KNOWN_CLASS = "known class"
MISSING = "(missing)"
SIGNIFICANCE_LEVEL = 0.05  # for the adjusted p-values
MIN_STRENGTH = 0.2  # a weaker association causes no warning, even if it is significant
MAX_CATEGORIES = 30  # in a contingency table
MIN_TESTED_SAMPLES = 5
MIN_EXPECTED_COUNT = 5  # Cochran's rule: below it, the chi-squared distribution is unreliable
# The number of random tables is this total divided by the number of cells, within the range below.
TOTAL_RANDOM_CELLS, RANDOM_TABLES_RANGE = 2_000_000, (999, 9999)
MAX_WARNED_COLUMNS = 8
MIN_SUBJECT_SHARE = 0.5  # there is a warning if one subject has more of a cluster's samples

_subject_name = vocabulary.NamePattern(
    r"(patient|subject|donor|individual|participant|animal|mouse)([ _.-]?(id|no\.?|number|code))?"
)


def sample_sheet(data: Dataset) -> tuple[dict[str, pd.Series], str | None]:
    """Return the columns of the sample sheet, and the name of the one with the known classes.

    A continuous column, such as age, is numeric. Every other column is categorical."""
    columns = {} if data.annotations is None else dict(data.annotations.items())
    sheet = {str(name): _infer_type(str(name), column) for name, column in columns.items()}
    if data.y is None:
        return sheet, None
    name = next((str(name) for name in columns if np.array_equal(data.y, columns[name])), None)
    classes = pd.Series([label or None for label in data.y.tolist()], dtype="category")
    return sheet | {name or KNOWN_CLASS: classes}, name or KNOWN_CLASS


def _infer_type(name: str, column: pd.Series) -> pd.Series:
    categories = as_text(column).astype("category")
    is_identifier = vocabulary.sample_id(name) or vocabulary.grouping(name) or _subject_name(name)
    numbers = pd.to_numeric(categories.cat.categories.to_numpy(object), errors="coerce")
    if len(numbers) > MAX_NUMERIC_CATEGORIES and np.isfinite(numbers).all() and not is_identifier:
        return pd.Series(np.append(numbers, np.nan)[categories.cat.codes])
    if np.isfinite(numbers).all():  # so that 10 comes after 9
        return categories.cat.reorder_categories(categories.cat.categories[numbers.argsort()])
    return categories


def associations(
    sheet: Mapping[str, pd.Series], labels: np.ndarray, components: np.ndarray
) -> pd.DataFrame:
    """Test each column against the clusters and each component, and sort the tests by p-value.

    The Bonferroni correction treats the tests against the clusters as one family, and those
    against the components as another."""
    targets = {CLUSTERS: pd.Series(labels, dtype="category")}
    targets |= {f"PC{j + 1}": pd.Series(scores) for j, scores in enumerate(components.T)}
    rows = [
        (name, target, *found)
        for name, column in sheet.items()
        for target, values in targets.items()
        if (found := association(column, values))
    ]
    table = pd.DataFrame(rows, columns=["column", "with", "strength", "p"])
    tests = table.groupby(table["with"] == CLUSTERS)["p"].transform("size")
    table["adjusted_p"] = (table["p"] * tests).clip(upper=1)
    return table.sort_values(["p", "strength"], ascending=[True, False], ignore_index=True)


def significant(tests: pd.DataFrame | None, min_strength: float = 0) -> pd.DataFrame:
    """Return the significant rows of a table of `associations`, which format 1 lacks."""
    if tests is None:
        return pd.DataFrame(columns=["column", "with", "strength"])
    return tests[(tests["adjusted_p"] < SIGNIFICANCE_LEVEL) & (tests["strength"] >= min_strength)]


def association(a: pd.Series, b: pd.Series) -> tuple[float, float] | None:
    """Return the strength, from 0 to 1, and the p-value; None if there is nothing to test.

    One formula gives Pearson's chi-squared test and Cramér's V for two categorical columns, the
    Kruskal-Wallis test for a categorical and a numeric column, and Spearman's test for two numeric
    columns. `b` must have few categories. Small expected counts get Fisher's exact test."""
    if _is_categorical(b) and not _is_categorical(a):
        a, b = b, a
    usable = _is_usable(a) & _is_usable(b)
    if (n := usable.sum()) < MIN_TESTED_SAMPLES:
        return None
    basis = _basis(b[usable])
    if _is_categorical(a):
        _, codes, sizes = np.unique(a.cat.codes[usable], return_inverse=True, return_counts=True)
        r_squared_sum = sum(
            np.square(np.bincount(codes, column)) @ (1 / sizes) for column in basis.T
        )
        dof = len(sizes) - 1, basis.shape[1]
    else:
        products = _basis(a[usable]).T @ basis
        r_squared_sum, dof = np.square(products).sum(), products.shape
    if not min(dof):
        return None
    p = chdtrc(dof[0] * dof[1], (n - 1) * r_squared_sum)
    if _is_categorical(b):
        counts = crosstab(codes, np.unique(b.cat.codes[usable], return_inverse=True)[1])
        if sizes.min() * counts.sum(axis=0).min() / n < MIN_EXPECTED_COUNT:
            p = _fisher_p(counts)
    return float(np.sqrt(r_squared_sum / min(dof))), float(p)


def _fisher_p(counts: np.ndarray) -> float:
    """Return the p-value of Fisher's test: exact for 2 x 2, and otherwise from random tables."""
    from scipy import stats

    if counts.shape == (2, 2):
        return stats.fisher_exact(counts).pvalue
    n_tables = np.clip(TOTAL_RANDOM_CELLS // counts.size, *RANDOM_TABLES_RANGE)
    tables = stats.random_table(counts.sum(axis=1), counts.sum(axis=0), seed=0).rvs(n_tables)
    # With fixed margins, a table's probability is inverse to the product of its factorials.
    log_factorials = gammaln(np.arange(counts.sum() + 1) + 1)
    as_extreme = log_factorials[tables].sum(axis=(1, 2)) >= log_factorials[counts].sum() - 1e-7
    return (1 + as_extreme.sum()) / (1 + n_tables)


def association_warnings(
    tests: pd.DataFrame | None,
    class_column: str | None,
    batch: str | None = None,
    continuous: Iterable[str] = (),
) -> list[str]:
    """Return a warning that names the columns that are associated with the data, by strength.

    `batch` is the column whose effect was removed. The `continuous` columns cannot be batches."""
    found = significant(tests, MIN_STRENGTH).sort_values("strength", ascending=False, kind="stable")
    found = found[found["column"] != class_column]
    with_clusters = found[found["with"] == CLUSTERS]
    others = found[~found["column"].isin(with_clusters["column"])].drop_duplicates("column")
    targets = {"The clusters are": with_clusters, "The leading principal components are": others}
    sentences = [
        f"{target} associated with {_with_strengths(rows['column'], rows['strength'])}."
        for target, rows in targets.items()
        if len(rows)
    ]
    names = set(found["column"])
    if measures := [name for name in QUALITY_MEASURES if name in names]:
        sentences.append(f"An association with {listed(measures)} may be a technical artefact.")
    if batch in names:
        sentences.append(f"Centring has therefore removed only part of the effect of {batch}.")
    if names - {*measures, batch, *continuous}:
        sentences.append(
            "This is a problem only if the annotation is technical, such as a batch or a site. In "
            "that case, remove its effect with --batch COLUMN."
        )
    if any(map(_subject_name, names)):
        sentences.append("If it identifies patients, declare it with --subject COLUMN.")
    return [" ".join(sentences)] if sentences else []


def confounding_warnings(sheet: Mapping[str, pd.Series], batches: pd.Series) -> list[str]:
    """Return a warning that names the columns whose effects are removed along with the batch's."""
    tests = {
        name: found
        for name, column in sheet.items()
        if name != batches.name and (found := association(column, batches.astype("category")))
    }
    strengths = pd.Series(
        {
            name: strength
            for name, (strength, p) in tests.items()
            if p * len(tests) < SIGNIFICANCE_LEVEL and strength >= MIN_STRENGTH
        }
    ).sort_values(ascending=False)
    if strengths.empty:
        return []
    columns = _with_strengths(strengths.index, strengths)
    return [
        f"The batch column {batches.name!r} is confounded with {columns}. "
        "Removing the batch effect may therefore have removed real differences too."
    ]


def subject_warnings(data: Dataset, declared: str | None, labels: np.ndarray) -> list[str]:
    """Return a warning for each cluster that consists mostly of one subject's samples."""
    columns = [] if data.annotations is None else list(map(str, data.annotations))
    name = declared or next(filter(_subject_name, columns), None)
    if name is None or labels.max() < 1:
        return []
    warnings = []
    for cluster, subjects in sheet_column(data, name)[labels >= 0].groupby(labels[labels >= 0]):
        counts = subjects.value_counts()
        if len(counts) and counts.iloc[0] > max(MIN_SUBJECT_SHARE * len(subjects), 1):
            warnings.append(
                f"Cluster {cluster} comes mostly from one subject: {counts.iloc[0]:,} of its "
                f"{len(subjects):,} samples have {name} = {counts.index[0]}."
            )
    return warnings


def _with_strengths(names: Iterable[str], strengths: Iterable[float]) -> str:
    pairs = zip(names, strengths, strict=True)
    return listed([f"{name} (strength {value:.2f})" for name, value in pairs], MAX_WARNED_COLUMNS)


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _is_usable(column: pd.Series) -> np.ndarray:
    """Return a mask of the values that are neither missing nor a category's only sample."""
    if _is_categorical(column):
        codes = column.cat.codes.to_numpy(int)
        return (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    return ~np.isnan(column.to_numpy(float))


def _basis(column: pd.Series) -> np.ndarray:
    """Return orthonormal columns of mean zero that span the categories, or the ranks."""
    raw_values = column.cat.codes if _is_categorical(column) else column
    _, codes, sizes = np.unique(raw_values, return_inverse=True, return_counts=True)
    by_value = (
        np.eye(len(sizes))[:, 1:]
        if _is_categorical(column)
        else (sizes.cumsum() - sizes / 2)[:, None]
    )
    values = by_value[codes, : len(sizes) - 1]
    return np.linalg.qr(values - values.mean(axis=0)).Q


def groupings(
    sheet: Mapping[str, pd.Series], tests: pd.DataFrame, class_column: str | None
) -> dict[str, pd.Series]:
    """Return the tested columns that can be tabulated, as categories, the most associated first."""
    tests = tests.sort_values("with", key=lambda target: target != CLUSTERS, kind="stable")
    # With few subjects the classes cannot be tested, but they are still tabulated.
    classes = [class_column] if class_column and sheet[class_column].nunique() > 1 else []
    names = dict.fromkeys([*significant(tests)["column"], *tests["column"], *classes])
    columns = {name: _as_categories(sheet[name]) for name in names}
    return {name: each for name, each in columns.items() if each.nunique() <= MAX_CATEGORIES}


def _as_categories(column: pd.Series) -> pd.Series:
    """Return the column as ordered categories. A continuous column is cut at its quartiles."""
    if not _is_categorical(column):
        bins = pd.qcut(column, 4, duplicates="drop").cat.remove_unused_categories()
        spans = column.groupby(bins, observed=True).agg(["min", "max"]).to_numpy()
        short = [" to ".join(f"{float(f'{end:.4g}'):g}" for end in span) for span in spans]
        exact = [f"{low} to {high}" for low, high in spans]
        column = bins.cat.rename_categories(short if len(set(short)) == len(short) else exact)
    if column.hasnans and MISSING not in column.cat.categories:
        column = column.cat.add_categories(MISSING)
    return column.fillna(MISSING) if column.hasnans else column


def crosstabs(groups: Mapping[str, pd.Series], labels: np.ndarray) -> pd.DataFrame:
    """Return the contingency table of the clusters with each of these columns, in long form."""
    cells = [
        (name, str(value), cluster, count)
        for name, column in groups.items()
        for (value, cluster), count in column.groupby([column, labels], observed=False)
        .size()
        .items()
    ]
    return pd.DataFrame(cells, columns=["column", "value", "cluster", "samples"])
