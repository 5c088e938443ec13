"""The assignment step with one lower bound for each sample (Hamerly's), which suits few features.

The samples that it leaves in doubt go to the `screen` or, with very few features, to `direct`.
Indices are cast to unsigned in hot loops, which spares numba's check for negative ones.
"""

import numpy as np

from kmbench.engine.arrays import ROUND_DOWN, ROUND_UP, round_up
from kmbench.engine.bounds import Bounds, Pass
from kmbench.engine.direct import assign_rows
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.screen import Results, find_nearest, new_results
from kmbench.engine.screen_scores import TILE, Tile, fill_products, new_tile, screening_work
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import SINGLES, lanes_not_less, load_first

# Samples are sieved in blocks. Each is a task, so there should be several; but the longer one is,
# the fewer of its tiles are part empty. The bounds of the longest still stay in the cache.
_BLOCKS = 16
_MAX_BLOCK = 8192
_BITS = 64  # of an integer


@vectorised
def _doubtful_rows(bounds: Bounds, labels: np.ndarray, start: int, rows: np.ndarray) -> int:
    """Widen the bounds of the len(rows) samples from `start` on by the centres' drift.

    Fill rows with the samples that are then in doubt, and return their number."""
    stop = start + len(rows)
    upper, own = bounds.upper[start:stop], labels[start:stop]
    lower = bounds.lower[start // TILE :]
    drift = bounds.drift
    most_drift = np.float32(0)
    for j in range(len(drift)):
        most_drift = max(most_drift, drift[j])
    for i in range(len(rows)):
        upper[i] = (upper[i] + drift[np.uint32(own[i])]) * ROUND_UP
    for i in range(len(rows)):
        lower.flat[i] = (lower.flat[i] - most_drift) * ROUND_DOWN
    count = 0
    for first in range(0, len(rows), _BITS):
        doubtful = 0  # so many bits at once, since the end of their loop is often mispredicted
        for lane in range(0, _BITS, SINGLES):
            at, left = first + lane, len(rows) - first - lane
            open_lanes = lanes_not_less(load_first(upper, at, left), load_first(lower, at, left))
            doubtful |= open_lanes << lane
        if len(rows) - first < _BITS:
            doubtful &= (1 << len(rows) - first) - 1
        while doubtful:
            rows[np.uint64(count)] = start + first + trailing_zeros(doubtful)
            doubtful &= doubtful - 1  # clears the lowest bit
            count += 1
    return count


@vectorised
def _screen_rows(job: Pass, rows: np.ndarray, tile: Tile, results: Results) -> None:
    """Give these samples new labels and bounds."""
    X, samples, centres, screen, labels, bounds = job
    for first in range(0, len(rows), TILE):
        for lane in range(2 * TILE):  # the last row fills any spare lanes
            tile.starts[lane] = rows[np.uint64(min(first + lane, len(rows) - 1))] * samples.shape[1]
        count = min(len(rows) - first, TILE)
        fill_products(screen, tile, samples, round_up(count, 2 * SINGLES))
        find_nearest(X, centres, screen, tile, (1 << count) - 1, results)
        for lane in range(count):
            i = np.uint32(rows[np.uint64(first + lane)])
            labels[i] = results.nearest[lane]
            bounds.upper[i], bounds.lower.flat[i] = results.upper[lane], results.lower[lane]


@kernel
def _assign_block(job: Pass, start: int, stop: int) -> int:
    """Give new labels and bounds to samples start to stop. Return the distances evaluated."""
    rows = empty(stop - start, np.int32)
    count = _doubtful_rows(job.bounds, job.labels, start, rows)
    _screen_rows(job, rows[:count], new_tile(job.screen), new_results())
    return count * job.screen.k


@inline
def _block_size(n: int, work: int) -> int:
    return round_up(min(max(n // _BLOCKS + 1, task_size(work)), _MAX_BLOCK), TILE)


@kernel
def _assign_narrow_block(
    X: np.ndarray,
    centres: np.ndarray,
    rounded: np.ndarray,
    labels: np.ndarray,
    bounds: Bounds,
    start: int,
    stop: int,
) -> int:
    """Do `_assign_block` for narrow data."""
    rows = empty(stop - start, np.int32)
    count = _doubtful_rows(bounds, labels, start, rows)
    assign_rows(X, rows[:count], centres, rounded, (labels, bounds.upper, bounds.lower))
    return count * len(centres)


@deferred
def assign_narrow(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, bounds: Bounds, rounded: np.ndarray
) -> float:
    """Do `assign_within_bounds` for narrow data."""
    work = screening_work(len(centres), X.shape[1])
    arguments = X, centres, rounded, labels, bounds
    return parallel_sum(_assign_narrow_block, arguments, len(X), _block_size(len(X), work), work)


@deferred
def assign_by_hamerly(job: Pass, work: int) -> float:
    """Make the pass with one lower bound for each sample. `work` is that of screening one."""
    return parallel_sum(_assign_block, (job,), len(job.X), _block_size(len(job.X), work), work)
