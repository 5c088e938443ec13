"""PROCLUS: projected clustering in which each medoid uses a subset of the original features.

Throughout, `weights` is k x d. A medoid's row is 1 / its number of features on those features, and
0 elsewhere. A medoid's locality is the set of samples that are no farther from it than the nearest
other medoid is."""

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
from kmbench.engine.distance_tables import distances_to, pairwise_distances
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import ROW_WORK, TIE_FACTOR, distinct_rows, squared_distance, take_rows
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, if_less, load_first, multiply_add, sum_lanes
from kmbench.errors import InputError
from kmbench.methods.common.parameters import MAX_WORKING_VALUES, Tries
from kmbench.methods.registry import register
from kmbench.methods.subspace.projection import Predictor

_SAMPLED_PER_CLUSTER = 30  # the subsample for the candidate medoids has this many per cluster
_CANDIDATES_PER_CLUSTER = 10
_SMALL_CLUSTER_FRACTION = 0.1  # a cluster below this fraction of the mean size has a bad medoid
_NEGLIGIBLE_VARIANCE = 1e-24  # a variance below this fraction of the squared mean is rounding error
_BLOCK_SIZE = 256  # a block of samples stays in the cache while each medoid is compared with it
_MEDOIDS_PER_TASK = 2  # small, because an iteration changes only a few localities


@inline
def _segmental_distance(
    X: np.ndarray, i: int, centres: np.ndarray, j: int, weights: np.ndarray
) -> float:
    """Return the Manhattan segmental distance between X[i] and centres[j].

    This is the mean absolute difference over the features of that centre."""
    d = X.shape[1]
    zero = broadcast(0.0)
    total = broadcast(0.0)
    for t in range(0, d, DOUBLES):
        difference = load_first(X, i * d + t, d - t) - load_first(centres, j * d + t, d - t)
        absolute = if_less(difference, zero, zero - difference, difference)
        total = multiply_add(absolute, load_first(weights, j * d + t, d - t), total)
    return sum_lanes(total)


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
    """Run `_assign` on samples `start` to `stop`."""
    for i in range(start, stop):
        own = np.int64(labels[i])
        min_distance = _segmental_distance(X, i, medoids, own, weights) if own >= 0 else np.inf
        nearest = own
        for position in range(len(changed) if own >= 0 else len(medoids)):
            j = changed[position] if own >= 0 else np.int64(position)
            distance = _segmental_distance(X, i, medoids, j, weights)
            if distance <= min_distance:
                # Ties go to the first medoid. However, a medoid always belongs to its own cluster,
                # even if it equals another medoid on all of that medoid's features.
                if distance == 0 and squared_distance(X, i, medoids, j) == 0:
                    nearest = j
                    break
                if distance < min_distance or (
                    j < nearest and squared_distance(X, i, medoids, nearest) > 0
                ):
                    nearest, min_distance = j, distance
        labels[i] = nearest


@kernel(allocates=False)
def _assign(
    X: np.ndarray, medoids: np.ndarray, weights: np.ndarray, changed: np.ndarray, labels: np.ndarray
) -> None:
    """Update the labels (n) to the nearest medoids (k x d).

    On entry, each label must be -1, or the nearest among the medoids that are not in `changed`."""
    work = len(medoids) * (X.shape[1] + ROW_WORK)
    parallel_sum(
        _assign_rows, (X, medoids, weights, changed, labels), len(X), task_size(work), work
    )


@kernel
def _mark_outliers(
    X: np.ndarray, medoids: np.ndarray, weights: np.ndarray, labels: np.ndarray
) -> None:
    """Label -1 each sample that lies outside the sphere of influence of every medoid.

    The radius of that sphere is the segmental distance to the nearest other medoid."""
    k = len(medoids)
    radii = empty(k, np.float64)
    for j in range(k):
        radii[j] = np.inf
        for other in range(k):
            if other != j:
                radii[j] = min(radii[j], _segmental_distance(medoids, other, medoids, j, weights))
    for i in range(len(X)):
        inside = False
        for j in range(k):
            inside = inside or _segmental_distance(X, i, medoids, j, weights) <= radii[j]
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
    total = 0.0
    for i in range(start, stop):
        total += _segmental_distance(X, i, centres, labels[i], weights)
    return total


@kernel(allocates=False)
def _cost(X: np.ndarray, labels: np.ndarray, centres: np.ndarray, weights: np.ndarray) -> float:
    """Return the mean segmental distance from the samples to their own centres (k x d)."""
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
    """Compute rows `first` to `end` of `locality_deviations`."""
    for start in range(0, len(X), _BLOCK_SIZE):
        for j in range(first, end):
            for i in range(start, min(start + _BLOCK_SIZE, len(X))):
                if squared_distance(coords, i, coords, rows[j]) * TIE_FACTOR <= radii[j]:
                    _add_deviations(X, i, rows[j], deviations, j)


@kernel
def locality_deviations(
    X: np.ndarray, coords: np.ndarray, rows: np.ndarray, radii: np.ndarray
) -> np.ndarray:
    """Return the summed absolute deviations (medoids x d) of each locality from its medoid.

    The medoids are `rows` of X. A locality is defined by a squared radius in `coords`."""
    deviations = zeros((len(rows), X.shape[1]), np.float64)
    work = coords.size + len(X) * ROW_WORK
    parallel_sum(
        _sum_localities, (X, coords, rows, radii, deviations), len(rows), _MEDOIDS_PER_TASK, work
    )
    return deviations


