"""scikit-learn estimators for the algorithms. Their parameters come from the registry."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from kmbench.core.method import Method, defaults_of
from kmbench.core.problem import Problem
from kmbench.errors import InputError
from kmbench.methods import registry
from kmbench.methods.common.parameters import Tries
from kmbench.methods.restarts import best_of
from kmbench.numerics.matrices import MAX_CELLS
from kmbench.numerics.scaling import nearest_centres
from kmbench.plugins.catalogue import Catalogue
from kmbench.validation import Count, declared_by, validate_value

# The config name `kmeans` keeps the paper's random partition, which merges separate clusters.
_DEFAULT_INIT = "greedy-kmeans++"
_REDUCTION_COST = 1 / 8  # reducing n samples takes as long as a run with n times this many centres

_FLOATS = np.float64, np.float32  # `fit` accepts these without conversion

_Seed = Annotated[int, Field(ge=0)]


@dataclass(repr=False, eq=False)
class _Clusterer(ClusterMixin, BaseEstimator):
    _method: ClassVar[Method]  # configured with the estimator's defaults
    _defaults: ClassVar[dict[str, Any]]  # the defaults of the method's parameters

    n_clusters: int = 8
    _: KW_ONLY
    n_init: int = 1
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Run `n_init` trials, and keep the best by the method's own objective. `y` is ignored."""
        method = self._configured_method()
        k = validate_value(Count, self.n_clusters, "n_clusters")
        trials = validate_value(Tries, self.n_init, "n_init")
        if method.deterministic:
            trials = 1
        samples = self._validate_samples(X, reset=True)
        problem = Problem(samples, reduce=self._reduction_is_faster(len(samples), k * trials))
        fit = best_of(method, problem, k, self._seed(), trials)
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
        self.__dict__.update({f"{name}_": value for name, value in model.items()})
        return self

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the negative sum of squared distances from the samples to the nearest centres."""
        samples = self._validate_samples(X)
        centres = self.cluster_centers_[nearest_centres(samples, self.cluster_centers_)]
        return -float(np.square(samples - centres).sum())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _configured_method(self) -> Method:
        """Return the method with the parameters that were set. A default counts as not set."""
        given = {}
        for name, default in self._defaults.items():
            value = getattr(self, name)
            if value is not default and not (np.isscalar(value) and value == default):
                given[name] = value
        if "init_params" in given:
            seeding_parameters = validate_value(
                dict[str, Any], given.pop("init_params"), "init_params"
            )
            if clashes := sorted(seeding_parameters.keys() & self._defaults.keys()):
                raise InputError(f"init_params: give {clashes[0]} as the estimator's own parameter")
            given |= seeding_parameters
        return self._method.configure({**self._method.given, **given}) if given else self._method

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return validate_value(_Seed, self.random_state, "random_state")
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _validate_samples(self, X: ArrayLike, reset: bool = False) -> np.ndarray:
        """Return X as a float array. Record its features if `reset`, and otherwise check them."""
        X = _dense(X)
        if not reset:
            check_is_fitted(self)
        elif type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.size:
            # scikit-learn's checks would take as long as a small fit.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
            return X
        # In `fit`, the engine's own first pass detects non-finite values.
        dtype = _FLOATS if reset else np.float64
        return validate_data(
            self, X, reset=reset, dtype=dtype, order="C", ensure_all_finite=not reset
        )

    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        """Return whether reducing wide data would save more time than it takes."""
        return True


def _dense(X: Any) -> Any:
    """Convert a sparse matrix to a dense one, within the size limit. Leave other input as it is."""
    if not issparse(X):
        return X
    if math.prod(X.shape) > MAX_CELLS:
        raise InputError(
            f"{' x '.join(f'{size:,}' for size in X.shape)} cells are too many for a dense matrix "
            f"(the limit is {MAX_CELLS:,}); put TruncatedSVD(50) before the estimator in a "
            "Pipeline or, for single cells, use kmbench.cluster"
        )
    return X.toarray()


class _Predictor(_Clusterer):
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the cluster of each new sample, by the method's own rule."""
        samples = self._validate_samples(X)
        if self.predictor_:
            return self.predictor_(samples)
        return nearest_centres(samples, self.cluster_centers_)


class _Centroids(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Predictor):
    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the distance of each sample to each centre."""
        return cdist(self._validate_samples(X), self.cluster_centers_)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)


class _FastCentroids(_Centroids):
    """The base class of methods whose trials can take less time than the reduction."""

    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        return centres_tried >= _REDUCTION_COST * n


Estimator = TypeVar("Estimator", bound=type[_Clusterer])


def _seeding_parameters(
    init: str | ArrayLike = _DEFAULT_INIT, init_params: dict[str, Any] | None = None
) -> None:
    """Declare the parameters that choose an estimator's seeding.

    An estimator's signature is fixed, so the parameters of a plug-in seeding are passed in a dict.
    """


def _estimator_for(name: str) -> Callable[[Estimator], Estimator]:
    """Return a decorator that gives a class the parameters of this method and of its seedings."""

    def add_parameters(cls: Any) -> Any:
        method = Catalogue().find(name)
        declared = dict(method.definition.declared)
        if method.definition.takes_init:
            method = method.configure({"init": _DEFAULT_INIT})
            for seeding in registry.seedings().values():
                declared.update(seeding.declared)
            declared.update(declared_by(_seeding_parameters))
        cls._method = method
        cls._defaults = defaults_of(declared)
        cls.__doc__ = cls.__doc__ or f"{method.summary} ({method.source})."
        cls.__annotations__ = {key: each.annotation for key, each in declared.items()}
        for key, default in cls._defaults.items():
            setattr(cls, key, default)
        return dataclass(cls, repr=False, eq=False, kw_only=True)

    return add_parameters


@_estimator_for("kmeans")
class KMeans(_FastCentroids):
    """Lloyd's k-means, initialised by greedy k-means++ by default, as in scikit-learn."""


@_estimator_for("global-kmeans")
class GlobalKMeans(_Centroids):
    """Global k-means.

    `fast=True` selects the fast variant, and `candidates="sampled"` selects global k-means++.
    """


@_estimator_for("efficient-kmeans")
class EfficientKMeans(_Centroids): ...


@_estimator_for("xmeans")
class XMeans(_Centroids): ...


@_estimator_for("hartigan")
class HartiganKMeans(_FastCentroids): ...


@_estimator_for("swap-kmeans")
class SwapKMeans(_Centroids): ...


@_estimator_for("kmedoids")
class KMedoids(_Predictor):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.get_params()["metric"] == "precomputed"
        return tags

    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        return False  # the reduction and the method would each compute all pairwise distances


@_estimator_for("fuzzy-cmeans")
class FuzzyCMeans(_Centroids): ...


@_estimator_for("rough-kmeans")
class RoughKMeans(_Centroids): ...


@_estimator_for("orclus")
class ORCLUS(_Predictor): ...


@_estimator_for("proclus")
class PROCLUS(_Predictor): ...


@_estimator_for("hk-ensemble")
class HKEnsemble(_Predictor): ...


@_estimator_for("hk-divisive")
class HKMeans(_Centroids):
    """Hierarchical k-means: `hierarchy` is "divisive" or "agglomerative"."""


@_estimator_for("epcahk")
class EPCAHK(_Predictor): ...


@_estimator_for("consensus")
class ConsensusKMeans(_Clusterer): ...


@_estimator_for("auto")
class AutoCluster(_Predictor):
    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        return False  # the method uses the original features
