"""The two samples of a cluster that are farthest apart.

The distance between two samples is at most the sum of their distances to the centre, which rules
out most pairs in low dimensions. In high dimensions it rules out none, so the screen bounds each
sample's largest distance instead.
"""

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.direct import MAX_SMALL_SAMPLES
from kmbench.engine.jit import deferred, inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.packing import ERROR, NORM, SCALE, origin_shape, pack_samples, packed_shape
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import TIE_FACTOR, squared_distance, take_rows
from kmbench.engine.screen import (
    TILE,
    Screen,
    Tile,
    fill_products,
    footer,
    new_screen,
    new_tile,
    score_of,
    screening_work,
    start_tile,
    upper_bounds,
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import SINGLES, broadcast, load, maximum, store

# A lower bound on the diameter is multiplied by this, so that the search finds its pair again.
_LOWER_BOUND_MARGIN = 1 - 1e-9
_TARGETS = 128  # the number of samples that act as the screen's centres at a time
# The screen processes every pair, about 16 times faster than float64. It is therefore slower if
# the radii leave a smaller fraction of the pairs than this.
_MIN_SCREENED_FRACTION = 1 / 16
_PROBES = 64  # the number of rows from which that fraction is estimated


@kernel(allocates=False)
def _update_tile(
    screen: Screen, tile: Tile, samples: np.ndarray, n: int, max_distances: np.ndarray, first: int
) -> None:
    """Raise the bounds of the tile at sample `first` (of n) to cover the screen's centres."""
    start_tile(tile, samples, first, n)
    fill_products(screen, tile, samples, TILE)
    for lane in range(0, TILE, SINGLES):
        scales, highest = footer(tile, SCALE, lane), broadcast(np.float32(-np.inf))
        for j in range(screen.k):
            score = score_of(load(tile.products, j * TILE + lane), scales, screen.packed, j)
            highest = maximum(score, highest)
        bound = upper_bounds(screen, footer(tile, NORM, lane), footer(tile, ERROR, lane), highest)
        store(max_distances, first + lane, maximum(bound, load(max_distances, first + lane)))


@kernel
def _update_block(
    screen: Screen, samples: np.ndarray, n: int, max_distances: np.ndarray, start: int, stop: int
) -> None:
    tile = new_tile(screen)
    for first in range(start, stop, TILE):
        _update_tile(screen, tile, samples, n, max_distances, first)


@deferred
def _screen_max_distances(X: np.ndarray, rows: np.ndarray, max_distances: np.ndarray) -> int:
    """Bound each row's distance to any later row, in max_distances (padded to whole tiles)."""
    n, d = len(rows), X.shape[1]
    samples, origin = empty(packed_shape(n, d), np.float32), empty(origin_shape(d), np.float64)
    points = take_rows(X, rows)
    pack_samples(points, origin, samples)
    for position in range(len(max_distances)):
        max_distances[position] = 0
    work = screening_work(_TARGETS, d)
    for first in range(0, n, _TARGETS):
        stop = min(first + _TARGETS, n)
        arguments = new_screen(points[first:stop], origin), samples, n, max_distances
        parallel_sum(_update_block, arguments, stop, round_up(task_size(work), TILE), work)
    return 0


@inline
def _diameter_lower_bound(X: np.ndarray, rows: np.ndarray, i: int) -> float:
    """Return slightly less than the largest squared distance from X[i] to these rows."""
    squared = 0.0
    for j in rows:
        squared = max(squared, squared_distance(X, j, X, i))
    return squared * _LOWER_BOUND_MARGIN


@inline
def _candidate_fraction(rows: np.ndarray, radii: np.ndarray, diameter: float) -> float:
    """Estimate the fraction of the pairs of rows whose radii add up to at least the diameter."""
    candidates = 0
    for probe in range(_PROBES):
        i = rows[probe * len(rows) // _PROBES]
        for j in rows:
            candidates += radii[i] + radii[j] >= diameter
    return candidates / (_PROBES * len(rows))


@kernel
def farthest_pair(X: np.ndarray, rows: np.ndarray, radii: np.ndarray) -> tuple[int, int]:
    """Return the first two of these rows of X that lie farthest apart. Overwrites `rows`.

    `radii` (n) holds each sample's distance to one point, such as the cluster's centre.
    """
    outermost = rows[0]
    for i in rows:
        if radii[i] > radii[outermost]:
            outermost = i
    squared = _diameter_lower_bound(X, rows, outermost)
    diameter = np.sqrt(squared)
    count = 0
    for i in rows:
        if radii[i] + radii[outermost] >= diameter:
            rows[count] = i
            count += 1
    rows = rows[:count]

    max_distances = empty(round_up(count, TILE), np.float32)
    screened = (
        count > MAX_SMALL_SAMPLES
        and _candidate_fraction(rows, radii, diameter) > _MIN_SCREENED_FRACTION
    )
    if screened:
        _screen_max_distances(X, rows, max_distances)
        farthest = 0
        for position in range(count):
            farthest = position if max_distances[position] > max_distances[farthest] else farthest
        squared = max(squared, _diameter_lower_bound(X, rows, rows[farthest]))
        diameter = np.sqrt(squared)

    a = b = outermost
    for position in range(count):
        if screened and max_distances[position] < diameter:
            continue
        checkpoint(count * X.shape[1])
        i = rows[position]
        for j in rows[position + 1 :]:
            if (
                radii[i] + radii[j] >= diameter
                and squared < squared_distance(X, i, X, j) * TIE_FACTOR
            ):
                a, b = i, j
                squared = squared_distance(X, i, X, j)
                diameter = np.sqrt(squared)
    return a, b
