"""The model that assigns new samples to clusters. It holds summary statistics, and no sample.

The preprocessing steps are divided at the first `pca`. The steps before it give a sample's
profile, in which each column is still a feature of the file. The other steps give the point that
is compared with the centres."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, takewhile

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from kmbench.clustering.reference import Reference, misfits
from kmbench.core.dataset import Dataset
from kmbench.data.expression import Scale, sample_rows
from kmbench.data.fitted import (
    BatchCentring,
    ExpressionNormaliser,
    FeatureScaler,
    FeatureSelector,
    FittedPCA,
    Imputer,
    as_text,
    group_means,
    positions,
)
from kmbench.data.recipes import WIDE_DATA_GENES, Preprocessed, preprocess, transform
from kmbench.data.steps import Fitted, Step, fit_steps
from kmbench.io.infer import vocabulary
from kmbench.numerics.matrices import to_dense

MIN_CLUSTER_SIZE = 2  # the centre of a smaller cluster would be a sample
FOLDS = 5
# The calibration uses a random subset of this size, plus a few samples of each cluster.
CALIBRATION_SAMPLES, MIN_SAMPLES_PER_CLUSTER = 600, 10
MIN_DISTINCT_IDS = 0.25  # the fraction of distinct values from which an annotation holds ids


@dataclass(frozen=True, eq=False)
class Model:
    """A nearest-centre classifier with its preprocessing. model_storage.py stores it."""

    name: str  # of the clustered data set
    features: list[str]  # of the clustered file
    categories: list[tuple[int, list[str]]]  # of each categorical feature, by its index
    scale: str | None  # the kind of expression values; None for other data
    negative_fraction: float  # of the values; it distinguishes centred from uncentred data
    steps: list[Fitted]
    output_features: list[str]  # after the steps
    centres: np.ndarray  # clusters x output features
    variance: float = 1.0  # of held-out samples, in the direction of the nearest other centre
    other_ids: dict[str, list[str]] = field(default_factory=dict)  # of the features, by column
    # For each feature, the highest probability of a zero in any one cluster.
    zero_probabilities: np.ndarray | None = None
    batch: str | None = None  # the column of the sample sheet whose effect was removed
    reference: Reference | None = None  # None in format 2, which has the two limits below instead
    max_squared_distance: float = np.inf
    min_r_squared: float = -np.inf

    @property
    def used_features(self) -> list[str]:
        """The features that the steps keep."""
        used = self.features
        for step in self.steps:
            if isinstance(step, Imputer | ExpressionNormaliser | FeatureSelector):
                kept = set(compress(step.features, step.kept))
                used = [name for name in used if name in kept] or used
        return used

    @property
    def profile_steps(self) -> list[Fitted]:
        return _profile_steps(self.steps)

    def profiles(self, data: Dataset) -> Dataset:
        """Return the data after the steps that precede the first `pca`."""
        return transform(data, self.profile_steps).dense()

    def project(self, profiles: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return the samples' points, and the centres in the columns that those points have."""
        points = transform(profiles, self.steps[len(self.profile_steps) :])
        return to_dense(points.X), self.centres[:, positions(points.features, self.output_features)]

    def squared_distances(self, profiles: Dataset) -> np.ndarray:
        """Return the squared distances to the centres (samples x clusters).

        Distances over some of the features are scaled up to estimate those over all."""
        points, centres = self.project(profiles)
        return len(self.output_features) / points.shape[1] * cdist(points, centres, "sqeuclidean")

    def posterior(self, squared: np.ndarray) -> np.ndarray:
        """Return the probability of the nearest cluster, among equal spherical Gaussians."""
        excess = squared - squared.min(axis=1, keepdims=True)
        return 1 / np.exp(-excess / (2 * self.variance)).sum(axis=1)


