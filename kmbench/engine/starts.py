"""Kernels that choose initial centres or labels, and that start a run from them.

Each seeding requires at least as many distinct rows as centres.
"""

import numpy as np

from kmbench.engine.assignment import new_workspace
from kmbench.engine.clusters import new_sums, set_mean, sum_clusters
from kmbench.engine.jit import inline, kernel
from kmbench.engine.lloyd import LloydState, lloyd, new_state, restart, update_centres
from kmbench.engine.numba_internals import copy_into, empty, zeros
from kmbench.engine.rows import copy_row, squared_distance
from kmbench.engine.seeds import random_index


@kernel(allocates=False)
def random_partition(stream: np.ndarray, labels: np.ndarray, k: int) -> None:
    """Fill labels (n) uniformly at random, after giving each cluster one random sample."""
    for i in range(len(labels)):
        labels[i] = -1
    for j in range(k):
        i = random_index(stream, len(labels))
        while labels[i] >= 0:
            i = random_index(stream, len(labels))
        labels[i] = j
    for i in range(len(labels)):
        drawn = random_index(stream, k)
        labels[i] = drawn if labels[i] < 0 else labels[i]


@inline
def is_among(X: np.ndarray, i: int, centres: np.ndarray, count: int) -> bool:
    """Return whether X[i] equals one of the first `count` rows of centres (k x d)."""
    for j in range(count):
        if centres[j, 0] == X[i, 0] and squared_distance(X, i, centres, j) == 0:
            return True
    return False


@kernel(allocates=False)
def forgy(X: np.ndarray, stream: np.ndarray, centres: np.ndarray) -> None:
    """Fill centres (k x d) with random rows of X (n x d) that differ from one another."""
    for j in range(len(centres)):
        i = random_index(stream, len(X))
        while is_among(X, i, centres, j):
            i = random_index(stream, len(X))
        copy_row(X, i, centres, j)


@kernel
def means_of_each(X: np.ndarray, labellings: np.ndarray, k: int) -> np.ndarray:
    """Return the clusters' means (trials x k x d) for each row of labellings (trials x n)."""
    centres = zeros((len(labellings), k, X.shape[1]), np.float64)
    sums = new_sums(k, X.shape[1])
    sizes = empty(k, np.int64)
    for trial in range(len(labellings)):
        sum_clusters(X, None, labellings[trial], sums, sizes)
        for j in range(k):
            set_mean(centres[trial], j, sums, sizes)
    return centres


@kernel(allocates=False)
def start_at_centres(run: LloydState, centres: np.ndarray) -> None:
    """Reset a run so that it starts from these centres (k x d)."""
    copy_into(centres, run.centres)
    restart(run)


@kernel(allocates=False)
def start_at_labels(X: np.ndarray, run: LloydState, labels: np.ndarray) -> None:
    """Reset a run as if its first iteration had just produced these labels (n)."""
    restart(run)
    copy_into(labels, run.labels)
    update_centres(X, run, 1)


@kernel
def first_iterations(X: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run one Lloyd iteration from each trial's centres (trials x k x d).

    Return the labels (trials x n), with no cluster empty, and the distances evaluated (trials).
    """
    count, k, _ = centres.shape
    labels = empty((count, len(X)), np.int32)
    distances = empty(count, np.int64)
    run, workspace = new_state(X, k, None), new_workspace(X, k)
    for trial in range(count):
        start_at_centres(run, centres[trial])
        distances[trial] = lloyd(X, run, workspace, None, 1, 0.0).distances
        copy_into(run.labels, labels[trial])
    return labels, distances
