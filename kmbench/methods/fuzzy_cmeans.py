"""Fuzzy c-means: each sample has a degree of membership in every cluster."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Init, Parameters
from kmbench.core.trials import Fit, Trials
from kmbench.engine.arrays import add_into, kernel_input
from kmbench.engine.clusters import means
from kmbench.engine.jit import kernel, vectorised
from kmbench.engine.numba_internals import copy_into, empty, zeros
from kmbench.engine.progress import ITERATIONS, set_gauge, track, use_gauge
from kmbench.engine.rows import row_sum, squared_distance
from kmbench.engine.sharing import parallel_sum
from kmbench.engine.threads import limit_blas_during_team
from kmbench.methods.common.parameters import require_memory
from kmbench.methods.kmeans import kmeans
from kmbench.methods.registry import register
from kmbench.numerics.reduction import recentred
from kmbench.validation import Count

# A squared distance below this fraction of the squared norm has lost too many digits to
# cancellation, and is recomputed directly.
_CANCELLATION_RATIO = 1e-6
# A partition coefficient this close to 1/k means that all memberships are nearly equal.
_COLLAPSE_TOLERANCE = 1e-3
_COLLAPSE_NOTE = "with m = {:.3g}, all memberships converged to 1/k; choose a smaller m"
_TABLES = 2  # k x n arrays: the memberships, and an estimator's copy of them
_BLOCK_VALUES = 6000  # samples x clusters, chosen so that a block's arrays fit in the cache
_MIN_BLOCK_SIZE = 64  # BLAS is slow on smaller blocks
_MAX_TASKS = 64  # each task has its own sums, so rounding is the same for any thread count
_POWER_WORK = 30  # the cost of one membership, excluding its features, in `checkpoint` units


class _State(NamedTuple):
    """The data, parameters and memberships of one fit, in blocks of consecutive samples."""

    X: np.ndarray  # n x d, recentred
    norms: np.ndarray  # n: the squared norms of the samples
    m: float
    tol: float
    block: int  # the number of samples in each block but the last
    degrees: np.ndarray  # n * k: one k x block table after another
    costs: np.ndarray  # n: each sample's contribution to the objective


def fuzzifier_rule(n: int, d: int) -> float:
    """Return Schwämmle and Jensen's m: about the smallest at which noise yields no clusters."""
    return 1 + (1418 / n + 22.05) / d**2 + (12.33 / n + 0.243) * d ** (-0.0406 * np.log(n) - 0.1134)


@vectorised
def _products_to_ratios(
    X: np.ndarray,
    norms: np.ndarray,
    centres: np.ndarray,
    table: np.ndarray,
    min_distances: np.ndarray,
) -> None:
    """Convert `table` (k x n) from dot products of centres and samples to distance ratios.

    A ratio is the sample's smallest squared distance, which is written to `min_distances` (n),
    divided by its squared distance to this centre. It is at most 1, so its powers cannot overflow.
    `norms` (n) holds the squared norms of the samples."""
    for i in range(len(X)):
        min_distances[i] = np.inf
    for j in range(len(centres)):
        row = table[j]
        norm = 0.0
        for value in centres[j]:
            norm += value * value
        cancelled = 0
        for i in range(len(X)):
            row[i] = norms[i] + norm - 2 * row[i]
            cancelled += row[i] <= _CANCELLATION_RATIO * norm
        if cancelled:
            for i in range(len(X)):
                if row[i] <= _CANCELLATION_RATIO * norm:
                    row[i] = squared_distance(X, i, centres, j)
        for i in range(len(X)):
            min_distances[i] = row[i] if row[i] < min_distances[i] else min_distances[i]
    for j in range(len(centres)):
        row = table[j]
        for i in range(len(X)):
            nearest = min_distances[i]
            row[i] = nearest / row[i] if row[i] > nearest else 1.0  # also 1 for 0 / 0


@vectorised
def _fill_powers(bases: np.ndarray, exponent: float, powers: np.ndarray) -> None:
    """Fill `powers` with bases ** exponent. The two arrays have the same shape."""
    if exponent == 1:  # the exponent for m = 2, where `**` would take most of the fit's time
        copy_into(bases, powers)
    else:
        for i in range(bases.size):
            base = bases.flat[i]
            powers.flat[i] = base if base == 1 else base**exponent  # 1 for each nearest centre


