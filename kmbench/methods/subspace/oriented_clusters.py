"""ORCLUS's assignment and update steps, in which each cluster has its own subspace.

A cluster's subspace is spanned by its directions of least variance. Throughout, `bases` (k x dim x
d) holds each subspace as `dim` orthonormal rows, and `covariance` (d x d) is the covariance of the
whole data."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.clusters import distances_to_own, fill_empty, means, rows_by_cluster
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import assign_to_nearest, lloyd_from
from kmbench.engine.numba_internals import copy_into, empty, trailing_zeros, zeros
from kmbench.engine.rows import ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    lanes_not_less,
    load,
    load_broadcast,
    load_first,
    multiply_add,
    store,
)

_MAX_ITERATIONS = 100  # stops the rare run in which rounding prevents convergence
# Adding this fraction of the whole data's covariance makes the subspace of a cluster with few
# samples unique.
RIDGE = 1e-8
# A projected squared distance below this fraction of the full distance is rounding error.
_NEGLIGIBLE_FRACTION = 1e-24
# The number of samples that are processed together. Four vectors give four independent sums, which
# the CPU can overlap.
_TILE = 4 * DOUBLES
_ROWS_AT_ONCE = 4  # the rows of a scatter matrix that are summed together, for the same reason
_RESIDUALS_AT_ONCE = 64  # a block of this many residuals stays in the cache


class Moments(NamedTuple):
    """Each cluster's size, mean and covariance."""

    sizes: np.ndarray  # k
    centres: np.ndarray  # k x d
    covariances: np.ndarray  # k x d x d, ridge included


class OrientedClusters(NamedTuple):
    """A projected clustering and its convergence statistics."""

    labels: np.ndarray  # n
    centres: np.ndarray  # k x d
    bases: np.ndarray  # k x dim x d
    energy: float  # mean squared distance to the centre, within the subspace
    sparsity: float  # the mean ratio of a cluster's energy to the whole data's in its subspace
    iterations: int
    converged: bool


@kernel(allocates=False)
def _add_products(residuals: np.ndarray, scatter: np.ndarray) -> None:
    """Add the outer products of the residuals (rows x width) to the lower half of `scatter`.

    A BLAS product is about as fast, but rounds differently. On one-hot data, where eigenvalues are
    tied, the rounding decides some of `hk-ensemble`'s merges."""
    width = len(scatter)
    for t in range(0, width, _ROWS_AT_ONCE):
        for u in range(0, t + _ROWS_AT_ONCE, DOUBLES):
            a = b = c = e = broadcast(0.0)
            for row in range(0, residuals.size, width):
                values = load(residuals, row + u)
                a = multiply_add(load_broadcast(residuals, row + t), values, a)
                b = multiply_add(load_broadcast(residuals, row + t + 1), values, b)
                c = multiply_add(load_broadcast(residuals, row + t + 2), values, c)
                e = multiply_add(load_broadcast(residuals, row + t + 3), values, e)
            at = t * width + u
            for total in a, b, c, e:
                store(scatter, at, load(scatter, at) + total)
                at += width


@kernel
def _fill_covariances(
    X: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    centres: np.ndarray,
    ridge: np.ndarray,
    covariances: np.ndarray,
    first: int,
    end: int,
) -> None:
    """Compute the covariances of clusters `first` to `end`, adding `ridge` (d x d) to each.

    `order` (n) lists the samples by cluster, and `ends` (k) holds the end of each cluster in it."""
    d = X.shape[1]
    width = round_up(d, max(DOUBLES, _ROWS_AT_ONCE))
    residuals = zeros((_RESIDUALS_AT_ONCE, width), np.float64)
    for j in range(first, end):
        members = order[ends[j - 1] if j else 0 : ends[j]]
        scatter = zeros((width, width), np.float64)
        for start in range(0, len(members), _RESIDUALS_AT_ONCE):
            count = min(_RESIDUALS_AT_ONCE, len(members) - start)
            for row in range(count):
                i = members[np.uint64(start + row)]
                for t in range(0, d, DOUBLES):
                    centre = load_first(centres, j * d + t, d - t)
                    store(residuals, row * width + t, load_first(X, i * d + t, d - t) - centre)
            _add_products(residuals[:count], scatter)
        for t in range(d):
            for u in range(t + 1):
                covariance = scatter[t, u] / len(members) + ridge[t, u]
                covariances[j, t, u] = covariances[j, u, t] = covariance


