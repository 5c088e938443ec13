"""Fitted preprocessing steps, which can be stored and applied to new samples."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset, default_names
from kmbench.data.expression import Scale, or_one, relative_abundances, sample_moments
from kmbench.errors import InputError, counted, listing, option, unknown
from kmbench.io.infer.sanity_checks import spelling_variants
from kmbench.io.infer.vocabulary import missing_labels
from kmbench.io.lookup import find_name
from kmbench.numerics.matrices import (
    Matrix,
    broadcast_to_values,
    check_cells,
    is_sparse,
    row_blocks,
    stored_values,
    to_dense,
    with_values,
)

MIN_BATCH_SIZE = 2  # centring would replace a batch's only sample with the overall mean
MAX_NUMERIC_CATEGORIES = 12  # a numeric column with more distinct values is continuous


@dataclass(frozen=True, eq=False)
class FittedStep:
    """A fitted step. It transforms each sample independently, even if some features are absent.

    Its fields are plain values and arrays, so that it can be stored."""

    features: list[str]  # that it was fitted to; the arrays have an entry for each

    def __call__(self, data: Dataset) -> Dataset:
        return self.apply(data, positions(data.features, self.features))

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        """Return the data after the step. `indices` locates its features in `features`."""
        raise NotImplementedError


def positions(names: list[str], among: list[str]) -> np.ndarray:
    """Return the index of each name in `among`. A name may repeat only if the lists are equal."""
    if names == among:
        return np.arange(len(names))
    first = dict(zip(reversed(among), reversed(range(len(among))), strict=True))
    return np.array([first[name] for name in names], int)


@dataclass(frozen=True, eq=False)
class FeatureSelector(FittedStep):
    kept: np.ndarray  # a mask
    step: str

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        kept = np.flatnonzero(self.kept[indices])
        note = f"{self.step} kept {len(kept):,} of {counted(len(indices), 'feature')}"
        return data.with_matrix(note, data.X[:, kept], features=[data.features[j] for j in kept])


@dataclass(frozen=True, eq=False)
class FeatureScaler(FittedStep):
    """Scales each feature to [0, 1], where squares cannot overflow, and then standardises it."""

    lows: np.ndarray
    spans: np.ndarray
    means: np.ndarray
    deviations: np.ndarray
    note: str

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        X = (data.dense().X - self.lows[indices]) / self.spans[indices]
        return data.with_matrix(self.note, (X - self.means[indices]) / self.deviations[indices])


@dataclass(frozen=True, eq=False)
class InfinityClipper(FittedStep):
    lows: np.ndarray  # NaN for a feature with no finite value, which thus becomes missing
    highs: np.ndarray

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        if not (count := np.isinf(stored_values(data.X)).sum()):
            return data
        X = data.dense().X
        X = np.where(np.isinf(X), X.clip(self.lows[indices], self.highs[indices]), X)
        replaced = counted(count, "infinite value")
        note = f"replaced {replaced} with the feature's lowest or highest finite value"
        return data.with_matrix(note, X)


@dataclass(frozen=True, eq=False)
class Imputer(FittedStep):
    fill_values: np.ndarray  # NaN for a feature with no observed value, which is left out
    strategy: str

    @property
    def kept(self) -> np.ndarray:
        return ~np.isnan(self.fill_values)

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        fill_values = self.fill_values[indices]
        if (empty := np.isnan(fill_values)).any():
            names = listing(data.features[j] for j in np.flatnonzero(empty))
            note = f"removed {counted(empty.sum(), 'feature')} with no observed value: {names}"
            data, fill_values = data.take_features(np.flatnonzero(~empty)), fill_values[~empty]
            data = data.with_matrix(note, data.X)
        values = stored_values(data.X)
        missing = np.isnan(values)
        if data.categories:
            missing[:, list(data.categories)] = False  # onehot turns these into zeros
        if not missing.any():
            return data
        filled = np.where(
            missing, fill_values[data.X.indices] if is_sparse(data.X) else fill_values, values
        )
        note = f"imputed {counted(missing.sum(), 'missing value')} ({self.strategy})"
        return data.with_matrix(note, with_values(data.X, filled))


@dataclass(frozen=True, eq=False)
class BatchCentring(FittedStep):
    """Moves each batch to the overall mean. A sample outside these batches is unchanged."""

    column: str  # of the sample sheet
    batches: list[str]
    offsets: np.ndarray  # batches x features

    @classmethod
    def fit(cls, data: Dataset, column: str) -> "BatchCentring":
        values = grouping_column(data, column)
        sizes = values.value_counts(sort=False)
        batches = list(sizes.index[sizes >= MIN_BATCH_SIZE])
        means = group_means(data.X, pd.Index(batches).get_indexer(values), len(batches))
        overall = sizes[batches].to_numpy() @ means / max(sizes[batches].sum(), 1)
        return cls(data.features, str(values.name), batches, means - overall)

    def codes(self, data: Dataset) -> np.ndarray:
        """Return each sample's index in `batches`, or -1."""
        return pd.Index(self.batches).get_indexer(sheet_column(data, self.column))

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        codes = self.codes(data)
        offsets = np.pad(self.offsets[:, indices], [(0, 1), (0, 0)])  # the last row is for -1
        batches = counted(len(self.batches), "batch", "batches")
        note = f"centred each feature within {batches} ({self.column})"
        if uncorrected := int((codes < 0).sum()):
            samples = counted(uncorrected, "sample")
            note += f", except in {samples} whose batch is missing or has only one sample"
        return data.with_matrix(note, data.dense().X - offsets[codes])


