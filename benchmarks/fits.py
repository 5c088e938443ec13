"""Jobs for the estimators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import cluster
from threadpoolctl import threadpool_limits

import kmbench
from benchmarks import inputs, peers
from benchmarks.timing import Job, Runner
from kmbench import estimators

MAX_ITERATIONS = 25
THREADS = (1, "1 thread"), (2, "2 threads")
OVERLAPPING_SHAPES = [  # samples, features, k, and the distance of the centres from the origin
    (300_000, 12, 50, 5),
    (250_000, 50, 20, 4),
    (20_000, 128, 256, 6),
    (25_000, 384, 64, 5),
    (8000, 1000, 100, 6),
]


def fit_labels(estimator: type, X: np.ndarray, k: int, **parameters: object) -> Runner:
    """Return a runner that fits one of kmbench's estimators and returns its labels."""
    return lambda seed: estimator(k, random_state=seed, **parameters).fit(X).labels_


def sse_of_labels(X: np.ndarray) -> Callable[[np.ndarray], float]:
    """Return a function that computes the SSE of a partition of X, without kmbench's code."""
    centred = X - X.mean(axis=0, dtype=float)
    total = np.einsum("ij,ij->", centred, centred)

    def sse(labels: np.ndarray) -> float:
        _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        membership = sparse.csr_array((np.ones(len(X)), (clusters, np.arange(len(X)))))
        return total - (np.square(membership @ centred).sum(axis=1) / sizes).sum()

    return sse


def describe(X: np.ndarray, k: int) -> str:
    return f"{len(X):,} x {X.shape[1]:,}, k = {k}"


def _from_shared_centres(X: np.ndarray, k: int, intelex: bool) -> Iterator[Job]:
    """Yield Lloyd's algorithm from the same initial centres, on one thread and on two."""
    centres = X[np.random.default_rng(0).choice(len(X), k, replace=False)]
    shared = {"init": centres, "max_iter": MAX_ITERATIONS}
    fitted = estimators.KMeans(k, **shared).fit(X)
    # faiss ends with an assignment step, which a converged fit counts as its last iteration.
    iterations = fitted.n_iter_ - fitted.converged_
    X32, centres32, cost = X.astype("f4"), centres.astype("f4"), sse_of_labels(X)
    for threads, label in THREADS:
        runners = {
            "scikit-learn": partial(peers.scikit_learn, X, k, **shared),
            "faiss": partial(peers.faiss, X32, k, iterations=iterations, centres=centres32),
        }
        if intelex:
            runners["scikit-learn-intelex"] = partial(peers.intelex, X, k, **shared, n_jobs=threads)
        title = f"{describe(X, k)}, {X.dtype}, {label}"
        yield Job({title: fit_labels(estimators.KMeans, X, k, **shared)}, runners, cost, threads)


def overlap() -> Iterator[Job]:
    """Lloyd's algorithm on float32 data, on which the peers are fastest."""
    for n, d, k, radius in OVERLAPPING_SHAPES:
        X = inputs.overlapping(n, d, k, radius).astype("f4")
        # Intel's extension is the fastest peer only with several hundred features.
        yield from _from_shared_centres(X, k, intelex=d > 256)


def wide() -> Iterator[Job]:
    """A fit that converges within a few iterations, so that reading the data dominates."""
    yield from _from_shared_centres(inputs.overlapping(2000, 80_000, 5, 8), 5, intelex=False)


