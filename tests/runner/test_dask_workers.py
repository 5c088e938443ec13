import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pandas as pd
import pytest

import kmbench
from kmbench.core.result import TIMES

distributed = pytest.importorskip("distributed")
from kmbench.runner import dask_workers  # noqa: E402

# Trials wait at a gate that the test opens, after leaving their worker's process id.
PLUGIN = """
import os, pathlib, time
import kmbench

@kmbench.algorithm("gated")
def gated(X, k, rng, folder: str):
    pathlib.Path(folder, f"{os.getppid()}.busy").touch()
    while not pathlib.Path(folder, "open").exists():
        time.sleep(0.02)
    return rng.integers(k, size=len(X))
"""


@pytest.fixture
def cluster(tmp_path):
    """A scheduler on loopback, and two worker processes."""
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, **options) as local:
        command = [sys.executable, "-m", "dask", "worker", local.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        workers = [subprocess.Popen([*command, "--local-directory", tmp_path]) for _ in range(2)]
        try:
            local.wait_for_workers(2, timeout=60)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()


def test_a_cluster_that_loses_a_worker_gives_the_local_result(cluster, tmp_path):
    address, (victim, _) = cluster
    plugin = tmp_path / "gated.py"
    plugin.write_text(PLUGIN)
    entries = [{"name": "gated", "folder": str(tmp_path)}, "kmeans"]
    config = {"dataset": "colon-2000", "algorithms": entries, "trials": 40}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(kmbench.run, config, plugins=plugin, scheduler=address)
        deadline = time.monotonic() + 60
        while not (busy := (tmp_path / f"{victim.pid}.busy").exists()):
            if running.done() or time.monotonic() > deadline:
                break
            time.sleep(0.02)
        victim.kill()
        (tmp_path / "open").touch()
    results = running.result(), kmbench.run(config, plugins=plugin, jobs=1)
    assert busy
    assert (results[0].trials["status"] == "ok").all()
    pd.testing.assert_frame_equal(
        *(result.trials.drop(columns=TIMES) for result in results), check_exact=True
    )


def test_a_worker_that_dies_on_receiving_the_data_is_explained(monkeypatch):
    client = Mock(
        **{"register_plugin.side_effect": dask_workers.CommClosedError("Stream is closed")}
    )
    monkeypatch.setattr(dask_workers, "Client", Mock(return_value=client))
    with pytest.raises(kmbench.InputError, match=r"probably for lack of memory.*\(1 MB\)"):
        kmbench.run({"dataset": "colon-2000", "algorithm": "kmeans"}, scheduler="unused")


def test_an_unreachable_scheduler_is_explained(monkeypatch):
    monkeypatch.setattr(dask_workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf, pytest.raises(kmbench.InputError, match="cannot reach"):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        kmbench.run({"dataset": "iris", "algorithm": "kmeans"}, scheduler=address)
