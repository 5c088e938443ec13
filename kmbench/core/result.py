"""The result of a benchmark, from which every statistic, table and figure is derived."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kmbench.core.trials import Fit, Trials, best_trial
from kmbench.errors import counted

KEYS = ("dataset", "preprocess", "algorithm", "k")  # together, they name a row of the tables
# The columns that every table of trials has, in order. Any others follow them.
COLUMNS = (
    *("trial", "status", "k_found", "correct", "accuracy", "ari", "nmi", "sse"),
    *("iterations", "total_iterations", "converged", "seconds"),
    *("purity", "distances", "objective", "message"),
)
# The columns of the trials on all the samples.
FULL_COLUMNS = (*COLUMNS, "gap", "centroid_index", "success", "initial_sse", "seeding_seconds")
_RESAMPLE_COLUMNS = ("resample", *COLUMNS, "seeding_seconds")
TIMES = ["seconds", "seeding_seconds"]  # the only columns that differ between two runs
_INTEGER_COLUMNS = (
    *("k_found", "correct", "iterations", "total_iterations", "distances", "outliers"),
    *("centroid_index", "success"),
)


@dataclass(frozen=True)
class PlotData:
    """The samples and features from which the figures' data is computed. It is never stored."""

    rows: np.ndarray  # the sorted indices of the samples: all of them, or a random subsample
    components: np.ndarray  # samples x 2: scores on the first principal components
    explained: np.ndarray  # the fraction of the variance that each explains
    features: list[str]  # the plotted features: those of highest variance, in the data's order
    values: np.ndarray  # samples x those features
    # For planar data: the names of its two features, and the samples as they were clustered.
    plane: tuple[list[str], np.ndarray] | None = None


@dataclass(frozen=True, eq=False)
class DatasetInfo:
    """The stored description of one data set under one preprocessing pipeline."""

    name: str
    pipeline: str  # "none" without one
    builtin: bool  # shipped data, so that a paper's results can be compared with it
    study: str  # shared by variants of one study, which count once across data sets
    n_features: int
    samples: Sequence[str]
    classes: list[str] | None  # each sample's class; "" if it is unlabelled
    sha256: str  # of the preprocessed data and its classes
    total_sse: float  # the SSE of putting all samples in one cluster
    plot: PlotData | None = None  # only in formats 1 and 2, which have no `Result.figure_data`

    @cached_property
    def class_sizes(self) -> list[int]:
        return list(Counter(filter(None, self.classes or ())).values())

    @property
    def n_labelled(self) -> int:
        """The number of samples with a class label, on which the scores are computed."""
        return sum(self.class_sizes)

    @property
    def majority_accuracy(self) -> float:
        """The accuracy of putting all samples in one cluster."""
        return max(self.class_sizes) / self.n_labelled if self.class_sizes else np.nan

    @property
    def planar(self) -> bool:
        """Whether the samples have two features, as in `Problem.planar`."""
        return self.n_features == 2 <= len(self.samples)


@dataclass(frozen=True)
class MethodInfo:
    """The stored description of a `Method`, which can be read without the method's code."""

    name: str
    parameters: dict[str, Any]  # defaults included
    uses_defaults: bool
    deterministic: bool
    chooses_k: bool
    start: str | None  # the seeding, for a method that takes `init`
    changed: str = ""  # the parameters that differ from their defaults, as text


def describe_parameters(parameters: Mapping[str, Any]) -> str:
    """Return parameters as they appear in a label, such as "init=forgy,n_init=10"."""
    return ",".join(
        f"{name}={'array' if isinstance(value, np.ndarray) else value}"
        for name, value in parameters.items()
    )


