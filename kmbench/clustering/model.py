"""The model that assigns new samples to clusters, and its rules for rejecting a sample."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress, takewhile
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from kmbench.core.dataset import Dataset
from kmbench.core.problem import Problem
from kmbench.data.expression import Scale, sample_moments, sample_rows
from kmbench.data.fitted import (
    ExpressionNormaliser,
    FeatureSelector,
    FittedPCA,
    Imputer,
    positions,
)
from kmbench.data.recipes import WIDE_DATA_GENES, Preprocessed, transform_in_blocks
from kmbench.data.steps import Fitted, Step
from kmbench.numerics.matrices import to_dense

# A new sample is assigned to no cluster if any of these rules applies.
# 1. Its distance to the nearest centre exceeds MARGIN times this quantile of the clustered samples.
MARGIN = 1.5
UPPER_QUANTILE = 0.99
# 2. In expression data, its R² on the model's basis is below MARGIN times the same quantile of
#    samples with permuted genes.
# 3. In expression data, its R² is below half of this quantile of the clustered samples' R² on the
#    mean profile alone.
LOWER_QUANTILE = 0.05
CALIBRATION_SAMPLES = 100  # the samples that set the limits of rules 2 and 3


class Distances(NamedTuple):
    """How well each sample fits the model."""

    squared: np.ndarray  # samples x clusters: to the centres
    r_squared: np.ndarray  # the fraction of the sample's variance that the model's basis explains


@dataclass(frozen=True, eq=False)
class Model:
    """A nearest-centre classifier with its preprocessing. storage.py defines its stored form."""

    name: str  # of the clustered data set
    features: list[str]  # of the clustered file
    categories: list[tuple[int, list[str]]]  # of each categorical feature, by its index
    scale: str | None  # the kind of expression values; None for other data
    negative_fraction: float  # of the values; it distinguishes centred from uncentred data
    steps: list[Fitted]
    output_features: list[str]  # after the steps
    centres: np.ndarray  # clusters x output features
    variance: float = 1.0  # within the clusters, in the direction of the nearest other centre
    max_squared_distance: float = np.inf  # rule 1
    min_r_squared: float = -np.inf  # rules 2 and 3

    @classmethod
    def fit(cls, raw: Dataset, preprocessed: Preprocessed, labels: np.ndarray) -> "Model":
        """Return the model of a partition. `raw` holds its samples, as they were read."""
        subset = raw.take(np.random.default_rng(0).permutation(len(labels))[:CALIBRATION_SAMPLES])
        steps = preprocessed.fitted
        if not preprocessed.fitted_step(Imputer):  # new samples may still have missing values
            steps = [Step("impute", {}).fit(subset)[1], *steps]
        scale, negative_fraction = scale_of(raw)
        is_expression = (
            preprocessed.fitted_step(ExpressionNormaliser) or len(raw.features) >= WIDE_DATA_GENES
        )
        points, labels = preprocessed.prepared.X[labels >= 0], labels[labels >= 0]
        model = cls(
            name=raw.name,
            features=raw.features,
            categories=list(raw.categories.items()),
            scale=scale if is_expression and not raw.categories else None,
            negative_fraction=negative_fraction,
            steps=steps,
            output_features=preprocessed.prepared.features,
            centres=Problem(points).centres(labels),
        )
        squared = cdist(points, model.centres, "sqeuclidean")
        # A sample pulls its own centre towards it, so use the distance with that sample left out.
        sizes = np.bincount(labels)[labels]
        correction = np.square(sizes / np.maximum(sizes - 1, 1))
        held_out = squared[np.arange(len(labels)), labels] * correction
        limit = MARGIN**2 * np.quantile(held_out, UPPER_QUANTILE) + 1e-12 * squared.max()
        return replace(
            model,
            variance=_variance_towards_neighbours(squared, labels, model.centres),
            max_squared_distance=float(limit),
            min_r_squared=model._calibrate_r_squared(subset) if model.scale else -np.inf,
        )

    def classify(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's cluster, or -1, and the confidence in it.

        The data has some or all of the model's features, in the model's order."""
        squared, r_squared = self._distances(data)
        nearest = squared.min(axis=1)
        # The posterior probability of the nearest cluster, among equal spherical Gaussians.
        confidence = 1 / np.exp((nearest[:, None] - squared) / (2 * self.variance)).sum(axis=1)
        fits = (nearest <= self.max_squared_distance) & (r_squared > self.min_r_squared)
        return np.where(fits, squared.argmin(axis=1), -1), np.where(fits, confidence, 0.0)

    @property
    def used_features(self) -> list[str]:
        """The features that the steps keep."""
        used = self.features
        for step in self.steps:
            if isinstance(step, Imputer | ExpressionNormaliser | FeatureSelector):
                kept = set(compress(step.features, step.kept))
                used = [name for name in used if name in kept] or used
        return used

    def _distances(self, data: Dataset, basis_size: int | None = None) -> Distances:
        """Preprocess the samples and measure their fit.

        The basis is the mean profile and the principal axes or, without a PCA step, the centres."""
        before = list(takewhile(lambda step: not isinstance(step, FittedPCA), self.steps))
        after = self.steps[len(before) :]
        names, basis = self.output_features, self.centres.T
        if after and isinstance(projection := after[0], FittedPCA):
            names, basis = projection.features, np.c_[projection.means, projection.axes]
        squared, r_squared = [], []
        for block in transform_in_blocks(data, before):
            present = positions(block.features, names)
            r_squared.append(_adjusted_r_squared(block, basis[present, :basis_size]))
            points = reduce(lambda each, step: step(each), after, block)
            centres = self.centres[:, positions(points.features, self.output_features)]
            # Distances over some of the features are scaled up to estimate those over all.
            factor = len(self.output_features) / len(points.features)
            squared.append(factor * cdist(to_dense(points.X), centres, "sqeuclidean"))
        return Distances(np.vstack(squared), np.concatenate(r_squared))

    def _calibrate_r_squared(self, subset: Dataset) -> float:
        """Return the limit of rules 2 and 3."""
        copies = subset.take(np.arange(CALIBRATION_SAMPLES) % len(subset.samples))
        permuted = replace(copies, X=np.random.default_rng(0).permuted(copies.dense().X, axis=1))
        by_chance = np.quantile(self._distances(permuted).r_squared, UPPER_QUANTILE)
        by_mean = np.quantile(self._distances(subset, basis_size=1).r_squared, LOWER_QUANTILE)
        # The limit stays below the real samples, even if they fit no better than permuted ones.
        real = np.quantile(self._distances(subset).r_squared, 1 - UPPER_QUANTILE)
        return float(min(max(MARGIN * by_chance, by_mean / 2), real - abs(real) / 10))


