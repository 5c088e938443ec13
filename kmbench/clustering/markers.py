"""Markers: the features that distinguish each cluster from the other samples."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, csr_array

from kmbench.core.dataset import Dataset
from kmbench.data.expression import or_one
from kmbench.data.fitted import BatchCentring, ExpressionNormaliser, positions
from kmbench.data.recipes import Preprocessed
from kmbench.io.infer import vocabulary
from kmbench.numerics.matrices import feature_deviations, is_sparse, to_dense

PSEUDOCOUNT = 1.0  # fold changes are conventionally those of log2(x + 1)
MIN_SAMPLES_PER_CLUSTER = 100  # added to the random pool, which could miss a small cluster
MAX_HEAT_MAP_MARKERS = 50
# A marker is shown if its effect reaches this many standard deviations, and this fraction of the
# cluster's strongest effect.
MIN_EFFECT, MIN_RELATIVE_EFFECT = 0.2, 0.5
_RANKING_BLOCK_SIZE = 200_000  # values, so that a block fits in the processor's cache


@dataclass(frozen=True)
class MarkerData:
    """All the features of the samples that markers are measured on, on a normalised scale."""

    rows: np.ndarray  # the indices of these samples among the clustered ones
    data: Dataset
    scale: str  # in words
    is_log: bool


def marker_data(preprocessed: Preprocessed, labels: np.ndarray) -> MarkerData:
    """Return the normalised values of the clustered samples, or of a subset if there are many."""
    values = _normalised(preprocessed, labels)
    if not (batches := preprocessed.fitted_step(BatchCentring)):
        return values
    if is_sparse(values.data.X):  # centring would make the matrix dense
        return replace(values, scale=f"{values.scale}, without batch correction")
    centred = BatchCentring.fit(values.data, batches.column)(values.data)
    return replace(values, data=centred, scale=f"{values.scale}, centred within batches")


def _normalised(preprocessed: Preprocessed, labels: np.ndarray) -> MarkerData:
    in_pool = np.zeros(len(labels), bool)
    in_pool[preprocessed.pool] = True
    is_among_first = pd.Series(labels).groupby(labels).cumcount() < MIN_SAMPLES_PER_CLUSTER
    rows = np.flatnonzero((in_pool | is_among_first) & (labels >= 0))
    data = preprocessed.complete.take(rows).as_float64()
    normaliser = preprocessed.fitted_step(ExpressionNormaliser)
    if normaliser and normaliser.scale.is_linear:
        scale = replace(normaliser.scale, offset=min(normaliser.offset, PSEUDOCOUNT))
        formula = f"log2({'x' if scale.offset == 1 else f'x / {scale.offset:.3g}'} + 1)"
        logs = replace(data, X=scale.logs(data.X))
        description = f"the scale {formula}, after normalising each sample to the median total"
        return MarkerData(rows, logs, description, is_log=True)
    if any(step.name == "log2" for step in preprocessed.first_steps):
        return MarkerData(rows, data, "the log2 scale", is_log=True)
    is_log = bool(normaliser and normaliser.kind != "standardised")
    return MarkerData(rows, data, "the scale of the input data", is_log)


def find_markers(values: MarkerData, labels: np.ndarray) -> pd.DataFrame:
    """Return a row for each cluster and feature, with each cluster's strongest markers first.

    The index is the feature's column in `values`. `effect` is the difference of the means, in
    standard deviations of the feature. There are no p-values, because the clusters were chosen to
    make these differences large."""
    X, (n, d), sizes = values.data.X, values.data.X.shape, np.bincount(labels)[:, None]
    sums = to_dense(csr_array((np.ones(n), (labels, np.arange(n)))) @ X)
    by_feature, width = (
        X.tocsc() if is_sparse(X) else X,
        _RANKING_BLOCK_SIZE * d // (X.size + 1) + 1,
    )
    ranks, deviations = np.empty(sums.shape), np.empty(d)
    for block in (slice(start, start + width) for start in range(0, d, width)):
        ranks[:, block] = _rank_sums(csc_array(by_feature[:, block]), labels)
        deviations[block] = feature_deviations(by_feature[:, block])
    with np.errstate(invalid="ignore"):  # a single cluster has no other samples to compare with
        means, elsewhere = sums / sizes, (sums.sum(axis=0) - sums) / (n - sizes)
        auc = (ranks - sizes * (sizes + 1) / 2) / (sizes * (n - sizes))
    varies = deviations > 1e-14 * abs(means).max(axis=0)  # by more than rounding error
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


def leading_markers(markers: pd.DataFrame, prefer_high: bool) -> pd.DataFrame:
    """Return the rows of `markers` that are worth showing, in either direction, the best first.

    In expression data, the up-regulated genes among them identify a cluster best."""
    strengths = markers["effect"].abs()
    limits = MIN_RELATIVE_EFFECT * strengths.groupby(markers["cluster"].to_numpy()).transform("max")
    leading = markers[strengths.to_numpy() >= limits.clip(MIN_EFFECT).to_numpy()]
    return leading.iloc[np.argsort(prefer_high & (leading["effect"].to_numpy() < 0), kind="stable")]


def heat_map_markers(markers: pd.DataFrame, prefer_high: bool) -> pd.Series:
    """Return the names of the features that mark each cluster, indexed like `markers`.

    The clusters take turns to contribute their next strongest marker."""
    leading = leading_markers(markers, prefer_high)
    ranks = leading.groupby("cluster").cumcount()
    interleaved = leading.iloc[np.lexsort((leading["effect"] < 0, ranks))]
    shown = interleaved[~interleaved.index.duplicated()].head(MAX_HEAT_MAP_MARKERS)
    shown = shown.sort_values("cluster", kind="stable")
    return shown["symbol"].where(shown["symbol"] != "", shown["feature"])


def _rank_sums(X: csc_array, labels: np.ndarray) -> np.ndarray:
    """Return each cluster's rank sum in each feature (clusters x features). Ranks start at 1.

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
    annotations = data.feature_annotations
    columns = (
        []
        if annotations is None
        else [name for name in annotations if vocabulary.symbol(str(name))]
    )
    if annotations is None or not columns:
        return [""] * len(data.features)
    known = annotations[columns[0]].fillna("").astype(str)
    if not set(data.features) <= set(known.index):  # as after onehot
        return [""] * len(data.features)
    return known.iloc[positions(data.features, list(known.index))].tolist()
