"""The peers of `kmbench cluster`: ConsensusClusterPlus, scanpy's Leiden and a plain pipeline.

Each peer is told whether the values are on a log scale, which kmbench has to infer."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize, scale

from benchmarks.peers import FOLDER

SCANPY_SCRIPT = Path(__file__).with_name("scanpy_script.py")
# The script writes its time in seconds, then one line for each k from 2: the PAC and the labels.
_CONSENSUS_SCRIPT = """
given <- commandArgs(TRUE)
n <- as.integer(given[2])
x <- t(matrix(readBin(given[1], "double", file.size(given[1]) / 8), nrow = n, byrow = TRUE))
library(ConsensusClusterPlus)
seconds <- system.time({
  x <- x[head(order(apply(x, 1, mad), apply(x, 1, sd), decreasing = TRUE), 5000), ]
  x <- sweep(x, 1, apply(x, 1, median))
  found <- ConsensusClusterPlus(x, maxK = as.integer(given[3]), reps = as.integer(given[4]),
    pItem = 0.8, clusterAlg = "hc", distance = "pearson", seed = 1, plot = "png")
})[["elapsed"]]
writeLines(c(seconds, sapply(found[-1], function(each) {
  shares <- each$consensusMatrix[lower.tri(each$consensusMatrix)]
  paste(c(mean(shares > 0.1 & shares < 0.9), each$consensusClass), collapse = " ")
})), "answer.txt")
"""


def logarithms(X: np.ndarray) -> np.ndarray:
    """Scale each sample of linear-scale values to the median total, and return log2(x + 1)."""
    totals = X.sum(axis=1, keepdims=True)
    return np.log2(X * np.median(totals) / totals + 1)


def consensus_cluster_plus(
    logs: np.ndarray, k_max: int, resamples: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Run ConsensusClusterPlus as its vignette does.

    Return its time in seconds and, for each k from 2, the proportion of ambiguous clustering (PAC)
    and the labels."""
    with tempfile.TemporaryDirectory() as scratch:
        np.ascontiguousarray(logs, float).tofile(Path(scratch, "x.bin"))
        Path(scratch, "script.R").write_text(_CONSENSUS_SCRIPT, "utf-8")
        command = ["Rscript", "script.R", "x.bin", *map(str, (len(logs), k_max, resamples))]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        seconds, *lines = Path(scratch, "answer.txt").read_text("utf-8").splitlines()
    table = np.loadtxt(lines, ndmin=2)
    return float(seconds), table[:, 0], table[:, 1:].astype(int)


def scanpy_python() -> Path:
    """Return the interpreter of a virtual environment with scanpy, creating it on first use."""
    python = FOLDER / "scanpy" / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", FOLDER / "scanpy"], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "scanpy", "igraph"], check=True)
    return python


def plain(logs: np.ndarray, k: int) -> np.ndarray:
    """Run k-means on 30 principal components of the 1,000 most variable genes.

    Return labels of shape (2, n): for the k from 2 to 15 with the best cosine silhouette, and for
    the given k."""
    profiles = scale(logs, axis=1)
    genes = np.argsort(-profiles.var(axis=0))[:1000]
    points = PCA(min(30, len(logs) - 1), random_state=0).fit_transform(profiles[:, genes])
    fits = {each: KMeans(each, n_init=10, random_state=0).fit(points) for each in range(2, 16)}
    best = max(fits, key=lambda each: silhouette_score(normalize(points), fits[each].labels_))
    return np.array([fits[best].labels_, fits[k].labels_])