def scale_of(data: Dataset) -> tuple[str, float]:
    """Return the kind of the values and the fraction below zero. Missing values count as 0."""
    X = np.nan_to_num(sample_rows(data.X), posinf=0, neginf=0)
    return Scale.of(X).kind, float((X < 0).mean())


def _variance_towards_neighbours(
    squared: np.ndarray, labels: np.ndarray, centres: np.ndarray
) -> float:
    """Return the variance about the centres, in the direction of the nearest other centre."""
    if len(centres) == 1:
        return 1.0
    rows, others = np.arange(len(labels)), squared.copy()
    others[rows, labels] = np.inf
    separations = cdist(centres, centres, "sqeuclidean")[labels, others.argmin(axis=1)]
    offsets = (squared[rows, labels] - others.min(axis=1) + separations) / (
        2 * np.sqrt(separations)
    )
    return float(np.square(offsets).mean() + 1e-12 * separations.mean())


def _adjusted_r_squared(data: Dataset, regressors: np.ndarray) -> np.ndarray:
    """Return the adjusted R² of each sample's regression on `regressors` (features x m)."""
    d = len(regressors)
    regressors = regressors[:, : d // 2]  # more would fit any sample
    basis = np.linalg.qr(regressors - regressors.mean(axis=0)).Q
    means, deviations = sample_moments(data.X)
    coefficients = (data.X @ basis - np.outer(means, basis.sum(axis=0))) / deviations[:, None]
    return 1 - (1 - np.square(coefficients).sum(axis=1) / d) * (d - 1) / max(
        d - 1 - basis.shape[1], 1
    )
