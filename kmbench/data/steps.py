"""Preprocessing steps. No step sees the labels.

A step's function returns the transformed Dataset or, if it estimates parameters, a FittedStep."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import FiniteFloat, PositiveInt

from kmbench.core.dataset import Dataset
from kmbench.data.expression import or_one
from kmbench.data.fitted import (
    BatchCentring,
    ExpressionNormaliser,
    FeatureScaler,
    FeatureSelector,
    FittedPCA,
    FittedStep,
    Imputer,
    InfinityClipper,
    as_text,
    sheet_column,
    top_mask,
)
from kmbench.data.magnitude import ranges, require_usable
from kmbench.errors import InputError, counted, listing, option, unknown
from kmbench.numerics import pca as components
from kmbench.numerics.matrices import (
    broadcast_to_values,
    check_cells,
    feature_variances,
    stored_values,
    with_values,
)
from kmbench.validation import declared_by, summary, validate

Function = Callable[..., Dataset | FittedStep]
Property = bool | Callable[..., bool]  # or a function of the step's parameters


class StepDefinition(NamedTuple):
    function: Function
    requires_fit: Property
    takes_sparse: Property
    validate_input: Callable[[Dataset], None] | None


STEPS: dict[str, StepDefinition] = {}
_CLIP_USAGE = "clip needs its bounds, as in {clip: [20, 16000]} or {clip: {min: 1}}"
_COLUMN_PARAMETERS = ("batch", "column")  # their values name a column of the sample sheet


def _step(
    requires_fit: Property,
    takes_sparse: Property = False,
    validate_input: Callable[[Dataset], None] | None = Dataset.require_complete,
) -> Callable[[Function], Function]:
    """Declare a step.

    It `requires_fit` if a sample's result depends on the other samples. Unless it `takes_sparse`,
    its input is made dense. `validate_input` raises InputError for unsuitable data."""

    def declare(function: Function) -> Function:
        STEPS[function.__name__] = StepDefinition(
            function, requires_fit, takes_sparse, validate_input
        )
        return function

    return declare


def _keeps_zero(min: float | None = None, max: float | None = None) -> bool:
    return (min or 0) <= 0 <= (max or 0)


@_step(requires_fit=False, takes_sparse=_keeps_zero, validate_input=Dataset.require_numeric)
def clip(
    data: Dataset, /, min: FiniteFloat | None = None, max: FiniteFloat | None = None
) -> Dataset:
    """Limit the values to a range: {clip: [20, 16000]} or {clip: {min: 1}}."""
    if min is None and max is None:
        raise InputError(_CLIP_USAGE)
    if min is not None and max is not None and min >= max:
        raise InputError(f"clip: min ({min:g}) must be below max ({max:g})")
    values = stored_values(data.X)
    clipped = np.clip(values, min, max)
    count = (clipped != values).sum() - np.isnan(values).sum()
    return data.with_matrix(f"clipped {counted(count, 'value')}", with_values(data.X, clipped))


@_step(
    requires_fit=False,
    takes_sparse=lambda offset=0: offset == 1,
    validate_input=Dataset.require_numeric,
)
def log2(data: Dataset, /, offset: FiniteFloat = 0) -> Dataset:
    """Take log2(x + offset): log2, or {log2: 1} for counts."""
    values = stored_values(data.X) + offset
    remedy = (
        "log2 needs positive values, so add an offset, as in `{log2: 1}`, or put "
        "`{clip: {min: 1}}` before it"
    )
    data.reject_values(values <= 0, "zero or negative", remedy)
    note = f"log2(x + {offset:g})" if offset else "log2"
    return data.with_matrix(note, with_values(data.X, np.log2(values, out=values)))


@_step(requires_fit=False, takes_sparse=True)
def cpm(data: Dataset, /) -> Dataset:
    """Scale each sample to counts per million."""
    data.reject_values(stored_values(data.X) < 0, "negative", "cpm applies only to counts")
    totals = data.X.sum(axis=1)
    if empty := [data.samples[i] for i in np.flatnonzero(totals == 0).tolist()]:
        raise InputError(
            f"{data.name}: cpm cannot scale these samples, because their total count is zero: "
            f"{listing(map(repr, empty))}; remove them with {option('drop')}, or use unit_length "
            "instead of cpm"
        )
    factors = broadcast_to_values(data.X, 1e6 / totals)
    return data.with_matrix(
        "counts per million", with_values(data.X, stored_values(data.X) * factors)
    )


@_step(requires_fit=True, takes_sparse=True)
def variation_filter(
    data: Dataset, /, fold: FiniteFloat = 5, range: FiniteFloat = 500
) -> FittedStep:
    """Keep features with max/min > fold and max - min > range: {variation_filter: [5, 500]}."""
    data.reject_values(
        stored_values(data.X) < 0, "negative", "put the step clip before variation_filter"
    )
    low, high = ranges(data.X)
    with np.errstate(divide="ignore", invalid="ignore"):  # a minimum of 0 gives an infinite ratio
        kept = (high / low > fold) & (high - low > range)
    if not kept.any():
        raise InputError(
            f"{data.name}: variation_filter removes every feature, because none has max/min > "
            f"{fold:g} and max - min > {range:g}; lower these thresholds"
        )
    return FeatureSelector(data.features, kept, "variation_filter")


@_step(requires_fit=True, takes_sparse=True, validate_input=require_usable)
def top_variance(data: Dataset, /, n: PositiveInt) -> FittedStep:
    """Keep the n features of highest variance: {top_variance: 50}."""
    return FeatureSelector(data.features, top_mask(feature_variances(data.X), n), "top_variance")


@_step(requires_fit=lambda each="features": each == "features")
def standardize(
    data: Dataset, /, each: Literal["features", "samples"] = "features"
) -> Dataset | FittedStep:
    """Convert each feature to z-scores, or each sample with {standardize: samples}."""
    axis = 0 if each == "features" else 1
    # Scaling to [0, 1] first makes constants exactly zero, and keeps squares from overflowing.
    lows = data.X.min(axis=axis, keepdims=True)
    spans = or_one(data.X.max(axis=axis, keepdims=True) - lows)
    X = (data.X - lows) / spans
    means = X.mean(axis=axis, keepdims=True)
    X -= means
    deviations, note = or_one(X.std(axis=axis, keepdims=True)), f"standardised the {each}"
    if each == "samples":
        return data.with_matrix(note, X / deviations)
    return FeatureScaler(data.features, lows[0], spans[0], means[0], deviations[0], note)


@_step(requires_fit=True)
def minmax(data: Dataset, /) -> FittedStep:
    """Scale each feature to the range 0 to 1."""
    lows, highs = ranges(data.X)
    zeros, note = np.zeros(len(lows)), "scaled the features to [0, 1]"
    return FeatureScaler(data.features, lows, or_one(highs - lows), zeros, zeros + 1, note)


@_step(requires_fit=False, takes_sparse=True, validate_input=require_usable)
def unit_length(data: Dataset, /) -> Dataset:
    """Scale each sample to Euclidean length 1."""
    lengths = broadcast_to_values(data.X, np.sqrt((data.X * data.X).sum(axis=1)))
    X = with_values(data.X, stored_values(data.X) / or_one(lengths))
    return data.with_matrix("scaled the samples to unit length", X)


@_step(requires_fit=True, takes_sparse=True, validate_input=None)
def finite(data: Dataset, /) -> Dataset | FittedStep:
    """Replace -Inf and Inf with the feature's lowest and highest finite values."""
    if not np.isinf(stored_values(data.X)).any():
        return data
    X = data.dense().X
    values = np.where(np.isinf(X), np.nan, X)
    return InfinityClipper(data.features, np.fmin.reduce(values), np.fmax.reduce(values))


