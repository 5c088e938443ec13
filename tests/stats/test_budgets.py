from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmbench.stats.budgets import excess_within, expected_best, trials_needed
from tests.handmade import result, row


@pytest.mark.parametrize(
    ("share", "needed"), [(1, 1), (0.95, 1), (0.5, 5), (0.28, 10), (0, np.nan)]
)
def test_trials_needed(share, needed):
    assert trials_needed(share) == pytest.approx(needed, nan_ok=True)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=5), st.integers(1, 4))
def test_expected_best_against_enumeration(values, restarts):
    expected = np.mean([min(drawn) for drawn in product(values, repeat=restarts)])
    assert expected_best(np.array(values), [restarts]) == pytest.approx([expected])


def test_a_budget_buys_whole_restarts():
    [made] = result(row("a", sse=[10, 12], seconds=1.0)).rows
    excess = excess_within(made, 10, np.array([0.9, 1, 2.9]))
    assert excess == pytest.approx([np.nan, 0.1, 0.05], nan_ok=True)
