"""Limits on the threads of the engine, BLAS and OpenMP.

The limits on the engine and BLAS apply to the whole process. They may be nested, or overlap in
several threads, and each is lifted when the last context that requires it ends.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import scipy.linalg  # noqa: F401 (SciPy has its own BLAS, which must be loaded to be found)
from threadpoolctl import ThreadpoolController

from kmbench.engine.sharing import SERIAL, WORK_QUEUE


class _Limit(NamedTuple):
    """An open `limit_to_one` context."""

    thread: int  # the thread that opened it
    engine: bool
    blas: bool


_lock = threading.Lock()
_open_limits: list[_Limit] = []
_original_blas: dict[str, tuple[Any, int]] = {}  # by file: each limited library and its threads
_controller: ThreadpoolController | None = None
_modules_at_scan = 0


def _libraries(rescan: bool = False) -> ThreadpoolController:
    """Return the controller of the loaded BLAS and OpenMP libraries.

    A controller sees only the libraries that were loaded when it was created, and creating one
    takes milliseconds. `rescan` therefore replaces it only if a module has been imported since.
    """
    global _controller, _modules_at_scan
    if _controller is None or (rescan and _modules_at_scan != len(sys.modules)):
        _controller, _modules_at_scan = ThreadpoolController(), len(sys.modules)
    return _controller


def _blas_libraries() -> list[Any]:
    return _libraries().select(user_api="blas").lib_controllers


def max_threads() -> int:
    """Return the number of threads that the engine may use.

    This is BLAS's limit, which OMP_NUM_THREADS, threadpoolctl and joblib all set. Where
    threadpoolctl finds no BLAS, as with Apple's Accelerate, OpenMP's limit applies instead.
    """
    if WORK_QUEUE[SERIAL]:
        return 1
    if blas := _blas_libraries():
        return min(library.num_threads for library in blas)
    limits = [os.cpu_count() or 1, *(each.num_threads for each in _libraries().lib_controllers)]
    # The variable may list one number for each level of nesting.
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        limits.append(int(requested))
    return min(limits)


def _apply_limits() -> None:
    """Make the engine and BLAS agree with the open contexts. The caller must hold the lock."""
    WORK_QUEUE[SERIAL] = any(limit.engine for limit in _open_limits)
    if any(limit.blas for limit in _open_limits):
        for library in _blas_libraries():
            _original_blas.setdefault(library.filepath, (library, library.num_threads))
            library.set_num_threads(1)
    else:
        for library, threads in _original_blas.values():
            library.set_num_threads(threads)
        _original_blas.clear()


@contextmanager
def limit_to_one(*, engine: bool = False, blas: bool = False) -> Iterator[None]:
    """Limit the engine, BLAS or both to one thread, throughout the process."""
    limit = _Limit(threading.get_ident(), engine, blas)
    try:
        with _lock:
            _open_limits.append(limit)
            _apply_limits()
        yield
    finally:
        with _lock:
            _open_limits.remove(limit)
            _apply_limits()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Limit the engine, BLAS and OpenMP to one thread. Also usable as a decorator.

    With more threads, BLAS would round differently from machine to machine. OpenMP's limit applies
    only to the calling thread, and a library that is loaded inside the context is not limited, so
    code that imports scikit-learn late must enter the context again.
    """
    openmp = _libraries(rescan=True).select(user_api="openmp")
    with limit_to_one(engine=True, blas=True), openmp.limit(limits=1):
        yield


def _reset_after_fork() -> None:
    """Drop the limits of the parent's other threads, which do not exist in the child."""
    _open_limits[:] = [limit for limit in _open_limits if limit.thread == threading.get_ident()]
    _apply_limits()
    _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_reset_after_fork
    )
