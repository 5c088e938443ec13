"""Paithankar and Tidke's model. Stage 1, filling missing values with zero, is the `impute` step.
Stage 2 is ORCLUS, whose clusters are the parents of all later ones."""

from dataclasses import replace
from math import ceil
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, Trials
from kmbench.engine.arrays import least_entry
from kmbench.engine.clusters import means
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import track
from kmbench.engine.projected import fit_subspaces
from kmbench.engine.rows import squared_distance, take_rows
from kmbench.engine.seeds import stream_from
from kmbench.methods.common.coassociation import check_levels, combine, draw_levels
from kmbench.methods.common.limits import Repeats
from kmbench.methods.hk import divide, divisive_levels
from kmbench.methods.orclus import STARTS, Search, SubspaceDim, check_orclus
from kmbench.methods.registry import register
from kmbench.validation import Count

_MSE_SLACK = 1 + 1e-9  # a parent made whole again must pass its own limit, despite rounding
_PIECES_PER_CLUSTER = 4  # by default `max_size` is this fraction of the mean cluster


def divide_parents(
    X: np.ndarray, parents: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, int]:
    """Stage 3: return a member for each level (levels x n), and the passes made.

    A member is the partition in which divisive H-K has cut every parent into that many clusters."""
    members = np.empty((len(levels), len(X)), np.int32)
    labels_used = np.zeros((len(levels), 1), np.int32)
    passes = 0
    for parent in range(parents.max() + 1):
        rows = np.flatnonzero(parents == parent)
        hierarchy, made = divisive_levels(take_rows(X, rows), levels.max())
        labels = hierarchy[levels - 1] + labels_used
        members[:, rows] = labels
        labels_used = labels.max(axis=1, keepdims=True) + 1
        passes += made
    return members, passes


def split_large(X: np.ndarray, labels: np.ndarray, max_size: int) -> tuple[np.ndarray, int]:
    """Stage 4: return the labels with clusters cut in two until small enough, and the passes made.

    Only a cluster of equal rows can stay above `max_size`."""
    labels = labels.copy()
    sizes = np.bincount(labels)
    waiting = [np.flatnonzero(labels == j) for j in np.flatnonzero(sizes > max_size)]
    next_label = len(sizes)
    passes = 0
    while waiting:
        rows = waiting.pop()
        if halved := next(divide(take_rows(X, rows)), None):
            run, outcome = halved
            halves = rows[run.labels == 0], rows[run.labels == 1]
            labels[halves[1]] = next_label
            next_label += 1
            passes += outcome.passes
            waiting += [half for half in halves if len(half) > max_size]
    return labels, passes


class _Summary(NamedTuple):
    """All that stage 5 needs to know of a member's clusters."""

    centres: np.ndarray  # clusters x d
    sizes: np.ndarray  # clusters
    from_parent: np.ndarray  # clusters x parents: how many of its samples each parent supplies
    sse: np.ndarray  # clusters x parents: its SSE within each parent's subspace


@inline
def _projected(A: np.ndarray, i: int, B: np.ndarray, j: int, basis: np.ndarray) -> float:
    """Return the squared distance between A[i] and B[j] within a subspace (axes x d)."""
    if len(basis) == A.shape[1]:
        return squared_distance(A, i, B, j)
    squared = 0.0
    for axis in range(len(basis)):
        along = 0.0
        for t in range(A.shape[1]):
            along += basis[axis, t] * (A[i, t] - B[j, t])
        squared += along * along
    return squared


@kernel(allocates=False)
def _tally(
    X: np.ndarray, labels: np.ndarray, parents: np.ndarray, bases: np.ndarray, clusters: _Summary
) -> None:
    """Add each sample to the clusters' `from_parent` and `sse`. `bases` is parents x axes x d."""
    for i in range(len(X)):
        own = labels[i]
        clusters.from_parent[own, parents[i]] += 1
        for parent in range(len(bases)):
            clusters.sse[own, parent] += _projected(X, i, clusters.centres, own, bases[parent])


def _summarise(
    X: np.ndarray, labels: np.ndarray, parents: np.ndarray, bases: np.ndarray
) -> _Summary:
    centres, sizes = means(X, labels, int(labels.max()) + 1)
    shape = len(sizes), len(bases)
    clusters = _Summary(centres, sizes, np.zeros(shape), np.zeros(shape))
    _tally(X, labels, parents, bases, clusters)
    return clusters


@inline
def _union_sse(clusters: _Summary, a: int, b: int, bases: np.ndarray, parent: int) -> float:
    """Return the SSE of the union of clusters a and b, within a parent's subspace."""
    centres, sizes, _, sse = clusters
    weight = sizes[a] * sizes[b] / (sizes[a] + sizes[b])
    rise = weight * _projected(centres, a, centres, b, bases[parent])
    return sse[a, parent] + sse[b, parent] + rise


