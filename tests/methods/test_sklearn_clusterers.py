import numpy as np
import pytest
from sklearn import cluster, mixture
from sklearn.cluster import AgglomerativeClustering
from sklearn.metrics import adjusted_rand_score

import kmbench
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find, methods
from kmbench.methods.restarts import best_of


def test_ward_is_the_default_and_reports_no_iterations(run_trials):
    X = kmbench.load_dataset("wine").X
    trials = run_trials("AgglomerativeClustering", X, 3)
    assert adjusted_rand_score(trials.labels[0], AgglomerativeClustering(3).fit_predict(X)) == 1
    assert find("AgglomerativeClustering").deterministic
    assert "iterations" not in trials.columns


@pytest.mark.parametrize("name", [name for name in methods() if name[0].isupper()])
def test_the_defaults_are_scikit_learns(name):
    theirs = getattr(mixture if name == "GaussianMixture" else cluster, name)().get_params()
    if theirs.get("n_init") == "auto":
        theirs["n_init"] = 1
    assert find(name).parameters.items() <= theirs.items()


def test_a_mixture_is_ranked_by_its_likelihood(run_trials, iris):
    objectives = run_trials("GaussianMixture", iris, 6, 5).columns["objective"]
    assert len(set(objectives)) > 1
    assert best_of(find("GaussianMixture"), Problem(iris), 6, 0, 5).objective == objectives.min()


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"name": "AgglomerativeClustering", "memory": "cache"}, "unknown parameter 'memory'"),
        ({"name": "AgglomerativeClustering", "metric": "os.system"}, "metric"),
        ({"name": "AgglomerativeClustering", "metric": "cosine"}, "needs the euclidean"),
        ({"name": "SpectralClustering", "n_jobs": 2}, "unknown parameter 'n_jobs'"),
        ({"name": "sklearn.cluster.OPTICS"}, "unknown algorithm"),
    ],
)
def test_only_listed_classes_and_parameters_pass(iris, entry, message):
    given = dict(entry)
    with pytest.raises(kmbench.InputError, match=message):
        find(given.pop("name")).configure(given).check(Problem(iris), 3)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("KMeans", {"init": "random", "n_init": 2, "max_iter": 3}),
        ("MiniBatchKMeans", {"init": "random", "n_init": 2, "batch_size": 20}),
        ("BisectingKMeans", {"init": "k-means++", "bisecting_strategy": "largest_cluster"}),
        ("AgglomerativeClustering", {"linkage": "complete", "metric": "manhattan"}),
        ("SpectralClustering", {"affinity": "nearest_neighbors", "n_neighbors": 7}),
        ("GaussianMixture", {"covariance_type": "diag", "n_init": 2}),
        ("Birch", {"threshold": 0.9}),
    ],
)
def test_parameters_reach_scikit_learn(run_trials, name, parameters):
    X, is_mixture = np.random.default_rng(0).normal(size=(90, 3)), name == "GaussianMixture"
    theirs = mixture.GaussianMixture(6) if is_mixture else getattr(cluster, name)(n_clusters=6)
    theirs.set_params(**parameters)
    trials = run_trials(name, X, 6, 4, **parameters)
    for trial, seed in enumerate(trial_seeds(0, 0, 4)):
        theirs.random_state = int(np.random.default_rng(seed).integers(2**32))
        assert adjusted_rand_score(theirs.fit_predict(X), trials.labels[trial]) == 1
        if is_mixture:
            assert trials.columns["objective"][trial] == pytest.approx(-theirs.lower_bound_)


def test_restarts_are_one_or_shown_and_convergence_is_reported(run_trials, iris):
    once = run_trials("KMeans", iris, 8, init="random").columns
    assert "restarts" not in once and once["converged"] == 1
    assert once["total_iterations"] == once["iterations"]
    assert run_trials("KMeans", iris, 8, init="random", n_init="auto").columns["restarts"] == 10
    assert run_trials("KMeans", iris, 8, init="random", max_iter=2).columns["converged"] == 0


def test_density_methods_find_the_moons_and_noise_stays_noise():
    algorithms = [{"name": "DBSCAN", "eps": [0.2, 0.05, 1e-6]}, "HDBSCAN"]
    trials = kmbench.run({"dataset": "moons", "algorithms": algorithms}, resamples=0).trials
    assert (trials["ari"][[0, 3]] > 0.98).all()
    noise = cluster.DBSCAN(0.05).fit_predict(kmbench.load_dataset("moons").X) < 0
    assert trials["outliers"][1:3].tolist() == [noise.sum(), 500]
