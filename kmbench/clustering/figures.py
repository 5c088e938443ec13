"""The figures of `cluster`: pca, pca-sheet, curves, splits, consensus, markers and survival."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.cells import cell_len

from kmbench.clustering.associations import CLUSTERS, MIN_STRENGTH, significant
from kmbench.clustering.result import ClusterPlotData, ClusterResult, PlottedSamples
from kmbench.clustering.survival_report import survival_figures
from kmbench.core.disclosure import MIN_GROUP_SIZE
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.heat_map import show_z_scores
from kmbench.report.figures.partitions import Grouping
from kmbench.report.figures.pca_scatter import pca_figure
from kmbench.report.figures.style import FAINT, GREY, INK, colour
from kmbench.stats.scores import crosstab

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CURVES = {
    "silhouette": "Mean silhouette",
    "stability": "Stability (mean adjusted Rand index)",
    "score": "Score (silhouette times stability)",
    "sse": "Within-cluster sum of squares (SSE)",
}

# splits
SPLIT_LEVELS = 8  # values of k in the figure, which ends just after the chosen k
MAX_NUMBERED_CLUSTERS = 30
MIN_FLOW = 0.05  # the fraction of a cluster's samples from which a line is drawn
_NUMBER_STYLE = {"color": "white", "size": 6.5, "ha": "center", "va": "center_baseline"}

# consensus
MIN_LABELLED_FRACTION = 1 / 15  # of the samples; the labels of smaller clusters would overlap

# markers
FONT_SIZE, SMALL_FONT_SIZE = 6.5, 6  # points; journals ask for at least 6
LINE_HEIGHT = 0.115  # inches
LETTER_WIDTH = 0.058  # inches, with a margin
MIN_LABELLED_WIDTH = 0.105  # inches that a sample's column needs for its name
MAX_NAME_LENGTH = 22  # letters
MAX_Z_SCORE = 2.5  # where the colour scale ends
MIN_LEGEND_WIDTH = 1.35  # inches
SWATCH_WIDTH = 0.17  # inches
MAX_LEGEND_LINES = 70
COLOUR_BAR_HEIGHT = 0.6  # inches


def cluster_figures(result: ClusterResult) -> Iterator[LazyFigure]:
    """Yield every figure that applies to the result. A result of format 1 has none."""
    k, sweep, assignments, plot_data = result.k, result.sweep, result.assignments, result.plot_data
    if plot_data is None:
        return
    yield from _scatter_figures(result, plot_data)
    yield from survival_figures(result.survival)
    scores = {title: sweep[column].to_numpy(float) for column, title in CURVES.items()}
    yield curves(sweep["k"].to_numpy(), scores, k)

    ks = [each for each in sweep["k"] if 1 < each <= max(k + 2, SPLIT_LEVELS)]
    if len(ks) > 1:
        levels = {each: assignments[f"k{each}"].to_numpy() for each in ks[-SPLIT_LEVELS:]}
        yield splits(levels, k)
    if k == 1:
        return
    shown = assignments.iloc[plot_data.heat_map_samples.rows]
    matrices = {
        each: (matrix, shown[f"k{each}"].to_numpy()) for each, matrix in plot_data.consensus.items()
    }
    yield consensus(matrices, k, n_samples=(assignments["cluster"] >= 0).sum())
    if plot_data.marker_values.size:
        clusters, columns = _groupings(result, plot_data, plot_data.heat_map_samples)
        bars = [("Cluster", clusters), *columns.items()]
        names, samples = plot_data.marker_names, list(shown["sample"])
        yield marker_heat_map(plot_data.marker_values, names, samples, bars)


def _groupings(
    result: ClusterResult, plot_data: ClusterPlotData, samples: PlottedSamples
) -> tuple[Grouping, dict[str, Grouping]]:
    """Return the samples' clusters, and their categories in each plotted column of the sheet."""
    labels = result.assignments["cluster"].to_numpy()[samples.rows]
    columns = {
        name: Grouping(codes, [style.shorten(category, 24) for category in categories])
        for (name, categories), codes in zip(
            plot_data.categories.items(), samples.codes.T, strict=True
        )
    }
    return Grouping.of_clusters(labels), columns


