"""Efficient k-means: fit k' > k centres from the best of several subsamples, then merge to k."""

from functools import partial
from math import ceil
from typing import Any

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Trials
from kmbench.engine.assignment import assign_within_bounds, new_workspace
from kmbench.engine.clusters import sse_about
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import MAX_ITER, lloyd, lloyd_from, new_state, restart
from kmbench.engine.numba_internals import copy_into, empty
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import TIE_FACTOR, copy_row, squared_distance, take_rows
from kmbench.engine.seeds import shuffle_step
from kmbench.engine.starts import forgy, is_among, start_at_centres
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.errors import InputError
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.parameters import InitialClusters, Repeats
from kmbench.methods.registry import register
from kmbench.numerics.nearest import nearest_centres
from kmbench.validation import Count

_SUBSAMPLE_DIVISOR = 10  # by default a subsample is a tenth of the data
_MIN_SAMPLES_PER_CENTRE = 5  # the default subsample has at least this many samples per centre


@kernel
def _subsample(X: np.ndarray, stream: np.ndarray, size: int, distinct: int) -> np.ndarray:
    """Return `size` random rows of X (n x d), extended until `distinct` of them are distinct."""
    order = empty(len(X), np.int32)
    for i in range(len(X)):
        order[i] = i
    seen = empty((distinct, X.shape[1]), np.float64)
    drawn = found = 0
    while drawn < size or found < distinct:
        i = shuffle_step(stream, order, drawn)
        drawn += 1
        if found < distinct and not is_among(X, i, seen, found):
            copy_row(X, i, seen, found)
            found += 1
    return take_rows(X, order[:drawn])


@kernel(allocates=False)
def _closest_pair(centres: np.ndarray, count: int) -> tuple[int, int]:
    """Return the indices a < b of the closest pair among the first `count` centres."""
    pair = 0, 1
    min_distance = np.inf
    for a in range(count):
        for b in range(a + 1, count):
            squared = squared_distance(centres, a, centres, b)
            if squared < min_distance:
                pair = a, b
                min_distance = squared
    return pair


@kernel(allocates=False)
def merge_closest(centres: np.ndarray, sizes: np.ndarray, labels: np.ndarray, k: int) -> None:
    """Merge the pair of clusters with the closest means until k clusters remain.

    `centres` (clusters x d), `sizes` (clusters) and `labels` (n) are updated in place. The
    remaining clusters occupy the first k entries."""
    for count in range(len(centres), k, -1):
        checkpoint(count * count * centres.shape[1] + len(labels))
        kept, removed = _closest_pair(centres, count)
        sizes[kept] += sizes[removed]
        for t in range(centres.shape[1]):
            centres[kept, t] += (
                (centres[removed, t] - centres[kept, t]) * sizes[removed] / sizes[kept]
            )
        for j in range(removed, count - 1):
            copy_row(centres, j + 1, centres, j)
            sizes[j] = sizes[j + 1]
        for i in range(len(labels)):
            if labels[i] == removed:
                labels[i] = kept
            elif labels[i] > removed:
                labels[i] -= 1


@kernel
def _run_trials(
    X: np.ndarray, k: int, k_prime: int, subsamples: int, size: int, arrays: TrialArrays
) -> None:
    """Run the trials on X (n x d) with subsamples of this size, and record them in `arrays`."""
    full_run, workspace = new_state(X, k_prime, None), new_workspace(X, k_prime)
    best_centres = empty((k_prime, X.shape[1]), np.float64)
    for trial in range(len(arrays.streams)):
        stream = arrays.streams[trial]
        best_sse = np.inf
        for _ in range(subsamples):
            subsample = _subsample(X, stream, size, k_prime)
            forgy(subsample, stream, full_run.centres)
            run, outcome = lloyd_from(subsample, full_run.centres, None)
            count_discarded_run(arrays, trial, outcome)
            # Evaluate the centres on all the data, because a subsample's own SSE would favour
            # compact subsamples.
            restart(full_run)
            arrays.distances[trial] += assign_within_bounds(
                X, run.centres, full_run.labels, full_run.bounds, workspace
            )
            sse = sse_about(X, full_run.labels, run.centres)
            if sse < best_sse * TIE_FACTOR:
                best_sse = sse
                copy_into(run.centres, best_centres)
        start_at_centres(full_run, best_centres)
        record(arrays, trial, X, full_run, lloyd(X, full_run, workspace, None, MAX_ITER, 0.0))
        copy_into(full_run.labels, arrays.previous_labels[trial])
        merge_closest(full_run.centres, full_run.sizes, arrays.labels[trial], k)
        arrays.sse[trial] = sse_about(X, arrays.labels[trial], full_run.centres)
        # The merge is recorded as the last step of the history.
        if arrays.history_length[trial] < MAX_ITER:
            arrays.history[arrays.history_length[trial], trial] = arrays.sse[trial]
            arrays.history_length[trial] += 1


def _predict(centres: np.ndarray, merged_into: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the cluster into which each sample's nearest centre (k' x d) was merged."""
    return merged_into[nearest_centres(X, centres)]


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    if (k_prime := parameters["k_prime"]) is not None:
        if k_prime <= k:
            raise InputError(f"k_prime = {k_prime} must exceed k = {k}; raise k_prime or omit it")
        problem.require_distinct(k_prime, "k_prime")


@register(
    "efficient-kmeans",
    "Fits more than k clusters, initialised from the best of several subsamples, and merges to k",
    source="Zhang, Mao and Xiong 2003",
    batched=True,
    compiled=True,
    precondition=_check,
)
def efficient_kmeans(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    k_prime: InitialClusters | None = None,
    subsamples: Repeats = 10,
    subsample_size: Count | None = None,
) -> Trials:
    k_prime = k_prime or problem.count_distinct(k + 1)
    size = subsample_size or max(
        ceil(problem.n / _SUBSAMPLE_DIVISOR), _MIN_SAMPLES_PER_CENTRE * k_prime
    )
    arrays = new_trial_arrays(seeds, problem.n)
    _run_trials(problem.coords, k, k_prime, subsamples, min(size, problem.n), arrays)

    def model(trial: int) -> dict[str, Any]:
        unmerged = arrays.previous_labels[trial]
        merged_into = np.zeros(k_prime, np.int32)
        merged_into[unmerged] = arrays.labels[trial]
        return {"predictor": partial(_predict, problem.centres(unmerged), merged_into)}

    return as_trials(problem, arrays, model=model)
