"""One assignment step on ill-conditioned data, against SciPy's distances."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from kmbench.engine.arrays import kernel_input
from kmbench.engine.assignment import assign_within_bounds, new_workspace
from kmbench.engine.bounds import new_bounds, reset_bounds
from kmbench.engine.lloyd import lloyd_from
from kmbench.engine.plusplus import kmeans_plusplus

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


def assert_valid(X, centres, labels, bounds):
    distances = cdist(X, centres)
    own = distances[np.arange(len(X)), labels]
    assert np.all(own <= distances.min(axis=1) * (1 + 1e-12))
    assert np.all(own <= bounds.upper)
    distances[np.arange(len(X)), labels] = np.inf
    by_sample = np.concatenate(bounds.lower.transpose(0, 2, 1))[: len(X)]
    assert np.all(distances >= by_sample)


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
    bounds, labels = new_bounds(n, k, 1), np.zeros(n, np.int32)
    reset_bounds(bounds)
    assign_within_bounds(X, centres, labels, bounds, new_workspace(X, k))
    assert_valid(X, centres, labels, bounds)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(
    seed=st.integers(0, 10**6),
    kind=st.sampled_from(list(KINDS)),
    n=st.sampled_from([130, 161, 192]),
    d=st.sampled_from([128, 129, 251, 256, 513, 1100]),
    k=st.sampled_from([2, 5, 70]),
    far_centre=st.booleans(),
    by_centre=st.booleans(),
)
def test_bounds_on_wide_data_hold_as_centres_drift(seed, kind, n, d, k, far_centre, by_centre):
    rng = np.random.default_rng(seed)
    X = kernel_input(KINDS[kind](rng, (n, d)))
    centres = X[:k] + X[-k:] * rng.choice([0, 1e-6, 1])
    if far_centre:
        centres[-1] = 2.0**50
    bounds, labels = new_bounds(n, k, k if by_centre else 1), np.zeros(n, np.int32)
    reset_bounds(bounds)
    workspace = new_workspace(X, k)
    for _ in range(6):
        assign_within_bounds(X, centres, labels, bounds, workspace)
        assert_valid(X, centres, labels, bounds)
        steps = rng.choice([0, 0, 1e-6, 0.01, 1], (k, 1)) * (X[rng.integers(n, size=k)] - centres)
        before, centres = centres, centres + steps
        bounds.drift[:] = np.linalg.norm(centres - before, axis=1) * (1 + 1e-6)


def test_overlapping_clusters_in_many_dimensions_need_under_half_their_distances():
    rng = np.random.default_rng(0)
    X = rng.standard_t(5, (3000, 600)) + rng.normal(0, 0.25, (40, 600))[np.arange(3000) % 40]
    state, outcome = lloyd_from(kernel_input(X), X[rng.choice(3000, 40, replace=False)], None)
    assert np.array_equal(state.labels, cdist(X, state.centres).argmin(axis=1))
    assert outcome.distances < outcome.iterations * 3000 * 40 / 2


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
    kmeans_plusplus(X, None, np.array([seed], np.uint64), centres, draws)
    assert np.array_equal(centres, X[rows])
