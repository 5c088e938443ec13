import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score as ari

from kmbench.core.problem import Problem
from kmbench.data import generators, load_dataset
from kmbench.methods.registry import find
from kmbench.methods.restarts import best_of


def fit(X, k):
    return best_of(find("auto"), Problem(X), k, 0, 1)


def groups(sizes, d=200):
    rng, classes = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    return rng.normal(size=(len(sizes), d))[classes] + rng.normal(size=(len(classes), d)), classes


def test_counts_are_grouped_by_class_and_not_by_library_size():
    X, classes = generators.counts(k=4, fold=2)
    result = fit(X, 4)
    assert ari(classes, result.labels) == 1
    assert "counts, scaled each sample to the median total" in result.notes[0]


@pytest.mark.parametrize("sizes", [(3, 3), (4, 4, 4), (60, 10, 5), (15,) * 6])
def test_plain_groups_of_any_sizes(sizes):
    X, classes = groups(sizes)
    assert ari(classes, fit(X, len(sizes)).labels) == 1
    assert ari(classes, fit(X + 1e9, len(sizes)).labels) == 1


@pytest.mark.parametrize("d", [1, 2, 300])
def test_groups_that_differ_in_level_alone_are_not_standardised_away(d):
    classes = np.arange(30) % 2
    result = fit(np.random.default_rng(0).normal(size=(30, d)) + 12 * classes[:, None], 2)
    assert ari(classes, result.labels) == 1
    assert "left the values unchanged" in result.notes[0]


def test_the_order_of_samples_and_genes_does_not_matter():
    X, rng = load_dataset("bredel-2005").X, np.random.default_rng(0)
    rows, columns = map(rng.permutation, X.shape)
    assert ari(fit(X, 3).labels[rows], fit(X[rows][:, columns], 3).labels) == 1


def test_new_samples_go_through_the_same_steps():
    X, classes = generators.counts()
    result = fit(X[:-6], 3)
    predict = pickle.loads(pickle.dumps(result.model()["predictor"]))
    assert ari(classes, [*result.labels, *predict(10.0 * X[-6:])]) == 1


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_exactly_k_clusters_and_copies_together(seed, n, k, skewed):
    rng = np.random.default_rng(seed)
    rows = rng.lognormal(2, 2, (n, 50)).round() if skewed else rng.normal(size=(n, 50))
    rows[:, 0] = 0
    rows = np.vstack([rows, 2 * rows[0], np.zeros(50), np.ones(50)])
    copies = np.r_[: len(rows), rng.integers(len(rows), size=5)]
    k = min(k, len(rows))
    labels = fit(rows[copies], k).labels
    assert set(labels) == set(range(k))
    assert (pd.Series(labels).groupby(copies).nunique() == 1).all()
