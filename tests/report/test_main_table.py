import re
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import studentized_range

import kmbench
from kmbench.benchmark import exports
from kmbench.core.result import objectives, typical_and_worst
from kmbench.report import units
from kmbench.report.blocks import Emphasis, LazyFigure, Strong, walk
from kmbench.report.figures.rendering import render
from kmbench.report.tables.main_table import main_tables
from kmbench.report.writers.markdown import markdown
from kmbench.stats.comparison import comparisons_of
from kmbench.stats.measures import MEASURES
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
    assert isinstance(table.rows[0][2], Emphasis)
    assert bold == [[True, False, False], [False, True, True], [False, True, False]]
    assert table.label == "tab:my-study-gap"
    assert "seedings of kmeans. The gap is the relative excess of the SSE over" in table.title
    assert "| y | 210.00 ± 10.05 | **0.00 ± 0.00** |" in markdown([table])


def test_an_erratic_method_is_not_marked():
    sse = {
        "erratic": [90] * 18 + [400, 2300],
        "steady": [88, 95, 103, 111, 130] * 4,
        "best": [87.64] * 20,
    }
    [cells, _] = table_of(*(row(a, sse=values) for a, values in sse.items()), measure="sse").rows
    assert [type(cell) for cell in cells[1:]] == [str, str, Strong]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.sampled_from(["sse", "accuracy", "seconds"]))
def test_a_marked_cell_is_never_worse_than_an_unmarked_one_or_against_a_verdict(seed, measure):
    rng, rows = np.random.default_rng(seed), []
    n_subsamples = rng.choice([0, 20])
    for label in "abcde":
        n_trials = rng.choice([1, 3, 10, 40])
        failures = rng.random(n_trials) < rng.choice([0, 0.05, 0.5])
        loss = rng.choice([0, 1e-5, 0.01, 0.05]) + failures * rng.choice([0.02, 0.4])
        subsamples = 100 * (1 - loss.mean()) - rng.integers(0, rng.choice([1, 8]), n_subsamples)
        columns = {"sse": 10 + 10 * loss, "seconds": 1 + 50 * loss, "correct": 200 - 200 * loss}
        rows.append(row(label, deterministic=n_trials == 1, subsamples=subsamples, **columns))
    made = result(*rows, classes="AB" * 100, measure=measure)
    [comparison], [table] = made.comparisons, main_tables(made.comparisons, "test")
    levels = np.array([{Strong: 2, Emphasis: 1, str: 0}[type(x)] for x in table.rows[0][1:]])
    scores = comparison.measure.direction * np.array(list(map(comparison.average, made.rows)))
    assert levels[scores.argmax()] == 2
    is_higher = levels[:, None] > levels
    assert (scores[:, None] > scores)[is_higher].all()
    verdicts = made.summary["verdict"].to_numpy()
    assert not levels[verdicts == "worse"].any()
    assert not (levels[0] and "better" in verdicts)


def test_reports_show_changed_parameters_and_the_csv_files_do_not(tmp_path):
    algorithms = [
        {"name": "kmeans", "init": "maximin"},
        {"name": "hartigan", "init": ["forgy"], "max_iter": 7},
        {"name": "kmeans++", "max_iter": 9, "label": "ours"},
    ]
    kmbench.run({"dataset": "iris", "algorithms": algorithms}, trials=5, resamples=0, out=tmp_path)
    made = kmbench.load_result(tmp_path)
    assert made.summary["algorithm"].tolist() == ["kmeans", "hartigan[init=forgy]", "ours"]
    table = made.main_table()
    assert list(table) == ["kmeans (maximin)", "hartigan (forgy,max_iter=7)", "ours"]
    assert "ours is kmeans++[max_iter=9]." in table.attrs["caption"]
    assert made.report[0].text.startswith("On iris, kmeans[init=maximin] has the highest")


def test_a_limit_that_excludes_zero_is_not_printed_as_zero():
    write = units.number(MEASURES["accuracy"], "+")
    assert list(map(write, [-0.055, -0.0004, 0, 1e-18])) == ["-5.5", "-0.04", "+0.0", "+0.0"]


def test_the_time_figure_shows_medians_with_legible_ticks():
    seconds = {"a": [1.01e-5] * 9 + [1.2e-5], "b": [1.03e-5] * 9 + [1e-3]}
    made = result(*(row(a, seconds=values, correct=[7] * 10) for a, values in seconds.items()))
    figure = made.figure("time")
    shown = [line.get_xdata()[0] for line in figure.axes[0].lines]
    assert shown == pytest.approx(1000 * made.summary["seconds_median"])
    for axes in figure.axes:
        boxes = [text.get_window_extent() for text in axes.get_xticklabels()]
        assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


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
    X, sse = kmbench.load_dataset("moons").X, objectives(ours.trials)
    for trial, expected in zip(typical_and_worst(ours.trials), np.sort(sse)[[7, -1]], strict=True):
        fit = ours.trials.fits[trial]
        assert sum(X[fit.labels == j].var(0).sum() * (fit.labels == j).sum() for j in range(4)) == (
            pytest.approx(expected)
        )
        to_starts = np.square(X[:, None] - fit.start).sum(axis=2).min(axis=1)
        # The stored starts are rounded to the figure's precision.
        assert to_starts.sum() == pytest.approx(ours.values("initial_sse")[trial], rel=0.02)


def test_other_implementations_are_marked_wherever_times_are_compared(suite):
    blocks = [block for block, _ in walk(suite.report)]
    figures = {each.name: each for each in blocks if isinstance(each, LazyFigure)}
    assert list(figures)[:3] == ["ranks", "frontier", "time-by-n"]
    assert [name for name in figures if name.endswith("trials")] == ["3-moons-trials"]
    assert b"final centre" in render(figures["3-moons-trials"])["svg"]
    for name in "ranks", "frontier", "time-by-n":
        svg = render(figures[name])["svg"].decode()
        assert "KMeans†" in svg and "† Runs different code" in svg
        assert "(scikit-learn)" in figures[name].caption
    timed = re.compile("Median time|Ranks|Time|Convergence|Equal budgets")
    tables = [each for each in blocks if hasattr(each, "rows") and timed.match(each.title)]
    assert len(tables) == 3 + 3 * 3
    assert all("KMeans†" in markdown([table]) for table in tables)
    assert "run different code" in blocks[0].text


def test_the_caption_states_the_rule_that_marks_the_times():
    # With 10 trials, the limit is 2 x 1 ms + 5 ms / 10 = 2.5 ms.
    times = {"a": 1e-3, "b": 2.4e-3, "c": 2.6e-3}
    table = table_of(*(row(a, seconds=[x] * 10) for a, x in times.items()), measure="seconds")
    assert [type(cell) for cell in table.rows[0][1:]] == [Strong, Emphasis, str]
    assert "twice the best time plus 5 ms divided by its number of trials" in table.title


@pytest.mark.parametrize(
    "measure, margin", [("success", "1 percentage point"), ("gap", "0.01 percentage points")]
)
def test_the_margin_agrees_in_number_with_its_unit(measure, margin):
    table = table_of(row("a", sse=[10, 11]), row("b", sse=[12, 13]), measure=measure)
    assert f"within {margin} of it" in table.title
