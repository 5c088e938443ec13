"""The pipeline of `kmbench cluster` at a given k: automatic preprocessing, then `swap-kmeans`."""

from dataclasses import dataclass

import numpy as np

from kmbench.core.dataset import Dataset, default_names
from kmbench.core.problem import Problem
from kmbench.core.trials import Fit
from kmbench.data.recipes import preprocess, transform
from kmbench.data.steps import Fitted
from kmbench.methods.registry import find, register
from kmbench.methods.restarts import best_of
from kmbench.numerics.nearest import nearest_centres

# The number of trials of the search. Even on large data, one trial often misses a small cluster.
MAX_TRIALS, MIN_TRIALS = 5, 3
LARGE_DATA_VALUES = 100_000  # larger data gets MIN_TRIALS


@dataclass(frozen=True)
class NearestCentre:
    """Applies the fitted steps to new samples, and assigns each to the nearest centre."""

    fitted: list[Fitted]
    centres: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return nearest_centres(transform(_unnamed(X), self.fitted).X, self.centres)


@register(
    "auto",
    "Automatic preprocessing, designed for gene expression, followed by swap-kmeans",
    source="kmbench",
    deterministic=True,
    all_features=True,
)
def auto(problem: Problem, k: int, rng: np.random.Generator) -> Fit:
    preprocessed = preprocess(_unnamed(problem.X))
    prepared = Problem(preprocessed.prepared.X)
    fitted, note = preprocessed.fitted, preprocessed.statement
    # The expression recipe makes proportional samples equal, apart from rounding errors.
    rounded = Problem(prepared.X.round(9)) if preprocessed.name == "expression" else prepared
    if rounded.count_distinct(k) < k:
        prepared, fitted = problem, []
        note = "Preprocessing left fewer than k distinct samples, so the raw data was clustered."
    labels = best_of(find("swap-kmeans"), prepared, k, 0, trials_for(prepared)).labels
    predictor = NearestCentre(fitted, prepared.centres(labels))
    return Fit(labels, notes=[note], model=lambda: {"predictor": predictor})


def trials_for(problem: Problem) -> int:
    """Return the number of trials from which `auto` and `cluster` choose the best."""
    return MIN_TRIALS if problem.coords.size > LARGE_DATA_VALUES else MAX_TRIALS


def _unnamed(X: np.ndarray) -> Dataset:
    return Dataset("the data", X, None, default_names(len(X)), default_names(X.shape[1]))
