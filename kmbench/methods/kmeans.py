"""Lloyd's k-means, with any seeding."""

import numpy as np

from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.core.seeding import Init
from kmbench.core.trials import Trials
from kmbench.engine.assignment import Workspace
from kmbench.engine.jit import kernel
from kmbench.engine.kdtree import Tree
from kmbench.engine.lloyd import MAX_ITER, Outcome, lloyd, new_state
from kmbench.engine.progress import ITERATIONS, use_gauge
from kmbench.engine.starts import start_at_centres, start_at_labels
from kmbench.engine.trial_arrays import (
    TrialArrays,
    new_trial_arrays,
    record,
    record_final_assignment,
)
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.parameters import Assignment, tree_for
from kmbench.methods.common.workspace import workspace_for
from kmbench.methods.registry import register
from kmbench.validation import Count

_FLOAT32_SEEDINGS = ("partition", "forgy", "kmeans++", "greedy-kmeans++", "given")


def reads_float32(method: Method) -> bool:
    """Return whether a method reads only `Problem.compact`, and so needs no float64 copy."""
    return (
        method.name in ("kmeans", "kmeans++")
        and method.parameters["assignment"] == "bounds"
        and method.seeding is not None
        and method.seeding.name in _FLOAT32_SEEDINGS
    )


@kernel
def _run_from_centres(
    X: np.ndarray,
    weights: np.ndarray | None,
    centres: np.ndarray,
    workspace: Workspace,
    tree: Tree | None,
    max_iter: int,
    tol: float,
    arrays: TrialArrays,
    first: int,
) -> np.ndarray:
    """Run Lloyd's algorithm from each set of centres (trials x k x d).

    The results are recorded from trial `first` on. Return the last trial's final centres.
    """
    count, k, _ = centres.shape
    run = new_state(X, k, weights)
    for index in range(count):
        start_at_centres(run, centres[index])
        record(arrays, first + index, X, run, lloyd(X, run, workspace, tree, max_iter, tol))
        record_final_assignment(arrays, first + index, X, run, workspace, tree, tol)
    return run.centres


@kernel
def _run_from_labels(
    X: np.ndarray,
    weights: np.ndarray | None,
    k: int,
    labels: np.ndarray,
    distances: np.ndarray,
    workspace: Workspace,
    tree: Tree | None,
    max_iter: int,
    tol: float,
    arrays: TrialArrays,
    first: int,
) -> None:
    """Finish trials from their first iteration's labels (trials x n) and distance counts."""
    run = new_state(X, k, weights)
    for index in range(len(labels)):
        start_at_labels(X, run, labels[index])
        record(arrays, first + index, X, run, Outcome(1, True, distances[index]))
        record(arrays, first + index, X, run, lloyd(X, run, workspace, tree, max_iter - 1, tol))
        record_final_assignment(arrays, first + index, X, run, workspace, tree, tol)


@register(
    "kmeans++",
    "Lloyd's k-means algorithm, initialised by k-means++ seeding",
    source="Arthur and Vassilvitskii 2007",
    batched=True,
    compiled=True,
    deterministic=True,
    defaults={"init": "kmeans++"},
)
@register(
    "kmeans",
    "Lloyd's k-means algorithm, initialised by a random partition",
    source="Lloyd 1982; MacQueen 1967",
    batched=True,
    compiled=True,
    deterministic=True,
    defaults={"init": "partition"},
)
def kmeans(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    init: Init,
    assignment: Assignment = "bounds",
    max_iter: Count = MAX_ITER,
) -> Trials:
    return kmeans_with_tolerance(problem, k, seeds, init, assignment, max_iter, tol=0.0)


def kmeans_with_tolerance(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    init: Init,
    assignment: Assignment,
    max_iter: int,
    tol: float,
) -> Trials:
    """Run `kmeans`, but stop a trial early once its centres move little.

    As in scikit-learn, `tol` limits the sum of their squared shifts, relative to the mean variance
    of the features. Configs have no such parameter, because the papers iterate to convergence.
    """
    X, weights = problem.compact, problem.weights
    arrays = new_trial_arrays(seeds, problem.n, problem.scatter)
    tree = tree_for(problem, assignment)
    tol = tol and tol * problem.mean_variance()
    single_trial = len(seeds) == 1
    centres = None
    for first, starts in init.batches(problem, k, arrays.streams):
        shared = workspace_for(problem, k), tree, max_iter, tol, arrays, first
        if starts.unreduced_centres is not None:
            _run_from_labels(X, weights, k, *starts.first_iteration(problem), *shared)
        else:
            with use_gauge(ITERATIONS):
                centres = _run_from_centres(X, weights, starts.as_centres(problem, k), *shared)
    return as_trials(problem, arrays, centres=centres if single_trial else None)
