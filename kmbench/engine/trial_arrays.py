"""The arrays in which a kernel leaves a batch of trials."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.clusters import sse_about
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import MAX_PASSES, LloydState, Outcome, explained_now
from kmbench.engine.numba_internals import copy_into

# The SSE is the scatter less what the centres explain, which spares a pass over the data. That is
# good to 13 digits if this share of the scatter is left, and the sums are of so few samples.
_LEAST_UNEXPLAINED = 1 / 8
_FEW_SAMPLES = 2048


class TrialArrays(NamedTuple):
    """Each array has one entry for each trial, unless another shape is given."""

    streams: np.ndarray  # trials x 1: the state of each trial's random numbers
    labels: np.ndarray  # trials x n
    sse: np.ndarray
    iterations: np.ndarray
    converged: np.ndarray
    total_iterations: np.ndarray
    distances: np.ndarray
    history: np.ndarray  # passes x trials, so that the memory of passes not made stays untouched
    history_length: np.ndarray
    scatter: float  # of the samples about the first, or NaN


def new_trial_arrays(seeds: np.ndarray, n: int, scatter: float = np.nan) -> TrialArrays:
    """Return the arrays for one trial on n samples from each seed."""
    count = len(seeds)
    return TrialArrays(
        streams=np.array(seeds, np.uint64).reshape(count, 1),
        labels=np.empty((count, n), np.int32),
        sse=np.empty(count),
        iterations=np.zeros(count, np.int64),
        converged=np.ones(count, bool),
        total_iterations=np.zeros(count, np.int64),
        distances=np.zeros(count, np.int64),
        history=np.empty((MAX_PASSES, count)),
        history_length=np.zeros(count, np.int64),
        scatter=scatter,
    )


@kernel(allocates=False)
def count_discarded_run(arrays: TrialArrays, trial: int, outcome: Outcome) -> None:
    """Count the work of a Lloyd run that only prepares, or that loses to another."""
    arrays.total_iterations[trial] += outcome.passes
    arrays.distances[trial] += outcome.distances


@kernel(allocates=False)
def record(
    arrays: TrialArrays, trial: int, X: np.ndarray, run: LloydState, outcome: Outcome
) -> float:
    """Record a run on all of X (n x d) as the trial's current result, and return its SSE."""
    final = explained_now(X, run.centres, run.sizes)
    sse = arrays.scatter - final
    is_precise = sse > _LEAST_UNEXPLAINED * arrays.scatter  # false if the scatter is NaN
    if not is_precise or len(X) > _FEW_SAMPLES:
        sse = sse_about(X, run.labels, run.centres)
    copy_into(run.labels, arrays.labels[trial])
    arrays.sse[trial] = sse
    arrays.iterations[trial] += outcome.passes
    arrays.converged[trial] &= outcome.converged
    arrays.total_iterations[trial] += outcome.passes
    arrays.distances[trial] += outcome.distances
    length = arrays.history_length[trial]
    stop = min(length + outcome.passes, MAX_PASSES)
    for place in range(length, stop):
        arrays.history[place, trial] = sse + (final - run.explained[place - length])
    arrays.history_length[trial] = stop
    return sse
