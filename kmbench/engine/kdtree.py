"""The assignment step by kd-tree filtering (Pelleg and Moore; Kanungo et al.)."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import ROW_WORK, TIE_FACTOR, is_nearer, squared_distance

# The columns of `Tree.nodes`. A node holds the samples order[start:stop].
_START = 0
_STOP = 1
_DEPTH = 2

_LEAF_SIZE = 16  # for fewer samples, direct assignment is faster than filtering
_DISTANCES_PER_FILTER = 3  # for each candidate: one to the box, and two to a corner


class Tree(NamedTuple):
    """A kd-tree, with its nodes in depth-first order."""

    order: np.ndarray  # n: the sample indices, with those of each node contiguous
    nodes: np.ndarray  # nodes x 3: start, stop and depth
    low: np.ndarray  # nodes x d: the lower corner of each bounding box
    high: np.ndarray  # nodes x d: the upper corner


def build_tree(X: np.ndarray, leaf_size: int = _LEAF_SIZE) -> Tree:
    """Return the kd-tree made by halving the widest side of each box."""
    order = np.arange(len(X))
    nodes, lows, highs = [], [], []
    pending = [(0, len(X), 0)]
    while pending:
        start, stop, depth = pending.pop()
        rows = order[start:stop]
        inside = X[rows]
        low, high = inside.min(axis=0), inside.max(axis=0)
        nodes.append((start, stop, depth))
        lows.append(low)
        highs.append(high)
        axis = np.argmax(high - low)
        left = inside[:, axis] <= (low[axis] + high[axis]) / 2
        if len(rows) > leaf_size and not left.all():
            order[start:stop] = np.concatenate([rows[left], rows[~left]])
            middle = start + int(left.sum())
            pending += [(middle, stop, depth + 1), (start, middle, depth + 1)]
    return Tree(order, np.array(nodes), np.array(lows), np.array(highs))


@inline
def _filter(
    tree: Tree, node: int, centres: np.ndarray, candidates: np.ndarray, survivors: np.ndarray
) -> int:
    """Fill survivors (k) with the candidates that may be nearest somewhere in the node's box.

    A candidate is dropped if the candidate closest to the box is nearer at every point of the box.
    Return the number of survivors.
    """
    low, high = tree.low[node], tree.high[node]
    closest = 0
    least = np.inf
    for j in candidates:
        to_box = 0.0
        for t in range(len(low)):
            to_box += max(low[t] - centres[j, t], centres[j, t] - high[t], 0.0) ** 2
        if to_box < least:
            closest = j
            least = to_box
    count = 0
    for j in candidates:
        # If j is farther at the corner that favours it most, it is farther in the whole box.
        from_candidate = from_closest = 0.0
        for t in range(len(low)):
            corner = high[t] if centres[j, t] > centres[closest, t] else low[t]
            from_candidate += (corner - centres[j, t]) ** 2
            from_closest += (corner - centres[closest, t]) ** 2
        if from_closest >= from_candidate * TIE_FACTOR:
            survivors[count] = j
            count += 1
    return count


@kernel
def assign_by_tree(X: np.ndarray, centres: np.ndarray, labels: np.ndarray, tree: Tree) -> int:
    """Fill labels (n) with each sample's nearest row of centres (k x d).

    Return the number of distances evaluated, those to boxes included.
    """
    nodes = tree.nodes
    k = len(centres)
    levels = 0
    for node in range(len(nodes)):
        levels = max(levels, nodes[node, _DEPTH] + 2)
    # A node at some depth filters candidates[depth, : counts[depth]] into the next row.
    candidates = empty((levels, k), np.int32)
    counts = empty(levels, np.int64)
    for j in range(k):
        candidates[0, j] = j
    counts[0] = k
    assigned_up_to = distances = 0
    for node in range(len(nodes)):
        start, stop, depth = nodes[node, _START], nodes[node, _STOP], nodes[node, _DEPTH]
        if start < assigned_up_to:  # a whole ancestor node was assigned to one centre
            continue
        inherited = candidates[depth][: counts[depth]]
        count = _filter(tree, node, centres, inherited, candidates[depth + 1])
        counts[depth + 1] = count
        distances += _DISTANCES_PER_FILTER * counts[depth]
        survivors = candidates[depth + 1][:count]
        is_leaf = node + 1 == len(nodes) or nodes[node + 1, _DEPTH] <= depth
        if count == 1:
            for i in tree.order[start:stop]:
                labels[i] = survivors[0]
            assigned_up_to = stop
        elif is_leaf:
            for i in tree.order[start:stop]:
                least = np.inf
                for j in survivors:
                    squared = squared_distance(X, i, centres, j)
                    if is_nearer(X, i, centres, j, labels[i], squared, least):
                        labels[i] = j
                        least = squared
                checkpoint(count * (X.shape[1] + ROW_WORK))
            distances += count * (stop - start)
    return distances
