"""The farthest pair, against all of SciPy's distances."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kmbench.engine.arrays import kernel_input
from kmbench.engine.diameter import farthest_pair


def on_a_sphere(rng, shape):
    X = rng.normal(size=shape)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_t(3, shape),
    "many ties": lambda rng, shape: rng.integers(2, size=shape).astype(float),
    "sphere": on_a_sphere,
}


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(list(KINDS)),
    members=st.sampled_from([9, 513, 640, 901]),
    d=st.sampled_from([2, 9, 130, 300]),
)
def test_it_finds_the_first_of_the_farthest_pairs(seed, kind, members, d):
    rng = np.random.default_rng(seed)
    X = kernel_input(KINDS[kind](rng, (1000, d)))
    rows = np.sort(rng.choice(1000, members, replace=False))
    radii = np.linalg.norm(X - X[rows].mean(axis=0), axis=1)
    squared = cdist(X[rows], X[rows], "sqeuclidean")
    first = np.argwhere(squared >= squared.max() * (1 - 1e-12))[0]
    assert farthest_pair(X, rows.copy(), radii) == tuple(rows[first])
