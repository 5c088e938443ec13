"""The sums, means and SSE of labelled clusters, and the repair of empty clusters.

`weights` (n) holds the positive sample weights, or is None. Numba compiles a kernel separately for
None, so weights do not slow unweighted fits. A cluster's size is the total weight of its samples.
"""

from typing import Any

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.progress import checkpoint
from kmbench.engine.rows import ROW_WORK, add_row, copy_row, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size, team_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    load,
    load_first,
    multiply_add,
    store,
    store_first,
    sum_lanes,
)

# The marks of `mark_clusters`. A positive mark m means that every member equals X[m - 1].
EMPTY = 0
VARIED = -1

# Each addition must wait for the previous addition to the same sum. With few, short sums this
# latency dominates, so consecutive samples are added to different copies of the sums.
_SUM_COPIES = 4  # a power of two
_MAX_COPIED_CLUSTERS = 4
_MAX_COPIED_FEATURES = 128

# Threads divide the sums by features, which does not change the rounding. Each slice is a multiple
# of this many features.
_SLICE_FEATURES = 32
_MIN_SHARED_VALUES = 50_000  # samples x features

# A sum that has shrunk by this factor has lost ten bits to cancellation, and is recomputed.
_MAX_SHRINKAGE = 1024


@inline
def weight_of(weights: np.ndarray | None, i: int) -> Any:
    """Return the weight of sample i, which is the integer 1 if there are no weights."""
    if weights is None:
        return 1
    return weights[np.uint64(i)]


@kernel
def new_sizes(k: int, weights: np.ndarray | None) -> np.ndarray:
    """Return an unfilled array for k cluster sizes, which are integers if there are no weights."""
    return empty(k, type(weight_of(weights, 0)))


@kernel
def new_sums(k: int, d: int) -> np.ndarray:
    """Return an unfilled array for k sums of rows, each padded from d to whole vectors.

    The sums are its first k rows. Any further rows are working memory for `sum_clusters`.
    """
    copies = _SUM_COPIES if k <= _MAX_COPIED_CLUSTERS and d <= _MAX_COPIED_FEATURES else 1
    return empty((copies * k, round_up(d, DOUBLES)), np.float64)