@vectorised
def _reciprocal_sums(powers: np.ndarray, scales: np.ndarray) -> None:
    """Fill `scales` (n) with the reciprocals of the column sums of `powers` (k x n)."""
    for i in range(len(scales)):
        scales[i] = 0.0
    for row in powers:
        for i in range(len(scales)):
            scales[i] += row[i]
    for i in range(len(scales)):
        scales[i] = 1 / scales[i]


@vectorised
def _normalise(
    powers: np.ndarray,
    scales: np.ndarray,
    factors: np.ndarray,
    tol: float,
    membership: np.ndarray,
    weights: np.ndarray,
) -> bool:
    """Set `membership` (k x n) to powers * scales, and convert `weights` to membership^m.

    On entry, `weights` holds the distance ratios, and `factors` (n) is scales^(m - 1). Return
    whether every membership changed by less than `tol`."""
    changed = 0
    for j in range(len(powers)):
        degrees, power, weight = membership[j], powers[j], weights[j]
        for i in range(len(scales)):
            degree = power[i] * scales[i]
            changed += abs(degree - degrees[i]) >= tol
            degrees[i] = degree
        for i in range(len(scales)):
            weight[i] *= degrees[i] * factors[i]
    return changed == 0


@kernel
def _update_block(
    state: _State, centres: np.ndarray, start: int, stop: int, weights: np.ndarray
) -> bool:
    """Update the memberships of one block, and return whether they have converged.

    `weights` (k x block size) is filled with membership^m."""
    k, count = weights.shape
    X, costs = state.X[start:stop], state.costs[start:stop]
    np.dot(centres, X.T, weights)
    _products_to_ratios(X, state.norms[start:stop], centres, weights, costs)
    powers = empty((k, count), np.float64)
    _fill_powers(weights, 1 / (state.m - 1), powers)
    scales, factors = empty(count, np.float64), empty(count, np.float64)
    _reciprocal_sums(powers, scales)
    _fill_powers(scales, state.m - 1, factors)
    for i in range(count):
        costs[i] *= factors[i]
    degrees = state.degrees[start * k : stop * k].reshape(k, count)
    return _normalise(powers, scales, factors, state.tol, degrees, weights)


