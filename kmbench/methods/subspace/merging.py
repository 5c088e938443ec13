"""ORCLUS's merging step, which joins the clusters whose union has the lowest projected energy.

The energy of a union is the sum of the `dim` smallest eigenvalues of its covariance. LAPACK solves
one matrix at a time and is slow on small ones, so the eigenvalues are computed here with one matrix
in each SIMD lane. The algorithm is LAPACK's: Householder reduction, followed by Reinsch's rational
QL iteration.

Throughout:
- `clusters` is `Moments` as a plain tuple: the sizes, centres and covariances of `count` clusters.
- `energies` (count x count) holds the energy of each pair a < b, and infinity elsewhere.
- `lower` (d (d + 1) / 2 x DOUBLES) holds the lower triangles of DOUBLES matrices, row by row."""

from typing import Any

import numpy as np

from kmbench.engine.arrays import argmin_2d, round_up
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.rows import ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    if_less,
    lanes_not_less,
    load,
    maximum,
    minimum,
    multiply_add,
    sqrt,
    store,
)

_PAIRS_PER_BATCH = 4096  # the batch size when the energies are first computed
_EIGENVALUE_WORK = 250  # the fixed cost for each row of a matrix, in `checkpoint` units
_ROUNDING = 1e-16  # the rounding error of an entry, in a matrix whose trace is 1
_NEGLIGIBLE_SQUARE = 1e-60  # too small to change an eigenvalue, but prevents division by zero
_MAX_QL_STEPS = 30  # for each eigenvalue; two or three are usually enough
_ALL_LANES = (1 << DOUBLES) - 1


@inline
def _row_start(t: int) -> int:
    """Return the index in `lower` at which row t of a matrix begins."""
    return t * (t + 1) // 2


@inline
def _with_sign_of(other: Any, magnitude: Any) -> Any:
    zero = broadcast(0.0)
    return if_less(other, zero, zero - magnitude, magnitude)


