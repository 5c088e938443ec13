"""Verdicts on whether one row is significantly better than another.

Agreement with the classes should generalise to new samples, so it is tested across subsamples. The
SSE and the costs are properties of the given data, so they are tested across random seeds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from kmbench.core.result import Row, nan_mean
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import (
    MIN_SUBSAMPLES,
    ROUNDING,
    Interval,
    TrialValues,
    seed_difference,
    subsample_difference,
    time_difference,
)
from kmbench.stats.measures import Measure

Verdict = Literal["baseline", "better", "worse", "equal", "undecided", "untested"]


@dataclass(frozen=True, eq=False)
class RowScores:
    """A row's trials in one measure."""

    row: Row
    measure: Measure
    sample: TrialValues

    @property
    def average(self) -> float:
        return self.measure.average_of(self.sample.values)

    @property
    def margin(self) -> float:
        """The smallest difference from this row that is of practical importance."""
        return self.measure.margin(self.row, self.average) * (1 - ROUNDING)

    @property
    def is_comparable(self) -> bool:
        return bool(self.sample.values.size) and self.measure.is_comparable(self.row)


class Difference(NamedTuple):
    """One row minus another, with the verdict."""

    verdict: Verdict
    across_seeds: Interval = Interval()
    resampled: Interval = Interval()
    verdict_across_seeds: Verdict = "untested"  # holds only for these samples


def row_scores(
    comparison: Comparison,
    measure: Measure | None = None,
    values_of: Callable[[Row], np.ndarray] | None = None,
) -> dict[str, RowScores]:
    """Return each row's trials in a measure: by default the comparison's own."""
    measure = measure or comparison.measure
    values_of = values_of or partial(comparison.values, measure=measure)
    values = {label: values_of(row) for label, row in comparison.rows.items()}
    # With another seed, any method might reach the lowest value that one of them reached.
    comparable = [
        values[label] for label, row in comparison.rows.items() if measure.is_comparable(row)
    ]
    lowest = np.fmin.reduce(np.concatenate([[np.inf], *comparable]))
    highest = np.fmax.reduce(np.concatenate([[-np.inf], *comparable]))
    scores = {}
    for label, row in comparison.rows.items():
        known = ~np.isnan(values[label])
        low, high = lowest, highest
        if measure.extremes:
            low, high = measure.extremes(row, nan_mean(values[label]))
        extremes = min(low, lowest), high
        trials = row.values("trial")[known]
        sample = TrialValues(values[label][known], trials, extremes, row.method.deterministic)
        scores[label] = RowScores(row, measure, sample)
    return scores


def compare(a: RowScores, b: RowScores, comparisons: int = 1) -> Difference:
    """Return `a` minus `b` and its verdict, corrected for this number of `comparisons`."""
    if not (a.is_comparable and b.is_comparable):
        return Difference("untested")
    measure = a.measure
    if measure.is_time:
        across_seeds = time_difference(a.sample.values, b.sample.values)
    else:
        across_seeds = seed_difference(a.sample, b.sample, comparisons)
    seed_verdict = _verdict(across_seeds, b)
    if not measure.judged_on_subsamples:
        return Difference(seed_verdict, across_seeds, Interval(), seed_verdict)

    subsamples = a.row.subsample_values(measure.name), b.row.subsample_values(measure.name)
    resampled = subsample_difference(*subsamples, comparisons)
    verdict = _verdict(resampled, b)
    if np.isnan(resampled.value):
        verdict = "untested"
    elif verdict in ("better", "worse") and resampled.sign * across_seeds.value < b.margin:
        verdict = "undecided"  # the difference must also appear on the full data
    return Difference(verdict, across_seeds, resampled, seed_verdict)


def _verdict(difference: Interval, other: RowScores) -> Verdict:
    """Return the verdict on a row that has this difference from the other row."""
    margin, direction = other.margin, other.measure.direction
    if difference == (0, 0, 0) or (-margin < difference.low and difference.high < margin):
        return "equal"
    if difference.sign and abs(difference.value) >= margin:
        return "better" if difference.sign == direction else "worse"
    return "undecided"