@_step(requires_fit=lambda fill="median": fill != "zero", takes_sparse=True, validate_input=None)
def impute(data: Dataset, /, fill: Literal["zero", "mean", "median"] = "median") -> FittedStep:
    """Impute missing values with the feature's median; also {impute: mean} or {impute: zero}."""
    if fill == "zero":
        return Imputer(data.features, np.zeros(len(data.features)), fill)
    # Medians are slow to compute, so a complete feature uses its mean to impute new samples.
    with np.errstate(invalid="ignore", over="ignore"):
        fill_values = data.X.sum(axis=0) / len(data.samples)
    fill_values[list(data.categories)] = 0
    if (incomplete := np.flatnonzero(np.isnan(fill_values))).size:
        values = data.take_features(incomplete).dense().X
        known = ~np.isnan(values).all(axis=0)
        average = np.nanmean if fill == "mean" else np.nanmedian
        fill_values[incomplete[known]] = average(values[:, known], axis=0)
    if np.isnan(fill_values).all():
        raise InputError(f"{data.name}: every value is missing")
    return Imputer(data.features, fill_values, fill)


@_step(requires_fit=False, takes_sparse=True, validate_input=None)  # sparse data have no categories
def onehot(data: Dataset, /) -> Dataset:
    """Encode each categorical feature as one 0/1 feature per category."""
    coded = [(data.features[j], data.X[:, j], levels) for j, levels in data.categories.items()]
    if not coded:
        return data
    numeric = [j for j in range(len(data.features)) if j not in data.categories]
    features = [data.features[j] for j in numeric]
    features += [f"{name}={level}" for name, _, levels in coded for level in levels]
    check_cells(len(data.X) * len(features))
    indicators = [codes[:, None] == np.arange(len(levels)) for _, codes, levels in coded]
    note = f"one-hot encoded {listing(name for name, _, _ in coded)}"
    X = np.hstack([data.X[:, numeric], *indicators])
    return data.with_matrix(note, X, features=features, categories={})


