import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

from kmbench.numerics.pca import pca


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("shape", "count"), [((40, 8), 3), ((8, 40), 3), ((40, 8), 8), ((9, 5), 1)]
)
def test_components_agree_with_scikit_learn(layout, shape, count):
    X = np.random.default_rng(0).poisson(0.7, shape).astype(float)
    expected = PCA(count, svd_solver="full").fit(X)
    found = pca(layout(X), count)
    np.testing.assert_allclose(found.axes, expected.components_.T, atol=1e-9)
    np.testing.assert_allclose(found.scores, expected.transform(X), atol=1e-9)
    np.testing.assert_allclose(found.explained, expected.explained_variance_ratio_)
    assert found.total_variance == pytest.approx(X.var(axis=0).sum())


def test_a_faint_component_beside_a_strong_one_keeps_its_digits():
    X = np.random.default_rng(0).normal(size=(50, 4)) * [1e6, 1, 1e-3, 1e-5]
    expected = PCA(3, svd_solver="full").fit(X).explained_variance_ * 49 / 50
    np.testing.assert_allclose(pca(X, 3).variances, expected, rtol=1e-6)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("value", [0.0, 3.0])
def test_samples_that_are_alike_score_zero(layout, value):
    found = pca(layout(np.full((6, 4), value)), 2)
    np.testing.assert_allclose(found.scores, np.zeros((6, 2)), atol=1e-12)
    np.testing.assert_allclose(found.explained, 0, atol=1e-12)


@pytest.mark.parametrize("case", ["noise", "low rank", "repeated variances", "constant"])
def test_the_lanczos_method_agrees_with_the_svd(monkeypatch, case):
    monkeypatch.setattr("kmbench.numerics.pca._MAX_LAPACK_SIZE", 10)
    noise = np.random.default_rng(0).normal(size=(300, 250))
    X = {
        "noise": noise,
        "low rank": noise[:, :2] @ noise[:2],
        "repeated variances": np.tile(np.eye(250), (2, 1)) * np.repeat([3, 1], [4, 246]),
        "constant": np.ones((300, 250)),
    }[case]
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[:5] ** 2 / len(X)
    np.testing.assert_allclose(pca(X, 5).variances, expected, atol=1e-9)
