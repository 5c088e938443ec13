import numpy as np
import pytest

import kmbench
from tests.handmade import result, row


def test_without_best_sse_the_gap_is_to_the_lowest_that_any_row_found():
    made = result(
        row("a", sse=[11, 12, np.nan], status=["ok", "ok", "error"]),
        row("b", sse=[10, 10.005]),
        row("many", sse=[1], k_found=5),
        classes=None,
    )
    expected = [0.1, 0.2, np.nan, 0, 5e-4, np.nan]
    assert made.trials["gap"].tolist() == pytest.approx(expected, nan_ok=True)
    assert made.summary["success"].tolist() == [0, 1, 0]
    assert set(made.summary["reference"]) == {"lowest found"}


@pytest.mark.parametrize(
    ("best_sse", "reached"), [(78.8514, True), (78.851, True), (78.8513, False), (70, False)]
)
def test_the_lowest_sse_is_the_best_known_to_the_digits_given(best_sse, reached):
    config = {"dataset": {"name": "iris", "best_sse": best_sse}, "algorithm": "kmeans++"}
    made = kmbench.run(config, trials=20)
    [line] = made.summary.itertuples()
    assert (line.share_lowest_sse > 0) == reached
    assert (line.reference, line.reference_sse) == ("best_sse", best_sse)
    assert made.trials["gap"].tolist() == pytest.approx(made.trials["sse"] / best_sse - 1)


def test_success_goes_by_the_classes_unless_a_tolerance_is_stated():
    trials = row("a", sse=[10, 10.1, 12, 12], centroid_index=[1, 0, 0, 0])
    assert result(trials).trials["success"].tolist() == [0, 1, 1, 1]
    assert result(trials, tolerance=0.02).trials["success"].tolist() == [1, 1, 0, 0]
    assert result(trials, classes="ABCABC").trials["success"].tolist() == [1, 0, 0, 0]


def test_a_perfect_fit_has_no_gap():
    assert result(row("a", sse=[0, 1])).summary["gap"].item() == 0
