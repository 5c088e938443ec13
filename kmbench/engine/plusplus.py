"""k-means++ seeding, which requires at least as many distinct rows as centres."""

from typing import Any

import numpy as np

from kmbench.engine.direct import is_small
from kmbench.engine.distance_tables import as_tiles, tile_distances
from kmbench.engine.jit import deferred, inline, kernel
from kmbench.engine.numba_internals import empty, read_only, trailing_zeros
from kmbench.engine.packing import origin_shape, pack_samples, packed_shape
from kmbench.engine.rows import ROW_WORK, TIE_FACTOR, copy_row, row_sum, squared_distance
from kmbench.engine.screen import (
    TILE,
    Screen,
    Tile,
    mark_within,
    new_screen,
    new_tile,
    screening_work,
)
from kmbench.engine.seeds import random_index, uniform
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, if_less, load, load_first, store, sum_lanes

_BLOCK = 64  # k-means++ processes samples in blocks of the width of a bit mask
_ALL_SAMPLES = -1  # a mask with every bit set
# k-means++ uses the screen with at least this many centres, and this much work per sample.
_MIN_SCREENED_CENTRES = 8
_MIN_SCREENED_WORK = 64
# With few features, computing all distances from tiles is faster than screening. Tiles are a copy
# of the data, so above _ALWAYS_TILED_FEATURES they are used only if the data is of moderate size
# and is read often enough.
_ALWAYS_TILED_FEATURES, _MAX_TILED_FEATURES = 8, 40
_MAX_TILED_VALUES = 2**23
_MIN_TILED_CANDIDATES = 8


