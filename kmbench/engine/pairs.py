"""A tile's products for chosen pairs of a sample and a centre, straight from wide packed rows.

A mask has a bit for each lane of the tile.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import trailing_zeros
from kmbench.engine.packing import RUN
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

_SPAN = 2 * RUN  # words: the most whose product fits an int32
_LINES_AHEAD = 4  # of the next tile, fetched with each four products
# The costs of the two ways to fill a tile, in products of a word by `scores.fill_products`.
_WORD_COST = 1.25
_PAIR_COST = 40  # finding a pair, and summing its lanes
_TRANSPOSE_COST = 6  # for each word of a sample


@inline
def product(samples: np.ndarray, i: int, screen: Screen, j: int) -> np.float32:
    """Return the product of packed sample i with centre j."""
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
def pairs_pay(screen: Screen, needs: np.ndarray) -> bool:
    """Return whether `fill_pairs` would be quicker than making all of the tile's products."""
    pairs = 0
    for mask in needs:
        pairs += round_up(count_ones(mask), 4)
    whole_tile = TILE * (screen.k + _TRANSPOSE_COST) * screen.words
    return pairs * (_WORD_COST * screen.words + _PAIR_COST) < whole_tile


@inline
def _take_lane(mask: int, spare: int) -> tuple[Any, int]:
    """Return a mask's first lane, or the spare one if it is empty, and the rest of the mask."""
    return np.int64(trailing_zeros(mask)) if mask else spare, mask & (mask - 1)


@inline
def _four_products(
    samples: np.ndarray, tile: Tile, lanes: Any, screen: Screen, j: int, start: int
) -> Any:
    """Return a vector that leads with centre j's products with four lanes' samples, over a span."""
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
def _enter_four(products: np.ndarray, j: int, lanes: Any, found: Any, add: bool) -> None:
    """Write, or add, the first four values found to these lanes of products[j]. A lane that is
    given twice gains its value once."""
    a, b = np.uint64(j * TILE + lanes[0]), np.uint64(j * TILE + lanes[1])
    c, d = np.uint64(j * TILE + lanes[2]), np.uint64(j * TILE + lanes[3])
    first, second = lane_of(found, 0), lane_of(found, 1)
    third, fourth = lane_of(found, 2), lane_of(found, 3)
    if add:
        first, second = first + products.flat[a], second + products.flat[b]
        third, fourth = third + products.flat[c], fourth + products.flat[d]
    products.flat[a], products.flat[b] = first, second
    products.flat[c], products.flat[d] = third, fourth


@kernel(allocates=False)
def fill_pairs(screen: Screen, tile: Tile, samples: np.ndarray, needs: np.ndarray) -> None:
    """Enter each centre's products with the samples in its mask of needs (k).

    Meanwhile fetch the next tile, whose rows must be successive."""
    ahead = tile.starts[TILE]
    end = ahead + TILE * samples.shape[1]
    for start in range(0, screen.words, _SPAN):  # outermost, so that the samples stay in the cache
        for j in range(screen.k):
            mask = needs[j]
            while mask:
                a, mask = _take_lane(mask, 0)
                b, mask = _take_lane(mask, a)
                c, mask = _take_lane(mask, a)
                d, mask = _take_lane(mask, a)
                if ahead < end:
                    for line in range(_LINES_AHEAD):
                        prefetch(samples, ahead + line * LINE_WORDS)
                    ahead += _LINES_AHEAD * LINE_WORDS
                found = _four_products(samples, tile, (a, b, c, d), screen, j, start)
                _enter_four(tile.products, j, (a, b, c, d), found, start > 0)
