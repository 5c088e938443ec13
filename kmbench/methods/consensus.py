"""Consensus clustering by co-association: link the samples that k-means runs put together."""

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.trials import Fit
from kmbench.engine.lloyd import lloyd_from
from kmbench.engine.seeds import stream_from
from kmbench.engine.starts import forgy
from kmbench.methods.common.coassociation import EXTRA_CLUSTERS, check_ensemble, combine
from kmbench.methods.common.parameters import Repeats
from kmbench.methods.registry import register


@register(
    "consensus",
    "Consensus clustering: average linkage on the co-association matrix of many k-means runs",
    source="Fred and Jain 2005",
    precondition=check_ensemble,
)
def consensus(problem: Problem, k: int, rng: np.random.Generator, members: Repeats = 20) -> Fit:
    X = problem.coords
    stream = stream_from(rng)
    counts = rng.integers(k, k + EXTRA_CLUSTERS, members, endpoint=True)
    counts = counts.clip(max=problem.count_distinct(k + EXTRA_CLUSTERS))
    partitions = np.empty((members, problem.n), np.int32)
    outcomes = []
    for member, count in enumerate(counts):
        centres = np.empty((count, X.shape[1]))
        forgy(X, stream, centres)
        run, outcome = lloyd_from(X, centres, None)
        partitions[member] = run.labels
        outcomes.append(outcome)
    return Fit(
        combine(X, partitions, k),
        total_iterations=sum(outcome.iterations for outcome in outcomes),
        distances=sum(outcome.distances for outcome in outcomes),
        converged=all(outcome.converged for outcome in outcomes),
        model=lambda: {"partitions": partitions},
    )
