"""Grouping of a result's rows into comparisons: those of one data set, pipeline and k."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from kmbench.core.result import DatasetInfo, Result, Row
from kmbench.stats.measures import Measure, measure_for, measures_of
from kmbench.stats.reference import (
    DEFAULT_TOLERANCE,
    PROVED_GAP,
    Reference,
    gap_above,
    nominal_cluster_counts,
    reference_from_config,
    sse_of_all_samples,
)


@dataclass(eq=False)
class Comparison:
    """The rows that share a data set, a pipeline and k, and are therefore shown in one table."""

    title: str
    data: DatasetInfo
    k: int
    measure: Measure  # on which verdicts and ranks are based
    baseline: str  # the title of the row that the others are tested against
    # The lowest SSE that any row found on this data and pipeline, by number of clusters.
    lowest_sse_by_k: dict[int, float]
    tolerance: float | None = None  # from the config
    rows: dict[str, Row] = field(default_factory=dict)  # by title
    proof: Row | None = None  # its single trial holds the lower bound and a partition

    @property
    def labelled(self) -> bool:
        return self.data.classes is not None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.data.name, self.data.pipeline, self.k

    @cached_property
    def reference(self) -> Reference:
        """The SSE that gaps are measured from: the optimum if it is proved, else the config's
        `best_sse`, else the lowest found."""
        if self.is_proved:
            reference = Reference(self.lowest_found, "optimum")
        else:
            reference = self.best_sse or Reference(self.lowest_found, "lowest found")
        return replace(
            reference,
            success_tolerance=self._success_tolerance,
            lowest_sse_by_k=self.lowest_sse_by_k,
        )

    @property
    def is_proved(self) -> bool:
        return gap_above(self.lowest_found, self.lower_bound) < PROVED_GAP

    @property
    def best_sse(self) -> Reference | None:
        """The config's `best_sse`, if it has one."""
        given = float(np.fmin.reduce([row.known_sse for row in self.rows.values()]))
        return None if np.isnan(given) else reference_from_config(given)

    @property
    def lower_bound(self) -> float:
        return self.proof.mean("lower_bound") if self.proof else np.nan

    @property
    def lowest_found(self) -> float:
        """The lowest SSE of any trial or proof."""
        return self.lowest_sse_by_k.get(self.k, np.nan)

    @property
    def lowest_sse(self) -> float:
        """The lowest SSE known: the reference, unless a trial has beaten it."""
        return float(np.fmin(self.reference.sse, self.lowest_found))

    def value_at_lowest_sse(self, column: str) -> float:
        """Return a column's value in the trial or the proof that has the lowest SSE."""
        rows = [*self.rows.values(), *([self.proof] if self.proof else [])]
        gaps = np.concatenate([self.reference.trial_gaps(row) for row in rows])
        values = np.concatenate([row.values(column) for row in rows])
        return values[np.nan_to_num(gaps, nan=np.inf).argmin()] if values.size else np.nan

    @property
    def _success_tolerance(self) -> float | None:
        if self.tolerance is not None:
            return self.tolerance
        stored = any("centroid_index" in row.trials.columns for row in self.rows.values())
        return None if stored and len(self.data.class_sizes) == self.k else DEFAULT_TOLERANCE

    def values(self, row: Row, measure: Measure | None = None) -> np.ndarray:
        """Return a measure, by default the comparison's own, in a row's successful trials."""
        measure = measure or self.measure
        if measure.from_reference:
            return measure.from_reference(self.reference, row)
        return row.values(measure.name)

    def average(self, row: Row, measure: Measure | None = None) -> float:
        """Return a row's mean or median in a measure, or NaN if the row is not comparable."""
        measure = measure or self.measure
        return (
            measure.average_of(self.values(row, measure)) if measure.is_comparable(row) else np.nan
        )


def rows_of(comparisons: Iterable[Comparison]) -> list[Row]:
    return [row for each in comparisons for row in each.rows.values()]


def _update_lowest_sse(row: Row, lowest: dict[int, float]) -> None:
    clusters, sse = nominal_cluster_counts(row), sse_of_all_samples(row)
    for k in np.unique(clusters[~np.isnan(sse)]).astype(int).tolist():
        lowest[k] = min(np.nanmin(sse[clusters == k]), lowest.get(k, np.inf))


def comparisons_of(results: Sequence[Result]) -> list[Comparison]:
    """Group the rows of one or more results.

    Of a row that several results share, the one with the most trials is kept. Different data or
    methods with the same name are distinguished by appending their config's name."""
    rows = [(result, row) for result in results for row in result.rows]
    identities = {row.data: (row.data.name, row.data.pipeline, row.data.sha256) for _, row in rows}
    ks = _values_of_k(row for _, row in rows)
    lowest: dict[Hashable, dict[int, float]] = defaultdict(dict)
    comparisons: dict[Hashable, Comparison] = {}
    titles: dict[str, object] = {}
    labels: dict[str, object] = {}
    for result, row in rows:
        data, config_name = row.data, result.manifest["name"]
        key = identities[data], row.k
        if key not in comparisons:
            title = data.name + (f", {data.pipeline}" if data.pipeline != "none" else "")
            title += f", k = {row.k}" if len(ks[data.name]) > 1 else ""
            config, measures = result.manifest["config"], measures_of(result.manifest)
            comparisons[key] = Comparison(
                _unique(title, key, titles, config_name),
                data,
                row.k,
                measure_for(config.get("measure"), data.classes is not None, measures),
                _baseline(result),
                lowest[identities[data]],
                config.get("tolerance"),
            )
        _update_lowest_sse(row, lowest[identities[data]])
        label = _unique(row.title, (row.method.name, row.method.parameters), labels, config_name)
        kept = comparisons[key].rows
        if label not in kept or row.count > kept[label].count:
            kept[label] = row
    for proof in (proof for result in results for proof in result.proofs if proof.count):
        comparison = comparisons[identities[proof.data], proof.k]
        _update_lowest_sse(proof, comparison.lowest_sse_by_k)
        if not comparison.lower_bound >= proof.mean("lower_bound"):
            comparison.proof = proof
    return list(comparisons.values())


def _baseline(result: Result) -> str:
    label = result.manifest["config"].get("baseline")
    return next((row for row in result.rows if row.label == label), result.rows[0]).title


def by_measure(comparisons: Sequence[Comparison]) -> list[tuple[Measure, list[Comparison]]]:
    """Group the comparisons by their measure: unlabelled data may have a different one."""
    measures = dict.fromkeys(each.measure for each in comparisons)
    return [(x, [each for each in comparisons if each.measure == x]) for x in measures]


def _values_of_k(rows: Iterable[Row]) -> dict[str, set[int]]:
    ks: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        ks[row.data.name].add(row.k)
    return ks


def _unique(name: str, identity: object, taken: dict[str, object], suffix: str) -> str:
    """Return `name`, with the suffix appended while it is taken by another identity."""
    while taken.setdefault(name, identity) != identity:
        name = f"{name} ({suffix})"
    return name
