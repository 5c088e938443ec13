"""No timed trial waits for a kernel to be compiled or loaded."""

import subprocess
import sys

import numpy as np
from scipy.spatial.distance import cdist

import kmbench
from kmbench.core.method import Method

# It runs in a new process, in which no kernel has been loaded.
SCRIPT = """
import numpy as np
from kmbench.core.problem import Problem
from kmbench.engine.numba_internals.cache import CheckedCache
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find, methods, seedings
from kmbench.runner.warm_up import warm_up

loaded, load = [], CheckedCache.load_overload
CheckedCache.load_overload = lambda self, *rest: loaded.append(self._function) or load(self, *rest)

def check(method, shape, k):
    problem = Problem(np.random.default_rng(0).normal(size=shape)).prepare()
    assert warm_up(method, problem, k), (method, shape)
    loaded_in_warm_up = len(loaded)
    method.check(problem, k)
    method.fit(problem, k, trial_seeds(0, 0, 2))
    assert 0 < len(loaded) == loaded_in_warm_up, (method, shape, loaded[loaded_in_warm_up:])

for method in methods().values():
    if method.source != "scikit-learn":
        check(method, (150, 6), 4)
for name in seedings():
    check(find("kmeans").configure({"init": name}), (150, 6), 4)
for name in "kmeans++", "hk-divisive":
    for shape in (300, 50), (40, 60), (3000, 2), (3000, 70), (1000, 400):
        check(find(name), shape, 9)
"""


def test_no_trial_of_any_method_loads_a_kernel():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_method_that_rejects_the_warm_up_subset_gets_an_untimed_trial(
    tmp_path, iris, monkeypatch
):
    np.save(tmp_path / "distances.npy", cdist(iris, iris))
    sizes, fit = [], Method.fit

    def recording(method, problem, k, seeds, *watcher):
        sizes.extend([problem.n] * len(seeds))
        return fit(method, problem, k, seeds, *watcher)

    monkeypatch.setattr(Method, "fit", recording)
    dataset = {"path": tmp_path / "distances.npy", "samples_in": "rows"}
    algorithm = {"name": "kmedoids", "metric": "precomputed"}
    result = kmbench.run({"dataset": dataset, "k": 3, "algorithm": algorithm, "trials": 3}, jobs=1)
    assert result.trials["status"].tolist() == ["ok"] * 3
    assert sizes == [150] * 4
