"""Farthest-first seeding, as a kmbench plug-in.

kmbench verify examples/farthest_first.py
kmbench run examples/farthest_first.yaml --plugin examples/farthest_first.py
"""

from typing import Annotated

import numpy as np
from pydantic import Field

import kmbench


@kmbench.seeding("farthest-first", euclidean=True)
def farthest_first(X, k, rng, quantile: Annotated[float, Field(gt=0, le=1)] = 1.0):
    """Each centre is the sample farthest from those before; a lower quantile avoids outliers."""
    chosen = [rng.integers(len(X))]
    nearest = np.full(len(X), np.inf)
    while len(chosen) < k:
        nearest = np.minimum(nearest, ((X - X[chosen[-1]]) ** 2).sum(axis=1))
        wanted = np.quantile(nearest[nearest > 0], quantile, method="higher")
        chosen.append(np.argmax(nearest == wanted))
    return chosen
