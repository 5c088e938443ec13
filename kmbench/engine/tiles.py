"""Float64 distances from a vector's worth of samples at a time, which suits few features.

A tile (d x DOUBLES) holds successive samples side by side, one in each lane. A sample's distance
is summed feature by feature, so the width of the CPU's vectors does not change it."""

from typing import Any

import numpy as np

from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    if_less,
    load,
    load_broadcast,
    load_first,
    multiply_add,
    store,
    sum_lanes,
)

_COPY_WORK = 6  # per value, in the units of `checkpoint`


@inline
def _fill_tile(X: np.ndarray, first: int, tiles: np.ndarray, tile: int) -> None:
    """Fill tiles[tile] with the samples from X[first] on. The last sample pads the last tile."""
    for lane in range(DOUBLES):
        i = min(first + lane, len(X) - 1)
        for t in range(X.shape[1]):
            tiles[tile, t, lane] = X[i, t]


@inline
def _fill_tiles(X: np.ndarray, tiles: np.ndarray, start: int, stop: int) -> None:
    for tile in range(start, stop):
        _fill_tile(X, tile * DOUBLES, tiles, tile)


@kernel
def as_tiles(X: np.ndarray) -> np.ndarray:
    """Return X (n x d) as tiles (tiles x d x DOUBLES), which is faster for few features.

    A tile holds consecutive samples, one in each lane. A sample's distance is summed feature by
    feature, so it does not depend on the width of the CPU's vectors.
    """
    tiles = empty(((len(X) + DOUBLES - 1) // DOUBLES, X.shape[1], DOUBLES), np.float64)
    work = _COPY_WORK * DOUBLES * X.shape[1]
    parallel_sum(_fill_tiles, (X, tiles), len(tiles), task_size(work), work)
    return tiles


@inline
def _add_square(total: Any, tiles: np.ndarray, vector: int, centres: np.ndarray, at: int) -> Any:
    step = load(tiles, vector * DOUBLES) - load_broadcast(centres, at)
    return multiply_add(step, step, total)


@inline
def tile_distances(tiles: np.ndarray, tile: int, centres: np.ndarray, j: int) -> Any:
    """Return a vector of the squared distances from a tile's samples to row j of the centres."""
    d = tiles.shape[1]
    total = broadcast(0.0)
    unrolled = d - d % 4
    if unrolled:  # four accumulators hide the latency of the additions
        second = third = fourth = total
        for t in range(0, unrolled, 4):
            total = _add_square(total, tiles, tile * d + t, centres, j * d + t)
            second = _add_square(second, tiles, tile * d + t + 1, centres, j * d + t + 1)
            third = _add_square(third, tiles, tile * d + t + 2, centres, j * d + t + 2)
            fourth = _add_square(fourth, tiles, tile * d + t + 3, centres, j * d + t + 3)
        total = (total + second) + (third + fourth)
    for t in range(unrolled, d):
        total = _add_square(total, tiles, tile * d + t, centres, j * d + t)
    return total


@kernel
def potentials(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the SSE of X (n x d) to the nearest of each trial's centres (trials x k x d)."""
    trials, k, d = centres.shape
    sums = empty(trials, np.float64)
    tiles = empty((1, d, DOUBLES), np.float64)
    minima = empty(DOUBLES, np.float64)
    for trial in range(trials):
        sums[trial] = 0
    for first in range(0, len(X), DOUBLES):
        _fill_tile(X, first, tiles, 0)
        for trial in range(trials):
            nearest = broadcast(np.inf)
            for j in range(trial * k, (trial + 1) * k):
                squared = tile_distances(tiles, 0, centres, j)
                nearest = if_less(squared, nearest, squared, nearest)
            store(minima, 0, nearest)
            sums[trial] += sum_lanes(load_first(minima, 0, len(X) - first))
    return sums