@_step(requires_fit=True, takes_sparse=True, validate_input=require_usable)
def pca(data: Dataset, /, n: PositiveInt, without_mean: bool = False) -> FittedStep:
    """Project onto the first n principal components, or all if there are fewer: {pca: 10}.

    `without_mean` first removes each sample's component along the mean sample."""
    X, means = data.X, data.X.mean(axis=0)
    if without_mean and means.any():
        X = np.outer(X @ means, -means / (means @ means))
        X += data.dense().X
    found = components.pca(X, n)
    return FittedPCA(data.features, means, found.axes, found.explained)


@_step(requires_fit=True, takes_sparse=True)
def expression(
    data: Dataset, /, genes: PositiveInt | None = None, batch: str | None = None
) -> FittedStep:
    """Normalise, log-transform and standardise samples; keep variable genes: {expression: 1000}.

    Values that are already logarithms or z-scores are not log-transformed. With `batch`, a column
    of the sample sheet, the genes are ranked by their variance within batches."""
    return ExpressionNormaliser.fit(data, genes, batch)


@_step(requires_fit=True)
def remove_batch(data: Dataset, /, column: str) -> FittedStep:
    """Centre each feature within the batches that a column defines: {remove_batch: site}."""
    return BatchCentring.fit(data, column)


@dataclass(frozen=True)
class Step:
    name: str
    parameters: dict[str, Any]

    @property
    def requires_fit(self) -> bool:
        """Whether a sample's result depends on the other samples, so that subsamples refit it."""
        return self._has(STEPS[self.name].requires_fit)

    @property
    def takes_sparse(self) -> bool:
        """Whether the step accepts a sparse matrix."""
        return self._has(STEPS[self.name].takes_sparse)

    @property
    def rescales_features(self) -> bool:
        """Whether the step rescales the features, or replaces them with principal components."""
        return self.requires_fit and self.name in ("standardize", "minmax", "pca")

    @property
    def sheet_columns(self) -> list[str]:
        """The columns of the sample sheet that the step reads."""
        return [name for key in _COLUMN_PARAMETERS if (name := self.parameters.get(key))]

    def __call__(self, data: Dataset) -> Dataset:
        return self.fit(data)[0]

    def fit(self, data: Dataset) -> tuple[Dataset, "Step | FittedStep"]:
        """Return the data after the step, and the fitted step for transforming new samples."""
        definition, data = STEPS[self.name], data.as_float64()
        if definition.validate_input:
            definition.validate_input(data)
        data = data if self.takes_sparse else data.dense()
        outcome = definition.function(data, **self.parameters)
        return (outcome(data), outcome) if isinstance(outcome, FittedStep) else (outcome, self)

    def _has(self, declared: Property) -> bool:
        return declared(**self.parameters) if callable(declared) else declared

    def as_config(self) -> str | dict[str, Any]:
        return {self.name: self.parameters} if self.parameters else self.name


