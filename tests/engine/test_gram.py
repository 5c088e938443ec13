"""The shortcut by inner products, against scikit-learn and against the usual loop."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans

from kmbench.core.problem import Problem
from kmbench.engine.arrays import kernel_input
from kmbench.engine.gram import GIVEN_UP, new_products, passes_by_products
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find


def passes_from(X, labels):
    gram, explained = kernel_input((X - X[0]) @ (X - X[0]).T), np.empty(300)
    passes = passes_by_products(gram, labels, explained, new_products(gram, labels.max() + 1))
    return passes, gram.trace() - explained[passes - 1]


@pytest.mark.parametrize("seed", range(5))
def test_passes_are_those_of_scikit_learn(seed):
    X = np.random.default_rng(seed).normal(size=(61, 3))
    labels = np.square(X[:, None] - X[:4]).sum(axis=2).argmin(axis=1).astype(np.int32)
    passes, sse = passes_from(X, labels)
    expected = KMeans(4, init=X[:4], tol=0).fit(X)
    assert np.array_equal(labels, expected.labels_)
    assert (passes, sse) == (expected.n_iter_, pytest.approx(expected.inertia_, rel=1e-12))


@pytest.mark.parametrize("labels", [[0, 0, 1], [0, 0, 2]], ids=["tie", "empty cluster"])
def test_a_doubtful_run_is_given_up(labels):
    assert passes_from(np.c_[[0.0, 2, 3]], np.array(labels, np.int32))[0] == GIVEN_UP


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(2, size=shape) * (np.arange(shape[1]) < 4),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape) ** 3,
    "apart": lambda rng, shape: rng.normal(size=shape) + 1e3 * rng.integers(2, size=(shape[0], 1)),
}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(list(KINDS)),
    n=st.integers(20, 70),
    k=st.integers(1, 6),
    init=st.sampled_from(["forgy", "partition"]),
    max_iter=st.sampled_from([1, 2, 3, 300]),
)
def test_trials_are_the_same_with_and_without_it(seed, kind, n, k, init, max_iter):
    X = KINDS[kind](np.random.default_rng(seed), (n, 40)).astype(float)
    with_gram, without = Problem(X, reduce=False), Problem(X, reduce=False)
    without._may_use_gram = False
    assert with_gram.gram is not None
    method = find("kmeans").configure({"init": init, "max_iter": max_iter})
    ours, plain = (method.fit(each, k, trial_seeds(seed, 0, 8)) for each in (with_gram, without))
    assert np.array_equal(ours.labels, plain.labels)
    for name, column in plain.columns.items():
        assert ours.columns[name] == pytest.approx(column, rel=1e-11)
    scale = 1e-12 * with_gram.gram.trace()
    assert ours.fits[0].history == pytest.approx(plain.fits[0].history, abs=scale)
