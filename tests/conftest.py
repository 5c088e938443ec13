import os

import pytest
from sklearn.datasets import load_iris

from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find


def pytest_configure():
    # pytest's own workers already use every core. Tests of parallel work pass `jobs`.
    os.environ.setdefault("LOKY_MAX_CPU_COUNT", "1")
    # Idle threads of OpenMP and OpenBLAS would otherwise spin on the other workers' cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


@pytest.fixture(scope="session")
def iris():
    return load_iris().data


@pytest.fixture(scope="session")
def run_trials():
    def run(name, X, k, trials=1, **parameters):
        return find(name).configure(parameters).fit(Problem(X), k, trial_seeds(0, 0, trials))

    return run
