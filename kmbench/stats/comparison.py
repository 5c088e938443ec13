"""The rows that may be compared with each other, and the SSE that they are held to."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kmbench.core.result import DatasetInfo, Result, Row
from kmbench.stats.intervals import ROUNDING
from kmbench.stats.measures import Measure, measure_for
from kmbench.stats.reference import PROVED_GAP, Reference, gap_above, quoted

DEFAULT_TOLERANCE = 1e-3  # the gap up to which a trial succeeds, where no classes can tell


@dataclass(eq=False)
class Comparison:
    """The rows that share a data set, a pipeline and k: one table's worth."""

    title: str
    data: DatasetInfo
    k: int
    measure: Measure  # what verdicts and ranks go by
    baseline: str  # the label of the row that the others are tested against
    # The lowest SSE that any row found on this data and pipeline, by number of clusters.
    lowest_sse_by_k: dict[int, float]
    tolerance: float | None = None  # the config's
    rows: dict[str, Row] = field(default_factory=dict)  # by label
    proof: Row | None = None  # its one trial has the lower bound, and a partition of its own

    @property
    def labelled(self) -> bool:
        return self.data.classes is not None

    @cached_property
    def reference(self) -> Reference:
        """The SSE that gaps are measured from: the optimum if it is proved, else the config's
        `best_sse`, else the lowest found."""
        if self.is_proved:
            return Reference(self.lowest_found, "optimum")
        return self.best_sse or Reference(self.lowest_found, "lowest found")

    @property
    def is_proved(self) -> bool:
        return gap_above(self.lowest_found, self.lower_bound) < PROVED_GAP

    @property
    def best_sse(self) -> Reference | None:
        """The config's, if it gives one."""
        given = float(np.fmin.reduce([row.known_sse for row in self.rows.values()]))
        return None if np.isnan(given) else quoted(given)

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

    def at_lowest_found(self, column: str) -> float:
        """Return a column's value in the trial or the proof that has the lowest SSE."""
        rows = [*self.rows.values(), *([self.proof] if self.proof else [])]
        gaps = np.concatenate([self.gaps(row) for row in rows])
        values = np.concatenate([row.values(column) for row in rows])
        return values[np.nan_to_num(gaps, nan=np.inf).argmin()] if values.size else np.nan

    @property
    def success_tolerance(self) -> float | None:
        """The largest gap of a successful trial; None if success is a centroid index of 0."""
        if self.tolerance is not None:
            return self.tolerance
        stored = any("centroid_index" in row.trials.columns for row in self.rows.values())
        return None if stored and len(self.data.class_sizes) == self.k else DEFAULT_TOLERANCE

    def values(self, row: Row, measure: Measure | None = None) -> np.ndarray:
        """Return a measure, by default the comparison's own, in a row's successful trials."""
        measure = measure or self.measure
        if measure.from_comparison:
            return measure.from_comparison(self, row)
        return row.values(measure.name)

    def average(self, row: Row, measure: Measure | None = None) -> float:
        """Return a row's mean or median in a measure, or NaN if it does not compare."""
        measure = measure or self.measure
        return measure.average_of(self.values(row, measure)) if measure.is_fair(row) else np.nan

    def gaps(self, row: Row) -> np.ndarray:
        """Return each trial's gap; NaN if it has more than k clusters, or outliers."""
        at_k = np.where(row.values("k_found") <= row.k, _sse_of_all_samples(row), np.nan)
        return self.reference.gaps(at_k)

    def successes(self, row: Row) -> np.ndarray:
        """Return, for each trial, 1 if it succeeded and 0 if it did not."""
        if self.success_tolerance is None:
            index = row.values("centroid_index")
            return np.where(np.isnan(index), np.nan, index == 0)
        return 1.0 * (self.gaps(row) <= max(self.success_tolerance, self.reference.precision))

    def reached_lowest(self, row: Row) -> np.ndarray:
        """Return, for each trial, 1 if it reached the lowest SSE known with as many clusters, 0 if
        it did not, and NaN if it set samples aside."""
        limits = {k: sse * (1 + ROUNDING) for k, sse in self.lowest_sse_by_k.items()}
        reachable = self.reference.sse * (1 + self.reference.precision)
        limits[self.k] = min(reachable, limits.get(self.k, np.inf))
        counts, which = np.unique(_clusters_held_to(row), return_inverse=True)
        limit = np.array([limits.get(int(k), np.nan) for k in counts])[which]
        sse = _sse_of_all_samples(row)
        return np.where(np.isnan(sse), np.nan, sse <= limit)


