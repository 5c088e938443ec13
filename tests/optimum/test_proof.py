"""The lower bound is never above the optimum, which brute force finds in exact arithmetic."""

from fractions import Fraction
from functools import cache
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
import scs
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import kmbench
from kmbench.benchmark import exports, plan
from kmbench.optimum import proof
from kmbench.optimum import report as optimum
from kmbench.optimum.relaxation import partition_matrix, violated_cuts
from kmbench.report.writers.markdown import markdown

SOLVE = scs.SCS.solve
seeded = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def exact_optimum(X, k):
    rows = [[Fraction(value) for value in row] for row in X.tolist()]

    @cache
    def sse(members):
        columns = zip(*(rows[i] for i in members), strict=True)
        return sum(sum(x * x for x in each) - sum(each) ** 2 / len(each) for each in columns)

    return min(
        sum(sse(tuple(i for i, own in enumerate((0, *labels)) if own == j)) for j in range(k))
        for labels in product(range(k), repeat=len(X) - 1)
    )


@st.composite
def small_problems(draw):
    """Points on a coarse grid, which gives ties and duplicates, moved, scaled and stretched."""
    shape = draw(st.integers(2, 7)), draw(st.sampled_from([1, 2, 9]))
    X = draw(arrays(float, shape, elements=st.integers(-3, 3), fill=st.nothing()))
    X[0] *= draw(st.sampled_from([1, 1, 1e7]))
    X = (X + draw(st.sampled_from([0, 0.1, 1e9]))) * draw(st.sampled_from([1, 1e-120, 3e100]))
    k = draw(st.integers(1, 3))
    assume(len(np.unique(X, axis=0)) >= k)
    return X, k


@seeded
@given(small_problems(), st.sampled_from([1e-9, 0.1]))
def test_the_bound_is_below_the_optimum_also_when_cut_short(problem, seconds):
    found, best = kmbench.lower_bound(*problem, seconds=seconds), exact_optimum(*problem)
    assert 0 <= Fraction(found.bound) <= best <= found.sse * (1 + 1e-9)
    assert not found.optimal or found.sse <= best * (1 + 1e-6)


@seeded
@given(small_problems(), st.sampled_from([1e-9, 1e-3, 1, 1e12, 1e300, np.nan]), st.integers(0, 99))
def test_the_bound_is_below_the_optimum_whatever_the_solver_returns(problem, noise, seed):
    rng = np.random.default_rng(seed)

    def corrupted(solver, **start):
        solution = SOLVE(solver, **start)
        for name in "xy":
            solution[name] = solution[name] + noise * rng.normal(size=len(solution[name]))
        return solution

    with patch.object(scs.SCS, "solve", corrupted):
        found = kmbench.lower_bound(*problem, seconds=0.03)
    assert 0 <= Fraction(found.bound) <= exact_optimum(*problem)


def test_no_partition_breaks_a_cut_and_a_fractional_point_does():
    none = np.empty((0, 3), int)
    for labels in product(range(3), repeat=5):
        assert not len(violated_cuts(partition_matrix(np.array(labels)), 3, none))
    chain = np.array([[0.4, 0.3, 0.3], [0.3, 0.7, 0], [0.3, 0, 0.7]])  # 0.3 + 0.3 > 0.4 + 0
    assert violated_cuts(chain, 2, none).tolist() == [[0, 1, 2]]


def test_a_hand_worked_optimum_is_proved():
    found = kmbench.lower_bound([[0], [1], [2], [10], [14]], 2)
    assert found.optimal is True
    assert found.sse == pytest.approx(10) and found.bound == pytest.approx(10)
    assert found.labels[2] != found.labels[3]


@pytest.mark.parametrize(
    ("X", "k", "message"),
    [
        (np.zeros((601, 2)), 1, "at most 600 samples"),
        ([[0], [0], [1]], 3, "only 2 distinct"),
        ([[0], [np.nan]], 1, "missing"),
        ([1, 2, 3], 2, "matrix of numbers"),
        ([[0], [1]], 0, "k should be"),
    ],
)
def test_bad_input_is_refused(X, k, message):
    with pytest.raises(kmbench.InputError, match=message):
        kmbench.lower_bound(X, k)


POOR = {"name": "kmeans", "init": "partition", "max_iter": 1}
COLON = {"dataset": "colon-2000", "algorithm": POOR, "trials": 2, "prove": 30}


def test_a_run_reports_the_optimum_that_its_trials_missed_and_stores_it(tmp_path):
    result = kmbench.run(COLON, out=tmp_path, jobs=1)
    [line] = result.summary.to_dict("records")
    # The lowest SSE of a separate implementation of global k-means.
    assert line["reference_sse"] == pytest.approx(1.6662529282e10, rel=1e-10)
    assert line["reference_sse"] * (1 - 1e-6) < line["lower_bound"] <= line["reference_sse"]
    assert (line["reference"], line["share_lowest_sse"]) == ("optimum", 0)
    assert line["optimum_accuracy"] == 33 / 62
    assert len(result.trials) == 2
    text = markdown(kmbench.load_result(tmp_path).report)
    assert "optimal (proved)" in text and "a lower SSE than any trial" in text
    X, labels = kmbench.load_dataset("colon-2000").X, exports.assignments(result)["proof"]
    sse = sum(X[labels == j].var(axis=0).sum() * (labels == j).sum() for j in range(2))
    assert sse == pytest.approx(line["reference_sse"])
    with patch.object(proof, "prove", side_effect=AssertionError):
        again = kmbench.run(COLON, out=tmp_path, jobs=1, trials=3)
    assert again.summary["lower_bound"][0] == line["lower_bound"]


def test_an_open_gap_is_rounded_up_and_a_wrong_best_sse_is_named():
    dataset = {"name": "colon-2000", "best_sse": 1e6}
    result = kmbench.run(COLON | {"dataset": dataset, "prove": 1e-9}, jobs=1)
    [comparison] = result.comparisons
    stated = float(optimum.optimality(comparison).split()[1].rstrip("%")) / 100
    gap = comparison.lowest_found / comparison.lower_bound - 1
    assert gap <= stated < 1.1 * gap
    assert "must be wrong: it is below the bound" in markdown(result.report)


def test_the_report_says_when_there_is_no_bound(monkeypatch):
    monkeypatch.setattr("kmbench.optimum.relaxation.safe_bound", lambda *arguments: 0.0)
    text = markdown(kmbench.run(COLON | {"prove": 1e-9}, jobs=1).report)
    assert "On colon-2000, the solver found no lower bound in the time given." in text
    assert "no bound within the time limit" in text


def test_a_run_refuses_too_many_samples_and_goes_on_without_the_extra(monkeypatch):
    config = COLON | {"dataset": {"name": "blobs", "n": 601}}
    with pytest.raises(kmbench.InputError, match=r"at most 600 samples.*remove 'prove'"):
        kmbench.run(config)
    monkeypatch.setattr(plan, "can_prove", lambda: False)
    result = kmbench.run(config)
    assert result.summary["lower_bound"].isna().all()
    assert "pip install" in markdown(result.report)
