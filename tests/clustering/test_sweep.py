import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import NearestCentroid

from kmbench.clustering.settings import ClusterSettings
from kmbench.clustering.sweep import assignment_confidence, plan_sweep, run_sweep
from kmbench.core.dataset import Dataset, default_names
from kmbench.data import generators
from kmbench.data.recipes import preprocess
from kmbench.runner.execution import Execution, RunOptions
from kmbench.store.trial_store import TrialStore


def sweep(X, k_max, resamples):
    data = Dataset("t", X, None, default_names(len(X)), default_names(X.shape[1]))
    plan = plan_sweep(preprocess(data, "none"), ClusterSettings(k_max=k_max, resamples=resamples))
    store = TrialStore()
    with Execution(plan.workload, store, RunOptions(jobs=1)) as execution:
        return run_sweep(plan, execution, store)


@pytest.mark.parametrize("d", [3, 300])
def test_curves_agree_with_scikit_learn(d):
    X, _ = generators.blobs(n=60, d=d, k=3, sd=0.5)
    swept = sweep(X, 5, resamples=20)
    theirs = KMeans(3, n_init=10, random_state=0).fit(X)
    assert swept.curves["sse"][3] == pytest.approx(theirs.inertia_)
    assert swept.curves["silhouette"][3] == pytest.approx(silhouette_score(X, theirs.labels_))
    pairs = zip(swept.plan.subsamples, swept.extended_labels(5), strict=True)
    agreements = [
        adjusted_rand_score(swept.labels[5][rows], labels[rows]) for rows, labels in pairs
    ]
    assert swept.curves["stability"][[3, 5]].tolist() == pytest.approx([1, np.mean(agreements)])
    assert np.mean(agreements) < 1


def test_samples_outside_a_subsample_join_its_nearest_centre():
    X = np.random.default_rng(0).normal(size=(40, 3))
    swept = sweep(X, 4, resamples=10)
    for rows, labels in zip(swept.plan.subsamples, swept.extended_labels(4), strict=True):
        outside = np.setdiff1d(range(40), rows)
        expected = NearestCentroid().fit(X[rows], labels[rows]).predict(X[outside])
        np.testing.assert_array_equal(labels[outside], expected)


def test_screening_refines_few_values_of_k_and_finds_the_same_best(monkeypatch):
    X, _ = generators.blobs(n=300, d=8, k=5, sd=1)
    monkeypatch.setattr("kmbench.clustering.sweep.LARGE_DATA_SAMPLES", 200)
    screened = sweep(X, 12, resamples=5)
    monkeypatch.setattr("kmbench.clustering.sweep.MIN_REFINED", 12)
    complete = sweep(X, 12, resamples=5)
    assert list(screened.labels) == list(complete.labels) == list(range(1, 13))
    scores = screened.curves["score"].dropna()
    assert len(scores) < 8 < complete.curves["score"].count()
    assert scores.idxmax() == complete.curves["score"].idxmax() and scores.idxmax() + 1 in scores
    assert scores.tolist() == complete.curves["score"][scores.index].tolist()
    assert screened.curves["silhouette"].drop(scores.index).max() < scores.max()


def test_bic_of_two_squares():
    square = np.array([[0, 0], [0, 2], [2, 0], [2, 2]])
    curves = sweep(np.vstack([square, square + 10]), 2, resamples=5).curves
    assert curves["bic"].tolist() == pytest.approx([-51.9552, -34.7880], abs=1e-4)


def test_a_resample_may_have_fewer_distinct_samples_than_k():
    X = np.array([[0.0]] * 8 + [[5], [9]])
    swept = sweep(X, 3, resamples=30)
    assert 0 < swept.curves["stability"][3] < 1
    assert swept.curves["sse"][3] == 0


def test_confidence_pairs_clusters_whatever_their_numbers():
    partitions = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
    assert assignment_confidence(np.array([0, 0, 0, 1, 1]), partitions).tolist() == [
        1,
        1,
        0.5,
        1,
        1,
    ]
