"""The seedings, and a whole study of them, against NumPy and scikit-learn."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.cluster import KMeans, kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin as nearest
from sklearn.metrics import pairwise_distances_argmin_min as nearest_and_distance

import kmbench
from benchmarks.timing import Contest, Runner, Timed
from kmbench.core.problem import Problem
from kmbench.engine.seeds import trial_seeds
from kmbench.methods import registry

SETS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]
STUDIED = ["forgy", "kmeans++", "greedy-kmeans++", "maximin", "kmeans-parallel", "bradley-fayyad"]
TRIALS = 10
STARTS = 10  # in one timing of a random seeding


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def _lloyd(X: np.ndarray, centres: np.ndarray) -> KMeans:
    return KMeans(len(centres), init=centres, n_init=1, tol=0).fit(X)


def partition(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    labels = rng.integers(k, size=len(X))
    sums = np.column_stack([np.bincount(labels, feature, k) for feature in X.T])
    return sums / np.bincount(labels, minlength=k)[:, None]


def forgy(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    return X[rng.choice(len(X), k, replace=False)]


def plus_plus(X: np.ndarray, k: int, rng: np.random.Generator, draws: int | None) -> np.ndarray:
    return kmeans_plusplus(X, k, random_state=_seed(rng), n_local_trials=draws)[0]


def maximin(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    norms, least = np.einsum("ij,ij->i", X, X), np.full(len(X), np.inf)
    rows = [rng.integers(len(X))]
    while len(rows) < k:
        np.minimum(least, X @ (-2 * X[rows[-1]]) + norms + norms[rows[-1]], out=least)
        rows.append(least.argmax())
    return X[rows]


def kmeans_parallel(X: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    candidates = X[rng.integers(len(X), size=1)]
    owner, least = nearest_and_distance(X, candidates, metric="sqeuclidean")
    for _ in range(5):
        drawn = X[rng.random(len(X)) < 2 * k * least / least.sum()]
        which, squared = nearest_and_distance(X, drawn, metric="sqeuclidean")
        owner = np.where(squared < least, len(candidates) + which, owner)
        least, candidates = np.minimum(least, squared), np.vstack([candidates, drawn])
    weights = np.bincount(owner, minlength=len(candidates))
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
    "partition": partition,
    "forgy": forgy,
    "kmeans++": partial(plus_plus, draws=1),
    "greedy-kmeans++": partial(plus_plus, draws=None),
    "maximin": maximin,
    "kmeans-parallel": kmeans_parallel,
    "var-part": partial(divisive, by_pca=False),
    "pca-part": partial(divisive, by_pca=True),
    "bradley-fayyad": bradley_fayyad,
}


def _read(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return a set's points, and the means of its classes."""
    table = pd.read_csv(folder / f"{name}.csv.gz", index_col="sample").astype(float)
    points = np.ascontiguousarray(table.drop(columns="label"))
    return points, table.groupby("label").mean().to_numpy()


def trial(X: np.ndarray, truth: np.ndarray, seeding: str, seed: int) -> dict[str, float]:
    model = _lloyd(X, PEERS[seeding](X, len(truth), np.random.default_rng(seed)))
    found = model.cluster_centers_
    picked = min(len(set(nearest(found, truth))), len(set(nearest(truth, found))))
    return {"sse": model.inertia_, "centroid_index": len(truth) - picked}


def plain_study(folder: Path, trials: int) -> pd.Series:
    """Return each trial's SSE, as one would get it without kmbench."""
    data = {name: _read(folder, name) for name in SETS}
    cases = [(name, each, seed) for name in SETS for each in STUDIED for seed in range(trials)]
    lines = Parallel(n_jobs=2)(delayed(trial)(*data[name], *rest) for name, *rest in cases)
    return pd.DataFrame(lines)["sse"]


def our_study(folder: Path, trials: int) -> pd.Series:
    config = {
        "dataset": [folder / f"{name}.csv.gz" for name in SETS],
        "algorithm": {"name": "kmeans", "init": STUDIED},
        "measure": "centroid_index",
    }
    return kmbench.run(config, trials=trials, jobs=2).trials["sse"]


def _once(study: Callable[[Path, int], pd.Series], folder: Path) -> Runner:
    """Time a study once, after a small one: the script is slow."""

    @cache
    def timed() -> Timed:
        study(folder, 1)
        began = perf_counter()
        sse = study(folder, TRIALS)
        return Timed(perf_counter() - began, sse)

    return lambda seed: timed()


def seeding_study(folder: Path | None) -> Iterator[Contest]:
    """A study of six seedings on ten point sets, on two cores"""
    if folder:
        yield Contest(
            f"{TRIALS} trials of each, Birch1 and Birch2 included",
            _once(our_study, folder),
            {"scikit-learn + joblib": _once(plain_study, folder)},
            cost=lambda sse: float(np.exp(np.log(sse).mean())),
            threads=2,
        )


def _contest(name: str, X: np.ndarray, k: int, title: str) -> Contest:
    problem, seeding = Problem(X).prepare(), registry.seedings()[name]
    count = 1 if seeding.deterministic else STARTS

    def ours(seed: int) -> object:
        streams = trial_seeds(seed, 0, count).reshape(count, 1)
        return seeding.function(problem, k, streams).as_centres(problem, k)

    def theirs(seed: int) -> object:
        rng = np.random.default_rng(seed)
        return [PEERS[name](X, k, rng) for _ in range(count)]

    def cost(starts: np.ndarray) -> float:
        return np.mean([np.square(nearest_and_distance(X, each)[1]).sum() for each in starts])

    return Contest(f"`{name}` on {title}", ours, {"NumPy or scikit-learn": theirs}, cost)


def seedings(folder: Path | None) -> Iterator[Contest]:
    """Ten starts from each seeding, or one if it is deterministic"""
    for n, d, k in (5000, 2, 15), (100_000, 2, 100), (20_000, 50, 30):
        X = kmbench.load_dataset("gaussians", n=n, d=d, k=k).X
        for name in PEERS:
            yield _contest(name, X, k, f"{n:,} x {d}, k = {k}")


SECTIONS = [seedings, seeding_study]
