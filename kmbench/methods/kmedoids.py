"""k-medoids: choose k samples as centres, minimising the total (unsquared) distance.

Throughout, D is n x n, and D[m, i] is the distance from medoid m to sample i."""

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, Trials
from kmbench.engine.arrays import argmin, kernel_input
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import TIE_FACTOR, distinct_rows
from kmbench.engine.seeds import shuffle_step
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.errors import InputError
from kmbench.methods.common.parameters import require_pairwise
from kmbench.methods.registry import register
from kmbench.validation import Count

_ENTRY_WORK = 8  # the cost of reading one entry of D, in `checkpoint` units


class _Assignment(NamedTuple):
    """Each sample's two nearest medoids. All three arrays have n entries."""

    labels: np.ndarray  # the index of the nearest medoid, from 0 to k - 1
    nearest: np.ndarray  # the distance to the nearest medoid
    second: np.ndarray  # the distance to the second-nearest medoid


@inline
def _assign_sample(D: np.ndarray, medoids: np.ndarray, i: int, assignment: _Assignment) -> None:
    """Set sample i's entries of the assignment from the medoids (k)."""
    label = 0
    nearest = second = np.inf
    for j in range(len(medoids)):
        distance = D[medoids[j], i]
        label = j if distance < nearest else label
        second = min(second, max(nearest, distance))
        nearest = min(nearest, distance)
    assignment.labels[i] = label
    assignment.nearest[i] = nearest
    assignment.second[i] = second


@kernel(allocates=False)
def _best_swap(row: np.ndarray, assignment: _Assignment, losses: np.ndarray) -> tuple[int, float]:
    """Return which medoid the sample with this row of D should replace, and the change in cost.

    `losses` (k) is working memory for the further cost of removing each medoid."""
    for j in range(len(losses)):
        losses[j] = 0.0
    shared_change = 0.0  # from the samples that join the new medoid, whichever medoid is removed
    for i in range(len(row)):
        distance = row[i] if row[i] < assignment.second[i] else assignment.second[i]
        change = distance - assignment.nearest[i]
        decrease = change if change < 0 else 0.0
        shared_change += decrease
        losses[np.uint32(assignment.labels[i])] += change - decrease
    checkpoint(_ENTRY_WORK * len(row))
    best = argmin(losses)
    return best, shared_change + losses[best]


