"""The sample sheet's ties to the clusters and to the leading components."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from kmbench.core.dataset import Dataset

CLUSTERS = "clusters"  # as what a column is tested against
KNOWN_CLASS = "known class"
MISSING = "(missing)"
LEVEL = 0.05  # for the adjusted p-values
WEAK = 0.2  # among many samples, even an association below this strength passes its test
MOST_LEVELS = 30  # that are tabulated
MOST_NUMERIC_LEVELS = 12  # with more different numbers, a column is a measurement
FEWEST_TESTED = 5  # samples


def sheet_of(data: Dataset) -> tuple[dict[str, pd.Series], str | None]:
    """Return what is known of the samples, and which of its columns holds the known classes.

    A measurement, such as age, is numbers; any other column is categories."""
    columns = {} if data.annotations is None else dict(data.annotations.items())
    sheet = {str(name): _typed(column) for name, column in columns.items()}
    if data.y is None:
        return sheet, None
    name = next((str(name) for name in columns if np.array_equal(data.y, columns[name])), None)
    return sheet | {name or KNOWN_CLASS: pd.Series(data.y, dtype="category")}, name or KNOWN_CLASS


def _typed(column: pd.Series) -> pd.Series:
    text = pd.Series(column.to_numpy(object)).astype("string").replace(["", "NA", "nan"], None)
    categories = text.astype("category")
    numbers = pd.to_numeric(categories.cat.categories.to_numpy(object), errors="coerce")
    if len(numbers) > MOST_NUMERIC_LEVELS and np.isfinite(numbers).all():
        return pd.Series(np.append(numbers, np.nan)[categories.cat.codes])
    if np.isfinite(numbers).all():  # so that 10 comes after 9
        return categories.cat.reorder_categories(categories.cat.categories[numbers.argsort()])
    return categories


def associations(
    sheet: Mapping[str, pd.Series], labels: np.ndarray, components: np.ndarray
) -> pd.DataFrame:
    """Test each column against the clusters and against each component; the lowest p first.

    The p-values are adjusted by Bonferroni's rule, those of the clusters among themselves."""
    targets = {CLUSTERS: pd.Series(labels, dtype="category")}
    targets |= {f"PC{j + 1}": pd.Series(scores) for j, scores in enumerate(components.T)}
    lines = [
        (name, target, *found)
        for name, column in sheet.items()
        for target, values in targets.items()
        if (found := association(column, values))
    ]
    table = pd.DataFrame(lines, columns=["column", "with", "strength", "p"])
    tests = table.groupby(table["with"] == CLUSTERS)["p"].transform("size")
    table["adjusted_p"] = (table["p"] * tests).clip(upper=1)
    return table.sort_values(["p", "strength"], ascending=[True, False], ignore_index=True)


def association(a: pd.Series, b: pd.Series) -> tuple[float, float] | None:
    """Return the strength, from 0 to 1, and the p-value; None if there is nothing to test.

    One formula gives Pearson's test and Cramér's V for two categorical columns, the test of
    Kruskal and Wallis for one, and Spearman's for none. `b` must have few categories."""
    if _is_categorical(b) and not _is_categorical(a):
        a, b = b, a
    usable = _is_usable(a) & _is_usable(b)
    if (n := usable.sum()) < FEWEST_TESTED:
        return None
    basis = _basis(b[usable])
    if _is_categorical(a):
        _, codes, sizes = np.unique(a.cat.codes[usable], return_inverse=True, return_counts=True)
        shared = sum(np.square(np.bincount(codes, column)) @ (1 / sizes) for column in basis.T)
        freedoms = len(sizes) - 1, basis.shape[1]
    else:
        products = _basis(a[usable]).T @ basis
        shared, freedoms = np.square(products).sum(), products.shape
    if not min(freedoms):
        return None
    p = chdtrc(freedoms[0] * freedoms[1], (n - 1) * shared)
    return float(np.sqrt(shared / min(freedoms))), float(p)


def _is_categorical(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _is_usable(column: pd.Series) -> np.ndarray:
    """Return a mask of the known values. A category of one sample, such as an id, says nothing."""
    if _is_categorical(column):
        codes = column.cat.codes.to_numpy(int)
        return (codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1)
    return ~np.isnan(column.to_numpy(float))


def _basis(column: pd.Series) -> np.ndarray:
    """Return orthonormal columns of mean zero that span the categories, or the ranks."""
    plain = column.cat.codes if _is_categorical(column) else column
    _, codes, sizes = np.unique(plain, return_inverse=True, return_counts=True)
    by_value = (
        np.eye(len(sizes))[:, 1:]
        if _is_categorical(column)
        else (sizes.cumsum() - sizes / 2)[:, None]
    )
    values = by_value[codes, : len(sizes) - 1]
    return np.linalg.qr(values - values.mean(axis=0)).Q


def groups_of(column: pd.Series) -> pd.Series:
    """Return the column as categories in a natural order; a measurement in quarters."""
    if not _is_categorical(column):
        quarters = pd.qcut(column, 4, duplicates="drop").cat.remove_unused_categories()
        spans = column.groupby(quarters, observed=True).agg(["min", "max"]).to_numpy()
        short = [" to ".join(f"{float(f'{end:.4g}'):g}" for end in span) for span in spans]
        exact = [f"{low} to {high}" for low, high in spans]
        column = quarters.cat.rename_categories(short if len(set(short)) == len(short) else exact)
    if column.hasnans and MISSING not in column.cat.categories:
        column = column.cat.add_categories(MISSING)
    return column.fillna(MISSING) if column.hasnans else column


def crosstabs(groups: Mapping[str, pd.Series], labels: np.ndarray) -> pd.DataFrame:
    """Return the samples by cluster and by each of these columns."""
    cells = [
        (name, str(value), cluster, count)
        for name, column in groups.items()
        for (value, cluster), count in column.groupby([column, labels], observed=False)
        .size()
        .items()
    ]
    return pd.DataFrame(cells, columns=["column", "value", "cluster", "samples"])