@kernel(allocates=False)
def _screen_tiles(
    tile: Tile,
    screen: Screen,
    samples: np.ndarray,
    n: int,
    costs: np.ndarray,
    chosen: int,
    masks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Implement `_screen_blocks` in a non-allocating kernel, which counts no references."""
    for block in range(start, stop):
        for c in range(screen.k):
            masks[block, c] = 0
        for lane in range(0, min(_BLOCK, n - block * _BLOCK), TILE):
            first = block * _BLOCK + lane
            current = costs[block, chosen, lane:]
            mark_within(screen, tile, samples, first, n, current, masks[block], lane)


@kernel
def _screen_blocks(
    screen: Screen,
    samples: np.ndarray,
    n: int,
    costs: np.ndarray,
    chosen: int,
    masks: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill the masks of blocks start to stop. Row `chosen` of the costs has the current D^2."""
    _screen_tiles(new_tile(screen), screen, samples, n, costs, chosen, masks, start, stop)


@deferred
def _screen_candidates(
    candidates: np.ndarray,
    samples: np.ndarray,
    origin: np.ndarray,
    n: int,
    costs: np.ndarray,
    chosen: int,
    masks: np.ndarray,
) -> int:
    count, d = candidates.shape
    screen = new_screen(candidates, origin)
    work = _BLOCK * screening_work(count, d)
    arguments = screen, samples, n, costs, chosen, masks
    return int(parallel_sum(_screen_blocks, arguments, len(masks), task_size(work), work))


@inline
def _update_masked(
    X: np.ndarray,
    candidates: np.ndarray,
    masks: np.ndarray,
    costs: np.ndarray,
    chosen: int,
    block: int,
) -> None:
    """Fill one block of the costs, computing distances only for the samples in the masks."""
    count, table = len(candidates), block * costs.shape[1] * _BLOCK
    any_mask = 0
    for c in range(count):
        any_mask |= masks[block, c]
        for lane in range(0, _BLOCK, DOUBLES):
            current = load(costs, table + chosen * _BLOCK + lane)
            store(costs, table + c * _BLOCK + lane, current)
    while any_mask and block * _BLOCK + trailing_zeros(any_mask) < len(X):
        lane = trailing_zeros(any_mask)
        any_mask &= any_mask - 1  # clears the lowest bit
        for c in range(count):
            if masks[block, c] >> lane & 1:
                squared = squared_distance(X, block * _BLOCK + lane, candidates, c)
                at = np.uint64(table + c * _BLOCK + lane)
                costs.flat[at] = squared if squared < costs.flat[at] else costs.flat[at]


@inline
def _update_from_tiles(
    tiles: np.ndarray, candidates: np.ndarray, costs: np.ndarray, chosen: int, block: int
) -> None:
    """Fill one block of the costs, computing the distances of all its samples."""
    table = block * costs.shape[1] * _BLOCK
    for lane in range(0, _BLOCK, DOUBLES):
        tile = min((block * _BLOCK + lane) // DOUBLES, len(tiles) - 1)  # the padding has cost 0
        current = load(costs, table + chosen * _BLOCK + lane)
        for c in range(len(candidates)):
            squared = tile_distances(tiles, tile, candidates, c)
            store(costs, table + c * _BLOCK + lane, if_less(squared, current, squared, current))


@inline
def _weighted(values: Any, weights: np.ndarray | None, first: int) -> Any:
    """Return a vector of values times the weights of the samples from `first` on."""
    if weights is None:
        return values
    return values * load_first(weights, first, len(weights) - first)


@inline
def _evaluate_candidates(
    X: np.ndarray,
    weights: np.ndarray | None,
    tiles: np.ndarray,
    candidates: np.ndarray,
    masks: np.ndarray,
    costs: np.ndarray,
    chosen: int,
    sums: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill blocks start to stop of the costs and sums. Row `chosen` has the current D^2."""
    for block in range(start, stop):
        if len(tiles):
            _update_from_tiles(tiles, candidates, costs, chosen, block)
        else:
            _update_masked(X, candidates, masks, costs, chosen, block)
        table = block * costs.shape[1] * _BLOCK
        for c in range(len(candidates)):
            total = broadcast(0.0)
            for lane in range(0, _BLOCK, DOUBLES):
                values = load(costs, table + c * _BLOCK + lane)
                total = total + _weighted(values, weights, block * _BLOCK + lane)
            sums[c, block] = sum_lanes(total)


@kernel(allocates=False)
def _search_cumulative(weights: np.ndarray, amount: float) -> tuple[int, float]:
    """Return the index at which the cumulative weight exceeds `amount`, and the remainder.

    An index with zero weight is never returned.
    """
    index = 0
    while index < len(weights) - 1 and amount >= weights[index]:
        amount -= weights[index]
        index += 1
    while index > 0 and weights[index] == 0:  # rounding took the search past the end
        index -= 1
        amount = np.inf
    return index, amount


@inline
def _random_sample(stream: np.ndarray, n: int, weights: np.ndarray | None) -> int:
    """Return one of n samples, drawn in proportion to the weights (n) if there are any."""
    if weights is None:
        return random_index(stream, n)
    total = 0.0
    for i in range(n):
        total += weights[i]
    return _search_cumulative(weights, uniform(stream) * total)[0]


@inline
def _best_candidate(sums: np.ndarray, count: int) -> tuple[int, float]:
    """Return the first of `count` candidates with the smallest sum of D^2, and that sum."""
    best, minimum = 0, np.inf
    for c in range(count):
        total = row_sum(sums, c)
        if total < minimum * TIE_FACTOR:
            best, minimum = c, total
    return best, minimum


@kernel
def kmeans_plusplus(
    X: np.ndarray,
    weights: np.ndarray | None,
    stream: np.ndarray,
    centres: np.ndarray,
    n_candidates: int,
) -> None:
    """Fill centres (k x d) with rows of X (n x d) by k-means++.

    Each centre after the first is the best of `n_candidates` rows, which are sampled in proportion
    to their weight times D^2, the squared distance to the nearest centre. Integer weights (n)
    therefore give the same centres as repeated rows. The working arrays are:

    - `costs` (blocks x n_candidates x 64): the D^2 that would result from each candidate.
    - `sums` (n_candidates x blocks): each block's weighted sum, so that sampling can skip blocks.
    - `masks` (blocks x n_candidates): one bit for each sample that the candidate may be nearer to.
    """
    (n, d), k = X.shape, len(centres)
    blocks = (n + _BLOCK - 1) // _BLOCK
    copy_is_faster = X.size <= _MAX_TILED_VALUES and k * n_candidates >= _MIN_TILED_CANDIDATES
    tiled = d <= (_MAX_TILED_FEATURES if copy_is_faster else _ALWAYS_TILED_FEATURES)
    tiles = as_tiles(X[: n * tiled])  # empty unless `tiled`
    work = n_candidates * (d if tiled else d + ROW_WORK)
    screen_is_faster = k >= _MIN_SCREENED_CENTRES and work >= _MIN_SCREENED_WORK
    screened = screen_is_faster and not tiled and not is_small(X)
    samples = empty(packed_shape(n * screened, d), np.float32)
    origin = empty(origin_shape(d), np.float64)
    if screened:
        pack_samples(X, origin, samples)
    candidates = empty((n_candidates, d), np.float64)
    sums = empty((n_candidates, blocks), np.float64)
    costs = empty((blocks, n_candidates, _BLOCK), np.float64)
    masks = empty((blocks, n_candidates), np.int64)
    block_costs = empty(_BLOCK, np.float64)
    for block in range(blocks):
        for lane in range(_BLOCK):
            costs[block, 0, lane] = np.inf if block * _BLOCK + lane < n else 0.0
        for c in range(n_candidates):
            masks[block, c] = _ALL_SAMPLES

    copy_row(X, _random_sample(stream, n, weights), candidates, 0)
    count, chosen, potential = 1, 0, 0.0  # the potential is the sum of D^2
    for j in range(k):
        if j > 0:
            count = n_candidates
            for c in range(n_candidates):
                block, remainder = _search_cumulative(sums[chosen], uniform(stream) * potential)
                for lane in range(0, _BLOCK, DOUBLES):
                    values = load(costs, (block * n_candidates + chosen) * _BLOCK + lane)
                    store(block_costs, lane, _weighted(values, weights, block * _BLOCK + lane))
                row = block * _BLOCK + _search_cumulative(block_costs, remainder)[0]
                copy_row(X, row, candidates, c)
            if screened:
                _screen_candidates(candidates, samples, origin, n, costs, chosen, masks)
        if count > 1 or j < k - 1:  # a single candidate for the last centre needs no evaluation
            block_work = _BLOCK * (work // (j + 1) + n_candidates if screened else work)
            arguments = X, weights, tiles, read_only(candidates[:count]), masks, costs, chosen, sums
            parallel_sum(_evaluate_candidates, arguments, blocks, task_size(block_work), block_work)
            chosen, potential = _best_candidate(sums, count)
        copy_row(candidates, chosen, centres, j)
