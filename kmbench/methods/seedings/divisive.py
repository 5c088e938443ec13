"""Var-Part and PCA-Part: split the cluster of largest SSE at its mean, until there are k."""

import heapq
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.engine.jit import kernel
from kmbench.methods.registry import register_seeding


class _Cluster(NamedTuple):
    rows: np.ndarray  # m
    # d: the mean less the first sample. Taken off in two steps, it leaves a constant feature at 0.
    offset: np.ndarray
    squares: np.ndarray  # d: each feature's part of the SSE


_Score = Callable[[np.ndarray, _Cluster], np.ndarray]  # places its samples along a split's axis


@kernel(allocates=False)
def _describe(X: np.ndarray, rows: np.ndarray, offset: np.ndarray, squares: np.ndarray) -> None:
    """Fill offset (d) and squares (d), which start at zero, for the cluster of these rows (m)."""
    for i in rows:
        for t in range(X.shape[1]):
            step = X[i, t] - X[rows[0], t]
            offset[t] += step
            squares[t] += step * step
    for t in range(X.shape[1]):
        offset[t] /= len(rows)
        squares[t] -= len(rows) * offset[t] ** 2


@kernel(allocates=False)
def _divide(rows: np.ndarray, scores: np.ndarray, low: np.ndarray, high: np.ndarray) -> int:
    """Copy the rows (m) with a positive score to high (m), and the others to low (m).

    Return the number of those."""
    count = 0
    for place in range(len(rows)):  # it writes to both, since a branch would be mispredicted
        low[count] = high[place - count] = rows[place]
        count += scores[place] <= 0
    return count


def _cluster(X: np.ndarray, rows: np.ndarray) -> _Cluster:
    cluster = _Cluster(rows, np.zeros(X.shape[1]), np.zeros(X.shape[1]))
    _describe(X, *cluster)
    return cluster


def _split(X: np.ndarray, k: int, trials: int, score: _Score) -> Starts:
    """Return the partition that k - 1 splits leave."""
    # By falling SSE and then by first row, which no two clusters share.
    heap = [(0.0, 0, _cluster(X, np.arange(len(X))))]
    distances = len(X)
    while len(heap) < k:
        *_, cluster = heapq.heappop(heap)
        low, high = np.empty((2, len(cluster.rows)), np.int64)
        count = _divide(cluster.rows, score(X, cluster), low, high)
        for rows in low[:count], high[: len(high) - count]:
            half = _cluster(X, rows)
            heapq.heappush(heap, (-sum(half.squares.tolist()), rows[0], half))
        distances += len(cluster.rows)
    labels = np.empty(len(X), np.int32)
    for label, (*_, cluster) in enumerate(sorted(heap, key=lambda entry: entry[1])):
        labels[cluster.rows] = label
    return Starts(labels=np.tile(labels, (trials, 1)), distances=distances)


def _along_widest_feature(X: np.ndarray, cluster: _Cluster) -> np.ndarray:
    widest = cluster.squares.argmax()
    values = X[cluster.rows, widest]
    return values - values[0] - cluster.offset[widest]


def _along_first_component(X: np.ndarray, cluster: _Cluster) -> np.ndarray:
    centred = X.take(cluster.rows, axis=0)
    centred -= X[cluster.rows[0]]
    centred -= cluster.offset
    if len(centred) < len(cluster.squares):  # the smaller table gives the same scores
        scores = _leading_eigenvector(centred @ centred.T)
    else:
        scores = centred @ _leading_eigenvector(centred.T @ centred)
    return scores if scores[0] <= 0 else -scores  # an eigenvector's sign is arbitrary


def _leading_eigenvector(matrix: np.ndarray) -> np.ndarray:
    return lapack.dsyevr(matrix, range="I", il=len(matrix), iu=len(matrix))[1][:, 0]


@register_seeding(
    "var-part",
    "Splits the cluster of largest SSE along its feature of most variance",
    source="Su and Dy 2007",
    deterministic=True,
    all_features=True,
)
def var_part(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    return _split(problem.unreduced, k, len(streams), _along_widest_feature)


@register_seeding(
    "pca-part",
    "Splits the cluster of largest SSE along its first principal component",
    source="Su and Dy 2007",
    deterministic=True,
)
def pca_part(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    return _split(problem.coords, k, len(streams), _along_first_component)
