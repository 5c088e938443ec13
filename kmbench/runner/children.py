"""Tasks in child processes: time limits, and the retrying of work lost in a crash."""

import pickle
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter

from kmbench.core.trials import Trials
from kmbench.engine.progress import listening, report_progress
from kmbench.process import Died, Process, TimedOut
from kmbench.runner.plan import Job
from kmbench.runner.prepared import PreparedData
from kmbench.runner.task import PROGRESS_SECONDS, Task, explain, failed, run_task

# A plug-in's first trial in each child runs twice, so that compiling or loading is not timed. One
# that takes more seconds than this is doing real work, and is kept.
LONGEST_WARM_UP = 30


@dataclass
class _Child:
    process: Process = field(default_factory=Process)
    data: int | None = None  # the one data set that it holds
    jobs: set[str] = field(default_factory=set)  # those that it has loaded
    warm: set[str] = field(default_factory=set)  # and those whose plug-in it has called


class Children:
    """Gives each calling thread a child process."""

    def __init__(self, datasets: Sequence[PreparedData]) -> None:
        self._datasets = datasets
        self._children: dict[int, _Child] = {}  # by thread
        self._lock = threading.Lock()
        self._closed = False

    @property
    def started(self) -> bool:
        """Whether the calling thread has a child already."""
        return threading.get_ident() in self._children

    def run(self, task: Task, retries: int = 1) -> Trials:
        """Run a task in this thread's child.

        Batches are sized to end well within one trial's time limit. One that does not, or that
        crashes, is run again trial by trial, so that only the trials at fault fail."""
        try:
            child = self._own_child()
            if fault := self._load(child, task.job):
                return failed(task.trials, "error", fault)
            call = partial(
                child.process.call,
                _run_in_child,
                task.job.key,
                limit=task.job.timeout,
                on_note=report_progress,
            )
            if task.job.method.external_code and task.job.key not in child.warm:
                child.warm.add(task.job.key)
                began = perf_counter()
                rehearsal = call(task.trials[:1])
                if len(task.trials) == 1 and perf_counter() - began > LONGEST_WARM_UP:
                    return rehearsal
            return call(task.trials)
        except Died as death:
            if self._closed:
                raise
            if len(task.trials) == 1 and isinstance(death, TimedOut):
                return failed(task.trials, "timeout", str(death))
            if len(task.trials) == 1:
                return (
                    self.run(task, 0) if retries else failed(task.trials, "error", f"{death} twice")
                )
        singles = (replace(task, trials=range(trial, trial + 1)) for trial in task.trials)
        return Trials.concatenate([self.run(single) for single in singles])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for child in self._children.values():
                child.process.close()

    def _own_child(self) -> _Child:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise Died("the run has ended")
            if thread not in self._children or not self._children[thread].process.alive:
                self._children[thread] = _Child()
            return self._children[thread]

    def _load(self, child: _Child, job: Job) -> str | None:
        """Bring a child the job's data and code, outside any time limit. Returns any fault."""
        if child.data != job.data:
            child.process.call(_hold_in_child, self._datasets[job.data])
            child.data = job.data
        if job.key not in child.jobs:
            # As bytes, because unpickling runs a plug-in's file, which may fail.
            if fault := child.process.call(_load_in_child, pickle.dumps(job)):
                return fault
            child.jobs.add(job.key)
        return None


# The rest runs in the child.
_held: list[PreparedData] = []
_jobs: dict[str, Job] = {}


def _hold_in_child(data: PreparedData) -> None:
    _held[:] = [data]


def _load_in_child(pickled: bytes) -> str | None:
    try:
        job = pickle.loads(pickled)
        job.method.warm_up(_held[0].problem, job.k)
    except Exception as error:
        return explain(error)
    _jobs[job.key] = job
    return None


def _run_in_child(key: str, trials: range, tell_parent: Callable[[float], None]) -> Trials:
    last_told = perf_counter()

    def now_and_then(share: float) -> None:
        nonlocal last_told
        if perf_counter() - last_told > PROGRESS_SECONDS:
            last_told = perf_counter()
            tell_parent(share)

    with listening(now_and_then):
        return run_task(Task(_jobs[key], trials), _held[0])
