"""Whether a table's values are too large, or too close together, to be squared."""

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.errors import InputError, option
from kmbench.numerics.matrices import Matrix, to_dense

# A float64 spans 1e-308 to 1e308. These leave room for a sum of squares over any table.
SMALLEST_SCALE = 1e-140
LARGEST_SCALE = 1e140


def ranges(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each feature's lowest and highest value."""
    return to_dense(X.min(axis=0)).ravel(), to_dense(X.max(axis=0)).ravel()


def scale_fault(X: Matrix) -> str:
    """Return why sums of squared distances in X would vanish or overflow; empty if neither."""
    low, high = ranges(X)
    if (largest := max(high.max(), -low.min())) > LARGEST_SCALE:
        return f"the values reach {largest:.0e}, so sums of their squares would overflow"
    if 0 < (spread := (high - low).max()) < SMALLEST_SCALE:
        return f"the values differ by at most {spread:.0e}, so every SSE would be near 0"
    return ""


def require_usable(data: Dataset) -> None:
    """Raise InputError unless the values are finite numbers of a usable scale."""
    data.require_complete()
    if fault := scale_fault(data.X):
        raise InputError(
            f"{data.name}: the scale is out of range: {fault}; rescale them first, "
            f"as with {option('preprocess', ['standardize'])}"
        )
