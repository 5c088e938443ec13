"""`Problem`: a data set in the form that the kernels need, shared by all its trials."""

from functools import cached_property
from typing import Any

import numpy as np

from kmbench.engine.arrays import MIN_FLOAT32_VALUES, float_input, kernel_input
from kmbench.engine.clusters import sse_of_each, weighted_means, weighted_sse
from kmbench.engine.distance_tables import pairwise_distances
from kmbench.engine.kdtree import Tree, build_tree
from kmbench.engine.rows import distinct_rows
from kmbench.errors import InputError, counted
from kmbench.numerics.matrices import Matrix
from kmbench.numerics.reduction import reduce_columns
from kmbench.numerics.scaling import ScaledData, Scaling, fit_scaling, normalise_weights


class TooFewDistinctSamples(InputError):
    """The data has fewer distinct samples than the requested number of clusters."""


def too_few_distinct(X: Matrix, first_equal_rows: np.ndarray, request: str) -> InputError:
    """Return the error for a request, such as "k = 3", that needs more distinct samples.

    `first_equal_rows` (n) holds the first row of X that equals each row after scaling."""
    count = counted(len(np.unique(first_equal_rows)), "distinct sample")
    message = f"{request}, but the data has only {count}"
    if (X[first_equal_rows] != X).sum():
        reason = "the values span so wide a range that smaller differences are lost in rounding"
        return InputError(f"{message}: {reason}")
    return TooFewDistinctSamples(message)


