import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from kmbench.core.problem import Problem
from kmbench.errors import InputError
from kmbench.methods.registry import find
from kmbench.numerics.nearest import nearest_centres


@settings(derandomize=True, deadline=None, max_examples=50)
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(2, 30),
    offset=st.sampled_from([0, 1e9]),
    dominant=st.sampled_from([0, 1e2, 1e4, 1e8]),
)
def test_the_reduction_keeps_distances_and_equal_rows(seed, n, offset, dominant):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 100)) + offset
    X[::2, 0] += dominant
    X = X[rng.integers(n, size=n + 5)]
    problem = Problem(X)
    assert problem.coords.shape[1] <= n
    assert np.allclose(pdist(problem.coords) * problem.unit, pdist(X), rtol=1e-7, atol=0)
    assert problem.count_distinct(100) == len(np.unique(X, axis=0))


def test_sse_by_hand():
    problem = Problem(np.c_[[1, 2, 6]])
    assert problem.sse([[0, 0, 0], [0, 1, 2], [2, 2, -1]]).tolist() == [14, 0, 0.5]


def test_sse_far_from_the_origin():
    assert Problem(np.c_[[1, 2, 6]] + 1e15).sse([[0, 0, 0]])[0] == 14


@pytest.mark.parametrize("n, d", [(1, 1), (37, 3), (130, 70)])
def test_pairwise(n, d):
    X = np.random.default_rng(0).normal(size=(n, d))
    assert np.allclose(Problem(X).pairwise(), cdist(X, X), rtol=1e-12, atol=0)


def test_too_few_distinct_samples():
    with pytest.raises(InputError, match="only 3 distinct samples"):
        Problem(np.c_[[2, 2, 2, 7, 7, 9]]).require_distinct(4)
    assert Problem(np.c_[[0.0, -0.0]]).count_distinct(2) == 1


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("row", [0, 500, 999])
def test_cells_that_are_not_finite_are_refused(bad, row):
    X = np.ones((1000, 3))
    X[row, 2] = bad
    with pytest.raises(InputError, match="infinite"):
        Problem(X).prepare()


def test_a_table_of_pairs_is_refused_for_many_samples():
    with pytest.raises(InputError, match="at most 20,000"):
        find("kmedoids").check(Problem(np.zeros((20_001, 1))), 1)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_nearest_centres(scale):
    X, centres = np.split(np.random.default_rng(0).normal(size=(300, 5)), [280])
    expected = cdist(X, centres).argmin(axis=1)
    assert np.array_equal(nearest_centres(X * scale, centres * scale), expected)
    assert nearest_centres(X[:1] * scale, centres * scale) == expected[0]


def test_data_stays_read_only_in_a_worker():
    problem = pickle.loads(pickle.dumps(Problem(np.eye(3, 5)).prepare()))
    assert not problem.X.flags.writeable and not problem.coords.flags.writeable


@pytest.mark.parametrize("row", [0, 5])
@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e15, 1e37])
def test_one_huge_cell_does_not_blur_the_other_wide_samples(row, outlier):
    X = np.random.default_rng(0).normal(size=(30, 100))
    X[row, 0] = outlier
    problem = Problem(X)
    assert np.allclose(pdist(problem.coords) * problem.unit, pdist(X), rtol=1e-10, atol=0)


@pytest.mark.parametrize("d", [2, 9])
def test_rows_whose_squared_distance_underflows_count_as_one(d):
    problem = Problem(np.outer([1, 0, 1e-162, 2e-162, 1e-300], np.ones(d)))
    assert problem.count_distinct(5) == 2
    with pytest.raises(InputError, match="lost in rounding"):
        problem.require_distinct(3)


@pytest.mark.parametrize("d", [3, 100])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-100, 0), (1, 1e9)])
def test_a_subset_is_the_problem_on_those_rows(d, scale, shift):
    X = np.random.default_rng(0).normal(size=(30, d)) * scale + shift
    rows, labels = np.array([7, 3, 3, 29, 0, 11]), np.array([0, 1, 1, 0, 1, 0])
    subset = pickle.loads(pickle.dumps(Problem(X).take(np.arange(30)[::-1]).take(29 - rows)))
    assert (subset.n, subset.d, subset.count_distinct(9)) == (6, d, 5)
    assert np.array_equal(subset.X, X[rows]) and not subset.X.flags.writeable
    assert np.allclose(pdist(subset.coords_in_units), pdist(X[rows]), rtol=1e-9, atol=0)
    assert subset.sse([labels]) == pytest.approx(Problem(X[rows]).sse([labels]), rel=1e-9, abs=0)
    assert np.allclose(subset.centres(labels)[1], X[[3, 3, 0]].mean(axis=0), rtol=1e-12, atol=0)


def test_a_subset_of_wide_data_copies_no_features():
    problem = Problem(np.random.default_rng(0).normal(size=(20, 50_000))).prepare()
    problem.sse(np.zeros((1, 20)))
    tracemalloc.start()
    problem.take(np.arange(10)).sse(np.zeros((1, 10)))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < problem.X[0].nbytes
