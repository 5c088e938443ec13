"""ORCLUS: clusters that are tight in arbitrarily oriented subspaces."""

from functools import partial
from math import ceil, log
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, Trials, best_trial
from kmbench.engine.distinct import distinct_rows
from kmbench.engine.plus_plus import plus_plus
from kmbench.engine.progress import track
from kmbench.engine.projected import (
    Clusters,
    fit_subspaces,
    moments,
    nearest_cluster,
    reassigned,
    tightest_axes,
)
from kmbench.engine.projected_merging import merge_tightest
from kmbench.engine.seeds import stream_from
from kmbench.errors import InputError
from kmbench.methods.common.limits import MAX_WORKING_CELLS, Repeats, SpareClusters
from kmbench.methods.common.projection import project
from kmbench.methods.common.stages import stage
from kmbench.methods.registry import register
from kmbench.validation import Count

SubspaceDim = Count | Literal["auto"]
STARTS = 3
_ALPHA = 0.5  # the share of the clusters that a round keeps, as in the paper
_FIRST_CLUSTERS_PER_K = 10  # the default k0, over k
# With few samples for each dimension, a cluster is perfectly tight in directions that mean
# nothing. Below the first of these, components are dropped until there are the second.
_LEAST_SAMPLES_PER_AXIS = 2
_AMPLE_SAMPLES_PER_AXIS = 5
_MAX_SPARSITY = 0.05  # for "auto" to believe in a subspace
_LEAST_GAIN_IN_FIT = 1e-6  # a smaller one is rounding: the same clusters in another order


