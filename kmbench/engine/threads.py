"""Threads within one fit. Results never depend on their number.

They follow BLAS's limit, so that OMP_NUM_THREADS, threadpoolctl and joblib's workers all hold
them back as they do scikit-learn's.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from kmbench.engine.progress import this_thread
from kmbench.engine.sharing import HELPERS, POOLS, TICKET, WORK_QUEUE, worker_loop

# A pass takes about as long as if there were this many more features and centres.
_FEATURES_OVERHEAD = 16
_CENTRES_OVERHEAD = 8
# With less to do, a thread costs more to start than it saves.
_MIN_WORK_PER_THREAD = 4e6
_REST_SECONDS = 0.0005  # how long an idle helper leaves its core to others

_counting = threading.Lock()
_limits: list[Any] = []  # the limit on BLAS, once for each `blas_in_turn` that is open
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=lambda: WORK_QUEUE.fill(0))


@cache
def _blas() -> ThreadpoolController:
    """Finding the libraries takes longer than a thousand small trials, so it is done once."""
    return ThreadpoolController().select(user_api="blas")


def _blas_libraries() -> list[Any]:
    return _blas().lib_controllers


def pass_work(n: int, d: int, k: int) -> int:
    """Return the work of comparing n samples of d features with k centres."""
    return n * (d + _FEATURES_OVERHEAD) * (k + _CENTRES_OVERHEAD)


def threads_for(work: float) -> int:
    """Return how many threads should share this much work."""
    useful = int(work / _MIN_WORK_PER_THREAD)
    if useful < 2 or this_thread.cancelled:  # pools do not nest
        return 1
    limits = [library.num_threads for library in _blas_libraries()]
    return min(useful, min(limits, default=os.cpu_count() or 1))


def _count(entry: int, change: int) -> None:
    with _counting:
        WORK_QUEUE[entry] += change


@contextmanager
def thread_team(threads: int) -> Iterator[None]:
    """Within this, that many threads share kernels' loops."""
    dismissed = np.zeros(1, np.int64)
    _count(HELPERS, threads - 1)
    try:
        for thread in range(1, threads):
            threading.Thread(target=_help, args=(thread, dismissed)).start()
        yield
    finally:
        dismissed[0] = True
        _count(HELPERS, 1 - threads)


def _help(thread: int, dismissed: np.ndarray) -> None:
    ticket = None
    while not dismissed[0]:
        if ticket == WORK_QUEUE[TICKET]:  # nothing has been posted meanwhile
            time.sleep(_REST_SECONDS)
        else:
            worker_loop(thread, dismissed)
            ticket = WORK_QUEUE[TICKET]


class Pool(ThreadPoolExecutor):
    """A pool of threads whose kernels end at their next checkpoint when it is shut down."""

    def __init__(self, threads: int) -> None:
        self._cancelled = threading.Event()
        super().__init__(threads, "kmbench", setattr, (this_thread, "cancelled", self._cancelled))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._cancelled.set()
        super().shutdown(wait, cancel_futures=cancel_futures)


@contextmanager
def thread_map(threads: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Yield a `map` that runs on that many threads. Leaving early cancels what still runs."""
    if threads == 1:
        yield map
        return
    pool = Pool(threads)
    _count(POOLS, 1)
    try:
        yield pool.map
    finally:
        _count(POOLS, -1)
        pool.shutdown()


@contextmanager
def blas_in_turn() -> Iterator[None]:
    """Within this, BLAS starts no threads if there are helpers. Its own would take their cores,
    and spin there long after its work."""
    if not WORK_QUEUE[HELPERS]:
        yield
        return
    with _counting:  # the limit is the whole process's, and fits in other threads may overlap
        _limits.append(_limits[0] if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _counting:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()
