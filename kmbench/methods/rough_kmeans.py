"""Rough k-means: a sample that is near several centres lies in the boundary of each.

A cluster's upper approximation is the samples near its centre, and its lower approximation those
of them that are near no other."""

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
from kmbench.engine.distance_tables import ROWS_AT_ONCE, four_distances
from kmbench.engine.jit import inline, kernel
from kmbench.engine.lloyd import assign_to_nearest
from kmbench.engine.numba_internals import empty, trailing_zeros, zeros
from kmbench.engine.progress import checkpoint, track
from kmbench.engine.rows import ROW_WORK, add_row, squared_distance
from kmbench.engine.seeds import scramble
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, lanes_not_less, least_lane, load, minimum, store
from kmbench.methods.common.limits import require_memory
from kmbench.methods.kmeans import kmeans
from kmbench.methods.registry import register
from kmbench.validation import Count

_BITS = 64  # clusters in a word of `upper`
_LARGEST = np.finfo(float).max
_MAX_TASKS = 64  # each keeps a record of every centre's closest sample, or sums of its own
_SAMPLES_PER_SUM = 64  # in a task, for each cluster, so that joining the sums costs little
_TABLES = 1 / 3  # of n x k numbers, which is what an estimator's tables of booleans come to


class _Rule(NamedTuple):
    peters: bool  # the variant; otherwise Lingras and West's
    w: float  # the weight of the lower approximation in a centre
    # A centre is near if its distance is at most ratio * the least + margin.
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
    """Do `_approximate` for samples start to stop, and fill row start / step of closest."""
    k = len(centres)
    squared, least = empty(k + DOUBLES, np.float64), empty(k + DOUBLES, np.float64)
    for j in range(k + DOUBLES):
        least[j] = np.inf
    for i in range(start, stop):
        for j in range(0, k, ROWS_AT_ONCE):
            store(squared, j, four_distances(X, i, centres, j))
        store(squared, k, broadcast(np.inf))
        lowest = broadcast(np.inf)
        for j in range(0, k, DOUBLES):
            values = load(squared, j)
            lowest = minimum(values, lowest)
            closer = ~lanes_not_less(values, load(least, j)) & (1 << DOUBLES) - 1
            while closer:
                centre = j + trailing_zeros(closer)
                closer &= closer - 1  # clears the lowest bit
                closest[start // step, centre], least[centre] = i, squared[centre]
        nearest = least_lane(lowest)
        reach = rule.ratio * np.sqrt(nearest) + rule.margin
        # The square of a root can fall short, and an infinite one would take in the padding.
        limit = broadcast(min(max(reach * reach, nearest), _LARGEST))
        for word in range(upper.shape[1]):
            upper[i, word] = 0
        for j in range(0, k, DOUBLES):
            upper[i, j // _BITS] |= lanes_not_less(limit, load(squared, j)) << j % _BITS


@kernel(allocates=False)
def _closest_free(
    X: np.ndarray, centres: np.ndarray, j: int, rows: Any, taken: np.ndarray
) -> tuple[int, float]:
    """Return which of these rows that is not taken is closest to centre j, and how close."""
    closest, least = 0, np.inf
    for i in rows:
        squared = squared_distance(X, i, centres, j)
        if squared < least and not taken[i]:
            closest, least = i, squared
    checkpoint(len(rows) * (X.shape[1] + ROW_WORK))
    return closest, least


@kernel
def _give_each_centre_a_sample(
    X: np.ndarray, centres: np.ndarray, candidates: np.ndarray, upper: np.ndarray
) -> None:
    """Apply Peters' rule to `upper`. Each centre's closest sample is in its column of candidates.

    The closest remaining pair of sample and centre belongs together alone, k times over."""
    k = len(centres)
    taken = zeros(len(X), np.bool_)
    closest, least = empty(k, np.int64), empty(k, np.float64)  # of the samples not yet taken
    for j in range(k):
        closest[j], least[j] = _closest_free(X, centres, j, candidates[:, j], taken)
    for _ in range(k):
        centre = argmin(least)
        sample = closest[centre]
        taken[sample] = True
        least[centre] = np.inf
        for word in range(upper.shape[1]):
            upper[sample, word] = 1 << centre % _BITS if word == centre // _BITS else 0
        for j in range(k):
            if closest[j] == sample and least[j] < np.inf:
                closest[j], least[j] = _closest_free(X, centres, j, range(len(X)), taken)


@kernel
def _approximate(X: np.ndarray, centres: np.ndarray, rule: _Rule) -> np.ndarray:
    """Return `upper` (n x words), with a bit for each of the centres (k x d) near each sample."""
    n, k = len(X), len(centres)
    upper = empty((n, (k + _BITS - 1) // _BITS), np.int64)
    work = k * (X.shape[1] + ROW_WORK)
    step = max(task_size(work), n // _MAX_TASKS)
    closest = empty(((n + step - 1) // step, k), np.int64)
    parallel_sum(_approximate_rows, (X, centres, rule, upper, closest, step), n, step, work)
    if rule.peters:
        _give_each_centre_a_sample(X, centres, closest, upper)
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
    """Add samples start to stop to entry start / step of the sums, sizes and hashes.

    Return how many lie in a boundary."""
    own_sums, own_sizes = sums[start // step], sizes[start // step]
    k = len(own_sizes) // 2
    boundary, hashed = 0, np.uint64(start + 1)
    for i in range(start, stop):
        count = 0  # of its clusters, or 2 for each word that has several
        for bits in upper[i]:
            count += (bits != 0) + (bits & bits - 1 != 0)
            hashed = scramble(hashed + np.uint64(bits))
        boundary += count > 1
        for word, bits in enumerate(upper[i]):
            while bits:
                row = word * _BITS + trailing_zeros(bits) + (k if count > 1 else 0)
                bits &= bits - 1
                add_row(own_sums, row, X, i, 1.0, 0, X.shape[1])
                own_sizes[row] += 1
    hashes[start // step] = hashed
    return boundary


@kernel
def _move_centres(
    X: np.ndarray, upper: np.ndarray, rule: _Rule, centres: np.ndarray
) -> tuple[int, np.uint64]:
    """Move the centres (k x d) to where `upper` puts them in X.

    A centre mixes the mean of its lower approximation with that of an outer set: the upper
    approximation for Peters, and the boundary alone for Lingras and West. An empty cluster stays
    put. Return the size of the boundary, and a hash of `upper`."""
    k, d = centres.shape
    work = d + ROW_WORK * upper.shape[1]
    step = max(task_size(work), len(X) // _MAX_TASKS, _SAMPLES_PER_SUM * k)
    tasks = (len(X) + step - 1) // step
    # Rows 0 to k are of the lower approximations, and the next k of the boundaries.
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


def _passes(
    X: np.ndarray, centres: np.ndarray, rule: _Rule
) -> Iterator[tuple[np.ndarray, int, int]]:
    """Move the centres pass after pass, and yield `upper`, the boundary's size and a hash."""
    while True:
        upper = _approximate(X, centres, rule)
        yield upper, *_move_centres(X, upper, rule, centres)


def _trial(problem: Problem, k: int, start: Fit, rule: _Rule, max_iter: int) -> Fit:
    """Return the fit that follows from a k-means result. It ends when a state comes again."""
    X = problem.coords
    centres, _ = means(X, start.labels, k)
    states: list[int] = []
    for last in track(islice(_passes(X, centres, rule), max_iter), max_iter):
        states.append(last[2])
        if states[-1] in states[:-1]:
            break
    passes = len(states)
    upper, boundary, _ = last

    def model() -> dict[str, Any]:
        lifted = centres
        if problem.reduced:  # the passes again, to follow the centres in all the features
            lifted, _ = means(problem.unreduced, start.labels, k)
            for each, _, _ in islice(_passes(X, means(X, start.labels, k)[0], rule), passes):
                _move_centres(problem.unreduced, each, rule, lifted)
        near = np.unpackbits(upper.view(np.uint8), axis=1, count=k, bitorder="little").view(bool)
        return {
            "upper": near,
            "lower": near & (near.sum(axis=1, keepdims=True) == 1),
            "cluster_centers": problem.scaling.inverse_transform(lifted),
        }

    return Fit(
        assign_to_nearest(X, centres),
        iterations=passes,
        total_iterations=passes + (start.iterations or 0),
        distances=(passes + 1) * problem.n * k + (start.distances or 0),
        converged=passes > 1 and states[-1] == states[-2],
        details={"boundary": boundary / problem.n},
        model=model,
    )


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_memory(problem.n, ceil(_TABLES * k), f"rough-kmeans with k = {k}")


@register(
    "rough-kmeans",
    "Centres from sure members and, with less weight, boundary members",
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
