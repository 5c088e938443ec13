"""PROCLUS: medoids that each measure distance along a few of the original axes.

Throughout, `weights` is k x d: 1 / the number of a medoid's axes on those, and 0 on the others."""

from functools import partial
from math import ceil
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit
from kmbench.engine.arrays import kernel_input
from kmbench.engine.clusters import means
from kmbench.engine.distance_tables import distances_to, distances_within
from kmbench.engine.distinct import distinct_rows
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import CLEARLY_LESS, ROW_WORK, squared_distance, take_rows
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, if_less, load_first, multiply_add, sum_lanes
from kmbench.errors import InputError
from kmbench.methods.common.limits import MAX_WORKING_CELLS, Tries
from kmbench.methods.common.projection import Predictor
from kmbench.methods.registry import register

_SAMPLED_PER_CLUSTER = 30  # random samples, from which the candidate medoids are picked
_CANDIDATES_PER_CLUSTER = 10
_SMALL_CLUSTER = 0.1  # a cluster below this share of the mean size has a bad medoid
_NEGLIGIBLE_VARIANCE = 1e-24  # relative to the squared mean; anything less is rounding
_BLOCK = 256  # samples that stay in the cache while each medoid visits them
_MEDOIDS_AT_ONCE = 2  # in one task; a try changes the localities of only a few


@inline
def _segmental(X: np.ndarray, i: int, centres: np.ndarray, j: int, weights: np.ndarray) -> float:
    """Return the mean absolute difference between X[i] and centres[j], over that centre's axes."""
    d = X.shape[1]
    zero = broadcast(0.0)
    summed = broadcast(0.0)
    for t in range(0, d, DOUBLES):
        difference = load_first(X, i * d + t, d - t) - load_first(centres, j * d + t, d - t)
        absolute = if_less(difference, zero, zero - difference, difference)
        summed = multiply_add(absolute, load_first(weights, j * d + t, d - t), summed)
    return sum_lanes(summed)


