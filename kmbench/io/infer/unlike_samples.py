"""Detect columns that were read as samples but hold something else, such as gene lengths.

Such a column is correlated with no sample, and its values have another distribution. An outlying
tumour differs only in the first way, and a deep library only in the second. A failed library may
differ in both, but it has many undetected features or is named and placed like the other samples.
"""

import re
from collections import Counter

import numpy as np
import pandas as pd

MIN_FEATURES = 10
MIN_INSPECTED_FEATURES = 200
INSPECTED_CELLS = 300_000
COMPARED_SAMPLES = 200
# A column is suspect if its Kolmogorov-Smirnov distance from the median distribution exceeds a
# limit, and its Spearman correlation with every ordinary sample is below a limit.
MAX_DISTANCE, MIN_CORRELATION = 0.5, 0.7
MIN_CORRELATION_WITHOUT_PROFILE = 0.55  # if the ordinary samples are themselves weakly correlated
# These stricter limits apply to a column whose name breaks the pattern of the others. The second
# pair applies if the ordinary samples are all correlated, so that a low correlation is unusual.
MAX_DISTANCE_ODD_NAME = 0.3
MAX_DISTANCE_UNCORRELATED, UNCORRELATED = 0.15, 0.3
# The critical value of the Kolmogorov-Smirnov test at p = 0.001, before division by sqrt(n).
KS_CRITICAL_VALUE = 2.0
MIN_UNDETECTED_FRACTION = 0.05
MAX_MAGNITUDE_RATIO = 20  # a failed library never has values this many times larger than usual

_BARCODE = r"[A-Z\d]+([-.][A-Z\d]+){2,}|[ACGT]{8,}.*"


def unlike_samples(X: np.ndarray, names: list[str] | None) -> np.ndarray:
    """Return a mask of the rows of X, of shape (samples, features), that cannot be samples."""
    X = X[:, :: max(1, X.shape[1] // max(INSPECTED_CELLS // len(X), MIN_INSPECTED_FEATURES))]
    X = np.where(np.isfinite(X), X, np.nan)
    counts = np.isfinite(X).sum(axis=1)
    is_usable, found = counts >= MIN_FEATURES, np.zeros(len(X), bool)
    is_named_alike = _follows_naming_pattern(names) if names else found.copy()
    is_named_oddly = ~is_named_alike & (is_named_alike.mean() > 0.25)
    is_reference = is_usable & ~is_named_oddly
    if not is_reference.any():
        return found
    distances = _distances(X, is_reference)
    distances[distances < KS_CRITICAL_VALUE / np.sqrt(np.maximum(counts, 1))] = 0
    has_other_type = is_usable & _differs_in_integrality(X, is_reference)
    differs = distances > np.where(is_named_oddly, MAX_DISTANCE_ODD_NAME, MAX_DISTANCE)
    differs = (is_usable & differs) | has_other_type
    suspects = differs | (is_usable & is_named_oddly & (distances > MAX_DISTANCE_UNCORRELATED))
    if not suspects.any():
        return found
    if not (ordinary := np.flatnonzero(is_usable & ~suspects)).size:
        return differs

    others = X[ordinary[:: 1 + len(ordinary) // COMPARED_SAMPLES]]
    ranks = _standard_ranks(others)
    correlations = (_standard_ranks(X[suspects]) @ ranks.T).max(axis=1)
    if np.median(ranks @ ranks.T) > MIN_CORRELATION:
        limits = np.where(differs[suspects], MIN_CORRELATION, UNCORRELATED)
    else:
        limits = np.where(differs[suspects], MIN_CORRELATION_WITHOUT_PROFILE, -1)
    magnitude, lowest = np.median(np.nanmean(abs(others), axis=1)), np.nanmin(others)
    usual_low, usual_high = np.nanquantile(others, [0.05, 0.95])
    for i in np.flatnonzero(suspects)[correlations < limits]:
        values = X[i, np.isfinite(X[i])]
        level = np.median(abs(values))
        is_among_samples = ordinary[0] < i < ordinary[-1] and not is_named_oddly[i]
        low, high = np.quantile(values, [0.05, 0.95])
        is_noisy = low < usual_low and high > usual_high
        is_plausible = is_named_alike[i] or is_among_samples or is_noisy
        could_be_sample = is_plausible and not has_other_type[i]
        if not (is_named_oddly[i] and level > 2 * magnitude):
            could_be_sample |= _has_undetected_features(
                values, 0 if has_other_type[i] and np.ptp(values) else lowest
            )
        found[i] = level > MAX_MAGNITUDE_RATIO * magnitude or not could_be_sample
    return found


def _distances(X: np.ndarray, is_reference: np.ndarray) -> np.ndarray:
    """Return the Kolmogorov-Smirnov distance of each row from the median distribution."""
    grid = np.nanquantile(
        X[is_reference][:: 1 + is_reference.sum() // 20], np.linspace(0.01, 0.99, 34)
    )
    counts = np.maximum(np.isfinite(X).sum(axis=1), 1)
    cumulative = np.array([(value >= X).sum(axis=1) / counts for value in grid])
    return abs(cumulative - np.median(cumulative[:, is_reference], axis=1)[:, None]).max(axis=0)


def _differs_in_integrality(X: np.ndarray, is_reference: np.ndarray) -> np.ndarray:
    """Return a mask of the rows of integers among rows of fractions, or the reverse."""
    fractional = (np.floor(X) < X).sum(axis=1) / np.maximum((abs(X) > 0).sum(axis=1), 1)
    typical = np.median(fractional[is_reference])
    return ((fractional == 0) & (typical > 0.7)) | ((fractional > 0.7) & (typical == 0))


def _standard_ranks(X: np.ndarray) -> np.ndarray:
    """Return each row's centred ranks with unit length, whose products are correlations."""
    ranks = pd.DataFrame(X).rank(axis=1).to_numpy()
    ranks = np.nan_to_num(ranks - np.nanmean(ranks, axis=1, keepdims=True))
    return ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1)


def _has_undetected_features(values: np.ndarray, lowest_of_others: float) -> bool:
    """Return whether many values are tied at a minimum that stands for a count of zero.

    That minimum is zero, the minimum of the other samples, or a logarithm such as log(0.5).
    """
    lowest = values.min()
    is_floor = lowest in (0, lowest_of_others) or lowest % 1
    ties = (values == lowest).sum()
    return bool(is_floor and ties >= max(MIN_UNDETECTED_FRACTION * len(values), 3))


def _follows_naming_pattern(names: list[str]) -> np.ndarray:
    """Return a mask of the names that differ from two or more others only in their numbers.

    In a barcode, such as TCGA-A1-A0SB, the capital letters may differ too.
    """
    patterns = [
        re.sub(r"[A-Z\d]", "0", name) if re.fullmatch(_BARCODE, name) else re.sub(r"\d+", "0", name)
        for name in names
    ]
    counts = Counter(patterns)
    return np.array([counts[pattern] > 2 for pattern in patterns])
