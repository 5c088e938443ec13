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
from kmbench.report.notes import (
    HOW_TO_RESAMPLE,
    MARK,
    NOT_COMPARED,
    definition,
    timing_caveats,
    too_few_trials,
)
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
    # The verdict comes first, so that it stays in the first part if a narrow terminal splits this.
    columns: dict[str, Iterable[str]] = {
        "Algorithm": summary["algorithm"],
        "Verdict": summary["verdict"],
    }
    if measure.is_time:
        columns["Median"] = map(level, summary[f"{name}_median"])
    else:
        lows, highs = summary[f"{name}_low"], summary[f"{name}_high"]
        columns["Mean (95% interval)"] = interval_cells(summary[name], lows, highs, level)
    columns |= _difference_columns(summary, measure, change)
    notes = [_test_description([comparison]), definition([comparison], measure)]
    reasons = list(_why_untested(comparison, summary))
    table = Table.of(f"{title} compared with {comparison.baseline}", columns, notes + reasons)
    # The table "Accuracy" already shows these verdicts, but not why a method is untested.
    table = replace(table, verbose_only=measure.counts_correct_samples and not reasons)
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
    where = (
        f"on {first.data.name} at k = {first.k}, compared with the pipeline {first.data.pipeline}"
    )
    table = Table.of(f"{units.heading(measure)} {where}", columns, notes, text_columns=2)
    labels = list(first.rows)
    return replace(table, rows=sorted(table.rows, key=lambda cells: labels.index(cells[0])))


def _difference_columns(
    summary: pd.DataFrame, measure: Measure, write: Formatter, prefix: str = ""
) -> dict[str, Iterable[str]]:
    if measure.judged_on_subsamples:
        heading = "Difference across subsamples (95% interval)"
        values, lows, highs = (
            summary[f"{prefix}resampled_{part}"] for part in ("difference", "low", "high")
        )
        intervals = interval_cells(values, lows, highs, write)
    else:
        heading = "Bounds of difference" if measure.is_time else "95% interval of difference"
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
            f"Other load on the machine can double a method's total time and add "
            f"{1e3 * CLOCK_SLACK:g} ms, so only a larger difference counts as significant."
        )
    if not measure.judged_on_subsamples:
        note = (
            "Intervals and verdicts describe the variation across random seeds on this data set. "
            '"undecided" means not significant at the 5% level.'
        )
        return note + (f" The test needs {MIN_TRIALS} trials." if too_few_trials(group) else "")
    subsamples = max(row.subsample_count for row in rows_of(group))
    if subsamples < MIN_SUBSAMPLES:
        return "These results describe this data set only, across random seeds."
    return (
        f"Verdicts are based on the difference across {subsamples:,} random subsamples, each of "
        "half the samples. The other columns describe the full data set, across random seeds."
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
            f"Nothing was tested, because {comparison.baseline} has no {measure.title}. Name "
            "another method as the config's `baseline`."
        )
    elif measure.judged_on_subsamples:
        yield _why_too_few_subsamples([baseline, *untested])
    elif any(map(measure.is_comparable, untested)):
        yield f"A method is untested if its {measure.title} is unknown."


def _why_too_few_subsamples(rows: Sequence[Row]) -> str:
    fewest = min(row.subsample_count for row in rows)
    if not fewest:
        return f"A method is untested if it did not run on subsamples. Set {HOW_TO_RESAMPLE}."
    if fewest < MIN_SUBSAMPLES:
        return f"A verdict needs at least {MIN_SUBSAMPLES} subsamples. Set {HOW_TO_RESAMPLE}."
    return "A method is untested if its trials on the subsamples failed; see Failed trials."