def sse_at_k(row: Row) -> np.ndarray:
    """Return the SSE of the trials that put all the samples in at most k clusters."""
    sse = _sse_of_all_samples(row)
    return sse[(row.values("k_found") <= row.k) & ~np.isnan(sse)]


def _sse_of_all_samples(row: Row) -> np.ndarray:
    return np.where(row.values("outliers") > 0, np.nan, row.values("sse"))


def _clusters_held_to(row: Row) -> np.ndarray:
    """A trial that lost a cluster is held to the k that it was asked for."""
    found = row.values("k_found")
    return found if row.method.chooses_k else np.fmax(found, row.k)


def _enter_lowest_sse(row: Row, lowest: dict[int, float]) -> None:
    clusters, sse = _clusters_held_to(row), _sse_of_all_samples(row)
    for k in np.unique(clusters[~np.isnan(sse)]).astype(int).tolist():
        lowest[k] = min(np.nanmin(sse[clusters == k]), lowest.get(k, np.inf))


def comparisons_of(results: Sequence[Result]) -> list[Comparison]:
    """Group the rows of one or more results.

    Of a row that several results share, the one with the most trials is kept. Different data or
    methods that go by one name are told apart by their config's name."""
    rows = [(result, row) for result in results for row in result.rows]
    identities = {data: _identity(data) for data in {row.data for _, row in rows}}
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
            config = result.manifest["config"]
            comparisons[key] = Comparison(
                _unique(title, key, titles, config_name),
                data,
                row.k,
                measure_for(config.get("measure"), labelled=data.classes is not None),
                config.get("baseline") or result.rows[0].label,
                lowest[identities[data]],
                config.get("tolerance"),
            )
        _enter_lowest_sse(row, lowest[identities[data]])
        label = _unique(row.label, (row.method.name, row.method.parameters), labels, config_name)
        kept = comparisons[key].rows
        if label not in kept or row.count > kept[label].count:
            kept[label] = row
    for proof in (proof for result in results for proof in result.proofs if proof.count):
        comparison = comparisons[identities[proof.data], proof.k]
        _enter_lowest_sse(proof, comparison.lowest_sse_by_k)
        if not comparison.lower_bound >= proof.mean("lower_bound"):
            comparison.proof = proof
    return list(comparisons.values())


def by_measure(comparisons: Sequence[Comparison]) -> list[tuple[Measure, list[Comparison]]]:
    """Group the comparisons by their measure: data without labels may go by another."""
    measures = dict.fromkeys(each.measure for each in comparisons)
    return [(x, [each for each in comparisons if each.measure == x]) for x in measures]


def _values_of_k(rows: Iterable[Row]) -> dict[str, set[int]]:
    ks: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        ks[row.data.name].add(row.k)
    return ks


def _identity(data: DatasetInfo) -> Hashable:
    """Tell data apart by its names and by what is stored of it."""
    content = data.n_features, data.plot.values.tobytes(), tuple(data.classes or ())
    return data.name, data.pipeline, hash(content)


def _unique(name: str, meaning: object, taken: dict[str, object], suffix: str) -> str:
    """Return `name`, with suffixes until it stands for nothing but `meaning`."""
    while taken.setdefault(name, meaning) != meaning:
        name = f"{name} ({suffix})"
    return name
