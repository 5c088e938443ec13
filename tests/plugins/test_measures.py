"""Measures that users define."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import kmbench
from kmbench.cli import invoke
from kmbench.plugins.catalogue import Catalogue
from kmbench.report.writers.markdown import markdown
from kmbench.stats.measures import is_reserved
from tests.handmade import result, row

CONFIG = {"dataset": "iris", "algorithms": ["kmeans", "kmeans++"], "trials": 6, "resamples": 5}
FILE = """import kmbench

@kmbench.measure("=<b>$x$/y", better="lower")
def constant(X, labels, classes):
    return {}

@kmbench.measure("broken")
def broken(X, labels, classes):
    raise SystemExit("gone")
"""


def test_a_copy_of_a_built_in_measure_gives_its_values_and_verdicts():
    @kmbench.measure("my_ari", margin=0.01, subsamples=True)
    def my_ari(X, labels, classes):
        return adjusted_rand_score(classes, labels)

    own = kmbench.run(CONFIG, measure="my_ari", jobs=1)
    for table in own.trials, own.resamples, own.summary:
        np.testing.assert_allclose(table["my_ari"], table["ari"])
    columns = ["verdict", "difference", "resampled_low", "resampled_high"]
    pd.testing.assert_frame_equal(own.summary[columns], own.by_measure("ari").summary[columns])
    assert "my_ari" not in kmbench.run(CONFIG).summary


def test_a_files_measures_are_stored_recomputed_and_reported_without_it(tmp_path, capsys):
    plugin, config, out = tmp_path / "mine.py", tmp_path / "c.yaml", tmp_path / "out"
    config.write_text('dataset: iris\nalgorithm: kmeans\ntrials: 5\nmeasure: "=<b>$x$/y"')
    command = ["run", str(config), "--plugin", str(plugin), "--out", str(out), "--reuse", "-j1"]
    for value in 3, -4:
        plugin.write_text(FILE.format(value))
        assert invoke([*command, "--no-figures"]) == 1
    assert "A user-defined measure failed in 5 trials" in capsys.readouterr().out
    plugin.unlink()
    stored = kmbench.write_report(out, export="tables")
    assert stored.main_table().to_numpy().tolist() == [["-4.000 ± 0.000"]]
    assert set(stored.trials["status"]) == {"ok"}
    assert set(stored.trials["message"]) == {"the measure broken failed: SystemExit: gone"}
    assert "<b>" not in stored._repr_html_()
    assert "'=<b>$x$/y" in (out / "summary.csv").read_text("utf-8")
    assert stored.figure("b-x-y").axes[0].get_xlabel() == "=<b>$x$/y"
    assert stored.by_measure("broken").main_table().to_numpy().tolist() == [[""]]


def declared(function):
    kmbench.measure("mine")(function)
    return Catalogue().user_measures(["mine"])[0]


@pytest.mark.parametrize("returned", [None, "3", [1.0], np.nan, np.inf, 1j])
def test_anything_but_a_finite_number_is_an_error(returned):
    with pytest.raises(ValueError, match="should return a finite number"):
        declared(lambda X, labels, classes: returned)(np.eye(2), np.arange(2), None)


def test_unlabelled_samples_are_left_out():
    measure = declared(lambda X, labels, classes: X.sum() + labels.sum() + classes.sum())
    assert measure(np.array([[1], [10], [100]]), np.array([0, 5, 0]), np.array([0, -1, 1])) == 102


def test_bad_declarations_are_refused():
    for arguments, message in [
        ({"name": "ARI"}, "built-in"),
        ({"name": "x", "better": 1}, "lower"),
    ]:
        with pytest.raises(kmbench.InputError, match=message):
            kmbench.measure(**arguments)
    with pytest.raises(kmbench.InputError, match="must take"):
        kmbench.measure("x")(lambda labels: 0)


def test_every_column_of_the_csv_files_is_reserved():
    made = result(row("a", sse=[1]), row("a", preprocess="log", sse=[1]))
    columns = [*made.summary, *made.trials, *made.resamples]
    assert [name for name in columns if not is_reserved(name)] == []


@pytest.mark.parametrize("subsamples", [False, True])
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_the_scale_of_a_measure_changes_only_the_units_of_its_results(scale, subsamples):
    def run(name, factor):
        declare = kmbench.measure(name, subsamples=subsamples)
        declare(lambda X, labels, classes: factor * adjusted_rand_score(classes, labels))
        return kmbench.run(CONFIG | {"k": 5}, measure=name, jobs=1)

    plain, scaled = run("plain", 1), run("scaled", scale)
    columns = ["difference_low", "difference_high"] + subsamples * ["resampled_high"]
    np.testing.assert_allclose(scaled.summary[columns] / scale, plain.summary[columns])
    assert scaled.summary["verdict"].tolist() == plain.summary["verdict"].tolist()
    assert not re.search("[0-9,]{30}", markdown(scaled.report))
    mean, deviation = map(float, scaled.main_table().iloc[0, 0].split(" ± "))
    values = plain.rows[0].values("plain")
    assert deviation / mean == pytest.approx(values.std(ddof=1) / values.mean(), abs=1e-3)
