"""The estimators against their peers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, wraps
from itertools import product
from pathlib import Path
from time import perf_counter

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.inputs import WIDE, blobs, builtin, noise, overlapping, planar, tall_blobs
from benchmarks.timing import Contest, Runner, Timed
from kmbench import estimators as ours
from kmbench.core.problem import Problem
from kmbench.data.generators import subspaces


def fitting(estimator: type, X: np.ndarray, k: int, **parameters: object) -> Runner:
    return lambda seed: estimator(k, random_state=seed, **parameters).fit(X).labels_


def on(X: np.ndarray, work: str, runner: Runner, rivals: dict, threads: int = 1) -> Contest:
    """A contest whose results are labels, judged by their SSE."""
    problem = Problem(X)
    return Contest(
        work, runner, rivals, lambda found: problem.sse(np.atleast_2d(found)).min(), threads
    )


def restarts(folder: Path | None) -> Iterator[Contest]:
    """1,000 Forgy starts, k = 2"""
    for name in WIDE:
        X = builtin(name)
        rivals = {
            "scikit-learn": partial(peers.scikit_learn, X, 2, n_init=1000),
            "faiss": partial(peers.faiss, X.astype("f4"), 2, passes=6, n_init=1000),
            "geokmeans": partial(peers.geokmeans, X, 2, n_init=1000),
        }
        yield on(X, name, fitting(ours.KMeans, X, 2, init="forgy", n_init=1000), rivals)


def _shared_start(name: str, X: np.ndarray, k: int) -> Contest:
    centres = X[np.random.default_rng(0).choice(len(X), k, replace=False)]
    passes = ours.KMeans(k, init=centres).fit(X).n_iter_
    theirs, X32 = partial(peers.scikit_learn, X, k, init=centres), X.astype("f4")
    rivals = {
        "scikit-learn": theirs,
        "scikit-learn Elkan": partial(theirs, algorithm="elkan"),
        "faiss": partial(peers.faiss, X32, k, passes=passes, centres=centres.astype("f4")),
    }
    return on(X, f"{name}, k = {k}", fitting(ours.KMeans, X, k, init=centres), rivals)


def _tall(folder: Path | None) -> list[tuple[str, np.ndarray, int]]:
    return [("digits", builtin("digits"), 10), *planar(folder), *tall_blobs()]


def lloyd(folder: Path | None) -> Iterator[Contest]:
    """Lloyd to convergence from shared centres"""
    for case in _tall(folder):
        yield _shared_start(*case)


OVERLAPS = [  # n, d, k, and how far the centres lie from the origin
    *((100_000, 2, 100, 40), (200_000, 16, 50, 5), (50_000, 50, 20, 4), (20_000, 128, 256, 6)),
    *((30_000, 384, 64, 5), (10_000, 768, 100, 6), (3000, 700, 12, 4), (1000, 20_000, 5, 8)),
]
OVERLAP_PASSES = 25
LUCKY_ROUNDS = 5


def _overlap(X: np.ndarray, k: int, threads: int) -> Contest:
    centres = X[np.random.default_rng(0).choice(len(X), k, replace=False)]
    same = {"init": centres, "max_iter": OVERLAP_PASSES}
    # The peers end with one more assignment, which kmbench counts as a pass.
    own = {"init": centres, "max_iter": OVERLAP_PASSES + 1}
    passes = ours.KMeans(k, **own).fit(X).n_iter_ - 1
    X32, centres32 = X.astype("f4"), centres.astype("f4")
    rivals = {
        "scikit-learn": partial(peers.scikit_learn, X, k, **same),
        "scikit-learn-intelex": partial(peers.intelex, X, k, **same, threads=threads),
        "faiss": partial(peers.faiss, X32, k, passes=passes, centres=centres32),
    }
    work = f"{len(X):,} x {X.shape[1]:,}, k = {k}, {X.dtype}, {threads} thread{'s' * (threads > 1)}"
    contest = on(X, work, fitting(ours.KMeans, X, k, **own), rivals, threads)
    return replace(contest, fastest_only=True)


def overlap(folder: Path | None) -> Iterator[Contest]:
    """Overlapping clusters, 25 passes at most from shared centres, against the fastest of three"""
    for n, d, k, apart in OVERLAPS:
        for dtype, threads in product((np.float32, np.float64), (1, 2)):
            yield _overlap(overlapping(n, d, k, apart).astype(dtype), k, threads)


def _with_more_rounds(
    section: Callable[..., Iterator[Contest]],
) -> Callable[..., Iterator[Contest]]:
    """For work whose cost depends on the luck of a single start."""

    @wraps(section)
    def contests(folder: Path | None) -> Iterator[Contest]:
        return (replace(contest, peer_rounds=LUCKY_ROUNDS) for contest in section(folder))

    return contests


@_with_more_rounds
def own_starts(folder: Path | None) -> Iterator[Contest]:
    """Each from its own random start, for peers that take no centres"""
    for name, X, k in _tall(folder):
        rivals = {"geokmeans": partial(peers.geokmeans, X, k)}
        yield on(X, f"{name}, k = {k}", fitting(ours.KMeans, X, k, init="forgy"), rivals)
    for name, X, k in tall_blobs():
        rivals = {"superkmeans": partial(peers.superkmeans, X.astype("f4"), k)}
        yield on(X, f"{name}, k = {k}", fitting(ours.KMeans, X, k, init="partition"), rivals)


def _single(kind: str, n: int, d: int, k: int) -> Contest:
    X = noise(n, d) if kind == "noise" else blobs(n, d, k, 3)
    rivals = {"scikit-learn": partial(peers.scikit_learn, X, k, init="k-means++")}
    runner = fitting(ours.KMeans, X, k, init="greedy-kmeans++")
    return on(X, f"{kind} {n:,} x {d:,}, k = {k:,}", runner, rivals)


@_with_more_rounds
def single_fits(folder: Path | None) -> Iterator[Contest]:
    """One fit, greedy k-means++ included"""
    for shape in (100, 2, 3), (2000, 10, 8), (200_000, 16, 100), (30_000, 8, 1000):
        yield _single("blobs", *shape)
    for shape in (
        (200_000, 4, 2),
        (20_000, 50, 30),
        (5000, 1000, 50),
        (300, 5000, 4),
        (1000, 20_000, 5),
    ):
        yield _single("noise", *shape)


def _on_two_threads(
    name: str, estimator: type, X: np.ndarray, k: int, **parameters: object
) -> Contest:
    def runner(seed: int) -> np.ndarray:
        return fitting(estimator, X, k, **parameters)(0)  # one seed, for the same work each round

    def alone(seed: int) -> Timed:
        with threadpool_limits(1):
            start = perf_counter()
            labels = runner(seed)
            return Timed(perf_counter() - start, labels)

    work = f"{name}, {len(X):,} x {X.shape[1]:,}, k = {k:,}"
    return on(X, work, runner, {"kmbench on one thread": alone}, threads=2)


def two_threads(folder: Path | None) -> Iterator[Contest]:
    """Two threads against one, seeding included, on overlapping clusters"""
    for n, d, k, apart in *OVERLAPS[:2], *OVERLAPS[3:6], OVERLAPS[-1]:
        yield _on_two_threads("k-means", ours.KMeans, overlapping(n, d, k, apart), k)
    X = overlapping(100_000, 16, 20, 5)
    for name, estimator, parameters in (
        ("k-means, 10 starts", ours.KMeans, {"n_init": 10}),
        ("Hartigan", ours.HartiganKMeans, {}),
        ("`swap-kmeans`", ours.SwapKMeans, {}),
        ("fuzzy c-means", ours.FuzzyCMeans, {"max_iter": 50}),
        ("rough k-means", ours.RoughKMeans, {}),
        ("X-means", ours.XMeans, {}),
        ("`hk-divisive`", ours.HKMeans, {}),
        ("PROCLUS", ours.PROCLUS, {}),
    ):
        yield _on_two_threads(name, estimator, X, 20, **parameters)
    yield _on_two_threads("global k-means", ours.GlobalKMeans, X[:1000], 4)
    yield _on_two_threads("k-medoids", ours.KMedoids, X[:5000], 20)
    yield _on_two_threads("ORCLUS", ours.ORCLUS, X[:20_000], 10, subspace_dim=6, starts=1)
    yield _on_two_threads(
        "`hk-agglomerative`", ours.HKMeans, X[:6000], 10, hierarchy="agglomerative"
    )


def global_kmeans(folder: Path | None) -> Iterator[Contest]:
    """Global k-means"""
    for name, k in *((name, 2) for name in WIDE), ("digits", 3):
        X = builtin(name)
        rivals = {"global-kmeans-pp": lambda seed, X=X, k=k: peers.global_kmeans(X, k)}
        yield on(X, f"exact, {name}, k = {k}", fitting(ours.GlobalKMeans, X, k), rivals)
    rivals = {"global-kmeans-pp": lambda seed: peers.global_kmeans_pp(X, 10)}
    runner = fitting(ours.GlobalKMeans, X, 10, candidates="sampled")
    yield on(X, "global-kmeans++, digits, k = 10", runner, rivals)


def _family_data() -> list[tuple[str, np.ndarray, int]]:
    return [
        ("leukemia-3859", builtin("leukemia-3859"), 2),
        ("digits", builtin("digits"), 10),
        ("blobs 5,000 x 2", blobs(5000, 2, 15, 0.5), 15),
    ]


def family(folder: Path | None) -> Iterator[Contest]:
    """The rest of the family"""
    for name, X, k in _family_data():
        rivals = {
            "pyclustering": partial(peers.pyclustering_xmeans, X, k + 2),
            "ClustPy": partial(peers.clustpy_xmeans, X, k + 2),
        }
        yield on(X, f"X-means to {k + 2}, {name}", fitting(ours.XMeans, X, k, k_max=k + 2), rivals)
    for name, X, k in _family_data():
        rivals = {"hartigan-kmeans": partial(peers.hartigan, X, k, n_init=10)}
        runner = fitting(ours.HartiganKMeans, X, k, init="partition", n_init=10)
        yield on(X, f"Hartigan, 10 starts, {name}", runner, rivals)
    for name, X, k in _family_data():
        start = ours.KMeans(k, init="partition", random_state=0).fit(X)
        m = ours.FuzzyCMeans(k, max_iter=1).fit(X).fuzzifier_
        hard = np.eye(k)[start.labels_].T
        rivals = {"scikit-fuzzy": lambda seed, a=(X, hard, m): peers.fuzzy(*a)}
        runner = fitting(ours.FuzzyCMeans, X, k, init=start.cluster_centers_)
        yield on(X, f"fuzzy c-means, {name}", runner, rivals)
    for name, X, k in _family_data():
        yield Contest(
            f"k-medoids, {name}",
            lambda seed, X=X, k=k: ours.KMedoids(k, random_state=seed).fit(X).medoid_indices_,
            {"kmedoids": partial(peers.fasterpam, X, k)},
            lambda medoids, X=X: cdist(X, X[medoids]).min(axis=1).sum(),
        )


def lowest_sse(folder: Path | None) -> Iterator[Contest]:
    """`swap-kmeans` at its default effort"""
    for name, X, k in *planar(folder), *_family_data()[1::-1]:
        rivals = {
            "bkmeans": partial(peers.breathing, X, k),
            "FLS++": partial(peers.fls, X, k),
        }
        yield on(X, f"{name}, k = {k}", fitting(ours.SwapKMeans, X, k), rivals)


def _ward_then_lloyd(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    labels = fcluster(linkage(X, "ward"), k, "maxclust") - 1
    centres = np.array([X[labels == j].mean(axis=0) for j in range(k)])
    return peers.scikit_learn(X, k, seed, init=centres)


def _consensus(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    runs = [peers.scikit_learn(X, rng.integers(k, k + 11), 20 * seed + i) for i in range(20)]
    return fcluster(linkage(np.transpose(runs), "average", "hamming"), k, "maxclust") - 1


def second_paper(folder: Path | None) -> Iterator[Contest]:
    """The second paper's methods"""
    for n, d, tight in (450, 10, 4), (9000, 20, 8):
        X = subspaces(n, d, 3, tight)[0]
        runner = fitting(ours.ORCLUS, X, 3, subspace_dim=tight, starts=1)
        rivals = {"ELKI": partial(peers.elki_orclus, X, 3, tight)}
        yield Contest(f"ORCLUS, one start, {n:,} x {d}", runner, rivals)
    X = builtin("leukemia-3859")
    rivals = {"20 scikit-learn fits": lambda _: [peers.scikit_learn(X, 2, i) for i in range(20)]}
    yield Contest("hk-ensemble, leukemia-3859", fitting(ours.HKEnsemble, X, 2), rivals)
    for name, X, k in _family_data()[:2]:
        rivals = {"SciPy + scikit-learn": partial(_ward_then_lloyd, X, k)}
        runner = fitting(ours.HKMeans, X, k, hierarchy="agglomerative")
        yield on(X, f"hk-agglomerative, {name}", runner, rivals)
        rivals = {"SciPy + scikit-learn": partial(_consensus, X, k)}
        yield on(X, f"consensus, {name}", fitting(ours.ConsensusKMeans, X, k), rivals)


SECTIONS = [
    *(restarts, lloyd, overlap, own_starts, single_fits, two_threads),
    *(global_kmeans, family, lowest_sse, second_paper),
]
