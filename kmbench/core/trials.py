"""The results of a method: `Fit` for one trial, and `Trials` for a batch of trials."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import getitem
from typing import Any

import numpy as np

COUNTS = ("iterations", "total_iterations", "distances", "converged")
REPORTED = (*COUNTS, "objective", "seconds")  # the fields of `Fit` that become columns
# The relative tolerance within which two objectives tie, so that rounding does not rank trials.
TIE = 1e-12


@dataclass(frozen=True)
class Fit:
    """The result of one trial. Only `labels` is required."""

    labels: np.ndarray  # clusters from 0; -1 marks an outlier
    iterations: int | None = None
    total_iterations: int | None = None  # discarded runs included
    distances: int | None = None  # point-to-centre distances evaluated
    converged: bool | None = None
    objective: float | None = None  # ranks the method's own trials, lowest first; default: SSE
    details: Mapping[str, float] = field(default_factory=dict)  # further numbers to tabulate
    notes: Sequence[str] = ()  # remarks that the report shows
    history: np.ndarray | None = None  # SSE after each iteration
    seconds: float | None = None  # only if the method times itself, as for an external program
    start: np.ndarray | None = None  # k x 2: the runner keeps the starting centres of planar data
    # Returns the fitted attributes of an estimator. The key "predictor" holds a picklable function
    # from new samples to labels, if the method does not predict by the nearest centre.
    model: Callable[[], Mapping[str, Any]] = dict


@dataclass(frozen=True)
class Trials:
    """A batch of trials, stored as columns because a trial can be faster than creating an object.

    A method fills in its counts and every trial's labels. The runner adds the scores, and then
    keeps the labels of only a few trials, in `fits`."""

    columns: Mapping[str, np.ndarray]  # a value for each trial; an unknown number is NaN
    fits: Mapping[int, Fit] = field(default_factory=dict)  # trials in full, by position
    labels: np.ndarray | None = None  # trials x samples, int32; None once they are scored

    def __len__(self) -> int:
        if self.labels is not None:
            return len(self.labels)
        return len(next(iter(self.columns.values()), ()))

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "Trials":
        """Return single trials as a batch."""
        rows = [{**fit.details, **{name: getattr(fit, name) for name in REPORTED}} for fit in fits]
        known = dict.fromkeys(name for row in rows for name in row if row[name] is not None)
        columns = {name: np.array([row.get(name) for row in rows], float) for name in known}
        return cls(columns, dict(enumerate(fits)), np.array([fit.labels for fit in fits], np.int32))

    @classmethod
    def concatenate(cls, batches: Sequence["Trials"]) -> "Trials":
        """Concatenate batches. Where a batch lacks a column, its values are missing."""
        if len(batches) == 1:
            return batches[0]
        starts = np.cumsum([0, *map(len, batches)]).tolist()
        columns: dict[str, np.ndarray] = {}
        for batch, start in zip(batches, starts, strict=False):
            for name, values in batch.columns.items():
                if name not in columns:
                    unknown = None if values.dtype == object else np.nan
                    columns[name] = np.full(starts[-1], unknown)
                columns[name][start : start + len(batch)] = values
        sources = {
            start + position: (batch.fits, position)
            for batch, start in zip(batches, starts, strict=False)
            for position in batch.fits
        }
        fits = LazyFits(lambda position: getitem(*sources[position]), sources)
        labels = [batch.labels for batch in batches if batch.labels is not None]
        has_labels = labels and len(labels) == len(batches)
        return cls(columns, fits, np.concatenate(labels) if has_labels else None)

    def take(self, positions: np.ndarray) -> "Trials":
        """Return the trials at these positions, in this order."""
        kept = np.flatnonzero(np.isin(positions, list(self.fits)))
        return Trials(
            {name: values[positions] for name, values in self.columns.items()},
            {int(new): self.fits[int(positions[new])] for new in kept},
            None if self.labels is None else self.labels[positions],
        )


class LazyFits(Mapping[int, Fit]):
    """A mapping that builds each trial's `Fit` on access, since most are never needed."""

    def __init__(self, build: Callable[[int], Fit], positions: Collection[int]) -> None:
        self._build = build
        self._positions = positions

    def __getitem__(self, position: int) -> Fit:
        if int(position) not in self._positions:
            raise KeyError(position)
        return self._build(position)

    def __iter__(self) -> Iterator[int]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def best_trial(objectives: np.ndarray) -> int:
    """Return the position of the first trial that ties with the lowest objective."""
    lowest = np.nanmin(objectives)
    return int(np.argmax(objectives <= lowest + TIE * abs(lowest)))
