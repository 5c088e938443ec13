"""Principal component analysis, for preprocessing, methods and figures."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from kmbench.numerics.matrices import Matrix, feature_variances, is_sparse, to_dense

# The scatter matrix squares the condition number, so variances this far below the largest
# would have few correct digits.
_MIN_RELATIVE_VARIANCE = 1e-7
# The Lanczos method is faster than LAPACK for a few eigenvectors of a matrix larger than this.
_MAX_LAPACK_SIZE = 1000
_MAX_LANCZOS_FRACTION = 0.02  # of the eigenvectors
_LANCZOS_RESTARTS = 50  # more are needed only if the matrix is degenerate


class Components(NamedTuple):
    scores: np.ndarray  # samples x components
    axes: np.ndarray  # features x components; the largest entry of each is positive
    variances: np.ndarray  # of the scores, largest first
    total_variance: float  # of all the features

    @property
    def explained(self) -> np.ndarray:
        """The fraction of the total variance that each component explains."""
        return self.variances / (self.total_variance or 1)


def pca(X: Matrix, count: int | None = None) -> Components:
    """Return the first `count` principal components of X (samples x features), or all of them.

    A sparse X is converted to a dense matrix only if all components are requested.
    """
    if is_sparse(X) and count and count < min(X.shape):
        return _sparse_pca(X, count)
    X = to_dense(X)
    centred = X - X[0]  # first, so that a constant column becomes exactly zero
    centred -= centred.mean(axis=0)
    available = min(X.shape)
    count = min(count or available, available)
    axes = _axes_from_scatter(centred, count) if count < available else None
    if axes is None:
        axes = np.linalg.svd(np.linalg.qr(centred, mode="r"), full_matrices=False).Vh[:count].T
    axes = _largest_entry_positive(axes)
    scores = centred @ axes
    variances = np.einsum("ij,ij->j", scores, scores) / len(X)
    return Components(scores, axes, variances, float(np.vdot(centred, centred)) / len(X))


def _sparse_pca(X: Matrix, count: int) -> Components:
    """Compute the components with ARPACK. X is centred implicitly, so that it stays sparse."""
    from scipy.sparse.linalg import aslinearoperator, svds

    means = aslinearoperator(X.mean(axis=0)[None, :])
    centred = aslinearoperator(X) - aslinearoperator(np.ones((X.shape[0], 1))) @ means
    total_variance = float(feature_variances(X).sum())
    axes = np.eye(X.shape[1], count)  # arbitrary axes, for data without variance
    if total_variance:
        start = np.random.default_rng(0).standard_normal(min(X.shape))
        _, singular_values, right_vectors = svds(centred, count, v0=start)
        axes = _largest_entry_positive(right_vectors[np.argsort(-singular_values)].T)
    scores = centred @ axes
    return Components(scores, axes, scores.var(axis=0), total_variance)


def _largest_entry_positive(axes: np.ndarray) -> np.ndarray:
    return axes * np.sign(axes[abs(axes).argmax(axis=0), np.arange(axes.shape[1])])


def _axes_from_scatter(centred: np.ndarray, count: int) -> np.ndarray | None:
    """Return the leading axes from the scatter matrix, or None if they would be inaccurate."""
    wide = centred.shape[1] > len(centred)
    scatter = centred @ centred.T if wide else centred.T @ centred
    if not np.isfinite(scatter).all():
        return None
    values, vectors = _leading_eigenpairs(scatter, count)
    if not values[0] > _MIN_RELATIVE_VARIANCE * values[-1]:
        return None
    axes = centred.T @ vectors / np.sqrt(values) if wide else vectors
    return axes[:, ::-1]


def _leading_eigenpairs(scatter: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the largest eigenvalues in increasing order, and their eigenvectors as columns."""
    from scipy.linalg import blas, eigh

    size = len(scatter)
    if size > _MAX_LAPACK_SIZE and count <= _MAX_LANCZOS_FRACTION * size:
        from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

        # The symmetric product reads only half of the matrix.
        product = partial(blas.dsymv, 1.0, np.asfortranarray(scatter.T, float))
        start = np.random.default_rng(0).standard_normal(size)
        operator = LinearOperator(scatter.shape, product, dtype=float)
        with suppress(ArpackError):
            return eigsh(operator, count, which="LA", v0=start, maxiter=_LANCZOS_RESTARTS)
    return eigh(scatter, subset_by_index=(size - count, size - 1))
