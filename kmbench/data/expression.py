"""Inferring the scale of expression values, and converting each scale to logarithms."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kmbench.numerics.matrices import (
    Matrix,
    broadcast_to_values,
    is_sparse,
    stored_values,
    with_values,
)

Kind = Literal["counts", "linear", "log", "log with zeros", "standardised"]

COUNT_OFFSET = 15.0  # below this count, sampling noise and library size outweigh the biology
MAX_LOG_VALUE = 40  # no instrument reports more than 2 to this power
MIN_LINEAR_SKEWNESS = 1  # linear-scale values have at least this skewness
MAX_LOG_SKEWNESS = 5  # logarithms never have this skewness
MAX_NEGATIVE_FRACTION = 0.4  # of linear-scale values, after background subtraction
MIN_ZERO_FRACTION = 0.1  # for the kind "log with zeros"
MIN_INTEGER_FRACTION = 0.4  # estimated counts are integers for genes without multi-mapped reads
MIN_LIBRARY_SIZE_RATIO = 1.5  # upper over lower quartile, in raw counts; TPM and FPKM vary less
MAX_FRACTIONAL_READS = 0.01  # the fraction of non-zeros under 0.5, which are common in TPM and FPKM
MAX_LOWEST_COUNT = 100  # some gene in some sample always has fewer reads
FLOOR_FREQUENCY_RATIO = 3  # a microarray's floor is this much more frequent than the next integer
Z_TOLERANCE = 0.1  # of the means and deviations of z-scores, which may be clipped or subsetted
# The kind is inferred from about this many values, but from at least this many samples.
MAX_INSPECTED_VALUES = 10**6
MIN_INSPECTED_SAMPLES = 50

_NAMES = {
    "counts": "counts",
    "linear": "linear-scale values",
    "log": "logarithms",
    "log with zeros": "logarithms with many zeros",
    "standardised": "standardised scores",
}


@dataclass(frozen=True)
class Scale:
    """The kind of a matrix's values, with the parameters that convert a sample to logarithms."""

    kind: Kind
    level: float = 0.0  # the mean to which each linear-scale sample is normalised
    offset: float = 0.0  # the pseudocount, which damps the noise of weakly expressed genes

    @classmethod
    def of(cls, X: Matrix) -> "Scale":
        subset = sample_rows(X)
        kind = _kind(subset)
        if kind not in ("counts", "linear"):
            return cls(kind)
        depths = subset.clip(0).mean(axis=1)
        level = float(np.median(depths[depths > 0]))
        sequenced = kind == "counts" or subset.min() == 0
        return cls(kind, level, min(level, COUNT_OFFSET) if sequenced else level)

    @property
    def is_linear(self) -> bool:
        return self.kind in ("counts", "linear")

    @property
    def name(self) -> str:
        return _NAMES[self.kind]

    def logs(self, X: Matrix) -> Matrix:
        """Return log2(x / offset + 1) at a common library size. Other scales are unchanged."""
        if not self.is_linear:
            return X
        values = stored_values(X)
        if values.min(initial=0) < 0:
            values = values.clip(0)
        depths = with_values(X, values).sum(axis=1) / X.shape[1]
        values = broadcast_to_values(X, self.level / self.offset / or_one(depths)) * values
        values += 1
        return with_values(X, np.log2(values, out=values))

    def describe(self) -> str:
        if not self.is_linear:
            return f"recognised the data as {self.name}"
        return (
            f"recognised the data as {self.name}, scaled each sample to the median total, "
            f"took log2(x + {self.offset:.3g})"
        )


def sample_rows(X: Matrix) -> np.ndarray:
    """Return enough random rows of X to infer its properties, as a dense matrix."""
    count = max(MAX_INSPECTED_VALUES // X.shape[1], MIN_INSPECTED_SAMPLES)
    if X.shape[0] > count:
        X = X[np.random.default_rng(0).choice(X.shape[0], count, replace=False)]
    return np.asarray(X.toarray() if is_sparse(X) else X, float)


def _kind(X: np.ndarray) -> Kind:
    values = X[X != 0]  # zeros would make sparse logarithms look as skewed as linear values
    if not values.size:
        return "log"
    skewness, negative = _skewness(values), (values < 0).mean()
    integer_fraction = (values % 1 == 0).mean()
    is_large_or_integer = values.max() > MAX_LOG_VALUE or (integer_fraction == 1 and not negative)
    min_skewness = MIN_LINEAR_SKEWNESS if is_large_or_integer else MAX_LOG_SKEWNESS
    if negative < MAX_NEGATIVE_FRACTION and skewness > min_skewness:
        return "counts" if _are_counts(X, integer_fraction) else "linear"
    # Log ratios lie evenly about zero. Scores of skewed values lie mostly just below it.
    if (negative > 1 / 2 and skewness > MIN_LINEAR_SKEWNESS) or are_z_scores(X):
        return "standardised"
    return (
        "log with zeros"
        if not negative and values.size < (1 - MIN_ZERO_FRACTION) * X.size
        else "log"
    )


def _skewness(values: np.ndarray) -> float:
    deviations = values / abs(values).max()  # so that no power overflows
    deviations -= deviations.mean()
    squares = np.square(deviations)
    return float(squares @ deviations / len(values) / (squares.mean() ** 1.5 or 1))


def _are_counts(X: np.ndarray, integer_fraction: float) -> bool:
    """Return whether linear-scale values are read counts, exact or estimated.

    `integer_fraction` is the fraction of the non-zero values that are integers."""
    low = X.min()
    if low == 0:
        lower, upper = np.quantile(X.sum(axis=1), [0.25, 0.75])
        fractional = ((X > 0) & (X < 1 / 2)).sum() / np.count_nonzero(X)
        is_raw = upper > MIN_LIBRARY_SIZE_RATIO * lower and fractional < MAX_FRACTIONAL_READS
        return bool(integer_fraction > MIN_INTEGER_FRACTION or is_raw)
    floored = (low == X).sum() > FLOOR_FREQUENCY_RATIO * ((low + 1 == X).sum() + 1)
    return bool(integer_fraction == 1 and 0 < low < MAX_LOWEST_COUNT and not floored)


def are_z_scores(X: np.ndarray) -> bool:
    """Return whether the typical feature has mean 0 and deviation 1."""
    if X.min() >= 0 or abs(X).max() > len(X):
        return False
    errors = abs(X.mean(axis=0)) + abs(X.std(axis=0) - 1)
    return bool(np.median(errors) < Z_TOLERANCE)


def sample_moments(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean and standard deviation. A constant row is given the deviation 1."""
    d = X.shape[1]
    means = X.sum(axis=1) / d
    squares = with_values(X, np.square(stored_values(X) - broadcast_to_values(X, means))).sum(
        axis=1
    )
    if is_sparse(X):
        squares += (d - np.diff(X.indptr)) * np.square(means)
    deviations = np.sqrt(squares / d)
    return means, or_one(np.where(deviations > 1e-14 * abs(means), deviations, 0))


def relative_abundances(X: Matrix) -> np.ndarray:
    """Return each gene's mean as a multiple of the mean of all. Negative values count as zero."""
    totals = with_values(X, stored_values(X).clip(0)).sum(axis=0)
    return totals / (totals.mean() or 1)


def or_one(divisors: np.ndarray) -> np.ndarray:
    """Return the divisors, with 1 in place of 0."""
    return np.where(divisors == 0, 1.0, divisors)
