"""What the run of `cluster` says of each k: its fit, and how stable it is over the draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from kmbench.core.method import Method
from kmbench.core.result import Row
from kmbench.methods.registry import find
from kmbench.methods.xmeans import Criterion, information
from kmbench.stats.scores import Contingency, adjusted_rand, crosstab

_PRODUCTS_AT_ONCE = 2**20


@cache
def quick_search() -> Method:
    """Return the method for draws and null clouds. Plain restarts would miss clusters when k is
    large, and the misses would pass for instability."""
    return find("swap-kmeans").configure({"effort": 0})


@dataclass(frozen=True)
class Sweep:
    curves: pd.DataFrame  # by k: sse, silhouette, bic, stability, score
    labels: dict[int, np.ndarray]  # by k: the best partition, its largest cluster first
    points: np.ndarray  # the prepared samples, on their leading components if they have many
    draws: np.ndarray  # draws x the positions of their samples
    drawn_labels: dict[int, np.ndarray]  # by k: each draw's partition of those samples

    def votes(self, k: int) -> np.ndarray:
        """Return draws x samples: each draw's partition, which the samples that it lacks join by
        the nearest centre."""
        if k not in self.drawn_labels:
            return self.labels[k][None]
        votes = _nearest(self.points, _centres(self.points, self.draws, self.drawn_labels[k]))
        np.put_along_axis(votes, self.draws, self.drawn_labels[k], axis=1)
        return votes


def sweep_of(rows: Sequence[Row], points: np.ndarray, draws: np.ndarray) -> Sweep:
    """Gather the rows of each k. `draws` holds the positions of each draw's samples.

    Stability is the mean ARI between the partition and each draw's own."""
    searches = {row.k: row for row in rows if len(row.trials)}
    labels = {k: largest_first(row.best_fit.labels) for k, row in searches.items() if row.best_fit}
    drawn = {row.k: _drawn_labels(row, draws) for row in rows if len(row.resamples)}
    curves = pd.DataFrame(map(_fit_of, searches.values()), pd.Index(searches, name="k"))
    stability = {
        k: adjusted_rand(Contingency(each, labels[k][draws] + 1)).mean()
        for k, each in drawn.items()
    }
    curves["stability"] = pd.Series(stability, dtype=float)
    curves["score"] = curves["silhouette"] * curves["stability"].clip(0)
    return Sweep(curves, labels, points, draws, drawn)


def largest_first(labels: np.ndarray) -> np.ndarray:
    """Return the labels, renumbered by falling size of cluster. Outliers stay -1."""
    found, first, sizes = np.unique(labels[labels >= 0], return_index=True, return_counts=True)
    numbers = np.full(labels.max() + 2, -1, np.int32)
    numbers[found] = np.lexsort((first, -sizes)).argsort()
    return numbers[labels]


def _fit_of(row: Row) -> dict[str, float]:
    sse, bic = row.best("sse"), np.nan
    if row.best_fit and sse > 0:
        criterion = Criterion(row.data.n_features, False, 0.0)
        sizes = np.bincount(largest_first(row.best_fit.labels) + 1)[1:]
        bic = information(sizes, sse, criterion)
    return {"sse": sse, "silhouette": row.silhouette, "bic": bic if np.isfinite(bic) else np.nan}


def _drawn_labels(row: Row, draws: np.ndarray) -> np.ndarray:
    """A draw with fewer than k distinct samples has failed, and counts as one cluster."""
    partitions = np.zeros(draws.shape, np.int32)
    for draw, fit in row.resamples.fits.items():
        partitions[draw] = fit.labels
    return partitions


def _centres(points: np.ndarray, draws: np.ndarray, partitions: np.ndarray) -> np.ndarray:
    """Return draws x clusters x components. The centres that a draw lacks are NaN."""
    k = max(partitions.max(), 0) + 1
    clusters = (partitions.clip(0) + k * np.arange(len(draws))[:, None]).ravel()
    weights = (partitions >= 0).ravel().astype(float)
    members = csr_array((weights, (clusters, draws.ravel())), (len(draws) * k, len(points)))
    with np.errstate(invalid="ignore"):
        return (members @ points / members.sum(axis=1)[:, None]).reshape(len(draws), k, -1)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Return, for each of many sets of centres, the nearest to each point."""
    sets, k, _ = centres.shape
    half_norms = np.nan_to_num(np.square(centres).sum(axis=2) / 2, nan=np.inf)[:, None]
    turned = np.nan_to_num(centres).transpose(0, 2, 1)
    nearest = np.empty((sets, len(points)), np.int32)
    step = _PRODUCTS_AT_ONCE // (len(points) * k) + 1
    for start in range(0, sets, step):
        block = slice(start, start + step)
        nearest[block] = (points @ turned[block] - half_norms[block]).argmax(axis=2)
    return nearest


def confidence(labels: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return, for each sample, the share of the votes that leave it in its cluster, once each
    vote's clusters have been paired one to one with those of `labels`."""
    from scipy.optimize import linear_sum_assignment

    groups, kept = labels + 1, np.zeros(len(labels))  # the outliers are a group too
    for vote in votes + 1:
        table = crosstab(vote, groups)
        theirs, ours = linear_sum_assignment(table, maximize=True)
        partner = np.full(len(table), -1)
        partner[theirs] = ours
        kept += partner[vote] == groups
    return kept / len(votes)
