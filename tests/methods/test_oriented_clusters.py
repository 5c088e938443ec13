import numpy as np
import pytest
from sklearn.cluster import KMeans

from kmbench.data.generators import subspaces
from kmbench.engine.arrays import kernel_input
from kmbench.methods.subspace.oriented_clusters import fit_subspaces, reassign


def fitted_from_random_labels(X, dim):
    start = np.random.default_rng(0).integers(3, size=len(X), dtype=np.int32)
    return start, fit_subspaces(kernel_input(X), start, dim, np.cov(X.T, bias=True))


@pytest.mark.parametrize("dim", [1, 4, 10])
def test_energy_is_both_the_projected_distance_and_the_sum_of_least_eigenvalues(dim):
    X = subspaces(n=301)[0]
    found = fitted_from_random_labels(X, dim)[1]
    gaps = np.square(np.einsum("jad,njd->nja", found.bases, X[:, None] - found.centres)).sum(axis=2)
    clusters = [X[found.labels == j] for j in range(3)]
    sums = [len(c) * np.linalg.eigvalsh(np.cov(c.T, bias=True))[:dim].sum() for c in clusters]
    assert found.converged
    assert np.array_equal(gaps.argmin(axis=1), found.labels)
    assert found.energy == pytest.approx(gaps.min(axis=1).mean(), rel=1e-9)
    assert found.energy == pytest.approx(sum(sums) / len(X), rel=1e-9)


def test_in_full_dimension_it_is_lloyd():
    X = subspaces()[0]
    start, found = fitted_from_random_labels(X, 10)
    centres = np.array([X[start == j].mean(axis=0) for j in range(3)])
    assert np.array_equal(found.labels, KMeans(3, init=centres, tol=0).fit_predict(X))


def test_an_empty_cluster_takes_the_farthest_point_of_a_varied_cluster():
    X = kernel_input([[0, 0], [1, 5], [2, 0], [30, 0], [30, 0]])
    centres, bases = np.array([[0.0, 0], [20, 0], [500, 0]]), np.tile([[1.0, 0]], (3, 1, 1))
    assert reassign(X, centres, bases, np.zeros(5, np.int32)).tolist() == [0, 0, 2, 1, 1]
