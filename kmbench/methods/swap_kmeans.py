"""Swap search: move the least useful centres to where they are needed, while the SSE falls."""

from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.problem import Problem
from kmbench.core.trials import Trials
from kmbench.engine.assignment import Workspace, assign_afresh, new_workspace
from kmbench.engine.clusters import sse_about
from kmbench.engine.hartigan import hartigan
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import (
    MAX_PASSES,
    LloydState,
    Outcome,
    copy_state,
    lloyd,
    new_state,
    relocate,
    restart,
)
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import STEPS, following, set_gauge
from kmbench.engine.rows import CLEARLY_LESS, squared_distance
from kmbench.engine.seeds import random_index, uniform
from kmbench.engine.starts import forgy
from kmbench.engine.trial_arrays import TrialArrays, count_discarded_run, new_trial_arrays, record
from kmbench.methods.common.kernel_trials import as_trials
from kmbench.methods.registry import register

_SWAPS_PER_EFFORT = 20
_CENTRES_PER_GUIDED_SWAP = 5  # the first guided round moves one centre in so many
_LEAST_GUIDED_GAIN = 1e-4  # a round that lowers the SSE by a smaller share has failed
_BESIDE = 0.01  # how far a moved centre starts from its host's, as a share of the way to a member
# A descent ends when a pass gains less than the first share of the SSE, or, if it is still
# behind, less than the second share of its lag.
_STALLED_SHARE = 1e-3
_CATCH_UP_SHARE = 0.1
# After this many random swaps for each centre, the search may go uphill: by a random share of the
# SSE, whose mean is _UPHILL_SCALE / k.
_DOWNHILL_SWAPS_PER_CENTRE = 10
_UPHILL_SCALE = 0.02
# Polishing can gain about this many samples' share of the SSE, so a swap further behind is lost.
_POLISH_REACH = 2.0


@kernel
def _descend(
    X: np.ndarray,
    run: LloydState,
    scratch: Workspace,
    to_beat: float,
    arrays: TrialArrays,
    trial: int,
) -> float:
    """Make Lloyd passes until they gain too little to matter or to catch up. Return the SSE."""
    sse = np.inf
    for _ in range(MAX_PASSES):
        outcome = lloyd(X, run, scratch, None, 2)
        count_discarded_run(arrays, trial, outcome)
        sse = sse_about(X, run.labels, run.centres)
        gain = run.between_ss[1] - run.between_ss[0]  # of the second pass
        needed = _CATCH_UP_SHARE * (sse - to_beat) if sse > to_beat else _STALLED_SHARE * sse
        if outcome.converged or gain < needed:
            break
    return sse


@kernel
def _polish(
    X: np.ndarray, run: LloydState, scratch: Workspace, arrays: TrialArrays, trial: int
) -> Outcome:
    """Finish a run with Lloyd's iteration, then Hartigan's method. Return the latter's outcome."""
    count_discarded_run(arrays, trial, lloyd(X, run, scratch, None, MAX_PASSES))
    return hartigan(X, run, scratch, MAX_PASSES)


@kernel
def _rate_centres(
    X: np.ndarray,
    run: LloydState,
    scratch: Workspace,
    removal_costs: np.ndarray,
    cluster_sse: np.ndarray,
) -> int:
    """Fill removal_costs (k) and cluster_sse (k), and return the distances evaluated.

    Both are estimates, from fresh bounds."""
    labels, bounds = assign_afresh(X, run.centres, scratch)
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
def _move_into(X: np.ndarray, run: LloydState, centre: int, host: int, stream: np.ndarray) -> None:
    """Put a centre just beside the host cluster's, towards a random member, to halve the cluster.

    On the member itself it would, in high dimension, win no other sample."""
    i = random_index(stream, len(X))
    while run.labels[i] != host:
        i = random_index(stream, len(X))
    place = empty((1, X.shape[1]), np.float64)
    for t in range(X.shape[1]):
        place[0, t] = run.centres[host, t] + _BESIDE * (X[i, t] - run.centres[host, t])
    relocate(X, run, centre, place, 0)


