"""Where tasks run: the threads and child processes of this machine, or a Dask cluster."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Protocol

from kmbench.core.trials import Trials
from kmbench.engine.progress import listening
from kmbench.engine.threads import Pool
from kmbench.errors import InputError
from kmbench.process import core_count
from kmbench.runner.children import Children
from kmbench.runner.prepared import PreparedData
from kmbench.runner.queue import TaskQueue
from kmbench.runner.task import Task, run_task
from kmbench.runner.warming import warm_up

WORTH_PROCESSES = 3.0  # seconds of Python-bound work that repay starting them
PROCESS_START_SECONDS = 1.0


class Workers(Protocol):
    @property
    def count(self) -> int:
        """How many tasks can run at once."""

    def begin(self, queue: TaskQueue) -> None:
        """Get ready for the tasks of a queue."""

    def submit(self, task: Task) -> Future[Trials]: ...

    def collect(self, task: Task, future: Future[Trials]) -> Trials:
        """Return the trials of a finished task."""

    def under_way(self) -> float:
        """Return how many trials' worth the running tasks have done, as far as that is known."""

    def close(self) -> None: ...


def open_workers(
    datasets: Sequence[PreparedData], jobs: int | None, scheduler: str | None
) -> Workers:
    if scheduler is None:
        return LocalWorkers(datasets, core_count(jobs))
    try:
        from kmbench.runner.remote import DaskWorkers
    except ModuleNotFoundError:
        raise InputError('--scheduler needs Dask: pip install ".[dask]" in the checkout') from None
    return DaskWorkers(datasets, scheduler)


class LocalWorkers:
    """Threads, each of which may hand its tasks to a child process.

    Users' code and trials with a time limit always go to a child. Compiled methods release Python's
    global lock, so they run in the threads. The others would spoil each other's timings there, so
    they take turns until there is enough of such work to repay starting children."""

    def __init__(self, datasets: Sequence[PreparedData], count: int) -> None:
        self.count = count
        self._datasets = datasets
        self._threads = Pool(count)
        self._children = Children(datasets)
        self._turn = threading.Lock()
        self._warm: set[object] = set()
        self._under_way: dict[int, float] = {}  # by the id of the task

    def begin(self, queue: TaskQueue) -> None:
        self._queue = queue
        cases = {(job.method, job.data, min(job.k, 2)): job for job in queue.jobs}
        cold = [job for case, job in cases.items() if case not in self._warm]
        self._warm.update(cases)
        # Here first, so that compiling disturbs no timing.
        warm_up([(job.method, self._datasets[job.data].problem, job.k) for job in cold], self.count)

    def submit(self, task: Task) -> Future[Trials]:
        much_python = not task.job.method.compiled and (
            self._queue.python_seconds() > WORTH_PROCESSES
        )
        return self._threads.submit(self._follow, task, much_python)

    def collect(self, task: Task, future: Future[Trials]) -> Trials:
        self._under_way.pop(id(task), None)
        return future.result()

    def under_way(self) -> float:
        return sum(self._under_way.copy().values())

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self._children.close()

    def _follow(self, task: Task, much_python: bool) -> Trials:
        def note(share: float) -> None:
            self._under_way[id(task)] = share * len(task.trials)

        with listening(note):
            return self._run(task, much_python)

    def _run(self, task: Task, much_python: bool) -> Trials:
        method, data = task.job.method, self._datasets[task.job.data]
        if method.external_code or task.job.timeout:
            return self._children.run(task)
        if method.compiled or self.count == 1:
            return run_task(task, data)
        # One thread can always work here. Any other waits for its turn, or uses a child.
        patience = 0 if much_python or self._children.started else PROCESS_START_SECONDS
        if not self._turn.acquire(timeout=patience):
            return self._children.run(task)
        try:
            return run_task(task, data)
        finally:
            self._turn.release()
