from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics

from kmbench.core.problem import Problem
from kmbench.stats import scores as scoring
from kmbench.stats.measures import score


def scores(labels, classes):
    found = score(np.array([labels]), np.array(classes))
    return {name: column[0] for name, column in found.items()}


def brute_force(table):
    table = table if len(table) >= table.shape[1] else table.T
    orders = permutations(range(len(table)), table.shape[1])
    return max(table[list(rows), range(table.shape[1])].sum() for rows in orders)


@pytest.mark.parametrize(
    ("labels", "correct", "purity"),
    [
        ([0, 0, 1, 2, 2, 3], 4, 1),
        ([0, 1, 2, 3, 4, 5], 2, 1),
        ([0, 0, 1, 2, 2, 2], 5, 1),
        ([-1, -1, -1, 0, 0, 0], 3, 0.5),
    ],
)
def test_hand_worked_cases(labels, correct, purity):
    found = scores(labels, [0, 0, 0, 1, 1, 1])
    assert (found["correct"], found["accuracy"], found["purity"]) == (correct, correct / 6, purity)


def test_matching_is_optimal_not_greedy():
    assert scoring.matched(np.array([[[5, 4], [4, 0]]])).tolist() == [8]


def test_one_cluster_scores_zero_not_nan():
    found = scores([0, 0, 0, 0], [0, 0, 1, 1])
    assert (found["ari"], found["nmi"]) == (0, 0)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(1, 30), st.integers(1, 7), st.integers(1, 6), st.integers(0, 999))
def test_scores_match_the_oracles_in_any_batch(n, clusters, classes, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=n)
    batch = np.array([rng.integers(-1, top, size=n) for top in (clusters, 2)])
    together = score(batch, truth)
    for trial, labels in enumerate(batch):
        found = scores(labels, truth)
        assert found == {name: column[trial] for name, column in together.items()}
        table = np.zeros((max(clusters, 2), classes), int)
        np.add.at(table, (labels[labels >= 0], truth[labels >= 0]), 1)
        assert found["correct"] == brute_force(table)
        assert found["ari"] == pytest.approx(metrics.adjusted_rand_score(truth, labels))
        nmi = metrics.normalized_mutual_info_score(truth, labels)
        assert found["nmi"] == pytest.approx(nmi, abs=1e-12)
        assert scoring.clusters_found(batch)[trial] == len(set(labels) - {-1})


def test_long_inputs_do_not_overflow():
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=400_000)
    labels = (truth ^ (rng.random(len(truth)) < 0.1)).astype(np.int32)
    assert scores(labels, truth)["ari"] == pytest.approx(metrics.adjusted_rand_score(truth, labels))


def test_silhouette(monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.append(rng.integers(3, size=300), [7, -1])  # with a singleton and an outlier
    X = rng.normal(size=(302, 3)) + 2 * labels[:, None]
    expected = metrics.silhouette_score(X[:-1], labels[:-1])
    assert scoring.Silhouette(X + 1e6)(labels) == pytest.approx(expected)
    assert np.isnan(scoring.Silhouette(X)(np.zeros(302, int)))
    monkeypatch.setattr(scoring, "SILHOUETTE_SAMPLES", 150)
    sampled = scoring.Silhouette(X)(labels)
    assert sampled == scoring.Silhouette(X)(labels) == pytest.approx(expected, abs=0.05)


def orphans(pickers, picked):
    return len(picked) - len(set(cdist(pickers, picked).argmin(axis=1)))


@given(st.integers(0, 999), st.integers(1, 6), st.integers(1, 6), st.sampled_from([2, 40]))
@settings(max_examples=30, derandomize=True, deadline=None)
def test_the_centroid_index_against_its_definition(seed, k, classes, d):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(24, d)) + 1e6, np.arange(24) % classes
    labels = rng.choice([-1, *range(0, 2 * k, 2)], (3, 24)).astype(np.int32)  # with empty clusters
    labels[:, 0] = 0
    truth = [X[y == each].mean(axis=0) for each in range(classes)]
    for own, index in zip(labels, scoring.centroid_index(Problem(X), labels, y), strict=True):
        centres = [X[own == each].mean(axis=0) for each in set(own) - {-1}]
        assert index == max(orphans(centres, truth), orphans(truth, centres))
