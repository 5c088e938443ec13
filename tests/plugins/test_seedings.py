import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sklearn import cluster
from sklearn.base import clone

import kmbench
from kmbench import InputError, estimators
from kmbench.cli.listing import ListKind, list_names
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.plugins.catalogue import Catalogue
from kmbench.runner.warm_up import warm_up

REFINEMENTS = ["kmeans", "kmeans++", "hartigan", "fuzzy-cmeans", "rough-kmeans"]
SEEDS = trial_seeds(0, 0, 3)


def started_by(function, name="kmeans", given=None, **traits):
    kmbench.seeding("mine", **traits)(function)
    return Catalogue().find(name).configure({"init": "mine", **(given or {})})


def indices(X, k, rng):
    return rng.choice(len(X), k, replace=False)


def samples(X, k, rng):
    return X[indices(X, k, rng)]


def off_the_span(X, k, rng):
    return samples(X, k, rng) + rng.normal(size=(k, X.shape[1])) * rng.uniform(0, 0.5, (k, 1))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(seed=st.integers(0, 10**6), d=st.sampled_from([2, 150]), k=st.integers(1, 6))
def test_the_result_is_lloyds_from_those_centres_in_all_the_features(seed, d, k):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 2)) @ rng.normal(size=(2, d))
    trials = started_by(off_the_span).fit(Problem(X), k, SEEDS)
    for trial_seed, fit in zip(SEEDS, trials.fits.values(), strict=True):
        centres = off_the_span(X, k, np.random.default_rng(trial_seed))
        theirs = cluster.KMeans(k, init=centres, tol=0).fit(X)
        assert np.array_equal(fit.labels, theirs.labels_)
        assert fit.iterations == len(fit.history) == theirs.n_iter_
        assert fit.history[-1] == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("max_iter", [1, 2, 300])
def test_the_reduction_changes_nothing_even_if_a_centre_wins_no_sample(max_iter):
    X = np.random.default_rng(0).normal(size=(40, 100))
    far = started_by(
        lambda X, k, rng: samples(X, k, rng) + np.c_[[0, 0, 1, 50]], given={"max_iter": max_iter}
    )
    reduced, whole = (far.fit(Problem(X, reduce), 4, SEEDS) for reduce in (True, False))
    assert np.array_equal(reduced.labels, whole.labels)
    for column in "iterations", "total_iterations", "converged", "objective":
        assert np.allclose(reduced.columns[column], whole.columns[column])
    assert reduced.fits[1].history == pytest.approx(whole.fits[1].history)


@pytest.mark.parametrize("name", REFINEMENTS)
@pytest.mark.parametrize(("d", "scale"), [(3, 1), (90, 1), (90, 1e-60)])
def test_indices_centres_and_reduced_centres_give_one_result(name, d, scale):
    problem = Problem((np.random.default_rng(0).normal(size=(40, d)) + 1e5) * scale)
    first = samples(problem.X, 4, np.random.default_rng(SEEDS[0]))
    expected = Catalogue().find(name).configure({"init": first}).fit(problem, 4, SEEDS[:1])
    results = [
        started_by(function, name, euclidean=euclidean).fit(problem, 4, SEEDS).labels
        for function in (indices, samples)
        for euclidean in (False, True)
    ]
    assert np.array_equal(results[0][:1], expected.labels)
    assert all(np.array_equal(each, results[0]) for each in results)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (None, "not NoneType"),
        ([0.0, 1.0], "integer indices"),
        ([True, False], "integer indices"),
        ([0, 1, 2], "indices of 2 samples"),
        (np.zeros((4, 2)), "2 x 4 centres"),
        ([0, 150], "the index 150"),
        ([-1, 3], "the index -1"),
        (np.full((2, 4), np.nan), "NaN"),
    ],
)
def test_a_malformed_start_is_explained(iris, returned, message):
    with pytest.raises(ValueError, match=message):
        started_by(lambda X, k, rng: returned).fit(Problem(iris), 2, SEEDS)


def test_its_parameters_stand_beside_init():
    method = started_by(lambda X, k, rng, power=2.0: None, "hartigan", {"power": 3})
    assert method.parameters == {"init": "mine", "max_iter": 300, "power": 3}
    assert (method.seeding.name, method.deterministic, method.compiled) == ("mine", False, False)
    assert method.external_code
    with pytest.raises(InputError, match="power has no effect unless init is mine"):
        method.configure({"init": "forgy", "power": 3})
    with pytest.raises(InputError, match="both have the parameter 'max_iter'"):
        started_by(lambda X, k, rng, max_iter=3: None)
    with pytest.raises(InputError, match="built-in seeding"):
        kmbench.seeding("forgy")


def test_a_deterministic_seeding_makes_the_method_so():
    assert started_by(indices, "fuzzy-cmeans", deterministic=True).deterministic


def test_warming_up_calls_no_plugin(iris, plug_in):
    calls = []
    for method in started_by(lambda *a: calls.append(a)), plug_in(lambda *a: calls.append(a)):
        assert not warm_up(method, Problem(iris), 3)
    assert not calls


def test_an_estimator_takes_it_and_leaves_the_global_generators_alone(iris):
    kmbench.seeding("spaced")(lambda X, k, rng, step=1: np.arange(k) * step)
    estimator = clone(estimators.KMeans(3, init="spaced", init_params={"step": 50}, random_state=0))
    before = random.getstate()
    labels = estimator.fit_predict(iris)
    assert random.getstate() == before
    assert np.array_equal(labels, cluster.KMeans(3, init=iris[::50], tol=0).fit_predict(iris))


def test_the_list_shows_seedings(capsys):
    kmbench.seeding("spaced")(lambda X, k, rng, step=1: None)
    list_names(ListKind.seedings)
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("forgy", "spaced", "(step=1)"))
