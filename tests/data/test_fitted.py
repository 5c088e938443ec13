from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kmbench.data import load_dataset
from kmbench.data.steps import fit_steps, parse_step

DATA = load_dataset("counts", n=20, d=80)
STEPS = [
    *("standardize", "minmax", "unit_length", "impute", "finite"),
    *({"top_variance": 30}, {"pca": 4}, {"pca": [4, True]}, {"expression": 40}),
]


def through(fitted, data):
    return reduce(lambda each, step: step(each), fitted, data)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(STEPS), max_size=3), st.integers(0, 19))
def test_a_sample_alone_gets_what_it_got_among_the_others(steps, row):
    whole, fitted = fit_steps(DATA, list(map(parse_step, steps)))
    alone = through(fitted, DATA.take(np.array([row])))
    assert alone.features == whole.features
    np.testing.assert_allclose(alone.X[0], whole.X[row], atol=1e-8)


def test_new_samples_get_what_scikit_learn_gives_them():
    first, second = DATA.take(np.arange(15)), DATA.take(np.arange(15, 20))
    _, fitted = fit_steps(first, [parse_step("standardize"), parse_step({"pca": 3})])
    theirs = make_pipeline(StandardScaler(), PCA(3)).fit(first.X).transform(second.X)
    np.testing.assert_allclose(abs(through(fitted, second).X), abs(theirs))


def test_components_without_the_mean_ignore_any_multiple_of_it():
    whole, fitted = fit_steps(DATA, [parse_step({"pca": [3, True]})])
    shifted = DATA.with_matrix("", DATA.X + np.outer(range(20), DATA.X.mean(axis=0)))
    np.testing.assert_allclose(through(fitted, shifted).X, whole.X, atol=1e-6)


def test_lacking_the_strongest_genes_hardly_moves_the_others_scores():
    data = load_dataset("counts")
    whole, fitted = fit_steps(data, [parse_step("expression")])
    faint = np.sort(np.argsort(data.X.mean(axis=0))[:1200])
    errors = through(fitted, data.take_features(faint)).X - whole.X[:, faint]
    assert abs(errors).mean() == pytest.approx(0, abs=0.02)
