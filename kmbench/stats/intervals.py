"""Confidence intervals for means and differences: across seeds, across subsamples, and of times."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from kmbench.core.result import nan_mean

ALPHA = 0.05
MIN_TRIALS = 5  # fewer trials cannot estimate a method's variability
MIN_SUBSAMPLES = 5
ROUNDING = 1e-9  # values with a smaller relative difference are treated as equal
CLOCK_SLACK = 0.005  # seconds that one thread switch can add to a timing


class Interval(NamedTuple):
    """An estimate and its limits, which are NaN if there are too few observations."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies on that side of zero, else 0."""
        return int(self.low > 0) - int(self.high < 0)


class TrialValues(NamedTuple):
    """One measure of one method, trial by trial."""

    values: np.ndarray  # without NaN
    trials: np.ndarray  # the trial numbers; trial t of every method has the same seed
    extremes: tuple[float, float]  # plausible limits of an unobserved trial
    deterministic: bool = False


def _normalised(values: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the values divided by a power of two near their magnitude, and that divisor.

    The squares of a user's measure could otherwise overflow or underflow."""
    unit = float(np.ldexp(0.5, np.frexp(abs(values).max())[1]))
    return values / unit, unit


def standard_deviation(values: np.ndarray) -> float:
    """Return the sample standard deviation of the known values, or 0 for fewer than two."""
    known = values[~np.isnan(values)]
    if len(known) < 2:
        return 0.0
    scaled, unit = _normalised(known)
    return unit * float(scaled.std(ddof=1))


def mean_interval(sample: TrialValues, alpha: float = ALPHA) -> Interval:
    """Return the mean across seeds, with limits that allow for rare, unobserved outcomes.

    Each limit is a quantile of the Bayesian bootstrap (flat Dirichlet weights), with one extra
    trial at the extreme on that side. For a proportion, this is the Clopper-Pearson interval."""
    values, mean = sample.values, nan_mean(sample.values)
    if sample.deterministic:
        return Interval(mean, mean, mean)
    if len(values) < MIN_TRIALS:
        return Interval(mean)
    lowest, highest = sample.extremes
    low = _weighted_mean_quantile(np.append(values, min(lowest, values.min())), alpha / 2)
    high = _weighted_mean_quantile(np.append(values, max(highest, values.max())), 1 - alpha / 2)
    return Interval(mean, min(low, mean), max(high, mean))


def _weighted_mean_quantile(points: np.ndarray, level: float) -> float:
    """Return a quantile of the randomly weighted mean, from a moment-matched beta distribution."""
    start, width = points.min(), np.ptp(points)
    if not 0 < width < np.inf:
        return float(start)
    scaled = (points - start) / width
    mean = scaled.mean()
    variance = scaled.var() / (len(points) + 1)
    size = mean * (1 - mean) / variance - 1
    return float(start + width * betaincinv(mean * size, (1 - mean) * size, level))


def seed_difference(a: TrialValues, b: TrialValues, comparisons: int = 1) -> Interval:
    """Return the mean of `a` minus that of `b`, with an interval across seeds.

    The intervals of the two means are combined by Newcombe's method, which allows for the
    correlation from shared seeds, with a Bonferroni correction for the number of `comparisons`."""
    first, second = (mean_interval(each, ALPHA / comparisons) for each in (a, b))
    rounding = ROUNDING * max(abs(first.value), abs(second.value))
    difference = first.value - second.value
    if abs(difference) <= rounding:
        difference = 0.0
    if np.isnan([first.low, second.low]).any():
        return Interval(difference)
    if np.array_equal(a.trials, b.trials) and (abs(a.values - b.values) <= rounding).all():
        return Interval(0.0, 0.0, 0.0)
    correlation = _correlation_of_means(a, b)

    def combined(one: float, other: float) -> float:
        # Only the shorter half-width is sampling error, so only that part is correlated.
        shorter, longer = sorted((one, other))
        ratio = shorter / longer if longer else 0.0
        return float(longer * np.sqrt(max(1 + (1 - 2 * correlation) * ratio**2, 0)))

    below = combined(first.value - first.low, second.high - second.value)
    above = combined(first.high - first.value, second.value - second.low)
    return Interval(difference, difference - below, difference + above)


def _correlation_of_means(a: TrialValues, b: TrialValues) -> float:
    _, in_a, in_b = np.intersect1d(a.trials, b.trials, assume_unique=True, return_indices=True)
    values_a, values_b = a.values[in_a], b.values[in_b]
    if len(values_a) < MIN_TRIALS or not (np.ptp(values_a) and np.ptp(values_b)):
        return 0.0
    overlap = len(values_a) / np.sqrt(len(a.values) * len(b.values))
    return overlap * np.corrcoef(values_a / np.ptp(values_a), values_b / np.ptp(values_b))[0, 1]


def subsample_difference(a: np.ndarray, b: np.ndarray, comparisons: int = 1) -> Interval:
    """Return the mean of `a` minus that of `b` (each subsamples x seeds), with an interval that
    generalises to new samples.

    The standard deviation across random half-samples estimates the standard error of the
    full-sample difference, once the variance due to the seeds is subtracted. More subsamples do
    not reduce that error. They reduce only the Monte Carlo error of their mean, which is added,
    with a Bonferroni correction for the number of `comparisons`."""
    differences = _paired(a, b)
    differences = differences[~np.isnan(differences).any(axis=1)]
    subsamples, seeds = differences.shape
    if subsamples < MIN_SUBSAMPLES:
        return Interval()
    scaled, unit = _normalised(differences)
    variance = scaled.mean(axis=1).var(ddof=1)
    seed_variance = scaled.var(axis=1, ddof=1).mean() / seeds if seeds > 1 else 0.0
    t_quantile = stdtrit(subsamples - 1, 1 - ALPHA / 2)
    corrected_quantile = stdtrit(subsamples - 1, 1 - ALPHA / comparisons / 2)
    sampling_error = t_quantile * np.sqrt(max(variance - seed_variance, 0))
    monte_carlo_error = corrected_quantile * np.sqrt(variance / subsamples)
    mean, half_width = differences.mean(), unit * np.hypot(sampling_error, monte_carlo_error)
    widest = max(1.0, abs(differences).max())  # scores of agreement differ by about 1 at most
    return Interval(mean, max(mean - half_width, -widest), min(mean + half_width, widest))


def _paired(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a - b on the subsamples and seeds that both have. One column is broadcast."""
    subsamples = min(len(a), len(b))
    seeds = min((each.shape[1] for each in (a, b) if each.shape[1] > 1), default=1)
    return a[:subsamples, :seeds] - b[:subsamples, :seeds]


def time_difference(a: np.ndarray, b: np.ndarray) -> Interval:
    """Return the median of the timings `a` minus that of `b`.

    Other load on the machine may slow all the trials of one row, so their spread does not measure
    the error. Load only adds time, so the true time is assumed to lie between the measured time
    and half of what remains of it after subtracting CLOCK_SLACK."""
    if not (a.size and b.size):
        return Interval()
    median_a, median_b = float(np.median(a)), float(np.median(b))
    lowest_a = max(median_a - CLOCK_SLACK / a.size, 0) / 2
    lowest_b = max(median_b - CLOCK_SLACK / b.size, 0) / 2
    return Interval(median_a - median_b, lowest_a - median_b, median_a - lowest_b)
