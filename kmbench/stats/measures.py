"""The measures by which trials are scored and compared.

To add one, add a `Measure` to MEASURES. It becomes a column of trials.csv, a mean and an interval
in summary.csv, a column of the table "Other scores" and, if it has a `better`, a value of the
config key `measure`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

import numpy as np

from kmbench.core.result import FULL_COLUMNS, KEYS, Row, nan_mean, nan_median
from kmbench.errors import InputError, unknown
from kmbench.stats import scores
from kmbench.stats.reference import Reference
from kmbench.stats.scores import Contingency

if TYPE_CHECKING:
    from kmbench.core.problem import Problem


def _twice_the_mean(row: Row, mean: float) -> tuple[float, float]:
    return mean, 2 * mean


def _zero_to_one(row: Row, mean: float) -> tuple[float, float]:
    return 0.0, 1.0


def _fixed_margin(row: Row, mean: float) -> float:
    return 0.01


@dataclass(frozen=True)
class Measure:
    """A number for each trial: how it is computed, formatted and compared."""

    name: str  # the name of its column
    title: str  # as it is written inside a sentence
    digits: str | None = ".3f"  # its format in tables; None for three significant digits
    unit: Literal["", "%", "ms"] = ""  # the unit in which tables show it
    better: Literal["higher", "lower"] | None = None  # None if verdicts cannot be based on it

    # Whether its magnitude depends on the data set, so that only ratios compare across data sets.
    scale_dependent: bool = False
    significant_digits: int = 3  # of a scale-dependent or a user's measure, in the main table
    is_binary: bool = False  # whether each trial scores 0 or 1, so that the mean is a rate
    # Whether it is the number or the proportion of correctly clustered samples. Such a measure is
    # shown beside the majority-class baseline and the published counts.
    counts_correct_samples: bool = False

    # How each trial's value is computed. With none of these, the method or the runner reports it.
    # A measure `from_classes` is tested across subsamples, and any other across random seeds.
    from_classes: Callable[[Contingency], np.ndarray] | None = None
    from_labels: Callable[["Problem", np.ndarray], np.ndarray] | None = None  # trials x samples
    from_both: Callable[["Problem", np.ndarray, np.ndarray], np.ndarray] | None = None
    # These values are never stored, since the reference depends on the other rows.
    from_reference: Callable[[Reference, Row], np.ndarray] | None = None
    # For a user's measure, how its differences are tested. None for a built-in measure.
    user_defined: Literal["seeds", "subsamples"] | None = None

    # The smallest difference of practical importance, given a row and its mean.
    margin: Callable[[Row, float], float] = lambda row, mean: 0.01 * abs(mean)
    # Plausible lower and upper limits of an unobserved trial, given a row and its mean. None
    # stands for the range of all the trials of the compared rows.
    extremes: Callable[[Row, float], tuple[float, float]] | None = _twice_the_mean
    # Whether a row's values may be compared with those of other rows.
    is_comparable: Callable[[Row], bool] = lambda row: True

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if MEASURES.get(self.name) is self:  # by name, since lambdas cannot be pickled
            return _named, (self.name,)
        return super().__reduce_ex__(protocol)

    @property
    def needs_classes(self) -> bool:
        return bool(self.from_classes or self.from_both)

    @property
    def judged_on_subsamples(self) -> bool:
        return self.from_classes is not None or self.user_defined == "subsamples"

    @property
    def depends_on_pipeline(self) -> bool:
        """Whether its values are not comparable across pipelines, as with the SSE."""
        return bool(self.from_labels or self.from_reference or self.user_defined == "seeds")

    @property
    def is_time(self) -> bool:
        """Whether this is a wall-clock time."""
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
    """The best matching has an accuracy of at least 1 / max(clusters, classes)."""
    return 1 / max(row.k, len(row.data.class_sizes)), 1.0


def _correct_extremes(row: Row, mean: float) -> tuple[float, float]:
    samples = row.data.n_labelled or len(row.data.samples)
    return samples * _accuracy_extremes(row, mean / samples)[0], samples


def _sse_extremes(row: Row, mean: float) -> tuple[float, float]:
    """A poor local optimum wastes a centre. That loses 1 / k of the between-cluster sum of
    squares, and is assumed to at most double the SSE."""
    between_ss = max(row.data.total_sse - mean, 0)
    return mean, mean + min(mean, between_ss / row.k)


def _gap_extremes(row: Row, mean: float) -> tuple[float, float]:
    sse, worst = _sse_extremes(row, row.mean("sse"))
    return mean, (1 + mean) * worst / sse - 1 if sse else mean


def _clusters_all_samples_in_k(row: Row) -> bool:
    """Extra clusters and excluded outliers lower the SSE without a better optimisation."""
    return not ((row.values("k_found") > row.k) | (row.values("outliers") > 0)).any()


MEASURES = {
    measure.name: measure
    for measure in (
        Measure(
            "correct",
            "correct samples",
            ",.1f",
            from_classes=lambda table: table.correct,
            counts_correct_samples=True,
            extremes=_correct_extremes,
        ),
        Measure(
            "accuracy",
            "accuracy",
            ".1f",
            "%",
            better="higher",
            from_classes=lambda table: table.correct / table.n,
            counts_correct_samples=True,
            margin=lambda row, mean: 1 / max(row.data.n_labelled, 1),
            extremes=_accuracy_extremes,
        ),
        Measure(
            "ari",
            "ARI",
            better="higher",
            from_classes=scores.adjusted_rand,
            margin=_fixed_margin,
            extremes=_zero_to_one,
        ),
        Measure(
            "nmi",
            "NMI",
            better="higher",
            from_classes=scores.normalised_mutual_information,
            margin=_fixed_margin,
            extremes=_zero_to_one,
        ),
        Measure("purity", "purity", ".1f", "%", from_classes=scores.purity, extremes=_zero_to_one),
        Measure(
            "sse",
            "SSE",
            ".6g",
            better="lower",
            scale_dependent=True,
            significant_digits=4,
            from_labels=lambda problem, labels: problem.sse(labels),
            margin=lambda row, mean: 1e-4 * mean,
            extremes=_sse_extremes,
            is_comparable=_clusters_all_samples_in_k,
        ),
        Measure(
            "gap",
            "gap",
            ".2f",
            "%",
            better="lower",
            from_reference=Reference.trial_gaps,
            margin=lambda row, mean: 1e-4,
            extremes=_gap_extremes,
            is_comparable=_clusters_all_samples_in_k,
        ),
        Measure(
            "centroid_index",
            "centroid index",
            ".2f",
            better="lower",
            from_both=scores.centroid_index,
            margin=_fixed_margin,
            extremes=lambda row, mean: (mean, max(2 * mean, mean + 1)),
        ),
        Measure(
            "success",
            "success rate",
            ".1f",
            "%",
            better="higher",
            is_binary=True,
            from_reference=Reference.successes,
            margin=_fixed_margin,
            extremes=_zero_to_one,
        ),
        Measure("initial_sse", "initial SSE", ".6g"),
        Measure("iterations", "iterations", ",.2f"),
        Measure(
            "total_iterations",
            "total iteration count",
            ",.1f",
            better="lower",
            scale_dependent=True,
        ),
        Measure("distances", "distance count", ",.0f", better="lower", scale_dependent=True),
        Measure("converged", "proportion converged", ".1f", "%", extremes=_zero_to_one),
        Measure("seconds", "time", None, "ms", better="lower", scale_dependent=True),
        Measure("seeding_seconds", "seeding time", None, "ms"),
    )
}
# Not among MEASURES, since `success` with a tolerance of 0 is nearly the same.
SHARE_LOWEST_SSE = replace(
    MEASURES["success"],
    name="share_lowest_sse",
    title="rate of reaching the best SSE",
    from_reference=Reference.reached_lowest,
)


# A user's measure becomes a column of the CSV files, so it cannot have one of these names.
_OTHER_COLUMNS = (
    *(*KEYS, *FULL_COLUMNS, "resample", "outliers", "restarts", SHARE_LOWEST_SSE.name, "config"),
    *("method", "start", "deterministic", "ran_as", "samples", "trials", "failed", "measure"),
    *("majority_accuracy", "trials_needed", "lower_bound", "optimum_accuracy", "verdict"),
    *("best_correct", "best_accuracy", "best_sse", "best_silhouette", "reference", "reference_sse"),
    *("difference", "resampled", "resampled_difference"),
)


def is_reserved(name: str) -> bool:
    """Return whether a user's measure of this name could collide with another column."""
    name = name.lower()
    has_affix = name.startswith(("pipeline_", "paper_")) or name.endswith(("_low", "_high"))
    is_quantile = name.startswith(("seconds_", "seeding_seconds_", "correct_p"))
    return name in MEASURES or name in _OTHER_COLUMNS or has_affix or is_quantile


