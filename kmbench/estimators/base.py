"""The base classes that fit a `Method` and predict from its result, as scikit-learn expects."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from kmbench.core.method import Method, defaults_of
from kmbench.core.problem import Problem
from kmbench.core.seeding import centres_from
from kmbench.core.trials import Fit
from kmbench.engine.arrays import kernel_input
from kmbench.engine.clusters import weighted_means, weighted_sse
from kmbench.errors import InputError
from kmbench.estimators.docstrings import with_shared_entries
from kmbench.methods import registry
from kmbench.methods.common.parameters import Tries
from kmbench.methods.restarts import best_of
from kmbench.numerics.matrices import MAX_CELLS, Matrix, is_sparse, row_blocks
from kmbench.numerics.nearest import (
    distances_to_centres,
    nearest_centres,
    nearest_squared_distances,
)
from kmbench.numerics.scaling import require_finite
from kmbench.plugins.catalogue import Catalogue
from kmbench.validation import Count, validate_value

# The config name `kmeans` keeps the paper's random partition, which merges separate clusters.
_DEFAULT_INIT = "greedy-kmeans++"
_SCIKIT_LEARN_INITS = {"k-means++": "greedy-kmeans++", "random": "forgy"}
# `n_init="auto"` runs several trials from these seedings, because single starts are often poor.
_UNINFORMED_SEEDINGS = "forgy", "partition", "callable"
_AUTO_TRIALS = 10
_REDUCTION_COST = 1 / 8  # reducing n samples takes as long as a run with n times this many centres
# After scaling by a huge value, the squares that make up a smaller SSE may have underflowed.
_MIN_SCALED_SSE = 2.0**-900

_FLOATS = np.float64, np.float32  # these are accepted without conversion

_Seed = Annotated[int, Field(ge=0)]


@dataclass(repr=False, eq=False)
class Clusterer(ClusterMixin, BaseEstimator):
    """The base class of all the estimators."""

    _method: ClassVar[Method]  # configured with the estimator's defaults
    _defaults: ClassVar[dict[str, Any]]  # the defaults of the parameters that the method receives
    _has_fast_trials: ClassVar[bool] = False  # whether a trial costs about one run of k-means

    n_clusters: int = 8
    _: KW_ONLY
    n_init: int | Literal["auto"] = 1
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of X `n_init` times, keep the best trial, and return the estimator.

        X has the shape (n_samples, n_features). A sparse X is made dense, and `y` is ignored.
        """
        samples = as_dense(self._validate_samples(X, reset=True))
        method, k, trials = self._settings(samples)
        problem = Problem(samples, reduce=self._reduction_is_faster(len(samples), k * trials))
        self._set_attributes(best_of(method, problem, k, self._seed(), trials), problem, samples)
        return self

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the negative sum of squared distances from the samples to the nearest centres."""
        return -float(nearest_squared_distances(self._validate_samples(X), self._centres()).sum())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _centres(self) -> np.ndarray:
        """Return the centres to which `predict` and `score` assign samples."""
        return self.cluster_centers_

    def _set_attributes(self, fit: Fit, problem: Any, samples: Matrix) -> None:
        self.labels_ = fit.labels
        self.notes_ = list(fit.notes)
        self.n_iter_ = fit.iterations
        self.total_iter_ = fit.total_iterations
        self.converged_ = fit.converged
        model = {"predictor": None, **fit.details, **fit.model()}
        if "cluster_centers" not in model:
            model["cluster_centers"] = problem.centres(fit.labels)
        if "inertia" not in model:
            model["inertia"] = float(problem.sse(fit.labels[None])[0])
        unit = problem.scaling.unit
        if unit > 1 and model["inertia"] / problem.weight_unit / unit / unit < _MIN_SCALED_SSE:
            model["inertia"] = problem.weight_unit * _unscaled_sse(
                samples, problem.weights, fit.labels
            )
        self.__dict__.update({f"{name}_": value for name, value in model.items()})

    def _settings(self, samples: Matrix) -> tuple[Method, int, int]:
        """Return the configured method, the number of clusters and the number of trials."""
        method = self._configured_method(samples)
        k = validate_value(Count, self.n_clusters, "n_clusters")
        if isinstance(self.n_init, str) and self.n_init == "auto":
            uninformed = method.seeding and method.seeding.name in _UNINFORMED_SEEDINGS
            trials = _AUTO_TRIALS if uninformed else 1
        else:
            trials = validate_value(Tries, self.n_init, "n_init")
        return method, k, 1 if method.deterministic else trials

    def _configured_method(self, samples: Matrix) -> Method:
        """Return the method with the parameters that were set. A default counts as not set."""
        method, given = self._method, {}
        for name, default in self._defaults.items():
            value = getattr(self, name)
            if value is not default and not (np.isscalar(value) and value == default):
                given[name] = value
        if "init_params" in given:
            seeding_parameters = validate_value(
                dict[str, Any], given.pop("init_params"), "init_params"
            )
            if clashes := sorted(seeding_parameters.keys() & self._defaults.keys()):
                raise InputError(f"pass {clashes[0]} directly to the estimator, not in init_params")
            given |= seeding_parameters
        if callable(init := given.get("init")):
            seeding = centres_from(init, samples)
            method = Method(method.definition, {**registry.seedings(), seeding.name: seeding})
            given["init"] = seeding.name
        elif isinstance(init, str):
            given["init"] = _SCIKIT_LEARN_INITS.get(init, init)
        return method.configure({**method.given, **given}) if given else method

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return validate_value(_Seed, self.random_state, "random_state")
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _validate_samples(self, X: Any, reset: bool = False) -> Matrix:
        """Return X as a float array or CSR matrix. Record its features if `reset`, or check them.

        Non-finite values are not checked here, because the kernels detect them at no cost.
        """
        # scikit-learn's checks would take as long as a small fit.
        is_plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size
        if is_plain and reset:
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        if not reset and "cluster_centers_" not in self.__dict__:
            check_is_fitted(self, "cluster_centers_")
        has_names = "feature_names_in_" in self.__dict__
        if not is_plain or has_names or X.shape[1] != self.__dict__.get("n_features_in_"):
            X = validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=_FLOATS, ensure_all_finite=False
            )
        # Users may assign centres of their own, and kernels do not check the shapes of arrays.
        if not reset and np.shape(self.cluster_centers_)[1:] != X.shape[1:]:
            raise InputError(f"cluster_centers_ must have {X.shape[1]} columns, like X")
        return X

    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        """Return whether reducing wide data would save more time than it takes."""
        return not self._has_fast_trials or centres_tried >= _REDUCTION_COST * n


def _unscaled_sse(samples: Matrix, weights: np.ndarray | None, labels: np.ndarray) -> float:
    """Return the weighted SSE about the clusters' means, computed in the data's own units."""
    X, labels = as_dense(samples), np.require(labels, np.int32, ["C", "W"])
    # Each sample is measured from a member of its cluster, since a sum of huge values may overflow.
    _, first_members, clusters = np.unique(labels, return_index=True, return_inverse=True)
    offsets = kernel_input(X - X[first_members[clusters]])
    means, _ = weighted_means(offsets, weights, labels, int(labels.max()) + 1)
    return weighted_sse(offsets, weights, labels, means)


def as_dense(X: Matrix) -> np.ndarray:
    """Convert a sparse matrix to a dense one, within the size limit. Leave other input as it is."""
    if not is_sparse(X):
        return X
    if math.prod(X.shape) > MAX_CELLS:
        raise InputError(
            f"this estimator needs dense data, but X has {X.shape[0]:,} x {X.shape[1]:,} entries "
            f"and the limit is {MAX_CELLS:,}; use KMeans with its default init, reduce X with "
            "TruncatedSVD(50) first, or use kmbench.cluster for single-cell data"
        )
    return X.toarray()


def validate_weights(sample_weight: Any, n: int) -> np.ndarray | None:
    """Return the weights of n samples in float64, or None if none are given."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(n, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n,):
        raise InputError(f"sample_weight must have the shape ({n},), not {weights.shape}")
    if weights.min() < 0:
        raise InputError(f"sample_weight must not be negative, but it contains {weights.min()}")
    if not weights.any():
        raise InputError("sample_weight must contain at least one weight that is not zero")
    return weights


