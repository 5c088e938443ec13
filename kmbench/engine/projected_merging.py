"""ORCLUS's merging step: join the clusters whose union is tightest in its own subspace.

`clusters` is always the fields of `projected.Moments`, as a plain tuple: sizes (count), centres
(count x d) and covariances (count x d x d). A union's energy is the sum of the `dim` least
eigenvalues of its covariance. `energies` (count x count) has that of each pair a < b, and infinity
elsewhere.
"""

import numpy as np

from kmbench.engine.arrays import least_entry, round_up
from kmbench.engine.eigenvalues import fill_eigenvalues, row_start
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.rows import ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.engine.simd import DOUBLES, broadcast, load_first, store

_PAIRS_AT_ONCE = 4096  # of the first table's
_EIGENVALUE_WORK = 250  # for each row of a matrix, beside what grows with its size


@inline
def _share_of(clusters: tuple, a: int, b: int) -> float:
    """Return the share of b's samples in the union of clusters a and b."""
    return clusters[0][b] / (clusters[0][a] + clusters[0][b])


@kernel(allocates=False)
def _union_trace(clusters: tuple, a: int, b: int) -> float:
    """Return the sum of all the eigenvalues of the covariance of clusters a and b."""
    _, centres, covariances = clusters
    of_a = of_b = 0.0
    for t in range(centres.shape[1]):
        of_a += covariances[a, t, t]
        of_b += covariances[b, t, t]
    weight = _share_of(clusters, a, b)
    return (1 - weight) * (of_a + weight * squared_distance(centres, a, centres, b)) + weight * of_b


@kernel(allocates=False)
def _fill_union(clusters: tuple, a: int, b: int, union: np.ndarray) -> None:
    """Fill the lower half of union (d x d padded to whole vectors) with their covariance."""
    _, centres, covariances = clusters
    d, width = union.shape
    weight = _share_of(clusters, a, b)
    for u in range(0, d, DOUBLES):
        apart = load_first(centres, a * d + u, d - u) - load_first(centres, b * d + u, d - u)
        for t in range(u, d):
            between = broadcast(centres[a, t] - centres[b, t]) * apart
            of_a = load_first(covariances, (a * d + t) * d + u, d - u) + broadcast(weight) * between
            of_b = load_first(covariances, (b * d + t) * d + u, d - u)
            store(union, t * width + u, broadcast(1 - weight) * of_a + broadcast(weight) * of_b)


@vectorised
def _enter_in_lane(union: np.ndarray, scale: float, lower: np.ndarray, lane: int) -> None:
    for t in range(len(union)):
        for u in range(t + 1):
            lower.flat[(row_start(t) + u) * DOUBLES + lane] = union[t, u] * scale


@kernel
def _energies_of(
    clusters: tuple, pairs: np.ndarray, dim: int, energies: np.ndarray, start: int, stop: int
) -> None:
    """Enter the energies of rows start to stop of pairs (any x 2)."""
    for place in range(start, stop):
        a, b = pairs[place, 0], pairs[place, 1]
        energies[a, b] = _union_trace(clusters, a, b)
    d = clusters[1].shape[1]
    if dim == d:
        return
    union = empty((d, round_up(d, DOUBLES)), np.float64)
    lower = empty((row_start(d), DOUBLES), np.float64)
    values, squares = zeros((d, DOUBLES), np.float64), zeros((d, DOUBLES), np.float64)
    for first in range(start, stop, DOUBLES):
        lanes = min(DOUBLES, stop - first)
        for lane in range(DOUBLES):
            a, b = pairs[first + min(lane, lanes - 1), 0], pairs[first + min(lane, lanes - 1), 1]
            _fill_union(clusters, a, b, union)
            _enter_in_lane(union, 1 / energies[a, b] if energies[a, b] > 0 else 0.0, lower, lane)
        fill_eigenvalues(lower, values, squares)
        for lane in range(lanes):
            within = 0.0
            for t in range(dim):
                within += values[t, lane]
            energies[pairs[first + lane, 0], pairs[first + lane, 1]] *= within


@kernel(allocates=False)
def _enter_energies(
    clusters: tuple, pairs: np.ndarray, dim: int, energies: np.ndarray, floors: np.ndarray
) -> None:
    """Enter the energies of these pairs (any x 2). Keep floors (count) at most each row's least."""
    d = clusters[1].shape[1]
    work = 4 * (d + ROW_WORK) if dim == d else d * (d * d + _EIGENVALUE_WORK)
    step = round_up(task_size(work), DOUBLES)
    parallel_sum(_energies_of, (clusters, pairs, dim, energies), len(pairs), step, work)
    for place in range(len(pairs)):
        a, b = pairs[place, 0], pairs[place, 1]
        floors[a] = min(floors[a], energies[a, b])


@kernel(allocates=False)
def _absorb(clusters: tuple, a: int, b: int, union: np.ndarray) -> None:
    """Give cluster a the moments of its union with b. `union` is a padded matrix to work in."""
    sizes, centres, covariances = clusters
    _fill_union(clusters, a, b, union)
    weight = _share_of(clusters, a, b)
    for t in range(len(union)):
        centres[a, t] += weight * (centres[b, t] - centres[a, t])
        for u in range(t + 1):
            covariances[a, t, u] = covariances[a, u, t] = union[t, u]
    sizes[a] += sizes[b]


@kernel
def _merge(clusters: tuple, k: int, dim: int, owners: np.ndarray) -> None:
    """Do `merge_tightest`. Change owners from 0, 1, ... to the cluster that each ends in."""
    count, d = clusters[1].shape
    energies, floors = empty((count, count), np.float64), empty(count, np.float64)
    pairs = empty((_PAIRS_AT_ONCE + count, 2), np.int64)
    listed = 0
    for a in range(count):
        floors[a] = np.inf
        for b in range(count):
            energies[a, b] = np.inf
            pairs[listed, 0], pairs[listed, 1] = a, b
            listed += a < b
        if listed >= _PAIRS_AT_ONCE or a == count - 1:
            _enter_energies(clusters, pairs[:listed], dim, energies, floors)
            listed = 0
    union = empty((d, round_up(d, DOUBLES)), np.float64)
    for remaining in range(count - 1, k - 1, -1):
        a, b = least_entry(energies, floors)
        _absorb(clusters, a, b, union)
        listed = 0
        for c in range(count):
            owners[c] = a if owners[c] == b else owners[c]
            energies[b, c] = energies[c, b] = np.inf
            pairs[listed, 0], pairs[listed, 1] = min(a, c), max(a, c)
            listed += owners[c] == c and c != a
        if remaining > k:
            _enter_energies(clusters, pairs[:listed], dim, energies, floors)


def merge_tightest(clusters: tuple, k: int, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """Merge the pair of least energy, in place, until k clusters are left.

    Return the indices of those (k), and each original cluster's number among them (count).
    """
    numbers = np.arange(len(clusters[0]))
    owners = numbers.copy()
    _merge(clusters, k, dim, owners)
    kept = np.flatnonzero(owners == numbers)
    return kept, np.searchsorted(kept, owners).astype(np.int32)
