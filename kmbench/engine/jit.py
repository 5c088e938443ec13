"""Decorators that turn a function into a kernel, which is compiled on first use and cached.

A kernel may call only kernels of its own file or of the engine. Its cached code depends on theirs,
and the cache detects no edit to any other file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from kmbench.engine.numba_internals import make_kernel


def kernel(function: Callable[..., Any] | None = None, *, allocates: bool = True) -> Any:
    """Compile a kernel.

    A kernel that allocates no arrays is faster with `allocates=False`, which turns off reference
    counting.
    """
    if function is None:
        return partial(kernel, allocates=allocates)
    return make_kernel(function, "linked", allocates=allocates)


def vectorised(function: Callable[..., Any]) -> Any:
    """Compile a non-allocating kernel, and let the compiler unroll and vectorise its loops."""
    return make_kernel(function, "linked", allocates=False, vectorised=True)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a non-allocating function into each calling kernel. Python cannot call it."""
    return make_kernel(function, "inline", allocates=False)


def deferred(function: Callable[..., Any]) -> Any:
    """Compile a kernel only when a calling kernel first reaches it. It must return a number.

    Small jobs then do not compile code that only large jobs run. Callers receive the result as a
    float. `warm_up_deferred` must reach every deferred kernel.
    """
    return make_kernel(function, "deferred", allocates=True)
