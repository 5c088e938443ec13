"""Agglomerative clustering by the nearest-neighbour chain algorithm.

The chain follows nearest neighbours until two clusters are each other's nearest, and those two are
merged. The remaining clusters occupy the first slots of the arrays. Each is represented by one of
its items, and uses that item's row of the dissimilarity table.
"""

from typing import Literal, get_args

import numpy as np

from kmbench.engine.arrays import argmin_2d
from kmbench.engine.distance_tables import pairwise_distances
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    load,
    load_broadcast,
    load_first,
    min_lane,
    minimum,
    store,
)

Linkage = Literal["ward", "average", "complete", "single"]
WARD, AVERAGE, COMPLETE, SINGLE = range(4)  # the linkages as integers, for kernels
# Up to this many features, Ward's costs are faster to compute than to look up in a table.
_MAX_FEATURES_WITHOUT_TABLE = 32
_SLOT_WORK = 24  # the fixed overhead of evaluating one merge
_BLOCK = 64  # the nearest-neighbour search skips whole blocks of this many slots
_TASK_SPLIT = 4  # tasks are this much smaller than usual, since a search is little work


@inline
def _ward_costs(
    centres: np.ndarray, sizes: np.ndarray, a: int, first: int, costs: np.ndarray
) -> None:
    """Store the increase in SSE from merging slot a with each slot of the block at `first`.

    The centres are columns (d x n, padded to whole blocks), so that each lane processes one slot.
    """
    width, size = centres.shape[1], broadcast(sizes[a])
    for slot in range(first, first + _BLOCK, 2 * DOUBLES):
        left = right = broadcast(0.0)
        for row in range(0, centres.size, width):
            own = load_broadcast(centres, row + a)
            step = load(centres, row + slot) - own
            left = left + step * step
            step = load(centres, row + slot + DOUBLES) - own
            right = right + step * step
        for at, squared in (slot, left), (slot + DOUBLES, right):
            other = load_first(sizes, at, len(sizes) - at)
            store(costs, at, squared * (size * other / (size + other)))


