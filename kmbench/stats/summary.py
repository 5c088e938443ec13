"""The table of summary.csv, with one line for each row. Means are over the successful trials."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from kmbench.core.result import KEYS, Result, Row
from kmbench.stats.budgets import trials_needed
from kmbench.stats.comparison import Comparison, comparisons_of
from kmbench.stats.intervals import Interval, mean_interval
from kmbench.stats.measures import SHARE_LOWEST_SSE, Measure, measures_of
from kmbench.stats.verdicts import (
    Difference,
    against_baseline,
    against_first_pipeline,
    by_pipeline,
    row_scores,
)


def details_of(result: Result) -> list[str]:
    """Return the names of the columns that only some of the methods report."""
    measures = measures_of(result.manifest)
    return [name for name in result.further_columns if name not in measures]


def summarise(result: Result) -> pd.DataFrame:
    """Return the table of summary.csv, in the order of `result.rows`."""
    comparisons = comparisons_of([result])
    lines = {row: _describe(row) for row in result.rows}
    for comparison in comparisons:
        _add_means(comparison, measures_of(result.manifest).values(), lines)
        for label, difference in against_baseline(comparison).items():
            lines[comparison.rows[label]] |= {
                "measure": comparison.measure.name,
                **_difference_columns(difference),
            }
    for group in by_pipeline(comparisons):
        if len(group) > 1:
            for row, difference in against_first_pipeline(group).items():
                lines[row] |= _difference_columns(difference, prefix="pipeline_")
    details = details_of(result)
    for row, line in lines.items():
        for name in details:
            line.setdefault(f"mean_{name}", row.mean(name))  # a user's measure may have that name
    return pd.DataFrame(lines.values())


def _describe(row: Row) -> dict[str, Any]:
    low, high = row.usual_range("correct")
    return dict(zip(KEYS, row.key, strict=True)) | {
        "method": row.method.name,
        "start": row.method.start,
        "deterministic": row.method.deterministic,
        "ran_as": row.ran_as,
        "samples": len(row.data.samples),
        "trials": row.count,
        "failed": len(row.trials) - row.count,
        "k_found": row.mean("k_found"),
        "correct_p5": low,
        "correct_p95": high,
        "majority_accuracy": row.data.majority_accuracy,
        **{f"best_{name}": row.best(name) for name in ("correct", "accuracy", "sse")},
        "best_silhouette": row.silhouette,
    }


def _add_means(
    comparison: Comparison, measures: Iterable[Measure], lines: dict[Row, dict[str, Any]]
) -> None:
    tables = [row_scores(comparison, each) for each in (*measures, SHARE_LOWEST_SSE)]
    optimum_accuracy = (
        comparison.value_at_lowest_sse("accuracy") if comparison.is_proved else np.nan
    )
    for label, row in comparison.rows.items():
        line = lines[row]
        for each in (table[label] for table in tables):
            name = each.measure.name
            if each.measure.is_time:
                line |= _time_columns(name, row)
            else:
                line |= _interval_columns(name, name, mean_interval(each.sample))
        line["trials_needed"] = trials_needed(line[SHARE_LOWEST_SSE.name])
        line["reference_sse"] = comparison.reference.sse
        line["reference"] = comparison.reference.origin
        line["lower_bound"] = comparison.lower_bound
        line["optimum_accuracy"] = optimum_accuracy


def _time_columns(name: str, row: Row) -> dict[str, Any]:
    low, median, high = row.quartiles(name)
    return {name: row.mean(name), f"{name}_q1": low, f"{name}_median": median, f"{name}_q3": high}


def _difference_columns(difference: Difference, prefix: str = "") -> dict[str, Any]:
    columns = {
        "verdict": difference.verdict,
        **_interval_columns("difference", "difference", difference.across_seeds),
        **_interval_columns("resampled_difference", "resampled", difference.resampled),
    }
    return {prefix + name: value for name, value in columns.items()}


def _interval_columns(name: str, stem: str, interval: Interval) -> dict[str, Any]:
    return {name: interval.value, f"{stem}_low": interval.low, f"{stem}_high": interval.high}
