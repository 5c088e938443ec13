import ast
import doctest
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import kmbench
from kmbench import InputError, estimators
from kmbench.estimators import KMeans
from kmbench.methods.registry import find

ALL = [getattr(estimators, name) for name in estimators.__all__]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("estimator", ALL)
def test_scikit_learns_checks(estimator):
    # These two checks shuffle the rows, which changes what a random seeding draws. scikit-learn's
    # KMeans fails them too. test_kmeans.py runs them from fixed centres.
    shuffling = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    check_estimator(estimator(), expected_failed_checks=dict.fromkeys(shuffling, "shuffles rows"))


@pytest.mark.parametrize("estimator", ALL)
def test_defaults_are_the_methods_apart_from_the_start(estimator):
    expected = {
        "n_clusters": 8,
        "n_init": 1,
        "random_state": None,
        **find(estimator._method.name).parameters,
    }
    if "init" in expected:
        expected["init"] = "greedy-kmeans++"
    assert estimator().get_params().items() >= {**expected, **estimator._defaults}.items()


@pytest.mark.parametrize("estimator", [each for each in ALL if "init" in each().get_params()])
def test_the_default_start_finds_separate_blobs_as_scikit_learn_does(estimator):
    X, _ = make_blobs(1000, centers=np.mgrid[:5, :4].reshape(2, -1).T * 30, random_state=0)
    ours, theirs = (
        np.median([each(20, random_state=seed).fit(X).inertia_ for seed in range(5)])
        for each in (estimator, cluster.KMeans)
    )
    assert ours == pytest.approx(theirs, rel=0.01)


def test_only_a_parameter_that_was_changed_must_have_an_effect(iris):
    assert estimators.HKMeans(3, linkage="ward").fit(iris).converged_
    with pytest.raises(InputError, match="linkage has no effect"):
        estimators.HKMeans(3, linkage="single").fit(iris)


@pytest.mark.parametrize("estimator", ALL)
def test_in_a_pipeline_and_a_grid_search(estimator, iris):
    pipeline = make_pipeline(StandardScaler(), estimator(random_state=0))
    grid = {f"{estimator.__name__.lower()}__n_clusters": [1, 3]}
    search = GridSearchCV(pipeline, grid, cv=KFold(2, shuffle=True, random_state=0)).fit(iris)
    assert list(search.best_params_.values()) == [3]


@pytest.mark.parametrize("estimator", ALL)
def test_one_cluster_and_one_for_each_sample(estimator):
    X = np.c_[[1, 2, 6]]
    assert estimator(1).fit(X).inertia_ == pytest.approx(14)
    assert estimator(3).fit(X).inertia_ == 0
    too_few = pytest.raises(InputError, match="only 3 distinct")
    with pytest.warns(ConvergenceWarning) if estimator is KMeans else too_few:
        estimator(4).fit(np.c_[[2, 2, 2, 7, 7, 9]])


@pytest.mark.parametrize("estimator", ALL)
@pytest.mark.parametrize("d", [3, 80])
def test_inertia_is_the_sse_of_the_labels(estimator, d):
    X = np.random.default_rng(0).normal(size=(50, d))
    fitted = estimator(3, n_init=2, random_state=0).fit(X)
    clusters = [X[fitted.labels_ == j] for j in range(3)]
    assert fitted.inertia_ == pytest.approx(sum(c.var(axis=0).sum() * len(c) for c in clusters))
    assert fitted.cluster_centers_.shape == (3, d)


def test_restarts_are_the_trials_of_a_run(iris):
    run = kmbench.run({"dataset": "iris", "algorithm": "kmeans", "k": 7, "trials": 30, "seed": 4})
    fitted = KMeans(7, init="partition", n_init=30, random_state=4).fit(iris)
    assert fitted.inertia_ == pytest.approx(run.trials.sse.min())
    assert KMeans(7, init="partition", random_state=4).fit(iris).inertia_ == pytest.approx(
        run.trials.sse[0]
    )


@pytest.mark.parametrize("batch", [1, 4, 7])
def test_the_best_restart_does_not_depend_on_the_batches(iris, monkeypatch, batch):
    expected = KMeans(9, n_init=60, random_state=0).fit_predict(iris)
    monkeypatch.setattr("kmbench.methods.restarts._BATCH_LABELS", batch * len(iris))
    assert np.array_equal(KMeans(9, n_init=60, random_state=0).fit_predict(iris), expected)


