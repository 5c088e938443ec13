"""A data set after its pipeline, ready for trials on all its samples or on subsamples."""

import hashlib
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from kmbench.core.dataset import Dataset, class_codes
from kmbench.core.disclosure import rounded
from kmbench.core.problem import Problem
from kmbench.core.result import DatasetInfo, PlotData
from kmbench.data.fitted import top_mask
from kmbench.data.steps import Step, apply, run_steps
from kmbench.numerics.matrices import feature_deviations, to_dense
from kmbench.numerics.pca import pca

PLOTTED_FEATURES = 50
# The figures are based on a random subsample of this many values, within these numbers of samples.
PLOTTED_VALUES = 2**21
MIN_PLOTTED_SAMPLES, MAX_PLOTTED_SAMPLES = 2000, 50_000
MAX_CACHED_VALUES = 2**26  # 512 MB of preprocessed subsamples, which all the methods share


@dataclass(frozen=True)
class Subsampling:
    """Trials on random subsamples, drawn without replacement.

    The trials are numbered subsample by subsample. A subsample depends only on the seed, its number
    and the number of samples, so all the methods and pipelines of a data set share it."""

    count: int
    seeds_per_subsample: int = 1
    fraction: float = 0.5  # of the samples in each subsample
    keep_labels: bool = False  # keep every trial's labels instead of its SSE
    groups: tuple[int, ...] = ()  # each sample's group, from 0; a subsample takes whole groups

    def rows(self, n: int, seed: int, number: int) -> np.ndarray:
        """Return the sorted row indices of one subsample."""
        rng, size = np.random.default_rng([seed, number, n]), math.ceil(self.fraction * n)
        if not self.groups:
            return np.sort(rng.permutation(n)[:size])
        group_sizes, chosen, total = np.bincount(self.groups), [], 0
        for group in rng.permutation(len(group_sizes)):
            if total + group_sizes[group] <= size:
                chosen.append(group)
                total += group_sizes[group]
        # The subsamples are stored as one matrix, so some rows repeat if no other group fits.
        rows = rng.permutation(np.flatnonzero(np.isin(self.groups, chosen)))
        return np.sort(np.resize(rows, size))


class PreparedData:
    """A preprocessed data set for the workers, with its description for the result."""

    def __init__(self, raw: Dataset, pipeline: str, steps: Sequence[Step]) -> None:
        # The plotted features are those of highest variance, so choose them before any scaling.
        before_scaling = list(takewhile(lambda step: not step.rescales_features, steps))
        unscaled = run_steps(raw, before_scaling)
        dataset = apply(unscaled, steps[len(before_scaling) :])
        self.problem = Problem(dataset.X).prepare()
        # Only the scoring sees the classes.
        self.classes = None if dataset.y is None else class_codes(dataset.y)
        self.sha256 = _sha256(dataset.X, self.classes)
        self.description = dataset.describe()
        self.info = _describe(dataset, pipeline, self.problem, self.sha256)
        self.plot = _plot_data(unscaled, dataset, self.problem)
        self._dataset = dataset if self.problem.is_float32 else None  # for `use_float64`
        # Steps that are fitted to the data are fitted again on each subsample.
        self.raw = raw if any(step.requires_fit for step in steps) else None
        self.steps = list(steps)
        self._subsamples: dict[tuple[float, int, int], tuple[Problem, np.ndarray]] = {}
        self._cached_values = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_subsamples": {}, "_cached_values": 0, "_dataset": None}

    def use_float64(self) -> None:
        """Replace float32 data with a float64 copy, so that no trial's time includes making one."""
        if self._dataset is not None:
            self.problem, self._dataset = Problem(self._dataset.as_float64().X).prepare(), None

    def as_plotted(self, points: np.ndarray) -> np.ndarray:
        """Round points of planar data as the figure does, so that they reveal no exact sample."""
        return rounded(points, self._plane_extent)

    @cached_property
    def _plane_extent(self) -> np.ndarray:
        assert self.plot.plane
        return np.ptp(self.plot.plane[1], axis=0)

    @cached_property
    def subsample_inputs(self) -> list[Any]:
        """What the subsamples depend on, besides the preprocessed data."""
        if self.raw is None:
            return []
        return [_sha256(self.raw.X), [step.as_config() for step in self.steps]]

    def provenance(self) -> dict[str, str]:
        """Return the entry of a manifest that identifies this data."""
        names = {"dataset": self.info.name, "preprocess": self.info.pipeline}
        return names | {"read": self.description, "sha256": self.sha256}

    def subsample(
        self, subsampling: Subsampling, seed: int, number: int
    ) -> tuple[Problem, np.ndarray]:
        """Return one subsample, and its row indices in the whole data."""
        key = subsampling.fraction, seed, number
        if key in self._subsamples:
            return self._subsamples[key]
        rows = subsampling.rows(self.problem.n, seed, number)
        if self.raw is None:
            problem = self.problem.take(rows)
            values = problem.coords.size
        else:
            problem = Problem(apply(self.raw.take(rows), self.steps).X).prepare()
            values = problem.X.size
        if self._cached_values + values <= MAX_CACHED_VALUES:
            self._cached_values += values
            self._subsamples[key] = problem, rows
        return problem, rows


def _sha256(X: Any, classes: np.ndarray | None = None) -> str:
    digest = hashlib.sha256(f"{X.shape}".encode())
    for part in [X] if isinstance(X, np.ndarray) else [X.data, X.indices, X.indptr]:
        digest.update(part.data)
    if classes is not None:
        digest.update(classes.astype(np.int64).tobytes())
    return digest.hexdigest()


def _plot_data(unscaled: Dataset, dataset: Dataset, problem: Problem) -> PlotData:
    """Return the input of the figures. `unscaled` is `dataset` before any scaling of features."""
    size = min(max(PLOTTED_VALUES // problem.d, MIN_PLOTTED_SAMPLES), MAX_PLOTTED_SAMPLES)
    rows, coords, X = np.arange(min(problem.n, size)), problem.compact, unscaled.X
    if size < problem.n:
        rows = np.sort(np.random.default_rng(0).choice(problem.n, size, replace=False))
        coords, X = coords[rows], X[rows]
    X = X.astype(np.float64, copy=False)
    columns = np.flatnonzero(top_mask(feature_deviations(X), PLOTTED_FEATURES))
    components = pca(coords.astype(np.float64, copy=False), 2)
    padding = 2 - components.scores.shape[1]
    return PlotData(
        rows=rows,
        components=np.pad(components.scores * problem.unit, [(0, 0), (0, padding)]),
        explained=np.pad(components.explained, (0, padding)),
        features=[unscaled.features[j] for j in columns],
        values=to_dense(X[:, columns]),
        plane=(dataset.features, dataset.X[rows].astype(np.float64)) if problem.planar else None,
    )


def _describe(dataset: Dataset, pipeline: str, problem: Problem, sha256: str) -> DatasetInfo:
    return DatasetInfo(
        name=dataset.name,
        pipeline=pipeline,
        builtin=dataset.builtin,
        study=dataset.study,
        n_features=problem.d,
        samples=dataset.samples,
        classes=None if dataset.y is None else list(map(sys.intern, map(str, dataset.y.tolist()))),
        sha256=sha256,
        total_sse=float(problem.sse(np.zeros((1, problem.n), np.int32))[0]),
    )
