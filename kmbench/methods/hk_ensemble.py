"""Paithankar and Tidke's H-K ensemble model.

Stage 1, which replaces missing values with zero, is the `impute` preprocessing step. Stage 2 is
ORCLUS, whose clusters are called the parents. Stages 3 to 5 are implemented here."""

from dataclasses import replace
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, Trials
from kmbench.engine.arrays import argmin_2d
from kmbench.engine.clusters import means
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import track
from kmbench.engine.rows import squared_distance, take_rows
from kmbench.engine.seeds import stream_from
from kmbench.methods.common.coassociation import check_levels, combine, draw_levels
from kmbench.methods.common.parameters import Repeats
from kmbench.methods.hk import divide, divisive_levels
from kmbench.methods.registry import register
from kmbench.methods.subspace.orclus import DEFAULT_STARTS, OrclusSearch, SubspaceDim, check_orclus
from kmbench.methods.subspace.oriented_clusters import fit_subspaces
from kmbench.validation import Count

_MSE_TOLERANCE = 1 + 1e-9  # a reassembled parent must pass its own limit despite rounding
_PIECES_PER_CLUSTER = 4  # the default `max_size` is the mean cluster size divided by this


def divide_parents(
    X: np.ndarray, parents: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, int]:
    """Stage 3: return one ensemble member per level (levels x n), and the number of iterations.

    In each member, divisive H-K has split every parent into as many clusters as the level."""
    members = np.empty((len(levels), len(X)), np.int32)
    labels_used = np.zeros((len(levels), 1), np.int32)
    iterations = 0
    for parent in range(parents.max() + 1):
        rows = np.flatnonzero(parents == parent)
        hierarchy, stage_iterations = divisive_levels(take_rows(X, rows), levels.max())
        labels = hierarchy[levels - 1] + labels_used
        members[:, rows] = labels
        labels_used = labels.max(axis=1, keepdims=True) + 1
        iterations += stage_iterations
    return members, iterations


def split_large(X: np.ndarray, labels: np.ndarray, max_size: int) -> tuple[np.ndarray, int]:
    """Stage 4: bisect clusters larger than `max_size`. Return the labels and the iteration count.

    Only a cluster of equal rows can remain larger."""
    labels = labels.copy()
    sizes = np.bincount(labels)
    pending = [np.flatnonzero(labels == j) for j in np.flatnonzero(sizes > max_size)]
    next_label = len(sizes)
    iterations = 0
    while pending:
        rows = pending.pop()
        if bisection := next(divide(take_rows(X, rows)), None):
            run, outcome = bisection
            halves = rows[run.labels == 0], rows[run.labels == 1]
            labels[halves[1]] = next_label
            next_label += 1
            iterations += outcome.iterations
            pending += [half for half in halves if len(half) > max_size]
    return labels, iterations


class _ClusterStatistics(NamedTuple):
    """The statistics of a member's clusters that stage 5 uses."""

    centres: np.ndarray  # clusters x d
    sizes: np.ndarray  # clusters
    from_parent: np.ndarray  # clusters x parents: the number of samples from each parent
    sse: np.ndarray  # clusters x parents: the SSE in each parent's subspace


@inline
def _projected_distance(A: np.ndarray, i: int, B: np.ndarray, j: int, basis: np.ndarray) -> float:
    """Return the squared distance between A[i] and B[j] within a subspace (axes x d)."""
    if len(basis) == A.shape[1]:
        return squared_distance(A, i, B, j)
    squared = 0.0
    for axis in range(len(basis)):
        coordinate = 0.0
        for t in range(A.shape[1]):
            coordinate += basis[axis, t] * (A[i, t] - B[j, t])
        squared += coordinate * coordinate
    return squared


@kernel(allocates=False)
def _accumulate(
    X: np.ndarray,
    labels: np.ndarray,
    parents: np.ndarray,
    bases: np.ndarray,
    clusters: _ClusterStatistics,
) -> None:
    """Add each sample to the clusters' `from_parent` and `sse`. `bases` is parents x axes x d."""
    for i in range(len(X)):
        label = labels[i]
        clusters.from_parent[label, parents[i]] += 1
        for parent in range(len(bases)):
            clusters.sse[label, parent] += _projected_distance(
                X, i, clusters.centres, label, bases[parent]
            )


def _cluster_statistics(
    X: np.ndarray, labels: np.ndarray, parents: np.ndarray, bases: np.ndarray
) -> _ClusterStatistics:
    centres, sizes = means(X, labels, int(labels.max()) + 1)
    shape = len(sizes), len(bases)
    clusters = _ClusterStatistics(centres, sizes, np.zeros(shape), np.zeros(shape))
    _accumulate(X, labels, parents, bases, clusters)
    return clusters


@inline
def _union_sse(
    clusters: _ClusterStatistics, a: int, b: int, bases: np.ndarray, parent: int
) -> float:
    """Return the SSE of the union of clusters a and b, within a parent's subspace."""
    centres, sizes, _, sse = clusters
    weight = sizes[a] * sizes[b] / (sizes[a] + sizes[b])
    increase = weight * _projected_distance(centres, a, centres, b, bases[parent])
    return sse[a, parent] + sse[b, parent] + increase


@inline
def _majority_parent(from_parent: np.ndarray, a: int, b: int) -> int:
    """Return the parent that contains the most samples of clusters a and b."""
    majority = 0
    for parent in range(from_parent.shape[1]):
        count = from_parent[a, parent] + from_parent[b, parent]
        if count > from_parent[a, majority] + from_parent[b, majority]:
            majority = parent
    return majority


