"""Hartigan's method: move one sample at a time, whenever that lowers the SSE.

A sample at squared distance D from the mean of a cluster of m samples increases the SSE by
D m / (m + 1) if it joins the cluster, and decreases it by D m / (m - 1) if it leaves.
"""

import numpy as np

from kmbench.engine.arrays import ROUND_UP, sqrt_up
from kmbench.engine.assignment import Workspace, assign_within_bounds
from kmbench.engine.bounds import min_lower_bounds, reset_sample_bounds
from kmbench.engine.clusters import has_cancelled, mark_clusters, set_mean, sum_clusters
from kmbench.engine.distance_tables import ROWS_AT_ONCE, four_distances
from kmbench.engine.jit import inline, kernel
from kmbench.engine.lloyd import (
    MAX_ITER,
    LloydState,
    Outcome,
    between_sum_of_squares,
    update_centres,
)
from kmbench.engine.numba_internals import copy_into, empty
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import ROW_WORK, TIE_FACTOR, add_row, squared_distance
from kmbench.engine.simd import DOUBLES, store

# A sweep is busy if more than one in this many samples moves. Tight bounds then skip too few
# samples to justify their cost, and the sums accumulate enough rounding error to be recomputed.
_BUSY_ONE_IN = 8
_BUSY_OFFSET = 64  # extra samples counted as unmoved, so that a few early moves do not decide
# Overstating the drift recomputes the bounds that the next sweep's moves would invalidate.
_DRIFT_MARGIN = 2


@inline
def _best_cluster(
    X: np.ndarray, i: int, state: LloydState, join_factors: np.ndarray, squared: np.ndarray
) -> int:
    """Return the cluster in which sample i adds least to the SSE.

    A tie goes to the sample's own cluster, or else to the first. join_factors (k) holds each
    cluster's m / (m + 1). `squared` (k + DOUBLES) is working memory.
    """
    k = len(join_factors)
    own = state.labels[i]
    for j in range(0, k, ROWS_AT_ONCE):
        store(squared, j, four_distances(X, i, state.centres, j))
    size = state.sizes[own]
    to_own = squared[own]
    squared[own] = np.inf
    min_cost = np.inf
    for j in range(k):
        cost = squared[j] * join_factors[j]
        min_cost = cost if cost < min_cost else min_cost
    if size > 1 and min_cost * (size - 1) < to_own * size * TIE_FACTOR:
        best = 0
        while min_cost < squared[best] * join_factors[best] * TIE_FACTOR:
            best += 1
        return best
    return own


@inline
def _move(X: np.ndarray, i: int, state: LloydState, new: int) -> None:
    """Move sample i to another cluster, in the labels, sums and sizes."""
    old = np.int64(state.labels[i])
    add_row(state.sums, old, X, i, -1.0, 0, X.shape[1])
    add_row(state.sums, new, X, i, 1.0, 0, X.shape[1])
    state.sizes[old] -= 1
    state.sizes[new] += 1
    state.labels[i] = state.summed[i] = new


@kernel(allocates=False)
def _merge_equal_clusters(X: np.ndarray, state: LloydState, marks: np.ndarray) -> bool:
    """Merge clusters that contain only copies of the same sample. Return whether any merged.

    No single move would free the redundant centre, and rounding errors would move the copies back
    and forth. `marks` (k) is working memory.
    """
    mark_clusters(X, state.labels, marks)
    merged = False
    for b in range(len(marks)):
        if marks[b] <= 0:  # empty or varied
            continue
        for a in range(b):
            if marks[a] > 0 and squared_distance(X, marks[a] - 1, X, marks[b] - 1) == 0:
                for i in range(len(X)):
                    if state.labels[i] == b:
                        state.labels[i] = a
                    state.bounds.upper[i] = np.inf
                merged = True
                break
    return merged


@kernel
def hartigan(X: np.ndarray, state: LloydState, workspace: Workspace, max_sweeps: int) -> Outcome:
    """Sweep over the samples until none moves. The centres start and end as the clusters' means.

    Each sweep starts with Lloyd's assignment step, whose bounds prove that most samples will not
    move. The bounds refer to the centres at that moment, and `drift` accounts for later moves.
    """
    n, d = X.shape
    k = len(state.centres)
    upper, lower, drift = state.bounds
    centres_at_start = empty((k, d), np.float64)  # at the start of the sweep
    nearest_at_start = empty(n, np.int32)  # the labels that the bounds refer to
    to_nearest_other = empty(n, np.float32)  # a lower bound
    join_factors = empty(k, np.float64)
    squared = empty(k + DOUBLES, np.float64)
    marks = empty(k, np.int64)
    copy_into(state.labels, nearest_at_start)
    sweeps = distances = 0
    converged = False
    while sweeps < max_sweeps and not converged:
        sweeps += 1
        for j in range(k):
            drift[j] *= _DRIFT_MARGIN
        distances += assign_within_bounds(
            X, state.centres, nearest_at_start, state.bounds, workspace
        )
        min_lower_bounds(lower, to_nearest_other)
        copy_into(state.centres, centres_at_start)
        max_drift = np.float32(0)
        min_factor = 1.0
        for j in range(k):
            drift[j] = 0
            join_factors[j] = state.sizes[j] / (state.sizes[j] + 1)
            min_factor = min(min_factor, join_factors[j])

        moves = 0
        for i in range(n):
            # Skip the sample if the bounds prove that no move lowers the SSE.
            own = state.labels[i]
            size = state.sizes[own]
            to_own = np.float64(upper[i]) + drift[own]  # an upper bound
            to_other = np.float64(to_nearest_other[i]) - max_drift  # a lower bound; may be negative
            min_cost = to_other * abs(to_other) * min_factor
            if nearest_at_start[i] == own and min_cost * (size - 1) > to_own**2 * size:
                continue
            best = _best_cluster(X, i, state, join_factors, squared)
            distances += k
            checkpoint(k * (d + ROW_WORK))
            if best == own:
                continue

            moves += 1
            _move(X, i, state, best)
            if has_cancelled(state.centres, own, state.sums, state.sizes):
                sum_clusters(X, state.weights, state.labels, state.sums, state.sizes)
            for j in (own, state.labels[i]):
                step = set_mean(state.centres, j, state.sums, state.sizes)
                join_factors[j] = state.sizes[j] / (state.sizes[j] + 1)
                if _BUSY_ONE_IN * moves > i + _BUSY_OFFSET:
                    drift[j] = (drift[j] + sqrt_up(step)) * ROUND_UP
                else:
                    drift[j] = sqrt_up(squared_distance(state.centres, j, centres_at_start, j))
                max_drift = max(max_drift, drift[j])
            min_factor = min(min_factor, join_factors[own])

        if _BUSY_ONE_IN * moves > n:
            sum_clusters(X, state.weights, state.labels, state.sums, state.sizes)
            for j in range(k):
                set_mean(state.centres, j, state.sums, state.sizes)
                drift[j] = sqrt_up(squared_distance(state.centres, j, centres_at_start, j))
        if sweeps <= MAX_ITER:
            state.between_ss[sweeps - 1] = between_sum_of_squares(X, state.centres, state.sizes)
        if _merge_equal_clusters(X, state, marks):
            update_centres(X, state, sweeps)  # refills the clusters that this has emptied
        else:
            converged = moves == 0

    for i in range(n):  # keep the bounds valid for the final labels, for later steps
        if nearest_at_start[i] != state.labels[i]:
            reset_sample_bounds(state.bounds, i)
    return Outcome(sweeps, converged, distances)
