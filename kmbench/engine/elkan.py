"""The assignment step with Elkan's bounds (one lower bound per centre), for many features.

In high dimensions, distances are so similar that a single lower bound rules out few samples, but
each sample has only a few candidate centres. Only the dot products of those pairs are computed and
passed to the `screen`, one tile at a time.

`lower` (k x TILE) holds the bounds of one tile, and a sample's bound for its own centre is
infinite. A mask has one bit for each lane of the tile. A sample is active if its bounds do not
prove that its label is unchanged.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import ROUND_DOWN, ROUND_UP, round_up
from kmbench.engine.bounds import Assignment
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.packing import ERROR, NORM, SCALE
from kmbench.engine.pairs import fill_pairs, pairs_are_faster, product
from kmbench.engine.scalars import count_ones
from kmbench.engine.screen import (
    Results,
    find_nearest,
    new_results,
    rounded_lower_bounds,
    upper_bounds,
)
from kmbench.engine.screen_scores import (
    LINE_WORDS,
    TILE,
    Screen,
    Tile,
    fill_products,
    footer,
    new_tile,
    score_of,
    start_tile,
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    SINGLES,
    broadcast,
    if_less,
    lanes_not_less,
    load,
    load_broadcast,
    prefetch,
    store,
)

_INFINITY = np.float32(np.inf)
_SKIPPED = -_INFINITY  # marks a product that was not computed, and makes the score infinite
_PRUNING_FACTOR = 4  # about one pair in this many survives the bounds


class _Buffers(NamedTuple):
    """One task's working memory."""

    tile: Tile
    results: Results
    masks: np.ndarray  # k: for each centre, a mask of the samples that it may be nearest to


@inline
def _may_be_nearest(lower: np.ndarray, j: int, upper: np.ndarray) -> int:
    """Return a mask of the samples whose lower bound for centre j is at most upper (TILE)."""
    mask = 0
    for lane in range(0, TILE, SINGLES):
        mask |= lanes_not_less(load(upper, lane), load(lower, j * TILE + lane)) << lane
    return mask


@vectorised
def _loosen(assignment: Assignment, first: int, lower: np.ndarray, upper: np.ndarray) -> int:
    """Loosen the bounds of the tile at X[first] by the centres' drift, and fill upper (TILE).

    Return a mask of the active samples.
    """
    stored_upper, _, drift = assignment.bounds
    for lane in range(TILE):
        i = np.uint64(first + lane)
        if i < len(assignment.X):
            stored_upper[i] = upper[lane] = (
                stored_upper[i] + drift[np.uint32(assignment.labels[i])]
            ) * ROUND_UP
        else:
            upper[lane] = -_INFINITY
    active = 0
    for j in range(len(drift)):
        for at in range(j * TILE, (j + 1) * TILE, SINGLES):
            store(lower, at, (load(lower, at) - load_broadcast(drift, j)) * broadcast(ROUND_DOWN))
        active |= _may_be_nearest(lower, j, upper)
    return active


@vectorised
def _tighten(assignment: Assignment, first: int, active: int, tile: Tile, results: Results) -> None:
    """Compute each active sample's product with its own centre, and tighten its upper bound."""
    samples, packed = assignment.samples, assignment.screen.packed
    upper, scores = results.upper, results.cutoff  # `cutoff` serves as scratch space
    for at in range(0, tile.products.size, SINGLES):
        store(tile.products, at, broadcast(_SKIPPED))
    for lane in range(TILE):
        scores[lane] = _INFINITY
    while active:
        lane = trailing_zeros(active)
        active &= active - 1  # clears the lowest bit
        i = np.uint64(first + lane)
        own = np.uint64(assignment.labels[i])
        for word in SCALE, NORM, ERROR:
            tile.footers[word, lane] = samples[i, word]
        own_product = product(samples, np.int64(i), assignment.screen, np.int64(own))
        tile.products[own, lane] = own_product
        scores[lane] = own_product * samples[i, SCALE] * packed[own, SCALE] + packed[own, NORM]
    for lane in range(0, TILE, SINGLES):
        norm, rounding_error, score = (
            footer(tile, NORM, lane),
            footer(tile, ERROR, lane),
            load(scores, lane),
        )
        updated = upper_bounds(assignment.screen, norm, rounding_error, score)
        store(upper, lane, if_less(score, broadcast(_INFINITY), updated, load(upper, lane)))


@vectorised
def _update_lower_bounds(screen: Screen, tile: Tile, lower: np.ndarray) -> None:
    """Recompute the lower bound of every pair whose product the tile holds."""
    for j in range(screen.k):
        for lane in range(0, TILE, LINE_WORDS):
            prefetch(lower, lower.size + j * TILE + lane)  # the next tile's bounds
        centre_error = broadcast(screen.packed[j, ERROR])
        for lane in range(0, TILE, SINGLES):
            at = j * TILE + lane
            products = load(tile.products, at)
            score = score_of(products, footer(tile, SCALE, lane), screen.packed, j)
            updated = rounded_lower_bounds(screen, footer(tile, NORM, lane), score)
            updated = updated - (footer(tile, ERROR, lane) + centre_error)
            store(lower, at, if_less(broadcast(_SKIPPED), products, updated, load(lower, at)))


@inline
def _assign_tile(assignment: Assignment, first: int, buffers: _Buffers) -> int:
    """Update the labels and bounds of the tile at X[first]. Return the number of distances."""
    tile, results, masks = buffers
    X, samples, centres, screen, labels, bounds = assignment
    lower = bounds.lower[first // TILE]
    active = _loosen(assignment, first, lower, results.upper)
    if not active:
        return 0
    start_tile(tile, samples, first, len(X))
    _tighten(assignment, first, active, tile, results)
    distances = count_ones(active)
    for j in range(screen.k):
        masks[j] = _may_be_nearest(lower, j, results.upper)
        distances += count_ones(masks[j])
    if pairs_are_faster(screen, masks):
        fill_pairs(screen, tile, samples, masks)
    else:
        fill_products(screen, tile, samples, TILE)
        count = min(len(X) - first, TILE)
        active, distances = (1 << count) - 1, count * screen.k
    find_nearest(X, centres, screen, tile, active, results)
    _update_lower_bounds(screen, tile, lower)
    while active:
        lane = trailing_zeros(active)
        active &= active - 1
        i, nearest = np.uint64(first + lane), results.nearest[lane]
        labels[i], bounds.upper[i] = nearest, results.upper[lane]
        lower[np.uint32(nearest), lane] = _INFINITY
    return distances


@vectorised
def _assign_tiles(assignment: Assignment, start: int, stop: int, buffers: _Buffers) -> int:
    distances = 0
    for first in range(start, stop, TILE):
        distances += _assign_tile(assignment, first, buffers)
    return distances


@kernel
def _assign_block(assignment: Assignment, start: int, stop: int) -> int:
    masks = empty(assignment.screen.k, np.int64)
    return _assign_tiles(
        assignment, start, stop, _Buffers(new_tile(assignment.screen), new_results(), masks)
    )


@deferred
def assign_by_elkan(assignment: Assignment, work: int) -> float:
    """Run the assignment step with Elkan's bounds. Return the number of distances evaluated.

    `work` is the work of screening one sample.
    """
    step = round_up(_PRUNING_FACTOR * task_size(work), TILE)
    return parallel_sum(_assign_block, (assignment,), len(assignment.X), step, work)