def convergence() -> Iterator[Job]:
    """Whole fits. geokmeans and superkmeans accept no centres, so each side starts at random."""
    k, X = 100, inputs.blobs(200_000, 16, 100, 3)
    yield Job(
        {f"greedy k-means++, {describe(X, k)}": fit_labels(estimators.KMeans, X, k)},
        {"scikit-learn": partial(peers.scikit_learn, X, k, init="k-means++")},
        sse_of_labels(X),
    )
    X = inputs.blobs(200_000, 2, k, 0.4)
    yield Job(
        {f"Forgy, {describe(X, k)}": fit_labels(estimators.KMeans, X, k, init="forgy")},
        {"geokmeans": partial(peers.geokmeans, X, k)},
        sse_of_labels(X),
    )
    X = inputs.blobs(50_000, 256, k, 12)
    runner = fit_labels(estimators.KMeans, X, k, init="partition")
    yield Job(
        {f"random partition, {describe(X, k)}": runner},
        {"superkmeans": partial(peers.superkmeans, X.astype("f4"), k)},
        sse_of_labels(X),
    )


def _calling(method: Callable[..., Any], *arguments: object) -> Runner:
    return lambda seed: method(*arguments)


def _new_samples(method: str, dtypes: list[str]) -> Iterator[Job]:
    """Yield jobs that call this method of fitted models with the same centres."""
    for n, d, k in (1_000_000, 32, 50), (100_000, 384, 256):
        samples = inputs.overlapping(n, d, k, 5)
        for X in map(samples.astype, dtypes):
            for threads, label in THREADS:
                with threadpool_limits(threads):  # scikit-learn keeps the thread count of its fit
                    ours, theirs = (
                        getattr(each(k, init=X[:k], max_iter=3).fit(X[: 20 * k]), method)
                        for each in (estimators.KMeans, cluster.KMeans)
                    )
                yield Job(
                    {f"{describe(X, k)}, {X.dtype}, {label}": _calling(ours, X)},
                    {"scikit-learn": _calling(theirs, X)},
                    threads=threads,
                )


def predict() -> Iterator[Job]:
    yield from _new_samples("predict", ["f4", "f8"])


def score() -> Iterator[Job]:
    yield from _new_samples("score", ["f4", "f8"])


def transform() -> Iterator[Job]:
    yield from _new_samples("transform", ["f4"])


def _same_fits(X: Any, centres: np.ndarray, weights: np.ndarray | None) -> Iterator[Job]:
    """Yield fits from the same initial centres. The cost is the inertia that each side reports."""

    def runner(estimator: type) -> Runner:
        model = estimator(len(centres), init=centres, max_iter=MAX_ITERATIONS, tol=0)
        return lambda seed: model.fit(X, sample_weight=weights).inertia_

    for threads, label in THREADS:
        title = f"{X.shape[0]:,} x {X.shape[1]:,}, k = {len(centres)}, {X.dtype}, {label}"
        ours, theirs = runner(estimators.KMeans), runner(cluster.KMeans)
        yield Job({title: ours}, {"scikit-learn": theirs}, float, threads)


def weighted() -> Iterator[Job]:
    """Lloyd's algorithm with sample weights between 0.5 and 2."""
    for n, d, k, radius in OVERLAPPING_SHAPES[:3]:
        X = inputs.overlapping(n, d, k, radius).astype("f4")
        yield from _same_fits(X, X[:k], np.random.default_rng(0).uniform(0.5, 2, n))


def text() -> Iterator[Job]:
    """Lloyd's algorithm on a sparse TF-IDF matrix with about a million stored values."""
    X = inputs.tfidf(10_000, 30_000, 20)
    for k in 20, 50:
        yield from _same_fits(X, X[:k].toarray(), None)


def restarts() -> Iterator[Job]:
    X = np.array(kmbench.load_dataset("leukemia-3859").X)
    runner = fit_labels(estimators.KMeans, X, 2, init="forgy", n_init=1000)
    yield Job(
        {"1,000 Forgy starts on leukemia-3859, k = 2": runner},
        {
            "scikit-learn": partial(peers.scikit_learn, X, 2, n_init=1000),
            "faiss": partial(peers.faiss, X.astype("f4"), 2, iterations=6, n_init=1000),
        },
        sse_of_labels(X),
    )


