"""Running those trials of a workload that are not yet stored."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from kmbench.core.result import objectives, succeeded
from kmbench.core.trials import Trials, best_trial
from kmbench.engine.thread_limits import single_threaded
from kmbench.errors import InputError
from kmbench.runner.jobs import Job, Workload
from kmbench.runner.observer import Progress
from kmbench.runner.task import PROGRESS_SECONDS
from kmbench.runner.workers import LocalWorkers, Workers
from kmbench.store.folder import OutputFolder
from kmbench.store.trial_store import TrialStore
from kmbench.validation import validate_value

MAX_JOBS = 4096


@dataclass(frozen=True)
class RunOptions:
    """How to run the trials. No option changes the result of a trial."""

    jobs: int | None = None  # the number of workers; by default one for each core
    scheduler: str | None = None  # the address of a Dask scheduler
    fresh: bool = False  # discard the stored trials
    reuse: bool = False  # reuse a plug-in's trials from a finished run too

    def __post_init__(self) -> None:
        if self.jobs is not None:
            validate_value(Annotated[int, Field(le=MAX_JOBS)], self.jobs, "jobs")
            if self.jobs < 1 and self.jobs != -1:
                raise InputError(f"jobs should be 1 or more (or -1 for all cores), not {self.jobs}")


@contextmanager
def open_store(
    folder: OutputFolder | None, workload: Workload, options: RunOptions
) -> Iterator[TrialStore]:
    """Lock the folder, and yield the store of its trials. With no folder, yield an empty store."""
    if folder is None:
        yield TrialStore()
        return
    with folder:
        reused = workload.jobs if options.reuse else ()
        yield TrialStore.open(folder, fresh=options.fresh, reuse=reused)


class Execution:
    """A context manager that runs a workload's jobs, and adds their trials to the store."""

    def __init__(
        self,
        workload: Workload,
        store: TrialStore,
        options: RunOptions,
        progress: Progress | None = None,
    ) -> None:
        self._workload = workload
        self._store = store
        self._options = options
        self._progress = progress
        self._missing = {key: _missing_trials(job, store) for key, job in workload.jobs.items()}
        self._total = sum(job.count for job in workload.jobs.values())
        self._done = self._total - sum(map(len, self._missing.values()))
        self._best: dict[str, tuple[float, float]] = {}  # for each job: objective, trial number
        self._reporting = threading.Lock()
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        self._resources.enter_context(single_threaded())
        self._report_progress()
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def run(self, keys: Iterable[str]) -> None:
        """Run the missing trials of the jobs with these keys."""
        missing = {key: self._missing.pop(key) for key in keys if key in self._missing}
        for job, batch in self._batches(missing):
            self._store.add(job.key, batch if job.subsampling else self._prune_fits(job, batch))
            self._done += len(batch)
            self._report_progress(self._workers.partial_trials())

    def skip_remaining(self, except_keys: Iterable[str]) -> None:
        """Remove from the total every job that has not run, apart from these."""
        for key in self._missing.keys() - set(except_keys):
            self._total -= len(self._missing.pop(key))
        self._report_progress()

    def recover_labels(self, trials: Mapping[str, int]) -> None:
        """Repeat one stored trial of each of these jobs, to obtain its discarded labels."""
        numbers = {key: np.array([trial]) for key, trial in trials.items()}
        for job, repeated in self._batches(numbers):
            stored = self._store.get(job.key).take(numbers[job.key])  # its timing is kept
            # A plug-in may give another result for the same seed.
            if repeated.fits and objectives(repeated) == objectives(stored):
                self._store.add(job.key, replace(stored, fits=repeated.fits))

    def _batches(self, numbers: Mapping[str, np.ndarray]) -> Iterator[tuple[Job, Trials]]:
        """Run the trials with these numbers, by job, and yield them in batches as they finish."""
        jobs = [self._workload.jobs[key] for key in numbers if numbers[key].size]
        if not jobs:
            return iter(())
        return self._resources.enter_context(closing(self._workers.run(jobs, numbers)))

    @cached_property
    def _workers(self) -> Workers:
        """The workers, which start only if a trial is missing."""
        workers = self._resources.enter_context(closing(self._open_workers()))
        stopped = threading.Event()

        def report_long_trials() -> None:
            while not stopped.wait(PROGRESS_SECONDS):
                self._report_progress(workers.partial_trials())

        if self._progress:
            reporter = threading.Thread(target=report_long_trials, daemon=True)
            reporter.start()
            self._resources.callback(reporter.join)
            self._resources.callback(stopped.set)
        return workers

    def _open_workers(self) -> Workers:
        if self._options.scheduler is None:
            return LocalWorkers(self._workload.datasets, self._options.jobs)
        try:
            from kmbench.runner.dask_workers import DaskWorkers
        except ModuleNotFoundError:
            message = '--scheduler needs Dask: pip install ".[dask]" in the checkout'
            raise InputError(message) from None
        return DaskWorkers(self._workload.datasets, self._options.scheduler)

    def _report_progress(self, partial_trials: float = 0) -> None:
        if self._progress:
            with self._reporting:
                self._progress(min(self._done + partial_trials, self._total), self._total)

    def _prune_fits(self, job: Job, batch: Trials) -> Trials:
        """Drop the labels of each trial that is no better than an earlier one, to bound memory."""
        values, numbers = objectives(batch), batch.columns["trial"]
        ranks = {position: (values[position], numbers[position]) for position in batch.fits}
        objective, trial = self._best.get(job.key, (np.inf, np.inf))
        kept = [
            position for position, rank in ranks.items() if rank[0] < objective or rank[1] < trial
        ]
        self._best[job.key] = min([(objective, trial), *ranks.values()])
        return replace(batch, fits={position: batch.fits[position] for position in kept})


def _missing_trials(job: Job, store: TrialStore) -> np.ndarray:
    """Return the numbers of the job's trials that must run. Failed trials run again."""
    stored = store.get(job.key)
    if job.timeout and (stored.columns.get("seconds", np.empty(0)) > job.timeout).any():
        store.put(job.key, Trials({}))  # they ran under a longer time limit
        return np.arange(job.count)
    numbers = stored.columns["trial"].astype(int)
    usable = np.flatnonzero(succeeded(stored) & (numbers < job.count))
    if usable.size and job.subsampling is None:
        best = best_trial(np.nan_to_num(objectives(stored)[usable]))
        if usable[best] not in stored.fits:  # the result needs the best trial's labels
            usable = np.delete(usable, best)
    is_missing = np.ones(job.count, bool)
    is_missing[numbers[usable]] = False
    return np.flatnonzero(is_missing)
