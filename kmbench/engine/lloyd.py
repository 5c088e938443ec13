"""Lloyd's algorithm, in the one loop that every method of the k-means family runs.

An iteration assigns each sample to its nearest centre (`assignment` or `kdtree`), and then moves
each centre to the mean of its cluster (`update_centres`).
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import sqrt_down, sqrt_up
from kmbench.engine.assignment import (
    Workspace,
    assign_within_bounds,
    assign_without_bounds,
    new_workspace,
)
from kmbench.engine.bounds import (
    Bounds,
    bounds_per_sample,
    lower_index,
    new_bounds,
    reset_bounds,
    reset_sample_bounds,
)
from kmbench.engine.clusters import (
    fill_empty,
    has_cancelled,
    new_sizes,
    new_sums,
    set_mean,
    slice_width,
    sum_clusters,
    weight_of,
)
from kmbench.engine.jit import deferred, inline, kernel, vectorised
from kmbench.engine.kdtree import Tree, assign_by_tree
from kmbench.engine.numba_internals import copy_into, empty, trailing_zeros
from kmbench.engine.progress import ITERATIONS, set_gauge
from kmbench.engine.rows import ROW_WORK, add_row, copy_row, prefetch_row, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import SINGLES, load_first, unequal_lanes

MAX_ITER = 300  # scikit-learn's default limit, and the maximum length of a history
_NOT_SUMMED = -1  # in `summed`: the sample has not been added to any cluster's sum
_MOVE_COST = 3  # moving a sample between two sums takes as long as adding this many samples
_MOVE_BLOCK = 8192  # the number of samples whose moves are listed in one task
_END = -1  # in `moves`: marks the end of a block's list
_CENTRE_WORK = 8  # the work per feature of updating a centre
# The largest weight is about 1, so a smaller size than this may be the rounding error that remains
# after the cluster's samples have left.
_MIN_RELIABLE_SIZE = 2.0**-16


class Outcome(NamedTuple):
    """How a call of `lloyd` or `hartigan` ended."""

    iterations: int
    converged: bool
    distances: int  # the number of distances evaluated


class LloydState(NamedTuple):
    """The state of a clustering in progress. Kernels modify its arrays in place."""

    centres: np.ndarray  # k x d
    labels: np.ndarray  # n
    summed: np.ndarray  # n: the labels that `sums` and `sizes` reflect
    moves: np.ndarray  # n x 2: scratch space for the samples that moved and their old labels
    sums: np.ndarray  # from `new_sums`
    sizes: np.ndarray  # k
    bounds: Bounds
    # MAX_ITER: the between-cluster sum of squares about X[0] after each iteration. It rises by as
    # much as the SSE falls, and needs k distances where the SSE needs n.
    between_ss: np.ndarray
    weights: np.ndarray | None  # n: the sample weights, of which the largest lies in [1, 2)


@vectorised
def restart(state: LloydState) -> None:
    """Reset the labels and the bounds, and keep the centres."""
    for i in range(len(state.labels)):
        state.labels[i] = 0
        state.summed[i] = _NOT_SUMMED
    reset_bounds(state.bounds)


@kernel
def new_state(X: np.ndarray, k: int, weights: np.ndarray | None) -> LloydState:
    """Return the state for clustering X into k. Set its centres before running it."""
    n, d = X.shape
    state = LloydState(
        centres=empty((k, d), np.float64),
        labels=empty(n, np.int32),
        summed=empty(n, np.int32),
        moves=empty((n, 2), np.int32),
        sums=new_sums(k, d),
        sizes=new_sizes(k, weights),
        bounds=new_bounds(n, k, bounds_per_sample(X, k)),
        between_ss=empty(MAX_ITER, np.float64),
        weights=weights,
    )
    for j in range(k):
        copy_row(X, 0, state.centres, j)
    restart(state)
    return state


@kernel(allocates=False)
def copy_state(source: LloydState, target: LloydState) -> None:
    """Copy a state, except for its history, into another with the same n, k and d."""
    copy_into(source.centres, target.centres)
    copy_into(source.labels, target.labels)
    copy_into(source.summed, target.summed)
    copy_into(source.sums, target.sums)
    copy_into(source.sizes, target.sizes)
    copy_into(source.bounds.upper, target.bounds.upper)
    copy_into(source.bounds.lower, target.bounds.lower)
    copy_into(source.bounds.drift, target.bounds.drift)


@inline
def _update_bounds_for_centre(
    X: np.ndarray,
    centres: np.ndarray,
    j: int,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Make the bounds of samples start to stop valid for the current position of centre j."""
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
    """Move centre j to source[row], and update the bounds so that the next iteration is fast."""
    copy_row(source, row, state.centres, j)
    arguments = X, state.centres, j, state.labels, state.bounds.upper, state.bounds.lower
    work = X.shape[1] + ROW_WORK
    parallel_sum(_update_bounds_for_centre, arguments, len(X), task_size(work), work)


