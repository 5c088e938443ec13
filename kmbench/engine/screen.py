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

from kmbench.engine.arrays import round_up, sqrt_down, sqrt_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, read_only, trailing_zeros, zeros
from kmbench.engine.packing import CHUNK, ERROR, FOOTER, LENGTH, NORM, SCALE, pack, packed_shape
from kmbench.engine.rows import is_nearer, prefetch_row, squared_distance
from kmbench.engine.simd import (
    SINGLES,
    as_floats,
    as_integers,
    broadcast,
    if_less,
    lanes_not_less,
    load,
    load_broadcast,
    load_broadcast_pair,
    maximum,
    minimum,
    multiply_add_pairs,
    prefetch,
    sqrt,
    store,
    transpose,
)

TILE = 32
# Two vectors of samples and four centres give eight independent accumulators, which keep the CPU's
# multipliers busy and still fit in its registers.
CENTRES_AT_ONCE = 4

_ROUNDING = 2.0**-24  # the unit roundoff of float32
_OTHER_ROUNDINGS = 16  # a bound on the number of roundings outside the sum over chunks
# An upper bound adds twice the error in |x|^2 + |c|^2. Since |c|^2 <= 2 |x|^2 + 2 distance^2, this
# multiple of the error in |x|^2 + distance^2 covers it without looking up |c|^2.
_UPPER_ERRORS = 7

LINE_WORDS = 16  # the number of words in a cache line
_FILL_CENTRES = 16  # filling a tile takes as long as this many centres
_RANK_FEATURES = 16  # ranking a centre takes as long as this many features
_SPEEDUP = 12  # how many times faster the screen multiplies than float64 code

_UNDERFLOW = np.float32(1e-36)  # exceeds what squares can lose by underflowing in float32


class Screen(NamedTuple):
    """The packed centres and the error bounds for one assignment step."""

    packed: np.ndarray  # each SCALE is multiplied by -2, and each NORM by `shrink`
    k: int
    words: int  # the number of words in a packed row that hold features
    # Float32 rounding changes a squared distance by a small fraction of |x|^2 + |c|^2. Shrinking
    # both norms therefore gives a lower bound, and growing them gives an upper bound.
    shrink: np.float32
    grow: np.float32
    # A centre's rounding error is at most `max_error`, and at most `relative_error` times its
    # length. The second bound is the tighter one if another centre is far from the origin.
    max_error: np.float32
    relative_error: np.float32


class Tile(NamedTuple):
    """One task's working memory. Each table has a column for every sample of the tile."""

    starts: np.ndarray  # 2 TILE: the flat indices of the packed rows of this tile and the next
    words: np.ndarray  # CHUNK x TILE: a part of the packed rows, transposed
    products: np.ndarray  # centres x TILE
    footers: np.ndarray  # FOOTER x TILE: the words that describe the packed rows


@inline
def screening_work(k: int, d: int) -> int:
    """Return the approximate work of screening one sample, in the units of `checkpoint`."""
    return (k + _FILL_CENTRES) * (d + _RANK_FEATURES) // _SPEEDUP


