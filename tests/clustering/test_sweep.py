import numpy as np
import pytest
from kmbench.runner.execute import Execution
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

from kmbench.benchmark.api import run_plan
from kmbench.clustering.api import ClusterSettings, plan_clustering
from kmbench.clustering.sweep import confidence, sweep_of
from kmbench.core.dataset import Dataset, numbered
from kmbench.data import generators


def sweep(X, k_max, resamples):
    data = Dataset("t", X, None, numbered(len(X)), numbered(X.shape[1]))
    plan, planned = plan_clustering(
        data, "t", ClusterSettings(None, k_max, "none", resamples=resamples)
    )
    return sweep_of(run_plan(plan, None, Execution()).rows, planned.points, planned.draws)


@pytest.mark.parametrize("d", [3, 300])
def test_curves_agree_with_scikit_learn(d):
    X, _ = generators.blobs(n=60, d=d, k=3, sd=0.5)
    swept = sweep(X, 5, resamples=20)
    theirs = KMeans(3, n_init=10, random_state=0).fit(X)
    assert swept.curves["sse"][3] == pytest.approx(theirs.inertia_)
    assert swept.curves["silhouette"][3] == pytest.approx(silhouette_score(X, theirs.labels_))
    drawn = zip(swept.draws, swept.votes(5), strict=True)
    agreements = [adjusted_rand_score(swept.labels[5][rows], vote[rows]) for rows, vote in drawn]
    assert swept.curves["stability"][[3, 5]].tolist() == pytest.approx([1, np.mean(agreements)])
    assert np.mean(agreements) < 1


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
    votes = np.array([[1, 1, 1, 0, 0], [0, 0, 1, 1, 1]])
    assert confidence(np.array([0, 0, 0, 1, 1]), votes).tolist() == [1, 1, 0.5, 1, 1]
