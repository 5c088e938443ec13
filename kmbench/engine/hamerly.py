"""The assignment step with Hamerly's bounds (one lower bound per sample), for few features.

A sample is active if its bounds do not prove that its label is unchanged. Active samples go to the
`screen` or, with very few features, to `direct`. Hot loops cast indices to unsigned integers, which
avoids numba's check for negative indices.
"""

import numpy as np

from kmbench.engine.arrays import ROUND_DOWN, ROUND_UP, round_up
from kmbench.engine.bounds import Assignment, Bounds
from kmbench.engine.direct import assign_rows
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.screen import (
    TILE,
    Results,
    Tile,
    fill_products,
    find_nearest,
    new_results,
    new_tile,
    screening_work,
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import SINGLES, lanes_not_less, load_first

# Samples are filtered in blocks. Each block is a task, so there should be several, but longer
# blocks have fewer partly filled tiles. The bounds of the longest block still fit in the cache.
_BLOCKS = 16
_MAX_BLOCK = 8192
_BITS = 64  # the width of a bit mask


@vectorised
def _active_rows(bounds: Bounds, labels: np.ndarray, start: int, rows: np.ndarray) -> int:
    """Loosen the bounds of the len(rows) samples from `start` on by the centres' drift.

    Fill `rows` with the indices of the active samples, and return their number.
    """
    stop = start + len(rows)
    upper, own = bounds.upper[start:stop], labels[start:stop]
    lower = bounds.lower[start // TILE :]
    drift = bounds.drift
    max_drift = np.float32(0)
    for j in range(len(drift)):
        max_drift = max(max_drift, drift[j])
    for i in range(len(rows)):
        upper[i] = (upper[i] + drift[np.uint32(own[i])]) * ROUND_UP
    for i in range(len(rows)):
        lower.flat[i] = (lower.flat[i] - max_drift) * ROUND_DOWN
    count = 0
    for first in range(0, len(rows), _BITS):
        active = 0  # a wide mask, because the exit of the loop over its bits is mispredicted
        for lane in range(0, _BITS, SINGLES):
            at, remaining = first + lane, len(rows) - first - lane
            active_lanes = lanes_not_less(
                load_first(upper, at, remaining), load_first(lower, at, remaining)
            )
            active |= active_lanes << lane
        if len(rows) - first < _BITS:
            active &= (1 << len(rows) - first) - 1
        while active:
            rows[np.uint64(count)] = start + first + trailing_zeros(active)
            active &= active - 1  # clears the lowest bit
            count += 1
    return count


@vectorised
def _screen_rows(assignment: Assignment, rows: np.ndarray, tile: Tile, results: Results) -> None:
    """Update the labels and bounds of these samples."""
    X, samples, centres, screen, labels, bounds = assignment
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
def _assign_block(assignment: Assignment, start: int, stop: int) -> int:
    """Update the labels and bounds of samples start to stop. Return the number of distances."""
    rows = empty(stop - start, np.int32)
    count = _active_rows(assignment.bounds, assignment.labels, start, rows)
    _screen_rows(assignment, rows[:count], new_tile(assignment.screen), new_results())
    return count * assignment.screen.k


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
    """Like `_assign_block`, for narrow data."""
    rows = empty(stop - start, np.int32)
    count = _active_rows(bounds, labels, start, rows)
    assign_rows(X, rows[:count], centres, rounded, (labels, bounds.upper, bounds.lower))
    return count * len(centres)


@deferred
def assign_narrow(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, bounds: Bounds, rounded: np.ndarray
) -> float:
    """Run the assignment step on narrow data. Return the number of distances evaluated."""
    work = screening_work(len(centres), X.shape[1])
    arguments = X, centres, rounded, labels, bounds
    return parallel_sum(_assign_narrow_block, arguments, len(X), _block_size(len(X), work), work)


@deferred
def assign_by_hamerly(assignment: Assignment, work: int) -> float:
    """Run the assignment step on packed samples. Return the number of distances evaluated.

    `work` is the work of screening one sample.
    """
    n = len(assignment.X)
    return parallel_sum(_assign_block, (assignment,), n, _block_size(n, work), work)
