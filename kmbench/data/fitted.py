"""Fitted preprocessing steps, which can be stored and applied to new samples."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset, numbered
from kmbench.data.expression import Scale, or_one, sample_moments
from kmbench.errors import counted, listing
from kmbench.numerics.matrices import (
    broadcast_to_values,
    feature_variances,
    is_sparse,
    stored_values,
    to_dense,
    with_values,
)


@dataclass(frozen=True, eq=False)
class FittedStep:
    """A fitted step. It transforms each sample independently, even if some features are absent.

    Its fields are plain values and arrays, so that it can be stored."""

    features: list[str]  # that it was fitted to; the arrays have an entry for each

    def __call__(self, data: Dataset) -> Dataset:
        return self.apply(data, positions(data.features, self.features))

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        """Return the data after the step. `indices` locates its features in `features`."""
        raise NotImplementedError


def positions(names: list[str], among: list[str]) -> np.ndarray:
    """Return the index of each name in `among`. A name may repeat only if the lists are equal."""
    if names == among:
        return np.arange(len(names))
    lookup = pd.Series(range(len(among)), pd.Index(among, object))
    return lookup[~lookup.index.duplicated()][names].to_numpy()


@dataclass(frozen=True, eq=False)
class FeatureSelector(FittedStep):
    kept: np.ndarray  # a mask
    step: str

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        kept = np.flatnonzero(self.kept[indices])
        note = f"{self.step} kept {len(kept):,} of {counted(len(indices), 'feature')}"
        return data.changed(note, data.X[:, kept], features=[data.features[j] for j in kept])


@dataclass(frozen=True, eq=False)
class FeatureScaler(FittedStep):
    """Scales each feature to [0, 1], where squares cannot overflow, and then standardises it."""

    lows: np.ndarray
    spans: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    note: str

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        X = (data.dense().X - self.lows[indices]) / self.spans[indices]
        return data.changed(self.note, (X - self.means[indices]) / self.deviations[indices])


@dataclass(frozen=True, eq=False)
class InfinityClipper(FittedStep):
    lows: np.ndarray  # NaN for a feature with no finite value, which thus becomes missing
    highs: np.ndarray

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        if not (count := np.isinf(stored_values(data.X)).sum()):
            return data
        X = data.dense().X
        X = np.where(np.isinf(X), X.clip(self.lows[indices], self.highs[indices]), X)
        return data.changed(f"bounded {counted(count, 'infinite value')} by the feature's range", X)


@dataclass(frozen=True, eq=False)
class Imputer(FittedStep):
    fill_values: np.ndarray  # NaN for a feature with no observed value, which is left out
    strategy: str

    @property
    def kept(self) -> np.ndarray:
        return ~np.isnan(self.fill_values)

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        fill_values = self.fill_values[indices]
        if (empty := np.isnan(fill_values)).any():
            names = listing(data.features[j] for j in np.flatnonzero(empty))
            note = f"left out {counted(empty.sum(), 'feature')} with no value: {names}"
            data, fill_values = data.take_features(np.flatnonzero(~empty)), fill_values[~empty]
            data = data.changed(note, data.X)
        values = stored_values(data.X)
        missing = np.isnan(values)
        if data.categories:
            missing[:, list(data.categories)] = False  # onehot turns these into zeros
        if not missing.any():
            return data
        filled = np.where(
            missing, fill_values[data.X.indices] if is_sparse(data.X) else fill_values, values
        )
        note = f"imputed {counted(missing.sum(), 'missing value')} ({self.strategy})"
        return data.changed(note, with_values(data.X, filled))


@dataclass(frozen=True, eq=False)
class FittedPCA(FittedStep):
    means: np.ndarray
    axes: np.ndarray  # features x components
    explained: np.ndarray  # the fraction of the variance that each component explains

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        axes, means = self.axes[indices], self.means[indices]
        if len(indices) < len(self.features):  # rescale the axes to make up for the absent features
            axes = axes / or_one(np.square(axes).sum(axis=0))
        X = data.X @ axes - means @ axes if is_sparse(data.X) else (data.X - means) @ axes
        count = axes.shape[1]
        return data.changed(
            counted(count, "principal component"), X, features=numbered(count, "PC")
        )


@dataclass(frozen=True, eq=False)
class ExpressionNormaliser(FittedStep):
    """Takes logarithms, standardises each sample over all its genes, and keeps some of them."""

    kind: str
    level: float
    offset: float
    kept: np.ndarray  # a mask
    # These correct the library size and the z-scores of samples in which some genes are absent.
    relative_abundances: np.ndarray  # each gene's mean, as a multiple of the mean of all
    means: np.ndarray  # of each gene's z-scores
    variances: np.ndarray

    @classmethod
    def fit(cls, data: Dataset, genes: int | None) -> "ExpressionNormaliser":
        scale = Scale.of(data.X)
        logs = scale.logs(data.X)
        means, deviations = sample_moments(logs)
        if is_sparse(logs):  # the z-scores are `scaled` minus `shifts`, which would be dense
            scaled = with_values(logs, logs.data / broadcast_to_values(logs, deviations))
            shifts = means / deviations
        else:
            scaled, shifts = (logs - means[:, None]) / deviations[:, None], np.zeros(len(means))
        covariances = (shifts - shifts.mean()) @ scaled / len(shifts)
        variances = feature_variances(scaled) - 2 * covariances + shifts.var()
        totals = data.X.sum(axis=0).clip(0)
        return cls(
            data.features,
            **vars(scale),
            kept=top_mask(variances, genes),
            relative_abundances=totals / (totals.mean() or 1),
            means=(scaled.sum(axis=0) - shifts.sum()) / len(shifts),
            variances=variances,
        )

    @property
    def scale(self) -> Scale:
        return Scale(self.kind, self.level, self.offset)  # type: ignore[arg-type]

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        level, centre, spread = self.level, 0.0, 1.0
        if len(indices) < len(self.features):
            level, centre = (
                level * self.relative_abundances[indices].mean(),
                self.means[indices].mean(),
            )
            spread = np.sqrt(self.means[indices].var() + self.variances[indices].mean())
        logs = replace(self.scale, level=level).logs(data.X)
        means, deviations = sample_moments(logs)
        kept = np.flatnonzero(self.kept[indices])
        X = to_dense(logs[:, kept]) - means[:, None]
        X *= spread / deviations[:, None]
        X += centre
        note = f"{self.scale.describe()}, standardised each sample"
        if len(kept) < len(indices):
            note += f", kept the {len(kept):,} most variable of {len(indices):,} genes"
        return data.changed(note, X, features=[data.features[j] for j in kept])


def top_mask(values: np.ndarray, count: int | None) -> np.ndarray:
    """Return a mask of the highest values. The earlier wins a tie."""
    mask = np.zeros(len(values), bool)
    mask[np.argsort(-values, kind="stable")[:count]] = True
    return mask
