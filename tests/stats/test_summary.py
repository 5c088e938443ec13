import numpy as np
import pytest

from tests.handmade import result, row


def summary(*rows, **options):
    return result(*rows, **options).summary.set_index("algorithm")


def test_the_correct_count_has_the_accuracys_interval():
    line = summary(row("a", correct=[9, 10] * 3)).loc["a"]
    assert (line.correct_low, line.correct_high) == pytest.approx(
        (10 * line.accuracy_low, 10 * line.accuracy_high)
    )


def test_a_row_by_hand():
    line = summary(row("a", correct=[6, 10, 8, 8], sse=[10, 12, 10 + 1e-11, 11])).loc["a"]
    assert (line.correct, line.accuracy) == pytest.approx((8, 0.8))
    assert (line.correct_p5, line.correct_p95, line.majority_accuracy) == (6, 10, 0.6)
    assert line.best_correct == 6  # the labels would have picked 10
    assert (line.share_lowest_sse, line.trials_needed) == (0.5, 5)
    assert np.isnan(line.iterations)


def test_means_rest_on_the_successful_trials():
    lines = summary(
        row("a", correct=[6, np.nan, 8], status=["ok", "timeout", "ok"]),
        row("dead", status=["error"], sse=np.nan),
    )
    assert list(lines.loc["a", ["trials", "failed", "correct"]]) == [2, 1, 7]
    assert lines.loc["dead", ["correct", "sse", "share_lowest_sse", "difference"]].isna().all()


def test_the_lowest_sse_is_that_of_like_trials():
    lines = summary(
        row("a", sse=[10, 11]),
        row("free", sse=[10, 3, 4, 20], k_found=[2, 5, 5, 1], parameters={"k_max": 9}),
        row("collapsed", sse=[20], k_found=1),
        row("trimmed", sse=[1], outliers=3),
        row("a", sse=[0.1], preprocess="minmax"),
    )
    expected = [0.5, 0.75, 0, np.nan, 1]
    assert list(lines["share_lowest_sse"]) == pytest.approx(expected, nan_ok=True)


def test_differences_are_from_the_named_baseline_and_widen_with_their_number():
    a, b = row("a", correct=[5, 6, 7, 9, 9]), row("b", correct=[5, 5, 5, 6, 9])
    pair, three = summary(a, b, baseline="b"), summary(a, b, a | {"label": "c"}, baseline="b")
    assert pair["difference"].tolist() == pytest.approx([0.12, np.nan], nan_ok=True)
    assert three["difference_low"]["a"] < pair["difference_low"]["a"] < 0.12


def test_without_labels_the_difference_is_in_sse():
    lines = summary(row("a", sse=[10, 12]), row("b", sse=[15, 15], swaps=[1, 2]), classes=None)
    assert (lines["difference"]["b"], lines["mean_swaps"]["b"]) == (4, 1.5)
    assert lines[["accuracy", "majority_accuracy"]].isna().all(axis=None)
