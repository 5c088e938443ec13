"""Rows as 16-bit whole numbers, for the screen: a quarter of float64's bytes, and exact products.

Each row, less an origin inside the data, is scaled to fill that range and rounded. A packed row
is a run of 32-bit words: three float32 that describe it, and then its features, two to a word.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import deferred, inline, lean
from kmbench.engine.rows import add_row
from kmbench.engine.sharing import share, task_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    load,
    load_doubles,
    load_first_doubles,
    multiply_add,
    prefetch,
    rint,
    store_as_pairs,
    sum_lanes,
)

# The words of a packed row. The rounded point is SCALE times the whole numbers.
SCALE = 0
NORM = 1  # the rounded point's squared length
SLACK = 2  # at least its distance from the true point
FEATURES = 3

# Rows are multiplied this many words at a time, and a tile of so few stays in the cache.
CHUNK = 128
# The length of a row's longest run of 2 CHUNK features. Each feature then fits an int16, and an
# int32 holds the product over any CHUNK words, which span two such runs at most.
LENGTH = 32_000
_LEAST_SCALE = 1e-30  # for a row at the origin
_SLACK_MARGIN = 0.01  # in steps of the scale: covers the rounding of the slack itself
_ORIGIN_SAMPLES = 16  # the mean of these is near enough to the middle of the data
_SPARE_ROWS = 4  # unfilled, so that the screen can read whole vectors, and centres in fours
_ROW_WORK = 100  # of a row's roots and divisions


@inline
def origin_shape(d: int) -> tuple[int, int]:
    return 1, round_up(d, DOUBLES)


@inline
def _centred(X: np.ndarray, i: int, t: int, origin: np.ndarray) -> Any:
    """Return a vector of X[i] - origin, from feature t on. Zeros follow the last."""
    at, left = i * X.shape[1] + t, X.shape[1] - t
    values = load_doubles(X, at) if left >= DOUBLES else load_first_doubles(X, at, left)
    return values - load(origin, t)


@inline
def _pack_rows(
    X: np.ndarray, origin: np.ndarray, packed: np.ndarray, start: int, stop: int
) -> None:
    """Fill rows start to stop of packed from those of X."""
    d = X.shape[1]
    for i in range(start, stop):
        longest = 0.0
        for first in range(0, d, 2 * CHUNK):
            squares = broadcast(0.0)
            for t in range(first, min(first + 2 * CHUNK, d), DOUBLES):
                prefetch(X, (i + 1) * d + t // 2)  # half of the next row in each loop
                values = _centred(X, i, t, origin)
                squares = multiply_add(values, values, squares)
            longest = max(longest, sum_lanes(squares))
        scale = np.float32(np.sqrt(longest) / LENGTH + _LEAST_SCALE)
        factor = broadcast(1 / np.float64(scale))
        norm = error = broadcast(0.0)
        features = i * packed.shape[1] + FEATURES
        for t in range(0, d, DOUBLES):
            prefetch(X, (i + 1) * d + (d + t) // 2)
            scaled = _centred(X, i, t, origin) * factor
            whole = rint(scaled)
            norm = multiply_add(whole, whole, norm)
            error = multiply_add(scaled - whole, scaled - whole, error)
            store_as_pairs(packed, features + t // 2, (d - t + 1) // 2, whole)
        packed[i, SCALE] = scale
        packed[i, NORM] = sum_lanes(norm) * scale * scale
        packed[i, SLACK] = (np.sqrt(sum_lanes(error)) + _SLACK_MARGIN) * scale


@inline
def packed_shape(n: int, d: int) -> tuple[int, int]:
    """Return the shape of an array for n packed rows of d features."""
    return n + _SPARE_ROWS, FEATURES + (d + 1) // 2


@lean
def pack(X: np.ndarray, origin: np.ndarray, packed: np.ndarray) -> None:
    """Fill packed (see `packed_shape`) from X (n x d), about the origin."""
    work = 4 * X.shape[1] + _ROW_WORK
    share(_pack_rows, (X, origin, packed), len(X), task_size(work), work)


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