@kernel(allocates=False)
def between_sum_of_squares(X: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> float:
    """Return the sum of size * |centre - X[0]|^2 over the centres (k x d)."""
    between_ss = 0.0
    for j in range(len(centres)):
        between_ss += sizes[j] * squared_distance(X, 0, centres, j)
    return between_ss


@inline
def _list_moves(
    labels: np.ndarray, summed: np.ndarray, moves: np.ndarray, start: int, stop: int
) -> int:
    """List a block's reassigned samples from moves[start] on, and return their number.

    The block's labels are copied to `summed`.
    """
    position = start
    for first in range(start, stop, SINGLES):
        remaining = stop - first
        lanes = unequal_lanes(
            load_first(labels, first, remaining), load_first(summed, first, remaining)
        )
        while lanes:
            i = np.uint64(first + trailing_zeros(lanes))
            lanes &= lanes - 1  # clears the lowest bit
            moves[np.uint64(position), 0], moves[np.uint64(position), 1] = i, summed[i]
            summed[i] = labels[i]
            position += 1
    if position < stop:
        moves[position, 0] = _END
    return position - start


@inline
def _apply_moves(
    X: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    moves: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Apply the listed moves to features start to stop. The first slice also updates the sizes."""
    for block in range(0, len(X), _MOVE_BLOCK):
        for position in range(block, min(block + _MOVE_BLOCK, len(X))):
            i = np.int64(moves[np.uint64(position), 0])
            old = np.int64(moves[np.uint64(position), 1])
            if i == _END:
                break
            next_row = np.int64(moves[np.uint64(min(position + 1, len(X) - 1)), 0])
            prefetch_row(X, next_row, start, stop)
            new, weight = np.int64(labels[i]), weight_of(weights, i)
            add_row(sums, old, X, i, -np.float64(weight), start, stop)
            add_row(sums, new, X, i, np.float64(weight), start, stop)
            if start == 0:
                sizes[old] -= weight
                sizes[new] += weight


@inline
def _count_invalid(
    centres: np.ndarray, sums: np.ndarray, sizes: np.ndarray, start: int, stop: int
) -> int:
    """Count the clusters from start to stop that are empty or whose sum has lost precision."""
    count = 0
    for j in range(start, stop):
        count += sizes[j] < _MIN_RELIABLE_SIZE or has_cancelled(centres, j, sums, sizes)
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
    """Move centres start to stop to their means. Return their part of `between_ss`."""
    between_ss = 0.0
    for j in range(start, stop):
        drift[j] = sqrt_up(set_mean(centres, j, sums, sizes))
        between_ss += sizes[j] * squared_distance(X, 0, centres, j)
    return between_ss


@deferred
def _repair(X: np.ndarray, state: LloydState) -> int:
    """Fill the empty clusters and recompute the sums. Return the number of samples moved."""
    fill_empty(X, state.labels, state.centres, None, empty(len(state.centres), np.int64))
    sum_clusters(X, state.weights, state.labels, state.sums, state.sizes)
    moved = 0
    for i in range(len(X)):
        if state.summed[i] != state.labels[i]:
            state.summed[i] = state.labels[i]
            reset_sample_bounds(state.bounds, i)
            moved += 1
    return moved


@kernel(allocates=False)
def update_centres(X: np.ndarray, state: LloydState, iterations: int) -> bool:
    """Move the centres to their clusters' means. Return whether any label has changed."""
    centres, labels, summed, moves, sums, sizes, bounds, between_ss, weights = state
    n, d = X.shape
    moved = int(parallel_sum(_list_moves, (labels, summed, moves), n, _MOVE_BLOCK, 2))
    if moved == 0 and 1 < iterations <= MAX_ITER:  # the centres are already the means
        between_ss[iterations - 1] = between_ss[iterations - 2]
        for j in range(len(centres)):
            bounds.drift[j] = 0
        return False
    if _MOVE_COST * moved > n:
        sum_clusters(X, weights, labels, sums, sizes)
    elif moved:
        arguments = X, weights, labels, moves, sums, sizes
        parallel_sum(_apply_moves, arguments, d, slice_width(moved, d), moved)
    work = _CENTRE_WORK * d
    step = task_size(work)
    if parallel_sum(_count_invalid, (centres, sums, sizes), len(centres), step, work):
        moved += int(_repair(X, state))
    total = parallel_sum(
        _move_centres, (X, centres, sums, sizes, bounds.drift), len(centres), step, work
    )
    if iterations <= MAX_ITER:
        between_ss[iterations - 1] = total
    return moved > 0


@inline
def assign(X: np.ndarray, state: LloydState, workspace: Workspace, tree: Tree | None) -> int:
    """Assign each sample to its nearest centre. Return the number of distances evaluated."""
    if tree is None:
        return assign_within_bounds(X, state.centres, state.labels, state.bounds, workspace)
    return assign_by_tree(X, state.centres, state.labels, tree)


@inline
def is_within_tolerance(state: LloydState, tol: float) -> bool:
    """Return whether the centres' squared shifts in the last iteration sum to less than `tol`."""
    shift = 0.0
    for j in range(len(state.centres)):
        shift += np.float64(state.bounds.drift[j]) * state.bounds.drift[j]
    return shift < tol


@kernel(allocates=False)
def lloyd(
    X: np.ndarray,
    state: LloydState,
    workspace: Workspace,
    tree: Tree | None,
    max_iter: int,
    tol: float,
) -> Outcome:
    """Iterate until no label changes or the centres are within `tol`, at most `max_iter` times.

    On return, the centres are the means of the clusters. The outcome counts as converged only if
    no label changed.
    """
    iterations = distances = 0
    converged = False
    while iterations < max_iter and not converged:
        set_gauge(ITERATIONS, iterations / max_iter)
        iterations += 1
        distances += assign(X, state, workspace, tree)
        converged = not update_centres(X, state, iterations)
        if tol > 0 and is_within_tolerance(state, tol):
            break
    return Outcome(iterations, converged, distances)


@kernel
def lloyd_from(X: np.ndarray, centres: np.ndarray, tree: Tree | None) -> tuple[LloydState, Outcome]:
    """Run `lloyd` from these centres (k x d), and return its final state and its outcome."""
    state = new_state(X, len(centres), None)
    copy_into(centres, state.centres)
    return state, lloyd(X, state, new_workspace(X, len(centres)), tree, MAX_ITER, 0.0)


@kernel
def assign_to_nearest(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index (n) of each sample's nearest row of centres (k x d)."""
    labels, _ = assign_without_bounds(X, centres, new_workspace(X, len(centres)))
    return labels
