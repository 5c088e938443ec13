"""The figure "pca": the samples on their principal components."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from kmbench.core.disclosure import rounded
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.partitions import Grouping
from kmbench.report.figures.style import colour, marker

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_POINTS = 1500  # more would hide each other and enlarge the files


class ScatterData(TypedDict):
    """What the figure shows in a benchmark's report. Its keys are part of the stored format."""

    components: np.ndarray  # points x 2
    explained: np.ndarray
    panels: Mapping[str, tuple[np.ndarray, list[str]]]  # by title: the fields of a `Grouping`


def scatter_points(coordinates: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices and the rounded coordinates of at most `limit` random samples.

    The points are sorted by position, so that their order does not reveal which sample is which."""
    rows = np.random.default_rng(0).permutation(len(coordinates))[:limit]
    points = rounded(coordinates[rows], np.ptp(coordinates, axis=0))
    order = np.lexsort(points.T)
    return rows[order], points[order]


def scatter_data(
    components: np.ndarray, explained: np.ndarray, panels: Mapping[str, Grouping]
) -> ScatterData:
    """Return the arguments of `pca_figure`, reduced to the points that the figure shows."""
    rows, points = scatter_points(components, MAX_POINTS)
    shown = {title: groups.take(rows) for title, groups in panels.items()}
    return ScatterData(components=points, explained=explained, panels=shown)


def pca_figure(
    components: np.ndarray,
    explained: np.ndarray,
    panels: Mapping[str, Grouping],
    pairs: Sequence[Sequence[int]] = (),
    n_samples: int = 0,
) -> LazyFigure:
    """Plot the component scores (samples x components), coloured by each panel's grouping.

    `explained` holds the components' explained variance ratios. `pairs` says which two components
    each panel shows; by default the first two. `n_samples` is the size of the data, if the scores
    are those of a subsample."""
    shown = style.evenly_spaced(len(components), MAX_POINTS)

    def draw() -> "Figure":
        lines = (len(panels) + 1) // 2
        figure = style.new_figure(0.3 + 2.6 * lines if len(panels) > 1 else 3.6)
        size = 4.5 if len(shown) < 300 else 2.5
        for index, (title, groups) in enumerate(panels.items()):
            pair = list(pairs[index]) if pairs else [0, 1]
            axes = figure.add_subplot(lines, min(len(panels), 2), index + 1, xticks=[], yticks=[])
            xlabel, ylabel = (f"PC {j + 1} ({explained[j]:.0%})" for j in pair)
            axes.set(title=style.shorten(title, 44), xlabel=xlabel, ylabel=ylabel, box_aspect=1)
            for code in np.unique(groups.codes[shown]):
                x, y = components[shown[groups.codes[shown] == code]][:, pair].T
                axes.plot(x, y, marker(code), color=colour(code), ms=size, mew=0, alpha=0.8)
            handles = [
                style.legend_handle(color=colour(code), marker=marker(code), ms=5, linestyle="none")
                for code in range(len(groups.names))
            ]
            style.side_legend(axes, handles, groups.names, limit=12)
        return figure

    caption = "The samples on the first two principal components (explained variance in brackets)."
    if len(shown) < max(len(components), n_samples):
        caption += f" {len(shown):,} samples are shown."
    return LazyFigure("pca", caption, draw)
