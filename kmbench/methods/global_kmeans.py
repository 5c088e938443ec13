"""Global k-means: add one centre at a time, trying several initial positions for it."""

from functools import partial
from typing import Any, Literal

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Fit, best_trial
from kmbench.engine.arrays import count_unequal, kernel_input
from kmbench.engine.assignment import assign_within_bounds, new_workspace
from kmbench.engine.clusters import distances_to_own, means, sse_about, sum_clusters
from kmbench.engine.distance_tables import distances_to
from kmbench.engine.jit import kernel
from kmbench.engine.kdtree import Tree
from kmbench.engine.lloyd import MAX_ITER, Outcome, copy_state, lloyd, new_state, relocate
from kmbench.engine.numba_internals import copy_into, empty
from kmbench.engine.progress import STEPS, checkpoint, set_gauge, track, use_gauge
from kmbench.engine.rows import ROW_WORK, TIE_FACTOR, distinct_rows, squared_distance
from kmbench.engine.starts import is_among
from kmbench.engine.threads import iteration_work, thread_map, threads_for
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.parameters import Assignment, Tries, require_memory, tree_for
from kmbench.methods.registry import register
from kmbench.numerics.pca import pca
from kmbench.numerics.scaling import MAX_COORDINATE

_SAMPLED_CANDIDATES = 25  # the value that Vardakas and Likas use
_MIN_BUCKETS = 16  # by default the kd-tree has 2 k buckets, but no fewer than this
_MIN_CANDIDATES_PER_THREAD = 8  # with fewer, the threads work within each k-means run instead
_CHUNKS_PER_THREAD = 4  # balances the load, since some candidates take far longer than others


