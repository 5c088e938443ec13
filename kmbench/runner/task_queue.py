"""Splitting the trials of some jobs into tasks that each take a fraction of a second."""

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from kmbench.core.trials import Trials
from kmbench.runner.jobs import Job
from kmbench.runner.prepared import PreparedData
from kmbench.runner.task import Task

BATCH_SECONDS = 0.25  # the target duration; an interruption loses at most about this much work
BATCH_LABELS = 2**18  # trials x samples, to bound a batch's memory
# A compiled method's first batch precedes any timing, so these two limits set its size.
FIRST_BATCH_WORK = 2e6  # trials x samples x coordinates x clusters
FIRST_BATCH_TRIALS = 250
GROWTH = 32  # a batch has at most this many times the trials timed so far
# A batch that overruns a time limit is run again trial by trial, so such batches stay small.
GROWTH_UNDER_TIMEOUT = 8
TRIALS_UNDER_TIMEOUT = 256


class TaskQueue:
    """Creates each task on demand, and sizes it by the times of the trials finished so far."""

    def __init__(
        self,
        jobs: Sequence[Job],
        numbers: Mapping[str, np.ndarray],
        datasets: Sequence[PreparedData],
    ) -> None:
        self._jobs = [job for job in jobs if numbers[job.key].size]
        self.size = sum(len(numbers[job.key]) for job in jobs)  # in trials
        self._datasets = datasets
        self._ranges = {job.key: _as_ranges(numbers[job.key]) for job in self._jobs}
        self._timed = {job.key: (0, 0.0) for job in self._jobs}  # trials, and their seconds
        by_stage: dict[Hashable, list[Job]] = defaultdict(list)
        for job in self._jobs:
            stage = job.method.definition.shared_stage
            by_stage[(stage, job.data, job.k, job.subsampling) if stage else job.key].append(job)
        self._job_groups = list(by_stage.values())

    def groups(self, workers: int) -> Iterator[list[Task]]:
        """Yield the tasks, in groups that should each run in one process.

        A group holds the same trials of all the jobs that share an intermediate result (a stage),
        because each process caches those results."""
        for jobs in self._job_groups:
            # Every job gets one task first, which starts long trials early and measures the times.
            yield self._next_group(jobs, workers)
        for jobs in self._job_groups:
            while unfinished := [job for job in jobs if self._ranges[job.key]]:
                yield self._next_group(unfinished, workers)

    def record(self, job: Job, batch: Trials) -> None:
        """Record the times of a finished batch."""
        seconds = batch.columns.get("seconds", np.full(len(batch), np.nan))
        count, total = self._timed[job.key]
        total += np.nan_to_num(seconds, nan=job.timeout or 0).sum()
        self._timed[job.key] = count + len(batch), total

    def _mean_seconds(self, job: Job) -> float:
        count, total = self._timed[job.key]
        return total / count if count else 0.0

    def _next_group(self, jobs: Sequence[Job], workers: int) -> list[Task]:
        size = min(self._batch_size(job, workers) for job in jobs)
        return [self._next_task(job, size) for job in jobs]

    def _batch_size(self, job: Job, workers: int) -> int:
        problem = self._datasets[job.data].problem
        timed, cost = self._timed[job.key][0], self._mean_seconds(job) + 1e-9
        if timed and job.timeout:
            seconds = min(BATCH_SECONDS, job.timeout / 4)
            size = min(seconds / cost, GROWTH_UNDER_TIMEOUT * timed, TRIALS_UNDER_TIMEOUT)
        elif timed:
            size = min(BATCH_SECONDS / cost, GROWTH * timed)
        elif job.method.batched and job.method.compiled and not job.timeout:
            size = min(FIRST_BATCH_WORK / (problem.compact.size * job.k), FIRST_BATCH_TRIALS)
            size /= job.method.n_init
        else:
            size = 1
        return max(1, int(min(size, BATCH_LABELS / problem.n, math.ceil(job.count / workers))))

    def _next_task(self, job: Job, size: int) -> Task:
        ranges = self._ranges[job.key]
        first = ranges.popleft()
        if size < len(first):
            ranges.appendleft(first[size:])
        return Task(job, first[:size])


def _as_ranges(numbers: np.ndarray) -> deque[range]:
    """Return sorted numbers as ranges of consecutive ones."""
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return deque(range(run[0], run[-1] + 1) for run in runs)
