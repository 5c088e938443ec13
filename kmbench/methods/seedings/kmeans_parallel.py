"""The seeding k-means||: a few rounds draw many candidates, which are then clustered into k."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.engine.arrays import kernel_input
from kmbench.engine.jit import inline, kernel
from kmbench.engine.rows import copy_row
from kmbench.engine.seeds import random_index, uniform
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, if_less, load, store
from kmbench.engine.tiles import as_tiles, tile_distances
from kmbench.methods.registry import register_seeding

_MAX_PASSES = 30  # of Lloyd's iteration on the candidates, which only polishes a start


@inline
def _assign_tiles(
    tiles: np.ndarray,
    centres: np.ndarray,
    rows: np.ndarray,
    least: np.ndarray,
    nearest: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for tile in range(start, stop):
        old, row = load(least, tile * DOUBLES), load(nearest, tile * DOUBLES)
        for j in rows:
            new = tile_distances(tiles, tile, centres, j)
            row = if_less(new, old, broadcast(np.float64(j)), row)
            old = if_less(new, old, new, old)
        store(least, tile * DOUBLES, old)
        store(nearest, tile * DOUBLES, row)


@kernel(allocates=False)
def _assign(
    tiles: np.ndarray, centres: np.ndarray, rows: np.ndarray, least: np.ndarray, nearest: np.ndarray
) -> None:
    """Update each sample's least squared distance, and its nearest row, with these centres' rows.

    `least` and `nearest` are float64, with a place for each lane of the tiles."""
    work = 2 * len(rows) * tiles[0].size
    parallel_sum(
        _assign_tiles, (tiles, centres, rows, least, nearest), len(tiles), task_size(work), work
    )


@kernel
def _oversample(
    X: np.ndarray, tiles: np.ndarray, stream: np.ndarray, k: int, per_round: float, rounds: int
) -> tuple[np.ndarray, int]:
    """Return each sample's weight (n), which for a candidate is the number of samples nearest to
    it and otherwise 0, and the distances evaluated. Rounds go on until k candidates differ."""
    n = len(X)
    least, nearest = np.full(len(tiles) * DOUBLES, np.inf), np.zeros(len(tiles) * DOUBLES)
    drawn = np.empty(n, np.int64)
    drawn[0], count = random_index(stream, n), 1
    distinct = distances = 0
    while True:
        _assign(tiles, X, drawn[:count], least, nearest)
        distances += count * n
        for i in drawn[:count]:
            distinct += nearest[i] == i
        potential = least[:n].sum()
        if potential == 0 or (rounds <= 0 and distinct >= k):
            break
        rounds, count = rounds - 1, 0
        for i in range(n):
            if uniform(stream) * potential < per_round * least[i]:
                drawn[count] = i
                count += 1
    weights = np.zeros(n)
    for i in range(n):
        weights[int(nearest[i])] += 1
    return weights, distances


@kernel
def _recluster(
    points: np.ndarray,
    tiles: np.ndarray,
    weights: np.ndarray,
    stream: np.ndarray,
    centres: np.ndarray,
) -> int:
    """Fill centres (k x d) by k-means++ and Lloyd's iteration on weighted points (m x d).

    Return the distances evaluated."""
    (m, d), k = points.shape, len(centres)
    least, nearest = np.full(len(tiles) * DOUBLES, np.inf), np.zeros(len(tiles) * DOUBLES)
    rows = np.arange(k)
    for j in range(k):
        odds = np.cumsum(weights * least[:m] if j else weights)
        drawn = np.searchsorted(odds, uniform(stream) * odds[-1], side="right")
        copy_row(points, min(drawn, m - 1), centres, j)
        _assign(tiles, centres, rows[j : j + 1], least, nearest)
    passes, changed = 1, True
    while changed and passes < _MAX_PASSES:
        sums, sizes = np.zeros((k, d)), np.zeros(k)
        for i in range(m):
            sizes[int(nearest[i])] += weights[i]
            for t in range(d):
                sums[int(nearest[i]), t] += weights[i] * points[i, t]
        for used in np.flatnonzero(sizes):
            for t in range(d):
                centres[used, t] = sums[used, t] / sizes[used]
        before = nearest.copy()
        least.fill(np.inf)
        _assign(tiles, centres, rows, least, nearest)
        passes, changed = passes + 1, (nearest != before).any()
    return passes * m * k


@register_seeding(
    "kmeans-parallel",
    "k-means||: rounds of D^2 sampling draw many candidates, which k-means++ then clusters",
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
    tiles = as_tiles(X)
    centres, distances = np.empty((len(streams), k, X.shape[1])), np.empty(len(streams))
    for trial, stream in enumerate(streams):
        weights, drawing = _oversample(X, tiles, stream, k, oversampling * k, rounds)
        chosen = np.flatnonzero(weights > 0)
        points = kernel_input(X[chosen])
        clustering = _recluster(points, as_tiles(points), weights[chosen], stream, centres[trial])
        distances[trial] = drawing + clustering
    return Starts(centres, distances=distances)
