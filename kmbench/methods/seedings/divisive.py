"""Var-Part and PCA-Part: split the cluster of largest SSE at its mean, k - 1 times."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.methods.registry import register_seeding


class _Cluster(NamedTuple):
    """A cluster of m samples."""

    rows: np.ndarray  # m: the indices of the samples
    # d: the mean minus the first sample. Subtracting the two separately leaves a constant feature
    # at exactly 0.
    offset: np.ndarray
    feature_sse: np.ndarray  # d: each feature's contribution to the SSE


# Returns the signed position (m) of a cluster's samples along the axis of its split.
_Score = Callable[[np.ndarray, _Cluster], np.ndarray]


def _cluster(X: np.ndarray, rows: np.ndarray) -> _Cluster:
    """Return the cluster of these rows of X."""
    shifted = X.take(rows, axis=0) - X[rows[0]]
    offset = np.einsum("ij->j", shifted) / len(rows)
    return _Cluster(rows, offset, np.einsum("ij,ij->j", shifted, shifted) - len(rows) * offset**2)


def _split(X: np.ndarray, k: int, trials: int, score: _Score) -> Starts:
    """Return the partition after k - 1 splits, repeated for each trial."""
    # The heap is ordered by decreasing SSE, and then by first row, which is unique.
    heap = [(0.0, 0, _cluster(X, np.arange(len(X))))]
    distances = len(X)
    while len(heap) < k:
        *_, cluster = heapq.heappop(heap)
        below = score(X, cluster) <= 0
        for rows in cluster.rows.compress(below), cluster.rows.compress(~below):
            half = _cluster(X, rows)
            heapq.heappush(heap, (-sum(half.feature_sse.tolist()), rows[0], half))
        distances += len(cluster.rows)
    labels = np.empty(len(X), np.int32)
    for label, (*_, cluster) in enumerate(sorted(heap, key=lambda entry: entry[1])):
        labels[cluster.rows] = label
    return Starts(labels=np.tile(labels, (trials, 1)), distances=distances)


def _along_max_variance_feature(X: np.ndarray, cluster: _Cluster) -> np.ndarray:
    feature = cluster.feature_sse.argmax()
    values = X[cluster.rows, feature]
    return values - values[0] - cluster.offset[feature]


def _along_first_component(X: np.ndarray, cluster: _Cluster) -> np.ndarray:
    centred = X.take(cluster.rows, axis=0)
    centred -= X[cluster.rows[0]]
    centred -= cluster.offset
    n_samples, n_features = centred.shape
    if n_samples < n_features:  # the Gram matrix is smaller, and gives the same signs
        scores = _leading_eigenvector(centred @ centred.T)
    else:
        scores = centred @ _leading_eigenvector(centred.T @ centred)
    return scores if scores[0] <= 0 else -scores  # an eigenvector's sign is arbitrary


def _leading_eigenvector(matrix: np.ndarray) -> np.ndarray:
    return lapack.dsyevr(matrix, range="I", il=len(matrix), iu=len(matrix))[1][:, 0]


@register_seeding(
    "var-part",
    "Repeatedly splits the cluster of largest SSE along its highest-variance feature",
    source="Su and Dy 2007",
    deterministic=True,
    all_features=True,
)
def var_part(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    return _split(problem.unreduced, k, len(streams), _along_max_variance_feature)


@register_seeding(
    "pca-part",
    "Repeatedly splits the cluster of largest SSE along its first principal component",
    source="Su and Dy 2007",
    deterministic=True,
)
def pca_part(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    return _split(problem.coords, k, len(streams), _along_first_component)
