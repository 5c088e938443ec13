"""Checks against "there are no clusters"."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from kmbench.clustering.sweep import quick_search
from kmbench.core.dataset import Dataset
from kmbench.core.problem import Problem
from kmbench.data.fitted import ExpressionNormaliser
from kmbench.data.recipes import Preprocessed
from kmbench.engine.arrays import kernel_input
from kmbench.engine.clusters import means
from kmbench.engine.distance_tables import distances_to
from kmbench.engine.seeds import trial_seeds
from kmbench.numerics.matrices import stored_values, to_dense
from kmbench.numerics.pca import pca
from kmbench.stats.scores import crosstab

MOST_TESTED = 2000  # samples
# A first look at fewer settles the matter if they lead every cloud by so many deviations. Chance
# all but never gives that, so the second look keeps its level.
FIRST_LOOK, OVERWHELMING = 300, 3
MOST_COMPONENTS = 20
MOST_VALUES_OF_K = 6
FEWEST_CLOUDS = 199
MOST_CATEGORICAL = 40  # more such features than this add up to a near-Gaussian cloud
BAND = 0.2  # of the way between two centres, on each side of where density is counted
Dip = Literal["clear", "unclear", "none"]


@dataclass(frozen=True)
class NullTest:
    p: float
    alpha: float
    clouds: int  # the number of null data sets

    @property
    def rejected(self) -> bool:
        return self.p <= self.alpha


@dataclass(frozen=True)
class Tested:
    """The samples that the checks look at."""

    rows: np.ndarray
    points: np.ndarray
    is_expression: bool
    missing: float  # the share of the file's values
    independence_p: float  # of the features, if they are all categorical; otherwise NaN


def tested_points(
    raw: Dataset, preprocessed: Preprocessed, points: np.ndarray, seed: int
) -> Tested:
    """Return some of the prepared `points` or, for expression data, their centred logarithms.

    Giving the samples one length would turn one long cloud into two clusters."""
    rows = np.sort(np.random.default_rng([seed, 2]).permutation(len(points))[:MOST_TESTED])
    profiles = preprocessed.fitted_step(ExpressionNormaliser)
    missing = np.isnan(stored_values(raw.X)).sum() / np.prod(raw.X.shape, dtype=float)
    if profiles is None or profiles.features != preprocessed.complete.features:
        p = independence_p(raw.dense().X) if _is_categorical(raw) else np.nan
        return Tested(rows, points[rows], False, missing, p)
    logs = profiles.scale.logs(preprocessed.complete.X[rows])
    centred = to_dense(logs[:, profiles.kept]) - logs.mean(axis=1)[:, None]
    return Tested(rows, pca(centred, MOST_COMPONENTS).scores, True, missing, np.nan)


def _is_categorical(data: Dataset) -> bool:
    if len(data.features) > MOST_CATEGORICAL:
        return False
    numbers = np.delete(data.dense().X, list(data.categories), axis=1)
    return bool((np.isin(numbers, (0, 1)) | np.isnan(numbers)).all())


def gaussian_test(points: np.ndarray, k_max: int, alpha: float = 0.01, seed: int = 0) -> NullTest:
    """Test whether k-means fits the samples better than it fits one Gaussian cloud.

    Each null cloud mixes the samples by a random rotation, which keeps the covariance matrix
    exactly. If the samples come from one Gaussian, whatever its covariance and dimension, the
    data is just one more such cloud, so the test is exact (Langsrud 2005, rotation tests).
    """
    rng = np.random.default_rng([seed, 1])
    if len(points) > FIRST_LOOK:
        test, lead = _rotation_test(rng.permutation(points)[:FIRST_LOOK], k_max, alpha, rng)
        if lead > OVERWHELMING:
            return test
    return _rotation_test(points, k_max, alpha, rng)[0]


def _rotation_test(
    points: np.ndarray, k_max: int, alpha: float, rng: np.random.Generator
) -> tuple[NullTest, float]:
    """Return the test, and by how many deviations the data's fit leads that of the best cloud."""
    n = len(points)
    data = pca(points, min(MOST_COMPONENTS, max(1, n // 3))).scores
    k_max = Problem(data).count_distinct(min(k_max, n - 1))
    clouds = max(FEWEST_CLOUDS, round(2 / alpha) - 1)
    if k_max < 2:
        return NullTest(1.0, alpha, clouds), 0.0
    ks = np.unique(np.geomspace(2, k_max, MOST_VALUES_OF_K).round().astype(int)).tolist()
    lengths = np.linalg.norm(data, axis=0)
    sse = np.empty((clouds + 1, len(ks)))  # the data's, then each cloud's
    for number, seeds in enumerate(trial_seeds(int(rng.integers(2**63)), 0, clouds + 1)[:, None]):
        problem = Problem(_random_axes(rng, data.shape) * lengths if number else data)
        found = [quick_search().fit(problem, k, seeds).columns["objective"][0] for k in ks]
        sse[number] = problem.squared_units(np.array(found))
    # One statistic for all k, so that trying several does not raise the rate of false alarms.
    fit = -np.log(sse / np.square(lengths).sum() + 1e-12)
    best = ((fit - fit.mean(axis=0)) / (fit.std(axis=0) + 1e-9)).max(axis=1)
    return NullTest(float((best >= best[0] - 1e-6).mean()), alpha, clouds), best[0] - best[1:].max()


def _random_axes(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return random orthonormal columns of mean zero."""
    noise = rng.standard_normal(shape)
    return np.linalg.qr(noise - noise.mean(axis=0)).Q


def independence_p(X: np.ndarray) -> float:
    """Return the p-value of Pearson's test, summed over the pairs of categorical features.

    Categories fall into lumps that no Gaussian matches, so only their going together is evidence
    of clusters."""
    statistic, freedom = 0.0, 0
    for a, b in combinations([np.unique(column, return_inverse=True)[1] for column in X.T], 2):
        counts = crosstab(a, b)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(X)
        statistic += (np.square(counts - expected) / expected).sum()
        freedom += a.max() * b.max()
    return float(chdtrc(freedom, statistic)) if freedom else np.nan


def density_dip(points: np.ndarray, labels: np.ndarray) -> Dip:
    """Return whether the samples thin out between neighbouring clusters.

    A flat or skewed cloud is not Gaussian, but it is as dense at a boundary as at the sparser of
    the two centres."""
    centres = means(kernel_input(points), labels, int(labels.max()) + 1)[0]
    apart = distances_to(kernel_input(centres), kernel_input(centres))
    np.fill_diagonal(apart, np.inf)
    counts = []
    for a, b in {tuple(sorted(pair)) for pair in enumerate(apart.argmin(axis=1))}:
        pair = points[(labels == a) | (labels == b)]
        along = (pair - centres[a]) @ (centres[b] - centres[a]) / apart[a, b]
        start, middle, end = (np.count_nonzero(abs(along - at) < BAND) for at in (0, 0.5, 1))
        counts.append((middle, min(start, end)))
    # Each pair of neighbours, then all of them together.
    between, within = np.vstack([counts, np.sum(counts, axis=0)]).T

    def excess(share: float) -> np.ndarray:
        """Return the boundary's count less this share of the centre's, in standard errors."""
        return (between - share * within) / np.sqrt(np.maximum(between + share**2 * within, 1))

    deep_overall = between[-1] < within[-1] / 2 and excess(1)[-1] < -2
    certain_somewhere = ((between < 0.75 * within) & (excess(1) < -3)).any()
    if deep_overall or certain_somewhere:
        return "clear"
    flat = excess(0.5)[-1] > 2 and between[-1] > 0.7 * within[-1]
    return "none" if flat else "unclear"
