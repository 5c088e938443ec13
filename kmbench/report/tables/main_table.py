"""The main table, for publication: data sets by algorithms, in the chosen measure."""

import re
from collections.abc import Iterator, Sequence
from math import floor, isnan, log10

import numpy as np
import pandas as pd

from kmbench.core.result import Row
from kmbench.report import units
from kmbench.report.blocks import Emphasis, PaperTable, Strong
from kmbench.report.formatting import Formatter, formatter, span, whole
from kmbench.report.notes import (
    NOT_COMPARED,
    common_method,
    definition,
    timing_caveats,
    too_few_trials,
)
from kmbench.stats.comparison import Comparison, by_measure, rows_of
from kmbench.stats.intervals import CLOCK_SLACK, MIN_TRIALS, standard_deviation
from kmbench.stats.measures import Measure
from kmbench.stats.ranking import mean_ranks
from kmbench.stats.verdicts import is_decided_by_subsamples, leading_rows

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
    if comparison.measure.scale_dependent or comparison.measure.user_defined:
        factor, write = _scaled_format(comparison)
    cells = {label: _cell(comparison, row, write) for label, row in comparison.rows.items()}
    if len(labels) > 1:
        best, close = leading_rows(comparison)
        cells |= {label: Strong(cells[label]) for label in best}
        cells |= {label: Emphasis(cells[label]) for label in close}
    return [comparison.title + factor, *(cells.get(label, "") for label in labels)]


def _scaled_format(comparison: Comparison) -> tuple[str, Formatter]:
    """Return the power of ten, if any, to print after the data set's name, and the formatter."""
    measure = comparison.measure
    factor, scale = "", units.factor(measure)
    averages = map(comparison.average, comparison.rows.values())
    sizes = [scale * abs(each) for each in averages if 0 < abs(each) < np.inf] or [1]
    # The mean of a user's measure can be zero but for rounding errors.
    power = floor(log10(max(sizes) if measure.user_defined else min(sizes)))
    if power not in _PLAIN_POWERS:
        factor = f" (\N{MULTIPLICATION SIGN}10{str(power).translate(_SUPERSCRIPTS)})"
        scale, power = scale / 10.0**power, 0
    digits = measure.significant_digits
    return factor, formatter(f"{{:z,.{max(digits - 1 - power, 0)}f}}", scale)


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
    return f"{write(average)} ± {write(standard_deviation(values))}"


def _rank_row(group: Sequence[Comparison], labels: Sequence[str]) -> list[str]:
    ranks = mean_ranks(group).reindex(pd.Index(labels))
    write = formatter("{:.2f}")
    return ["Mean rank", *(Strong(write(x)) if x == ranks.min() else write(x) for x in ranks)]


def _caption(group: Sequence[Comparison], measure: Measure) -> Iterator[str]:
    rows = rows_of(group)
    counts = [row.count for row in rows if row.count and not row.method.deterministic]
    title = "Time per trial (ms)" if measure.is_time else units.heading(measure)
    if max(counts, default=0) > 1:
        spread = ": median and quartiles" if measure.is_time else ": mean ± standard deviation"
        title += "" if measure.is_binary else spread
        title += f" over {span(min(counts), max(counts), whole)} trials"
    yield f"{title}, from one trial." if set(counts) == {1} else f"{title}."
    if method := common_method(row.title for row in rows):
        yield f"The columns are seedings of {method}."
    for row in {row.title: row for row in rows}.values():
        if row.method.changed and row.title.partition("[")[0] != row.method.name:
            yield f"{row.title} is {row.method.name}[{row.method.changed}]."
    if any(row.method.deterministic for row in rows):
        yield "A deterministic method runs once."
    yield definition(group, measure)
    if len(rows) > len(group):
        margin, test = _margin(measure, rows[0]), _test_description(group, measure)
        yield f"Bold marks the best {measure.average} and those within {margin} of it."
        yield f"Italics mark the next best, up to the first that is {test}."
        across_seeds = [each for each in group if not is_decided_by_subsamples(each)]
        if too_few_trials(across_seeds) and not measure.is_time:
            yield f"That test needs {MIN_TRIALS} trials."
        yield "In the mean ranks, 1 is best, and differences within that margin are ties."
        if len({each.data.study for each in group}) < len(group):
            yield "The rows of one data set or study are averaged before they are ranked."
        if len(mean_ranks(group)) < len({row.title for row in rows}):
            yield "A column with an empty cell is not ranked."
    if not all(map(measure.is_comparable, rows)):
        yield NOT_COMPARED
    if any(row.count < len(row.trials) for row in rows):
        yield "Failed trials are excluded."


def _margin(measure: Measure, row: Row) -> str:
    """Return the measure's margin in words."""
    if measure.counts_correct_samples:
        return "one sample"
    margin = measure.margin(row, 1)
    if measure.margin(row, 2) != margin:  # it is relative to the mean
        return f"{100 * margin:g}%"
    number = f"{units.factor(measure) * margin:g}"
    if measure.unit != "%":
        return number
    return f"{number} percentage point{'' if number == '1' else 's'}"


def _test_description(group: Sequence[Comparison], measure: Measure) -> str:
    if measure.is_time:
        slack = f"{units.factor(measure) * CLOCK_SLACK:g} ms"
        return f"slower than twice the best time plus {slack} divided by its number of trials"
    subsampled = list(map(is_decided_by_subsamples, group))
    across_seeds = "across random seeds (Bayesian bootstrap, 5% level, Bonferroni)"
    if not any(subsampled):
        return f"significantly worse {across_seeds}"
    otherwise = "" if all(subsampled) else f" or, where there are none, {across_seeds}"
    return f"significantly worse across subsamples (5% level){otherwise}"
