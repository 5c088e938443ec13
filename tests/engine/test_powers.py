import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmbench.engine.powers import fill_powers


@settings(derandomize=True, deadline=None)
@given(
    bases=st.lists(st.just(0.0) | st.floats(1e-300, 1), min_size=1, max_size=20),
    exponent=st.floats(1e-6, 1e9),
)
def test_powers_are_numpys(bases, exponent):
    bases = np.array([*bases, 1.0])
    fill_powers(bases, exponent, powers := np.empty_like(bases))
    assert powers == pytest.approx(bases**exponent, rel=1e-12, abs=1e-300)
    assert powers[-1] == 1
