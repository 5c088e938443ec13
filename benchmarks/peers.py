"""Install the peers, and configure each to do the same work as kmbench.

Unless its docstring says otherwise, a peer's function returns labels of shape (n,). It imports the
peer when it is called, so that a missing peer affects only its own rows."""

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances

from benchmarks.timing import SelfTimed

FOLDER = Path(__file__).parents[1] / ".venv-peers"
# These are installed without dependencies, so that they use the same NumPy and scikit-learn.
PACKAGES = [
    "bkmeans",
    "clustpy",
    "faiss-cpu",
    "geokmeans",
    "global-kmeans-pp",
    "hartigan-kmeans",
    "kmedoids",
    "scikit-fuzzy",
    "superkmeans",
]
# These find their shared libraries relative to an installation prefix, so they need their own.
INTEL_PACKAGES = "scikit-learn-intelex", "daal", "tbb"
INTEL_PREFIX = FOLDER / "intel"
PATHS = [str(FOLDER), sysconfig.get_path("purelib", vars={"base": str(INTEL_PREFIX)})]
ELKI_MAIN = "de.lmu.ifi.dbs.elki.application.KDDCLIApplication"


def install() -> None:
    """Install the missing peers. The tables show one that fails as "not installed"."""
    pip = [sys.executable, "-m", "pip", "install", "--no-deps"]
    if not INTEL_PREFIX.exists():
        subprocess.run(
            [*pip, "--ignore-installed", "--prefix", str(INTEL_PREFIX), *INTEL_PACKAGES],
            capture_output=True,
        )
    pip += ["--target", str(FOLDER)]
    for package in PACKAGES:
        if list(FOLDER.glob(f"{package.replace('-', '_')}-*")):
            continue
        print(f"installing {package}", flush=True)
        with tempfile.TemporaryDirectory() as scratch:
            env = {**os.environ, "TMPDIR": scratch}
            subprocess.run([*pip, "--no-clean", package], env=env, capture_output=True)
            # The source archive of hartigan-kmeans lacks a file that its build reads.
            for source in Path(scratch).glob("pip-install-*/hartigan-kmeans*"):
                (source / "requirements.txt").touch()
                subprocess.run([*pip, str(source)], capture_output=True)


def scikit_learn(
    X: np.ndarray, k: int, seed: int, init: object = "random", n_init: int = 1, max_iter: int = 300
) -> np.ndarray:
    model = KMeans(k, init=init, n_init=n_init, max_iter=max_iter, tol=0, random_state=seed)
    return model.fit(X).labels_


def intelex(X: np.ndarray, k: int, seed: int, **parameters: object) -> np.ndarray:
    from sklearnex.cluster import KMeans

    return KMeans(k, n_init=1, tol=0, random_state=seed, **parameters).fit(X).labels_


def faiss(
    X32: np.ndarray,
    k: int,
    seed: int,
    iterations: int,
    centres: np.ndarray | None = None,
    n_init: int = 1,
) -> np.ndarray:
    import faiss

    all_samples = {"max_points_per_centroid": len(X32), "min_points_per_centroid": 1}
    model = faiss.Kmeans(X32.shape[1], k, niter=iterations, nredo=n_init, seed=seed, **all_samples)
    model.train(X32, init_centroids=centres)
    return model.assign(X32)[1]


def geokmeans(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    from geokmeans import GeoKMeans

    return GeoKMeans(k, tol=0, random_state=seed + 1).fit(X).labels_


def superkmeans(X32: np.ndarray, k: int, seed: int) -> np.ndarray:
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, X32.shape[1], sampling_fraction=1, n_threads=1, seed=seed)
    return model.assign(X32, model.train(X32))


def global_kmeans(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    from global_kmeans_pp.global_clustering import GlobalKMeans

    return GlobalKMeans(k, tol=0).fit(X).labels_[k]


def clustpy_xmeans(X: np.ndarray, k_max: int, seed: int) -> np.ndarray:
    from clustpy.centroid.xmeans import XMeans

    return XMeans(max_n_clusters=k_max, n_split_trials=3, random_state=seed).fit(X).labels_


def hartigan(X: np.ndarray, k: int, seed: int, n_init: int) -> np.ndarray:
    from hkmeans import HKMeans

    return HKMeans(k, seed, n_init=n_init, max_iter=300, tol=0).fit(X).labels_


def fuzzy_cmeans(X: np.ndarray, memberships: np.ndarray, fuzzifier: float) -> np.ndarray:
    """Start from `memberships`, of shape (k, n)."""
    from skfuzzy.cluster import cmeans

    # Its tolerance applies to the norm of all changes in membership, and kmbench's to the largest.
    error = 1e-6 * np.sqrt(memberships.size)
    return cmeans(X.T, len(memberships), fuzzifier, error, 1000, init=memberships)[1].argmax(axis=0)


def fasterpam(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Return the indices of the k medoids."""
    import kmedoids

    return kmedoids.fasterpam(pairwise_distances(X), k, random_state=seed, n_cpu=1).medoids


def breathing_kmeans(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    from bkmeans import BKMeans

    return BKMeans(n_clusters=k, random_state=seed).fit(X).labels_


def ward_then_lloyd(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    labels = fcluster(linkage(X, "ward"), k, "maxclust") - 1
    centres = np.array([X[labels == j].mean(axis=0) for j in range(k)])
    return scikit_learn(X, k, seed, init=centres)


def consensus(X: np.ndarray, k: int, seed: int) -> np.ndarray:
    """Apply average linkage to the co-association of 20 k-means partitions."""
    rng = np.random.default_rng(seed)
    partitions = [scikit_learn(X, rng.integers(k, k + 11), 20 * seed + i) for i in range(20)]
    return fcluster(linkage(np.transpose(partitions), "average", "hamming"), k, "maxclust") - 1


def elki_orclus(X: np.ndarray, k: int, seed: int, subspace_dim: int) -> SelfTimed:
    """Return the run time that ELKI reports."""
    # Debian's launcher adds a jar that recent versions of Java reject, so Java is called directly.
    jars = [Path("/usr/share/java", name).resolve(True) for name in ("elki.jar", "trove-3.jar")]
    with tempfile.TemporaryDirectory() as scratch:
        np.savetxt(path := Path(scratch, "points.txt"), X, "%.12f")
        options = (
            f"-time -algorithm clustering.correlation.ORCLUS -projectedclustering.k {k} "
            f"-projectedclustering.k_i 10 -projectedclustering.l {subspace_dim} "
            f"-orclus.seed {seed} -evaluator NoAutomaticEvaluation "
            "-resulthandler DiscardResultHandler"
        )
        java = ["java", "-cp", os.pathsep.join(map(str, jars)), ELKI_MAIN]
        command = [*java, "-dbc.in", str(path), *options.split()]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return SelfTimed(int(re.findall(r"ORCLUS.runtime: (\d+) ms", log)[0]) / 1000)
