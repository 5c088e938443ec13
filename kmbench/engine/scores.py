"""The screen's arithmetic: how a tile of packed samples scores against the packed centres.

A tile holds TILE samples as columns, so each lane of a vector works on one sample. A centre's
score is |c|^2 - 2 x.c, which leaves out the |x|^2 that all of them share. No step depends on the
width of the vectors or on a fused multiply-add, so every CPU finds the same scores.
"""

from typing import Any, NamedTuple

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel, lean, vectorised
from kmbench.engine.numba_internals import empty, read_only
from kmbench.engine.packing import CHUNK, FEATURES, LENGTH, NORM, SCALE, SLACK, pack, packed_shape
from kmbench.engine.simd import (
    SINGLES,
    as_floats,
    broadcast,
    if_less,
    load,
    load_broadcast,
    maximum,
    minimum,
    multiply_add_pairs,
    prefetch,
    store,
    transpose,
)

TILE = 32
# Two vectors of samples by four centres make eight independent sums, which keep the CPU's
# multipliers busy and still fit in its registers.
CENTRES_AT_ONCE = 4

# The rows of `Tile.results`. Each has an entry for every sample of the tile.
NEAREST = 0  # the nearest centre, as a float
UPPER = 1  # an upper bound on the distance to it
RUNNER_UP = 2  # the second lowest score in its group
CUT_OFF = 3  # a centre with a higher score is surely not the nearest
HEADER = 4  # from here, the words that describe the packed sample
# From here, for each group, a lower bound that leaves out the nearest centre.
FIRST_GROUP = HEADER + FEATURES

_ROUNDING = 2.0**-24  # of float32
_OTHER_ROUNDINGS = 16  # covers those outside the sum over chunks
# An upper bound adds twice the error on |x|^2 + |c|^2. Since |c|^2 <= 2 |x|^2 + 2 distance^2, a
# multiple of the error on those two spares looking |c|^2 up.
_UPPER_ERRORS = 7

_LINE_WORDS = 16  # in a cache line
_FILL_CENTRES = 16  # filling a tile costs as much as this many centres
_RANK_FEATURES = 16  # and ranking a centre as much as this many features
_SPEED = 12  # how many products the screen makes for each that float64 does


class Screen(NamedTuple):
    """The centres, made ready for one pass."""

    packed: np.ndarray  # with -2 times each SCALE, and each NORM shrunk
    k: int
    group_size: int  # centres that share a lower bound
    # Float32 moves a squared distance by a small share of |x|^2 + |c|^2, so shrinking both norms
    # gives a sure lower bound, and growing them an upper one.
    shrink: np.float32
    grow: np.float32
    # A centre's slack is at most the first of these, and at most the second times its length,
    # which is the tighter bound if some other centre is far out.
    most_slack: np.float32
    relative_slack: np.float32


class Tile(NamedTuple):
    """One task's working memory. Each table has a column for every sample of the tile."""

    starts: np.ndarray  # 2 TILE: the flat index of each sample's packed row; then the next tile's
    words: np.ndarray  # CHUNK x TILE: a part of the packed rows, transposed
    products: np.ndarray  # centres x TILE
    results: np.ndarray  # (FIRST_GROUP + groups) x TILE


@inline
def screening_work(k: int, d: int) -> int:
    """Return roughly the work of screening a sample, as `checkpoint` counts it."""
    return (k + _FILL_CENTRES) * (d + _RANK_FEATURES) // _SPEED


