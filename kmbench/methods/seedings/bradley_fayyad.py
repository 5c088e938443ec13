"""Bradley and Fayyad's refined seeding: cluster small subsamples, and then their centres."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.engine.clusters import sse_about
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import lloyd_from
from kmbench.engine.numba_internals import copy_into
from kmbench.engine.rows import TIE_FACTOR, take_rows
from kmbench.engine.seeds import shuffle_step
from kmbench.engine.starts import forgy
from kmbench.methods.common.parameters import Repeats
from kmbench.methods.registry import register_seeding

_MIN_SAMPLES_PER_CLUSTER = 2  # with only one, a subsample's centres would be its samples


@kernel
def _refine(X: np.ndarray, stream: np.ndarray, subsamples: int, size: int, best: np.ndarray) -> int:
    """Fill `best` (k x d) with refined random centres. Return the number of distances evaluated."""
    k, d = best.shape
    start, solutions = np.empty((k, d)), np.empty((subsamples, k, d))
    forgy(X, stream, start)
    order = np.arange(len(X))
    distances = 0
    for subsample in range(subsamples):
        for position in range(size):
            shuffle_step(stream, order, position)
        run, outcome = lloyd_from(take_rows(X, order[:size]), start, None)
        copy_into(run.centres, solutions[subsample])
        distances += outcome.distances
    pooled = take_rows(solutions.reshape(-1, d), np.arange(subsamples * k))
    best_sse = np.inf
    for subsample in range(subsamples):
        run, outcome = lloyd_from(pooled, solutions[subsample], None)
        distances += outcome.distances + len(pooled)
        sse = sse_about(pooled, run.labels, run.centres)
        if sse < best_sse * TIE_FACTOR:
            best_sse = sse
            copy_into(run.centres, best)
    return distances


@register_seeding(
    "bradley-fayyad",
    "Runs k-means on small subsamples, and then clusters the resulting centres",
    source="Bradley and Fayyad 1998",
)
def bradley_fayyad(
    problem: Problem,
    k: int,
    streams: np.ndarray,
    subsamples: Repeats = 10,
    share: Annotated[float, Field(gt=0, le=1)] = 0.1,
) -> Starts:
    X = problem.coords
    size = min(max(math.ceil(share * problem.n), _MIN_SAMPLES_PER_CLUSTER * k), problem.n)
    centres = np.empty((len(streams), k, X.shape[1]))
    distances = [
        _refine(X, stream, subsamples, size, best)
        for stream, best in zip(streams, centres, strict=True)
    ]
    return Starts(centres, distances=np.array(distances))
