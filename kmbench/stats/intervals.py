"""Intervals for means and differences: over seeds, over draws of the samples, and for times."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, stdtrit

from kmbench.core.result import nan_mean

ALPHA = 0.05
MIN_TRIALS = 5  # fewer say too little of how a method varies
MIN_SUBSAMPLES = 5
ROUNDING = 1e-9  # two values that differ by less than this share are the same
CLOCK_SLACK = 0.005  # seconds that one switch between threads can add to a timing


class Interval(NamedTuple):
    """An estimate and its limits, which are NaN where there is too little to go on."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @property
    def sign(self) -> int:
        """1 or -1 if the interval lies on that side of zero, else 0."""
        return int(self.low > 0) - int(self.high < 0)


class Sample(NamedTuple):
    """One measure of one method, trial by trial."""

    values: np.ndarray  # none is NaN
    trials: np.ndarray  # their numbers: trial t of every method has the same seed
    extremes: tuple[float, float]  # how low and how high a trial not yet seen might lie
    deterministic: bool = False


def mean_interval(sample: Sample, alpha: float = ALPHA) -> Interval:
    """Return the mean over seeds, with limits that allow for outcomes too rare to have been seen.

    Each limit is a quantile of the mean under random (flat Dirichlet) weights, with one more
    trial at that end's extreme. For a share, this is Clopper and Pearson's interval."""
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
    """Return a quantile of the randomly weighted mean, from the beta law with its two moments."""
    start, width = points.min(), np.ptp(points)
    if not 0 < width < np.inf:
        return float(start)
    scaled = (points - start) / width
    mean = scaled.mean()
    variance = scaled.var() / (len(points) + 1)
    size = mean * (1 - mean) / variance - 1
    return float(start + width * betaincinv(mean * size, (1 - mean) * size, level))


def seed_difference(a: Sample, b: Sample, comparisons: int = 1) -> Interval:
    """Return the mean of `a` less that of `b`, over seeds.

    The two means' intervals are combined as by Newcombe, allowing for the luck that a shared seed
    gives to both, and widened so that `comparisons` of them hold together (Bonferroni)."""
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
        # What one limit has beyond the other is allowance for the unseen, which is not shared.
        shared = 2 * correlation * min(one, other) ** 2
        return float(np.sqrt(max(one**2 + other**2 - shared, 0)))

    below = combined(first.value - first.low, second.high - second.value)
    above = combined(first.high - first.value, second.value - second.low)
    return Interval(difference, difference - below, difference + above)


def welch_difference(a: Sample, b: Sample, comparisons: int = 1) -> Interval:
    """Return the mean of `a` less that of `b`, with Welch's limits and Bonferroni's widening."""
    difference = a.values.mean() - b.values.mean()
    random = [each.values for each in (a, b) if not each.deterministic]
    counts = np.array([len(values) for values in random])
    if (counts < MIN_TRIALS).any():
        return Interval(difference)
    unit = max(abs(each.values).max() for each in (a, b)) or 1  # or the squares might overflow
    errors = np.array([np.var(values / unit, ddof=1) for values in random]) / counts
    if not errors.any():
        return Interval(difference, difference, difference)
    freedom = errors.sum() ** 2 / (errors**2 / (counts - 1)).sum()
    reach = unit * stdtrit(freedom, 1 - ALPHA / comparisons / 2) * np.sqrt(errors.sum())
    return Interval(difference, difference - reach, difference + reach)


def _correlation_of_means(a: Sample, b: Sample) -> float:
    _, in_a, in_b = np.intersect1d(a.trials, b.trials, assume_unique=True, return_indices=True)
    ours, theirs = a.values[in_a], b.values[in_b]
    if len(ours) < MIN_TRIALS or not (np.ptp(ours) and np.ptp(theirs)):
        return 0.0
    overlap = len(ours) / np.sqrt(len(a.values) * len(b.values))
    return overlap * np.corrcoef(ours / np.ptp(ours), theirs / np.ptp(theirs))[0, 1]


def resampled_difference(a: np.ndarray, b: np.ndarray, comparisons: int = 1) -> Interval:
    """Return the mean of `a` less that of `b`, each draws x seeds, with limits for new samples.

    A half-sample drawn without replacement strays from the whole about as far as the whole strays
    from the population. So the standard error is the deviation of the difference between draws,
    less what the seeds' noise adds to it. More draws do not shrink that. They shrink only the
    error of averaging over so few, which is added, and widened for `comparisons`."""
    differences = _paired(a, b)
    differences = differences[~np.isnan(differences).any(axis=1)]
    draws, seeds = differences.shape
    if draws < MIN_SUBSAMPLES:
        return Interval()
    by_draw = differences.mean(axis=1)
    variance = by_draw.var(ddof=1)
    seed_noise = differences.var(axis=1, ddof=1).mean() / seeds if seeds > 1 else 0.0
    over_samples = stdtrit(draws - 1, 1 - ALPHA / 2) * np.sqrt(max(variance - seed_noise, 0))
    of_averaging = stdtrit(draws - 1, 1 - ALPHA / comparisons / 2) * np.sqrt(variance / draws)
    mean, reach = by_draw.mean(), np.hypot(over_samples, of_averaging)
    widest = max(1.0, abs(differences).max())  # scores of agreement differ by about 1 at most
    return Interval(mean, max(mean - reach, -widest), min(mean + reach, widest))


def _paired(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return a - b on the draws and seeds that both have. A single column stands for any seed."""
    draws = min(len(a), len(b))
    seeds = min((each.shape[1] for each in (a, b) if each.shape[1] > 1), default=1)
    return a[:draws, :seeds] - b[:draws, :seeds]


def time_difference(a: np.ndarray, b: np.ndarray) -> Interval:
    """Return the median of the timings `a` less that of `b`.

    Whatever else a machine does may slow all of one row's trials, so their spread is no measure of
    the error. It only adds time, though: the true cost is taken to lie between the measured one
    and half of what remains of it after CLOCK_SLACK."""
    if not (a.size and b.size):
        return Interval()
    median_a, median_b = float(np.median(a)), float(np.median(b))
    least_a = max(median_a - CLOCK_SLACK / a.size, 0) / 2
    least_b = max(median_b - CLOCK_SLACK / b.size, 0) / 2
    return Interval(median_a - median_b, least_a - median_b, median_a - least_b)
