"""Running tasks in kmbench's own child processes, where joblib's workers are not suitable.

joblib cannot stop one task at its time limit, or tell which task killed a worker. With one worker
it starts no process at all. Its processes also outlive a run, so they would keep an outdated copy
of a module that a plug-in imports."""

import pickle
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from time import perf_counter
from typing import Any

from kmbench.child_process import ChildProcess, ProcessDied, ProcessTimedOut
from kmbench.core.trials import Trials
from kmbench.engine.progress import progress_listener, report_progress
from kmbench.runner.jobs import Job
from kmbench.runner.prepared import PreparedData
from kmbench.runner.task import PROGRESS_SECONDS, Task, describe_error, failed_trials, run_task
from kmbench.runner.warm_up import after_warm_up_trial, warm_up_job


@dataclass
class _Child:
    process: ChildProcess = field(default_factory=ChildProcess)
    data: PreparedData | None = None  # the one data set that it holds
    is_warm: dict[str, bool] = field(default_factory=dict)  # for each job that it has loaded


class ChildProcesses:
    """Gives each calling thread a child process, in which it runs that thread's tasks."""

    def __init__(self) -> None:
        self._children: dict[int, _Child] = {}  # by thread
        self._lock = threading.Lock()
        self._closed = False
        self._token = uuid.uuid4().hex

    def __reduce__(self) -> tuple[Any, ...]:
        return _children_of_this_process, (self._token,)

    def run(self, task: Task, data: PreparedData, retries: int = 1) -> Trials:
        """Run a task in this thread's child process.

        A batch is sized to end well within the time limit of one trial. If it does not, or if it
        crashes, its trials run again one by one, so that only those at fault fail."""
        try:
            return self._run_once(task, data)
        except ProcessDied as death:
            if self._closed:
                raise
            if len(task.trials) > 1:
                singles = (replace(task, trials=range(trial, trial + 1)) for trial in task.trials)
                return Trials.concatenate([self.run(single, data) for single in singles])
            if isinstance(death, ProcessTimedOut):
                return failed_trials(task.trials, "timeout", str(death))
            if retries:
                return self.run(task, data, retries - 1)
            return failed_trials(task.trials, "error", f"{death} twice")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children.values():
                child.process.close()

    def _run_once(self, task: Task, data: PreparedData) -> Trials:
        child, job = self._own_child(), task.job
        # Loading the data and the code does not count towards the time limit.
        if child.data is not data:
            child.process.call(_load_data, data)
            child.data = data
        if job.key not in child.is_warm:
            # The job is sent as bytes because unpickling it runs a plug-in's file, which may fail.
            is_warm, error = child.process.call(_load_job, pickle.dumps(job))
            if error:
                return failed_trials(task.trials, "error", error)
            child.is_warm[job.key] = is_warm

        def run(each: Task) -> Trials:
            return child.process.call(
                _run_trials, job.key, each.trials, timeout=job.timeout, callback=report_progress
            )

        if child.is_warm[job.key]:
            return run(task)
        child.is_warm[job.key] = True
        return after_warm_up_trial(task, run)

    def _own_child(self) -> _Child:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise ProcessDied("the run has ended")
            if thread not in self._children or not self._children[thread].process.alive:
                self._children[thread] = _Child()
            return self._children[thread]


@lru_cache(maxsize=1)
def _children_of_this_process(token: str) -> ChildProcesses:
    """Return the child processes of one run in a joblib worker process.

    Those of the previous run exit when they are garbage-collected."""
    return ChildProcesses()


# The rest runs in a child process.
_data: list[PreparedData] = []
_jobs: dict[str, Job] = {}


def _load_data(data: PreparedData) -> None:
    _data[:] = [data]


def _load_job(pickled: bytes) -> tuple[bool, str | None]:
    """Load and warm up a job. Return whether it is warm, and the message of any error."""
    try:
        job = pickle.loads(pickled)
        _jobs[job.key] = job
        return warm_up_job(job, _data[0]), None
    except Exception as error:
        return False, describe_error(error)


def _run_trials(key: str, trials: range, send_progress: Callable[[float], None]) -> Trials:
    last_sent = perf_counter()

    def send_periodically(fraction: float) -> None:
        nonlocal last_sent
        if perf_counter() - last_sent > PROGRESS_SECONDS:
            last_sent = perf_counter()
            send_progress(fraction)

    with progress_listener(send_periodically):
        return run_task(Task(_jobs[key], trials), _data[0])
