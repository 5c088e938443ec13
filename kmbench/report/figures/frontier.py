"""The figure "frontier": quality against time across data sets, with the Pareto frontier."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kmbench.report import units
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import FAINT, Palette
from kmbench.report.notes import TimingCaveats, definition
from kmbench.stats.comparison import Comparison, by_measure
from kmbench.stats.measures import MEASURES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LINEAR_RATIO = 10  # of the worst value to the best


def frontier_figure(comparisons: Sequence[Comparison], palette: Palette) -> LazyFigure | None:
    """Plot each algorithm's mean quality against the geometric mean of its median times."""
    measure, group = by_measure(comparisons)[0]
    if measure.scale_dependent:  # a cost or the SSE cannot be averaged across data sets
        measure = MEASURES["gap"]
    caveats = TimingCaveats(comparisons)
    names = caveats.short_marked_labels(comparisons[0].rows)
    palette = {name: palette[label] for label, name in names.items()}
    points = {}
    for label, name in names.items():
        seconds = np.array([each.rows[label].median("seconds") for each in group])
        quality = np.mean([each.average(each.rows[label], measure) for each in group])
        if (seconds > 0).all() and not np.isnan(quality):
            points[name] = 1000 * np.exp(np.log(seconds).mean()), units.factor(measure) * quality
    if len(points) < 2 or len({each.data.name for each in group}) < 2:
        return None
    axis_title, direction = units.heading(measure, "mean"), measure.direction

    def draw() -> "Figure":
        figure = style.figure_with_legend(list(points), palette, lines=False)
        axes = figure.add_subplot(xlabel="Median time per trial (ms)", ylabel=axis_title)
        milliseconds, qualities = np.array(sorted(points.values())).T
        best_so_far = direction * np.maximum.accumulate(direction * qualities)
        axes.step(milliseconds, best_so_far, where="post", color=FAINT, lw=1.2)
        for name, point in points.items():
            axes.plot(*point, **style.line_style(palette[name], marker_size=7))
        axes.locator_params("y", nbins=5)
        # On a linear axis, one poor method would leave the good ones indistinguishable.
        is_spread = qualities.max() > _MAX_LINEAR_RATIO * abs(qualities.min())
        if direction < 0 and is_spread:
            style.set_log_scale_from_zero(axes, qualities)
        style.set_log_scale(axes, "x")
        return figure

    caption = (
        "Each method's mean score across the data sets, against the geometric mean of its median "
        "times. The grey line is the Pareto frontier: the best score within a given time."
    )
    figure = LazyFigure("frontier", caption, draw).with_notes(definition(group, measure))
    return caveats.with_key(figure)
