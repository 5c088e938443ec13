"""Choosing the preprocessing that suits a table, for `cluster`, `auto` and `inspect`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import takewhile
from typing import Any, Literal, TypeVar

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.data.expression import MAX_LOG_VALUE, Scale, sample_rows
from kmbench.data.fitted import FittedPCA, FittedStep
from kmbench.data.magnitude import magnitude_problem, require_usable
from kmbench.data.steps import Fitted, Step, cleaning_steps, fit_steps
from kmbench.errors import InputError
from kmbench.numerics.matrices import check_cells, row_blocks, to_dense
from kmbench.numerics.pca import pca

RecipeName = Literal["expression", "standardize", "none"]
StepType = TypeVar("StepType", bound=FittedStep)
Map = Callable[..., Iterator[Any]]  # `map`, or that of a thread pool

GENES = 1000
COMPONENTS = 30
RECIPES: dict[str, list[Step]] = {
    "expression": [
        Step("expression", {"genes": GENES}),
        Step("pca", {"n": COMPONENTS}),
        Step("unit_length", {}),  # so that distances depend on direction and not on magnitude
    ],
    "standardize": [Step("standardize", {})],
    "none": [],
}
# In shallow counts each gene is less informative, so more genes are kept. A cell's component along
# the mean profile reflects its sequencing depth, so that component is removed.
SHALLOW_EXPRESSION = [
    Step("expression", {"genes": 2 * GENES}),
    Step("pca", {"n": COMPONENTS, "without_mean": True}),
    Step("unit_length", {}),
]
SHALLOW_MEAN_COUNT = 1  # counts are shallow below this mean
SHALLOW_ZERO_FRACTION = 0.9  # any values are shallow above this fraction of zeros

MIN_GENES = 40  # with fewer, a sample's mean and standard deviation are too noisy to standardise by
WIDE_DATA_GENES = 1000  # with fewer, and fewer than samples, a table must look like a gene panel
MAX_PANEL_SPREAD = 1  # the standard deviation of a panel's log10 gene means; mixed units exceed it
# A feature dominates the distances if its range is this many times that of the median feature,
DOMINANT_RANGE_RATIO = 100
# or if the median spacing of its quantiles is.
DOMINANT_SPACING_RATIO = 10
# The steps are fitted to a random pool of this many samples, or this many values if that is more.
POOL_SAMPLES = 3000
POOL_CELLS = 20_000_000

_CLEANING = {"clip", "finite", "impute", "onehot"}
_KEEPING_FEATURES = _CLEANING | {"cpm", "log2"}


@dataclass(frozen=True)
class Preprocessed:
    """A data set before and after its steps."""

    name: str  # of the recipe, or "steps" for the user's own
    reason: str
    first_steps: list[Step]  # they clean or transform values, and select no features
    later_steps: list[Step]
    fitted: list[Fitted]  # all the steps, after fitting
    complete: Dataset  # all the features, after the first steps
    prepared: Dataset  # after all the steps
    projected: np.ndarray | None  # the output of the `pca` step, if there is one
    cleaning_notes: tuple[str, ...]  # the notes of the first steps
    pool: np.ndarray  # the indices of the samples that the later steps were fitted to

    @property
    def steps(self) -> list[Step]:
        return self.first_steps + self.later_steps

    @cached_property
    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """The samples' scores on the leading components, and the explained variance ratios."""
        if (projection := self.fitted_step(FittedPCA)) and self.projected is not None:
            return self.projected, projection.explained
        found = pca(self.prepared.X, COMPONENTS)
        return found.scores, found.explained

    def fitted_step(self, kind: type[StepType]) -> StepType | None:
        """Return the first fitted step of a kind."""
        return next((each for each in self.fitted if isinstance(each, kind)), None)

    @property
    def description(self) -> str:
        """What was done to the complete data, as a phrase in the past tense."""
        notes = self.prepared.notes[len(self.complete.notes) :]
        if self.name == "expression":
            *normalisation, components, _ = notes
            if SHALLOW_EXPRESSION[1] in self.later_steps:
                components += " orthogonal to the mean profile,"
            return (
                f"{', '.join(normalisation)}, took {components} "
                "and scaled each sample's scores to unit length"
            )
        if self.name == "standardize":
            return " and ".join([*notes[:-1], "standardised each feature"])
        if self.name == "steps" and self.steps:
            names = ", ".join(step.name for step in self.steps)
            return f"applied {names}" + (f" ({'; '.join(notes)})" if notes else "")
        return ", ".join(notes) or "left the values unchanged"

    @property
    def full_description(self) -> str:
        """The `description`, preceded by what the first steps did."""
        return "; ".join([*self.cleaning_notes, self.description])

    @property
    def statement(self) -> str:
        return f"{self.reason}, kmbench {self.description}."


