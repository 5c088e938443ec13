"""scikit-learn's clusterers, registered under their class names.

They use scikit-learn's defaults, except that k-means makes one start per trial, like every other
method. Only the parameters listed here are accepted. They take numbers and fixed strings, so a
config cannot make an estimator import, call or write anything."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from inspect import Parameter
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit
from kmbench.engine.thread_limits import single_threaded
from kmbench.errors import InputError
from kmbench.methods.common.parameters import Tries, require_pairwise
from kmbench.methods.registry import register
from kmbench.validation import Count

SamplesFunction = Callable[[Problem, Parameters], np.ndarray]
InitName = Literal["k-means++", "random"]

_AUTO_RESTARTS = {"KMeans": 10, "MiniBatchKMeans": 3}  # `n_init: auto` with random starts
_DEVELOPER_WARNINGS = DeprecationWarning, FutureWarning


def _as_given(problem: Problem, parameters: Parameters) -> np.ndarray:
    return problem.X


def _centred(problem: Problem, parameters: Parameters) -> np.ndarray:
    """Return the centred samples, for estimators that lose precision far from the origin."""
    return problem.X - problem.X.mean(axis=0)


def _has_diagonal_covariances(parameters: Parameters) -> bool:
    return parameters["covariance_type"] not in ("full", "tied")


def _for_mixture(problem: Problem, parameters: Parameters) -> np.ndarray:
    """Return centred samples, reduced if the covariance model is invariant to rotation."""
    X = problem.X if _has_diagonal_covariances(parameters) else problem.coords_in_units
    return X - X.mean(axis=0)


def _check_pairwise(problem: Problem, k: int, parameters: Parameters) -> None:
    require_pairwise(problem.n, "this scikit-learn method")
    if parameters.get("linkage") == "ward" and parameters["metric"] != "euclidean":
        raise InputError(
            "Ward's linkage needs the euclidean metric; omit metric, or choose another linkage",
            key="metric",
        )


def _fit(
    path: str,
    k_name: str | None,
    samples: SamplesFunction,
    problem: Problem,
    k: int,
    rng: np.random.Generator,
    **parameters: Any,
) -> Fit:
    """Return one fit of the estimator at `path`. Its warnings become notes."""
    module, name = path.split(".")
    estimator = getattr(import_module(f"sklearn.{module}"), name)(**parameters)
    if k_name:
        setattr(estimator, k_name, k)
    if hasattr(estimator, "random_state"):
        estimator.random_state = int(rng.integers(2**32))
    X = samples(problem, parameters)
    # OpenMP loads with scikit-learn, after the runner has limited the other libraries' threads.
    with single_threaded(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        labels = estimator.fit_predict(X)
    lower_bound = getattr(estimator, "lower_bound_", None)
    notes = {str(each.message) for each in caught if each.category not in _DEVELOPER_WARNINGS}
    iterations = getattr(estimator, "n_iter_", None)
    stopped_early = None if iterations is None else iterations < parameters["max_iter"]
    restarts = _restarts(name, parameters)
    return Fit(
        np.where(labels < 0, -1, np.searchsorted(np.unique(labels[labels >= 0]), labels)),
        iterations=iterations,
        # scikit-learn reports only the iterations of the best run.
        total_iterations=iterations if restarts == 1 else None,
        converged=getattr(estimator, "converged_", stopped_early),
        details={"restarts": restarts} if restarts > 1 else {},
        objective=None if lower_bound is None else -lower_bound,
        notes=sorted(notes),
    )


def _restarts(name: str, parameters: Parameters) -> int:
    """Return the number of runs from which a fit chooses the best."""
    if parameters.get("assign_labels", "kmeans") != "kmeans":
        return 1
    if parameters.get("n_init") == "auto":
        return _AUTO_RESTARTS[name] if parameters["init"] == "random" else 1
    return parameters.get("n_init", 1)


def _register_estimator(
    path: str,
    summary: str,
    allowed: Mapping[str, tuple[Any, Any]],
    samples: SamplesFunction = _as_given,
    k_name: str | None = "n_clusters",
    **traits: Any,
) -> None:
    """Register the class at `path` within sklearn. `allowed` maps names to types and defaults."""
    declared = {
        name: Parameter(name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
        for name, (annotation, default) in allowed.items()
    }
    traits.setdefault("all_features", True)
    decorator = register(
        path.split(".")[1], summary, source="scikit-learn", declared=declared, **traits
    )
    decorator(partial(_fit, path, k_name, samples))


_register_estimator(
    "cluster.KMeans",
    "scikit-learn's k-means, with greedy k-means++ seeding",
    {
        "init": (InitName, "k-means++"),
        "n_init": (Tries | Literal["auto"], 1),
        "max_iter": (Count, 300),
        "tol": (NonNegativeFloat, 1e-4),
        "algorithm": (Literal["lloyd", "elkan"], "lloyd"),
    },
)
_register_estimator(
    "cluster.MiniBatchKMeans",
    "scikit-learn's mini-batch k-means",
    {
        "init": (InitName, "k-means++"),
        "n_init": (Tries | Literal["auto"], 1),
        "max_iter": (Count, 100),
        "batch_size": (Count, 1024),
    },
    samples=_centred,
)
_register_estimator(
    "cluster.BisectingKMeans",
    "scikit-learn's bisecting k-means, which splits one cluster at a time",
    {
        "init": (InitName, "random"),
        "n_init": (Tries, 1),
        "bisecting_strategy": (Literal["biggest_inertia", "largest_cluster"], "biggest_inertia"),
    },
)
_register_estimator(
    "cluster.AgglomerativeClustering",
    "scikit-learn's agglomerative clustering, by default with Ward's linkage",
    {
        "linkage": (Literal["ward", "complete", "average", "single"], "ward"),
        "metric": (Literal["euclidean", "manhattan", "cosine", "correlation"], "euclidean"),
    },
    deterministic=True,
    precondition=_check_pairwise,
)
_register_estimator(
    "cluster.SpectralClustering",
    "scikit-learn's spectral clustering",
    {
        "affinity": (Literal["rbf", "nearest_neighbors"], "rbf"),
        "gamma": (PositiveFloat, 1.0),
        "n_neighbors": (Count, 10),
        "n_init": (Tries, 10),
        "assign_labels": (Literal["kmeans", "discretize", "cluster_qr"], "kmeans"),
    },
    samples=_centred,
    only_if={
        "gamma": ("affinity", ["rbf"]),
        "n_neighbors": ("affinity", ["nearest_neighbors"]),
        "n_init": ("assign_labels", ["kmeans"]),
    },
    precondition=_check_pairwise,
)
_register_estimator(
    "mixture.GaussianMixture",
    "scikit-learn's Gaussian mixture model, fitted by the EM algorithm",
    {
        "covariance_type": (Literal["full", "tied", "diag", "spherical"], "full"),
        "reg_covar": (NonNegativeFloat, 1e-6),
        "n_init": (Tries, 1),
        "max_iter": (Count, 100),
        "tol": (NonNegativeFloat, 1e-3),
    },
    samples=_for_mixture,
    k_name="n_components",
    all_features=_has_diagonal_covariances,
)
_register_estimator(
    "cluster.Birch",
    "scikit-learn's BIRCH, which builds a tree of subclusters and merges them by Ward's linkage",
    {
        "threshold": (PositiveFloat, 0.5),
        "branching_factor": (Annotated[int, Field(ge=2, le=10_000)], 50),
    },
    samples=_centred,
    deterministic=True,
    precondition=_check_pairwise,
)
_register_estimator(
    "cluster.DBSCAN",
    "scikit-learn's density-based clustering, which ignores k and can label outliers",
    {"eps": (PositiveFloat, 0.5), "min_samples": (Count, 5)},
    samples=_centred,
    k_name=None,
    deterministic=True,
    chooses_k=lambda parameters: True,
    precondition=_check_pairwise,
)
_register_estimator(
    "cluster.HDBSCAN",
    "scikit-learn's hierarchical DBSCAN, which ignores k and can label outliers",
    {
        "min_cluster_size": (Annotated[int, Field(ge=2, le=10**9)], 5),
        "min_samples": (Count | None, None),
        "cluster_selection_epsilon": (NonNegativeFloat, 0.0),
        "cluster_selection_method": (Literal["eom", "leaf"], "eom"),
    },
    samples=_centred,
    k_name=None,
    deterministic=True,
    chooses_k=lambda parameters: True,
    precondition=_check_pairwise,
)
