"""Rough k-means: a sample that is near several centres lies in the boundary of each cluster.

A cluster's upper approximation contains the samples that are near its centre. Its lower
approximation contains those of them that are near no other centre. Throughout, `upper` (n x words)
is a bit set for each sample, with one bit for each upper approximation."""

from collections.abc import Iterator
from itertools import islice
from math import ceil
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.seeding import Init, Parameters
from kmbench.core.trials import Fit, Trials
from kmbench.engine.arrays import add_into, argmin, round_up
from kmbench.engine.clusters import means
from kmbench.engine.jit import inline, kernel
from kmbench.engine.lloyd import assign_to_nearest
from kmbench.engine.numba_internals import empty, trailing_zeros, zeros
from kmbench.engine.progress import checkpoint, track
from kmbench.engine.rows import ROW_WORK, add_row, squared_distance
from kmbench.engine.seeds import scramble
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES
from kmbench.methods.common.parameters import require_memory
from kmbench.methods.kmeans import kmeans
from kmbench.methods.registry import register
from kmbench.validation import Count

_BITS = 64  # the number of clusters in one word of `upper`
_MAX_TASKS = 64  # each task stores its own sums, or the closest sample to every centre
# A task has at least this many samples per cluster, so that combining the sums is fast.
_SAMPLES_PER_SUM = 64
_TABLES = 1 / 3  # an estimator's boolean arrays, as a fraction of one n x k float64 array


class _Rule(NamedTuple):
    """The parameters of the assignment and update steps."""

    peters: bool  # true for Peters' variant, false for Lingras and West's
    w: float  # the weight of the lower approximation in a centre
    # A centre is near if its distance is at most ratio * the smallest distance + margin.
    ratio: float
    margin: float