Fitted = Step | FittedStep  # a stateless step is its own fitted form


def pipeline_name(steps: Sequence[Step]) -> str:
    """Return the default name of a pipeline in the tables."""
    return "+".join(step.name for step in steps) or "none"


def step_names() -> dict[str, str]:
    return {name: summary(step.function) for name, step in STEPS.items()}


def parse_step(entry: object) -> Step:
    """Return the step in `name`, `{name: value}`, `{name: [values]}` or `{name: {key: value}}`."""
    given = None
    if isinstance(entry, Mapping) and len(entry) == 1:
        [(entry, given)] = entry.items()
    if not isinstance(entry, str):
        raise InputError(
            "a preprocessing step must be a name such as log2, or a name with values such as "
            f"{{pca: 10}}, not {entry!r}"
        )
    normalised = re.sub(r"[ _-]", "", entry.lower()).replace("ise", "ize")
    if (name := {name.replace("_", ""): name for name in STEPS}.get(normalised)) is None:
        raise InputError(unknown("preprocessing step", entry, STEPS))
    if given is True:  # as in `log2: true`
        given = None
    if name == "clip" and not isinstance(given, Mapping | list | tuple):
        raise InputError(_CLIP_USAGE)
    if not isinstance(given, Mapping):
        values = [] if given is None else given if isinstance(given, list | tuple) else [given]
        names = list(declared_by(STEPS[name].function))
        if len(values) > len(names):
            raise InputError(f"{name} takes {' and '.join(names) or 'no value'}, not {given!r}")
        given = dict(zip(names, values, strict=False))
    given = {
        key: value.lower() if isinstance(value, str) and key not in _COLUMN_PARAMETERS else value
        for key, value in given.items()
    }
    return Step(name, validate(declared_by(STEPS[name].function), given, name, "option"))


def cleaning_steps(dataset: Dataset) -> list[Step]:
    """Return the steps that are needed to make all the values finite numbers."""
    values = stored_values(dataset.X)
    if dataset.categories:
        values = np.delete(values, list(dataset.categories), axis=1)
    needed = {
        "finite": np.isinf(values).any(),
        "impute": np.isnan(values).any() or np.isinf(values).all(axis=0).any(),
        "onehot": bool(dataset.categories),
    }
    return [Step(name, {}) for name in needed if needed[name]]


def apply(dataset: Dataset, steps: Sequence[Step]) -> Dataset:
    """Return the data after the steps, ready to cluster: dense, finite and of a usable scale."""
    data = run_steps(dataset, steps).dense()
    require_usable(data)
    return data


def run_steps(dataset: Dataset, steps: Sequence[Step]) -> Dataset:
    """Return the data after the steps. A sparse matrix is made dense only if a step needs it."""
    return fit_steps(dataset, steps)[0]


def fit_steps(dataset: Dataset, steps: Sequence[Step]) -> tuple[Dataset, list[Fitted]]:
    """Return the data after the steps, and the fitted steps."""
    data, all_fitted = replace(dataset, y=None), []
    for step in steps:
        for name in step.sheet_columns:
            if holds_classes(dataset, name):
                raise InputError(
                    f"{dataset.name}: the column {name!r} cannot be the batch, because it holds "
                    "the class labels; name another batch column, or other classes with "
                    f"{option('label_column')}"
                )
        data, fitted = step.fit(data)
        all_fitted.append(fitted)
    return replace(data, y=dataset.y), all_fitted


def holds_classes(data: Dataset, column: str) -> bool:
    """Return whether a column of the sample sheet holds the class labels."""
    return data.y is not None and sheet_column(data, column).equals(as_text(pd.Series(data.y)))
