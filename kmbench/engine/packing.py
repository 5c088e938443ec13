"""Rows as 16-bit whole numbers, for the screen: a quarter of float64's bytes, and exact products.

Each row, less an origin inside the data, is scaled to fill that range and rounded. A packed row
is made of 32-bit words: its features, two to a word, and then three float32 that describe it.
In wide data each part is padded to whole vectors, the features with zeros.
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

# The last words of a packed row, as indices from its end. The rounded point is SCALE times the
# whole numbers.
SCALE = -3
NORM = -2  # the rounded point's squared length
SLACK = -1  # at least its distance from the true point
FOOTER = 3

WIDE_FEATURES = 128  # from here the padding costs little, and `pairs` can read the rows
RUN = 128  # words, which are multiplied in one go: a tile of so few stays in the cache
# The length of a row's longest run. Each feature then fits an int16, and an int32 holds the
# product over two runs.
LENGTH = 32_000
_LEAST_SCALE = 1e-30  # for a row at the origin
_SLACK_MARGIN = 0.01  # in steps of the scale: covers the rounding of the slack itself
_ORIGIN_SAMPLES = 16  # the mean of these is near enough to the middle of the data
_SPARE_ROWS = 4  # unfilled, so that the screen can read whole vectors, and centres in fours
_ROW_WORK = 100  # of a row's roots and divisions


@inline
def origin_shape(d: int) -> tuple[int, int]:
    return 1, round_up(d, 2 * DOUBLES)


@inline
def _centred(X: np.ndarray, i: int, t: int, origin: np.ndarray) -> tuple[Any, Any]:
    """Return two vectors of X[i] - origin, from feature t on. Zeros follow the last.

    With two, one addition to a sum need not wait for the last."""
    at, left = i * X.shape[1] + t, X.shape[1] - t
    if left >= 2 * DOUBLES:
        a, b = load_doubles(X, at), load_doubles(X, at + DOUBLES)
    else:
        a, b = load_first_doubles(X, at, left), load_first_doubles(X, at + DOUBLES, left - DOUBLES)
    return a - load(origin, t), b - load(origin, t + DOUBLES)


@inline
def _scale(X: np.ndarray, i: int, origin: np.ndarray) -> np.float32:
    """Return the SCALE of X[i]."""
    d = X.shape[1]
    longest = 0.0
    for first in range(0, d, 2 * RUN):
        even = odd = broadcast(0.0)
        for t in range(first, min(first + 2 * RUN, d), 2 * DOUBLES):
            prefetch(X, (i + 1) * d + t // 2)  # half of the next row here, and half in rounding
            a, b = _centred(X, i, t, origin)
            even, odd = multiply_add(a, a, even), multiply_add(b, b, odd)
        longest = max(longest, sum_lanes(even + odd))
    return np.float32(np.sqrt(longest) / LENGTH + _LEAST_SCALE)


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
            whole_a, whole_b = rint(a * factor), rint(b * factor)
            a, b = a * factor - whole_a, b * factor - whole_b
            norm = norm + multiply_add(whole_a, whole_a, whole_b * whole_b)
            error = error + multiply_add(a, a, b * b)
            store_as_pairs(packed, i * width + t // 2, (d - t + 1) // 2, whole_a, whole_b)
        packed[i, SCALE] = scale
        packed[i, NORM] = sum_lanes(norm) * scale * scale
        packed[i, SLACK] = (np.sqrt(sum_lanes(error)) + _SLACK_MARGIN) * scale


@inline
def packed_shape(n: int, d: int) -> tuple[int, int]:
    """Return the shape of an array for n packed rows of d features."""
    words = (d + 1) // 2
    width = round_up(words, SINGLES) + SINGLES if d >= WIDE_FEATURES else words + FOOTER
    return n + _SPARE_ROWS, width


@kernel(allocates=False)
def pack(X: np.ndarray, origin: np.ndarray, packed: np.ndarray) -> None:
    """Fill packed (see `packed_shape`) from X (n x d), about the origin."""
    work = 4 * X.shape[1] + _ROW_WORK
    parallel_sum(_pack_rows, (X, origin, packed), len(X), task_size(work), work)


@deferred
def pack_samples(X: np.ndarray, origin: np.ndarray, packed: np.ndarray) -> int:
    """Set origin (see `origin_shape`) to a point amid the rows of X (n x d), and do `pack`."""
    for t in range(origin.shape[1]):
        origin[0, t] = 0.0
    for sample in range(_ORIGIN_SAMPLES):
        i = sample * len(X) // _ORIGIN_SAMPLES
        add_row(origin, 0, X, i, 1 / _ORIGIN_SAMPLES, 0, X.shape[1])
    pack(X, origin, packed)
    return 0