@kernel
def _moments(X: np.ndarray, labels: np.ndarray, k: int, ridge: np.ndarray) -> tuple:
    """Return the fields of `Moments`, with `ridge` (d x d) added to each covariance."""
    n, d = X.shape
    centres, sizes = means(X, labels, k)
    ends = empty(k, np.int64)
    for j in range(k):
        ends[j] = sizes[j] + (ends[j - 1] if j else 0)
    covariances = empty((k, d, d), np.float64)
    work = n // k * (d * d + ROW_WORK)
    arguments = X, rows_by_cluster(labels, k), ends, centres, ridge, covariances
    parallel_sum(_fill_covariances, arguments, k, task_size(work), work)
    return sizes, centres, covariances


def moments(X: np.ndarray, labels: np.ndarray, k: int, covariance: np.ndarray) -> Moments:
    """Return the moments of the k clusters given by the labels (n)."""
    return Moments(*_moments(X, labels, k, RIDGE * covariance))


def least_variance_bases(covariances: np.ndarray, dim: int) -> np.ndarray:
    """Return the bases formed by each covariance's `dim` eigenvectors of least variance."""
    k, d, _ = covariances.shape
    if dim == d:
        return np.tile(np.eye(d), (k, 1, 1))
    return np.linalg.eigh(covariances).eigenvectors[:, :, :dim].transpose(0, 2, 1).copy()


@kernel(allocates=False)
def _nearer_lanes(
    tile: np.ndarray,
    centres: np.ndarray,
    bases: np.ndarray,
    j: int,
    limits: np.ndarray,
    costs: np.ndarray,
) -> int:
    """Return a bit mask of the samples in a tile (d x _TILE) that are within `limits` of centre j.

    If the mask is not zero, `costs` (_TILE) holds the squared distances in that centre's
    subspace."""
    _, dim, d = bases.shape
    zero = broadcast(0.0)
    nearer = 0
    for axis in range(j * dim, (j + 1) * dim):
        a = b = c = e = zero  # the coordinates along the axis, for four vectors of samples
        for t in range(d):
            centre, weight = load_broadcast(centres, j * d + t), load_broadcast(bases, axis * d + t)
            a = multiply_add(weight, load(tile, t * _TILE) - centre, a)
            b = multiply_add(weight, load(tile, t * _TILE + DOUBLES) - centre, b)
            c = multiply_add(weight, load(tile, t * _TILE + 2 * DOUBLES) - centre, c)
            e = multiply_add(weight, load(tile, t * _TILE + 3 * DOUBLES) - centre, e)
        nearer = lane = 0
        for coordinates in a, b, c, e:
            squared = multiply_add(
                coordinates, coordinates, load(costs, lane) if axis > j * dim else zero
            )
            store(costs, lane, squared)
            nearer |= (lanes_not_less(squared, load(limits, lane)) ^ (1 << DOUBLES) - 1) << lane
            lane += DOUBLES
        if not nearer:
            break
    return nearer


