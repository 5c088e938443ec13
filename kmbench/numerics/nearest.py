"""The nearest centres of dense or sparse samples, and the distances to all centres.

Each sample's result depends on that sample alone, and large float32 data is not copied. A missing
or infinite value raises InputError.
"""

from contextlib import nullcontext

import numpy as np

from kmbench.engine.arrays import float_input, kernel_input
from kmbench.engine.prediction import UNRESOLVED, finish_distances, label_by_screen, label_directly
from kmbench.engine.rows import ROW_WORK
from kmbench.engine.screen import TILE
from kmbench.engine.sparse import centres_as_columns, compare_with_centres, sparse_rows
from kmbench.engine.thread_limits import limit_to_one
from kmbench.engine.threads import iteration_work, thread_map, thread_team, threads_for
from kmbench.numerics.matrices import Matrix, canonical_csr, is_sparse
from kmbench.numerics.scaling import MAX_COORDINATE, require_finite, sparse_unit

# With this few samples or this little work, the screen takes longer to prepare than it saves.
_MAX_DIRECT_SAMPLES = 4
_MAX_DIRECT_WORK = 200_000
_BLOCK_VALUES = 2**18  # a block stays in the cache, and is long enough for threads to share the GIL
_MIN_BLOCK_SAMPLES = 256  # BLAS needs this many to reach its speed
# A squared distance is recomputed if it is below this fraction of the squared norms, or below this
# value. That leaves relative errors of about 1e-6 in float32 and 1e-13 in float64.
_ACCURACY_LIMITS = {
    np.dtype(np.float32): np.array([1 / 16, 1e-30], np.float32),
    np.dtype(np.float64): np.array([1 / 1024, 1e-290]),
}


def nearest_centres(X: Matrix, centres: np.ndarray) -> np.ndarray:
    """Return the index (n) of the nearest of the centres (k x d) to each row of X (n x d)."""
    if is_sparse(X):
        return _compare_sparse(X, centres, 1)[0]
    return _compare_dense(X, centres, np.empty(0))


def nearest_squared_distances(X: Matrix, centres: np.ndarray) -> np.ndarray:
    """Return the squared distance (n) from each row of X (n x d) to the nearest centre."""
    if is_sparse(X):
        _, squared, unit = _compare_sparse(X, centres, 1)
        # An overflow in the kernel gives inf - inf, and fmin replaces that NaN with infinity.
        return np.fmin(squared[:, 0], np.inf) * unit * unit
    squared = np.empty(len(X))
    _compare_dense(X, centres, squared)
    return squared


def distances_to_centres(X: Matrix, centres: np.ndarray) -> np.ndarray:
    """Return the Euclidean distances (n x k) in the dtype of X, which is float32 or float64."""
    if is_sparse(X):
        _, squared, unit = _compare_sparse(X, centres, len(centres))
        return np.multiply(np.sqrt(squared, out=squared), unit, dtype=X.dtype)
    return _dense_distances(kernel_input(X, X.dtype), kernel_input(centres))


@np.errstate(over="ignore", invalid="ignore")
def _origin(centres: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Return the mean of the centres. Products of points lose less precision relative to it."""
    return (centres.sum(axis=0) / len(centres)).astype(dtype)


def _compare_dense(X: np.ndarray, centres: np.ndarray, squared: np.ndarray) -> np.ndarray:
    """Return the labels (n), and fill in the squared distances unless that array is empty."""
    X, centres = float_input(X), kernel_input(centres)
    (n, d), k = X.shape, len(centres)
    labels = np.empty(n, np.int32)
    if n <= _MAX_DIRECT_SAMPLES or n * k * (d + ROW_WORK) <= _MAX_DIRECT_WORK:
        label_directly(X, centres, labels, squared)
    else:
        origins = np.tile(_origin(centres, X.dtype), (TILE, 1))
        with thread_team(threads_for(iteration_work(n, d, k))):
            label_by_screen(X, centres, origins, labels, squared)
    if labels.min(initial=0) == UNRESOLVED:
        unresolved = np.flatnonzero(labels == UNRESOLVED)
        size = _BLOCK_VALUES // centres.size + 1
        for rows in np.split(unresolved, range(size, len(unresolved), size)):
            labels[rows] = _nearest_at_extreme_scale(kernel_input(X[rows]), centres)
    return labels


@np.errstate(over="ignore", invalid="ignore")
def _nearest_at_extreme_scale(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the nearest centres of samples whose squared distances float64 cannot compare."""
    require_finite(X)
    X, centres = X / 4, centres / 4  # the sums below then cannot overflow
    offsets = X[:, None] - centres  # n x k x d
    extents = abs(offsets).max(axis=2)
    reference = extents.argmin(axis=1)  # a centre that is nearly as close as the nearest
    own = np.arange(len(X)), reference
    scale = np.maximum(extents[own], np.finfo(float).tiny)[:, None, None]
    # |x - c|^2 - |x - r|^2 = (r - c) . (x - c + x - r), which keeps small differences of centres.
    sums = (offsets + offsets[own][:, None]) / scale
    excess = np.einsum("ijt,ijt->ij", centres[reference, None] - centres, sums)
    return np.where(np.isnan(excess), np.inf, excess).argmin(axis=1)


def _compare_sparse(
    X: Matrix, centres: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the labels (n), the squared distances (n x 1 or n x k) and the unit of distance."""
    X, centres = canonical_csr(X), np.asarray(centres, np.float64)
    require_finite(X.data)
    (n, d), k = X.shape, len(centres)
    values, features = X.data, X.indices
    with np.errstate(over="ignore"):
        norms, unit = np.einsum("jt,jt->j", centres, centres), 1.0
    if not MAX_COORDINATE**-2 < norms.max() < MAX_COORDINATE**2:
        unit = sparse_unit(abs(centres).max())
        values, centres = np.divide(values, unit, dtype=float), centres / unit
        norms = np.einsum("jt,jt->j", centres, centres)
    if len(features) < d:  # transposing all the features would take most of the time
        centres, features = centres[:, features], np.arange(len(features))
    rows, columns = sparse_rows(values, features, X.indptr), centres_as_columns(centres)
    labels, squared = np.empty(n, np.int32), np.empty((n, width))
    with thread_team(threads_for(iteration_work(n, len(values) // n, k))):
        compare_with_centres(rows, columns, norms, labels, squared)
    return labels, squared, unit


@np.errstate(over="ignore", invalid="ignore")
def _dense_distances(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the distances (n x k), computed in blocks from BLAS's products of centred points."""
    (n, d), k = X.shape, len(centres)
    origin = _origin(centres, X.dtype)
    factors = (centres - origin).astype(X.dtype, copy=False)
    centre_norms = np.einsum("jt,jt->j", factors, factors)
    factors *= -2
    table = np.empty((n, k), X.dtype)
    size = max(_BLOCK_VALUES // (d + k), _MIN_BLOCK_SAMPLES)
    limits = _ACCURACY_LIMITS[X.dtype]

    @np.errstate(over="ignore", invalid="ignore")  # the state does not extend to other threads
    def fill(start: int) -> None:
        samples, block = X[start : start + size], table[start : start + size]
        centred = samples - origin
        np.matmul(centred, factors.T, out=block)
        norms = np.einsum("it,it->i", centred, centred)
        if not finish_distances(samples, centres, norms, centre_norms, limits, block):
            require_finite(samples)

    threads = threads_for(iteration_work(n, d, k)) if n > size else 1
    with limit_to_one(blas=True) if threads > 1 else nullcontext(), thread_map(threads) as map_:
        list(map_(fill, range(0, n, size)))
    return table
