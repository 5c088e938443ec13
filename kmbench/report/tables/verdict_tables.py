"""The tables of verdicts: each row against the baseline, and each pipeline against the first.

`summary` holds the lines of summary.csv for the rows of the comparisons, in their order."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kmbench.core.result import Row
from kmbench.report import units
from kmbench.report.blocks import Table
from kmbench.report.formatting import Formatter, formatter, signed
from kmbench.report.notes import HOW_TO_RESAMPLE, MARK, NOT_COMPARED, timing_caveats, too_few_trials
from kmbench.report.tables.per_dataset import interval_cells, range_cells
from kmbench.stats.comparison import Comparison, rows_of
from kmbench.stats.intervals import CLOCK_SLACK, MIN_SUBSAMPLES, MIN_TRIALS
from kmbench.stats.measures import Measure


def baseline_table(comparison: Comparison, summary: pd.DataFrame) -> Table:
    """Return the table of each row against the baseline."""
    measure, name = comparison.measure, comparison.measure.name
    title, level, change = units.heading(measure), units.number(measure), units.number(measure, "+")
    baseline = comparison.average(comparison.rows[comparison.baseline])
    if measure.scale_dependent and baseline > 0:
        title = f"{units.name(measure)} (% of the baseline's)"
        level, change = formatter("{:z,.2f}", 100 / baseline), signed(",.2f", 100 / baseline)
    columns: dict[str, Iterable[str]] = {"Algorithm": summary["algorithm"]}
    if measure.is_time:
        columns["Median"] = map(level, summary[f"{name}_median"])
    else:
        lows, highs = summary[f"{name}_low"], summary[f"{name}_high"]
        columns["Mean (95% interval)"] = interval_cells(summary[name], lows, highs, level)
    columns |= _difference_columns(summary, measure, change)
    notes = [_test_description([comparison]), *_why_untested(comparison, summary)]
    table = Table.of(f"{title} against {comparison.baseline}", columns, notes)
    return timing_caveats([comparison], measure).mark_table(table)


def pipelines_table(group: Sequence[Comparison], summary: pd.DataFrame) -> Table:
    """Return the table of each pipeline against the first, method by method."""
    first, measure, rows = group[0], group[0].measure, rows_of(group)

    def mark(row: Row) -> str:
        differs = row.count and row.ran_as != first.rows[row.title].ran_as
        return MARK if differs and measure.is_time else ""

    columns = {
        "Algorithm": summary["algorithm"],
        "Pipeline": [row.data.pipeline + mark(row) for row in rows],
        measure.average.title(): [units.number(measure)(first.average(row)) for row in rows],
        **_difference_columns(summary, measure, units.number(measure, "+"), "pipeline_"),
    }
    notes = [_test_description(group)]
    if any(map(mark, rows)):
        notes.append(
            f"{MARK} Only one of the two pipelines ran on reduced coordinates, and the reduction "
            "is not timed."
        )
    where = f"on {first.data.name} at k = {first.k}, against the pipeline {first.data.pipeline}"
    table = Table.of(f"{units.heading(measure)} {where}", columns, notes, text_columns=2)
    labels = list(first.rows)
    return replace(table, rows=sorted(table.rows, key=lambda cells: labels.index(cells[0])))


def _difference_columns(
    summary: pd.DataFrame, measure: Measure, write: Formatter, prefix: str = ""
) -> dict[str, Iterable[str]]:
    if measure.judged_on_subsamples:
        heading = "On new samples (95% interval)"
        values, lows, highs = (
            summary[f"{prefix}resampled_{part}"] for part in ("difference", "low", "high")
        )
        intervals = interval_cells(values, lows, highs, write)
    else:
        heading = "Its limits" if measure.is_time else "Its 95% interval"
        lows, highs = summary[f"{prefix}difference_low"], summary[f"{prefix}difference_high"]
        intervals = range_cells(lows, highs, write)
    return {
        "Difference": map(write, summary[f"{prefix}difference"]),
        heading: intervals,
        "Verdict": summary[f"{prefix}verdict"],
    }


def _test_description(group: Sequence[Comparison]) -> str:
    measure = group[0].measure
    if measure.is_time:
        return (
            f"A busy machine can double a row's total time and add {1e3 * CLOCK_SLACK:g} ms, so a "
            "verdict needs more than that."
        )
    if not measure.judged_on_subsamples:
        note = f"The {measure.title} is a property of these samples, so the verdict is over seeds."
        return note + (f" It needs {MIN_TRIALS} trials." if too_few_trials(group) else "")
    subsamples = max(row.subsample_count for row in rows_of(group))
    if subsamples < MIN_SUBSAMPLES:
        return "Intervals describe variation over seeds on these samples, not over new samples."
    return (
        f"The verdict is for new samples: it rests on {subsamples:,} draws of half the samples. "
        "A mean's interval is over seeds."
    )


def _why_untested(comparison: Comparison, summary: pd.DataFrame) -> Iterator[str]:
    measure, baseline = comparison.measure, comparison.rows[comparison.baseline]
    verdicts = zip(comparison.rows.values(), summary["verdict"], strict=True)
    untested = [row for row, verdict in verdicts if verdict == "untested" and row.count]
    if not untested:
        return
    if not all(map(measure.is_comparable, [baseline, *untested])):
        yield NOT_COMPARED
    if np.isnan(comparison.average(baseline)):
        yield (
            f"Untested: {comparison.baseline} has no {measure.title} to compare with. Name "
            "another row as the config's `baseline`."
        )
    elif measure.judged_on_subsamples:
        yield _why_too_few_subsamples([baseline, *untested])
    elif any(map(measure.is_comparable, untested)):
        yield f"Untested: the row's {measure.title} is unknown."


def _why_too_few_subsamples(rows: Sequence[Row]) -> str:
    fewest = min(row.subsample_count for row in rows)
    if not fewest:
        return f"Untested: the samples were not resampled. Set {HOW_TO_RESAMPLE}."
    if fewest < MIN_SUBSAMPLES:
        return f"Untested: a verdict needs {MIN_SUBSAMPLES} subsamples. Set {HOW_TO_RESAMPLE}."
    return "Untested: trials on the draws failed, as listed under Failed trials."
