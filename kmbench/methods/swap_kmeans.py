"""Swap k-means: a local search that relocates centres while the SSE decreases.

A swap removes one centre and reinserts it in a target cluster, which it then splits."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.trials import Trials
from kmbench.engine.assignment import Workspace, assign_without_bounds, new_workspace
from kmbench.engine.clusters import sse_about
from kmbench.engine.hartigan import hartigan
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import (
    MAX_ITER,
    LloydState,
    Outcome,
    copy_state,
    lloyd,
    new_state,
    relocate,
    restart,
)
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import STEPS, set_gauge, use_gauge
from kmbench.engine.rows import TIE_FACTOR, squared_distance
from kmbench.engine.seeds import random_index, uniform
from kmbench.engine.starts import forgy
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.registry import register

_SWAPS_PER_EFFORT = 20
_CENTRES_PER_GUIDED_SWAP = 5  # the first guided round moves k / 5 centres
_MIN_GUIDED_GAIN = 1e-4  # a round fails if it lowers the SSE by a smaller fraction
# A moved centre starts at this fraction of the way from the target's centre to a member.
_INSERTION_OFFSET = 0.01
# A descent stops when an iteration gains less than _STALL_FRACTION of the SSE or, while the SSE is
# above its threshold, less than _CATCH_UP_FRACTION of the excess.
_STALL_FRACTION = 1e-3
_CATCH_UP_FRACTION = 0.1
# After this many random swaps per centre, the search may accept a worse solution. The allowed
# relative increase in SSE is exponentially distributed, with mean _UPHILL_SCALE / k.
_DOWNHILL_SWAPS_PER_CENTRE = 10
_UPHILL_SCALE = 0.02
# Refinement lowers the SSE by a fraction of about this / n, so a swap that is further above its
# threshold is rejected without refinement.
_REFINEMENT_MARGIN = 2.0


@kernel
def _descend(
    X: np.ndarray,
    run: LloydState,
    workspace: Workspace,
    threshold: float,
    arrays: TrialArrays,
    trial: int,
) -> float:
    """Run Lloyd's algorithm until it stalls or is unlikely to reach `threshold`. Return the SSE."""
    sse = np.inf
    for _ in range(MAX_ITER):
        outcome = lloyd(X, run, workspace, None, 2, 0.0)
        count_discarded_run(arrays, trial, outcome)
        sse = sse_about(X, run.labels, run.centres)
        gain = run.between_ss[1] - run.between_ss[0]  # the gain of the second iteration
        needed = (
            _CATCH_UP_FRACTION * (sse - threshold) if sse > threshold else _STALL_FRACTION * sse
        )
        if outcome.converged or gain < needed:
            break
    return sse


@kernel
def _refine(
    X: np.ndarray, run: LloydState, workspace: Workspace, arrays: TrialArrays, trial: int
) -> Outcome:
    """Finish a run with Lloyd's algorithm and then Hartigan's method, whose outcome is returned."""
    count_discarded_run(arrays, trial, lloyd(X, run, workspace, None, MAX_ITER, 0.0))
    return hartigan(X, run, workspace, MAX_ITER)


@kernel
def _score_centres(
    X: np.ndarray,
    run: LloydState,
    workspace: Workspace,
    removal_costs: np.ndarray,
    cluster_sse: np.ndarray,
) -> int:
    """Estimate the cost of removing each centre (k) and the SSE of each cluster (k).

    The estimates use newly computed distance bounds. Return the number of distances evaluated."""
    labels, bounds = assign_without_bounds(X, run.centres, workspace)
    for j in range(len(run.centres)):
        removal_costs[j] = 0.0
        cluster_sse[j] = 0.0
    for i in range(len(X)):
        nearest = np.sqrt(squared_distance(X, i, run.centres, np.int64(labels[i])))
        second = np.float64(bounds.lower.flat[i])
        second += bounds.upper[i] - nearest  # the two bounds are about equally loose
        removal_costs[labels[i]] += second * second - nearest * nearest
        cluster_sse[labels[i]] += nearest * nearest
    return len(X) * len(run.centres)


@kernel
def _move_into(
    X: np.ndarray, run: LloydState, centre: int, target: int, stream: np.ndarray
) -> None:
    """Place a centre next to the target cluster's centre, offset towards a random member.

    This splits the cluster roughly in half. In high dimensions, a centre placed on the member
    itself would attract no other sample."""
    i = random_index(stream, len(X))
    while run.labels[i] != target:
        i = random_index(stream, len(X))
    position = empty((1, X.shape[1]), np.float64)
    for t in range(X.shape[1]):
        position[0, t] = run.centres[target, t] + _INSERTION_OFFSET * (
            X[i, t] - run.centres[target, t]
        )
    relocate(X, run, centre, position, 0)


