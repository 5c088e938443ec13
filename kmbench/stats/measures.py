"""The measures: what a trial is judged by.

To add one, add a `Measure` to MEASURES. It becomes a column of trials.csv, a mean and an interval
in summary.csv, a column of the table "Other scores" and, if it has a `better`, a value of the
config key `measure`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

import numpy as np

from kmbench.core.result import Row, nan_mean, nan_median
from kmbench.errors import InputError, unknown
from kmbench.stats import scores
from kmbench.stats.scores import Contingency

if TYPE_CHECKING:
    from kmbench.core.problem import Problem
    from kmbench.stats.comparison import Comparison


def _twice_the_mean(row: Row, mean: float) -> tuple[float, float]:
    return mean, 2 * mean


def _zero_to_one(row: Row, mean: float) -> tuple[float, float]:
    return 0.0, 1.0


def _a_hundredth(row: Row, mean: float) -> float:
    return 0.01


@dataclass(frozen=True)
class Measure:
    name: str  # of its column
    title: str  # as it stands inside a sentence
    digits: str | None = ".3f"  # its format in tables; None for three significant digits
    unit: Literal["", "%", "ms"] = ""  # in which tables write it
    better: Literal["higher", "lower"] | None = None  # None: verdicts cannot go by it

    in_units: bool = False  # its size depends on the data set, so only ratios carry across them

    # How each trial's value is computed. With none of these, the method or the runner reports it.
    # One that is `from_classes` is tested on draws of the samples, any other over seeds.
    from_classes: Callable[[Contingency], np.ndarray] | None = None
    from_labels: Callable[["Problem", np.ndarray], np.ndarray] | None = None  # trials x samples
    from_both: Callable[["Problem", np.ndarray, np.ndarray], np.ndarray] | None = None
    # Never stored, since it depends on what the other rows found.
    from_comparison: Callable[["Comparison", Row], np.ndarray] | None = None

    # The least difference that counts, given a row and its mean.
    margin: Callable[[Row, float], float] = lambda row, mean: 0.01 * abs(mean)
    # How low and how high a trial that has not been seen might lie, given a row and its mean.
    extremes: Callable[[Row, float], tuple[float, float]] = _twice_the_mean
    # Whether a row's values may be set against those of other rows.
    is_fair: Callable[[Row], bool] = lambda row: True

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if MEASURES.get(self.name) is self:  # by name, since lambdas cannot be pickled
            return _named, (self.name,)
        return super().__reduce_ex__(protocol)

    @property
    def needs_classes(self) -> bool:
        return bool(self.from_classes or self.from_both)

    @property
    def judged_on_subsamples(self) -> bool:
        return self.from_classes is not None

    @property
    def follows_the_sse(self) -> bool:
        """Whether it means something else under another pipeline or k, as the SSE does."""
        return bool(self.from_labels or self.from_comparison)

    @property
    def is_time(self) -> bool:
        """Whether its error is the machine's, and not the seeds'."""
        return self.unit == "ms"

    @property
    def average(self) -> str:
        return "median" if self.is_time else "mean"

    def average_of(self, values: np.ndarray) -> float:
        return nan_median(values) if self.is_time else nan_mean(values)

    @property
    def direction(self) -> int:
        """1 if higher is better, and -1 if lower is."""
        return 1 if self.better == "higher" else -1


def _accuracy_extremes(row: Row, mean: float) -> tuple[float, float]:
    """The best matching gets at least one sample in so many clusters or classes right."""
    return 1 / max(row.k, len(row.data.class_sizes)), 1.0


def _correct_extremes(row: Row, mean: float) -> tuple[float, float]:
    samples = len(row.data.samples)
    return samples * _accuracy_extremes(row, mean / samples)[0], samples


def _sse_extremes(row: Row, mean: float) -> tuple[float, float]:
    """A failure wastes a centre. That loses its share of what the clusters explain, and is taken
    to at most double the SSE."""
    explained = max(row.data.total_sse - mean, 0)
    return mean, mean + min(mean, explained / row.k)


def _gap_extremes(row: Row, mean: float) -> tuple[float, float]:
    sse, worst = _sse_extremes(row, row.mean("sse"))
    return mean, (1 + mean) * worst / sse - 1 if sse else mean


def _clusters_all_samples_in_k(row: Row) -> bool:
    """More clusters, or samples set aside as outliers, lower the SSE at no merit."""
    return not ((row.values("k_found") > row.k) | (row.values("outliers") > 0)).any()


MEASURES = {
    measure.name: measure
    for measure in (
        Measure(
            "correct",
            "samples correct",
            ",.1f",
            from_classes=lambda table: table.correct,
            extremes=_correct_extremes,
        ),
        Measure(
            "accuracy",
            "accuracy",
            ".1f",
            "%",
            better="higher",
            from_classes=lambda table: table.correct / table.n,
            margin=lambda row, mean: 1 / len(row.data.samples),
            extremes=_accuracy_extremes,
        ),
        Measure(
            "ari",
            "ARI",
            better="higher",
            from_classes=scores.adjusted_rand,
            margin=_a_hundredth,
            extremes=_zero_to_one,
        ),
        Measure(
            "nmi",
            "NMI",
            better="higher",
            from_classes=scores.normalised_mutual_information,
            margin=_a_hundredth,
            extremes=_zero_to_one,
        ),
        Measure("purity", "purity", ".1f", "%", from_classes=scores.purity, extremes=_zero_to_one),
        Measure(
            "sse",
            "SSE",
            ".6g",
            better="lower",
            in_units=True,
            from_labels=lambda problem, labels: problem.sse(labels),
            margin=lambda row, mean: 1e-4 * mean,
            extremes=_sse_extremes,
            is_fair=_clusters_all_samples_in_k,
        ),
        Measure(
            "gap",
            "gap",
            ".2f",
            "%",
            better="lower",
            from_comparison=lambda comparison, row: comparison.gaps(row),
            margin=lambda row, mean: 1e-4,
            extremes=_gap_extremes,
            is_fair=_clusters_all_samples_in_k,
        ),
        Measure(
            "centroid_index",
            "centroid index",
            ".2f",
            better="lower",
            from_both=scores.centroid_index,
            margin=_a_hundredth,
            extremes=lambda row, mean: (mean, max(2 * mean, mean + 1)),
        ),
        Measure(
            "success",
            "success rate",
            ".1f",
            "%",
            better="higher",
            from_comparison=lambda comparison, row: comparison.successes(row),
            margin=_a_hundredth,
            extremes=_zero_to_one,
        ),
        Measure("initial_sse", "initial SSE", ".6g"),
        Measure("iterations", "iterations", ",.2f"),
        Measure("total_iterations", "total iteration count", ",.1f", better="lower", in_units=True),
        Measure("distances", "distance count", ",.0f", better="lower", in_units=True),
        Measure("converged", "share converged", ".1f", "%", extremes=_zero_to_one),
        Measure("seconds", "time", None, "ms", better="lower", in_units=True),
        Measure("seeding_seconds", "time of seeding", None, "ms"),
    )
}
# Not among MEASURES, since `success` with a tolerance of 0 says nearly the same.
SHARE_LOWEST_SSE = replace(
    MEASURES["success"],
    name="share_lowest_sse",
    title="share at the lowest SSE",
    from_comparison=lambda comparison, row: comparison.reached_lowest(row),
)


def _named(name: str) -> Measure:
    return MEASURES[name]


def find_measure(name: object) -> Measure:
    """Return the measure that verdicts are to go by."""
    choices = {key: measure for key, measure in MEASURES.items() if measure.better}
    if (measure := choices.get(str(name).lower())) is None:
        raise InputError(unknown("measure", name, choices), key="measure")
    return measure


def require_measurable(name: str | None, any_labelled: bool) -> None:
    if name and MEASURES[name].needs_classes and not any_labelled:
        raise InputError(f"measure: {name} needs labels, and the data has none", key="measure")


def measure_for(name: str | None, labelled: bool) -> Measure:
    """Return the measure of one data set: the one named if it can be had, else the default."""
    measure = MEASURES[name or "accuracy"]
    return MEASURES["sse"] if measure.needs_classes and not labelled else measure


def score(labels: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Return each measure of agreement with the classes, for each row of `labels`."""
    table_size = (int(labels.max()) + 2) * (int(classes.max()) + 1)
    step = max(1, scores.CELLS_AT_ONCE // table_size)
    classes = np.broadcast_to(classes, labels.shape)
    formulas = {name: each.from_classes for name, each in MEASURES.items() if each.from_classes}
    parts: dict[str, list[np.ndarray]] = {name: [] for name in formulas}
    for start in range(0, len(labels), step):
        table = Contingency(labels[start : start + step], classes[start : start + step])
        for name, formula in formulas.items():
            parts[name].append(formula(table))
    return {name: np.concatenate(values) for name, values in parts.items()}