def _scatter_figures(result: ClusterResult, plot_data: ClusterPlotData) -> Iterator[LazyFigure]:
    """Yield pca, by cluster and by known class, and pca-sheet, by each associated column."""
    components, explained = plot_data.components, plot_data.explained_variance_ratio
    if len(explained) == 1:
        components, explained = np.pad(components, [(0, 0), (0, 1)]), np.append(explained, 0)
    clusters, columns = _groupings(result, plot_data, plot_data.scatter_samples)
    panels = {"Clusters": clusters}
    if (name := result.data.class_column) is not None and name in columns:
        panels[f"Known classes ({style.shorten(name)})"] = columns.pop(name)
    yield pca_figure(components, explained, panels)

    associations = significant(result.associations, MIN_STRENGTH)
    associations = associations[associations["column"].isin(list(columns))]
    panels, pairs = {}, []
    for column, tests in associations.groupby("column", sort=False):
        strongest = [int(each.removeprefix("PC")) - 1 for each in tests["with"] if each != CLUSTERS]
        stored = [index for index in strongest if index < components.shape[1]]
        panels[str(column)] = columns[column]
        pairs.append(sorted(list(dict.fromkeys([*stored, 0, 1]))[:2]))
    if panels:
        caption = (
            "The samples, coloured by each significantly associated annotation. Each panel shows "
            "the principal components that are most associated with its annotation."
        )
        figure = pca_figure(components, explained, panels, pairs)
        yield replace(figure, name="pca-sheet", caption=caption)


def curves(ks: np.ndarray, scores: Mapping[str, np.ndarray], chosen_k: int) -> LazyFigure:
    """Draw each score against k, in a panel with the score's name as its title."""
    rows = ceil(len(scores) / 2)

    def draw() -> "Figure":
        figure = style.new_figure(0.2 + 1.8 * rows)
        for index, (title, values) in enumerate(scores.items()):
            axes = figure.add_subplot(rows, 2, index + 1, xlim=(0.5, max(ks) + 0.5))
            axes.set_title(title, loc="center")  # the axis's multiplier is at the left
            axes.axvline(chosen_k, color=FAINT, lw=3)
            axes.plot(ks, values, "o-", color=colour(0), ms=3, lw=1)
            axes.locator_params("x", nbins=10, integer=True, min_n_ticks=1)
            axes.locator_params("y", nbins=4)
        for axes in figure.axes[-2:]:
            axes.set_xlabel("Number of clusters, k")
        return figure

    caption = "The quality of the partition at each k. The grey line marks the k that was used."
    return LazyFigure("curves", caption, draw)


def splits(levels: Mapping[int, np.ndarray], chosen_k: int) -> LazyFigure:
    """Draw the clusters of each k on a line, joined to those of the next k that share samples."""

    def draw() -> "Figure":
        from matplotlib.collections import LineCollection

        figure = style.new_figure(0.4 + 0.45 * len(levels))
        axes = figure.add_subplot(xticks=[], frame_on=False, xlim=(0, 1))
        clustered = np.all([labels >= 0 for labels in levels.values()], axis=0)
        partitions = [
            np.zeros(clustered.sum(), int),
            *(each[clustered] for each in levels.values()),
        ]
        parent_positions, segments, widths = np.zeros(1), [], []
        for y, (coarse, fine) in enumerate(pairwise(partitions)):
            flows = crosstab(coarse, fine)
            sizes = flows.sum(axis=0)
            # Each cluster is placed under the clusters that its samples came from.
            ranks = np.argsort(
                np.argsort(parent_positions @ flows / np.maximum(sizes, 1), kind="stable")
            )
            positions = (ranks + 0.5) / len(ranks)
            for a, b in np.argwhere(flows > MIN_FLOW * sizes) if y else ():
                segments.append([(parent_positions[a], y - 1), (positions[b], y)])
                widths.append(0.4 + 14 * flows[a, b] / len(fine))
            is_chosen = list(levels)[y] == chosen_k
            shades = [colour(cluster) if is_chosen else GREY for cluster in range(len(sizes))]
            areas = np.minimum(90, 3000 / len(sizes)) + 500 * sizes / len(fine)
            axes.scatter(
                positions, np.full(len(positions), y), areas, shades, linewidths=0, zorder=2
            )
            if is_chosen and len(positions) <= MAX_NUMBERED_CLUSTERS:
                for cluster, x in enumerate(positions):
                    axes.text(x, y, str(cluster), _NUMBER_STYLE)
            parent_positions = positions
        axes.add_collection(LineCollection(segments, linewidths=widths, color=FAINT, zorder=1))
        style.name_rows(axes, [f"k = {k}" for k in levels])
        return figure

    caption = (
        "How the clusters split as k increases. Each circle is a cluster, and each line joins "
        "clusters that share samples; larger circles and thicker lines hold more samples. The k "
        "that was used is in colour. A cluster with several parents suggests that k is too large."
    )
    return LazyFigure("splits", caption, draw)


