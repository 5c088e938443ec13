"""Progress within one long trial."""

import _thread
import threading
import time
from contextlib import nullcontext

import joblib
import pytest

import kmbench
from kmbench.engine.progress import progress_listener, report_progress, track
from kmbench.plugins import declare
from kmbench.runner.observer import Observer


def test_nested_loops_divide_the_whole():
    heard = []
    with progress_listener(heard.append):
        for _ in track(range(2)):
            list(track(iter("ab"), max_items=4))
    assert heard == [0, 0, 1 / 8, 1 / 2, 1 / 2, 5 / 8]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_long_trial_reports_its_progress_from_a_child_process(backend, monkeypatch, tmp_path):
    """The trials wait until the parent process has seen their progress."""
    seen = tmp_path / "seen"

    def waiting(X, k, rng):
        deadline = time.monotonic() + 60
        while not seen.exists() and time.monotonic() < deadline:
            report_progress(0.25)
            time.sleep(0.01)
        return X[:, 0] > 5

    def record(done, total):
        if done in (0.25, 0.5):
            seen.touch()

    observer = Observer()
    observer.progress = lambda name: nullcontext(record)
    monkeypatch.setattr(declare, "in_script", {})
    kmbench.algorithm("waiting")(waiting)
    with joblib.parallel_config(backend, n_jobs=2):
        kmbench.run({"dataset": "iris", "algorithm": "waiting", "trials": 2}, observer=observer)
    assert seen.exists()


def test_a_kernel_reports_its_progress_and_stops_when_the_run_is_cancelled():
    data = {"name": "blobs", "n": 20_000, "d": 2, "k": 8}
    config = {"dataset": data, "k": [8, 9], "algorithm": "global-kmeans", "resamples": 0}
    fractions, threads = [], threading.active_count()

    def interrupt(done, total):
        if done and not fractions:
            fractions.append(done / total)
            _thread.interrupt_main()

    observer = Observer()
    observer.progress = lambda name: nullcontext(interrupt)
    with pytest.raises(KeyboardInterrupt):
        kmbench.run(config, jobs=2, observer=observer)
    assert 0 < fractions[0] < 0.5
    deadline = time.monotonic() + 20  # the two trials would take minutes
    while threading.active_count() > threads and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= threads
