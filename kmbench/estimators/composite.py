"""The estimators of the subspace, hierarchical and ensemble methods, and of `auto`.

docs/hk-ensemble.md and docs/cluster.md describe the methods.
"""

from typing import Literal

from kmbench.estimators.base import CentroidClusterer, Clusterer, Predictor, estimator_for


@estimator_for("orclus")
class ORCLUS(Predictor):
    """ORCLUS (Aggarwal and Yu 2000), which finds an arbitrarily oriented subspace for each cluster.

    Distances to a cluster are measured along its directions of least variance.

    Parameters
    ----------
    subspace_dim : int or "auto", default="auto"
        The dimension of each cluster's subspace. "auto" tries 3/4, 1/2 and 1/4 of the principal
        components, and uses all of them if the data supports none of these.
    starts : int, default=3
        The number of ORCLUS runs in a trial, of which the one with the lowest energy is kept.
    k0 : int or None, default=None
        The initial number of clusters; by default 10 `n_clusters`, and at most half the samples.
    alpha : float, default=0.5
        The fraction of the clusters that remains after each round of merging.

    Attributes
    ----------
    subspaces_ : ndarray of shape (n_clusters, subspace_dim_, n_features)
        The basis of each cluster's subspace.
    subspace_dim_ : int
        The dimension of the subspaces.
    components_ : int
        The number of principal components that the method worked on.
    energy_ : float
        The mean squared distance from the samples to their centres, within the subspaces.
    sparsity_ : float
        The mean ratio of a cluster's energy to that of all the data in the same subspace.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import ORCLUS
    >>> model = ORCLUS(3, subspace_dim=2, random_state=0).fit(load_iris().data)
    >>> model.subspaces_.shape
    (3, 2, 4)
    """

    subspace_dim: int | Literal["auto"] = "auto"
    starts: int = 3
    k0: int | None = None
    alpha: float = 0.5


@estimator_for("proclus")
class PROCLUS(Predictor):
    """PROCLUS (Aggarwal et al. 1999), which finds a medoid and a set of features for each cluster.

    The distance to a cluster is the mean absolute difference over its features.

    Parameters
    ----------
    subspace_dim : int or None, default=None
        The mean number of features of a cluster; by default half of all, and at least 2.
    patience : int, default=20
        The search stops after this many consecutive sets of medoids without a lower cost.
    outliers : bool, default=False
        Whether to label a sample -1 if every medoid is nearer to another medoid than to it.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The training samples that are the medoids.
    feature_masks_ : ndarray of shape (n_clusters, n_features)
        Whether each cluster uses each feature.
    subspace_dim_ : int
        The mean number of features of a cluster.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import PROCLUS
    >>> model = PROCLUS(3, random_state=0).fit(load_iris().data)
    >>> int(model.feature_masks_.sum())
    6
    """

    subspace_dim: int | None = None
    patience: int = 20
    outliers: bool = False