@kernel
def _assign_rows(
    X: np.ndarray,
    order: np.ndarray,
    centres: np.ndarray,
    bases: np.ndarray,
    labels: np.ndarray,
    costs: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Assign the samples order[start:stop], transposing them into tiles of one sample per lane."""
    d = X.shape[1]
    tile = empty((d, _TILE), np.float64)
    min_distances, distances = empty(_TILE, np.float64), empty(_TILE, np.float64)
    for first in range(start, stop, _TILE):
        count = min(_TILE, stop - first)
        for lane in range(_TILE):
            for t in range(d):
                tile[t, lane] = X[order[first + min(lane, count - 1)], t]
            # A limit of 0 excludes the unused lanes.
            min_distances[lane] = np.inf if lane < count else 0.0
        current = np.int64(-1)
        for lane in range(count):
            if labels[order[first + lane]] != current:
                current = np.int64(labels[order[first + lane]])
                _nearer_lanes(tile, centres, bases, current, min_distances, distances)
            min_distances[lane] = distances[lane]
        for j in range(len(centres)):
            nearer = _nearer_lanes(tile, centres, bases, j, min_distances, distances)
            while nearer:
                lane = trailing_zeros(nearer)
                nearer &= nearer - 1  # clears the lowest bit
                i = np.int64(order[first + lane])
                # Distinct centres can both be at distance zero; rounding must not choose.
                if min_distances[lane] > _NEGLIGIBLE_FRACTION * squared_distance(X, i, centres, j):
                    labels[i], min_distances[lane] = j, distances[lane]
        for lane in range(count):
            costs[order[first + lane]] = min_distances[lane]


@kernel
def _assign(
    X: np.ndarray, centres: np.ndarray, bases: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Update the labels (n) to the nearest centres (k x d), each measured in its own subspace.

    Return the squared projected distances (n)."""
    n, d = X.shape
    k, dim, _ = bases.shape
    if dim == d:
        copy_into(assign_to_nearest(X, centres), labels)
        return distances_to_own(X, labels, centres)
    costs = empty(n, np.float64)
    # Samples of one cluster reject the same centres early, so they are put in the same tiles.
    arguments = X, rows_by_cluster(labels, k), centres, bases, labels, costs
    work = k * d * dim
    parallel_sum(_assign_rows, arguments, n, round_up(task_size(work), _TILE), work)
    return costs


def reassign(
    X: np.ndarray, centres: np.ndarray, bases: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the labels (n) after one assignment step, with no cluster left empty."""
    labels = labels.copy()
    costs = _assign(X, centres, bases, labels)
    fill_empty(X, labels, centres, costs, np.empty(len(centres), np.int64))
    return labels


def nearest_cluster(centres: np.ndarray, bases: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the labels (n) of new samples."""
    labels = np.zeros(len(X), np.int32)
    _assign(X, np.array(centres), np.array(bases), labels)  # copied, in case they are read-only
    return labels


def _variance_within(bases: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Return the total variance (k) in each subspace, for one covariance or one per subspace."""
    return (bases @ covariances * bases).sum(axis=(1, 2))


def fit_subspaces(
    X: np.ndarray, labels: np.ndarray, dim: int, covariance: np.ndarray, refine: bool = True
) -> OrientedClusters:
    """Fit centres and subspaces of `dim` dimensions to the labels (n).

    With `refine`, alternate assignment and fitting until no label changes."""
    k = int(labels.max()) + 1
    full_dimension = dim == X.shape[1]
    iterations = 0
    converged = not refine
    if refine and full_dimension:  # in the full space, the iteration is k-means
        state, outcome = lloyd_from(X, means(X, labels, k)[0], None)
        labels = state.labels
        iterations, converged = outcome.iterations, outcome.converged
    while True:
        sizes, centres, covariances = moments(X, labels, k, covariance)
        bases = least_variance_bases(covariances, dim)
        if not refine or full_dimension or iterations == _MAX_ITERATIONS:
            break
        previous = labels
        labels = reassign(X, centres, bases, previous)
        iterations += 1
        converged = np.array_equal(labels, previous)
        if converged:
            break
    overall = _variance_within(bases, covariance)
    within = np.maximum(_variance_within(bases, covariances) - RIDGE * overall, 0)
    energy = sizes @ within / len(X)
    sparsity = np.divide(within, overall, out=np.ones(k), where=overall > 0).sum() / k
    return OrientedClusters(labels, centres, bases, energy, sparsity, iterations, converged)