@inline
def _assign_rows(
    X: np.ndarray,
    medoids: np.ndarray,
    weights: np.ndarray,
    changed: np.ndarray,
    labels: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for i in range(start, stop):
        own = np.int64(labels[i])
        least = _segmental(X, i, medoids, own, weights) if own >= 0 else np.inf
        nearest = own
        for place in range(len(changed) if own >= 0 else len(medoids)):
            j = changed[place] if own >= 0 else np.int64(place)
            apart = _segmental(X, i, medoids, j, weights)
            if apart <= least:
                # Of equals the first wins. But a medoid keeps itself, even where another agrees
                # with it on all that one's axes.
                if apart == 0 and squared_distance(X, i, medoids, j) == 0:
                    nearest = j
                    break
                if apart < least or (j < nearest and squared_distance(X, i, medoids, nearest) > 0):
                    nearest, least = j, apart
        labels[i] = nearest


@kernel(allocates=False)
def _assign(
    X: np.ndarray, medoids: np.ndarray, weights: np.ndarray, changed: np.ndarray, labels: np.ndarray
) -> None:
    """Change labels (n) to the nearest of the medoids (k x d).

    A label is -1, or else the nearest of the medoids that `changed` does not list."""
    work = len(medoids) * (X.shape[1] + ROW_WORK)
    parallel_sum(
        _assign_rows, (X, medoids, weights, changed, labels), len(X), task_size(work), work
    )


@kernel
def _mark_outliers(
    X: np.ndarray, medoids: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> None:
    """Label -1 each sample for which every medoid has another medoid nearer than the sample."""
    k = len(medoids)
    radii = empty(k, np.float64)
    for j in range(k):
        radii[j] = np.inf
        for other in range(k):
            if other != j:
                radii[j] = min(radii[j], _segmental(medoids, other, medoids, j, weights))
    for i in range(len(X)):
        inside = False
        for j in range(k):
            inside = inside or _segmental(X, i, medoids, j, weights) <= radii[j]
        labels[i] = labels[i] if inside else -1
        checkpoint(medoids.size)


@inline
def _cost_of_rows(
    X: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
) -> float:
    summed = 0.0
    for i in range(start, stop):
        summed += _segmental(X, i, centres, labels[i], weights)
    return summed


@kernel(allocates=False)
def _cost(X: np.ndarray, labels: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean segmental distance of the samples to their own rows of centres (k x d)."""
    n, work = len(X), X.shape[1] + ROW_WORK
    return parallel_sum(_cost_of_rows, (X, labels, centres, weights), n, task_size(work), work) / n


@inline
def _add_deviations(X: np.ndarray, i: int, medoid: int, deviations: np.ndarray, j: int) -> None:
    for t in range(X.shape[1]):
        deviations[j, t] += abs(X[i, t] - X[medoid, t])


@inline
def _sum_localities(
    X: np.ndarray,
    coords: np.ndarray,
    rows: np.ndarray,
    radii: np.ndarray,
    deviations: np.ndarray,
    first: int,
    end: int,
) -> None:
    for start in range(0, len(X), _BLOCK):
        for j in range(first, end):
            for i in range(start, min(start + _BLOCK, len(X))):
                if squared_distance(coords, i, coords, rows[j]) * CLEARLY_LESS <= radii[j]:
                    _add_deviations(X, i, rows[j], deviations, j)


@kernel
def locality_deviations(
    X: np.ndarray, coords: np.ndarray, rows: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Return how far the samples near each medoid lie from it on each axis, in all (medoids x d).

    The medoids are these rows, and a sample is near within their squared radii in `coords`."""
    deviations = zeros((len(rows), X.shape[1]), np.float64)
    work = coords.size + len(X) * ROW_WORK
    parallel_sum(
        _sum_localities, (X, coords, rows, radii, deviations), len(rows), _MEDOIDS_AT_ONCE, work
    )
    return deviations


@kernel
def _cluster_deviations(X: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Do `locality_deviations` with each medoid's cluster for the samples near it."""
    deviations = zeros((len(rows), X.shape[1]), np.float64)
    for i in range(len(X)):
        _add_deviations(X, i, rows[labels[i]], deviations, np.int64(labels[i]))
    return deviations


@kernel(allocates=False)
def _standardise(scores: np.ndarray) -> None:
    """Give each row of scores (k x d) mean 0 and standard deviation 1."""
    d = scores.shape[1]
    for row in scores:
        mean = 0.0
        for t in range(d):
            mean += row[t] / d
        squares = 0.0
        for t in range(d):
            squares += (row[t] - mean) ** 2
        varies = squares > _NEGLIGIBLE_VARIANCE * d * mean**2
        scale = np.sqrt((d - 1) / squares) if varies else 0.0
        for t in range(d):
            row[t] = (row[t] - mean) * scale


def choose_axes(scores: np.ndarray, dim: int) -> np.ndarray:
    """Return the weights of `dim` axes a medoid, on average.

    Each medoid gets its two lowest scores, and the lowest of all the others make up the rest."""
    k = len(scores)
    scores = scores.copy()
    for _ in range(min(2, dim)):
        own = np.where(scores == -np.inf, np.inf, scores).argmin(axis=1)
        scores[np.arange(k), own] = -np.inf
    limit = np.partition(scores, k * dim - 1, axis=None)[k * dim - 1]
    chosen = scores < limit
    tied = np.flatnonzero(scores == limit)
    chosen.flat[tied[: k * dim - np.count_nonzero(chosen)]] = True
    return chosen / chosen.sum(axis=1, keepdims=True)


def _candidates(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """Return the indices of distinct random samples, each the farthest from those before it."""
    rows = rng.permutation(len(X))
    few = rows[: _SAMPLED_PER_CLUSTER * k]
    if distinct_rows(take_rows(X, few), k)[0] == k:
        rows = few
    sample = take_rows(X, rows)
    chosen = [0]
    to_chosen = np.full(len(rows), np.inf)
    while len(chosen) < _CANDIDATES_PER_CLUSTER * k:
        np.minimum(to_chosen, distances_to(sample, sample[chosen[-1], None])[:, 0], out=to_chosen)
        if not to_chosen.any():
            break
        chosen.append(int(to_chosen.argmax()))
    return rows[chosen]


def squared_radii(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return how far each medoid's locality reaches, squared: to the nearest other medoid."""
    between_medoids = distances_within(take_rows(X, rows))
    np.fill_diagonal(between_medoids, np.inf)
    return between_medoids.min(axis=0)


def _label(medoids: np.ndarray, weights: np.ndarray, outliers: bool, X: np.ndarray) -> np.ndarray:
    """Label samples for a pickled model, whose arrays may have become writeable or read-only."""
    medoids, weights = kernel_input(medoids), np.array(weights)
    labels = np.full(len(X), -1, np.int32)
    _assign(X, medoids, weights, np.arange(0), labels)
    if outliers:
        _mark_outliers(X, medoids, weights, labels)
    return labels


class _Solution(NamedTuple):
    rows: np.ndarray  # k: the medoids
    radii: np.ndarray  # k: of their localities, squared
    deviations: np.ndarray  # k x d: within those
    weights: np.ndarray
    labels: np.ndarray
    cost: float


def _evaluate(X: np.ndarray, draft: _Solution, before: _Solution, dim: int) -> _Solution:
    """Return the draft with the weights, labels and cost that its medoids and deviations lead to.

    Most medoids and their axes are as `before`, which spares most distances."""
    scores = draft.deviations.copy()
    _standardise(scores)
    weights = choose_axes(scores, dim)
    changed = (draft.rows != before.rows) | (weights != before.weights).any(axis=1)
    labels = np.where(changed[before.labels], np.int32(-1), before.labels)
    _assign(X, take_rows(X, draft.rows), weights, np.flatnonzero(changed), labels)
    cost = _cost(X, labels, means(X, labels, len(weights))[0], weights)
    return draft._replace(weights=weights, labels=labels, cost=cost)


def _with_medoids(problem: Problem, before: _Solution, rows: np.ndarray, dim: int) -> _Solution:
    """Return the solution that these medoids lead to, by their localities."""
    X, coords = problem.unreduced, problem.coords
    radii = squared_radii(coords, rows)
    stale = (rows != before.rows) | (radii != before.radii)
    deviations = before.deviations.copy()
    deviations[stale] = locality_deviations(X, coords, rows[stale], radii[stale])
    return _evaluate(X, before._replace(rows=rows, radii=radii, deviations=deviations), before, dim)


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    if k * k > MAX_WORKING_CELLS:
        raise InputError(f"proclus would need over 3 GB to compare {k:,} medoids; lower k")
    if (dim := parameters["subspace_dim"] or 0) > problem.d:
        raise InputError(f"subspace_dim = {dim}, but the number of features is {problem.d}")


@register(
    "proclus",
    "Medoids that are tight along a few original features of their own",
    source="Aggarwal et al. 1999",
    all_features=True,
    precondition=_check,
)
def proclus(
    problem: Problem,
    k: int,
    rng: np.random.Generator,
    subspace_dim: Annotated[int, Field(ge=2)] | None = None,
    patience: Tries = 20,
    outliers: bool = False,
) -> Fit:
    X = problem.unreduced
    dim = subspace_dim or min(problem.d, max(2, ceil(problem.d / 2)))

    candidates = _candidates(problem.coords, k, rng)
    current = rng.permutation(candidates)[:k]
    unset = np.zeros((k, problem.d))
    best = _Solution(np.full(k, -1), np.zeros(k), unset, unset, np.zeros(len(X), np.int32), np.inf)
    tries = failures = 0
    seen = set()
    while failures < patience:
        tries += 1
        failures += 1
        if current.tobytes() not in seen:  # a set that has been tried cannot win now
            seen.add(current.tobytes())
            tried = _with_medoids(problem, best, current, dim)
            if tried.cost < best.cost * CLEARLY_LESS:
                best = tried
                failures = 0
                sizes = np.bincount(best.labels)
                small = np.flatnonzero(sizes < _SMALL_CLUSTER * problem.n / k)
                bad = np.union1d(small, sizes.argmin())
                spare = np.setdiff1d(candidates, best.rows)
        if len(spare) < len(bad):
            break
        current = best.rows.copy()
        current[bad] = rng.permutation(spare)[: len(bad)]
    by_clusters = best._replace(deviations=_cluster_deviations(X, best.rows, best.labels))
    rows, _, _, weights, labels, cost = _evaluate(X, by_clusters, best, dim)
    rule = partial(_label, take_rows(X, rows), weights, outliers)

    def model() -> dict[str, Any]:
        predictor = Predictor(rule, problem.scaling)
        return {"medoid_indices": rows, "feature_masks": weights > 0, "predictor": predictor}

    return Fit(
        rule(X) if outliers else labels,
        iterations=tries,
        total_iterations=len(seen) + 1,
        objective=cost,
        details={"subspace_dim": dim},
        model=model,
    )
