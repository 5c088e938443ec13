import numpy as np
import pytest

from kmbench.benchmark.result import report_of_several
from kmbench.report.blocks import Table, Text, walk
from kmbench.report.writers.markdown import markdown
from tests.handmade import result, row


def by_title(blocks):
    """Each table as {first cell: {heading: cell}}."""
    found = [block for block, _ in walk(blocks) if isinstance(block, Table)]
    return {
        table.title: {line[0]: dict(zip(table.columns, line, strict=True)) for line in table.rows}
        for table in found
    }


def prose(blocks):
    parts = [[b.text] if isinstance(b, Text) else getattr(b, "notes", []) for b, _ in walk(blocks)]
    return " ".join(text for part in parts for text in part)


def test_the_papers_tables():
    data = {"dataset": "colon-2000"}
    blocks = result(
        row("kmeans", correct=[31, 33, 35], iterations=[4, 5, 9], sse=[10, 10, 11], **data),
        row("global-kmeans", correct=[33], iterations=[2], deterministic=True, **data),
        classes=("tumour",) * 40 + ("normal",) * 22,
    ).report
    found = by_title(blocks)
    lines = [list(line.values()) for line in found["Accuracy"].values()]
    assert lines == [
        ["kmeans", "53.2%", "33.0", "31-35", "31", "33", "baseline"],
        ["global-kmeans", "53.2%", "33.0", "33", "33", "37", "untested"],
    ]
    assert list(found["Convergence"]["kmeans"].values()) == ["kmeans", "6.00", "1", "66.7%", "3"]
    assert blocks[0].text.startswith(
        "On colon-2000, every method is less accurate than the majority"
    )
    for phrase in ("baseline (64.5%)", "except the deterministic global-kmeans", "`resamples: 40`"):
        assert phrase in prose(blocks)


def test_failures_gaps_and_notes():
    failed = {"status": ["ok", "error", "error"], "message": [None, "boom", "boom"]}
    made = result(
        row("a", correct=[8], iterations=[3], notes=["stopped at k_max"]),
        row("plug-in", correct=[7, np.nan, np.nan], **failed),
    )
    found = by_title(made.report)
    assert found["Accuracy"]["plug-in"]["Trials"] == "1/3"
    assert found["Convergence"]["plug-in"]["Iterations"] == ""
    assert list(found["Failed trials"]["toy"].values()) == ["toy", "plug-in", "error: boom", "2"]
    assert "Note on the best trial of a: stopped at k_max" in prose(made.report)
    assert "Paper" not in found["Accuracy"]["a"]


def test_without_labels_more_clusters_do_not_win():
    made = result(row("a", sse=[12]), row("free", sse=[3], k_found=5), classes=None)
    blocks = made.report
    assert "Accuracy" not in by_title(blocks)
    assert by_title(blocks)["Quality"]["free"]["Clusters found"] == "5"
    assert blocks[0].text.startswith("On toy, a has the lowest mean SSE, 12.")


def test_a_result_in_which_all_failed():
    for classes in (None, "AABB"):
        made = result(row("a", status=["error"], message="no", sse=np.nan), classes=classes)
        assert made.report[0].text == "On toy, every trial failed."


def test_a_sweep_over_k_leads_with_its_extremes():
    made = result(*(row("a", k=k, correct=[count]) for k, count in enumerate((6, 9, 5, 7), 2)))
    lead = "Mean accuracy ranges from 50.0% (a on toy, k = 4) to 90.0% (a on toy, k = 3)."
    assert made.report[0].text == lead


@pytest.mark.parametrize(
    ("subsamples", "standing"),
    [([5] * 8, "log is significantly more"), ([1, 5] * 4, "log is not significantly more")],
)
def test_the_headline_names_the_best_pair_of_pipeline_and_method(subsamples, standing):
    plain = [("a", "raw"), ("b", "raw"), ("a", "log")]
    rows = [row(label, preprocess=name, correct=[6], subsamples=[3] * 8) for label, name in plain]
    blocks = result(*rows, row("b", preprocess="log", correct=[10], subsamples=subsamples)).report
    assert blocks[0].text.startswith("On toy, b after log has the highest mean accuracy, 100.0%")
    assert standing in blocks[0].text
    assert "Accuracy (%) on toy at k = 2, compared with the pipeline raw" in by_title(blocks)