@kernel
def _cluster_deviations(X: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the summed absolute deviations (k x d) of each cluster from its medoid."""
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


def choose_features(scores: np.ndarray, dim: int) -> np.ndarray:
    """Return the weights that select `dim` features per medoid on average.

    Each medoid gets its two features of lowest score (k x d). The remaining features are those with
    the lowest scores over all medoids."""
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
    """Return the indices of candidate medoids: a farthest-first traversal of a subsample."""
    rows = rng.permutation(len(X))
    subsample_rows = rows[: _SAMPLED_PER_CLUSTER * k]
    if distinct_rows(take_rows(X, subsample_rows), k)[0] == k:
        rows = subsample_rows
    subsample = take_rows(X, rows)
    chosen = [0]
    min_distances = np.full(len(rows), np.inf)
    while len(chosen) < _CANDIDATES_PER_CLUSTER * k:
        to_latest = distances_to(subsample, subsample[chosen[-1], None])[:, 0]
        np.minimum(min_distances, to_latest, out=min_distances)
        if not min_distances.any():
            break
        chosen.append(int(min_distances.argmax()))
    return rows[chosen]


def squared_radii(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the squared radius of each locality: the distance to the nearest other medoid."""
    between_medoids = pairwise_distances(take_rows(X, rows))
    np.fill_diagonal(between_medoids, np.inf)
    return between_medoids.min(axis=0)


def _label(medoids: np.ndarray, weights: np.ndarray, outliers: bool, X: np.ndarray) -> np.ndarray:
    """Return the labels of new samples. Unpickling may have changed the arrays' writeable flags."""
    medoids, weights = kernel_input(medoids), np.array(weights)
    labels = np.full(len(X), -1, np.int32)
    _assign(X, medoids, weights, np.arange(0), labels)
    if outliers:
        _mark_outliers(X, medoids, weights, labels)
    return labels


class _Solution(NamedTuple):
    """A set of medoids with its features, labels and cost."""

    rows: np.ndarray  # k: the indices of the medoids
    radii: np.ndarray  # k: the squared radii of the localities
    deviations: np.ndarray  # k x d: the summed absolute deviations within the localities
    weights: np.ndarray
    labels: np.ndarray
    cost: float


def _evaluate(X: np.ndarray, proposal: _Solution, previous: _Solution, dim: int) -> _Solution:
    """Return `proposal` with the weights, labels and cost that follow from its deviations.

    Most medoids and their features are unchanged from `previous`, so most distances are skipped."""
    scores = proposal.deviations.copy()
    _standardise(scores)
    weights = choose_features(scores, dim)
    changed = (proposal.rows != previous.rows) | (weights != previous.weights).any(axis=1)
    labels = np.where(changed[previous.labels], np.int32(-1), previous.labels)
    _assign(X, take_rows(X, proposal.rows), weights, np.flatnonzero(changed), labels)
    cost = _cost(X, labels, means(X, labels, len(weights))[0], weights)
    return proposal._replace(weights=weights, labels=labels, cost=cost)


def _with_medoids(problem: Problem, previous: _Solution, rows: np.ndarray, dim: int) -> _Solution:
    """Return the solution for these medoids, with features chosen from their localities."""
    X, coords = problem.unreduced, problem.coords
    radii = squared_radii(coords, rows)
    stale = (rows != previous.rows) | (radii != previous.radii)
    deviations = previous.deviations.copy()
    deviations[stale] = locality_deviations(X, coords, rows[stale], radii[stale])
    proposal = previous._replace(rows=rows, radii=radii, deviations=deviations)
    return _evaluate(X, proposal, previous, dim)


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    if k * k > MAX_WORKING_VALUES:
        raise InputError(f"PROCLUS would need over 3 GB to compare {k:,} medoids; lower k")
    if (dim := parameters["subspace_dim"] or 0) > problem.d:
        raise InputError(
            f"subspace_dim = {dim}, but the number of features is {problem.d}; "
            "lower subspace_dim or omit it"
        )


@register(
    "proclus",
    "Projected k-medoids, in which each cluster has its own subset of the features",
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
    iterations = failures = 0
    seen = set()
    while failures < patience:
        iterations += 1
        failures += 1
        if current.tobytes() not in seen:  # a set that was already evaluated cannot improve
            seen.add(current.tobytes())
            solution = _with_medoids(problem, best, current, dim)
            if solution.cost < best.cost * TIE_FACTOR:
                best = solution
                failures = 0
                sizes = np.bincount(best.labels)
                small = np.flatnonzero(sizes < _SMALL_CLUSTER_FRACTION * problem.n / k)
                bad = np.union1d(small, sizes.argmin())
                unused = np.setdiff1d(candidates, best.rows)
        if len(unused) < len(bad):
            break
        current = best.rows.copy()
        current[bad] = rng.permutation(unused)[: len(bad)]
    by_clusters = best._replace(deviations=_cluster_deviations(X, best.rows, best.labels))
    rows, _, _, weights, labels, cost = _evaluate(X, by_clusters, best, dim)
    label_samples = partial(_label, take_rows(X, rows), weights, outliers)

    def model() -> dict[str, Any]:
        predictor = Predictor(label_samples, problem.scaling)
        return {"medoid_indices": rows, "feature_masks": weights > 0, "predictor": predictor}

    return Fit(
        label_samples(X) if outliers else labels,
        iterations=iterations,
        total_iterations=len(seen) + 1,
        objective=cost,
        details={"subspace_dim": dim},
        model=model,
    )
