"""The tables of verdicts: each row against the baseline, and each pipeline against the first."""

from collections.abc import Iterator, Sequence

import numpy as np

from kmbench.core.result import Row
from kmbench.report import units
from kmbench.report.blocks import Table, formatter, span, with_interval
from kmbench.report.notes import HOW_TO_RESAMPLE, MARK, NOT_COMPARED, too_few_trials, unlike_in
from kmbench.report.tables import ALGORITHM, Columns, Line, table_of
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import CLOCK_SLACK, MIN_SUBSAMPLES, MIN_TRIALS
from kmbench.stats.measures import Measure


def against_baseline(comparison: Comparison, lines: Sequence[Line]) -> Table:
    measure, name = comparison.measure, comparison.measure.name
    title, level, change = units.heading(measure), units.number(measure), units.number(measure, "+")
    baseline = comparison.average(comparison.rows[comparison.baseline])
    if measure.in_units and baseline > 0:
        title = f"{units.name(measure)} (% of the baseline's)"
        level, change = (formatter(f"{{:{sign}z,.2f}}", 100 / baseline) for sign in ("", "+"))
    mean = {"Mean, 95% interval": lambda x: span(x[f"{name}_low"], x[f"{name}_high"], level)}
    median = {"Median": lambda line: level(line[f"{name}_median"])}
    columns = {
        **ALGORITHM,
        **(median if measure.is_time else mean),
        **_difference_columns(measure, change),
    }
    notes = [_how_judged([comparison]), *_why_untested(comparison, lines)]
    table = table_of(f"{title} against {comparison.baseline}", columns, lines, notes)
    return unlike_in([comparison], measure).marked(table)


def against_first_pipeline(group: Sequence[Comparison], lines: Sequence[Line]) -> Table:
    """Return the table of each pipeline against the first, method by method."""
    first, measure = group[0], group[0].measure

    def mark(line: Line) -> str:
        unlike = line["trials"] and line["ran_as"] != first.rows[line["algorithm"]].ran_as
        return MARK if unlike and measure.is_time else ""

    columns = {
        **ALGORITHM,
        "Pipeline": lambda line: line["preprocess"] + mark(line),
        measure.average.title(): lambda line: units.number(measure)(first.average(line["row"])),
        **_difference_columns(measure, units.number(measure, "+"), "pipeline_"),
    }
    notes = [_how_judged(group)]
    if any(map(mark, lines)):
        notes.append(
            f"{MARK} Only one of the two pipelines ran on reduced coordinates, and the reduction "
            "is not timed."
        )
    by_method = sorted(lines, key=lambda line: list(first.rows).index(line["algorithm"]))
    where = f"on {first.data.name} at k = {first.k}, against the pipeline {first.data.pipeline}"
    return table_of(f"{units.heading(measure)} {where}", columns, by_method, notes, text_columns=2)


def _difference_columns(measure: Measure, write: units.Writer, prefix: str = "") -> Columns:
    def on_new_samples(line: Line) -> str:
        parts = (line[f"{prefix}resampled_{part}"] for part in ("difference", "low", "high"))
        difference, low, high = parts
        return with_interval(difference, low, high, write)

    def limits(line: Line) -> str:
        return span(line[f"{prefix}difference_low"], line[f"{prefix}difference_high"], write)

    evidence: Columns = {"Its limits" if measure.is_time else "Its 95% interval": limits}
    if measure.judged_on_subsamples:
        evidence = {"On new samples (95% interval)": on_new_samples}
    return {
        "Difference": lambda line: write(line[f"{prefix}difference"]),
        **evidence,
        "Verdict": lambda line: line[f"{prefix}verdict"],
    }


def _how_judged(group: Sequence[Comparison]) -> str:
    measure = group[0].measure
    if measure.is_time:
        return (
            f"A busy machine can double a row's total time and add {1e3 * CLOCK_SLACK:g} ms, so a "
            "verdict needs more than that."
        )
    if not measure.judged_on_subsamples:
        note = f"The {measure.title} is a property of these samples, so the verdict is over seeds."
        return note + (f" It needs {MIN_TRIALS} trials." if too_few_trials(group) else "")
    draws = max(row.subsample_count for each in group for row in each.rows.values())
    if draws < MIN_SUBSAMPLES:
        return "Intervals describe variation over seeds on these samples, not over new samples."
    return (
        f"The verdict is for new samples: it rests on {draws:,} draws of half the samples. "
        "A mean's interval is over seeds."
    )


def _why_untested(comparison: Comparison, lines: Sequence[Line]) -> Iterator[str]:
    measure, baseline = comparison.measure, comparison.rows[comparison.baseline]
    untested = [line["row"] for line in lines if line["verdict"] == "untested" and line["trials"]]
    if not untested:
        return
    if not all(map(measure.is_fair, [baseline, *untested])):
        yield NOT_COMPARED
    if np.isnan(comparison.average(baseline)):
        yield (
            f"Untested: {comparison.baseline} has no {measure.title} to compare with. Name "
            "another row as the config's `baseline`."
        )
    elif measure.judged_on_subsamples:
        yield _why_no_draws([baseline, *untested])
    elif any(map(measure.is_fair, untested)):
        yield f"Untested: the row's {measure.title} is unknown."


def _why_no_draws(rows: Sequence[Row]) -> str:
    fewest = min(row.subsample_count for row in rows)
    if not fewest:
        return f"Untested: the samples were not resampled. Set {HOW_TO_RESAMPLE}."
    if fewest < MIN_SUBSAMPLES:
        return f"Untested: a verdict needs {MIN_SUBSAMPLES} subsamples. Set {HOW_TO_RESAMPLE}."
    return "Untested: trials on the draws failed, as listed under Failed trials."
