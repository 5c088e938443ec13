"""The shift between a new cohort and a model's cohort: the test for it, and its correction."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kmbench.clustering.model import Model
from kmbench.clustering.reference import MIN_TYPICALITY, Reference
from kmbench.core.dataset import Dataset
from kmbench.data.expression import Scale, or_one, relative_abundances
from kmbench.data.fitted import (
    MIN_BATCH_SIZE,
    BatchCentring,
    ExpressionNormaliser,
    FittedStep,
    positions,
    sheet_column,
)
from kmbench.data.recipes import MIN_GENES, transform
from kmbench.data.steps import Fitted
from kmbench.errors import InputError, option
from kmbench.numerics.matrices import to_dense

Adjust = Literal["auto", "center", "none"]

SHIFT_RATIO = 4  # a shift is detected above this multiple of its expectation by chance
MIN_CENTRED_SAMPLES = 10  # for `auto`
MIN_TYPICAL_FRACTION = 0.2  # if this fraction fits without adjustment, it is also tested alone


@dataclass(frozen=True)
class Shift:
    """The comparison of the two cohorts' means."""

    adjust: Adjust  # the user's option
    ratio: float | None = None  # of the squared shift to its expectation; None if not tested
    detected: bool = False
    centred: bool = False
    batch: str | None = None  # the column within whose batches the features were centred


@dataclass(frozen=True, eq=False)
class CohortCentring(FittedStep):
    """Moves the mean of each feature to the first cohort's."""

    scale: Scale | None  # of expression values, which are first converted to logarithms
    factor: float  # by which the deviations from the means are multiplied
    offsets: np.ndarray

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        X = _centred_logs(data, self.scale) if self.scale else to_dense(data.X)
        return replace(data, X=self.factor * X + self.offsets[indices])


@dataclass(frozen=True, eq=False)
class AbundanceScaling(FittedStep):
    """Multiplies each gene's linear-scale values, so that its abundance is the first cohort's.

    Centring the logarithms is not enough: a gene that takes most of the reads on one platform
    distorts the library sizes, and the pseudocount compresses genes that the platform weakens."""

    ratios: np.ndarray

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        return replace(data, X=data.X * self.ratios[indices])


def adjust_model(
    model: Model, reference: Reference | None, data: Dataset, adjust: Adjust
) -> tuple[Model, Shift]:
    """Test the new samples for a shift, and return the model with any steps that correct it.

    `data` is aligned with the model, and `reference` is restricted to its features."""
    if adjust == "center" and (reference is None or len(data.samples) == 1):
        need = (
            "more than one sample"
            if reference
            else "a model in the current format; run 'kmbench cluster' again"
        )
        raise InputError(f"{option('adjust', 'center')} needs {need}")
    if reference is None:
        return model, Shift(adjust)
    batch = model.batch if adjust != "none" and _has_batches(data, model.batch) else None
    adjusted, ratio = _with_batch_centring(model, data, batch), None
    if len(model.features) >= MIN_GENES:  # with few features, the clusters span all directions
        ratio = _shift_ratio(reference, adjusted.profiles(data).X)
    detected = ratio is not None and ratio > SHIFT_RATIO
    is_enough = len(data.samples) >= MIN_CENTRED_SAMPLES
    if adjust == "center" or (adjust == "auto" and detected and is_enough):
        centred = _with_batch_centring(_with_centring(model, reference, data), data, batch)
        if adjust == "center" or reference.has_clusters(centred.profiles(data).X):
            return centred, Shift(adjust, ratio, detected, True, batch)
    return adjusted, Shift(adjust, ratio, detected, False, batch)


def _has_batches(data: Dataset, column: str | None) -> bool:
    """Return whether a column of the sample sheet defines at least two batches to centre."""
    if column is None or data.annotations is None or column not in data.annotations:
        return False
    return (sheet_column(data, column).value_counts() >= MIN_BATCH_SIZE).sum() > 1


def _shift_ratio(reference: Reference, X: np.ndarray) -> float:
    """Return the lower of the shift ratios of all the samples and of those that fit a cluster.

    A platform effect shifts every sample, whereas a new class shifts only its own samples."""
    typical = X[reference.typicality(X) >= MIN_TYPICALITY]
    if len(typical) < max(MIN_TYPICAL_FRACTION * len(X), MIN_CENTRED_SAMPLES):
        return reference.shift_ratio(X)
    return min(reference.shift_ratio(X), reference.shift_ratio(typical))


def _with_centring(model: Model, reference: Reference, data: Dataset) -> Model:
    """Return the model with a step that moves these samples to the first cohort's mean.

    Expression values are centred before each sample is standardised, because a sample's standard
    deviation depends on the platform's offsets. Platforms also differ in their dynamic range, so
    one factor restores the total variance."""
    steps = model.profile_steps
    normaliser = next((step for step in steps if isinstance(step, ExpressionNormaliser)), None)
    if normaliser is None:
        profiles = model.profiles(data)
        offsets = reference.mean - profiles.X.mean(axis=0)
        return _with_profile_steps(
            model, [*steps, CohortCentring(profiles.features, None, 1, offsets)]
        )
    at = steps.index(normaliser)
    data = transform(data, steps[:at])
    indices = positions(data.features, normaliser.features)
    scale, kept = normaliser.scale_for(indices), normaliser.kept[indices]
    corrections: list[Fitted] = []
    if scale.is_linear and Scale(model.scale).is_linear:  # type: ignore[arg-type]
        ratios = normaliser.relative_abundances[indices] / or_one(relative_abundances(data.X))
        corrections.append(AbundanceScaling(data.features, ratios))
    logs = _centred_logs(transform(data, corrections), scale)
    factor = np.sqrt(normaliser.variances[indices][kept].sum() / (logs[:, kept].var(0).sum() or 1))
    offsets = normaliser.means[indices] - factor * logs.mean(axis=0)
    centring = CohortCentring(data.features, scale, factor, offsets)
    steps[at : at + 1] = [*corrections, centring, replace(normaliser, kind="log")]
    return _with_profile_steps(model, steps)


def _with_batch_centring(model: Model, data: Dataset, column: str | None) -> Model:
    if column is None:
        return model
    centring = BatchCentring.fit(model.profiles(data), column)
    return _with_profile_steps(model, [*model.profile_steps, centring])


def _with_profile_steps(model: Model, steps: list[Fitted]) -> Model:
    return replace(model, steps=[*steps, *model.steps[len(model.profile_steps) :]])


def _centred_logs(data: Dataset, scale: Scale) -> np.ndarray:
    logs = to_dense(scale.logs(data.X))
    return logs - logs.mean(axis=1, keepdims=True)
