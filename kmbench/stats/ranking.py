"""Ranking the algorithms across data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import ALPHA
from kmbench.stats.measures import Measure

_DIGITS = 9  # scores that agree to this many decimals are tied


@dataclass(frozen=True)
class Ranking:
    """The algorithms' mean ranks across studies, and the tests of their differences."""

    table: pd.DataFrame  # best first: score, rank and, against the baseline, wins, ties, losses, p
    measure: Measure
    baseline: str
    studies: list[str]
    testable: bool  # False if even winning every study would not be significant
    friedman_p: float
    comparisons: Sequence[Comparison] = ()


def ranking_of(comparisons: Sequence[Comparison]) -> Ranking | None:
    """Return the ranking, or None unless at least two algorithms have results on all the studies,
    and there are at least two studies.

    Unlabelled data is excluded if the other data is scored by agreement with the classes."""
    ranked = [each for each in comparisons if each.measure.needs_classes] or comparisons
    if len({each.data.study for each in ranked}) < 2:
        return None
    scores = study_scores(ranked)
    if scores.shape[1] < 2:
        return None
    return replace(rank(scores, ranked[0].baseline, ranked[0].measure), comparisons=ranked)


def study_scores(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """Return studies x algorithms: the mean of `_scores` over each study's variants."""
    return _scores(comparisons).groupby(level=0, sort=False).mean()


def mean_ranks(comparisons: Sequence[Comparison]) -> pd.Series:
    """Return each algorithm's mean rank, with every comparison counted."""
    return _scores(comparisons).round(_DIGITS).rank(axis=1, ascending=False).mean()


def _scores(comparisons: Sequence[Comparison]) -> pd.DataFrame:
    """Return comparisons x algorithms, higher being better. Incomplete columns are dropped.

    For a scale-dependent measure, the score is the comparison's lowest value divided by the
    algorithm's value."""
    scores = pd.DataFrame(
        [{label: each.average(row) for label, row in each.rows.items()} for each in comparisons],
        index=[each.data.study for each in comparisons],
    ).dropna(axis=1)
    measure = comparisons[0].measure
    if measure.scale_dependent:
        # A cost of 0 counts as half the next lowest; otherwise all the others would score 0.
        scores = scores.clip(lower=scores[scores > 0].min(axis=1) / 2, axis=0)
        scores = scores.rdiv(scores.min(axis=1), axis=0).fillna(1)
    else:
        scores *= measure.direction
    return scores


def rank(scores: pd.DataFrame, baseline: str, measure: Measure) -> Ranking:
    """Return mean ranks, Friedman's test, and Holm-adjusted Wilcoxon tests against the baseline."""
    scores = scores.round(_DIGITS)
    baseline = baseline if baseline in scores else scores.columns[0]
    gains = scores.drop(columns=baseline).sub(scores[baseline], axis=0).round(_DIGITS)
    table = pd.DataFrame(
        {"score": scores.mean(), "rank": scores.rank(axis=1, ascending=False).mean()}
    ).assign(wins=(gains > 0).sum(), ties=(gains == 0).sum(), losses=(gains < 0).sum(), p=np.nan)
    smallest_possible_p = gains.shape[1] * 2 * 0.5 ** len(scores)
    testable = smallest_possible_p < ALPHA
    friedman_p = np.nan
    if testable:
        from scipy import stats

        differing = [gain[gain != 0] for gain in gains.to_numpy().T]
        p_values = [stats.wilcoxon(gain).pvalue if gain.size else 1.0 for gain in differing]
        table["p"] = pd.Series(holm(np.array(p_values)), gains.columns)
        if scores.shape[1] > 2:
            any_differ = gains.to_numpy().any()
            friedman_p = stats.friedmanchisquare(*scores.to_numpy().T).pvalue if any_differ else 1.0
    table = table.sort_values("rank", kind="stable")
    return Ranking(table, measure, baseline, list(scores.index), testable, friedman_p)


def critical_difference(algorithms: int, studies: int) -> float:
    """Return the smallest significant difference of mean ranks in Nemenyi's test (Demšar 2006)."""
    quantile = _range_quantile(algorithms)
    return float(quantile * np.sqrt(algorithms * (algorithms + 1) / (12 * studies)))


def _range_quantile(count: int) -> float:
    """Return the 1 - ALPHA quantile of the range of `count` standard normal variables.

    `scipy.stats.studentized_range` gives the same value, but is slow to import."""
    highest, step = np.linspace(-8, 8, 161, retstep=True)
    widths = np.linspace(0, 12, 1201)
    others_within = (ndtr(highest) - ndtr(highest - widths[:, None])) ** (count - 1)
    density = np.exp(-(highest**2) / 2) / np.sqrt(2 * np.pi)
    return float(np.interp(1 - ALPHA, count * step * others_within @ density, widths))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Return the p-values, adjusted by Holm's step-down procedure."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1)[np.argsort(order)]
