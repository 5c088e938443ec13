"""An exact shift and scale that bring data of any magnitude within the kernels' range."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import kernel_input
from kmbench.engine.jit import inline, kernel
from kmbench.engine.rows import ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.errors import InputError

# Larger than any coordinate of scaled data. Much larger values would overflow the float32 screen.
MAX_COORDINATE = 2.0**50
# Between these two spreads, squared differences keep their precision in float32.
_SMALLEST_SPREAD = 2.0**-20
_LARGEST_SPREAD = 2.0**30
_LARGEST_SCATTER = 2.0**80  # so that no sample lies more than 2^40 from the first
# Data that lies more than this many spreads from the origin would lose precision in its sums.
_LARGEST_OFFSET = 1024
_NEAR_OFFSET = 32  # in spreads; the means of data this near the origin lose almost no precision
_MIN_WEIGHT = 2.0**-300  # relative to the largest; products with smaller weights could underflow


class Scaling(NamedTuple):
    """The map from x to (x - shift) / unit. Both steps are exact on the data it was fitted to."""

    shift: np.ndarray | float = 0.0
    unit: float = 1.0

    def transform(self, points: np.ndarray) -> np.ndarray:
        """Convert points from the data's units to the scaled units that kernels use."""
        return kernel_input(
            ((points - self.shift) / self.unit).clip(-MAX_COORDINATE, MAX_COORDINATE)
        )

    def inverse_transform(self, points: np.ndarray) -> np.ndarray:
        """Convert points from the scaled units to the data's units."""
        return points * self.unit + self.shift


@inline
def _scatter_about_first(X: np.ndarray, start: int, stop: int) -> float:
    scatter = 0.0
    for i in range(start, stop):
        scatter += squared_distance(X, i, X, 0)
    return scatter


@kernel(allocates=False)
def _scatter_and_offset(X: np.ndarray) -> tuple[float, float]:
    """Return the scatter of X (n x d) about its first row, and that row's largest magnitude."""
    work = X.shape[1] + ROW_WORK
    offset = 0.0
    for value in X[0]:
        offset = max(offset, abs(np.float64(value)))
    return parallel_sum(_scatter_about_first, (X,), len(X), task_size(work), work), offset


class ScaledData(NamedTuple):
    scaling: Scaling
    values: np.ndarray  # the scaled data
    # The sum of squared distances from the first sample, or NaN unless it is near the origin.
    scatter: float = np.nan


def require_finite(values: np.ndarray) -> None:
    """Raise InputError if any of these values of the data is missing or infinite."""
    if not np.isfinite(values).all():
        raise InputError("the data holds missing (NaN) or infinite values")


def fit_scaling(X: np.ndarray) -> ScaledData:
    """Return a scaling for X, and the scaled X. Ordinary data is not copied."""
    # Nearly all data is finite, of moderate scale and near the origin, which one pass confirms.
    scatter, offset = _scatter_and_offset(X)
    spread = (scatter / X.size) ** 0.5
    # The spread is only an estimate here, so the offset's limit is four times as strict.
    min_spread = max(_SMALLEST_SPREAD, 4 * offset / _LARGEST_OFFSET)
    if spread > min_spread and scatter < _LARGEST_SCATTER:
        return ScaledData(Scaling(), X, scatter if offset < _NEAR_OFFSET * spread else np.nan)
    X = kernel_input(X)
    low, high = X.min(axis=0), X.max(axis=0)
    offset = np.maximum(-low, high).max()
    require_finite(offset)
    spread = (high / 2 - low / 2).max()
    if _SMALLEST_SPREAD < spread < _LARGEST_SPREAD and offset / _LARGEST_OFFSET < spread:
        return ScaledData(Scaling(), X)
    # Subtracting a number within a factor of two is exact, unlike subtracting the mean.
    shift = np.where((high / 2 <= low) | (low / 2 >= high), low, 0.0)
    unit = _power_of_two_below(spread)
    return ScaledData(Scaling(shift, unit), kernel_input((X - shift) / unit))


def _power_of_two_below(magnitude: float) -> float:
    """Return the largest power of two that does not exceed a positive number."""
    return float(np.ldexp(0.5, np.frexp(magnitude)[1]))


def sparse_unit(magnitude: float) -> float:
    """Return the divisor for sparse data of this magnitude. A shift would make the data dense."""
    is_extreme = magnitude > MAX_COORDINATE or 0 < magnitude < 1 / MAX_COORDINATE
    return _power_of_two_below(magnitude) if is_extreme else 1.0


def normalise_weights(weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the weights scaled exactly so that the largest lies in [1, 2), and the divisor."""
    unit = _power_of_two_below(weights.max())
    return kernel_input(np.maximum(weights / unit, _MIN_WEIGHT)), unit
