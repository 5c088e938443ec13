"""The figure "centres": the cluster means of the best trials, feature by feature."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from kmbench.core.disclosure import MIN_GROUP_SIZE, rounded
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.partitions import Partition, means_by_code
from kmbench.report.figures.style import FAINT, colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PARTITIONS = 3


class CentresPanel(TypedDict):
    """What one panel of the figure shows. Its keys are part of the stored format."""

    title: str
    clusters: list[str]
    means: np.ndarray  # clusters x features; NaN for a cluster that is too small to be shown


def centres_data(values: np.ndarray, partitions: Sequence[Partition]) -> list[CentresPanel]:
    """Return the cluster means of `values` (samples x features) for the first few partitions.

    The list is empty if every cluster is too small."""
    partitions = partitions[:MAX_PARTITIONS]
    means = [means_by_code(values, each.clusters.codes) for each in partitions]
    for partition, table in zip(partitions, means, strict=True):
        table[np.bincount(partition.clusters.codes) < MIN_GROUP_SIZE] = np.nan
    if np.isnan(stacked := np.vstack(means)).all():
        return []
    extent = np.nanmax(stacked) - np.nanmin(stacked)
    return [
        CentresPanel(
            title=each.title(60), clusters=each.clusters.names, means=rounded(table, extent)
        )
        for each, table in zip(partitions, means, strict=True)
    ]


def centres_figure(partitions: Sequence[CentresPanel]) -> LazyFigure:
    """Plot each partition's cluster means against the features."""

    def draw() -> "Figure":
        from matplotlib.collections import LineCollection

        figure = style.new_figure(0.5 + 1.4 * len(partitions))
        panels = figure.subplots(len(partitions), sharex=True, sharey=True, squeeze=False)[:, 0]
        x = np.arange(1, partitions[0]["means"].shape[1] + 1)
        for axes, partition in zip(panels, partitions, strict=True):
            means = partition["means"]
            shades = [colour(code) for code in range(len(means))]
            lines = [np.column_stack([x, mean]) for mean in means]
            axes.add_collection(LineCollection(lines, colors=shades, lw=1))
            if len(x) == 1:  # a line through one point is invisible
                axes.scatter(x.repeat(len(means)), means[:, 0], c=shades)
            axes.autoscale_view()
            axes.grid(axis="y", color=FAINT, lw=0.4)
            axes.set_title(partition["title"], loc="center")  # the axis offset is at the left
            axes.set_ylabel("Cluster mean")
            names = [f"cluster {name}" for name in partition["clusters"]]
            handles = [style.legend_handle(color=shade) for shade in shades]
            style.side_legend(axes, handles, names, limit=6)
        panels[-1].set(xlabel="Feature, in the order of the data", xlim=(0.5, len(x) + 0.5))
        panels[-1].locator_params("x", nbins=5, integer=True, min_n_ticks=1)
        panels[-1].locator_params("y", nbins=3)
        return figure

    caption = "The cluster centres of the best trials, on the features shown in the heat map."
    if any(np.isnan(each["means"]).any() for each in partitions):
        caption += f" A cluster of fewer than {MIN_GROUP_SIZE} samples is not shown."
    return LazyFigure("centres", caption, draw)
