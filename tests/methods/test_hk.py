import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from kmbench import InputError
from kmbench.core.problem import Problem
from kmbench.engine.arrays import kernel_input
from kmbench.methods.hk import divide, divisive_levels, trisect
from kmbench.methods.registry import find


def test_trisection_by_hand():
    X = kernel_input(np.c_[[0, 1, 8, 9]])
    assert trisect(X, np.zeros(4, np.int32), np.array([[4.5]])).tolist() == [[3], [6]]
    assert next(divide(X))[0].centres.tolist() == [[0.5], [8.5]]


def test_the_last_level_repeats_once_only_equal_rows_are_left():
    levels, _ = divisive_levels(kernel_input(np.c_[[0.1, 0.1, 0.1, 7]]), 4)
    assert levels.tolist() == [[0, 0, 0, 0]] + 3 * [[0, 0, 0, 1]]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(seed=st.integers(0, 10**6), d=st.sampled_from([1, 2, 8, 120]), k=st.integers(2, 6))
def test_divisive_matches_the_plain_method(run_trials, seed, d, k):
    X = np.random.default_rng(seed).normal(size=(80, d))
    labels, centres = np.zeros(80, int), X.mean(axis=0, keepdims=True)
    for count in range(2, k + 1):
        widest = np.bincount(labels, np.square(X - centres[labels]).sum(axis=1)).argmax()
        own = X[labels == widest]
        a, b = own[list(divmod(cdist(own, own).argmax(), len(own)))]
        centres[widest] = a + (b - a) / 3
        lloyd = KMeans(count, init=np.vstack([centres, a + 2 * (b - a) / 3]), tol=0).fit(X)
        labels, centres = lloyd.labels_, lloyd.cluster_centers_
    fit = run_trials("hk-divisive", X, k).fits[0]
    assert np.array_equal(fit.labels, labels)
    assert fit.history[-1] == pytest.approx(lloyd.inertia_)


@pytest.mark.parametrize("linkage", ["ward", "average"])
@pytest.mark.parametrize("d", [4, 200])
def test_agglomerative_is_scipy_then_scikit_learn(run_trials, linkage, d):
    X = np.random.default_rng(0).normal(size=(150, d))
    groups = hierarchy.fcluster(hierarchy.linkage(X, linkage), 5, "maxclust")
    start = np.array([X[groups == j].mean(axis=0) for j in range(1, 6)])
    found = run_trials("hk-agglomerative", X, 5, linkage=linkage).labels[0]
    assert adjusted_rand_score(KMeans(5, init=start, tol=0).fit_predict(X), found) == 1


def test_only_a_linkage_that_needs_all_pairs_refuses_many_samples():
    method, problem = find("hk-agglomerative"), Problem(np.c_[:30_000])
    method.configure({}).check(problem, 2)
    with pytest.raises(InputError, match="at most 20,000 samples"):
        method.configure({"linkage": "average"}).check(problem, 2)
