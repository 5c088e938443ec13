"""The tables of one data set, pipeline and k, from "Accuracy" to "Equal budgets".

`summary` holds the lines of summary.csv for the comparison's rows, in their order. To add a column,
add its heading and its cells to a table's `columns`. A column of empty cells is omitted."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from kmbench.errors import counted
from kmbench.report import units
from kmbench.report.blocks import Table
from kmbench.report.formatting import (
    Formatter,
    decimals,
    formatter,
    listed,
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
    """Return the table of correctly clustered samples, with the verdicts if they concern it."""
    data = comparison.data
    has_verdicts = comparison.measure.counts_correct_samples and len(summary) > 1
    columns = {
        **_trial_columns(summary),
        "Mean accuracy": _means(summary, "accuracy"),
        "Mean correct": _means(summary, "correct"),
        "5-95% range": range_cells(summary["correct_p5"], summary["correct_p95"], whole, "-"),
        "Selected trial": map(whole, summary["best_correct"]),
        "Paper": map(whole, summary["paper_correct"]),
        "Verdict": summary["verdict"] if has_verdicts else [],
    }
    sentences = [
        _note_on_trials(summary),
        f"The counts are correctly clustered samples out of {data.n_labelled:,}.",
        "The selected trial has the best objective, usually the lowest SSE.",
    ]
    if (summary["k_found"] > len(data.class_sizes)).any():
        sentences.append("Samples in surplus clusters count as errors.")
    if not comparison.measure.counts_correct_samples:  # otherwise the finding gives it
        sentences.append(f"The majority-class baseline is {percent(data.majority_accuracy)}.")
    if summary["paper_correct"].notna().any():
        sentences.append("The paper is Kumar & Wasan's.")
    if has_verdicts and set(summary["verdict"]) - {"baseline", "untested"}:
        sentences.append(
            f"Verdicts compare each method with {comparison.baseline} on the random halves, "
            "so they need not follow the means."
        )
    return Table.of("Accuracy", columns, [" ".join(sentences)])


def quality_table(summary: pd.DataFrame) -> Table:
    """Return the table that replaces "Accuracy" for unlabelled data."""
    columns = {
        **_trial_columns(summary),
        "Mean SSE": _means(summary, "sse"),
        **_best_trial_columns(summary),
    }
    note = f"{_note_on_trials(summary)} The data has no labels, so accuracy cannot be computed."
    return Table.of("Quality", columns, [note])


def convergence_table(comparison: Comparison, summary: pd.DataFrame) -> Table:
    starts = [row.method.start or "" for row in comparison.rows.values()]
    columns = {
        "Algorithm": summary["algorithm"],
        "Seeding": starts,
        "Restarts": map(whole, summary.get("mean_restarts", [])),
        "Iterations": _means(summary, "iterations"),
        "Total iterations": _means(summary, "total_iterations"),
        "Converged": _means(summary, "converged") if (summary["converged"] < 1).any() else [],
        "Median time (ms)": map(_milliseconds, summary["seconds_median"]),
        "Reached best SSE": map(percent, summary["share_lowest_sse"]),
        "Trials needed": map(whole, summary["trials_needed"]),
    }
    key = (
        'Iterations are means per trial; the total includes intermediate runs. "Best SSE" is the '
        'lowest known sum of squared errors for that number of clusters, and "Trials needed" is '
        "the number of trials to reach it with 95% probability."
    )
    fits = {label: row.best_fit for label, row in comparison.rows.items() if row.best_fit}
    warnings = [
        f"Note on the best trial of {label}: {note}"
        for label, fit in fits.items()
        for note in fit.notes
    ]
    table = Table.of("Convergence", columns, [key, *warnings], text_columns=1 + any(starts))
    return TimingCaveats([comparison]).mark_table(table)


def gap_and_success_table(comparison: Comparison, summary: pd.DataFrame) -> Table:
    columns = {
        "Algorithm": summary["algorithm"],
        "Mean initial SSE": _means(summary, "initial_sse"),
        "Mean gap": _means(summary, "gap"),
        "Mean centroid index": _means(summary, "centroid_index"),
        "Success rate": _means(summary, "success"),
    }
    gap, success = (definition([comparison], MEASURES[name]) for name in ("gap", "success"))
    note = f"{gap.removesuffix('.')}, {precise(comparison.reference.sse)}. {success}"
    has_reference = not np.isnan(comparison.reference.sse)
    return Table.of("Gap and success", columns, [note] if has_reference else [])


def costs_table(summary: pd.DataFrame) -> Table:
    quartiles = summary["seconds_q1"], summary["seconds_q3"]
    columns = {
        "Algorithm": summary["algorithm"],
        "Implementation": summary["ran_as"],
        "Time quartiles (ms)": range_cells(*quartiles, _milliseconds, "-"),
        "Median seeding time (ms)": map(_milliseconds, summary["seeding_seconds_median"]),
        "Mean distance computations": _means(summary, "distances"),
    }
    note = "The time and the distance computations include those of the seeding."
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
    note = "The scores are means, with 95% confidence intervals across random seeds."
    return Table.of("Other scores", columns | _best_trial_columns(summary), [note])


def details_table(summary: pd.DataFrame, names: Sequence[str]) -> Table:
    """Return the means of the named columns, which only some of the methods report."""
    rows = []
    for label, *means in summary[["algorithm", *(f"mean_{name}" for name in names)]].to_numpy():
        cells = zip(names, map(rounded, means), strict=True)
        if text := "; ".join(f"{name} {cell}" for name, cell in cells if cell):
            rows.append((label, text))
    return Table("Method-specific values", ["Algorithm", "Mean per trial"], rows, text_columns=2)


def equal_budgets_table(comparison: Comparison) -> Table:
    powers = budget_range(comparison)
    seconds = 10 ** np.arange(np.ceil(powers[0]), np.ceil(powers[1]) + 1) if powers else np.empty(0)
    rows = [
        (label, *map(formatter("{:z.3%}"), excess))
        for label, row in comparison.rows.items()
        if not np.isnan(excess := excess_within(row, comparison.lowest_sse, seconds)).all()
    ]
    note = (
        "Each cell is the expected excess of a method's best SSE over the lowest known SSE, if the "
        "method is restarted until the time budget is spent and each trial takes its median time. "
        "A cell is empty if one trial exceeds the budget."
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
    """Return the label and, where they vary, the numbers of trials and of clusters."""
    k_differs = (summary["k_found"].notna() & (summary["k_found"] != summary["k"])).any()
    trials = map(_trial_count, summary["trials"], summary["failed"])
    return {
        "Algorithm": summary["algorithm"],
        "Trials": [] if _common_trial_count(summary) else trials,
        "Clusters found": map(rounded, summary["k_found"]) if k_differs else [],
    }


def _trial_count(successful: int, failed: int) -> str:
    return f"{successful:,}" + (f"/{successful + failed:,}" if failed else "")


def _common_trial_count(summary: pd.DataFrame) -> int:
    """Return the number of trials of every randomised method, or 0 if it varies or any failed."""
    counts = set(summary["trials"][~summary["deterministic"]])
    return counts.pop() if len(counts) == 1 and not summary["failed"].any() else 0


def _note_on_trials(summary: pd.DataFrame) -> str:
    once = list(summary["algorithm"][summary["deterministic"]])
    if count := _common_trial_count(summary):
        exception = f", except the deterministic {listed(once)}" if once else ""
        return f"Each method ran with {counted(count, 'random seed')} (trials){exception}."
    if summary["failed"].any():
        return "Trials are shown as successful/attempted where some failed."
    return (
        "A trial is a run with one random seed." + bool(once) * " Deterministic methods run once."
    )


def _best_trial_columns(summary: pd.DataFrame) -> dict[str, Iterable[str]]:
    return {
        "Best trial's SSE": map(precise, summary["best_sse"]),
        "Best trial's silhouette": map(decimals, summary["best_silhouette"]),
    }
