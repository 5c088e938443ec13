"""Operations that accept both dense and sparse matrices."""

import math
from typing import Any, TypeAlias

import numpy as np

from kmbench.errors import InputError

Matrix: TypeAlias = Any  # a NumPy or SciPy sparse array; SciPy is too slow to import here

MAX_CELLS = 500_000_000  # 4 GB of float64; for a sparse matrix, only stored values count
BLOCK_CELLS = 500_000


def check_cells(count: int) -> None:
    """Raise InputError if a table of this many cells would exceed the limit."""
    if count > MAX_CELLS:
        raise InputError(f"the table has {count:,} cells or more; the limit is {MAX_CELLS:,}")


def is_sparse(X: Matrix) -> bool:
    """Return whether X is one of SciPy's sparse arrays."""
    return hasattr(X, "tocsr")


def to_dense(X: Matrix) -> np.ndarray:
    """Return X as a NumPy array, within the limit on cells."""
    if not is_sparse(X):
        return X
    check_cells(math.prod(X.shape))
    return X.toarray()


def canonical_csr(X: Matrix) -> Matrix:
    """Return a sparse matrix in CSR format with sorted, unique indices. X is never modified."""
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def stored_values(X: Matrix) -> np.ndarray:
    """Return all values of a dense X, or the stored values of a sparse X."""
    return X.data if is_sparse(X) else X


def missing_fraction(X: Matrix) -> float:
    """Return the fraction of all the cells of X that are NaN."""
    return np.count_nonzero(np.isnan(stored_values(X))) / math.prod(X.shape)


def with_values(X: Matrix, values: np.ndarray) -> Matrix:
    """Return a matrix with the structure of X and these stored values."""
    return type(X)((values, X.indices, X.indptr), X.shape) if is_sparse(X) else values


def broadcast_to_values(X: Matrix, by_sample: np.ndarray) -> np.ndarray:
    """Return one number per sample in a shape that broadcasts against `stored_values(X)`."""
    return np.repeat(by_sample, np.diff(X.indptr)) if is_sparse(X) else by_sample[:, None]


def row_blocks(X: Matrix, as_dense: bool = False) -> list[slice]:
    """Divide the rows of X into blocks whose temporary arrays stay in the processor's cache.

    With `as_dense`, the blocks of a sparse X are small enough to be made dense."""
    n = X.shape[0]
    cells = math.prod(X.shape) if as_dense else stored_values(X).size
    size = max(1, math.ceil(n / (cells // BLOCK_CELLS + 1)))
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def feature_variances(X: Matrix) -> np.ndarray:
    """Return the variance of each column of a dense or CSR matrix."""
    if not is_sparse(X):
        return X.var(axis=0)
    n, d = X.shape
    means = X.mean(axis=0)
    zeros = n - np.bincount(X.indices, minlength=d)
    deviations = means[X.indices]
    deviations -= X.data
    squares = with_values(X, np.square(deviations, out=deviations)).sum(axis=0)
    return (squares + zeros * np.square(means)) / n


def feature_deviations(X: Matrix) -> np.ndarray:
    """Return each column's standard deviation, even if its variance would overflow or underflow."""
    values = stored_values(X)
    largest = max(values.max(initial=0), -values.min(initial=0)) or 1
    return largest * np.sqrt(feature_variances((X.tocsr() if is_sparse(X) else X) / largest))
