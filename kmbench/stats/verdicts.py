"""Is one row better than another?

Agreement with the classes is a question about new samples, so draws of the samples decide it.
SSE and work are properties of the data at hand, so seeds do."""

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
    Sample,
    resampled_difference,
    seed_difference,
    time_difference,
    welch_difference,
)
from kmbench.stats.measures import Measure

Verdict = Literal["baseline", "better", "worse", "equal", "undecided", "untested"]
VERDICTS = ("better", "worse", "equal", "undecided", "untested")


@dataclass(frozen=True, eq=False)
class Measured:
    """A row's trials in one measure."""

    row: Row
    measure: Measure
    sample: Sample

    @property
    def average(self) -> float:
        return self.measure.average_of(self.sample.values)

    @property
    def margin(self) -> float:
        """The least difference from this row that counts."""
        return self.measure.margin(self.row, self.average) * (1 - ROUNDING)

    @property
    def is_comparable(self) -> bool:
        return bool(self.sample.values.size) and self.measure.is_fair(self.row)


class Difference(NamedTuple):
    """One row less another."""

    verdict: Verdict
    over_seeds: Interval = Interval()
    resampled: Interval = Interval()
    verdict_over_seeds: Verdict = "untested"  # holds for these samples alone


def measured(
    comparison: Comparison,
    measure: Measure | None = None,
    values_of: Callable[[Row], np.ndarray] | None = None,
) -> dict[str, Measured]:
    """Return each row's trials in a measure: by default the comparison's own."""
    measure = measure or comparison.measure
    values_of = values_of or partial(comparison.values, measure=measure)
    values = {label: values_of(row) for label, row in comparison.rows.items()}
    # What one method has reached, another might with a lucky seed.
    fair = [values[label] for label, row in comparison.rows.items() if measure.is_fair(row)]
    lowest = np.fmin.reduce(np.concatenate([[np.inf], *fair]))
    found = {}
    for label, row in comparison.rows.items():
        known = ~np.isnan(values[label])
        low, high = measure.extremes(row, nan_mean(values[label]))
        extremes = min(low, lowest), high
        trials = row.values("trial")[known]
        sample = Sample(values[label][known], trials, extremes, row.method.deterministic)
        found[label] = Measured(row, measure, sample)
    return found


def compare(a: Measured, b: Measured, comparisons: int = 1) -> Difference:
    """Return how `a` stands to `b`, in one of `comparisons` tests that are to hold together."""
    if not (a.is_comparable and b.is_comparable):
        return Difference("untested")
    measure = a.measure
    if measure.is_time:
        over_seeds = time_difference(a.sample.values, b.sample.values)
    else:
        over_seeds = seed_difference(a.sample, b.sample, comparisons)
    on_these_samples = _verdict(over_seeds, b)
    if not measure.judged_on_subsamples:
        return Difference(on_these_samples, over_seeds, Interval(), on_these_samples)

    draws = a.row.subsample_values(measure.name), b.row.subsample_values(measure.name)
    resampled = resampled_difference(*draws, comparisons)
    verdict = _verdict(resampled, b)
    if np.isnan(resampled.value):
        verdict = "untested"
    elif verdict in ("better", "worse") and resampled.sign * over_seeds.value < b.margin:
        verdict = "undecided"  # a gain that shows only on half the samples is no gain
    return Difference(verdict, over_seeds, resampled, on_these_samples)


def _verdict(difference: Interval, rival: Measured) -> Verdict:
    """Return the verdict on a row that differs from its rival by so much."""
    margin, direction = rival.margin, rival.measure.direction
    if difference == (0, 0, 0) or (-margin < difference.low and difference.high < margin):
        return "equal"
    if difference.sign and abs(difference.value) >= margin:
        return "better" if difference.sign == direction else "worse"
    return "undecided"


def against_baseline(comparison: Comparison) -> dict[str, Difference]:
    """Return how each row stands to the baseline."""
    rows = measured(comparison)
    baseline = rows[comparison.baseline]
    return {
        label: Difference("baseline")
        if each is baseline
        else compare(each, baseline, len(rows) - 1)
        for label, each in rows.items()
    }


def by_pipeline(comparisons: Sequence[Comparison]) -> list[list[Comparison]]:
    """Group the comparisons that differ only in their pipeline. Since a pipeline changes the
    units of the SSE, those that go by a measure of the data itself each stand alone."""
    groups: dict[object, list[Comparison]] = defaultdict(list)
    for each in comparisons:
        groups[each if each.measure.follows_the_sse else (each.data.name, each.k)].append(each)
    return list(groups.values())


def against_first_pipeline(group: Sequence[Comparison]) -> dict[Row, Difference]:
    """Return how each row of a `by_pipeline` group stands to its method under the first one."""
    first, *others = map(measured, group)
    found = {each.row: Difference("baseline") for each in first.values()}
    for rows in others:
        for label, each in rows.items():
            found[each.row] = compare(each, first[label], len(others) * len(first))
    return found


class BestRows(NamedTuple):
    """The rows with the best average, and how the first of them stands to each of the others."""

    rows: list[Row]
    average: float
    verdicts: list[Verdict]


def best_rows(group: Sequence[Comparison]) -> BestRows | None:
    """Return the best of all the rows of a `by_pipeline` group, if any row compares."""
    rows = [each for one in group for each in measured(one).values() if each.is_comparable]
    if not rows:
        return None
    best = max(rows, key=lambda each: each.measure.direction * each.average).average
    tied = [each for each in rows if abs(each.average - best) <= ROUNDING * abs(best)]
    rest = [each for each in rows if abs(each.average - best) > ROUNDING * abs(best)]
    verdicts = [compare(tied[0], each, len(rest)).verdict for each in rest]
    return BestRows([each.row for each in tied], best, verdicts)


def among_the_best(comparison: Comparison) -> set[str]:
    """Return the labels of the best row and of those that cannot be told from it.

    Over seeds that is by Welch's test, which a reader can check from means and deviations."""
    rows = {label: each for label, each in measured(comparison).items() if each.is_comparable}
    if not rows:
        return set()
    measure, rivals = comparison.measure, len(rows) - 1
    best = max(rows.values(), key=lambda each: measure.direction * each.average)

    def is_beaten(other: Measured) -> bool:
        if measure.is_time or is_decided_by_subsamples(comparison):
            return compare(best, other, rivals).verdict == "better"
        return _verdict(welch_difference(best.sample, other.sample, rivals), other) == "better"

    return {label for label, each in rows.items() if each is best or not is_beaten(each)}


def is_decided_by_subsamples(comparison: Comparison) -> bool:
    """Return whether the measure is judged on draws, and every row with a result has enough."""
    draws = [row.subsample_count for row in comparison.rows.values() if row.count]
    return (
        comparison.measure.judged_on_subsamples
        and min(draws, default=MIN_SUBSAMPLES) >= MIN_SUBSAMPLES
    )
