import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from kmbench import InputError
from kmbench.core.problem import Problem
from kmbench.engine.arrays import kernel_input
from kmbench.methods.common.coassociation import combine
from kmbench.methods.hk import divisive_levels
from kmbench.methods.registry import find


def test_single_linkage_cuts_the_transitive_closure():
    X = kernel_input(np.random.default_rng(0).normal(size=(60, 3)))
    partitions = divisive_levels(X, 12)[0][1::2]
    closure, before = (partitions[:, :, None] == partitions[:, None]).mean(axis=0), None
    while not np.array_equal(closure, before):
        before, closure = closure, np.minimum(closure[:, :, None], closure).max(axis=1)
    assert len(np.unique(closure)) > 2
    for height in np.unique(closure):
        k, groups = connected_components(closure >= height)
        assert adjusted_rand_score(groups, combine(X, partitions, k, "single")) == 1


@pytest.mark.parametrize("d", [12, 100])
def test_ends_at_a_lloyd_fixed_point_on_the_leading_components(run_trials, d):
    X = np.random.default_rng(0).normal(size=(70, d))
    fit, scores = run_trials("epcahk", X, 3).fits[0], PCA(0.85).fit_transform(X)
    centres = np.array([scores[fit.labels == j].mean(axis=0) for j in range(3)])
    lloyd = KMeans(3, init=centres, tol=0).fit(scores)
    assert fit.details["components"] == scores.shape[1]
    assert np.array_equal(fit.labels, lloyd.labels_)
    assert fit.objective == pytest.approx(lloyd.inertia_)


def test_more_members_than_levels_are_refused(iris):
    epcahk = find("epcahk")
    with pytest.raises(InputError, match="only 12 levels"):
        epcahk.configure({"members": 13}).check(Problem(iris), 3)


@pytest.mark.parametrize("seed", range(4))
def test_the_start_is_single_linkage_on_levels_from_two(run_trials, seed):
    X = kernel_input(np.random.default_rng(seed).normal(size=(90, 3)))
    groups = combine(X, divisive_levels(X, 14)[0][1:], 4, "single")
    lloyd = KMeans(4, init=[X[groups == j].mean(axis=0) for j in range(4)], tol=0).fit(X)
    fit = run_trials("epcahk", X, 4, variance=1, members=13).fits[0]
    assert adjusted_rand_score(lloyd.labels_, fit.labels) == 1