def test_new_samples(iris):
    frame = pd.DataFrame(iris, columns=list("abcd"))
    fitted = KMeans(3, random_state=0).fit(frame[::2])
    distances = cdist(iris, fitted.cluster_centers_)
    assert np.allclose(fitted.transform(frame), distances)
    assert np.array_equal(fitted.predict(frame), distances.argmin(axis=1))
    assert fitted.score(frame) == pytest.approx(-np.square(distances.min(axis=1)).sum())


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"n_clusters": 2.5}, "n_clusters"),
        ({"n_init": 0}, "n_init"),
        ({"n_init": 10**9}, "n_init"),
        ({"init_params": 3}, "init_params"),
        ({"init_params": {"max_iter": 3}}, "directly to the estimator"),
        ({"init": "forgy", "n_local_trials": 3}, "no effect unless init is"),
        ({"random_state": -1}, "random_state"),
        ({"init": "forgi"}, "forgy"),
        ({"init": lambda X, k, random_state: X[:2]}, r"shape \(8, 4\)"),
        ({"n_init": "automatic"}, "n_init"),
        ({"tol": -1}, "tol"),
        ({"algorithm": "full"}, "algorithm"),
        ({"verbose": -1}, "verbose"),
        ({"init": np.zeros((2, 4))}, r"shape \(8, 4\)"),
        ({"max_iter": 0}, "max_iter"),
        ({"n_local_trials": 10**9}, "n_local_trials"),
    ],
)
def test_bad_parameters_are_named(iris, parameters, message):
    with pytest.raises(InputError, match=message):
        KMeans(**parameters).fit(iris)


def test_numpy_integers_are_parameters_like_any_other(iris):
    narrow = KMeans(np.int8(3), n_init=np.uint8(200), max_iter=np.int32(9), random_state=0)
    plain = KMeans(3, n_init=200, max_iter=9, random_state=0)
    assert np.array_equal(narrow.fit_predict(iris), plain.fit_predict(iris))


@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(2, init="kmeans++", n_local_trials=1000),
        estimators.FuzzyCMeans(500),
        estimators.RoughKMeans(5000),
        estimators.GlobalKMeans(5000),
    ],
)
def test_tables_of_many_gigabytes_are_refused(estimator):
    with pytest.raises(InputError, match=r"the limit is 3\.2 GB"):
        estimator.fit(np.c_[:500_000])


def test_other_estimators_make_sparse_input_dense_if_it_fits():
    X = sparse.random_array((40, 6), density=0.5, rng=0, format="csr")
    model, dense = (estimators.HKMeans(3).fit(each) for each in (X, X.toarray()))
    np.testing.assert_array_equal(model.predict(X), dense.labels_)
    with pytest.raises(InputError, match="TruncatedSVD"):
        model.fit(sparse.eye_array(30_000))


@pytest.mark.parametrize("estimator", [each for each in ALL if hasattr(each, "predict")])
@pytest.mark.parametrize("shape", [(150, 4), (40, 60)])
def test_predict_reproduces_the_training_labels(estimator, shape):
    X = np.random.default_rng(0).normal(size=shape)
    models = [estimator(4, n_init=2, random_state=0)]
    if "max_iter" in models[0].get_params() and estimator is not estimators.FuzzyCMeans:
        models += [estimator(4, n_init=count, max_iter=1, random_state=0) for count in (1, 2)]
    for model in models:
        labels = model.fit_predict(X)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), labels)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("estimator", [each for each in ALL if hasattr(each, "predict")])
def test_a_huge_value_does_not_change_the_predictions_of_other_rows(estimator, iris):
    model, X = estimator(3, random_state=0).fit(iris), iris.copy()
    X[0, 0] = np.finfo(float).max
    np.testing.assert_array_equal(model.predict(X)[1:], model.predict(iris)[1:])


@pytest.mark.parametrize("estimator", ALL)
def test_the_help_explains_every_parameter_and_attribute(estimator, iris):
    model = estimator(3).fit(iris)
    attributes = [name for name in vars(model) if name.endswith("_")]
    entries = re.findall(r"^(\w.*?) : (.*)\n    \S", estimator.__doc__, re.MULTILINE)
    types = {name: kind for names, kind in entries for name in names.split(", ")}
    assert types.keys() >= set(attributes)
    for name, default in estimator().get_params().items():
        assert ast.literal_eval(types[name].partition("default=")[2]) == default
    example = doctest.DocTestParser().get_doctest(estimator.__doc__, {}, "example", None, 0)
    assert example.examples and not doctest.DocTestRunner().run(example).failed
