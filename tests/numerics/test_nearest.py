import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from kmbench import InputError
from kmbench.numerics.nearest import (
    distances_to_centres,
    nearest_centres,
    nearest_squared_distances,
)

FUNCTIONS = nearest_centres, nearest_squared_distances, distances_to_centres


def samples_and_centres(n, d, k):
    X = np.random.default_rng(0).normal(size=(n + k, d))
    return X[:n], X[n - k // 2 :][:k].copy()  # half of the centres are samples


@pytest.mark.parametrize("n, d, k", [(3, 5, 4), (9001, 1, 3), (3001, 37, 50), (701, 300, 9)])
@pytest.mark.parametrize("dtype, offset", [("f8", 0), ("f8", 1e9), ("f4", 0), ("f4", 1e3)])
def test_results_are_those_of_brute_force(n, d, k, dtype, offset):
    X, centres = ((each + offset).astype(dtype) for each in samples_and_centres(n, d, k))
    expected = cdist(X, centres)
    np.testing.assert_array_equal(nearest_centres(X, centres), expected.argmin(axis=1))
    np.testing.assert_allclose(nearest_squared_distances(X, centres), expected.min(axis=1) ** 2)
    distances = distances_to_centres(X, centres)
    assert distances.dtype == dtype
    np.testing.assert_allclose(distances, expected, rtol=1e-5 if dtype == "f4" else 1e-11)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("exponent", [-1000, -100, -60, 0, 42, 60, 1000])
def test_labels_do_not_depend_on_the_scale(container, exponent):
    X, centres = samples_and_centres(1000, 9, 20)
    labels = nearest_centres(container(X * 2.0**exponent), centres * 2.0**exponent)
    np.testing.assert_array_equal(labels, cdist(X, centres).argmin(axis=1))


@pytest.mark.parametrize("value", [1e12, 1e20, 1e200, np.finfo(float).max])
def test_a_huge_value_affects_only_its_own_row(value):
    X, centres = samples_and_centres(1000, 9, 20)
    expected = cdist(X, centres)
    X[0, 3] = value
    labels = nearest_centres(X, centres)
    assert labels[0] == nearest_centres(X[:1], centres)[0] == centres[:, 3].argmax()
    np.testing.assert_array_equal(labels[1:], expected[1:].argmin(axis=1))
    np.testing.assert_allclose(distances_to_centres(X, centres)[1:], expected[1:])


def test_one_sparse_row():
    X = sparse.random_array((5, 200), density=0.05, rng=0, format="csr")
    centres = X.toarray()
    np.testing.assert_allclose(distances_to_centres(X[[2]], centres), cdist(centres[[2]], centres))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "n, k, value", [(2, 1, np.nan), (2, 3, np.inf), (9000, 1, np.inf), (9000, 3, np.nan)]
)
def test_values_that_are_not_finite_are_refused(function, container, n, k, value):
    X, centres = samples_and_centres(n, 9, k)
    X[-1, -1] = value
    with pytest.raises(InputError, match="NaN"):
        function(container(X), centres)
