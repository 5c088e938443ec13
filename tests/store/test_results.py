import json
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kmbench
from kmbench.cli import invoke
from kmbench.store.results import compared_folders, comparison_index
from tests.handmade import copy_folder

# Written by the release of format 1. Never regenerate them: later releases must open them.
FORMAT_1 = Path(__file__).parents[1] / "frozen" / "format-1"


def test_a_result_comes_back_unaltered(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,x,y,kind\n007,0,0,=1+1\n1e3,0,1,=1+1\nβ,9,9,-1\n<b>,9,8,-1\n", encoding="utf-8"
    )
    dataset = {"path": tmp_path / "t.csv", "id_column": "id", "label_column": "kind"}
    entries = [{"name": "kmeans", "label": "NA"}, "global-kmeans"]
    config = {"dataset": dataset, "algorithms": entries, "trials": 3, "resamples": 2}
    saved = kmbench.run(config, out=tmp_path)
    (tmp_path / "t.csv").unlink()
    loaded = kmbench.load_result(tmp_path)

    assert loaded.manifest == saved.manifest
    for table in "trials", "resamples", "summary":
        pd.testing.assert_frame_equal(
            getattr(loaded, table), getattr(saved, table), check_exact=True
        )
    for ours, theirs in zip(loaded.rows, saved.rows, strict=True):
        for part in "data", "method", "best_fit":
            np.testing.assert_equal(asdict(getattr(ours, part)), asdict(getattr(theirs, part)))
    assert loaded.rows[0].data.samples == ["007", "1e3", "β", "<b>"]
    assert loaded.rows[0].data.classes == ["=1+1", "=1+1", "-1", "-1"]


@pytest.mark.parametrize("with_ledger", [True, False])
@pytest.mark.parametrize("folder", ["run", "compare"])
def test_format_1_opens_whole(tmp_path, folder, with_ledger):
    ignored = [] if with_ledger else [".kmbench"]
    copy_folder(FORMAT_1 / folder, tmp_path, *ignored)
    assert invoke(["report", str(tmp_path), "--no-figures"]) == 0
    for old in (FORMAT_1 / folder).rglob("*.csv"):
        new = tmp_path / old.relative_to(FORMAT_1 / folder)
        before, after = pd.read_csv(old), pd.read_csv(new)
        same = [name for name in before if not name.endswith(("_low", "_high"))]
        assert set(before) <= set(after)
        pd.testing.assert_frame_equal(after[same], before[same])


def test_format_1_has_no_centroid_index_so_success_goes_by_the_gap():
    trials = kmbench.load_result(FORMAT_1 / "with-failures", measure="success").trials[:2]
    assert trials["centroid_index"].isna().all() and trials["success"].tolist() == [1, 1]


def test_a_damaged_ledger_costs_no_file_and_blocks_nothing(tmp_path):
    copy_folder(FORMAT_1 / "run", tmp_path)
    (tmp_path / ".kmbench" / "written.json").write_text("[1")
    (tmp_path / "tables.md").write_text("edited")
    assert invoke(["report", str(tmp_path), "--no-figures"]) == 0
    assert [path.read_text() for path in tmp_path.glob(".kmbench/*tables.md")] == ["edited"]


def test_an_interrupted_run_is_called_that(tmp_path, monkeypatch):
    monkeypatch.setattr("kmbench.benchmark.execute._assemble", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        kmbench.run({"dataset": "iris", "algorithm": "kmeans", "trials": 2}, out=tmp_path)
    with pytest.raises(kmbench.InputError, match="is unfinished"):
        kmbench.load_result(tmp_path)


def test_format_1_keeps_its_failures():
    result = kmbench.load_result(FORMAT_1 / "with-failures")
    assert result.trials["status"].tolist() == ["ok", "ok", "error", "error"]
    assert result.rows[0].data.samples == ["a", "b", "c", "d"]
    labels = result.rows[0].best_fit.labels
    assert labels[0] == labels[1] != labels[2] == labels[3]
    assert result.summary["accuracy"].iloc[0] == 1


def test_a_cluster_folder_of_format_1_opens_and_stays(tmp_path, capsys):
    copy_folder(FORMAT_1 / "cluster", tmp_path)
    result = kmbench.load_result(tmp_path)
    assert result.tables["assignments"]["cluster"].value_counts().tolist() == [97, 53]
    assert invoke(["report", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "Recommended: k = 2" in printed and "152.348" in printed and "index: 0.54" in printed
    for old in (FORMAT_1 / "cluster").glob("*.*"):
        assert old.is_dir() or (tmp_path / old.name).read_bytes() == old.read_bytes()
    assert invoke(["cluster", "iris", "--out", str(tmp_path), "--no-figures", "--k-max=3"]) == 0


def test_a_newer_format_is_neither_read_nor_replaced(tmp_path):
    copy_folder(FORMAT_1 / "run", tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(kmbench.InputError, match="from a newer kmbench"):
        kmbench.load_result(tmp_path)
    with pytest.raises(kmbench.InputError, match="from a newer kmbench"):
        kmbench.run(FORMAT_1 / "small.yaml", out=tmp_path)


def test_damage_inside_the_archive_is_explained(tmp_path):
    whole = (FORMAT_1 / "run" / "result.npz").read_bytes()
    damaged = [whole[:start] + b"\xff" * 20 + whole[start + 20 :] for start in range(60, 400, 20)]
    for content in [b"", b"PK\3\4 cut short", *damaged]:
        (tmp_path / "result.npz").write_bytes(content)
        with pytest.raises(kmbench.InputError, match="damaged"):
            kmbench.load_result(tmp_path)


@pytest.mark.parametrize("earlier", ["run", "compare", "cluster"])
def test_no_command_replaces_the_output_of_another(tmp_path, capsys, earlier):
    copy_folder(FORMAT_1 / earlier, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file()}
    commands = {"run": "leukemia50", "compare": "leukemia50", "cluster": "iris"}
    for command in commands.keys() - {earlier}:
        assert invoke([command, commands[command], "--out", str(tmp_path)]) == 2
        assert f"a result of 'kmbench {earlier}'" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in before} == before


def test_a_comparison_does_not_lose_a_part_in_silence(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "comparison.json").write_bytes(comparison_index(["a", "b"])["comparison.json"])
    with pytest.raises(kmbench.InputError, match="lacks 'b'"):
        compared_folders(tmp_path)


def test_opening_a_result_loads_no_kernels(tmp_path):
    kmbench.run({"dataset": "iris", "algorithm": "kmeans", "trials": 2}, out=tmp_path)
    code = "import sys, kmbench; kmbench.load_result(sys.argv[1]).summary; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).split()
    assert "pandas" in loaded and "numba" not in loaded
