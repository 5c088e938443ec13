"""Quality control of the samples: empty samples, sequencing depth, missing values and outliers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kmbench.clustering.design import Design
from kmbench.clustering.settings import ClusterSettings
from kmbench.core.dataset import Dataset
from kmbench.data.fitted import BatchCentring, ExpressionNormaliser, group_means
from kmbench.data.recipes import Map, Preprocessed, preprocess
from kmbench.engine.distance_tables import distances_to
from kmbench.errors import InputError, counted, listing
from kmbench.numerics.matrices import is_sparse, stored_values, with_values

LIBRARY_SIZE = "library size"
GENES_DETECTED = "genes detected"
MISSING_VALUES = "missing values"
QUALITY_MEASURES = LIBRARY_SIZE, GENES_DETECTED, MISSING_VALUES
MIN_SAMPLES = 3  # that are not empty
MIN_ZERO_FRACTION = 0.05  # with more zeros than this, a zero means that a gene was not detected
LOW_DEPTH_RATIO = 0.1  # a sample is reported if its depth is below this fraction of the median
# A sample's outlier score is the distance to its second neighbour, so that a pair is found too.
NEIGHBOUR = 2
REFERENCE_SAMPLES = 500  # the neighbours are sought among this many samples
OUTLIER_IQRS = 3  # Tukey's outer fence, on the logarithms of the scores
MIN_OUTLIER_RATIO = 2  # an outlier also scores at least this many times the median
MIN_SIZE_FOR_OWN_MEDIAN = 10  # the samples of such a cluster are compared with its own median
MIN_RARE_GROUP_SIZE = 5  # so many outliers that resemble each other are a cluster
MAX_RARE_CANDIDATES = 1000  # the samples farthest from their centres, among which groups are sought
_BLOCK_ROWS = 2000


@dataclass(frozen=True)
class Cohort:
    """The samples to cluster: all those of a data set that are not empty."""

    all_samples: list[str]  # the names in the file, including those of empty samples
    nonempty: np.ndarray  # indices into `all_samples`
    raw: Dataset  # the non-empty samples, as they were read
    preprocessed: Preprocessed
    design: Design


def preprocess_cohort(dataset: Dataset, settings: ClusterSettings, map_blocks: Map) -> Cohort:
    """Leave out the empty samples, and preprocess the others.

    A sample is empty if all its values are missing or, in expression data, missing or zero."""

    def cohort_of(mask: np.ndarray) -> Cohort:
        if len(rows := np.flatnonzero(mask)) < MIN_SAMPLES:
            raise InputError(
                f"{dataset.name} has {counted(len(rows), 'non-empty sample')}, and clustering "
                f"needs at least {MIN_SAMPLES}"
            )
        raw = dataset if mask.all() else dataset.take(rows)
        design = Design.read(raw, settings.subject, settings.survival)
        design.require_several_subjects()
        preprocessed = preprocess(raw, settings.steps(), settings.batch, map_blocks)
        return Cohort(list(dataset.samples), rows, raw, preprocessed, design)

    missing, zeros = count_missing_and_zeros(dataset)
    has_values = missing < len(dataset.features)
    has_nonzeros = missing + zeros < len(dataset.features)
    if has_nonzeros.sum() >= MIN_SAMPLES:
        cohort = cohort_of(has_nonzeros)
        is_expression = cohort.preprocessed.fitted_step(ExpressionNormaliser) is not None
        if is_expression or np.array_equal(has_nonzeros, has_values):
            return cohort
    return cohort_of(has_values)


def count_missing_and_zeros(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each sample, how many of its values are missing, and how many are 0."""
    values, d = stored_values(data.X), len(data.features)
    missing = np.zeros(len(data.samples), int)
    if np.isnan(values).any():
        missing = with_values(data.X, np.isnan(values)).sum(axis=1)
    if is_sparse(data.X):
        return missing, d - np.diff((data.X if values.all() else data.X != 0).indptr)
    return missing, d - np.count_nonzero(values, axis=1)


def depths(preprocessed: Preprocessed) -> dict[str, pd.Series]:
    """Return each sample's library size or number of detected genes, if the data has either."""
    normaliser, data = preprocessed.fitted_step(ExpressionNormaliser), preprocessed.complete
    if normaliser and normaliser.kind == "counts":
        return {LIBRARY_SIZE: pd.Series(data.X.sum(axis=1, dtype=float))}
    if normaliser:
        zeros = count_missing_and_zeros(data)[1]
        if zeros.mean() > MIN_ZERO_FRACTION * len(data.features):
            return {GENES_DETECTED: pd.Series(len(data.features) - zeros, dtype=float)}
    return {}


def missing_counts(raw: Dataset) -> dict[str, pd.Series]:
    """Return each sample's number of missing values, if there are any."""
    missing = count_missing_and_zeros(raw)[0]
    return {MISSING_VALUES: pd.Series(missing, dtype=float)} if missing.any() else {}


