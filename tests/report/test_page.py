from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest

import kmbench
from kmbench.benchmark import exports
from kmbench.benchmark.document import report_of, report_of_several
from kmbench.report import illustrator
from kmbench.report.figures import style
from kmbench.stats.comparison import comparisons_of
from tests.handmade import HOSTILE, hostile, result, row

FIGURES = ["accuracy", "descent", "time", "pca", "confusion", "heat-map", "centres"]


def page_files(made):
    return exports.page_of(made, report_of(made))(1)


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


def test_a_comparison_has_the_rank_diagram():
    results = [result(*(row(a, dataset=name, correct=[7]) for a in "ab")) for name in "xy"]
    by_name, blocks = dict(zip("xy", results, strict=True)), report_of_several(results)
    assert "figures/ranks.svg" in exports.comparison_page(by_name, blocks)(1)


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
    [comparison] = comparisons_of([kmbench.run(config, trials=3, resamples=0, jobs=1)])
    with style.drawing():
        drawing = next(illustrator._partitions(comparison, style.palette_for(comparison.rows)))()
    assert drawing.figure.axes[0].get_title("left") == f"Clusters of {winner}"


@pytest.mark.parametrize("steps", [["standardize"], ["log2", "minmax", {"pca": 3}]])
def test_the_heat_map_picks_its_genes_before_they_are_standardised(steps):
    data = kmbench.load_dataset("colon-2000")
    variances = (np.log2(data.X) if "log2" in steps else data.X).var(axis=0)
    config = {"dataset": "colon-2000", "algorithm": "kmeans", "preprocess": steps}
    plot = kmbench.run(config, trials=1).rows[0].data.plot
    assert plot.features == [data.features[j] for j in np.sort(np.argsort(-variances)[:50])]