def preprocess(
    dataset: Dataset,
    recipe: str | Sequence[Step] = "auto",
    batch: str | None = None,
    map_blocks: Map = map,
) -> Preprocessed:
    """Preprocess by the recipe of this name, by the one that suits the data, or by these steps.

    Missing values are imputed and categories encoded first, unless the steps include cleaning.
    `batch` names a column of the sample sheet whose effect is removed. Large data is transformed in
    blocks by `map_blocks`, which may use threads."""
    requested = [] if isinstance(recipe, str) else list(recipe)
    first = list(takewhile(lambda step: step.name in _KEEPING_FEATURES, requested))
    later = requested[len(first) :]
    if not any(step.name in _CLEANING for step in requested):
        first = [*cleaning_steps(dataset), *first]
    complete, fitted = fit_steps(dataset, first)
    complete.require_complete()

    name, reason = recipe if isinstance(recipe, str) else "steps", "As requested"
    if name == "auto":
        name, reason = choose_recipe(complete, categorical=bool(dataset.categories))
    elif name == "expression" and len(complete.features) < MIN_GENES:
        raise InputError(
            f"--preprocess expression needs at least {MIN_GENES} features, "
            f"but {dataset.name} has {len(complete.features)}"
        )
    later = RECIPES.get(name, later)
    if name == "expression" and _is_shallow(sample_rows(complete.X)):
        later = SHALLOW_EXPRESSION
    if batch:
        later = _with_batch_removal(later, batch)

    n, d = complete.X.shape
    pool = np.sort(np.random.default_rng(0).permutation(n)[: max(POOL_SAMPLES, POOL_CELLS // d)])
    # The steps up to `pca` see all the features, so they are fitted to the pool. The rest are fast.
    cut = next((index + 1 for index, step in enumerate(later) if step.name == "pca"), 0)
    wide_steps, rest = (later[:cut], later[cut:]) if cut else (later, [])
    reduced, fitted_wide = fit_steps(
        complete if len(pool) == n else complete.take(pool), wide_steps
    )
    if len(pool) < n:
        check_cells(n * len(reduced.features))
        blocks = transform_in_blocks(complete, fitted_wide, map_blocks=map_blocks)
        X = np.vstack([to_dense(block.X) for block in blocks])
        reduced = replace(complete, X=X, features=reduced.features, notes=reduced.notes)
    prepared, fitted_rest = fit_steps(reduced, rest)
    require_usable(prepared := prepared.as_float64().dense())
    fitted += fitted_wide + fitted_rest
    projected = reduced.X if cut else None
    cleaning_notes = complete.notes[len(dataset.notes) :]
    return Preprocessed(
        name, reason, first, later, fitted, complete, prepared, projected, cleaning_notes, pool
    )


def _with_batch_removal(steps: list[Step], column: str) -> list[Step]:
    """Return the steps with `remove_batch` after `expression` or, without that step, first."""
    names, removal = [step.name for step in steps], Step("remove_batch", {"column": column})
    if removal.name in names:
        return steps
    if "expression" not in names:
        return [removal, *steps]
    at = names.index("expression")
    normalisation = Step("expression", steps[at].parameters | {"batch": column})
    return [*steps[:at], normalisation, removal, *steps[at + 1 :]]


def transform(data: Dataset, fitted: Sequence[Fitted]) -> Dataset:
    """Return the data after the fitted steps."""
    return reduce(lambda each, step: step(each), fitted, data.as_float64())


def transform_in_blocks(
    data: Dataset, fitted: Sequence[Fitted], densifies: bool = False, map_blocks: Map = map
) -> Iterator[Dataset]:
    """Return the transformed samples in blocks, so that no step copies the whole matrix.

    The blocks are smaller if a step `densifies` all the features of a sparse matrix."""
    blocks = [np.arange(rows.start, rows.stop) for rows in row_blocks(data.X, densifies)]
    return map_blocks(lambda rows: transform(data.take(rows), fitted), blocks)


def choose_recipe(data: Dataset, categorical: bool = False) -> tuple[RecipeName, str]:
    """Return the recipe for complete data, and the reason for it."""
    X = sample_rows(data.X)
    if not categorical and _is_expression(X, len(data.samples)):
        return "expression", "Since this looks like expression data"
    # Clusters that lie far apart widen a feature's range, but hardly its quantile spacing.
    quantiles = np.quantile(X, np.linspace(0, 1, 21), axis=0)
    ranges, spacings = quantiles[-1] - quantiles[0], np.median(np.diff(quantiles, axis=0), axis=0)
    if magnitude_problem(X):
        return "standardize", "Since the values are too large or too small to square"
    if _one_dominates(ranges, DOMINANT_RANGE_RATIO) or _one_dominates(
        spacings, DOMINANT_SPACING_RATIO
    ):
        return "standardize", "Since the features seem to be in different units"
    return "none", "Since the features have comparable scales"


def _is_shallow(X: np.ndarray) -> bool:
    is_few_counts = X.mean() < SHALLOW_MEAN_COUNT and Scale.of(X).kind == "counts"
    return bool(is_few_counts or (X == 0).mean() > SHALLOW_ZERO_FRACTION)


def _one_dominates(widths: np.ndarray, factor: float) -> bool:
    widths = np.sort(widths[widths > 0])
    return bool(len(widths) and widths[-1] / factor > widths[(len(widths) - 1) // 2])


def _is_expression(X: np.ndarray, n: int) -> bool:
    """Return whether X, a subset of the n samples, looks like gene expression data."""
    d = X.shape[1]
    if d < MIN_GENES:
        return False
    scale, levels = Scale.of(X), X.mean(axis=0)
    is_wide = d >= min(n, WIDE_DATA_GENES)
    if scale.is_linear:
        is_panel = np.log10(levels[levels > 0]).std() < MAX_PANEL_SPREAD or scale.kind == "counts"
        return bool(is_wide or is_panel)
    if not (X % 1).any():  # scores, pixels, genotypes, or yes and no
        return False
    if scale.kind != "standardised" and abs(X).max() > MAX_LOG_VALUE:
        return False
    noise = X.var(axis=0).mean()
    if X.mean(axis=1).var() > noise / 2 and X.mean(axis=1).var() > levels.var():
        return False  # the samples differ mainly in their level, which standardising would remove
    return bool(is_wide or scale.kind == "log with zeros" or levels.var() > noise)
