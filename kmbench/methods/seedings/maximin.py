"""Maximin seeding, also called farthest-first traversal."""

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.rows import CLEARLY_LESS, ROW_WORK
from kmbench.engine.seeds import random_index
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, least_lane, load, maximum, minimum, store
from kmbench.engine.tiles import as_tiles, tile_distances
from kmbench.methods.registry import register_seeding

# With many features, fetching the samples costs the most. So some trials take turns on each block
# of them while it is in the processor's cache.
_TRIALS_AT_ONCE = 16
_BLOCK_VALUES = 2**14
_SCAN_WORK = 4  # for each value, as `checkpoint` counts it


@inline
def _update_blocks(
    X: np.ndarray,
    tiles: np.ndarray,
    latest: np.ndarray,
    to_nearest: np.ndarray,
    peaks: np.ndarray,
    size: int,
    start: int,
    stop: int,
) -> None:
    """Bring blocks of `size` tiles up to date with each trial's centre X[latest[trial]].

    Fill their columns of peaks (trials x blocks) with the greatest squared distance in each."""
    for block in range(start, stop):
        for trial in range(len(latest)):
            peak = broadcast(0.0)
            for tile in range(block * size, min(block * size + size, len(tiles))):
                at = trial * to_nearest.shape[1] + tile * DOUBLES
                least = minimum(tile_distances(tiles, tile, X, latest[trial]), load(to_nearest, at))
                store(to_nearest, at, least)
                peak = maximum(least, peak)
            peaks[trial, block] = -least_lane(broadcast(0.0) - peak)


@inline
def _farthest(to_nearest: np.ndarray, peaks: np.ndarray, samples_each: int) -> int:
    """Return the first of the farthest samples (n), from the peaks of their blocks."""
    highest = 0.0
    for peak in peaks:
        highest = max(highest, peak)
    block = 0
    while peaks[block] < highest * CLEARLY_LESS:
        block += 1
    i = block * samples_each
    while to_nearest[i] < highest * CLEARLY_LESS:
        i += 1
    return i


@kernel
def _choose_rows(X: np.ndarray, tiles: np.ndarray, streams: np.ndarray, k: int) -> np.ndarray:
    """Return the samples chosen (k x trials)."""
    trials = len(streams)
    size = 1 + _BLOCK_VALUES // ((X.shape[1] + ROW_WORK) * DOUBLES)
    blocks = (len(tiles) + size - 1) // size
    rows, peaks = empty((k, trials), np.int64), empty((trials, blocks), np.float64)
    to_nearest = empty((trials, len(tiles) * DOUBLES), np.float64)
    for trial in range(trials):
        rows[0, trial] = random_index(streams[trial], len(X))
        for i in range(to_nearest.shape[1]):
            to_nearest[trial, i] = np.inf
    work = _SCAN_WORK * trials * size * tiles[0].size
    for j in range(1, k):
        arguments = X, tiles, rows[j - 1], to_nearest, peaks, size
        parallel_sum(_update_blocks, arguments, blocks, task_size(work), work)
        for trial in range(trials):
            rows[j, trial] = _farthest(to_nearest[trial], peaks[trial], size * DOUBLES)
    return rows


@register_seeding(
    "maximin",
    "A random sample, and then each time the sample farthest from those before",
    source="Gonzalez 1985",
)
def maximin(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    X = problem.coords
    tiles = as_tiles(X)
    size = min(_TRIALS_AT_ONCE, 1 + X.shape[1] // 4)  # or the distances would outweigh the samples
    groups = np.split(streams, range(size, len(streams), size))
    rows = np.concatenate([_choose_rows(X, tiles, group, k).T for group in groups])
    return Starts(X[rows], distances=(k - 1) * problem.n)
