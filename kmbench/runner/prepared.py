"""A data set after its pipeline, ready for trials on all its samples or on draws of them."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.core.problem import Problem
from kmbench.core.result import DatasetInfo, PlotData
from kmbench.data.fitted import top_mask
from kmbench.data.steps import Step, apply, run_steps
from kmbench.numerics.matrices import feature_deviations
from kmbench.numerics.pca import pca

PLOTTED_FEATURES = 50
CACHED_DRAW_CELLS = 2**26  # 512 MB of prepared draws, which the rows of a table share


@dataclass(frozen=True)
class Resampling:
    """How a row's method also runs on draws of the samples, without replacement.

    Its trials are numbered draw by draw. A draw depends only on the seed, its number and the
    number of samples, so all the methods and pipelines of a data set share it."""

    draws: int
    seeds_per_subsample: int = 1
    share: float = 0.5  # of the samples in each draw
    keep_labels: bool = False  # keep every trial's labels, in place of its SSE

    def rows(self, n: int, seed: int, draw: int) -> np.ndarray:
        """Return the positions of one draw's samples, in order."""
        shuffled = np.random.default_rng([seed, draw, n]).permutation(n)
        return np.sort(shuffled[: math.ceil(self.share * n)])


class PreparedData:
    """What the workers need of a data set, and what the result will say of it."""

    def __init__(self, raw: Dataset, pipeline: str, steps: Sequence[Step]) -> None:
        # Past such a step, the features' variances no longer tell which are worth drawing.
        early = list(takewhile(lambda step: not step.levels_features, steps))
        unlevelled = run_steps(raw, early)
        dataset = apply(unlevelled, steps[len(early) :])
        self.problem = Problem(dataset.X).prepare()
        # Only the scoring sees the classes.
        self.classes = None if dataset.y is None else np.unique(dataset.y, return_inverse=True)[1]
        self.sha256 = _sha256(dataset.X, self.classes)
        self.description = dataset.describe()
        self.info = _describe(dataset, pipeline, self.problem, _most_variable(unlevelled))
        # Steps that learn from the data are fitted again on each draw.
        self.raw = raw if any(step.learns for step in steps) else None
        self.steps = list(steps)
        self._draws: dict[tuple[float, int, int], tuple[Problem, np.ndarray]] = {}
        self._cached_cells = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_draws": {}, "_cached_cells": 0}

    @cached_property
    def origin(self) -> list[Any]:
        """What the draws depend on, beyond the preprocessed data."""
        if self.raw is None:
            return []
        return [_sha256(self.raw.X), [step.as_config() for step in self.steps]]

    def draw(self, resampling: Resampling, seed: int, number: int) -> tuple[Problem, np.ndarray]:
        """Return one draw of the samples, and their positions in the whole data."""
        key = resampling.share, seed, number
        if key in self._draws:
            return self._draws[key]
        rows = resampling.rows(self.problem.n, seed, number)
        if self.raw is None:
            problem = self.problem.take(rows)
            cells = problem.coords.size
        else:
            problem = Problem(apply(self.raw.take(rows), self.steps).X).prepare()
            cells = problem.X.size
        if self._cached_cells + cells <= CACHED_DRAW_CELLS:
            self._cached_cells += cells
            self._draws[key] = problem, rows
        return problem, rows


def _sha256(X: Any, classes: np.ndarray | None = None) -> str:
    digest = hashlib.sha256(f"{X.shape}".encode())
    for part in [X] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]:
        digest.update(part.data)
    if classes is not None:
        digest.update(classes.astype(np.int64).tobytes())
    return digest.hexdigest()


def _most_variable(data: Dataset) -> Dataset:
    columns = np.flatnonzero(top_mask(feature_deviations(data.X), PLOTTED_FEATURES))
    return data.take_features(columns).dense()


def _describe(dataset: Dataset, pipeline: str, problem: Problem, plotted: Dataset) -> DatasetInfo:
    components = pca(problem.coords, 2)
    lacking = 2 - components.scores.shape[1]
    plot = PlotData(
        components=np.pad(components.scores * problem.unit, [(0, 0), (0, lacking)]),
        explained=np.pad(components.explained, (0, lacking)),
        features=plotted.features,
        values=plotted.X,
    )
    return DatasetInfo(
        name=dataset.name,
        pipeline=pipeline,
        builtin=dataset.builtin,
        study=dataset.study,
        n_features=problem.d,
        samples=list(dataset.samples),
        classes=None if dataset.y is None else list(map(str, dataset.y)),
        plot=plot,
    )
