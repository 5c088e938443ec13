"""From the arrays that a kernel has filled to `Trials`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.trials import COUNTS, Fit, Trials
from kmbench.engine.trial_arrays import TrialArrays


def as_trials(
    problem: Problem,
    arrays: TrialArrays,
    details: Mapping[str, np.ndarray] | None = None,
    notes: Callable[[int], Sequence[str]] = lambda trial: (),
    objective: np.ndarray | None = None,
    model: Mapping[str, Any] | None = None,
    centres: np.ndarray | None = None,
) -> Trials:
    """Return a kernel's results as `Trials`. The objective is the SSE unless one is given.

    `centres` are a lone trial's, in `problem.coords`; they spare an estimator a pass."""
    counts = {name: getattr(arrays, name) for name in COUNTS}
    further = details or {}
    objectives = arrays.sse if objective is None else objective

    def fit(trial: int) -> Fit:
        sse = problem.squared_units(arrays.sse[trial])

        def attributes() -> dict[str, Any]:
            known = {"inertia": float(sse), **(model or {})}
            if centres is not None and not problem.reduced:
                known["cluster_centers"] = problem.scaling.inverse_transform(centres)
            return known

        return Fit(
            arrays.labels[trial].copy(),
            **{name: column[trial].item() for name, column in counts.items()},
            objective=objectives[trial].item(),
            details={name: column[trial].item() for name, column in further.items()},
            notes=notes(trial),
            history=problem.squared_units(arrays.history[: arrays.history_length[trial], trial]),
            model=attributes,
        )

    columns = {**counts, "objective": objectives, **further}
    return Trials(columns, LazyFits(fit, len(arrays.labels)), arrays.labels)


class LazyFits(Mapping[int, Fit]):
    """Every trial's `Fit`, built when it is looked up: most never are."""

    def __init__(self, build: Callable[[int], Fit], count: int) -> None:
        self._build = build
        self._positions = range(count)

    def __getitem__(self, position: int) -> Fit:
        if not 0 <= position < len(self):
            raise KeyError(position)
        return self._build(position)

    def __iter__(self) -> Iterator[int]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)
