"""Detect features that are not measurements, such as read totals among log expression values.

Only a table on a bounded scale is checked. On a linear scale, a real gene such as a globin may
exceed all the others by orders of magnitude.
"""

import numpy as np

MIN_FEATURES = 50  # the features of a narrower table may have different units
INSPECTED_SAMPLES = 30
# The bound of the scale is the largest magnitude outside this many of the largest features.
MIN_TRIMMED_FEATURES, TRIMMED_FRACTION = 5, 0.02
MAX_BOUND = 40  # no instrument reports more than 2 to this power
# A suspect's median magnitude exceeds a multiple of the bound, and the log2 of any gene's count.
MIN_RATIO_TO_BOUND, MIN_MAGNITUDE = 3, 25
MAX_SKEWNESS = 1.5  # the non-zero values of linear-scale data are more skewed
MAX_GENE_VALUE = 1e6  # on any scale, no gene exceeds this while the others are bounded


def unlike_features(X: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of X that lie far outside the scale of all the others."""
    found = np.zeros(X.shape[1], bool)
    if X.shape[1] < MIN_FEATURES:
        return found
    X = X[:: 1 + len(X) // INSPECTED_SAMPLES]
    maxima = np.max(abs(X), axis=0, where=np.isfinite(X), initial=0)
    n_trimmed = max(MIN_TRIMMED_FEATURES, int(TRIMMED_FRACTION * len(maxima)))
    bound = np.partition(maxima, -n_trimmed - 1)[-n_trimmed - 1]
    limit = max(MIN_RATIO_TO_BOUND * bound, MIN_MAGNITUDE)
    if bound > MAX_BOUND or maxima.max() <= limit:
        return found
    is_large = maxima > limit
    medians = np.nanmedian(abs(X[:, is_large]), axis=0)
    found[is_large] = medians > (limit if _is_log_like(X[:, ~is_large]) else MAX_GENE_VALUE)
    return found


def _is_log_like(X: np.ndarray) -> bool:
    """Return whether the non-zero values are mostly fractional, and are not strongly skewed."""
    values = X[np.isfinite(X) & (X != 0)]
    if 2 * np.count_nonzero(values % 1) <= len(values):
        return False
    deviations = values - values.mean()
    return bool(np.mean(deviations**3) < MAX_SKEWNESS * deviations.std() ** 3)