def against_baseline(comparison: Comparison) -> dict[str, Difference]:
    """Return each row's difference from the baseline."""
    rows = row_scores(comparison)
    baseline = rows[comparison.baseline]
    return {
        label: Difference("baseline")
        if each is baseline
        else compare(each, baseline, len(rows) - 1)
        for label, each in rows.items()
    }


def by_pipeline(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """Group the comparisons that differ only in their pipeline. Since a pipeline changes the
    units of the SSE, a comparison whose measure depends on them forms its own group."""
    groups: dict[object, list[Comparison]] = defaultdict(list)
    for each in comparisons:
        groups[each if each.measure.depends_on_pipeline else (each.data.name, each.k)].append(each)
    return list(groups.values())


def against_first_pipeline(group: Sequence[Comparison]) -> dict[Row, Difference]:
    """Return, for a `by_pipeline` group, each row's difference from the same method under the
    first pipeline."""
    first, *others = map(row_scores, group)
    differences = {each.row: Difference("baseline") for each in first.values()}
    for rows in others:
        for label, each in rows.items():
            differences[each.row] = compare(each, first[label], len(others) * len(first))
    return differences


class BestRows(NamedTuple):
    """The rows with the best average, and the verdicts on the first of them against the rest."""

    rows: list[Row]
    average: float
    verdicts: list[Verdict]


def best_rows(group: Sequence[Comparison]) -> BestRows | None:
    """Return the best of all the rows of a `by_pipeline` group, if any row is comparable."""
    rows = [each for one in group for each in row_scores(one).values() if each.is_comparable]
    if not rows:
        return None
    best = max(rows, key=lambda each: each.measure.direction * each.average).average
    tied = [each for each in rows if abs(each.average - best) <= ROUNDING * abs(best)]
    rest = [each for each in rows if abs(each.average - best) > ROUNDING * abs(best)]
    verdicts = [compare(tied[0], each, len(rest)).verdict for each in rest]
    return BestRows([each.row for each in tied], best, verdicts)


class LeadingRows(NamedTuple):
    """The titles of the rows that the main table marks."""

    best: set[str]  # the best average, and those within the margin of it
    close: set[str]  # the next best, which are not significantly worse


def leading_rows(comparison: Comparison) -> LeadingRows:
    """Return the best rows, and those that follow them up to the first significantly worse row.

    An erratic method is hard to distinguish from any other. Stopping at the first such row keeps
    it from being marked while a steadier method with a better average is not."""
    rows = {title: each for title, each in row_scores(comparison).items() if each.is_comparable}
    if not rows:
        return LeadingRows(set(), set())
    best = max(rows.values(), key=lambda each: each.measure.direction * each.average)
    shortfalls = {title: abs(each.average - best.average) for title, each in rows.items()}
    rounding = ROUNDING * abs(best.average)
    behind = [title for title in rows if shortfalls[title] > rounding]
    on_subsamples = is_decided_by_subsamples(comparison)
    against = {title: each.verdict for title, each in against_baseline(comparison).items()}

    def is_excluded(title: str) -> bool:
        if against[title] == "worse" or (
            against[title] == "baseline" and "better" in against.values()
        ):
            return True
        difference = compare(best, rows[title], len(behind))
        verdict = difference.verdict if on_subsamples else difference.verdict_across_seeds
        interval = difference.resampled if on_subsamples else difference.across_seeds
        is_untested = np.isnan(interval.low) and shortfalls[title] > best.margin
        return verdict == "better" or is_untested

    limit = min((shortfalls[title] for title in behind if is_excluded(title)), default=np.inf)
    marked = {x for x in rows if x not in behind or shortfalls[x] < limit - rounding}
    within_margin = {title for title in marked if shortfalls[title] <= max(best.margin, rounding)}
    return LeadingRows(within_margin, marked - within_margin)


def is_decided_by_subsamples(comparison: Comparison) -> bool:
    """Return whether the measure is tested across subsamples, and every row has enough of them."""
    subsamples = [row.subsample_count for row in comparison.rows.values() if row.count]
    return (
        comparison.measure.judged_on_subsamples
        and min(subsamples, default=MIN_SUBSAMPLES) >= MIN_SUBSAMPLES
    )
