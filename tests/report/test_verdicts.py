"""What the verdicts' tables and sentences say of awkward results."""

from dataclasses import replace

import numpy as np
import pytest

from kmbench.report.blocks import Strong
from kmbench.report.formatting import listed
from kmbench.report.writers.latex import escape
from kmbench.report.writers.markdown import markdown
from kmbench.stats.measures import MEASURES
from tests.benchmark.test_document import by_title, prose
from tests.handmade import result, row
from tests.report.test_main_table import table_of

DEAD = {"status": ["error"] * 5, "message": "boom"}


def test_times_of_pipelines_are_medians_in_ms_and_marked_if_one_was_reduced():
    raw = row("a", preprocess="raw", seconds=[0.02, 0.02, 5])
    made = result(raw, row("a", preprocess="few", seconds=[0.001] * 3), measure="seconds")
    assert "†" not in markdown(made.report) and "different code" not in made.report[0].text
    made = replace(made, rows=[replace(made.rows[0], ran_as="compiled, reduced"), made.rows[1]])
    blocks = made.report
    line = by_title(blocks)["Time (ms) on toy at k = 2, compared with the pipeline raw"]["a"]
    assert list(line.values()) == ["a", "few†", "1", "-19", "-20 to -8.17", "better"]
    assert blocks[0].text.startswith("On toy, a after few has the lowest median time, 1 ms.")
    assert "run different code" in blocks[0].text
    assert "the reduction is not timed" in prose(blocks)


@pytest.mark.parametrize("measure", [name for name, each in MEASURES.items() if each.better])
def test_a_baseline_that_failed_is_named_as_the_cause(measure):
    scores = dict.fromkeys(["ari", "nmi", "centroid_index", "total_iterations", "distances"], 1)
    blocks = result(row("a", **DEAD), row("b", correct=[7] * 5, **scores), measure=measure).report
    assert "b has the" in blocks[0].text and "No other method has a comparable" in blocks[0].text
    assert "Name another method as the config's `baseline`" in prose(blocks)
    assert " nan " not in markdown(blocks)


def test_a_row_that_cannot_be_compared_is_not_said_to_be_beaten():
    rows = [row("a", sse=[10] * 50), row("b", sse=[20] * 50), row("c", sse=[1] * 50, outliers=3)]
    assert "better than 1 of the 2 other methods" in result(*rows, classes=None).report[0].text


def test_one_trial_claims_no_spread_and_no_test():
    rows = [row("a", sse=[10]), row("b", sse=[20])]
    assert "needs at least 5 trials" in result(*rows, classes=None).report[0].text
    caption = table_of(*rows, classes=None).title
    assert caption.startswith("SSE, from one trial.") and "That test needs 5 trials." in caption


def test_too_few_subsamples_count_as_none():
    counts = {"a": [9, 10], "b": [5, 6]}
    rows = [row(label, correct=both * 9, subsamples=[3, 4]) for label, both in counts.items()]
    assert "A verdict needs at least 5 subsamples" in prose(result(*rows).report)
    table = table_of(*rows)
    assert "across random seeds" in table.title
    assert [isinstance(cell, Strong) for cell in table.rows[0][1:]] == [True, False]


def test_failures_name_their_pipeline_and_k():
    rows = [row("a", preprocess=name, k=k, **DEAD) for name in ("raw", "log") for k in (2, 3)]
    places = list(by_title(result(*rows).report)["Failed trials"])
    assert places == ["toy, raw, k = 2", "toy, raw, k = 3", "toy, log, k = 2", "toy, log, k = 3"]
    assert listed(places[:3]) == "toy, raw, k = 2; toy, raw, k = 3 and toy, log, k = 2"


@pytest.mark.parametrize(("best_sse", "beaten"), [(12.35, True), (12.346, False), (np.nan, False)])
def test_a_trial_below_best_sse_is_news(best_sse, beaten):
    made = result(row("a", sse=[12.3456]), classes=None)
    made = replace(made, rows=[replace(made.rows[0], known_sse=best_sse)])
    sentence = "is below the config's best_sse on toy (12.3456 against 12.35)."
    assert (sentence in prose(made.report)) == beaten


def test_latex_keeps_dashes_and_decomposed_accents():
    assert escape("a---b") == "a-{}-{}-b"
    assert escape("e\N{COMBINING ACUTE ACCENT}\N{EN DASH}") == r"é\textendash{}"
