import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import kmbench
from kmbench.cli import invoke
from kmbench.data import generators

FAULTS = Path(__file__).parents[1] / "io" / "faults"
QUICK = ["--samples-in", "rows", "--resamples", "10", "--k-max", "5"]


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, classes = generators.blobs(n=60, d=3, k=3, sd=0.3)
    frame = pd.DataFrame(X, [f"s{i}" for i in range(60)], ["=1+1", "<script>", "$c$"])
    frame.assign(batch=[f"[b]{each}" for each in classes]).to_csv("t.csv", index_label="sample")
    return classes


def test_files_figures_and_a_batch_effect(table, tmp_path, capsys):
    assert invoke(["cluster", "t.csv", *QUICK]) == 0
    printed, out = " ".join(capsys.readouterr().out.split()), tmp_path / "results/t.csv-clusters"
    assert "Recommended: k = 3" in printed
    assert "associated with batch (strength 1.00)" in printed and "--batch" in printed
    assert "[b]0" in printed
    assignments = pd.read_csv(out / "assignments.csv")
    assert list(assignments) == ["sample", "cluster", "confidence", "k2", "k3", "k4", "k5"]
    assert adjusted_rand_score(table, assignments["cluster"]) == 1
    assert (manifest := json.loads((out / "manifest.json").read_bytes()))["k"] == 3
    assert "associated with batch" in manifest["warnings"][0]
    assert "'=1+1" in set(pd.read_csv(out / "markers.csv")["feature"])
    page = (out / "report.html").read_text("utf-8")
    assert "<script>" not in page
    parts = [
        "Recommended",
        "Warning",
        "<figure>",
        "Choice of k",
        "10 random subsamples of 48",
    ]
    assert sorted(parts, key=page.index) == parts
    drawn = {path.stem for path in out.glob("figures/*.svg")}
    assert drawn == {"curves", "pca", "pca-sheet", "splits", "consensus", "markers"}


def test_it_resumes_and_is_drawn_again_like_any_run(tmp_path, capsys):
    def files():
        return {path.name: path.read_bytes() for path in (tmp_path / "out").glob("*.csv")}

    command = ["cluster", "t.csv", *QUICK, "--out", "out", "--no-figures"]
    assert invoke([*command, "--jobs", "2"]) == 0
    first, printed = files(), capsys.readouterr().out
    assert invoke([*command, "--jobs", "1"]) == 0
    assert "61 of 61 trials are stored" in capsys.readouterr().err
    (tmp_path / "t.csv").unlink()
    (tmp_path / "out" / "markers.csv").unlink()
    assert invoke(["report", "out"]) == 0
    assert capsys.readouterr().out.partition("Saved")[0] == printed.partition("Saved")[0]
    assert files() == first
    assert (tmp_path / "out" / "figures" / "consensus.svg").exists()


@pytest.mark.parametrize("verbose", [False, True])
def test_the_table_of_all_k_is_printed_on_request(verbose, capsys):
    assert invoke(["cluster", "t.csv", *QUICK, "--no-figures", *["--verbose"] * verbose]) == 0
    assert ("Quality of the partition at each k" in capsys.readouterr().out) == verbose


@pytest.mark.parametrize("k", [1, 7])
def test_k_overrides_the_recommendation(k, tmp_path):
    options = ["--no-figures"] * (k > 1)
    assert invoke(["cluster", "t.csv", "-k", str(k), "--out", ".", *options, *QUICK]) == 0
    manifest = json.loads((tmp_path / "manifest.json").read_bytes())
    assert (manifest["k"], manifest["recommended_k"]) == (k, 3)
    assert pd.read_csv("assignments.csv")["cluster"].nunique() == k


@pytest.mark.parametrize(
    "options",
    [
        ["-k", "0"],
        ["-k", "61"],
        ["--alpha", "nan"],
        ["--preprocess", "log3"],
        ["--preprocess", "[{pca"],
        ["--algorithm", "kmean"],
        ["--algorithm", "{name: xmeans, k_max: 4}"],
    ],
)
def test_bad_options_write_nothing(options, tmp_path):
    assert invoke(["cluster", "t.csv", *QUICK, *options]) == 2
    assert not (tmp_path / "results").exists()


def test_advice_names_the_options_of_the_interface_in_use(capsys):
    result = kmbench.cluster("iris", k_max=2, resamples=10, out="out")
    assert invoke(["predict", "out", "wine"]) == 2
    assert "`--samples-in`" in capsys.readouterr().err
    with pytest.raises(kmbench.InputError, match="`samples_in`"):
        kmbench.predict(result, "wine")