def consensus(
    matrices: Mapping[int, tuple[np.ndarray, np.ndarray]], chosen_k: int, n_samples: int
) -> LazyFigure:
    """Draw, for each k, the fraction of the subsamples that put each pair of samples together.

    Each k has a consensus matrix (m x m) and labels (m), for m of the `n_samples`."""

    def draw() -> "Figure":
        figure = style.new_figure(2.5)
        figure.set_layout_engine("compressed")  # keeps the colour bar beside the square images
        for index, (k, (matrix, labels)) in enumerate(matrices.items()):
            title = f"k = {k}" + " (used)" * (k == chosen_k)
            axes = figure.add_subplot(1, len(matrices), index + 1, title=title, yticks=[])
            axes.set_xlabel("Cluster")
            cohesion = np.mean(matrix, axis=1, where=labels[:, None] == labels)
            order = np.lexsort((-cohesion, labels))
            image = axes.imshow(
                matrix[np.ix_(order, order)], "Blues", vmin=0, vmax=1, interpolation="none"
            )
            clusters, starts, sizes = np.unique(
                labels[order], return_index=True, return_counts=True
            )
            named = sizes > MIN_LABELLED_FRACTION * len(labels)
            axes.set_xticks((starts + (sizes - 1) / 2)[named], list(map(str, clusters[named])))
            axes.tick_params(length=0)
            axes.spines[:].set_visible(True)
            for draw_lines in axes.hlines, axes.vlines:
                draw_lines(starts[1:] - 0.5, -0.5, len(labels) - 0.5, color=FAINT, lw=0.5)
        figure.colorbar(image, ax=figure.axes, shrink=0.6, ticks=[0, 0.5, 1], label="Consensus")
        return figure

    caption = (
        "Consensus matrices. Rows and columns are samples, ordered by cluster. Each cell is the "
        "fraction of subsamples that put the two samples in the same cluster, so stable clusters "
        "appear as solid blocks."
    )
    n_shown = max(len(labels) for _, labels in matrices.values())
    if n_shown < n_samples:
        caption += f" {n_shown:,} samples are shown."
    return LazyFigure("consensus", caption, draw)


