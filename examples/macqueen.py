"""MacQueen's online k-means, as a kmbench plug-in.

kmbench verify examples/macqueen.py
kmbench run examples/macqueen.yaml --plugin examples/macqueen.py
"""

import numpy as np
from pydantic import PositiveInt

import kmbench


@kmbench.algorithm("macqueen")
def macqueen(X, k, rng, passes: PositiveInt = 10):
    """Online k-means, which updates the nearest centre after each sample."""
    centres = rng.choice(np.unique(X, axis=0), k, replace=False)
    counts = np.ones(k)
    labels = np.full(len(X), -1)
    for iteration in range(1, passes + 1):
        previous = labels.copy()
        for i in rng.permutation(len(X)):
            labels[i] = nearest = ((centres - X[i]) ** 2).sum(axis=1).argmin()
            counts[nearest] += 1
            centres[nearest] += (X[i] - centres[nearest]) / counts[nearest]
        if np.array_equal(labels, previous):
            return kmbench.Fit(labels, iterations=iteration, converged=True)
    return kmbench.Fit(labels, iterations=passes, converged=False)