def sample_warnings(
    cohort: Cohort,
    sample_depths: Mapping[str, pd.Series],
    labels: np.ndarray,
    rare_groups: Sequence[np.ndarray],
) -> list[str]:
    """Return a sentence for each kind of suspect sample: empty, of low depth, or outlying."""
    names = np.array(cohort.raw.samples, object)
    empty = np.delete(np.array(cohort.all_samples, object), cohort.nonempty)
    suspect = {"Samples with no counts or no values were left out, and have cluster -1": empty}
    for measure, values in sample_depths.items():
        is_low = values < LOW_DEPTH_RATIO * values.median()
        quantity = f"number of {measure}" if measure == GENES_DETECTED else measure
        suspect[f"Some samples have less than a tenth of the median {quantity}"] = names[is_low]
    if batches := cohort.preprocessed.fitted_step(BatchCentring):
        problem = f"Samples with a missing or unique {batches.column!r} were not batch-corrected"
        suspect[problem] = names[batches.codes(cohort.raw) < 0]
    outlying = outliers(cohort.preprocessed.components[0], labels)
    for number, group in enumerate(rare_groups, 1):
        outlying = outlying[~np.isin(outlying, group)]
        if np.isin(labels, labels[group]).sum() > len(group):
            which = (
                f"Group {number} of the outliers" if len(rare_groups) > 1 else "A group of outliers"
            )
            suspect[f"{which} consists of similar samples, and may be a rare type"] = names[group]
    suspect["Check the quality of the outliers, which lie far from all other samples"] = names[
        outlying
    ]
    return [
        f"{problem} ({counted(len(samples), 'sample')}): {listing(samples, 10)}."
        for problem, samples in suspect.items()
        if len(samples)
    ]


def outliers(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the indices of the samples that are far from their neighbours, the farthest first."""
    scores, limits = _outlier_scores(points, labels)
    found = np.flatnonzero(scores > limits)
    return found[np.argsort(-scores[found])]


def find_rare_groups(points: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """Return the groups of samples that would be outliers without each other, as indices.

    k-means overlooks such a group among many samples, because it adds little to the SSE."""
    scores, limits = _outlier_scores(points, labels)
    offsets = points - group_means(points, labels + 1, labels.max() + 2)[labels + 1]
    distances = pd.Series(np.linalg.norm(offsets, axis=1))
    ratios = (distances / distances.groupby(labels).transform("median")).fillna(0).to_numpy()
    candidates = np.flatnonzero((scores > limits) | (ratios > MIN_OUTLIER_RATIO))
    candidates = candidates[np.argsort(-ratios[candidates])[:MAX_RARE_CANDIDATES]]
    if len(candidates) < MIN_RARE_GROUP_SIZE or np.isinf(limits).any():
        return []
    from scipy.cluster.hierarchy import fcluster, linkage

    tree = linkage(points[candidates], "average")
    codes, groups = fcluster(tree, np.median(limits[candidates]), "distance"), []
    for code in np.flatnonzero(np.bincount(codes) >= MIN_RARE_GROUP_SIZE):
        group = np.sort(candidates[codes == code])
        others = np.delete(points, group, axis=0)
        gaps = np.sqrt(distances_to(points[group[:100]], others).min(axis=1))
        is_majority = np.bincount(labels[group] + 1, minlength=labels.max() + 2) > (
            np.bincount(labels + 1) / 2
        )
        if np.median(gaps) > np.median(limits[group]) and not is_majority.any():
            groups.append(group)
    return groups


def _outlier_scores(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each sample's outlier score, and the score above which it is an outlier."""
    n = len(points)
    no_outliers = np.zeros(n), np.full(n, np.inf)
    if n <= 2 * NEIGHBOUR + 1:
        return no_outliers
    reference = np.random.default_rng(0).permutation(n)[:REFERENCE_SAMPLES]
    scores = np.empty(n)
    for start in range(0, n, _BLOCK_ROWS):
        rows = np.arange(start, min(start + _BLOCK_ROWS, n))
        squared = distances_to(points[rows], points[reference])
        squared[rows[:, None] == reference] = np.inf
        scores[rows] = np.sqrt(np.partition(squared, NEIGHBOUR - 1)[:, NEIGHBOUR - 1])
    lower, median, upper = np.quantile(scores, [0.25, 0.5, 0.75])
    # If many samples are duplicates, their scores are rounding errors and all others look far.
    if lower <= 1e-6 * np.sqrt(np.square(points).sum(axis=1).mean()):
        return no_outliers
    # Without a median of its own, a wide cluster beside tight ones would consist of outliers.
    by_cluster = pd.Series(scores).groupby(labels)
    is_large = by_cluster.transform("size") >= MIN_SIZE_FOR_OWN_MEDIAN
    typical = np.maximum(by_cluster.transform("median").where(is_large, 0), median)
    ratio = max((upper / lower) ** OUTLIER_IQRS * upper / median, MIN_OUTLIER_RATIO)
    return scores, np.asarray(typical * ratio)
