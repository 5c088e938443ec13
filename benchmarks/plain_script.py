"""The peer of `kmbench run`: 5,000 scored k-means trials with scikit-learn and joblib."""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix


def trial(X: np.ndarray, y: np.ndarray, seed: int) -> dict[str, float]:
    model = KMeans(2, init="random", n_init=1, tol=0, random_state=seed).fit(X)
    table = contingency_matrix(y, model.labels_)
    return {
        "correct": table[linear_sum_assignment(table, maximize=True)].sum(),
        "ari": adjusted_rand_score(y, model.labels_),
        "nmi": normalized_mutual_info_score(y, model.labels_),
        "sse": model.inertia_,
        "iterations": model.n_iter_,
    }


def run(X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    rows = Parallel(n_jobs=2)(delayed(trial)(X, y, seed) for seed in range(5000))
    return pd.DataFrame(rows).describe()


if __name__ == "__main__":
    print(run(**np.load(sys.argv[1])))
