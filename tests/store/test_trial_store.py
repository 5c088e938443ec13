"""Resuming: what is run again, and what is not."""

import errno
from collections import Counter
from pathlib import Path

import pytest

import kmbench
from kmbench.core.result import TIMES
from kmbench.runner.workers import LocalWorkers
from kmbench.store.folder import OutputFolder
from kmbench.store.trial_store import TrialStore
from tests.handmade import copy_folder

CONFIG = {"dataset": "iris", "k": 6, "algorithms": ["kmeans"], "trials": 50, "resamples": 0}
FORMAT_1 = Path(__file__).parents[1] / "frozen" / "format-1"
COIN = """
import pathlib, kmbench
@kmbench.algorithm("coin")
def coin(X, k, rng):
    cut = float(pathlib.Path(__file__).with_name("cut.txt").read_text())
    return X[:, 0] > cut if rng.random() < 0.7 else None
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs into one folder. Gives the result, and the trials computed for each algorithm."""
    computed, run_jobs = Counter(), LocalWorkers.run

    def counting(*arguments):
        for job, batch in run_jobs(*arguments):
            computed[job.method.name] += len(batch)
            yield job, batch

    def run(changes=(), config=None, **options):
        computed.clear()
        result = kmbench.run(config or CONFIG | dict(changes), out=tmp_path, jobs=1, **options)
        return result, dict(computed)

    monkeypatch.setattr(LocalWorkers, "run", counting)
    return run


@pytest.fixture
def interrupted(run, monkeypatch):
    """Like `run`, but ends just before the result is saved."""

    def stop(*arguments):
        raise KeyboardInterrupt

    def interrupted(*arguments, **options):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(TrialStore, "save", stop)
            run(*arguments, **options)

    return interrupted


def untimed(result):
    return result.trials.drop(columns=TIMES)


def test_only_what_is_new_is_run(run):
    first, computed = run()
    assert computed == {"kmeans": 50}
    again, computed = run()
    assert computed == {}
    assert again.trials.equals(first.trials)
    more = run({"algorithms": ["kmeans++", "kmeans"]}, trials=60)[1]
    assert more == {"kmeans": 10, "kmeans++": 60}
    assert run({"algorithms": [{"name": "kmeans", "label": "renamed"}]})[1] == {}
    assert run({"algorithms": ["kmeans++"]})[1] == {}
    assert run(fresh=True)[1] == {"kmeans": 50}


def test_draws_are_stored_and_carried_on(run, tmp_path):
    assert run(resamples=4)[1] == {"kmeans": 50 + 4 * 5}
    more, computed = run(resamples=7)
    assert computed == {"kmeans": 3 * 5}
    assert kmbench.load_result(tmp_path).resamples.equals(more.resamples)
    whole = run(resamples=7, fresh=True)[0]
    assert more.resamples.drop(columns=TIMES).equals(whole.resamples.drop(columns=TIMES))


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"k": 5},
        {"dataset": "wine"},
        {"preprocess": ["standardize"]},
        {"algorithms": [{"name": "kmeans", "init": "forgy"}]},
    ],
)
def test_a_change_reruns(run, change):
    run()
    assert run(change)[1] == {"kmeans": 50}


def test_a_stricter_time_limit_reruns(run):
    run(trials=1)
    assert run({"timeout": 1e-9}, trials=1)[1] == {"kmeans": 1}


@pytest.mark.parametrize("trials", [1, 4, 23])
def test_fewer_trials_than_are_stored_have_their_own_best(run, trials):
    run()
    stored, computed = run(trials=trials)
    [found], [expected] = stored.rows, run(trials=trials, fresh=True)[0].rows
    assert computed == {}
    assert found.best_trial == expected.best_trial == found.values("sse").round(9).argmin()
    assert found.best_fit.labels.tolist() == expected.best_fit.labels.tolist()
    assert found.best_fit.history.tolist() == expected.best_fit.history.tolist()


