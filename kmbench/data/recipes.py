"""The preprocessing that suits a table. `cluster`, `auto` and `inspect` all go by it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import takewhile
from typing import Literal, TypeVar

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.data.expression import LARGEST_LOG, Scale, some_samples
from kmbench.data.fitted import FittedPCA, FittedStep
from kmbench.data.magnitude import require_usable, scale_fault
from kmbench.data.steps import Fitted, Step, cleaning_steps, fit_steps
from kmbench.errors import InputError
from kmbench.numerics.matrices import check_cells, stored_values, to_dense
from kmbench.numerics.pca import pca

Name = Literal["expression", "standardize", "none"]
Kind = TypeVar("Kind", bound=FittedStep)

GENES = 1000
COMPONENTS = 30
RECIPES: dict[str, list[Step]] = {
    "expression": [
        Step("expression", {"genes": GENES}),
        Step("pca", {"n": COMPONENTS}),
        Step("unit_length", {}),  # so that distances go by angle, not by the strength of a pattern
    ],
    "standardize": [Step("standardize", {})],
    "none": [],
}
# In shallow counts each gene tells less, and a cell's depth sets how strongly it shows the profile
# that all cells share.
EXPRESSION_IF_SHALLOW = [
    Step("expression", {"genes": 2 * GENES}),
    Step("pca", {"n": COMPONENTS, "without_mean": True}),
    Step("unit_length", {}),
]
SHALLOW_COUNTS = 1  # counts are shallow below this mean, and any values above this share of zeros
SHALLOW_ZEROS = 0.9

FEWEST_GENES = 40  # with fewer, a sample's own mean and spread are too noisy to divide out
PLENTY_OF_GENES = 1000  # with fewer, and fewer than samples, a table must look like a gene panel
PANEL_DECADES = 1  # the deviation of its genes' log10 levels is less; that of mixed units is more
# A feature drowns the others if its range is so many times that of the median feature,
WIDER_RANGE = 100
# or if its typical step between quantiles is.
WIDER_STEPS = 10
# The steps learn from a random pool of so many samples, or of so many cells if that is more.
POOL_SAMPLES = 3000
POOL_CELLS = 20_000_000
BLOCK_CELLS = 4_000_000  # stored values that go through the steps at a time

_MENDING = {"clip", "finite", "impute", "onehot"}
_KEEPING_FEATURES = _MENDING | {"cpm", "log2"}


@dataclass(frozen=True)
class Preprocessed:
    """A data set before and after its steps."""

    name: str  # of the recipe, or "steps" for the user's own
    reason: str
    first_steps: list[Step]  # they only mend or transform values
    later_steps: list[Step]
    fitted: list[Fitted]  # all the steps, with what they learnt
    complete: Dataset  # all the features, after the first steps
    prepared: Dataset  # after all the steps
    projected: np.ndarray | None  # the samples as the `pca` step left them, if there is one
    mended: tuple[str, ...]  # the notes of the first steps
    pool: np.ndarray  # the samples that the later steps learnt from

    @property
    def steps(self) -> list[Step]:
        return self.first_steps + self.later_steps

    @cached_property
    def components(self) -> tuple[np.ndarray, np.ndarray]:
        """The samples' scores on the leading components, and each one's share of the variance."""
        if (projection := self.fitted_step(FittedPCA)) and self.projected is not None:
            return self.projected, projection.explained
        found = pca(self.prepared.X, COMPONENTS)
        return found.scores, found.explained

    def fitted_step(self, kind: type[Kind]) -> Kind | None:
        """Return the first fitted step of a kind."""
        return next((each for each in self.fitted if isinstance(each, kind)), None)

    @property
    def done(self) -> str:
        """What was done to the complete data, as a phrase in the past tense."""
        notes = self.prepared.notes[len(self.complete.notes) :]
        if self.name == "expression":
            beside = " orthogonal to the mean profile," * (
                self.later_steps == EXPRESSION_IF_SHALLOW
            )
            return f"{notes[0]}, took {notes[1]}{beside} and scaled each sample's to unit length"
        if self.name == "standardize":
            return "standardised each feature"
        if self.name == "steps" and self.steps:
            names = ", ".join(step.name for step in self.steps)
            return f"applied {names}" + (f" ({'; '.join(notes)})" if notes else "")
        return "left the values as they are"

    @property
    def all_done(self) -> str:
        """The same, from the data as it was read."""
        return "; ".join([*self.mended, self.done])

    @property
    def statement(self) -> str:
        return f"{self.reason}, kmbench {self.done}."


def preprocess(dataset: Dataset, asked: str | Sequence[Step] = "auto") -> Preprocessed:
    """Preprocess by the recipe of this name, by the one that suits the data, or by these steps.

    Gaps and categories are mended first, unless the steps see to that themselves."""
    own = [] if isinstance(asked, str) else list(asked)
    first = list(takewhile(lambda step: step.name in _KEEPING_FEATURES, own))
    later = own[len(first) :]
    if not any(step.name in _MENDING for step in own):
        first = [*cleaning_steps(dataset), *first]
    complete, fitted = fit_steps(dataset, first)
    complete.require_complete()

    name, reason = asked if isinstance(asked, str) else "steps", "As asked"
    if name == "auto":
        name, reason = diagnose(complete, categorical=bool(dataset.categories))
    elif name == "expression" and len(complete.features) < FEWEST_GENES:
        raise InputError(
            f"--preprocess expression does not suit {dataset.name}: "
            f"it has fewer than {FEWEST_GENES} features"
        )
    later = RECIPES.get(name, later)
    if name == "expression" and _is_shallow(some_samples(complete.X)):
        later = EXPRESSION_IF_SHALLOW

    n, d = complete.X.shape
    pool = np.sort(np.random.default_rng(0).permutation(n)[: max(POOL_SAMPLES, POOL_CELLS // d)])
    # The steps up to `pca` take the features in bulk. Those after it are cheap.
    cut = next((place + 1 for place, step in enumerate(later) if step.name == "pca"), 0)
    bulk, rest = (later[:cut], later[cut:]) if cut else (later, [])
    reduced, fitted_bulk = fit_steps(complete if len(pool) == n else complete.take(pool), bulk)
    if len(pool) < n:
        check_cells(n * len(reduced.features))
        X = np.vstack([to_dense(block.X) for block in in_blocks(complete, fitted_bulk)])
        reduced = replace(complete, X=X, features=reduced.features, notes=reduced.notes)
    prepared, fitted_rest = fit_steps(reduced, rest)
    require_usable(prepared := prepared.dense())
    fitted += fitted_bulk + fitted_rest
    projected = reduced.X if cut else None
    mended = complete.notes[len(dataset.notes) :]
    return Preprocessed(
        name, reason, first, later, fitted, complete, prepared, projected, mended, pool
    )


def in_blocks(data: Dataset, fitted: Sequence[Fitted]) -> Iterator[Dataset]:
    """Yield the samples after the fitted steps, some at a time, so that no step copies them all."""
    data, n = replace(data, annotations=None), len(data.samples)
    for rows in np.array_split(np.arange(n), min(n, stored_values(data.X).size // BLOCK_CELLS + 1)):
        yield reduce(lambda block, step: step(block), fitted, data.take(rows))


def diagnose(data: Dataset, categorical: bool = False) -> tuple[Name, str]:
    """Return the recipe for complete data, and the reason for it."""
    X = some_samples(data.X)
    if not categorical and _is_expression(X, len(data.samples)):
        return "expression", "Since this looks like expression data"
    # Clusters that lie far apart widen a feature's range, but hardly the steps between quantiles.
    quantiles = np.quantile(X, np.linspace(0, 1, 21), axis=0)
    ranges, steps = quantiles[-1] - quantiles[0], np.median(np.diff(quantiles, axis=0), axis=0)
    if scale_fault(X):
        return "standardize", "Since the values are too large or too small to square"
    if _one_dominates(ranges, WIDER_RANGE) or _one_dominates(steps, WIDER_STEPS):
        return "standardize", "Since the features seem to be in different units"
    return "none", "Since this looks like an ordinary table"


def _is_shallow(X: np.ndarray) -> bool:
    is_few_counts = X.mean() < SHALLOW_COUNTS and Scale.of(X).kind == "counts"
    return bool(is_few_counts or (X == 0).mean() > SHALLOW_ZEROS)


def _one_dominates(widths: np.ndarray, factor: float) -> bool:
    widths = np.sort(widths[widths > 0])
    return bool(len(widths) and widths[-1] / factor > widths[(len(widths) - 1) // 2])


def _is_expression(X: np.ndarray, n: int) -> bool:
    """Return whether X, some of the n samples, holds many features on one scale of expression."""
    d = X.shape[1]
    if d < FEWEST_GENES:
        return False
    scale, levels = Scale.of(X), X.mean(axis=0)
    is_wide = d >= min(n, PLENTY_OF_GENES)
    if scale.is_amounts:
        is_panel = np.log10(levels[levels > 0]).std() < PANEL_DECADES or scale.kind == "counts"
        return bool(is_wide or is_panel)
    if not (X % 1).any():  # scores, pixels, genotypes, or yes and no
        return False
    if scale.kind != "standardised" and abs(X).max() > LARGEST_LOG:
        return False
    noise = X.var(axis=0).mean()
    if X.mean(axis=1).var() > noise / 2 and X.mean(axis=1).var() > levels.var():
        return False  # the samples differ mainly in their level, which standardising would remove
    return bool(is_wide or scale.kind == "log with zeros" or levels.var() > noise)
