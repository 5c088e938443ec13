"""The screen's arithmetic: how a tile of packed samples scores against the packed centres.

A tile holds TILE samples as columns, so each lane of a vector works on one sample. A centre's
score is |c|^2 - 2 x.c, which leaves out the |x|^2 that all of them share. No step depends on the
width of the vectors or on a fused multiply-add, so every CPU finds the same scores.
"""

from typing import Any, NamedTuple

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, read_only, zeros
from kmbench.engine.packing import FOOTER, LENGTH, NORM, RUN, SCALE, SLACK, pack, packed_shape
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

_ROUNDING = 2.0**-24  # of float32
_OTHER_ROUNDINGS = 16  # covers those outside the sum over runs
# An upper bound adds twice the error on |x|^2 + |c|^2. Since |c|^2 <= 2 |x|^2 + 2 distance^2, a
# multiple of the error on those two spares looking |c|^2 up.
_UPPER_ERRORS = 7

LINE_WORDS = 16  # in a cache line
_FILL_CENTRES = 16  # filling a tile costs as much as this many centres
_RANK_FEATURES = 16  # and ranking a centre as much as this many features
_SPEED = 12  # how many products the screen makes for each that float64 does


class Screen(NamedTuple):
    """The centres, made ready for one pass."""

    packed: np.ndarray  # with -2 times each SCALE, and each NORM shrunk
    k: int
    words: int  # how many of a packed row hold its features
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
    words: np.ndarray  # RUN x TILE: a part of the packed rows, transposed
    products: np.ndarray  # centres x TILE
    footers: np.ndarray  # FOOTER x TILE: the words that describe the packed rows


@inline
def screening_work(k: int, d: int) -> int:
    """Return roughly the work of screening a sample, as `checkpoint` counts it."""
    return (k + _FILL_CENTRES) * (d + _RANK_FEATURES) // _SPEED


@kernel
def new_screen(centres: np.ndarray, origin: np.ndarray) -> Screen:
    """Return the screen for these centres (k x d), and for samples packed about this origin."""
    k, d = centres.shape
    packed = empty(packed_shape(k, d), np.float32)
    pack(read_only(centres), origin, packed)
    error = (d // (2 * RUN) + _OTHER_ROUNDINGS) * _ROUNDING
    shrink, grow = np.float32(1 - error), np.float32(1 + _UPPER_ERRORS * error)
    most_slack = np.float32(0)
    for j in range(k):
        packed[j, SCALE] *= np.float32(-2)
        packed[j, NORM] *= shrink
        most_slack = max(most_slack, packed[j, SLACK])
    relative_slack = np.float32(np.sqrt(d) / LENGTH)
    return Screen(packed, k, (d + 1) // 2, shrink, grow, most_slack, relative_slack)


@kernel
def new_tile(screen: Screen) -> Tile:
    words = min(round_up(screen.packed.shape[1], SINGLES), RUN)
    return Tile(
        empty(2 * TILE, np.int64),
        empty((words, TILE), np.float32),
        empty((round_up(screen.k, CENTRES_AT_ONCE), TILE), np.float32),
        zeros((FOOTER, TILE), np.float32),
    )


@inline
def start_tile(tile: Tile, samples: np.ndarray, first: int, n: int) -> None:
    """Give the tile the packed samples from `first` on. The last of n fills any spare lanes."""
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
def _fetch_next(tile: Tile, samples: np.ndarray, stop: int, first: int, end: int) -> None:
    """Start fetching, for lanes first to end, the words that will follow those up to `stop`."""
    width = samples.shape[1]
    if width <= LINE_WORDS:  # the CPU finds rows this short by itself
        return
    upcoming, ahead = (0, stop) if stop < width else (TILE, 0)
    for lane in range(first, min(end, TILE)):
        row = tile.starts[np.uint64(upcoming + lane)]
        for word in range(ahead, min(ahead + RUN, width) + LINE_WORDS - 1, LINE_WORDS):
            prefetch(samples, row + word)


@inline
def _multiply(tile: Tile, centres: np.ndarray, j: int, lane: int, start: int, stop: int) -> None:
    """Add up the products over words start to stop: of four centres from j, and two vectors."""
    words, products = tile.words, tile.products
    width = centres.shape[1]
    at = j * TILE + lane
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = broadcast(np.int32(0))
    for word in range(start, stop):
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
def footer(tile: Tile, word: int, lane: int) -> Any:
    """Return the SCALE, NORM or SLACK of a vector of the tile's samples."""
    return load(tile.footers, (FOOTER + word) * TILE + lane)


@inline
def score_of(products: Any, scales: Any, centres: np.ndarray, j: int) -> Any:
    """Return centre j's scores, from its products with a vector of samples and their scales."""
    at = (j + 1) * centres.shape[1]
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
def _keep_footers(tile: Tile, width: int, lanes: int, start: int, stop: int) -> None:
    """Copy whatever the tile's words, start to stop of the rows' width, hold of the footers."""
    for word in range(max(start, width - FOOTER), stop):
        for lane in range(0, lanes, SINGLES):
            values = load(tile.words, (word - start) * TILE + lane)
            store(tile.footers, (FOOTER + word - width) * TILE + lane, values)


@vectorised
def fill_products(screen: Screen, tile: Tile, samples: np.ndarray, lanes: int) -> None:
    """Fill the tile's footers and all its products, for so many lanes."""
    width = samples.shape[1]
    # Memory is fetched a little at a time, while the products keep the CPU busy.
    fetched_each = TILE * CENTRES_AT_ONCE // screen.k + 1
    for start in range(0, width, RUN):
        fetched = 0
        stop = min(start + RUN, width)
        _fill_words(tile, samples, lanes, start, stop)
        _keep_footers(tile, width, lanes, start, stop)
        if start < screen.words:
            for lane in range(0, lanes, 2 * SINGLES):
                for j in range(0, screen.k, CENTRES_AT_ONCE):
                    _fetch_next(tile, samples, stop, fetched, fetched + fetched_each)
                    fetched += fetched_each
                    _multiply(tile, screen.packed, j, lane, start, min(stop, screen.words))
        _fetch_next(tile, samples, stop, fetched, TILE)
