import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import cluster

from kmbench.estimators import KMeans

ASSIGNMENTS = ["bounds", "kdtree", "plain"]
quick = settings(derandomize=True, deadline=None, max_examples=60)


def blobs(seed, n, d, k, apart=2.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + apart * rng.normal(size=(k, d))[rng.integers(k, size=n)]
    return X, X[rng.choice(n, k, replace=False)]


def plain_lloyd(X, centres):
    """Labels and passes, or None if a cluster empties."""
    labels = None
    for passes in range(1, 301):
        previous, labels = labels, cdist(X, centres, "sqeuclidean").argmin(axis=1)
        if np.array_equal(previous, labels):
            return labels.tolist(), passes
        if len(set(labels)) < len(centres):
            return None
        centres = np.array([X[labels == j].mean(axis=0) for j in range(len(centres))])


def outcome(X, centres, assignment="bounds"):
    fitted = KMeans(len(centres), init=centres, assignment=assignment).fit(X)
    return fitted.labels_.tolist(), fitted.n_iter_


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
@pytest.mark.parametrize(
    "n, d, k", [(72, 50, 2), (20_000, 3, 12), (2000, 40, 50), (40, 700, 3), (900, 300, 33)]
)
def test_matches_scikit_learn(n, d, k, assignment):
    X, centres = blobs(0, n, d, k, apart=0.7)
    theirs = cluster.KMeans(k, init=centres, n_init=1, tol=0).fit(X)
    ours = KMeans(k, init=centres, assignment=assignment).fit(X)
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert ours.n_iter_ == theirs.n_iter_
    assert ours.inertia_ == pytest.approx(theirs.inertia_, rel=1e-10)
    assert np.allclose(ours.cluster_centers_, theirs.cluster_centers_)


@quick
@given(
    seed=st.integers(0, 10**6),
    n=st.integers(70, 700),
    d=st.sampled_from([1, 2, 3, 7, 8, 9, 16, 17, 33, 130, 270]),
    k=st.integers(1, 60),
    offset=st.sampled_from([0, 100, -1e6, 1e10]),
    scale=st.sampled_from([1, 2.0**-600, 2.0**-40, 2.0**40, 2.0**600]),
    repeats=st.integers(1, 3),
    assignment=st.sampled_from(ASSIGNMENTS),
)
def test_every_path_gives_plain_lloyds_labels(seed, n, d, k, offset, scale, repeats, assignment):
    X, centres = (part + offset for part in blobs(seed, n, d, k))
    X = X.repeat(repeats, axis=0)
    expected = plain_lloyd(X - offset, centres - offset)
    assume(expected)
    assert outcome(X * scale, centres * scale, assignment) == expected


@quick
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([150, 600]),
    d=st.sampled_from([2, 20, 100]),
    far=st.integers(2, 9),
)
def test_differences_too_small_for_the_screen_are_resolved_in_float64(seed, n, d, far):
    X, _ = blobs(seed, n, d, 4)
    X[::2, 0] += 10.0**far
    expected = plain_lloyd(X, X[:24])
    assume(expected)
    assert outcome(X, X[:24]) == expected


@quick
@given(
    seed=st.integers(0, 10**6),
    n=st.sampled_from([120, 600]),
    d=st.integers(2, 40),
    k=st.integers(2, 9),
)
def test_ties_end_at_a_fixed_point_whatever_the_path(seed, n, d, k):
    X = np.random.default_rng(seed).integers(4, size=(n, d)).astype(float)
    fits = [KMeans(k, init="forgy", random_state=seed, assignment=a).fit(X) for a in ASSIGNMENTS]
    distances = cdist(X, fits[0].cluster_centers_)
    assert np.allclose(distances[np.arange(n), fits[0].labels_], distances.min(axis=1))
    assert all(np.array_equal(fit.labels_, fits[0].labels_) for fit in fits)


@pytest.mark.parametrize("assignment", ASSIGNMENTS)
def test_an_empty_cluster_takes_the_farthest_point(assignment):
    X = np.c_[[0, 1, 10, 11, 20, 21]]
    fitted = KMeans(3, init=np.c_[[0, 10, 500]], assignment=assignment).fit(X)
    assert fitted.labels_.tolist() == [0, 0, 1, 1, 2, 2]
    assert fitted.inertia_ == 1.5


def test_repair_never_splits_equal_rows():
    fitted = KMeans(3, init=np.c_[[0, 50, 1e300]], max_iter=1).fit(np.c_[[0, 1, 90, 90]])
    assert fitted.labels_.tolist() == [0, 2, 1, 1]


def test_a_run_that_stops_at_max_iter_assigns_the_samples_once_more():
    fitted = KMeans(2, init=np.c_[[0, 2]], max_iter=1).fit(np.c_[[0, 2, 3, 10, 11]])
    assert not fitted.converged_
    assert fitted.labels_.tolist() == [0, 0, 0, 1, 1]
    assert fitted.cluster_centers_.tolist() == [[0], [6.5]]
    assert fitted.inertia_ == 4 + 9 + 3.5**2 + 4.5**2


def test_a_huge_outlier_leaves_no_trace_in_the_other_clusters():
    X, _ = blobs(1, 300, 3, 2, apart=9)
    alone = KMeans(2, n_init=10, random_state=0).fit(X).inertia_
    beside = KMeans(3, n_init=10, random_state=0).fit(np.vstack([[1e15, 0, 0], X])).inertia_
    assert beside == pytest.approx(alone, rel=1e-10)


def test_a_huge_outlier_that_leaves_a_cluster_leaves_no_rounding_error():
    X = np.c_[[*np.linspace(1, 2, 50), 4e18, 6e18]]
    fitted = KMeans(2, init=np.c_[[0, 1e19]]).fit(X)
    assert fitted.cluster_centers_[:, 0] == pytest.approx([1.5, 5e18])


def test_bounds_save_most_distances(run_trials):
    X, _ = blobs(0, 5000, 2, 20)
    plain, *faster = (
        run_trials("kmeans", X, 20, assignment=a).fits[0].distances
        for a in ("plain", "bounds", "kdtree")
    )
    assert max(faster) < plain / 3


@pytest.mark.parametrize(
    "n, d, k, offset", [(30_000, 4, 9, 0), (700, 300, 5, 0), (9000, 20, 4, 1e4)]
)
def test_float32_gives_the_result_of_its_float64_copy(n, d, k, offset):
    X = (blobs(0, n, d, k, apart=0.5)[0] + offset).astype(np.float32)
    single, double = (KMeans(k, random_state=0).fit(data) for data in (X, X.astype(float)))
    assert np.array_equal(single.labels_, double.labels_)
    assert np.array_equal(single.cluster_centers_, double.cluster_centers_.astype(np.float32))
    assert np.array_equal(single.predict(X), single.labels_)
    assert single.inertia_ == pytest.approx(double.inertia_, rel=1e-12)


def test_float32_is_not_copied():
    X = blobs(0, 2000, 200, 3)[0].astype(np.float32)

    def use_every_method():
        model = KMeans(3, n_init=2).fit(X)
        model.predict(X), model.score(X), model.transform(X)

    use_every_method()
    tracemalloc.start()
    use_every_method()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < X.nbytes