@kernel
def _update_blocks(
    state: _State,
    centres: np.ndarray,
    Y: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    step: int,
    start: int,
    stop: int,
) -> int:
    """Update samples `start` to `stop`, and return how many of their blocks have not converged.

    Add their weighted rows of Y to sums[start // step], and their weights to the same entry of
    `totals`."""
    task_sums, weighted = sums[start // step], empty((len(centres), Y.shape[1]), np.float64)
    unconverged = 0
    for first in range(start, stop, state.block):
        end = min(first + state.block, stop)
        weights = empty((len(centres), end - first), np.float64)
        unconverged += not _update_block(state, centres, first, end, weights)
        for j in range(len(centres)):
            totals[start // step, j] += row_sum(weights, j)
        np.dot(weights, Y[first:end], weighted)
        add_into(weighted, task_sums)
    return unconverged


@vectorised
def _divide(sums: np.ndarray, totals: np.ndarray, result: np.ndarray) -> None:
    """Set each row of `result` to sums[j] / totals[j], unless that total is zero."""
    for j in range(len(totals)):
        if totals[j] > 0:
            for t in range(sums.shape[1]):
                result[j, t] = sums[j, t] / totals[j]


@kernel
def _update(state: _State, centres: np.ndarray, Y: np.ndarray, result: np.ndarray) -> bool:
    """Update the memberships from the centres (k x d), and return whether they have converged.

    Write the weighted means of Y (n x any) to `result`. A cluster of zero weight keeps its row."""
    (n, width), k = Y.shape, len(centres)
    step = state.block * ((n - 1) // (state.block * _MAX_TASKS) + 1)
    tasks = (n - 1) // step + 1
    sums, totals = zeros((tasks, k, width), np.float64), zeros((tasks, k), np.float64)
    arguments = state, centres, Y, sums, totals, step
    unconverged = parallel_sum(_update_blocks, arguments, n, step, k * (width + _POWER_WORK))
    for task in range(1, tasks):
        add_into(sums[task], sums[0])
        add_into(totals[task], totals[0])
    _divide(sums[0], totals[0], result)
    return unconverged == 0


@kernel
def _iterate(state: _State, centres: np.ndarray, max_iter: int) -> tuple[int, bool]:
    """Iterate until the memberships converge. Return the iteration count and the convergence flag.

    On return, `centres` (k x d) holds the centres from which the last memberships were computed."""
    updated = empty(centres.shape, np.float64)
    copy_into(centres, updated)
    for updates in range(1, max_iter + 1):
        set_gauge(ITERATIONS, updates / max_iter)
        copy_into(updated, centres)
        if _update(state, centres, state.X, updated):
            return updates, True
    return max_iter, False


def _tables(state: _State, k: int) -> list[np.ndarray]:
    """Return the memberships of each block (k x block size)."""
    starts = range(0, state.degrees.size, k * state.block)
    return [state.degrees[start : start + k * state.block].reshape(k, -1) for start in starts]


def _trial(
    problem: Problem, empty_state: Callable[[], _State], k: int, start: Fit, max_iter: int
) -> Fit:
    """Run fuzzy c-means from a k-means fit. `empty_state` returns a state with zero memberships."""
    state = empty_state()
    centres, _ = means(state.X, start.labels, k)
    with limit_blas_during_team(), use_gauge(ITERATIONS):
        updates, converged = _iterate(state, centres, max_iter)
    coefficient = float(state.degrees @ state.degrees) / problem.n
    collapsed = k > 1 and coefficient < 1 / k + _COLLAPSE_TOLERANCE

    def model() -> dict[str, Any]:
        # Recompute the memberships, because a batch cannot store them for every trial.
        last = empty_state()
        full_centres, _ = means(problem.unreduced, start.labels, k)
        with limit_blas_during_team():
            _update(last, centres, problem.unreduced, full_centres)
        membership = np.concatenate([table.T for table in _tables(last, k)])
        return {
            "membership": membership,
            "cluster_centers": problem.scaling.inverse_transform(full_centres),
        }

    return Fit(
        np.concatenate([table.argmax(axis=0) for table in _tables(state, k)], dtype=np.int32),
        iterations=updates,
        total_iterations=updates + (start.iterations or 0),
        distances=updates * problem.n * k + (start.distances or 0),
        converged=converged,
        objective=float(state.costs.sum()),
        details={"fuzzifier": state.m, "partition_coefficient": coefficient},
        notes=[_COLLAPSE_NOTE.format(state.m)] if collapsed else [],
        model=model,
    )


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_memory(problem.n, _TABLES * k, f"fuzzy-cmeans with k = {k}")


@register(
    "fuzzy-cmeans",
    "Fuzzy c-means: gives each sample a degree of membership in every cluster",
    source="Bezdek 1981; Schwämmle and Jensen 2010",
    batched=True,
    deterministic=True,
    defaults={"init": "kmeans++"},
    precondition=_check,
)
def fuzzy_cmeans(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    init: Init,
    m: Annotated[float, Field(gt=1)] | None = None,
    tol: Annotated[float, Field(ge=0)] = 1e-6,
    max_iter: Count = 1000,
) -> Trials:
    m, tol = float(m or min(2.0, fuzzifier_rule(problem.n, problem.d))), float(tol)
    X = kernel_input(recentred(problem.coords))
    norms, block = np.einsum("ij,ij->i", X, X), max(_BLOCK_VALUES // k, _MIN_BLOCK_SIZE)

    def empty_state() -> _State:
        return _State(X, norms, m, tol, block, np.zeros(len(X) * k), np.empty(len(X)))

    starts = kmeans(problem, k, seeds, init).fits.values()
    return Trials.of([_trial(problem, empty_state, k, start, max_iter) for start in track(starts)])
