"""Tests of the null hypothesis that the data has no clusters."""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.special import chdtrc

from kmbench.clustering.sample_checks import Cohort
from kmbench.clustering.sweep import cluster_centres, quick_search
from kmbench.core.dataset import Dataset
from kmbench.core.problem import Problem
from kmbench.data.fitted import BatchCentring, ExpressionNormaliser, group_means
from kmbench.engine.distance_tables import distances_to
from kmbench.engine.seeds import trial_seeds
from kmbench.numerics.matrices import missing_fraction, to_dense
from kmbench.numerics.pca import pca
from kmbench.stats.scores import crosstab

MAX_TESTED_SAMPLES = 2000
MIN_SUBJECTS = 20  # with fewer subjects, one sample of each would be too few to test
# The first stage tests this many samples. It is decisive if their statistic exceeds that of every
# null data set by this many standard deviations. That almost never happens by chance, so the second
# stage keeps its significance level.
FIRST_STAGE_SAMPLES, DECISIVE_MARGIN = 300, 3
MAX_COMPONENTS = 20
MAX_VALUES_OF_K = 6
MIN_SIMULATIONS = 199
MAX_CATEGORICAL_FEATURES = 40  # more categorical features add up to a nearly Gaussian distribution
BANDWIDTH = 0.2  # of the density estimate, as a fraction of the distance between two centres
Dip = Literal["clear", "unclear", "none"]


@dataclass(frozen=True)
class NullTest:
    p: float
    alpha: float
    n_simulations: int  # the number of null data sets

    @property
    def statement(self) -> str:
        """The p-value in words. At the lowest value that the simulations allow, it is a bound."""
        is_bound = self.n_simulations and self.p < 1.5 / (self.n_simulations + 1)
        return f"p {'≤' if is_bound else '='} {self.p:.3g}"

    @property
    def rejected(self) -> bool:
        return self.p <= self.alpha


@dataclass(frozen=True)
class NullTestInput:
    """The samples that are tested, and the properties of the data that affect the choice of k."""

    rows: np.ndarray
    points: np.ndarray
    is_expression: bool
    missing_fraction: float  # of the values in the file
    independence_p: float  # of the features, if they are all categorical; otherwise NaN


def null_test_input(cohort: Cohort, points: np.ndarray, seed: int) -> NullTestInput:
    """Return a random subset of the `points` or, for expression data, of the centred logarithms.

    Scaling the samples to unit length would turn one elongated Gaussian into two clusters."""
    raw, preprocessed, rows = cohort.raw, cohort.preprocessed, np.arange(len(points))
    if cohort.design.n_subjects >= MIN_SUBJECTS:
        rows = cohort.design.one_per_subject(seed)
    rows = np.sort(np.random.default_rng([seed, 2]).permutation(rows)[:MAX_TESTED_SAMPLES])
    normaliser = preprocessed.fitted_step(ExpressionNormaliser)
    missing = missing_fraction(raw.X)
    if normaliser is None or normaliser.features != preprocessed.complete.features:
        p = independence_p(raw.dense().X) if _is_categorical(raw) else np.nan
        return NullTestInput(rows, points[rows], False, missing, p)
    logs = normaliser.scale.logs(preprocessed.complete.take(rows).as_float64().X)
    centred = to_dense(logs[:, normaliser.kept]) - logs.mean(axis=1)[:, None]
    if batches := preprocessed.fitted_step(BatchCentring):
        codes = batches.codes(raw)[rows]
        batch_means = group_means(centred, codes, len(batches.batches))
        centred -= np.vstack([batch_means, centred.mean(axis=0)])[codes]
    return NullTestInput(rows, pca(centred, MAX_COMPONENTS).scores, True, missing, np.nan)


def _is_categorical(data: Dataset) -> bool:
    if len(data.features) > MAX_CATEGORICAL_FEATURES:
        return False
    numbers = np.delete(data.dense().X, list(data.categories), axis=1)
    return bool((np.isin(numbers, (0, 1)) | np.isnan(numbers)).all())


