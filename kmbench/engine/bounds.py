"""The assignment step, skipping the samples and the groups of centres that bounds rule out.

With one group these are Hamerly's bounds; with several, Ding et al.'s "Yinyang" bounds. The samples
that they leave in doubt go to the `screen` or, with few features, to `direct`. Small data needs no
bounds, and goes there whole.

Indices are cast to unsigned in hot loops, which spares numba's check for negative ones.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import ROUND_DOWN, ROUND_UP, round_up
from kmbench.engine.direct import (
    NARROW_FEATURES,
    as_columns,
    assign_rows,
    assign_small,
    is_small,
    new_rounded,
    round_centres,
)
from kmbench.engine.jit import deferred, inline, kernel, lean, vectorised
from kmbench.engine.numba_internals import empty, trailing_zeros, zeros
from kmbench.engine.packing import origin_shape, pack_samples, packed_shape
from kmbench.engine.progress import checkpoint
from kmbench.engine.scores import (
    CENTRES_AT_ONCE,
    FIRST_GROUP,
    NEAREST,
    TILE,
    UPPER,
    Screen,
    Tile,
    new_screen,
    new_tile,
    screening_work,
)
from kmbench.engine.screen import screen_tile
from kmbench.engine.sharing import share, task_size
from kmbench.engine.simd import SINGLES, broadcast, load_first, unequal_lanes

# Samples are sieved in blocks. Each is a task, so there should be several; but the longer one is,
# the more of its tiles hold a single cluster. The bounds of the longest still stay in the cache.
_BLOCKS = 16
_MAX_BLOCK = 8192
_MIN_GROUP_VALUES = 1024  # centres x features: a smaller group is cheaper to scan than to bound
_MIN_FEATURES_PER_GROUP = 4  # so that a sample's bounds are less to read than the packed sample
_MAX_GROUPS = 16  # each costs a bound for every sample, and a bit of an int32
_BITS = 64  # of an integer
_SMALL_PASS_WORK = 2000  # what the least of passes takes


class Bounds(NamedTuple):
    """Float32 bounds on distances (not squared)."""

    upper: np.ndarray  # n: on the distance to the sample's own centre
    lower: np.ndarray  # groups x n: on the distance to any other centre of the group
    drift: np.ndarray  # k: how far each centre has moved since the bounds were last loosened


class Workspace(NamedTuple):
    """The data as the assignment step reads it."""

    samples: np.ndarray  # packed; for small data, its columns; for narrow data, nothing
    origin: np.ndarray  # of the packing
    rounded: np.ndarray  # for those two, room for the centres in float32


class _Pass(NamedTuple):
    """What the blocks of one pass share."""

    X: np.ndarray
    samples: np.ndarray  # X packed
    centres: np.ndarray
    screen: Screen
    labels: np.ndarray
    bounds: Bounds


@lean
def group_size(X: np.ndarray, k: int) -> int:
    """Return how many successive centres share a lower bound."""
    d = X.shape[1]
    groups = min(min(k * d // _MIN_GROUP_VALUES, d // _MIN_FEATURES_PER_GROUP), _MAX_GROUPS)
    if groups == 0 or is_small(X):
        groups = 1
    return round_up((k + groups - 1) // groups, CENTRES_AT_ONCE)


@kernel
def new_workspace(X: np.ndarray, k: int) -> Workspace:
    """Return what is needed to assign this X, and no other, to k centres."""
    n, d = X.shape
    origin = empty(origin_shape(d), np.float64)
    if is_small(X):
        return Workspace(as_columns(X), origin, new_rounded(k, d))
    if d <= NARROW_FEATURES:
        return Workspace(empty((0, 0), np.float32), origin, new_rounded(k, d))
    samples = empty(packed_shape(n, d), np.float32)
    pack_samples(X, origin, samples)
    return Workspace(samples, origin, samples)


@inline
def _loosen(
    bounds: Bounds, labels: np.ndarray, size: int, start: int, open_groups: np.ndarray
) -> None:
    """Widen the bounds of a block of samples by the centres' drift, in groups of this size.

    Fill open_groups (block) with a bit for each group that may hold a nearer centre.
    """
    stop = start + len(open_groups)
    upper = bounds.upper[start:stop]
    own = labels[start:stop]
    drift = bounds.drift
    for i in range(len(upper)):
        upper[i] = (upper[i] + drift[np.uint32(own[i])]) * ROUND_UP
        open_groups[i] = 0
    for group in range(len(bounds.lower)):
        lower = bounds.lower[group][start:stop]
        most_drift = np.float32(0)
        for j in range(group * size, min(group * size + size, len(drift))):
            most_drift = max(most_drift, drift[j])
        for i in range(len(upper)):
            lower[i] = (lower[i] - most_drift) * ROUND_DOWN
            open_groups[i] |= np.int32(1 << group if lower[i] <= upper[i] else 0)


@vectorised
def _doubtful_rows(
    bounds: Bounds,
    labels: np.ndarray,
    size: int,
    start: int,
    open_groups: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Do `_loosen`, fill rows (block) with the samples left in doubt, and return their number."""
    _loosen(bounds, labels, size, start, open_groups)
    count = 0
    for first in range(0, len(open_groups), _BITS):
        doubtful = 0  # so many bits at once, since the end of their loop is often mispredicted
        for lane in range(0, _BITS, SINGLES):
            groups = load_first(open_groups, first + lane, len(open_groups) - first - lane)
            doubtful |= unequal_lanes(groups, broadcast(np.int32(0))) << lane
        while doubtful:
            rows[np.uint64(count)] = start + first + trailing_zeros(doubtful)
            doubtful &= doubtful - 1  # clears the lowest bit
            count += 1
    return count


