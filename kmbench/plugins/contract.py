"""The checks that every method must pass. They test correct behaviour, not clustering quality.

A seeding is tested as the initialisation of k-means."""

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from kmbench.child_process import ChildProcess, ProcessDied
from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.errors import InputError
from kmbench.plugins.catalogue import Catalogue
from kmbench.plugins.discovery import from_file
from kmbench.stats.measures import score
from kmbench.stats.scores import clusters_found

Check = Callable[[Method], None]
CHECKS: dict[str, Check] = {}

_GROUPS = np.repeat([0, 1], 20)
_MIN_ACCURACY = 0.9  # an accuracy at which the two groups count as found


class ContractViolation(Exception):
    """A method has failed a check."""


def run_check(method: Method, check: str) -> str | None:
    """Return why the method fails one of CHECKS, or None if it passes."""
    try:
        CHECKS[check](method)
    except ContractViolation as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return None


def run_checks(method: Method, timeout: float) -> Iterator[tuple[str, str | None]]:
    """Yield each check with the reason for its failure, or None. The checks run in a child
    process, so a crash or a hang fails only one."""
    remaining = list(CHECKS)
    while remaining:
        with closing(ChildProcess()) as child:
            while remaining and child.alive:
                check = remaining.pop(0)
                try:
                    yield check, child.call(run_check, method, check, timeout=timeout)
                except ProcessDied as death:
                    yield check, str(death)


def methods_in(file: Path) -> dict[str, Method]:
    """Return the plug-ins of a file as methods with their default parameters, by title."""
    catalogue, methods = Catalogue([file]), {}
    for (kind, name), plugin in from_file(file).items():
        if kind == "measure":
            continue
        declared = (plugin.definition if kind == "algorithm" else plugin).declared
        if required := [each.name for each in declared.values() if each.default is each.empty]:
            raise InputError(f"{name} cannot be tested until {required[0]!r} has a default value")
        if kind == "algorithm":
            methods[name] = catalogue.find(name).configure({})
        else:
            title = f"{name}, as the seeding of kmeans"
            methods[title] = catalogue.find("kmeans").configure({"init": name})
    if not methods:
        raise InputError(f"{file} declares only measures; verify tests algorithms and seedings")
    return methods


def _check(title: str) -> Callable[[Check], Check]:
    return lambda function: CHECKS.setdefault(title, function)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ContractViolation(message)


def _noise(n: int = 40, d: int = 4) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(n, d))


def _two_groups(d: int = 4) -> np.ndarray:
    return _noise(d=d) + 12 * (2 * _GROUPS[:, None] - 1)


def _labels(method: Method, X: np.ndarray, k: int, trials: range = range(3)) -> np.ndarray:
    """Return the labels of these trials (trials x n), which must be well formed."""
    problem = Problem(X)
    method.check(problem, k)
    labels = np.asarray(method.fit(problem, k, trial_seeds(0, trials.start, trials.stop)).labels)
    _require(labels.shape == (len(trials), len(X)), f"the labels have shape {labels.shape}")
    _require(labels.min() >= -1, f"the label {labels.min()} is below -1")
    found = clusters_found(labels)
    message = f"with k = {k}, the numbers of clusters in the trials were {found.tolist()}"
    _require(found.min() >= 1 and found.max() <= k, message)
    return labels


def _require_invariant(method: Method, changed: np.ndarray) -> None:
    """Require that a method that separates two distant groups also does so in `changed`."""

    def accuracy(X: np.ndarray) -> np.ndarray:
        return score(_labels(method, X, 2), _GROUPS)["accuracy"]

    before, after = accuracy(_two_groups()), accuracy(changed)
    message = "the method finds two well-separated groups in ordinary data, but not in this data"
    _require(before.min() < 1 or after.max() > _MIN_ACCURACY, message)


@_check("returns a label for each sample, in at most k clusters")
def _well_formed(method: Method) -> None:
    for k in 2, 5:
        _labels(method, _noise(), k)


@_check("gives the same labels for the same seed")
def _repeatable(method: Method) -> None:
    together = _labels(method, _noise(), 5, range(4))
    separately = [_labels(method, _noise(), 5, range(t, t + 1))[0] for t in reversed(range(4))]
    message = "the same seed gave different labels; take all random numbers from rng"
    _require(np.array_equal(together, separately[::-1]), message)
    if method.deterministic:
        message = "the method is declared deterministic, but different seeds gave different labels"
        _require((together == together[0]).all(), message)


@_check("does not modify the data")
def _data_unmodified(method: Method) -> None:
    X = _noise()
    _labels(method, X, 2)
    _require(np.array_equal(X, _noise()), "the method modified X; work on a copy")


@_check("handles k = 1")
def _one_cluster(method: Method) -> None:
    _labels(method, _noise(), 1)


@_check("handles duplicate samples")
def _duplicates(method: Method) -> None:
    _require_invariant(method, _two_groups()[::4].repeat(4, axis=0))


@_check("handles constant features")
def _constant_features(method: Method) -> None:
    _labels(method, np.column_stack([_noise(), np.zeros(40), np.full(40, 7.0)]), 2)


@_check("handles far more features than samples")
def _wide(method: Method) -> None:
    _labels(method, _two_groups(d=600), 2)


@_check("handles data far from the origin")
def _far_from_origin(method: Method) -> None:
    _require_invariant(method, _two_groups() + 1e8)


@_check("handles as many clusters as there are distinct samples")
def _largest_k(method: Method) -> None:
    three_samples = _noise(3).repeat(8, axis=0)
    _labels(method, three_samples, 3)
    try:
        method.check(Problem(three_samples), 4)
    except InputError:
        return
    raise ContractViolation("the method accepted k = 4 for 3 distinct samples")