def gaussian_test(points: np.ndarray, k_max: int, alpha: float = 0.01, seed: int = 0) -> NullTest:
    """Test whether k-means fits the samples better than it fits a single Gaussian.

    Each null data set mixes the samples by a random rotation, which keeps the covariance matrix
    exactly. If the samples come from one Gaussian, of any covariance and dimension, the data is
    exchangeable with the null data sets, so the test is exact (Langsrud 2005, rotation tests).
    """
    rng = np.random.default_rng([seed, 1])
    if len(points) > FIRST_STAGE_SAMPLES:
        test, margin = _rotation_test(
            rng.permutation(points)[:FIRST_STAGE_SAMPLES], k_max, alpha, rng
        )
        if margin > DECISIVE_MARGIN:
            return test
    return _rotation_test(points, k_max, alpha, rng)[0]


def _rotation_test(
    points: np.ndarray, k_max: int, alpha: float, rng: np.random.Generator
) -> tuple[NullTest, float]:
    """Return the test, and the data's z-score minus that of the best null data set."""
    n = len(points)
    data = pca(points, min(MAX_COMPONENTS, max(1, n // 3))).scores
    k_max = Problem(data).count_distinct(min(k_max, n - 1))
    n_simulations = max(MIN_SIMULATIONS, round(2 / alpha) - 1)
    if k_max < 2:
        return NullTest(1.0, alpha, n_simulations), 0.0
    ks = np.unique(np.geomspace(2, k_max, MAX_VALUES_OF_K).round().astype(int)).tolist()
    lengths = np.linalg.norm(data, axis=0)
    sse = np.empty((n_simulations + 1, len(ks)))  # the first row is the real data
    for number, seeds in enumerate(
        trial_seeds(int(rng.integers(2**63)), 0, n_simulations + 1)[:, None]
    ):
        problem = Problem(_random_axes(rng, data.shape) * lengths if number else data)
        found = [quick_search().fit(problem, k, seeds).columns["objective"][0] for k in ks]
        sse[number] = problem.squared_units(np.array(found))
    # One statistic for all k, so that trying several does not inflate the false positive rate.
    fit = -np.log(sse / np.square(lengths).sum() + 1e-12)
    best = ((fit - fit.mean(axis=0)) / (fit.std(axis=0) + 1e-9)).max(axis=1)
    p = float((best >= best[0] - 1e-6).mean())
    return NullTest(p, alpha, n_simulations), best[0] - best[1:].max()


def _random_axes(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Return random orthonormal columns of mean zero."""
    noise = rng.standard_normal(shape)
    return np.linalg.qr(noise - noise.mean(axis=0)).Q


def independence_p(X: np.ndarray) -> float:
    """Return the p-value of Pearson's test, summed over the pairs of categorical features.

    Categorical data never looks Gaussian, so only dependence between the features is evidence of
    clusters."""
    statistic, dof = 0.0, 0
    for a, b in combinations([np.unique(column, return_inverse=True)[1] for column in X.T], 2):
        counts = crosstab(a, b)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(X)
        statistic += (np.square(counts - expected) / expected).sum()
        dof += a.max() * b.max()
    return float(chdtrc(dof, statistic)) if dof else np.nan


def density_dip(points: np.ndarray, labels: np.ndarray) -> Dip:
    """Return whether the density of the samples drops between neighbouring clusters.

    A uniform or skewed distribution is not Gaussian, but it is as dense at a cluster boundary as at
    the sparser of the two centres."""
    centres = cluster_centres(points, labels)
    separations = distances_to(centres, centres)
    np.fill_diagonal(separations, np.inf)
    counts = []
    for a, b in {tuple(sorted(pair)) for pair in enumerate(separations.argmin(axis=1))}:
        pair = points[(labels == a) | (labels == b)]
        along = (pair - centres[a]) @ (centres[b] - centres[a]) / separations[a, b]
        start, middle, end = (np.count_nonzero(abs(along - at) < BANDWIDTH) for at in (0, 0.5, 1))
        counts.append((middle, min(start, end)))
    # There is an entry for each pair of neighbours, and a last one for their total.
    between, within = np.vstack([counts, np.sum(counts, axis=0)]).T

    def excess(fraction: float) -> np.ndarray:
        """Return the boundary's count minus this fraction of the centre's, in standard errors."""
        return (between - fraction * within) / np.sqrt(
            np.maximum(between + fraction**2 * within, 1)
        )

    deep_overall = between[-1] < within[-1] / 2 and excess(1)[-1] < -2
    significant_pair = ((between < 0.75 * within) & (excess(1) < -3)).any()
    if deep_overall or significant_pair:
        return "clear"
    flat = excess(0.5)[-1] > 2 and between[-1] > 0.7 * within[-1]
    return "none" if flat else "unclear"
