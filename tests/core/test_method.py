import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from kmbench import InputError
from kmbench.core import seeding
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find, methods, seedings
from kmbench.methods.restarts import best_of

SEEDS = trial_seeds(0, 0, 2)


@pytest.mark.parametrize("name", methods())
def test_parameters_round_trip_and_pickle(name):
    method = find(name)
    again = pickle.loads(pickle.dumps(method.configure(method.parameters)))
    assert (again.name, again.parameters) == (name, method.parameters)
    assert again.uses_defaults and again.external_code is None


def test_what_follows_from_the_parameters():
    assert find("kmeans").parameters == {
        "init": "partition",
        "assignment": "bounds",
        "max_iter": 300,
    }
    assert find("hk-divisive").parameters == {"hierarchy": "divisive"}
    assert not find("kmeans++").configure({"n_local_trials": 2}).uses_defaults
    assert find("xmeans").configure({"k_max": 4}).chooses_k and not find("xmeans").chooses_k
    assert find("hartigan").seeding.name == "partition" and find("KMeans").seeding is None
    given = find("kmeans").configure({"init": [[0, 1], [2, 3]]})
    assert (given.seeding.name, given.deterministic, given.uses_defaults) == ("given", True, False)
    assert pickle.loads(pickle.dumps(given)).parameters["init"].tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("name", "parameter", "without_effect", "with_effect"),
    [
        ("hk-divisive", {"linkage": "single"}, {}, {"hierarchy": "agglomerative"}),
        ("kmeans", {"n_local_trials": 9}, {}, {"init": "kmeans++"}),
        ("hartigan", {"n_local_trials": 9}, {"init": "forgy"}, {"init": "greedy-kmeans++"}),
        ("global-kmeans", {"n_candidates": 2}, {}, {"candidates": "kdtree"}),
        (
            "global-kmeans",
            {"sampling": "sequential"},
            {"candidates": "kdtree"},
            {"candidates": "sampled"},
        ),
        ("rough-kmeans", {"zeta": 2}, {"epsilon": 1}, {}),
        ("hk-ensemble", {"members": 2}, {"consensus": False}, {}),
        ("hk-ensemble", {"max_size": 2}, {"last_stage": 3}, {"last_stage": 4}),
        ("SpectralClustering", {"gamma": 0.01}, {"affinity": "nearest_neighbors"}, {}),
        ("SpectralClustering", {"n_neighbors": 40}, {}, {"affinity": "nearest_neighbors"}),
        ("SpectralClustering", {"n_init": 1}, {"assign_labels": "discretize"}, {}),
    ],
)
def test_a_parameter_is_taken_only_where_it_has_an_effect(
    run_trials, name, parameter, without_effect, with_effect
):
    [key] = parameter
    with pytest.raises(InputError, match=f"{key} has no effect unless") as refusal:
        find(name).configure(parameter | without_effect)
    assert refusal.value.key == key
    assert key not in find(name).configure(without_effect).parameters

    X = np.random.default_rng(0).normal(size=(80, 3))
    plain, changed = (run_trials(name, X, 6, 2, **with_effect, **each) for each in ({}, parameter))
    work = (each.columns.get("total_iterations") for each in (plain, changed))
    assert not (np.array_equal(plain.labels, changed.labels) and np.array_equal(*work))


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("efficient-kmeans", "subsamples"),
        ("efficient-kmeans", "k_prime"),
        ("orclus", "starts"),
        ("orclus", "k0"),
        ("xmeans", "split_trials"),
        ("proclus", "patience"),
        ("global-kmeans++", "n_candidates"),
        ("consensus", "members"),
        ("KMeans", "n_init"),
    ],
)
def test_counts_have_limits(name, key):
    assert find(name).configure({key: 5000}).parameters[key] == 5000
    with pytest.raises(InputError, match=f"{key} should be less than or equal to"):
        find(name).configure({key: 10**7})


@pytest.mark.parametrize("init", ["frogy", 3, None, [1, 2], [[1], [2, 3]], [["a"]], [[{}]]])
def test_a_bad_init_is_named(init):
    with pytest.raises(InputError, match="kmeans: init") as refusal:
        find("kmeans").configure({"init": init})
    assert refusal.value.key == "init"


@pytest.mark.parametrize("name", methods())
def test_a_subset_gives_the_labels_of_a_problem_made_afresh(name):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(45, 60)) + 3 * rng.normal(size=(3, 60))[np.arange(45) % 3]) / 20
    rows = rng.permutation(45)[:33]
    method, subset = find(name), Problem(X).take(rows)
    method.check(subset, 3)
    expected = method.fit(Problem(X[rows]), 3, SEEDS).labels
    for found, labels in zip(method.fit(subset, 3, SEEDS).labels, expected, strict=True):
        assert np.array_equal(found[:, None] == found, labels[:, None] == labels)


def test_a_subset_of_dissimilarities_keeps_its_own_columns(iris):
    D, rows = cdist(iris, iris, "cityblock"), np.r_[140:0:-3, 5]
    method, subset = find("kmedoids").configure({"metric": "precomputed"}), Problem(D).take(rows)
    method.check(subset, 3)
    expected = method.fit(Problem(D[np.ix_(rows, rows)]), 3, SEEDS)
    assert np.array_equal(method.fit(subset, 3, SEEDS).labels, expected.labels)


@pytest.mark.parametrize("name", ["kmeans", "hartigan"])
@pytest.mark.parametrize("init", seedings())
def test_trials_do_not_depend_on_the_batches_of_starts(run_trials, monkeypatch, iris, name, init):
    whole = run_trials(name, iris, 5, 7, init=init)
    monkeypatch.setattr(seeding, "_BATCH_CELLS", 3 * 5 * 4)
    in_threes = run_trials(name, iris, 5, 7, init=init)
    assert np.array_equal(whole.labels, in_threes.labels)
    assert all(np.array_equal(whole.columns[key], in_threes.columns[key]) for key in whole.columns)


def test_many_wide_starts_are_not_all_held_at_once():
    problem = Problem(np.random.default_rng(0).normal(size=(20, 5000)), reduce=False).prepare()
    method = find("kmeans").configure({"init": "forgy", "max_iter": 1})
    method.fit(problem, 10, SEEDS)  # loads the kernels
    tracemalloc.start()
    method.fit(problem, 10, trial_seeds(0, 0, 500))  # whose starts come to 200 MB
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("name", ["kmeans", "consensus", "kmedoids"])
def test_best_of_is_the_first_trial_of_least_objective(run_trials, iris, name):
    trials = run_trials(name, iris, 7, 8)
    objectives = trials.columns.get("objective", Problem(iris).sse(trials.labels))
    best = best_of(find(name), Problem(iris), 7, 0, 8)
    assert np.array_equal(best.labels, trials.labels[objectives.round(9).argmin()])
