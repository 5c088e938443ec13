"""Finding the distinct rows of a matrix, with a hash table."""

import numpy as np

from kmbench.engine.jit import kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.rows import squared_distance
from kmbench.engine.seeds import scramble

# Values below this hash as zero, so that no squared distance between distinct rows underflows.
_NEGLIGIBLE_VALUE = 2.0**-450
# Rows count as equal up to this squared distance, just above the smallest normal float64.
_NEGLIGIBLE_DISTANCE = 2.0**-1010
_FREE = -1  # a slot of the table that holds no row
_MIN_SLOTS = 4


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
