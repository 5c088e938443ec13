"""All code that relies on numba's private API: its compiler, its cache and its intrinsics.

A new release of numba can break only this package, and pyproject.toml therefore caps numba's
version. Kernels are declared with the decorators of `jit`, and vector operations in `simd`.
"""

from numba.cpython.unsafe.numbers import trailing_zeros

from kmbench.engine.numba_internals.compiler import make_kernel, on_compile
from kmbench.engine.numba_internals.intrinsics import (
    VECTOR_BITS,
    Vector,
    bind,
    c_function,
    call_bound,
    copy_into,
    empty,
    global_array,
    python_call,
    raise_if_failed,
    read_only,
    stack_address,
    try_call_bound,
    vector_operation,
    zeros,
)

__all__ = [
    "VECTOR_BITS",
    "Vector",
    "bind",
    "c_function",
    "call_bound",
    "copy_into",
    "empty",
    "global_array",
    "make_kernel",
    "on_compile",
    "python_call",
    "raise_if_failed",
    "read_only",
    "stack_address",
    "trailing_zeros",
    "try_call_bound",
    "vector_operation",
    "zeros",
]
