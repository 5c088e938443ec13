import pytest

import kmbench
from kmbench.benchmark.config import load_config


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "a/s10.csv", "a/s2.csv", "b/s2.csv", "b/iris.csv", "b/t[1].csv":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x,y\n0,0\n0,1\n5,5\n5,6\n9,0\n")


def names(*datasets):
    config = load_config({"dataset": list(datasets), "algorithm": "kmeans", "k": 2})
    return [spec.source.name for spec in config.datasets]


def test_patterns_and_the_shortest_names_that_tell_files_apart(folder):
    assert names({"path": "a/*.csv"}) == names("a/*") == ["s2", "s10"]
    assert names("**/s2.csv") == ["a/s2", "b/s2"]
    assert names("iris", "b/iris.csv", "b/t[1].csv") == ["iris", "iris.csv", "t[1]"]


def test_sweeps_over_generators_and_names():
    assert names({"name": "blobs", "n": [10, 20], "d": 2}) == ["blobs[n=10,d=2]", "blobs[n=20,d=2]"]
    entry = {"name": ["kmeans", "hartigan"], "init": ["forgy", "partition"]}
    labels = [
        each.label for each in load_config({"dataset": "iris", "algorithm": entry}).algorithms
    ]
    assert labels == [f"{name}[init={init}]" for name in entry["name"] for init in entry["init"]]


def test_each_data_set_has_its_own_k_and_best_sse(folder):
    file = {"path": "a/s2.csv", "samples_in": "rows"}
    datasets = [file | {"k": 3, "best_sse": 0.5}, file | {"k": 4}, "iris"]
    made = kmbench.run({"dataset": datasets, "algorithm": "global-kmeans", "k": 2}, out="out")
    assert [row.key[::3] for row in made.rows] == [("s2", 3), ("s2", 4), ("iris", 2)]
    assert kmbench.load_result("out").summary["gap"].tolist() == [1, 0, 0]
    assert kmbench.run(made.manifest["config"]).summary["gap"].tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ("c/*.csv", "no file matches"),
        ({"path": "a/*", "name": "x"}, "cannot share one `name`"),
        ({"path": "a/*", "best_sse": 1}, "applies to one data set"),
        ({"name": "iris", "k": [2, 3], "best_sse": 1}, "one value for each k"),
        ({"name": "iris", "best_sse": -1}, "best_sse should be greater than 0"),
        ({"name": "iris", "k": [2, 2]}, "is listed twice"),
        (["a/*", "a/s2.csv"], "is listed twice"),
        ({"name": "blobs", "n": []}, "0 data sets"),
    ],
)
def test_refusals(folder, dataset, message):
    with pytest.raises(kmbench.InputError, match=message):
        load_config({"dataset": dataset, "algorithm": "kmeans"})
