"""X-means: split clusters in two for as long as an information criterion approves."""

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
    MAX_PASSES,
    LloydState,
    Outcome,
    lloyd,
    lloyd_from,
    new_state,
    restart,
)
from kmbench.engine.numba_internals import copy_into, empty, zeros
from kmbench.engine.plus_plus import plus_plus
from kmbench.engine.rows import CLEARLY_LESS, copy_row, take_rows
from kmbench.engine.seeds import fill_normal
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.errors import InputError
from kmbench.methods.common.assignment_option import Assignment, tree_for
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.common.limits import Repeats
from kmbench.methods.registry import register
from kmbench.validation import Count

_DEFAULT_K_MIN = 2
_DEFAULT_K_MAX = 20
_LEAST_IN_HALF = 2  # a lone sample has no variance, so splitting it off always seems to pay
_VARIANCE_FLOOR = 1e-12  # as a share of the data's, so that equal rows have a finite likelihood


class Criterion(NamedTuple):
    d: int  # of the original data, however few coordinates hold it
    aic: bool  # otherwise BIC
    least_variance: float


class _Rules(NamedTuple):
    k_min: int
    k_max: int
    force: bool  # grow to k_max, with the best split of a round in which none qualifies
    split_trials: int
    criterion: Criterion


class _Searches(NamedTuple):
    """How each trial's search went. Each array has an entry for each trial."""

    score: np.ndarray  # of the model that is returned
    rounds: np.ndarray
    forced: np.ndarray  # the number of forced splits
    k_reached: np.ndarray


@kernel(allocates=False)
def information(sizes: np.ndarray, sse: float, criterion: Criterion) -> float:
    """Return the BIC or AIC of spherical Gaussians of these sizes (k) that share one variance.

    Larger is better."""
    d = criterion.d
    k = len(sizes)
    n = 0
    likelihood = 0.0
    for size in sizes:
        n += size
        likelihood += size * np.log(size)
    if n <= k:
        return -np.inf
    variance = max(sse / (d * (n - k)), criterion.least_variance)
    likelihood -= n * np.log(n) + n * d / 2 * np.log(2 * np.pi * variance) + d * (n - k) / 2
    return likelihood - k * (d + 1) * (1.0 if criterion.aic else np.log(n) / 2)


@kernel(allocates=False)
def _straddle(centre: np.ndarray, radius: float, stream: np.ndarray, children: np.ndarray) -> None:
    """Fill children (2 x d) with opposite points about centre (d), in a random direction."""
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
def _best_split(gains: np.ndarray, smaller_half: np.ndarray, any_will_do: bool) -> int:
    """Return the cluster whose qualifying split gains most, or -1. Both arrays have k entries."""
    best = -1
    for j in range(len(gains)):
        if any_will_do:
            qualifies = smaller_half[j] > 0
        else:
            qualifies = smaller_half[j] >= _LEAST_IN_HALF and gains[j] > 0
        if qualifies and (best < 0 or gains[j] > gains[best]):
            best = j
    return best


