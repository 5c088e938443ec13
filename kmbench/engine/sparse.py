"""The steps of Lloyd's algorithm on sparse samples.

The centres and the clusters' sums are stored as columns (d x k, with k padded to whole vectors), so
that each stored value of a sample meets all the centres in consecutive memory. Squared distances
are computed in float64 as |x|^2 - 2 x.c + |c|^2.
"""

from typing import Any, NamedTuple

import numpy as np

from kmbench.engine.arrays import float_input, kernel_input, round_up
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.rows import ROW_WORK
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, load, multiply_add, store

_VALUE_WORK = 16  # the work of finding a stored value's feature among the columns
_NEGLIGIBLE = 2.0**-46  # a squared distance below this fraction of |x|^2 is rounding error
_FEATURE_BLOCKS = 16  # the number of tasks that move the centres


class SparseRows(NamedTuple):
    """The arrays of a CSR matrix without duplicate entries."""

    values: np.ndarray
    features: np.ndarray
    starts: np.ndarray  # n + 1


def sparse_rows(values: np.ndarray, features: np.ndarray, starts: np.ndarray) -> SparseRows:
    """Return the arrays of a CSR matrix in the types that the kernels take."""
    return SparseRows(
        float_input(values),
        kernel_input(features, np.int32),
        kernel_input(starts, np.int64),
    )


@kernel
def zero_columns(d: int, k: int) -> np.ndarray:
    """Return k padded columns of zeros. Unlike NumPy's arrays, they are aligned to cache lines."""
    return zeros((d, round_up(k, DOUBLES)), np.float64)


def centres_as_columns(centres: np.ndarray) -> np.ndarray:
    """Return the centres (k x d) as columns, padded with zeros."""
    k, d = centres.shape
    columns = zero_columns(d, k)
    columns[:, :k] = centres.T
    return columns


@inline
def _term(X: SparseRows, position: int, stop: int, width: int) -> tuple[float, int]:
    """Return a stored value, or 0 from `stop` on, and the flat index of its feature's row."""
    at = np.uint64(min(position, stop - 1))
    return np.float64(X.values[at]) if position < stop else 0.0, X.features[at] * width


@inline
def _add_term(total: Any, term: tuple[float, int], columns: np.ndarray, j: int) -> Any:
    return multiply_add(broadcast(term[0]), load(columns, term[1] + j), total)


@inline
def _fill_products(X: SparseRows, i: int, columns: np.ndarray, products: np.ndarray) -> float:
    """Fill products with the dot products of sample i and the columns. Return its squared norm."""
    width, stop = columns.shape[1], X.starts[i + 1]
    for j in range(0, width, DOUBLES):
        store(products, j, broadcast(0.0))
    norm = 0.0
    for position in range(X.starts[i], stop, 4):  # four values share each load and store
        a, b = _term(X, position, stop, width), _term(X, position + 1, stop, width)
        c, d = _term(X, position + 2, stop, width), _term(X, position + 3, stop, width)
        norm += (a[0] * a[0] + b[0] * b[0]) + (c[0] * c[0] + d[0] * d[0])
        for j in range(0, width, DOUBLES):
            total = _add_term(_add_term(broadcast(0.0), a, columns, j), b, columns, j)
            total = _add_term(_add_term(total, c, columns, j), d, columns, j)
            store(products, j, load(products, j) + total)
    return norm


@inline
def _squared_distance(norm: float, score: float) -> float:
    """Return |x|^2 + score, where the score is |c|^2 - 2 x.c. A sample is at 0 from its copies."""
    squared = norm + score
    return 0.0 if squared < _NEGLIGIBLE * norm else squared


@kernel
def _compare_rows(
    X: SparseRows,
    columns: np.ndarray,
    norms: np.ndarray,
    labels: np.ndarray,
    squared: np.ndarray,
    start: int,
    stop: int,
) -> None:
    products = empty(columns.shape[1], np.float64)
    for i in range(start, stop):
        norm = _fill_products(X, i, columns, products)
        nearest, lowest = 0, np.inf
        for j in range(len(norms)):
            score = norms[j] - 2 * products[j]
            nearest = j if score < lowest else nearest
            lowest = score if score < lowest else lowest
        labels[i] = nearest
        if squared.shape[1] == 1:
            squared[i, 0] = _squared_distance(norm, lowest)
        else:
            for j in range(len(norms)):
                squared[i, j] = _squared_distance(norm, norms[j] - 2 * products[j])


@kernel(allocates=False)
def compare_with_centres(
    X: SparseRows, columns: np.ndarray, norms: np.ndarray, labels: np.ndarray, squared: np.ndarray
) -> None:
    """Fill labels (n) with the nearest of the centres, whose squared norms are `norms` (k).

    `squared` receives the squared distances to the nearest centre (n x 1) or to all (n x k).
    """
    work = (len(X.values) // len(labels) + 1) * (len(norms) + _VALUE_WORK) + ROW_WORK
    arguments = X, columns, norms, labels, squared
    parallel_sum(_compare_rows, arguments, len(labels), task_size(work), work)


@kernel(allocates=False)
def update_sums(
    X: SparseRows, weights: np.ndarray, old: np.ndarray, new: np.ndarray, sums: np.ndarray
) -> None:
    """Move the weighted samples from the sums of their old labels (n; -1 for none) to the new."""
    for i in range(len(new)):
        source, target, weight = old[i], np.uint32(new[i]), weights[i]
        if source != target:
            for position in range(X.starts[i], X.starts[i + 1]):
                t = np.uint32(X.features[np.uint64(position)])
                value = weight * X.values[np.uint64(position)]
                sums[t, target] += value
                if source >= 0:
                    sums[t, np.uint32(source)] -= value


@inline
def _move_features(
    sums: np.ndarray,
    factors: np.ndarray,
    columns: np.ndarray,
    totals: np.ndarray,
    step: int,
    start: int,
    stop: int,
) -> None:
    width = columns.shape[1]
    norms, shifts = totals[start // step, 0], totals[start // step, 1]
    for t in range(start, stop):
        for j in range(0, width, DOUBLES):
            mean = load(sums, t * width + j) * load(factors, j)
            shift = mean - load(columns, t * width + j)
            store(columns, t * width + j, mean)
            store(norms, j, multiply_add(mean, mean, load(norms, j)))
            store(shifts, j, multiply_add(shift, shift, load(shifts, j)))


@kernel(allocates=False)
def _move_columns(
    sums: np.ndarray, factors: np.ndarray, columns: np.ndarray, totals: np.ndarray
) -> None:
    step = len(sums) // len(totals) + 1
    arguments = sums, factors, columns, totals, step
    parallel_sum(_move_features, arguments, len(sums), step, _VALUE_WORK * len(factors))


def move_centres(
    sums: np.ndarray, sizes: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, float]:
    """Set the columns to sums / sizes (k). Return their squared norms (k) and total squared shift.

    The centre of an empty cluster moves to the origin.
    """
    k, width = len(sizes), columns.shape[1]
    factors = np.zeros(width)
    np.divide(1, sizes, out=factors[:k], where=sizes > 0)
    # The third row separates the tasks' totals, so that they share fewer cache lines.
    totals = np.zeros((_FEATURE_BLOCKS, 3, width))
    _move_columns(sums, factors, columns, totals)
    return totals[:, 0, :k].sum(axis=0), totals[:, 1].sum()