def sheet_column(data: Dataset, name: str) -> pd.Series:
    """Return a column of the sample sheet as text, with NA for the missing values."""
    names = [] if data.annotations is None else list(map(str, data.annotations))
    if data.annotations is None or (position := find_name(name, names)) is None:
        problem = unknown("sample sheet column", name, names)
        if name in data.features:
            problem = f"{name!r} was read as a feature, not as a column of the sample sheet"
        if not names or name in data.features:
            problem += f"; give a sample sheet with {option('labels')}"
        raise InputError(f"{data.name}: {problem}")
    return as_text(data.annotations.iloc[:, position]).rename(names[position])


def grouping_column(data: Dataset, name: str) -> pd.Series:
    """Return a column of the sample sheet that defines groups, such as batches or subjects.

    Raises InputError if it holds measurements, or two spellings of one group."""
    column = sheet_column(data, name)
    groups = column.dropna().unique().tolist()
    numbers = pd.to_numeric(np.array(groups, object), errors="coerce")
    if len(groups) > MAX_NUMERIC_CATEGORIES and np.isfinite(numbers).all() and (numbers % 1).any():
        raise InputError(
            f"{data.name}: the column {column.name!r} holds continuous values, such as "
            f"{listing(groups, 3)}, which do not define groups; name a categorical column"
        )
    if variants := spelling_variants(groups):
        raise InputError(
            f"{data.name}: the values {listing(variants)} in the column {column.name!r} look like "
            "spellings of the same group; use one spelling for each group"
        )
    return column


def as_text(column: pd.Series) -> pd.Series:
    """Return a column as strings, indexed from 0, with NA for the missing values."""
    text = pd.Series(column.to_numpy(object)).astype("string")
    return text.mask(text.isin(missing_labels(text.dropna())))


def group_means(X: Matrix, codes: np.ndarray, n_groups: int) -> np.ndarray:
    """Return the mean of each group's rows (groups x features). The code -1 is in no group."""
    members = codes == np.arange(n_groups)[:, None]
    return members / or_one(members.sum(axis=1, keepdims=True)) @ X


@dataclass(frozen=True, eq=False)
class FittedPCA(FittedStep):
    means: np.ndarray
    axes: np.ndarray  # features x components
    explained: np.ndarray  # the fraction of the variance that each component explains

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        axes, means = self.axes[indices], self.means[indices]
        if len(indices) < len(self.features):  # rescale the axes to make up for the absent features
            axes = axes / or_one(np.square(axes).sum(axis=0))
        X = data.X @ axes - means @ axes if is_sparse(data.X) else (data.X - means) @ axes
        count = axes.shape[1]
        return data.with_matrix(
            counted(count, "principal component"), X, features=default_names(count, "PC")
        )


