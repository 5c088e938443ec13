"""Ranking the algorithms across data sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import ALPHA, ROUNDING
from kmbench.stats.measures import Measure

_DIGITS = 9  # gains that agree in this many significant digits are tied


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
    scores, margins = study_scores(ranked)
    if scores.shape[1] < 2:
        return None
    ranking = rank(scores, ranked[0].baseline, ranked[0].measure, margins)
    return replace(ranking, comparisons=ranked)


def study_scores(comparisons: Sequence[Comparison]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the scores, higher being better, and their margins. Each is studies x algorithms, and
    holds means over a study's variants. An algorithm without a result on some data is dropped.

    For a scale-dependent measure, the score is the comparison's lowest value divided by the
    algorithm's value."""
    measure, studies = comparisons[0].measure, [each.data.study for each in comparisons]
    averages = [{x: each.average(row) for x, row in each.rows.items()} for each in comparisons]
    scores = pd.DataFrame(averages, studies).dropna(axis=1)
    if measure.scale_dependent:
        # A cost of 0 counts as half the next lowest; otherwise all the others would score 0.
        scores = scores.clip(lower=scores[scores > 0].min(axis=1) / 2, axis=0)
        scores = scores.rdiv(scores.min(axis=1), axis=0).fillna(1)
    # The margin of a scale-dependent measure is relative, so it applies to the ratios too.
    margins = [
        {title: measure.margin(each.rows[title], score) for title, score in line.items()}
        for each, (_, line) in zip(comparisons, scores.iterrows(), strict=True)
    ]
    direction = 1 if measure.scale_dependent else measure.direction
    return _by_study(direction * scores), _by_study(pd.DataFrame(margins, studies))


def _by_study(table: pd.DataFrame) -> pd.DataFrame:
    return table.groupby(level=0, sort=False).mean()


def mean_ranks(comparisons: Sequence[Comparison]) -> pd.Series:
    """Return each algorithm's mean rank across the studies, of which one is enough."""
    return _ranks(*study_scores(comparisons)).mean()


def _is_tie(difference: Any, score: Any, margin: Any) -> Any:
    """Return whether a difference from a score is below the margin, or is a rounding error."""
    return (abs(difference) < margin * (1 - ROUNDING)) | (abs(difference) <= ROUNDING * abs(score))


def _ranks(scores: pd.DataFrame, margins: pd.DataFrame) -> pd.DataFrame:
    """Rank the algorithms in each study. Those within the margin of the best share its rank, and
    the same then applies to the rest."""
    tied = scores.to_numpy(float, copy=True)
    for values, own_margins in zip(tied, margins.to_numpy(), strict=True):
        for leader, follower in pairwise(np.argsort(-values)):
            # A tied follower takes the leader's score, so ties do not form a chain.
            if _is_tie(values[leader] - values[follower], values[leader], own_margins[leader]):
                values[follower] = values[leader]
    return pd.DataFrame(tied, scores.index, scores.columns).rank(axis=1, ascending=False)


def rank(
    scores: pd.DataFrame, baseline: str, measure: Measure, margins: pd.DataFrame | None = None
) -> Ranking:
    """Return mean ranks, Friedman's test, and Holm-adjusted Wilcoxon tests against the baseline."""
    margins = 0 * scores if margins is None else margins
    baseline = baseline if baseline in scores else scores.columns[0]
    ranks = _ranks(scores, margins)
    gains = scores.drop(columns=baseline).sub(scores[baseline], axis=0)
    own_scores, own_margins = (each[[baseline]].to_numpy() for each in (scores, margins))
    gains = gains.mask(_is_tie(gains.to_numpy(), own_scores, own_margins), 0)
    table = pd.DataFrame({"score": scores.mean(), "rank": ranks.mean()}).assign(
        wins=(gains > 0).sum(), ties=(gains == 0).sum(), losses=(gains < 0).sum(), p=np.nan
    )
    smallest_possible_p = gains.shape[1] * 2 * 0.5 ** len(scores)
    testable = smallest_possible_p < ALPHA
    friedman_p = np.nan
    if testable:
        from scipy import stats

        # Wilcoxon's test ranks the sizes of the gains, which rounding errors must not separate.
        rounded = np.vectorize(lambda gain: float(f"{gain:.{_DIGITS}g}"))(gains)
        differing = [gain[gain != 0] for gain in rounded.T]
        p_values = [stats.wilcoxon(gain).pvalue if gain.size else 1.0 for gain in differing]
        table["p"] = pd.Series(holm(np.array(p_values)), gains.columns)
        if scores.shape[1] > 2:
            any_differ = np.ptp(ranks.to_numpy()) > 0
            friedman_p = stats.friedmanchisquare(*ranks.to_numpy().T).pvalue if any_differ else 1.0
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
