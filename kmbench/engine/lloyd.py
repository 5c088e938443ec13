"""Lloyd's iteration: the one loop that every method of the k-means family runs.

A pass assigns each sample to its nearest centre (`assignment` or `kdtree`), then moves each centre
to its cluster's mean (`update_centres`).
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import sqrt_down, sqrt_up
from kmbench.engine.assignment import Workspace, assign_afresh, assign_within_bounds, new_workspace
from kmbench.engine.bounds import (
    Bounds,
    bounds_per_sample,
    forget_bounds,
    lower_index,
    new_bounds,
    void_bounds,
)
from kmbench.engine.clusters import (
    fill_empty,
    has_cancelled,
    new_sums,
    set_mean,
    slice_width,
    sum_clusters,
)
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.kdtree import Tree, assign_by_tree
from kmbench.engine.numba_internals import copy_into, empty, trailing_zeros
from kmbench.engine.progress import PASSES, set_gauge
from kmbench.engine.rows import ROW_WORK, add_row, copy_row, prefetch_row, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import SINGLES, load_first, unequal_lanes

MAX_PASSES = 300  # the default limit, as in scikit-learn, and the longest history that is kept
_UNSUMMED = -1  # in `summed`: the sample is in no sum yet
_MOVE_COST = 3  # moving a sample between two sums costs as much as summing this many afresh
_MOVE_BLOCK = 8192  # samples whose moves are listed together
_END = -1  # in `moves`: the block's list ends here
_CENTRE_WORK = 8  # of updating a centre, for each feature


class Outcome(NamedTuple):
    """How a call of `lloyd` or `hartigan` ended."""

    passes: int
    converged: bool
    distances: int  # how many were evaluated


class LloydState(NamedTuple):
    """A clustering in progress. Kernels change its arrays in place."""

    centres: np.ndarray  # k x d
    labels: np.ndarray  # n
    summed: np.ndarray  # n: the labels that `sums` and `sizes` reflect
    moves: np.ndarray  # n x 2: working memory, for samples that have moved and their old labels
    sums: np.ndarray  # from `new_sums`
    sizes: np.ndarray  # k
    bounds: Bounds
    # MAX_PASSES: after each pass, sum(size * |centre - X[0]|^2). It rises by as much as the SSE
    # falls, and takes k distances where the SSE takes n.
    explained: np.ndarray


@vectorised
def restart(state: LloydState) -> None:
    """Forget all but the centres."""
    for i in range(len(state.labels)):
        state.labels[i] = 0
        state.summed[i] = _UNSUMMED
    void_bounds(state.bounds)


@kernel
def new_state(X: np.ndarray, k: int) -> LloydState:
    """Return the state for clustering X into k. Set its centres before running it."""
    n, d = X.shape
    state = LloydState(
        centres=empty((k, d), np.float64),
        labels=empty(n, np.int32),
        summed=empty(n, np.int32),
        moves=empty((n, 2), np.int32),
        sums=new_sums(k, d),
        sizes=empty(k, np.int64),
        bounds=new_bounds(n, k, bounds_per_sample(X, k)),
        explained=empty(MAX_PASSES, np.float64),
    )
    for j in range(k):
        copy_row(X, 0, state.centres, j)
    restart(state)
    return state


@kernel(allocates=False)
def copy_state(source: LloydState, target: LloydState) -> None:
    """Copy a state, less its history, into another with the same n, k and d."""
    copy_into(source.centres, target.centres)
    copy_into(source.labels, target.labels)
    copy_into(source.summed, target.summed)
    copy_into(source.sums, target.sums)
    copy_into(source.sizes, target.sizes)
    copy_into(source.bounds.upper, target.bounds.upper)
    copy_into(source.bounds.lower, target.bounds.lower)
    copy_into(source.bounds.drift, target.bounds.drift)


@inline
def _bound_by_centre(
    X: np.ndarray,
    centres: np.ndarray,
    j: int,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Make the bounds of samples start to stop true of centre j, wherever it is."""
    column = j if lower.shape[1] > 1 else 0
    for i in range(start, stop):
        squared = squared_distance(X, i, centres, j)
        if labels[i] == j:
            upper[i] = sqrt_up(squared)
        else:
            at = np.uint64(lower_index(lower, i, column))
            lower.flat[at] = min(lower.flat[at], sqrt_down(squared))


@kernel(allocates=False)
def relocate(X: np.ndarray, state: LloydState, j: int, source: np.ndarray, row: int) -> None:
    """Put centre j at source[row] and keep the bounds true, so that the next pass is cheap."""
    copy_row(source, row, state.centres, j)
    arguments = X, state.centres, j, state.labels, state.bounds.upper, state.bounds.lower
    work = X.shape[1] + ROW_WORK
    parallel_sum(_bound_by_centre, arguments, len(X), task_size(work), work)


