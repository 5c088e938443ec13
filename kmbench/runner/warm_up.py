"""Loading or compiling a method's code before its trials are timed."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np
from joblib.externals.loky import BrokenProcessPool

from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.core.seeding import Starts
from kmbench.core.trials import Trials
from kmbench.engine.deferred_kernels import warm_up_deferred
from kmbench.engine.direct import MAX_SMALL_SAMPLES
from kmbench.engine.seeds import trial_seeds
from kmbench.parallel import parallel_map
from kmbench.runner.jobs import Job
from kmbench.runner.prepared import PreparedData
from kmbench.runner.task import Task, run_task

# Enough to reach every kernel, and few enough to take no time.
WARM_UP_SAMPLES = 64
WARM_UP_CLUSTERS = 3
# A warm-up trial that takes longer than this is mostly real work, so its result is kept.
MAX_WARM_UP_SECONDS = 30
MAX_LOADING_SECONDS = 1.0  # loading kernels from the cache takes less than this

# What this process has warmed up: the result of `warm_up` for each distinct case, and the keys of
# the jobs that have had a warm-up trial.
_is_warm: dict[str, bool] = {}
_had_warm_up_trial: set[str] = set()


def warm_up(method: Method, problem: Problem, k: int) -> bool:
    """Run the built-in parts of a method on a few samples.

    Return whether that warmed up the whole method. If not, it needs a warm-up trial on the real
    data."""
    subset = problem.warm_up_subset(
        MAX_SMALL_SAMPLES + 1 if problem.is_float32 else WARM_UP_SAMPLES
    )
    one_cluster = np.zeros((1, subset.n), np.int32)
    subset.sse(one_cluster)
    if not problem.is_float32:
        warm_up_deferred(problem.coords)
    if method.definition.external_code:
        return False
    if method.seeding:
        Starts(labels=one_cluster).sse(subset, 1)
    return _fit_subset(method, subset, k, problem.is_float32)


def _fit_subset(method: Method, subset: Problem, k: int, is_float32: bool = False) -> bool:
    """Fit a few samples, and return whether that ran all of the method's code."""
    k = subset.count_distinct(k if is_float32 else min(k, WARM_UP_CLUSTERS))
    variants = _warm_up_parameters(method, subset.X[:k])
    if is_float32:
        # `warm_up_deferred` loads only float64 kernels. These are reached with a larger subset, the
        # real k, and duplicate centres, which leave clusters empty.
        variants.append({"init": subset.X[[0] * k], "max_iter": 2})
    try:
        for parameters in variants:
            variant = method.configure(parameters)
            variant.check(subset, k)
            variant.fit(subset, k, trial_seeds(0, 0, 1))
    except Exception:
        # The subset may not suit the method. Any real fault shows in the trials, which report it.
        return False
    return not method.external_code


def _kernel_choices(method: Method) -> dict[str, Any]:
    """Return the strings and switches among the parameters, since they select kernels.

    Numeric parameters only set the amount of work, which may be large."""
    return {
        name: value
        for name, value in method.parameters.items()
        if isinstance(value, str | bool) and name in method.definition.declared
    }


def _warm_up_parameters(method: Method, centres: np.ndarray) -> list[dict[str, Any]]:
    """Return the sets of parameters that reach the same kernels as the method's own."""
    choices = _kernel_choices(method)
    if method.seeding is None or method.seeding.compiled:
        return [choices]
    # Another seeding may return centres in the reduced coordinates or in all the features.
    return [choices | {"init": init} for init in (method.definition.defaults["init"], centres)]


def warm_up_job(job: Job, data: PreparedData) -> bool:
    """Warm up a job's method, once in each process. Return the result of `warm_up`."""
    method = job.method
    # Every k above 1 reaches the same kernels, and so do the subsamples.
    data_key = data.sha256, data.problem.is_float32
    case = repr((method.name, method.external_code, _kernel_choices(method), data_key, job.k > 1))
    if case not in _is_warm:
        _is_warm[case] = warm_up(method, data.problem, job.k)
    return _is_warm[case]


def warm_up_jobs(jobs: Sequence[Job], datasets: Sequence[PreparedData], workers: int) -> None:
    """Warm up the jobs in this process, which leaves their kernels in the cache for others.

    If that takes long, kernels are being compiled, and a worker process then compiles some too."""
    timer = threading.Timer(MAX_LOADING_SECONDS, _compile_in_worker, (jobs, datasets))
    timer.daemon = True
    if workers > 1:
        timer.start()
    try:
        for job in jobs:
            warm_up_job(job, datasets[job.data])
    finally:
        timer.cancel()
    if timer.is_alive():
        timer.join()


def _compile_in_worker(jobs: Sequence[Job], datasets: Sequence[PreparedData]) -> None:
    """Compile each built-in method but the first in a worker process.

    To avoid duplicate work, the worker takes the methods in reverse order, and leaves the kernels
    that all methods share to this process."""
    built_in = {job.method.name: job for job in jobs if not job.method.external_code}
    cases = [
        (job.method, datasets[job.data].problem.warm_up_subset(WARM_UP_SAMPLES), job.k)
        for job in list(built_in.values())[:0:-1]
    ]
    if cases:
        with suppress(BrokenProcessPool):
            list(parallel_map(_fit_subsets, [(cases,)], 2, "processes"))


def _fit_subsets(cases: Sequence[tuple[Method, Problem, int]]) -> None:
    for case in cases:
        _fit_subset(*case)


def run_warm(task: Task, data: PreparedData) -> Trials:
    """Run a task in this process, after any warm-up that its job still needs."""
    if warm_up_job(task.job, data) or task.job.key in _had_warm_up_trial:
        return run_task(task, data)
    trials = after_warm_up_trial(task, lambda each: run_task(each, data))
    _had_warm_up_trial.add(task.job.key)
    return trials


def after_warm_up_trial(task: Task, run: Callable[[Task], Trials]) -> Trials:
    """Run the task's first trial and discard it, and then run the task."""
    began = perf_counter()
    first = run(replace(task, trials=task.trials[:1]))
    if len(task.trials) == 1 and perf_counter() - began > MAX_WARM_UP_SECONDS:
        return first
    return run(task)