def test_a_plugins_trials_are_reused_only_to_finish_or_if_asked(run, interrupted, tmp_path):
    (tmp_path / "coin.py").write_text(COIN)
    (tmp_path / "cut.txt").write_text("6")
    options = {"changes": {"algorithms": ["kmeans", "coin"]}, "plugins": tmp_path / "coin.py"}
    interrupted(**options)
    first, computed = run(**options)
    failed = (first.trials["status"] == "error").sum()
    assert computed == {"coin": failed} and 0 < failed < 50  # failures are tried again
    assert run(**options, reuse=True)[1] == {"coin": failed}

    (tmp_path / "cut.txt").write_text("5")
    changed, computed = run(**options)
    assert computed == {"coin": 50}
    assert changed.summary["sse"][1] != first.summary["sse"][1]
    (tmp_path / "coin.py").write_text(COIN + "# edited")
    assert run(**options, reuse=True)[1] == {"coin": 50}


def test_a_full_disk_is_explained_and_loses_nothing(run, tmp_path, monkeypatch):
    first, _ = run()
    open_file = Path.open

    def cramped(path, mode="r", *arguments, **options):
        if mode == "ab":
            raise OSError(errno.ENOSPC, "No space left on device")
        return open_file(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", cramped)
    with pytest.raises(kmbench.InputError, match="No space left"):
        run(trials=3000)
    assert kmbench.load_result(tmp_path).trials.equals(first.trials)


@pytest.mark.parametrize("where", ["result.npz", ".kmbench/checkpoint-*"])
def test_damaged_trials_are_run_again(run, interrupted, tmp_path, where):
    two = {"algorithms": ["kmeans", "hartigan"]}
    expected, reruns = untimed(run(two)[0]), set()
    for share in [0.02, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.99]:
        if "checkpoint" in where:
            (tmp_path / "result.npz").unlink()
            interrupted(two)
        [path] = tmp_path.glob(where)
        content = path.read_bytes()
        start = int(share * len(content))
        path.write_bytes(content[:start] + bytes(256) + content[start + 256 :])
        result, computed = run(two)
        assert untimed(result).equals(expected)
        assert untimed(kmbench.load_result(tmp_path)).equals(expected)
        reruns.add(sum(computed.values()))
    assert 50 in reruns  # the damage cost one row, and spared the other


@pytest.mark.parametrize("fresh", [False, True])
def test_the_rerun_that_is_advised_for_a_truncated_result_works(run, tmp_path, fresh):
    first, _ = run()
    (tmp_path / "result.npz").write_bytes((tmp_path / "result.npz").read_bytes()[:999])
    with pytest.raises(kmbench.InputError, match="damaged; repeat"):
        kmbench.load_result(tmp_path)
    assert untimed(run(fresh=fresh)[0]).equals(untimed(first))


def test_a_checkpoint_cut_short_keeps_its_whole_batches(run, interrupted, tmp_path):
    interrupted({"algorithms": ["kmeans", "hartigan"]})
    [path] = OutputFolder(tmp_path).private.glob("checkpoint-*")
    path.write_bytes(path.read_bytes()[:-10])
    assert sum(run({"algorithms": ["kmeans", "hartigan"]})[1].values()) == 50
    assert not list(tmp_path.glob(".kmbench/checkpoint-*"))


def test_a_run_into_a_format_1_folder_runs_its_trials_again(run, tmp_path):
    copy_folder(FORMAT_1 / "run", tmp_path)
    old = kmbench.load_result(tmp_path)
    new, computed = run(config=FORMAT_1 / "small.yaml", resamples=0)
    assert sum(computed.values()) == len(old.trials)
    assert kmbench.load_result(tmp_path).manifest["format_version"] == 3
    assert old.trials["centroid_index"].isna().all() and new.trials["centroid_index"].notna().all()
    exact = ["k_found", "correct", "iterations", "total_iterations"]
    assert new.trials[exact].equals(old.trials[exact])
    assert new.trials["gap"].tolist() == pytest.approx(old.trials["gap"].tolist(), nan_ok=True)
