"""X-means: split clusters in two while an information criterion improves."""

from typing import Literal, NamedTuple

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.seeding import Parameters
from kmbench.core.trials import Trials
from kmbench.engine.assignment import new_workspace
from kmbench.engine.clusters import rows_by_cluster, sse_about, sse_of_each
from kmbench.engine.jit import kernel
from kmbench.engine.kdtree import Tree
from kmbench.engine.lloyd import (
    MAX_ITER,
    LloydState,
    Outcome,
    lloyd,
    lloyd_from,
    new_state,
    restart,
)
from kmbench.engine.numba_internals import copy_into, empty, zeros
from kmbench.engine.plusplus import kmeans_plusplus
from kmbench.engine.rows import TIE_FACTOR, copy_row, take_rows
from kmbench.engine.seeds import fill_normal
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.errors import InputError
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.parameters import Assignment, Repeats, tree_for
from kmbench.methods.registry import register
from kmbench.validation import Count

_DEFAULT_K_MIN = 2
_DEFAULT_K_MAX = 20
# A single sample has no variance, so splitting it off would always seem to be an improvement.
_MIN_CHILD_SIZE = 2
# A fraction of the data's variance, so that equal rows have a finite likelihood.
_VARIANCE_FLOOR = 1e-12


class Criterion(NamedTuple):
    """The settings of the information criterion."""

    d: int  # the number of original features, even if the data has been reduced
    aic: bool  # otherwise BIC
    min_variance: float


class _Settings(NamedTuple):
    """The settings of the search for k."""

    k_min: int
    k_max: int
    # Grow to k_max, making the best split even in a round in which no split is eligible.
    force: bool
    split_trials: int
    criterion: Criterion


class _SearchStatistics(NamedTuple):
    """Statistics of each trial's search. Each array has one entry per trial."""

    score: np.ndarray  # of the model that is returned
    rounds: np.ndarray
    forced: np.ndarray  # the number of forced splits
    k_reached: np.ndarray


@kernel(allocates=False)
def information_criterion(sizes: np.ndarray, sse: float, criterion: Criterion) -> float:
    """Return the BIC or AIC of spherical Gaussians with these sizes (k) and a shared variance.

    Larger values are better."""
    d = criterion.d
    k = len(sizes)
    n = 0
    likelihood = 0.0
    for size in sizes:
        n += size
        likelihood += size * np.log(size)
    if n <= k:
        return -np.inf
    variance = max(sse / (d * (n - k)), criterion.min_variance)
    likelihood -= n * np.log(n) + n * d / 2 * np.log(2 * np.pi * variance) + d * (n - k) / 2
    return likelihood - k * (d + 1) * (1.0 if criterion.aic else np.log(n) / 2)


@kernel(allocates=False)
def _place_children(
    centre: np.ndarray, radius: float, stream: np.ndarray, children: np.ndarray
) -> None:
    """Fill `children` (2 x d) with opposite points about `centre` (d), in a random direction."""
    fill_normal(stream, children[0], children[1])
    squared_length = 0.0
    for t in range(len(centre)):
        squared_length += children[0, t] * children[0, t]
    scale = radius / np.sqrt(squared_length)
    for t in range(len(centre)):
        step = children[0, t] * scale
        children[0, t] = centre[t] + step
        children[1, t] = centre[t] - step


@kernel(allocates=False)
def _best_split(gains: np.ndarray, smaller_half: np.ndarray, force: bool) -> int:
    """Return the cluster whose eligible split has the largest gain, or -1 if there is none.

    Both arrays have k entries. If `force`, every split into two non-empty halves is
    eligible."""
    best = -1
    for j in range(len(gains)):
        if force:
            eligible = smaller_half[j] > 0
        else:
            eligible = smaller_half[j] >= _MIN_CHILD_SIZE and gains[j] > 0
        if eligible and (best < 0 or gains[j] > gains[best]):
            best = j
    return best


@kernel
def _split_round(
    X: np.ndarray, full_run: LloydState, settings: _Settings, arrays: TrialArrays, trial: int
) -> tuple[np.ndarray, bool]:
    """Return the centres after one round of splits, and whether a split had to be forced."""
    k, d = full_run.centres.shape
    children = empty((2 * k, d), np.float64)
    gains = empty(k, np.float64)
    # The size of the smaller half of each split, or 0 if the cluster has no split.
    smaller_half = zeros(k, np.int64)
    rows = rows_by_cluster(full_run.labels, k)
    stop = 0
    for j in range(k):
        size = full_run.sizes[j]
        stop += size
        if size < (2 if settings.force else 2 * _MIN_CHILD_SIZE):
            continue
        points = take_rows(X, rows[stop - size : stop])
        run, workspace = new_state(points, 2, None), new_workspace(points, 2)
        parent_sse = sse_about(points, run.labels, full_run.centres[j : j + 1])
        parent_score = information_criterion(
            full_run.sizes[j : j + 1], parent_sse, settings.criterion
        )
        radius = np.sqrt(parent_sse / size)
        best_sse = np.inf
        for _ in range(settings.split_trials):
            restart(run)
            _place_children(full_run.centres[j], radius, arrays.streams[trial], run.centres)
            count_discarded_run(arrays, trial, lloyd(points, run, workspace, None, MAX_ITER, 0.0))
            sse = sse_about(points, run.labels, run.centres)
            if sse < best_sse * TIE_FACTOR:
                best_sse = sse
                smaller_half[j] = min(run.sizes[0], run.sizes[1])
                gains[j] = information_criterion(run.sizes, sse, settings.criterion) - parent_score
                copy_into(run.centres, children[2 * j : 2 * j + 2])

    centres = empty((2 * k, d), np.float64)
    copy_into(full_run.centres, centres[:k])
    count = k
    forced = False
    while count < settings.k_max and not forced:
        best = _best_split(gains, smaller_half, False)
        if best < 0 and settings.force and count == k:
            best = _best_split(gains, smaller_half, True)
            forced = True
        if best < 0:
            break
        copy_row(children, 2 * best, centres, best)
        copy_row(children, 2 * best + 1, centres, count)
        smaller_half[best] = 0
        count += 1
    return centres[:count], forced


