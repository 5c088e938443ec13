"""The k-means++ seeding: D^2 sampling, where D^2 is the squared distance to the nearest centre.

Samples go in blocks of 64. `weights` (blocks x draws x 64) has the D^2 that each candidate for the
next centre would leave, and `sums` (draws x blocks) their sums, so that a draw can skip whole
blocks. `doubts` (blocks x draws) has a bit for each sample that the candidate may be nearer to.
"""

import numpy as np

from kmbench.engine.direct import is_small
from kmbench.engine.jit import deferred, inline, kernel
from kmbench.engine.numba_internals import empty, read_only, trailing_zeros
from kmbench.engine.packing import origin_shape, pack_samples, packed_shape
from kmbench.engine.rows import CLEARLY_LESS, ROW_WORK, copy_row, row_sum, squared_distance
from kmbench.engine.screen import mark_within
from kmbench.engine.screen_scores import (
    TILE,
    Screen,
    Tile,
    new_screen,
    new_tile,
    screening_work,
)
from kmbench.engine.seeds import random_index, uniform
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, if_less, load, store, sum_lanes
from kmbench.engine.tiles import as_tiles, tile_distances

_BLOCK = 64  # the bits of an integer
_ALL = -1  # in `doubts`
# Packing the samples for the screen pays from this many centres, and this much work for a sample.
_MIN_SCREENED_CENTRES = 8
_MIN_SCREENED_WORK = 64
# With few features, all the distances by tiles cost less than screening them. But tiles are a copy
# of the data, so beyond the first of these it must be of modest size, and be read often enough.
_ALWAYS_TILED_FEATURES, _MAX_TILED_FEATURES = 8, 40
_MAX_TILED_VALUES = 2**23
_MIN_TILED_CANDIDATES = 8


