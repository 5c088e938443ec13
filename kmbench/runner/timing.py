"""What a trial costs: its time, and its seeding's share of the time and the distances."""

import math
from dataclasses import replace
from time import perf_counter

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.result import COLUMNS, KEYS
from kmbench.core.seeding import Starts
from kmbench.core.trials import REPORTED, Trials
from kmbench.methods.common.kernel_trials import LazyFits
from kmbench.methods.common.stages import sharing_stages
from kmbench.runner.plan import Job
from kmbench.stats.measures import MEASURES

# A call into a kernel takes some microseconds, so quicker trials are timed in groups this long.
SHORTEST_TIMING = 5e-4
FEWEST_TIMINGS = 10  # of a job, so that even the quickest has a spread
# A deterministic method has one trial. If that is so short that cold caches would decide its time,
# it is the median of several.
LONGEST_REPEATED = 5e-3
REPEATS = 5
# Whatever a method says of itself, these columns come from its labels or from the runner.
_RESERVED = {*KEYS, "resample", *COLUMNS, *MEASURES} - {*REPORTED}


def group_size(job: Job, last: Trials | None) -> int:
    """Return how many trials to time together, given the last group."""
    if not job.method.batched:
        return 1
    if job.resampling or not (job.method.definition.compiled or job.method.start):
        return job.count  # no table shows the times on draws, and the others' trials share work
    if last is None:
        return 1
    # Without the seeding's time, so that rows which differ only in it bear the same overhead.
    seconds = last.columns["seconds"][0] - last.columns.get("seeding_seconds", [0])[0]
    return math.ceil(min(SHORTEST_TIMING / max(seconds, 1e-9), job.count / FEWEST_TIMINGS))


class _StartLog:
    """Measures the starts of a call of `fit` as they are made, and keeps its own time apart."""

    def __init__(self, problem: Problem, job: Job) -> None:
        self._problem = problem
        self._job = job
        self.batches: list[Trials] = []
        self.centres: list[np.ndarray] = []  # of each trial, if the data is planar
        self.seconds = 0.0  # spent in the seeding and here

    def __call__(self, starts: Starts, count: int, seconds: float) -> None:
        began = perf_counter()
        problem, k = self._problem, self._job.k
        columns = {
            "seeding_seconds": _reported_or(np.full(count, starts.seconds), seconds / count),
            "distances": np.full(count, starts.distances, float),
        }
        if not self._job.resampling:
            columns["initial_sse"] = starts.sse(problem, k)
            if problem.planar:
                self.centres += list(
                    problem.scaling.inverse_transform(starts.as_centres(problem, k))
                )
        self.batches.append(Trials(columns))
        self.seconds += seconds + perf_counter() - began


def timed_fit(job: Job, problem: Problem, seeds: np.ndarray) -> Trials:
    """Run a trial for each seed, and add what it cost. They share the time equally."""
    runs = [_timed_once(job, problem, seeds)]
    lone = job.method.deterministic and not (job.resampling or job.method.external_code)
    if lone and runs[0].columns["seconds"][0] < LONGEST_REPEATED:
        runs += [_timed_once(job, problem, seeds) for _ in range(REPEATS - 1)]
    return sorted(runs, key=lambda run: run.columns["seconds"][0])[len(runs) // 2]


def _timed_once(job: Job, problem: Problem, seeds: np.ndarray) -> Trials:
    log = _StartLog(problem, job)
    began = perf_counter()
    with sharing_stages() as spared:
        trials = job.method.fit(problem, job.k, seeds, log)
    seconds = (perf_counter() - began - log.seconds + sum(spared)) / len(seeds)
    columns = {name: trials.columns[name] for name in trials.columns.keys() - _RESERVED}
    columns["seconds"] = _reported_or(columns.get("seconds", np.full(len(seeds), np.nan)), seconds)
    if log.batches:
        seeding = dict(Trials.concatenate(log.batches).columns)
        columns["seconds"] += seeding["seeding_seconds"]
        columns["distances"] = columns["distances"] + seeding.pop("distances")
        columns |= seeding
    if not log.centres:
        return replace(trials, columns=columns)
    fits = LazyFits(lambda trial: replace(trials.fits[trial], start=log.centres[trial]), len(seeds))
    return replace(trials, columns=columns, fits=fits)


def _reported_or(reported: np.ndarray, measured: float) -> np.ndarray:
    return np.where(np.isnan(reported), measured, reported)
