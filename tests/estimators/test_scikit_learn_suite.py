"""Run the `KMeans` cases of the installed scikit-learn's own tests on kmbench's `KMeans`."""

import inspect
import itertools
import warnings
from importlib import import_module

import numpy as np
import pytest
from sklearn import cluster

from kmbench.estimators import KMeans

EXCLUDED = {
    "test_kmeans_init_auto_with_initial_centroids": "reads the private attribute _n_init",
    "test_n_init_auto": "reads the private attribute _n_init",
    "test_sample_weight_init": "calls the private method _init_centroids",
    "test_sample_weight_zero": "calls the private method _init_centroids",
    "test_wrong_params": "matches the wording of error messages",
}
SEED = 42  # the default of scikit-learn's fixture global_random_seed


def load_suite():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster, "KMeans", KMeans)
        return import_module("sklearn.cluster.tests.test_k_means")


def argument_sets(test):
    """Yield the keyword arguments of each case of a parametrised test."""
    choices = []
    if "global_dtype" in inspect.signature(test).parameters:
        choices.append([{"global_dtype": np.float32}, {"global_dtype": np.float64}])
    for mark in getattr(test, "pytestmark", []):
        if mark.name == "parametrize":
            names, rows = mark.args[0].replace(" ", "").split(","), mark.args[1]
            rows = rows if len(names) > 1 else [[value] for value in rows]
            choices.append([dict(zip(names, row, strict=True)) for row in rows])
    for parts in itertools.product(*choices):
        yield {name: value for part in parts for name, value in part.items()}


def kmeans_cases():
    for name, test in vars(load_suite()).items():
        if not name.startswith("test_"):
            continue
        marks = [pytest.mark.skip(reason=EXCLUDED[name])] if name in EXCLUDED else []
        for number, arguments in enumerate(argument_sets(test)):
            classes = [arguments[key] for key in ("Estimator", "Klass") if key in arguments]
            if KMeans in classes or (not classes and "KMeans" in test.__code__.co_names):
                yield pytest.param(test, arguments, id=f"{name}-{number}", marks=marks)


CASES = list(kmeans_cases())


def test_the_suite_was_found():
    assert sum(not case.marks for case in CASES) >= 145


@pytest.mark.parametrize("test, arguments", CASES)
def test_case(test, arguments, capsys):
    available = {"global_random_seed": SEED, "capsys": capsys, **arguments}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        test(**{name: available[name] for name in inspect.signature(test).parameters})
