"""The figures, from plain arrays and hand-made results."""

from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text

from kmbench.clustering import figures as clusters
from kmbench.report.figures import partitions, style
from kmbench.report.figures.centres import centres_data, centres_figure
from kmbench.report.figures.confusion import confusion_figure
from kmbench.report.figures.descent import descent_figure
from kmbench.report.figures.frontier import frontier_figure
from kmbench.report.figures.heat_map import heat_map_data, heat_map_figure
from kmbench.report.figures.partitions import Grouping
from kmbench.report.figures.pca_scatter import pca_figure
from kmbench.report.figures.ranks import ranks_figure
from kmbench.report.figures.rendering import render
from kmbench.report.figures.spread import spread_figure
from kmbench.report.figures.time_budget import time_figure
from kmbench.report.figures.time_by_size import time_by_size_figure
from kmbench.stats.ranking import ranking_of
from tests.handmade import result, row

pytestmark = pytest.mark.filterwarnings("error")  # such as a layout that collapsed

AWKWARD = ["<b>x", "_a_b%&", "$x$", "a|b", "\\input{z}#^~", "TNF\u03b1 é 中"]
PALETTE = style.palette_for("abc")


@pytest.fixture(autouse=True)
def settings():
    # A user's own setting must not reach the names.
    with mpl.rc_context({"text.usetex": True}), style.drawing():
        yield


def comparison_of(*rows, **options):
    [comparison] = result(*rows, **options).comparisons
    return comparison


def trial_drawings(labels, scale=1.0):
    """The first label is also the name of a data set. `scale` is the range of the SSE."""
    rng = np.random.default_rng(0)
    palette = style.palette_for(labels)

    def random_row(label, dataset, k):
        sse, seconds = 5 + scale * rng.random(5), 10 ** rng.uniform(-3, -1)
        return row(label, dataset=dataset, k=k, sse=sse, seconds=seconds, correct=[7] * 5)

    cases = (labels[0], 2), ("other", 2), ("other", 8)
    rows = [random_row(label, *case) for case in cases for label in labels]
    comparisons = result(*rows, measure="sse").comparisons
    ranking = ranking_of(comparisons)
    drawings = [
        spread_figure(comparisons[0], palette, {}),
        descent_figure(comparison_of(*(row(label, sse=[5]) for label in labels)), palette),
        time_figure(comparisons[0], palette),
        time_by_size_figure(comparisons, palette, "k"),
    ]
    if len(labels) > 1:
        drawings += [ranks_figure(ranking, palette), frontier_figure(comparisons, palette)]
    return drawings


def partition_drawings(names, k, n_features, scale=1.0):
    """`names` are those of the classes, and of the first features and algorithms."""
    rng = np.random.default_rng(0)
    values = 5 + scale * rng.normal(size=(600, n_features))
    classes = Grouping.of_classes(np.resize(names, 600))
    labels = {name: rng.permutation(600) % k - 1 for name in names[:3]}
    found = partitions.distinct_partitions(labels, classes)
    panels = {f"Clusters of {found[0].title()}": found[0].clusters, "Classes": classes}
    features = np.resize(names, n_features)
    drawings = [
        pca_figure(values[:, [0, -1]], [0.5, 0.3], panels),
        confusion_figure(found, classes, style.palette_for(labels)),
        heat_map_figure(heat_map_data(values, features, classes, "class")),
        (centres := centres_data(values, found))
        and centres_figure(centres),  # none if all are tiny
    ]
    return [drawing for drawing in drawings if drawing]


def cluster_drawings(k):
    ks = np.arange(1, k + 1)
    labels = np.arange(200) * k // 200
    return [
        clusters.curves(ks, {"SSE": 1e12 / ks, "BIC": -1.0 * ks, "Stability": ks * np.nan}, k),
        clusters.consensus({k: (1.0 * (labels[:, None] == labels), labels)}, k, n_samples=900),
        clusters.splits({2: labels % 2, k: labels}, k),
    ]


def marker_drawings(names, n, columns):
    """`names` are those of the samples, the features, the sheet's columns and their values."""
    values = np.random.default_rng(0).normal(size=(n, len(names)))
    groups = Grouping.of_classes(np.resize(names, n))
    bars = [(name, groups) for name in names[:columns]]
    return [clusters.marker_heat_map(values, names, list(np.resize(names, n)), bars)]


def drawn_texts(figure):
    drawn = []
    for text in figure.findobj(Text):  # axes keep spare tick labels, which are never drawn
        text.draw = lambda renderer, text=text: drawn.append(text)
    FigureCanvasAgg(figure).draw()
    return [text for text in drawn if text.get_visible() and text.get_text()]