@kernel
def _sorted_by_label(rows: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Return these rows (int32) in the order of their labels, by a counting sort."""
    starts = zeros(k + 1, np.int32)
    for i in rows:
        starts[np.uint32(labels[np.uint32(i)] + 1)] += 1
    for j in range(k):
        starts[j + 1] += starts[j]
    ordered = empty(len(rows), np.int32)
    for i in rows:
        label = np.uint32(labels[np.uint32(i)])
        ordered[np.uint32(starts[label])] = i
        starts[label] += 1
    return ordered


@kernel
def rows_by_cluster(labels: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the samples (n), cluster after cluster."""
    rows = empty(len(labels), np.int32)
    for i in range(len(labels)):
        rows[i] = i
    return _sorted_by_label(rows, labels, k)


@inline
def _groups_to_scan(
    rows: np.ndarray, labels: np.ndarray, size: int, start: int, open_groups: np.ndarray
) -> int:
    """Return a bit for each group that at least one of these rows must be compared with.

    The rows are sorted by label, and belong to the block that begins at `start`.
    """
    groups = 0
    for i in rows:
        groups |= open_groups[np.uint64(i - start)]
    for own_group in range(labels[rows[0]] // size, labels[rows[-1]] // size + 1):
        groups |= 1 << own_group
    return groups


@inline
def _scatter_results(
    results: np.ndarray, rows: np.ndarray, groups: int, labels: np.ndarray, bounds: Bounds
) -> None:
    """Copy the screen's results to the labels and bounds of a tile's rows (up to TILE)."""
    for lane in range(len(rows)):
        i = np.uint32(rows[lane])
        labels[i] = np.int32(results[NEAREST, lane])
        bounds.upper[i] = results[UPPER, lane]
    for group in range(len(bounds.lower)):
        if groups >> group & 1:
            for lane in range(len(rows)):
                bounds.lower[group, np.uint32(rows[lane])] = results[FIRST_GROUP + group, lane]


@vectorised
def _assign_rows(
    job: _Pass, tile: Tile, rows: np.ndarray, start: int, open_groups: np.ndarray
) -> int:
    """Screen these rows of the block that begins at `start`. Return the distances evaluated."""
    X, samples, centres, screen, labels, bounds = job
    size = screen.group_size
    distances = 0
    for first in range(0, len(rows), TILE):
        tile_rows = rows[first : first + TILE]
        groups = 1
        if len(bounds.lower) > 1:
            groups = _groups_to_scan(tile_rows, labels, size, start, open_groups)
        screen_tile(X, samples, rows[first:], centres, screen, tile, groups)
        _scatter_results(tile.results, tile_rows, groups, labels, bounds)
        for group in range(len(bounds.lower)):
            distances += (groups >> group & 1) * min(size, screen.k - group * size) * len(tile_rows)
    return distances


@kernel
def _assign_block(job: _Pass, start: int, stop: int) -> int:
    """Give new labels and bounds to samples start to stop. Return the distances evaluated."""
    size, groups = job.screen.group_size, len(job.bounds.lower)
    open_groups, rows = empty(stop - start, np.int32), empty(stop - start, np.int32)
    rows = rows[: _doubtful_rows(job.bounds, job.labels, size, start, open_groups, rows)]
    if groups > 1:  # samples of one cluster need the same groups, so they should share tiles
        rows = _sorted_by_label(rows, job.labels, job.screen.k)
    return _assign_rows(job, new_tile(job.screen, groups), rows, start, open_groups)


@inline
def _block_size(n: int, work: int) -> int:
    return round_up(min(max(n // _BLOCKS + 1, task_size(work)), _MAX_BLOCK), TILE)


@kernel
def _assign_narrow_block(
    X: np.ndarray,
    centres: np.ndarray,
    rounded: np.ndarray,
    labels: np.ndarray,
    bounds: Bounds,
    start: int,
    stop: int,
) -> int:
    """Do `_assign_block` for narrow data, whose centres are all one group."""
    open_groups, rows = empty(stop - start, np.int32), empty(stop - start, np.int32)
    count = _doubtful_rows(bounds, labels, len(centres), start, open_groups, rows)
    assign_rows(X, rows[:count], centres, rounded, (labels, bounds.upper, bounds.lower[0]))
    return count * len(centres)


@deferred
def _assign_narrow(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, bounds: Bounds, rounded: np.ndarray
) -> float:
    work = screening_work(len(centres), X.shape[1])
    arguments = X, centres, rounded, labels, bounds
    return share(_assign_narrow_block, arguments, len(X), _block_size(len(X), work), work)


@deferred
def _assign_large(
    X: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    bounds: Bounds,
    samples: np.ndarray,
    origin: np.ndarray,
) -> float:
    n, d = X.shape
    k = len(centres)
    screen = new_screen(centres, origin, group_size(X, k))
    work = screening_work(k, d)
    job = _Pass(X, samples, centres, screen, labels, bounds)
    return share(_assign_block, (job,), n, _block_size(n, work), work)


@lean
def assign_within_bounds(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, bounds: Bounds, workspace: Workspace
) -> int:
    """Set labels (n) to the nearest centres (k x d), and renew the bounds.

    Return the number of distances evaluated. One that float64 repeats counts once.
    """
    samples, origin, rounded = workspace
    small = is_small(X)
    if not small and X.shape[1] > NARROW_FEATURES:
        return int(_assign_large(X, centres, labels, bounds, samples, origin))
    round_centres(centres, rounded)
    if not small:
        return int(_assign_narrow(X, centres, labels, bounds, rounded))
    assign_small(X, centres, labels, bounds.upper, bounds.lower[0], samples, rounded)
    checkpoint(len(centres) * X.size + _SMALL_PASS_WORK)
    return len(X) * len(centres)
