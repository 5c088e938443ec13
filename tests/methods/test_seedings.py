import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from benchmarks.seedings import PEERS
from kmbench.core.problem import Problem
from kmbench.data.generators import gaussians
from kmbench.engine.seeds import trial_seeds
from kmbench.methods.registry import seedings

shapes = given(st.integers(0, 999), st.integers(7, 40), st.sampled_from([1, 2, 9, 60]))
quick = settings(max_examples=25, derandomize=True, deadline=None)


def starts(name, problem, k, trials=1, **parameters):
    streams = trial_seeds(0, 0, trials).reshape(trials, 1)
    return seedings()[name].function(problem, k, streams, **parameters)


def potential(X, centres):
    return cdist(X, centres, "sqeuclidean").min(axis=1).sum()


@shapes
@quick
def test_each_centre_of_maximin_is_the_farthest_sample(seed, n, d):
    problem = Problem(np.random.default_rng(seed).integers(99, size=(n, d)), reduce=False)
    k = problem.count_distinct(6)
    for centres in starts("maximin", problem, k, 2).centres:
        for j in range(1, k):
            farthest = cdist(problem.X, centres[:j]).min(axis=1).argmax()
            assert centres[j].tolist() == problem.X[farthest].tolist()


@pytest.mark.parametrize("name", ["var-part", "pca-part"])
@shapes
@quick
def test_divisive_seedings_against_numpy(name, seed, n, d):
    X = np.random.default_rng(seed).normal(size=(n, d))
    problem = Problem(X)
    ours, theirs = problem.centres(starts(name, problem, 5).labels[0]), PEERS[name](X, 5, None)
    assert cdist(theirs, ours).min(axis=1) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("name", ["kmeans-parallel", "bradley-fayyad"])
def test_random_seedings_start_as_well_as_versions_on_scikit_learn(name):
    X, rng = gaussians(n=600, k=8)[0], np.random.default_rng(0)
    ours = [potential(X, centres) for centres in starts(name, Problem(X), 8, 400).centres]
    theirs = [potential(X, PEERS[name](X, 8, rng)) for _ in range(40)]
    error = np.std(ours) / np.sqrt(len(theirs))
    assert np.mean(ours) == pytest.approx(np.mean(theirs), abs=3 * error)
    plain = [potential(X, centres) for centres in starts("kmeans++", Problem(X), 8, 400).centres]
    assert np.mean(plain) > np.mean(ours) + 6 * error


def test_kmeans_parallel_samples_until_it_has_k_candidates():
    X = np.arange(12.0).repeat(3)[:, None]
    found = starts("kmeans-parallel", Problem(X), 12, 5, oversampling=0.1, rounds=1)
    assert (np.sort(found.centres[..., 0]) == np.arange(12)).all()


def test_kmeans_parallel_counts_a_pass_for_each_candidate():
    X = np.random.default_rng(0).normal(size=(20_000, 3))
    passes = starts("kmeans-parallel", Problem(X), 4, 20).distances.mean() / len(X)
    assert passes == pytest.approx(1 + 5 * 2 * 4, rel=0.1)
