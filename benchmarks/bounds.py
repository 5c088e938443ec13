"""Time `kmbench.lower_bound` on the bundled data, against SCS with all cutting planes at once.

python -m benchmarks.bounds
"""

from itertools import combinations
from time import perf_counter

import numpy as np
import scs
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from threadpoolctl import threadpool_limits

import kmbench
from kmbench.data.builtin import STUDIES

PAPER = "leukemia-50", "leukemia-3859", "colon-2000"
SECONDS = 20


def all_cuts_at_once(X: np.ndarray, k: int) -> float:
    """Return SCS's dual objective at a tolerance of 1e-6, which is not a rigorous bound."""
    n = len(X)
    upper = np.triu_indices(n)
    size = len(upper[0])
    index = np.zeros((n, n), int)
    index[upper] = index.T[upper] = np.arange(size)
    weights = np.where(upper[0] == upper[1], 1, 0.5**0.5)
    entry = sparse.diags_array(weights, format="csr")

    def Z(rows, columns):
        return entry[index[rows, columns]]

    every = np.arange(n)
    a, b = np.nonzero(~np.eye(n, dtype=bool))
    i, j, h = np.array(
        [(i, *pair) for i in range(n) for pair in combinations(np.delete(every, i), 2)]
    ).T
    sums = [sum(Z(every, column) for column in every), Z(every, every).sum(axis=0)[None]]
    cuts = [-entry, Z(a, b) - Z(a, a), Z(i, j) + Z(i, h) - Z(i, i) - Z(j, h)]
    A = sparse.vstack([*sums, *cuts, -sparse.eye_array(size)], format="csc")
    costs = squareform(pdist(X, "sqeuclidean"))[upper] / 2 / weights
    scale = np.linalg.norm(costs)
    data = {"A": A, "b": np.r_[np.ones(n), k, np.zeros(A.shape[0] - n - 1)], "c": costs / scale}
    cone = {"z": n + 1, "l": A.shape[0] - n - 1 - size, "s": [n]}
    return scs.solve(data, cone, eps_abs=1e-6, eps_rel=1e-6, verbose=False)["info"]["dobj"] * scale


def main() -> None:
    kmbench.lower_bound(np.eye(3), 2)  # loads the kernels
    print("| Data | Samples | k | Gap | Seconds | SCS with all the cuts, seconds |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in *PAPER, "iris", *STUDIES:
        data = kmbench.load_dataset(name)
        k, start = len(set(data.y)), perf_counter()
        proof = kmbench.lower_bound(data.X, k, SECONDS)
        ours, theirs = perf_counter() - start, ""
        if name in PAPER:
            with threadpool_limits(1):
                start = perf_counter()
                assert abs(all_cuts_at_once(data.X, k) / proof.sse - 1) < 1e-3
                theirs = f"{perf_counter() - start:.1f}"
        gap = "proved" if proof.optimal else f"{proof.gap:.3%}"
        print(f"| {name} | {len(data.X)} | {k} | {gap} | {ours:.1f} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
