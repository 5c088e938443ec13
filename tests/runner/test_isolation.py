import pytest

import kmbench
from kmbench.engine.seeds import trial_seeds

PLUGINS = """
import os, pathlib, random, sys, time
import numpy as np
import kmbench

@kmbench.algorithm("trouble")
def trouble(X, k, rng, how: str = "", only: int = -1, flag: str = "", cut=lambda i: i // 50):
    labels = cut(np.arange(150))
    if only >= 0 and rng.bit_generator.seed_seq.entropy != only:
        return labels
    if how == "raise": raise KeyError("oops")
    if how == "exit": sys.exit(3)
    if how == "write": X[0] = 0
    if how == "unlock": X.setflags(write=True)
    if how == "short": return labels[1:]
    if how == "sleep": time.sleep(60)
    if how == "crash": os._exit(7)
    if how == "crash-once" and not os.path.exists(flag):
        pathlib.Path(flag).touch()
        os._exit(7)
    if how == "numpy": return np.random.randint(k, size=150)
    if how == "random": return random.choices(range(k), k=150)
    if how == "boast":
        print("chatter on standard output")
        claims = {"accuracy": 9, "sse": 0, "status": 1, "swaps": 4}
        return kmbench.Fit(labels % 2, iterations=5, objective=0, details=claims)
    return labels
"""


def run(folder, entries, **settings):
    (folder / "trouble.py").write_text(PLUGINS)
    entries = [{"name": "trouble", "label": each.get("how", "fine")} | each for each in entries]
    config = {"dataset": "iris", "algorithms": [*entries, "kmeans"], "trials": 3, **settings}
    config["resamples"] = 0
    return kmbench.run(config, plugins=[folder / "trouble.py"], jobs=1).trials.set_index(
        "algorithm"
    )


def seed_of(trial):
    return int(trial_seeds(0, trial, trial + 1)[0])


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    entries = [{"how": how} for how in ("raise", "exit", "write", "unlock", "short", "boast")]
    return run(tmp_path_factory.mktemp("plugins"), [*entries, {}])


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("raise", "KeyError: 'oops'"),
        ("exit", "SystemExit: 3"),
        ("write", "read-only"),
        ("unlock", "WRITEABLE"),
        ("short", "150 samples"),
    ],
)
def test_a_failure_is_a_row(trials, how, message):
    assert trials.loc[how, "status"].tolist() == ["error"] * 3
    assert trials.loc[how, "message"].str.contains(message).all()
    assert trials.loc[how, ["correct", "sse", "seconds"]].isna().all(axis=None)


def test_plain_labels_are_scored_and_the_rest_stays_empty(trials):
    assert trials.loc["fine", "correct"].tolist() == [150] * 3
    assert trials.loc["fine", ["iterations", "converged", "swaps"]].isna().all(axis=None)
    assert (trials.loc["kmeans", "status"] == "ok").all()


def test_a_plugin_cannot_score_itself(trials):
    row = trials.loc["boast"].iloc[0]
    assert (row["status"], row["correct"], row["iterations"], row["swaps"]) == ("ok", 100, 5, 4)
    assert row["accuracy"] == 2 / 3
    assert row["sse"] > trials.loc["fine", "sse"].max()


def test_hangs_time_out_and_the_others_finish(tmp_path):
    late = {"how": "sleep", "label": "late", "only": seed_of(17), "trials": 20}
    trials = run(tmp_path, [{"how": "sleep"}, late], timeout=0.5)
    failed = trials[trials["status"] != "ok"]
    assert list(failed["trial"].items()) == [("sleep", 0), ("sleep", 1), ("sleep", 2), ("late", 17)]
    assert set(failed["status"]) == {"timeout"}


def test_only_a_trial_that_crashes_twice_fails(tmp_path):
    once = {"how": "crash-once", "flag": str(tmp_path / "flag")}
    trials = run(tmp_path, [once, {"how": "crash", "only": seed_of(5), "trials": 8}])
    failed = trials[trials["status"] != "ok"]
    assert list(failed["trial"].items()) == [("crash", 5)]
    assert "exit status 7" in failed["message"].item()
    assert (tmp_path / "flag").exists()


def test_the_global_generators_follow_the_trials_seed(tmp_path):
    entries = [{"how": how, "label": how + copy} for how in ("numpy", "random") for copy in "12"]
    sse = run(tmp_path, entries)["sse"]
    for how in "numpy", "random":
        assert list(sse[f"{how}1"]) == list(sse[f"{how}2"])
        assert sse[f"{how}1"].nunique() == 3


def test_two_plugins_cannot_mix_up_helpers_of_one_name(tmp_path):
    files = [tmp_path / version / "plugin.py" for version in ("old", "new")]
    for cut, file in enumerate(files, 5):
        file.parent.mkdir()
        file.with_name("twin_helper.py").write_text(f"CUT = {cut}")
        file.write_text(
            f"import kmbench, twin_helper\n@kmbench.algorithm('{file.parent.name}')\n"
            "def f(X, k, rng): return X[:, 0] > twin_helper.CUT"
        )
    with pytest.raises(kmbench.InputError, match="'twin_helper' hides"):
        kmbench.run({"dataset": "iris", "algorithms": ["old", "new"]}, plugins=files)
