"""The pipeline of `kmbench cluster` at a given k: the steps that suit the data, then k-means."""

from dataclasses import dataclass

import numpy as np

from kmbench.core.dataset import Dataset, numbered
from kmbench.core.problem import Problem
from kmbench.core.trials import Fit
from kmbench.data.recipes import in_blocks, preprocess
from kmbench.data.steps import Fitted
from kmbench.methods.registry import find, register
from kmbench.methods.restarts import best_of
from kmbench.numerics.scaling import nearest_centres

# Trials of the search. Even on large data, one alone too often misses a small cluster.
MOST_TRIALS, FEWEST_TRIALS = 5, 3
MANY_COORDINATES = 100_000


@dataclass(frozen=True)
class NearestCentre:
    """Takes new samples through the fitted steps, and gives each the nearest centre's label."""

    fitted: list[Fitted]
    centres: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        blocks = in_blocks(_unnamed(X), self.fitted)
        return np.concatenate([nearest_centres(block.X, self.centres) for block in blocks])


@register(
    "auto",
    "Preprocesses as suits the data, above all gene expression, then searches for the lowest SSE",
    source="kmbench",
    deterministic=True,
    all_features=True,
)
def auto(problem: Problem, k: int, rng: np.random.Generator) -> Fit:
    preprocessed = preprocess(_unnamed(problem.X))
    prepared = Problem(preprocessed.prepared.X)
    fitted, note = preprocessed.fitted, preprocessed.statement
    # Samples of one profile come out of the expression recipe equal but for rounding.
    rounded = Problem(prepared.X.round(9)) if preprocessed.name == "expression" else prepared
    if rounded.count_distinct(k) < k:
        prepared, fitted = problem, []
        note = "Preprocessing left too few distinct samples, so they were clustered as they are."
    labels = best_of(find("swap-kmeans"), prepared, k, 0, trials_for(prepared)).labels
    predictor = NearestCentre(fitted, prepared.centres(labels))
    return Fit(labels, notes=[note], model=lambda: {"predictor": predictor})


def trials_for(problem: Problem) -> int:
    """Return how many trials `auto` and `cluster` keep the best of."""
    return FEWEST_TRIALS if problem.coords.size > MANY_COORDINATES else MOST_TRIALS


def _unnamed(X: np.ndarray) -> Dataset:
    return Dataset("the data", X, None, numbered(len(X)), numbered(X.shape[1]))
