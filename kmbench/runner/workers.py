"""The workers of this machine. joblib dispatches every task."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from joblib.externals.loky import BrokenProcessPool

from kmbench.core.trials import Trials
from kmbench.engine.progress import progress_listener
from kmbench.engine.thread_limits import single_threaded
from kmbench.parallel import Shared, parallel_map, worker_count
from kmbench.runner.isolation import ChildProcesses
from kmbench.runner.jobs import Job
from kmbench.runner.memory_plan import require_one_worker, workers_that_fit
from kmbench.runner.prepared import PreparedData
from kmbench.runner.task import Task
from kmbench.runner.task_queue import TaskQueue
from kmbench.runner.warm_up import run_warm, warm_up_jobs

Batches = Generator[tuple[Job, Trials], None, None]
TrialNumbers = Mapping[str, np.ndarray]  # by the key of the job
RunTask = Callable[[Task, PreparedData], Trials]

_PROGRESS_SLOTS = 4096  # each running task writes to one slot, and the slots are reused in turn


class Workers(Protocol):
    def run(self, jobs: Sequence[Job], numbers: TrialNumbers) -> Batches:
        """Run these trials of the jobs, and yield them in batches as they finish."""

    def partial_trials(self) -> float:
        """Return how many trials the unfinished tasks have completed, fractions included."""

    def close(self) -> None:
        """Stop the running tasks, and release all resources."""


class LocalWorkers:
    """Runs each job in one of three ways.

    - A compiled method releases the GIL, so it runs in joblib's threads.
    - Any other built-in method runs in joblib's processes.
    - A plug-in, or a method with a user's measure or a time limit, runs in `ChildProcesses`, which
      joblib's threads supervise."""

    def __init__(self, datasets: Sequence[PreparedData], jobs: int | None) -> None:
        self._count = worker_count(jobs)
        self._datasets = datasets
        self._shared_datasets = [Shared(data) for data in datasets]
        self._children = ChildProcesses()
        # Memory-mapped files let threads and processes alike report progress, and be cancelled.
        self._folder = folder = Path(tempfile.mkdtemp(prefix="kmbench-"))
        self._progress = np.memmap(folder / "progress", float, "w+", shape=_PROGRESS_SLOTS)
        self._cancelled = np.memmap(folder / "cancelled", bool, "w+", shape=1)
        self._task_numbers = itertools.count()

    def run(self, jobs: Sequence[Job], numbers: TrialNumbers) -> Batches:
        require_one_worker(jobs, self._datasets)
        # Compile before any trial starts, so that compiling disturbs no timing.
        warm_up_jobs(jobs, self._datasets, self._count)
        isolated = [job for job in jobs if job.needs_isolation]
        trusted = [job for job in jobs if not job.needs_isolation]
        compiled = [job for job in trusted if job.method.compiled]
        interpreted = [job for job in trusted if not job.method.compiled]
        yield from self._dispatch(compiled, numbers, run_warm, "threads")
        yield from self._run_in_processes(interpreted, numbers)
        yield from self._dispatch(isolated, numbers, self._children.run, "threads")

    def partial_trials(self) -> float:
        return float(self._progress.sum())

    def close(self) -> None:
        self._cancelled[0] = True
        self._children.close()
        # Windows cannot delete a file while it is mapped, and a cancelled task may still map it.
        self._progress, self._cancelled = self._progress.copy(), self._cancelled.copy()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _run_in_processes(self, jobs: Sequence[Job], numbers: TrialNumbers) -> Batches:
        """Run the jobs in joblib's processes.

        When a worker dies, joblib cannot tell which task killed it. The unfinished trials then
        run in isolation, where only a trial that crashes fails."""
        finished: dict[str, list[float]] = {job.key: [] for job in jobs}
        try:
            with closing(self._dispatch(jobs, numbers, run_warm, "processes")) as batches:
                for job, batch in batches:
                    finished[job.key].extend(batch.columns["trial"])
                    yield job, batch
        except BrokenProcessPool:
            self._progress[:] = 0
            remaining = {key: np.setdiff1d(numbers[key], done) for key, done in finished.items()}
            yield from self._dispatch(jobs, remaining, self._children.run, "threads")

    def _dispatch(
        self,
        jobs: Sequence[Job],
        numbers: TrialNumbers,
        run: RunTask,
        prefer: Literal["threads", "processes"],
    ) -> Batches:
        queue = TaskQueue(jobs, numbers, self._datasets)
        if not queue.size:
            return
        workers = min(self._count, queue.size, workers_that_fit(jobs, self._datasets))

        def calls() -> Iterator[tuple[object, ...]]:
            for tasks in queue.groups(workers):
                slot = next(self._task_numbers) % _PROGRESS_SLOTS
                data, progress = self._shared_datasets[tasks[0].job.data], self._progress[slot:][:1]
                yield run, tasks, data, progress, self._cancelled

        by_key = {job.key: job for job in jobs}
        with closing(parallel_map(_run_and_report, calls(), workers, prefer)) as results:
            for key, batch in itertools.chain.from_iterable(results):
                queue.record(by_key[key], batch)
                yield by_key[key], batch


def _run_and_report(
    run: RunTask,
    tasks: Sequence[Task],
    data: Shared[PreparedData],
    progress: np.ndarray,
    cancelled: np.ndarray,
) -> list[tuple[str, Trials]]:
    """Run tasks in a worker, writing the number of their completed trials to `progress`.

    Return the trials of each task, with the key of its job."""
    finished: list[tuple[str, Trials]] = []

    def report(fraction: float) -> None:
        if cancelled[0]:
            raise KeyboardInterrupt
        progress[0] = sum(len(trials) for _, trials in finished) + fraction * len(task.trials)

    with single_threaded(), progress_listener(report):
        for task in tasks:
            finished.append((task.job.key, run(task, data.value)))
    progress[0] = 0
    return finished
