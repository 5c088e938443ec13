"""The descriptions of the parameters and attributes that all the estimators share."""

import inspect

_PARAMETERS = """
n_clusters : int, default=8
    The number of clusters.
n_init : int or "auto", default=1
    The number of trials, of which the best by the method's own objective is kept. "auto" means 10
    if `init` is "random", "forgy", "partition" or a callable, and otherwise 1.
random_state : int, RandomState or None, default=None
    The source of randomness. An integer gives the trials of a benchmark run with that seed.
"""

_SEEDING_PARAMETERS = """
init : str, array of shape (n_clusters, n_features) or callable, default="greedy-kmeans++"
    The initial centres, a function `init(X, n_clusters, random_state)` that returns them, or the
    name of a seeding: "greedy-kmeans++" (also "k-means++"), "kmeans++" (one candidate for each
    centre), "forgy" (also "random"), "partition", "maximin", "kmeans-parallel", "var-part",
    "pca-part", "bradley-fayyad" or a plug-in.
n_local_trials : int or None, default=None
    The number of candidates for each centre in k-means++. By default the greedy variant has
    2 + ln(n_clusters), and the plain variant has 1.
subsamples : int, default=10
    The number of subsamples that "bradley-fayyad" clusters.
share : float, default=0.1
    The fraction of the samples in each of those subsamples.
oversampling : float, default=2.0
    The expected number of candidates per cluster in each round of "kmeans-parallel".
rounds : int, default=5
    The number of rounds of "kmeans-parallel".
init_params : dict or None, default=None
    The parameters of a plug-in seeding.
"""

_ATTRIBUTES = """
labels_ : ndarray of shape (n_samples,)
    The cluster of each training sample.
cluster_centers_ : ndarray of shape (n_clusters, n_features)
    The centres of the clusters.
inertia_ : float
    The sum of squared distances (SSE) from the samples to the means of their clusters.
n_iter_ : int or None
    The number of iterations of the best trial, if the method iterates.
total_iter_ : int or None
    `n_iter_` plus the iterations of that trial's preparatory and discarded runs.
converged_ : bool or None
    Whether the best trial met its stopping rule before the limit on iterations.
notes_ : list of str
    The method's remarks on the result.
predictor_ : callable or None
    The function that `predict` applies, or None if `predict` chooses the nearest centre.
n_features_in_ : int
    The number of features of the training data.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of those features, if the training data had string column names.
"""


def with_shared_entries(docstring: str | None, takes_init: bool) -> str:
    """Return an estimator's docstring with the shared entries at the start of their sections."""
    text = inspect.cleandoc(docstring or "")  # `python -OO` removes docstrings
    parameters = _PARAMETERS.rstrip() + _SEEDING_PARAMETERS.rstrip() * takes_init
    for title, entries in ("Parameters", parameters), ("Attributes", _ATTRIBUTES.rstrip()):
        heading = f"{title}\n{'-' * len(title)}"
        text = text.replace(heading, heading + entries)
    return text
