"""Fuzzy c-means: every sample belongs to every cluster, by degrees."""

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
from kmbench.engine.powers import fill_powers
from kmbench.engine.progress import PASSES, following, set_gauge, track
from kmbench.engine.rows import row_sum, squared_distance
from kmbench.engine.sharing import parallel_sum
from kmbench.engine.simd import DOUBLES, broadcast, load_first, minimum, store_first
from kmbench.engine.threads import blas_in_turn
from kmbench.methods.common.limits import require_memory
from kmbench.methods.kmeans import kmeans
from kmbench.methods.registry import register
from kmbench.numerics.reduction import recentred
from kmbench.validation import Count

_CANCELLED = 1e-6  # a squared distance this far below the norms has lost too many digits
_COLLAPSED = 1e-3  # a partition coefficient this near 1/k means that no cluster stands out
_TABLES = 2  # of k x n numbers: the memberships, and an estimator's copy of them
_BLOCK_CELLS = 6000  # samples x clusters: a block's tables stay in the cache
_MIN_BLOCK = 64  # samples: BLAS is slow on fewer
_MAX_TASKS = 64  # each has sums of its own, so that the threads' number changes no rounding
_POWER_WORK = 30  # of a membership, beyond its features, as `checkpoint` counts it


class _Memberships(NamedTuple):
    """The samples, and their memberships in blocks of successive ones."""

    X: np.ndarray  # n x d, recentred
    norms: np.ndarray  # n: the samples' squared lengths
    m: float
    tol: float
    block: int  # samples in each but the last
    degrees: np.ndarray  # n k: each block's are a k x block table
    costs: np.ndarray  # n: each sample's part of the objective


def fuzzifier_rule(n: int, d: int) -> float:
    """Return Schwämmle and Jensen's m: about the largest at which noise yields no clusters."""
    return 1 + (1418 / n + 22.05) / d**2 + (12.33 / n + 0.243) * d ** (-0.0406 * np.log(n) - 0.1134)


@vectorised
def _products_to_ratios(
    X: np.ndarray, norms: np.ndarray, centres: np.ndarray, table: np.ndarray, least: np.ndarray
) -> None:
    """Turn table (k x n) from the products of centres and samples into ratios, and fill least (n).

    A ratio is the sample's least squared distance over that to this centre. It is at most 1, so
    that no power of it overflows. `norms` (n) has the samples' squared lengths."""
    for i in range(len(X)):
        least[i] = np.inf
    for j in range(len(centres)):
        row = table[j]
        norm = 0.0
        for value in centres[j]:
            norm += value * value
        cancelled = 0
        for i in range(len(X)):
            row[i] = norms[i] + norm - 2 * row[i]
            cancelled += row[i] <= _CANCELLED * norm
        if cancelled:
            for i in range(len(X)):
                if row[i] <= _CANCELLED * norm:
                    row[i] = squared_distance(X, i, centres, j)
        for i in range(len(X)):
            least[i] = row[i] if row[i] < least[i] else least[i]
    n = len(X)
    for j in range(len(centres)):
        for i in range(0, n, DOUBLES):
            ratio = load_first(least, i, n - i) / load_first(table, j * n + i, n - i)
            store_first(table, j * n + i, n - i, minimum(ratio, broadcast(1.0)))  # 1 for 0 / 0


@vectorised
def _reciprocal_sums(powers: np.ndarray, scales: np.ndarray) -> None:
    """Fill scales (n) with 1 over the sum of each column of powers (k x n)."""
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
    """Set membership (k x n) to powers * scales, and turn the ratios in weights into membership^m.

    `factors` (n) is scales^(m - 1). Return whether each membership moved by less than `tol`."""
    moved = 0
    for j in range(len(powers)):
        degrees, power, weight = membership[j], powers[j], weights[j]
        for i in range(len(scales)):
            degree = power[i] * scales[i]
            moved += abs(degree - degrees[i]) >= tol
            degrees[i] = degree
        for i in range(len(scales)):
            weight[i] *= degrees[i] * factors[i]
    return moved == 0


@kernel
def _update_block(
    state: _Memberships, centres: np.ndarray, start: int, stop: int, weights: np.ndarray
) -> bool:
    """Set a block's memberships, and fill weights (k x block). Return whether they have settled."""
    k, count = weights.shape
    X, costs = state.X[start:stop], state.costs[start:stop]
    np.dot(centres, X.T, weights)
    _products_to_ratios(X, state.norms[start:stop], centres, weights, costs)
    powers = weights
    if state.m != 2:
        powers = empty((k, count), np.float64)
        fill_powers(weights, 1 / (state.m - 1), powers)
    scales, factors = empty(count, np.float64), empty(count, np.float64)
    _reciprocal_sums(powers, scales)
    fill_powers(scales, state.m - 1, factors)
    for i in range(count):
        costs[i] *= factors[i]
    degrees = state.degrees[start * k : stop * k].reshape(k, count)
    return _normalise(powers, scales, factors, state.tol, degrees, weights)


