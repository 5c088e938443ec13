"""What `cluster` keeps for classifying new samples: the fitted steps and the centres."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.core.problem import Problem
from kmbench.data.expression import Scale, sample_moments, some_samples
from kmbench.data.fitted import (
    ExpressionNormaliser,
    FeatureScaler,
    FeatureSelector,
    FittedPCA,
    Imputer,
    InfinityClipper,
    positions,
)
from kmbench.data.recipes import PLENTY_OF_GENES, Preprocessed, in_blocks
from kmbench.data.steps import Fitted, Step
from kmbench.numerics.matrices import to_dense

# A sample fits no cluster if it is much farther from the nearest centre than nearly all the
# clustered samples were; or, for expression data, if the model's patterns explain little more of it
# than of nearly all samples with shuffled genes, or under half of what the mean profile alone
# explains of an unusual real one.
MARGIN = 1.5
NEARLY_ALL = 0.99
UNUSUAL = 0.05
TRIED_SAMPLES = 100  # that set the last two limits

# The names in model.npz: of each kind of step, and of its fields in the order of its constructor.
_STORED_STEPS: dict[str, tuple[type, str]] = {
    "Step": (Step, "name parameters"),
    "Selection": (FeatureSelector, "features kept step"),
    "Rescaling": (FeatureScaler, "features lows spans means deviations note"),
    "Bounds": (InfinityClipper, "features lows highs"),
    "Filling": (Imputer, "features fills rule"),
    "Projection": (FittedPCA, "features means axes explained"),
    "Profiles": (ExpressionNormaliser, "features kind level offset kept amounts means variances"),
}
_STORED_MODEL = (
    "name features categories kind negative fitted space centres variance farthest least_explained"
)


class Placed(NamedTuple):
    """For each sample, what the model makes of it."""

    squared_distances: np.ndarray  # samples x clusters
    explained: np.ndarray  # the share of its variance over the genes that the patterns explain


@dataclass(frozen=True, eq=False)
class Model:
    name: str  # of the clustered data set
    features: list[str]  # of its file
    categories: list[tuple[int, list[str]]]
    kind: str | None  # of the values, if they are expression
    negative: float  # their share below zero, which tells centred values from others
    fitted: list[Fitted]
    space: list[str]  # the features after the steps
    centres: np.ndarray
    variance: float = 1.0  # of the clusters, towards their neighbours
    farthest: float = np.inf  # the squared distance up to which a sample fits
    least_explained: float = -np.inf

    @classmethod
    def of(cls, raw: Dataset, preprocessed: Preprocessed, labels: np.ndarray) -> "Model":
        """Return the model of a partition. `raw` holds its samples, as they were read."""
        some = raw.take(np.random.default_rng(0).permutation(len(labels))[:TRIED_SAMPLES])
        fitted = preprocessed.fitted
        if not preprocessed.fitted_step(Imputer):  # new samples may have gaps where these had none
            fitted = [Step("impute", {}).fit(some)[1], *fitted]
        kind, negative = scale_of(raw)
        is_expression = (
            preprocessed.fitted_step(ExpressionNormaliser) or len(raw.features) >= PLENTY_OF_GENES
        )
        points, labels = preprocessed.prepared.X[labels >= 0], labels[labels >= 0]
        model = cls(
            raw.name,
            raw.features,
            list(raw.categories.items()),
            kind if is_expression and not raw.categories else None,
            negative,
            fitted,
            preprocessed.prepared.features,
            Problem(points).centres(labels),
        )
        squares = _squared_distances(points, model.centres)
        own = squares[np.arange(len(labels)), labels]
        # A lone sample is its own centre, and one in many dimensions is nearer than a new one.
        sizes = np.bincount(labels)[labels]
        as_if_new = own * np.square(sizes / np.maximum(sizes - 1, 1))
        return replace(
            model,
            variance=_variance_towards_neighbours(squares, labels, model.centres),
            farthest=float(MARGIN**2 * np.quantile(as_if_new, NEARLY_ALL) + 1e-12 * squares.max()),
            least_explained=model._least_explained(some) if model.kind else -np.inf,
        )

    def classify(self, data: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Return each sample's cluster, or -1, and the confidence in it. The data has some or all
        of the model's features, in their order."""
        squares, explained = self._place(data)
        nearest = squares.min(axis=1)
        # The chance of the nearest among round Gaussian clusters of one size.
        confidence = 1 / np.exp((nearest[:, None] - squares) / (2 * self.variance)).sum(axis=1)
        fits = (nearest <= self.farthest) & (explained > self.least_explained)
        return np.where(fits, squares.argmin(axis=1), -1), np.where(fits, confidence, 0.0)

    @property
    def used_features(self) -> list[str]:
        """The features that the steps keep."""
        used = self.features
        for step in self.fitted:
            if isinstance(step, Imputer | ExpressionNormaliser | FeatureSelector):
                kept = set(compress(step.features, step.kept))
                used = [name for name in used if name in kept] or used
        return used

    @property
    def _cut(self) -> int:
        """The number of steps before the samples are projected, or else of all."""
        projecting = (place for place, step in enumerate(self.fitted) if type(step) is FittedPCA)
        return next(projecting, len(self.fitted))

    def _place(self, data: Dataset, patterns_used: int | None = None) -> Placed:
        before, after = self.fitted[: self._cut], self.fitted[self._cut :]
        names, patterns = self.space, self.centres.T
        if after and isinstance(projection := after[0], FittedPCA):
            names, patterns = projection.features, np.c_[projection.means, projection.axes]
        squares, explained = [], []
        for block in in_blocks(data, before):
            at = positions(block.features, names)
            explained.append(_explained(block, patterns[at, :patterns_used]))
            points = reduce(lambda each, step: step(each), after, block)
            centres = self.centres[:, positions(points.features, self.space)]
            in_full = len(self.space) / len(points.features)
            squares.append(in_full * _squared_distances(to_dense(points.X), centres))
        return Placed(np.vstack(squares), np.concatenate(explained))

    def _least_explained(self, some: Dataset) -> float:
        copies = some.take(np.arange(TRIED_SAMPLES) % len(some.samples))
        X = np.random.default_rng(0).permuted(copies.dense().X, axis=1)
        by_chance = np.quantile(self._place(replace(copies, X=X)).explained, NEARLY_ALL)
        by_the_mean = np.quantile(self._place(some, patterns_used=1).explained, UNUSUAL)
        # Where real samples are explained no better than shuffled ones, this test can tell nothing.
        real = np.quantile(self._place(some).explained, 1 - NEARLY_ALL)
        return float(min(max(MARGIN * by_chance, by_the_mean / 2), real - abs(real) / 10))

    def as_stored(self) -> dict[str, Any]:
        """Return the model as plain values and arrays."""
        fitted = [
            [name, _as_stored(step, keys)]
            for step in self.fitted
            for name, (kind, keys) in _STORED_STEPS.items()
            if type(step) is kind
        ]
        return _as_stored(self, _STORED_MODEL) | {"fitted": fitted}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Model":
        fitted = [_from_stored(*_STORED_STEPS[name], step) for name, step in stored["fitted"]]
        return _from_stored(cls, _STORED_MODEL, {**stored, "fitted": fitted})


