"""The tables across data sets: averages, total iterations, ranks and failed trials."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

import pandas as pd

from kmbench.core.result import Result, Row
from kmbench.core.trials import Trials
from kmbench.report import units
from kmbench.report.blocks import Table
from kmbench.report.findings import best_methods, timing_caveat
from kmbench.report.formatting import formatter, listed, p_value, rounded, whole
from kmbench.report.notes import NOT_COMPARED, definition, timing_caveats, with_exceptions
from kmbench.stats.comparison import Comparison, by_measure, comparisons_of, rows_of
from kmbench.stats.ranking import Ranking

MAX_MESSAGES = 3  # for each row; the CSV files hold all the messages
MAX_MESSAGE_LENGTH = 300
_BEFORE_A_SETTING = re.compile(r"(?=\[\w+=)|(?<=,)(?=\w+=)")  # in a generated data set's name


def average_tables(comparisons: Sequence[Comparison]) -> Iterator[Table]:
    """Yield a table of algorithms by data sets for each measure that is in use."""
    for measure, group in by_measure(comparisons):
        yield timing_caveats(group, measure).mark_table(_averages(group))


def _averages(comparisons: Sequence[Comparison]) -> Table:
    measure = comparisons[0].measure
    title, write = units.heading(measure, measure.average), units.number(measure)
    table = _matrix(title, comparisons, lambda each, row: write(each.average(row)))
    if measure.counts_correct_samples:
        majority = [write(each.data.majority_accuracy) for each in comparisons]
        table = replace(table, rows=[*table.rows, ["(majority class)", *majority]])
    if not all(map(measure.is_comparable, rows_of(comparisons))):
        table = replace(table, notes=[*table.notes, NOT_COMPARED])
    if note := definition(comparisons, measure):
        table = replace(table, notes=[*table.notes, note])
    return table


def total_iterations_table(comparisons: Sequence[Comparison]) -> Table:
    title = "Mean total iterations per trial, including intermediate runs"
    return _matrix(title, comparisons, lambda _, row: rounded(row.mean("total_iterations")))


def _matrix(
    title: str, comparisons: Sequence[Comparison], cell: Callable[[Comparison, Row], str]
) -> Table:
    rows = [
        [
            label,
            *(cell(each, each.rows[label]) if label in each.rows else "" for each in comparisons),
        ]
        for label in dict.fromkeys(label for each in comparisons for label in each.rows)
    ]
    headings, notes = _headings(comparisons)
    return Table(title, ["Algorithm", *headings], rows, notes)


def _headings(comparisons: Sequence[Comparison]) -> tuple[list[str], list[str]]:
    """Return the headings and notes. To save width, a data set's only pipeline is in a note."""
    uses = Counter(each.data.name for each in comparisons)
    headings, moved = [], defaultdict(list)
    for each in comparisons:
        name, pipeline = each.data.name, each.data.pipeline
        heading = each.title if uses[name] > 1 else name
        headings.append(_BEFORE_A_SETTING.sub(" ", heading))  # so that it can wrap
        if uses[name] == 1 and pipeline != "none":
            moved[pipeline].append(name)
    return headings, [f"Preprocessed with {steps}: {', '.join(moved[steps])}." for steps in moved]


def ranks_table(ranking: Ranking) -> Table:
    table, measure = ranking.table, ranking.measure
    heading, write = units.heading(measure, measure.average), units.number(measure)
    columns = {
        "Algorithm": table.index,
        "Mean rank": map(formatter("{:.2f}"), table["rank"]),
        heading: map(write, table["score"]) if measure.better == "higher" else [],
        **{name.title(): map(whole, table[name]) for name in ("wins", "ties", "losses")},
        "Adjusted p-value": map(p_value, table["p"]),
    }
    sentences = [
        f"Methods are ranked by {measure.average} {measure.title} on each data set, if they have a "
        "result on all of them. Wins, ties and losses count the data sets on which a method is "
        f"better than, equal to or worse than {ranking.baseline}; a negligible difference is a tie."
    ]
    if len(ranking.comparisons) > len(ranking.studies):
        sentences.append("Variants of one data set are averaged, and count once.")
    title = f"Ranks across {len(ranking.studies)} data sets"
    ranked = Table.of(title, columns, [" ".join(sentences)])
    return timing_caveats(ranking.comparisons, measure).mark_table(ranked)


def configs_table(summaries: Mapping[Result, pd.DataFrame]) -> Table:
    """Return a line for each config, with its best methods and its counts of verdicts."""
    lines, notes, baselines, measures = [], [], {}, {}
    for result, summary in summaries.items():
        name, comparisons = result.manifest["name"], comparisons_of([result])
        baselines[name], measures[name] = comparisons[0].baseline, comparisons[0].measure.title
        best = listed(best_methods(comparisons) or ["none"])
        datasets = len({each.data.name for each in comparisons})
        lines.append((name, best, whole(datasets), *_better_and_worse_counts(summary["verdict"])))
        if "pipeline_verdict" in summary:
            better, worse = _better_and_worse_counts(summary["pipeline_verdict"])
            if better != "untested":
                notes.append(
                    f"In the config {name}, another pipeline is significantly better than the "
                    f"first ({comparisons[0].data.pipeline}) in {better} comparisons, and "
                    f"significantly worse in {worse}."
                )
        notes += [f"{name}: {caveat}" for caveat in timing_caveat(comparisons)]
    if lines:
        key = (
            "The best method has the best mean, or the best mean rank across data sets; its lead "
            "need not be significant. The counts cover all the methods: each is compared with the "
            f"baseline method on each data set. The measure is {with_exceptions(measures)}. The "
            f"baseline is {with_exceptions(baselines)}."
        )
        notes.insert(0, key)
    counts = [f"Comparisons significantly {side} than baseline" for side in ("better", "worse")]
    headings = ["Config", "Best method", "Data sets", *counts]
    return Table("Results by config", headings, lines, notes, text_columns=2)


def _better_and_worse_counts(verdicts: pd.Series) -> list[str]:
    tested = verdicts.isin(["better", "worse", "equal", "undecided"]).sum()
    counts = [(verdicts == verdict).sum() for verdict in ("better", "worse")]
    return [f"{count:,} of {tested:,}" if tested else "untested" for count in counts]


def failures_table(results: Iterable[Result]) -> Table:
    lines = []
    for result in results:
        titles = {(each.data, each.k): each.title for each in comparisons_of([result])}
        lines += [
            (titles[row.data, row.k], row.title, where + message, f"{count:,}")
            for row in (*result.rows, *result.proofs)
            for where, trials in (("", row.trials), ("on subsamples, ", row.resamples))
            for message, count in _most_common_failures(trials).items()
        ]
    return Table(
        "Failed trials", ["Data set", "Algorithm", "Error", "Trials"], lines, text_columns=3
    )


def _most_common_failures(trials: Trials) -> dict[str, int]:
    # A trial in which only a measure failed has a message but no status.
    outcomes = zip_longest(trials.columns.get("status", ()), trials.columns.get("message", ()))
    counts = Counter(
        f"{status or 'error'}: {text[:MAX_MESSAGE_LENGTH]}" for status, text in outcomes if text
    )
    shown = dict(counts.most_common(MAX_MESSAGES))
    if rest := counts.total() - sum(shown.values()):
        shown["other messages: see the CSV files"] = rest
    return shown
