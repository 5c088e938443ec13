"""Float64 arithmetic on single rows of matrices, and finding the distinct rows.

A row is passed as a matrix and an index, because creating a view would take longer than the
arithmetic. Matrices that are only read may be float32.
"""

import numpy as np

from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, read_only
from kmbench.engine.seeds import scramble
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    fused_multiply_add,
    load,
    load_doubles,
    load_first_doubles,
    multiply_add,
    prefetch,
    store,
    store_first,
    sum_lanes,
)

# The tie rule: a is less than b only if a < b * TIE_FACTOR. Sums of squares that are closer than
# this may differ only by rounding, which varies with the CPU and must not affect a result.
TIE_FACTOR = 1 - 1e-12
ROW_WORK = 24  # the fixed overhead of processing a row, in the units of `checkpoint`
LINE_BYTES = 64
_PREFETCH_DISTANCE = 1024  # in values; the CPU's own prefetcher is too late for long rows

# Values below this hash as zero, so that no squared distance between distinct rows underflows.
_NEGLIGIBLE_VALUE = 2.0**-450
# Rows count as equal up to this squared distance, just above the smallest normal float64.
_NEGLIGIBLE_DISTANCE = 2.0**-1010
_FREE = -1  # a slot of the table that holds no row
_MIN_SLOTS = 4


@inline
def squared_distance(A: np.ndarray, i: int, B: np.ndarray, j: int) -> float:
    """Return the squared Euclidean distance between A[i] and B[j]. Both have d columns."""
    d = A.shape[1]
    a, b = i * d, j * d
    even = odd = broadcast(0.0)  # two accumulators hide the latency of the additions
    t = 0
    while t + 2 * DOUBLES < d:
        prefetch(A, a + t + _PREFETCH_DISTANCE)
        difference = load_doubles(A, a + t) - load_doubles(B, b + t)
        even = multiply_add(difference, difference, even)
        difference = load_doubles(A, a + t + DOUBLES) - load_doubles(B, b + t + DOUBLES)
        odd = multiply_add(difference, difference, odd)
        t += 2 * DOUBLES
    if t + DOUBLES < d:
        difference = load_doubles(A, a + t) - load_doubles(B, b + t)
        even = multiply_add(difference, difference, even)
        t += DOUBLES
    difference = load_first_doubles(A, a + t, d - t) - load_first_doubles(B, b + t, d - t)
    return sum_lanes(even + multiply_add(difference, difference, odd))


@inline
def _lane_sum(X: np.ndarray, i: int, centres: np.ndarray, j: int, lane: int) -> float:
    """Return the partial sum of one lane in `squared_distance`, for vectors of four lanes."""
    d = X.shape[1]
    even = odd = 0.0
    for t in range(lane, d, 4):
        difference = X[i, t] - centres[j, t]
        if t // 4 % 2 or t // 4 == (d - 1) // 4:  # the last vector always goes to the odd sum
            odd = fused_multiply_add(difference, difference, odd)
        else:
            even = fused_multiply_add(difference, difference, even)
    return even + odd


@kernel(allocates=False)
def _portable_distance(X: np.ndarray, i: int, centres: np.ndarray, j: int) -> float:
    """Return `squared_distance` as a CPU with 256-bit vectors rounds it, on any CPU."""
    left = _lane_sum(X, i, centres, j, 0) + _lane_sum(X, i, centres, j, 2)
    return left + (_lane_sum(X, i, centres, j, 1) + _lane_sum(X, i, centres, j, 3))


@inline
def is_nearer(
    X: np.ndarray, i: int, centres: np.ndarray, j: int, best: int, squared: float, minimum: float
) -> bool:
    """Return whether centre j is nearer to X[i] than centre `best`.

    `squared` and `minimum` are their squared distances. A near tie is recomputed in an order that
    is the same on every CPU.
    """
    if abs(squared - minimum) < (1 - TIE_FACTOR) * minimum:
        return _portable_distance(X, i, centres, j) < _portable_distance(X, i, centres, best)
    return squared < minimum


