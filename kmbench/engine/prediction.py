"""The nearest centres of new samples, and their distances to all centres, in one pass over them.

The samples may have any magnitude and need not be finite. Each result depends on its own sample
alone. `squared` (n) receives the squared distances to the nearest centres, unless it is empty.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros, zeros
from kmbench.engine.packing import CHUNK, ERROR, FOOTER, LENGTH, NORM, SCALE, origin_shape
from kmbench.engine.rows import (
    LINE_BYTES,
    ROW_WORK,
    TIE_FACTOR,
    add_row,
    squared_distance,
    two_nearest,
)
from kmbench.engine.screen import (
    CENTRES_AT_ONCE,
    TILE,
    Results,
    Screen,
    Tile,
    find_nearest,
    footer,
    multiply,
    new_results,
    new_screen,
    new_tile,
    screening_work,
    start_tile,
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    SINGLES,
    as_floats,
    as_pairs,
    broadcast,
    lanes_not_less,
    load,
    maximum,
    multiply_add,
    multiply_add_pairs,
    prefetch,
    rint,
    sqrt,
    store,
    store_first,
    transpose,
)

# The label of a sample whose float64 distances overflow, underflow or are not numbers.
UNRESOLVED = -1

_MAX_SCREENED_NORM = np.float32(2.0**86)  # for a sample's or a centre's squared length
_MIN_SCALE = np.float32(1e-22)  # a value whose square underflows in float32 still fits in an int16
# Float32 arithmetic moves a sample by less than 2^-22 of its length. These factors add that to the
# error of rounding to integers, since (a + b)^2 <= 1.1 a^2 + 11 b^2.
_ERROR_MARGIN = np.float32(1.11)
_NORM_ERROR = np.float32(12 * 2.0**-44)
# Beyond this squared distance, a tie may mean that the differences between the centres were lost
# in rounding. No screened sample is this far from a centre.
_FAR = 2.0**90
_UNDERFLOW = 2.0**-900
# Tasks are longer than usual, because each allocates its working memory.
_TASKS_AT_ONCE = 8
_MIN_TASK_SAMPLES = 4 * TILE


@kernel(allocates=False)
def _label_directly(
    X: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Label samples start to stop from their float64 distances to all the centres."""
    for i in range(start, stop):
        nearest, first, second = two_nearest(X, i, centres)
        is_resolved = second > _UNDERFLOW and (first < _FAR or first < second * TIE_FACTOR)
        labels[i] = nearest if is_resolved else UNRESOLVED
        if len(squared):
            squared[i] = first


@kernel(allocates=False)
def label_directly(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, squared: np.ndarray
) -> None:
    """Fill labels (n) with the nearest of the centres (k x d). This is faster for few samples."""
    work = len(centres) * (X.shape[1] + ROW_WORK)
    parallel_sum(_label_directly, (X, centres, labels, squared), len(X), task_size(work), work)


class _Buffers(NamedTuple):
    """One task's working memory."""

    centred: np.ndarray  # (TILE + SINGLES) x d, float32; the last rows are padding
    starts: np.ndarray  # TILE: the flat indices of its rows
    columns: np.ndarray  # features x TILE: `centred`, transposed
    tile: Tile
    results: Results


@inline
def _fill_columns(X: np.ndarray, origins: np.ndarray, buffers: _Buffers) -> None:
    """Fill the columns with the tile's samples X, minus the origin in each row of `origins`."""
    centred, starts, columns, _, _ = buffers
    d = X.shape[1]
    for index in range(X.size):
        centred.flat[index] = X.flat[index] - origins.flat[index]
    for lane in range(0, TILE, SINGLES):
        for t in range(0, d, SINGLES):
            transpose(centred, starts[lane:], t, columns, t * TILE + lane, TILE)
        store(columns, d * TILE + lane, broadcast(np.float32(0)))  # completes the last pair


