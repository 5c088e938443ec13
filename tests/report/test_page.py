import pickle
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import joblib
import matplotlib as mpl
import numpy as np
import pytest

import kmbench
from kmbench.benchmark import exports
from kmbench.report.blocks import LazyFigure, walk
from kmbench.report.figures import style
from kmbench.report.figures.rendering import preloading_workers
from tests.handmade import HOSTILE, hostile, result, row

FIGURES = ["accuracy", "descent", "time", "pca", "confusion", "heat-map", "centres"]


def page_files(made, jobs=1):
    _, page = exports.run_files(made, "page", jobs)
    return page


def figures_of(made):
    return {each.name: each for each, _ in walk(made.report) if isinstance(each, LazyFigure)}


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = set(), [], set()
        self.feed(html.decode())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.add(data)


@pytest.fixture(scope="module")
def files():
    with mpl.rc_context({"text.usetex": True}):  # a user's own setting must not reach the names
        return page_files(hostile())


def test_every_figure_comes_in_both_formats(files):
    expected = {f"figures/{name}.{kind}" for name in FIGURES for kind in ("svg", "pdf")}
    assert set(files) == {"report.html", *expected}
    assert files["figures/pca.pdf"].startswith(b"%PDF")


def test_the_page_stands_alone_and_names_stay_text(files):
    parsed = Parsed(files["report.html"])
    assert set(HOSTILE) <= parsed.texts
    assert not parsed.tags & {"b", "script"}
    assert all(link.startswith(("data:", "#")) for link in parsed.links)


@pytest.mark.parametrize("name", ["accuracy", "time", "pca", "confusion"])
def test_names_stay_text_in_figures(files, name):
    assert set(HOSTILE) <= set(ElementTree.fromstring(files[f"figures/{name}.svg"]).itertext())


def test_the_page_is_the_same_with_any_workers(files):
    with preloading_workers(2):
        assert page_files(hostile(), jobs=2) == files
    with joblib.parallel_config("threading"):
        assert page_files(hostile(), jobs=2) == files


def test_drawing_needs_no_pandas_and_the_report_no_matplotlib():
    def modules_after(code, stdin=None):
        command = [sys.executable, "-c", f"import pickle, sys\n{code}\nprint(*sys.modules)"]
        done = subprocess.run(command, input=stdin, capture_output=True, check=True)
        return set(done.stdout.decode().split())

    pickled = pickle.dumps(list(figures_of(hostile()).values()))
    assert not {"pandas", "scipy", "numba"} & modules_after(
        "pickle.load(sys.stdin.buffer)", pickled
    )
    assert "matplotlib" not in modules_after("from tests.handmade import hostile; hostile().report")


def test_a_comparison_has_the_rank_diagram():
    results = [result(*(row(a, dataset=name, correct=[7]) for a in "ab")) for name in "xy"]
    *_, page = exports.comparison_files(dict(zip("xy", results, strict=True)), "page", 1)
    assert "figures/ranks.svg" in page


def test_a_comparison_opens_with_the_replication_and_folds_its_provenance_once():
    counts = {"kmeans": [67, 69], "xmeans": [69, 69]}  # the paper has 68 and 66
    rows = [row(name, dataset="leukemia-50", correct=each) for name, each in counts.items()]
    results = {"x": result(*rows, classes="AB" * 36), "y": result(row("a", correct=[7]), name="y")}
    *_, page = exports.comparison_files(results, "page", 1)
    opening, _, rest = page["report.html"].decode().partition("<nav>")
    assert "1 of 2 published values lie within" in opening and 'alt="replication"' in opening
    assert "<details>" not in rest.rpartition("Config and provenance")[2]
    assert b"paper, not reproduced" in page["figures/replication.svg"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("values", "k"), [([5, 5, 5], 1), ([1, 2, 6], 3), ([1e-9, 2e-9, 9e-9], 2)])
def test_degenerate_data_is_drawn(tmp_path, values, k):
    lines = [f"s{index},{value}" for index, value in enumerate(values)]
    (tmp_path / "tiny.csv").write_text("\n".join(["sample,x", *lines]), encoding="utf-8")
    dataset = {"path": tmp_path / "tiny.csv", "samples_in": "rows"}
    made = kmbench.run({"dataset": dataset, "algorithm": "kmeans", "k": k, "trials": 2}, jobs=1)
    assert "figures/sse.svg" in page_files(made)


@pytest.mark.parametrize(
    ("measure", "winner"), [("ari", "GaussianMixture"), ("sse", "swap-kmeans")]
)
def test_the_figures_show_the_winner_by_the_measure(measure, winner):
    config = {
        "dataset": "iris",
        "algorithms": ["swap-kmeans", "GaussianMixture"],
        "measure": measure,
    }
    made = kmbench.run(config, trials=3, resamples=0, jobs=1)
    with style.drawing():
        figure = figures_of(made)["pca"].draw()
    assert figure.axes[0].get_title("left") == f"Clusters of {winner}"


@pytest.mark.parametrize("steps", [["standardize"], ["log2", "minmax", {"pca": 3}]])
def test_the_heat_map_picks_its_genes_before_they_are_standardised(steps):
    data = kmbench.load_dataset("colon-2000")
    variances = (np.log2(data.X) if "log2" in steps else data.X).var(axis=0)
    config = {"dataset": "colon-2000", "algorithm": "kmeans", "preprocess": steps}
    [shown] = kmbench.run(config, trials=1).figure_data.values()
    assert shown["heat-map"]["features"] == [
        data.features[j] for j in np.sort(np.argsort(-variances)[:50])
    ]
