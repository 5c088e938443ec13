"""The estimators of the variants of k-means. docs/algorithms.md describes the methods."""

from typing import Literal

from sklearn.utils import Tags

from kmbench.estimators.base import (
    CentroidClusterer,
    Predictor,
    SeededClusterer,
    estimator_for,
)


@estimator_for("global-kmeans")
class GlobalKMeans(CentroidClusterer):
    """Global k-means (Likas et al. 2003), which adds one centre at a time.

    Each new centre is tried at every candidate position, and the run with the lowest SSE is kept.

    Parameters
    ----------
    candidates : {"rows", "kdtree", "sampled"}, default="rows"
        The candidate positions: every distinct sample, the means of a tree's buckets, or samples
        drawn in proportion to their squared distance from the centres (global k-means++).
    fast : bool, default=False
        Whether to try only the candidate that lowers the SSE most before any centre moves.
    n_candidates : int or None, default=None
        The number of sampled candidates (25 by default) or buckets (max(2 n_clusters, 16) by
        default).
    sampling : {"batch", "sequential"}, default="batch"
        "sequential" updates the distances after each sampled candidate.
    assignment : {"bounds", "kdtree", "plain"}, default="bounds"
        How the nearest centres are found. All three give the same labels.

    Attributes
    ----------
    solutions_ : ndarray of shape (n_clusters, n_samples)
        The labels for each number of clusters from 1 to `n_clusters`.
    inertias_ : ndarray of shape (n_clusters,)
        The SSE of each of those solutions.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import GlobalKMeans
    >>> model = GlobalKMeans(3).fit(load_iris().data)
    >>> model.inertias_.round(2).tolist()
    [681.37, 152.35, 78.85]
    """

    candidates: Literal["rows", "kdtree", "sampled"] = "rows"
    fast: bool = False
    n_candidates: int | None = None
    sampling: Literal["batch", "sequential"] = "batch"
    assignment: Literal["bounds", "kdtree", "plain"] = "bounds"


@estimator_for("efficient-kmeans")
class EfficientKMeans(CentroidClusterer):
    """Efficient k-means (Zhang et al. 2003), which fits extra clusters and then merges them.

    `predict` finds the nearest centre before the merging, as the fit does. `transform` and `score`
    use the means of the merged clusters.

    Parameters
    ----------
    k_prime : int or None, default=None
        The number of clusters before the merging; by default `n_clusters` + 1.
    subsamples : int, default=10
        The number of subsamples that are clustered to find the initial centres.
    subsample_size : int or None, default=None
        The number of samples in each; by default a tenth of all, and at least 5 `k_prime`.

    Attributes
    ----------

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import EfficientKMeans
    >>> model = EfficientKMeans(3, random_state=0).fit(load_iris().data)
    >>> round(model.inertia_, 2)
    86.66
    """

    _has_fast_trials = True

    k_prime: int | None = None
    subsamples: int = 10
    subsample_size: int | None = None


@estimator_for("xmeans")
class XMeans(CentroidClusterer):
    """X-means (Pelleg and Moore 2000), which splits clusters while an information criterion rises.

    It chooses the number of clusters if `k_min` or `k_max` is given, and otherwise grows to
    `n_clusters`.

    Parameters
    ----------
    k_min : int or None, default=None
        The number of clusters at which the search starts; 2 if only `k_max` is given.
    k_max : int or None, default=None
        The maximum number of clusters; 20 if only `k_min` is given.
    criterion : {"bic", "aic"}, default="bic"
        The information criterion that evaluates splits and models.
    split_trials : int, default=3
        The number of random directions in which each split is tried.
    assignment : {"bounds", "kdtree", "plain"}, default="bounds"
        How the nearest centres are found. All three give the same labels.

    Attributes
    ----------
    rounds_ : int
        The number of rounds of splitting.
    forced_ : int
        The number of splits that the criterion rejected, but that were needed to reach
        `n_clusters`.
    bic_ or aic_ : float
        The criterion of the chosen model, if the method chose the number of clusters.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import XMeans
    >>> model = XMeans(k_max=4, random_state=0).fit(load_iris().data)
    >>> len(model.cluster_centers_)
    4
    """

    k_min: int | None = None
    k_max: int | None = None
    criterion: Literal["bic", "aic"] = "bic"
    split_trials: int = 3
    assignment: Literal["bounds", "kdtree", "plain"] = "bounds"


@estimator_for("hartigan")
class HartiganKMeans(SeededClusterer):
    """Hartigan's k-means (1975), which moves one sample at a time if that lowers the SSE.

    It escapes many of the local minima of Lloyd's algorithm, especially with many features.

    Parameters
    ----------
    max_iter : int, default=300
        The maximum number of sweeps over the samples. A fit that reaches it ends by assigning each
        sample to its nearest centre, and `inertia_` is then measured about those centres.

    Attributes
    ----------

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import HartiganKMeans
    >>> model = HartiganKMeans(3, random_state=0).fit(load_iris().data)
    >>> round(model.inertia_, 2)
    78.85
    """

    _has_fast_trials = True

    max_iter: int = 300