class Search:
    """ORCLUS on one data set: what its trials share, and their steps."""

    def __init__(
        self, problem: Problem, k: int, k0: int | None = None, alpha: float = _ALPHA
    ) -> None:
        def how_many(variances: np.ndarray) -> int:
            if len(variances) <= problem.n / (_LEAST_SAMPLES_PER_AXIS * k):
                return len(variances)
            return max(2, problem.n // (_AMPLE_SAMPLES_PER_AXIS * k))

        self.projection = project(problem, k, how_many)
        self.X = self.projection.scores
        self.n, self.d = self.X.shape
        self.k = k
        self.k0, _ = distinct_rows(self.X, _first_count(self.n, k, k0))
        self.alpha = alpha
        no_ridge = np.zeros((self.d, self.d))
        self.covariance = moments(self.X, np.zeros(self.n, np.int32), 1, no_ridge).covariances[0]

    def one_start(self, dim: int, stream: np.ndarray) -> Clusters:
        """Return k clusters in subspaces of this dimension, merged down from k0 random ones."""
        X, k, d = self.X, self.k, self.d
        count = self.k0
        centres = np.empty((count, d))
        plus_plus(X, stream, centres, 1)
        bases = np.empty((count, d, d))  # in full dimension, assignment reads only the shape
        labels = np.zeros(self.n, np.int32)
        rounds = 0
        while True:
            labels = reassigned(X, centres, bases, labels)
            rounds += 1
            if count == k:
                break
            fitted = moments(X, labels, count, self.covariance)
            count = max(k, int(self.alpha * count))
            # The dimension falls geometrically, and reaches `dim` as the count reaches k.
            progress = rounds * log(1 / self.alpha) / log(self.k0 / k)
            width = dim if count == k else max(dim, round(d * (dim / d) ** progress))
            kept, merged_into = merge_tightest(tuple(fitted), count, width)
            labels = merged_into[labels]
            if count == k:
                break
            centres = fitted.centres[kept]
            bases = tightest_axes(fitted.covariances[kept], width)
        settled = fit_subspaces(X, labels, dim, self.covariance)
        return settled._replace(passes=rounds + settled.passes)

    def run(self, subspace_dim: int | str, starts: int, stream: np.ndarray) -> tuple[Clusters, int]:
        """Return the best start at the given or the chosen dimension, and all the passes made."""
        key = "orclus", self.k, self.k0, self.alpha, subspace_dim, starts, int(stream[0])
        cells = self.n + self.k * self.d**2
        search = partial(self._best_clusters, subspace_dim, starts, stream)
        return stage(self.projection.problem, key, cells, search)

    def _best_clusters(
        self, subspace_dim: int | str, starts: int, stream: np.ndarray
    ) -> tuple[Clusters, int]:
        passes: list[int] = []

        def best_start(dim: int) -> Clusters:
            tried = [self.one_start(dim, stream) for _ in track(range(starts))]
            passes.extend(each.passes for each in tried)
            return tried[best_trial(np.array([each.energy for each in tried]))]

        if isinstance(subspace_dim, int):
            return best_start(subspace_dim), sum(passes)
        lower = {ceil(self.d * quarters / 4) for quarters in (3, 2, 1)} - {self.d}
        fits = map(best_start, track([self.d, *sorted(lower, reverse=True)]))
        full = next(fits)
        for found in fits:
            if (
                found.sparsity <= _MAX_SPARSITY
                and np.bincount(found.labels).min() >= _LEAST_SAMPLES_PER_AXIS * self.d
                # Thin slices through round, distant clusters are sparse too, but fit badly.
                and self._misfit(found.labels) < self._misfit(full.labels) - _LEAST_GAIN_IN_FIT
            ):
                return found, sum(passes)
        return full, sum(passes)

    def _misfit(self, labels: np.ndarray) -> float:
        """Return minus twice the log-likelihood, less a constant, of a Gaussian for each label."""
        sizes, _, covariances = moments(self.X, labels, self.k, self.covariance)
        return sizes @ (np.linalg.slogdet(covariances)[1] - 2 * np.log(sizes))

    def as_fit(self, clusters: Clusters, total_passes: int) -> Fit:
        """Return a trial's final clusters as its result."""
        problem = self.projection.problem
        dim = clusters.bases.shape[1]

        def model() -> dict[str, Any]:
            axes = self.projection.feature_axes()
            rule = partial(nearest_cluster, clusters.centres, clusters.bases)
            return {
                "subspaces": clusters.bases @ axes.T,
                "energy": float(problem.squared_units(np.array(clusters.energy))),
                "predictor": self.projection.predictor(rule, axes),
            }

        return Fit(
            clusters.labels,
            iterations=clusters.passes,
            total_iterations=total_passes,
            converged=clusters.converged,
            objective=float(clusters.energy),
            details={"components": self.d, "subspace_dim": dim, "sparsity": clusters.sparsity},
            model=model,
        )


def _first_count(n: int, k: int, k0: int | None) -> int:
    """Return the number of clusters to start from."""
    return min(n, k0 or max(k + 1, min(_FIRST_CLUSTERS_PER_K * k, n // 2)))


def check_orclus(problem: Problem, k: int, parameters: Parameters) -> None:
    """Raise InputError if `k0` or `subspace_dim` does not suit the data, or memory would not do."""
    k0 = _first_count(problem.n, k, parameters.get("k0"))
    if k0 < k:
        raise InputError(f"k0 = {k0} is the number of clusters to start from; it is below k = {k}")
    width = min(problem.d, max(2, problem.n // (_LEAST_SAMPLES_PER_AXIS * k)))
    if k0 * max(k0, width**2) > MAX_WORKING_CELLS:
        raise InputError(
            f"ORCLUS would need over 3 GB to start from {k0:,} clusters in {width:,} dimensions; "
            "lower k or k0, or add a pca step"
        )
    dim = parameters["subspace_dim"]
    if dim != "auto" and dim > (d := Search(problem, k).d):
        raise InputError(
            f"subspace_dim = {dim}, but with k = {k} ORCLUS works in only {d} principal "
            "components of this data"
        )


@register(
    "orclus",
    "Clusters that are tight in rotated subspaces of their own",
    source="Aggarwal and Yu 2000",
    batched=True,
    precondition=check_orclus,
)
def orclus(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    subspace_dim: SubspaceDim = "auto",
    starts: Repeats = STARTS,
    k0: SpareClusters | None = None,
    alpha: Annotated[float, Field(gt=0, lt=1)] = _ALPHA,
) -> Trials:
    search = Search(problem, k, k0, alpha)

    def trial(seed: np.uint64) -> Fit:
        stream = stream_from(np.random.default_rng(seed))
        return search.as_fit(*search.run(subspace_dim, starts, stream))

    return Trials.of([trial(seed) for seed in track(seeds)])