@kernel
def _approximate_rows(
    X: np.ndarray,
    centres: np.ndarray,
    rule: _Rule,
    upper: np.ndarray,
    closest: np.ndarray,
    step: int,
    start: int,
    stop: int,
) -> None:
    """Fill rows `start` to `stop` of `upper`.

    Also write the index of each centre's closest sample among them to closest[start // step]."""
    k = len(centres)
    squared, min_distances = empty(k, np.float64), empty(k, np.float64)
    for j in range(k):
        min_distances[j] = np.inf
    for i in range(start, stop):
        nearest = np.inf
        for j in range(k):
            squared[j] = distance = squared_distance(X, i, centres, j)
            nearest = distance if distance < nearest else nearest
            if distance < min_distances[j]:
                closest[start // step, j], min_distances[j] = i, distance
        radius = rule.ratio * np.sqrt(nearest) + rule.margin
        limit = max(radius * radius, nearest)  # squaring a square root can round down
        for word in range(upper.shape[1]):
            upper[i, word] = 0
        for j in range(k):
            if squared[j] <= limit:
                upper[i, j // _BITS] |= 1 << j % _BITS


@kernel(allocates=False)
def _closest_untaken(
    X: np.ndarray, centres: np.ndarray, j: int, rows: Any, taken: np.ndarray
) -> tuple[int, float]:
    """Return the closest sample to centre j among the untaken `rows`, and its squared distance."""
    closest, min_distance = 0, np.inf
    for i in rows:
        squared = squared_distance(X, i, centres, j)
        if squared < min_distance and not taken[i]:
            closest, min_distance = i, squared
    checkpoint(len(rows) * (X.shape[1] + ROW_WORK))
    return closest, min_distance


@kernel
def _apply_peters_rule(
    X: np.ndarray, centres: np.ndarray, candidates: np.ndarray, upper: np.ndarray
) -> None:
    """Apply Peters' rule to `upper`, so that no lower approximation is empty.

    The closest remaining pair of a sample and a centre is chosen k times, and the sample is
    assigned to that centre only. Column j of `candidates` includes the closest sample to centre
    j."""
    k = len(centres)
    taken = zeros(len(X), np.bool_)
    # Each centre's closest sample among those not yet taken, and its squared distance.
    closest, min_distances = empty(k, np.int64), empty(k, np.float64)
    for j in range(k):
        closest[j], min_distances[j] = _closest_untaken(X, centres, j, candidates[:, j], taken)
    for _ in range(k):
        centre = argmin(min_distances)
        sample = closest[centre]
        taken[sample] = True
        min_distances[centre] = np.inf
        for word in range(upper.shape[1]):
            upper[sample, word] = 1 << centre % _BITS if word == centre // _BITS else 0
        for j in range(k):
            if closest[j] == sample and min_distances[j] < np.inf:
                closest[j], min_distances[j] = _closest_untaken(X, centres, j, range(len(X)), taken)


@kernel
def _approximate(X: np.ndarray, centres: np.ndarray, rule: _Rule) -> np.ndarray:
    """Return the upper approximations (n x words) for the centres (k x d)."""
    n, k = len(X), len(centres)
    upper = empty((n, (k + _BITS - 1) // _BITS), np.int64)
    work = k * (X.shape[1] + ROW_WORK)
    step = max(task_size(work), n // _MAX_TASKS)
    closest = empty(((n + step - 1) // step, k), np.int64)
    parallel_sum(_approximate_rows, (X, centres, rule, upper, closest, step), n, step, work)
    if rule.peters:
        _apply_peters_rule(X, centres, closest, upper)
    return upper


@inline
def _sum_rows(
    X: np.ndarray,
    upper: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    hashes: np.ndarray,
    step: int,
    start: int,
    stop: int,
) -> int:
    """Add samples `start` to `stop` to entry start // step of `sums`, `sizes` and `hashes`.

    Return the number of those samples that lie in a boundary."""
    task_sums, task_sizes = sums[start // step], sizes[start // step]
    k = len(task_sizes) // 2
    boundary, hashed = 0, np.uint64(start + 1)
    for i in range(start, stop):
        count = 0  # exceeds 1 exactly when the sample is in several upper approximations
        for bits in upper[i]:
            count += (bits != 0) + (bits & bits - 1 != 0)
            hashed = scramble(hashed + np.uint64(bits))
        boundary += count > 1
        for word, bits in enumerate(upper[i]):
            while bits:
                row = word * _BITS + trailing_zeros(bits) + (k if count > 1 else 0)
                bits &= bits - 1
                add_row(task_sums, row, X, i, 1.0, 0, X.shape[1])
                task_sizes[row] += 1
    hashes[start // step] = hashed
    return boundary


@kernel
def _update_centres(
    X: np.ndarray, upper: np.ndarray, rule: _Rule, centres: np.ndarray
) -> tuple[int, np.uint64]:
    """Update the centres (k x d). Return the number of boundary samples and a hash of `upper`.

    A centre is a weighted average of the means of its lower approximation and of an outer set. The
    outer set is the upper approximation for Peters, and the boundary for Lingras and West. An empty
    cluster keeps its centre."""
    k, d = centres.shape
    work = d + ROW_WORK * upper.shape[1]
    step = max(task_size(work), len(X) // _MAX_TASKS, _SAMPLES_PER_SUM * k)
    tasks = (len(X) + step - 1) // step
    # The first k rows are for the lower approximations, and the next k for the boundaries.
    all_sums = zeros((tasks, 2 * k, round_up(d, DOUBLES)), np.float64)
    all_sizes, hashes = zeros((tasks, 2 * k), np.float64), empty(tasks, np.uint64)
    boundary = parallel_sum(
        _sum_rows, (X, upper, all_sums, all_sizes, hashes, step), len(X), step, work
    )
    sums, sizes = all_sums[0], all_sizes[0]
    for task in range(1, tasks):
        add_into(all_sums[task], sums)
        add_into(all_sizes[task], sizes)
        hashes[0] = scramble(hashes[0]) + hashes[task]
    for j in range(k):
        lower_size, outer_size = sizes[j], sizes[k + j] + rule.peters * sizes[j]
        w = 0.0 if lower_size == 0 else 1.0 if outer_size == 0 else rule.w
        for t in range(d if lower_size + outer_size else 0):
            lower = sums[j, t] / max(lower_size, 1.0)
            outer = (sums[k + j, t] + rule.peters * sums[j, t]) / max(outer_size, 1.0)
            centres[j, t] = w * lower + (1 - w) * outer
    return int(boundary), hashes[0]


def _iterate(
    X: np.ndarray, centres: np.ndarray, rule: _Rule
) -> Iterator[tuple[np.ndarray, int, int]]:
    """Update the centres in place. Yield `upper`, the boundary size and a hash for each update."""
    while True:
        upper = _approximate(X, centres, rule)
        yield upper, *_update_centres(X, upper, rule, centres)


def _trial(problem: Problem, k: int, start: Fit, rule: _Rule, max_iter: int) -> Fit:
    """Run rough k-means from a k-means fit, until an assignment repeats."""
    X = problem.coords
    centres, _ = means(X, start.labels, k)
    hashes: list[int] = []
    for last in track(islice(_iterate(X, centres, rule), max_iter), max_iter):
        hashes.append(last[2])
        if hashes[-1] in hashes[:-1]:
            break
    iterations = len(hashes)
    upper, boundary, _ = last

    def model() -> dict[str, Any]:
        full_centres = centres
        # Repeat the iterations to compute the centres in the original features.
        if problem.reduced:
            full_centres, _ = means(problem.unreduced, start.labels, k)
            for each, _, _ in islice(_iterate(X, means(X, start.labels, k)[0], rule), iterations):
                _update_centres(problem.unreduced, each, rule, full_centres)
        near = np.unpackbits(upper.view(np.uint8), axis=1, count=k, bitorder="little").view(bool)
        return {
            "upper": near,
            "lower": near & (near.sum(axis=1, keepdims=True) == 1),
            "cluster_centers": problem.scaling.inverse_transform(full_centres),
        }

    return Fit(
        assign_to_nearest(X, centres),
        iterations=iterations,
        total_iterations=iterations + (start.iterations or 0),
        distances=(iterations + 1) * problem.n * k + (start.distances or 0),
        converged=iterations > 1 and hashes[-1] == hashes[-2],
        details={"boundary": boundary / problem.n},
        model=model,
    )


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_memory(problem.n, ceil(_TABLES * k), f"rough-kmeans with k = {k}")


@register(
    "rough-kmeans",
    "Rough k-means, in which a sample near several centres belongs to the boundary of each cluster",
    source="Peters 2006; Lingras and West 2004",
    batched=True,
    deterministic=True,
    defaults={"init": "kmeans++"},
    only_if={"zeta": ("epsilon", [None])},
    precondition=_check,
)
def rough_kmeans(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    init: Init,
    variant: Literal["peters", "lingras-west"] = "peters",
    w: Annotated[float, Field(ge=0, le=1)] = 0.7,
    zeta: Annotated[float, Field(ge=1)] = 1.1,
    epsilon: Annotated[float, Field(ge=0)] | None = None,
    max_iter: Count = 100,
) -> Trials:
    if epsilon is None:
        rule = _Rule(variant == "peters", w, ratio=zeta, margin=0.0)
    else:
        rule = _Rule(variant == "peters", w, ratio=1.0, margin=epsilon / problem.unit)
    starts = kmeans(problem, k, seeds, init).fits.values()
    return Trials.of([_trial(problem, k, start, rule, max_iter) for start in track(starts)])
