"""The threads of a single fit: how many to use, and starting and stopping them.

A `thread_team` shares the loops inside kernels, and a `thread_map` runs whole calls in parallel.
Results never depend on the number of threads.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np

from kmbench.engine.progress import this_thread
from kmbench.engine.sharing import TICKET, WORK_QUEUE, WORKERS, add_workers, worker_loop
from kmbench.engine.thread_limits import limit_to_one, max_threads

# The overhead of an iteration, expressed as a number of extra features and centres.
_FEATURES_OVERHEAD = 16
_CENTRES_OVERHEAD = 8
# With less work than this, starting a thread takes more time than it saves.
_MIN_WORK_PER_THREAD = 4e6
_IDLE_SECONDS = 0.0005  # how long an idle worker sleeps before it checks the queue again


def iteration_work(n: int, d: int, k: int) -> int:
    """Return the work of comparing n samples of d features with k centres."""
    return n * (d + _FEATURES_OVERHEAD) * (k + _CENTRES_OVERHEAD)


def threads_for(work: float) -> int:
    """Return how many threads should share this much work."""
    useful = int(work / _MIN_WORK_PER_THREAD)
    return min(useful, max_threads()) if useful > 1 else 1


@contextmanager
def thread_team(threads: int) -> Iterator[None]:
    """Share the kernels' parallel loops among this many threads, including the calling one."""
    if threads == 1:
        yield
        return
    # Load the workers' kernel here. A worker would still be compiling after a short fit had ended,
    # and numba's compiler intercepts the warnings of all threads.
    worker_loop(0, np.ones(1, np.int64))
    stopped = np.zeros(1, np.int64)
    process = os.getpid()
    add_workers(threads - 1)
    try:
        for thread in range(1, threads):
            threading.Thread(target=_run_worker, args=(thread, stopped)).start()
        yield
    finally:
        stopped[0] = True
        if os.getpid() == process:  # in a forked child, the count has already been reset
            add_workers(1 - threads)


def _run_worker(thread: int, stopped: np.ndarray) -> None:
    ticket = None
    while not stopped[0]:
        if ticket == WORK_QUEUE[TICKET]:  # no loop has been submitted since the last check
            time.sleep(_IDLE_SECONDS)
        else:
            worker_loop(thread, stopped)
            # A loop may have opened while this thread waited for the GIL. Its ticket is odd, so
            # rounding down makes the next check join it.
            ticket = WORK_QUEUE[TICKET] // 2 * 2


class Pool(ThreadPoolExecutor):
    """A thread pool whose running kernels stop at their next checkpoint when it is shut down."""

    def __init__(self, threads: int) -> None:
        self._cancelled = threading.Event()
        super().__init__(threads, "kmbench", setattr, (this_thread, "cancelled", self._cancelled))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._cancelled.set()
        super().shutdown(wait, cancel_futures=cancel_futures)


@contextmanager
def thread_map(threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield a `map` that runs on this many threads. Leaving the context cancels unfinished calls.

    The pool occupies the cores, so the calls themselves use no further threads.
    """
    if threads == 1:
        yield map
        return
    with limit_to_one(engine=True), Pool(threads) as pool:
        yield pool.map


def limit_blas_during_team() -> AbstractContextManager[None]:
    """Limit BLAS to one thread if a `thread_team` has workers.

    BLAS's threads would compete for their cores, and busy-wait there long after each call.
    """
    return limit_to_one(blas=True) if WORK_QUEUE[WORKERS] else nullcontext()