@kernel
def _split_round(
    X: np.ndarray, whole: LloydState, rules: _Rules, arrays: TrialArrays, trial: int
) -> tuple[np.ndarray, bool]:
    """Return the centres after one round of splits, and whether a split had to be forced."""
    k, d = whole.centres.shape
    children = empty((2 * k, d), np.float64)
    gains = empty(k, np.float64)
    smaller_half = zeros(k, np.int64)  # its size; 0 where there is no split to make
    rows = rows_by_cluster(whole.labels, k)
    stop = 0
    for j in range(k):
        size = whole.sizes[j]
        stop += size
        if size < (2 if rules.force else 2 * _LEAST_IN_HALF):
            continue
        points = take_rows(X, rows[stop - size : stop])
        run, scratch = new_state(points, 2), new_workspace(points, 2)
        parent_sse = sse_about(points, run.labels, whole.centres[j : j + 1])
        parent_score = information(whole.sizes[j : j + 1], parent_sse, rules.criterion)
        radius = np.sqrt(parent_sse / size)
        lowest = np.inf
        for _ in range(rules.split_trials):
            restart(run)
            _straddle(whole.centres[j], radius, arrays.streams[trial], run.centres)
            count_discarded_run(arrays, trial, lloyd(points, run, scratch, None, MAX_PASSES))
            sse = sse_about(points, run.labels, run.centres)
            if sse < lowest * CLEARLY_LESS:
                lowest = sse
                smaller_half[j] = min(run.sizes[0], run.sizes[1])
                gains[j] = information(run.sizes, sse, rules.criterion) - parent_score
                copy_into(run.centres, children[2 * j : 2 * j + 2])

    centres = empty((2 * k, d), np.float64)
    copy_into(whole.centres, centres[:k])
    count = k
    forced = False
    while count < rules.k_max and not forced:
        best = _best_split(gains, smaller_half, False)
        if best < 0 and rules.force and count == k:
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
    X: np.ndarray, rules: _Rules, tree: Tree | None, arrays: TrialArrays, searches: _Searches
) -> None:
    """Fill the arrays and the searches with trials on X (n x d)."""
    best_labels = empty(len(X), np.int32)
    for trial in range(len(arrays.streams)):
        centres = empty((rules.k_min, X.shape[1]), np.float64)
        plus_plus(X, arrays.streams[trial], centres, 1)
        arrays.distances[trial] += (len(centres) - 1) * len(X)
        best_sse = 0.0
        while True:
            k = len(centres)
            whole, outcome = lloyd_from(X, centres, tree)
            if k == 1:  # taking the mean counts as no pass
                outcome = Outcome(0, True, 0)
            sse = record(arrays, trial, X, whole, outcome)
            score = information(whole.sizes, sse, rules.criterion)
            if rules.force or k == rules.k_min or score > searches.score[trial]:
                searches.score[trial] = score
                best_sse = sse
                copy_into(whole.labels, best_labels)
            searches.k_reached[trial] = k
            if k == rules.k_max:
                break
            centres, forced = _split_round(X, whole, rules, arrays, trial)
            searches.rounds[trial] += 1
            searches.forced[trial] += forced
            if len(centres) == k:
                break
        arrays.sse[trial] = best_sse
        copy_into(best_labels, arrays.labels[trial])


def _chooses_k(parameters: Parameters) -> bool:
    return parameters["k_min"] is not None or parameters["k_max"] is not None


def _check(problem: Problem, k: int, parameters: Parameters) -> None:
    k_min, k_max = parameters["k_min"], parameters["k_max"]
    if k_min and k_max and k_min > k_max:
        raise InputError(f"xmeans: k_min = {k_min} exceeds k_max = {k_max}")
    problem.require_distinct(k_min or 1, "k_min")


@register(
    "xmeans",
    "Splits clusters while BIC or AIC rises; chooses k if given k_min or k_max",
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
    rules = _Rules(first, last, fixed, split_trials, scoring)
    arrays = new_trial_arrays(seeds, problem.n)
    searches = _Searches(*np.zeros((4, len(seeds))))
    _run_trials(X, rules, tree_for(problem, assignment), arrays, searches)
    if fixed:
        return as_trials(problem, arrays, {"rounds": searches.rounds, "forced": searches.forced})

    def notes(trial: int) -> list[str]:
        at_limit = searches.k_reached[trial] == limit
        return [f"the search ended at k_max = {limit}, and might have gone on"] if at_limit else []

    scores = searches.score - values * np.log(problem.unit)
    scored = np.isfinite(scores)  # not so for constant data, or a cluster for each sample
    details = {"rounds": searches.rounds, criterion: np.where(scored, scores, np.nan)}
    return as_trials(problem, arrays, details, notes, objective=np.where(scored, -scores, 0.0))
