"""Float64 squared distances between many rows at once.

Distance matrices are computed in blocks of four by four rows, so that each value is loaded less
often. For data with few features, `as_tiles` provides a faster layout.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import kernel_input, round_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty
from kmbench.engine.rows import ROW_WORK
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    if_less,
    load,
    load_broadcast,
    load_doubles,
    load_first,
    load_first_doubles,
    multiply_add,
    prefetch,
    store,
    store_first,
    sum_lanes,
    sum_lanes_of_four,
)

ROWS_AT_ONCE = 4  # the length of the tuples below; 4 x 4 accumulators fill the registers
# A block of B of this size (512 kB) stays in the cache while it is compared with all of A.
_BLOCK_ROWS = 128
_BLOCK_FEATURES = 512
_MIRROR_COLUMNS = 16  # copied together, so that every cache line that is read is fully used
_MIRROR_WORK = 4  # per entry, in the units of `checkpoint`
_COPY_WORK = 6  # per value, in the units of `checkpoint`


@inline
def _row_starts(A: np.ndarray, i: int) -> tuple[int, int, int, int]:
    """Return the flat indices of four rows from i on. The last row replaces any beyond the end."""
    d = A.shape[1]
    last = len(A) - 1
    return i * d, min(i + 1, last) * d, min(i + 2, last) * d, min(i + 3, last) * d


@inline
def _load_four(A: np.ndarray, starts: Any, t: int, count: int) -> Any:
    """Return a vector from each of four rows, of at most `count` features from t."""
    a, b, c, d = starts
    if count >= DOUBLES:
        return (
            load_doubles(A, a + t),
            load_doubles(A, b + t),
            load_doubles(A, c + t),
            load_doubles(A, d + t),
        )
    return (
        load_first_doubles(A, a + t, count),
        load_first_doubles(A, b + t, count),
        load_first_doubles(A, c + t, count),
        load_first_doubles(A, d + t, count),
    )


@inline
def _add_squares(sums: Any, x: Any, others: Any) -> Any:
    """Return the four vectors of sums, each increased by (x - other)^2 for one of `others`."""
    a, b, c, d = x - others[0], x - others[1], x - others[2], x - others[3]
    return (
        multiply_add(a, a, sums[0]),
        multiply_add(b, b, sums[1]),
        multiply_add(c, c, sums[2]),
        multiply_add(d, d, sums[3]),
    )


@inline
def four_distances(A: np.ndarray, i: int, B: np.ndarray, j: int) -> Any:
    """Return a vector that begins with the squared distances from A[i] to B[j : j + 4]."""
    d = A.shape[1]
    starts = _row_starts(B, j)
    zero = broadcast(0.0)
    sums = zero, zero, zero, zero
    for t in range(0, d, DOUBLES):
        x = load_first_doubles(A, i * d + t, d - t)
        sums = _add_squares(sums, x, _load_four(B, starts, t, d - t))
    return sum_lanes_of_four(sums[0], sums[1], sums[2], sums[3])


@inline
def _store_totals(table: np.ndarray, i: int, j: int, sums: Any, overwrite: bool) -> None:
    """Store or add the totals of four vectors at table[i, j : j + 4], within the table's bounds."""
    if i < len(table):
        at = i * table.shape[1] + j
        count = min(ROWS_AT_ONCE, table.shape[1] - j)
        values = sum_lanes_of_four(sums[0], sums[1], sums[2], sums[3])
        if not overwrite:
            values = values + load_first(table, at, count)
        store_first(table, at, count, values)


@inline
def _fill_columns(
    A: np.ndarray, B: np.ndarray, table: np.ndarray, upper_only: bool, top: int, bottom: int
) -> None:
    """Fill columns top to bottom of the table, which correspond to those rows of B."""
    d = A.shape[1]
    zero = broadcast(0.0)
    end_i = min(bottom, len(A)) if upper_only else len(A)
    for start in range(0, d, _BLOCK_FEATURES):
        stop = min(start + _BLOCK_FEATURES, d)
        for i in range(0, end_i, ROWS_AT_ONCE):
            a_starts = _row_starts(A, i)
            first_j = max(top, i) if upper_only else top
            for j in range(first_j, bottom, ROWS_AT_ONCE):
                b_starts = _row_starts(B, j)
                s0 = s1 = s2 = s3 = (zero, zero, zero, zero)  # for rows i to i + 3
                for t in range(start, stop, DOUBLES):
                    a = _load_four(A, a_starts, t, stop - t)
                    b = _load_four(B, b_starts, t, stop - t)
                    s0 = _add_squares(s0, a[0], b)
                    if i + 1 < len(A):
                        s1 = _add_squares(s1, a[1], b)
                    if i + 2 < len(A):
                        s2, s3 = _add_squares(s2, a[2], b), _add_squares(s3, a[3], b)
                    for row in range(ROWS_AT_ONCE):
                        prefetch(B, (j + ROWS_AT_ONCE + row) * d + t)
                _store_totals(table, i, j, s0, start == 0)
                _store_totals(table, i + 1, j, s1, start == 0)
                _store_totals(table, i + 2, j, s2, start == 0)
                _store_totals(table, i + 3, j, s3, start == 0)


