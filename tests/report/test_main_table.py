import re

import numpy as np
import pytest
from scipy.stats import studentized_range

import kmbench
from kmbench.benchmark import exports
from kmbench.core.result import objectives, typical_and_worst
from kmbench.report.blocks import LazyFigure, Strong, walk
from kmbench.report.figures.rendering import render
from kmbench.report.tables.main_table import main_tables
from kmbench.report.writers.markdown import markdown
from kmbench.stats.comparison import comparisons_of
from kmbench.stats.ranking import critical_difference
from tests.handmade import hostile, result, row
from tests.report.test_writers import pdflatex


def table_of(*rows, **options):
    [table] = main_tables(comparisons_of([result(*rows, **options)]), "My study")
    return table


def test_a_main_table_by_hand():
    sse = {"x": ([10, 12], [10.1, 12], [15, 17]), "y": ([30, 32], [10, 10], [10, 10])}
    rows = [
        row(f"kmeans[init={start}]", dataset=name, sse=values * 50)
        for name in sse
        for start, values in zip("abc", sse[name], strict=True)
    ]
    table = table_of(*rows, measure="gap")
    assert table.columns == ["Data set", "a", "b", "c"]
    assert table.rows == [
        ["x", "10.00 ± 10.05", "10.50 ± 9.55", "60.00 ± 10.05"],
        ["y", "210.00 ± 10.05", "0.00 ± 0.00", "0.00 ± 0.00"],
        ["Mean rank", "2.00", "1.75", "2.25"],
    ]
    bold = [[isinstance(cell, Strong) for cell in cells[1:]] for cells in table.rows]
    assert bold == [[True, True, False], [False, True, True], [False, True, False]]
    assert table.label == "tab:my-study-gap"
    assert "starts of kmeans. The gap is to the lowest SSE found here." in table.title
    assert "| y | 210.00 ± 10.05 | **0.00 ± 0.00** |" in markdown([table])


def test_a_large_sse_gets_a_factor():
    table = table_of(row("a", sse=[8.9176e12], deterministic=True), classes=None)
    assert table.rows == [["toy (\N{MULTIPLICATION SIGN}10¹²)", "8.918"]]


def test_the_main_table_compiles_in_a_paper(tmp_path):
    wide = [
        row(f"algorithm {a}", dataset=f"set_{d}", sse=[1e9 + a, 2e9])
        for d in range(47)
        for a in range(10)
    ]
    for name, made in ("wide", result(*wide, classes=None)), ("hostile", hostile()):
        files = exports.run_tables(made)
        (tmp_path / f"{name}.tex").write_bytes(files["main-table.tex"])
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}"
    body = r"\begin{document}\ref{tab:test-sse}\input{wide}\input{hostile}\end{document}"
    (tmp_path / "paper.tex").write_text(preamble + body, encoding="utf-8")
    assert not re.search("Overfull|too large", pdflatex(tmp_path, "paper.tex"))
    assert r"\newlabel{tab:test-sse}{{1}" in (tmp_path / "paper.aux").read_text()


def test_the_critical_difference_is_demsars():
    assert critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)  # his worked example


@pytest.mark.parametrize("algorithms", [2, 3, 12, 100, 2000])
def test_the_critical_difference_is_scipys(algorithms):
    quantile = studentized_range.ppf(0.95, algorithms, float("inf"))
    expected = quantile * (algorithms * (algorithms + 1) / 12 / 9) ** 0.5
    assert critical_difference(algorithms, 9) == pytest.approx(expected, rel=1e-5)


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    config = {
        "dataset": [{"name": "gaussians", "d": 3, "n": [60, 120]}, "moons"],
        "algorithms": [{"name": "kmeans", "init": "forgy", "label": "ours"}, "KMeans"],
        "k": 4,
    }
    out = tmp_path_factory.mktemp("suite")
    kmbench.run(config, trials=15, measure="seconds", out=out)
    return kmbench.load_result(out)


def test_planar_rows_keep_their_typical_and_worst_trials(suite):
    ours = suite.rows[-2]
    X, sse = ours.data.plot.values, objectives(ours.trials)
    for trial, expected in zip(typical_and_worst(ours.trials), np.sort(sse)[[7, -1]], strict=True):
        fit = ours.trials.fits[trial]
        assert sum(X[fit.labels == j].var(0).sum() * (fit.labels == j).sum() for j in range(4)) == (
            pytest.approx(expected)
        )
        to_starts = np.square(X[:, None] - fit.start).sum(axis=2).min(axis=1)
        assert to_starts.sum() == pytest.approx(ours.values("initial_sse")[trial])


def test_other_implementations_are_marked_wherever_times_are_compared(suite):
    blocks = [block for block, _ in walk(suite.report)]
    figures = {each.name: each for each in blocks if isinstance(each, LazyFigure)}
    assert list(figures)[:3] == ["ranks", "frontier", "time-by-n"]
    assert [name for name in figures if name.endswith("trials")] == ["3-moons-trials"]
    assert b"final centre" in render(figures["3-moons-trials"])["svg"]
    for name in "ranks", "frontier", "time-by-n":
        assert "KMeans†" in render(figures[name])["svg"].decode()
        assert "(scikit-learn)" in figures[name].caption
    timed = re.compile("Median time|Ranks|Time|Convergence|Equal budgets")
    tables = [each for each in blocks if hasattr(each, "rows") and timed.match(each.title)]
    assert len(tables) == 3 + 3 * 3
    assert all("KMeans†" in markdown([table]) for table in tables)
    assert "did not all run alike" in blocks[0].text
