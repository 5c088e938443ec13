"""The screen: a search for the nearest centres in 16-bit integers, with rigorous error bounds.

A tile holds TILE packed samples as columns, so that each lane of a vector processes one sample. A
centre's score is |c|^2 - 2 x.c, which omits the term |x|^2 that all centres share. No step depends
on the vector width or on fused multiply-adds, so every CPU computes the same scores.

The dot products of packed rows are exact, so the distance between two rounded points is known to
float32 precision. By the triangle inequality, the true distance differs from it by at most the two
points' rounding errors. Where these bounds do not identify the nearest centre, float64 distances
decide, so the labels are those of a float64 search.
"""

from typing import Any, NamedTuple

import numpy as np

from kmbench.engine.arrays import sqrt_down, sqrt_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.packing import ERROR, NORM, SCALE
from kmbench.engine.rows import is_nearer, prefetch_row, squared_distance
from kmbench.engine.screen_scores import (
    TILE,
    Screen,
    Tile,
    fill_products,
    footer,
    score_of,
    start_tile,
    update_ranking,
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
    """The results of the screen for each sample of a tile."""

    nearest: np.ndarray
    upper: np.ndarray  # an upper bound on the distance to the nearest centre
    lower: np.ndarray  # a lower bound on the distance to any other centre
    cutoff: np.ndarray  # a centre with a higher score cannot be the nearest


@kernel
def new_results() -> Results:
    floats = empty((3, TILE), np.float32)
    return Results(empty(TILE, np.int32), floats[0], floats[1], floats[2])


@inline
def _rounding_error(screen: Screen, norm: Any, rounding_error: Any, distance: Any) -> Any:
    """Return a bound on the error that packing causes in a sample's distance to a centre.

    Here and below, `norm` and `rounding_error` are vectors of the samples' NORM and ERROR.
    """
    by_length = (sqrt(norm) + distance) * broadcast(screen.relative_error)
    return rounding_error + minimum(by_length, broadcast(screen.max_error))


@inline
def upper_bounds(screen: Screen, norm: Any, rounding_error: Any, score: Any) -> Any:
    """Return upper bounds on the true distances, given their scores."""
    grow = broadcast(screen.grow)
    distance = sqrt((score + norm * grow + broadcast(_UNDERFLOW)) * grow)
    return distance + _rounding_error(screen, norm, rounding_error, distance)


@inline
def rounded_lower_bounds(screen: Screen, norm: Any, score: Any) -> Any:
    """Return lower bounds on the distances between the rounded points, given their scores."""
    shrink = broadcast(screen.shrink)
    squared = score + (norm * shrink - broadcast(_UNDERFLOW))
    return sqrt(maximum(squared, broadcast(np.float32(0)))) * shrink


@inline
def _cutoff(screen: Screen, norm: Any, rounding_error: Any, distance: Any) -> Any:
    """Return the scores above which a centre is certainly farther away than `distance`."""
    # The error is doubled because it grows with the distance.
    radius = distance + _rounding_error(screen, norm, rounding_error, distance) * broadcast(
        np.float32(2)
    )
    grow, shrink = broadcast(screen.grow), broadcast(screen.shrink)
    return radius * radius * grow - norm * shrink + broadcast(_UNDERFLOW)


@inline
def _rank_centres(screen: Screen, tile: Tile, lane: int) -> tuple[Any, Any]:
    """Rank the centres by score for two vectors of samples (see `update_ranking`)."""
    centres, products = screen.packed, tile.products
    left_scales, right_scales = footer(tile, SCALE, lane), footer(tile, SCALE, lane + SINGLES)
    infinity = broadcast(np.float32(np.inf))
    left = right = infinity, infinity, infinity
    for j in range(screen.k):
        at = j * TILE + lane
        number = broadcast(np.float32(j))
        left = update_ranking(left, score_of(load(products, at), left_scales, centres, j), number)
        at += SINGLES
        right = update_ranking(
            right, score_of(load(products, at), right_scales, centres, j), number
        )
    return left, right


@inline
def _store_ranking(screen: Screen, tile: Tile, lane: int, ranking: Any, results: Results) -> int:
    """Store the results for a vector of samples. Return a mask of the undecided samples."""
    nearest, first, second = ranking
    norm, rounding_error = footer(tile, NORM, lane), footer(tile, ERROR, lane)
    upper = upper_bounds(screen, norm, rounding_error, first)
    lower = rounded_lower_bounds(screen, norm, second)
    lower = lower - _rounding_error(screen, norm, rounding_error, lower)
    store(results.nearest, lane, as_integers(nearest))
    store(results.upper, lane, upper)
    store(results.lower, lane, lower)
    store(results.cutoff, lane, _cutoff(screen, norm, rounding_error, upper))
    return lanes_not_less(upper, lower)


@inline
def _resolve_in_float64(
    X: np.ndarray,
    i: int,
    centres: np.ndarray,
    screen: Screen,
    tile: Tile,
    lane: int,
    results: Results,
) -> None:
    """Correct the results of X[i] with float64 distances to the centres that may be nearest."""
    packed, scale, cutoff = screen.packed, tile.footers[SCALE, lane], results.cutoff[lane]
    nearest = 0
    first = second = np.inf
    for j in range(screen.k):
        product = tile.products[j, lane] * scale
        if product * packed[j, SCALE] + packed[j, NORM] <= cutoff:
            squared = squared_distance(X, i, centres, j)
            second = min(second, max(first, squared))
            if is_nearer(X, i, centres, j, nearest, squared, first):
                nearest, first = j, squared
    results.nearest[lane] = nearest
    results.upper[lane] = sqrt_up(first)
    # The lower bound excluded the screen's nearest centre, which may not be the true nearest.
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
    mask: int,
    results: Results,
) -> None:
    """Fill the results from the tile's products, for the lanes in `mask`.

    The tile's samples are rows of X (n x d), and the centres are k x d.
    """
    undecided = 0
    for lane in range(0, TILE, 2 * SINGLES):
        if mask >> lane:
            left, right = _rank_centres(screen, tile, lane)
            undecided |= _store_ranking(screen, tile, lane, left, results) << lane
            undecided |= (
                _store_ranking(screen, tile, lane + SINGLES, right, results) << lane + SINGLES
            )
    undecided &= mask
    to_prefetch = undecided
    while to_prefetch:
        prefetch_row(X, _row_in(screen, tile, trailing_zeros(to_prefetch)), 0, X.shape[1])
        to_prefetch &= to_prefetch - 1  # clears the lowest bit
    while undecided:
        lane = trailing_zeros(undecided)
        undecided &= undecided - 1
        _resolve_in_float64(X, _row_in(screen, tile, lane), centres, screen, tile, lane, results)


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
    """Find the centres that may lie within the squared distances limits (TILE) of a tile's samples.

    The tile starts at sample `first` of n. Each centre's entry of marks (k) receives one bit for
    each such sample, starting at bit `shift`.
    """
    start_tile(tile, samples, first, n)
    fill_products(screen, tile, samples, TILE)
    for lane in range(TILE):
        tile.words[0, lane] = sqrt_up(limits[lane])  # reuse `tile.words` as scratch space
    for lane in range(0, TILE, SINGLES):
        norm, rounding_error = footer(tile, NORM, lane), footer(tile, ERROR, lane)
        cutoff = _cutoff(screen, norm, rounding_error, load(tile.words, lane))
        scales = footer(tile, SCALE, lane)
        for j in range(screen.k):
            score = score_of(load(tile.products, j * TILE + lane), scales, screen.packed, j)
            marks[j] |= lanes_not_less(cutoff, score) << shift + lane