@kernel
def _add_centre(
    X: np.ndarray,
    centres: np.ndarray,
    candidates: np.ndarray,
    tree: Tree | None,
    arrays: TrialArrays,
) -> tuple[int, int]:
    """Run k-means with the last of the centres (k x d) at each candidate, and keep the best run.

    The best run's centres overwrite `centres`, and the run is recorded as trial 0. Return the index
    of its candidate, and the number of distances in the assignment that all runs share."""
    k = len(centres)
    shared, run, best = new_state(X, k, None), new_state(X, k, None), new_state(X, k, None)
    workspace = new_workspace(X, k)
    # The runs share their first assignment, made while the new centre is still far away.
    copy_into(centres, shared.centres)
    first_distances = assign_within_bounds(
        X, shared.centres, shared.labels, shared.bounds, workspace
    )
    arrays.distances[0] += first_distances
    sum_clusters(X, shared.weights, shared.labels, shared.sums, shared.sizes)
    copy_into(shared.labels, shared.summed)
    best_sse = np.inf
    best_candidate, best_outcome = 0, Outcome(0, False, 0)
    for candidate in range(len(candidates)):
        set_gauge(STEPS, candidate / len(candidates))
        copy_state(shared, run)
        relocate(X, run, k - 1, candidates, candidate)
        arrays.distances[0] += len(X)
        outcome = lloyd(X, run, workspace, tree, MAX_ITER, 0.0)
        # Most candidates reproduce the best partition, whose SSE is already known.
        if count_unequal(run.labels, best.labels) > 0:
            sse = sse_about(X, run.labels, run.centres)
            if sse < best_sse * TIE_FACTOR:
                best_sse, best_candidate = sse, candidate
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
    """Run `_add_centre`, dividing the candidates among threads if there are enough of them.

    The best candidate is then run again to record its result."""
    threads = threads_for(len(candidates) * iteration_work(len(X), X.shape[1], len(centres)))
    if not 1 < threads <= len(candidates) / _MIN_CANDIDATES_PER_THREAD:
        with use_gauge(STEPS):
            _add_centre(X, centres, candidates, tree, arrays)
        return

    def search(chunk: np.ndarray) -> tuple[float, np.ndarray, int, int]:
        chunk_arrays = new_trial_arrays(np.zeros(1), len(X))
        best, first_distances = _add_centre(X, centres.copy(), chunk, tree, chunk_arrays)
        distances = chunk_arrays.distances[0] - first_distances
        return (
            chunk_arrays.sse[0],
            chunk[best : best + 1],
            chunk_arrays.total_iterations[0],
            distances,
        )

    chunks = np.array_split(candidates, min(threads * _CHUNKS_PER_THREAD, len(candidates) // 2))
    with thread_map(threads) as map_on_threads:
        sse, winners, iterations, distances = zip(*map_on_threads(search, chunks), strict=True)
    iterations_before, distances_before = arrays.total_iterations[0], arrays.distances[0]
    _, first_distances = _add_centre(X, centres, winners[best_trial(np.array(sse))], tree, arrays)
    arrays.total_iterations[0] = iterations_before + sum(iterations)
    arrays.distances[0] = distances_before + first_distances + sum(distances)


@kernel
def _is_centre(candidates: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return whether each row of candidates equals a row of centres."""
    found = empty(len(candidates), np.bool_)
    for i in range(len(candidates)):
        found[i] = is_among(candidates, i, centres, len(centres))
    return found


@kernel
def _gains(X: np.ndarray, min_distances: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Compute `insertion_gains` on one thread."""
    gains = empty(len(candidates), np.float64)
    for candidate in range(len(candidates)):
        gain = 0.0
        for i in range(len(X)):
            gain += max(min_distances[i] - squared_distance(X, i, candidates, candidate), 0.0)
        gains[candidate] = gain
        checkpoint(X.size + len(X) * ROW_WORK)
    return gains


def insertion_gains(X: np.ndarray, min_distances: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return the decrease in SSE from adding each candidate as a centre, with the others fixed.

    `min_distances` (n) holds each sample's squared distance to its current centre."""
    threads = threads_for(iteration_work(len(X), X.shape[1], len(candidates)))
    chunks = np.array_split(candidates, threads)
    with thread_map(threads) as map_on_threads:
        return np.concatenate(list(map_on_threads(partial(_gains, X, min_distances), chunks)))


def bucket_means(X: np.ndarray, count: int) -> np.ndarray:
    """Return the means of `count` buckets of X, or of fewer if no bucket can be split further.

    Each step splits the bucket of largest SSE, perpendicular to its first principal axis."""

    def sse_of(rows: np.ndarray) -> float:
        return float(rows.var(axis=0).sum()) * len(rows)

    buckets = [X]
    sse = [sse_of(X)]
    while len(buckets) < count and max(sse) > 0:
        largest = int(np.argmax(sse))
        rows = buckets[largest]
        positive = pca(rows, 1).scores[:, 0] > 0
        in_first_half = positive == positive[0]
        if in_first_half.all():  # the rows are equal, and their SSE is rounding error
            sse[largest] = 0
            continue
        halves = [rows[in_first_half], rows[~in_first_half]]
        buckets[largest : largest + 1] = halves
        sse[largest : largest + 1] = map(sse_of, halves)
    return np.array([rows.mean(axis=0) for rows in buckets])


def draw_candidates(
    X: np.ndarray, min_distances: np.ndarray, count: int, sequential: bool, rng: np.random.Generator
) -> np.ndarray:
    """Return up to `count` rows of X, drawn without replacement by D^2 sampling.

    `min_distances` (n) holds D^2. If `sequential`, D^2 is updated after each draw, as if the row
    had become a centre."""
    drawn: list[int] = []
    while len(drawn) < count and min_distances.any():
        eligible = np.flatnonzero(min_distances)
        # Sorting exponential variates with these rates gives a weighted sample without replacement.
        order = eligible[
            np.argsort(rng.standard_exponential(len(eligible)) / min_distances[eligible])
        ]
        if not sequential:
            return X[order[:count]]
        drawn.append(order[0])
        min_distances = np.minimum(min_distances, distances_to(X, X[order[:1]])[:, 0])
    return X[drawn]


def _unique_rows(rows: np.ndarray) -> np.ndarray:
    """Return the first occurrence of each distinct row, in the original order."""
    count, first_equal_row = distinct_rows(kernel_input(rows), len(rows))
    return rows if count == len(rows) else rows[first_equal_row == np.arange(len(rows))]


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    # The labels of every solution from 1 to k clusters are kept.
    require_memory(problem.n, k, f"global k-means with k = {k}")


_SHARED_TRAITS: dict[str, Any] = {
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
    "Global k-means that tries 25 candidates for each centre, sampled as in k-means++",
    source="Vardakas and Likas 2024",
    defaults={"candidates": "sampled"},
    **_SHARED_TRAITS,
)
@register(
    "fast-global-kmeans",
    "Global k-means that tries only the sample with the largest guaranteed decrease in SSE",
    source="Likas, Vlassis and Verbeek 2003",
    defaults={"fast": True},
    **_SHARED_TRAITS,
)
@register(
    "global-kmeans",
    "Adds one centre at a time, trying every sample as its initial position",
    source="Likas, Vlassis and Verbeek 2003",
    **_SHARED_TRAITS,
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
    centres = np.full((k, X.shape[1]), MAX_COORDINATE)
    centres[:1], _ = means(X, labels, 1)
    arrays.sse[0] = sse_about(X, labels, centres)
    solutions = [labels.copy()]
    sse = [arrays.sse[0]]
    if candidates == "kdtree":
        pool = bucket_means(X, n_candidates or max(2 * k, _MIN_BUCKETS))
    elif candidates == "rows":
        pool = _unique_rows(X)
    for n_centres in track(range(1, k)):
        min_distances = distances_to_own(X, labels, centres)
        if candidates == "sampled":
            count = n_candidates or _SAMPLED_CANDIDATES
            drawn = draw_candidates(X, min_distances, count, sampling == "sequential", rng)
            pool = _unique_rows(drawn)
        starts = kernel_input(pool[~_is_centre(kernel_input(pool), centres[:n_centres])])
        if not len(starts):  # every bucket's mean is a centre already
            starts = kernel_input(X[[min_distances.argmax()]])
        if fast:
            gains = insertion_gains(X, min_distances, starts)
            arrays.distances[0] += len(starts) * problem.n
            starts = kernel_input(starts[[best_trial(-gains)]])
        _add_centre_on_threads(X, centres[: n_centres + 1], starts, tree, arrays)
        solutions.append(labels.copy())
        sse.append(arrays.sse[0])
    model = {"solutions": np.array(solutions), "inertias": problem.squared_units(np.array(sse))}
    return as_trials(problem, arrays, model=lambda trial: model, centres=centres).fits[0]
