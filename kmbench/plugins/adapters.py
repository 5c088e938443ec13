"""Adapters that call a user's function as a method, seeding or measure, and validate its result."""

import random
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from kmbench.core.method import Method, MethodDefinition
from kmbench.core.problem import Problem
from kmbench.core.seeding import Seeding, Starts
from kmbench.core.trials import COUNTS, Fit, Trials
from kmbench.methods import registry
from kmbench.numerics.scaling import Scaling
from kmbench.plugins.declare import Declaration, Start
from kmbench.validation import summary

_LARGEST_COUNT = 2**53  # counts are stored as float64
_LARGEST_MEASURE = 1e300  # so that the sum over all the trials is finite


@dataclass(frozen=True, eq=False)
class UserMeasure:
    """A user's function that scores one trial."""

    plugin: Declaration
    code: str  # a hash of the source, or another identifier of the function
    load: Callable[[], "UserMeasure"]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, ()

    @property
    def name(self) -> str:
        return self.plugin.name

    def __call__(self, X: np.ndarray, labels: np.ndarray, classes: np.ndarray | None) -> float:
        """Return the trial's value. Samples without a class in labelled data are left out."""
        rows = slice(None) if classes is None or classes.min() >= 0 else classes >= 0
        labelled_classes = None if classes is None else classes[rows].astype(np.int64)
        # The function may use the global generators, as scikit-learn does to subsample.
        np.random.seed(0)  # noqa: NPY002
        random.seed(0)
        returned = self.plugin.function(X[rows], labels[rows].astype(np.int64), labelled_classes)
        value = np.asarray(returned)
        if value.ndim or value.dtype.kind not in "biuf" or not np.isfinite(value):
            raise ValueError(
                f"a measure should return a finite number, not {reprlib.repr(returned)}"
            )
        if abs(float(value)) > _LARGEST_MEASURE:
            raise ValueError(
                f"a measure's magnitude should be at most {_LARGEST_MEASURE:g}, not {value:g}"
            )
        return float(value)


def adapt(
    plugin: Declaration, code: str, load: Callable[[], Any]
) -> Method | Seeding | UserMeasure:
    """Return a declaration in the form that kmbench runs. `load` must return it in any process."""
    if plugin.kind == "measure":
        return UserMeasure(plugin, code, load)
    shared: dict[str, Any] = {
        "declared": plugin.declared,
        "load": load,
        "summary": summary(plugin.function),
        "deterministic": plugin.deterministic,
        "all_features": not plugin.euclidean,
        "external_code": code,
    }
    if plugin.kind == "seeding":
        return Seeding(plugin.name, partial(_starts, plugin), compiled=False, **shared)
    return Method(
        MethodDefinition(plugin.name, partial(_trials, plugin), **shared), registry.seedings()
    )


def _samples(plugin: Declaration, problem: Problem) -> np.ndarray:
    """Return the X that the plug-in receives."""
    return problem.coords_in_units if plugin.euclidean else problem.X


def _call(
    plugin: Declaration, X: np.ndarray, k: int, seed: int, parameters: dict[str, Any]
) -> tuple[Any, float]:
    """Return one trial's result, and the seconds that the function itself took. The global random
    generators are seeded too, since the function may use them."""
    np.random.seed(seed >> 32)  # noqa: NPY002
    random.seed(seed)
    rng = np.random.default_rng(seed)
    began = perf_counter()
    return plugin.function(X.view(), k, rng, **parameters), perf_counter() - began


def _trials(
    plugin: Declaration, problem: Problem, k: int, seeds: np.ndarray, /, **parameters: Any
) -> Trials:
    X = _samples(plugin, problem)
    calls = (_call(plugin, X, k, seed, parameters) for seed in seeds.tolist())
    return Trials.of([_checked_fit(*call, problem.n) for call in calls])


def _starts(
    plugin: Declaration, problem: Problem, k: int, streams: np.ndarray, /, **parameters: Any
) -> Starts:
    X = _samples(plugin, problem)
    with _global_generators_restored():  # an estimator calls this in the user's own process
        calls = (_call(plugin, X, k, seed, parameters) for seed in streams[:, 0].tolist())
        returned = [_checked_start(*call, plugin.name, X, k) for call in calls]
    return _as_starts(plugin, problem, X, [each.centres for each in returned])._replace(
        distances=np.array([each.distances for each in returned], float),
        seconds=np.array([each.seconds for each in returned], float),
    )


def _as_starts(
    plugin: Declaration, problem: Problem, X: np.ndarray, starts: list[np.ndarray]
) -> Starts:
    """Convert each trial's sample indices or centres to the coordinates of the problem."""
    if all(start.ndim == 1 for start in starts):
        return Starts(problem.coords[np.array(starts)])
    centres = np.array([X[start] if start.ndim == 1 else start for start in starts])
    if plugin.euclidean:
        return Starts(Scaling(unit=problem.unit).transform(centres).copy())
    return Starts.in_features(problem, centres)


