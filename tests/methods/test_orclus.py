import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from kmbench import InputError
from kmbench.core.problem import Problem
from kmbench.data.generators import blobs, subspaces
from kmbench.methods.registry import find
from kmbench.stats.measures import score

PREDICTORS = ["orclus", "hk-ensemble", "epcahk", "proclus"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("asked", "used"), [(4, 4), ("auto", 3)])
def test_finds_rotated_subspaces(run_trials, seed, asked, used):
    X, classes = subspaces(seed=seed)
    trials = run_trials("orclus", X, 3, trials=5, subspace_dim=asked)
    assert score(trials.labels, classes)["accuracy"].mean() > 0.95
    assert np.median(trials.columns["subspace_dim"]) == used


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("d", [2, 3, 8])
def test_auto_does_not_slice_through_round_clusters(run_trials, seed, d):
    X, classes = blobs(n=300, d=d, sd=0.3, seed=seed)
    assert score(run_trials("orclus", X, 4, trials=3).labels, classes)["accuracy"].min() > 0.98


def test_a_rotation_changes_nothing(run_trials):
    X = subspaces()[0]
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(10, 10))).Q
    before, after = (run_trials("orclus", each, 3, trials=3).labels for each in (X, X @ rotation))
    assert np.array_equal(before, after)


def test_the_model_is_in_the_datas_features_and_units(run_trials):
    X = subspaces()[0] * 1e12
    fit = run_trials("orclus", X, 3, subspace_dim=4).fits[0]
    model = fit.model()
    projected = [X[fit.labels == j] @ basis.T for j, basis in enumerate(model["subspaces"])]
    assert model["energy"] == pytest.approx(
        sum(p.var(axis=0).sum() * len(p) for p in projected) / 450
    )


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"subspace_dim": 5}, "only 4 principal components"), ({"k0": 1}, "below k = 2")],
)
def test_impossible_parameters_are_refused(parameters, message):
    orclus, wide = find("orclus"), Problem(np.random.default_rng(0).normal(size=(40, 500)))
    with pytest.raises(InputError, match=message):
        orclus.configure(parameters).check(wide, 2)


def test_the_memory_error_names_a_parameter_that_the_method_has(monkeypatch):
    problem = Problem(np.random.default_rng(0).normal(size=(2000, 500)))
    with pytest.raises(InputError, match="lower k0,"):
        find("orclus").configure({"k0": 2000}).check(problem, 2)
    monkeypatch.setattr("kmbench.methods.subspace.orclus.MAX_WORKING_VALUES", 100)
    with pytest.raises(InputError, match="lower k,"):
        find("hk-ensemble").check(problem, 2)


@pytest.mark.parametrize("name", PREDICTORS)
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e9), (1e-200, 0), (1e200, 0)])
@pytest.mark.parametrize("wide", [False, True])
def test_a_pickled_predictor_gives_the_labels_back(run_trials, name, scale, shift, wide):
    X = subspaces(n=40, d=90)[0] if wide else subspaces(n=200)[0]
    plain = run_trials(name, X, 3).labels[0]
    fit = run_trials(name, X * scale + shift, 3).fits[0]
    predict = pickle.loads(pickle.dumps(fit.model()["predictor"]))
    assert np.array_equal(predict(X * scale + shift), fit.labels)
    assert adjusted_rand_score(plain, fit.labels) == 1


@pytest.mark.parametrize("name", [*PREDICTORS, "consensus", "hk-divisive", "hk-agglomerative"])
@settings(derandomize=True, deadline=None, max_examples=30)
@given(n=st.integers(1, 40), d=st.sampled_from([1, 2, 3, 50]), data=st.data())
def test_the_subspace_methods_and_their_competitors_fill_k_clusters(run_trials, name, n, d, data):
    rng = np.random.default_rng(n)
    X = rng.integers(3, size=(n, d))[rng.integers(n, size=n)] / 10
    rows, first_equal_row = np.unique(X, axis=0, return_inverse=True)
    for k in data.draw(st.integers(1, len(rows))), len(rows):
        labels = run_trials(name, X, k).labels[0]
        assert set(labels) == set(range(k))
    assert adjusted_rand_score(first_equal_row, labels) == 1


def test_the_start_of_least_energy_wins(run_trials, iris):
    one, many = (
        run_trials("orclus", iris, 5, 4, subspace_dim=2, starts=starts).columns["objective"]
        for starts in (1, 6)
    )
    assert (many <= one).all() and (many < one).any()


@pytest.mark.parametrize(("alpha", "rounds"), [(0.5, 3), (0.25, 2), (0.1, 1)])
def test_each_round_keeps_alpha_of_the_clusters(run_trials, alpha, rounds):
    X = blobs(n=100, k=2, sd=0.01)[0]
    fit = run_trials("orclus", X, 2, subspace_dim=X.shape[1], k0=16, alpha=alpha).fits[0]
    assert fit.iterations == rounds + 2  # Lloyd's first pass, and the one that changes nothing
