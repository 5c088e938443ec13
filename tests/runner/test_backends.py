"""joblib dispatches the trials, and no backend changes them."""

import os
import time
from contextlib import closing
from importlib import import_module

import joblib
import numpy as np
import pandas as pd
import pytest
from joblib.parallel import ThreadingBackend

import kmbench
from kmbench.core.result import TIMES
from kmbench.engine.seeds import trial_seeds
from kmbench.methods import registry
from kmbench.parallel import Shared, parallel_map, worker_count

MIXED = {"dataset": "iris", "algorithms": ["kmeans", "kmedoids"], "trials": 6, "resamples": 3}

# Worker processes import this module to load a built-in method that tells where it ran.
PROBE = """
import functools, os, pathlib, threading
import numpy as np
from kmbench.core.method import Method, MethodDefinition, trial_by_trial
from kmbench.core.trials import Fit

def fit(problem, k, rng):
    crashing = pathlib.Path(__file__).with_name("crash.txt")
    if crashing.exists() and crashing.read_text() == str(rng.bit_generator.seed_seq.entropy):
        os._exit(9)
    in_main_thread = threading.current_thread() is threading.main_thread()
    return Fit(np.arange(problem.n) % k, details={"pid": os.getpid(), "main": in_main_thread})

def load(compiled):
    name, loader = f"probe-{compiled}", functools.partial(load, compiled)
    return Method(MethodDefinition(name, trial_by_trial(fit), {}, loader, compiled=compiled), {})
"""


def untimed(result):
    return pd.concat([result.trials, result.resamples]).drop(columns=TIMES)


@pytest.fixture(scope="module")
def probe_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    (folder / "kmbench_probe.py").write_text(PROBE)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        # A call with other arguments restarts joblib's workers, which then get the new sys.path.
        joblib.Parallel(2)([joblib.delayed(int)()])
        for compiled in True, False:
            method = import_module("kmbench_probe").load(compiled)
            patch.setitem(registry.methods(), method.name, method)
        yield folder


def test_compiled_methods_run_in_threads_and_others_in_processes(probe_folder):
    config = {"dataset": "iris", "algorithms": ["probe-True", "probe-False"], "trials": 4}
    trials = kmbench.run(config, resamples=0, jobs=2).trials.set_index("algorithm")
    assert (trials.loc["probe-True", ["pid", "main"]] == [os.getpid(), 0]).all(axis=None)
    assert (trials.loc["probe-False", "pid"] != os.getpid()).all()


def test_only_the_trial_that_kills_a_joblib_worker_fails(probe_folder):
    (probe_folder / "crash.txt").write_text(str(trial_seeds(1, 2, 3)[0]))
    config = {"dataset": "iris", "algorithm": "probe-False", "trials": 5, "seed": 1}
    trials = kmbench.run(config, jobs=2).trials
    assert trials["status"].tolist() == ["ok", "ok", "error", "ok", "ok"]
    assert trials["message"][2] == "the process died (exit status 9) twice"


class CountingBackend(ThreadingBackend):
    tasks = 0

    def submit(self, func, callback=None):
        self.tasks += 1
        return super().submit(func, callback)


@pytest.mark.parametrize(
    "config",
    [{"algorithm": "kmeans"}, {"algorithm": "kmedoids"}, {"algorithm": "kmeans", "timeout": 60}],
)
def test_the_backend_of_parallel_config_gets_the_tasks(config):
    backend = CountingBackend()
    with joblib.parallel_config(backend, n_jobs=2):
        result = kmbench.run({"dataset": "iris", "trials": 4, **config})
    assert backend.tasks >= 2
    assert (result.trials["status"] == "ok").all()


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing", "sequential"])
def test_every_backend_gives_the_same_trials(backend):
    expected = untimed(kmbench.run(MIXED, jobs=1))
    with joblib.parallel_config(backend, n_jobs=2):
        pd.testing.assert_frame_equal(untimed(kmbench.run(MIXED)), expected, check_exact=True)


def test_the_number_of_workers_comes_from_jobs_then_from_joblib():
    assert worker_count(None) == worker_count(-1) == joblib.cpu_count()
    with joblib.parallel_config(n_jobs=5):
        assert (worker_count(None), worker_count(3)) == (5, 3)


def test_a_worker_unpickles_a_shared_value_once_and_maps_its_arrays():
    writable, read_only = np.arange(300_000.0), np.arange(300_000.0)
    read_only.flags.writeable = False

    def visit(shared):
        visits, *arrays = shared.value
        visits.append(1)
        return (
            os.getpid(),
            len(visits),
            [(x.flags.writeable, x.flags.owndata, x[-1]) for x in arrays],
        )

    calls = [(Shared([[], writable, read_only]),)] * 6
    visits = pd.DataFrame(
        parallel_map(visit, calls, 2, "processes"), columns=["pid", "count", "arrays"]
    )
    assert visits.groupby("pid")["count"].max().sum() == 6
    assert all(
        each == [(True, False, 299_999), (False, False, 299_999)] for each in visits["arrays"]
    )


def test_joblib_replaces_a_grown_worker_without_a_warning(recwarn):
    def grow():
        vars(os).setdefault("held_by_test", []).append(np.ones(40_000_000))
        time.sleep(0.55)  # joblib measures a worker's memory at most once a second
        return os.getpid()

    workers = set()
    with closing(parallel_map(grow, [()] * 20, 2, "processes")) as results:
        while len(workers) <= 2:
            workers.add(next(results))
    assert not recwarn.list