@kernel
def new_screen(centres: np.ndarray, origin: np.ndarray) -> Screen:
    """Return the screen for these centres (k x d), and for samples packed about this origin."""
    k, d = centres.shape
    packed = empty(packed_shape(k, d), np.float32)
    pack(read_only(centres), origin, packed)
    error = (d // (2 * CHUNK) + _OTHER_ROUNDINGS) * _ROUNDING
    shrink, grow = np.float32(1 - error), np.float32(1 + _UPPER_ERRORS * error)
    max_error = np.float32(0)
    for j in range(k):
        packed[j, SCALE] *= np.float32(-2)
        packed[j, NORM] *= shrink
        max_error = max(max_error, packed[j, ERROR])
    relative_error = np.float32(np.sqrt(d) / LENGTH)
    return Screen(packed, k, (d + 1) // 2, shrink, grow, max_error, relative_error)


@kernel
def new_tile(screen: Screen) -> Tile:
    words = min(round_up(screen.packed.shape[1], SINGLES), CHUNK)
    return Tile(
        empty(2 * TILE, np.int64),
        empty((words, TILE), np.float32),
        empty((round_up(screen.k, CENTRES_AT_ONCE), TILE), np.float32),
        zeros((FOOTER, TILE), np.float32),
    )


@inline
def start_tile(tile: Tile, samples: np.ndarray, first: int, n: int) -> None:
    """Point the tile at the packed samples from `first` on. Sample n - 1 fills any spare lanes."""
    for lane in range(2 * TILE):
        tile.starts[lane] = min(first + lane, n - 1) * samples.shape[1]


@kernel(allocates=False)
def _fill_words(tile: Tile, samples: np.ndarray, lanes: int, start: int, stop: int) -> None:
    """Fill the tile with words start to stop of its samples."""
    for lane in range(0, lanes, SINGLES):
        for word in range(0, stop - start, SINGLES):
            column = word * TILE + lane
            transpose(samples, tile.starts[lane:], start + word, tile.words, column, TILE)


@inline
def _prefetch_next(tile: Tile, samples: np.ndarray, stop: int, first: int, end: int) -> None:
    """Prefetch the words that follow word `stop`, for lanes first to end."""
    width = samples.shape[1]
    if width <= LINE_WORDS:  # the CPU's own prefetcher handles rows this short
        return
    upcoming, ahead = (0, stop) if stop < width else (TILE, 0)
    for lane in range(first, min(end, TILE)):
        row = tile.starts[np.uint64(upcoming + lane)]
        for word in range(ahead, min(ahead + CHUNK, width) + LINE_WORDS - 1, LINE_WORDS):
            prefetch(samples, row + word)


@inline
def multiply(tile: Tile, centres: np.ndarray, j: int, lane: int, start: int, stop: int) -> None:
    """Accumulate the products of four centres and two vectors of samples, over these words."""
    words, products = tile.words, tile.products
    width = centres.shape[1]
    at = j * TILE + lane
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = broadcast(np.int32(0))
    for word in range(start, stop):
        a = load(words, (word - start) * TILE + lane)
        b = load(words, (word - start) * TILE + lane + SINGLES)
        c = load_broadcast_pair(centres, j * width + word)
        a0, b0 = multiply_add_pairs(a, c, a0), multiply_add_pairs(b, c, b0)
        c = load_broadcast_pair(centres, (j + 1) * width + word)
        a1, b1 = multiply_add_pairs(a, c, a1), multiply_add_pairs(b, c, b1)
        c = load_broadcast_pair(centres, (j + 2) * width + word)
        a2, b2 = multiply_add_pairs(a, c, a2), multiply_add_pairs(b, c, b2)
        c = load_broadcast_pair(centres, (j + 3) * width + word)
        a3, b3 = multiply_add_pairs(a, c, a3), multiply_add_pairs(b, c, b3)
    for sums in (a0, b0), (a1, b1), (a2, b2), (a3, b3):
        left, right = as_floats(sums[0]), as_floats(sums[1])
        if start:
            left, right = left + load(products, at), right + load(products, at + SINGLES)
        store(products, at, left)
        store(products, at + SINGLES, right)
        at += TILE


@inline
def footer(tile: Tile, word: int, lane: int) -> Any:
    """Return the SCALE, NORM or ERROR of a vector of the tile's samples."""
    return load(tile.footers, (FOOTER + word) * TILE + lane)


@inline
def score_of(products: Any, scales: Any, centres: np.ndarray, j: int) -> Any:
    """Return centre j's scores, from its products with a vector of samples and their scales."""
    at = (j + 1) * centres.shape[1]
    scale, norm = load_broadcast(centres, at + SCALE), load_broadcast(centres, at + NORM)
    return products * scales * scale + norm


@inline
def update_ranking(ranking: Any, score: Any, centre: Any) -> Any:
    """Return the ranking updated with one more centre, whose index is in every lane of `centre`.

    A ranking consists of three vectors: the nearest centre, its score, and the second lowest score.
    """
    nearest, first, second = ranking
    return (
        if_less(score, first, centre, nearest),
        minimum(score, first),
        minimum(maximum(score, first), second),
    )


@inline
def _copy_footers(tile: Tile, width: int, lanes: int, start: int, stop: int) -> None:
    """Copy any footer words that lie among words start to stop to `tile.footers`."""
    for word in range(max(start, width - FOOTER), stop):
        for lane in range(0, lanes, SINGLES):
            values = load(tile.words, (word - start) * TILE + lane)
            store(tile.footers, (FOOTER + word - width) * TILE + lane, values)


@vectorised
def fill_products(screen: Screen, tile: Tile, samples: np.ndarray, lanes: int) -> None:
    """Fill the footers and all the products of the tile's first `lanes` lanes."""
    width = samples.shape[1]
    # Prefetches are spread out, so that they overlap with the multiplications.
    lanes_per_prefetch = TILE * CENTRES_AT_ONCE // screen.k + 1
    for start in range(0, width, CHUNK):
        fetched = 0
        stop = min(start + CHUNK, width)
        _fill_words(tile, samples, lanes, start, stop)
        _copy_footers(tile, width, lanes, start, stop)
        if start < screen.words:
            for lane in range(0, lanes, 2 * SINGLES):
                for j in range(0, screen.k, CENTRES_AT_ONCE):
                    _prefetch_next(tile, samples, stop, fetched, fetched + lanes_per_prefetch)
                    fetched += lanes_per_prefetch
                    multiply(tile, screen.packed, j, lane, start, min(stop, screen.words))
        _prefetch_next(tile, samples, stop, fetched, TILE)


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
def _packing_error(screen: Screen, norm: Any, rounding_error: Any, distance: Any) -> Any:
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
    return distance + _packing_error(screen, norm, rounding_error, distance)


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
    error = _packing_error(screen, norm, rounding_error, distance)
    radius = distance + error * broadcast(np.float32(2))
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
        index = broadcast(np.float32(j))
        left = update_ranking(left, score_of(load(products, at), left_scales, centres, j), index)
        at += SINGLES
        right = update_ranking(right, score_of(load(products, at), right_scales, centres, j), index)
    return left, right


@inline
def _store_ranking(screen: Screen, tile: Tile, lane: int, ranking: Any, results: Results) -> int:
    """Store the results for a vector of samples. Return a mask of the undecided samples."""
    nearest, first, second = ranking
    norm, rounding_error = footer(tile, NORM, lane), footer(tile, ERROR, lane)
    upper = upper_bounds(screen, norm, rounding_error, first)
    lower = rounded_lower_bounds(screen, norm, second)
    lower = lower - _packing_error(screen, norm, rounding_error, lower)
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
def _sample_in_lane(screen: Screen, tile: Tile, lane: int) -> int:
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
        prefetch_row(X, _sample_in_lane(screen, tile, trailing_zeros(to_prefetch)), 0, X.shape[1])
        to_prefetch &= to_prefetch - 1  # clears the lowest bit
    while undecided:
        lane = trailing_zeros(undecided)
        undecided &= undecided - 1
        i = _sample_in_lane(screen, tile, lane)
        _resolve_in_float64(X, i, centres, screen, tile, lane, results)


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
