"""Verdicts: first on results made by hand, and then on real runs whose truth is known."""

import numpy as np
import pytest

import kmbench
from kmbench.benchmark.result import BenchmarkResult
from kmbench.core.result import Row
from tests.handmade import result, row

CLASSES = "A" * 100 + "B" * 100


def verdict(ours, baseline, **options):
    rows = row("base", deterministic=True, **baseline), row("ours", deterministic=True, **ours)
    return result(*rows, classes=CLASSES, **options).summary["verdict"].tolist()[1]


@pytest.mark.parametrize(
    ("correct", "subsamples", "expected"),
    [
        (170, [84, 86] * 10, "better"),
        (130, [64, 66] * 10, "worse"),
        (152, [70, 82] * 10, "undecided"),  # a gain that other samples would not repeat
        (150, [84, 86] * 10, "undecided"),  # a gain on half-samples alone
        (150, [75] * 20, "equal"),
        (170, [], "untested"),
    ],
)
def test_agreement_with_the_classes_is_judged_on_the_subsamples(correct, subsamples, expected):
    baseline = {"correct": [150], "subsamples": [75] * 20}
    assert verdict({"correct": [correct], "subsamples": subsamples}, baseline) == expected


@pytest.mark.parametrize(
    ("sse", "expected"), [(9.998, "better"), (9.9995, "equal"), (10.002, "worse")]
)
def test_sse_is_judged_over_seeds_with_a_margin(sse, expected):
    assert verdict({"sse": [sse]}, {"sse": [10]}, measure="sse") == expected


def test_less_than_one_sample_is_never_better():
    rows = [
        row("base", correct=[150] * 5000, subsamples=[75] * 40),
        row("ours", correct=[150, 151] * 2500, subsamples=[75.25] * 40),
    ]
    line = result(*rows, classes=CLASSES).summary.iloc[1]
    assert line["difference_low"] > 0 and line["resampled_low"] > 0
    assert line["verdict"] == "equal"


def test_pipelines_are_compared_like_methods():
    def under(pipeline, correct):
        return row("a", preprocess=pipeline, correct=[correct] * 5, subsamples=[correct / 2] * 9)

    made = result(under("raw", 150), under("log", 190), under("same", 150), classes=CLASSES)
    assert made.summary["pipeline_verdict"].tolist() == ["baseline", "better", "equal"]
    assert "pipeline_verdict" not in made.by_measure("sse").summary


def test_a_measure_that_needs_labels_is_refused_without():
    with pytest.raises(kmbench.InputError, match="needs labels"):
        result(row("a", sse=[1]), classes=None).by_measure("ARI")


def test_copies_of_a_method_are_equal_and_untested_without_subsamples():
    copies = ["kmeans++", {"name": "kmeans++", "label": "copy"}]
    config = {"dataset": "iris", "algorithms": copies, "trials": 20}
    assert kmbench.run(config).summary["verdict"].tolist() == ["baseline", "equal"]
    assert kmbench.run(config, measure="sse").summary["verdict"].tolist() == ["baseline", "equal"]
    assert kmbench.run(config, resamples=0).summary["verdict"].tolist() == ["baseline", "untested"]


@pytest.mark.parametrize("measure", ["accuracy", "ari", "sse", "share_lowest_sse"])
def test_seed_intervals_allow_for_rare_failures(measure):
    """About one start in a hundred fails here, so twenty trials mostly show none."""
    greedy = {"name": "kmeans", "init": "greedy-kmeans++"}
    whole = kmbench.run({"dataset": "iris", "algorithm": greedy, "trials": 10_000})
    [source], truth = whole.rows, whole.summary[measure].item()
    assert 0 < np.mean(source.values("sse") > 100) < 0.03
    parts = [
        Row(source.data, str(start), 3, source.method, trials, source.resamples, np.nan)
        for start in range(0, 2000, 20)
        for trials in [source.trials.take(np.arange(start, start + 20))]
    ]
    lines = BenchmarkResult(whole.manifest | {"config": {}}, parts).summary
    covered = (lines[f"{measure}_low"] <= truth) & (truth <= lines[f"{measure}_high"])
    assert covered.mean() >= 0.9
