"""Loops that other threads can help with.

A kernel hands a loop to `parallel_sum`, which cuts it into tasks. If there is a `thread_team`,
it posts the loop on a board in memory, which they watch without leaving compiled code: a pass may
take less time than waking a thread does. The poster works too, and waits only for tasks that have
been begun. The cuts do not depend on the helpers, so neither do the results.
"""

import ctypes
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
)
from kmbench.engine.progress import CHECKPOINT_WORK, checkpoint
from kmbench.engine.scalars import atomic_add, atomic_load

_TASK_WORK = 100_000  # with less, handing a task to another core costs more than it saves
_WAVE_TASKS = 1024  # the most that are posted at once
_LOOKS_PER_YIELD = 4096
_PATIENCE = 4_000_000  # a helper's looks at an empty board, a millisecond or two, before it rests

# The board is a table of int64 with a row for each subject, so that each has its own cache line.
_LINE = 16
_MAX_THREADS = 64
HELPERS = 0  # how many there are
POOLS = 1  # how many pools of threads are at work, and so leave no core for helpers
_POSTERS = 1 * _LINE  # how many kernels want the board; the first has it
TICKET = 2 * _LINE  # counts the openings and closings of loops, so it is odd while one is open
_FUNCTION, _ARGUMENTS, _START, _STOP, _STEP, _THREADS = range(TICKET + 1, TICKET + 7)
_INSIDE = 3 * _LINE  # how many helpers are at the open loop
_BEGUN = 4 * _LINE  # a row for each thread: how many tasks of its part have been begun

WORK_QUEUE = np.zeros(_BEGUN + _MAX_THREADS * _LINE, np.int64)
_RESULTS = np.zeros(_WAVE_TASKS)
_board = global_array("kmbench_board", WORK_QUEUE)
_results = global_array("kmbench_results", _RESULTS)

# On a busy machine, the thread that is waited for may need the very core of the one that waits.
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
_yield_core = c_function("kmbench_yield", ctypes.cast(_yield, ctypes.c_void_p).value or 0)


@inline
def _look_again(looks: int) -> int:
    """Count one more look at the board, and now and then offer the core to other threads."""
    if looks % _LOOKS_PER_YIELD == _LOOKS_PER_YIELD - 1:
        _yield_core()
    return looks + 1


@inline
def team_size() -> int:
    """Return how many threads would share a loop now."""
    return 1 if _board()[POOLS] else min(_board()[HELPERS] + 1, _MAX_THREADS)


@inline
def task_size(work_each: int) -> int:
    """Return how many turns of a loop make a task, if each takes this much work."""
    return _TASK_WORK // (work_each + 1) + 1


@kernel(allocates=False)
def _run_tasks(thread: int) -> None:
    """Run tasks of the open loop until all have been begun.

    Each thread starts with a part of its own, whose data its cache may hold from the last pass.
    """
    board = _board()
    bound = board[_FUNCTION], board[_ARGUMENTS]
    start, stop, step, threads = board[_START], board[_STOP], board[_STEP], board[_THREADS]
    tasks = (stop - start + step - 1) // step
    for turn in range(threads):
        part = (thread + turn) % threads
        while True:
            task = part * tasks // threads + atomic_add(board, _BEGUN + part * _LINE, 1)
            if task >= (part + 1) * tasks // threads:
                break
            first = start + task * step
            _results()[task] = call_bound(bound, first, min(first + step, stop))


@kernel(allocates=False)
def worker_loop(thread: int, dismissed: np.ndarray) -> None:
    """Join in each loop that is posted, until dismissed[0] is set or none comes for a while."""
    board = _board()
    joined = looks = 0
    while looks < _PATIENCE and not atomic_load(dismissed, 0):
        looks = _look_again(looks)
        ticket = atomic_load(board, TICKET)
        if ticket & 1 and ticket != joined:
            atomic_add(board, _INSIDE, 1)
            if atomic_load(board, TICKET) == ticket:  # from here on, the poster would wait
                _run_tasks(thread)
            atomic_add(board, _INSIDE, -1)
            joined = ticket
            looks = 0


@inline
def _run_wave(bound: tuple[int, int], start: int, stop: int, step: int, total: float) -> float:
    """Run tasks from start to stop, with help if the board is free. Add their results to total."""
    board = _board()
    wanted = stop - start > step and team_size() > 1
    if wanted and atomic_add(board, _POSTERS, 1) == 0:
        board[_FUNCTION], board[_ARGUMENTS] = bound
        board[_START], board[_STOP], board[_STEP] = start, stop, step
        board[_THREADS] = team_size()
        for part in range(board[_THREADS]):
            board[_BEGUN + part * _LINE] = 0
        atomic_add(board, TICKET, 1)
        _run_tasks(0)
        atomic_add(board, TICKET, 1)
        looks = 0
        while atomic_load(board, _INSIDE):
            looks = _look_again(looks)
        for task in range((stop - start + step - 1) // step):
            total += _results()[task]
    else:
        for first in range(start, stop, step):
            total += call_bound(bound, first, min(first + step, stop))
    if wanted:
        atomic_add(board, _POSTERS, -1)
    return total


@deferred
def _run_waves(bound: tuple[int, int], size: int, step: int, work_each: int) -> float:
    """Run a loop's tasks in waves, with a checkpoint after each. Return the sum of the results."""
    wave = step * min(CHECKPOINT_WORK // (step * work_each + 1) + team_size(), _WAVE_TASKS)
    total = 0.0
    for start in range(0, size, wave):
        stop = min(start + wave, size)
        total = _run_wave(bound, start, stop, step, total)
        checkpoint((stop - start) * work_each)
    return total


@kernel(allocates=False)
def _run_loop(bound: tuple[int, int], size: int, step: int, work_each: int) -> float:
    if size > step:
        total = _run_waves(bound, size, step, work_each)
    else:
        total = call_bound(bound, 0, size)
        checkpoint(size * work_each)
    if total == -np.inf:
        raise MemoryError
    return total


@inline
def parallel_sum(
    task: Callable[..., Any], arguments: tuple[Any, ...], size: int, step: int, work_each: int
) -> float:
    """Return the sum of `task(*arguments, start, stop)` over `size` turns, `step` at a time.

    Tasks may run at once and in any order. They reach no checkpoint, and can fail only for want of
    memory. `work_each` is roughly the work of one turn, as `checkpoint` counts it.
    """
    return _run_loop(bind(task, arguments), size, step, work_each)
