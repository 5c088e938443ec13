"""Powers of numbers from 0 to 1, a vector at a time. Numba's own are found one by one."""

import math
from typing import Any

import numpy as np

from kmbench.engine.jit import inline, vectorised
from kmbench.engine.simd import (
    DOUBLES,
    binary_exponent,
    broadcast,
    if_less,
    load_first,
    multiply_add,
    power_of_two,
    rint,
    store_first,
)

# Enough terms of each series for float64, highest first.
_ARTANH_SERIES = tuple(2 / math.log(2) / power for power in range(21, 0, -2))
_EXP_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(13, -1, -1))
_LEAST_EXPONENT = -1000.0  # anything below 2 to this power counts as zero


@inline
def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    total = broadcast(0.0)
    for coefficient in coefficients:
        total = multiply_add(total, x, broadcast(coefficient))
    return total


@inline
def _log2(x: Any) -> Any:
    whole = binary_exponent(x * broadcast(math.sqrt(2)))
    rest = x * power_of_two(broadcast(0.0) - whole)  # within a factor of root 2 of 1
    ratio = (rest - broadcast(1.0)) / (rest + broadcast(1.0))
    return multiply_add(ratio, _polynomial(_ARTANH_SERIES, ratio * ratio), whole)


@inline
def _exp2(x: Any) -> Any:
    whole = rint(x)
    return _polynomial(_EXP_SERIES, x - whole) * power_of_two(whole)


@vectorised
def fill_powers(bases: np.ndarray, exponent: float, powers: np.ndarray) -> None:
    """Fill powers with bases ** exponent, which is positive. The arrays have any one shape."""
    zero, least = broadcast(0.0), broadcast(_LEAST_EXPONENT)
    # In two loops, since the CPU overlaps more turns of a short one.
    for at in range(0, bases.size, DOUBLES):
        log = _log2(load_first(bases, at, bases.size - at))
        log = if_less(log, least, broadcast(-np.inf), log * broadcast(exponent))
        store_first(powers, at, bases.size - at, log)
    for at in range(0, bases.size, DOUBLES):
        log = load_first(powers, at, bases.size - at)
        store_first(powers, at, bases.size - at, if_less(log, least, zero, _exp2(log)))
