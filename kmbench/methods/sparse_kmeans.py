"""Lloyd's k-means on sparse samples, in memory proportional to the stored values and the centres.

Its seedings use the same random numbers as the dense ones, so a seed gives the same clusters for a
sparse matrix and for its dense copy, unless rounding decides a tie.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kmbench.core.problem import too_few_distinct
from kmbench.core.seeding import Init, repeated_rows
from kmbench.core.trials import Fit, Trials, best_trial
from kmbench.engine.sparse import (
    centres_as_columns,
    compare_with_centres,
    move_centres,
    sparse_rows,
    update_sums,
    zero_columns,
)
from kmbench.engine.starts import random_partition
from kmbench.methods.seedings.basic import draw_by_weight, draw_distinct, greedy_local_trials
from kmbench.numerics.matrices import Matrix, canonical_csr, with_values
from kmbench.numerics.nearest import nearest_centres
from kmbench.numerics.scaling import Scaling, normalise_weights, require_finite, sparse_unit

_UNASSIGNED = -1
# A cluster's sum or size that has shrunk by this factor has lost precision, and is recomputed.
_MAX_SHRINKAGE = 1024
# The square of a smaller value nearly underflows, so it cannot distinguish two samples.
_NEGLIGIBLE_VALUE = np.float64(2.0**-505)


class SparseProblem:
    """Sparse samples and their weights, with the parts of `Problem` that `KMeans` uses."""

    reduced = False

    def __init__(self, X: Matrix, weights: np.ndarray | None = None) -> None:
        self._input = X = canonical_csr(X)
        require_finite(X.data)
        self.n, self.d = X.shape
        self.scaling = Scaling(unit=sparse_unit(float(abs(X.data).max(initial=0))))
        if self.scaling.unit != 1:
            X = with_values(X, np.divide(X.data, self.scaling.unit, dtype=float))
        self.matrix = X
        self.rows = sparse_rows(X.data, X.indices, X.indptr)
        weights = np.ones(self.n) if weights is None else weights
        self.weights, self.weight_unit = normalise_weights(weights)

    def _row(self, i: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the values that are stored for sample i."""
        stored = slice(*self.rows.starts[i : i + 2])
        return self.rows.features[stored], self.rows.values[stored]

    def key(self, i: int) -> bytes:
        """Return bytes that are equal for equal samples."""
        features, values = self._row(i)
        kept = abs(values) > _NEGLIGIBLE_VALUE
        return features[kept].tobytes() + values[kept].tobytes()

    def first_equal_rows(self) -> np.ndarray:
        """Return, for each sample, the index of the first sample that equals it."""
        first: dict[bytes, int] = {}
        return np.array([first.setdefault(self.key(i), i) for i in range(self.n)])

    def require_distinct(self, k: int) -> None:
        """Raise an error unless there are k distinct samples."""
        keys = set()
        for i in range(self.n):
            keys.add(self.key(i))
            if len(keys) == k:
                return
        raise too_few_distinct(self._input, self.first_equal_rows(), f"k = {k}")

    def dense_rows(self, rows: Any) -> np.ndarray:
        """Return these samples as a float64 array (len(rows) x d)."""
        dense = np.zeros((len(rows), self.d))
        for target, i in zip(dense, rows, strict=True):
            features, values = self._row(i)
            target[features] = values
        return dense

    def compare(
        self, columns: np.ndarray, norms: np.ndarray, width: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels (n) and the squared distances to the nearest (n x 1) or all centres."""
        labels, squared = np.empty(self.n, np.int32), np.empty((self.n, width))
        compare_with_centres(self.rows, columns, norms, labels, squared)
        return labels, squared

    def mean_variance(self) -> float:
        """Return the mean of the features' weighted variances."""
        clusters = _Clusters(self, np.zeros((1, self.d)))
        clusters.update(np.zeros(self.n, np.int32))
        return self.weights @ clusters.assign()[1] / (self.weights.sum() * self.d)


def _squared_norms(centres: np.ndarray) -> np.ndarray:
    return np.einsum("jt,jt->j", centres, centres)


class _Clusters:
    """The centres of a run, and the labels and sums that they were computed from."""

    def __init__(self, problem: SparseProblem, centres: np.ndarray) -> None:
        self._problem = problem
        self._columns, self._norms = centres_as_columns(centres), _squared_norms(centres)
        self._sums = zero_columns(*self._columns.shape)
        self._sizes: np.ndarray = np.zeros(len(centres))
        self.labels = np.full(problem.n, _UNASSIGNED, np.int32)

    def assign(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's nearest centre (n), and its squared distance (n)."""
        labels, squared = self._problem.compare(self._columns, self._norms)
        return labels, squared[:, 0]

    def update(self, labels: np.ndarray) -> float:
        """Move the centres to the means of these labels. Return their total squared shift."""
        problem, old_sizes, old_norms = self._problem, self._sizes, self._norms
        update_sums(problem.rows, problem.weights, self.labels, labels, self._sums)
        self.labels = labels
        self._sizes = np.bincount(labels, problem.weights, len(old_sizes))
        self._norms, shift = move_centres(self._sums, self._sizes, self._columns)
        if (self._sizes * self._norms**0.5 * _MAX_SHRINKAGE < old_sizes * old_norms**0.5).any():
            self._recompute()
        return shift

    def _recompute(self) -> None:
        problem, unassigned = self._problem, np.full_like(self.labels, _UNASSIGNED)
        self._sums.fill(0)
        update_sums(problem.rows, problem.weights, unassigned, self.labels, self._sums)
        self._norms, _ = move_centres(self._sums, self._sizes, self._columns)

    def centres(self) -> np.ndarray:
        """Return the means (k x d), free of the rounding errors of the incremental updates."""
        self._recompute()
        return self._columns[:, : len(self._sizes)].T.copy()


def _forgy(problem: SparseProblem, k: int, stream: np.ndarray) -> np.ndarray:
    return problem.dense_rows(draw_distinct(stream, problem.weights, k, problem.key))


def _partition(problem: SparseProblem, k: int, stream: np.ndarray) -> np.ndarray:
    """Return the means of a random partition, in which each copy of a weighted row has a label."""
    X = problem.matrix
    rows = repeated_rows(problem.weights * problem.weight_unit, max(X.nnz / problem.n, 1))
    labels = np.empty(len(rows), np.int32)
    random_partition(stream, labels, k)
    copies = type(X)((np.ones(len(rows)), (labels, rows)), (k, problem.n))
    return (copies @ X).toarray() / np.bincount(labels)[:, None]


def _plus_plus(
    problem: SparseProblem, k: int, stream: np.ndarray, n_local_trials: int | None
) -> np.ndarray:
    chosen: list[int] = []
    weights, min_squared = problem.weights, np.full(problem.n, np.inf)
    for j in range(k):
        cumulative = np.cumsum(weights * min_squared if j else weights)
        rows = draw_by_weight(stream, cumulative, (n_local_trials or 1) if j else 1)
        candidates = problem.dense_rows(rows)
        columns, norms = centres_as_columns(candidates), _squared_norms(candidates)
        _, squared = problem.compare(columns, norms, len(rows))
        squared = np.minimum(squared.T, min_squared, order="C")
        best = best_trial(np.einsum("ci,i->c", squared, weights))
        chosen.append(rows[best])
        min_squared = squared[best]
    return problem.dense_rows(chosen)


def _greedy_plus_plus(
    problem: SparseProblem, k: int, stream: np.ndarray, n_local_trials: int | None
) -> np.ndarray:
    return _plus_plus(problem, k, stream, n_local_trials or greedy_local_trials(k))


_SEEDINGS: dict[str, Callable[..., np.ndarray]] = {
    "forgy": _forgy,
    "partition": _partition,
    "kmeans++": _plus_plus,
    "greedy-kmeans++": _greedy_plus_plus,
}
# The seedings `given` and `callable` need no sparse version, since they compute no distances.
SPARSE_SEEDINGS = {*_SEEDINGS, "given", "callable"}


def _initial_centres(problem: SparseProblem, k: int, stream: np.ndarray, init: Init) -> np.ndarray:
    if init.seeding.name in _SEEDINGS:
        return _SEEDINGS[init.seeding.name](problem, k, stream, **init.parameters)
    return np.asarray(init.seeding.function(problem, k, stream[None]).centres)[0]


def _fill_empty(problem: SparseProblem, labels: np.ndarray, squared: np.ndarray, k: int) -> None:
    """Give each empty cluster the farthest sample of a cluster whose samples are not all equal."""
    for empty in np.flatnonzero(np.bincount(labels, minlength=k) == 0):
        uniform: set[int] = set()
        for i in np.argsort(-squared, kind="stable").tolist():
            if labels[i] not in uniform:
                key = problem.key(i)
                members = np.flatnonzero(labels == labels[i]).tolist()
                if any(problem.key(other) != key for other in members):
                    labels[i] = empty
                    break
                uniform.add(labels[i])


def _lloyd(problem: SparseProblem, start: np.ndarray, max_iter: int, tol: float) -> Fit:
    """Run Lloyd's algorithm from these centres (k x d), with an absolute tolerance."""
    clusters, k = _Clusters(problem, start), len(start)
    labels, squared = clusters.assign()
    history: list[float] = []
    unchanged = converged = False
    while len(history) < max_iter and not converged:
        _fill_empty(problem, labels, squared, k)
        converged = unchanged = np.array_equal(labels, clusters.labels)
        if not unchanged:
            converged = clusters.update(labels) < tol
            labels, squared = clusters.assign()
        history.append(np.einsum("i,i->", problem.weights, squared))
    centres, unit = clusters.centres(), problem.scaling.unit
    if not unchanged:  # ties must be decided exactly as `predict` decides them
        labels = nearest_centres(problem.matrix, centres)
    inertias = [float(sse) * problem.weight_unit * unit * unit for sse in history]
    return Fit(
        labels,
        iterations=len(history),
        total_iterations=len(history),
        converged=converged,
        objective=history[-1],
        history=np.array(inertias),
        model=lambda: {"cluster_centers": centres * unit, "inertia": inertias[-1]},
    )


def sparse_kmeans(
    problem: SparseProblem,
    k: int,
    seeds: np.ndarray,
    init: Init,
    assignment: str,
    max_iter: int,
    tol: float,
) -> Trials:
    """Run `kmeans_with_tolerance` on sparse samples. `assignment` has no effect."""
    tol = tol and tol * problem.mean_variance()
    streams = np.array(seeds, np.uint64)[:, None]
    starts = (_initial_centres(problem, k, stream, init) for stream in streams)
    return Trials.of([_lloyd(problem, start, max_iter, tol) for start in starts])
