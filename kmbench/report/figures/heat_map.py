"""The figure "heat-map", and the image of z-scores that every heat map is drawn with."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from rich.cells import cell_len

from kmbench.core.disclosure import MIN_GROUP_SIZE, pooled_z_scores
from kmbench.errors import counted
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.partitions import Grouping, means_by_code
from kmbench.report.figures.style import INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.image import AxesImage

MAX_COLUMNS = 400  # so that each is about a point wide
MAX_NAMED_GROUPS = 20  # more groups are neither separated by lines nor named


class HeatMapData(TypedDict):
    """What the figure shows. Its keys are part of the stored format."""

    z_scores: np.ndarray  # columns x features: each column is the mean of several samples
    features: list[str]
    groups: np.ndarray  # for each column, in increasing order: an index into `group_names`
    group_names: list[str]
    group_kind: str  # "class" or "cluster"
    omits_groups: bool  # whether some groups are too small to be shown


def heat_map_data(
    values: np.ndarray, features: Sequence[str], groups: Grouping, group_kind: str
) -> HeatMapData | None:
    """Average the z-scores of `values` (samples x features) over small pools within the groups.

    Returns None if every group is too small."""
    order = np.argsort(groups.codes, kind="stable")
    order = order[style.evenly_spaced(len(order), MAX_COLUMNS * MIN_GROUP_SIZE)]
    z_scores, pools = pooled_z_scores(values[order], groups.codes[order])
    if not len(z_scores):
        return None
    codes = np.empty(len(z_scores), int)
    codes[pools[pools >= 0]] = groups.codes[order][pools >= 0]
    return HeatMapData(
        z_scores=z_scores,
        features=list(features),
        groups=codes,
        group_names=groups.names,
        group_kind=group_kind,
        omits_groups=bool((pools < 0).any()),
    )


def heat_map_figure(data: HeatMapData) -> LazyFigure:
    """Plot the z-scores, with the features sorted by the group in which their mean is highest."""
    scores, features = data["z_scores"], data["features"]
    codes, names, kind = data["groups"], data["group_names"], data["group_kind"]
    means = means_by_code(scores, codes)
    rows = np.lexsort((-means.max(axis=0), means.argmax(axis=0)))

    def draw() -> "Figure":
        figure = style.new_figure(0.9 + max(1.2, 0.1 * len(rows)))
        axes = figure.add_subplot(frame_on=False, xticks=[])
        image = show_z_scores(axes, scores[:, rows], limit=3)
        style.name_rows(axes, [style.shorten(features[row], 24) for row in rows], size=6)
        if len(names) <= MAX_NAMED_GROUPS:
            _name_columns(axes, codes, names)
        bar = figure.colorbar(image, location="bottom", shrink=0.3, pad=0.04, ticks=[-3, 0, 3])
        bar.set_label("Standard deviations from the mean")
        return figure

    shown = counted(len(features), "feature")
    caption = (
        f"The {shown} of highest variance. Each column is the mean of {MIN_GROUP_SIZE} or more "
        f"samples of one {kind}."
    )
    if data["omits_groups"]:
        caption += f" A {kind} with fewer samples is not shown."
    return LazyFigure("heat-map", caption, draw)


def show_z_scores(axes: "Axes", scores: np.ndarray, limit: float, **options: Any) -> "AxesImage":
    """Draw `scores` (samples x features) with a row for each feature, clipped to ±`limit`."""
    return axes.imshow(
        scores.T, "RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="none", **options
    )


def _name_columns(axes: "Axes", codes: np.ndarray, names: Sequence[str]) -> None:
    """Draw lines between the groups of sorted `codes`, and name those that are wide enough."""
    edges = np.searchsorted(codes, np.arange(len(names) + 1)) - 0.5
    axes.vlines(edges[1:-1], *axes.get_ylim(), color=INK, lw=0.8)
    ticks = {}
    for name, start, end in zip(names, edges[:-1], edges[1:], strict=True):
        # The factor allows for class names in capitals, which are wider.
        width = int(0.9 * style.LINE_WIDTH * (end - start) / len(codes))
        if width >= min(cell_len(name), 4):
            ticks[(start + end) / 2] = style.shorten(name, width)
    axes.tick_params("x", bottom=False, labelbottom=False, labeltop=True, pad=0)
    axes.set_xticks(list(ticks), list(ticks.values()))
