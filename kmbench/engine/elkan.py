"""The assignment step with a lower bound for every centre (Elkan's), which suits many features.

There, distances are so alike that a single bound rules out few samples, but each sample needs few
of the centres. The `screen` gets the products of those `pairs` alone, a tile at a time.

`lower` (k x TILE) is one tile's bounds; a sample's on its own centre is infinite. A mask has a bit
for each lane of the tile.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import ROUND_DOWN, ROUND_UP, round_up
from kmbench.engine.bounds import Pass
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros
from kmbench.engine.packing import NORM, SCALE, SLACK
from kmbench.engine.pairs import fill_pairs, pairs_pay, product
from kmbench.engine.scalars import count_ones
from kmbench.engine.screen import Results, find_nearest, least_rounded, new_results, upper_bounds
from kmbench.engine.screen_scores import (
    LINE_WORDS,
    TILE,
    Screen,
    Tile,
    fill_products,
    footer,
    new_tile,
    score_of,
    start_tile,
)
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    SINGLES,
    broadcast,
    if_less,
    lanes_not_less,
    load,
    load_broadcast,
    prefetch,
    store,
)

_INFINITY = np.float32(np.inf)
_SKIPPED = -_INFINITY  # in place of a product; it makes the score infinite
_SAVING = 4  # the bounds leave about one pair in this many


class _Room(NamedTuple):
    """One task's working memory."""

    tile: Tile
    results: Results
    needs: np.ndarray  # k: a mask of the samples that need each centre


@inline
def _within(lower: np.ndarray, j: int, upper: np.ndarray) -> int:
    """Return a mask of the samples whose bound on centre j does not exceed their upper (TILE)."""
    mask = 0
    for lane in range(0, TILE, SINGLES):
        mask |= lanes_not_less(load(upper, lane), load(lower, j * TILE + lane)) << lane
    return mask


@vectorised
def _loosen(job: Pass, first: int, lower: np.ndarray, upper: np.ndarray) -> int:
    """Widen the bounds of the tile from X[first] on by the centres' drift, and fill upper (TILE).

    Return a mask of the samples that are then in doubt."""
    kept, _, drift = job.bounds
    for lane in range(TILE):
        i = np.uint64(first + lane)
        if i < len(job.X):
            kept[i] = upper[lane] = (kept[i] + drift[np.uint32(job.labels[i])]) * ROUND_UP
        else:
            upper[lane] = -_INFINITY
    doubtful = 0
    for j in range(len(drift)):
        for at in range(j * TILE, (j + 1) * TILE, SINGLES):
            store(lower, at, (load(lower, at) - load_broadcast(drift, j)) * broadcast(ROUND_DOWN))
        doubtful |= _within(lower, j, upper)
    return doubtful


@vectorised
def _tighten(job: Pass, first: int, doubtful: int, tile: Tile, results: Results) -> None:
    """Begin the tile with these samples' own centres alone, and renew their upper bounds."""
    samples, packed = job.samples, job.screen.packed
    upper, scores = results.upper, results.cut_off  # which is not yet in use
    for at in range(0, tile.products.size, SINGLES):
        store(tile.products, at, broadcast(_SKIPPED))
    for lane in range(TILE):
        scores[lane] = _INFINITY
    while doubtful:
        lane = trailing_zeros(doubtful)
        doubtful &= doubtful - 1  # clears the lowest bit
        i = np.uint64(first + lane)
        own = np.uint64(job.labels[i])
        for word in SCALE, NORM, SLACK:
            tile.footers[word, lane] = samples[i, word]
        found = product(samples, np.int64(i), job.screen, np.int64(own))
        tile.products[own, lane] = found
        scores[lane] = found * samples[i, SCALE] * packed[own, SCALE] + packed[own, NORM]
    for lane in range(0, TILE, SINGLES):
        norm, slack, score = footer(tile, NORM, lane), footer(tile, SLACK, lane), load(scores, lane)
        fresh = upper_bounds(job.screen, norm, slack, score)
        store(upper, lane, if_less(score, broadcast(_INFINITY), fresh, load(upper, lane)))


@vectorised
def _renew(screen: Screen, tile: Tile, lower: np.ndarray) -> None:
    """Make the lower bounds afresh, wherever the tile has a product."""
    for j in range(screen.k):
        for lane in range(0, TILE, LINE_WORDS):
            prefetch(lower, lower.size + j * TILE + lane)  # the next tile's, while the CPU is busy
        centre_slack = broadcast(screen.packed[j, SLACK])
        for lane in range(0, TILE, SINGLES):
            at = j * TILE + lane
            products = load(tile.products, at)
            score = score_of(products, footer(tile, SCALE, lane), screen.packed, j)
            fresh = least_rounded(screen, footer(tile, NORM, lane), score)
            fresh = fresh - (footer(tile, SLACK, lane) + centre_slack)
            store(lower, at, if_less(broadcast(_SKIPPED), products, fresh, load(lower, at)))


@inline
def _assign_tile(job: Pass, first: int, room: _Room) -> int:
    """Give new labels and bounds to the tile from X[first] on. Return the distances evaluated."""
    tile, results, needs = room
    X, samples, centres, screen, labels, bounds = job
    lower = bounds.lower[first // TILE]
    doubtful = _loosen(job, first, lower, results.upper)
    if not doubtful:
        return 0
    start_tile(tile, samples, first, len(X))
    _tighten(job, first, doubtful, tile, results)
    distances = count_ones(doubtful)
    for j in range(screen.k):
        needs[j] = _within(lower, j, results.upper)
        distances += count_ones(needs[j])
    if pairs_pay(screen, needs):
        fill_pairs(screen, tile, samples, needs)
    else:
        fill_products(screen, tile, samples, TILE)
        count = min(len(X) - first, TILE)
        doubtful, distances = (1 << count) - 1, count * screen.k
    find_nearest(X, centres, screen, tile, doubtful, results)
    _renew(screen, tile, lower)
    while doubtful:
        lane = trailing_zeros(doubtful)
        doubtful &= doubtful - 1
        i, nearest = np.uint64(first + lane), results.nearest[lane]
        labels[i], bounds.upper[i] = nearest, results.upper[lane]
        lower[np.uint32(nearest), lane] = _INFINITY
    return distances


@vectorised
def _assign_tiles(job: Pass, start: int, stop: int, room: _Room) -> int:
    distances = 0
    for first in range(start, stop, TILE):
        distances += _assign_tile(job, first, room)
    return distances


@kernel
def _assign_block(job: Pass, start: int, stop: int) -> int:
    needs = empty(job.screen.k, np.int64)
    return _assign_tiles(job, start, stop, _Room(new_tile(job.screen), new_results(), needs))


@deferred
def assign_by_elkan(job: Pass, work: int) -> float:
    """Make the pass with a bound for each centre. `work` is that of screening one sample."""
    step = round_up(_SAVING * task_size(work), TILE)
    return parallel_sum(_assign_block, (job,), len(job.X), step, work)
