"""What an analyst looks at first: empty samples, library sizes and outliers."""

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset
from kmbench.data.fitted import ExpressionNormaliser
from kmbench.data.recipes import Preprocessed
from kmbench.errors import counted, listing
from kmbench.numerics.matrices import is_sparse, stored_values, with_values

LIBRARY_SIZE = "library size"
GENES_DETECTED = "genes detected"
MISSING = "missing values"
SOME_ZEROS = 0.05  # from this share on, zeros are genes that were not detected
SHALLOW = 0.1  # a library of less than this share of the median is named
NEIGHBOUR = 2  # a sample's isolation is the distance to this one, so that a pair is isolated too
REFERENCE_SAMPLES = 500  # among which neighbours are sought
FAR_OUT = 3  # quartile ranges above the upper quartile, after Tukey, of the logs of the isolations
ISOLATED = 2  # and at least this many times their median
SIZEABLE = 10  # a cluster of so many samples sets a median of its own
_ROWS_AT_ONCE = 2000


def cell_counts(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each sample, how many of its values are missing, and how many are 0."""
    values, d = stored_values(data.X), len(data.features)
    missing = np.zeros(len(data.samples), int)
    if np.isnan(values).any():
        missing = with_values(data.X, np.isnan(values)).sum(axis=1)
    if is_sparse(data.X):
        return missing, d - np.diff((data.X if values.all() else data.X != 0).indptr)
    return missing, d - np.count_nonzero(values, axis=1)


def depths(preprocessed: Preprocessed) -> dict[str, pd.Series]:
    """Return how deeply each sample was measured, where the values tell."""
    profiles, data = preprocessed.fitted_step(ExpressionNormaliser), preprocessed.complete
    if profiles and profiles.kind == "counts":
        return {LIBRARY_SIZE: pd.Series(data.X.sum(axis=1))}
    if profiles and (zeros := cell_counts(data)[1]).mean() > SOME_ZEROS * len(data.features):
        return {GENES_DETECTED: pd.Series(len(data.features) - zeros, dtype=float)}
    return {}


def gaps(raw: Dataset) -> dict[str, pd.Series]:
    """Return each sample's number of missing values, if there are any."""
    missing = cell_counts(raw)[0]
    return {MISSING: pd.Series(missing, dtype=float)} if missing.any() else {}


def sample_warnings(
    samples: list[str], empty: list[str], measured: dict[str, pd.Series], outlying: np.ndarray
) -> list[str]:
    """Return a sentence for each kind of doubtful sample. `measured` is from `depths`."""
    names = np.array(samples, object)
    doubtful = {"with no counts or no values, left out and given the cluster -1": empty}
    for name, values in measured.items():
        doubtful[f"with under a tenth of the median {name}"] = names[
            values < SHALLOW * values.median()
        ].tolist()
    doubtful["far from all others, and perhaps faulty"] = names[outlying].tolist()
    return [
        f"{counted(len(found), 'sample')} {what}: {listing(found, 10)}."
        for what, found in doubtful.items()
        if found
    ]


def outliers(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the positions of the isolated samples, the most isolated first."""
    n = len(points)
    if n <= 2 * NEIGHBOUR + 1:
        return np.empty(0, int)
    chosen = np.random.default_rng(0).permutation(n)[:REFERENCE_SAMPLES]
    norms, squares = np.square(points).sum(axis=1), np.empty(n)
    for start in range(0, n, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, n))
        table = norms[chosen] - 2 * points[rows] @ points[chosen].T
        table[rows[:, None] == chosen] = np.inf
        squares[rows] = np.partition(table, NEIGHBOUR - 1)[:, NEIGHBOUR - 1] + norms[rows]
    # Among copies of a few points, distances are rounding errors, and every other looks far.
    isolations = np.sqrt(squares.clip(0))
    lower, median, upper = np.quantile(isolations, [0.25, 0.5, 0.75])
    if lower <= 1e-6 * np.sqrt(norms.mean()):
        return np.empty(0, int)
    # In a wide cluster beside tight ones, every sample is isolated.
    by_cluster = pd.Series(isolations).groupby(labels)
    usual = by_cluster.transform("median").where(by_cluster.transform("size") >= SIZEABLE, 0)
    limits = np.maximum(usual, median) * max((upper / lower) ** FAR_OUT * upper / median, ISOLATED)
    far = np.flatnonzero(isolations > limits)
    return far[np.argsort(-isolations[far])]