@kernel
def _run_trials(
    X: np.ndarray,
    settings: _Settings,
    tree: Tree | None,
    arrays: TrialArrays,
    statistics: _SearchStatistics,
) -> None:
    """Run the trials on X (n x d), and record them in `arrays` and `statistics`."""
    best_labels = empty(len(X), np.int32)
    for trial in range(len(arrays.streams)):
        centres = empty((settings.k_min, X.shape[1]), np.float64)
        kmeans_plusplus(X, None, arrays.streams[trial], centres, 1)
        arrays.distances[trial] += (len(centres) - 1) * len(X)
        best_sse = 0.0
        while True:
            k = len(centres)
            full_run, outcome = lloyd_from(X, centres, tree)
            if k == 1:  # computing the mean does not count as an iteration
                outcome = Outcome(0, True, 0)
            sse = record(arrays, trial, X, full_run, outcome)
            score = information_criterion(full_run.sizes, sse, settings.criterion)
            if settings.force or k == settings.k_min or score > statistics.score[trial]:
                statistics.score[trial] = score
                best_sse = sse
                copy_into(full_run.labels, best_labels)
            statistics.k_reached[trial] = k
            if k == settings.k_max:
                break
            centres, forced = _split_round(X, full_run, settings, arrays, trial)
            statistics.rounds[trial] += 1
            statistics.forced[trial] += forced
            if len(centres) == k:
                break
        arrays.sse[trial] = best_sse
        copy_into(best_labels, arrays.labels[trial])


def _chooses_k(parameters: Parameters) -> bool:
    return parameters["k_min"] is not None or parameters["k_max"] is not None


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    k_min, k_max = parameters["k_min"], parameters["k_max"]
    if k_min and k_max and k_min > k_max:
        raise InputError(f"k_min = {k_min} exceeds k_max = {k_max}; lower k_min or raise k_max")
    problem.require_distinct(k_min or 1, "k_min")


@register(
    "xmeans",
    "Splits clusters while the BIC or AIC improves; estimates k if k_min or k_max is given",
    source="Pelleg and Moore 2000",
    batched=True,
    compiled=True,
    chooses_k=_chooses_k,
    precondition=_check,
)
def xmeans(
    problem: Problem,
    k: int,
    seeds: np.ndarray,
    k_min: Count | None = None,
    k_max: Count | None = None,
    criterion: Literal["bic", "aic"] = "bic",
    split_trials: Repeats = 3,
    assignment: Assignment = "bounds",
) -> Trials:
    X = problem.coords
    values = problem.n * problem.d
    fixed = k_min is None and k_max is None
    limit = k if fixed else k_max or max(_DEFAULT_K_MAX, k_min or 0)
    last = problem.count_distinct(limit)
    first = 1 if fixed else min(k_min or _DEFAULT_K_MIN, last)
    variance = sse_of_each(X, np.zeros((1, problem.n), np.int32))[0] / values
    scoring = Criterion(problem.d, criterion == "aic", _VARIANCE_FLOOR * variance)
    settings = _Settings(first, last, fixed, split_trials, scoring)
    arrays = new_trial_arrays(seeds, problem.n)
    statistics = _SearchStatistics(*np.zeros((4, len(seeds))))
    _run_trials(X, settings, tree_for(problem, assignment), arrays, statistics)
    if fixed:
        return as_trials(
            problem, arrays, {"rounds": statistics.rounds, "forced": statistics.forced}
        )

    def notes(trial: int) -> list[str]:
        if statistics.k_reached[trial] < limit:
            return []
        return [f"the search stopped at k_max = {limit}"]

    scores = statistics.score - values * np.log(problem.unit)
    # The score is infinite for constant data, or with one cluster per sample.
    scored = np.isfinite(scores)
    details = {"rounds": statistics.rounds, criterion: np.where(scored, scores, np.nan)}
    return as_trials(problem, arrays, details, notes, objective=np.where(scored, -scores, 0.0))