@kernel
def _swap_medoids(
    D: np.ndarray, medoids: np.ndarray, eager: bool, max_sweeps: int
) -> tuple[np.ndarray, float, int, int, bool]:
    """Improve the medoids (k) in place. Return the labels, cost, sweeps, swaps and convergence.

    If `eager`, every improving swap is made at once (FasterPAM). Otherwise only the best swap of
    each sweep over the samples is made (PAM)."""
    n, k = len(D), len(medoids)
    assignment = _Assignment(empty(n, np.int32), empty(n, np.float64), empty(n, np.float64))
    losses = empty(k, np.float64)
    cost = 0.0
    for i in range(n):
        _assign_sample(D, medoids, i, assignment)
        cost += assignment.nearest[i]
    swaps = visits = visits_since_swap = 0
    leaving = 0
    entering = -1  # no swap is pending
    best_change = 0.0
    while visits_since_swap < n and visits < n * max_sweeps and k > 1:
        candidate = visits % n
        visits += 1
        visits_since_swap += 1
        if assignment.nearest[candidate] > 0:
            replaced, change = _best_swap(D[candidate], assignment, losses)
            if change < best_change - (1 - TIE_FACTOR) * cost:
                leaving, entering, best_change = replaced, candidate, change
        if entering >= 0 and (eager or candidate == n - 1):
            old = medoids[leaving]
            medoids[leaving] = entering
            cost = 0.0
            for i in range(n):
                if min(D[old, i], D[entering, i]) <= assignment.second[i]:
                    _assign_sample(D, medoids, i, assignment)
                cost += assignment.nearest[i]
            swaps += 1
            visits_since_swap = 0
            entering = -1
            best_change = 0.0
    for j in range(k):
        assignment.labels[medoids[j]] = j
    sweeps = max(1, (visits + n - 1) // n)
    return assignment.labels, cost, sweeps, swaps, visits_since_swap >= n or k == 1


@inline
def _fill_costs(
    D: np.ndarray, nearest: np.ndarray, costs: np.ndarray, start: int, stop: int
) -> None:
    """Compute the total cost after adding each of samples `start` to `stop` as a medoid."""
    for candidate in range(start, stop):
        cost = 0.0
        for i in range(len(D)):
            cost += min(nearest[i], D[candidate, i])
        costs[candidate] = cost


@kernel
def _build_medoids(D: np.ndarray, k: int) -> np.ndarray:
    """Return the medoids (k) of PAM's BUILD step, which greedily adds the best sample k times."""
    n, work = len(D), _ENTRY_WORK * len(D)
    medoids = empty(k, np.int64)
    nearest, costs = empty(n, np.float64), empty(n, np.float64)
    for i in range(n):
        nearest[i] = np.inf
    for j in range(k):
        parallel_sum(_fill_costs, (D, nearest, costs), n, task_size(work), work)
        best_cost = np.inf
        for candidate in range(n):
            if nearest[candidate] > 0 and costs[candidate] < best_cost * TIE_FACTOR:
                medoids[j], best_cost = candidate, costs[candidate]
        for i in range(n):
            nearest[i] = min(nearest[i], D[medoids[j], i])
    return medoids


@kernel
def _random_medoids(D: np.ndarray, k: int, stream: np.ndarray) -> np.ndarray:
    """Return the indices of k distinct random samples."""
    order = np.arange(len(D))
    count = 0
    for place in range(len(D)):
        row = shuffle_step(stream, order, place)
        repeated = False
        for j in range(count):
            repeated |= D[order[j], row] == 0
        if not repeated:
            order[count] = row
            count += 1
        if count == k:
            break
    return order[:k]


def _nearest_medoid(columns: np.ndarray, dissimilarities: np.ndarray) -> np.ndarray:
    return dissimilarities[:, columns].argmin(axis=1)


def _precomputed_distances(problem: Problem) -> np.ndarray:
    """Return the data as n x n dissimilarities. A subsample selects columns as well as rows."""
    return problem.X if problem.parent is problem else problem.X[:, problem.rows]


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_pairwise(problem.n, "kmedoids")
    if parameters["metric"] != "precomputed":
        return
    if (
        problem.parent.n != problem.d
        or problem.X.min() < 0
        or _precomputed_distances(problem).trace() > 0
    ):
        raise InputError(
            "precomputed distances must be square and non-negative, with a zero diagonal"
        )
    _, first_equal_row = distinct_rows(problem.unreduced, problem.n)
    equal = first_equal_row[:, None] == first_equal_row
    if not np.array_equal(_precomputed_distances(problem) == 0, equal):
        raise InputError("precomputed distances may be 0 only between equal samples")


@register(
    "kmedoids",
    "k-medoids: uses samples as centres, and improves them by swaps (FasterPAM or PAM)",
    source="Schubert and Rousseeuw 2021; Kaufman and Rousseeuw 1990",
    batched=True,
    deterministic=lambda parameters: parameters["method"] == "pam",
    precondition=_check,
)
def kmedoids(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    method: Literal["fasterpam", "pam"] = "fasterpam",
    metric: Literal["euclidean", "precomputed"] = "euclidean",
    max_iter: Count = 100,
) -> Trials:
    eager = method == "fasterpam"
    if metric == "precomputed":
        D = kernel_input(np.divide(_precomputed_distances(problem).T, problem.unit, order="C"))
    else:
        D = kernel_input(problem.pairwise())

    def model(medoids: np.ndarray) -> dict[str, Any]:
        attributes: dict[str, Any] = {
            "medoid_indices": medoids,
            "cluster_centers": problem.X[medoids],
        }
        if metric == "precomputed":
            attributes["predictor"] = partial(_nearest_medoid, problem.rows[medoids])
        return attributes

    def trial(seed: np.uint64) -> Fit:
        stream = np.array([seed], np.uint64)
        medoids = _random_medoids(D, k, stream) if eager and k > 1 else _build_medoids(D, k)
        labels, cost, sweeps, swaps, converged = _swap_medoids(D, medoids, eager, max_iter)
        return Fit(
            labels,
            iterations=sweeps,
            total_iterations=sweeps,
            converged=converged,
            objective=cost,
            details={"total_distance": cost * problem.unit, "swaps": swaps},
            model=partial(model, medoids),
        )

    return Trials.of([trial(seed) for seed in seeds])