@estimator_for("swap-kmeans")
class SwapKMeans(CentroidClusterer):
    """A search for the lowest SSE, which relocates centres and refines each promising result.

    Parameters
    ----------
    effort : float, default=1
        The length of the search, which tries 20 random swaps for each unit of effort.

    Attributes
    ----------

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import SwapKMeans
    >>> model = SwapKMeans(3, random_state=0).fit(load_iris().data)
    >>> round(model.inertia_, 2)
    78.85
    """

    effort: float = 1


@estimator_for("kmedoids")
class KMedoids(Predictor):
    """k-medoids, which chooses the samples that minimise the total unsquared distance as centres.

    Parameters
    ----------
    method : {"fasterpam", "pam"}, default="fasterpam"
        "fasterpam" starts at random and makes each improving swap at once. "pam" starts greedily
        and makes the best swap of each sweep.
    metric : {"euclidean", "precomputed"}, default="euclidean"
        With "precomputed", X holds the dissimilarities of its rows to the training samples.
    max_iter : int, default=100
        The maximum number of sweeps over the candidates.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The training samples that are the centres.
    total_distance_ : float
        The sum of the distances from the samples to their medoids.
    swaps_ : int
        The number of swaps that were made.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import KMedoids
    >>> model = KMedoids(3, random_state=0).fit(load_iris().data)
    >>> sorted(model.medoid_indices_.tolist())
    [7, 78, 112]
    """

    method: Literal["fasterpam", "pam"] = "fasterpam"
    metric: Literal["euclidean", "precomputed"] = "euclidean"
    max_iter: int = 100

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags

    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        return False  # the reduction and the method would each compute all pairwise distances


@estimator_for("fuzzy-cmeans")
class FuzzyCMeans(SeededClusterer):
    """Fuzzy c-means (Bezdek 1981), which gives each sample a degree of membership in each cluster.

    It starts from converged k-means. A sample's label is the cluster of its largest membership.

    Parameters
    ----------
    m : float or None, default=None
        The fuzzifier, which must exceed 1. By default it is the lower of 2 and the value from
        Schwämmle and Jensen's rule, which decreases with the number of features.
    tol : float, default=1e-6
        The fit stops once no membership changes by this much.
    max_iter : int, default=1000
        The maximum number of iterations.

    Attributes
    ----------
    membership_ : ndarray of shape (n_samples, n_clusters)
        The memberships. Each row sums to 1.
    fuzzifier_ : float
        The value of `m` that was used.
    partition_coefficient_ : float
        The mean sum of a sample's squared memberships, from 1 / n_clusters (uniform) to 1 (crisp).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import FuzzyCMeans
    >>> model = FuzzyCMeans(3, random_state=0).fit(load_iris().data)
    >>> model.membership_.shape
    (150, 3)
    """

    m: float | None = None
    tol: float = 1e-6
    max_iter: int = 1000


@estimator_for("rough-kmeans")
class RoughKMeans(SeededClusterer):
    """Rough k-means (Lingras and West 2004; Peters 2006), which marks the ambiguous samples.

    A sample is in the upper approximation of every cluster whose centre is nearly as close as the
    nearest. If there is only one such cluster, the sample is also in its lower approximation. The
    fit starts from converged k-means, and a sample's label is its nearest centre.

    Parameters
    ----------
    variant : {"peters", "lingras-west"}, default="peters"
        Whether a centre combines the mean of its lower approximation with that of its upper
        approximation (Peters) or with that of its boundary (Lingras and West).
    w : float, default=0.7
        The weight of the lower approximation in a centre.
    zeta : float, default=1.1
        A centre is nearly as close as the nearest if it is at most this many times as far away.
    epsilon : float or None, default=None
        If given, a limit on the difference of the two distances, which replaces `zeta`.
    max_iter : int, default=100
        The maximum number of iterations.

    Attributes
    ----------
    lower_ : ndarray of shape (n_samples, n_clusters)
        Whether each sample is in each cluster's lower approximation.
    upper_ : ndarray of shape (n_samples, n_clusters)
        Whether each sample is in each cluster's upper approximation.
    boundary_ : float
        The fraction of the samples that are in no lower approximation.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import RoughKMeans
    >>> model = RoughKMeans(3, random_state=0).fit(load_iris().data)
    >>> int(model.lower_.sum())
    148
    """

    _has_fast_trials = True

    variant: Literal["peters", "lingras-west"] = "peters"
    w: float = 0.7
    zeta: float = 1.1
    epsilon: float | None = None
    max_iter: int = 100
