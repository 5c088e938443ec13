"""Nearest centres for a tile of samples, from packed rows, with bounds that true distances obey.

The products of packed rows are exact, so the distance between two rounded points is known to
float32's precision, and by the triangle inequality the true one is within their slacks of it.
Where that leaves the winner open, float64 decides: the labels are those of a float64 search.
"""

from typing import Any, NamedTuple

import numpy as np

from kmbench.engine.arrays import sqrt_down, sqrt_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.packing import NORM, SCALE, SLACK
from kmbench.engine.rows import is_nearer, prefetch_row, squared_distance
from kmbench.engine.screen_scores import (
    TILE,
    Screen,
    Tile,
    fill_products,
    footer,
    rank,
    score_of,
    start_tile,
)
from kmbench.engine.simd import (
    SINGLES,
    as_integers,
    broadcast,
    lanes_not_less,
    load,
    maximum,
    minimum,
    sqrt,
    store,
)

_UNDERFLOW = np.float32(1e-36)  # exceeds what squares can lose by underflowing in float32


class Results(NamedTuple):
    """What the screen finds for each sample of a tile."""

    nearest: np.ndarray
    upper: np.ndarray  # a bound on the distance to it
    lower: np.ndarray  # and on that to any other centre
    cut_off: np.ndarray  # a centre with a higher score is surely not the nearest


@kernel
def new_results() -> Results:
    floats = empty((3, TILE), np.float32)
    return Results(empty(TILE, np.int32), floats[0], floats[1], floats[2])


@inline
def _slack(screen: Screen, norm: Any, slack: Any, distance: Any) -> Any:
    """Return how far a distance between a rounded sample and centre may be from the true one.

    Here and below, `norm` and `slack` are vectors of the samples' own."""
    by_length = (sqrt(norm) + distance) * broadcast(screen.relative_slack)
    return slack + minimum(by_length, broadcast(screen.most_slack))


@inline
def upper_bounds(screen: Screen, norm: Any, slack: Any, score: Any) -> Any:
    """Return the most that the true distances may be, given their scores."""
    grow = broadcast(screen.grow)
    distance = sqrt((score + norm * grow + broadcast(_UNDERFLOW)) * grow)
    return distance + _slack(screen, norm, slack, distance)


@inline
def least_rounded(screen: Screen, norm: Any, score: Any) -> Any:
    """Return the least that the distances between the rounded points may be, given their scores."""
    shrink = broadcast(screen.shrink)
    squared = score + (norm * shrink - broadcast(_UNDERFLOW))
    return sqrt(maximum(squared, broadcast(np.float32(0)))) * shrink


@inline
def _cut_off(screen: Screen, norm: Any, slack: Any, distance: Any) -> Any:
    """Return the scores above which a centre is surely farther from the samples than this."""
    # Twice the slack, since that grows with the distance.
    reach = distance + _slack(screen, norm, slack, distance) * broadcast(np.float32(2))
    grow, shrink = broadcast(screen.grow), broadcast(screen.shrink)
    return reach * reach * grow - norm * shrink + broadcast(_UNDERFLOW)


@inline
def _rank_centres(screen: Screen, tile: Tile, lane: int) -> tuple[Any, Any]:
    """Return the rankings (see `rank`) by score of two vectors of samples."""
    centres, products = screen.packed, tile.products
    left_scales, right_scales = footer(tile, SCALE, lane), footer(tile, SCALE, lane + SINGLES)
    infinity = broadcast(np.float32(np.inf))
    left = right = infinity, infinity, infinity
    for j in range(screen.k):
        at = j * TILE + lane
        number = broadcast(np.float32(j))
        left = rank(left, score_of(load(products, at), left_scales, centres, j), number)
        at += SINGLES
        right = rank(right, score_of(load(products, at), right_scales, centres, j), number)
    return left, right