@kernel
def _guided_swaps(
    X: np.ndarray,
    run: LloydState,
    removal_costs: np.ndarray,
    cluster_sse: np.ndarray,
    count: int,
    stream: np.ndarray,
) -> None:
    """Move up to `count` of the centres cheapest to remove into the clusters of largest SSE."""
    k = len(run.centres)
    must_stay = zeros(k, np.bool_)
    cannot_host = zeros(k, np.bool_)
    for _ in range(count):
        centre = host = neighbour = -1
        for j in range(k):
            if not must_stay[j] and (centre < 0 or removal_costs[j] < removal_costs[centre]):
                centre = j
        if centre < 0:
            return
        least = np.inf
        for j in range(k):
            if j == centre:
                continue
            squared = squared_distance(run.centres, j, run.centres, centre)
            if squared < least:
                neighbour = j
                least = squared
            if not cannot_host[j] and (host < 0 or cluster_sse[j] > cluster_sse[host]):
                host = j
        if host < 0:
            return
        # A centre is cheap because its neighbour can take over, so the neighbour must stay.
        must_stay[centre] = must_stay[neighbour] = must_stay[host] = True
        cannot_host[centre] = cannot_host[host] = True
        _move_into(X, run, centre, host, stream)


@kernel
def _run_trials(X: np.ndarray, k: int, swaps: int, arrays: TrialArrays) -> None:
    """Fill the arrays with trials on X (n x d): guided swaps, then this many random ones."""
    current, attempt = new_state(X, k), new_state(X, k)
    scratch = new_workspace(X, k)
    removal_costs, cluster_sse = empty(k, np.float64), empty(k, np.float64)
    for trial in range(len(arrays.streams)):
        stream = arrays.streams[trial]
        set_gauge(STEPS, trial / len(arrays.streams))
        restart(current)
        forgy(X, stream, current.centres)
        sse = _descend(X, current, scratch, -np.inf, arrays, trial)

        # Guided rounds. After one that fails, half as many centres move.
        count = (k + _CENTRES_PER_GUIDED_SWAP - 1) // _CENTRES_PER_GUIDED_SWAP
        improved = True
        while count > 0 and k > 1:
            if improved:
                arrays.distances[trial] += _rate_centres(
                    X, current, scratch, removal_costs, cluster_sse
                )
            copy_state(current, attempt)
            _guided_swaps(X, attempt, removal_costs, cluster_sse, count, stream)
            reached = _descend(X, attempt, scratch, sse, arrays, trial)
            improved = reached < sse * (1 - _LEAST_GUIDED_GAIN)
            if improved:
                current, attempt = attempt, current
                sse = reached
            else:
                count //= 2
        sse = record(arrays, trial, X, current, _polish(X, current, scratch, arrays, trial))
        if k == 1:
            continue

        # Random swaps. The trial's result is the best solution seen.
        lowest = sse
        for swap in range(swaps):
            set_gauge(STEPS, (trial + swap / swaps) / len(arrays.streams))
            copy_state(current, attempt)
            host = attempt.labels[random_index(stream, len(X))]
            centre = (host + 1 + random_index(stream, k - 1)) % k
            _move_into(X, attempt, centre, host, stream)
            # A long search may go slightly uphill, to leave a basin that no single swap improves.
            uphill = -_UPHILL_SCALE / k * np.log(1 - uniform(stream))
            to_beat = sse * (1 + uphill) if swap >= _DOWNHILL_SWAPS_PER_CENTRE * k else sse
            reached = _descend(X, attempt, scratch, to_beat, arrays, trial)
            if reached > to_beat * (1 + _POLISH_REACH / len(X)):
                continue
            outcome = _polish(X, attempt, scratch, arrays, trial)
            reached = sse_about(X, attempt.labels, attempt.centres)
            if reached < lowest * CLEARLY_LESS:
                lowest = record(arrays, trial, X, attempt, outcome)
            else:
                count_discarded_run(arrays, trial, outcome)
            if reached < to_beat * CLEARLY_LESS:
                current, attempt = attempt, current
                sse = reached


@register(
    "swap-kmeans",
    "Searches for the lowest SSE by moving centres; raise effort for more",
    source="after Fränti 2018 and Fritzke 2020",
    batched=True,
    compiled=True,
)
def swap_kmeans(
    problem: Problem, k: int, seeds: np.ndarray, effort: Annotated[float, Field(ge=0, le=1e6)] = 1
) -> Trials:
    arrays = new_trial_arrays(seeds, problem.n)
    with following(STEPS):
        _run_trials(problem.coords, k, round(effort * _SWAPS_PER_EFFORT), arrays)
    return as_trials(problem, arrays)
