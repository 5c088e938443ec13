"""Carrying out a plan: recall the stored trials, run the rest, and assemble the result."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Annotated

import numpy as np
from pydantic import Field

from kmbench.core.result import Result, nan_mean, objectives, succeeded, typical_and_worst
from kmbench.core.trials import Trials, best_trial
from kmbench.engine.thread_limits import single_threaded
from kmbench.errors import InputError
from kmbench.runner.assembly import assemble
from kmbench.runner.plan import Job, Plan
from kmbench.runner.queue import TaskQueue
from kmbench.runner.task import PROGRESS_SECONDS, Task
from kmbench.runner.workers import Workers, open_workers
from kmbench.store.results import NO_TRIALS
from kmbench.store.trial_store import TrialStore
from kmbench.validation import validate_value

MAX_JOBS = 4096
# Unless the config asks for draws, a row goes without if they would take longer than this, and
# longer than its own trials did.
CHEAP_SECONDS = 120

# Hears of the trials done, long ones in part, and of all. It first hears of the stored ones.
Progress = Callable[[float, int], None]


@dataclass(frozen=True)
class Execution:
    """How to run. Nothing here changes what a trial gives."""

    jobs: int | None = None  # workers; by default one for each core
    scheduler: str | None = None  # the address of a Dask scheduler
    fresh: bool = False  # discard the stored trials
    reuse: bool = False  # take a plug-in's trials from a finished run too

    def __post_init__(self) -> None:
        if self.jobs is not None:
            validate_value(Annotated[int, Field(le=MAX_JOBS)], self.jobs, "jobs")
            if self.jobs < 1 and self.jobs != -1:
                raise InputError(f"jobs should be 1 or more (or -1 for all cores), not {self.jobs}")


def execute(
    plan: Plan, store: TrialStore, execution: Execution, progress: Progress | None = None
) -> Result:
    """Run the trials that the store lacks: first on all the samples, then the draws and proofs."""
    missing = {key: _missing_trials(job, store) for key, job in plan.jobs.items()}
    total = sum(job.count for job in plan.jobs.values())
    done = total - sum(map(len, missing.values()))
    lowest: dict[str, tuple[float, float]] = {}

    def report(under_way: float = 0) -> None:
        if progress:
            progress(done + under_way, total)

    with single_threaded(), ExitStack() as stack:

        @cache  # they start only if a trial is missing
        def workers() -> Workers:
            opened = open_workers(plan.datasets, execution.jobs, execution.scheduler)
            return stack.enter_context(closing(opened))

        def run(jobs: Sequence[Job]) -> None:
            nonlocal done
            report()
            queue = TaskQueue(jobs, missing, plan.datasets)
            for job, batch in _finished_batches(queue, workers, report):
                store.add(
                    job.key, batch if job.resampling else _less_beaten_fits(job, batch, lowest)
                )
                done += len(batch)
                report(workers().under_way())

        timed = {row.trials.key for row in plan.rows}  # no proof may disturb these rows' times
        run([job for job in plan.jobs.values() if job.key in timed])
        total -= sum(len(missing[key]) for key in _drop_pointless_draws(plan, store))
        run([job for job in plan.jobs.values() if job.key not in timed])
        if plan.show_planar_trials:
            _recover_shown_trials(plan, store, workers)
        return assemble(plan, store)


def _finished_batches(
    queue: TaskQueue,
    get_workers: Callable[[], Workers],
    waiting: Callable[[float], None] = lambda under_way: None,
) -> Iterator[tuple[Job, Trials]]:
    """Keep the workers busy, with one task in hand for each, and yield what they finish.

    While none does, tell `waiting` now and then how many trials' worth they have done."""
    if not queue.jobs:
        return
    workers = get_workers()
    workers.begin(queue)
    tasks = queue.tasks(workers.count)
    running: dict[Future[Trials], Task] = {}
    while True:
        for task in islice(tasks, max(2 * workers.count - len(running), 0)):
            running[workers.submit(task)] = task
        if not running:
            return
        while not (finished := wait(running, PROGRESS_SECONDS, FIRST_COMPLETED).done):
            waiting(workers.under_way())
        for future in finished:
            task = running.pop(future)
            batch = workers.collect(task, future)
            queue.record(task.job, batch)
            yield task.job, batch