@dataclass(frozen=True, eq=False)
class Row:
    """One row of the tables: the trials of one method on one data set, pipeline and k."""

    data: DatasetInfo
    label: str
    k: int
    method: MethodInfo
    trials: Trials  # on all the samples; position t is trial t
    resamples: Trials  # on subsamples, with a `resample` column; may be empty
    silhouette: float  # of the best trial
    ran_as: str = "compiled"  # see `Method.runs_as`
    known_sse: float = np.nan  # the config's `best_sse` for this data set and k
    # The name in reports, which shows any changed parameters. The CSV files have the label.
    title: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "title", self.title or self.label)

    @property
    def key(self) -> tuple[str, str, str, int]:
        """The values of KEYS."""
        return self.data.name, self.data.pipeline, self.label, self.k

    @cached_property
    def _succeeded(self) -> np.ndarray:
        return succeeded(self.trials)

    @cached_property
    def count(self) -> int:
        """The number of successful trials."""
        return int(self._succeeded.sum())

    @property
    def measure_failures(self) -> int:
        """The number of successful trials in which a user's measure failed."""
        messages = self.trials.columns.get("message")
        return 0 if messages is None else int(np.count_nonzero(messages[self._succeeded]))

    def values(self, column: str) -> np.ndarray:
        """Return a column of the successful trials. An unknown value is NaN."""
        if column not in self.trials.columns:
            return np.full(self.count, np.nan)
        return self.trials.columns[column][self._succeeded]

    def mean(self, column: str) -> float:
        return nan_mean(self.values(column))

    def median(self, column: str) -> float:
        return nan_median(self.values(column))

    def quartiles(self, column: str) -> np.ndarray:
        if not self.count:
            return np.full(3, np.nan)
        return np.percentile(self.values(column), [25, 50, 75])

    def usual_range(self, column: str) -> tuple[float, float]:
        """Return the 5th and 95th percentiles, without interpolation."""
        if not self.count:
            return np.nan, np.nan
        low, high = np.percentile(self.values(column), [5, 95], method="inverted_cdf")
        return low, high

    @cached_property
    def best_trial(self) -> int | None:
        """The trial that the method's own objective ranks first; None if all failed."""
        return best_kept(self.trials)

    @property
    def best_fit(self) -> Fit | None:
        return None if self.best_trial is None else self.trials.fits[self.best_trial]

    def best(self, column: str) -> float:
        """Return a column's value in the best trial."""
        if self.best_trial is None or column not in self.trials.columns:
            return np.nan
        return self.trials.columns[column][self.best_trial]

    @property
    def subsample_count(self) -> int:
        """The number of subsamples that the method has run on."""
        return len(self.subsample_values("trial"))

    def subsample_values(self, column: str) -> np.ndarray:
        """Return a column of the subsample trials (subsamples x seeds). A failed trial is NaN."""
        columns = self.resamples.columns
        if not len(self.resamples) or column not in columns:
            return np.empty((0, 1))
        return columns[column].reshape(int(columns["resample"][-1]) + 1, -1)


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """A manifest, and the trials of each combination of data set, pipeline, method and k."""

    manifest: dict[str, Any]  # format_version, name, config, data, plugins, versions, machine
    rows: Sequence[Row]  # in the config's order
    # With `prove`, one for each data set, pipeline and k. Its one trial has a `lower_bound`.
    proofs: Sequence[Row] = ()
    # By data set, pipeline and k, and then by the name of the figure: the values that it shows.
    figure_data: Mapping[tuple[str, str, int], Mapping[str, Any]] = field(default_factory=dict)

    def __repr__(self) -> str:
        datasets = counted(len({row.data.name for row in self.rows}), "data set")
        algorithms = counted(len({row.label for row in self.rows}), "algorithm")
        trials = counted(sum(len(row.trials) for row in self.rows), "trial")
        name = self.manifest["name"]
        return f"<{type(self).__name__} {name!r}: {datasets}, {algorithms}, {trials}>"

    @cached_property
    def trials(self) -> pd.DataFrame:
        """A table of the trials on all the samples, as in trials.csv."""
        return _long_table(self.rows, list(map(self._trials_of, self.rows)), FULL_COLUMNS)

    def _trials_of(self, row: Row) -> Trials:
        return row.trials

    @cached_property
    def resamples(self) -> pd.DataFrame:
        """A table of the trials on subsamples, as in resamples.csv."""
        return _long_table(self.rows, [row.resamples for row in self.rows], _RESAMPLE_COLUMNS)

    @cached_property
    def further_columns(self) -> list[str]:
        """The columns beyond FULL_COLUMNS: the methods' details, and any `outliers`."""
        return _further_columns([row.trials for row in self.rows])


def succeeded(trials: Trials) -> np.ndarray:
    """Return a mask of the scored trials that did not fail."""
    return ~np.isnan(trials.columns.get("k_found", np.full(len(trials), np.nan)))


def objectives(trials: Trials) -> np.ndarray:
    """Return the values that rank scored trials, lowest first.

    The SSE is used for a result that was stored without an objective."""
    unknown = np.full(len(trials), np.nan)
    own = trials.columns.get("objective", unknown)
    return np.where(np.isnan(own), trials.columns.get("sse", unknown), own)


def best_kept(trials: Trials) -> int | None:
    """Return the position of the best trial among those that are kept in full."""
    kept = sorted(trials.fits)
    return kept[best_trial(np.nan_to_num(objectives(trials)[kept]))] if kept else None


def typical_and_worst(trials: Trials) -> list[int]:
    """Return the positions of the median and worst trials by `objectives`, or [] if all failed."""
    finished = np.flatnonzero(succeeded(trials))
    ranked = finished[np.argsort(objectives(trials)[finished], kind="stable")]
    return ranked[[(len(ranked) - 1) // 2, -1]].tolist() if len(ranked) else []


def nan_mean(values: np.ndarray) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else np.nan


def nan_median(values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if known.size else np.nan


def _further_columns(batches: Sequence[Trials]) -> list[str]:
    names = {name for batch in batches for name in batch.columns} - {"resample", *FULL_COLUMNS}
    if not any(np.nansum(batch.columns.get("outliers", 0)) for batch in batches):
        names.discard("outliers")
    return sorted(names)


def _long_table(
    rows: Sequence[Row], batches: Sequence[Trials], leading: Sequence[str]
) -> pd.DataFrame:
    """Concatenate the rows' trials. An unknown value is missing, never zero."""
    counts = np.array([len(batch) for batch in batches], int)
    table: dict[str, Any] = {
        name: np.repeat(np.array([row.key[position] for row in rows], object), counts)
        for position, name in enumerate(KEYS)
    }
    table["k"] = table["k"].astype(int)
    joined = Trials.concatenate([Trials(batch.columns) for batch in batches])
    for name in (*leading, *_further_columns(batches)):
        unknown = None if name in ("status", "message") else np.nan
        values = joined.columns[name] if name in joined.columns else np.full(len(joined), unknown)
        table[name] = _typed(name, values)
    table["status"] = np.where(succeeded(joined), np.array("ok", object), table["status"])
    return pd.DataFrame(table, copy=False)  # pandas would copy each column twice


def _typed(name: str, values: np.ndarray) -> Any:
    if name in ("trial", "resample"):
        return values.astype(int)
    if name in _INTEGER_COLUMNS:
        return pd.arrays.IntegerArray(np.nan_to_num(values).astype(int), np.isnan(values))
    if name == "converged":
        return pd.arrays.BooleanArray(values > 0, np.isnan(values))
    return values.copy()  # so that editing the table does not change the trials
