"""What preprocessing steps learn from their samples, in a form that applies to other samples."""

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
    """A fitted step. It treats each sample on its own, and takes data that lacks some features.

    Its fields are plain values and arrays, so that it can be stored."""

    features: list[str]  # that it was fitted to; the arrays have an entry for each

    def __call__(self, data: Dataset) -> Dataset:
        return self.apply(data, positions(data.features, self.features))

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        """Return the data after the step. `at` has its features' positions in `features`."""
        raise NotImplementedError


def positions(names: list[str], among: list[str]) -> np.ndarray:
    """Return where each name stands among the others. Only in equal lists may a name repeat."""
    if names == among:
        return np.arange(len(names))
    places = pd.Series(range(len(among)), pd.Index(among, object))
    return places[~places.index.duplicated()][names].to_numpy()


@dataclass(frozen=True, eq=False)
class FeatureSelector(FittedStep):
    kept: np.ndarray  # a mask
    step: str

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        kept = np.flatnonzero(self.kept[at])
        note = f"{self.step} kept {len(kept):,} of {counted(len(at), 'feature')}"
        return data.changed(note, data.X[:, kept], features=[data.features[j] for j in kept])


@dataclass(frozen=True, eq=False)
class FeatureScaler(FittedStep):
    """Takes each feature to the unit range, where squares are safe, and from there to z-scores."""

    lows: np.ndarray
    spans: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    note: str

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        X = (data.dense().X - self.lows[at]) / self.spans[at]
        return data.changed(self.note, (X - self.means[at]) / self.deviations[at])


@dataclass(frozen=True, eq=False)
class InfinityClipper(FittedStep):
    lows: np.ndarray  # NaN for a feature with no finite value, which thus becomes missing
    highs: np.ndarray

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        if not (count := np.isinf(stored_values(data.X)).sum()):
            return data
        X = data.dense().X
        X = np.where(np.isinf(X), X.clip(self.lows[at], self.highs[at]), X)
        return data.changed(f"bounded {counted(count, 'infinite value')} by the feature's range", X)


@dataclass(frozen=True, eq=False)
class Imputer(FittedStep):
    fills: np.ndarray  # NaN for a feature with no value at all, which is left out
    rule: str

    @property
    def kept(self) -> np.ndarray:
        return ~np.isnan(self.fills)

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        fills = self.fills[at]
        if (empty := np.isnan(fills)).any():
            names = listing(data.features[j] for j in np.flatnonzero(empty))
            note = f"left out {counted(empty.sum(), 'feature')} with no value: {names}"
            data, fills = data.take_features(np.flatnonzero(~empty)), fills[~empty]
            data = data.changed(note, data.X)
        values = stored_values(data.X)
        missing = np.isnan(values)
        if data.categories:
            missing[:, list(data.categories)] = False  # onehot turns these into zeros
        if not missing.any():
            return data
        filled = np.where(missing, fills[data.X.indices] if is_sparse(data.X) else fills, values)
        note = f"imputed {counted(missing.sum(), 'missing value')} ({self.rule})"
        return data.changed(note, with_values(data.X, filled))


@dataclass(frozen=True, eq=False)
class FittedPCA(FittedStep):
    means: np.ndarray
    axes: np.ndarray  # features x components
    explained: np.ndarray  # each component's share of the variance

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        axes, means = self.axes[at], self.means[at]
        if len(at) < len(self.features):  # the features at hand stand in for the others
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
    # With these, samples that lack some genes get the library size and scores of whole ones.
    amounts: np.ndarray  # each gene's mean, as a multiple of the mean of all
    means: np.ndarray  # of each gene's scores
    variances: np.ndarray

    @classmethod
    def of(cls, data: Dataset, genes: int | None) -> "ExpressionNormaliser":
        scale = Scale.of(data.X)
        logs = scale.logs(data.X)
        means, deviations = sample_moments(logs)
        if is_sparse(logs):  # the scores are `scaled` less `shifts`, which would be dense
            scaled = with_values(logs, logs.data / broadcast_to_values(logs, deviations))
            shifts = means / deviations
        else:
            scaled, shifts = (logs - means[:, None]) / deviations[:, None], np.zeros(len(means))
        covariances = (shifts - shifts.mean()) @ scaled / len(shifts)
        variances = feature_variances(scaled) - 2 * covariances + shifts.var()
        amounts = data.X.sum(axis=0).clip(0)
        return cls(
            data.features,
            **vars(scale),
            kept=top_mask(variances, genes),
            amounts=amounts / (amounts.mean() or 1),
            means=(scaled.sum(axis=0) - shifts.sum()) / len(shifts),
            variances=variances,
        )

    @property
    def scale(self) -> Scale:
        return Scale(self.kind, self.level, self.offset)  # type: ignore[arg-type]

    def apply(self, data: Dataset, at: np.ndarray) -> Dataset:
        level, centre, spread = self.level, 0.0, 1.0
        if len(at) < len(self.features):
            level, centre = level * self.amounts[at].mean(), self.means[at].mean()
            spread = np.sqrt(self.means[at].var() + self.variances[at].mean())
        logs = replace(self.scale, level=level).logs(data.X)
        means, deviations = sample_moments(logs)
        kept = np.flatnonzero(self.kept[at])
        X = to_dense(logs[:, kept]) - means[:, None]
        X *= spread / deviations[:, None]
        X += centre
        note = f"{self.scale.describe()}, standardised each sample"
        if len(kept) < len(at):
            note += f", kept the {len(kept):,} most variable of {len(at):,} genes"
        return data.changed(note, X, features=[data.features[j] for j in kept])


def top_mask(values: np.ndarray, count: int | None) -> np.ndarray:
    """Return a mask of the highest values. The earlier wins a tie."""
    mask = np.zeros(len(values), bool)
    mask[np.argsort(-values, kind="stable")[:count]] = True
    return mask
