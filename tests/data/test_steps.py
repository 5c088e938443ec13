from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn import preprocessing
from sklearn.impute import SimpleImputer

from kmbench import InputError, load_dataset
from kmbench.core.dataset import default_names
from kmbench.data import Dataset
from kmbench.data.steps import apply, cleaning_steps, parse_step


def run(X, *steps):
    X = np.array(X, float)
    X.flags.writeable = False
    data = Dataset("test", X, None, default_names(len(X), "s"), default_names(X.shape[1], "f"))
    return apply(data, [parse_step(step) for step in steps])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(arrays(int, (5, 4), elements=st.integers(-3, 3)))
def test_scalings_agree_with_scikit_learn(X):
    X = X.astype(float)
    for step, expected in (
        ("standardize", preprocessing.scale(X)),
        ({"standardize": "samples"}, preprocessing.scale(X, axis=1)),
        ("minmax", preprocessing.minmax_scale(X)),
        ("unit_length", preprocessing.normalize(X)),
    ):
        np.testing.assert_allclose(run(X, step).X, expected, atol=1e-12)


@pytest.mark.parametrize("fill", ["mean", "median"])
def test_impute_agrees_with_scikit_learn(fill):
    X = [[1, np.nan], [np.nan, 2], [4, 3], [9, 8]]
    expected = SimpleImputer(strategy=fill).fit_transform(X)
    np.testing.assert_allclose(run(X, {"impute": fill}).X, expected)


@pytest.mark.parametrize(
    ("X", "steps", "expected"),
    [
        ([[-np.inf, 5, 99]], [{"clip": [1, 10]}], [[1, 5, 10]]),
        ([[0, 3, np.nan]], [{"log2": 1}, {"impute": "zero"}], [[0, 2, 0]]),
        ([[1, 3]], ["cpm"], [[250_000, 750_000]]),
        ([[1, 1, 10], [9, 4, 30]], [{"variation_filter": {"fold": 3, "range": 3}}], [[1], [9]]),
        ([[0, 0, 0], [5, 1, 9]], [{"top_variance": 2}], [[0, 0], [5, 9]]),
        ([[0.1], [0.1], [0.1]], ["standardize"], [[0], [0], [0]]),
        ([[0, 0], [6, 8]], [{"pca": 1}], [[-5], [5]]),
    ],
)
def test_hand_worked_cases(X, steps, expected):
    np.testing.assert_allclose(run(X, *steps).X, expected)


def test_the_breast_sets():
    wisconsin = apply(load_dataset("breast-wisconsin"), [parse_step({"impute": "zero"})])
    assert wisconsin.X.sum() == 19670 and "imputed 16 missing values" in wisconsin.describe()
    ljubljana = apply(load_dataset("breast-ljubljana"), [parse_step("onehot")])
    assert (ljubljana.X.shape, ljubljana.X.sum()) == ((286, 41), 286 * 9 - 9)


@pytest.mark.parametrize(
    ("X", "steps", "message"),
    [
        ([[1, np.nan]], [], "sample 's1'.*feature 'f2'.*impute"),
        ([[1, np.nan]], ["standardize", "impute"], "missing"),
        ([[np.inf]], ["impute"], "infinite.*finite"),
        ([[0]], ["log2"], "offset"),
        ([[0, 0]], ["cpm"], "total count is zero"),
        ([[1]], ["standardze"], "did you mean 'standardize'"),
        ([[1]], ["top_variance"], "'n' is required"),
        ([[1]], [{"top_variance": True}], "'n' is required"),
        ([[1]], [{"top_variance": 0.5}], "integer"),
        ([[1]], [{"clip": 5}], "bounds"),
        ([[1]], [{"minmax": 3}], "no value"),
        ([[1]], [{"clip": [5, 1]}], "below"),
    ],
)
def test_faults_are_named(X, steps, message):
    with pytest.raises(InputError, match=message):
        run(X, *steps)


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        ("Standardise", "standardize"),
        ("unit length", "unit_length"),
        ("one-hot", "onehot"),
        ({"log2": True}, "log2"),
        ({"impute": "Median"}, {"impute": "median"}),
    ],
)
def test_steps_may_be_spelt_loosely(spelt, meant):
    assert parse_step(spelt) == parse_step(meant)


def test_steps_with_nothing_to_do_leave_no_note():
    assert apply(load_dataset("blobs"), [parse_step("impute"), parse_step("onehot")]).notes == ()


def dataset_of(X):
    return Dataset("test", X, None, default_names(X.shape[0], "s"), default_names(X.shape[1], "f"))


