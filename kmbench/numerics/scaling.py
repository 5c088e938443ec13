"""An exact shift and scale that bring data of any magnitude within the kernels' range."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import kernel_input
from kmbench.engine.jit import inline, kernel
from kmbench.engine.lloyd import assign_to_nearest
from kmbench.engine.rows import ROW_WORK, squared_distance
from kmbench.engine.sharing import parallel_sum, task_size
from kmbench.errors import InputError

# Larger than any coordinate of scaled data. Much larger values would overflow the float32 screen.
MAX_COORDINATE = 2.0**50
# Between these two spreads, squared differences keep their precision in float32.
_SMALLEST_SPREAD = 2.0**-20
_LARGEST_SPREAD = 2.0**30
# Data that lies more than this many spreads from the origin would lose precision in its sums.
_LARGEST_OFFSET = 1024
_NEAR_OFFSET = 32  # in spreads; the means of data this near the origin lose almost no precision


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


def fit_scaling(X: np.ndarray, centres: np.ndarray | None = None) -> ScaledData:
    """Return a scaling for X and any centres, and the scaled X. Ordinary data is not copied."""
    # Nearly all data is finite, of moderate scale and near the origin, which one pass confirms.
    scatter, offset = _scatter_and_offset(X)
    spread = (scatter / X.size) ** 0.5
    # The spread is only an estimate here, so the offset's limit is four times as strict.
    ordinary = spread > max(_SMALLEST_SPREAD, 4 * offset / _LARGEST_OFFSET) and scatter < 2.0**80
    if ordinary and (centres is None or abs(centres).max() < MAX_COORDINATE):
        return ScaledData(Scaling(), X, scatter if offset < _NEAR_OFFSET * spread else np.nan)
    X = kernel_input(X)
    low, high = X.min(axis=0), X.max(axis=0)
    if centres is not None:
        low, high = np.minimum(low, centres.min(axis=0)), np.maximum(high, centres.max(axis=0))
    offset = np.maximum(-low, high).max()
    if not np.isfinite(offset):
        raise InputError("the data holds missing (NaN) or infinite values")
    spread = (high / 2 - low / 2).max()
    if _SMALLEST_SPREAD < spread < _LARGEST_SPREAD and offset / _LARGEST_OFFSET < spread:
        return ScaledData(Scaling(), X)
    # Subtracting a number within a factor of two is exact, unlike subtracting the mean.
    shift = np.where((high / 2 <= low) | (low / 2 >= high), low, 0.0)
    unit = float(np.ldexp(0.5, np.frexp(spread)[1]))
    return ScaledData(Scaling(shift, unit), kernel_input((X - shift) / unit))


def nearest_centres(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return the index of each row's nearest centre, at any magnitude."""
    scaling, values, _ = fit_scaling(kernel_input(X), kernel_input(centres))
    return assign_to_nearest(values, np.ascontiguousarray((centres - scaling.shift) / scaling.unit))
