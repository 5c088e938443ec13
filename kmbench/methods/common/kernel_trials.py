"""Conversion of the arrays that a kernel has filled to `Trials`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kmbench.core.problem import Problem
from kmbench.core.trials import COUNTS, Fit, LazyFits, Trials
from kmbench.engine.trial_arrays import TrialArrays


def as_trials(
    problem: Problem,
    arrays: TrialArrays,
    details: Mapping[str, np.ndarray] | None = None,
    notes: Callable[[int], Sequence[str]] = lambda trial: (),
    objective: np.ndarray | None = None,
    model: Callable[[int], Mapping[str, Any]] = lambda trial: {},
    centres: np.ndarray | None = None,
) -> Trials:
    """Return a kernel's results as `Trials`. The objective is the SSE unless one is given.

    `model` returns a trial's further fitted attributes. `centres` are the final centres of a
    single trial, in `problem.coords`. Passing them saves an estimator one pass over the data."""
    counts = {name: getattr(arrays, name) for name in COUNTS}
    detail_columns = details or {}
    objectives = arrays.sse if objective is None else objective

    def fit(trial: int) -> Fit:
        sse = problem.squared_units(arrays.sse[trial])
        history = arrays.history[: arrays.history_length[trial], trial]

        def attributes() -> dict[str, Any]:
            values = {"inertia": float(sse) * problem.weight_unit, **model(trial)}
            if centres is not None and not problem.reduced:
                values["cluster_centers"] = problem.scaling.inverse_transform(centres)
            elif arrays.reassigned[trial]:
                values["cluster_centers"] = problem.centres(arrays.previous_labels[trial])
            return values

        return Fit(
            arrays.labels[trial].copy(),
            **{name: column[trial].item() for name, column in counts.items()},
            objective=objectives[trial].item(),
            details={name: column[trial].item() for name, column in detail_columns.items()},
            notes=notes(trial),
            history=problem.squared_units(history) * problem.weight_unit,
            model=attributes,
        )

    columns = {**counts, "objective": objectives, **detail_columns}
    return Trials(columns, LazyFits(fit, range(len(arrays.labels))), arrays.labels)
