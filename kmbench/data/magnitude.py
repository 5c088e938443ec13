"""Detect values whose squared distances would overflow or underflow."""

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.errors import InputError, option
from kmbench.numerics.matrices import Matrix, stored_values, to_dense

# A float64 spans 1e-308 to 1e308. These limits leave room for any table's sum of squares.
MIN_MAGNITUDE = 1e-140
MAX_MAGNITUDE = 1e140


def ranges(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's minimum and maximum."""
    return to_dense(X.min(axis=0)).ravel(), to_dense(X.max(axis=0)).ravel()


def magnitude_problem(X: Matrix) -> str:
    """Return why sums of squared distances in X would underflow or overflow; empty if neither."""
    if X.dtype == np.float32:  # its whole range lies within the limits
        return ""
    values = stored_values(X)
    if (largest := max(values.max(initial=0), -values.min(initial=0))) > MAX_MAGNITUDE:
        return f"the values are as large as {largest:.0e}, so sums of their squares would overflow"
    if np.ptp(to_dense(X[:2]), axis=0).max() >= MIN_MAGNITUDE:  # a fast test of the usual case
        return ""
    low, high = ranges(X)
    if 0 < (spread := (high - low).max()) < MIN_MAGNITUDE:
        return f"the values differ by at most {spread:.0e}, so squared distances would underflow"
    return ""


def require_usable(data: Dataset) -> None:
    """Raise InputError unless the values are finite numbers of a usable scale."""
    data.require_complete()
    if problem := magnitude_problem(data.X):
        raise InputError(
            f"{data.name}: {problem}; rescale the data, for example with "
            f"{option('preprocess', ['standardize'])}"
        )
