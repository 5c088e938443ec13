"""Hierarchical k-means (H-K): a hierarchy supplies the starting centres for Lloyd's iteration."""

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
from kmbench.engine.rows import CLEARLY_LESS, copy_row
from kmbench.engine.trial_arrays import count_discarded_run, new_trial_arrays, record
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.limits import require_pairwise
from kmbench.methods.registry import register


@kernel
def _widest_cluster(X: np.ndarray, labels: np.ndarray, to_own: np.ndarray, k: int) -> int:
    """Return the cluster with the largest SSE, or -1 if each holds only equal rows.

    `to_own` (n) has each sample's squared distance to its centre."""
    marks = empty(k, np.int64)
    mark_clusters(X, labels, marks)
    sse = zeros(k, np.float64)
    for i in range(len(labels)):
        sse[labels[i]] += to_own[i]
    widest = -1
    for j in range(k):
        if marks[j] == VARIED and (widest < 0 or sse[widest] < sse[j] * CLEARLY_LESS):
            widest = j
    return widest


@kernel
def trisect(X: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return centres (k x d) with the widest cluster's replaced by two, as k + 1 rows.

    The two lie a third and two thirds of the way between its farthest samples. If no cluster can
    be divided, there are no rows."""
    k, d = centres.shape
    to_own = distances_to_own(X, labels, centres)
    widest = _widest_cluster(X, labels, to_own, k)
    if widest < 0:
        return empty((0, d), np.float64)
    radii = empty(len(X), np.float64)
    members = empty(len(X), np.int64)
    count = 0
    for i in range(len(X)):
        radii[i] = np.sqrt(to_own[i])
        members[count] = i
        count += labels[i] == widest  # a branch here would often be mispredicted
    a, b = farthest_pair(X, members[:count], radii)
    starts = empty((k + 1, d), np.float64)
    for j in range(k):
        copy_row(centres, j, starts, j)
    for t in range(d):
        third = (X[b, t] - X[a, t]) / 3
        starts[widest, t] = X[a, t] + third
        starts[k, t] = X[a, t] + 2 * third
    return starts


def divide(X: np.ndarray) -> Iterator[tuple[LloydState, Outcome]]:
    """Yield divisive H-K's Lloyd runs with 2, 3, ... centres, while a cluster can be divided."""
    labels = np.zeros(len(X), np.int32)
    centres, _ = means(X, labels, 1)
    while len(starts := trisect(X, labels, centres)):
        run, outcome = lloyd_from(X, starts, None)
        yield run, outcome
        labels, centres = run.labels, run.centres


def divisive_levels(X: np.ndarray, top: int) -> tuple[np.ndarray, int]:
    """Return the labels at 1 to `top` clusters (top x n), and the passes made.

    Where the data has too few distinct rows, the last level repeats."""
    levels = np.zeros((top, len(X)), np.int32)
    reached = passes = 0
    for run, outcome in islice(divide(X), top - 1):
        reached += 1
        levels[reached] = run.labels
        passes += outcome.passes
    levels[reached + 1 :] = levels[reached]
    return levels, passes


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    linkage = parameters["linkage"]
    if parameters["hierarchy"] == "agglomerative" and needs_table(problem.coords, linkage):
        require_pairwise(problem.n, f"agglomerative H-K with {linkage} linkage")


_FAMILY: dict[str, Any] = {
    "deterministic": True,
    "only_if": {"linkage": ("hierarchy", ["agglomerative"])},
    "precondition": _check,
}


@register(
    "hk-agglomerative",
    "Lloyd's iteration from the means of an agglomerative clustering",
    source="Chen et al. 2005",
    defaults={"hierarchy": "agglomerative"},
    **_FAMILY,
)
@register(
    "hk-divisive",
    "Divides the widest cluster between its farthest points, with Lloyd's iteration each time",
    source="Paithankar and Tidke",
    **_FAMILY,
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
