"""The two samples of a cluster that lie farthest apart.

Two samples are no farther apart than the sum of their radii, which rules out most pairs in few
dimensions. In many it rules out none, and the screen bounds how far each sample reaches instead.
"""

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.direct import MAX_SAMPLES
from kmbench.engine.jit import deferred, inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.packing import NORM, SCALE, SLACK, origin_shape, pack_samples, packed_shape
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import CLEARLY_LESS, squared_distance, take_rows
from kmbench.engine.screen import upper_bounds
from kmbench.engine.screen_scores import (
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
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import SINGLES, broadcast, load, maximum, store

# A guess at the diameter is cut by this, so that the search meets that very pair again.
_BELOW_GUESS = 1 - 1e-9
_TARGETS = 128  # samples that stand as the screen's centres at one time


@kernel(allocates=False)
def _extend_reaches(
    screen: Screen, tile: Tile, samples: np.ndarray, n: int, reaches: np.ndarray, first: int
) -> None:
    """Raise the reaches of the tile from sample `first` on, of n, to cover the screen's centres."""
    start_tile(tile, samples, first, n)
    fill_products(screen, tile, samples, TILE)
    for lane in range(0, TILE, SINGLES):
        scales, highest = footer(tile, SCALE, lane), broadcast(np.float32(-np.inf))
        for j in range(screen.k):
            score = score_of(load(tile.products, j * TILE + lane), scales, screen.packed, j)
            highest = maximum(score, highest)
        reach = upper_bounds(screen, footer(tile, NORM, lane), footer(tile, SLACK, lane), highest)
        store(reaches, first + lane, maximum(reach, load(reaches, first + lane)))


@kernel
def _extend_block(
    screen: Screen, samples: np.ndarray, n: int, reaches: np.ndarray, start: int, stop: int
) -> None:
    tile = new_tile(screen)
    for first in range(start, stop, TILE):
        _extend_reaches(screen, tile, samples, n, reaches, first)


@deferred
def _screen_reaches(X: np.ndarray, rows: np.ndarray, reaches: np.ndarray) -> int:
    """Fill reaches (rows, padded to tiles) with a bound on each row's distance to any later one."""
    n, d = len(rows), X.shape[1]
    samples, origin = empty(packed_shape(n, d), np.float32), empty(origin_shape(d), np.float64)
    points = take_rows(X, rows)
    pack_samples(points, origin, samples)
    for place in range(len(reaches)):
        reaches[place] = 0
    work = screening_work(_TARGETS, d)
    for first in range(0, n, _TARGETS):
        stop = min(first + _TARGETS, n)
        arguments = new_screen(points[first:stop], origin), samples, n, reaches
        parallel_sum(_extend_block, arguments, stop, round_up(task_size(work), TILE), work)
    return 0


@inline
def _guess(X: np.ndarray, rows: np.ndarray, i: int) -> float:
    """Return just under the greatest squared distance from X[i] to these rows."""
    squared = 0.0
    for j in rows:
        squared = max(squared, squared_distance(X, j, X, i))
    return squared * _BELOW_GUESS


@kernel
def farthest_pair(X: np.ndarray, rows: np.ndarray, radii: np.ndarray) -> tuple[int, int]:
    """Return the first two of these rows of X that lie farthest apart. Overwrites `rows`.

    `radii` (n) has each sample's distance to one point, such as the cluster's centre."""
    outermost = rows[0]
    for i in rows:
        if radii[i] > radii[outermost]:
            outermost = i
    squared = _guess(X, rows, outermost)
    diameter = np.sqrt(squared)
    count = 0
    for i in rows:
        if radii[i] + radii[outermost] >= diameter:
            rows[count] = i
            count += 1
    rows = rows[:count]

    reaches = empty(round_up(count, TILE), np.float32)
    screened = count > MAX_SAMPLES
    if screened:
        _screen_reaches(X, rows, reaches)
        farthest = 0
        for place in range(count):
            farthest = place if reaches[place] > reaches[farthest] else farthest
        squared = max(squared, _guess(X, rows, rows[farthest]))
        diameter = np.sqrt(squared)

    a = b = outermost
    for place in range(count):
        if screened and reaches[place] < diameter:
            continue
        checkpoint(count * X.shape[1])
        i = rows[place]
        for j in rows[place + 1 :]:
            if (
                radii[i] + radii[j] >= diameter
                and squared < squared_distance(X, i, X, j) * CLEARLY_LESS
            ):
                a, b = i, j
                squared = squared_distance(X, i, X, j)
                diameter = np.sqrt(squared)
    return a, b