def methods() -> Iterator[Job]:
    """One job for each other family of methods that has a peer."""
    digits = np.array(kmbench.load_dataset("digits").X)

    k, X = 3, digits[:300]
    yield Job(
        {f"global k-means, {describe(X, k)}": fit_labels(estimators.GlobalKMeans, X, k)},
        {"global-kmeans-pp": partial(peers.global_kmeans, X, k)},
        sse_of_labels(X),
    )

    k, X = 10, digits
    runner = fit_labels(estimators.HartiganKMeans, X, k, init="partition", n_init=40)
    yield Job(
        {f"Hartigan, 40 starts, {describe(X, k)}": runner},
        {"hartigan-kmeans": partial(peers.hartigan, X, k, n_init=40)},
        sse_of_labels(X),
    )

    k, X = 12, inputs.blobs(20_000, 64, 12, 8)
    yield Job(
        {f"X-means, {describe(X, k)} at most": fit_labels(estimators.XMeans, X, k, k_max=k)},
        {"ClustPy": partial(peers.clustpy_xmeans, X, k)},
        sse_of_labels(X),
    )

    k, X = 100, inputs.blobs(30_000, 2, 100, 0.4)
    yield Job(
        {f"`swap-kmeans`, {describe(X, k)}": fit_labels(estimators.SwapKMeans, X, k)},
        {"bkmeans": partial(peers.breathing_kmeans, X, k)},
        sse_of_labels(X),
    )

    yield _fuzzy_cmeans(inputs.blobs(10_000, 2, 15, 0.5), 15)
    yield _kmedoids(inputs.blobs(5000, 2, 15, 0.5), 15)
    yield _kmedoids(inputs.overlapping(2500, 4000, 5, 8), 5)

    k, X = 3, kmbench.load_dataset("subspaces", n=4500, d=20, k=3, subspace_dim=8).X
    runner = fit_labels(estimators.ORCLUS, X, k, subspace_dim=8, starts=1)
    yield Job(
        {f"ORCLUS, one start, {describe(X, k)}": runner},
        {"ELKI": partial(peers.elki_orclus, X, k, subspace_dim=8)},
    )

    k, X = 10, inputs.blobs(4500, 64, 10, 12)
    runner = fit_labels(estimators.HKMeans, X, k, hierarchy="agglomerative")
    yield Job(
        {f"`hk-agglomerative`, {describe(X, k)}": runner},
        {"SciPy + scikit-learn": partial(peers.ward_then_lloyd, X, k)},
        sse_of_labels(X),
    )
    yield Job(
        {f"`consensus`, {describe(X, k)}": fit_labels(estimators.ConsensusKMeans, X, k)},
        {"SciPy + scikit-learn": partial(peers.consensus, X, k)},
        sse_of_labels(X),
    )


def _fuzzy_cmeans(X: np.ndarray, k: int) -> Job:
    """Both sides start from the same k-means solution and use the same fuzzifier."""
    start = estimators.KMeans(k, init="partition", random_state=0).fit(X)
    fuzzifier = estimators.FuzzyCMeans(k, max_iter=1).fit(X).fuzzifier_
    memberships = np.eye(k)[start.labels_].T
    runner = fit_labels(estimators.FuzzyCMeans, X, k, init=start.cluster_centers_)
    return Job(
        {f"fuzzy c-means, {describe(X, k)}": runner},
        {"scikit-fuzzy": lambda seed: peers.fuzzy_cmeans(X, memberships, fuzzifier)},
        sse_of_labels(X),
    )


def _kmedoids(X: np.ndarray, k: int) -> Job:
    """The cost is the total distance to the nearest medoid."""

    def fit(seed: int) -> np.ndarray:
        return estimators.KMedoids(k, random_state=seed).fit(X).medoid_indices_

    return Job(
        {f"k-medoids, {describe(X, k)}": fit},
        {"kmedoids": partial(peers.fasterpam, X, k)},
        lambda medoids: cdist(X, X[medoids]).min(axis=1).sum(),
    )
