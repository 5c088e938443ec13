"""A stored result holds what its figures show, and not the samples' records."""

import numpy as np
import pytest

import kmbench
from kmbench.core.disclosure import pooled_z_scores
from kmbench.report.blocks import LazyFigure, walk
from kmbench.report.figures.rendering import render


def patients(n_features):
    """Two groups, and one outlier that forms a cluster by itself."""
    X = np.random.default_rng(0).normal(50, 10, (120, n_features))
    X[:60] += 40
    X[7] = X[7] * 3 + 500
    return X


def float_arrays(folder):
    with np.load(folder / "result.npz") as archive:
        return [array for array in map(archive.get, archive) if array.dtype.kind == "f"]


def figures(result):
    return {each.name: each for each, _ in walk(result.report) if isinstance(each, LazyFigure)}


@pytest.mark.parametrize("n_features", [2, 12])
def test_a_benchmark_stores_no_record(tmp_path, n_features):
    X = patients(n_features)
    algorithms = [{"name": "kmeans", "init": "forgy"}, "kmeans++"]
    result = kmbench.run(
        {"dataset": X, "k": 3, "trials": 3, "algorithms": algorithms}, out=tmp_path
    )
    loaded = kmbench.load_result(tmp_path)
    starts = [fit.start for row in loaded.rows for fit in row.trials.fits.values()]
    for array in float_arrays(tmp_path) + [start for start in starts if start is not None]:
        assert not np.isin(array, X).any()
        # No stored column follows a feature from sample to sample.
        if len(array) == len(X):
            assert abs(np.corrcoef(array.T, X.T)[: array.shape[1], array.shape[1] :]).max() < 0.5

    [shown] = loaded.figure_data.values()
    assert len(shown["heat-map"]["z_scores"]) <= len(X) / 5
    labels = result.rows[1].best_fit.labels
    means = shown["centres"][0]["means"]
    assert np.isnan(means).all(axis=1).sum() == 1  # the outlier
    expected = np.sort([X[labels == labels[row]].mean(axis=0) for row in (0, -1)], axis=0)
    assert np.sort(means, axis=0)[:2] == pytest.approx(expected, abs=0.1)
    for name in {"pca", "heat-map", "centres"} | ({"trials"} if n_features == 2 else set()):
        assert render(figures(loaded)[name]) == render(figures(result)[name])


def test_cluster_stores_no_record():
    X = patients(12)[8:]
    found = kmbench.cluster(X, k=2, k_max=2, resamples=10)
    shown, labels = found.plot_data, found.assignments["cluster"].to_numpy()
    assert np.unique(shown.marker_values, axis=0, return_counts=True)[1].min() >= 5
    assert len(set(shown.scatter_samples.rows)) == 2
    # The points keep their clusters, which the first component separates.
    is_positive = shown.components[:, 0] > 0
    assert abs(np.corrcoef(is_positive, labels[shown.scatter_samples.rows])[0, 1]) > 0.99


def test_pools_stay_within_groups_and_leave_out_small_ones():
    values = np.array([[-1.0]] * 11 + [[1.0]] * 11 + [[99.0]] * 4)
    z_scores, pools = pooled_z_scores(values, np.repeat([2, 0, 1], [11, 11, 4]))
    assert z_scores.ravel().tolist() == [1, 1, -1, -1]
    assert pools.tolist() == [2] * 6 + [3] * 5 + [0] * 6 + [1] * 5 + [-1] * 4


def test_the_planar_figure_shows_the_data_as_it_was_clustered():
    config = {"dataset": "iris", "preprocess": [{"pca": 2}], "algorithm": "kmeans", "trials": 2}
    result = kmbench.run(config)
    [shown] = result.figure_data.values()
    assert shown["trials"]["features"] == ["PC1", "PC2"]
    assert shown["trials"]["points"].mean(axis=0) == pytest.approx(0, abs=0.01)
    assert b"final centre" in render(figures(result)["trials"])["svg"]
