"""A tile's products for chosen pairs of a sample and a centre, straight from wide packed rows.

A mask has a bit for each lane of the tile.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import trailing_zeros
from kmbench.engine.packing import CHUNK
from kmbench.engine.scalars import count_ones
from kmbench.engine.screen_scores import LINE_WORDS, TILE, Screen, Tile
from kmbench.engine.simd import (
    SINGLES,
    as_floats,
    broadcast,
    lane_of,
    load,
    multiply_add_pairs,
    prefetch,
    sum_lanes,
    sum_lanes_of_four,
)

_SPAN = 2 * CHUNK  # the maximum number of words whose dot product fits in an int32
_LINES_AHEAD = 4  # cache lines of the next tile that are prefetched with every four products
# The costs of the two ways to fill a tile, relative to one product of words in `fill_products`.
_WORD_COST = 1.25
_PAIR_COST = 40  # finding a pair, and summing its lanes
_TRANSPOSE_COST = 6  # for each word of a sample


@inline
def product(samples: np.ndarray, i: int, screen: Screen, j: int) -> np.float32:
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
def pairs_are_faster(screen: Screen, masks: np.ndarray) -> bool:
    """Return whether `fill_pairs` would be faster than computing all of the tile's products."""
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
def fill_pairs(screen: Screen, tile: Tile, samples: np.ndarray, masks: np.ndarray) -> None:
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