@inline
def _reflect(lower: np.ndarray, size: int, scale: Any, product: np.ndarray) -> None:
    """Apply the reflection I - scale v v' to the first `size` rows and columns.

    The vector v is the next row of the matrix. `product` (d x DOUBLES) is working memory."""
    v, end = _row_start(size) * DOUBLES, size * DOUBLES
    for t in range(0, end, DOUBLES):
        row, v_t = _row_start(t // DOUBLES) * DOUBLES, load(lower, v + t)
        total = load(lower, row + t) * v_t
        for u in range(0, t, DOUBLES):  # each entry also represents its transpose
            entry = load(lower, row + u)
            total = multiply_add(entry, load(lower, v + u), total)
            store(product, u, multiply_add(entry, v_t, load(product, u)))
        store(product, t, total)
    projection = broadcast(0.0)
    for t in range(0, end, DOUBLES):
        projection = multiply_add(load(product, t), load(lower, v + t), projection)
    projection = projection * scale * broadcast(0.5)
    for t in range(0, end, DOUBLES):
        row, v_t = _row_start(t // DOUBLES) * DOUBLES, load(lower, v + t)
        w_t = (projection * v_t - load(product, t)) * scale
        store(product, t, w_t)
        for u in range(0, t + 1, DOUBLES):
            entry = multiply_add(v_t, load(product, u), load(lower, row + u))
            store(lower, row + u, multiply_add(w_t, load(lower, v + u), entry))


@kernel(allocates=False)
def _tridiagonalise(lower: np.ndarray, diagonal: np.ndarray, squares: np.ndarray) -> None:
    """Reduce to tridiagonal form, overwriting `lower`.

    Fill `diagonal`, and `squares` with the squared off-diagonal entries. Both are d x DOUBLES."""
    for t in range(len(diagonal) - 1, -1, -1):
        first, on_diagonal = _row_start(t) * DOUBLES, (_row_start(t) + t) * DOUBLES
        squared = broadcast(0.0)
        for at in range(first, on_diagonal, DOUBLES):
            squared = multiply_add(load(lower, at), load(lower, at), squared)
        if t > 1:
            last = load(lower, on_diagonal - DOUBLES)
            length = _with_sign_of(last, sqrt(squared))
            store(lower, on_diagonal - DOUBLES, last + length)
            scale = broadcast(1.0) / (squared + last * length)
            scale = if_less(squared, broadcast(_NEGLIGIBLE_SQUARE), broadcast(0.0), scale)
            _reflect(lower, t, scale, diagonal)
        store(diagonal, t * DOUBLES, load(lower, on_diagonal))
        if t > 0:
            store(squares, (t - 1) * DOUBLES, squared)


@inline
def _pivot(value: Any) -> Any:
    """Return the value, or a tiny substitute if it is too close to zero to divide by."""
    return if_less(value * value, broadcast(_NEGLIGIBLE_SQUARE), broadcast(_ROUNDING), value)


@inline
def _ql_step(diagonal: np.ndarray, squares: np.ndarray, top: int) -> None:
    """Make one QL step from flat index `top`, in the lanes where that row has not converged."""
    coupling, tolerance = load(squares, top), broadcast(_ROUNDING**2)
    half_gap = (load(diagonal, top + DOUBLES) - load(diagonal, top)) * broadcast(0.5)
    root = _with_sign_of(half_gap, sqrt(half_gap * half_gap + coupling))
    shift = load(diagonal, top) - coupling / (half_gap + root)  # the Wilkinson shift
    pivot = corner = _pivot(load(diagonal, diagonal.size - DOUBLES) - shift)
    sine_squared = broadcast(0.0)
    for below in range(diagonal.size - DOUBLES, top, -DOUBLES):
        entry = load(diagonal, below - DOUBLES) - shift
        square = load(squares, below - DOUBLES) + broadcast(_NEGLIGIBLE_SQUARE)
        rest = pivot * corner
        new = sine_squared * (rest + square)
        store(squares, below, if_less(tolerance, coupling, new, load(squares, below)))
        reciprocal = broadcast(1.0) / (rest + square)
        sine_squared = square * reciprocal
        new = corner + sine_squared * (corner + entry) + shift
        store(diagonal, below, if_less(tolerance, coupling, new, load(diagonal, below)))
        pivot = _pivot(entry - square / pivot)
        corner = pivot * rest * reciprocal
    store(squares, top, if_less(tolerance, coupling, sine_squared * pivot * corner, coupling))
    store(diagonal, top, if_less(tolerance, coupling, corner + shift, load(diagonal, top)))


@kernel(allocates=False)
def fill_eigenvalues(lower: np.ndarray, values: np.ndarray, squares: np.ndarray) -> None:
    """Fill `values` (d x DOUBLES) with the ascending eigenvalues of matrices of trace about 1.

    `lower` is overwritten, and `squares` (d x DOUBLES) is working memory."""
    _tridiagonalise(lower, values, squares)
    for top in range(0, values.size, DOUBLES):
        for _ in range(_MAX_QL_STEPS if top + DOUBLES < values.size else 0):
            if lanes_not_less(broadcast(_ROUNDING**2), load(squares, top)) == _ALL_LANES:
                break
            _ql_step(values, squares, top)
        value = load(values, top)
        for at in range(0, top, DOUBLES):  # an insertion sort
            earlier = load(values, at)
            store(values, at, minimum(earlier, value))
            value = maximum(earlier, value)
        store(values, top, value)


@inline
def _weight_of_second(clusters: tuple, a: int, b: int) -> float:
    """Return the fraction of the union of clusters a and b that belongs to b."""
    return clusters[0][b] / (clusters[0][a] + clusters[0][b])


@kernel(allocates=False)
def _union_trace(clusters: tuple, a: int, b: int) -> float:
    """Return the trace of the covariance of the union of clusters a and b."""
    _, centres, covariances = clusters
    trace_a = trace_b = 0.0
    for t in range(centres.shape[1]):
        trace_a += covariances[a, t, t]
        trace_b += covariances[b, t, t]
    weight = _weight_of_second(clusters, a, b)
    between = squared_distance(centres, a, centres, b)
    return (1 - weight) * (trace_a + weight * between) + weight * trace_b


@inline
def _union_covariance(clusters: tuple, a: int, b: int, weight: float, t: int, u: int) -> float:
    """Return entry (t, u) of the covariance of the union of a and b, where b has this weight."""
    _, centres, covariances = clusters
    between = (centres[a, t] - centres[b, t]) * (centres[a, u] - centres[b, u])
    return (1 - weight) * (covariances[a, t, u] + weight * between) + weight * covariances[b, t, u]


@vectorised
def _fill_lane(clusters: tuple, a: int, b: int, scale: float, lower: np.ndarray, lane: int) -> None:
    """Write `scale` times the covariance of the union of a and b to one lane of `lower`."""
    weight = _weight_of_second(clusters, a, b)
    for t in range(clusters[1].shape[1]):
        for u in range(t + 1):
            at = np.uint64((_row_start(t) + u) * DOUBLES + lane)
            lower.flat[at] = scale * _union_covariance(clusters, a, b, weight, t, u)


@kernel
def _fill_energies(
    clusters: tuple, pairs: np.ndarray, dim: int, energies: np.ndarray, start: int, stop: int
) -> None:
    """Compute the energies of rows `start` to `stop` of `pairs` (any x 2)."""
    for pair in range(start, stop):
        a, b = pairs[pair, 0], pairs[pair, 1]
        energies[a, b] = _union_trace(clusters, a, b)
    d = clusters[1].shape[1]
    if dim == d:
        return
    lower = empty((_row_start(d), DOUBLES), np.float64)
    values, squares = zeros((d, DOUBLES), np.float64), zeros((d, DOUBLES), np.float64)
    for first in range(start, stop, DOUBLES):
        lanes = min(DOUBLES, stop - first)
        for lane in range(DOUBLES):
            a, b = pairs[first + min(lane, lanes - 1), 0], pairs[first + min(lane, lanes - 1), 1]
            scale = 1 / energies[a, b] if energies[a, b] > 0 else 0.0  # to a trace of 1
            _fill_lane(clusters, a, b, scale, lower, lane)
        fill_eigenvalues(lower, values, squares)
        for lane in range(lanes):
            within = 0.0
            for t in range(dim):
                within += values[t, lane]
            energies[pairs[first + lane, 0], pairs[first + lane, 1]] *= within


@kernel(allocates=False)
def _update_energies(
    clusters: tuple, pairs: np.ndarray, dim: int, energies: np.ndarray, row_minima: np.ndarray
) -> None:
    """Compute the energies of the pairs (any x 2).

    Keep `row_minima` (count) a lower bound on the minimum of each row of `energies`."""
    d = clusters[1].shape[1]
    work = 4 * (d + ROW_WORK) if dim == d else d * (d * d + _EIGENVALUE_WORK)
    step = round_up(task_size(work), DOUBLES)
    parallel_sum(_fill_energies, (clusters, pairs, dim, energies), len(pairs), step, work)
    for pair in range(len(pairs)):
        a, b = pairs[pair, 0], pairs[pair, 1]
        row_minima[a] = min(row_minima[a], energies[a, b])


@kernel(allocates=False)
def _absorb(clusters: tuple, a: int, b: int) -> None:
    """Replace the moments of cluster a with those of its union with b."""
    sizes, centres, covariances = clusters
    weight = _weight_of_second(clusters, a, b)
    for t in range(centres.shape[1]):
        for u in range(t + 1):
            covariance = _union_covariance(clusters, a, b, weight, t, u)
            covariances[a, t, u] = covariances[a, u, t] = covariance
    for t in range(centres.shape[1]):
        centres[a, t] += weight * (centres[b, t] - centres[a, t])
    sizes[a] += sizes[b]


@kernel
def _merge(clusters: tuple, k: int, dim: int, merged_into: np.ndarray) -> None:
    """Run `merge_lowest_energy`, and record each cluster's final cluster in `merged_into`.

    On entry, `merged_into` is 0, 1, 2 and so on."""
    count = len(clusters[0])
    energies, row_minima = empty((count, count), np.float64), empty(count, np.float64)
    pairs = empty((_PAIRS_PER_BATCH + count, 2), np.int64)
    n_pairs = 0
    for a in range(count):
        row_minima[a] = np.inf
        for b in range(count):
            energies[a, b] = np.inf
            pairs[n_pairs, 0], pairs[n_pairs, 1] = a, b
            n_pairs += a < b
        if n_pairs >= _PAIRS_PER_BATCH or a == count - 1:
            _update_energies(clusters, pairs[:n_pairs], dim, energies, row_minima)
            n_pairs = 0
    for remaining in range(count - 1, k - 1, -1):
        a, b = argmin_2d(energies, row_minima)
        _absorb(clusters, a, b)
        n_pairs = 0
        for c in range(count):
            merged_into[c] = a if merged_into[c] == b else merged_into[c]
            energies[b, c] = energies[c, b] = np.inf
            pairs[n_pairs, 0], pairs[n_pairs, 1] = min(a, c), max(a, c)
            n_pairs += merged_into[c] == c and c != a
        if remaining > k:
            _update_energies(clusters, pairs[:n_pairs], dim, energies, row_minima)


def merge_lowest_energy(clusters: tuple, k: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge the pair of lowest energy, in place, until k clusters remain.

    Return the indices of the remaining clusters (k), and each original cluster's new label
    (count)."""
    numbers = np.arange(len(clusters[0]))
    merged_into = numbers.copy()
    _merge(clusters, k, dim, merged_into)
    kept = np.flatnonzero(merged_into == numbers)
    return kept, np.searchsorted(kept, merged_into).astype(np.int32)