def marker_heat_map(
    values: np.ndarray,
    features: Sequence[str],
    samples: Sequence[str],
    bars: Sequence[tuple[str, Grouping]],
) -> LazyFigure:
    """Draw z-scores (samples x features) under a colour bar for each grouping.

    The samples are sorted by the first grouping."""
    rows = [
        style.shorten(name, MAX_NAME_LENGTH)
        for name in (*(name for name, _ in bars), "", *features)
    ]
    legend = _legend_lines(bars, limit=MAX_LEGEND_LINES)
    # The sizes follow from the text, so the slow automatic layout is not needed.
    left = 0.1 + LETTER_WIDTH * max(map(cell_len, rows))
    # Category names are often in capitals, which are a quarter wider.
    longest = max(cell_len(text) for text, _ in legend)
    legend_width = max(MIN_LEGEND_WIDTH, SWATCH_WIDTH + 1.25 * LETTER_WIDTH * longest)
    width = style.WIDTH - left - legend_width - 0.1
    names_fit = len(samples) * MIN_LABELLED_WIDTH <= width
    named = [style.shorten(name, MAX_NAME_LENGTH) for name in samples] if names_fit else []
    bottom = 0.1 + LETTER_WIDTH * max(map(cell_len, named), default=0)
    body = max(LINE_HEIGHT * len(rows), LINE_HEIGHT * len(legend) + COLOUR_BAR_HEIGHT)

    def draw() -> "Figure":
        from matplotlib.colors import to_rgb

        figure = style.new_figure(height := bottom + body + 0.05)
        figure.set_layout_engine("none")

        def place(x: float, y: float, width: float, box_height: float) -> "Axes":
            box = x / style.WIDTH, y / height, width / style.WIDTH, box_height / height
            return figure.add_axes(box, frame_on=False, xticks=[], yticks=[])

        axes = place(left, bottom, width, body)
        right, top = len(samples) - 0.5, len(bars) + 0.5
        shades = np.array([to_rgb(colour(index)) for index in range(len(style.COLOURS))])
        codes = np.array(
            [
                groups.codes + shift
                for (_, groups), shift in zip(bars, _colour_offsets(bars), strict=True)
            ]
        )
        image_style: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}
        axes.imshow(shades[codes % len(shades)], extent=(-0.5, right, top - 1, -0.5), **image_style)
        extent = -0.5, right, len(rows) - 0.5, top
        image = show_z_scores(axes, values, MAX_Z_SCORE, extent=extent)
        axes.hlines(np.arange(1, len(bars)) - 0.5, -0.5, right, color="white", lw=1)
        axes.vlines(
            np.flatnonzero(np.diff(codes[0])) + 0.5, top, len(rows) - 0.5, color=INK, lw=0.6
        )
        style.name_rows(axes, rows, size=FONT_SIZE)
        axes.set_xticks(range(len(named)), named, rotation=90, size=SMALL_FONT_SIZE)
        axes.tick_params(length=0, pad=2)

        legend_left, legend_height = style.WIDTH - legend_width, LINE_HEIGHT * len(legend)
        legend_axes = place(legend_left, bottom + body - legend_height, legend_width, legend_height)
        _draw_legend(legend_axes, legend, legend_width)
        strip = place(legend_left + 0.05, bottom + 0.32, MIN_LEGEND_WIDTH - 0.3, 0.08)
        bar = figure.colorbar(image, strip, orientation="horizontal", ticks=[-2, 0, 2])
        bar.ax.tick_params(labelsize=FONT_SIZE, length=2)
        bar.set_label("z-score", size=FONT_SIZE, labelpad=1)
        return figure

    caption = (
        "The top markers of each cluster (rows) across the samples (columns). To avoid disclosing "
        f"individual measurements, each z-score is averaged over {MIN_GROUP_SIZE} or more adjacent "
        "samples."
    )
    if len(set(features)) < len(features):
        caption += " A gene has several rows if several features, such as probes, measure it."
    return LazyFigure("markers", caption, draw)


def _colour_offsets(bars: Sequence[tuple[str, Grouping]]) -> list[int]:
    """Return each bar's first colour, so that no colour repeats until the palette is used up."""
    return np.cumsum([0, *(len(groups.names) for _, groups in bars[:-1])]).tolist()


def _legend_lines(bars: Sequence[tuple[str, Grouping]], limit: int) -> list[tuple[str, int | None]]:
    """Return about `limit` lines of the legend: the text, and its colour or None for a title."""
    sizes = np.array([len(groups.names) for _, groups in bars])
    longest = sizes.max()
    while longest > 4 and sizes.clip(max=longest).sum() + len(bars) > limit:
        longest -= 1
    lines: list[tuple[str, int | None]] = []
    for (title, groups), shift in zip(bars, _colour_offsets(bars), strict=True):
        shown = groups.names[:longest]
        left_out = len(groups.names) - len(shown)
        lines.append((style.shorten(title, 20) + f" (+{left_out})" * bool(left_out), None))
        lines += [(name, shift + code) for code, name in enumerate(shown)]
    return lines


def _draw_legend(axes: "Axes", lines: Sequence[tuple[str, int | None]], width: float) -> None:
    axes.set(xlim=(0, width), ylim=(len(lines) - 0.5, -0.5))
    for y, (text, shade) in enumerate(lines):
        x, weight = (0, "bold") if shade is None else (SWATCH_WIDTH, "normal")
        axes.text(x, y, text, size=FONT_SIZE, weight=weight, va="center", family="sans-serif")
    swatches = [(y, colour(shade)) for y, (_, shade) in enumerate(lines) if shade is not None]
    ys, colours = zip(*swatches, strict=True)
    axes.scatter([0.07] * len(ys), ys, 25, list(colours), marker="s", linewidths=0)
