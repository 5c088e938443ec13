"""Large float32 files: no copies, bounded figures, and the memory plan."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import kmbench
from kmbench import memory
from kmbench.benchmark.config import load_config
from kmbench.benchmark.plan import make_plan
from kmbench.core.dataset import RowNumbers
from kmbench.core.result import TIMES
from kmbench.methods.common import workspace
from kmbench.runner import memory_plan, workers

ALGORITHMS = [
    {"name": "kmeans", "init": "partition", "max_iter": 4},
    {"name": "kmeans++", "max_iter": 4},
]


def config_for(path, **settings):
    dataset = {"path": path, "samples_in": "rows", "name": "points"}
    return {"dataset": dataset, "k": 4, "trials": 2, "algorithms": ALGORITHMS, **settings}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "points.npy"
    np.save(path, np.random.default_rng(0).standard_normal((300_000, 32), np.float32))
    return path


@pytest.mark.parametrize("memory_fraction", [1, 0])  # with 0, the packed copy is in a file
def test_float32_gives_the_trials_of_float64(path, tmp_path, monkeypatch, memory_fraction):
    X = np.load(path)[:5000]
    np.save(tmp_path / "32.npy", X)
    np.save(tmp_path / "64.npy", X.astype(float))
    expected = kmbench.run(config_for(tmp_path / "64.npy"))
    monkeypatch.setattr(workspace, "MIN_SHARED_VALUES", 0)
    monkeypatch.setattr(workspace, "MAX_MEMORY_FRACTION", memory_fraction)
    found = kmbench.run(config_for(tmp_path / "32.npy"))
    pd.testing.assert_frame_equal(*(each.trials.drop(columns=TIMES) for each in (found, expected)))
    for ours, theirs in zip(found.rows, expected.rows, strict=True):
        np.testing.assert_array_equal(ours.best_fit.labels, theirs.best_fit.labels)


def test_a_run_does_not_copy_the_file(path, tmp_path, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_MEMORY_FRACTION", 0)
    monkeypatch.setattr("kmbench.runner.prepared.MAX_PLOTTED_SAMPLES", 2000)
    monkeypatch.setattr("kmbench.stats.scores.SILHOUETTE_SAMPLES", 100)
    kmbench.run(config_for(path, trials=1), jobs=1)  # loads the kernels
    tracemalloc.start()
    try:
        kmbench.run(config_for(path), jobs=1, out=tmp_path, export="tables")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size * 0.6
    assert (tmp_path / "result.npz").stat().st_size < 1e6

    [row, _] = kmbench.load_result(tmp_path).rows
    X = np.load(path).astype(float)
    assert row.data.total_sse == pytest.approx(len(X) * X.var(axis=0).sum())
    table = pd.read_csv(tmp_path / "assignments.csv")
    np.testing.assert_array_equal(table["sample"], np.arange(1, len(X) + 1))
    np.testing.assert_array_equal(table[row.label], row.best_fit.labels)


def test_other_methods_and_steps_get_float64(path):
    for settings in {"algorithms": ["kmeans", "hartigan"]}, {"preprocess": ["unit_length"]}:
        [data] = make_plan(load_config(config_for(path, **settings), ())).workload.datasets
        assert data.problem.compact.dtype == np.float64


def test_a_loaded_file_is_writeable_float64_with_named_samples(path, tmp_path):
    np.save(tmp_path / "small.npy", np.load(path)[:12].astype(float))
    data = kmbench.load_dataset(tmp_path / "small.npy", samples_in="rows")
    data.X[0, 0] = 7
    assert np.load(tmp_path / "small.npy")[0, 0] != 7
    assert data.samples == [str(number) for number in range(1, 13)] != RowNumbers(11)
    assert (data.samples[-1], data.samples[:2]) == ("12", ["1", "2"])
    assert kmbench.load_dataset(path, samples_in="rows").X.dtype == np.float64


def test_only_as_many_workers_start_as_fit(path, monkeypatch):
    started, parallel_map = [], workers.parallel_map

    def record(function, calls, count, prefer):
        started.append(count)
        return parallel_map(function, calls, count, prefer)

    monkeypatch.setattr(workers, "parallel_map", record)
    for available in 25e6, 1e9:  # a trial needs 12 MB
        monkeypatch.setattr(memory_plan, "available_memory", lambda size=available: size)
        kmbench.run(config_for(path, trials=1), jobs=2)
    assert started == [1, 2]


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ("kmeans", "kmeans on points with one worker needs about 14 MB of memory, but only 5 MB"),
        ("hartigan", "a float64 copy of the data needs about 77 MB of memory, but only 5 MB"),
    ],
)
def test_a_job_that_cannot_fit_is_refused(path, monkeypatch, algorithm, message):
    monkeypatch.setattr(memory, "available_memory", lambda: 5e6)
    with pytest.raises(kmbench.InputError, match=message):
        kmbench.run(config_for(path, algorithms=[algorithm]))


def test_a_table_of_all_pairs_counts_towards_the_estimate(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 1e9)
    with pytest.raises(kmbench.InputError, match=r"kmedoids .* needs about 3\.2 GB"):
        kmbench.run({"dataset": {"name": "blobs", "n": 20_000}, "algorithm": "kmedoids"})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these limits")
def test_the_limit_of_a_container_is_respected(tmp_path, monkeypatch):
    (tmp_path / "memory.max").write_bytes(b"5000\n")
    (tmp_path / "memory.stat").write_bytes(b"anon 1200\nfile 3000\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    assert memory.available_memory() == 3800


LIMITED_RUN = """
import resource, sys, psutil, kmbench

def run(path):
    algorithm = {"name": "kmeans", "init": "forgy", "max_iter": 2}
    dataset = {"path": path, "samples_in": "rows"}
    return kmbench.run({"dataset": dataset, "k": 4, "trials": 1, "algorithm": algorithm}, jobs=1)

run(sys.argv[1])  # loads the libraries, whose memory depends on the machine
limit = psutil.Process().memory_info().data + 130_000_000
resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
print(run(sys.argv[2]).rows[0].count)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has these limits")
def test_a_file_may_be_larger_than_the_memory_that_can_be_allocated(path, tmp_path):
    np.save(large := tmp_path / "large.npy", np.tile(np.load(path), (1, 7)))  # 269 MB
    command = [sys.executable, "-c", LIMITED_RUN, path, large]
    done = subprocess.run(command, capture_output=True, text=True)
    large.unlink()
    assert done.stdout == "1\n", done.stderr
