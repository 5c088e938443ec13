"""Prediction with a model of format 2, which has fixed limits in place of a calibration."""

import numpy as np

from kmbench.clustering.model import Model
from kmbench.core.dataset import Dataset
from kmbench.data.expression import sample_moments
from kmbench.data.fitted import FittedPCA, positions


def within_limits(model: Model, profiles: Dataset, squared: np.ndarray) -> np.ndarray:
    """Return a mask of the samples that are near a centre, and that the model's basis explains.

    The basis is the mean profile and the principal axes or, without a `pca` step, the centres."""
    names, basis = model.output_features, model.centres.T
    if projection := next((step for step in model.steps if isinstance(step, FittedPCA)), None):
        names, basis = projection.features, np.c_[projection.means, projection.axes]
    d = len(profiles.features)
    basis = basis[positions(profiles.features, names), : d // 2]  # more would fit any sample
    basis = np.linalg.qr(basis - basis.mean(axis=0)).Q
    means, deviations = sample_moments(profiles.X)
    coefficients = (profiles.X @ basis - np.outer(means, basis.sum(axis=0))) / deviations[:, None]
    unexplained = 1 - np.square(coefficients).sum(axis=1) / d
    r_squared = 1 - unexplained * (d - 1) / max(d - 1 - basis.shape[1], 1)  # adjusted
    return (squared.min(axis=1) <= model.max_squared_distance) & (r_squared > model.min_r_squared)
