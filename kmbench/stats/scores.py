"""Clustering scores, for many trials at once. The label -1 marks an outlier."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from kmbench.core.problem import Problem

SILHOUETTE_SAMPLES = 3000  # larger data is subsampled, since all pairwise distances are needed
CELLS_AT_ONCE = 2**21  # the number of contingency table cells that are in memory at a time
_MAX_SUBSET_STEPS = 256  # beyond this, SciPy's solver is faster than dynamic programming


class Contingency:
    """The contingency tables of clusters by classes, for several trials.

    `labels` is trials x samples. `classes` has each sample's class, from 0, and may have a row for
    each trial too. A sample of class -1 is unlabelled, and is not counted."""

    def __init__(self, labels: np.ndarray, classes: np.ndarray) -> None:
        trials = len(labels)
        groups = max(int(labels.max()), 0) + 2
        width = max(int(classes.max()), 0) + 2
        cells = (labels + (np.arange(trials) * groups + 1)[:, None]) * width + (classes + 1)
        counts = np.bincount(cells.ravel(), minlength=trials * groups * width)
        # Trials x groups x classes. The first group is the outliers, and the rest the clusters.
        self.counts = counts.reshape(trials, groups, width)[..., 1:]
        self.n = self.counts.sum(axis=(1, 2))  # each trial's number of labelled samples

    @property
    def clustered(self) -> np.ndarray:
        """Trials x clusters x classes: `counts` without the outliers."""
        return self.counts[:, 1:]

    @cached_property
    def correct(self) -> np.ndarray:
        """The number of correct samples under the best one-to-one matching with the classes."""
        return matched(self.clustered)

    @cached_property
    def sizes(self) -> tuple[np.ndarray, ...]:
        """For each trial, the sizes of the cells, the groups, the classes and the data set."""
        cells = self.counts.reshape(len(self.counts), -1)
        return cells, self.counts.sum(axis=2), self.counts.sum(axis=1), self.n[:, None]


def crosstab(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return one partition's contingency table, as clusters x classes."""
    return Contingency(labels[None], classes).clustered[0]


def cluster_sizes(labels: np.ndarray, k: int) -> np.ndarray:
    """Return the sizes (trials x k) of each trial's clusters."""
    cells = labels + (np.arange(len(labels)) * (k + 1) + 1)[:, None]
    return np.bincount(cells.ravel(), minlength=len(labels) * (k + 1)).reshape(-1, k + 1)[:, 1:]


def clusters_found(labels: np.ndarray) -> np.ndarray:
    """Return the number of non-empty clusters for each trial."""
    return np.count_nonzero(cluster_sizes(labels, int(labels.max()) + 1), axis=1)


def matched(tables: np.ndarray) -> np.ndarray:
    """Return, for each table, the largest total of a one-to-one matching of rows to columns."""
    if tables.shape[1] < tables.shape[2]:
        tables = tables.transpose(0, 2, 1)
    trials, rows, columns = tables.shape
    if rows * 2**columns > _MAX_SUBSET_STEPS:
        from scipy.optimize import linear_sum_assignment

        return np.array([each[linear_sum_assignment(each, maximize=True)].sum() for each in tables])
    # Small tables are solved all at once: best[s] is the best matching within the column set s.
    subsets = np.arange(2**columns)
    best = np.zeros((len(subsets), trials), np.int64)
    for row in range(rows):
        before = best.copy()
        for column in range(columns):
            bit = 1 << column
            containing = subsets[subsets & bit > 0]
            best[containing] = np.maximum(
                best[containing], before[containing - bit] + tables[:, row, column]
            )
    return best[-1]


def purity(table: Contingency) -> np.ndarray:
    """Return the accuracy of giving each cluster its most frequent class."""
    return table.clustered.max(axis=2).sum(axis=1) / table.n


