"""A default output folder never replaces a result from different inputs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kmbench
from kmbench.cli import invoke
from kmbench.store.default_folder import DefaultOutput, Input, claim_output, inputs_entry
from kmbench.store.results import manifest_file
from tests.handmade import copy_folder

FROZEN = Path(__file__).parents[1] / "frozen"
CLUSTER = ["--samples-in=rows", "--resamples=10", "--k-max=2", "--no-figures", "-j1"]
RUN = ["--trials=2", "--resamples=0", "--no-figures", "-j1"]


@pytest.fixture(autouse=True)
def two_cohorts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, cohort in enumerate("AB"):
        Path(cohort).mkdir()
        X = np.random.default_rng(seed).normal(size=(20, 2)) + np.repeat([[0], [9]], 10, axis=0)
        table = pd.DataFrame(X, [f"{cohort}{i}" for i in range(20)], ["x", "y"])
        table.to_csv(f"{cohort}/t.csv", index_label="id")


def folders():
    return sorted(path.name for path in Path("results").glob("[!.]*") if path.is_dir())


def first_sample(folder):
    return pd.read_csv(Path("results", folder, "assignments.csv"))["sample"][0]


def claim(*paths, **options):
    inputs = [Input.of_dataset("t", {"path": path, **options}) for path in paths]
    return claim_output(DefaultOutput(Path("results")), "t", "run", inputs, []), inputs


def save(*paths, **options):
    """Store a minimal result of these files, and return the name of its folder."""
    folder, inputs = claim(*paths, **options)
    with folder:
        folder.write(manifest_file({"versions": {}} | inputs_entry(inputs)))
    return folder.path.name


def write_config(path, dataset):
    Path(path).write_text(f"dataset: {dataset}\nk: 2\nalgorithm: kmeans")


def test_cluster_and_predict_keep_the_results_of_each_input(capsys):
    for cohort in "ABB":
        assert invoke(["cluster", f"{cohort}/t.csv", *CLUSTER]) == 0
    printed = capsys.readouterr()
    assert "t.csv-clusters holds a result from different inputs" in printed.out
    assert "trials are stored" in printed.err
    assert [first_sample(name) for name in folders()] == ["A0", "B0"]

    for model in "t.csv-clusters", "t.csv-clusters-2", "t.csv-clusters/model.npz":
        assert invoke(["predict", f"results/{model}", "A/t.csv", "--samples-in=rows"]) == 0
    assert folders()[2:] == ["t.csv-predicted", "t.csv-predicted-2"]


def test_configs_of_one_name_and_an_edited_config():
    def run(path, dataset, command="run"):
        write_config(path, dataset)
        assert invoke([command, path, *RUN]) == 0
        return folders()

    assert run("A/s.yaml", "iris") == ["s"]
    assert run("A/s.yaml", "[iris, wine]") == ["s"]
    assert run("B/s.yaml", "[wine, iris]") == ["s", "s-2"]
    assert run("A/s.yaml", "{path: t.csv, samples_in: rows}", "compare") == ["s", "s-2", "s-3"]
    assert first_sample("s-3") == "A0"
    assert json.loads(Path("results/comparison.json").read_bytes())["results"] == ["s-3"]
    assert list(kmbench.write_report("results", export="tables")) == ["s-3"]


def test_a_named_folder_is_replaced_and_then_belongs_to_the_new_data():
    for cohort in "AB":
        write_config(f"{cohort}/s.yaml", "{path: t.csv, samples_in: rows}")
    assert invoke(["run", "A/s.yaml", *RUN]) == 0
    assert invoke(["run", "B/s.yaml", *RUN, "--out=results/s"]) == 0
    assert invoke(["run", "A/s.yaml", *RUN]) == 0
    assert [first_sample(name) for name in folders()] == ["B0", "A0"]


def test_a_file_keeps_its_folder_under_any_path():
    assert [save("A/t.csv"), save("B/t.csv")] == ["t", "t-2"]
    shutil.rmtree("results/t")
    assert save("A/../B/t.csv") == save(Path("B/t.csv").absolute()) == "t-2"
    Path("B").rename("moved")
    assert save("moved/t.csv") == "t-2"
    assert folders() == ["t-2"]


def test_worksheets_and_10x_folders_are_told_apart():
    assert [save("A/t.csv", table=name) for name in "aba"] == ["t", "t-2", "t"]
    for cohort in "AB":
        Path(cohort, "matrix.mtx.gz").write_text(cohort)
    assert [save(cohort) for cohort in "ABA"] == ["t-3", "t-4", "t-3"]


def test_different_samples_of_one_file_are_told_apart():
    assert [save("A/t.csv", drop=[name]) for name in "aba"] == ["t", "t-2", "t"]
    for sheet in "xy":
        Path(sheet).write_text(sheet)
    assert [save("A/t.csv", labels=x, unlabelled="drop") for x in "xyx"] == ["t-3", "t-4", "t-3"]
    assert [save("A/t.csv", labels=x) for x in "xy"] == ["t-5", "t-5"]


def test_the_result_of_an_edited_file_is_kept():
    save("A/t.csv")
    first = Path("results/t/manifest.json").read_bytes()
    Path("A/t.csv").write_text("other content")
    assert save("A/t.csv") == save("A/t.csv") == "t"
    assert folders() == ["t", "t-previous-1"]
    assert Path("results/t-previous-1/manifest.json").read_bytes() == first


def test_a_running_or_interrupted_command_keeps_its_folder():
    (first, _), (second, _) = claim("A/t.csv"), claim("B/t.csv")
    with first, second:
        assert (first.path.name, second.path.name) == ("t", "t-2")
    assert [save("B/t.csv"), save("A/t.csv")] == ["t-2", "t"]


@pytest.mark.parametrize("release", ["format-1", "format-2"])
def test_a_folder_of_an_earlier_release_is_reused_only_for_its_data(release):
    copy_folder(FROZEN / release / "run", "results/small")
    write_config("small.yaml", "iris")
    assert invoke(["run", "small.yaml", *RUN]) == 0
    assert folders() == ["small", "small-2"]
    entries = json.loads(Path("results/small/manifest.json").read_bytes())["config"]["dataset"]
    write_config("small.yaml", json.dumps(entries))
    assert invoke(["run", "small.yaml", *RUN]) == 0
    assert folders() == ["small", "small-2"]
    assert "inputs" in kmbench.load_result("results/small").manifest


@pytest.mark.parametrize("earlier", ["predicted", "cluster-steps"])
def test_a_folder_whose_inputs_are_unknown_is_left_alone(earlier):
    copy_folder(FROZEN / "format-2" / earlier, "results/t")
    assert save("A/t.csv") == "t-2"