@inline
def _absorb(clusters: _ClusterStatistics, a: int, b: int, bases: np.ndarray) -> None:
    """Replace cluster a with the union of a and b."""
    centres, sizes, from_parent, sse = clusters
    for parent in range(len(bases)):
        from_parent[a, parent] += from_parent[b, parent]
        sse[a, parent] = _union_sse(clusters, a, b, bases, parent)
    sizes[a] += sizes[b]
    for t in range(centres.shape[1]):
        centres[a, t] += (centres[b, t] - centres[a, t]) * (sizes[b] / sizes[a])


@kernel
def _merge(
    clusters: _ClusterStatistics, bases: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return each cluster's final cluster, and the number of refused merges.

    `limits` (parents) holds the largest MSE allowed in each parent's subspace."""
    centres, sizes = clusters.centres, clusters.sizes
    count = len(centres)
    # The squared distances of the untried pairs a < b, and infinity elsewhere.
    untried = empty((count, count), np.float64)
    row_minima = zeros(count, np.float64)  # a lower bound on each row of `untried`
    merged_into = empty(count, np.int64)
    for a in range(count):
        merged_into[a] = a
        for b in range(count):
            untried[a, b] = squared_distance(centres, a, centres, b) if b > a else np.inf
    remaining = count
    refused = 0
    while remaining > len(bases):
        a, b = argmin_2d(untried, row_minima)
        if untried[a, b] == np.inf:
            break
        majority = _majority_parent(clusters.from_parent, a, b)
        if _union_sse(clusters, a, b, bases, majority) > (sizes[a] + sizes[b]) * limits[majority]:
            untried[a, b] = np.inf
            refused += 1
            continue
        _absorb(clusters, a, b, bases)
        remaining -= 1
        for c in range(count):
            if merged_into[c] == b:
                merged_into[c] = a
            untried[b, c] = untried[c, b] = np.inf
            if c != a and merged_into[c] == c:
                low, high = min(a, c), max(a, c)
                untried[low, high] = squared_distance(centres, a, centres, c)
                row_minima[low] = min(row_minima[low], untried[low, high])
    return merged_into, refused


def merge_guarded(
    X: np.ndarray, members: np.ndarray, parents: np.ndarray, bases: np.ndarray
) -> tuple[np.ndarray, int]:
    """Stage 5: return the members with their clusters merged, and the number of refused merges.

    The clusters with the closest means are merged, unless the MSE of their union would exceed that
    of its majority parent, in that parent's subspace."""
    parent_statistics = _cluster_statistics(X, parents, parents, bases)
    limits = parent_statistics.sse.diagonal() / parent_statistics.sizes * _MSE_TOLERANCE
    merged = np.empty_like(members)
    refused = 0
    for member, labels in enumerate(members):
        merged_into, count = _merge(_cluster_statistics(X, labels, parents, bases), bases, limits)
        merged[member] = np.unique(merged_into, return_inverse=True)[1][labels]
        refused += count
    return merged, refused


def _count_clusters(members: np.ndarray) -> int:
    """Return the total number of clusters in the members."""
    return int(members.max(axis=1).sum()) + len(members)


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    check_levels(problem, k, parameters)
    check_orclus(problem, k, parameters)


@register(
    "hk-ensemble",
    "The H-K ensemble model: ORCLUS, followed by divisive, splitting and merging stages",
    source="Paithankar and Tidke",
    batched=True,
    shared_stage="orclus",
    only_if={"members": ("consensus", [True]), "max_size": ("last_stage", [4, 5])},
    precondition=_check,
)
def hk_ensemble(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    subspace_dim: SubspaceDim = "auto",
    starts: Repeats = DEFAULT_STARTS,
    members: Repeats = 5,
    max_size: Count | None = None,
    last_stage: Annotated[int, Field(ge=3, le=5)] = 5,
    consensus: bool = True,
    refine: bool = True,
) -> Trials:
    search = OrclusSearch(problem, k)
    X = search.X
    largest = max_size or max(2, ceil(problem.n / (_PIECES_PER_CLUSTER * k)))

    def trial(rng: np.random.Generator) -> Fit:
        parents, iterations = search.run(subspace_dim, starts, stream_from(rng))
        levels = draw_levels(rng, k, members if consensus else 1)
        divided, stage_iterations = divide_parents(X, parents.labels, levels)
        iterations += stage_iterations
        stages = {2: parents.labels, 3: divided}
        merged = split = divided
        refused = 0
        if last_stage >= 4:
            results = [split_large(X, member, largest) for member in divided]
            stages[4] = merged = split = np.array([labels for labels, _ in results])
            iterations += sum(stage_iterations for _, stage_iterations in results)
        if last_stage == 5:
            merged, refused = merge_guarded(X, split, parents.labels, parents.bases)
            stages[5] = merged
        labels = combine(X, merged, k) if consensus else merged[0]
        final = fit_subspaces(X, labels, parents.bases.shape[1], search.covariance, refine)

        fit = search.as_fit(final, iterations + final.iterations)
        counts = {
            "splits": _count_clusters(split) - _count_clusters(divided),
            "merges": _count_clusters(split) - _count_clusters(merged),
            "merges_refused": refused,
        }
        return replace(
            fit,
            iterations=parents.iterations,
            converged=parents.converged and final.converged,
            details={**fit.details, **counts},
            model=lambda: {**fit.model(), "stage_labels": stages},
        )

    return Trials.of([trial(np.random.default_rng(seed)) for seed in track(seeds)])
