"""The tables of one data set, pipeline and k, from "Accuracy" to "Equal budgets".

`summary` holds the lines of summary.csv for the comparison's rows, in their order. To add a column,
add its heading and its cells to a table's `columns`. A column of empty cells is omitted."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from kmbench.report import units
from kmbench.report.blocks import Table
from kmbench.report.formatting import (
    Formatter,
    decimals,
    formatter,
    percent,
    precise,
    rounded,
    span,
    whole,
    with_interval,
)
from kmbench.report.notes import TimingCaveats, definition
from kmbench.stats.budgets import budget_range, excess_within
from kmbench.stats.comparison import Comparison
from kmbench.stats.measures import MEASURES, SHARE_LOWEST_SSE, Measure

_milliseconds = units.number(MEASURES["seconds"])


def accuracy_table(comparison: Comparison, summary: pd.DataFrame) -> Table:
    data = comparison.data
    columns = {
        **_trial_columns(summary),
        "Correct": _means(summary, "correct"),
        "Average accuracy": _means(summary, "accuracy"),
        "5-95%": range_cells(summary["correct_p5"], summary["correct_p95"], whole, "-"),
        "Best trial": map(whole, summary["best_correct"]),
        "Paper": map(whole, summary["paper_correct"]),
        "In range": [{True: "yes", False: "no"}.get(x, "") for x in summary["paper_within_range"]],
    }
    key = (
        "5-95%: percentiles of the correct count. The best trial is chosen by the method's own "
        "objective, never by the labels."
    )
    if summary["paper_correct"].notna().any():
        key += " Paper: Kumar & Wasan's count, and whether it lies in our range."
    majority = f"{max(data.class_sizes):,} of {data.n_labelled:,}"
    notes = [
        f"Majority-class baseline: {majority} ({percent(data.majority_accuracy)}).",
        _note_on_trials(summary) + key,
    ]
    return Table.of("Accuracy", columns, notes)


def quality_table(summary: pd.DataFrame) -> Table:
    """Return the table that replaces "Accuracy" for unlabelled data."""
    columns = {
        **_trial_columns(summary),
        "Mean SSE": _means(summary, "sse"),
        **_best_trial_columns(summary),
    }
    note = _note_on_trials(summary) + "The data has no labels, so there is no accuracy."
    return Table.of("Quality", columns, [note])


def convergence_table(comparison: Comparison, summary: pd.DataFrame) -> Table:
    starts = [row.method.start or "" for row in comparison.rows.values()]
    columns = {
        "Algorithm": summary["algorithm"],
        "Start": starts,
        "Restarts": map(whole, summary.get("mean_restarts", [])),
        "Iterations": _means(summary, "iterations"),
        "Total iterations": _means(summary, "total_iterations"),
        "Converged": _means(summary, "converged") if (summary["converged"] < 1).any() else [],
        "Time (ms)": map(_milliseconds, summary["seconds_median"]),
        "Lowest SSE": map(percent, summary["share_lowest_sse"]),
        "Trials needed": map(whole, summary["trials_needed"]),
    }
    note = (
        "Means per trial, but the median time; the total includes discarded runs. Lowest SSE: the "
        "share of trials that reach the lowest known with as many clusters, and the trials needed "
        "to reach it with 95% confidence."
    )
    table = Table.of("Convergence", columns, [note], text_columns=1 + any(starts))
    return TimingCaveats([comparison]).mark_table(table)


def gap_and_success_table(comparison: Comparison, summary: pd.DataFrame) -> Table:
    columns = {
        "Algorithm": summary["algorithm"],
        "Initial SSE": _means(summary, "initial_sse"),
        "Gap": _means(summary, "gap"),
        "Centroid index": _means(summary, "centroid_index"),
        "Success": _means(summary, "success"),
    }
    gap, success = (definition([comparison], MEASURES[name]) for name in ("gap", "success"))
    note = f"Means. {gap.removesuffix('.')}, {precise(comparison.reference.sse)}. {success}"
    has_reference = not np.isnan(comparison.reference.sse)
    return Table.of("Gap and success", columns, [note] if has_reference else [])


def costs_table(summary: pd.DataFrame) -> Table:
    quartiles = summary["seconds_q1"], summary["seconds_q3"]
    columns = {
        "Algorithm": summary["algorithm"],
        "Ran as": summary["ran_as"],
        "Time, quartiles (ms)": range_cells(*quartiles, _milliseconds, "-"),
        "Seeding (ms)": map(_milliseconds, summary["seeding_seconds_median"]),
        "Distances": _means(summary, "distances"),
    }
    note = "The time and the mean distances include the seeding's. Its own time is a median."
    has_seeding = summary["seeding_seconds"].notna().any()
    return Table.of("Costs", columns, [note] if has_seeding else [], text_columns=2)


def other_scores_table(summary: pd.DataFrame, measures: Iterable[Measure]) -> Table:
    """Return the means and intervals of the computed measures that have no table of their own."""
    computed = [x for x in measures if x.from_classes or x.from_labels or x.user_defined]
    shown = [each for each in computed if not each.counts_correct_samples]
    columns: dict[str, Iterable[str]] = {"Algorithm": summary["algorithm"]}
    for measure in (*shown, SHARE_LOWEST_SSE):
        values, lows, highs = (summary[measure.name + part] for part in ("", "_low", "_high"))
        columns[units.name(measure)] = interval_cells(values, lows, highs, units.with_unit(measure))
    note = "Means, with their 95% intervals over seeds on these samples."
    return Table.of("Other scores", columns | _best_trial_columns(summary), [note])


def details_table(summary: pd.DataFrame, names: Sequence[str]) -> Table:
    """Return the means of the named columns, which only some of the methods report."""
    rows = []
    for label, *means in summary[["algorithm", *(f"mean_{name}" for name in names)]].to_numpy():
        cells = zip(names, map(rounded, means), strict=True)
        if text := "; ".join(f"{name} {cell}" for name, cell in cells if cell):
            rows.append((label, text))
    return Table("What the methods count", ["Algorithm", "Means per trial"], rows, text_columns=2)


def notes_table(comparison: Comparison) -> Table:
    fits = {label: row.best_fit for label, row in comparison.rows.items()}
    rows = [(label, note) for label, fit in fits.items() if fit for note in fit.notes]
    return Table("Notes", ["Algorithm", "On its best trial"], rows, text_columns=2)


def equal_budgets_table(comparison: Comparison) -> Table:
    powers = budget_range(comparison)
    seconds = 10 ** np.arange(np.ceil(powers[0]), np.ceil(powers[1]) + 1) if powers else np.empty(0)
    rows = [
        (label, *map(formatter("{:z.3%}"), excess))
        for label, row in comparison.rows.items()
        if not np.isnan(excess := excess_within(row, comparison.lowest_sse, seconds)).all()
    ]
    note = (
        "The expected best SSE, above the lowest known, when a method restarts until the time is "
        "spent and each trial takes its median time. A cell is empty if no trial fits."
    )
    headings = ["Algorithm", *(f"{_milliseconds(budget)} ms" for budget in seconds)]
    return TimingCaveats([comparison]).mark_table(Table("Equal budgets", headings, rows, [note]))


def range_cells(
    lows: pd.Series, highs: pd.Series, write: Formatter, between: str = " to "
) -> list[str]:
    return [span(low, high, write, between) for low, high in zip(lows, highs, strict=True)]


def interval_cells(
    values: pd.Series, lows: pd.Series, highs: pd.Series, write: Formatter
) -> list[str]:
    intervals = zip(values, lows, highs, strict=True)
    return [with_interval(value, low, high, write) for value, low, high in intervals]


def _means(summary: pd.DataFrame, measure: str) -> Iterable[str]:
    return map(units.with_unit(MEASURES[measure]), summary[measure])


def _trial_columns(summary: pd.DataFrame) -> dict[str, Iterable[str]]:
    """Return the label, the number of trials and, if it ever differs from k, the k found."""
    k_differs = (summary["k_found"].notna() & (summary["k_found"] != summary["k"])).any()
    return {
        "Algorithm": summary["algorithm"],
        "Trials": map(_trial_count, summary["trials"], summary["failed"], summary["deterministic"]),
        "k found": map(rounded, summary["k_found"]) if k_differs else [],
    }


def _trial_count(successful: int, failed: int, deterministic: bool) -> str:
    attempted = f"/{successful + failed:,}" if failed else ""
    return f"{successful:,}{attempted}" + ("*" if deterministic else "")


def _note_on_trials(summary: pd.DataFrame) -> str:
    once = "* Deterministic, so run once. " if summary["deterministic"].any() else ""
    return once + ("Trials: successful/attempted. " if summary["failed"].any() else "")


def _best_trial_columns(summary: pd.DataFrame) -> dict[str, Iterable[str]]:
    return {
        "Best trial's SSE": map(precise, summary["best_sse"]),
        "Its silhouette": map(decimals, summary["best_silhouette"]),
    }