class Predictor(Clusterer):
    """The base class of estimators that can assign new samples to their clusters."""

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster of each row of X, by the rule that labelled the training samples."""
        samples = self._validate_samples(X)
        if not (predictor := self.__dict__.get("predictor_")):
            return nearest_centres(samples, self._centres())
        labels = []
        for rows in row_blocks(samples, as_dense=True):
            block = np.ascontiguousarray(as_dense(samples[rows]), np.float64)
            require_finite(block)
            labels.append(predictor(block))
        return np.concatenate(labels)


class CentroidClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Predictor):
    """The base class of estimators whose clusters are described by centres in the feature space."""

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the Euclidean distances (n_samples, n_clusters) to the centres."""
        return distances_to_centres(self._validate_samples(X), self.cluster_centers_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


@dataclass(repr=False, eq=False, kw_only=True)
class SeededClusterer(CentroidClusterer):
    """The base class of estimators that take any seeding, with the built-in seedings' parameters.

    An estimator's signature is fixed, so the parameters of a plug-in seeding are passed in a dict.
    """

    init: str | np.ndarray | Callable = _DEFAULT_INIT
    n_local_trials: int | None = None
    subsamples: int = 10
    share: float = 0.1
    oversampling: float = 2.0
    rounds: int = 5
    init_params: dict | None = None


Estimator = TypeVar("Estimator", bound=type[Clusterer])


@dataclass_transform(eq_default=False, kw_only_default=True)
def estimator_for(name: str) -> Callable[[Estimator], Estimator]:
    """Return a decorator that makes a class the estimator of this method, with its fields as
    parameters.

    The fields repeat the method's parameters so that editors can show them, and a test compares
    the two. The method validates the values.
    """

    def bind(cls: Any) -> Any:
        cls._method = Catalogue().find(name)
        cls._defaults = dict(cls._method.definition.defaults)
        if cls._method.definition.takes_init:
            cls._method = cls._method.configure({"init": _DEFAULT_INIT})
            for seeding in registry.seedings().values():
                cls._defaults |= defaults_of(seeding.declared)
            cls._defaults |= {"init": _DEFAULT_INIT, "init_params": None}
        cls.__doc__ = with_shared_entries(cls.__doc__, cls._method.definition.takes_init)
        return dataclass(cls, repr=False, eq=False, kw_only=True)

    return bind
