"""The assignment step from float32 differences, for data on which the screen would be slower.

That applies to small data, and to narrow data such as points in a plane. Each lane processes one
sample, and near ties are resolved in float64. No step uses a fused multiply-add, so every CPU
computes the same bounds.

`columns` ((d + 1) x a multiple of _STEP) holds the samples as float32 columns, and its last row
holds a bound on each sample's rounding error. `rounded` comes from `new_rounded`.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import round_up, sqrt_down, sqrt_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.rows import two_nearest
from kmbench.engine.screen import update_ranking
from kmbench.engine.simd import (
    SINGLES,
    as_integers,
    broadcast,
    lanes_not_less,
    load,
    load_broadcast,
    sqrt,
    store_first,
)

MAX_SMALL_SAMPLES = 512
_MAX_SMALL_VALUES = 2**14  # samples x features; data this small almost fits in the L1 cache
NARROW_FEATURES = 4  # up to this width, a distance is faster to compute than a screen score
_STEP = 2 * SINGLES
_ROWS_AT_ONCE = 256  # for narrow data; a multiple of _STEP
_EPSILON = 2.0**-23  # the machine epsilon of float32
_OTHER_ROUNDINGS = 8  # a bound on the number of roundings outside the sum of squares
_UNDERFLOW = 1e-16  # exceeds what a distance can lose where its squares underflow in float32


@inline
def is_small(X: np.ndarray) -> bool:
    return len(X) <= MAX_SMALL_SAMPLES and X.size <= _MAX_SMALL_VALUES


@inline
def _rounding_error(magnitudes: float) -> float:
    """Return a bound on a sample's rounding error, given the sum of its absolute values.

    The bound also covers a centre's error, since its length is at most the sample's length plus the
    distance between them.
    """
    return 2 * _EPSILON * magnitudes + _UNDERFLOW


@inline
def _fill_column(X: np.ndarray, i: int, columns: np.ndarray, column: int) -> None:
    d, width = X.shape[1], columns.shape[1]
    magnitudes = 0.0
    for t in range(d):
        value = np.float64(X.flat[np.uint64(i * d + t)])
        columns.flat[np.uint64(t * width + column)] = value
        magnitudes += abs(value)
    columns.flat[np.uint64(d * width + column)] = _rounding_error(magnitudes)


@kernel
def as_columns(X: np.ndarray) -> np.ndarray:
    """Return X (n x d) in the layout of `columns`."""
    columns = zeros((X.shape[1] + 1, round_up(len(X), _STEP)), np.float32)
    for i in range(len(X)):
        _fill_column(X, i, columns, i)
    return columns


@kernel
def new_rounded(k: int, d: int) -> np.ndarray:
    """Return space for k float32 centres. An extra, infinite centre allows processing in pairs."""
    rounded = empty((k + 1, d), np.float32)
    for t in range(d):
        rounded[k, t] = np.inf
    return rounded


@vectorised
def round_centres(centres: np.ndarray, rounded: np.ndarray) -> None:
    for index in range(centres.size):
        rounded.flat[index] = centres.flat[index]


@inline
def _rank_centres(columns: np.ndarray, start: int, rounded: np.ndarray) -> tuple[Any, Any]:
    """Rank the centres by squared distance for two vectors of samples (see `update_ranking`)."""
    d, width = rounded.shape[1], columns.shape[1]
    infinity = broadcast(np.float32(np.inf))
    left = right = infinity, infinity, infinity
    for j in range(0, len(rounded) - 1, 2):
        # Four accumulators hide the latency of the additions.
        a0 = a1 = b0 = b1 = broadcast(np.float32(0))
        for t in range(d):
            a, b = load(columns, t * width + start), load(columns, t * width + start + SINGLES)
            c = load_broadcast(rounded, j * d + t)
            a0, b0 = a0 + (a - c) * (a - c), b0 + (b - c) * (b - c)
            c = load_broadcast(rounded, (j + 1) * d + t)
            a1, b1 = a1 + (a - c) * (a - c), b1 + (b - c) * (b - c)
        index, next_index = broadcast(np.float32(j)), broadcast(np.float32(j + 1))
        left = update_ranking(update_ranking(left, a0, index), a1, next_index)
        right = update_ranking(update_ranking(right, b0, index), b1, next_index)
    return left, right


@kernel(allocates=False)
def _assign_columns(
    columns: np.ndarray,
    rounded: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> bool:
    """Fill the labels and bounds (n each) for the first n columns.

    Return whether any label is undecided, meaning that its upper bound is not below its lower
    bound.
    """
    n, d = len(labels), rounded.shape[1]
    error = np.float32((d + _OTHER_ROUNDINGS) * _EPSILON)
    grow, shrink = broadcast(np.float32(1) + error), broadcast(np.float32(1) - error)
    undecided = 0
    for start in range(0, n, _STEP):
        at = start
        for nearest, first, second in _rank_centres(columns, start, rounded):
            rounding_error = load(columns, d * columns.shape[1] + at)
            upper_bound = sqrt(first) * grow + rounding_error
            lower_bound = sqrt(second) * shrink - rounding_error
            store_first(labels, at, n - at, as_integers(nearest))
            store_first(upper, at, n - at, upper_bound)
            store_first(lower, at, n - at, lower_bound)
            undecided |= lanes_not_less(upper_bound, lower_bound)
            at += SINGLES
    return undecided != 0


@kernel(allocates=False)
def _resolve_in_float64(
    X: np.ndarray,
    i: int,
    centres: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> None:
    """Set the label and bounds of sample i from float64 distances."""
    labels[i], to_nearest, to_second = two_nearest(X, i, centres)
    upper[i], lower.flat[i] = sqrt_up(to_nearest), sqrt_down(to_second)


@inline
def assign_small(
    X: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    columns: np.ndarray,
    rounded: np.ndarray,
) -> None:
    """Fill labels (n) with the nearest of the centres (k x d), and fill the bounds (n each)."""
    if _assign_columns(columns, rounded, labels, upper, lower):
        for i in range(len(X)):
            if not upper[i] < lower.flat[i]:
                _resolve_in_float64(X, i, centres, labels, upper, lower)


@kernel(allocates=False)
def _assign_listed(
    X: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    rounded: np.ndarray,
    outputs: Any,
    buffers: Any,
) -> None:
    """Implement `assign_rows`. `buffers` holds the columns, labels and bounds of a block."""
    labels, upper, lower = outputs
    columns, new_labels, new_upper, new_lower = buffers
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        count = min(len(rows) - start, _ROWS_AT_ONCE)
        for column in range(round_up(count, _STEP)):
            i = rows[np.uint64(start + min(column, count - 1))]
            _fill_column(X, np.int64(i), columns, column)
        _assign_columns(columns, rounded, new_labels[:count], new_upper, new_lower)
        for column in range(count):
            i = np.uint32(rows[np.uint64(start + column)])
            labels[i] = new_labels[column]
            upper[i], lower.flat[i] = new_upper[column], new_lower[column]
            if not new_upper[column] < new_lower[column]:
                _resolve_in_float64(X, np.int64(i), centres, labels, upper, lower)


@kernel
def assign_rows(
    X: np.ndarray, rows: np.ndarray, centres: np.ndarray, rounded: np.ndarray, outputs: Any
) -> None:
    """Like `assign_small`, for these rows of narrow data. `outputs` is (labels, upper, lower)."""
    columns = empty((X.shape[1] + 1, _ROWS_AT_ONCE), np.float32)
    upper, lower = empty(_ROWS_AT_ONCE, np.float32), empty(_ROWS_AT_ONCE, np.float32)
    buffers = columns, empty(_ROWS_AT_ONCE, np.int32), upper, lower
    _assign_listed(X, rows, centres, rounded, outputs, buffers)
