"""Distance-preserving reduction of wide data: n samples span at most n dimensions."""

import numpy as np
from scipy.linalg import lapack, qr

from kmbench.engine.distance_tables import pairwise_distances
from kmbench.engine.rows import distinct_rows

# `distinct_rows` may treat rows as equal if their squared distance is below this.
_NEARLY_ZERO = 1e-200
# The Cholesky factor of the Gram matrix is accurate to about 1e-16 of the largest entry. That error
# is negligible only if every squared distance is at least this fraction of that entry.
_MIN_SAFE_FRACTION = 1e-4


def recentred(X: np.ndarray) -> np.ndarray:
    """Return X minus its row of smallest norm.

    Subtracting an outlier, or a mean that an outlier dominates, would cost the other rows
    precision.
    """
    return X - X[np.einsum("ij,ij->i", X, X).argmin()]


def reduce_columns(X: np.ndarray) -> np.ndarray:
    """Return rows of at most n coordinates with the same distances as those of X (n x d)."""
    squared = pairwise_distances(X)
    # Rounding would make equal rows slightly unequal, so only the distinct rows are reduced.
    first_equal_row = distinct = np.arange(len(X))
    if np.count_nonzero(squared < _NEARLY_ZERO) > len(X):
        first_equal_row = distinct_rows(X, len(X))[1]
        distinct = np.unique(first_equal_row)
        squared = squared[np.ix_(distinct, distinct)]
    count = len(distinct)
    norms = squared[0, :, None] + squared[0]  # |a|^2 + |b|^2, with the first row as the origin
    if np.count_nonzero(squared <= _MIN_SAFE_FRACTION * norms.max()) > count:
        # Slower than Cholesky, but it does not square the condition number.
        coordinates = qr(recentred(X[distinct]).T, mode="r", check_finite=False)[0][:count].T
    else:
        factor, pivots, rank, _ = lapack.dpstrf((norms - squared) / 2, lower=1)
        coordinates = np.zeros((count, max(1, rank)))
        coordinates[pivots - 1, :rank] = np.tril(factor[:, :rank])
    return coordinates[np.searchsorted(distinct, first_equal_row)]
