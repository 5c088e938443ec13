"""ORCLUS: projected clustering in arbitrarily oriented subspaces."""

from functools import partial
from math import ceil, log
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, Trials, best_trial
from kmbench.engine.plusplus import kmeans_plusplus
from kmbench.engine.progress import track
from kmbench.engine.rows import distinct_rows
from kmbench.engine.seeds import stream_from
from kmbench.errors import InputError
from kmbench.methods.common.parameters import MAX_WORKING_VALUES, InitialClusters, Repeats
from kmbench.methods.common.stages import cached_stage
from kmbench.methods.registry import register
from kmbench.methods.subspace.merging import merge_lowest_energy
from kmbench.methods.subspace.oriented_clusters import (
    OrientedClusters,
    fit_subspaces,
    least_variance_bases,
    moments,
    nearest_cluster,
    reassign,
)
from kmbench.methods.subspace.projection import project
from kmbench.validation import Count

SubspaceDim = Count | Literal["auto"]
DEFAULT_STARTS = 3
_ALPHA = 0.5  # the fraction of the clusters that each round keeps, as in the paper
_INITIAL_CLUSTERS_PER_K = 10  # the default k0, as a multiple of k
# With few samples per dimension, a cluster has zero variance in spurious directions. If an average
# cluster has fewer than _MIN_SAMPLES_PER_AXIS samples per principal component, components are
# dropped until it has _TARGET_SAMPLES_PER_AXIS.
_MIN_SAMPLES_PER_AXIS = 2
_TARGET_SAMPLES_PER_AXIS = 5
_MAX_SPARSITY = 0.05  # "auto" accepts a subspace only up to this sparsity coefficient
_MIN_DEVIANCE_GAIN = 1e-6  # a smaller gain is rounding error from reordering the same clusters