SWEPT = [f"kmeans[init=greedy-kmeans++,max_iter={index}]" for index in range(60)]
CHINESE = ["急性淋巴细胞白血病" * 9 + str(index) for index in range(3)]
CASES = {
    "60 long labels": lambda: trial_drawings(SWEPT),
    "Chinese": lambda: trial_drawings(CHINESE) + partition_drawings(CHINESE, 3, 5),
    "30 classes": lambda: partition_drawings(SWEPT[:30], 4, 50),
    "200 clusters": lambda: partition_drawings(["a", "b"], 200, 2) + cluster_drawings(200),
    "constant": lambda: trial_drawings(["a"], 0) + partition_drawings(["a"], 1, 1, 0),
    "huge": lambda: trial_drawings(["a"], 1e9) + partition_drawings(["a"], 2, 2, 1e200),
    "markers": lambda: marker_drawings(SWEPT[:50], 39, 8) + marker_drawings(CHINESE, 3, 1),
    "one cluster": lambda: cluster_drawings(1),
}


@pytest.mark.parametrize("case", CASES)
def test_no_text_overlaps_or_is_cut_off(case):
    for lazy in CASES[case]():
        figure, name = lazy.draw(), lazy.name
        boxes = [(text.get_text(), text.get_window_extent()) for text in drawn_texts(figure)]
        assert boxes
        overlapping = [(a, b) for (a, one), (b, two) in combinations(boxes, 2) if one.overlaps(two)]
        assert not overlapping, name
        cut_off = [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4]
        assert not cut_off, name


def test_names_stay_text():
    of_samples = partition_drawings(AWKWARD, 2, 6)[:3] + marker_drawings(AWKWARD, 6, 1)
    for drawing in trial_drawings(AWKWARD) + of_samples:
        texts = set(ElementTree.fromstring(render(drawing)["svg"]).itertext())
        assert set(AWKWARD) <= texts, drawing.name


def test_files_are_reproducible_and_embed_truetype_fonts():
    first, second = (
        render(descent_figure(comparison_of(row("a", sse=[10])), PALETTE)) for _ in range(2)
    )
    assert first == second
    assert b"/FontFile2" in first["pdf"]
    assert b"/Type3" not in first["pdf"]


def test_algorithms_keep_their_colours_and_do_not_share_them():
    palette = style.palette_for([*SWEPT[:19], "xmeans"])
    assert palette["xmeans"] == style.palette_for(["xmeans"])["xmeans"]
    assert len(set(map(style.colour, palette.values()))) == 20


def test_the_spread_marks_the_means_the_paper_and_the_majority_class():
    failed = row("b", status=["error"], message="no")
    comparison = comparison_of(row("a", correct=[1, 1, 4]), failed, row("c", correct=[3]))
    drawing = spread_figure(comparison, PALETTE, {"a": np.nan, "b": 9, "c": 5})
    (axes,) = drawing.draw().axes
    marks = {line.get_label(): line.get_xdata() for line in axes.lines}
    expected = {"mean": [20, 30], "paper": [np.nan, 50], "majority class": [60, 60]}
    np.testing.assert_equal(marks, expected)
    assert [text.get_text() for text in axes.texts] == ["a", "c"]
    assert axes.collections[0].get_offsets().tolist() == [[10, 0], [40, 0]]
    assert drawing.caption.startswith("Accuracy across random seeds")


def test_nothing_to_draw_gives_no_figure():
    comparison = comparison_of(row("a", status=["error"], message="no"))
    assert spread_figure(comparison, PALETTE, {}) is None
    assert descent_figure(comparison, PALETTE) is None
    assert time_figure(comparison, PALETTE) is None


def test_a_confusion_matrix_counts_each_distinct_partition_that_fits():
    classes = Grouping.of_classes(["A"] * 20 + ["B"] * 10)
    split = np.repeat([1, 0], [17, 13])
    labels = {"a": split, "b": 1 - split, "c": np.arange(30)}
    drawing = confusion_figure(partitions.distinct_partitions(labels, classes), classes, PALETTE)
    (axes,) = drawing.draw().axes
    assert [text.get_text() for text in axes.texts] == ["17", "3", "10", "a and 1 more", "A", "B"]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["1", "0"]
    assert drawing.caption.endswith(
        "partition: a, b. The figure omits 1 other partition for lack of space."
    )


def test_a_heat_map_sorts_samples_by_group_and_features_by_where_they_are_high():
    values = np.array([[9.0, 0.0], [1.0, 4.0]] * 10)
    groups = Grouping.of_classes(list("BA" * 10))
    axes = heat_map_figure(heat_map_data(values, ["x", "y"], groups, "class")).draw().axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), [[1, 1, -1, -1], [-1, -1, 1, 1]])
    assert [text.get_text() for text in axes.texts] == ["y", "x"]


def test_a_figure_names_only_the_font_that_everyone_has():
    files = render(descent_figure(comparison_of(row("a", sse=[10])), PALETTE))
    assert b"font-family: 'DejaVu Sans'," in files["svg"]
    assert b"Basic" not in files["svg"] + files["pdf"]
