"""Global k-means: add one centre at a time, trying candidates for where it should start."""

from typing import Any, Literal

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, best_trial
from kmbench.engine.arrays import count_unequal, kernel_input
from kmbench.engine.assignment import assign_within_bounds, new_workspace
from kmbench.engine.clusters import distances_to_own, means, sse_about, sum_clusters
from kmbench.engine.distance_tables import distances_to
from kmbench.engine.distinct import distinct_rows
from kmbench.engine.jit import inline, kernel
from kmbench.engine.kdtree import Tree
from kmbench.engine.lloyd import MAX_PASSES, Outcome, copy_state, lloyd, new_state, relocate
from kmbench.engine.numba_internals import copy_into, empty, zeros
from kmbench.engine.progress import STEPS, following, set_gauge, track
from kmbench.engine.rows import CLEARLY_LESS, ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum
from kmbench.engine.starts import is_among
from kmbench.engine.threads import pass_work, thread_map, threads_for
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.methods.common.assignment_option import Assignment, tree_for
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.limits import Tries, require_memory
from kmbench.methods.registry import register
from kmbench.numerics.pca import pca
from kmbench.numerics.scaling import FAR

_SAMPLED_CANDIDATES = 25  # Vardakas and Likas's choice
_LEAST_BUCKETS = 16  # by default the kd-tree has 2 k buckets, but no fewer than this
_CANDIDATES_PER_THREAD = 8  # with fewer, the threads share each run instead
_PARTS_PER_THREAD = 4  # of the candidates, since some take far longer than others
_BLOCK = 256  # samples that stay in the cache while each candidate visits them
_GAINS_AT_ONCE = 32  # the candidates of one task


@kernel
def _add_centre(
    X: np.ndarray,
    centres: np.ndarray,
    candidates: np.ndarray,
    tree: Tree | None,
    arrays: TrialArrays,
) -> tuple[int, int]:
    """Start the last of centres (k x d) at each row of candidates in turn, and keep the best run.

    Its centres replace `centres`, and it is recorded as trial 0. Return its candidate, and the
    distances that the runs share."""
    k = len(centres)
    shared, run, best = new_state(X, k), new_state(X, k), new_state(X, k)
    scratch = new_workspace(X, k)
    # The runs share their first assignment, made while the new centre is still far away.
    copy_into(centres, shared.centres)
    first_distances = assign_within_bounds(X, shared.centres, shared.labels, shared.bounds, scratch)
    arrays.distances[0] += first_distances
    sum_clusters(X, shared.labels, shared.sums, shared.sizes)
    copy_into(shared.labels, shared.summed)
    lowest = np.inf
    best_candidate, best_outcome = 0, Outcome(0, False, 0)
    for candidate in range(len(candidates)):
        set_gauge(STEPS, candidate / len(candidates))
        copy_state(shared, run)
        relocate(X, run, k - 1, candidates, candidate)
        arrays.distances[0] += len(X)
        outcome = lloyd(X, run, scratch, tree, MAX_PASSES)
        if count_unequal(run.labels, best.labels) > 0:  # most candidates only find the best again
            sse = sse_about(X, run.labels, run.centres)
            if sse < lowest * CLEARLY_LESS:
                lowest, best_candidate = sse, candidate
                best, run = run, best
                best_outcome, outcome = outcome, best_outcome
        count_discarded_run(arrays, 0, outcome)
    record(arrays, 0, X, best, best_outcome)
    copy_into(best.centres, centres)
    return best_candidate, first_distances