@cache  # so that several results share one object for the same measure
def user_measure(
    name: str,
    title: str,
    better: Literal["higher", "lower"],
    margin: float | None,
    subsamples: bool,
) -> Measure:
    """Return a user's measure, given the options of `kmbench.measure`."""
    tested: Any = "subsamples" if subsamples else "seeds"
    measure = Measure(
        name, title, None, better=better, significant_digits=4, extremes=None, user_defined=tested
    )
    return measure if margin is None else replace(measure, margin=lambda row, mean: margin)


def measures_of(manifest: Mapping[str, Any]) -> dict[str, Measure]:
    """Return the measures of a result: the built-in ones, and then the user's."""
    stored = manifest.get("measures", ())
    return MEASURES | {each["options"]["name"]: user_measure(**each["options"]) for each in stored}


def _named(name: str) -> Measure:
    return MEASURES[name]


def find_measure(name: object, measures: Mapping[str, Measure] = MEASURES) -> Measure:
    """Return the named measure, which must be one that verdicts can be based on."""
    choices = {key: measure for key, measure in measures.items() if measure.better}
    if (measure := choices.get(str(name)) or choices.get(str(name).lower())) is None:
        raise InputError(unknown("measure", name, choices), key="measure")
    return measure


def require_measurable(name: str | None, any_labelled: bool) -> None:
    if name in MEASURES and MEASURES[name].needs_classes and not any_labelled:
        raise InputError(
            f"the measure {name} needs labels, but the data has none; add labels, or use the "
            "measure sse",
            key="measure",
        )


def measure_for(name: str | None, labelled: bool, measures: Mapping[str, Measure]) -> Measure:
    """Return the measure of one data set: the named one, or the SSE if labels are missing."""
    measure = measures[name or "accuracy"]
    return MEASURES["sse"] if measure.needs_classes and not labelled else measure


def score(labels: np.ndarray, classes: np.ndarray) -> dict[str, np.ndarray]:
    """Return each measure of agreement with the classes, for each row of `labels`."""
    table_size = (int(labels.max()) + 2) * (int(classes.max()) + 2)
    step = max(1, scores.CELLS_AT_ONCE // table_size)
    classes = np.broadcast_to(classes, labels.shape)
    formulas = {name: each.from_classes for name, each in MEASURES.items() if each.from_classes}
    parts: dict[str, list[np.ndarray]] = {name: [] for name in formulas}
    for start in range(0, len(labels), step):
        table = Contingency(labels[start : start + step], classes[start : start + step])
        for name, formula in formulas.items():
            with np.errstate(invalid="ignore"):  # a subsample may have no labelled sample
                parts[name].append(np.where(table.n, formula(table), np.nan))
    return {name: np.concatenate(values) for name, values in parts.items()}
