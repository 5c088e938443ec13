"""Projection of the samples on principal components, and prediction for new samples."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from kmbench.core.problem import Problem
from kmbench.engine.arrays import kernel_input
from kmbench.engine.rows import distinct_rows
from kmbench.engine.threads import limit_blas_during_team
from kmbench.numerics.pca import pca
from kmbench.numerics.scaling import Scaling

LabelFunction = Callable[[np.ndarray], np.ndarray]  # maps samples to labels

_NEGLIGIBLE_VARIANCE = 1e-24  # a variance below this fraction of the largest is rounding error
_SCORE_RESOLUTION = 1e10  # scores that agree to one part in this many count as equal
_MAX_SERIAL_COLUMNS = 128  # up to this width, BLAS threads do not speed up PCA


@dataclass(frozen=True)
class Predictor:
    """Transforms new samples to a method's own coordinates, and labels them there."""

    label_samples: LabelFunction
    scaling: Scaling
    axes: np.ndarray | None = None  # features x components, if the method projects
    offset: np.ndarray | float = 0.0  # added after projecting

    def __call__(self, X: np.ndarray) -> np.ndarray:
        points = self.scaling.transform(X)
        if self.axes is not None:
            points = kernel_input(points @ self.axes + self.offset)
        return self.label_samples(points)


@dataclass(frozen=True)
class Projection:
    """A problem's samples, projected on its leading principal components."""

    problem: Problem
    scores: np.ndarray  # samples x components, in the units of `problem.coords`
    axes: np.ndarray  # columns of `problem.coords` x components

    @property
    def scaling(self) -> Scaling:
        """The map to the units of the scores, with the first sample as the origin."""
        return Scaling(self.problem.X[0].copy(), self.problem.unit)

    def feature_axes(self) -> np.ndarray:
        """Return the principal axes in the original features (features x components)."""
        if not self.problem.reduced:
            return self.axes
        X = self.problem.unreduced
        return np.linalg.lstsq(X - X[0], self.scores - self.scores[0])[0]

    def predictor(self, label_samples: LabelFunction, feature_axes: np.ndarray) -> Predictor:
        """Return a predictor that projects new samples, and then labels their scores."""
        return Predictor(label_samples, self.scaling, feature_axes, self.scores[0])


def project(
    problem: Problem, k: int, choose_n_components: Callable[[np.ndarray], int]
) -> Projection:
    """Project the samples on their leading principal components.

    `choose_n_components` receives the nonzero variances in decreasing order, and returns how many
    to keep. If that would leave fewer than k distinct samples, the data is not projected."""
    X = problem.coords
    with limit_blas_during_team() if X.shape[1] <= _MAX_SERIAL_COLUMNS else nullcontext():
        components = pca(X)
    largest = components.variances[0]
    variances = components.variances[components.variances > _NEGLIGIBLE_VARIANCE * largest]
    if len(variances):
        count = min(len(variances), choose_n_components(variances))
        _, first_equal_row = distinct_rows(X, problem.n)
        scores = components.scores[first_equal_row, :count]  # equal rows stay exactly equal
        rounded = np.rint(scores * (_SCORE_RESOLUTION / np.sqrt(problem.n * largest)))
        if distinct_rows(kernel_input(rounded), k)[0] == k:
            return Projection(problem, kernel_input(scores), components.axes[:, :count])
    return Projection(problem, X, np.eye(X.shape[1]))
