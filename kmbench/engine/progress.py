"""How far a long trial has come, and ending it early.

A method passes its long loops through `track`. A kernel sets a gauge instead, which is read at
its checkpoints: those are also where Ctrl-C ends it.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import numpy as np

from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import global_array, python_call, stack_address

# Between two visits to Python. Work is counted in float64 multiply-adds, of which a core does about
# ten in a nanosecond.
CHECKPOINT_WORK = 1_000_000_000

# Kernels have no thread-local storage, but each thread has its own stack, whose address picks a row
# of this table. Their number is prime, so that stacks a power of two apart get different ones.
_TALLIES = np.zeros((61, 16))
_tallies = global_array("kmbench_tallies", _TALLIES)
_WORK = 0  # the column of the work since the last visit
# Those of the gauges:
PASSES = 1  # the share made of Lloyd's passes
STEPS = 2  # the share made of a search's steps

Item = TypeVar("Item")


class _ThisThread(threading.local):
    cancelled: threading.Event | None = None  # of the pool that it works for
    listener: Callable[[float], None] | None = None
    span = 0.0, 1.0  # where the present step starts, and its width, as shares of the whole
    gauge: int | None = None


this_thread = _ThisThread()


@contextmanager
def _setting(name: str, value: object) -> Iterator[None]:
    before = getattr(this_thread, name)
    setattr(this_thread, name, value)
    try:
        yield
    finally:
        setattr(this_thread, name, before)


def listening(listener: Callable[[float], None]) -> AbstractContextManager[None]:
    """Within this, tell the listener now and then what share of this thread's work is done."""
    this_thread.span = _ThisThread.span
    return _setting("listener", listener)


def following(gauge: int) -> AbstractContextManager[None]:
    """Within this, a kernel's progress is that of this gauge."""
    return _setting("gauge", gauge)


def report_progress(share: float) -> None:
    """Report this share of the present step as done, and raise if the thread's pool is closing."""
    if this_thread.cancelled and this_thread.cancelled.is_set():
        raise KeyboardInterrupt
    if this_thread.listener:
        start, width = this_thread.span
        this_thread.listener(start + share * width)


def track(items: Iterable[Item], most: int | None = None) -> Iterator[Item]:
    """Yield the items as equal parts of the present step. `most` is their number, at most."""
    count = len(items) if isinstance(items, Sized) else most or 1
    start, width = this_thread.span
    try:
        for place, item in enumerate(items):
            this_thread.span = start + width * place / count, width / count
            report_progress(0)
            yield item
    finally:
        this_thread.span = start, width


def _visit(row: int) -> int:
    """Hear from a kernel. In the main thread, merely running Python code raises any Ctrl-C."""
    report_progress(_TALLIES[row, this_thread.gauge] if this_thread.gauge else 0)
    return 0


_visit_python = python_call(_visit)


@inline
def _own_row() -> np.int64:
    return np.int64(stack_address() >> np.uint64(20)) % len(_tallies())


@inline
def set_gauge(gauge: int, share: float) -> None:
    _tallies()[_own_row(), gauge] = share


@kernel(allocates=False)
def checkpoint(work: int) -> None:
    """Note work that was done. After enough, report progress and let Python end the kernel."""
    tallies, row = _tallies(), _own_row()
    tallies[row, _WORK] += work
    if tallies[row, _WORK] >= CHECKPOINT_WORK:
        tallies[row, _WORK] = 0
        _visit_python(row)
