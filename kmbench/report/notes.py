"""Notes and labels that tables and figures share: the definitions of gap and success, the caveat
on times from different implementations, and short labels for a sweep over seedings."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from kmbench.report.blocks import LazyFigure, Table
from kmbench.report.figures import style
from kmbench.report.formatting import listed
from kmbench.stats.comparison import Comparison, rows_of
from kmbench.stats.intervals import MIN_TRIALS
from kmbench.stats.measures import Measure

Value = TypeVar("Value")

MARK = "†"
_KEY = f"{MARK} Runs different code from the baseline."
HOW_TO_RESAMPLE = "`resamples: 40` in the config"
NOT_COMPARED = (
    "The SSE of a method is not compared if it finds more than k clusters or excludes outliers."
)
_SWEPT_START = re.compile(r"^(.*)\[init=(.*)\]$")
_REFERENCES = {
    "optimum": "the proved optimum",
    "best_sse": "the best known SSE",
    "lowest found": "the lowest SSE found in this run",
}


class TimingCaveats:
    """Marks the rows whose implementation differs from the baseline's, since their times reflect
    the implementation as well as the algorithm."""

    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        self._ran_as: dict[str, str] = {}
        self.note = ""
        for each in comparisons:
            timed = {label: row for label, row in each.rows.items() if row.count} or each.rows
            baseline = timed.get(each.baseline) or next(iter(timed.values()))
            different = {
                label: row.ran_as for label, row in timed.items() if row.ran_as != baseline.ran_as
            }
            if different:
                self._ran_as |= different
                kinds = "; ".join(
                    f"{listed(x)} ({kind})" for kind, x in _keys_by_value(self._ran_as)
                )
                self.note = (
                    f"{MARK} Runs different code from {baseline.title} ({baseline.ran_as}), so its "
                    f"time reflects the implementation as well as the algorithm: {kinds}."
                )

    def mark(self, label: str) -> str:
        return MARK if label in self._ran_as else ""

    def mark_keys(self, by_label: Mapping[str, Value]) -> dict[str, Value]:
        """Return the mapping with the mark appended to the affected labels."""
        return {label + self.mark(label): value for label, value in by_label.items()}

    def short_marked_labels(self, labels: Collection[str]) -> dict[str, str]:
        """Return `short_labels` with the mark appended to the affected ones."""
        return {label: short + self.mark(label) for label, short in short_labels(labels).items()}

    def with_key(self, figure: LazyFigure) -> LazyFigure:
        """Explain the mark in a figure's caption, and also in the figure, whose files lack that."""
        if not self.note:
            return figure
        return replace(figure, draw=lambda: style.with_footnote(figure.draw(), _KEY)).with_notes(
            self.note
        )

    def mark_table(self, table: Table) -> Table:
        """Add the marks and the note to a table whose first column holds the labels."""
        rows = [[label + self.mark(label), *cells] for label, *cells in table.rows]
        return replace(table, rows=rows, notes=[*table.notes, self.note]) if self.note else table


def timing_caveats(comparisons: Sequence[Comparison], measure: Measure) -> TimingCaveats:
    """Return the caveats on a comparison by this measure. There are none unless it is a time."""
    return TimingCaveats(comparisons if measure.is_time else [])


def too_few_trials(comparisons: Sequence[Comparison]) -> bool:
    """Return whether a randomised method has too few trials for a test across seeds."""
    rows = rows_of(comparisons)
    return any(0 < row.count < MIN_TRIALS and not row.method.deterministic for row in rows)


def definition(comparisons: Sequence[Comparison], measure: Measure) -> str:
    """Return the definition on these data sets of the gap, success or the centroid index.

    For any other measure, return an empty string."""
    if measure.name == "centroid_index":
        return "The centroid index is the number of misplaced cluster centres, so 0 is best."
    if not measure.from_reference:
        return ""

    def meaning(each: Comparison) -> str:
        reference = _REFERENCES[each.reference.origin]
        if not measure.is_binary:
            return f"the relative excess of the SSE over {reference}"
        if each.reference.success_tolerance is None:
            return "a centroid index of 0 (one cluster for each class)"
        return f"an SSE at most {100 * each.reference.success_tolerance:g}% above {reference}"

    subject = "Success is" if measure.is_binary else "The gap is"
    *rarer, (commonest, _) = sorted(
        _keys_by_value({each.title: meaning(each) for each in comparisons}), key=lambda x: len(x[1])
    )
    exceptions = [f"on {'; '.join(titles)} it is {text}" for text, titles in rarer]
    return f"{subject} {', but '.join([commonest, *exceptions])}."


def short_labels(labels: Collection[str]) -> dict[str, str]:
    """Return a heading for each row. That of `kmeans[init=forgy]` is `kmeans (forgy)`, or just
    `forgy` if the rows have a `common_method`."""
    form = r"\2" if common_method(labels) else r"\1 (\2)"
    short = {label: _SWEPT_START.sub(form, label) for label in labels}
    return short if len(set(short.values())) == len(short) else {label: label for label in short}


def common_method(labels: Iterable[str]) -> str | None:
    """Return the method that all the labels share, if they differ only in `init`."""
    methods = {found[1] if (found := _SWEPT_START.match(label)) else None for label in labels}
    return methods.pop() if len(methods) == 1 else None


def with_exceptions(values: dict[str, str]) -> str:
    """Return the most common value and the keys that differ, as in "a, except in x (b)"."""
    (commonest, _), *rarer = sorted(_keys_by_value(values), key=lambda each: -len(each[1]))
    exceptions = "; ".join(f"{listed(keys)} ({value})" for value, keys in rarer)
    return f"{commonest}, except in {exceptions}" if rarer else commonest


def _keys_by_value(mapping: dict[str, str]) -> list[tuple[str, list[str]]]:
    keys = defaultdict(list)
    for key, value in mapping.items():
        keys[value].append(key)
    return list(keys.items())
