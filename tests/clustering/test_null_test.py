import numpy as np
import pytest
from scipy import stats

from kmbench.clustering import null_test
from kmbench.clustering.null_test import gaussian_test, independence_p


def test_p_values_are_uniform_on_a_long_gaussian_cloud():
    clouds = np.random.default_rng(0).normal(size=(100, 30, 4)) * [10, 3, 1, 1]
    p = np.array([gaussian_test(cloud, 2, seed=seed).p for seed, cloud in enumerate(clouds)])
    assert (p <= 0.01).sum() <= 4  # one is expected
    assert 0.4 < p.mean() < 0.6


def test_a_lower_alpha_simulates_enough_data_sets_to_be_reached():
    points = np.random.default_rng(0).normal(size=(40, 2)) + 10 * (np.arange(40) % 2)[:, None]
    assert gaussian_test(points, 2, alpha=0.002).rejected


def test_the_independence_of_two_features_is_scipys():
    X = np.random.default_rng(0).integers([3, 4], size=(90, 2))
    expected = stats.chi2_contingency(stats.contingency.crosstab(*X.T).count).pvalue
    assert independence_p(X) == pytest.approx(expected)


def test_a_rare_group_that_the_first_stage_misses_is_found_by_the_second(monkeypatch):
    monkeypatch.setattr(null_test, "FIRST_STAGE_SAMPLES", 20)
    points = np.random.default_rng(0).normal(size=(400, 2))
    points[:4] += 12
    assert all(gaussian_test(points, 3, seed=seed).rejected for seed in range(3))