@vectorised
def _fill_costs(
    table: np.ndarray,
    centres: np.ndarray,
    sizes: np.ndarray,
    items: np.ndarray,
    a: int,
    costs: np.ndarray,
    row_minima: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Fill rows start to stop of costs (blocks x _BLOCK) for merging each slot with slot a.

    `row_minima` (blocks) receives the minimum of each row. Costs beyond the last item are infinite.
    """
    for block in range(start, stop):
        first = block * _BLOCK
        row, count = costs[block], min(len(items) - first, _BLOCK)
        if len(table):
            from_a, others = table[items[a]], items[first:]
            for position in range(count):
                row[position] = from_a[np.uint64(others[position])]
        else:
            _ward_costs(centres, sizes, a, first, costs)
        for position in range(count, _BLOCK):
            row[position] = np.inf
        block_minimum = broadcast(np.inf)
        for position in range(0, _BLOCK, DOUBLES):
            block_minimum = minimum(load(row, position), block_minimum)
        row_minima[block] = min_lane(block_minimum)


@inline
def _merge_in_table(
    table: np.ndarray, items: np.ndarray, sizes: np.ndarray, a: int, b: int, linkage: int
) -> None:
    """Update slot a's row and column of table (n x n) for its union with slot b.

    This is the Lance-Williams update. `items` (slots) holds each cluster's row.
    """
    from_a, from_b = table[items[a]], table[items[b]]
    union_size = sizes[a] + sizes[b]
    between = from_a[items[b]]
    for slot in range(len(items)):
        other = items[slot]
        size = sizes[slot]
        if linkage == WARD:
            weighted = (sizes[a] + size) * from_a[other] + (sizes[b] + size) * from_b[other]
            cost = (weighted - size * between) / (union_size + size)
        elif linkage == AVERAGE:
            cost = (sizes[a] * from_a[other] + sizes[b] * from_b[other]) / union_size
        elif linkage == COMPLETE:
            cost = max(from_a[other], from_b[other])
        else:
            cost = min(from_a[other], from_b[other])
        from_a[other] = table[other, items[a]] = cost


@kernel
def _merge_all(
    table: np.ndarray, centres: np.ndarray, sizes: np.ndarray, linkage: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each item, the item that absorbs it (n) and the cost of that merge (n).

    The costs come from table (n x n) or, if that is empty, from centres (see `_ward_costs`).
    Both are overwritten, as is sizes (n). The last item left absorbs itself, at infinite cost.
    """
    count = len(sizes)  # the number of remaining clusters
    items = empty(count, np.int64)
    parents = empty(count, np.int64)
    heights = empty(count, np.float64)
    for slot in range(count):
        items[slot] = parents[slot] = slot
        heights[slot] = np.inf
    blocks = (count + _BLOCK - 1) // _BLOCK
    costs, row_minima = empty((blocks, _BLOCK), np.float64), empty(blocks, np.float64)
    work = _BLOCK * (len(centres) + _SLOT_WORK)
    # Moving a table's rows between cores takes longer than reading them on one core.
    step = blocks if len(table) else task_size(_TASK_SPLIT * work)
    chain = empty(count, np.int64)
    length = 0
    while count > 1:
        if length == 0:
            chain[0] = 0
            length = 1
        tip = chain[length - 1]
        blocks = (count + _BLOCK - 1) // _BLOCK
        arguments = table, centres, sizes, items[:count], tip, costs, row_minima
        parallel_sum(_fill_costs, arguments, blocks, step, work)

        # A tie goes to the previous link of the chain. Earlier links are excluded, so that rounding
        # cannot create a cycle.
        for link in range(length):
            if link != length - 2:
                costs.flat[chain[link]] = np.inf
        nearest = chain[length - 2] if length > 1 else tip
        block, position = argmin_2d(costs, row_minima[:blocks])
        if costs[block, position] < costs.flat[nearest]:
            nearest = block * _BLOCK + position
        if length == 1 or nearest != chain[length - 2]:
            chain[length] = nearest
            length += 1
            continue

        # Merge slot b into slot a, and move the last cluster into slot b.
        a, b = min(tip, nearest), max(tip, nearest)
        length -= 2
        parents[items[b]] = items[a]
        heights[items[b]] = costs.flat[nearest]
        if len(table):
            _merge_in_table(table, items[:count], sizes, a, b, linkage)
        count -= 1
        sizes[a] += sizes[b]
        for t in range(len(centres)):
            centres[t, a] += (centres[t, b] - centres[t, a]) * (sizes[b] / sizes[a])
            centres[t, b] = centres[t, count]
        items[b] = items[count]
        sizes[b] = sizes[count]
        for link in range(length):
            if chain[link] == count:
                chain[link] = b
    return parents, heights


def _cut(parents: np.ndarray, heights: np.ndarray, k: int) -> np.ndarray:
    """Return the labels (n) that result from undoing the k - 1 merges with the highest cost.

    Cutting at a height could leave fewer than k clusters if heights are tied.
    """
    roots = np.argsort(heights, kind="stable")[-k:]
    parents[roots] = roots
    for _ in range(len(parents).bit_length()):  # each round halves every path to a root
        parents = parents[parents]
    return np.searchsorted(np.sort(roots), parents).astype(np.int32)


def link_table(table: np.ndarray, sizes: np.ndarray, k: int, linkage: Linkage) -> np.ndarray:
    """Cluster n weighted items into k clusters, and return their labels (n).

    `sizes` (n) is the number of samples that each item represents. `table` (n x n) holds the items'
    dissimilarities, and is overwritten.
    """
    no_centres = np.empty((0, 0))
    code = get_args(Linkage).index(linkage)
    parents, heights = _merge_all(table, no_centres, sizes.astype(float), code)
    return _cut(parents, heights, k)


def needs_table(X: np.ndarray, linkage: Linkage) -> bool:
    """Return whether `link_points` will hold all n x n distances in memory."""
    return linkage != "ward" or X.shape[1] > _MAX_FEATURES_WITHOUT_TABLE


def link_points(X: np.ndarray, k: int, linkage: Linkage) -> np.ndarray:
    """Return the labels (n) of an agglomerative clustering of the samples into k."""
    sizes = np.ones(len(X))
    if not needs_table(X, linkage):
        no_table = np.empty((0, 0))
        columns = np.pad(X.T, ((0, 0), (0, -len(X) % _BLOCK))).copy(order="C")
        parents, heights = _merge_all(no_table, columns, sizes, WARD)
        return _cut(parents, heights, k)
    # Ward's linkage uses squared distances, and single and complete linkage use only their order.
    table = pairwise_distances(X, roots=linkage == "average")
    return link_table(table, sizes, k, linkage)
