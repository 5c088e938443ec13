import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kmbench.engine.simd import DOUBLES
from kmbench.methods.subspace.merging import fill_eigenvalues


def eigenvalues(matrices):
    d = matrices.shape[1]
    lower = np.ascontiguousarray(matrices[:, *np.tril_indices(d)].T)
    values, squares = np.zeros((2, d, DOUBLES))
    fill_eigenvalues(lower, values, squares)
    return values.T


def covariance(rng, d, kind):
    if kind == "diagonal":
        matrix = np.diag(rng.integers(1, 3, d).astype(float))
    elif kind == "repeated":
        rotation = np.linalg.qr(rng.normal(size=(d, d)))[0]
        matrix = rotation * rng.integers(1, 3, d) @ rotation.T
    elif kind == "categories":
        rows = np.r_[np.eye(d)[:1], rng.integers(2, size=(rng.integers(1, 4), d))]
        matrix = rows.T @ rows
    else:
        rows = rng.normal(size=(rng.integers(1, 2 * d + 1), d)) * 10 ** rng.uniform(-9, 0, d)
        matrix = rows.T @ rows
    return matrix / matrix.trace()


KINDS = st.sampled_from(["diagonal", "repeated", "categories", "graded"])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(seed=st.integers(0, 10**6), d=st.integers(1, 40), kind=KINDS)
def test_they_are_lapacks(seed, d, kind):
    rng = np.random.default_rng(seed)
    matrices = np.array([covariance(rng, d, kind) for _ in range(DOUBLES)])
    assert eigenvalues(matrices) == pytest.approx(np.linalg.eigvalsh(matrices), rel=0, abs=1e-14)


def test_no_lane_affects_another():
    rng = np.random.default_rng(0)
    first, second = np.array([covariance(rng, 12, "graded") for _ in range(2 * DOUBLES)]).reshape(
        2, DOUBLES, 12, 12
    )
    second[-1] = first[0]
    assert np.array_equal(eigenvalues(first)[0], eigenvalues(second)[-1])
