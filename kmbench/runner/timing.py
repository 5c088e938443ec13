"""The cost of a trial: its time, and its seeding's part of the time and the distance count."""

import math
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.result import COLUMNS, KEYS
from kmbench.core.seeding import Starts
from kmbench.core.trials import REPORTED, LazyFits, Trials
from kmbench.methods.common.stages import sharing_stages
from kmbench.methods.restarts import best_start
from kmbench.runner.jobs import Job
from kmbench.stats.measures import MEASURES

# A call into a kernel takes some microseconds, so faster trials are timed in groups this long.
MIN_GROUP_SECONDS = 5e-4
MIN_GROUPS = 10  # for each job, so that even the fastest method has a spread of times
# A deterministic method has one trial. If that trial is so short that cold caches would dominate
# its time, the median time of several repeats is reported.
MAX_REPEATED_SECONDS = 5e-3
REPEATS = 5
# The runner computes these columns, so a method's details cannot replace them.
_RESERVED = {*KEYS, "resample", *COLUMNS, *MEASURES} - {*REPORTED}


def group_size(job: Job, last: Trials | None) -> int:
    """Return how many trials to time together, given the last group."""
    if not job.method.batched or job.method.n_init > 1:
        return 1
    if job.subsampling or not (job.method.definition.compiled or job.method.seeding):
        # Time the whole batch: times on subsamples are unused, and other trials share set-up.
        return job.count
    if last is None:
        return 1
    # Without the seeding's time, so that one method has the same overhead with any seeding.
    seconds = last.columns["seconds"][0] - last.columns.get("seeding_seconds", [0])[0]
    return math.ceil(min(MIN_GROUP_SECONDS / max(seconds, 1e-9), job.count / MIN_GROUPS))


class _StartLog:
    """Records the cost and SSE of each initialisation during a call of `fit`."""

    def __init__(self, problem: Problem, job: Job) -> None:
        self._problem = problem
        self._job = job
        self.batches: list[Trials] = []
        self.centres: list[np.ndarray] = []  # of each trial, if the data is planar
        self.seconds = 0.0  # spent in the seeding and in this class

    def __call__(self, starts: Starts, count: int, seconds: float) -> None:
        began = perf_counter()
        problem, k = self._problem, self._job.k
        columns = {
            "seeding_seconds": _reported_or(np.full(count, starts.seconds), seconds / count),
            "distances": np.full(count, starts.distances, float),
        }
        if not self._job.subsampling:
            columns["initial_sse"] = starts.sse(problem, k)
            if problem.planar:
                self.centres += list(
                    problem.scaling.inverse_transform(starts.as_centres(problem, k))
                )
        self.batches.append(Trials(columns))
        self.seconds += seconds + perf_counter() - began


def timed_fit(job: Job, problem: Problem, seeds: np.ndarray) -> Trials:
    """Run a trial for each row of `seeds` (trials x n_init), and add its cost.

    The measured time is divided equally among the trials."""
    if job.method.n_init > 1:
        [own_seeds] = seeds
        best = best_start(partial(_timed_once, job, problem), job.method, problem, own_seeds)
        return replace(best, columns={**best.columns, "restarts": np.array([len(own_seeds)])})
    seeds = seeds[:, 0]
    runs = [_timed_once(job, problem, seeds)]
    is_repeatable = job.method.deterministic and not (job.subsampling or job.method.external_code)
    if is_repeatable and runs[0].columns["seconds"][0] < MAX_REPEATED_SECONDS:
        runs += [_timed_once(job, problem, seeds) for _ in range(REPEATS - 1)]
    return sorted(runs, key=lambda run: run.columns["seconds"][0])[len(runs) // 2]


def _timed_once(job: Job, problem: Problem, seeds: np.ndarray) -> Trials:
    """Call `fit` once, and add the time and the seeding's costs to its trials."""
    log = _StartLog(problem, job)
    began = perf_counter()
    with sharing_stages() as reused_seconds:
        trials = job.method.fit(problem, job.k, seeds, log)
    seconds = (perf_counter() - began - log.seconds + sum(reused_seconds)) / len(seeds)
    columns = {name: trials.columns[name] for name in trials.columns.keys() - _RESERVED}
    columns["seconds"] = _reported_or(columns.get("seconds", np.full(len(seeds), np.nan)), seconds)
    if log.batches:
        seeding = dict(Trials.concatenate(log.batches).columns)
        columns["seconds"] += seeding["seeding_seconds"]
        columns["distances"] = columns.get("distances", np.nan) + seeding.pop("distances")
        columns |= seeding
    if not log.centres:
        return replace(trials, columns=columns)
    fits = LazyFits(
        lambda trial: replace(trials.fits[trial], start=log.centres[trial]), range(len(seeds))
    )
    return replace(trials, columns=columns, fits=fits)


def _reported_or(reported: np.ndarray, measured: float) -> np.ndarray:
    """Return the times that a method reported itself, and the measured time where it did not."""
    return np.where(np.isnan(reported), measured, reported)
