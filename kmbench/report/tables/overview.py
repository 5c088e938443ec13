"""The tables across data sets: averages, total iterations, ranks and failed trials."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest

from kmbench.core.result import Result, Row
from kmbench.core.trials import Trials
from kmbench.report import units
from kmbench.report.blocks import Table
from kmbench.report.formatting import formatter, p_value, rounded, whole
from kmbench.report.notes import NOT_COMPARED, definition, timing_caveats
from kmbench.stats.comparison import Comparison, by_measure, comparisons_of, rows_of
from kmbench.stats.measures import Measure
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
    title, write = _heading(measure), units.number(measure)
    table = _matrix(title, comparisons, lambda each, row: write(each.average(row)))
    if measure.counts_correct_samples:
        majority = [write(each.data.majority_accuracy) for each in comparisons]
        table = replace(table, rows=[*table.rows, ["(majority class)", *majority]])
    if not all(map(measure.is_comparable, rows_of(comparisons))):
        table = replace(table, notes=[*table.notes, NOT_COMPARED])
    if note := definition(comparisons, measure):
        table = replace(table, notes=[*table.notes, note])
    return table


def _heading(measure: Measure) -> str:
    return units.heading(measure, "average" if measure.unit == "%" else measure.average)


def total_iterations_table(comparisons: Sequence[Comparison]) -> Table:
    title = "Total iterations in a trial, discarded runs included"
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
    return headings, [f"After {pipeline}: {', '.join(moved[pipeline])}." for pipeline in moved]


def ranks_table(ranking: Ranking) -> Table:
    table, measure = ranking.table, ranking.measure
    heading, write = _heading(measure), units.number(measure)
    columns = {
        "Algorithm": table.index,
        "Mean rank": map(formatter("{:.2f}"), table["rank"]),
        heading: map(write, table["score"]) if measure.better == "higher" else [],
        **{name.title(): map(whole, table[name]) for name in ("wins", "ties", "losses")},
        "Holm p": map(p_value, table["p"]),
    }
    note = (
        f"By {measure.average} {measure.title}, for the algorithms with a result on all of "
        f"{', '.join(ranking.studies)}. Variants of one study are averaged and count once. "
        f"Wins, ties and losses are against {ranking.baseline}. A difference within the measure's "
        "margin is a tie."
    )
    ranked = Table.of(f"Ranks over {len(ranking.studies)} studies", columns, [note])
    return timing_caveats(ranking.comparisons, measure).mark_table(ranked)


def failures_table(results: Iterable[Result]) -> Table:
    lines = []
    for result in results:
        titles = {(each.data, each.k): each.title for each in comparisons_of([result])}
        lines += [
            (titles[row.data, row.k], row.title, where + message, f"{count:,}")
            for row in (*result.rows, *result.proofs)
            for where, trials in (("", row.trials), ("on draws, ", row.resamples))
            for message, count in _most_common_failures(trials).items()
        ]
    return Table("Failed trials", ["Data", "Algorithm", "Message", "Trials"], lines, text_columns=3)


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
