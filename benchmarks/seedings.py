"""Jobs for the seedings, and reference implementations of them in NumPy and scikit-learn.

Each implementation takes X of shape (n, d), k and a random generator, and returns (k, d) centres.
The tests use them too."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin, pairwise_distances_argmin_min

import kmbench
from benchmarks.fits import describe, fit_labels, sse_of_labels
from benchmarks.timing import Job
from kmbench import estimators


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _lloyd(X: np.ndarray, centres: np.ndarray) -> KMeans:
    return KMeans(len(centres), init=centres, n_init=1, tol=0).fit(X)


def forgy(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    return X[rng.choice(len(X), k, replace=False)]


def plus_plus(
    X: np.ndarray, k: int, rng: np.random.Generator, candidates: int | None
) -> np.ndarray:
    return kmeans_plusplus(X, k, random_state=_seed(rng), n_local_trials=candidates)[0]


def maximin(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    norms, min_squared = np.einsum("ij,ij->i", X, X), np.full(len(X), np.inf)
    rows = [rng.integers(len(X))]
    while len(rows) < k:
        np.minimum(min_squared, X @ (-2 * X[rows[-1]]) + norms + norms[rows[-1]], out=min_squared)
        rows.append(min_squared.argmax())
    return X[rows]


def kmeans_parallel(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    candidates = X[rng.integers(len(X), size=1)]
    nearest, min_squared = pairwise_distances_argmin_min(X, candidates, metric="sqeuclidean")
    for _ in range(5):
        sampled = X[rng.random(len(X)) < 2 * k * min_squared / min_squared.sum()]
        nearest_sampled, squared = pairwise_distances_argmin_min(X, sampled, metric="sqeuclidean")
        nearest = np.where(squared < min_squared, len(candidates) + nearest_sampled, nearest)
        min_squared, candidates = np.minimum(min_squared, squared), np.vstack([candidates, sampled])
    weights = np.bincount(nearest, minlength=len(candidates))
    start, _ = kmeans_plusplus(
        candidates, k, sample_weight=weights, random_state=_seed(rng), n_local_trials=1
    )
    model = KMeans(k, init=start, n_init=1, max_iter=30, tol=0)
    return model.fit(candidates, sample_weight=weights).cluster_centers_


def divisive(X: np.ndarray, k: int, rng: np.random.Generator, by_pca: bool) -> np.ndarray:
    clusters, spreads = [X], [X.var(axis=0) * len(X)]
    while len(clusters) < k:
        widest = int(np.argmax(np.sum(spreads, axis=1)))
        points, spread = clusters.pop(widest), spreads.pop(widest)
        if by_pca:
            centred = points - points.mean(axis=0)
            scores = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, -1]
        else:
            scores = points[:, spread.argmax()] - points[:, spread.argmax()].mean()
        for half in points[scores <= 0], points[scores > 0]:
            clusters.append(half)
            spreads.append(half.var(axis=0) * len(half))
    return np.array([points.mean(axis=0) for points in clusters])


def bradley_fayyad(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    start = forgy(X, k, rng)
    solutions = [_lloyd(forgy(X, len(X) // 10, rng), start).cluster_centers_ for _ in range(10)]
    fits = [_lloyd(np.vstack(solutions), solution) for solution in solutions]
    return min(fits, key=lambda fit: fit.inertia_).cluster_centers_


PEERS: dict[str, Callable[..., np.ndarray]] = {
    "kmeans++": partial(plus_plus, candidates=1),
    "greedy-kmeans++": partial(plus_plus, candidates=None),
    "maximin": maximin,
    "kmeans-parallel": kmeans_parallel,
    "var-part": partial(divisive, by_pca=False),
    "pca-part": partial(divisive, by_pca=True),
    "bradley-fayyad": bradley_fayyad,
}


def _seed_and_assign(name: str, X: np.ndarray, k: int, seed: int) -> np.ndarray:
    return pairwise_distances_argmin(X, PEERS[name](X, k, np.random.default_rng(seed)))


def seedings() -> Iterator[Job]:
    """Each seeding with one assignment step, because an estimator cannot stop any earlier."""
    k = 100
    X = kmbench.load_dataset("gaussians", n=120_000, d=50, k=k).X
    cost = sse_of_labels(X)
    for name in PEERS:
        runner = fit_labels(estimators.KMeans, X, k, init=name, max_iter=1)
        yield Job(
            {f"`{name}`, {describe(X, k)}": runner},
            {"NumPy + scikit-learn": partial(_seed_and_assign, name, X, k)},
            cost,
        )
