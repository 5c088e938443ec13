"""Hierarchical k-means (H-K): a hierarchy supplies the initial centres for Lloyd's algorithm."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit
from kmbench.engine.clusters import VARIED, distances_to_own, mark_clusters, means
from kmbench.engine.diameter import farthest_pair
from kmbench.engine.jit import kernel
from kmbench.engine.linkage import Linkage, link_points, needs_table
from kmbench.engine.lloyd import LloydState, Outcome, lloyd_from
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import track
from kmbench.engine.rows import TIE_FACTOR, copy_row
from kmbench.engine.trial_arrays import count_discarded_run, new_trial_arrays, record
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.parameters import require_pairwise
from kmbench.methods.registry import register


@kernel
def _cluster_to_split(X: np.ndarray, labels: np.ndarray, min_distances: np.ndarray, k: int) -> int:
    """Return the splittable cluster of largest SSE, or -1 if each contains only equal rows.

    `min_distances` (n) holds each sample's squared distance to its centre."""
    marks = empty(k, np.int64)
    mark_clusters(X, labels, marks)
    sse = zeros(k, np.float64)
    for i in range(len(labels)):
        sse[labels[i]] += min_distances[i]
    chosen = -1
    for j in range(k):
        if marks[j] == VARIED and (chosen < 0 or sse[chosen] < sse[j] * TIE_FACTOR):
            chosen = j
    return chosen


@kernel
def trisect(X: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return k + 1 centres, in which two replace the centre of the cluster of largest SSE.

    The new centres lie one third and two thirds of the way between that cluster's two most distant
    samples. The result has no rows if no cluster can be split."""
    k, d = centres.shape
    min_distances = distances_to_own(X, labels, centres)
    chosen = _cluster_to_split(X, labels, min_distances, k)
    if chosen < 0:
        return empty((0, d), np.float64)
    radii = empty(len(X), np.float64)
    members = empty(len(X), np.int64)
    count = 0
    for i in range(len(X)):
        radii[i] = np.sqrt(min_distances[i])
        members[count] = i
        count += labels[i] == chosen  # a branch here would often be mispredicted
    a, b = farthest_pair(X, members[:count], radii)
    starts = empty((k + 1, d), np.float64)
    for j in range(k):
        copy_row(centres, j, starts, j)
    for t in range(d):
        third = (X[b, t] - X[a, t]) / 3
        starts[chosen, t] = X[a, t] + third
        starts[k, t] = X[a, t] + 2 * third
    return starts


def divide(X: np.ndarray) -> Iterator[tuple[LloydState, Outcome]]:
    """Yield divisive H-K's Lloyd runs with 2, 3, ... centres, while a cluster can be split."""
    labels = np.zeros(len(X), np.int32)
    centres, _ = means(X, labels, 1)
    while len(starts := trisect(X, labels, centres)):
        run, outcome = lloyd_from(X, starts, None)
        yield run, outcome
        labels, centres = run.labels, run.centres


def divisive_levels(X: np.ndarray, max_k: int) -> tuple[np.ndarray, int]:
    """Return the labels for 1 to `max_k` clusters (max_k x n), and the number of iterations.

    If the data has too few distinct rows, the last level is repeated."""
    levels = np.zeros((max_k, len(X)), np.int32)
    level = iterations = 0
    for run, outcome in islice(divide(X), max_k - 1):
        level += 1
        levels[level] = run.labels
        iterations += outcome.iterations
    levels[level + 1 :] = levels[level]
    return levels, iterations


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    linkage = parameters["linkage"]
    if parameters["hierarchy"] == "agglomerative" and needs_table(problem.coords, linkage):
        require_pairwise(problem.n, f"agglomerative H-K with {linkage} linkage")


_SHARED_TRAITS: dict[str, Any] = {
    "deterministic": True,
    "only_if": {"linkage": ("hierarchy", ["agglomerative"])},
    "precondition": _check,
}


@register(
    "hk-agglomerative",
    "Hierarchical k-means (H-K): k-means initialised by agglomerative clustering",
    source="Chen et al. 2005",
    defaults={"hierarchy": "agglomerative"},
    **_SHARED_TRAITS,
)
@register(
    "hk-divisive",
    "Hierarchical k-means (H-K): repeatedly splits the cluster of largest SSE and runs k-means",
    source="Paithankar and Tidke",
    **_SHARED_TRAITS,
)
def hk_means(
    problem: Problem,
    k: int,
    rng: np.random.Generator,
    hierarchy: Literal["divisive", "agglomerative"] = "divisive",
    linkage: Linkage = "ward",
) -> Fit:
    X = problem.coords
    arrays = new_trial_arrays(np.zeros(1), problem.n)
    if hierarchy == "divisive" and k > 1:
        levels = track(islice(divide(X), k - 1), k - 1)
        run, outcome = next(levels)
        for level in levels:
            count_discarded_run(arrays, 0, outcome)
            run, outcome = level
    else:
        labels = link_points(X, k, linkage) if k > 1 else np.zeros(problem.n, np.int32)
        run, outcome = lloyd_from(X, means(X, labels, k)[0], None)
    record(arrays, 0, X, run, outcome)
    return as_trials(problem, arrays, centres=run.centres).fits[0]
