import pytest
from sklearn.datasets import load_iris

from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import find


@pytest.fixture(scope="session")
def iris():
    return load_iris().data


@pytest.fixture(scope="session")
def run_trials():
    def run(name, X, k, trials=1, **parameters):
        return find(name).configure(parameters).fit(Problem(X), k, trial_seeds(0, 0, trials))

    return run