def fit_model(
    raw: Dataset, preprocessed: Preprocessed, labels: np.ndarray, subjects: np.ndarray
) -> Model | None:
    """Return the model of a partition, or None if every cluster has a single sample.

    `raw` holds the samples as they were read. The clusters are numbered by decreasing size."""
    sizes = np.bincount(labels + 1)[1:]
    if not len(sizes := sizes[sizes >= MIN_CLUSTER_SIZE]):
        return None
    if labels.max() >= len(sizes):
        # The steps are fitted again, because their means and ranges would reveal the omitted rows.
        rows = np.flatnonzero(labels < len(sizes))
        raw, labels, subjects = raw.take(rows), labels[rows], subjects[rows]
        preprocessed = preprocess(raw, preprocessed.steps)

    rows = _calibration_rows(labels)
    subset, n_profile_steps = raw.take(rows), len(_profile_steps(preprocessed.fitted))
    profiles = replace(transform(subset, preprocessed.fitted[:n_profile_steps]).dense(), y=None)

    steps = [_without_extremes(s) for s in preprocessed.fitted if not isinstance(s, BatchCentring)]
    if not preprocessed.fitted_step(Imputer):  # new samples may still have missing values
        steps = [Step("impute", {}).fit(subset)[1], *steps]
    scale, negative_fraction = scale_of(raw)
    is_normalised = preprocessed.fitted_step(ExpressionNormaliser) is not None
    is_expression = (is_normalised or len(raw.features) >= WIDE_DATA_GENES) and not raw.categories

    projection = [s for s in preprocessed.steps[n_profile_steps:] if s.name != "remove_batch"]
    scores, offsets = [], []
    for training, held_out in _folds(labels[rows], subjects[rows]):
        fold = profiles.take(training), labels[rows][training], profiles.take(held_out)
        scores.append(_held_out_misfits(*fold, is_normalised))
        offsets.append(_held_out_offsets(*fold, projection))
    centres = group_means(preprocessed.prepared.X, labels, len(sizes))
    variance = np.square(np.concatenate(offsets)).mean() + 1e-12 * centres.var(axis=0).sum()
    counts = np.bincount(labels[rows])[:, None]
    zeros = counts * (1 - group_means(subset.X != 0, labels[rows], len(sizes)))
    batch = preprocessed.fitted_step(BatchCentring)
    return Model(
        name=raw.name,
        features=raw.features,
        categories=list(raw.categories.items()),
        scale=scale if is_expression else None,
        negative_fraction=negative_fraction,
        steps=steps,
        output_features=preprocessed.prepared.features,
        centres=centres,
        variance=float(variance) or 1.0,
        other_ids=other_ids(raw),
        zero_probabilities=((zeros + 1) / (counts + 2)).max(axis=0),  # Laplace's rule
        batch=batch.column if batch else None,
        reference=Reference.fit(profiles, labels[rows], sizes, is_normalised, np.vstack(scores)),
    )


def scale_of(data: Dataset) -> tuple[str, float]:
    """Return the kind of the values and the fraction below zero. Missing values count as 0."""
    X = np.nan_to_num(sample_rows(data.X), posinf=0, neginf=0)
    return Scale.of(X).kind, float((X < 0).mean())


def other_ids(data: Dataset) -> dict[str, list[str]]:
    """Return the annotation columns that identify the features, such as their gene symbols."""
    annotations, found = data.feature_annotations, {}
    if annotations is None or not set(data.features) <= set(annotations.index):
        return {}
    for name, column in annotations.iloc[positions(data.features, list(annotations.index))].items():
        ids = as_text(column)
        # Any other numeric column may be a sample that was left out.
        is_text = pd.to_numeric(ids.dropna().head(100), errors="coerce").isna().any()
        is_id = (
            is_text or vocabulary.any_id(str(name)) or (ids.is_unique and ids.str.isdigit().all())
        )
        if is_id and ids.nunique() > MIN_DISTINCT_IDS * len(ids):
            found[str(name)] = ids.fillna("").tolist()
    return found


def _profile_steps(steps: Sequence[Fitted]) -> list[Fitted]:
    return list(takewhile(lambda step: not isinstance(step, FittedPCA), steps))


def _without_extremes(step: Fitted) -> Fitted:
    """Return an equivalent step. Standardising need not store the extremes of the features."""
    if not isinstance(step, FeatureScaler):
        return step
    means, deviations = step.lows + step.spans * step.means, step.spans * step.deviations
    zeros = np.zeros(len(means))
    return replace(step, lows=means, spans=deviations, means=zeros, deviations=zeros + 1)


def _calibration_rows(labels: np.ndarray) -> np.ndarray:
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    ranks = pd.Series(shuffled).groupby(labels[shuffled]).cumcount().to_numpy()
    return np.union1d(shuffled[:CALIBRATION_SAMPLES], shuffled[ranks < MIN_SAMPLES_PER_CLUSTER])


def _folds(labels: np.ndarray, subjects: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield training and held-out rows, stratified by cluster. No subject is in both."""
    by_cluster = np.argsort(labels, kind="stable")
    if len(np.unique(subjects)) == 1:
        subjects = np.arange(len(labels))
    folds = np.empty(len(labels), int)
    folds[by_cluster] = pd.factorize(subjects[by_cluster])[0] % FOLDS
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def _held_out_misfits(
    training: Dataset, labels: np.ndarray, held_out: Dataset, is_normalised: bool
) -> np.ndarray:
    return misfits(held_out.X, _means(training.X, labels), training.X.mean(axis=0), is_normalised)


def _held_out_offsets(
    training: Dataset, labels: np.ndarray, held_out: Dataset, projection: Sequence[Step]
) -> np.ndarray:
    """Return each held-out sample's offset from its nearest centre, towards the second nearest."""
    points, fitted = fit_steps(training, projection)
    centres = np.unique(_means(points.X, labels), axis=0)
    if len(centres) == 1:
        return np.zeros(1)
    new = transform(held_out, fitted).X
    nearest, second = centres[cdist(new, centres, "sqeuclidean").argsort(axis=1)[:, :2].T]
    directions = (second - nearest) / np.linalg.norm(second - nearest, axis=1, keepdims=True)
    return ((new - nearest) * directions).sum(axis=1)


def _means(X: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each cluster that occurs in `labels`."""
    clusters, codes = np.unique(labels, return_inverse=True)
    return group_means(X, codes, len(clusters))
