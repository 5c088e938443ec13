"""The table for a paper: data sets by algorithms, in the chosen measure."""

import re
from collections.abc import Iterator, Sequence
from math import floor, isnan, log10

import numpy as np
import pandas as pd

from kmbench.core.result import Row
from kmbench.report import units
from kmbench.report.blocks import PaperTable, Strong, formatter, span, whole
from kmbench.report.notes import (
    NOT_COMPARED,
    common_method,
    definition,
    short_labels,
    too_few_trials,
    unlike_in,
)
from kmbench.stats.comparison import Comparison, by_measure
from kmbench.stats.intervals import MIN_TRIALS
from kmbench.stats.measures import Measure
from kmbench.stats.ranking import mean_ranks
from kmbench.stats.verdicts import among_the_best, is_decided_by_subsamples

_SSE_DIGITS = 4  # significant ones
_COST_DIGITS = 3
_PLAIN_POWERS = range(-2, 4)  # of ten; other sizes get a factor beside the data set's name
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def main_tables(comparisons: Sequence[Comparison], name: str) -> Iterator[PaperTable]:
    """Yield a table for each measure that the data sets go by. `name` is the config's."""
    for measure, group in by_measure(comparisons):
        labels = list(dict.fromkeys(label for each in group for label in each.rows))
        unlike = unlike_in(group, measure)
        headings = [short + unlike.mark(label) for label, short in short_labels(labels).items()]
        rows = [_row(each, labels) for each in group]
        if len(labels) > 1:
            rows.append(_ranks(group, labels))
        yield PaperTable(
            " ".join(filter(None, _caption(group, measure))),
            ["Data set", *headings],
            rows,
            [unlike.note] if unlike.note else [],
            label="tab:" + re.sub("[^a-z0-9]+", "-", f"{name}-{measure.name}".lower()),
            summary_rows=int(len(labels) > 1),
        )


def _row(comparison: Comparison, labels: Sequence[str]) -> list[str]:
    factor, write = "", units.number(comparison.measure)
    if comparison.measure.in_units:
        factor, write = _fitted_to_size(comparison)
    best = among_the_best(comparison) if len(labels) > 1 else set()
    cells = {label: _cell(comparison, row, write) for label, row in comparison.rows.items()}
    shown = (Strong(cells[label]) if label in best else cells.get(label, "") for label in labels)
    return [comparison.title + factor, *shown]


def _fitted_to_size(comparison: Comparison) -> tuple[str, units.Writer]:
    """Return any factor to stand beside the data set's name, and how to write its numbers."""
    measure = comparison.measure
    factor, scale = "", units.factor(measure)
    averages = map(comparison.average, comparison.rows.values())
    power = floor(log10(min((scale * each for each in averages if 0 < each < np.inf), default=1)))
    if power not in _PLAIN_POWERS:
        factor = f" (\N{MULTIPLICATION SIGN}10{str(power).translate(_SUPERSCRIPTS)})"
        scale, power = scale / 10.0**power, 0
    digits = _SSE_DIGITS if measure.name == "sse" else _COST_DIGITS
    return factor, formatter(f"{{:,.{max(digits - 1 - power, 0)}f}}", scale)


def _cell(comparison: Comparison, row: Row, write: units.Writer) -> str:
    measure, average = comparison.measure, comparison.average(row)
    values = comparison.values(row)
    values = values[~np.isnan(values)]
    # A rate's deviation follows from the rate.
    if isnan(average) or len(values) < 2 or measure.name == "success":
        return write(average)
    if measure.is_time:
        low, high = np.percentile(values, [25, 75])
        return f"{write(average)} ({write(low)}-{write(high)})"
    return f"{write(average)} ± {write(values.std(ddof=1))}"


def _ranks(group: Sequence[Comparison], labels: Sequence[str]) -> list[str]:
    ranks = mean_ranks(group).reindex(pd.Index(labels))
    write = formatter("{:.2f}")
    return ["Mean rank", *(Strong(write(x)) if x == ranks.min() else write(x) for x in ranks)]


def _caption(group: Sequence[Comparison], measure: Measure) -> Iterator[str]:
    rows = [row for each in group for row in each.rows.values()]
    counts = [row.count for row in rows if row.count and not row.method.deterministic]
    title = "Time of a trial (ms)" if measure.is_time else units.heading(measure)
    if max(counts, default=0) > 1:
        spread = ": median and quartiles" if measure.is_time else ": mean ± standard deviation"
        title += "" if measure.name == "success" else spread
        title += f" over {span(min(counts), max(counts), whole)} trials"
    yield f"{title}, from one trial." if set(counts) == {1} else f"{title}."
    if method := common_method(row.label for row in rows):
        yield f"The columns are starts of {method}."
    if any(row.method.deterministic for row in rows):
        yield "A deterministic method runs once."
    yield definition(group, measure)
    if len(rows) > len(group):
        yield f"Bold: the best, and those not {_test(group, measure)}."
        over_seeds = [each for each in group if not is_decided_by_subsamples(each)]
        if too_few_trials(over_seeds) and not measure.is_time:
            yield f"That test needs {MIN_TRIALS} trials."
        yield "Mean ranks count every row; 1 is best."
        if len(mean_ranks(group)) < len({row.label for row in rows}):
            yield "A column with an empty cell is not ranked."
    if not all(map(measure.is_fair, rows)):
        yield NOT_COMPARED
    if any(row.count < len(row.trials) for row in rows):
        yield "Failed trials are left out."


def _test(group: Sequence[Comparison], measure: Measure) -> str:
    if measure.is_time:
        return "surely over twice as slow"
    drawn = list(map(is_decided_by_subsamples, group))
    how = "on new samples" if any(drawn) else "over seeds by Welch's t-test"
    if any(drawn) and not all(drawn):
        how += " or, without draws, over seeds by Welch's t-test"
    return f"distinguishable from it {how} (5%, Bonferroni)"