class Problem:
    """The samples that a method clusters, in three read-only float64 forms.

    - `X` (n x d) is the data as it was given.
    - `unreduced` (n x d) is X after its `scaling`, which shifts it and divides it by `unit` if its
      magnitude requires that.
    - `coords` has the same Euclidean distances as `unreduced`. With more features than samples it
      has at most n columns, unless `reduce` is off. Most methods need only this form.

    `compact` avoids the float64 copy of large float32 data.

    `weights` (n) holds positive sample weights divided by `weight_unit`, or is None. Only Lloyd's
    k-means supports them.
    """

    weights: np.ndarray | None = None
    weight_unit = 1.0

    def __init__(
        self, X: np.ndarray, reduce: bool = True, weights: np.ndarray | None = None
    ) -> None:
        self._input = float_input(np.asarray(X))
        if weights is not None:
            self.weights, self.weight_unit = normalise_weights(weights)
        self.n, self.d = self._input.shape
        self.reduced = reduce and self.d > self.n

    def __getstate__(self) -> dict[str, Any]:
        """Return the state with one array for all the forms that are views of the same memory.

        Pickling would otherwise copy the data once for each view."""
        arrays: dict[str, np.ndarray] = {}

        def unique(value: Any) -> Any:
            if isinstance(value, ScaledData):
                return value._replace(values=unique(value.values))
            if isinstance(value, np.ndarray):
                return arrays.setdefault(str(value.__array_interface__), value)
            return value

        return {name: unique(value) for name, value in vars(self).items()}

    @cached_property
    def _X(self) -> np.ndarray:
        return kernel_input(self._input)

    @cached_property
    def _scaled(self) -> ScaledData:
        return fit_scaling(kernel_input(self._input, self._input.dtype))

    @cached_property
    def _coords(self) -> np.ndarray:
        return reduce_columns(self.unreduced) if self.reduced else self.unreduced

    # Pickling can make an array writeable, so each property returns a read-only view.
    @property
    def X(self) -> np.ndarray:
        return kernel_input(self._X)

    @property
    def unreduced(self) -> np.ndarray:
        values = self._scaled.values
        return self.X if values.dtype == np.float32 else kernel_input(values)

    @property
    def coords(self) -> np.ndarray:
        return kernel_input(self._coords)

    @property
    def compact(self) -> np.ndarray:
        """`coords`, in float32 if the data was float32. Kernels still compute in float64."""
        if self.reduced or self._scaled.values.dtype != np.float32:
            return self.coords
        return kernel_input(self._scaled.values, np.float32)

    @property
    def scaling(self) -> Scaling:
        return self._scaled.scaling

    @property
    def scatter(self) -> float:
        """The summed squared distances of `coords` from its first row, if known; else NaN."""
        return self._scaled.scatter if self.weights is None else np.nan

    @property
    def unit(self) -> float:
        return self.scaling.unit

    @property
    def coords_in_units(self) -> np.ndarray:
        """`coords`, rescaled to have the same distances as X."""
        return self.coords if self.unit == 1 else kernel_input(self.coords * self.unit)

    @property
    def planar(self) -> bool:
        """Whether the samples have two features, so that they can be plotted directly."""
        return self.d == 2 and not self.reduced

    @property
    def parent(self) -> "Problem":
        """The problem that this one is a subset of, or else this problem."""
        return self

    @property
    def rows(self) -> np.ndarray:
        """Each sample's row in `parent`."""
        return np.arange(self.n)

    @cached_property
    def tree(self) -> Tree:
        return build_tree(self.coords)

    @property
    def is_float32(self) -> bool:
        """Whether `compact` is float32, so that the other forms would each be a copy."""
        return self.compact.dtype == np.float32

    @property
    def nbytes(self) -> int:
        """The size of the data as it was given."""
        return self._input.nbytes

    def warm_up_subset(self, count: int) -> "Problem":
        """Return a problem with few of the samples, for loading the kernels.

        It has at most `count` samples, unless more are needed to keep it in float32."""
        if not self.is_float32:
            return Problem(self.X[np.linspace(0, self.n - 1, min(self.n, count), dtype=int)])
        count = min(self.n, max(count, MIN_FLOAT32_VALUES // self.d + 1))
        return Problem(self.compact[np.linspace(0, self.n - 1, count, dtype=int)], reduce=False)

    def prepare(self) -> "Problem":
        """Compute `compact` in advance, so that no trial's time includes it."""
        _ = self.compact
        return self

    def take(self, rows: np.ndarray) -> "Problem":
        """Return the problem on these rows, which may repeat. It needs no new reduction."""
        return _Subset(self.parent, self.rows[rows])

    def count_distinct(self, limit: int) -> int:
        """Return the number of distinct samples, or `limit` if there are more."""
        return distinct_rows(self.compact, limit)[0]

    def first_equal_rows(self) -> np.ndarray:
        """Return, for each sample, the index of the first sample that equals it."""
        return distinct_rows(self.compact, self.n)[1]

    def require_distinct(self, k: int, what: str = "k") -> None:
        """Raise InputError unless there are k distinct samples."""
        if k < 1:
            raise InputError(f"{what} must be at least 1, not {k}")
        if self.count_distinct(min(k, self.n)) < k:
            raise too_few_distinct(self.X, self.first_equal_rows(), f"{what} = {k}")

    def mean_variance(self) -> float:
        """Return the mean of the features' weighted variances, in the units of `coords`."""
        labels = np.zeros(self.n, np.int32)
        mean, (size,) = weighted_means(self.compact, self.weights, labels, 1)
        return weighted_sse(self.compact, self.weights, labels, mean) / (size * self.d)

    def pairwise(self) -> np.ndarray:
        """Return the n x n distances between the rows of `coords`."""
        return pairwise_distances(self.coords, roots=True)

    def sse(self, labellings: np.ndarray) -> np.ndarray:
        """Return the SSE of each row of labels, in the data's units. Outliers (-1) are left out."""
        labellings = np.require(labellings, np.int32, ["C", "W"])
        if labellings.shape[1:] != (self.n,):
            raise ValueError(f"expected rows of {self.n} labels, got shape {labellings.shape}")
        return self.squared_units(sse_of_each(self.compact, labellings))

    def squared_units(self, squared: np.ndarray) -> np.ndarray:
        """Return squared distances between `coords` in the data's units."""
        if self.unit == 1:
            return squared.copy()
        with np.errstate(over="ignore"):
            return squared * self.unit * self.unit

    def centres(self, labels: np.ndarray) -> np.ndarray:
        """Return the clusters' means, in the data's features and units."""
        labels = np.require(labels, np.int32, ["C", "W"])
        X = self.unreduced if self.reduced else self.compact
        centres, _ = weighted_means(X, self.weights, labels, int(labels.max()) + 1)
        return self.scaling.inverse_transform(centres)


class _Subset(Problem):
    """A subset of a problem's rows. Each form of the data is copied on first use."""

    def __init__(self, parent: Problem, rows: np.ndarray) -> None:
        self._parent = parent
        self._rows = rows
        self.n = len(rows)
        self.d = parent.d
        self.reduced = parent.reduced

    @cached_property
    def _X(self) -> np.ndarray:
        return self._parent.X[self._rows]

    @cached_property
    def _scaled(self) -> ScaledData:
        return ScaledData(self.scaling, self._parent.unreduced[self._rows])

    @cached_property
    def _coords(self) -> np.ndarray:
        return self._parent.coords[self._rows] if self.reduced else self.unreduced

    @property
    def scaling(self) -> Scaling:
        return self._parent.scaling

    @property
    def scatter(self) -> float:
        return np.nan

    @property
    def parent(self) -> Problem:
        return self._parent

    @property
    def rows(self) -> np.ndarray:
        return self._rows
