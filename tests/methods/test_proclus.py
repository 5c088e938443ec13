import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from kmbench import InputError
from kmbench.core.problem import Problem
from kmbench.engine.arrays import kernel_input
from kmbench.methods.registry import find
from kmbench.methods.subspace.proclus import choose_features, locality_deviations, squared_radii
from kmbench.stats.measures import score


@pytest.fixture(scope="module")
def axis_parallel():
    rng, classes = np.random.default_rng(0), np.arange(600) % 3
    X, axes = rng.uniform(0, 100, (600, 20)), [rng.permutation(20)[:5] for _ in range(3)]
    for j, own in enumerate(axes):
        X[j::3, own] = rng.normal(rng.uniform(0, 100, 5), 2, (200, 5))
    return X, classes, axes


def test_finds_the_clusters_and_their_axes(run_trials, axis_parallel):
    X, classes, axes = axis_parallel
    trials = run_trials("proclus", X, 3, trials=10, subspace_dim=5)
    assert score(trials.labels, classes)["accuracy"].mean() > 0.95
    masks = trials.fits[trials.columns["objective"].argmin()].model()["feature_masks"]
    assert sorted(np.flatnonzero(mask).tolist() for mask in masks) == sorted(map(sorted, axes))


def test_labels_cost_and_outliers_follow_from_the_medoids(run_trials, axis_parallel):
    X = np.r_[axis_parallel[0], np.full((1, 20), 200)]
    plain, sifted = (
        run_trials("proclus", X, 3, subspace_dim=5, outliers=each).fits[0] for each in (False, True)
    )
    rows, masks = plain.model()["medoid_indices"], plain.model()["feature_masks"]

    def segmental(centres):
        return (abs(X[:, None] - centres) * masks).sum(axis=2) / masks.sum(axis=1)

    gaps = segmental(X[rows])
    assert np.array_equal(plain.labels, gaps.argmin(axis=1))
    to_means = segmental(np.array([X[plain.labels == j].mean(axis=0) for j in range(3)]))
    assert plain.objective == pytest.approx(to_means[np.arange(len(X)), plain.labels].mean())
    outside = (gaps > np.sort(gaps[rows], axis=0)[1]).all(axis=1)
    assert outside[-1]
    assert np.array_equal(sifted.labels, np.where(outside, -1, plain.labels))


def test_each_medoid_gets_two_axes_and_the_lowest_scores_get_the_rest():
    scores = np.array([[-3.0, -2, -1, -1, -1], [5, 4, 0, 3, 1]])
    assert choose_features(scores, 3).tolist() == [[0.25, 0.25, 0.25, 0.25, 0], [0, 0, 0.5, 0, 0.5]]


def test_more_axes_than_features_are_refused(iris):
    proclus = find("proclus")
    with pytest.raises(InputError, match="number of features is 4"):
        proclus.configure({"subspace_dim": 5}).check(Problem(iris), 3)


def test_a_locality_reaches_as_far_as_the_nearest_other_medoid():
    X, rows = kernel_input(np.c_[[0, 3, 10, -4, 16]]), np.array([0, 1, 2])
    deviations = locality_deviations(X, X, rows, squared_radii(X, rows))
    assert deviations.tolist() == [[3], [3], [7 + 6]]


def test_the_final_axes_come_from_the_clusters_of_the_localities_axes(run_trials):
    X = np.random.default_rng(0).normal(size=(60, 40))
    model = run_trials("proclus", X, 3, subspace_dim=15).fits[0].model()
    rows = model["medoid_indices"]
    apart = abs(X[:, None] - X[rows])

    def weights(near):
        deviations = (apart * near[:, :, None]).sum(axis=0)
        return choose_features(zscore(deviations, axis=1, ddof=1), 15)

    distances = cdist(X, X[rows])
    first = weights(distances <= np.sort(distances[rows], axis=0)[1])
    final = weights(np.eye(3)[(apart * first).sum(axis=2).argmin(axis=1)])
    assert np.array_equal(model["feature_masks"], final > 0)
    assert not np.array_equal(first, final)
