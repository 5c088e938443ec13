"""What a table or figure must say beside its numbers: how they are defined, and which times are
not of a kind."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from kmbench.report.blocks import Table, listed
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import MIN_TRIALS
from kmbench.stats.measures import Measure

Value = TypeVar("Value")

MARK = "†"
HOW_TO_RESAMPLE = "`resamples: 40` in the config"
NOT_COMPARED = "The SSE of a row with more than k clusters, or with outliers, is not compared."
_SWEPT_START = re.compile(r"^(.*)\[init=(.*)\]$")
_REFERENCES = {
    "optimum": "the proved optimum",
    "best_sse": "the best known SSE",
    "lowest found": "the lowest SSE found here",
}


class TimingCaveats:
    """The rows that did not run as the baseline did, so that their times say more than which
    algorithm is quicker."""

    def __init__(self, comparisons: Sequence[Comparison]) -> None:
        self._ran_as: dict[str, str] = {}
        self.note = ""
        for each in comparisons:
            timed = {label: row for label, row in each.rows.items() if row.count} or each.rows
            standard = timed.get(each.baseline) or next(iter(timed.values()))
            unlike = {
                label: row.ran_as for label, row in timed.items() if row.ran_as != standard.ran_as
            }
            if unlike:
                self._ran_as |= unlike
                kinds = "; ".join(f"{listed(x)} ({kind})" for kind, x in _by_value(self._ran_as))
                self.note = (
                    f"{MARK} Not run like {standard.label} ({standard.ran_as}), so that times "
                    f"compare implementations too: {kinds}."
                )

    def mark(self, label: str) -> str:
        return MARK if label in self._ran_as else ""

    def keyed(self, by_label: Mapping[str, Value]) -> dict[str, Value]:
        """Return the mapping with the marks on its keys."""
        return {label + self.mark(label): value for label, value in by_label.items()}

    def marked(self, table: Table) -> Table:
        """Return a table that has an algorithm in each row, with the marks and the note."""
        rows = [[label + self.mark(label), *cells] for label, *cells in table.rows]
        return replace(table, rows=rows, notes=[*table.notes, self.note]) if self.note else table


def unlike_in(comparisons: Sequence[Comparison], measure: Measure) -> TimingCaveats:
    """Return the rows to mark where they are compared in a measure: none, unless it is time."""
    return TimingCaveats(comparisons if measure.is_time else [])


def too_few_trials(comparisons: Sequence[Comparison]) -> bool:
    """Return whether a random method has too few trials for a test over seeds."""
    rows = (row for each in comparisons for row in each.rows.values())
    return any(0 < row.count < MIN_TRIALS and not row.method.deterministic for row in rows)


def definition(comparisons: Sequence[Comparison], measure: Measure) -> str:
    """Return what the gap or success means on these data sets; nothing for another measure."""

    def meaning(each: Comparison) -> str:
        reference = _REFERENCES[each.reference.origin]
        if measure.name == "gap":
            return f"to {reference}"
        if each.success_tolerance is None:
            return "a centroid index of 0"
        return f"an SSE at most {100 * each.success_tolerance:g}% above {reference}"

    subject = {"gap": "The gap is", "success": "Success is"}.get(measure.name)
    if not subject:
        return ""
    *rarer, (commonest, _) = sorted(
        _by_value({each.title: meaning(each) for each in comparisons}), key=lambda x: len(x[1])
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
    """Return the method whose starts these labels sweep, if they are nothing else."""
    methods = {found[1] if (found := _SWEPT_START.match(label)) else None for label in labels}
    return methods.pop() if len(methods) == 1 else None


def _by_value(mapping: dict[str, str]) -> list[tuple[str, list[str]]]:
    keys = defaultdict(list)
    for key, value in mapping.items():
        keys[value].append(key)
    return list(keys.items())
