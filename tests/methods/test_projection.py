import numpy as np
import pytest
from sklearn.decomposition import PCA

from kmbench.core.problem import Problem
from kmbench.methods.subspace.projection import project


@pytest.mark.parametrize("d", [6, 300])
def test_scores_and_axes_are_scikit_learns(d):
    X = np.random.default_rng(0).normal(size=(40, d))
    found, expected = project(Problem(X), 2, lambda variances: 3), PCA(3).fit(X)
    assert abs(found.scores) == pytest.approx(abs(expected.transform(X)))
    assert abs(found.feature_axes().T) == pytest.approx(abs(expected.components_))


def test_only_directions_without_variance_are_dropped():
    X = np.random.default_rng(0).normal(size=(50, 3)) * [1e8, 1, 1]
    padded = np.c_[X, np.full(50, 0.1), X[:, 1] + X[:, 2]]
    assert project(Problem(padded), 2, len).scores.shape == (50, 3)


def test_the_data_stays_whole_if_the_projection_would_fuse_too_many_samples():
    corners = Problem([[0, 0], [0, 1], [9, 0], [9, 1]])
    assert project(corners, 2, lambda variances: 1).scores.shape == (4, 1)
    assert np.array_equal(project(corners, 3, lambda variances: 1).scores, corners.X)