@kernel
def _guided_swaps(
    X: np.ndarray,
    run: LloydState,
    removal_costs: np.ndarray,
    cluster_sse: np.ndarray,
    count: int,
    stream: np.ndarray,
) -> None:
    """Move up to `count` centres of lowest removal cost into the clusters of largest SSE."""
    k = len(run.centres)
    must_stay = zeros(k, np.bool_)
    cannot_be_target = zeros(k, np.bool_)
    for _ in range(count):
        centre = target = neighbour = -1
        for j in range(k):
            if not must_stay[j] and (centre < 0 or removal_costs[j] < removal_costs[centre]):
                centre = j
        if centre < 0:
            return
        min_distance = np.inf
        for j in range(k):
            if j == centre:
                continue
            squared = squared_distance(run.centres, j, run.centres, centre)
            if squared < min_distance:
                neighbour = j
                min_distance = squared
            if not cannot_be_target[j] and (target < 0 or cluster_sse[j] > cluster_sse[target]):
                target = j
        if target < 0:
            return
        # The removal cost is low because the neighbour takes over the samples, so the neighbour
        # must stay.
        must_stay[centre] = must_stay[neighbour] = must_stay[target] = True
        cannot_be_target[centre] = cannot_be_target[target] = True
        _move_into(X, run, centre, target, stream)


@kernel
def _run_trials(X: np.ndarray, k: int, swaps: int, arrays: TrialArrays) -> None:
    """Run the trials on X (n x d): guided swaps, followed by `swaps` random swaps."""
    current, attempt = new_state(X, k, None), new_state(X, k, None)
    workspace = new_workspace(X, k)
    removal_costs, cluster_sse = empty(k, np.float64), empty(k, np.float64)
    for trial in range(len(arrays.streams)):
        stream = arrays.streams[trial]
        set_gauge(STEPS, trial / len(arrays.streams))
        restart(current)
        forgy(X, stream, current.centres)
        sse = _descend(X, current, workspace, -np.inf, arrays, trial)

        # Guided rounds. After a failed round, half as many centres are moved.
        count = (k + _CENTRES_PER_GUIDED_SWAP - 1) // _CENTRES_PER_GUIDED_SWAP
        improved = True
        while count > 0 and k > 1:
            if improved:
                arrays.distances[trial] += _score_centres(
                    X, current, workspace, removal_costs, cluster_sse
                )
            copy_state(current, attempt)
            _guided_swaps(X, attempt, removal_costs, cluster_sse, count, stream)
            new_sse = _descend(X, attempt, workspace, sse, arrays, trial)
            improved = new_sse < sse * (1 - _MIN_GUIDED_GAIN)
            if improved:
                current, attempt = attempt, current
                sse = new_sse
            else:
                count //= 2
        sse = record(arrays, trial, X, current, _refine(X, current, workspace, arrays, trial))
        if k == 1:
            continue

        # Random swaps. The trial's result is the best solution seen.
        best_sse = sse
        for swap in range(swaps):
            set_gauge(STEPS, (trial + swap / swaps) / len(arrays.streams))
            copy_state(current, attempt)
            target = attempt.labels[random_index(stream, len(X))]
            centre = (target + 1 + random_index(stream, k - 1)) % k
            _move_into(X, attempt, centre, target, stream)
            # A long search may accept a slightly worse solution, to escape a local minimum.
            uphill = -_UPHILL_SCALE / k * np.log(1 - uniform(stream))
            threshold = sse * (1 + uphill) if swap >= _DOWNHILL_SWAPS_PER_CENTRE * k else sse
            new_sse = _descend(X, attempt, workspace, threshold, arrays, trial)
            if new_sse > threshold * (1 + _REFINEMENT_MARGIN / len(X)):
                continue
            outcome = _refine(X, attempt, workspace, arrays, trial)
            new_sse = sse_about(X, attempt.labels, attempt.centres)
            if new_sse < best_sse * TIE_FACTOR:
                best_sse = record(arrays, trial, X, attempt, outcome)
            else:
                count_discarded_run(arrays, trial, outcome)
            if new_sse < threshold * TIE_FACTOR:
                current, attempt = attempt, current
                sse = new_sse


@register(
    "swap-kmeans",
    "Local search for the lowest SSE by relocating centres; a higher effort searches for longer",
    source="after Fränti 2018 and Fritzke 2020",
    batched=True,
    compiled=True,
)
def swap_kmeans(
    problem: Problem, k: int, seeds: np.ndarray, effort: Annotated[float, Field(ge=0, le=1e6)] = 1
) -> Trials:
    arrays = new_trial_arrays(seeds, problem.n)
    with use_gauge(STEPS):
        _run_trials(problem.coords, k, round(effort * _SWAPS_PER_EFFORT), arrays)
    return as_trials(problem, arrays)
