"""The Dataset type: a matrix of samples by features, with its labels and metadata."""

import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from kmbench.errors import InputError, counted, listing, option
from kmbench.memory import format_size, require_available
from kmbench.numerics import matrices
from kmbench.numerics.matrices import Matrix, is_sparse, stored_values, with_values

_MAX_LISTED_EQUAL_CLASSES = 4  # more classes of equal size are counted and not named
_COPY_REMEDY = (
    "use fewer samples, or run only kmeans and kmeans++ without preprocessing, which need no copy"
)


class RowNumbers(Sequence[str]):
    """The names "1", "2", "3", ... of unnamed samples. Each string is created on access."""

    def __init__(self, count: int) -> None:
        self._numbers = range(1, count + 1)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        found = self._numbers[index]
        return list(map(str, found)) if isinstance(found, range) else str(found)

    def __iter__(self) -> Iterator[str]:
        return map(str, self._numbers)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | RowNumbers) or len(self) != len(other):
            return False
        return isinstance(other, RowNumbers) or all(map(operator.eq, self, other))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(list(self), dtype or object)

    def __repr__(self) -> str:
        return f"RowNumbers({len(self)})"


@dataclass(frozen=True, eq=False)
class Dataset:
    """An immutable data set. `X` has the shape (n_samples, n_features), and `y` (n_samples,)."""

    name: str
    # In C order or CSR; NaN where a value is missing. It is float64 or float32.
    X: Matrix = field(repr=False)
    y: np.ndarray | None = field(repr=False)  # the class labels, as strings; "" if unlabelled
    samples: Sequence[str] = field(repr=False)
    features: list[str] = field(repr=False)
    study: str = ""  # shared by the variants of one study; defaults to `name`
    builtin: bool = False
    # Sample metadata as strings, with one row for each sample.
    annotations: pd.DataFrame | None = field(default=None, repr=False)
    # The categories of each categorical feature, by column. X holds indices into these lists.
    categories: Mapping[int, list[str]] = field(default_factory=dict, repr=False)
    notes: tuple[str, ...] = ()  # a record of the reading and preprocessing steps
    # Feature metadata, such as gene symbols, indexed by the names of the features in the file.
    feature_annotations: pd.DataFrame | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        X = self.X if is_sparse(self.X) else np.asarray(self.X)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        if is_sparse(X):
            from scipy.sparse import csr_array

            is_ready = type(X) is csr_array and X.dtype == dtype
            X = matrices.canonical_csr(X if is_ready else csr_array(X, dtype=dtype))
        else:
            X = np.ascontiguousarray(X, dtype)
        object.__setattr__(self, "X", X)
        object.__setattr__(self, "study", self.study or self.name)

    def as_float64(self) -> "Dataset":
        """Return the data set with a float64 matrix, which all arithmetic in NumPy must use.

        A float32 matrix is kept until then, because the kernels can read it directly and large
        data is preprocessed in blocks."""
        if self.X.dtype == np.float64:
            return self
        require_available(8 * self.X.size, f"{self.name}: a float64 copy of the data", _COPY_REMEDY)
        return replace(self, X=with_values(self.X, stored_values(self.X).astype(np.float64)))

    def dense(self, remedy: str = "") -> "Dataset":
        """Return the data set with a dense matrix, or raise InputError if that is too large."""
        if not is_sparse(self.X):
            return self
        n, d = self.X.shape
        smaller = option("preprocess", [{"pca": min(50, d - 1)}])
        remedy = (
            remedy
            or f"reduce the number of features first, for example with {smaller} or top_variance"
        )
        if n * d > matrices.MAX_CELLS:
            raise InputError(
                f"{self.name}: {n:,} samples by {d:,} features are too many for a dense matrix "
                f"(the limit is {matrices.MAX_CELLS:,} cells); {remedy}"
            )
        try:
            return replace(self, X=self.X.toarray())
        except MemoryError:
            raise InputError(
                f"{self.name}: {n:,} samples by {d:,} features need {format_size(8 * n * d)} "
                f"as a dense matrix, which is more memory than is available; {remedy}"
            ) from None

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return the data set restricted to the samples with these indices."""
        return replace(
            self,
            X=self.X[rows],
            y=None if self.y is None else self.y[rows],
            samples=[self.samples[row] for row in rows],
            annotations=None if self.annotations is None else self.annotations.iloc[rows],
        )

    def take_features(self, columns: np.ndarray) -> "Dataset":
        """Return the data set restricted to the features with these indices."""
        positions = enumerate(columns.tolist())
        return replace(
            self,
            X=self.X[:, columns],
            features=[self.features[j] for j in columns],
            categories={new: self.categories[j] for new, j in positions if j in self.categories},
        )

    def with_matrix(self, note: str, X: Matrix, **fields: Any) -> "Dataset":
        """Return a copy with a new matrix, and with a note that describes the change."""
        return replace(self, X=X, notes=(*self.notes, note), **fields)

    def describe(self) -> str:
        """Return a one-line summary of the shape, the classes and the notes."""
        n, d = self.X.shape
        classes = "no class labels"
        if self.y is not None:
            sizes = Counter(self.y.tolist())
            unlabelled = sizes.pop("", 0)
            shown = listing(f"{name}: {size}" for name, size in sizes.most_common())
            if len(sizes) > _MAX_LISTED_EQUAL_CLASSES and len(set(sizes.values())) == 1:
                shown = f"{counted(max(sizes.values()), 'sample')} each"
            classes = f"{counted(len(sizes), 'class', 'classes')} ({shown})"
            classes += f", {counted(unlabelled, 'unlabelled sample')}" if unlabelled else ""
        shape = f"{counted(n, 'sample')}, {counted(d, 'feature')}"
        return "; ".join([f"{self.name}: {shape}, {classes}", *self.notes])

    def require_numeric(self) -> None:
        """Raise InputError if any feature is categorical."""
        if self.categories:
            names = listing(repr(self.features[j]) for j in self.categories)
            alternative = "" if self.builtin else f", or remove them with {option('drop')}"
            raise InputError(
                f"{self.name}: these features are categorical: {names}; encode them with "
                f"{option('preprocess', ['onehot'])}{alternative}"
            )

    def require_complete(self) -> None:
        """Raise InputError unless every value is a finite number."""
        self.require_numeric()
        values = stored_values(self.X)
        if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
            median, zero = (option("preprocess", [step]) for step in ("impute", {"impute": "zero"}))
            self.reject_values(np.isnan(values), "missing", f"impute them with {median} or {zero}")
            finite = f"replace them with {option('preprocess', ['finite'])}"
            self.reject_values(np.isinf(values), "infinite", finite)

    def reject_values(self, invalid: np.ndarray, problem: str, remedy: str) -> None:
        """Raise InputError if the mask `invalid` marks any of the stored values.

        The message names the first such value, using the adjective `problem`, and ends with
        `remedy`.
        """
        if not invalid.any():
            return
        if is_sparse(self.X):
            rows, columns = (positions[invalid] for positions in self.X.tocoo().coords)
        else:
            rows, columns = np.nonzero(invalid)
        affected = listing(repr(self.features[j]) for j in np.unique(columns))
        raise InputError(
            f"{self.name}: the data has {counted(len(rows), f'{problem} value')}, starting at "
            f"sample {self.samples[rows[0]]!r} (number {rows[0] + 1}), feature "
            f"{self.features[columns[0]]!r}"
            + (f" (affected features: {affected})" if np.ptp(columns) else "")
            + f"; {remedy}"
        )


def encode_categories(cells: Iterable[str | None]) -> tuple[np.ndarray, list[str]]:
    """Return a categorical column's codes (NaN if missing) and its sorted categories."""
    codes, categories = pd.factorize(np.array(list(cells), object), sort=True)
    return np.where(codes < 0, np.nan, codes), list(categories)


def class_codes(labels: Sequence[str] | np.ndarray) -> np.ndarray:
    """Return each sample's index among the sorted classes, or -1 for an unlabelled sample."""
    codes, names = pd.factorize(np.asarray(labels, object), sort=True)
    return codes - ("" in names[:1])


def default_names(count: int, prefix: str = "") -> list[str]:
    """Return the names 1, 2, 3, ..., with a prefix, for unnamed features or classes."""
    return [f"{prefix}{number}" for number in range(1, count + 1)]
