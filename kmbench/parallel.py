"""Parallel work through joblib, which runs both the trials and the drawing of figures."""

import gc
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import islice
from typing import Any, Generic, Literal, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

Value = TypeVar("Value")

_PARENT_POLL_SECONDS = 0.5
_OBJECTS_PER_COLLECTION = 200_000  # imports and figures create many objects, and little garbage
# After the last call, joblib waits a second if a worker still maps an array. A worker therefore
# keeps its own copy of a shared array of up to this size.
_MAX_COPIED_BYTES = 2**24


def worker_count(jobs: int | None) -> int:
    """Return the number of workers.

    Without `jobs`, it is the number set by `joblib.parallel_config`, or else one for each core."""
    return effective_n_jobs(jobs or get_active_backend()[1] or -1)


def parallel_map(
    function: Callable[..., Value],
    calls: Iterable[tuple[Any, ...]],
    workers: int,
    prefer: Literal["threads", "processes"],
) -> Generator[Value, None, None]:
    """Yield `function(*arguments)` for each of the calls, in the order in which they finish.

    `calls` is consumed as workers become free. A backend chosen with `joblib.parallel_config`
    overrides `prefer`. Closing the iterator cancels the remaining calls."""
    backend, _ = get_active_backend(prefer)
    tasks = (delayed(function)(*arguments) for arguments in calls)
    if not backend.supports_return_generator:  # such as multiprocessing
        with Parallel(workers, prefer=prefer) as parallel:
            while batch := list(islice(tasks, 2 * workers)):
                yield from parallel(batch)
        return
    results = _dispatch(tasks, workers, prefer)
    try:
        for result in results:  # noqa: UP028 (`yield from` would close `results` too early)
            yield result
    finally:
        _cancel(results)


@contextmanager
def preloading(load: Callable[[], None], workers: int) -> Iterator[None]:
    """Start the worker processes, and run `load` in them in the background.

    A later `parallel_map` with the same number of workers reuses these processes."""
    if workers == 1:
        yield
        return
    # One worker waits for its turn, which leaves a core to this process.
    results = _dispatch([delayed(load)()] * workers, workers, "processes", pre_dispatch=workers - 1)
    try:
        yield
    finally:
        # Wait even after an error: joblib prints a traceback if a call that it has not yet sent
        # to a worker is cancelled.
        with suppress(RuntimeError):  # joblib has ended these workers, as after a crashed trial
            list(results)


def _dispatch(
    tasks: Iterable[Any], workers: int, prefer: str, **options: Any
) -> Generator[Any, None, None]:
    """Start the first tasks at once, and return a generator of the results."""
    parallel = Parallel(
        workers,
        prefer=prefer,
        return_as="generator_unordered",
        batch_size=1,
        mmap_mode="c",  # read-only copies of writable arrays would need kernels of their own
        initializer=_initialize_process,
        **options,
    )
    # joblib replaces a worker whose memory has grown by 300 MB, and loses no call. It warns of this
    # from its own thread at any later time, so the filter cannot be a temporary one.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="joblib")
    with warnings.catch_warnings():
        # To change the number of workers, joblib first waits for `preloading`, as intended.
        warnings.filterwarnings("ignore", "Trying to resize an executor")
        return parallel(tasks)


def _cancel(results: Generator[Any, None, None]) -> None:
    with warnings.catch_warnings(action="ignore"):  # joblib warns of the cancelled calls
        results.close()


def _initialize_process() -> None:
    """Leave Ctrl-C to the parent process, and exit if that process is killed."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if sys.platform == "win32":  # where getppid does not change when the parent exits
        multiprocessing.parent_process().join()
    else:  # where joblib gives its workers no handle to wait on
        parent = os.getppid()
        while os.getppid() == parent:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)


class Shared(Generic[Value]):
    """An argument of many calls, which a worker process unpickles once and not for each call.

    The value therefore keeps its caches between calls. Its large arrays are memory-mapped by
    joblib, so all the workers share one copy."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self._token = uuid.uuid4().hex

    @cached_property
    def _pickled(self) -> list[np.ndarray]:
        buffers: list[pickle.PickleBuffer] = []
        stream = pickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        parts = [memoryview(stream), *(buffer.raw() for buffer in buffers)]
        return [np.frombuffer(part, np.uint8) for part in parts]

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_once, (type(self.value), self._token, self._pickled)


# To bound its memory, a worker process keeps only the latest shared value of each type.
_latest: dict[type, Shared] = {}


def _unpickle_once(kind: type, token: str, pickled: list[np.ndarray]) -> Shared:
    shared = _latest.get(kind)
    if shared is None or shared._token != token:
        pickled = [each if each.size > _MAX_COPIED_BYTES else each.copy() for each in pickled]
        shared = _latest[kind] = Shared(pickle.loads(pickled[0].data, buffers=pickled[1:]))
        shared._token = token
    return shared