@kernel(allocates=False)
def explained_now(X: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> float:
    """Return the sum of squares about X[0] that centres (k x d) of these sizes account for."""
    explained = 0.0
    for j in range(len(centres)):
        explained += sizes[j] * squared_distance(X, 0, centres, j)
    return explained


@inline
def _list_moves(
    labels: np.ndarray, summed: np.ndarray, moves: np.ndarray, start: int, stop: int
) -> int:
    """List a block's moves from moves[start] on, and copy its labels to `summed`. Count them."""
    place = start
    for first in range(start, stop, SINGLES):
        left = stop - first
        lanes = unequal_lanes(load_first(labels, first, left), load_first(summed, first, left))
        while lanes:
            i = np.uint64(first + trailing_zeros(lanes))
            lanes &= lanes - 1  # clears the lowest bit
            moves[np.uint64(place), 0], moves[np.uint64(place), 1] = i, summed[i]
            summed[i] = labels[i]
            place += 1
    if place < stop:
        moves[place, 0] = _END
    return place - start


@inline
def _make_moves(
    X: np.ndarray,
    labels: np.ndarray,
    moves: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Carry out the listed moves on features start to stop. The first slice also counts sizes."""
    for block in range(0, len(X), _MOVE_BLOCK):
        for place in range(block, min(block + _MOVE_BLOCK, len(X))):
            i, old = np.int64(moves[np.uint64(place), 0]), np.int64(moves[np.uint64(place), 1])
            if i == _END:
                break
            prefetch_row(X, np.int64(moves[np.uint64(min(place + 1, len(X) - 1)), 0]), start, stop)
            new = np.int64(labels[i])
            add_row(sums, old, X, i, -1.0, start, stop)
            add_row(sums, new, X, i, 1.0, start, stop)
            if start == 0:
                sizes[old] -= 1
                sizes[new] += 1


@inline
def _count_unsound(
    centres: np.ndarray, sums: np.ndarray, sizes: np.ndarray, start: int, stop: int
) -> int:
    """Return how many of clusters start to stop are empty, or have a sum that has cancelled."""
    count = 0
    for j in range(start, stop):
        count += sizes[j] == 0 or has_cancelled(centres, j, sums, sizes)
    return count


@inline
def _move_centres(
    X: np.ndarray,
    centres: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    drift: np.ndarray,
    start: int,
    stop: int,
) -> float:
    """Move centres start to stop to their means. Return their part of `explained`."""
    explained = 0.0
    for j in range(start, stop):
        drift[j] = sqrt_up(set_mean(centres, j, sums, sizes))
        explained += sizes[j] * squared_distance(X, 0, centres, j)
    return explained


@deferred
def _repair(X: np.ndarray, state: LloydState) -> int:
    """Fill the empty clusters, and make the sums afresh. Return how many samples that moved."""
    fill_empty(X, state.labels, state.centres, None, state.sizes)  # which are counted anew below
    sum_clusters(X, state.labels, state.sums, state.sizes)
    moved = 0
    for i in range(len(X)):
        if state.summed[i] != state.labels[i]:
            state.summed[i] = state.labels[i]
            forget_bounds(state.bounds, i)
            moved += 1
    return moved


@kernel(allocates=False)
def update_centres(X: np.ndarray, state: LloydState, passes: int) -> bool:
    """Move the centres to their clusters' means. Return whether any label has changed."""
    centres, labels, summed, moves, sums, sizes, bounds, explained = state
    n, d = X.shape
    moved = int(parallel_sum(_list_moves, (labels, summed, moves), n, _MOVE_BLOCK, 2))
    if moved == 0 and 1 < passes <= MAX_PASSES:  # the last pass left the centres where they belong
        explained[passes - 1] = explained[passes - 2]
        for j in range(len(centres)):
            bounds.drift[j] = 0
        return False
    if _MOVE_COST * moved > n:
        sum_clusters(X, labels, sums, sizes)
    elif moved:
        parallel_sum(_make_moves, (X, labels, moves, sums, sizes), d, slice_width(moved, d), moved)
    work = _CENTRE_WORK * d
    step = task_size(work)
    if parallel_sum(_count_unsound, (centres, sums, sizes), len(centres), step, work):
        moved += int(_repair(X, state))
    total = parallel_sum(
        _move_centres, (X, centres, sums, sizes, bounds.drift), len(centres), step, work
    )
    if passes <= MAX_PASSES:
        explained[passes - 1] = total
    return moved > 0


@kernel(allocates=False)
def lloyd(
    X: np.ndarray, state: LloydState, workspace: Workspace, tree: Tree | None, max_passes: int
) -> Outcome:
    """Make passes until one changes no label. The centres end as the labels' means."""
    passes = distances = 0
    converged = False
    while passes < max_passes and not converged:
        set_gauge(PASSES, passes / max_passes)
        passes += 1
        if tree is None:
            distances += assign_within_bounds(
                X, state.centres, state.labels, state.bounds, workspace
            )
        else:
            distances += assign_by_tree(X, state.centres, state.labels, tree)
        converged = not update_centres(X, state, passes)
    return Outcome(passes, converged, distances)


@kernel
def lloyd_from(X: np.ndarray, centres: np.ndarray, tree: Tree | None) -> tuple[LloydState, Outcome]:
    """Run `lloyd` from these centres (k x d), and return its final state and its outcome."""
    state = new_state(X, len(centres))
    copy_into(centres, state.centres)
    return state, lloyd(X, state, new_workspace(X, len(centres)), tree, MAX_PASSES)


@kernel
def assign_to_nearest(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index (n) of each sample's nearest row of centres (k x d)."""
    labels, _ = assign_afresh(X, centres, new_workspace(X, len(centres)))
    return labels