@inline
def _pack_columns(columns: np.ndarray, words: int, lane: int, footers: np.ndarray) -> None:
    """Pack a vector of samples in place, as `packing` does, and fill in their footers.

    Each lane processes one sample in float32, which is several times as fast as packing by rows.
    """
    zero = longest = broadcast(np.float32(0))
    for start in range(0, words, CHUNK):
        even = odd = zero
        for word in range(start, min(start + CHUNK, words)):
            a = load(columns, 2 * word * TILE + lane)
            b = load(columns, (2 * word + 1) * TILE + lane)
            even, odd = multiply_add(a, a, even), multiply_add(b, b, odd)
        longest = maximum(even + odd, longest)
    scale = sqrt(longest) * broadcast(np.float32(1 / LENGTH)) + broadcast(_MIN_SCALE)
    factor = broadcast(np.float32(1)) / scale
    norm = error = zero
    for start in range(0, words, CHUNK):
        squares, even, odd = broadcast(np.int32(0)), zero, zero
        for word in range(start, min(start + CHUNK, words)):
            a = load(columns, 2 * word * TILE + lane) * factor
            b = load(columns, (2 * word + 1) * TILE + lane) * factor
            pairs = as_pairs(rint(a), rint(b))
            store(columns, word * TILE + lane, pairs)
            squares = multiply_add_pairs(pairs, pairs, squares)
            a, b = a - rint(a), b - rint(b)
            even, odd = multiply_add(a, a, even), multiply_add(b, b, odd)
        norm, error = norm + as_floats(squares), error + (even + odd)
    error = sqrt(multiply_add(norm, broadcast(_NORM_ERROR), error * broadcast(_ERROR_MARGIN)))
    store(footers, (FOOTER + SCALE) * TILE + lane, scale)
    store(footers, (FOOTER + NORM) * TILE + lane, norm * scale * scale)
    store(footers, (FOOTER + ERROR) * TILE + lane, error * scale)


@inline
def _fill_products(X: np.ndarray, screen: Screen, buffers: _Buffers) -> None:
    """Multiply the packed columns by the centres, and prefetch the samples that follow X."""
    _, starts, columns, tile, _ = buffers
    line = LINE_BYTES // X.itemsize
    ahead, end = X.size, 2 * X.size
    lines_per_step = (
        min(X.shape[1], 2 * CHUNK) * 2 * SINGLES * CENTRES_AT_ONCE // (line * screen.k) + 1
    )
    for start in range(0, screen.words, CHUNK):
        part = Tile(starts, columns[start:], tile.products, tile.footers)
        for lane in range(0, TILE, 2 * SINGLES):
            for j in range(0, screen.k, CENTRES_AT_ONCE):
                stop = min(ahead + lines_per_step * line, end)
                while ahead < stop:
                    prefetch(X, ahead)
                    ahead += line
                multiply(part, screen.packed, j, lane, start, min(start + CHUNK, screen.words))


@vectorised
def _screen_tile(
    X: np.ndarray,
    centres: np.ndarray,
    screen: Screen,
    origins: np.ndarray,
    buffers: _Buffers,
    labels: np.ndarray,
    squared: np.ndarray,
) -> None:
    """Label at most TILE samples. They are packed here, so that they never leave the cache."""
    _, _, columns, tile, results = buffers
    _fill_columns(X, origins, buffers)
    out_of_range = 0
    for lane in range(0, TILE, SINGLES):
        _pack_columns(columns, screen.words, lane, tile.footers)
        norm = footer(tile, NORM, lane) + footer(tile, ERROR, lane)  # NaN unless all are finite
        out_of_range |= lanes_not_less(norm, broadcast(_MAX_SCREENED_NORM)) << lane
    all_samples = (1 << len(X)) - 1
    _fill_products(X, screen, buffers)
    find_nearest(X, centres, screen, tile, all_samples & ~out_of_range, results)
    # Without a positive lower bound, the float64 distances may have underflowed.
    remaining = out_of_range
    for lane in range(0, TILE, SINGLES):
        store_first(labels, lane, len(X) - lane, load(results.nearest, lane))
        remaining |= lanes_not_less(broadcast(np.float32(0)), load(results.lower, lane)) << lane
    remaining &= all_samples
    for i in range(len(squared)):
        if not remaining >> i & 1:
            squared[i] = squared_distance(X, i, centres, np.int64(labels[i]))
    while remaining:
        i = int(trailing_zeros(remaining))
        remaining &= remaining - 1  # clears the lowest bit
        _label_directly(X, centres, labels, squared, i, i + 1)


