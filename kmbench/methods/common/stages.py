"""Stages that several rows of a run have in common, such as the ORCLUS within `hk-ensemble`.

Each is computed once. A trial that finds one done is still charged its time, so that no row's
figures depend on which others are in the run.
"""

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from kmbench.core.problem import Problem

_MAX_CELLS = 2**22  # kept for one problem

Value = TypeVar("Value")


class _Sharing(threading.local):
    spared: list[float] | None = None  # None: this thread shares nothing


_sharing = _Sharing()
_done: WeakKeyDictionary[Problem, dict[Hashable, tuple[Any, float]]] = WeakKeyDictionary()


@contextmanager
def sharing_stages() -> Iterator[list[float]]:
    """Within this, stages are shared. The list gets the seconds of each that was found done."""
    _sharing.spared = []
    try:
        yield _sharing.spared
    finally:
        _sharing.spared = None


def stage(problem: Problem, key: Hashable, cells: int, compute: Callable[[], Value]) -> Value:
    """Return `compute()`, which the problem and the key must determine and nobody may change.

    `cells` is roughly how many numbers it holds."""
    if _sharing.spared is None:
        return compute()
    done = _done.setdefault(problem, {})
    if key in done:
        value, seconds = done[key]
        _sharing.spared.append(seconds)
        return value
    began = perf_counter()
    value = compute()
    if len(done) * cells < _MAX_CELLS:
        done[key] = value, perf_counter() - began
    return value
