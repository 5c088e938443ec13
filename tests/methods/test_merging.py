from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmbench.engine.arrays import kernel_input
from kmbench.methods.subspace.merging import merge_lowest_energy
from kmbench.methods.subspace.oriented_clusters import RIDGE, moments


@settings(derandomize=True, deadline=None, max_examples=40)
@given(seed=st.integers(0, 10**6), dim=st.integers(1, 5), k=st.integers(1, 11))
def test_merges_as_a_search_over_the_points_would(seed, dim, k):
    rng = np.random.default_rng(seed)
    X, labels = rng.normal(size=(60, 5)), np.r_[:12, rng.integers(12, size=48)].astype(np.int32)
    X *= rng.choice([1, 1, 30], size=5)
    whole = np.cov(X.T, bias=True)

    def covariance(group):
        return np.cov(X[np.isin(labels, group)].T, bias=True) + RIDGE * whole

    groups = [[j] for j in range(12)]
    while len(groups) > k:
        pairs = list(combinations(groups, 2))
        values = np.linalg.eigvalsh([covariance(a + b) for a, b in pairs])
        a, b = pairs[values[:, :dim].sum(axis=1).argmin()]
        a += b
        groups.remove(b)

    fitted = moments(kernel_input(X), labels, 12, whole)
    kept, owners = merge_lowest_energy(tuple(fitted), k, dim)
    assert [np.flatnonzero(owners == j).tolist() for j in range(k)] == [sorted(g) for g in groups]
    assert fitted.covariances[kept] == pytest.approx(np.array([covariance(g) for g in groups]))


def test_of_pairs_of_equal_energy_the_first_merges():
    clusters = np.ones(4, np.int64), np.c_[[0.0, 1, 2, 3]], np.zeros((4, 1, 1))
    kept, owners = merge_lowest_energy(clusters, 3, 1)
    assert kept.tolist() == [0, 2, 3]
    assert owners.tolist() == [0, 0, 1, 2]