@estimator_for("hk-ensemble")
class HKEnsemble(Predictor):
    """Paithankar and Tidke's H-K ensemble: ORCLUS, and then dividing, splitting and merging.

    `predict` measures distances within the clusters' subspaces, as ORCLUS does. With `refine=False`
    the labels do not come from that rule, so `predict` may disagree with `labels_`.

    Parameters
    ----------
    subspace_dim : int or "auto", default="auto"
        The dimension of each cluster's subspace. "auto" tries 3/4, 1/2 and 1/4 of the principal
        components, and uses all of them if the data supports none of these.
    starts : int, default=3
        The number of ORCLUS runs in a trial, of which the one with the lowest energy is kept.
    members : int, default=5
        The number of partitions in the ensemble.
    max_size : int or None, default=None
        Stage 4 splits larger clusters than this; by default n_samples / (4 n_clusters).
    last_stage : int, default=5
        The last stage that runs: 3 (dividing), 4 (splitting) or 5 (merging).
    consensus : bool, default=True
        Whether to combine the members. Otherwise the result is the first member, which may have
        more than `n_clusters` clusters.
    refine : bool, default=True
        Whether to end by reassigning the samples and refitting the subspaces until they are stable.

    Attributes
    ----------
    subspaces_ : ndarray of shape (n_clusters, subspace_dim_, n_features)
        The basis of each cluster's subspace.
    subspace_dim_ : int
        The dimension of the subspaces.
    components_ : int
        The number of principal components that the method worked on.
    energy_ : float
        The mean squared distance from the samples to their centres, within the subspaces.
    sparsity_ : float
        The mean ratio of a cluster's energy to that of all the data in the same subspace.
    stage_labels_ : dict
        The labels after each stage: one array for stage 2, and one row per member for the others.
    splits_, merges_, merges_refused_ : int
        The numbers of splits, merges and refused merges, summed over the members.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import HKEnsemble
    >>> model = HKEnsemble(3, random_state=0).fit(load_iris().data)
    >>> sorted(model.stage_labels_)
    [2, 3, 4, 5]
    """

    subspace_dim: int | Literal["auto"] = "auto"
    starts: int = 3
    members: int = 5
    max_size: int | None = None
    last_stage: int = 5
    consensus: bool = True
    refine: bool = True


@estimator_for("hk-divisive")
class HKMeans(CentroidClusterer):
    """Hierarchical k-means, which starts Lloyd's algorithm from a hierarchical clustering.

    Parameters
    ----------
    hierarchy : {"divisive", "agglomerative"}, default="divisive"
        Whether to split the cluster with the largest SSE repeatedly, or to merge clusters from
        single samples upwards.
    linkage : {"ward", "average", "complete", "single"}, default="ward"
        The distance between clusters in the agglomerative hierarchy.

    Attributes
    ----------

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import HKMeans
    >>> model = HKMeans(3).fit(load_iris().data)
    >>> round(model.inertia_, 2)
    78.86
    """

    hierarchy: Literal["divisive", "agglomerative"] = "divisive"
    linkage: Literal["ward", "average", "complete", "single"] = "ward"


@estimator_for("epcahk")
class EPCAHK(Predictor):
    """EPCAHK (He et al. 2013): k-means on principal components, started from an H-K ensemble.

    Parameters
    ----------
    variance : float, default=0.85
        The fraction of the total variance that the retained components must explain.
    members : int, default=5
        The number of levels of divisive hierarchical k-means in the ensemble.

    Attributes
    ----------
    axes_ : ndarray of shape (components_, n_features)
        The principal axes on which `predict` finds the nearest centre.
    components_ : int
        The number of retained components.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import EPCAHK
    >>> model = EPCAHK(3, random_state=0).fit(load_iris().data)
    >>> model.axes_.shape
    (1, 4)
    """

    variance: float = 0.85
    members: int = 5


@estimator_for("consensus")
class ConsensusKMeans(Clusterer):
    """Evidence accumulation (Fred and Jain 2005): average linkage on the results of k-means runs.

    The method defines no rule for new samples, so the estimator has no `predict`.

    Parameters
    ----------
    members : int, default=20
        The number of k-means runs, each with between `n_clusters` and `n_clusters` + 10 clusters.

    Attributes
    ----------
    partitions_ : ndarray of shape (members, n_samples)
        The labels from each run.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import ConsensusKMeans
    >>> model = ConsensusKMeans(3, random_state=0).fit(load_iris().data)
    >>> model.partitions_.shape
    (20, 150)
    """

    members: int = 20


@estimator_for("auto")
class AutoCluster(Predictor):
    """The method of `kmbench.cluster` for a given number of clusters.

    It chooses the preprocessing from the data, and searches for the lowest SSE in the preprocessed
    features. `predict` applies the same preprocessing.

    Parameters
    ----------

    Attributes
    ----------

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from kmbench.estimators import AutoCluster
    >>> model = AutoCluster(3, random_state=0).fit(load_iris().data)
    >>> len(set(model.labels_))
    3
    """

    def _reduction_is_faster(self, n: int, centres_tried: int) -> bool:
        return False  # the method uses the original features
