"""EPCAHK: k-means on principal components, initialised by a consensus of divisive H-K levels."""

from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.trials import Fit, Trials
from kmbench.engine.clusters import means, sse_about
from kmbench.engine.lloyd import lloyd_from
from kmbench.methods.common.coassociation import EXTRA_CLUSTERS, check_levels, combine, draw_levels
from kmbench.methods.common.parameters import Repeats
from kmbench.methods.hk import divisive_levels
from kmbench.methods.registry import register
from kmbench.methods.subspace.projection import Predictor, project
from kmbench.numerics.nearest import nearest_centres


@register(
    "epcahk",
    "k-means on principal components, initialised by a consensus of hk-divisive partitions",
    source="He et al. 2013",
    batched=True,
    precondition=check_levels,
)
def epcahk(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    variance: Annotated[float, Field(gt=0, le=1)] = 0.85,
    members: Repeats = 5,
) -> Trials:
    def choose_n_components(variances: np.ndarray) -> int:
        explained = variances.cumsum()
        return 1 + int(np.searchsorted(explained, variance * explained[-1]))

    projection = project(problem, k, choose_n_components)
    X = projection.scores
    levels, hierarchy_iterations = divisive_levels(X, k + EXTRA_CLUSTERS)

    def model(centres: np.ndarray) -> dict[str, Any]:
        axes = projection.feature_axes()
        # The axes are orthonormal, so projecting a sample would not change its nearest centre.
        in_features = (centres - X[0]) @ axes.T
        label_samples = partial(nearest_centres, centres=in_features)
        return {"axes": axes.T, "predictor": Predictor(label_samples, projection.scaling)}

    def trial(seed: np.uint64) -> Fit:
        partitions = levels[draw_levels(np.random.default_rng(seed), k, members) - 1]
        # Cutting the max-min transitive closure of the co-association is single linkage.
        start, _ = means(X, combine(X, partitions, k, "single"), k)
        run, outcome = lloyd_from(X, start, None)
        return Fit(
            run.labels,
            iterations=outcome.iterations,
            total_iterations=hierarchy_iterations + outcome.iterations,
            converged=outcome.converged,
            objective=sse_about(X, run.labels, run.centres),
            details={"components": X.shape[1]},
            model=partial(model, run.centres),
        )

    return Trials.of([trial(seed) for seed in seeds])
