"""For methods that cluster in other coordinates than the data's: the way there, and the way by
which new samples follow."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from kmbench.core.problem import Problem
from kmbench.engine.arrays import kernel_input
from kmbench.engine.distinct import distinct_rows
from kmbench.engine.threads import blas_in_turn
from kmbench.numerics.pca import pca
from kmbench.numerics.scaling import Scaling

Rule = Callable[[np.ndarray], np.ndarray]  # from samples to labels

_NEGLIGIBLE_VARIANCE = 1e-24  # as a share of the largest; anything less is rounding
_DIGITS_THAT_COUNT = 1e10  # scores that agree to this many parts are one sample
_NARROW_COLUMNS = 128  # with no more, BLAS's threads gain nothing on the components


@dataclass(frozen=True)
class Predictor:
    """Labels new samples by a rule that works in a method's own coordinates."""

    rule: Rule
    scaling: Scaling
    axes: np.ndarray | None = None  # features x components, if the method projects
    offset: np.ndarray | float = 0.0  # added after projecting

    def __call__(self, X: np.ndarray) -> np.ndarray:
        points = self.scaling.transform(X)
        if self.axes is not None:
            points = kernel_input(points @ self.axes + self.offset)
        return self.rule(points)


@dataclass(frozen=True)
class Projection:
    """A problem's samples on its leading principal components."""

    problem: Problem
    scores: np.ndarray  # samples x components, in the units of `problem.coords`
    axes: np.ndarray  # columns of `problem.coords` x components

    def feature_axes(self) -> np.ndarray:
        """Return the axes in the data's features (features x components)."""
        if not self.problem.reduced:
            return self.axes
        X = self.problem.unreduced
        return np.linalg.lstsq(X - X[0], self.scores - self.scores[0])[0]

    def predictor(self, rule: Rule, feature_axes: np.ndarray) -> Predictor:
        """Return a rule on scores as one on new samples."""
        from_first_sample = Scaling(self.problem.X[0].copy(), self.problem.unit)
        return Predictor(rule, from_first_sample, feature_axes, self.scores[0])


def project(problem: Problem, k: int, how_many: Callable[[np.ndarray], int]) -> Projection:
    """Return as many components as `how_many` chooses from the nonzero variances, largest first.

    If so few would not tell k samples apart, the data stays as it is."""
    X = problem.coords
    with blas_in_turn() if X.shape[1] <= _NARROW_COLUMNS else nullcontext():
        components = pca(X)
    largest = components.variances[0]
    variances = components.variances[components.variances > _NEGLIGIBLE_VARIANCE * largest]
    if len(variances):
        count = min(len(variances), how_many(variances))
        _, first_equal_row = distinct_rows(X, problem.n)
        scores = components.scores[first_equal_row, :count]  # equal rows stay exactly equal
        rounded = np.rint(scores * (_DIGITS_THAT_COUNT / np.sqrt(problem.n * largest)))
        if distinct_rows(kernel_input(rounded), k)[0] == k:
            return Projection(problem, kernel_input(scores), components.axes[:, :count])
    return Projection(problem, X, np.eye(X.shape[1]))
