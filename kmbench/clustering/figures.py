"""The figures that only `kmbench cluster` draws."""

from collections.abc import Mapping
from itertools import pairwise
from math import ceil

import numpy as np
from matplotlib.collections import LineCollection

from kmbench.report.figures import style
from kmbench.report.figures.style import FAINT, GREY, Drawing, colour
from kmbench.stats.scores import crosstab

_MOST_NUMBERED = 30  # clusters on a line
_THINNEST_FLOW = 0.05  # the share of a cluster's samples for which a line is drawn
_SMALLEST_NAMED = 1 / 15  # a cluster's share of the samples; below it, names would overlap


def curves(ks: np.ndarray, scores: Mapping[str, np.ndarray], chosen_k: int) -> Drawing:
    """Draw each score against k, in a panel that its key titles."""
    rows = ceil(len(scores) / 2)
    figure = style.new_figure(0.2 + 1.8 * rows)
    for index, (title, values) in enumerate(scores.items()):
        axes = figure.add_subplot(rows, 2, index + 1, xlim=(0.5, max(ks) + 0.5))
        axes.set_title(title, loc="center")  # the axis's multiplier is at the left
        axes.axvline(chosen_k, color=FAINT, lw=3)
        axes.plot(ks, values, "o-", color=colour(0), ms=3, lw=1)
        axes.locator_params("x", nbins=10, integer=True, min_n_ticks=1)
        axes.locator_params("y", nbins=4)
    for axes in figure.axes[-2:]:
        axes.set_xlabel("k")
    return Drawing(
        figure, "curves", "How good the clusters are at each k. The band marks the k used."
    )


def splits(levels: Mapping[int, np.ndarray], chosen_k: int) -> Drawing:
    """Draw the clusters of each k on a line, joined to those of the next k that share samples."""
    figure = style.new_figure(0.4 + 0.45 * len(levels))
    axes = figure.add_subplot(xticks=[], frame_on=False, xlim=(0, 1))
    clustered = np.all([labels >= 0 for labels in levels.values()], axis=0)
    partitions = [np.zeros(clustered.sum(), int), *(each[clustered] for each in levels.values())]
    above, segments, widths = np.zeros(1), [], []
    for y, (coarse, fine) in enumerate(pairwise(partitions)):
        flows = crosstab(coarse, fine)
        sizes = flows.sum(axis=0)
        # Each cluster lies as near as it can to those that its samples came from.
        places = np.argsort(np.argsort(above @ flows / np.maximum(sizes, 1), kind="stable"))
        here = (places + 0.5) / len(places)
        for a, b in np.argwhere(flows > _THINNEST_FLOW * sizes) if y else ():
            segments.append([(above[a], y - 1), (here[b], y)])
            widths.append(0.4 + 14 * flows[a, b] / len(fine))
        is_chosen = list(levels)[y] == chosen_k
        shades = [colour(cluster) if is_chosen else GREY for cluster in range(len(sizes))]
        areas = np.minimum(90, 3000 / len(sizes)) + 500 * sizes / len(fine)
        axes.scatter(here, np.full(len(here), y), areas, shades, linewidths=0, zorder=2)
        for cluster, x in enumerate(here) if is_chosen and len(here) <= _MOST_NUMBERED else ():
            axes.text(
                x, y, str(cluster), color="white", size=6.5, ha="center", va="center_baseline"
            )
        above = here
    axes.add_collection(LineCollection(segments, linewidths=widths, color=FAINT, zorder=1))
    style.name_rows(axes, [f"k = {k}" for k in levels])
    caption = (
        "How the clusters split as k grows. Areas and widths go with the number of samples. "
        "Lines that cross or merge are a sign of too large a k."
    )
    return Drawing(figure, "splits", caption)


def consensus(
    matrices: Mapping[int, tuple[np.ndarray, np.ndarray]], chosen_k: int, n_samples: int
) -> Drawing:
    """Draw, for each k, the share of the resamples that put each two samples together.

    A k has its shares (m x m) and its labels (m), which cover m of the `n_samples`."""
    figure = style.new_figure(2.5)
    figure.set_layout_engine("compressed")  # keeps the colour bar beside the square images
    for index, (k, (shares, labels)) in enumerate(matrices.items()):
        title = f"k = {k}" + " (used)" * (k == chosen_k)
        axes = figure.add_subplot(1, len(matrices), index + 1, title=title, yticks=[])
        loyalty = np.mean(shares, axis=1, where=labels[:, None] == labels)
        order = np.lexsort((-loyalty, labels))
        image = axes.imshow(
            shares[np.ix_(order, order)], "Blues", vmin=0, vmax=1, interpolation="none"
        )
        clusters, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        named = sizes > _SMALLEST_NAMED * len(labels)
        axes.set_xticks((starts + (sizes - 1) / 2)[named], list(map(str, clusters[named])))
        axes.tick_params(length=0)
        axes.spines[:].set_visible(True)
        for draw_lines in axes.hlines, axes.vlines:
            draw_lines(starts[1:] - 0.5, -0.5, len(labels) - 0.5, color=FAINT, lw=0.5)
    figure.colorbar(image, ax=figure.axes, shrink=0.6, ticks=[0, 0.5, 1], label="Consensus")
    caption = "The share of the resamples that put two samples together, cluster by cluster."
    if len(labels) < n_samples:
        caption += f" {len(labels):,} samples are drawn."
    return Drawing(figure, "consensus", caption)
