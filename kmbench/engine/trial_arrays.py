"""The arrays in which a kernel records the results of a batch of trials."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.assignment import Workspace
from kmbench.engine.clusters import weighted_sse
from kmbench.engine.jit import kernel
from kmbench.engine.kdtree import Tree
from kmbench.engine.lloyd import (
    MAX_ITER,
    LloydState,
    Outcome,
    assign,
    between_sum_of_squares,
    is_within_tolerance,
)
from kmbench.engine.numba_internals import copy_into

# The SSE equals the total scatter minus the between-cluster sum of squares, which saves a pass over
# the data. The difference is accurate to 13 digits if it is at least this fraction of the scatter,
# and there are at most this many samples.
_MIN_SSE_FRACTION = 1 / 8
_MAX_SUBTRACTION_SAMPLES = 2048


class TrialArrays(NamedTuple):
    """Each array has one entry for each trial, unless another shape is given."""

    streams: np.ndarray  # trials x 1: the state of each trial's random numbers
    labels: np.ndarray  # trials x n
    # trials x n: the labels before a final step that changed them without moving the centres. The
    # rows of trials without such a step are never touched, and so take no memory.
    previous_labels: np.ndarray
    reassigned: np.ndarray  # whether that step was `record_final_assignment`
    sse: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray
    total_iterations: np.ndarray
    distances: np.ndarray
    history: np.ndarray  # iterations x trials, so that unused iterations take no memory
    history_length: np.ndarray
    scatter: float  # the sum of squared distances from the first sample, or NaN


def new_trial_arrays(seeds: np.ndarray, n: int, scatter: float = np.nan) -> TrialArrays:
    """Return the arrays for trials on n samples, one trial for each seed."""
    count = len(seeds)
    return TrialArrays(
        streams=np.array(seeds, np.uint64).reshape(count, 1),
        labels=np.empty((count, n), np.int32),
        previous_labels=np.empty((count, n), np.int32),
        reassigned=np.zeros(count, bool),
        sse=np.empty(count),
        iterations=np.zeros(count, np.int64),
        converged=np.ones(count, bool),
        total_iterations=np.zeros(count, np.int64),
        distances=np.zeros(count, np.int64),
        history=np.empty((MAX_ITER, count)),
        history_length=np.zeros(count, np.int64),
        scatter=scatter,
    )


@kernel(allocates=False)
def count_discarded_run(arrays: TrialArrays, trial: int, outcome: Outcome) -> None:
    """Count the work of a Lloyd run whose result is not kept as the trial's result."""
    arrays.total_iterations[trial] += outcome.iterations
    arrays.distances[trial] += outcome.distances


@kernel(allocates=False)
def record(
    arrays: TrialArrays, trial: int, X: np.ndarray, run: LloydState, outcome: Outcome
) -> float:
    """Record a run on all of X (n x d) as the trial's current result, and return its SSE."""
    final = between_sum_of_squares(X, run.centres, run.sizes)
    sse = arrays.scatter - final
    is_precise = sse > _MIN_SSE_FRACTION * arrays.scatter  # false if the scatter is NaN
    if not is_precise or len(X) > _MAX_SUBTRACTION_SAMPLES:
        sse = weighted_sse(X, run.weights, run.labels, run.centres)
    copy_into(run.labels, arrays.labels[trial])
    arrays.sse[trial] = sse
    arrays.iterations[trial] += outcome.iterations
    arrays.converged[trial] &= outcome.converged
    arrays.total_iterations[trial] += outcome.iterations
    arrays.distances[trial] += outcome.distances
    length = arrays.history_length[trial]
    stop = min(length + outcome.iterations, MAX_ITER)
    for position in range(length, stop):
        arrays.history[position, trial] = sse + (final - run.between_ss[position - length])
    arrays.history_length[trial] = stop
    return sse


@kernel(allocates=False)
def record_final_assignment(
    arrays: TrialArrays,
    trial: int,
    X: np.ndarray,
    run: LloydState,
    workspace: Workspace,
    tree: Tree | None,
    tol: float,
) -> None:
    """Assign the samples once more if a recorded run stopped while its labels were changing.

    The labels are then those of the nearest centres, and the SSE is measured about those centres.
    As in scikit-learn, this step does not count as an iteration.
    """
    if arrays.converged[trial]:
        return
    arrays.converged[trial] = is_within_tolerance(run, tol)
    arrays.reassigned[trial] = True
    copy_into(run.labels, arrays.previous_labels[trial])
    arrays.distances[trial] += assign(X, run, workspace, tree)
    copy_into(run.labels, arrays.labels[trial])
    arrays.sse[trial] = weighted_sse(X, run.weights, run.labels, run.centres)
