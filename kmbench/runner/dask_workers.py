"""Workers on an existing Dask cluster."""

import pickle
import uuid
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from distributed.comm import CommClosedError

from kmbench.core.trials import Trials
from kmbench.errors import InputError
from kmbench.memory import format_size
from kmbench.runner.isolation import ChildProcesses
from kmbench.runner.jobs import Job, source_hash
from kmbench.runner.prepared import PreparedData
from kmbench.runner.task import Task, describe_error, failed_trials
from kmbench.runner.task_queue import TaskQueue
from kmbench.runner.workers import Batches, TrialNumbers

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 60


class _DataPlugin(WorkerPlugin):
    """Sends the data once to each worker, including any that joins later.

    Scattered data would be lost if the worker that holds it died."""

    def __init__(self, datasets: Sequence[PreparedData]) -> None:
        self.name = f"kmbench-{uuid.uuid4().hex}"
        self.datasets = datasets
        self.source_hash = source_hash()

    def setup(self, worker: Any) -> None:
        self.children = ChildProcesses()

    def teardown(self, worker: Any) -> None:
        self.children.close()


def _run_on_worker(plugin_name: str, pickled_task: bytes) -> Trials:
    """Run a task in a child process, so that no trial can crash a worker."""
    plugin: Any = get_worker().plugins[plugin_name]
    if plugin.source_hash != source_hash():
        raise RuntimeError("the Dask worker has another version of kmbench")
    task = pickle.loads(pickled_task)
    return plugin.children.run(task, plugin.datasets[task.job.data])


class DaskWorkers:
    """Implements `Workers` on the cluster whose scheduler is at `address`."""

    def __init__(self, datasets: Sequence[PreparedData], address: str) -> None:
        self._address = address
        self._plugin = _DataPlugin(datasets)
        try:
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            self._client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
            self._client.register_plugin(self._plugin)
        except CommClosedError:
            self.close()
            raise InputError(
                f"a worker at {address} died on receiving the data, {self._likely_cause()}"
            ) from None
        except Exception as error:
            self.close()
            raise InputError(f"no worker at {address} can run kmbench: {error}") from None
        self._executor = self._client.get_executor(pure=False)

    def run(self, jobs: Sequence[Job], numbers: TrialNumbers) -> Batches:
        queue = TaskQueue(jobs, numbers, self._plugin.datasets)
        tasks = chain.from_iterable(queue.groups(self._thread_count()))
        running: dict[Future[Trials], Task] = {}
        while True:
            # Two tasks for each thread, so that none waits for the network.
            for task in islice(tasks, max(2 * self._thread_count() - len(running), 0)):
                running[self._submit(task)] = task
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                batch = self._collect(task, future)
                queue.record(task.job, batch)
                yield task.job, batch

    def partial_trials(self) -> float:
        return 0.0

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            self._client.unregister_worker_plugin(self._plugin.name)
        self._client.close()

    def _thread_count(self) -> int:
        """Return the current number of threads, since the cluster may grow or shrink."""
        try:
            return max(1, sum(self._client.nthreads().values()))
        except Exception:
            raise self._connection_error() from None

    def _submit(self, task: Task) -> Future[Trials]:
        try:
            # As bytes, so that the scheduler never loads a plug-in.
            return self._executor.submit(_run_on_worker, self._plugin.name, pickle.dumps(task))
        except Exception:
            raise self._connection_error() from None

    def _collect(self, task: Task, future: Future[Trials]) -> Trials:
        try:
            return future.result()
        except CancelledError:
            raise self._connection_error() from None
        except KilledWorker:
            return failed_trials(
                task.trials, "error", f"its workers kept dying, {self._likely_cause()}"
            )
        except Exception as error:
            return failed_trials(task.trials, "error", describe_error(error))

    def _likely_cause(self) -> str:
        """Return the likely cause of a worker's death. Dask does not report the actual one."""
        size = format_size(sum(data.problem.nbytes for data in self._plugin.datasets))
        return (
            f"probably for lack of memory: each worker holds the data ({size}), and each of its "
            "threads another copy; raise the workers' --memory-limit, or give them fewer threads"
        )

    def _connection_error(self) -> InputError:
        return InputError(f"lost the Dask scheduler at {self._address}")
