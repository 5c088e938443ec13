from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from kmbench.data.generators import subspaces
from kmbench.engine.arrays import kernel_input
from kmbench.methods.common.coassociation import combine
from kmbench.methods.hk_ensemble import divide_parents, merge_guarded, split_large
from kmbench.methods.subspace.oriented_clusters import fit_subspaces
from kmbench.stats.measures import score


def lies_within(fine, coarse):
    return len(set(zip(fine, coarse, strict=True))) == len(set(fine))


def test_stage_3_cuts_each_parent_as_far_as_it_can():
    X, parents = kernel_input(np.c_[[0, 1, 8, 9, 20, 50, 50, 51]]), np.int32([0] * 5 + [1] * 3)
    members, _ = divide_parents(X, parents, np.array([3, 2]))
    assert members.tolist() == [[0, 0, 2, 2, 1, 3, 3, 4], [0, 0, 0, 0, 1, 2, 2, 3]]


def test_stage_4_leaves_only_equal_rows_above_the_threshold():
    X = kernel_input(np.r_[np.random.default_rng(0).normal(size=(80, 2)), np.full((20, 2), 0.1)])
    before = np.arange(100, dtype=np.int32) % 2
    after, _ = split_large(X, before, 7)
    assert lies_within(after, before)
    assert set(after) == set(range(after.max() + 1))
    assert set(np.flatnonzero(np.bincount(after) > 7)) == set(after[80:])
    assert np.count_nonzero(np.isin(after, after[80:])) == 20


@settings(derandomize=True, deadline=None, max_examples=15)
@given(seed=st.integers(0, 10**6), dim=st.integers(1, 4))
def test_stage_5_matches_guards_recomputed_from_the_points(seed, dim):
    X = kernel_input(np.random.default_rng(seed).normal(size=(90, 4)))
    parents, _, bases, *_ = fit_subspaces(X, np.arange(90, dtype=np.int32) % 3, dim, np.cov(X.T))
    members, _ = divide_parents(X, parents, np.array([5]))

    def mse(rows, parent):
        return (X[list(rows)] @ bases[parent].T).var(axis=0).sum()

    def gap(pair):
        return np.linalg.norm(X[list(pair[0])].mean(axis=0) - X[list(pair[1])].mean(axis=0))

    clusters = [tuple(np.flatnonzero(members[0] == j)) for j in range(members.max() + 1)]
    refused = set()
    while len(clusters) > 3 and (untried := set(combinations(clusters, 2)) - refused):
        a, b = min(untried, key=gap)
        main = np.bincount(parents[list(a + b)]).argmax()
        if mse(a + b, main) <= (1 + 1e-9) * mse(np.flatnonzero(parents == main), main):
            clusters[clusters.index(a)] = a + b
            clusters.remove(b)
        else:
            refused.add((a, b))

    merged, count = merge_guarded(X, members, parents, bases)
    assert count == len(refused)
    assert [set(np.flatnonzero(merged[0] == j)) for j in range(merged.max() + 1)] == [
        set(cluster) for cluster in clusters
    ]


def test_the_stages_follow_one_another(run_trials, iris):
    fit = run_trials("hk-ensemble", iris, 3, max_size=9).fits[0]
    stages = fit.model()["stage_labels"]
    assert np.array_equal(stages[2], run_trials("orclus", iris, 3).labels[0])
    for divided, split, merged in zip(stages[3], stages[4], stages[5], strict=True):
        assert lies_within(divided, stages[2])
        assert lies_within(split, divided)
        assert lies_within(split, merged)
        assert np.bincount(split).max() <= 9
    counts = {stage: sum(len(set(member)) for member in stages[stage]) for stage in (3, 4, 5)}
    assert fit.details["splits"] == counts[4] - counts[3] > 0
    assert fit.details["merges"] == counts[4] - counts[5] > 0


@pytest.mark.parametrize("stage", [3, 4, 5])
def test_without_the_additions_the_result_is_the_first_member(run_trials, iris, stage):
    whole = run_trials("hk-ensemble", iris, 3).fits[0].model()["stage_labels"]
    bare = run_trials("hk-ensemble", iris, 3, last_stage=stage, consensus=False, refine=False)
    assert adjusted_rand_score(whole[stage][0], bare.labels[0]) == 1


@pytest.mark.parametrize("seed", range(3))
def test_finds_rotated_subspaces(run_trials, seed):
    X, classes = subspaces(seed=seed)
    assert (
        score(run_trials("hk-ensemble", X, 3, trials=5).labels, classes)["accuracy"].mean() > 0.95
    )


def test_the_merged_members_are_combined_and_then_refined(run_trials):
    X = kernel_input(np.random.default_rng(0).normal(size=(120, 3)))
    bare, refined = (
        run_trials("hk-ensemble", X, 3, subspace_dim=3, refine=each).fits[0]
        for each in (False, True)
    )
    stages = bare.model()["stage_labels"]
    assert np.array_equal(bare.labels, combine(X, stages[5], 3))
    lloyd = KMeans(3, init=[X[bare.labels == j].mean(axis=0) for j in range(3)], tol=0).fit(X)
    assert np.array_equal(refined.labels, lloyd.labels_)
    assert max(np.bincount(member).max() for member in stages[4]) == 120 / (4 * 3)