def _add_centre_on_threads(
    X: np.ndarray,
    centres: np.ndarray,
    candidates: np.ndarray,
    tree: Tree | None,
    arrays: TrialArrays,
) -> None:
    """Do `_add_centre`. Threads search parts of the candidates, and the best is then run again."""
    threads = threads_for(len(candidates) * pass_work(len(X), X.shape[1], len(centres)))
    if not 1 < threads <= len(candidates) / _CANDIDATES_PER_THREAD:
        with following(STEPS):
            _add_centre(X, centres, candidates, tree, arrays)
        return

    def search(part: np.ndarray) -> tuple[float, np.ndarray, int, int]:
        own = new_trial_arrays(np.zeros(1), len(X))
        best, first_distances = _add_centre(X, centres.copy(), part, tree, own)
        distances = own.distances[0] - first_distances
        return own.sse[0], part[best : best + 1], own.total_iterations[0], distances

    parts = np.array_split(candidates, min(threads * _PARTS_PER_THREAD, len(candidates) // 2))
    with thread_map(threads) as map_on_threads:
        sse, winners, passes, distances = zip(*map_on_threads(search, parts), strict=True)
    passes_before, distances_before = arrays.total_iterations[0], arrays.distances[0]
    _, first_distances = _add_centre(X, centres, winners[best_trial(np.array(sse))], tree, arrays)
    arrays.total_iterations[0] = passes_before + sum(passes)
    arrays.distances[0] = distances_before + first_distances + sum(distances)


@kernel
def _is_centre(candidates: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return whether each row of candidates equals a row of centres."""
    found = empty(len(candidates), np.bool_)
    for i in range(len(candidates)):
        found[i] = is_among(candidates, i, centres, len(centres))
    return found


@inline
def _add_gains(
    X: np.ndarray,
    to_own: np.ndarray,
    candidates: np.ndarray,
    gains: np.ndarray,
    first: int,
    end: int,
) -> None:
    for start in range(0, len(X), _BLOCK):
        for c in range(first, end):
            gain = 0.0
            for i in range(start, min(start + _BLOCK, len(X))):
                gain += max(to_own[i] - squared_distance(X, i, candidates, c), 0.0)
            gains[c] += gain


@kernel
def insertion_gains(X: np.ndarray, to_own: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the SSE that each row of candidates would save as a centre, before any centre moves.

    `to_own` (n) has each sample's squared distance to its present centre."""
    gains = zeros(len(candidates), np.float64)
    work = X.size + len(X) * ROW_WORK
    parallel_sum(_add_gains, (X, to_own, candidates, gains), len(candidates), _GAINS_AT_ONCE, work)
    return gains


def bucket_means(X: np.ndarray, count: int) -> np.ndarray:
    """Return the means of `count` buckets of X, or of fewer if no more can be cut.

    Each cut is of the bucket of largest SSE, across its first principal axis."""

    def sse_of(rows: np.ndarray) -> float:
        return float(rows.var(axis=0).sum()) * len(rows)

    buckets = [X]
    sse = [sse_of(X)]
    while len(buckets) < count and max(sse) > 0:
        widest = int(np.argmax(sse))
        rows = buckets[widest]
        beyond = pca(rows, 1).scores[:, 0] > 0
        with_first = beyond == beyond[0]
        if with_first.all():  # equal rows, whose mean was rounded
            sse[widest] = 0
            continue
        halves = [rows[with_first], rows[~with_first]]
        buckets[widest : widest + 1] = halves
        sse[widest : widest + 1] = map(sse_of, halves)
    return np.array([rows.mean(axis=0) for rows in buckets])


def draw_candidates(
    X: np.ndarray, to_own: np.ndarray, count: int, sequential: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `count` rows, drawn without replacement in proportion to `to_own` (D^2).

    If `sequential`, each row that is drawn lowers D^2 as a centre would."""
    drawn: list[int] = []
    while len(drawn) < count and to_own.any():
        eligible = np.flatnonzero(to_own)
        # The earliest of exponential clocks with these rates is such a draw.
        order = eligible[np.argsort(rng.standard_exponential(len(eligible)) / to_own[eligible])]
        if not sequential:
            return X[order[:count]]
        drawn.append(order[0])
        to_own = np.minimum(to_own, distances_to(X, X[order[:1]])[:, 0])
    return X[drawn]


def _without_repeats(rows: np.ndarray) -> np.ndarray:
    count, first_equal_row = distinct_rows(kernel_input(rows), len(rows))
    return rows if count == len(rows) else rows[first_equal_row == np.arange(len(rows))]


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    require_memory(problem.n, k, f"global k-means, which keeps every solution up to k = {k},")


_FAMILY: dict[str, Any] = {
    "deterministic": lambda parameters: parameters["candidates"] != "sampled",
    "only_if": {
        "n_candidates": ("candidates", ["kdtree", "sampled"]),
        "sampling": ("candidates", ["sampled"]),
    },
    "precondition": _check,
    "compiled": True,
}


@register(
    "global-kmeans++",
    "Global k-means from 25 candidates drawn by D^2 sampling",
    source="Vardakas and Likas 2024",
    defaults={"candidates": "sampled"},
    **_FAMILY,
)
@register(
    "fast-global-kmeans",
    "Global k-means from only the most promising candidate",
    source="Likas, Vlassis and Verbeek 2003",
    defaults={"fast": True},
    **_FAMILY,
)
@register(
    "global-kmeans",
    "Adds one centre at a time, trying every sample as its start",
    source="Likas, Vlassis and Verbeek 2003",
    **_FAMILY,
)
def global_kmeans(
    problem: Problem,
    k: int,
    rng: np.random.Generator,
    candidates: Literal["rows", "kdtree", "sampled"] = "rows",
    fast: bool = False,
    n_candidates: Tries | None = None,
    sampling: Literal["batch", "sequential"] = "batch",
    assignment: Assignment = "bounds",
) -> Fit:
    X = problem.coords
    tree = tree_for(problem, assignment)
    arrays = new_trial_arrays(np.zeros(1), problem.n)
    labels = arrays.labels[0]
    labels[:] = 0
    centres = np.full((k, X.shape[1]), FAR)
    centres[:1], _ = means(X, labels, 1)
    arrays.sse[0] = sse_about(X, labels, centres)
    solutions = [labels.copy()]
    sse = [arrays.sse[0]]
    if candidates == "kdtree":
        pool = bucket_means(X, n_candidates or max(2 * k, _LEAST_BUCKETS))
    elif candidates == "rows":
        pool = _without_repeats(X)
    for placed in track(range(1, k)):
        to_own = distances_to_own(X, labels, centres)
        if candidates == "sampled":
            count = n_candidates or _SAMPLED_CANDIDATES
            drawn = draw_candidates(X, to_own, count, sampling == "sequential", rng)
            pool = _without_repeats(drawn)
        starts = kernel_input(pool[~_is_centre(kernel_input(pool), centres[:placed])])
        if not len(starts):  # every bucket's mean is a centre already
            starts = kernel_input(X[[to_own.argmax()]])
        if fast:
            gains = insertion_gains(X, to_own, starts)
            arrays.distances[0] += len(starts) * problem.n
            starts = kernel_input(starts[[best_trial(-gains)]])
        _add_centre_on_threads(X, centres[: placed + 1], starts, tree, arrays)
        solutions.append(labels.copy())
        sse.append(arrays.sse[0])
    model = {"solutions": np.array(solutions), "inertias": problem.squared_units(np.array(sse))}
    return as_trials(problem, arrays, model=model, centres=centres).fits[0]
