"""Rows quantised to 16-bit integers, which take a quarter of the memory and have exact products.

Each row is shifted by an origin inside the data, scaled to the 16-bit range and rounded. A packed
row consists of 32-bit words: the features, two per word, and then a footer of three float32 values.
In wide data both parts are padded to whole vectors, the features with zeros.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import deferred, inline, kernel
from kmbench.engine.rows import add_row
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    DOUBLES,
    SINGLES,
    broadcast,
    load,
    load_doubles,
    load_first_doubles,
    multiply_add,
    prefetch,
    rint,
    store,
    store_as_pairs,
    sum_lanes,
)

# The words of the footer, as indices from the end of the row. The rounded point is SCALE times the
# integers.
SCALE = -3
NORM = -2  # the rounded point's squared length
ERROR = -1  # an upper bound on its distance from the true point
FOOTER = 3

WIDE_FEATURES = 128  # from this width on, rows are padded as `elkan` requires, at little cost
CHUNK = 128  # the number of words multiplied at a time, so that a tile stays in the cache
# The Euclidean length to which a row's longest chunk is scaled. Each feature then fits in an int16,
# and a dot product over two chunks fits in an int32.
LENGTH = 32_000
_MIN_SCALE = 1e-30  # for a row at the origin
_ERROR_MARGIN = 0.01  # in units of the scale; covers the rounding of ERROR itself
_ORIGIN_SAMPLES = 16  # the mean of this many samples is close enough to the data's centre
_SPARE_ROWS = 4  # padding, so that the screen can read whole vectors and four centres at a time
_ROW_WORK = 100  # the work of a row's square roots and divisions


@inline
def origin_shape(d: int) -> tuple[int, int]:
    return 1, round_up(d, 2 * DOUBLES)


@inline
def _centred(X: np.ndarray, i: int, t: int, origin: np.ndarray) -> tuple[Any, Any]:
    """Return two vectors of X[i] - origin, from feature t on, padded with zeros.

    Two vectors allow two accumulators, which hide the latency of the additions.
    """
    at, remaining = i * X.shape[1] + t, X.shape[1] - t
    if remaining >= 2 * DOUBLES:
        a, b = load_doubles(X, at), load_doubles(X, at + DOUBLES)
    else:
        a = load_first_doubles(X, at, remaining)
        b = load_first_doubles(X, at + DOUBLES, remaining - DOUBLES)
    return a - load(origin, t), b - load(origin, t + DOUBLES)


@inline
def _scale(X: np.ndarray, i: int, origin: np.ndarray) -> np.float32:
    """Return the SCALE of X[i]."""
    d = X.shape[1]
    longest = 0.0
    for first in range(0, d, 2 * CHUNK):
        even = odd = broadcast(0.0)
        for t in range(first, min(first + 2 * CHUNK, d), 2 * DOUBLES):
            prefetch(X, (i + 1) * d + t // 2)  # `_pack_rows` prefetches the other half
            a, b = _centred(X, i, t, origin)
            even, odd = multiply_add(a, a, even), multiply_add(b, b, odd)
        longest = max(longest, sum_lanes(even + odd))
    return np.float32(np.sqrt(longest) / LENGTH + _MIN_SCALE)


@inline
def _pack_rows(
    X: np.ndarray, origin: np.ndarray, packed: np.ndarray, start: int, stop: int
) -> None:
    """Fill rows start to stop of packed from those of X."""
    d, width = X.shape[1], packed.shape[1]
    for i in range(start, stop):
        scale = _scale(X, i, origin)
        factor = broadcast(1 / np.float64(scale))
        norm = error = broadcast(0.0)
        if d >= WIDE_FEATURES:
            store(packed, (i + 1) * width - 2 * SINGLES, broadcast(np.float32(0)))
        for t in range(0, d, 2 * DOUBLES):
            prefetch(X, (i + 1) * d + (d + t) // 2)
            a, b = _centred(X, i, t, origin)
            rounded_a, rounded_b = rint(a * factor), rint(b * factor)
            a, b = a * factor - rounded_a, b * factor - rounded_b
            norm = norm + multiply_add(rounded_a, rounded_a, rounded_b * rounded_b)
            error = error + multiply_add(a, a, b * b)
            store_as_pairs(packed, i * width + t // 2, (d - t + 1) // 2, rounded_a, rounded_b)
        packed[i, SCALE] = scale
        packed[i, NORM] = sum_lanes(norm) * scale * scale
        packed[i, ERROR] = (np.sqrt(sum_lanes(error)) + _ERROR_MARGIN) * scale


@inline
def packed_shape(n: int, d: int) -> tuple[int, int]:
    """Return the shape of an array for n packed rows of d features."""
    words = (d + 1) // 2
    width = round_up(words, SINGLES) + SINGLES if d >= WIDE_FEATURES else words + FOOTER
    return n + _SPARE_ROWS, width


@kernel(allocates=False)
def pack(X: np.ndarray, origin: np.ndarray, packed: np.ndarray) -> None:
    """Pack the rows of X (n x d), relative to the origin, into `packed` (see `packed_shape`)."""
    work = 4 * X.shape[1] + _ROW_WORK
    parallel_sum(_pack_rows, (X, origin, packed), len(X), task_size(work), work)


@deferred
def pack_samples(X: np.ndarray, origin: np.ndarray, packed: np.ndarray) -> int:
    """Set `origin` (see `origin_shape`) to a point near the mean of X (n x d), and pack X."""
    for t in range(origin.shape[1]):
        origin[0, t] = 0.0
    for sample in range(_ORIGIN_SAMPLES):
        i = sample * len(X) // _ORIGIN_SAMPLES
        add_row(origin, 0, X, i, 1 / _ORIGIN_SAMPLES, 0, X.shape[1])
    pack(X, origin, packed)
    return 0
