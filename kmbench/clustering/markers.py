"""The features that set each cluster apart from the other samples."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from kmbench.core.dataset import Dataset
from kmbench.data.expression import or_one
from kmbench.data.fitted import ExpressionNormaliser, positions
from kmbench.data.recipes import Preprocessed
from kmbench.io.infer import vocabulary
from kmbench.numerics.matrices import feature_deviations, is_sparse, to_dense

USUAL_OFFSET = 1.0  # fold changes are by custom those of log2(x + 1)
FEWEST_DESCRIBED = 100  # samples of each cluster that join the pool, lest it miss a small one
_RANKED_AT_ONCE = 200_000  # values, which fit the processor's cache


@dataclass(frozen=True)
class Comparable:
    """All the features of some samples, on the scale on which samples can be compared."""

    data: Dataset
    scale: str  # in words
    is_log: bool


def described_rows(preprocessed: Preprocessed, labels: np.ndarray) -> np.ndarray:
    """Return the samples that markers are measured on: all, unless there are very many."""
    in_pool = np.zeros(len(labels), bool)
    in_pool[preprocessed.pool] = True
    is_early = pd.Series(labels).groupby(labels).cumcount() < FEWEST_DESCRIBED
    return np.flatnonzero((in_pool | is_early) & (labels >= 0))


def comparable(preprocessed: Preprocessed, rows: np.ndarray) -> Comparable:
    data = preprocessed.complete.take(rows)
    profiles = preprocessed.fitted_step(ExpressionNormaliser)
    if profiles and profiles.scale.is_amounts:
        scale = replace(profiles.scale, offset=min(profiles.offset, USUAL_OFFSET))
        words = f"log2({'x' if scale.offset == 1 else f'x / {scale.offset:.3g}'} + 1)"
        return Comparable(
            replace(data, X=scale.logs(data.X)), f"the scale {words}, at the median total", True
        )
    if any(step.name == "log2" for step in preprocessed.first_steps):
        return Comparable(data, "the log2 scale", True)
    return Comparable(
        data, "the scale of the file", bool(profiles and profiles.kind != "standardised")
    )


def markers(values: Comparable, labels: np.ndarray) -> pd.DataFrame:
    """Return a line for each cluster and feature, each cluster's strongest first.

    `effect` is the difference of the means, in standard deviations of the feature. There are no
    p-values, since the clusters were drawn to make these differences large."""
    X, (n, d), sizes = values.data.X, values.data.X.shape, np.bincount(labels)[:, None]
    sums = to_dense(csr_array((np.ones(n), (labels, np.arange(n)))) @ X)
    by_feature, width = X.tocsc() if is_sparse(X) else X, _RANKED_AT_ONCE * d // (X.size + 1) + 1
    ranks, deviations = np.empty(sums.shape), np.empty(d)
    for block in (slice(start, start + width) for start in range(0, d, width)):
        ranks[:, block] = _rank_sums(csc_array(by_feature[:, block]), labels)
        deviations[block] = feature_deviations(by_feature[:, block])
    with np.errstate(invalid="ignore"):  # one cluster has no others
        means, elsewhere = sums / sizes, (sums.sum(axis=0) - sums) / (n - sizes)
        auc = (ranks - sizes * (sizes + 1) / 2) / (sizes * (n - sizes))
    varies = deviations > 1e-14 * abs(means).max(axis=0)  # beyond rounding
    differences = np.where(varies, means - elsewhere, 0)
    effects = differences / or_one(deviations)
    order = np.argsort(-abs(effects), kind="stable")[: len(sizes) if len(sizes) > 1 else 0]
    clusters, features = np.repeat(np.arange(len(order)), d), order.ravel()
    columns = {
        "cluster": clusters,
        "feature": np.array(values.data.features, object)[features],
        "symbol": np.array(symbols(values.data), object)[features],
        "effect": effects[clusters, features],
        "log_fold_change": differences[clusters, features] if values.is_log else np.nan,
        "auc": auc[clusters, features],
        "mean": means[clusters, features],
        "mean_elsewhere": elsewhere[clusters, features],
    }
    return pd.DataFrame(columns, features)


def _rank_sums(X: csc_array, labels: np.ndarray) -> np.ndarray:
    """Return clusters x features: the summed ranks, from 1, of the values in each feature.

    Ties share their mean rank. The zeros are one such tie, and need no sorting."""
    X.eliminate_zeros()
    (n, d), sizes, stored = X.shape, np.bincount(labels), np.diff(X.indptr)
    order = np.concatenate([a + X.data[a:b].argsort() for a, b in pairwise(X.indptr.tolist())])
    values, features = X.data[order], np.repeat(np.arange(d), stored)
    starts = np.flatnonzero((np.diff(values, prepend=0) != 0) | (np.diff(features, prepend=0) != 0))
    lengths = np.diff(starts, append=len(values))
    ranks = np.repeat(starts + (lengths + 1) / 2, lengths) - X.indptr[features]
    ranks += (values > 0) * (n - stored)[features]
    rank_of_zero = np.bincount(features[values < 0], minlength=d) + (n - stored + 1) / 2
    cells = labels[X.indices[order]].astype(int) * d + features
    beyond_zero = np.bincount(cells, ranks - rank_of_zero[features], len(sizes) * d)
    return beyond_zero.reshape(-1, d) + np.outer(sizes, rank_of_zero)


def symbols(data: Dataset) -> list[str]:
    """Return each feature's gene symbol, or empty text where the file gives none."""
    facts = data.feature_annotations
    columns = [] if facts is None else [name for name in facts if vocabulary.symbol(str(name))]
    if facts is None or not columns:
        return [""] * len(data.features)
    known = facts[columns[0]].fillna("").astype(str)
    if not set(data.features) <= set(known.index):  # as after onehot
        return [""] * len(data.features)
    return known.iloc[positions(data.features, list(known.index))].tolist()
