"""Sample weights, sparse data and the rest of scikit-learn's interface in `KMeans`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster, config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from kmbench import InputError
from kmbench.estimators import KMeans
from kmbench.methods.registry import seedings

CONTAINERS = [np.asarray, sparse.csr_array]


def half_zeros(n, d):
    """Return samples of which about half the values are zero, and integer weights from 0 to 3."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d)) + rng.normal(size=(6, d))[rng.integers(6, size=n)]
    X[:, 1:] *= rng.random((n, d - 1)) < 0.5
    return X, rng.integers(4, size=n)


def assert_same_fit(a, b):
    np.testing.assert_allclose(a.cluster_centers_, b.cluster_centers_, atol=1e-12)
    assert a.inertia_ == pytest.approx(b.inertia_, rel=1e-10)
    assert a.n_iter_ == b.n_iter_


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n, d", [(300, 5), (2000, 60), (30, 90)])
@pytest.mark.parametrize("stop", [{"tol": 0}, {"tol": 0.03}, {"tol": 0, "max_iter": 2}], ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_same_centres_give_scikit_learns_result(container, n, d, stop, weighted):
    X, counts = half_zeros(n, d)
    weights = counts + 0.3 if weighted else None
    ours, theirs = (
        each(5, init=X[:5], **stop).fit(container(X), sample_weight=weights)
        for each in (KMeans, cluster.KMeans)
    )
    assert_same_fit(ours, theirs)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    assert ours.score(container(X), sample_weight=weights) == pytest.approx(-theirs.inertia_)
    assert ours.converged_ or "max_iter" in stop


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    "init, n, d",
    [*((name, 300, 5) for name in seedings()), ("k-means++", 1500, 60), ("random", 30, 90)],
)
def test_integer_weights_give_the_result_of_repeated_rows(container, init, n, d):
    X, counts = half_zeros(n, d)
    k = 3 if init == "partition" else 8  # an empty cluster would take only one of a row's copies
    weighted, repeated = (KMeans(k, init=init, n_init=2, random_state=0) for _ in range(2))
    labels = weighted.fit_predict(container(X), sample_weight=counts)
    np.testing.assert_array_equal(labels.repeat(counts), repeated.fit_predict(X.repeat(counts, 0)))
    np.testing.assert_array_equal(labels, weighted.predict(X))
    assert_same_fit(weighted, repeated)


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_scikit_learns_check_of_weights_from_fixed_centres(kind):
    model = KMeans(3, init=np.random.default_rng(0).random((3, 30)))
    getattr(estimator_checks, f"check_sample_weight_equivalence_on_{kind}_data")("KMeans", model)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("init", ["k-means++", "random", "partition"])
def test_weights_of_very_different_magnitudes(container, init):
    X, _ = half_zeros(600, 5)
    weights = 10.0 ** np.random.default_rng(0).uniform(-9, 3, 600)
    weights[:2] = 1e30
    model = KMeans(5, init=init, random_state=0).fit(container(X), sample_weight=weights)
    members = [model.labels_ == j for j in range(5)]
    means = [np.average(X[rows], axis=0, weights=weights[rows]) for rows in members]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-9)


@pytest.mark.parametrize(
    "weights", [[1, 2], [1, -1, 1], [1, np.nan, 1], [0, 0, 0], [[1], [1], [1]]]
)
def test_invalid_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        KMeans(2).fit(np.eye(3), sample_weight=weights)


@pytest.mark.parametrize("init", ["k-means++", "kmeans++", "random", "partition", "maximin"])
@pytest.mark.parametrize("scale", [1, 2.0**-300, 2.0**300])
def test_sparse_data_gives_the_result_of_its_dense_copy(init, scale):
    X = half_zeros(300, 11)[0] * scale
    a, b = (KMeans(20, init=init, n_init=2, random_state=0).fit(each(X)) for each in CONTAINERS)
    np.testing.assert_array_equal(a.labels_, b.labels_)
    assert a.inertia_ == pytest.approx(b.inertia_, rel=1e-10, abs=0)


def test_every_sparse_format_is_accepted_and_left_unchanged():
    X, _ = half_zeros(100, 7)
    csr = sparse.csr_array(X)
    long_indices = csr.copy()
    long_indices.indices, long_indices.indptr = csr.indices.astype("i8"), csr.indptr.astype("i8")
    halves = sparse.csr_array((csr.data.repeat(2) / 2, csr.indices.repeat(2), csr.indptr * 2))
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
    expected = KMeans(4, random_state=0).fit_transform(X)
    for each in csr.tocsc(), sparse.coo_matrix(X), csr.tolil(), long_indices, halves, frame:
        np.testing.assert_allclose(KMeans(4, random_state=0).fit_transform(each), expected)
    assert halves.nnz == 2 * csr.nnz


