"""The assignment step with Elkan's bounds (one lower bound per centre), for many features.

In high dimensions, distances are so similar that a single lower bound rules out few samples, but
each sample has only a few candidate centres. Only the dot products of those pairs are computed and
passed to the `screen`, one tile at a time.

`lower` (k x TILE) holds the bounds of one tile, and a sample's bound for its own centre is
infinite. A mask has one bit for each lane of the tile. A sample is active if its bounds do not
prove that its label is unchanged.
"""

from typing import Any, NamedTuple

import numpy as np

from kmbench.engine.arrays import ROUND_DOWN, ROUND_UP, round_up
from kmbench.engine.bounds import Assignment
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.packing import CHUNK, ERROR, NORM, SCALE
from kmbench.engine.screen import (
    LINE_WORDS,
    TILE,
    Results,
    Screen,
    Tile,
    fill_products,
    find_nearest,
    footer,
    new_results,
    new_tile,
    rounded_lower_bounds,
    score_of,
    start_tile,
    upper_bounds,
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    SINGLES,
    as_floats,
    broadcast,
    count_ones,
    if_less,
    lane_of,
    lanes_not_less,
    load,
    load_broadcast,
    multiply_add_pairs,
    prefetch,
    store,
    sum_lanes,
    sum_lanes_of_four,
)

_SPAN = 2 * CHUNK  # the maximum number of words whose dot product fits in an int32
_LINES_AHEAD = 4  # cache lines of the next tile that are prefetched with every four products
# The costs of the two ways to fill a tile, relative to one product of words in `fill_products`.
_WORD_COST = 1.25
_PAIR_COST = 40  # finding a pair, and summing its lanes
_TRANSPOSE_COST = 6  # for each word of a sample

_INFINITY = np.float32(np.inf)
_SKIPPED = -_INFINITY  # marks a product that was not computed, and makes the score infinite
_PRUNING_FACTOR = 4  # about one pair in this many survives the bounds


@inline
def _dot_product(samples: np.ndarray, i: int, screen: Screen, j: int) -> np.float32:
    """Return the dot product of packed sample i and packed centre j."""
    width = samples.shape[1]
    total = np.float32(0)
    for start in range(0, screen.words, _SPAN):
        sums = broadcast(np.int32(0))
        for word in range(start, min(start + _SPAN, screen.words), SINGLES):
            centre = load(screen.packed, j * width + word)
            sums = multiply_add_pairs(load(samples, i * width + word), centre, sums)
        total += np.float32(sum_lanes(sums))
    return total


@inline
def _pairs_are_faster(screen: Screen, masks: np.ndarray) -> bool:
    """Return whether `_fill_pairs` would be faster than computing all of the tile's products."""
    pairs = 0
    for mask in masks:
        pairs += round_up(count_ones(mask), 4)
    whole_tile = TILE * (screen.k + _TRANSPOSE_COST) * screen.words
    return pairs * (_WORD_COST * screen.words + _PAIR_COST) < whole_tile


@inline
def _take_lane(mask: int, default: int) -> tuple[Any, int]:
    """Return the first lane of a mask (`default` if it is empty), and the rest of the mask."""
    return np.int64(trailing_zeros(mask)) if mask else default, mask & (mask - 1)


@inline
def _four_products(
    samples: np.ndarray, tile: Tile, lanes: Any, screen: Screen, j: int, start: int
) -> Any:
    """Return a vector that starts with the products of centre j and four samples, over one span."""
    a, b = tile.starts[np.uint64(lanes[0])], tile.starts[np.uint64(lanes[1])]
    c, d = tile.starts[np.uint64(lanes[2])], tile.starts[np.uint64(lanes[3])]
    first = second = third = fourth = broadcast(np.int32(0))
    for word in range(start, min(start + _SPAN, screen.words), SINGLES):
        centre = load(screen.packed, j * samples.shape[1] + word)
        first = multiply_add_pairs(load(samples, a + word), centre, first)
        second = multiply_add_pairs(load(samples, b + word), centre, second)
        third = multiply_add_pairs(load(samples, c + word), centre, third)
        fourth = multiply_add_pairs(load(samples, d + word), centre, fourth)
    return as_floats(sum_lanes_of_four(first, second, third, fourth))


@inline
def _store_four(products: np.ndarray, j: int, lanes: Any, values: Any, add: bool) -> None:
    """Store or add the first four values at these lanes of products[j].

    A lane that is listed twice receives its value only once.
    """
    a, b = np.uint64(j * TILE + lanes[0]), np.uint64(j * TILE + lanes[1])
    c, d = np.uint64(j * TILE + lanes[2]), np.uint64(j * TILE + lanes[3])
    first, second = lane_of(values, 0), lane_of(values, 1)
    third, fourth = lane_of(values, 2), lane_of(values, 3)
    if add:
        first, second = first + products.flat[a], second + products.flat[b]
        third, fourth = third + products.flat[c], fourth + products.flat[d]
    products.flat[a], products.flat[b] = first, second
    products.flat[c], products.flat[d] = third, fourth


@kernel(allocates=False)
def _fill_pairs(screen: Screen, tile: Tile, samples: np.ndarray, masks: np.ndarray) -> None:
    """Compute the products of each centre with the samples in its entry of masks (k).

    This also prefetches the next tile, whose rows must be consecutive.
    """
    ahead = tile.starts[TILE]
    end = ahead + TILE * samples.shape[1]
    for start in range(0, screen.words, _SPAN):  # outermost, so that the samples stay in the cache
        for j in range(screen.k):
            mask = masks[j]
            while mask:
                a, mask = _take_lane(mask, 0)
                b, mask = _take_lane(mask, a)
                c, mask = _take_lane(mask, a)
                d, mask = _take_lane(mask, a)
                if ahead < end:
                    for line in range(_LINES_AHEAD):
                        prefetch(samples, ahead + line * LINE_WORDS)
                    ahead += _LINES_AHEAD * LINE_WORDS
                values = _four_products(samples, tile, (a, b, c, d), screen, j, start)
                _store_four(tile.products, j, (a, b, c, d), values, start > 0)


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
        own_product = _dot_product(samples, np.int64(i), assignment.screen, np.int64(own))
        tile.products[own, lane] = own_product
        scores[lane] = own_product * samples[i, SCALE] * packed[own, SCALE] + packed[own, NORM]
    for lane in range(0, TILE, SINGLES):
        norm, rounding_error = footer(tile, NORM, lane), footer(tile, ERROR, lane)
        score = load(scores, lane)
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
    if _pairs_are_faster(screen, masks):
        _fill_pairs(screen, tile, samples, masks)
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
    buffers = _Buffers(new_tile(assignment.screen), new_results(), masks)
    return _assign_tiles(assignment, start, stop, buffers)


@deferred
def assign_by_elkan(assignment: Assignment, work: int) -> float:
    """Run the assignment step with Elkan's bounds. Return the number of distances evaluated.

    `work` is the work of screening one sample.
    """
    step = round_up(_PRUNING_FACTOR * task_size(work), TILE)
    return parallel_sum(_assign_block, (assignment,), len(assignment.X), step, work)
