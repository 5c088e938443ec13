"""Progress reports and cancellation during a long trial.

A method written in Python passes its long loops through `track`. A kernel sets a gauge instead,
which is read at the kernel's checkpoints. Ctrl-C also interrupts a kernel at a checkpoint.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

import numpy as np

from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import global_array, python_call, stack_address

# The work between two callbacks to Python. Work is measured in float64 multiply-adds, of which a
# core performs about ten per nanosecond.
CHECKPOINT_WORK = 1_000_000_000

# Kernels have no thread-local storage, so the address of a thread's stack selects its row of this
# table. The number of rows is prime, so that stacks a power of two apart get different rows.
_COUNTERS = np.zeros((61, 16))
_counters = global_array("kmbench_counters", _COUNTERS)
_WORK = 0  # the column of the work done since the last callback
# The columns of the gauges:
ITERATIONS = 1  # the completed fraction of Lloyd's iterations
STEPS = 2  # the completed fraction of a search's steps

Item = TypeVar("Item")


class _ThreadState(threading.local):
    cancelled: threading.Event | None = None  # set when this thread's pool shuts down
    listener: Callable[[float], None] | None = None
    span = 0.0, 1.0  # the start and width of the current step, as fractions of the whole
    gauge: int | None = None


this_thread = _ThreadState()


@contextmanager
def _thread_attribute(name: str, value: object) -> Iterator[None]:
    before = getattr(this_thread, name)
    setattr(this_thread, name, value)
    try:
        yield
    finally:
        setattr(this_thread, name, before)


def progress_listener(listener: Callable[[float], None]) -> AbstractContextManager[None]:
    """Periodically call the listener with the completed fraction of this thread's work.

    The listener may raise an exception to cancel the work.
    """
    this_thread.span = _ThreadState.span
    return _thread_attribute("listener", listener)


def use_gauge(gauge: int) -> AbstractContextManager[None]:
    """Use this gauge as the progress of the kernels that run inside the context."""
    return _thread_attribute("gauge", gauge)


def report_progress(fraction: float) -> None:
    """Report this fraction of the current step as complete.

    Raise KeyboardInterrupt if the thread's pool is shutting down.
    """
    if this_thread.cancelled and this_thread.cancelled.is_set():
        raise KeyboardInterrupt
    if this_thread.listener:
        start, width = this_thread.span
        this_thread.listener(start + fraction * width)


def track(items: Iterable[Item], max_items: int | None = None) -> Iterator[Item]:
    """Yield the items, and report each as an equal part of the current step.

    `max_items` is an upper bound on the number of items, for iterables that have no length.
    """
    count = len(items) if isinstance(items, Sized) else max_items or 1
    start, width = this_thread.span
    try:
        for index, item in enumerate(items):
            this_thread.span = start + width * index / count, width / count
            report_progress(0)
            yield item
    finally:
        this_thread.span = start, width


def _on_checkpoint(row: int) -> int:
    """Report progress from a kernel. In the main thread, this also raises a pending Ctrl-C."""
    report_progress(_COUNTERS[row, this_thread.gauge] if this_thread.gauge else 0)
    return 0


_call_on_checkpoint = python_call(_on_checkpoint)


@inline
def _own_row() -> np.int64:
    return np.int64(stack_address() >> np.uint64(20)) % len(_counters())


@inline
def set_gauge(gauge: int, fraction: float) -> None:
    _counters()[_own_row(), gauge] = fraction


@kernel(allocates=False)
def checkpoint(work: int) -> None:
    """Count completed work. Periodically report progress and let Python interrupt the kernel."""
    counters, row = _counters(), _own_row()
    counters[row, _WORK] += work
    if counters[row, _WORK] >= CHECKPOINT_WORK:
        counters[row, _WORK] = 0
        _call_on_checkpoint(row)
