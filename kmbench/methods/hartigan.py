"""Hartigan's k-means, which escapes many of Lloyd's local minima in high dimensions."""

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Init
from kmbench.core.trials import Trials
from kmbench.engine.assignment import new_workspace
from kmbench.engine.hartigan import hartigan
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import MAX_ITER, new_state
from kmbench.engine.starts import start_at_labels
from kmbench.engine.trial_arrays import (
    TrialArrays,
    new_trial_arrays,
    record,
    record_final_assignment,
)
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.registry import register
from kmbench.validation import Count


@kernel
def _refine(
    X: np.ndarray, k: int, labels: np.ndarray, max_sweeps: int, arrays: TrialArrays, first: int
) -> None:
    """Run Hartigan's method from each row of labels (trials x n), recording from trial `first`."""
    run, workspace = new_state(X, k, None), new_workspace(X, k)
    for index in range(len(labels)):
        start_at_labels(X, run, labels[index])
        record(arrays, first + index, X, run, hartigan(X, run, workspace, max_sweeps))
        record_final_assignment(arrays, first + index, X, run, workspace, None, 0.0)


@register(
    "hartigan",
    "Hartigan's k-means, which reassigns one sample at a time whenever that lowers the SSE",
    source="Hartigan 1975",
    batched=True,
    compiled=True,
    deterministic=True,
    defaults={"init": "partition"},
)
def hartigan_kmeans(
    problem: Problem, k: int, seeds: np.ndarray, init: Init, max_iter: Count = MAX_ITER
) -> Trials:
    arrays = new_trial_arrays(seeds, problem.n)
    for first, starts in init.batches(problem, k, arrays.streams):
        labels = starts.labels
        if labels is None:  # the method starts from a partition, so make one Lloyd iteration
            labels, distances = starts.first_iteration(problem)
            arrays.distances[first : first + len(labels)] = distances
            arrays.total_iterations[first : first + len(labels)] = 1
        _refine(problem.coords, k, labels, max_iter, arrays, first)
    return as_trials(problem, arrays)
