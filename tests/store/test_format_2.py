from pathlib import Path

import pandas as pd
import pytest

import kmbench
from kmbench.cli import invoke
from tests.handmade import copy_folder

# Written by the release of format 2. Never regenerate them: later releases must open them.
FORMAT_2 = Path(__file__).parents[1] / "frozen" / "format-2"


@pytest.mark.parametrize("folder", ["run", "compare", "cluster", "cluster-steps"])
def test_report_rebuilds_every_csv_file_from_the_stored_result(tmp_path, folder):
    copy_folder(FORMAT_2 / folder, tmp_path, "*.csv")
    assert invoke(["report", str(tmp_path), "--no-figures"]) == 0
    for old in (FORMAT_2 / folder).rglob("*.csv"):
        before = pd.read_csv(old)
        after = pd.read_csv(tmp_path / old.relative_to(FORMAT_2 / folder))
        pd.testing.assert_frame_equal(after[before.columns], before)


@pytest.mark.parametrize(
    ("folder", "figures"),
    [
        ("run", ["1-leukemia-50-pca", "1-leukemia-50-heat-map", "2-blobs-n-40-d-2-k-2-trials"]),
        ("cluster", ["pca", "pca-sheet", "markers", "curves", "splits", "consensus"]),
    ],
)
def test_report_redraws_the_figures(tmp_path, folder, figures):
    copy_folder(FORMAT_2 / folder, tmp_path)
    assert invoke(["report", str(tmp_path)]) == 0
    assert set(figures) <= {path.stem for path in tmp_path.glob("figures/*.svg")}


def test_a_cluster_result_keeps_its_manifest_and_tables():
    result = kmbench.load_result(FORMAT_2 / "cluster")
    assert (result.manifest["k"], result.manifest["sureness"]) == (2, "high")
    assert result.tables["assignments"]["cluster"].value_counts().tolist() == [42, 30]


@pytest.mark.parametrize(
    ("model", "data", "options", "expected"),
    [
        ("cluster", "leukemia-50", {}, "predicted"),
        ("cluster/model.npz", "leukemia-50", {}, "predicted"),
        ("cluster-steps", FORMAT_2 / "second.csv", {"samples_in": "rows"}, "predicted-steps"),
    ],
)
def test_a_model_predicts_as_it_did(model, data, options, expected):
    prediction = kmbench.predict(FORMAT_2 / model, kmbench.load_dataset(data, **options))
    before = pd.read_csv(FORMAT_2 / expected / "assignments.csv")
    for column in "cluster", "confidence":
        pd.testing.assert_series_equal(prediction.assignments[column], before[column])
