"""The decorators that turn a function into a kernel: compiled on first use, and cached on disk.

A kernel may call only kernels of its own file or of the engine. Its cached code depends on
theirs, and the cache notices no other edit.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from kmbench.engine.numba_internals import make_kernel


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True) -> Any:
    """Compile a kernel. One that allocates no arrays is faster with `allocates=False`, which turns
    off reference counting."""
    if function is None:
        return partial(kernel, allocates=allocates)
    return make_kernel(function, "linked", allocates=allocates)


def vectorised(function: Callable[..., Any]) -> Any:
    """Compile a lean kernel whose plain loops should be unrolled and turned into vector code."""
    return make_kernel(function, "linked", allocates=False, vectorised=True)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a lean helper into each kernel that calls it. A call from Python raises TypeError."""
    return make_kernel(function, "inline", allocates=False)


def deferred(function: Callable[..., Any]) -> Any:
    """Compile a kernel that returns a number, as a float, only when a caller first reaches it.

    That spares small jobs the code that only large ones run. `warm_up.py` must reach it."""
    return make_kernel(function, "deferred", allocates=True)
