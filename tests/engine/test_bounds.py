"""One assignment step on awkward data, against SciPy's distances."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kmbench.engine.arrays import kernel_input
from kmbench.engine.bounds import assign_within_bounds, group_size, new_workspace
from kmbench.engine.lloyd import new_state
from kmbench.engine.plus_plus import plus_plus

KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "sparse": lambda rng, shape: 1000.0 * (rng.random(shape) < 1 / shape[1]),
    "signs": lambda rng, shape: np.ones(shape) * rng.choice([-1, 1], (shape[0], 1)),
    "lengths": lambda rng, shape: rng.normal(size=shape) * 10 ** rng.uniform(-25, 9, (shape[0], 1)),
    "far apart": lambda rng, shape: (
        rng.normal(size=shape) + 1e5 * rng.integers(2, size=(shape[0], 1))
    ),
}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(list(KINDS)),
    n=st.sampled_from([37, 513, 545]),
    d=st.sampled_from([1, 2, 4, 5, 26, 27, 249, 251, 600]),
    k=st.sampled_from([1, 2, 5, 33]),
    far_centre=st.booleans(),
)
def test_bounds_hold_and_labels_are_nearest(seed, kind, n, d, k, far_centre):
    rng = np.random.default_rng(seed)
    X = kernel_input(KINDS[kind](rng, (n, d)))
    centres = X[:k] + X[-k:] * rng.choice([0, 1e-6, 1])
    if far_centre:
        centres[-1] = 2.0**50
    state = new_state(X, k)
    assign_within_bounds(X, centres, state.labels, state.bounds, new_workspace(X, k))

    distances = cdist(X, centres)
    own = distances[np.arange(n), state.labels]
    assert np.all(own <= distances.min(axis=1) * (1 + 1e-12))
    assert np.all(own <= state.bounds.upper)
    distances[np.arange(n), state.labels] = np.inf
    rivals = np.minimum.reduceat(distances, range(0, k, group_size(X, k)), axis=1)
    assert np.all(rivals >= state.bounds.lower.T)


def splitmix_uniforms(state):
    while True:
        state = value = (state + 0x9E3779B97F4A7C15) % 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        yield ((value ^ value >> 31) >> 11) / 2**53


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(["normal", "far apart"]),
    n=st.sampled_from([50, 577, 640]),
    d=st.sampled_from([2, 20, 50, 300]),
    draws=st.sampled_from([1, 3, 6]),
)
def test_screened_seeding_draws_what_the_plain_one_does(seed, kind, n, d, draws):
    X = kernel_input(KINDS[kind](np.random.default_rng(seed), (n, d)))
    uniforms = splitmix_uniforms(seed)
    rows = [int(next(uniforms) * n)]
    while len(rows) < 12:
        weights = cdist(X, X[rows], "sqeuclidean").min(axis=1)
        amounts = [next(uniforms) * weights.sum() for _ in range(draws)]
        drawn = np.searchsorted(weights.cumsum(), amounts)
        left = np.minimum(cdist(X[drawn], X, "sqeuclidean"), weights).sum(axis=1)
        rows.append(drawn[np.argmax(left <= left.min() * (1 + 1e-12))])
    centres = np.empty((12, d))
    plus_plus(X, np.array([seed], np.uint64), centres, draws)
    assert np.array_equal(centres, X[rows])