def _recover_shown_trials(plan: Plan, store: TrialStore, workers: Callable[[], Workers]) -> None:
    """Run each planar row's typical and worst trial again, for the labels that were not kept."""
    typical: dict[str, np.ndarray] = {}
    worst: dict[str, np.ndarray] = {}
    for row in plan.rows:
        if row.data.problem.planar and row.trials.size:
            trials = row.trials.of(store.get(row.trials.key))
            for missing, trial in zip((typical, worst), typical_and_worst(trials), strict=False):
                if trial not in trials.fits:
                    missing[row.trials.key] = np.array([trial])
    for missing in typical, worst:
        queue = TaskQueue([plan.jobs[key] for key in missing], missing, plan.datasets)
        for job, again in _finished_batches(queue, workers):
            first = store.get(job.key).take(missing[job.key])  # its timing stands
            if again.fits and objectives(again) == objectives(first):  # a plug-in's may differ
                store.add(job.key, replace(first, fits=again.fits))


def _missing_trials(job: Job, store: TrialStore) -> np.ndarray:
    """Return the numbers of the job's trials that must run. Failures are tried again."""
    stored = store.get(job.key)
    if job.timeout and (stored.columns.get("seconds", np.empty(0)) > job.timeout).any():
        store.put(job.key, Trials({}))  # they ran under a laxer time limit
        return np.arange(job.count)
    numbers = stored.columns["trial"].astype(int)
    usable = np.flatnonzero(succeeded(stored) & (numbers < job.count))
    if usable.size and job.resampling is None:
        best = best_trial(np.nan_to_num(objectives(stored)[usable]))
        if usable[best] not in stored.fits:  # its labels are needed
            usable = np.delete(usable, best)
    wanted = np.ones(job.count, bool)
    wanted[numbers[usable]] = False
    return np.flatnonzero(wanted)


def _less_beaten_fits(job: Job, batch: Trials, lowest: dict[str, tuple[float, float]]) -> Trials:
    """Drop the labels of trials that an earlier one has beaten, so that they do not pile up.
    `lowest` has, for each job, the lowest objective so far and the trial that reached it."""
    values, numbers = objectives(batch), batch.columns["trial"]
    ranks = {place: (values[place], numbers[place]) for place in batch.fits}
    objective, trial = lowest.get(job.key, (np.inf, np.inf))
    kept = [place for place, rank in ranks.items() if rank[0] < objective or rank[1] < trial]
    lowest[job.key] = min([(objective, trial), *ranks.values()])
    return replace(batch, fits={place: batch.fits[place] for place in kept})


def _drop_pointless_draws(plan: Plan, store: TrialStore) -> list[str]:
    """Take out the draws of rows whose every trial failed, and those that have proved too dear.
    Returns the keys of their jobs."""
    for place, row in enumerate(plan.rows):
        if not (row.resamples.size and row.trials.size):
            continue
        trials = row.trials.of(store.get(row.trials.key))
        seconds = nan_mean(trials.columns.get("seconds", np.empty(0)))
        expected = seconds * row.resamples.size / 2  # on half the samples
        too_dear = expected > max(CHEAP_SECONDS, seconds * len(trials))
        if np.isnan(seconds) or (too_dear and plan.resample_only_if_cheap):
            plan.rows[place] = row._replace(resamples=NO_TRIALS)
    rows = [*plan.rows, *plan.proofs]
    needed = {selection.key for row in rows for selection in (row.trials, row.resamples)}
    return [plan.jobs.pop(key).key for key in plan.jobs.keys() - needed]
