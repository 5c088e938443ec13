"""The benchmark's tables, and its edits to docs/performance.md."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

from benchmarks.fits import sse_of_labels
from benchmarks.page import END, START, replace_sections, timing_table
from benchmarks.timing import Job, SelfTimed


def reporting(*seconds):
    return lambda seed: SelfTimed(seconds[seed])


def missing(seed):
    raise ImportError


def test_rows_give_the_median_the_spread_and_the_speed_up():
    job = Job({"fit": reporting(2, 1, 3)}, {"slow": reporting(8, 8, 8), "absent": missing})
    assert list(timing_table([job]))[2:] == [
        "| fit | 2 ±50% | slow | 8 ±0% | 4x |  |",
        "| fit | 2 ±50% | absent | not installed |  |  |",
    ]


def test_an_import_error_in_kmbench_is_not_taken_for_a_missing_peer():
    with pytest.raises(ImportError):
        list(timing_table([Job({"fit": missing})]))


def test_a_new_section_replaces_only_its_own_text():
    def page(measured):
        return f"### Method\n\n{START}\n{measured}\n{END}\nEnd\n"

    old = page("old\n\n### A\n\na\n\n### Removed\n\nr\n\n### C\n\nc")
    new = replace_sections(old, {"B": "b", "C": "c2"}, ["A", "B", "C", "Unmeasured"], "new")
    assert new == page("new\n\n### A\n\na\n\n### B\n\nb\n\n### C\n\nc2")


def test_the_cost_of_a_partition_is_scikit_learns_inertia():
    X = np.random.default_rng(0).normal(50, 1, (60, 3))
    model = KMeans(4, tol=0, random_state=0).fit(X)
    assert sse_of_labels(X)(model.labels_) == pytest.approx(model.inertia_)
