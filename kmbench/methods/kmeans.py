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
    centres: np.ndarray,
    workspace: Workspace,
    tree: Tree | None,
    max_iter: int,
    arrays: TrialArrays,
    first: int,
) -> np.ndarray:
    """Run Lloyd's algorithm from each set of centres (trials x k x d).

    The results are recorded from trial `first` on. Return the last trial's final centres.
    """
    count, k, _ = centres.shape
    run = new_state(X, k)
    for index in range(count):
        start_at_centres(run, centres[index])
        record(arrays, first + index, X, run, lloyd(X, run, workspace, tree, max_iter))
    return run.centres


@kernel
def _run_from_labels(
    X: np.ndarray,
    k: int,
    labels: np.ndarray,
    distances: np.ndarray,
    workspace: Workspace,
    tree: Tree | None,
    max_iter: int,
    arrays: TrialArrays,
    first: int,
) -> None:
    """Finish trials whose first pass gave these labels (trials x n) and distances (trials)."""
    run = new_state(X, k)
    for index in range(len(labels)):
        start_at_labels(X, run, labels[index])
        record(arrays, first + index, X, run, Outcome(1, True, distances[index]))
        record(arrays, first + index, X, run, lloyd(X, run, workspace, tree, max_iter - 1))


@register(
    "kmeans++",
    "Lloyd's iteration from centres drawn by D^2 sampling",
    source="Arthur and Vassilvitskii 2007",
    batched=True,
    compiled=True,
    deterministic=True,
    defaults={"init": "kmeans++"},
)
@register(
    "kmeans",
    "Lloyd's iteration from a random partition",
    source="Lloyd 1957; MacQueen 1967",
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
    X = problem.compact
    arrays = new_trial_arrays(seeds, problem.n, problem.scatter)
    tree = tree_for(problem, assignment)
    single_trial = len(seeds) == 1
    centres = None
    for first, starts in init.batches(problem, k, arrays.streams):
        workspace = workspace_for(problem, k)
        if starts.unreduced_centres is not None:
            labels, distances = starts.first_pass(problem)
            _run_from_labels(X, k, labels, distances, workspace, tree, max_iter, arrays, first)
        else:
            with use_gauge(ITERATIONS):
                centres = _run_from_centres(
                    X, starts.as_centres(problem, k), workspace, tree, max_iter, arrays, first
                )
    return as_trials(problem, arrays, centres=centres if single_trial else None)
