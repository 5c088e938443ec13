import numpy as np
import pandas as pd
import pytest

from kmbench.stats import ranking
from kmbench.stats.comparison import comparisons_of
from kmbench.stats.measures import MEASURES
from kmbench.stats.ranking import holm, study_scores
from tests.handmade import result, row


def rank(scores, baseline):
    return ranking.rank(scores, baseline, MEASURES["accuracy"])


def test_holm_by_hand():
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_ranking_by_hand():
    gaps = np.arange(1, 9) / 100
    found = rank(pd.DataFrame({"base": 0.5, "up": 0.5 + gaps, "down": 0.5 - gaps}), "base")
    assert found.table["rank"].to_dict() == {"up": 1, "base": 2, "down": 3}
    assert list(found.table.loc["up", ["wins", "ties", "losses", "p"]]) == [8, 0, 0, 4 / 256]
    assert found.friedman_p == pytest.approx(np.exp(-8))  # chi-squared is 16, on 2 degrees


def test_an_sse_of_zero_leaves_the_others_their_order():
    sse = {"x": (0, 5, 3), "y": (0, 0, 0)}
    rows = [row(a, dataset=d, sse=[x]) for d in sse for a, x in zip("abc", sse[d], strict=True)]
    ranks = ranking.mean_ranks(result(*rows, classes=None).comparisons)
    assert ranks.to_dict() == {"a": 1.5, "b": 2.5, "c": 2}


def test_all_ties_and_too_few_studies():
    tied = rank(pd.DataFrame(0.5, range(8), list("abc")), "a")
    assert (tied.friedman_p, tied.table["p"]["b"], tied.table["ties"]["b"]) == (1, 1, 8)
    few = rank(pd.DataFrame({"a": [0.1] * 5, "b": [0.9] * 5}), "a")
    assert not few.testable
    assert few.table["p"].isna().all()


def test_equal_algorithms_are_rarely_ranked_apart():
    rng = np.random.default_rng(1)
    rankings = [rank(pd.DataFrame(rng.random((13, 4))), 0) for _ in range(150)]
    assert np.mean([(each.table["p"] < 0.05).any() for each in rankings]) <= 0.07
    assert np.mean([each.friedman_p < 0.05 for each in rankings]) <= 0.08


def test_variants_of_a_study_count_once_and_partial_rows_not_at_all():
    counts = {"leukemia-50": 9, "leukemia-3859": 7, "colon-2000": 5}
    rows = [row("a", dataset=name, correct=[count]) for name, count in counts.items()]
    comparisons = comparisons_of([result(*rows, row("b", dataset="colon-2000", correct=[9]))])
    scores, _ = study_scores(comparisons)
    assert scores.to_dict() == {"a": pytest.approx({"leukemia": 0.8, "colon": 0.5})}


def test_a_difference_within_the_margin_is_a_tie():
    sse = {"a": 10, "b": 10 * (1 + 2e-6), "c": 10.1}
    rows = [row(a, dataset=d, sse=[sse[a]], deterministic=True) for d in "xyz" for a in sse]
    for measure in "sse", "gap":
        table = ranking.ranking_of(result(*rows, measure=measure).comparisons).table
        assert table["rank"].to_dict() == {"a": 1.5, "b": 1.5, "c": 3}
        assert list(table.loc["b", ["wins", "ties", "losses"]]) == [0, 3, 0]


def test_the_main_table_has_the_ranks_of_the_overview():
    sse = {("x", 2): (10, 20), ("x", 3): (9, 8), ("x", 4): (7, 6), ("y", 2): (5, 6)}
    rows = [
        row(a, dataset=d, k=k, sse=[value], deterministic=True)
        for (d, k), values in sse.items()
        for a, value in zip("ab", values, strict=True)
    ]
    made = result(*rows, measure="sse")
    assert ranking.ranking_of(made.comparisons).table["rank"].to_dict() == {"a": 1, "b": 2}
    assert made.main_table().loc["Mean rank"].to_dict() == {"a": "1.00", "b": "2.00"}