@kernel(allocates=False)
def _screen_with(
    tile: Tile,
    screen: Screen,
    samples: np.ndarray,
    n: int,
    weights: np.ndarray,
    chosen: int,
    doubts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for block in range(start, stop):
        for c in range(screen.k):
            doubts[block, c] = 0
        for lane in range(0, min(_BLOCK, n - block * _BLOCK), TILE):
            first = block * _BLOCK + lane
            present = weights[block, chosen, lane:]
            mark_within(screen, tile, samples, first, n, present, doubts[block], lane)


@kernel
def _screen_blocks(
    screen: Screen,
    samples: np.ndarray,
    n: int,
    weights: np.ndarray,
    chosen: int,
    doubts: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill blocks start to stop of the doubts. Row `chosen` has the present D^2."""
    _screen_with(new_tile(screen), screen, samples, n, weights, chosen, doubts, start, stop)


@deferred
def _screen_candidates(
    candidates: np.ndarray,
    samples: np.ndarray,
    origin: np.ndarray,
    n: int,
    weights: np.ndarray,
    chosen: int,
    doubts: np.ndarray,
) -> int:
    count, d = candidates.shape
    screen = new_screen(candidates, origin)
    work = _BLOCK * screening_work(count, d)
    arguments = screen, samples, n, weights, chosen, doubts
    return int(parallel_sum(_screen_blocks, arguments, len(doubts), task_size(work), work))


@inline
def _try_doubtful(
    X: np.ndarray,
    candidates: np.ndarray,
    doubts: np.ndarray,
    weights: np.ndarray,
    chosen: int,
    block: int,
) -> None:
    """Fill a block of the weights, with the distances of the doubtful samples alone."""
    count, table = len(candidates), block * weights.shape[1] * _BLOCK
    any_doubt = 0
    for c in range(count):
        any_doubt |= doubts[block, c]
        for lane in range(0, _BLOCK, DOUBLES):
            present = load(weights, table + chosen * _BLOCK + lane)
            store(weights, table + c * _BLOCK + lane, present)
    while any_doubt and block * _BLOCK + trailing_zeros(any_doubt) < len(X):
        lane = trailing_zeros(any_doubt)
        any_doubt &= any_doubt - 1  # clears the lowest bit
        for c in range(count):
            if doubts[block, c] >> lane & 1:
                squared = squared_distance(X, block * _BLOCK + lane, candidates, c)
                at = np.uint64(table + c * _BLOCK + lane)
                weights.flat[at] = squared if squared < weights.flat[at] else weights.flat[at]


@inline
def _try_tiles(
    tiles: np.ndarray, candidates: np.ndarray, weights: np.ndarray, chosen: int, block: int
) -> None:
    """Fill a block of the weights, with the distances of all its samples."""
    table = block * weights.shape[1] * _BLOCK
    for lane in range(0, _BLOCK, DOUBLES):
        tile = min((block * _BLOCK + lane) // DOUBLES, len(tiles) - 1)  # beyond it, weights are 0
        present = load(weights, table + chosen * _BLOCK + lane)
        for c in range(len(candidates)):
            squared = tile_distances(tiles, tile, candidates, c)
            store(weights, table + c * _BLOCK + lane, if_less(squared, present, squared, present))


@inline
def _try_candidates(
    X: np.ndarray,
    tiles: np.ndarray,
    candidates: np.ndarray,
    doubts: np.ndarray,
    weights: np.ndarray,
    chosen: int,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill blocks start to stop of the weights and sums. Row `chosen` has the present D^2."""
    for block in range(start, stop):
        if len(tiles):
            _try_tiles(tiles, candidates, weights, chosen, block)
        else:
            _try_doubtful(X, candidates, doubts, weights, chosen, block)
        table = block * weights.shape[1] * _BLOCK
        for c in range(len(candidates)):
            total = broadcast(0.0)
            for lane in range(0, _BLOCK, DOUBLES):
                total = total + load(weights, table + c * _BLOCK + lane)
            sums[c, block] = sum_lanes(total)


@kernel(allocates=False)
def _index_at(weights: np.ndarray, amount: float) -> tuple[int, float]:
    """Return the index at which the running sum passes this amount, and the amount left there.

    It is never one of weight zero."""
    index = 0
    while index < len(weights) - 1 and amount >= weights[index]:
        amount -= weights[index]
        index += 1
    while index > 0 and weights[index] == 0:  # rounding has carried it past the end
        index -= 1
        amount = np.inf
    return index, amount


@inline
def _best_candidate(sums: np.ndarray, count: int) -> tuple[int, float]:
    """Return the first of `count` candidates that leaves the least sum of D^2, and that sum."""
    best, least = 0, np.inf
    for c in range(count):
        total = row_sum(sums, c)
        if total < least * CLEARLY_LESS:
            best, least = c, total
    return best, least


@kernel
def plus_plus(X: np.ndarray, stream: np.ndarray, centres: np.ndarray, draws: int) -> None:
    """Fill centres (k x d) with rows of X (n x d). Each but the first is the best of `draws`."""
    (n, d), k = X.shape, len(centres)
    blocks = (n + _BLOCK - 1) // _BLOCK
    copy_pays = X.size <= _MAX_TILED_VALUES and k * draws >= _MIN_TILED_CANDIDATES
    tiled = d <= (_MAX_TILED_FEATURES if copy_pays else _ALWAYS_TILED_FEATURES)
    tiles = as_tiles(X[: n * tiled])
    work = draws * (d if tiled else d + ROW_WORK)
    screened = k >= _MIN_SCREENED_CENTRES and work >= _MIN_SCREENED_WORK and not is_small(X)
    screened = screened and not tiled
    samples = empty(packed_shape(n * screened, d), np.float32)
    origin = empty(origin_shape(d), np.float64)
    if screened:
        pack_samples(X, origin, samples)
    candidates, sums = empty((draws, d), np.float64), empty((draws, blocks), np.float64)
    weights, doubts = empty((blocks, draws, _BLOCK), np.float64), empty((blocks, draws), np.int64)
    for block in range(blocks):
        for lane in range(_BLOCK):
            weights[block, 0, lane] = np.inf if block * _BLOCK + lane < n else 0.0
        for c in range(draws):
            doubts[block, c] = _ALL

    copy_row(X, random_index(stream, n), candidates, 0)
    count, chosen, potential = 1, 0, 0.0  # the last is the sum of D^2
    for j in range(k):
        if j > 0:
            count = draws
            for c in range(draws):
                block, left = _index_at(sums[chosen], uniform(stream) * potential)
                row = block * _BLOCK + _index_at(weights[block, chosen], left)[0]
                copy_row(X, row, candidates, c)
            if screened:
                _screen_candidates(candidates, samples, origin, n, weights, chosen, doubts)
        if count > 1 or j < k - 1:  # else there is no choice to make, and no draw to come
            block_work = _BLOCK * (work // (j + 1) + draws if screened else work)
            arguments = X, tiles, read_only(candidates[:count]), doubts, weights, chosen, sums
            parallel_sum(_try_candidates, arguments, blocks, task_size(block_work), block_work)
            chosen, potential = _best_candidate(sums, count)
        copy_row(candidates, chosen, centres, j)