def adjusted_rand(table: Contingency) -> np.ndarray:
    """Return the adjusted Rand index. The outliers count as one group."""
    # Floats, since products of pair counts overflow int64 from about 100,000 samples.
    both, clusters, classes, pairs = (
        (sizes * (sizes - 1) // 2).sum(axis=1).astype(float) for sizes in table.sizes
    )
    above_chance = both * pairs - clusters * classes
    maximum = (clusters * (pairs - classes) + classes * (pairs - clusters)) / 2
    return np.divide(above_chance, maximum, out=np.ones(len(maximum)), where=maximum > 0)


def ari_of_counts(counts: np.ndarray) -> float:
    """Return the adjusted Rand index of a contingency table."""
    rows, columns = (np.repeat(index.ravel(), counts.ravel()) for index in np.indices(counts.shape))
    return float(adjusted_rand(Contingency(rows[None], columns))[0])


def normalised_mutual_information(table: Contingency) -> np.ndarray:
    """Return the mutual information divided by the mean of the two entropies."""
    # cumsum adds in order, so empty rows from other trials' clusters cannot change the rounding.
    both, clusters, classes, total = (
        (sizes * np.log(np.maximum(sizes, 1))).cumsum(axis=1)[:, -1] for sizes in table.sizes
    )
    shared = (both - classes) + (total - clusters)
    entropy = ((total - clusters) + (total - classes)) / 2
    return np.divide(shared, entropy, out=np.ones(len(entropy)), where=entropy > 0).clip(0, 1)


def centroid_index(problem: "Problem", labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return, for each trial, how many clusters are misplaced (Fränti, Rezaei and Zhao 2014).

    Each cluster mean is mapped to the nearest class mean, and each class mean to the nearest
    cluster mean. The index is the larger of the two counts of means that nothing is mapped to."""
    from kmbench.engine.starts import means_of_each  # here, so that reports load no kernels

    X = problem.compact
    class_means = means_of_each(X, classes.astype(np.int32)[None], int(classes.max()) + 1)[0]
    origin = class_means.mean(axis=0)  # near the data, to avoid cancellation in the products below
    class_means -= origin
    k = max(int(labels.max()), 0) + 1
    step = max(1, CELLS_AT_ONCE // (k * max(class_means.shape)))
    indices = []
    for part in np.split(labels, range(step, len(labels), step)):
        centres = means_of_each(X, part, k) - origin
        squared = np.square(centres).sum(axis=2, keepdims=True) + np.square(class_means).sum(axis=1)
        squared -= 2 * centres @ class_means.T  # trials x clusters x classes
        used = cluster_sizes(part, k) > 0
        squared[~used] = np.inf
        nearest_class = squared.argmin(axis=2)[..., None] == np.arange(len(class_means))
        nearest_cluster = squared.argmin(axis=1)[..., None] == np.arange(k)
        orphan_classes = ~(nearest_class & used[..., None]).any(axis=1)
        orphan_clusters = used & ~nearest_cluster.any(axis=1)
        indices.append(np.maximum(orphan_classes.sum(axis=1), orphan_clusters.sum(axis=1)))
    return np.concatenate(indices)


class Silhouette:
    """Computes the mean silhouette width of partitions of one data set; NaN if undefined.

    scikit-learn has this too, but takes longer to import than a paper's config takes to run."""

    def __init__(self, coords: np.ndarray) -> None:
        self._rows: slice | np.ndarray = slice(None)
        if len(coords) > SILHOUETTE_SAMPLES:
            self._rows = np.random.default_rng(0).choice(len(coords), SILHOUETTE_SAMPLES, False)
        self._points = coords[self._rows].astype(np.float64)

    @cached_property
    def _distances(self) -> np.ndarray:
        return _distance_table(self._points)

    def __call__(self, labels: np.ndarray) -> float:
        labels = labels[self._rows]
        kept = labels >= 0
        _, own, sizes = np.unique(labels[kept], return_inverse=True, return_counts=True)
        if not 1 < len(sizes) < len(own):
            return np.nan
        # A distant outlier would cause cancellation in the distances between the other samples.
        table = self._distances if kept.all() else _distance_table(self._points[kept])
        return _mean_width(table, own, sizes)


def _distance_table(coords: np.ndarray) -> np.ndarray:
    points = coords - coords.mean(axis=0)
    squares = points @ points.T
    norms = squares.diagonal().copy()
    squares *= -2
    squares += norms
    squares += norms[:, None]
    return np.sqrt(squares.clip(0, out=squares), out=squares)


def _mean_width(distances: np.ndarray, own: np.ndarray, sizes: np.ndarray) -> float:
    totals = distances @ np.eye(len(sizes))[own]  # samples x clusters
    own_cluster = np.arange(len(own)), own
    within = totals[own_cluster] / np.maximum(sizes[own] - 1, 1)
    totals[own_cluster] = np.inf
    nearest = (totals / sizes).min(axis=1)
    widest = np.maximum(within, nearest)
    defined = (sizes[own] > 1) & (widest > 0)
    return float(((nearest - within)[defined] / widest[defined]).sum() / len(own))
