"""k-means|| seeding: a few rounds draw many candidates, which are then reduced to k centres."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.engine.arrays import count_unequal, kernel_input
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import assign_to_nearest
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import ROW_WORK, copy_row, squared_distance
from kmbench.engine.seeds import random_index, uniform
from kmbench.methods.registry import register_seeding

_MAX_ITERATIONS = 30  # for clustering the candidates, which need not converge


@kernel
def _add_candidates(
    X: np.ndarray, rows: np.ndarray, min_distances: np.ndarray, nearest: np.ndarray
) -> None:
    """Add X[rows] to the candidates, and update each sample's nearest candidate.

    `nearest` (n) holds that candidate's row of X, and `min_distances` (n) the squared distance."""
    candidates = np.empty((len(rows), X.shape[1]))
    for j in range(len(rows)):
        copy_row(X, rows[j], candidates, j)
    labels = assign_to_nearest(X, candidates) if len(rows) > 1 else np.zeros(len(X), np.int32)
    for i in range(len(X)):
        squared = squared_distance(X, i, candidates, np.int64(labels[i]))
        if squared < min_distances[i]:
            min_distances[i], nearest[i] = squared, rows[labels[i]]
    checkpoint(X.size + len(X) * ROW_WORK)


@kernel
def _oversample(
    X: np.ndarray, stream: np.ndarray, k: int, per_round: float, rounds: int
) -> tuple[np.ndarray, int]:
    """Draw candidates. Return each sample's nearest candidate (n), and the distances evaluated.

    Further rounds are added until there are k distinct candidates."""
    n = len(X)
    min_distances, nearest = np.full(n, np.inf), np.zeros(n, np.int64)
    drawn = np.empty(n, np.int64)
    drawn[0], count = random_index(stream, n), 1
    distinct = distances = 0
    while True:
        if count:
            _add_candidates(X, drawn[:count], min_distances, nearest)
        distances += count * n
        for i in drawn[:count]:
            distinct += nearest[i] == i
        potential = min_distances.sum()
        if potential == 0 or (rounds <= 0 and distinct >= k):
            return nearest, distances
        rounds, count = rounds - 1, 0
        for i in range(n):
            if uniform(stream) * potential < per_round * min_distances[i]:
                drawn[count] = i
                count += 1


@kernel
def _recluster(
    points: np.ndarray, weights: np.ndarray, stream: np.ndarray, centres: np.ndarray
) -> int:
    """Fill centres (k x d) by k-means++ and Lloyd's algorithm on weighted points (m x d).

    Return the number of distances evaluated."""
    (m, d), k = points.shape, len(centres)
    min_distances, nearest = np.full(m, np.inf), np.zeros(m, np.int64)
    for j in range(k):
        cumulative = np.cumsum(weights * min_distances if j else weights)
        drawn = min(
            np.searchsorted(cumulative, uniform(stream) * cumulative[-1], side="right"), m - 1
        )
        copy_row(points, drawn, centres, j)
        _add_candidates(points, np.full(1, drawn), min_distances, nearest)
    labels = assign_to_nearest(points, centres)
    iterations, changed = 1, True
    while changed and iterations < _MAX_ITERATIONS:
        sums, sizes = np.zeros((k, d)), np.zeros(k)
        for i in range(m):
            sizes[labels[i]] += weights[i]
            for t in range(d):
                sums[labels[i], t] += weights[i] * points[i, t]
        for used in np.flatnonzero(sizes):
            for t in range(d):
                centres[used, t] = sums[used, t] / sizes[used]
        previous, labels = labels, assign_to_nearest(points, centres)
        iterations, changed = iterations + 1, count_unequal(labels, previous) > 0
    return iterations * m * k


@register_seeding(
    "kmeans-parallel",
    "k-means||, which samples many candidates in a few rounds and clusters them into k centres",
    source="Bahmani et al. 2012",
)
def kmeans_parallel(
    problem: Problem,
    k: int,
    streams: np.ndarray,
    oversampling: Annotated[float, Field(ge=0.1, le=100)] = 2.0,
    rounds: Annotated[int, Field(ge=1, le=100)] = 5,
) -> Starts:
    X = problem.coords
    centres, distances = np.empty((len(streams), k, X.shape[1])), np.empty(len(streams))
    for trial, stream in enumerate(streams):
        nearest, sampling_distances = _oversample(X, stream, k, oversampling * k, rounds)
        counts = np.bincount(nearest)
        rows = np.flatnonzero(counts)
        points, weights = kernel_input(X[rows]), counts[rows].astype(np.float64)
        distances[trial] = sampling_distances + _recluster(points, weights, stream, centres[trial])
    return Starts(centres, distances=distances)
