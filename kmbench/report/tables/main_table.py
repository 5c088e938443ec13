"""The main table, for publication: data sets by algorithms, in the chosen measure."""

import re
from collections.abc import Iterator, Sequence
from math import floor, isnan, log10

import numpy as np
import pandas as pd

from kmbench.core.result import Row
from kmbench.report import units
from kmbench.report.blocks import PaperTable, Strong
from kmbench.report.formatting import Formatter, formatter, span, whole
from kmbench.report.notes import (
    NOT_COMPARED,
    common_method,
    definition,
    timing_caveats,
    too_few_trials,
)
from kmbench.stats.comparison import Comparison, by_measure, rows_of
from kmbench.stats.intervals import MIN_TRIALS
from kmbench.stats.measures import Measure
from kmbench.stats.ranking import mean_ranks
from kmbench.stats.verdicts import among_the_best, is_decided_by_subsamples

_PLAIN_POWERS = range(-2, 4)  # of ten; other magnitudes get a factor after the data set's name
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def main_tables(comparisons: Sequence[Comparison], name: str) -> Iterator[PaperTable]:
    """Yield a table for each measure that is in use. `name` is the name of the config."""
    for measure, group in by_measure(comparisons):
        labels = list(dict.fromkeys(label for each in group for label in each.rows))
        caveats = timing_caveats(group, measure)
        headings = caveats.short_marked_labels(labels).values()
        rows = [_row(each, labels) for each in group]
        if len(labels) > 1:
            rows.append(_rank_row(group, labels))
        yield PaperTable(
            " ".join(filter(None, _caption(group, measure))),
            ["Data set", *headings],
            rows,
            [caveats.note] if caveats.note else [],
            label="tab:" + re.sub("[^a-z0-9]+", "-", f"{name}-{measure.name}".lower()),
            summary_rows=int(len(labels) > 1),
        )


def _row(comparison: Comparison, labels: Sequence[str]) -> list[str]:
    factor, write = "", units.number(comparison.measure)
    if comparison.measure.scale_dependent:
        factor, write = _scaled_format(comparison)
    best = among_the_best(comparison) if len(labels) > 1 else set()
    cells = {label: _cell(comparison, row, write) for label, row in comparison.rows.items()}
    shown = (Strong(cells[label]) if label in best else cells.get(label, "") for label in labels)
    return [comparison.title + factor, *shown]


def _scaled_format(comparison: Comparison) -> tuple[str, Formatter]:
    """Return the power of ten, if any, to print after the data set's name, and the formatter."""
    measure = comparison.measure
    factor, scale = "", units.factor(measure)
    averages = map(comparison.average, comparison.rows.values())
    power = floor(log10(min((scale * each for each in averages if 0 < each < np.inf), default=1)))
    if power not in _PLAIN_POWERS:
        factor = f" (\N{MULTIPLICATION SIGN}10{str(power).translate(_SUPERSCRIPTS)})"
        scale, power = scale / 10.0**power, 0
    digits = measure.significant_digits
    return factor, formatter(f"{{:,.{max(digits - 1 - power, 0)}f}}", scale)


def _cell(comparison: Comparison, row: Row, write: Formatter) -> str:
    measure, average = comparison.measure, comparison.average(row)
    values = comparison.values(row)
    values = values[~np.isnan(values)]
    # The standard deviation of a binary measure follows from its mean.
    if isnan(average) or len(values) < 2 or measure.is_binary:
        return write(average)
    if measure.is_time:
        low, high = np.percentile(values, [25, 75])
        return f"{write(average)} ({write(low)}-{write(high)})"
    return f"{write(average)} ± {write(values.std(ddof=1))}"


def _rank_row(group: Sequence[Comparison], labels: Sequence[str]) -> list[str]:
    ranks = mean_ranks(group).reindex(pd.Index(labels))
    write = formatter("{:.2f}")
    return ["Mean rank", *(Strong(write(x)) if x == ranks.min() else write(x) for x in ranks)]


def _caption(group: Sequence[Comparison], measure: Measure) -> Iterator[str]:
    rows = rows_of(group)
    counts = [row.count for row in rows if row.count and not row.method.deterministic]
    title = "Time of a trial (ms)" if measure.is_time else units.heading(measure)
    if max(counts, default=0) > 1:
        spread = ": median and quartiles" if measure.is_time else ": mean ± standard deviation"
        title += "" if measure.is_binary else spread
        title += f" over {span(min(counts), max(counts), whole)} trials"
    yield f"{title}, from one trial." if set(counts) == {1} else f"{title}."
    if method := common_method(row.label for row in rows):
        yield f"The columns are starts of {method}."
    if any(row.method.deterministic for row in rows):
        yield "A deterministic method runs once."
    yield definition(group, measure)
    if len(rows) > len(group):
        yield f"Bold: the best, and those not {_test_description(group, measure)}."
        across_seeds = [each for each in group if not is_decided_by_subsamples(each)]
        if too_few_trials(across_seeds) and not measure.is_time:
            yield f"That test needs {MIN_TRIALS} trials."
        yield "Mean ranks count every row; 1 is best."
        if len(mean_ranks(group)) < len({row.label for row in rows}):
            yield "A column with an empty cell is not ranked."
    if not all(map(measure.is_comparable, rows)):
        yield NOT_COMPARED
    if any(row.count < len(row.trials) for row in rows):
        yield "Failed trials are left out."


def _test_description(group: Sequence[Comparison], measure: Measure) -> str:
    if measure.is_time:
        return "surely over twice as slow"
    subsampled = list(map(is_decided_by_subsamples, group))
    how = "on new samples" if any(subsampled) else "over seeds by Welch's t-test"
    if any(subsampled) and not all(subsampled):
        how += " or, without draws, over seeds by Welch's t-test"
    return f"distinguishable from it {how} (5%, Bonferroni)"
