"""The classic seedings: random partition, Forgy, k-means++ and maximin."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters, Starts
from kmbench.engine.jit import kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.plusplus import kmeans_plusplus
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import ROW_WORK, TIE_FACTOR, copy_row, squared_distance
from kmbench.engine.seeds import random_index, uniforms
from kmbench.engine.starts import forgy, random_partition
from kmbench.methods.common.parameters import require_memory
from kmbench.methods.registry import register_seeding

LocalTrials = Annotated[int, Field(ge=1, le=1000)]

# After this many consecutive rejections, weighted sampling excludes the rejected samples.
_MAX_REJECTIONS = 1000


@kernel(allocates=False)
def _fill_partitions(streams: np.ndarray, k: int, labels: np.ndarray) -> None:
    """Fill labels (trials x n) with a random partition for each trial."""
    for trial in range(len(streams)):
        random_partition(streams[trial], labels[trial], k)


@register_seeding("partition", "The cluster means of a random partition", source="MacQueen 1967")
def partition(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    labels = np.empty((len(streams), problem.n), np.int32)
    _fill_partitions(streams, k, labels)
    return Starts(labels=labels)


@kernel(allocates=False)
def _fill_forgy(X: np.ndarray, streams: np.ndarray, centres: np.ndarray) -> None:
    """Fill centres (trials x k x d) with distinct random rows of X for each trial."""
    for trial in range(len(streams)):
        forgy(X, streams[trial], centres[trial])


def draw_by_weight(stream: np.ndarray, cumulative: np.ndarray, count: int) -> np.ndarray:
    """Return `count` indices, drawn with replacement, given the cumulative sum of their weights."""
    drawn = cumulative.searchsorted(uniforms(stream, count) * cumulative[-1], side="right")
    return drawn.clip(max=len(cumulative) - 1)


def draw_distinct(
    stream: np.ndarray, weights: np.ndarray, k: int, key: Callable[[int], bytes]
) -> list[int]:
    """Return k samples with distinct keys, drawn in proportion to their positive weights (n).

    With integer weights, these are the samples that `forgy` draws from repeated rows.
    """
    chosen: dict[bytes, int] = {}
    rejected: list[int] = []
    weights, cumulative = weights.copy(), weights.cumsum()
    while len(chosen) < k:
        i = int(draw_by_weight(stream, cumulative, 1)[0])
        if key(i) not in chosen:
            chosen[key(i)], rejected = i, []
        elif len(rejected) < _MAX_REJECTIONS:
            rejected.append(i)
        else:  # the chosen samples and their copies have nearly all the weight
            weights[rejected], rejected = 0, []
            cumulative = weights.cumsum()
    return list(chosen.values())


@register_seeding(
    "forgy",
    "k distinct samples, chosen uniformly at random",
    source="Forgy 1965",
    handles_weights=True,
)
def random_samples(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    X = problem.compact
    centres = np.empty((len(streams), k, X.shape[1]))
    if problem.weights is None:
        _fill_forgy(X, streams, centres)
    else:
        for trial, stream in enumerate(streams):
            # Adding zero converts -0.0 to 0.0, so that equal rows have equal bytes.
            rows = draw_distinct(stream, problem.weights, k, lambda i: (X[i] + 0).tobytes())
            centres[trial] = X[rows]
    return Starts(centres)


@kernel
def _fill_plus_plus(
    X: np.ndarray,
    weights: np.ndarray | None,
    streams: np.ndarray,
    n_candidates: int,
    centres: np.ndarray,
) -> None:
    """Fill centres (trials x k x d) by D^2 sampling for each trial."""
    for trial in range(len(streams)):
        kmeans_plusplus(X, weights, streams[trial], centres[trial], n_candidates)


def greedy_local_trials(k: int) -> int:
    """Return the default number of candidates for each centre in greedy k-means++."""
    return 2 + int(np.log(k))


def _check_local_trials(problem: Problem, k: int, parameters: Parameters) -> None:
    if count := parameters["n_local_trials"]:
        require_memory(problem.n, count, f"k-means++ with n_local_trials = {count}")


@register_seeding(
    "kmeans++",
    "Samples each centre with probability proportional to its squared distance from the nearest "
    "earlier centre",
    source="Arthur and Vassilvitskii 2007",
    handles_weights=True,
    precondition=_check_local_trials,
)
def kmeans_plus_plus(
    problem: Problem, k: int, streams: np.ndarray, n_local_trials: LocalTrials | None = None
) -> Starts:
    X = problem.compact
    centres = np.empty((len(streams), k, X.shape[1]))
    n_candidates = n_local_trials or 1
    _fill_plus_plus(X, problem.weights, streams, n_candidates, centres)
    # Each candidate takes one pass over the samples, unless it is the only candidate for the last
    # centre.
    passes = 1 + (k - 1) * n_candidates if n_candidates > 1 and k > 1 else k - 1
    return Starts(centres, distances=passes * problem.n)


@register_seeding(
    "greedy-kmeans++",
    "k-means++ that keeps the best of 2 + ln k candidates for each centre, as scikit-learn does",
    source="Arthur and Vassilvitskii 2007",
    handles_weights=True,
    precondition=_check_local_trials,
)
def greedy_kmeans_plus_plus(
    problem: Problem, k: int, streams: np.ndarray, n_local_trials: LocalTrials | None = None
) -> Starts:
    return kmeans_plus_plus(problem, k, streams, n_local_trials or greedy_local_trials(k))


@kernel
def _farthest_first(X: np.ndarray, stream: np.ndarray, centres: np.ndarray) -> None:
    """Fill centres (k x d) with rows of X (n x d) by farthest-first traversal."""
    min_distances = empty(len(X), np.float64)  # squared, to the centres chosen so far
    for i in range(len(X)):
        min_distances[i] = np.inf
    copy_row(X, random_index(stream, len(X)), centres, 0)
    for j in range(1, len(centres)):
        farthest, largest = 0, 0.0
        for i in range(len(X)):
            squared = squared_distance(X, i, centres, j - 1)
            min_distances[i] = squared if squared < min_distances[i] else min_distances[i]
            if largest < min_distances[i] * TIE_FACTOR:
                farthest, largest = i, min_distances[i]
        copy_row(X, farthest, centres, j)
        checkpoint(X.size + len(X) * ROW_WORK)


@register_seeding(
    "maximin",
    "Farthest-first traversal: each centre is the sample farthest from the earlier centres",
    source="Gonzalez 1985",
)
def maximin(problem: Problem, k: int, streams: np.ndarray) -> Starts:
    X = problem.coords
    centres = np.empty((len(streams), k, X.shape[1]))
    for trial, stream in enumerate(streams):
        _farthest_first(X, stream, centres[trial])
    return Starts(centres, distances=(k - 1) * problem.n)
