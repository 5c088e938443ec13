"""Parallel loops inside kernels.

A kernel passes a loop to `parallel_sum`, which splits it into tasks. If a `thread_team` is active,
the kernel submits the loop to a queue in shared memory. The workers poll that queue without leaving
compiled code, because an iteration can take less time than waking a thread. The submitter also runs
tasks, and waits only for those that a worker has started. The split does not depend on the number
of workers, so neither does the result.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from kmbench.engine.jit import deferred, inline, kernel
from kmbench.engine.numba_internals import (
    bind,
    c_function,
    call_bound,
    global_array,
    raise_if_failed,
    try_call_bound,
)
from kmbench.engine.progress import CHECKPOINT_WORK, checkpoint
from kmbench.engine.simd import atomic_add, atomic_load

_TASK_WORK = 100_000  # with less work, moving a task to another core takes more time than it saves
_BATCH_TASKS = 1024  # the maximum number of tasks that are submitted at once
_POLLS_PER_YIELD = 4096
_MAX_IDLE_POLLS = 4_000_000  # a worker polls an empty queue for 1 to 2 ms before it sleeps

# The queue is an int64 array. Entries that different threads write lie in different cache lines.
_LINE = 16
_MAX_THREADS = 64
WORKERS = 0  # the number of worker threads
SERIAL = 1  # nonzero while `thread_limits` limits the engine to one thread
_SUBMITTERS = 1 * _LINE  # the number of kernels that want the queue; the first one owns it
TICKET = 2 * _LINE  # incremented when a loop opens and when it closes, so odd while one is open
_FUNCTION, _ARGUMENTS, _START, _STOP, _STEP, _THREADS = range(TICKET + 1, TICKET + 7)
_BUSY_WORKERS = 3 * _LINE  # the number of workers that have joined the open loop
# The number of tasks that have failed, and the first one's exception.
_FAILURES, _ERROR_CODE, _EXCEPTION = range(_BUSY_WORKERS + 1, _BUSY_WORKERS + 4)
_STARTED = 4 * _LINE  # one line for each thread: the number of started tasks in its part

WORK_QUEUE = np.zeros(_STARTED + _MAX_THREADS * _LINE, np.int64)
_RESULTS = np.zeros(_BATCH_TASKS)
_queue = global_array("kmbench_queue", WORK_QUEUE)
_results = global_array("kmbench_results", _RESULTS)

if hasattr(os, "register_at_fork"):  # a forked child has none of its parent's other threads
    os.register_at_fork(after_in_child=lambda: WORK_QUEUE.fill(0))

# On a busy machine, a waiting thread may occupy the core that the awaited thread needs.
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
_yield_core = c_function("kmbench_yield", ctypes.cast(_yield, ctypes.c_void_p).value or 0)


@inline
def _count_poll(polls: int) -> int:
    """Return polls + 1, and periodically yield the core to other threads."""
    if polls % _POLLS_PER_YIELD == _POLLS_PER_YIELD - 1:
        _yield_core()
    return polls + 1


@kernel(allocates=False)
def add_workers(change: int) -> None:
    """Change the number of workers atomically, since fits in several threads may overlap."""
    atomic_add(_queue(), WORKERS, change)


@inline
def team_size() -> int:
    """Return the number of threads that would share a loop at this moment."""
    return 1 if _queue()[SERIAL] else min(_queue()[WORKERS] + 1, _MAX_THREADS)


@inline
def task_size(work_each: int) -> int:
    """Return the number of loop indices in a task, if each index takes this much work."""
    return _TASK_WORK // (work_each + 1) + 1


@kernel(allocates=False)
def _run_tasks(thread: int) -> None:
    """Run tasks of the open loop until all of them have been started.

    Each thread begins with its own part, whose data may still be in its cache from the previous
    iteration, and then takes tasks from the other parts.
    """
    queue = _queue()
    bound = queue[_FUNCTION], queue[_ARGUMENTS]
    start, stop, step, threads = queue[_START], queue[_STOP], queue[_STEP], queue[_THREADS]
    tasks = (stop - start + step - 1) // step
    for offset in range(threads):
        part = (thread + offset) % threads
        while True:
            task = part * tasks // threads + atomic_add(queue, _STARTED + part * _LINE, 1)
            if task >= (part + 1) * tasks // threads:
                break
            first = start + task * step
            result, error_code, exception = try_call_bound(bound, first, min(first + step, stop))
            _results()[task] = result
            if error_code and atomic_add(queue, _FAILURES, 1) == 0:
                queue[_ERROR_CODE], queue[_EXCEPTION] = error_code, exception


@kernel(allocates=False)
def worker_loop(thread: int, stopped: np.ndarray) -> None:
    """Join each submitted loop, until stopped[0] is set or the queue has been idle for a while."""
    queue = _queue()
    joined = polls = 0
    while polls < _MAX_IDLE_POLLS and not atomic_load(stopped, 0):
        polls = _count_poll(polls)
        ticket = atomic_load(queue, TICKET)
        if ticket & 1 and ticket != joined:
            atomic_add(queue, _BUSY_WORKERS, 1)
            # If the loop is still open, its submitter is certain to wait for this worker.
            if atomic_load(queue, TICKET) == ticket:
                _run_tasks(thread)
            atomic_add(queue, _BUSY_WORKERS, -1)
            joined = ticket
            polls = 0


@inline
def _acquire_queue() -> bool:
    """Take ownership of the queue if no other kernel has it. Return whether that succeeded."""
    if atomic_add(_queue(), _SUBMITTERS, 1) == 0:
        return True
    atomic_add(_queue(), _SUBMITTERS, -1)
    return False


@inline
def _run_in_team(bound: tuple[int, int], start: int, stop: int, step: int, total: float) -> float:
    """Run the tasks from start to stop with the workers, and return total plus their results.

    The caller must own the queue, which is released here even if a task raises.
    """
    queue = _queue()
    queue[_FUNCTION], queue[_ARGUMENTS] = bound
    queue[_START], queue[_STOP], queue[_STEP] = start, stop, step
    queue[_THREADS] = team_size()
    queue[_FAILURES] = queue[_ERROR_CODE] = 0
    for part in range(queue[_THREADS]):
        queue[_STARTED + part * _LINE] = 0
    atomic_add(queue, TICKET, 1)
    _run_tasks(0)
    atomic_add(queue, TICKET, 1)
    polls = 0
    while atomic_load(queue, _BUSY_WORKERS):
        polls = _count_poll(polls)
    for task in range((stop - start + step - 1) // step):
        total += _results()[task]
    error_code, exception = queue[_ERROR_CODE], queue[_EXCEPTION]
    atomic_add(queue, _SUBMITTERS, -1)
    raise_if_failed(error_code, exception)
    return total


@deferred
def _run_batches(bound: tuple[int, int], size: int, step: int, work_each: int) -> float:
    """Run a loop's tasks in batches, with a checkpoint after each. Return the sum of results."""
    batch = step * min(CHECKPOINT_WORK // (step * work_each + 1) + team_size(), _BATCH_TASKS)
    total = 0.0
    for start in range(0, size, batch):
        stop = min(start + batch, size)
        if stop - start > step and team_size() > 1 and _acquire_queue():
            total = _run_in_team(bound, start, stop, step, total)
        else:
            for first in range(start, stop, step):
                total += call_bound(bound, first, min(first + step, stop))
        checkpoint((stop - start) * work_each)
    return total


@kernel(allocates=False)
def _run_loop(bound: tuple[int, int], size: int, step: int, work_each: int) -> float:
    if size > step:
        return _run_batches(bound, size, step, work_each)
    total = call_bound(bound, 0, size)
    checkpoint(size * work_each)
    return total


@inline
def parallel_sum(
    task: Callable[..., Any], arguments: tuple[Any, ...], size: int, step: int, work_each: int
) -> float:
    """Return the sum of `task(*arguments, start, stop)` over range(size), `step` indices at a time.

    Tasks may run concurrently and in any order. An exception that a task raises is raised here.
    A task must not call Python, so it may reach neither a checkpoint nor a deferred kernel.
    `work_each` is the approximate work of one index, in the units of `checkpoint`.
    """
    return _run_loop(bind(task, arguments), size, step, work_each)