def _as_indices(centres: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Return the indices of the centres in X if all are samples, and otherwise the centres."""
    indices = []
    for centre in centres:
        distinctive = abs(centre).argmax()  # a feature that few other samples will share
        candidates = np.flatnonzero(X[:, distinctive] == centre[distinctive])
        equal = (i for i in candidates if np.array_equal(X[i], centre))
        if (index := next(equal, None)) is None:
            return centres
        indices.append(index)
    return np.array(indices)


@contextmanager
def _global_generators_restored() -> Iterator[None]:
    numpy_state = np.random.get_state()  # noqa: NPY002
    python_state = random.getstate()
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def _checked_start(returned: Any, seconds: float, name: str, X: np.ndarray, k: int) -> Start:
    """Return what a seeding returned as a `Start` of plain values."""
    start = returned if isinstance(returned, Start) else Start(returned)
    return Start(
        _checked_centres(start.centres, name, X, k),
        _checked_count("distances", start.distances),
        _checked_seconds(start.seconds, seconds),
    )


def _checked_centres(returned: Any, name: str, X: np.ndarray, k: int) -> np.ndarray:
    """Return a copy of k indices, or of k finite centres."""
    start = np.asarray(returned)
    n, d = X.shape
    if start.shape == (k,) and start.dtype.kind in "iu":
        if start.min() < 0 or start.max() >= n:
            outside = start[(start < 0) | (start >= n)][0]
            raise ValueError(
                f"{name} returned the index {outside}, but sample indices run from 0 to {n - 1}"
            )
        return start.astype(np.int64)
    if start.shape == (k, d) and start.dtype.kind in "biuf":
        if not np.isfinite(start).all():
            raise ValueError(f"{name} returned centres with missing (NaN) or infinite values")
        centres = start.astype(np.float64)
        # In wide data, indices avoid a first assignment in all the original features.
        return _as_indices(centres, X) if d > n else centres
    found = f"{start.dtype} of shape {start.shape}" if start.ndim else type(returned).__name__
    raise ValueError(
        f"{name} should return {k} x {d} centres, or the integer indices of {k} samples, "
        f"not {found}"
    )


def _checked_fit(returned: Any, seconds: float, n: int) -> Fit:
    """Return what an algorithm returned as a `Fit` of plain values, safe to score and store."""
    if not isinstance(returned, Fit):
        return Fit(_encode_labels(returned, n), seconds=seconds)
    counts = {name: _checked_count(name, getattr(returned, name)) for name in COUNTS}
    notes = [returned.notes] if isinstance(returned.notes, str) else returned.notes
    return Fit(
        _encode_labels(returned.labels, n),
        **counts,
        seconds=_checked_seconds(returned.seconds, seconds),
        objective=None if returned.objective is None else float(returned.objective),
        details={str(name): float(value) for name, value in returned.details.items()},
        notes=list(map(str, notes)),
        history=None if returned.history is None else np.array(returned.history, float).ravel(),
    )


def _checked_count(name: str, count: Any) -> Any:
    if count is not None and not (0 <= count < _LARGEST_COUNT and count == int(count)):
        raise ValueError(f"the reported {name} should be a non-negative integer, not {count!r}")
    return count


def _checked_seconds(seconds: Any, measured: float) -> float:
    if seconds is not None and not 0 <= seconds < np.inf:
        raise ValueError(f"the reported seconds should be a non-negative number, not {seconds!r}")
    return measured if seconds is None else float(seconds)


def _encode_labels(returned: Any, n: int) -> np.ndarray:
    """Renumber integer or string labels from 0. The label -1 still marks an outlier."""
    labels = np.asarray(returned)
    if labels.shape != (n,):
        found = f"an array of shape {labels.shape}" if labels.ndim else type(returned).__name__
        raise ValueError(
            f"the algorithm should return one label for each of {n} samples, not {found}"
        )
    if labels.dtype == object:
        labels = np.array(labels.tolist())
    kind = labels.dtype.kind
    integral = kind == "f" and np.all(np.isfinite(labels) & (labels == labels.round()))
    if kind not in "biuUS" and not integral:
        raise ValueError("the labels should be integers or strings, with no missing values")
    clustered = labels != -1 if kind in "if" else np.ones(n, bool)
    if not clustered.any():
        raise ValueError("the algorithm labelled every sample as an outlier (-1)")
    return np.where(clustered, np.searchsorted(np.unique(labels[clustered]), labels), -1)
