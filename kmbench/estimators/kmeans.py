"""`KMeans`, which also has the interface of scikit-learn's estimator of that name."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.exceptions import ConvergenceWarning

from kmbench.core.method import Method
from kmbench.core.problem import Problem, TooFewDistinctSamples
from kmbench.core.trials import Fit
from kmbench.errors import InputError
from kmbench.estimators.base import SeededClusterer, as_dense, estimator_for, validate_weights
from kmbench.methods.kmeans import kmeans_with_tolerance
from kmbench.methods.restarts import best_of
from kmbench.methods.sparse_kmeans import SPARSE_SEEDINGS, SparseProblem, sparse_kmeans
from kmbench.numerics.matrices import Matrix, is_sparse, to_dense
from kmbench.numerics.nearest import nearest_centres, nearest_squared_distances
from kmbench.validation import validate_value

_Tolerance = Annotated[float, Field(ge=0)]
# The types of the parameters that do not affect the result.
_OPTIONS = {
    "algorithm": Literal["lloyd", "elkan"],
    "copy_x": bool,
    "verbose": bool | Annotated[int, Field(ge=0)],
}


@estimator_for("kmeans")
class KMeans(SeededClusterer):
    """Lloyd's k-means, as a replacement for `sklearn.cluster.KMeans`.

    It accepts sample weights, and keeps sparse data sparse. The defaults differ from
    scikit-learn's in `tol` and `n_init`. The centres are float32 if the data is.

    A fit that stops at `max_iter` or `tol` ends by assigning each sample to its nearest centre.
    `inertia_` is then measured about `cluster_centers_`, which are the previous clusters' means.

    Parameters
    ----------
    max_iter : int, default=300
        The maximum number of iterations of a trial.
    tol : float, default=0.0
        A trial stops once the squared shifts of the centres in one iteration sum to less than `tol`
        times the mean variance of the features. It always stops once no label changes.
    assignment : {"bounds", "kdtree", "plain"}, default="bounds"
        How the nearest centres of dense data are found. All three give the same labels.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility. The distance bounds are chosen by the shape of the data.
    copy_x : bool, default=True
        Accepted for compatibility. The data is never modified.
    verbose : int, default=0
        If positive, the inertia after each iteration of the best trial is printed after the fit.

    Attributes
    ----------

    Examples
    --------
    >>> from kmbench.estimators import KMeans
    >>> X = [[0.0], [1.0], [10.0], [12.0]]
    >>> model = KMeans(2, random_state=0).fit(X, sample_weight=[3, 1, 1, 1])
    >>> sorted(model.cluster_centers_.ravel().tolist())
    [0.25, 11.0]
    >>> model.inertia_
    2.75
    """

    _has_fast_trials = True

    max_iter: int = 300
    tol: float = 0.0
    assignment: Literal["bounds", "kdtree", "plain"] = "bounds"
    algorithm: Literal["lloyd", "elkan"] = "lloyd"
    copy_x: bool = True
    verbose: int = 0

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X `n_init` times, keep the best trial, and return the estimator.

        X is dense or sparse, of shape (n_samples, n_features), and `y` is ignored. `sample_weight`
        holds a non-negative weight for each sample. An integer weight acts like that many copies.
        """
        samples = self._validate_samples(X, reset=True)
        weights = validate_weights(sample_weight, samples.shape[0])
        method, k, trials = self._settings(samples)
        self._check_options(k, samples.shape[0])
        if weights is None or weights.all():
            fit = self._fit_positive_weights(samples, weights, method, k, trials)
        else:
            positive = weights > 0
            fit = self._fit_positive_weights(
                samples[positive], weights[positive], method, k, trials
            )
            labels = np.empty(len(weights), np.int32)
            labels[positive] = fit.labels
            labels[~positive] = nearest_centres(samples[~positive], self.cluster_centers_)
            self.labels_ = labels
        self._unrounded_centres = self.cluster_centers_ if samples.dtype == np.float32 else None
        self.cluster_centers_: np.ndarray = self.cluster_centers_.astype(samples.dtype, copy=False)
        if self.verbose:
            self._print_history(fit)
        return self

    def fit_predict(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Call `fit`, and return the cluster of each sample."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> np.ndarray:
        """Call `fit`, and return the distances (n_samples, n_clusters) to the centres."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def score(
        self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the negative weighted sum of squared distances to the nearest centres."""
        squared = nearest_squared_distances(self._validate_samples(X), self._centres())
        if (weights := validate_weights(sample_weight, len(squared))) is not None:
            squared[weights == 0] = 0  # an infinite distance times zero would be NaN
            squared *= weights
        return -float(squared.sum())

    def _centres(self) -> np.ndarray:
        """Return the float64 centres of float32 data, unless the user has changed the rounded ones.

        The rounded centres would decide some near ties differently from the fit.
        """
        unrounded = self.__dict__.get("_unrounded_centres")
        if unrounded is not None and np.array_equal(
            unrounded.astype(np.float32), self.cluster_centers_
        ):
            return unrounded
        return self.cluster_centers_

    def _fit_positive_weights(
        self, samples: Matrix, weights: np.ndarray | None, method: Method, k: int, trials: int
    ) -> Fit:
        """Fit samples whose weights are all positive, and set the attributes in float64."""
        tol = validate_value(_Tolerance, self.tol, "tol")
        problem: Any
        if is_sparse(samples) and method.seeding and method.seeding.name in SPARSE_SEEDINGS:
            problem = SparseProblem(samples, weights)
            method = _redefined(method, function=partial(sparse_kmeans, tol=tol), batched=False)
        else:
            reduce = self._reduction_is_faster(samples.shape[0], k * trials)
            problem = Problem(as_dense(samples), reduce, weights)
            if tol:
                method = _redefined(method, function=partial(kmeans_with_tolerance, tol=tol))
        try:
            fit = best_of(method, problem, k, self._seed(), trials)
            may_have_empty_clusters = tol or not fit.converged
        except TooFewDistinctSamples:
            fit = _cluster_for_each_distinct(samples, problem.first_equal_rows(), k)
            may_have_empty_clusters = True
        self._set_attributes(fit, problem, samples)
        if may_have_empty_clusters and (found := np.count_nonzero(np.bincount(fit.labels))) < k:
            _warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters ({k}). "
                "Possibly due to duplicate points in X.",
                ConvergenceWarning,
            )
        return fit

    def _check_options(self, k: int, n: int) -> None:
        for name, annotation in _OPTIONS.items():
            if (value := getattr(self, name)) is not getattr(KMeans, name):
                validate_value(annotation, value, name)
        if n < k:
            raise InputError(f"n_samples={n} should be >= n_clusters={k}", key="n_clusters")
        has_centres = not isinstance(self.init, str) and not callable(self.init)
        if has_centres and self.n_init not in (1, "auto"):
            _warn(
                "Explicit initial center position passed: performing only one init in KMeans "
                f"instead of n_init={self.n_init}.",
                RuntimeWarning,
            )
        if self.algorithm == "elkan" and k == 1:
            _warn("algorithm='elkan' doesn't make sense for a single cluster.", RuntimeWarning)

    def _print_history(self, fit: Fit) -> None:
        print("Initialization complete")
        for iteration, sse in enumerate(() if fit.history is None else fit.history):
            print(f"Iteration {iteration}, inertia {sse}.")
        if not fit.converged:
            reason = "max_iter was reached"
        elif self.tol:
            reason = f"the center shift was within tolerance (tol={self.tol})"
        else:
            reason = "no label changed (strict convergence)"
        print(f"Stopped after {fit.iterations} iterations, because {reason}.")


def _warn(message: str, category: type[Warning]) -> None:
    """Warn in scikit-learn's words, which users' warning filters match, at the caller of `fit`."""
    warnings.warn(message, category, stacklevel=4)


def _redefined(method: Method, **changes: Any) -> Method:
    """Return the method with these fields of its definition replaced."""
    return replace(method, definition=replace(method.definition, **changes))


def _cluster_for_each_distinct(samples: Matrix, first_equal_rows: np.ndarray, k: int) -> Fit:
    """Return the exact solution for fewer than k distinct samples. Spare centres are duplicates."""
    rows, labels = np.unique(first_equal_rows, return_inverse=True)
    centres = to_dense(samples[np.resize(rows, k)]).astype(np.float64)
    return Fit(
        labels.astype(np.int32),
        iterations=1,
        total_iterations=1,
        converged=True,
        model=lambda: {"cluster_centers": centres, "inertia": 0.0},
    )
