"""k-medoids: k of the samples as centres, at the least total (unsquared) distance.

Throughout, D is n x n, and D[m, i] is the cost of serving sample i from medoid m."""

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, Trials
from kmbench.engine.arrays import kernel_input
from kmbench.engine.distinct import distinct_rows
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.rows import CLEARLY_LESS
from kmbench.engine.seeds import draw_into_place
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, if_less, load_first, store, sum_lanes
from kmbench.errors import InputError
from kmbench.methods.common.limits import require_pairwise
from kmbench.methods.registry import register
from kmbench.validation import Count

_LANES = 8  # partial sums for each medoid, so that successive samples need not wait for each other
_VISIT_WORK = 4  # of an entry of the table, as `checkpoint` counts it
_LOOK_AHEAD = 4  # the candidates rated ahead are one in so many of those visited since a swap


class _Assignment(NamedTuple):
    """Each sample's two nearest medoids. All three arrays have n entries."""

    slots: np.ndarray  # _LANES * the nearest medoid's index + the sample's lane
    nearest: np.ndarray  # the distance to that medoid
    second: np.ndarray  # and to the next


class _Swaps(NamedTuple):
    """For each sample (n), the best swap that would make it a medoid."""

    leaving: np.ndarray  # the medoid's index
    changes: np.ndarray  # in cost


@inline
def _assign_sample(D: np.ndarray, medoids: np.ndarray, i: int, assignment: _Assignment) -> None:
    """Set sample i's entries of the assignment from the medoids (k)."""
    own = 0
    nearest = second = np.inf
    for j in range(len(medoids)):
        here = D[medoids[j], i]
        own = j if here < nearest else own
        second = min(second, max(nearest, here))
        nearest = min(nearest, here)
    assignment.slots[i] = own * _LANES + i % _LANES
    assignment.nearest[i] = nearest
    assignment.second[i] = second