@kernel
def new_screen(centres: np.ndarray, origin: np.ndarray, group_size: int) -> Screen:
    """Return the screen for these centres (k x d), and for samples packed about this origin."""
    k, d = centres.shape
    packed = empty(packed_shape(k, d), np.float32)
    pack(read_only(centres), origin, packed)
    error = (packed.shape[1] // CHUNK + _OTHER_ROUNDINGS) * _ROUNDING
    shrink, grow = np.float32(1 - error), np.float32(1 + _UPPER_ERRORS * error)
    most_slack = np.float32(0)
    for j in range(k):
        packed[j, SCALE] *= np.float32(-2)
        packed[j, NORM] *= shrink
        most_slack = max(most_slack, packed[j, SLACK])
    return Screen(packed, k, group_size, shrink, grow, most_slack, np.float32(np.sqrt(d) / LENGTH))


@kernel
def new_tile(screen: Screen, groups: int) -> Tile:
    words = min(round_up(screen.packed.shape[1], SINGLES), CHUNK)
    return Tile(
        empty(2 * TILE, np.int64),
        empty((words, TILE), np.float32),
        empty((round_up(screen.k, CENTRES_AT_ONCE), TILE), np.float32),
        empty((FIRST_GROUP + groups, TILE), np.float32),
    )


@lean
def _fill_words(tile: Tile, samples: np.ndarray, lanes: int, start: int, stop: int) -> None:
    """Fill the tile with words start to stop of its samples."""
    for lane in range(0, lanes, SINGLES):
        for word in range(0, stop - start, SINGLES):
            column = word * TILE + lane
            transpose(samples, tile.starts[lane:], start + word, tile.words, column, TILE)


@inline
def _fetch_next(tile: Tile, samples: np.ndarray, stop: int, first: int, end: int) -> None:
    """Start fetching, for lanes first to end, the words that will follow those up to `stop`."""
    width = samples.shape[1]
    upcoming, ahead = (0, stop) if stop < width else (TILE, 0)
    for lane in range(first, min(end, TILE) if width > _LINE_WORDS else 0):  # or the CPU finds them
        row = tile.starts[np.uint64(upcoming + lane)]
        for word in range(ahead, min(ahead + CHUNK, width) + _LINE_WORDS - 1, _LINE_WORDS):
            prefetch(samples, row + word)


@inline
def _multiply(tile: Tile, centres: np.ndarray, j: int, lane: int, start: int, stop: int) -> None:
    """Add up the products over words start to stop: of four centres from j, and two vectors."""
    words, products = tile.words, tile.products
    width = centres.shape[1]
    at = j * TILE + lane
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = broadcast(np.int32(0))
    for word in range(start or FEATURES, stop):
        a = load(words, (word - start) * TILE + lane)
        b = load(words, (word - start) * TILE + lane + SINGLES)
        c = load_broadcast(centres, j * width + word)
        a0, b0 = multiply_add_pairs(a, c, a0), multiply_add_pairs(b, c, b0)
        c = load_broadcast(centres, (j + 1) * width + word)
        a1, b1 = multiply_add_pairs(a, c, a1), multiply_add_pairs(b, c, b1)
        c = load_broadcast(centres, (j + 2) * width + word)
        a2, b2 = multiply_add_pairs(a, c, a2), multiply_add_pairs(b, c, b2)
        c = load_broadcast(centres, (j + 3) * width + word)
        a3, b3 = multiply_add_pairs(a, c, a3), multiply_add_pairs(b, c, b3)
    for sums in (a0, b0), (a1, b1), (a2, b2), (a3, b3):
        left, right = as_floats(sums[0]), as_floats(sums[1])
        if start:
            left, right = left + load(products, at), right + load(products, at + SINGLES)
        store(products, at, left)
        store(products, at + SINGLES, right)
        at += TILE


@inline
def score_of(products: Any, scales: Any, centres: np.ndarray, j: int) -> Any:
    """Return centre j's scores, from its products with a vector of samples and their scales."""
    at = j * centres.shape[1]
    scale, norm = load_broadcast(centres, at + SCALE), load_broadcast(centres, at + NORM)
    return products * scales * scale + norm


@inline
def rank(ranking: Any, score: Any, centre: Any) -> Any:
    """Return the ranking with a centre entered, whose number is in every lane of `centre`.

    A ranking is three vectors: the nearest centre, its score, and the second lowest score.
    """
    nearest, first, second = ranking
    return (
        if_less(score, first, centre, nearest),
        minimum(score, first),
        minimum(maximum(score, first), second),
    )


@inline
def _enter_group(results: np.ndarray, lane: int, group: int, ranking: Any) -> None:
    """Merge one group's ranking, for a vector of samples, into the results.

    Until `screen` makes bounds of them they hold scores: each group's lowest, and in UPPER the
    lowest of all.
    """
    nearest, first, second = ranking
    best_so_far = load(results, UPPER * TILE + lane)
    for row, value in (NEAREST, nearest), (RUNNER_UP, second), (UPPER, first):
        at = row * TILE + lane
        store(results, at, if_less(first, best_so_far, value, load(results, at)))
    store(results, (FIRST_GROUP + group) * TILE + lane, first)


@inline
def _rank_group(
    tile: Tile, centres: np.ndarray, lane: int, group: int, first: int, end: int
) -> None:
    """Enter centres first to end in the results of two vectors of samples."""
    results, products = tile.results, tile.products
    left_scales = load(results, (HEADER + SCALE) * TILE + lane)
    right_scales = load(results, (HEADER + SCALE) * TILE + lane + SINGLES)
    infinity = broadcast(np.float32(np.inf))
    left = right = infinity, infinity, infinity
    for j in range(first, end):
        at = j * TILE + lane
        number = broadcast(np.float32(j))
        left = rank(left, score_of(load(products, at), left_scales, centres, j), number)
        at += SINGLES
        right = rank(right, score_of(load(products, at), right_scales, centres, j), number)
    _enter_group(results, lane, group, left)
    _enter_group(results, lane + SINGLES, group, right)


@vectorised
def score_groups(screen: Screen, tile: Tile, samples: np.ndarray, lanes: int, groups: int) -> None:
    """Fill the tile's products, and its results with the scores, for these groups of centres."""
    centres, size, results = screen.packed, screen.group_size, tile.results
    width = samples.shape[1]
    infinity = broadcast(np.float32(np.inf))
    # Memory is fetched a little at a time, while the products keep the CPU busy.
    fetched_each = TILE * CENTRES_AT_ONCE // screen.k + 1
    for start in range(0, width, CHUNK):
        fetched = 0
        stop = min(start + CHUNK, width)
        _fill_words(tile, samples, lanes, start, stop)
        for lane in range(0, 0 if start else lanes, SINGLES):
            store(results, UPPER * TILE + lane, infinity)
            for word in range(FEATURES):
                store(results, (HEADER + word) * TILE + lane, load(tile.words, word * TILE + lane))
        for group in range(len(results) - FIRST_GROUP):
            first, end = group * size, min(group * size + size, screen.k)
            for lane in range(0, lanes if groups >> group & 1 else 0, 2 * SINGLES):
                for j in range(first, end, CENTRES_AT_ONCE):
                    _fetch_next(tile, samples, stop, fetched, fetched + fetched_each)
                    fetched += fetched_each
                    _multiply(tile, centres, j, lane, start, stop)
                if stop == width:
                    _rank_group(tile, centres, lane, group, first, end)
        _fetch_next(tile, samples, stop, fetched, TILE)
