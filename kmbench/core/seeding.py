"""Seedings: where trials start, apart from the method that refines the starts."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import PlainValidator

from kmbench.core.problem import Problem
from kmbench.engine.starts import first_passes, means_of_each
from kmbench.engine.tiles import potentials
from kmbench.errors import InputError
from kmbench.validation import Declared

Parameters = Mapping[str, Any]
# Raises InputError, before anything runs, if the parameters do not suit the data or k.
Precondition = Callable[[Problem, int, Parameters], None]

_BATCH_CELLS = 2**20  # the numbers in one batch of starting centres: 8 MB


class Starts(NamedTuple):
    """What a seeding returns: a start for each trial of a batch, in one of three forms."""

    centres: np.ndarray | None = None  # trials x k x the columns of `problem.coords`
    # trials x k x d, like `problem.unreduced`. These may lie outside the samples' span, which
    # is all that `coords` keeps, so their first pass is made in all the features.
    unreduced_centres: np.ndarray | None = None
    labels: np.ndarray | None = None  # trials x n, int32: partitions with no empty cluster
    distances: np.ndarray | float = 0  # evaluated for each trial; NaN if that is unknown
    seconds: np.ndarray | float = np.nan  # for each trial, if the seeding has timed itself

    @classmethod
    def in_features(cls, problem: Problem, centres: np.ndarray) -> "Starts":
        """Return centres (trials x k x d) in the data's own features and units as starts."""
        framed = problem.scaling.transform(centres).copy()
        return cls(unreduced_centres=framed) if problem.reduced else cls(framed)

    def as_centres(self, problem: Problem, k: int) -> np.ndarray:
        """Return the centres in `problem.coords`. Those of a partition are its means."""
        if self.centres is not None:
            return self.centres
        return means_of_each(problem.compact, self.labels, k)

    def sse(self, problem: Problem, k: int) -> np.ndarray:
        """Return each start's SSE about its own centres, in the data's units."""
        if self.unreduced_centres is not None:
            return problem.squared_units(potentials(problem.unreduced, self.unreduced_centres))
        return problem.squared_units(potentials(problem.coords, self.as_centres(problem, k)))

    def first_pass(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels after one Lloyd pass from the centres, and the distances it took."""
        if self.centres is not None:
            return first_passes(problem.coords, self.centres)
        return first_passes(problem.unreduced, self.unreduced_centres)


# Hears of each batch of starts: its number of trials, and the seconds that it took.
Watcher = Callable[[Starts, int, float], None]


@dataclass(frozen=True, eq=False)
class Seeding:
    """A way to start: `function(problem, k, streams, **parameters) -> Starts`.

    `streams` (trials x 1) holds each trial's random stream, which begins as its seed."""

    name: str
    function: Callable[..., Starts]
    load: Callable[[], "Seeding"]  # picklable; returns this seeding in any process
    declared: Declared = field(default_factory=dict)
    summary: str = ""
    source: str = ""
    deterministic: bool = False
    compiled: bool = True  # a kernel of kmbench's own, so threads can share the trials
    all_features: bool = False  # it works on those, and not on the reduced coordinates
    precondition: Precondition | None = None
    external_code: str | None = None  # as in `Method`

    def __reduce__(self) -> tuple[Any, ...]:
        return self.load, ()


class Init(NamedTuple):
    """A seeding with its parameters. A method that has an `init: Init` takes any seeding."""

    seeding: Seeding
    parameters: Parameters
    watcher: Watcher | None = None

    def batches(
        self, problem: Problem, k: int, streams: np.ndarray
    ) -> Iterator[tuple[int, Starts]]:
        """Yield the trials' starts in batches of bounded size, each with its first trial."""
        # Only a kernel is sure to give its centres in the reduced coordinates.
        width = problem.compact.shape[1] if self.seeding.compiled else problem.d
        size = max(1, _BATCH_CELLS // (k * width))
        for first in range(0, len(streams), size):
            batch = streams[first : first + size]
            began = perf_counter()
            starts = self.seeding.function(problem, k, batch, **self.parameters)
            if self.watcher:
                self.watcher(starts, len(batch), perf_counter() - began)
            yield first, starts


def _name_or_centres(value: Any) -> str | np.ndarray:
    if isinstance(value, str):
        return value
    centres = np.asarray(value)
    if centres.ndim != 2 or centres.dtype.kind not in "biuf":
        raise ValueError("should be a seeding's name, or k x features numbers")
    return centres.astype(np.float64)


NameOrCentres = Annotated[Any, PlainValidator(_name_or_centres)]


def given_centres(centres: np.ndarray) -> Seeding:
    """Return the seeding that always starts from these centres (k x d)."""

    def starts(problem: Problem, k: int, streams: np.ndarray) -> Starts:
        return Starts.in_features(problem, centres[None].repeat(len(streams), axis=0))

    def check(problem: Problem, k: int, parameters: Parameters) -> None:
        if centres.shape != (k, problem.d) or not np.isfinite(centres).all():
            message = f"init must be {k} x {problem.d} finite numbers, not {centres.shape}"
            raise InputError(message, key="init")

    load = partial(given_centres, centres)
    return Seeding("given", starts, load, deterministic=True, compiled=False, precondition=check)