@inline
def two_nearest(X: np.ndarray, i: int, centres: np.ndarray) -> tuple[int, float, float]:
    """Return the centre (of k x d) nearest to X[i], and the two smallest squared distances.

    A tie goes to the first centre.
    """
    nearest = 0
    first = second = np.inf
    for j in range(len(centres)):
        squared = squared_distance(X, i, centres, j)
        wins = is_nearer(X, i, centres, j, nearest, squared, first)
        # Conditional expressions avoid a branch, which would often be mispredicted.
        nearest = j if wins else nearest
        loser = first if wins else squared
        first = squared if wins else first
        second = loser if loser < second else second
    return nearest, first, second


@inline
def row_sum(table: np.ndarray, j: int) -> float:
    """Return the sum of table[j]."""
    n = table.shape[1]
    total = broadcast(0.0)
    for i in range(0, n, DOUBLES):
        total = total + load_first_doubles(table, j * n + i, n - i)
    return sum_lanes(total)


@inline
def copy_row(source: np.ndarray, i: int, target: np.ndarray, j: int) -> None:
    """Copy source[i] to target[j]. The target has d columns, and the source at least d."""
    d = target.shape[1]
    for t in range(0, d, DOUBLES):
        values = load_first_doubles(source, i * source.shape[1] + t, d - t)
        store_first(target, j * d + t, d - t, values)


@inline
def prefetch_row(X: np.ndarray, i: int, start: int, stop: int) -> None:
    """Prefetch the beginning of X[i, start:stop]. The loops that read a row prefetch the rest."""
    for t in range(start, min(stop, start + _PREFETCH_DISTANCE), LINE_BYTES // X.itemsize):
        prefetch(X, i * X.shape[1] + t)


@inline
def add_row(
    sums: np.ndarray, j: int, X: np.ndarray, i: int, weight: float, start: int, stop: int
) -> None:
    """Add weight * X[i, start:stop] to sums[j]. The rows of `sums` are padded to whole vectors.

    `start` must be a multiple of the vector length. The last vector is rewritten in full, even
    beyond `stop`.
    """
    source, target = i * X.shape[1], j * sums.shape[1]
    factor = broadcast(weight)
    t = start
    while t + DOUBLES < stop:
        if t + _PREFETCH_DISTANCE < stop:  # the next row may not be needed
            prefetch(X, source + t + _PREFETCH_DISTANCE)
        values = load_doubles(X, source + t)
        store(sums, target + t, multiply_add(factor, values, load(sums, target + t)))
        t += DOUBLES
    rest = load_first_doubles(X, source + t, stop - t)
    store(sums, target + t, multiply_add(factor, rest, load(sums, target + t)))


@kernel
def take_rows(X: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return X[rows] (len(rows) x d), read-only like all data that kernels cluster."""
    taken = empty((len(rows), X.shape[1]), np.float64)
    for position in range(len(rows)):
        copy_row(X, rows[position], taken, position)
    return read_only(taken)


@kernel
def distinct_rows(X: np.ndarray, limit: int) -> tuple[int, np.ndarray]:
    """Return the number of distinct rows, and for each row (n) the first row equal to it.

    The search uses a hash table. It stops when it has found `limit` distinct rows, and leaves the
    entries of later rows unset.
    """
    n, d = X.shape
    slots = _MIN_SLOTS  # a power of two, and at most half full
    while slots < 2 * min(n, limit):
        slots *= 2
    table = empty(slots, np.int64)
    for slot in range(slots):
        table[slot] = _FREE
    first_equal_row = empty(n, np.int64)
    count = 0
    for i in range(n):
        if count == limit:
            break
        row_hash = np.uint64(0)
        for t in range(d):
            value = np.float64(X[i, t]) if abs(X[i, t]) > _NEGLIGIBLE_VALUE else 0.0
            bits = np.float64(value).view(np.uint64)
            # Round numbers differ only in their high bits, so fold those down. Each column has
            # an odd multiplier of its own, so that the order of the values matters.
            row_hash += (bits ^ (bits >> np.uint64(32))) * np.uint64(2 * t * t + 1)
        slot = int(np.uint32(scramble(row_hash))) % slots
        while table[slot] >= 0 and squared_distance(X, i, X, table[slot]) > _NEGLIGIBLE_DISTANCE:
            slot = (slot + 1) & (slots - 1)
        if table[slot] == _FREE:
            table[slot] = i
            count += 1
        first_equal_row[i] = table[slot]
    return count, first_equal_row
