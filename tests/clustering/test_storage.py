import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kmbench
from kmbench.clustering.report import cluster_report, methods_paragraph
from kmbench.clustering.result import ClusterResult

FROZEN = Path(__file__).parents[1] / "frozen"
COMPUTED_SECTIONS = "Clusters", "Choice of k"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The run of format-2/cluster, repeated."""
    folder = tmp_path_factory.mktemp("cluster")
    options = {"k_max": 4, "preprocess": "expression", "resamples": 10, "jobs": 1}
    return kmbench.cluster("leukemia-50", out=folder, **options), folder


def test_a_result_is_loaded_as_it_was_saved(saved):
    result, folder = saved
    loaded = kmbench.load_result(folder)
    assert isinstance(loaded, ClusterResult)
    assert loaded.manifest == result.manifest == json.loads((folder / "manifest.json").read_bytes())
    assert list(loaded.tables) == ["assignments", "sweep", "markers", "crosstabs", "associations"]
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table, check_exact=True)
    for name in "recommendation", "null_test", "data", "procedure", "plot_data", "model":
        np.testing.assert_equal(asdict(getattr(loaded, name)), asdict(getattr(result, name)))


def test_format_2_is_read_as_the_same_run_is_computed(saved):
    new, old = saved[0], kmbench.load_result(FROZEN / "format-2" / "cluster")
    assert set(old.manifest) <= set(new.manifest)
    # The other blocks hold stored sentences, and p-values from before Fisher's test was used.
    computed = [
        [each for each in cluster_report(result) if getattr(each, "title", "") in COMPUTED_SECTIONS]
        for result in (old, new)
    ]
    assert computed[0] == computed[1] and len(computed[0]) == len(COMPUTED_SECTIONS)
    pd.testing.assert_series_equal(
        *(each.associations["strength"].sort_values(ignore_index=True) for each in (old, new))
    )
    texts = {"version": "", "preprocessing": "", "marker_scale": ""}
    assert replace(old.procedure, **texts) == replace(new.procedure, **texts)
    for name in "heat_map_samples", "consensus", "categories":
        np.testing.assert_equal(asdict(old.plot_data)[name], asdict(new.plot_data)[name])
    shown = [old.plot_data.marker_names.index(name) for name in new.plot_data.marker_names]
    np.testing.assert_allclose(old.plot_data.marker_values[:, shown], new.plot_data.marker_values)
    # Format 2 has the exact scores, in another order.
    exact, stored = (np.sort(each.plot_data.components, axis=0) for each in (old, new))
    assert (abs(exact - stored) < np.ptp(exact, axis=0) / 500).all()
    assert "10 random subsamples of 58 samples" in methods_paragraph(old).blocks[0].text


@pytest.mark.parametrize(("version", "sizes"), [(1, [97, 53]), (2, [42, 30])])
def test_the_summary_describes_each_cluster(version, sizes):
    result = kmbench.load_result(FROZEN / f"format-{version}" / "cluster")
    summary, assignments = result.summary, result.tables["assignments"]
    assert list(summary) == ["cluster", "size", "mean_confidence", "top_markers"]
    assert summary["size"].tolist() == sizes
    confidence = assignments["confidence"][assignments["cluster"] == 1].mean()
    assert summary["mean_confidence"][1] == pytest.approx(confidence)
    assert summary["top_markers"].str.startswith("high: ").all()
    assert f"{sum(sizes)} samples, k = 2" in repr(result) and len(repr(result)) < 100


def test_predict_writes_its_files_only_if_given_a_folder(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    prediction = kmbench.predict(saved[0], "leukemia-50")
    assert not list(tmp_path.iterdir())
    kmbench.predict(saved[0], "leukemia-50", out="new")
    written = pd.read_csv("new/assignments.csv")
    assert written["cluster"].tolist() == prediction.assignments["cluster"].tolist()
    assert json.loads(Path("new/manifest.json").read_bytes())["features_found"] == 50
