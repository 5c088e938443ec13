"""The first cohort's distribution of profiles, with which new samples are compared.

It is a Gaussian mixture with one factor-analytic covariance matrix, so it holds no sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from kmbench.core.dataset import Dataset
from kmbench.data.expression import or_one
from kmbench.data.fitted import group_means, positions
from kmbench.numerics.pca import pca

# There is a factor for every few samples, so that the factors do not span any single sample.
MAX_FACTORS, SAMPLES_PER_FACTOR = 20, 4
MIN_TYPICALITY = 0.05  # a less typical sample is assigned to no cluster
QUANTILE_LEVELS = np.linspace(0, 1, 201)
SIMULATED_SAMPLES = 500
# A centred cohort needs this fraction of the first cohort's mean correlation with its centres.
MIN_CORRELATION_RATIO = 0.5
# The expected shift is never taken to be below that of a mean of this many samples. Otherwise two
# large cohorts would show a shift that is too small to matter.
MAX_EFFECTIVE_SAMPLES = 25


@dataclass(frozen=True, eq=False)
class Reference:
    """The Gaussian mixture, and the cross-validated distribution of the misfits."""

    features: list[str]  # of the profiles
    sizes: np.ndarray  # of the clusters
    means: np.ndarray  # clusters x features
    loadings: np.ndarray  # factors x features: the leading components within the clusters
    noise: np.ndarray  # each feature's residual variance, after the clusters and the factors
    is_normalised: bool  # whether each profile is a standardised sample of expression values
    # The mean and standard deviation of each of the `misfits` among held-out samples, and the
    # quantiles of the largest standardised misfit of each such sample.
    misfit_means: np.ndarray
    misfit_deviations: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def fit(
        cls,
        profiles: Dataset,
        labels: np.ndarray,
        sizes: np.ndarray,
        is_normalised: bool,
        held_out: np.ndarray,
    ) -> "Reference":
        """Fit the mixture. `held_out` holds the samples' `misfits` under cross-validation."""
        means = group_means(profiles.X, labels, len(sizes))
        residuals = (profiles.X - means[labels]) * np.sqrt(len(labels) / (len(labels) - len(sizes)))
        n_factors = min(MAX_FACTORS, (len(labels) - len(sizes)) // SAMPLES_PER_FACTOR)
        components = pca(residuals, max(n_factors, 1))
        loadings = (components.axes * np.sqrt(components.variances)).T[:n_factors]
        noise = (residuals.var(axis=0) - np.square(loadings).sum(axis=0)).clip(0)
        # Identical samples have misfits that differ only by rounding errors.
        rounding = 1e-9 * (1 if is_normalised else abs(means).max() or 1)
        centres, deviations = held_out.mean(axis=0), held_out.std(axis=0) + rounding
        largest = ((held_out - centres) / deviations).max(axis=1)
        # With Weibull's plotting positions, the i-th of n values exceeds i / (n + 1) of new ones.
        quantiles = np.quantile(largest, QUANTILE_LEVELS, method="weibull") + 1e-3
        return cls(
            profiles.features,
            sizes,
            means,
            loadings,
            noise,
            is_normalised,
            centres,
            deviations,
            quantiles,
        )

    @property
    def mean(self) -> np.ndarray:
        return self.sizes @ self.means / self.sizes.sum()

    @property
    def within_variance(self) -> float:
        """The variance within the clusters, summed over the features."""
        return float(self.noise.sum() + np.square(self.loadings).sum())

    @property
    def total_variance(self) -> float:
        between = self.sizes @ np.square(self.means - self.mean).sum(axis=1) / self.sizes.sum()
        return self.within_variance + float(between)

    def misfits(self, X: np.ndarray) -> np.ndarray:
        return misfits(X, self.means, self.mean, self.is_normalised)

    def typicality(self, X: np.ndarray) -> np.ndarray:
        """Return the estimated fraction of the population that fits worse than each profile."""
        largest = ((self.misfits(X) - self.misfit_means) / self.misfit_deviations).max(axis=1)
        return (1 - np.interp(largest, self.quantiles, QUANTILE_LEVELS)).round(4)

    def has_clusters(self, X: np.ndarray) -> bool:
        """Return whether centred profiles vary in the directions of the clusters.

        Centring gives any samples the right mean, even those of one foreign tissue."""
        if not self.is_normalised:  # the Euclidean distances reveal such samples anyway
            return True
        correlation, expected = 1 - self.misfits(X)[:, 1].mean(), 1 - self.misfit_means[1]
        return bool(correlation >= MIN_CORRELATION_RATIO * expected)

    def simulate(self) -> np.ndarray:
        """Return random profiles from the mixture (samples x features)."""
        rng, n = np.random.default_rng(0), SIMULATED_SAMPLES
        clusters = rng.choice(len(self.sizes), n, p=self.sizes / self.sizes.sum())
        factors = rng.standard_normal((n, len(self.loadings)))
        noise = rng.standard_normal((n, len(self.noise))) * np.sqrt(self.noise)
        return self.means[clusters] + factors @ self.loadings + noise

    def restricted(self, features: list[str]) -> "Reference":
        """Return the reference for profiles that have only these features.

        Simulated samples show how the absent features change the distribution of the misfits."""
        columns = positions(features, self.features)
        subset = replace(
            self,
            features=features,
            means=self.means[:, columns],
            loadings=self.loadings[:, columns],
            noise=self.noise[columns],
        )
        if len(columns) == len(self.features):
            return subset
        X = self.simulate()
        before, after = self.misfits(X), subset.misfits(X[:, columns])
        ratios = or_one(after.std(axis=0)) / or_one(before.std(axis=0))
        return replace(
            subset,
            misfit_means=after.mean(axis=0) + ratios * (self.misfit_means - before.mean(axis=0)),
            misfit_deviations=ratios * self.misfit_deviations,
        )

    def shift_ratio(self, X: np.ndarray) -> float:
        """Return the squared shift of the profiles' mean, divided by its expectation by chance.

        A change in the class proportions moves the mean within the span of the centres and the
        factors, so only the part of the shift outside that span counts."""
        directions = np.vstack([self.means - self.mean, self.loadings])[: X.shape[1] // 2].T
        shift = X.mean(axis=0) - self.mean
        outside = shift - directions @ np.linalg.lstsq(directions, shift)[0]
        fraction = max(1 / len(X) + 1 / self.sizes.sum(), 1 / MAX_EFFECTIVE_SAMPLES)
        return float(outside @ outside / (fraction * self.within_variance or 1))


def misfits(X: np.ndarray, means: np.ndarray, mean: np.ndarray, is_normalised: bool) -> np.ndarray:
    """Return each profile's distances from its nearest cluster (samples x measures).

    The measure is the Euclidean distance or, for expression data, the correlation distance. The
    correlation is taken both before and after subtracting the overall `mean`, because a foreign
    tissue can lack either the profile that all clusters share or that of any single cluster."""
    if not is_normalised:
        return cdist(X, means).min(axis=1, keepdims=True)
    pairs = [(X, means), (X - mean, means - mean)]
    return np.column_stack([1 - (_unit(a) @ _unit(b).T).max(axis=1) for a, b in pairs])


def _unit(X: np.ndarray) -> np.ndarray:
    """Return the centred rows at unit length. A row that is zero up to rounding stays zero."""
    X = X - X.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(X, axis=1, keepdims=True)
    return X / np.where(lengths > 1e-9, lengths, np.inf)
