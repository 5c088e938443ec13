"""Instructions on single numbers that numba's language lacks, written as those of `simd` are."""

from typing import Any

from numba import types

from kmbench.engine.numba_internals import vector_operation

_returns_integer = vector_operation(lambda *_: types.int64)


@vector_operation(lambda *_: types.float64)
def fused_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c for float64 scalars, with a single rounding even on CPUs without FMA."""
    return builder.fma(a, b, c)


@_returns_integer
def count_ones(builder: Any, mask: Any) -> Any:
    """Return how many bits of an int64 are set."""
    return builder.ctpop(mask)


@_returns_integer
def atomic_load(builder: Any, data: Any, index: Any) -> Any:
    """Atomically read data.flat[index], an int64 that other threads write."""
    return builder.load_atomic(builder.gep(data, [index]), "seq_cst", align=8)


@_returns_integer
def atomic_add(builder: Any, data: Any, index: Any, change: Any) -> Any:
    """Atomically add to data.flat[index], an int64, and return its previous value."""
    return builder.atomic_rmw("add", builder.gep(data, [index]), change, "seq_cst")