class OrclusSearch:
    """ORCLUS on one data set, with the projection and covariance that its trials share."""

    def __init__(
        self, problem: Problem, k: int, k0: int | None = None, alpha: float = _ALPHA
    ) -> None:
        def choose_n_components(variances: np.ndarray) -> int:
            if len(variances) <= problem.n / (_MIN_SAMPLES_PER_AXIS * k):
                return len(variances)
            return max(2, problem.n // (_TARGET_SAMPLES_PER_AXIS * k))

        self.projection = project(problem, k, choose_n_components)
        self.X = self.projection.scores
        self.n, self.d = self.X.shape
        self.k = k
        self.k0, _ = distinct_rows(self.X, _initial_cluster_count(self.n, k, k0))
        self.alpha = alpha
        no_ridge = np.zeros((self.d, self.d))
        self.covariance = moments(self.X, np.zeros(self.n, np.int32), 1, no_ridge).covariances[0]

    def one_start(self, dim: int, stream: np.ndarray) -> OrientedClusters:
        """Return k clusters in subspaces of dimension `dim`, merged from k0 random clusters."""
        X, k, d = self.X, self.k, self.d
        count = self.k0
        centres = np.empty((count, d))
        kmeans_plusplus(X, None, stream, centres, 1)
        bases = np.empty((count, d, d))  # in full dimension, assignment reads only the shape
        labels = np.zeros(self.n, np.int32)
        rounds = 0
        while True:
            labels = reassign(X, centres, bases, labels)
            rounds += 1
            if count == k:
                break
            fitted = moments(X, labels, count, self.covariance)
            count = max(k, int(self.alpha * count))
            # The dimension falls geometrically, and reaches `dim` as the count reaches k.
            progress = rounds * log(1 / self.alpha) / log(self.k0 / k)
            width = dim if count == k else max(dim, round(d * (dim / d) ** progress))
            kept, merged_into = merge_lowest_energy(tuple(fitted), count, width)
            labels = merged_into[labels]
            if count == k:
                break
            centres = fitted.centres[kept]
            bases = least_variance_bases(fitted.covariances[kept], width)
        refined = fit_subspaces(X, labels, dim, self.covariance)
        return refined._replace(iterations=rounds + refined.iterations)

    def run(
        self, subspace_dim: int | str, starts: int, stream: np.ndarray
    ) -> tuple[OrientedClusters, int]:
        """Return the best start at the given or selected dimension, and the total iterations."""
        key = "orclus", self.k, self.k0, self.alpha, subspace_dim, starts, int(stream[0])
        size = self.n + self.k * self.d**2
        search = partial(self._best_clusters, subspace_dim, starts, stream)
        return cached_stage(self.projection.problem, key, size, search)

    def _best_clusters(
        self, subspace_dim: int | str, starts: int, stream: np.ndarray
    ) -> tuple[OrientedClusters, int]:
        iterations: list[int] = []

        def best_start(dim: int) -> OrientedClusters:
            results = [self.one_start(dim, stream) for _ in track(range(starts))]
            iterations.extend(each.iterations for each in results)
            return results[best_trial(np.array([each.energy for each in results]))]

        if isinstance(subspace_dim, int):
            return best_start(subspace_dim), sum(iterations)
        lower = {ceil(self.d * quarters / 4) for quarters in (3, 2, 1)} - {self.d}
        fits = map(best_start, track([self.d, *sorted(lower, reverse=True)]))
        full = next(fits)
        for candidate in fits:
            if (
                candidate.sparsity <= _MAX_SPARSITY
                and np.bincount(candidate.labels).min() >= _MIN_SAMPLES_PER_AXIS * self.d
                # Slices through distant spherical clusters are also sparse, but fit badly.
                and self._deviance(candidate.labels)
                < self._deviance(full.labels) - _MIN_DEVIANCE_GAIN
            ):
                return candidate, sum(iterations)
        return full, sum(iterations)

    def _deviance(self, labels: np.ndarray) -> float:
        """Return -2 times the log-likelihood, up to a constant, of one Gaussian per cluster."""
        sizes, _, covariances = moments(self.X, labels, self.k, self.covariance)
        return sizes @ (np.linalg.slogdet(covariances)[1] - 2 * np.log(sizes))

    def as_fit(self, clusters: OrientedClusters, total_iterations: int) -> Fit:
        """Return a trial's final clusters as a `Fit`."""
        problem = self.projection.problem
        dim = clusters.bases.shape[1]

        def model() -> dict[str, Any]:
            axes = self.projection.feature_axes()
            label_samples = partial(nearest_cluster, clusters.centres, clusters.bases)
            return {
                "subspaces": clusters.bases @ axes.T,
                "energy": float(problem.squared_units(np.array(clusters.energy))),
                "predictor": self.projection.predictor(label_samples, axes),
            }

        return Fit(
            clusters.labels,
            iterations=clusters.iterations,
            total_iterations=total_iterations,
            converged=clusters.converged,
            objective=float(clusters.energy),
            details={"components": self.d, "subspace_dim": dim, "sparsity": clusters.sparsity},
            model=model,
        )


def _initial_cluster_count(n: int, k: int, k0: int | None) -> int:
    """Return the number of initial clusters."""
    return min(n, k0 or max(k + 1, min(_INITIAL_CLUSTERS_PER_K * k, n // 2)))


def check_orclus(problem: Problem, k: int, parameters: Parameters) -> None:
    """Raise InputError if `k0` or `subspace_dim` is invalid for the data, or exceeds memory."""
    k0 = _initial_cluster_count(problem.n, k, parameters.get("k0"))
    if k0 < k:
        raise InputError(
            f"k0 = {k0}, the number of initial clusters, is below k = {k}; raise k0 or omit it"
        )
    width = min(problem.d, max(2, problem.n // (_MIN_SAMPLES_PER_AXIS * k)))
    if k0 * max(k0, width**2) > MAX_WORKING_VALUES:
        to_lower = "k0" if parameters.get("k0") else "k"  # hk-ensemble has no parameter k0
        raise InputError(
            f"ORCLUS would need over 3 GB for {k0:,} initial clusters in {width:,} dimensions; "
            f"lower {to_lower}, or reduce the dimension with a pca step"
        )
    dim = parameters["subspace_dim"]
    if dim != "auto" and dim > (d := OrclusSearch(problem, k).d):
        raise InputError(
            f"subspace_dim = {dim}, but with k = {k} ORCLUS keeps only {d} principal "
            f"components of this data; set subspace_dim to at most {d}"
        )


@register(
    "orclus",
    "Projected clustering, in which each cluster has its own arbitrarily oriented subspace",
    source="Aggarwal and Yu 2000",
    batched=True,
    shared_stage="orclus",
    precondition=check_orclus,
)
def orclus(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    subspace_dim: SubspaceDim = "auto",
    starts: Repeats = DEFAULT_STARTS,
    k0: InitialClusters | None = None,
    alpha: Annotated[float, Field(gt=0, lt=1)] = _ALPHA,
) -> Trials:
    search = OrclusSearch(problem, k, k0, alpha)

    def trial(seed: np.uint64) -> Fit:
        stream = stream_from(np.random.default_rng(seed))
        return search.as_fit(*search.run(subspace_dim, starts, stream))

    return Trials.of([trial(seed) for seed in track(seeds)])
