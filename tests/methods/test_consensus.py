import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from kmbench.data.generators import blobs
from kmbench.engine.arrays import kernel_input
from kmbench.methods.common.coassociation import combine, draw_levels


def test_agreeing_partitions_come_back_whatever_their_names():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=50)
    renamed = np.array([rng.permutation(9)[labels] for _ in range(6)])
    assert (
        adjusted_rand_score(labels, combine(kernel_input(rng.normal(size=(50, 2))), renamed, 4))
        == 1
    )


@pytest.mark.parametrize("linkage", ["average", "single"])
@settings(derandomize=True, deadline=None, max_examples=30)
@given(seed=st.integers(0, 10**6), members=st.integers(1, 6), k=st.integers(1, 12))
def test_matches_scipy_on_the_whole_table(linkage, seed, members, k):
    rng = np.random.default_rng(seed)
    X, partitions = rng.normal(size=(60, 3)), rng.integers(3, size=(members, 60))
    tree = hierarchy.linkage(
        pdist(partitions.T, "hamming") + 1e-6 * pdist(X) / pdist(X).max(), linkage
    )
    expected = hierarchy.fcluster(tree, k, "maxclust")
    assert adjusted_rand_score(expected, combine(kernel_input(X), partitions, k, linkage)) == 1


def test_levels_run_from_two_to_ten_more_than_k():
    assert sorted(draw_levels(np.random.default_rng(0), 3, 12)) == list(range(2, 14))


def test_recovers_blobs_from_runs_with_more_clusters(run_trials):
    X, classes = blobs(n=200)
    fit = run_trials("consensus", X, 4, members=100).fits[0]
    assert adjusted_rand_score(classes, fit.labels) == 1
    assert set(fit.model()["partitions"].max(axis=1) + 1) == set(range(4, 15))


def test_the_result_is_average_linkage_on_all_the_members(run_trials):
    X = kernel_input(np.random.default_rng(0).normal(size=(80, 3)))
    fit = run_trials("consensus", X, 4).fits[0]
    assert np.array_equal(fit.labels, combine(X, fit.model()["partitions"], 4, "average"))