def _as_stored(record: Any, keys: str) -> dict[str, Any]:
    values = (getattr(record, field.name) for field in fields(record))
    return dict(zip(keys.split(), values, strict=True))


def _from_stored(kind: type, keys: str, stored: Mapping[str, Any]) -> Any:
    return kind(*(stored[key] for key in keys.split()))


def scale_of(data: Dataset) -> tuple[str, float]:
    """Return the kind of the values, gaps apart, and the share of them below zero."""
    X = np.nan_to_num(some_samples(data.X), posinf=0, neginf=0)
    return Scale.of(X).kind, float((X < 0).mean())


def _squared_distances(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.column_stack([np.square(points - centre).sum(axis=1) for centre in centres])


def _variance_towards_neighbours(
    squares: np.ndarray, labels: np.ndarray, centres: np.ndarray
) -> float:
    """Return the samples' mean squared offset from their centre, along the line to the next."""
    if len(centres) == 1:
        return 1.0
    rows, others = np.arange(len(labels)), squares.copy()
    others[rows, labels] = np.inf
    apart = _squared_distances(centres, centres)[labels, others.argmin(axis=1)]
    offsets = (squares[rows, labels] - others.min(axis=1) + apart) / (2 * np.sqrt(apart))
    return float(np.square(offsets).mean() + 1e-12 * apart.mean())


def _explained(data: Dataset, patterns: np.ndarray) -> np.ndarray:
    """Return the adjusted R² of each sample's regression on the patterns (features x patterns)."""
    d = len(patterns)
    patterns = patterns[:, : d // 2]  # with more, they would explain anything
    basis = np.linalg.qr(patterns - patterns.mean(axis=0)).Q
    means, deviations = sample_moments(data.X)
    along = (data.X @ basis - np.outer(means, basis.sum(axis=0))) / deviations[:, None]
    return 1 - (1 - np.square(along).sum(axis=1) / d) * (d - 1) / max(d - 1 - basis.shape[1], 1)