@dataclass(frozen=True, eq=False)
class ExpressionNormaliser(FittedStep):
    """Takes logarithms, standardises each sample over all its genes, and keeps some of them."""

    kind: str
    level: float
    offset: float
    kept: np.ndarray  # a mask
    # These correct the library size and the z-scores of samples in which some genes are absent.
    relative_abundances: np.ndarray  # each gene's mean, as a multiple of the mean of all
    means: np.ndarray  # of each gene's z-scores
    variances: np.ndarray

    @classmethod
    def fit(
        cls, data: Dataset, genes: int | None, batch: str | None = None
    ) -> "ExpressionNormaliser":
        """Keep the genes of highest variance or, given a `batch` column, within-batch variance."""
        scale = Scale.of(data.X)
        n, d = data.X.shape
        codes = np.zeros(n, int)
        if batch:
            codes = pd.factorize(sheet_column(data, batch), use_na_sentinel=False)[0]
        sizes = np.bincount(codes)[:, None]
        sums, squares = np.zeros((len(sizes), d)), np.zeros(d)  # of the z-scores; sums by batch
        for rows in row_blocks(data.X):
            scaled, shifts = _z_score_terms(scale.logs(data.X[rows]))
            batches, positions_in_batches = np.unique(codes[rows], return_inverse=True)
            members = (positions_in_batches == np.arange(len(batches))[:, None]).astype(float)
            sums[batches] += members @ scaled - (members @ shifts)[:, None]
            squares += np.ones(len(shifts)) @ with_values(scaled, np.square(stored_values(scaled)))
            squares += shifts @ shifts - 2 * (shifts @ scaled)
        gene_means = sums.sum(axis=0) / n
        variances = (squares / n - np.square(gene_means)).clip(0)
        between = (sizes * np.square(sums / sizes - gene_means)).sum(axis=0) / n
        return cls(
            data.features,
            **vars(scale),
            kept=top_mask(variances - between, genes),
            relative_abundances=relative_abundances(data.X),
            means=gene_means,
            variances=variances,
        )

    @property
    def scale(self) -> Scale:
        return Scale(self.kind, self.level, self.offset)  # type: ignore[arg-type]

    def scale_for(self, indices: np.ndarray) -> Scale:
        """Return the scale for samples that have only these genes."""
        if len(indices) == len(self.features):
            return self.scale
        return replace(self.scale, level=self.level * self.relative_abundances[indices].mean())

    def apply(self, data: Dataset, indices: np.ndarray) -> Dataset:
        centre, spread = 0.0, 1.0
        if len(indices) < len(self.features):
            centre = self.means[indices].mean()
            spread = np.sqrt(self.means[indices].var() + self.variances[indices].mean())
        scale, kept = self.scale_for(indices), np.flatnonzero(self.kept[indices])
        check_cells(len(data.samples) * len(kept))
        X = np.empty((len(data.samples), len(kept)))
        for rows in row_blocks(data.X):
            logs = scale.logs(data.X[rows])
            means, deviations = sample_moments(logs)
            X[rows] = to_dense(logs[:, kept]) - means[:, None]
            X[rows] *= spread / deviations[:, None]
        X += centre
        note = f"{self.scale.describe()}, standardised each sample"
        if len(kept) < len(indices):
            note += f", kept the {len(kept):,} most variable of {len(indices):,} genes"
        return data.with_matrix(note, X, features=[data.features[j] for j in kept])


def _z_score_terms(logs: Matrix) -> tuple[Matrix, np.ndarray]:
    """Return a matrix, and a value for each row whose subtraction gives that row's z-scores.

    The z-scores themselves would make a sparse matrix dense."""
    means, deviations = sample_moments(logs)
    if not is_sparse(logs):
        return (logs - means[:, None]) / deviations[:, None], np.zeros(len(means))
    return with_values(logs, logs.data / broadcast_to_values(logs, deviations)), means / deviations


def top_mask(values: np.ndarray, count: int | None) -> np.ndarray:
    """Return a mask of the highest values. The earlier wins a tie."""
    mask = np.zeros(len(values), bool)
    mask[np.argsort(-values, kind="stable")[:count]] = True
    return mask
