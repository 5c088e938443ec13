"""A matrix of samples by features, with what is known about it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kmbench.errors import InputError, counted, listing, option
from kmbench.numerics import matrices
from kmbench.numerics.matrices import Matrix, is_sparse, stored_values


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    X: Matrix = field(repr=False)  # float64, in C order or CSR; NaN where a value is missing
    y: np.ndarray | None = field(repr=False)  # class names
    samples: list[str] = field(repr=False)
    features: list[str] = field(repr=False)
    study: str = ""  # shared by the variants of one study; by default the name
    builtin: bool = False
    annotations: pd.DataFrame | None = field(default=None, repr=False)  # text, a row per sample
    # Categorical features, by position. X holds each cell's place in its feature's list.
    categories: Mapping[int, list[str]] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()  # what reading and preprocessing did
    # Text such as gene symbols, a row for each feature of the file, indexed by its name.
    feature_annotations: pd.DataFrame | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if is_sparse(self.X):
            from scipy.sparse import csr_array

            is_ready = type(self.X) is csr_array and self.X.dtype == np.float64
            X = self.X if is_ready else csr_array(self.X, dtype=np.float64)
            X.sum_duplicates()  # so that each stored value is one cell
        else:
            X = np.ascontiguousarray(self.X, dtype=np.float64)
        object.__setattr__(self, "X", X)
        object.__setattr__(self, "study", self.study or self.name)

    def dense(self, remedy: str = "") -> "Dataset":
        """Return the data set with a dense matrix, or raise InputError if that is too large."""
        if not is_sparse(self.X):
            return self
        n, d = self.X.shape
        if n * d > matrices.MAX_CELLS:
            smaller = option("preprocess", [{"pca": min(50, d - 1)}])
            remedy = remedy or f"reduce it while it is sparse, as with {smaller} or top_variance"
            raise InputError(
                f"{self.name}: {n:,} samples by {d:,} features are too many for a dense matrix "
                f"(the limit is {matrices.MAX_CELLS:,} cells); {remedy}"
            )
        return replace(self, X=self.X.toarray())

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return the data set of these samples alone."""
        return replace(
            self,
            X=self.X[rows],
            y=None if self.y is None else self.y[rows],
            samples=[self.samples[row] for row in rows],
            annotations=None if self.annotations is None else self.annotations.iloc[rows],
        )

    def take_features(self, columns: np.ndarray) -> "Dataset":
        """Return the data set of these features alone."""
        places = enumerate(columns.tolist())
        return replace(
            self,
            X=self.X[:, columns],
            features=[self.features[j] for j in columns],
            categories={new: self.categories[j] for new, j in places if j in self.categories},
        )

    def changed(self, note: str, X: Matrix, **fields: Any) -> "Dataset":
        """Return the data set with another matrix, and a note of what was done."""
        return replace(self, X=X, notes=(*self.notes, note), **fields)

    def describe(self) -> str:
        """Return one line on what was read, left out and changed."""
        n, d = self.X.shape
        classes = "no labels"
        if self.y is not None:
            sizes = Counter(self.y.tolist()).most_common()
            shown = listing(f"{name}: {size}" for name, size in sizes)
            classes = f"{counted(len(sizes), 'class', 'classes')} ({shown})"
        shape = f"{counted(n, 'sample')}, {counted(d, 'feature')}"
        return "; ".join([f"{self.name}: {shape}, {classes}", *self.notes])

    def require_numeric(self) -> None:
        if self.categories:
            names = listing(repr(self.features[j]) for j in self.categories)
            raise InputError(
                f"{self.name}: categories, not numbers, in {names}; "
                f"encode them with {option('preprocess', ['onehot'])}, "
                f"or leave them out with {option('drop')}"
            )

    def require_complete(self) -> None:
        """Raise InputError, with the place and the remedy, unless every cell is a finite number."""
        self.require_numeric()
        values = stored_values(self.X)
        if not np.isfinite(values).all():
            median, zero = (option("preprocess", [step]) for step in ("impute", {"impute": "zero"}))
            self.refuse(np.isnan(values), "missing", f"fill them with {median} or {zero}")
            bound = f"bound them with {option('preprocess', ['finite'])}"
            self.refuse(np.isinf(values), "infinite", bound)

    def refuse(self, faulty: np.ndarray, fault: str, remedy: str) -> None:
        """Raise InputError if `faulty`, a mask of the stored values, marks any."""
        if not faulty.any():
            return
        if is_sparse(self.X):
            rows, columns = (positions[faulty] for positions in self.X.tocoo().coords)
        else:
            rows, columns = np.nonzero(faulty)
        others = listing(repr(self.features[j]) for j in np.unique(columns))
        raise InputError(
            f"{self.name}: {counted(len(rows), f'{fault} value')}, the first in sample "
            f"{self.samples[rows[0]]!r} (number {rows[0] + 1}), "
            f"feature {self.features[columns[0]]!r}"
            + (f" (the features with any: {others})" if np.ptp(columns) else "")
            + f"; {remedy}"
        )


def encode(cells: Iterable[str | None]) -> tuple[np.ndarray, list[str]]:
    """Return a categorical column as codes, NaN where it is missing, and the sorted categories."""
    codes, categories = pd.factorize(np.array(list(cells), object), sort=True)
    return np.where(codes < 0, np.nan, codes), list(categories)


def numbered(count: int, prefix: str = "") -> list[str]:
    """Return names for samples or features that have none."""
    return [f"{prefix}{number}" for number in range(1, count + 1)]