@inline
def _enter(screen: Screen, tile: Tile, lane: int, ranking: Any, results: Results) -> int:
    """Enter a vector of samples' ranking. Return a bit for each whose winner is open."""
    nearest, first, second = ranking
    norm, slack = footer(tile, NORM, lane), footer(tile, SLACK, lane)
    upper = upper_bounds(screen, norm, slack, first)
    lower = least_rounded(screen, norm, second)
    lower = lower - _slack(screen, norm, slack, lower)
    store(results.nearest, lane, as_integers(nearest))
    store(results.upper, lane, upper)
    store(results.lower, lane, lower)
    store(results.cut_off, lane, _cut_off(screen, norm, slack, upper))
    return lanes_not_less(upper, lower)


@inline
def _decide(
    X: np.ndarray,
    i: int,
    centres: np.ndarray,
    screen: Screen,
    tile: Tile,
    lane: int,
    results: Results,
) -> None:
    """Put right the results of X[i], by float64 distances to the centres that may be nearest."""
    packed, scale, cut_off = screen.packed, tile.footers[SCALE, lane], results.cut_off[lane]
    nearest = 0
    first = second = np.inf
    for j in range(screen.k):
        product = tile.products[j, lane] * scale
        if product * packed[j, SCALE] + packed[j, NORM] <= cut_off:
            squared = squared_distance(X, i, centres, j)
            second = min(second, max(first, squared))
            if is_nearer(X, i, centres, j, nearest, squared, first):
                nearest, first = j, squared
    results.nearest[lane] = nearest
    results.upper[lane] = sqrt_up(first)
    # The bound left out a centre that may now have lost.
    results.lower[lane] = min(results.lower[lane], sqrt_down(second))


@inline
def _row_in(screen: Screen, tile: Tile, lane: int) -> int:
    """Return the index of the sample in this lane."""
    return tile.starts[lane] // screen.packed.shape[1]


@vectorised
def find_nearest(
    X: np.ndarray,
    centres: np.ndarray,
    screen: Screen,
    tile: Tile,
    wanted: int,
    results: Results,
) -> None:
    """Fill the results from the tile's products, for the lanes that have a bit in `wanted`.

    The tile's samples are rows of X (n x d), and the centres are k x d."""
    undecided = 0
    for lane in range(0, TILE, 2 * SINGLES):
        if wanted >> lane:
            left, right = _rank_centres(screen, tile, lane)
            undecided |= _enter(screen, tile, lane, left, results) << lane
            undecided |= _enter(screen, tile, lane + SINGLES, right, results) << lane + SINGLES
    undecided &= wanted
    waiting = undecided
    while waiting:
        prefetch_row(X, _row_in(screen, tile, trailing_zeros(waiting)), 0, X.shape[1])
        waiting &= waiting - 1  # clears the lowest bit
    while undecided:
        lane = trailing_zeros(undecided)
        undecided &= undecided - 1
        _decide(X, _row_in(screen, tile, lane), centres, screen, tile, lane, results)


@vectorised
def mark_within(
    screen: Screen,
    tile: Tile,
    samples: np.ndarray,
    first: int,
    n: int,
    limits: np.ndarray,
    marks: np.ndarray,
    shift: int,
) -> None:
    """Find which centres may be within the squared distances `limits` (TILE) of a tile's samples.

    The samples are those from `first` on, of n. Set their bits in marks (k), from bit `shift` on.
    """
    start_tile(tile, samples, first, n)
    fill_products(screen, tile, samples, TILE)
    for lane in range(TILE):
        tile.words[0, lane] = sqrt_up(limits[lane])  # the words have served their turn
    for lane in range(0, TILE, SINGLES):
        norm, slack = footer(tile, NORM, lane), footer(tile, SLACK, lane)
        cut_off = _cut_off(screen, norm, slack, load(tile.words, lane))
        scales = footer(tile, SCALE, lane)
        for j in range(screen.k):
            score = score_of(load(tile.products, j * TILE + lane), scales, screen.packed, j)
            marks[j] |= lanes_not_less(cut_off, score) << shift + lane