def test_a_users_file_is_not_overwritten(tmp_path):
    (tmp_path / "markers.csv").write_bytes(b"mine")
    assert invoke(["cluster", "t.csv", "--out", ".", *QUICK]) == 2
    assert (tmp_path / "markers.csv").read_bytes() == b"mine"


def outputs(*arguments):
    assert invoke(["cluster", *map(str, arguments), "--no-figures", "--out", "out"]) == 0
    manifest = json.loads(Path("out/manifest.json").read_bytes())
    return manifest, pd.read_csv("out/assignments.csv", index_col="sample")["cluster"]


@pytest.mark.parametrize("steps", ["[minmax, {pca: 2}]", "minmax, {pca: 2}"])
def test_a_configs_steps_and_algorithm_carry_over(table, steps):
    algorithm = "{name: kmeans, init: maximin, trials: 50}"
    manifest, labels = outputs("t.csv", *QUICK, "--preprocess", steps, "--algorithm", algorithm)
    assert manifest["steps"] == ["minmax", {"pca": {"n": 2}}]
    assert kmbench.load_result("out").procedure.parameters["init"] == "maximin"
    assert adjusted_rand_score(table, labels) == 1


def test_an_empty_sample_is_named_and_marks_nothing():
    manifest, labels = outputs(FAULTS / "empty-sample.tsv", "--samples-in", "columns", "-k", 2)
    assert "no counts" in manifest["warnings"][0] and "s12" in manifest["warnings"][0]
    assert labels[labels < 0].index.tolist() == ["s12"]
    counts = pd.read_csv(FAULTS / "empty-sample.tsv", sep="\t", index_col=0)
    silent = pd.read_csv("out/markers.csv", index_col="feature").loc[
        counts.index[~counts.any(axis=1)]
    ]
    assert set(silent["effect"]) == {0} and set(silent["auc"]) == {0.5}


def test_dates_and_comments_are_not_features():
    manifest, labels = outputs(FAULTS / "field-notes.csv")
    species = pd.read_csv(FAULTS / "field-notes.csv")["species"]
    assert (manifest["preprocess"], manifest["k"]) == ("standardize", 3)
    assert adjusted_rand_score(species, labels) == 1


@pytest.mark.parametrize(("name", "said"), [("empty-rows.tsv", "b, d"), ("minus-inf.csv", "1 inf")])
def test_missing_and_infinite_values_are_imputed_and_reported(name, said):
    manifest, labels = outputs(FAULTS / name, "--samples-in", "columns", "-k", 2)
    assert said in manifest["read"]
    assert adjusted_rand_score(labels, sorted([0, 1] * (len(labels) // 2))) == 1
    again = kmbench.predict("out", kmbench.load_dataset(FAULTS / name, samples_in="columns"))
    assert again.assignments["cluster"].tolist() == labels.tolist()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", ["huge.csv", "tiny.csv"])
def test_values_too_large_or_small_to_square_have_markers(name):
    assert outputs(FAULTS / name, "--resamples", 10)[0]["k"] == 2
    assert 1 < pd.read_csv("out/markers.csv")["effect"].abs().max() <= 2


def test_predict_from_the_folder_or_the_model_alone(table, capsys):
    _, labels = outputs("t.csv", *QUICK)
    frame = pd.read_csv("t.csv").rename(columns={"batch": "class"})
    frame.loc[0, "$c$"] = 1000
    frame.iloc[:, ::-1].to_csv("new.csv", index=False)
    assert invoke(["predict", "out", "new.csv", "--samples-in", "rows"]) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "has 3 of the 3 features" in printed and "The accuracy is" in printed
    found = pd.read_csv("results/new.csv-predicted/assignments.csv")
    assert list(found) == ["sample", "cluster", "confidence", "typicality"]
    assert found["typicality"][0] == 0
    assert (
        found["cluster"].tolist() == labels.where(found["typicality"].values >= 0.05, -1).tolist()
    )
    Path("out/model.npz").rename("shared.npz")
    assert invoke(["predict", "shared.npz", "new.csv", "--samples-in", "rows"]) == 0
    assert invoke(["predict", "shared.npz", "new.csv", "--out", "out"]) == 2
    Path("out/model.npz").write_bytes(b"cut short")
    assert invoke(["predict", "out", "new.csv"]) == 2
    assert "is damaged" in capsys.readouterr().err
    assert invoke(["report", "out", "--no-figures"]) == 0


@pytest.mark.parametrize("folder", ["nowhere", FAULTS.parents[1] / "frozen/format-1/cluster"])
def test_a_folder_without_a_model_says_how_to_make_one(folder, capsys):
    assert invoke(["predict", str(folder), "t.csv"]) == 2
    assert "kmbench cluster FILE" in capsys.readouterr().err
