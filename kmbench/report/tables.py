"""The tables of one data set under one pipeline and k.

To add a column, add its heading and a function from a `Line` to its cell, below."""

from collections.abc import Callable, Mapping, Sequence
from math import isnan
from typing import Any

import numpy as np

from kmbench.report import units
from kmbench.report.blocks import (
    Table,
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

# A row's line of summary.csv, by column, with the `Row` itself under "row".
Line = Mapping[str, Any]
Columns = Mapping[str, Callable[[Line], str]]  # by heading; a column of empty cells is left out

_milliseconds = units.number(MEASURES["seconds"])


def _mean(name: str) -> Callable[[Line], str]:
    return lambda line: units.amount(MEASURES[name])(line[name])


def _trials(line: Line) -> str:
    attempted = f"/{line['trials'] + line['failed']:,}" if line["failed"] else ""
    return f"{line['trials']:,}{attempted}" + ("*" if line["deterministic"] else "")


ALGORITHM: Columns = {"Algorithm": lambda line: line["algorithm"]}
ROWS: Columns = {
    **ALGORITHM,
    "Trials": _trials,
    "k found": lambda line: rounded(line["k_found"]),
}
ACCURACY: Columns = {
    "Correct": _mean("correct"),
    "Average accuracy": _mean("accuracy"),
    "5-95%": lambda line: span(line["correct_p5"], line["correct_p95"], whole, "-"),
    "Best trial": lambda line: whole(line["best_correct"]),
    "Paper": lambda line: whole(line["paper_correct"]),
    "In range": lambda line: {True: "yes", False: "no"}.get(line["paper_within_range"], ""),
}
BEST_TRIAL: Columns = {
    "Best trial's SSE": lambda line: precise(line["best_sse"]),
    "Its silhouette": lambda line: decimals(line["best_silhouette"]),
}
CONVERGENCE: Columns = {
    **ALGORITHM,
    "Start": lambda line: line["row"].method.start or "",
    "Restarts": lambda line: whole(line.get("mean_restarts", np.nan)),
    "Iterations": _mean("iterations"),
    "Total iterations": _mean("total_iterations"),
    "Converged": _mean("converged"),
    "Time (ms)": lambda line: _milliseconds(line["seconds_median"]),
    "Lowest SSE": lambda line: percent(line["share_lowest_sse"]),
    "Trials needed": lambda line: whole(line["trials_needed"]),
}
SEARCH: Columns = {
    **ALGORITHM,
    "Initial SSE": _mean("initial_sse"),
    "Gap": _mean("gap"),
    "Centroid index": _mean("centroid_index"),
    "Success": _mean("success"),
}
COSTS: Columns = {
    **ALGORITHM,
    "Ran as": lambda line: line["ran_as"],
    "Time, quartiles (ms)": lambda x: span(x["seconds_q1"], x["seconds_q3"], _milliseconds, "-"),
    "Seeding (ms)": lambda line: _milliseconds(line["seeding_seconds_median"]),
    "Distances": _mean("distances"),
}


def table_of(
    title: str, columns: Columns, lines: Sequence[Line], notes: Sequence[str], text_columns: int = 1
) -> Table:
    """Build a table, less the columns that would say the obvious in every row."""
    obvious = {
        "k found": all(isnan(line["k_found"]) or line["k_found"] == line["k"] for line in lines),
        "Converged": not any(line["converged"] < 1 for line in lines),
    }
    cells = {name: map(cell, lines) for name, cell in columns.items() if not obvious.get(name)}
    return Table.of(title, cells, notes, text_columns)


def _notes_on_trials(lines: Sequence[Line]) -> str:
    once = "* Deterministic, so run once. " if any(line["deterministic"] for line in lines) else ""
    return once + ("Trials: successful/attempted. " if any(x["failed"] for x in lines) else "")


def accuracy(comparison: Comparison, lines: Sequence[Line]) -> Table:
    data = comparison.data
    key = (
        "5-95%: percentiles of the correct count. The best trial is chosen by the method's own "
        "objective, never by the labels."
    )
    if any(not isnan(line["paper_correct"]) for line in lines):
        key += " Paper: Kumar & Wasan's count, and whether it lies in our range."
    majority = f"{max(data.class_sizes):,} of {len(data.samples):,}"
    notes = [
        f"Majority-class baseline: {majority} ({percent(data.majority_accuracy)}).",
        _notes_on_trials(lines) + key,
    ]
    return table_of("Accuracy", {**ROWS, **ACCURACY}, lines, notes)


def quality(lines: Sequence[Line]) -> Table:
    note = _notes_on_trials(lines) + "The data has no labels, so there is no accuracy."
    return table_of("Quality", {**ROWS, "Mean SSE": _mean("sse"), **BEST_TRIAL}, lines, [note])


def convergence(comparison: Comparison, lines: Sequence[Line]) -> Table:
    note = (
        "Means per trial, but the median time; the total includes discarded runs. Lowest SSE: the "
        "share of trials that reach the lowest known with as many clusters, and the trials needed "
        "to reach it with 95% confidence."
    )
    has_starts = any(line["row"].method.start for line in lines)
    table = table_of("Convergence", CONVERGENCE, lines, [note], text_columns=1 + has_starts)
    return TimingCaveats([comparison]).marked(table)


def search(comparison: Comparison, lines: Sequence[Line]) -> Table:
    gap, success = (definition([comparison], MEASURES[name]) for name in ("gap", "success"))
    note = f"Means. {gap.removesuffix('.')}, {precise(comparison.reference.sse)}. {success}"
    known = not isnan(comparison.reference.sse)
    return table_of("Gap and success", SEARCH, lines, [note if known else ""])


def costs(lines: Sequence[Line]) -> Table:
    note = "The time and the mean distances include the seeding's. Its own time is a median."
    has_seeding = any(not isnan(line["seeding_seconds"]) for line in lines)
    return table_of("Costs", COSTS, lines, [note if has_seeding else ""], text_columns=2)


def other_scores(lines: Sequence[Line]) -> Table:
    """Return the means and intervals of the computed measures that have no table of their own."""

    def cell(measure: Measure) -> Callable[[Line], str]:
        name, write = measure.name, units.amount(measure)
        return lambda line: with_interval(
            line[name], line[f"{name}_low"], line[f"{name}_high"], write
        )

    computed = [each for each in MEASURES.values() if each.from_classes or each.from_labels]
    shown = [each for each in computed if each.name not in ("correct", "accuracy")]
    columns = {units.name(each): cell(each) for each in (*shown, SHARE_LOWEST_SSE)}
    note = "Means, with their 95% intervals over seeds on these samples."
    return table_of("Other scores", {**ALGORITHM, **columns, **BEST_TRIAL}, lines, [note])


def details(lines: Sequence[Line], names: Sequence[str]) -> Table:
    rows = []
    for line in lines:
        cells = {name: rounded(line[f"mean_{name}"]) for name in names}
        if text := "; ".join(f"{name} {cell}" for name, cell in cells.items() if cell):
            rows.append((line["algorithm"], text))
    return Table("What the methods count", ["Algorithm", "Means per trial"], rows, text_columns=2)


def notes(comparison: Comparison) -> Table:
    fits = {label: row.best_fit for label, row in comparison.rows.items()}
    rows = [(label, note) for label, fit in fits.items() if fit for note in fit.notes]
    return Table("Notes", ["Algorithm", "On its best trial"], rows, text_columns=2)


def budgets(comparison: Comparison) -> Table:
    powers = budget_range(comparison)
    seconds = 10 ** np.arange(np.ceil(powers[0]), np.ceil(powers[1]) + 1) if powers else np.empty(0)
    rows = [
        (label, *map(formatter("{:z.3%}"), excess))
        for label, row in comparison.rows.items()
        if not np.isnan(excess := excess_within(row, comparison.lowest_sse, seconds)).all()
    ]
    note = (
        "The expected best SSE, above the lowest known, when a method restarts until the time is "
        "spent. Empty where not one run fits."
    )
    headings = ["Algorithm", *(f"{_milliseconds(budget)} ms" for budget in seconds)]
    return TimingCaveats([comparison]).marked(Table("Equal budgets", headings, rows, [note]))