@kernel(allocates=False)
def _best_swap(
    row: np.ndarray, assignment: _Assignment, losses: np.ndarray, sums: np.ndarray
) -> tuple[int, float]:
    """Return which medoid the sample with this row of D should replace, and the change in cost.

    `losses` (n, padded by a vector) and `sums` (k * _LANES) are working memory."""
    n = len(row)
    zero = broadcast(0.0)
    gain = broadcast(0.0)  # from the samples that come to the new medoid, whichever one leaves
    for i in range(0, n, DOUBLES):
        here = load_first(row, i, n - i)
        second = load_first(assignment.second, i, n - i)
        change = if_less(here, second, here, second) - load_first(assignment.nearest, i, n - i)
        gain = gain + if_less(change, zero, change, zero)
        store(losses, i, if_less(zero, change, change, zero))  # if its own medoid leaves
    for slot in range(len(sums)):
        sums[slot] = 0.0
    for i in range(n):
        sums[assignment.slots[i]] += losses[i]
    best = 0
    least = np.inf
    for j in range(len(sums) // _LANES):
        loss = 0.0
        for lane in range(_LANES):
            loss += sums[j * _LANES + lane]
        if loss < least:
            best = j
            least = loss
    return best, sum_lanes(gain) + least


@kernel
def _rate_candidates(
    D: np.ndarray, assignment: _Assignment, k: int, swaps: _Swaps, first: int, start: int, stop: int
) -> None:
    """Fill the swaps of the candidates first + start to first + stop."""
    losses, sums = empty(len(D) + DOUBLES, np.float64), empty(k * _LANES, np.float64)
    for candidate in range(first + start, first + stop):
        swaps.changes[candidate] = 0.0
        if assignment.nearest[candidate] > 0:
            best = _best_swap(D[candidate], assignment, losses, sums)
            swaps.leaving[candidate], swaps.changes[candidate] = best


@kernel
def swap_medoids(
    D: np.ndarray, medoids: np.ndarray, eager: bool, max_sweeps: int
) -> tuple[np.ndarray, float, int, int, bool]:
    """Improve medoids (k) in place. Return the labels, cost, sweeps, swaps and convergence.

    `eager` swaps at the first gain (FasterPAM), and otherwise at each sweep's best (PAM)."""
    n, k = len(D), len(medoids)
    assignment = _Assignment(empty(n, np.uint32), empty(n, np.float64), empty(n, np.float64))
    rated, rated_end = _Swaps(empty(n, np.int64), empty(n, np.float64)), 0
    work = _VISIT_WORK * n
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
        if candidate == 0 or candidate >= rated_end:
            # Threads rate candidates ahead. A swap voids that, so the longer none has come, the
            # farther they go.
            ahead = visits_since_swap // _LOOK_AHEAD if eager else n
            count = min(ahead + 1, n - candidate)
            arguments = D, assignment, k, rated, candidate
            parallel_sum(_rate_candidates, arguments, count, task_size(work), work)
            rated_end = candidate + count
        visits += 1
        visits_since_swap += 1
        if rated.changes[candidate] < best_change - (1 - CLEARLY_LESS) * cost:
            leaving, entering = rated.leaving[candidate], candidate
            best_change = rated.changes[candidate]
        if entering >= 0 and (eager or candidate == n - 1):
            old = medoids[leaving]
            medoids[leaving] = entering
            cost = 0.0
            for i in range(n):
                if min(D[old, i], D[entering, i]) <= assignment.second[i]:
                    _assign_sample(D, medoids, i, assignment)
                cost += assignment.nearest[i]
            swaps += 1
            visits_since_swap = rated_end = 0
            entering = -1
            best_change = 0.0
    labels = empty(n, np.int32)
    for i in range(n):
        labels[i] = assignment.slots[i] // _LANES
    for j in range(k):
        labels[medoids[j]] = j
    sweeps = max(1, (visits + n - 1) // n)
    return labels, cost, sweeps, swaps, visits_since_swap >= n or k == 1


@inline
def _fill_costs(
    D: np.ndarray, nearest: np.ndarray, costs: np.ndarray, start: int, stop: int
) -> None:
    for candidate in range(start, stop):
        cost = 0.0
        for i in range(len(D)):
            cost += min(nearest[i], D[candidate, i])
        costs[candidate] = cost


@kernel
def build(D: np.ndarray, k: int) -> np.ndarray:
    """Return PAM's start: k times, the sample that leaves the least cost as a further medoid."""
    n = len(D)
    medoids = empty(k, np.int64)
    nearest, costs = empty(n, np.float64), empty(n, np.float64)
    for i in range(n):
        nearest[i] = np.inf
    for j in range(k):
        parallel_sum(
            _fill_costs, (D, nearest, costs), n, task_size(_VISIT_WORK * n), _VISIT_WORK * n
        )
        least = np.inf
        for candidate in range(n):
            if nearest[candidate] > 0 and costs[candidate] < least * CLEARLY_LESS:
                medoids[j] = candidate
                least = costs[candidate]
        for i in range(n):
            nearest[i] = min(nearest[i], D[medoids[j], i])
    return medoids


@kernel
def _random_medoids(D: np.ndarray, k: int, stream: np.ndarray) -> np.ndarray:
    """Return the indices of k random samples that differ from one another."""
    order = np.arange(len(D))
    count = 0
    for place in range(len(D)):
        row = draw_into_place(stream, order, place)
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


def _given_table(problem: Problem) -> np.ndarray:
    """Return the data as n x n dissimilarities. A subset of the rows needs the same columns."""
    return problem.X if problem.whole is problem else problem.X[:, problem.rows]


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_pairwise(problem.n, "kmedoids")
    if parameters["metric"] != "precomputed":
        return
    if problem.whole.n != problem.d or problem.X.min() < 0 or _given_table(problem).trace() > 0:
        raise InputError("precomputed distances must be square, at least 0, with a 0 diagonal")
    _, first_equal_row = distinct_rows(problem.unreduced, problem.n)
    equal = first_equal_row[:, None] == first_equal_row
    if not np.array_equal(_given_table(problem) == 0, equal):
        raise InputError("precomputed distances may be 0 only between equal samples")


@register(
    "kmedoids",
    "Samples as centres, improved by swaps (FasterPAM or PAM)",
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
        D = kernel_input(np.divide(_given_table(problem).T, problem.unit, order="C"))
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
        medoids = _random_medoids(D, k, stream) if eager and k > 1 else build(D, k)
        labels, cost, sweeps, swaps, converged = swap_medoids(D, medoids, eager, max_iter)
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
