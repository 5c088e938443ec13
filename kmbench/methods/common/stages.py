"""A cache for stages that several algorithms of a run share, such as ORCLUS in `hk-ensemble`.

Each stage is computed once. A trial that reuses a stage is still charged its computation time, so
that an algorithm's times do not depend on which other algorithms are in the run."""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from kmbench.core.problem import Problem

_MAX_CACHED_VALUES = 2**22  # the limit for each problem

Value = TypeVar("Value")


class _ThreadState(threading.local):
    reused_seconds: list[float] | None = None  # None while the cache is disabled in this thread


_thread = _ThreadState()
_cache: WeakKeyDictionary[Problem, dict[Hashable, tuple[Any, float]]] = WeakKeyDictionary()


@contextmanager
def sharing_stages() -> Iterator[list[float]]:
    """Enable the cache in this thread. Yield a list that collects the seconds of reused stages."""
    _thread.reused_seconds = []
    try:
        yield _thread.reused_seconds
    finally:
        _thread.reused_seconds = None


def is_sharing() -> bool:
    """Return whether this thread runs a benchmark's trial, which may share work with others."""
    return _thread.reused_seconds is not None


def charge_reuse(seconds: float) -> None:
    """Add the time of work that another trial has done to that of this thread's trial."""
    if _thread.reused_seconds is not None:
        _thread.reused_seconds.append(seconds)


def cached_stage(problem: Problem, key: Hashable, size: int, compute: Callable[[], Value]) -> Value:
    """Return `compute()`, from the cache if that is enabled.

    The result must depend only on the problem and the key, and must not be modified. `size` is
    roughly the number of values that it holds."""
    if not is_sharing():
        return compute()
    cached = _cache.setdefault(problem, {})
    if key in cached:
        value, seconds = cached[key]
        charge_reuse(seconds)
        return value
    start = perf_counter()
    value = compute()
    if len(cached) * size < _MAX_CACHED_VALUES:
        cached[key] = value, perf_counter() - start
    return value