COUNTS = np.random.default_rng(0).poisson(np.linspace(0.2, 3, 40), (30, 40)).astype(float)


@pytest.mark.parametrize(
    "steps",
    [
        ["cpm", {"log2": 1}, {"top_variance": 20}],
        [{"variation_filter": {"range": 6}}],
        ["impute", "onehot", "finite", {"clip": {"max": 3}}, "unit_length", {"pca": 5}],
    ],
)
def test_sparse_data_give_the_dense_result_without_being_made_dense(steps, monkeypatch):
    expected = run(COUNTS, *steps)
    monkeypatch.setattr("kmbench.numerics.matrices.MAX_CELLS", COUNTS.size - 1)
    data = dataset_of(sparse.csr_array(COUNTS))
    found = apply(data, [parse_step(step) for step in steps])
    np.testing.assert_allclose(found.X, expected.X, atol=1e-9)
    assert (found.features, found.notes) == (expected.features, expected.notes)
    assert (data.X.toarray() == COUNTS).all()


@pytest.mark.parametrize("step", ["standardize", {"log2": 2}, {"clip": {"min": 1}}, "expression"])
def test_other_steps_make_sparse_data_dense(step):
    found = apply(dataset_of(sparse.csr_array(COUNTS)), [parse_step(step)])
    np.testing.assert_allclose(found.X, run(COUNTS, step).X)


def test_data_too_large_to_be_dense_get_advice_that_works(monkeypatch):
    monkeypatch.setattr("kmbench.numerics.matrices.MAX_CELLS", 10_000)
    data = dataset_of(sparse.random_array((100, 200), density=0.1, random_state=0))
    with pytest.raises(InputError, match="too many") as error:
        apply(data, [])
    advice = yaml.safe_load(str(error.value).split("`")[1])["preprocess"]
    assert apply(data, [parse_step(step) for step in advice]).X.shape == (100, 50)


def test_a_sparse_fault_is_placed():
    with pytest.raises(InputError, match=r"sample 's2'.*feature 'f3'"):
        apply(dataset_of(sparse.csr_array([[1, 0, 0], [0, 2, -1]])), [parse_step("cpm")])


@settings(derandomize=True, deadline=None, max_examples=100)
@given(arrays(float, (4, 3), elements=st.sampled_from([np.nan, np.inf, -np.inf, -1, 0.5, 7])))
def test_cleaning_makes_any_data_complete_and_keeps_what_was_finite(X):
    X[0, 0] = 2
    data = dataset_of(X)
    clean = apply(data, cleaning_steps(data))
    kept = X[:, np.isfinite(X).any(axis=0)]
    assert (clean.X[np.isfinite(kept)] == kept[np.isfinite(kept)]).all()
    assert (np.where(np.isfinite(kept), kept, np.inf).min(axis=0) <= clean.X).all()


def test_cleaning_keeps_the_categories_apart():
    X = np.array([[np.nan, 0, 50], [np.nan, 1, -np.inf], [np.nan, np.nan, 70]])
    data = replace(dataset_of(X), categories={1: ["a", "b"]})
    clean = apply(data, cleaning_steps(data))
    assert clean.features == ["f3", "f2=a", "f2=b"]
    assert clean.X.tolist() == [[50, 1, 0], [50, 0, 1], [70, 0, 0]]
    assert cleaning_steps(clean) == []


@pytest.mark.parametrize("factor", [1e-200, 1e200])
@pytest.mark.parametrize("steps", [[], ["unit_length"], [{"top_variance": 1}], [{"pca": 1}]])
def test_an_extreme_scale_is_refused_until_it_is_standardized(factor, steps):
    with pytest.raises(InputError, match=r"scale.*standardize"):
        run(COUNTS * factor, *steps)
    assert run(COUNTS * factor, "standardize", *steps).X.std() > 0


@pytest.mark.parametrize(
    "step",
    [
        *("cpm", "standardize", "minmax", "unit_length", "finite", "impute", "expression"),
        *({"clip": [1, 3]}, {"log2": 1}, {"standardize": "samples"}, {"impute": "zero"}),
        *({"top_variance": 20}, {"pca": 2}, {"variation_filter": [2, 3]}),
    ],
)
def test_a_step_learns_if_a_samples_result_depends_on_the_others(step):
    X = COUNTS**3
    name = parse_step(step).name
    X[0] = {"impute": np.nan, "finite": np.inf}.get(name, X[0])
    whole, part = run(X, step).X[0], run(X[:4], step).X[0]
    assert parse_step(step).requires_fit == (not np.array_equal(whole, part))