@inline
def _main_parent(from_parent: np.ndarray, a: int, b: int) -> int:
    """Return the parent that supplies most of the samples of clusters a and b."""
    main = 0
    for parent in range(from_parent.shape[1]):
        supplied = from_parent[a, parent] + from_parent[b, parent]
        if supplied > from_parent[a, main] + from_parent[b, main]:
            main = parent
    return main


@inline
def _absorb(clusters: _Summary, a: int, b: int, bases: np.ndarray) -> None:
    """Make cluster a the union of a and b."""
    centres, sizes, from_parent, sse = clusters
    for parent in range(len(bases)):
        from_parent[a, parent] += from_parent[b, parent]
        sse[a, parent] = _union_sse(clusters, a, b, bases, parent)
    sizes[a] += sizes[b]
    for t in range(centres.shape[1]):
        centres[a, t] += (centres[b, t] - centres[a, t]) * (sizes[b] / sizes[a])


@kernel
def _merge(clusters: _Summary, bases: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the cluster that each ends in, and the number of merges refused.

    `limits` (parents) has the largest MSE allowed within each parent's subspace."""
    centres, sizes = clusters.centres, clusters.sizes
    count = len(centres)
    untried = empty((count, count), np.float64)  # squared distances of pairs a < b; else infinite
    floors = zeros(count, np.float64)  # at most the least of each row of `untried`
    merged_into = empty(count, np.int64)
    for a in range(count):
        merged_into[a] = a
        for b in range(count):
            untried[a, b] = squared_distance(centres, a, centres, b) if b > a else np.inf
    remaining = count
    refused = 0
    while remaining > len(bases):
        a, b = least_entry(untried, floors)
        if untried[a, b] == np.inf:
            break
        main = _main_parent(clusters.from_parent, a, b)
        if _union_sse(clusters, a, b, bases, main) > (sizes[a] + sizes[b]) * limits[main]:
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
                floors[low] = min(floors[low], untried[low, high])
    return merged_into, refused


def merge_guarded(
    X: np.ndarray, members: np.ndarray, parents: np.ndarray, bases: np.ndarray
) -> tuple[np.ndarray, int]:
    """Stage 5: return the members with their clusters merged, and the number of merges refused.

    The clusters with the closest means merge, unless the union's MSE would exceed that of its
    main parent, in that parent's subspace."""
    whole = _summarise(X, parents, parents, bases)
    limits = whole.sse.diagonal() / whole.sizes * _MSE_SLACK
    merged = np.empty_like(members)
    refused = 0
    for member, labels in enumerate(members):
        merged_into, count = _merge(_summarise(X, labels, parents, bases), bases, limits)
        merged[member] = np.unique(merged_into, return_inverse=True)[1][labels]
        refused += count
    return merged, refused


def _count_clusters(members: np.ndarray) -> int:
    """Return the number of clusters in all the members together."""
    return int(members.max(axis=1).sum()) + len(members)


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    check_levels(problem, k, parameters)
    check_orclus(problem, k, parameters)


@register(
    "hk-ensemble",
    "ORCLUS, then divisive H-K, splitting by size and guarded merging, in an ensemble",
    source="Paithankar and Tidke",
    batched=True,
    only_if={"members": ("consensus", [True]), "max_size": ("last_stage", [4, 5])},
    precondition=_check,
)
def hk_ensemble(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    subspace_dim: SubspaceDim = "auto",
    starts: Repeats = STARTS,
    members: Repeats = 5,
    max_size: Count | None = None,
    last_stage: Annotated[int, Field(ge=3, le=5)] = 5,
    consensus: bool = True,
    refine: bool = True,
) -> Trials:
    search = Search(problem, k)
    X = search.X
    largest = max_size or max(2, ceil(problem.n / (_PIECES_PER_CLUSTER * k)))

    def trial(rng: np.random.Generator) -> Fit:
        parents, passes = search.run(subspace_dim, starts, stream_from(rng))
        levels = draw_levels(rng, k, members if consensus else 1)
        divided, made = divide_parents(X, parents.labels, levels)
        passes += made
        stages = {2: parents.labels, 3: divided}
        merged = split = divided
        refused = 0
        if last_stage >= 4:
            results = [split_large(X, member, largest) for member in divided]
            stages[4] = merged = split = np.array([labels for labels, _ in results])
            passes += sum(made for _, made in results)
        if last_stage == 5:
            merged, refused = merge_guarded(X, split, parents.labels, parents.bases)
            stages[5] = merged
        labels = combine(X, merged, k) if consensus else merged[0]
        final = fit_subspaces(X, labels, parents.bases.shape[1], search.covariance, refine)

        fit = search.as_fit(final, passes + final.passes)
        work = {
            "splits": _count_clusters(split) - _count_clusters(divided),
            "merges": _count_clusters(split) - _count_clusters(merged),
            "merges_refused": refused,
        }
        return replace(
            fit,
            iterations=parents.passes,
            converged=parents.converged and final.converged,
            details={**fit.details, **work},
            model=lambda: {**fit.model(), "stage_labels": stages},
        )

    return Trials.of([trial(np.random.default_rng(seed)) for seed in track(seeds)])
