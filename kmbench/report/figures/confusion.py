"""The figure "confusion": the confusion matrices of the best trials."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.cells import cell_len

from kmbench.errors import counted
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.partitions import UNLABELLED, Grouping, Partition
from kmbench.report.figures.style import GREY, Palette, colour

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_CELLS = 400  # in all the matrices together, since each count is slow to draw


def confusion_figure(
    partitions: Sequence[Partition], classes: Grouping, palette: Palette
) -> LazyFigure | None:
    """Plot the classes against each partition's clusters, for as many partitions as fit."""
    if classes.names[-1] == UNLABELLED:
        labelled = classes.codes < len(classes.names) - 1
        classes = Grouping(classes.codes[labelled], classes.names[:-1])
        partitions = [
            Partition(algorithms, Grouping(clusters.codes[labelled], clusters.names))
            for algorithms, clusters in partitions
        ]
    digits = len(str(np.bincount(classes.codes).max()))
    lines = _arrange_matrices(partitions, len(classes.names), max(4, digits + 1))
    if not lines:
        return None

    def draw() -> "Figure":
        figure = style.new_figure(len(lines) * (0.6 + 0.22 * len(classes.names)))
        # The matrices of one line share their axes, since axes are slow to lay out.
        for axes, line in zip(figure.subplots(len(lines), squeeze=False)[:, 0], lines, strict=True):
            ticks: dict[float, str] = {}
            for partition, edges in line:
                shade = colour(palette[partition.algorithms[0]])
                _draw_matrix(axes, partition, classes, edges, shade)
                names = [name[:3] for name in partition.clusters.names]
                ticks.update(zip((edges[:-1] + edges[1:]) / 2, names, strict=True))
            axes.tick_params("x", length=0, labelbottom=False, labeltop=True, labelcolor=GREY)
            axes.set_xticks(list(ticks), list(ticks.values()))
            axes.set(xlim=(0, style.LINE_WIDTH), frame_on=False)
            style.name_rows(axes, classes.names)
        return figure

    drawn = [partition for line in lines for partition, _ in line]
    caption = "Confusion matrices of the best trials: classes in rows, clusters in columns."
    for partition in drawn:
        if len(partition.algorithms) > 1:
            caption += (
                f" These methods found the same partition: {', '.join(partition.algorithms)}."
            )
    if left_out := len(partitions) - len(drawn):
        caption += f" The figure omits {counted(left_out, 'other partition')} for lack of space."
    return LazyFigure("confusion", caption, draw)


def _arrange_matrices(
    partitions: Sequence[Partition], n_classes: int, cell_width: int
) -> list[list[tuple[Partition, np.ndarray]]]:
    """Return lines of matrices, each matrix with the edges of its columns, in characters."""
    lines: list[list[tuple[Partition, np.ndarray]]] = []
    cells_left = MAX_CELLS
    left = 0
    for partition in partitions:
        columns = len(partition.clusters.names)
        width = max(columns * cell_width, cell_len(partition.title()))
        if n_classes * columns > cells_left or width > style.LINE_WIDTH:
            continue
        if not lines or left + width > style.LINE_WIDTH:
            lines.append([])
            left = 0
        lines[-1].append((partition, left + cell_width * np.arange(columns + 1)))
        cells_left -= n_classes * columns
        left += width + cell_width
    return lines


def _draw_matrix(
    axes: "Axes", partition: Partition, classes: Grouping, edges: np.ndarray, shade: str
) -> None:
    """Draw one titled matrix, each cell shaded by its proportion of the class."""
    from matplotlib.colors import to_rgba

    counts = np.zeros((len(classes.names), len(edges) - 1), int)
    np.add.at(counts, (classes.codes, partition.clusters.codes), 1)
    cells = np.tile(to_rgba(shade), (*counts.shape, 1))
    cells[..., 3] = 0.04 + 0.5 * counts / counts.sum(axis=1, keepdims=True)
    axes.pcolormesh(edges, np.arange(len(counts) + 1) - 0.5, cells, edgecolor="white", lw=0.5)
    for row, column in np.argwhere(counts):
        x = edges[column : column + 2].mean()
        axes.text(x, row, counts[row, column], ha="center", va="center_baseline", in_layout=False)
    axes.annotate(partition.title(), (edges[0], -0.5), (0, 18), textcoords="offset points")