@kernel
def _update_blocks(
    state: _Memberships,
    centres: np.ndarray,
    Y: np.ndarray,
    sums: np.ndarray,
    totals: np.ndarray,
    step: int,
    start: int,
    stop: int,
) -> int:
    """Update samples start to stop, and return how many of their blocks have not settled.

    Add their weighted rows of Y, and their weights, to entry start / step of sums and totals."""
    own, weighted = sums[start // step], empty((len(centres), Y.shape[1]), np.float64)
    unsettled = 0
    for first in range(start, stop, state.block):
        end = min(first + state.block, stop)
        weights = empty((len(centres), end - first), np.float64)
        unsettled += not _update_block(state, centres, first, end, weights)
        for j in range(len(centres)):
            totals[start // step, j] += row_sum(weights, j)
        np.dot(weights, Y[first:end], weighted)
        add_into(weighted, own)
    return unsettled


@vectorised
def _divide(sums: np.ndarray, totals: np.ndarray, result: np.ndarray) -> None:
    """Set each row of result to that of sums over its entry of totals, unless that is zero."""
    for j in range(len(totals)):
        if totals[j] > 0:
            for t in range(sums.shape[1]):
                result[j, t] = sums[j, t] / totals[j]


@kernel
def _update(state: _Memberships, centres: np.ndarray, Y: np.ndarray, result: np.ndarray) -> bool:
    """Set the memberships from the centres (k x d), and return whether they have settled.

    Put the weighted means of Y (n x any) in result, which a cluster with no weight leaves alone."""
    (n, width), k = Y.shape, len(centres)
    step = state.block * ((n - 1) // (state.block * _MAX_TASKS) + 1)
    tasks = (n - 1) // step + 1
    sums, totals = zeros((tasks, k, width), np.float64), zeros((tasks, k), np.float64)
    arguments = state, centres, Y, sums, totals, step
    unsettled = parallel_sum(_update_blocks, arguments, n, step, k * (width + _POWER_WORK))
    for task in range(1, tasks):
        add_into(sums[task], sums[0])
        add_into(totals[task], totals[0])
    _divide(sums[0], totals[0], result)
    return unsettled == 0


@kernel
def _iterate(state: _Memberships, centres: np.ndarray, max_iter: int) -> tuple[int, bool]:
    """Return the updates made until the memberships settle, and whether they did.

    The centres (k x d) end as those that the last memberships came from."""
    moved = empty(centres.shape, np.float64)
    copy_into(centres, moved)
    for updates in range(1, max_iter + 1):
        set_gauge(PASSES, updates / max_iter)
        copy_into(moved, centres)
        if _update(state, centres, state.X, moved):
            return updates, True
    return max_iter, False


def _tables(state: _Memberships, k: int) -> list[np.ndarray]:
    """Return each block's memberships (k x block)."""
    starts = range(0, state.degrees.size, k * state.block)
    return [state.degrees[start : start + k * state.block].reshape(k, -1) for start in starts]


def _trial(
    problem: Problem, blank: Callable[[], _Memberships], k: int, start: Fit, max_iter: int
) -> Fit:
    """Return the fit that follows from a k-means result. `blank` makes memberships of zero."""
    state = blank()
    centres, _ = means(state.X, start.labels, k)
    with blas_in_turn(), following(PASSES):
        updates, converged = _iterate(state, centres, max_iter)
    coefficient = float(state.degrees @ state.degrees) / problem.n
    collapsed = k > 1 and coefficient < 1 / k + _COLLAPSED

    def model() -> dict[str, Any]:
        last = blank()  # again, since a batch cannot keep every trial's tables
        lifted, _ = means(problem.unreduced, start.labels, k)
        with blas_in_turn():
            _update(last, centres, problem.unreduced, lifted)
        membership = np.concatenate([table.T for table in _tables(last, k)])
        return {
            "membership": membership,
            "cluster_centers": problem.scaling.inverse_transform(lifted),
        }

    return Fit(
        np.concatenate([table.argmax(axis=0) for table in _tables(state, k)], dtype=np.int32),
        iterations=updates,
        total_iterations=updates + (start.iterations or 0),
        distances=updates * problem.n * k + (start.distances or 0),
        converged=converged,
        objective=float(state.costs.sum()),
        details={"fuzzifier": state.m, "partition_coefficient": coefficient},
        notes=[f"with m = {state.m:.3g} all memberships fell to 1/k; lower m"] if collapsed else [],
        model=model,
    )


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_memory(problem.n, _TABLES * k, f"fuzzy-cmeans with k = {k}")


@register(
    "fuzzy-cmeans",
    "Graded memberships, with a fuzzifier that suits the dimension",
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
    norms, block = np.einsum("ij,ij->i", X, X), max(_BLOCK_CELLS // k, _MIN_BLOCK)

    def blank() -> _Memberships:
        return _Memberships(X, norms, m, tol, block, np.zeros(len(X) * k), np.empty(len(X)))

    starts = kmeans(problem, k, seeds, init).fits.values()
    return Trials.of([_trial(problem, blank, k, start, max_iter) for start in track(starts)])