@kernel
def _screen_block(
    X: np.ndarray,
    centres: np.ndarray,
    screen: Screen,
    origins: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
    start: int,
    stop: int,
) -> None:
    d = X.shape[1]
    buffers = _Buffers(
        zeros((TILE + SINGLES, d), np.float32),
        empty(TILE, np.int64),
        empty((round_up(d + 1, SINGLES), TILE), np.float32),
        new_tile(screen),
        new_results(),
    )
    for lane in range(TILE):
        buffers.starts[lane] = lane * d
    start_tile(buffers.tile, screen.packed, 0, TILE)
    for first in range(start, stop, TILE):
        rows = slice(first, first + TILE)
        _screen_tile(X[rows], centres, screen, origins, buffers, labels[rows], squared[rows])


@kernel
def label_by_screen(
    X: np.ndarray, centres: np.ndarray, origins: np.ndarray, labels: np.ndarray, squared: np.ndarray
) -> None:
    """Give the same results as `label_directly`, faster for many samples.

    `origins` (TILE x d, in the dtype of X) repeats a point near the centres.
    """
    k, d = centres.shape
    origin = zeros(origin_shape(d), np.float64)
    add_row(origin, 0, origins, 0, 1.0, 0, d)
    packed, _, words, shrink, grow, max_error, relative_error = new_screen(centres, origin)
    # The margins are doubled, because the samples' norms are summed in float32.
    screen = Screen(packed, k, words, shrink * shrink, grow * grow, max_error, relative_error)
    for j in range(k):
        if not packed[j, NORM] < _MAX_SCREENED_NORM:
            label_directly(X, centres, labels, squared)
            return
    work = screening_work(k, d)
    step = round_up(_TASKS_AT_ONCE * task_size(work), _MIN_TASK_SAMPLES)
    parallel_sum(_screen_block, (X, centres, screen, origins, labels, squared), len(X), step, work)


@vectorised
def finish_distances(
    X: np.ndarray,
    centres: np.ndarray,
    sample_norms: np.ndarray,
    centre_norms: np.ndarray,
    limits: np.ndarray,
    table: np.ndarray,
) -> bool:
    """Convert table (n x k) from the products -2 x.c to distances. Return whether all are finite.

    The products and the squared norms (n and k) may refer to any one origin. A squared distance
    that is below limits[0] (|x|^2 + |c|^2) + limits[1] has lost precision, and one that is not
    finite may have overflowed. Both are recomputed from X (n x d) and the centres (k x d).
    """
    fraction, minimum, flag = limits[0], limits[1], -limits[0]
    all_finite = True
    for i in range(len(X)):
        row, sample_norm = table[i], sample_norms[i]
        flagged = False
        for j in range(len(row)):
            norms = sample_norm + centre_norms[j]
            squared = row[j] + norms
            is_accurate = (squared > norms * fraction + minimum) & (squared < np.float32(np.inf))
            row[j] = np.sqrt(squared) if is_accurate else flag
            flagged |= not is_accurate
        if flagged:
            for j in range(len(row)):
                if row[j] < 0:
                    row[j] = np.sqrt(squared_distance(X, i, centres, j))
                    all_finite &= row[j] < np.inf
    return all_finite