@kernel(allocates=False)
def fill_distances(A: np.ndarray, B: np.ndarray, table: np.ndarray, upper_only: bool) -> None:
    """Fill table (m x n) with the squared distances from A (m x d) to B (n x d).

    With `upper_only`, entries below the diagonal may be left unset.
    """
    parallel_sum(
        _fill_columns, (A, B, table, upper_only), len(B), _BLOCK_ROWS, A.size + len(A) * ROW_WORK
    )


@vectorised
def _mirror_rows(table: np.ndarray, roots: bool, start: int, stop: int) -> None:
    """Copy rows start to stop of the upper triangle of table (n x n) to the lower triangle.

    With `roots`, the entries are first replaced by their square roots.
    """
    n = len(table)
    for first in range(start, stop, _MIRROR_COLUMNS):
        end = min(first + _MIRROR_COLUMNS, stop)
        if roots:
            for j in range(first, end):
                row = table[j, j:]
                for i in range(len(row)):
                    row[i] = np.sqrt(row[i])
        for i in range(first + 1, n):
            for j in range(first, min(end, i)):
                table[np.uint64(i), np.uint64(j)] = table[np.uint64(j), np.uint64(i)]


@kernel(allocates=False)
def _mirror(table: np.ndarray, roots: bool) -> None:
    work = _MIRROR_WORK * len(table)
    step = round_up(task_size(work), _MIRROR_COLUMNS)
    parallel_sum(_mirror_rows, (table, roots), len(table), step, work)


def distances_to(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the squared distances (n x k) from the samples to the centres (k x d)."""
    table = np.empty((len(X), len(centres)))
    fill_distances(kernel_input(X), kernel_input(centres), table, False)
    return table


def pairwise_distances(X: np.ndarray, roots: bool = False) -> np.ndarray:
    """Return the squared distances (n x n) between the samples or, with `roots`, the distances."""
    table = np.empty((len(X), len(X)))
    fill_distances(kernel_input(X), kernel_input(X), table, True)
    _mirror(table, roots)
    return table


@inline
def _fill_tile(X: np.ndarray, first: int, tiles: np.ndarray, tile: int) -> None:
    """Fill tiles[tile] with the samples from X[first] on. The last sample pads the last tile."""
    for lane in range(DOUBLES):
        i = min(first + lane, len(X) - 1)
        for t in range(X.shape[1]):
            tiles[tile, t, lane] = X[i, t]


@inline
def _fill_tiles(X: np.ndarray, tiles: np.ndarray, start: int, stop: int) -> None:
    for tile in range(start, stop):
        _fill_tile(X, tile * DOUBLES, tiles, tile)


@kernel
def as_tiles(X: np.ndarray) -> np.ndarray:
    """Return X (n x d) as tiles (tiles x d x DOUBLES), which is faster for few features.

    A tile holds consecutive samples, one in each lane. A sample's distance is summed feature by
    feature, so it does not depend on the width of the CPU's vectors.
    """
    tiles = empty(((len(X) + DOUBLES - 1) // DOUBLES, X.shape[1], DOUBLES), np.float64)
    work = _COPY_WORK * DOUBLES * X.shape[1]
    parallel_sum(_fill_tiles, (X, tiles), len(tiles), task_size(work), work)
    return tiles


@inline
def _add_square(total: Any, tiles: np.ndarray, vector: int, centres: np.ndarray, at: int) -> Any:
    step = load(tiles, vector * DOUBLES) - load_broadcast(centres, at)
    return multiply_add(step, step, total)


@inline
def tile_distances(tiles: np.ndarray, tile: int, centres: np.ndarray, j: int) -> Any:
    """Return a vector of the squared distances from a tile's samples to row j of the centres."""
    d = tiles.shape[1]
    total = broadcast(0.0)
    unrolled = d - d % 4
    if unrolled:  # four accumulators hide the latency of the additions
        second = third = fourth = total
        for t in range(0, unrolled, 4):
            total = _add_square(total, tiles, tile * d + t, centres, j * d + t)
            second = _add_square(second, tiles, tile * d + t + 1, centres, j * d + t + 1)
            third = _add_square(third, tiles, tile * d + t + 2, centres, j * d + t + 2)
            fourth = _add_square(fourth, tiles, tile * d + t + 3, centres, j * d + t + 3)
        total = (total + second) + (third + fourth)
    for t in range(unrolled, d):
        total = _add_square(total, tiles, tile * d + t, centres, j * d + t)
    return total


@kernel
def potentials(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the SSE of X (n x d) to the nearest of each trial's centres (trials x k x d)."""
    trials, k, d = centres.shape
    sums = empty(trials, np.float64)
    tiles = empty((1, d, DOUBLES), np.float64)
    minima = empty(DOUBLES, np.float64)
    for trial in range(trials):
        sums[trial] = 0
    for first in range(0, len(X), DOUBLES):
        _fill_tile(X, first, tiles, 0)
        for trial in range(trials):
            nearest = broadcast(np.inf)
            for j in range(trial * k, (trial + 1) * k):
                squared = tile_distances(tiles, 0, centres, j)
                nearest = if_less(squared, nearest, squared, nearest)
            store(minima, 0, nearest)
            sums[trial] += sum_lanes(load_first(minima, 0, len(X) - first))
    return sums
