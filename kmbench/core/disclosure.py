"""Round and average the data that is stored for figures, so that it reveals no individual sample.

People share result folders, and their data may describe patients."""

import numpy as np

MIN_GROUP_SIZE = 5  # no mean of fewer samples is stored
AXIS_STEPS = 255  # a step along an axis is about one typographic point
Z_SCORE_STEP = 0.1  # about the smallest difference that a heat map's colours show


def rounded(values: np.ndarray, extent: np.ndarray | float) -> np.ndarray:
    """Return coordinates at the precision of a figure whose axes span `extent`."""
    step = np.where(extent > 0, extent / AXIS_STEPS, 1)
    return np.where(extent > 0, np.round(values / step) * step, values)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Return each column's z-scores, or zeros if it is constant."""
    largest = np.abs(values).max(axis=0)
    values = values / np.where(largest, largest, 1)  # the squares could overflow or underflow
    return (values - values.mean(axis=0)) / np.where(np.ptp(values, 0), values.std(axis=0), 1)


def pooled_z_scores(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split each group into pools of at least MIN_GROUP_SIZE consecutive samples.

    `values` is samples x features, and `groups` has each sample's group, from 0. Returns the
    rounded mean z-scores (pools x features) in order of group, and each sample's pool. The samples
    of a smaller group are left out, and have the pool -1."""
    pools, count = np.full(len(groups), -1), 0
    for group in np.flatnonzero(np.bincount(groups) >= MIN_GROUP_SIZE):
        members = np.flatnonzero(groups == group)
        parts = len(members) // MIN_GROUP_SIZE
        pools[members] = count + np.arange(len(members)) * parts // len(members)
        count += parts
    means, kept = np.zeros((count, values.shape[1])), pools >= 0
    if count:
        np.add.at(means, pools[kept], _standardised(values[kept]))
        means /= np.bincount(pools[kept])[:, None]
    return np.round(means / Z_SCORE_STEP) * Z_SCORE_STEP, pools


def z_scores_of_own_pool(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the `pooled_z_scores` with a row for each sample; NaN if its group is too small."""
    z_scores, pools = pooled_z_scores(values, groups)
    return np.vstack([z_scores, np.full(values.shape[1], np.nan)])[pools]
