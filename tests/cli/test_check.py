import pandas as pd
import pytest

import kmbench
from kmbench.cli import invoke
from kmbench.core.method import Method
from kmbench.methods import registry

CONFIG = "dataset: leukemia-3859\nalgorithms: [kmeans, global-kmeans]\ntrials: 500\n"


@pytest.fixture
def check(tmp_path):
    def check(text=CONFIG, *options):
        (tmp_path / "c.yaml").write_text(text)
        return invoke(["check", str(tmp_path / "c.yaml"), "--reference", str(tmp_path), *options])

    assert check() == 1  # no reference yet
    assert check(CONFIG, "--accept") == 0
    return check


def test_trials_may_all_go_another_way(check):
    assert [check(f"{CONFIG}seed: {seed}") for seed in range(4)] == [0] * 4


@pytest.mark.parametrize(
    ("name", "fault", "cell"),
    [
        ("kmeans", {"max_iter": 2}, "iterations"),
        ("kmeans", {"init": "forgy"}, "correct"),
        ("global-kmeans", {"max_iter": 1}, "sse"),
    ],
)
def test_a_broken_algorithm_is_caught(check, monkeypatch, capsys, name, fault, cell):
    broken, fit = registry.find("kmeans").configure(fault), Method.fit

    def fit_wrongly(method, *arguments):
        return fit(broken if method.name == name else method, *arguments)

    monkeypatch.setattr(Method, "fit", fit_wrongly)
    assert check() == 1
    assert f"{name} on leukemia-3859 (none, k = 2): {cell} was" in capsys.readouterr().out


@pytest.mark.parametrize(("column", "status"), [("iterations", 0), ("correct", 1)])
def test_a_single_trial_may_differ_only_in_its_way(check, tmp_path, column, status):
    table = pd.read_csv(tmp_path / "c.csv")
    table.loc[table["algorithm"] == "global-kmeans", column] += 1
    table.to_csv(tmp_path / "c.csv", index=False)
    assert check() == status


def test_a_row_that_goes_is_named(check, capsys):
    assert check(CONFIG.replace(", global-kmeans", "")) == 1
    assert (
        "global-kmeans on leukemia-3859 (none, k = 2): it is missing from the new run"
        in capsys.readouterr().out
    )


def test_accept_leaves_an_installed_package_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(kmbench, "__file__", str(tmp_path / "__init__.py"))
    monkeypatch.setattr("kmbench.papers.regression.REFERENCE", tmp_path / "shipped")
    assert invoke(["check", "leukemia50", "--accept"]) == 2
    assert "--reference" in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_a_plug_in_is_checked_against_its_own_reference(tmp_path):
    plugin, config = tmp_path / "mine.py", tmp_path / "mine.yaml"
    config.write_text("dataset: iris\nalgorithm: mine")
    code = "import kmbench\nkmbench.algorithm('mine', deterministic=True)(lambda X, k, rng: {})"
    command = ["check", str(config), "--plugin", str(plugin), "--reference", str(tmp_path)]
    plugin.write_text(code.format("X[:, 2] > 2"))
    assert invoke([*command, "--accept"]) == 0
    plugin.write_text(code.format("X[:, 2] > 4"))
    assert invoke(command) == 1


@pytest.mark.parametrize("scale", [1, 1e200])
def test_a_users_measure_is_checked_once_it_is_in_the_reference(tmp_path, capsys, scale):
    plugin, config = tmp_path / "mine.py", tmp_path / "mine.yaml"
    config.write_text("dataset: iris\nalgorithm: kmeans\ntrials: 20")
    code = "import kmbench\nkmbench.measure('sse_sd')(lambda X, labels, _: {} * labels.mean())"
    without = ["check", str(config), "--reference", str(tmp_path), "-j1"]
    command = [*without, "--plugin", str(plugin)]
    plugin.write_text(code.format(scale))
    assert [invoke([*without, "--accept"]), invoke(command)] == [0, 0]
    assert "the measure sse_sd is not checked" in capsys.readouterr().out
    assert [invoke([*command, "--accept"]), invoke(command), invoke(without)] == [0, 0, 1]
    assert "the measure sse_sd is missing from the new run" in capsys.readouterr().out
    plugin.write_text(code.format(100 * scale))
    assert invoke(command) == 1
    assert "sse_sd was" in capsys.readouterr().out
