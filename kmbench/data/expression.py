"""Expression values on a common footing: what kind they are, and how each kind is scaled."""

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

COUNT_OFFSET = 15.0  # below this, counting noise outweighs biology and betrays the library's size
LARGEST_LOG = 40  # no instrument reports 2 to the power of more
SKEWED = 1  # amounts have at least this skewness,
VERY_SKEWED = 5  # and logarithms never this much
MOST_NEGATIVE_AMOUNTS = 0.4  # subtracting a background leaves up to this share below zero
MANY_ZEROS = 0.1
MOSTLY_WHOLE = 0.4  # of estimated counts, those of genes without shared reads are whole
UNEVEN_LIBRARIES = 1.5  # upper over lower quartile of the totals; TPM and FPKM are more even
FEW_SLIVERS = 0.01  # of values under half a read, which are common in TPM and FPKM
HIGHEST_LOW_COUNT = 100  # some gene in some sample always has fewer reads
FLOOR_SPIKE = 3  # an array's floor is so many times as frequent as the next whole number
Z_TOLERANCE = 0.1  # of the means and deviations of z-scores, which may have been clipped or cut
MOST_JUDGED_CELLS = 10**6
FEWEST_JUDGED_SAMPLES = 50

_NAMES = {
    "counts": "counts",
    "linear": "linear amounts",
    "log": "logarithms",
    "log with zeros": "logarithms with many zeros",
    "standardised": "standardised scores",
}


@dataclass(frozen=True)
class Scale:
    """The kind of a matrix's values, and what takes each sample, on its own, to logarithms."""

    kind: Kind
    level: float = 0.0  # the mean value to which a sample of amounts is brought
    offset: float = 0.0  # added before the logarithm, lest it magnify the noise of faint genes

    @classmethod
    def of(cls, X: Matrix) -> "Scale":
        some = some_samples(X)
        kind = _kind(some)
        if kind not in ("counts", "linear"):
            return cls(kind)
        depths = some.clip(0).mean(axis=1)
        level = float(np.median(depths[depths > 0]))
        sequenced = kind == "counts" or some.min() == 0
        return cls(kind, level, min(level, COUNT_OFFSET) if sequenced else level)

    @property
    def is_amounts(self) -> bool:
        return self.kind in ("counts", "linear")

    @property
    def name(self) -> str:
        return _NAMES[self.kind]

    def logs(self, X: Matrix) -> Matrix:
        """Return log2(x / offset + 1) of amounts at one library size. Zeros stay zeros."""
        if not self.is_amounts:
            return X
        values = stored_values(X)
        if values.min(initial=0) < 0:
            values = values.clip(0)
        depths = with_values(X, values).sum(axis=1) / X.shape[1]
        values = broadcast_to_values(X, self.level / self.offset / or_one(depths)) * values
        values += 1
        return with_values(X, np.log2(values, out=values))

    def describe(self) -> str:
        if not self.is_amounts:
            return f"read the values as {self.name}"
        return (
            f"read the values as {self.name}, brought each sample to the median total, "
            f"took log2(x + {self.offset:.3g})"
        )


def some_samples(X: Matrix) -> np.ndarray:
    """Return enough rows of X to judge it by, as a dense matrix."""
    count = max(MOST_JUDGED_CELLS // X.shape[1], FEWEST_JUDGED_SAMPLES)
    if X.shape[0] > count:
        X = X[np.random.default_rng(0).choice(X.shape[0], count, replace=False)]
    return X.toarray() if is_sparse(X) else X


def _kind(X: np.ndarray) -> Kind:
    values = X[X != 0]  # zeros would make sparse logarithms look as skewed as amounts
    if not values.size:
        return "log"
    skewness, negative, whole = _skewness(values), (values < 0).mean(), (values % 1 == 0).mean()
    is_large_or_whole = values.max() > LARGEST_LOG or (whole == 1 and not negative)
    if negative < MOST_NEGATIVE_AMOUNTS and skewness > (
        SKEWED if is_large_or_whole else VERY_SKEWED
    ):
        return "counts" if _are_counts(X, whole) else "linear"
    # Log ratios lie evenly about zero. Scores of skewed values lie mostly just below it.
    if (negative > 1 / 2 and skewness > SKEWED) or _are_z_scores(X):
        return "standardised"
    return "log with zeros" if not negative and values.size < (1 - MANY_ZEROS) * X.size else "log"


def _skewness(values: np.ndarray) -> float:
    deviations = values / abs(values).max()  # so that no power overflows
    deviations -= deviations.mean()
    squares = np.square(deviations)
    return float(squares @ deviations / len(values) / (squares.mean() ** 1.5 or 1))


def _are_counts(amounts: np.ndarray, whole: float) -> bool:
    """Return whether amounts are reads, counted or estimated. `whole` is a share of non-zeros."""
    low = amounts.min()
    if low == 0:
        lower, upper = np.quantile(amounts.sum(axis=1), [0.25, 0.75])
        slivers = ((amounts > 0) & (amounts < 1 / 2)).sum() / np.count_nonzero(amounts)
        is_raw = upper > UNEVEN_LIBRARIES * lower and slivers < FEW_SLIVERS
        return bool(whole > MOSTLY_WHOLE or is_raw)
    floored = (amounts == low).sum() > FLOOR_SPIKE * ((amounts == low + 1).sum() + 1)
    return bool(whole == 1 and 0 < low < HIGHEST_LOW_COUNT and not floored)


def _are_z_scores(X: np.ndarray) -> bool:
    """Return whether the typical feature has mean 0 and deviation 1."""
    if X.min() >= 0 or abs(X).max() > len(X):
        return False
    errors = abs(X.mean(axis=0)) + abs(X.std(axis=0) - 1)
    return bool(np.median(errors) < Z_TOLERANCE)


def sample_moments(X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's mean and deviation. A flat row is given the deviation 1."""
    d = X.shape[1]
    means = X.sum(axis=1) / d
    squares = with_values(X, np.square(stored_values(X) - broadcast_to_values(X, means))).sum(
        axis=1
    )
    if is_sparse(X):
        squares += (d - np.diff(X.indptr)) * np.square(means)
    deviations = np.sqrt(squares / d)
    return means, or_one(np.where(deviations > 1e-14 * abs(means), deviations, 0))


def or_one(divisors: np.ndarray) -> np.ndarray:
    """Return the divisors, with 1 in place of 0."""
    return np.where(divisors == 0, 1.0, divisors)