@inline
def slice_width(rows: int, d: int) -> int:
    """Return how many of the d features each thread should sum, given the number of rows."""
    threads = team_size() if rows * d >= _MIN_SHARED_VALUES else 1
    return round_up((d + threads - 1) // threads, _SLICE_FEATURES)


@inline
def _sum_slice(
    X: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Compute the sums of features start to stop. The first slice also counts the sizes."""
    k, width = len(sizes), sums.shape[1]
    for row in range(len(sums)):
        for t in range(start, stop, DOUBLES):
            store(sums, row * width + t, broadcast(0.0))
    last_copy = len(sums) // k - 1
    for i in range(len(X)):
        if labels[i] >= 0:
            copy = i & last_copy  # i modulo the number of copies
            weight = weight_of(weights, i)
            add_row(sums, labels[i] + k * copy, X, i, np.float64(weight), start, stop)
            if start == 0:
                sizes[np.uint32(labels[i])] += weight
    # Add each copy to the one before it, from the last down.
    for row in range(len(sums) - k - 1, -1, -1):
        for at in range(row * width + start, row * width + stop, DOUBLES):
            store(sums, at, load(sums, at) + load(sums, at + k * width))


@kernel(allocates=False)
def sum_clusters(
    X: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill sums (from `new_sums`) and sizes (k) from the labels (n). Outliers (-1) are skipped."""
    n, d = X.shape
    for j in range(len(sizes)):
        sizes[j] = 0
    parallel_sum(_sum_slice, (X, weights, labels, sums, sizes), d, slice_width(n, d), n)


@inline
def set_mean(centres: np.ndarray, j: int, sums: np.ndarray, sizes: np.ndarray) -> float:
    """Move row j of centres (k x d) to sums[j] / sizes[j], and return the squared distance moved.

    An empty cluster keeps its centre.
    """
    if sizes[j] == 0:
        return 0.0
    d = centres.shape[1]
    size = broadcast(np.float64(sizes[j]))
    moved = broadcast(0.0)
    for t in range(0, d, DOUBLES):
        mean = load(sums, j * sums.shape[1] + t) / size
        step = mean - load_first(centres, j * d + t, d - t)
        store_first(centres, j * d + t, d - t, mean)
        moved = multiply_add(step, step, moved)
    return sum_lanes(moved)


@inline
def has_cancelled(centres: np.ndarray, j: int, sums: np.ndarray, sizes: np.ndarray) -> bool:
    """Return whether sums[j] is far smaller than row j of the centres (k x d) implies.

    That happens when an extreme outlier leaves the cluster. The remaining sum may then be mostly
    rounding error.
    """
    d = centres.shape[1]
    scale = broadcast(sizes[j] / _MAX_SHRINKAGE)
    excess = broadcast(0.0)  # |threshold|^2 - |actual|^2
    for t in range(0, d, DOUBLES):
        threshold = load_first(centres, j * d + t, d - t) * scale
        actual = load(sums, j * sums.shape[1] + t)
        excess = multiply_add(threshold - actual, threshold + actual, excess)
    return sum_lanes(excess) > 0


@kernel
def weighted_means(
    X: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the clusters' means (k x d, zero if empty) and sizes (k), from the labels (n)."""
    sums = new_sums(k, X.shape[1])
    sizes = new_sizes(k, weights)
    sum_clusters(X, weights, labels, sums, sizes)
    centres = empty((k, X.shape[1]), np.float64)
    for j in range(k):
        copy_row(sums, j, centres, j)  # leaves zeros for an empty cluster
        set_mean(centres, j, sums, sizes)
    return centres, sizes


@kernel
def means(X: np.ndarray, labels: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `weighted_means` for unweighted samples."""
    return weighted_means(X, None, labels, k)


@kernel
def rows_by_cluster(labels: np.ndarray, k: int) -> np.ndarray:
    """Return the indices of the samples (n) sorted by label, using a counting sort."""
    starts = zeros(k + 1, np.int32)
    for label in labels:
        starts[np.uint32(label + 1)] += 1
    for j in range(k):
        starts[j + 1] += starts[j]
    rows = empty(len(labels), np.int32)
    for i in range(len(labels)):
        label = np.uint32(labels[i])
        rows[np.uint32(starts[label])] = i
        starts[label] += 1
    return rows


@kernel
def distances_to_own(X: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the squared distance (n) from each sample to its own row of centres (k x d)."""
    squared = empty(len(X), np.float64)
    for i in range(len(X)):
        squared[i] = squared_distance(X, i, centres, np.int64(labels[i]))
    return squared


@inline
def _sse_of_rows(
    X: np.ndarray,
    weights: np.ndarray | None,
    labels: np.ndarray,
    centres: np.ndarray,
    start: int,
    stop: int,
) -> float:
    sse = 0.0
    for i in range(start, stop):
        j = labels[np.uint64(i)]
        if j >= 0:
            sse += weight_of(weights, i) * squared_distance(X, i, centres, np.int64(j))
    return sse


@kernel(allocates=False)
def weighted_sse(
    X: np.ndarray, weights: np.ndarray | None, labels: np.ndarray, centres: np.ndarray
) -> float:
    """Return the SSE of the labels (n) about these centres (k x d). Outliers (-1) are skipped."""
    work = X.shape[1] + ROW_WORK
    return parallel_sum(_sse_of_rows, (X, weights, labels, centres), len(X), task_size(work), work)


@kernel(allocates=False)
def sse_about(X: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> float:
    """Return `weighted_sse` for unweighted samples."""
    return weighted_sse(X, None, labels, centres)


@kernel
def sse_of_each(X: np.ndarray, labellings: np.ndarray) -> np.ndarray:
    """Return the SSE (trials) of each row of labellings (trials x n) about its own means."""
    sse = empty(len(labellings), np.float64)
    for trial in range(len(labellings)):
        labels = labellings[trial]
        k = 1
        for i in range(len(X)):
            k = max(k, labels[i] + 1)
        centres, _ = means(X, labels, k)
        sse[trial] = sse_about(X, labels, centres)
    return sse


@inline
def mark_clusters(X: np.ndarray, labels: np.ndarray, marks: np.ndarray) -> None:
    """Fill marks (k) with EMPTY, VARIED or, if all members are equal, 1 + the index of a member.

    The SSE cannot distinguish the last two cases, because the mean is rounded.
    """
    for j in range(len(marks)):
        marks[j] = EMPTY
    for i in range(len(X)):
        j = labels[i]
        if marks[j] == EMPTY:
            marks[j] = i + 1
        elif marks[j] != VARIED and squared_distance(X, i, X, marks[j] - 1) > 0:
            marks[j] = VARIED


@kernel(allocates=False)
def fill_empty(
    X: np.ndarray,
    labels: np.ndarray,
    centres: np.ndarray,
    costs: np.ndarray | None,
    marks: np.ndarray,
) -> None:
    """Change the labels (n) to give each empty cluster the highest-cost sample of a VARIED one.

    A sample's cost is its entry in costs (n) or, if that is None, its squared distance to its own
    row of centres (k x d). `marks` (k) is working memory.
    """
    while True:
        mark_clusters(X, labels, marks)
        unused = 0
        while unused < len(marks) and marks[unused] != EMPTY:
            unused += 1
        if unused == len(marks):
            return
        worst = -1
        highest = -1.0
        for i in range(len(X)):
            cost = (
                squared_distance(X, i, centres, np.int64(labels[i])) if costs is None else costs[i]
            )
            if marks[labels[i]] == VARIED and cost > highest:
                worst = i
                highest = cost
        if worst < 0:  # there are fewer distinct samples than clusters
            return
        labels[worst] = unused
        checkpoint(X.size + len(X) * ROW_WORK)
