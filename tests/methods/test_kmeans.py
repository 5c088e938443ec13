import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ttest_ind
from sklearn.decomposition import PCA

import kmbench
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.estimators import KMeans
from kmbench.methods.registry import seedings

STARTS = ["partition", "forgy", "kmeans++", "greedy-kmeans++"]


def draw_starts(points, k, name, count):
    problem = Problem(np.c_[points])
    starts = seedings()[name].function(problem, k, trial_seeds(0, 0, count)[:, None])
    return starts.as_centres(problem, k)[:, :, 0], starts.labels


@pytest.mark.parametrize(
    "start, share", [("kmeans++", 0.1), ("greedy-kmeans++", 0.05 / 3), ("forgy", 1 / 3)]
)
def test_how_often_0_1_3_starts_from_the_close_pair(start, share):
    centres, _ = draw_starts([0, 1, 3], 2, start, 10_000)
    assert np.mean(centres.sum(axis=1) == 1) == pytest.approx(share, abs=4 * (share / 1e4) ** 0.5)


def test_the_named_starts_are_plain_and_greedy(run_trials):
    def close_pairs(name, **parameters):
        trials = run_trials(name, np.c_[[0, 1, 3]], 2, 5000, max_iter=1, **parameters)
        return np.mean([fit.history[0] > 1 for fit in trials.fits.values()])  # 2, or else 0.5

    assert close_pairs("kmeans++") == pytest.approx(0.1, abs=0.015)
    assert close_pairs("kmeans", init="greedy-kmeans++") == pytest.approx(0.017, abs=0.007)
    assert close_pairs("kmeans++", n_local_trials=20) == 0


def test_a_random_partition_is_uniform_and_leaves_no_cluster_empty():
    centres, labels = draw_starts([0, 1, 2, 4, 8], 3, "partition", 3000)
    assert all(len(set(row)) == 3 for row in labels)
    assert np.allclose((labels == 2).mean(axis=0), 1 / 3, atol=0.035)
    assert centres[0, 1] == np.array([0, 1, 2, 4, 8])[labels[0] == 1].mean()


@pytest.mark.parametrize("init", STARTS)
def test_no_start_picks_a_point_twice(run_trials, init):
    trials = run_trials("kmeans", np.c_[[2, 2, 2, 7, 7, 9]], 3, 100, init=init)
    assert (trials.columns["objective"] == 0).all()


def test_the_history_is_the_sse_after_each_pass(run_trials, iris):
    history = run_trials("kmeans", iris, 5).fits[0].history
    capped = [run_trials("kmeans", iris, 5, max_iter=i).labels[0] for i in range(1, len(history))]
    # The final assignment of a capped run gives the labels of the next iteration.
    assert history[1:] == pytest.approx(Problem(iris).sse(np.array(capped)))
    assert len(history) > 3 and (np.diff(history) < 1e-9).all()


def plain_kmeans(X, init, rng):
    """Return the SSE and the iterations of one textbook 2-means."""
    if init == "partition":
        labels = rng.integers(2, size=len(X))
        centres = [X[labels == j].mean(axis=0) for j in range(2)]
    else:
        first = rng.choice(X)
        weights = np.square(X - first).sum(axis=1) ** (init == "kmeans++") * (first != X).any(
            axis=1
        )
        centres = [first, rng.choice(X, p=weights / weights.sum())]
    labels = None
    for iterations in range(1, 301):
        squared = cdist(X, centres, "sqeuclidean")
        if np.array_equal(labels, squared.argmin(axis=1)):
            return squared.min(axis=1).sum(), iterations
        labels = squared.argmin(axis=1)
        centres = [X[labels == j].mean(axis=0) for j in range(2)]


@pytest.mark.parametrize("init", ["partition", "forgy", "kmeans++"])
@pytest.mark.parametrize("dataset", ["leukemia-50", "leukemia-3859"])
def test_sse_and_passes_are_distributed_as_in_the_textbook_method(run_trials, dataset, init):
    X, rng = kmbench.load_dataset(dataset).X, np.random.default_rng(0)
    rotated = PCA().fit_transform(X)
    sse, iterations = np.transpose([plain_kmeans(rotated, init, rng) for _ in range(1000)])
    columns = run_trials("kmeans", X, 2, 5000, init=init).columns
    assert ttest_ind(columns["objective"], sse, equal_var=False).pvalue > 1e-3
    assert ttest_ind(columns["iterations"], iterations, equal_var=False).pvalue > 1e-3


def test_greedy_seeding_tries_more_candidates_as_k_grows(run_trials, iris):
    greedy = run_trials("kmeans", iris, 8, 5, init="greedy-kmeans++")
    assert np.array_equal(
        greedy.labels, run_trials("kmeans++", iris, 8, 5, n_local_trials=4).labels
    )


def test_the_centres_are_those_of_the_best_restart(iris):
    fitted = KMeans(7, n_init=20, random_state=0).fit(iris)
    means = [iris[fitted.labels_ == j].mean(axis=0) for j in range(7)]
    assert np.allclose(fitted.cluster_centers_, means)