def test_sparse_data_stays_sparse():
    X = sparse.random_array((3000, 20_000), density=1e-3, rng=0, format="csr")
    model = KMeans(3, max_iter=3, random_state=0).fit(X)
    tracemalloc.start()
    model.fit(X).predict(X), model.score(X), model.transform(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10 * (X.data.nbytes + model.cluster_centers_.nbytes)


@pytest.mark.parametrize("container", CONTAINERS)
def test_fewer_distinct_samples_than_clusters_give_a_warning(container):
    X = container(np.c_[[0.0, 5, 0, 5, 9]])
    with pytest.warns(ConvergenceWarning, match=r"clusters \(2\)") as caught:
        model = KMeans(3).fit(X, sample_weight=[1, 1, 2, 2, 0])
    assert caught[0].filename == __file__
    assert model.labels_.tolist() == model.predict(X).tolist() == [0, 1, 0, 1, 1]
    assert model.cluster_centers_.shape == (3, 1) and model.inertia_ == 0
    with pytest.raises(InputError, match="n_samples=5"):
        KMeans(6).fit(X)


@pytest.mark.parametrize("n_init, calls", [("auto", 10), (3, 3)])
def test_a_callable_init_gets_a_different_random_state_in_each_trial(iris, n_init, calls):
    draws = []

    def init(X, k, random_state):
        draws.append(tuple(random_state.choice(len(X), k, replace=False)))
        return X[list(draws[-1])]

    KMeans(3, init=init, n_init=n_init, random_state=np.random.RandomState(0)).fit(iris)
    assert len(set(draws)) == calls


def test_predict_uses_centres_that_the_user_assigns(iris):
    model = KMeans(3, random_state=0).fit(iris.astype(np.float32))
    model.cluster_centers_ = model.cluster_centers_[::-1]
    np.testing.assert_array_equal(model.predict(iris), 2 - model.labels_)
    model.cluster_centers_ = model.cluster_centers_[:, :2]
    with pytest.raises(InputError, match="4 columns"):
        model.predict(iris)


def test_a_pipeline_routes_weights_and_returns_a_data_frame(iris):
    frame, weights = pd.DataFrame(iris, columns=list("abcd")), np.arange(150)
    with config_context(enable_metadata_routing=True):
        model = KMeans(2, random_state=0).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(model).set_output(transform="pandas")
        distances = pipeline.fit_transform(frame, sample_weight=weights)
    assert list(distances.columns) == ["kmeans0", "kmeans1"]
    assert weights @ distances.min(axis=1) ** 2 == pytest.approx(model.inertia_)


@pytest.mark.parametrize("container", CONTAINERS)
def test_one_huge_value_gives_the_right_clusters_or_an_error(container, iris):
    X = iris.copy()
    X[0, 0] = 1e150
    expected = cluster.KMeans(3, n_init=20, random_state=0).fit(X[1:]).inertia_
    assert KMeans(4, random_state=0, n_init=20).fit(container(X)).inertia_ == pytest.approx(
        expected, rel=1e-3
    )
    for X[0, 0] in 1e160, 1e300:
        with pytest.raises(InputError, match="only 2 distinct samples: the values span so wide"):
            KMeans(4, random_state=0).fit(container(X))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("huge", [1e130, 1e158, 1e200, np.finfo(float).max])
@pytest.mark.parametrize("weights", [None, np.arange(150) % 3 + 1])
def test_a_huge_value_in_its_own_cluster_leaves_the_inertia_right(container, huge, weights, iris):
    X = iris.copy()
    X[0, 0] = huge
    model = KMeans(2, random_state=0).fit(container(X), sample_weight=weights)
    others = np.repeat(iris, 1 if weights is None else weights, axis=0)[1:]
    assert model.inertia_ == pytest.approx(len(others) * others.var(axis=0).sum())


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("huge", [1e300, np.finfo(float).max])
def test_a_huge_row_of_weight_zero_does_not_affect_the_score(container, huge, iris):
    model, X = KMeans(3, random_state=0).fit(iris), iris.copy()
    X[0, 0] = huge
    weighted = model.score(container(X), sample_weight=np.arange(len(X)) > 0)
    assert weighted == pytest.approx(model.score(iris[1:]))
    assert model.score(container(X)) == -np.inf
