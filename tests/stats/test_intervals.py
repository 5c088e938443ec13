import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from kmbench.stats.intervals import (
    TrialValues,
    mean_interval,
    seed_difference,
    subsample_difference,
    time_difference,
)


def sample(values, extremes=(0, 100), deterministic=False):
    return TrialValues(np.array(values, float), np.arange(len(values)), extremes, deterministic)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(5, 300), st.floats(0, 1))
def test_a_share_gets_clopper_and_pearsons_interval(count, share):
    hits = round(share * count)
    expected = stats.binomtest(hits, count).proportion_ci(method="exact")
    found = mean_interval(sample(np.arange(count) < hits, (0, 1)))
    assert found[1:] == pytest.approx(expected, abs=1e-9)


def test_the_limits_are_quantiles_of_randomly_weighted_means():
    rng = np.random.default_rng(0)
    values = rng.choice([55, 61, 70, 72], 30)
    weights = rng.dirichlet(np.ones(31), 50_000)
    low = np.quantile(weights @ [*values, 40], 0.025)
    high = np.quantile(weights @ [*values, 80], 0.975)
    assert mean_interval(sample(values, (40, 80)))[1:] == pytest.approx((low, high), abs=0.2)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=5, max_size=40))
def test_an_interval_holds_its_mean_and_stays_in_range(values):
    mean, low, high = mean_interval(sample(values, (0, 1)))
    assert 0 <= low <= mean <= high <= 1


def test_few_trials_are_exact_only_if_deterministic():
    assert mean_interval(sample([7], deterministic=True)) == (7, 7, 7)
    assert np.isnan(mean_interval(sample([7] * 4)).low)
    exact = [sample([value], deterministic=True) for value in (7, 6)]
    assert seed_difference(*exact) == (1, 1, 1)
    assert seed_difference(sample([7, 7]), sample([6, 6])).sign == 0


def test_rounding_is_no_difference():
    a, b = (sample([value], deterministic=True) for value in (1e11 + 1e-4, 1e11))
    assert seed_difference(a, b) == (0, 0, 0)


def test_with_many_trials_the_difference_is_the_paired_t_interval():
    a, noise = np.random.default_rng(0).uniform(size=(2, 20_000))
    b = a + noise
    expected = stats.ttest_rel(a, b).confidence_interval(1 - 0.05 / 3)
    found = seed_difference(sample(a, (0, 1)), sample(b, (0, 2)), comparisons=3)
    assert found[1:] == pytest.approx(expected, abs=0.15 * (expected.high - expected.low))


@pytest.mark.parametrize(("sizes", "shared"), [((10, 10), 0), ((100, 100), 0.7), ((20, 200), 0.7)])
def test_equal_algorithms_rarely_differ_over_seeds(sizes, shared):
    """Lumpy, skewed scores like k-means', with and without luck that a seed gives to both."""
    rng, alarms = np.random.default_rng(0), []
    for _ in range(500):
        a, b = rng.choice([43, 55, 61, 70], (2, max(sizes)), p=[0.1, 0.2, 0.2, 0.5])
        b = np.where(rng.random(len(a)) < shared, a, b)
        pair = sample(a[: sizes[0]], (36, 72)), sample(b[: sizes[1]], (36, 72))
        alarms.append(seed_difference(*pair).sign != 0)
    assert np.mean(alarms) <= 0.05


def test_the_resampled_interval_by_hand():
    # The deviation is sqrt(2.5) points, and t with 4 degrees of freedom is 2.776445.
    reach = 0.02776445 * np.sqrt(2.5 + 2.5 / 5)
    found = subsample_difference(np.arange(1, 6)[:, None] / 100, np.zeros((5, 1)))
    assert found == pytest.approx((0.03, 0.03 - reach, 0.03 + reach))


def test_the_noise_of_seeds_is_not_taken_for_variation_between_subsamples():
    rng = np.random.default_rng(0)
    a = rng.normal(0, 0.02, (4000, 1)) + rng.normal(0, 0.1, (4000, 10))
    mean, _, high = subsample_difference(a, np.zeros((4000, 1)))
    assert high - mean == pytest.approx(1.96 * 0.02, rel=0.1)


@pytest.mark.parametrize("seeds", [1, 10])
def test_equal_algorithms_rarely_differ_over_subsamples(seeds):
    rng = np.random.default_rng(0)
    pairs = rng.choice([0.5, 0.7, 0.9], (1000, 2, 40, seeds))
    assert np.mean([subsample_difference(a, b).sign != 0 for a, b in pairs]) <= 0.05


def test_failed_draws_are_left_out_and_too_few_give_nothing():
    a = np.array([[0.1]] * 5 + [[np.nan]])
    assert subsample_difference(a, np.zeros((6, 1))) == pytest.approx((0.1, 0.1, 0.1))
    assert np.isnan(subsample_difference(a[1:], np.zeros((5, 1))).value)


def test_times_need_a_wide_gap():
    def sign(a, b):
        return time_difference(np.array(a), np.array(b)).sign

    assert sign([1.0] * 100, [1.9] * 100) == 0
    assert sign([1.0] * 100, [2.1] * 100) == -1
    assert sign([0.004], [1e-5] * 1000) == 0  # one short timing can be a thread switch
    assert sign([0.1], [1e-5] * 1000) == 1
