import subprocess
import sys

SCRIPT = """
import numpy as np
from kmbench.core.problem import Problem
from kmbench.methods.registry import find
from kmbench.engine.numba_internals.cache import CheckedCache
from kmbench.engine.seeds import trial_seeds

loaded, load = [], CheckedCache.load_overload
CheckedCache.load_overload = lambda self, *rest: loaded.append(self._function) or load(self, *rest)
for name in "kmeans++", "hk-divisive":
    method = find(name)
    for shape in (300, 50), (40, 60), (3000, 2), (3000, 70), (1000, 400):
        problem = Problem(np.random.default_rng(0).normal(size=shape)).prepare()
        method.warm_up(problem, 9)
        assert loaded or name == "hk-divisive", shape  # which finds most of its kernels loaded
        loaded.clear()
        method.fit(problem, 9, trial_seeds(0, 0, 2))
        assert not loaded, (name, shape, loaded)
"""


def test_no_trial_waits_for_a_kernel_whatever_the_shape_of_the_data():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
