"""Seedings, the part of a `Method` that chooses the initial centres or partition of a trial."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainValidator

from kmbench.core.problem import Problem
from kmbench.engine.distance_tables import potentials
from kmbench.engine.starts import first_iterations, means_of_each
from kmbench.errors import InputError
from kmbench.numerics.matrices import to_dense
from kmbench.validation import Declared

Parameters = Mapping[str, Any]
# Raises InputError, before anything runs, if the parameters do not suit the data or k.
Precondition = Callable[[Problem, int, Parameters], None]

_BATCH_CELLS = 2**20  # the number of values in one batch of starting centres: 8 MB
_MAX_REPEATED_CELLS = 2**24  # rows are repeated by their integer weights up to this size: 128 MB


class Starts(NamedTuple):
    """The result of a seeding: a start for each trial of a batch, in one of three forms."""

    centres: np.ndarray | None = None  # trials x k x the columns of `problem.coords`
    # trials x k x d, like `problem.unreduced`. These may lie outside the samples' span, which
    # is all that `coords` keeps, so their first assignment uses all the features.
    unreduced_centres: np.ndarray | None = None
    labels: np.ndarray | None = None  # trials x n, int32: partitions with no empty cluster
    distances: np.ndarray | float = 0  # evaluated for each trial; NaN if that is unknown
    seconds: np.ndarray | float = np.nan  # for each trial, if the seeding has timed itself

    @classmethod
    def in_features(cls, problem: Problem, centres: np.ndarray) -> "Starts":
        """Convert centres (trials x k x d) in the original features and units to starts."""
        scaled = problem.scaling.transform(centres).copy()
        return cls(unreduced_centres=scaled) if problem.reduced else cls(scaled)

    def as_centres(self, problem: Problem, k: int) -> np.ndarray:
        """Return the centres in `problem.coords`. Those of a partition are its means."""
        if self.centres is not None:
            return self.centres
        return means_of_each(problem.compact, self.labels, k)

    def sse(self, problem: Problem, k: int) -> np.ndarray:
        """Return each start's SSE about its own centres, in the data's units."""
        if self.unreduced_centres is not None:
            return problem.squared_units(potentials(problem.unreduced, self.unreduced_centres))
        return problem.squared_units(potentials(problem.compact, self.as_centres(problem, k)))

    def first_iteration(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels after one assignment to the centres, and the distance count."""
        if self.centres is not None:
            return first_iterations(problem.coords, self.centres)
        return first_iterations(problem.unreduced, self.unreduced_centres)


# Called with each batch of starts, its number of trials and the seconds that it took.
StartsCallback = Callable[[Starts, int, float], None]


@dataclass(frozen=True, eq=False)
class Seeding:
    """An initialisation method: `function(problem, k, streams, **parameters) -> Starts`.

    `streams` (trials x 1) holds each trial's random stream, which begins as its seed."""

    name: str
    function: Callable[..., Starts]
    load: Callable[[], "Seeding"]  # picklable; returns this seeding in any process
    declared: Declared = field(default_factory=dict)
    summary: str = ""
    source: str = ""
    deterministic: bool = False
    compiled: bool = True  # it spends its time in kernels, which release the GIL
    all_features: bool = False  # it needs the original features
    # Whether it uses `problem.weights` or does not need them. Other seedings get repeated rows.
    handles_weights: bool = False
    precondition: Precondition | None = None
    external_code: str | None = None  # as in `Method`

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, ()


class Init(NamedTuple):
    """A seeding with its parameters. A method that has an `init: Init` takes any seeding."""

    seeding: Seeding
    parameters: Parameters
    callback: StartsCallback | None = None

    def batches(
        self, problem: Problem, k: int, streams: np.ndarray
    ) -> Iterator[tuple[int, Starts]]:
        """Yield the trials' starts in batches of bounded size, each with its first trial."""
        # Only a compiled seeding always returns centres in the reduced coordinates.
        width = problem.compact.shape[1] if self.seeding.compiled else problem.d
        size = max(1, _BATCH_CELLS // (k * width))
        for first in range(0, len(streams), size):
            batch = streams[first : first + size]
            began = perf_counter()
            starts = self._starts(problem, k, batch)
            if self.callback:
                self.callback(starts, len(batch), perf_counter() - began)
            yield first, starts

    def _starts(self, problem: Problem, k: int, streams: np.ndarray) -> Starts:
        if problem.weights is None or self.seeding.handles_weights:
            return self.seeding.function(problem, k, streams, **self.parameters)
        repeated = problem.take(repeated_rows(problem.weights * problem.weight_unit, problem.d))
        starts = self.seeding.function(repeated, k, streams, **self.parameters)
        return starts if starts.labels is None else Starts(starts.as_centres(repeated, k))


def repeated_rows(weights: np.ndarray, values_per_row: float) -> np.ndarray:
    """Return the indices of the samples, each repeated according to its weight (n).

    Weights that are fractional or too large are rescaled to a mean of 1, and then rounded up.
    """
    relative = weights / weights.max()
    too_large = weights.max() > _MAX_REPEATED_CELLS / (relative.sum() * values_per_row)
    if too_large or (weights % 1).any():
        weights = np.ceil(relative / relative.mean())
    return np.arange(len(weights)).repeat(weights.astype(int))


def _name_or_centres(value: Any) -> str | np.ndarray:
    if isinstance(value, str):
        return value
    centres = np.asarray(value)
    if centres.ndim != 2 or centres.dtype.kind not in "biuf":
        raise ValueError("should be the name of a seeding, or an array of shape (k, n_features)")
    return centres.astype(np.float64)


NameOrCentres = Annotated[Any, PlainValidator(_name_or_centres)]


def _require_centres(centres: np.ndarray, k: int, d: int) -> np.ndarray:
    """Return the centres, or raise InputError unless they are k x d finite numbers."""
    if centres.shape != (k, d) or not np.isfinite(centres).all():
        raise InputError(
            f"init must be an array of finite numbers with the shape ({k}, {d}); its shape is "
            f"{centres.shape}",
            key="init",
        )
    return centres


def given_centres(centres: np.ndarray) -> Seeding:
    """Return the seeding that always starts from these centres (k x d)."""

    def starts(problem: Problem, k: int, streams: np.ndarray) -> Starts:
        return Starts.in_features(problem, centres[None].repeat(len(streams), axis=0))

    def check(problem: Problem, k: int, parameters: Parameters) -> None:
        _require_centres(centres, k, problem.d)

    load = partial(given_centres, centres)
    return Seeding(
        "given",
        starts,
        load,
        deterministic=True,
        compiled=False,
        handles_weights=True,
        precondition=check,
    )


def centres_from(function: Callable[..., Any], X: Any) -> Seeding:
    """Return the seeding that calls `function(X, k, random_state=...)`, as scikit-learn does."""

    def starts(problem: Problem, k: int, streams: np.ndarray) -> Starts:
        states = (np.random.RandomState(stream.view(np.uint32)) for stream in streams)
        results = (to_dense(function(X, k, random_state=state)) for state in states)
        centres = [_require_centres(np.asarray(each, float), k, problem.d) for each in results]
        return Starts.in_features(problem, np.array(centres))

    load = partial(centres_from, function, X)
    return Seeding("callable", starts, load, compiled=False, handles_weights=True)
