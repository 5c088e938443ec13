"""Small helpers for the arrays and bounds that kernels work on."""

import numpy as np
from numpy.typing import DTypeLike

from kmbench.engine.jit import inline, kernel, vectorised

# Distance bounds are float32. Every operation rounds them outwards by more than its own error.
ROUND_UP = np.float32(1 + 2.0**-22)
ROUND_DOWN = np.float32(1 - 2.0**-22)
_SQUARE_UNDERFLOW = np.float32(1e-37)  # exceeds any square that underflows in float32
_ROOT_UNDERFLOW = np.float32(1e-18)  # exceeds the square root of _SQUARE_UNDERFLOW
# For smaller data, copying to float64 is faster than compiling the kernels for float32.
MIN_FLOAT32_VALUES = 100_000


def kernel_input(array: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Return a read-only, C-ordered view or copy, which is the form in which kernels take data.

    A kernel that also received writeable data would be compiled twice.
    """
    view = np.ascontiguousarray(array, dtype).view()
    view.flags.writeable = False
    return view


def float_input(X: np.ndarray) -> np.ndarray:
    """Return the `kernel_input` of X in float64, except that large float32 data stays float32."""
    keep_float32 = X.dtype == np.float32 and X.size >= MIN_FLOAT32_VALUES
    return kernel_input(X, np.float32 if keep_float32 else np.float64)


@inline
def round_up(count: int, step: int) -> int:
    """Return the smallest multiple of `step` that is at least `count`."""
    return (count + step - 1) // step * step


@inline
def sqrt_up(squared: float) -> np.float32:
    """Return a float32 upper bound on the square root."""
    return np.sqrt(np.float32(squared) + _SQUARE_UNDERFLOW) * ROUND_UP


@inline
def sqrt_down(squared: float) -> np.float32:
    """Return a float32 lower bound on the square root."""
    return np.sqrt(np.float32(squared)) * ROUND_DOWN - _ROOT_UNDERFLOW


@kernel(allocates=False)
def argmin(values: np.ndarray) -> int:
    """Return the first index of the minimum. `np.argmin` takes much longer to compile."""
    lowest, least = 0, np.inf
    for index in range(len(values)):
        if values[index] < least:
            lowest, least = index, values[index]
    return lowest


@kernel(allocates=False)
def argmin_2d(table: np.ndarray, row_minima: np.ndarray) -> tuple[int, int]:
    """Return the row and column of the first minimum of a table.

    `row_minima` holds a lower bound on each row's minimum, so that most rows need not be searched.
    The bounds of the searched rows are tightened in place.
    """
    while True:
        row = argmin(row_minima)
        column = argmin(table[row])
        if not table[row, column] > row_minima[row]:
            return row, column
        row_minima[row] = table[row, column]


@vectorised
def add_into(source: np.ndarray, target: np.ndarray) -> None:
    """Add `source` to `target`, an array of the same size."""
    for index in range(source.size):
        target.flat[index] += source.flat[index]


@inline
def count_unequal(a: np.ndarray, b: np.ndarray) -> int:
    """Return the number of positions at which a (n) and b (n) differ."""
    count = 0
    for i in range(len(a)):
        count += a[i] != b[i]
    return count