def test_unrelated_configs_do_not_share_a_matrix():
    def config(name, labels):
        return result(*(row(label, dataset=name, correct=[7]) for label in labels), name=name)

    blocks = report_of_several([config("x", "abc"), config("y", "de"), config("z", "ab")])
    tables = [block for block, _ in walk(blocks) if isinstance(block, Table)]
    headings = [table.columns for table in tables if table.title == "Mean accuracy (%)"]
    assert headings == [["Algorithm", "x", "z"], ["Algorithm", "y"]]


def studies(count):
    return [
        result(
            row("a", dataset=f"s{i}", correct=[5]), row("b", dataset=f"s{i}", correct=[6 + i / 9])
        )
        for i in range(count)
    ]


def test_a_comparison_ranks_across_configs():
    blocks = report_of_several(studies(8))
    assert by_title(blocks)["Mean accuracy (%)"]["b"]["s0"] == "60.0"
    assert by_title(blocks)["Ranks across 8 data sets"]["b"]["Adjusted p-value"] == "0.0078"
    assert "b is significantly better" in prose(blocks)
    assert "too few data sets" in prose(report_of_several(studies(3)))


def test_leukemia_verdicts_come_with_their_caveat():
    rows = [row(name, dataset="leukemia-50", correct=[7] * 5) for name in ("kmeans", "kmeans++")]
    assert "reconstructions" in prose(report_of_several([result(*rows)]))


def test_a_claim_across_data_sets_names_the_competitor_and_its_data():
    counts = {"leukemia-50": 9, "leukemia-3859": 6}
    made = result(*(row("kmeans", dataset=name, correct=[counts[name]] * 9) for name in counts))
    assert "leukemia-50 minus leukemia-3859 is +30.0" in markdown(made.report)


def test_without_labels_extra_clusters_and_outliers_earn_no_rank_or_verdict():
    kinds = {"a": {"sse": [12] * 50}, "b": {"sse": [15] * 50}}
    kinds |= {"many": {"sse": [0] * 5, "k_found": 9}, "trims": {"sse": [0] * 5, "outliers": 7}}
    rows = [row(label, dataset=name, **kinds[label]) for name in "xy" for label in kinds]
    blocks = result(*rows, classes=None).report
    found = by_title(blocks)
    ranks = {label: line["Mean rank"] for label, line in found["Ranks across 2 data sets"].items()}
    assert ranks == {"a": "1.00", "b": "2.00"}
    verdicts = [
        line["Verdict"] for line in found["SSE (% of the baseline's) compared with a"].values()
    ]
    assert verdicts == ["baseline", "worse", "untested", "untested"]
    assert "On x, a has the lowest mean SSE, 12." in prose(blocks)
    assert "is not compared" in prose(blocks)


def test_the_finding_owns_up_to_failed_trials():
    made = result(row("a", correct=[9, np.nan], status=["ok", "error"], message="no"))
    assert made.report[0].text.endswith("The averages exclude 1 failed trial.")


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([8], "On toy, the mean accuracy of a is 80.0% (8 of 10 samples)."),
        ([8, 8], "a and b share the highest mean accuracy"),
        ([8, 8, 8], "All the methods are tied. No method differs significantly from a."),
        ([6, 10], "b is significantly more accurate than the other method."),
        ([8, 10, 6], "with a, b is significantly more accurate, and c is significantly less"),
    ],
)
def test_the_finding_names_the_methods(counts, expected):
    rows = [
        row(label, correct=[count] * 9, subsamples=[count / 2] * 8)
        for label, count in zip("abc", counts, strict=False)
    ]
    blocks = result(*rows).report
    assert expected in blocks[0].text
    assert prose(blocks).count("More seeds do not increase the sample size") == (len(counts) > 1)


def test_the_table_of_configs_counts_only_tested_comparisons():
    rows = [
        row(label, correct=[2 * half] * 9, subsamples=[half] * count)
        for label, half, count in [("a", 4, 8), ("b", 5, 8), ("c", 4, 8), ("d", 3, 0)]
    ]
    line = by_title(report_of_several([result(*rows)]))["Results by config"]["test"]
    assert list(line.values()) == ["test", "b", "1", "1 of 2", "0 of 2"]


def test_a_comparison_shows_convergence():
    found = by_title(report_of_several([result(row("a", total_iterations=[4, 7]))]))
    assert (
        found["Mean total iterations per trial, including intermediate runs"]["a"]["toy"] == "5.5"
    )
