"""The figure "descent": the SSE at each iteration of the best trials."""

from typing import TYPE_CHECKING

import numpy as np

from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import Palette
from kmbench.stats.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARKERS_PER_LINE = 6


def descent_figure(comparison: Comparison, palette: Palette) -> LazyFigure | None:
    """Plot each best trial's relative excess over the lowest SSE, by iteration."""
    lowest, curves = comparison.lowest_sse, {}
    for label, row in comparison.rows.items():
        history = row.best_fit.history if row.best_fit else None
        if history is None or not (len(history) and lowest > 0):
            continue
        # Some methods, such as efficient k-means, iterate at another k. That SSE is not comparable.
        if row.best("k_found") == comparison.k and history.min() >= lowest * (1 - 1e-6):
            curves[label] = np.maximum(history / lowest - 1, 0)
    if not curves:
        return None

    def draw() -> "Figure":
        figure = style.figure_with_legend(list(curves), palette)
        axes = figure.add_subplot(xlabel="Iteration")
        axes.locator_params("x", nbins=6, integer=True, min_n_ticks=1)
        for label, curve in curves.items():
            # The markers are staggered, so that lines which coincide all remain visible.
            step = max(1, len(curve) // _MARKERS_PER_LINE)
            marked = slice(palette[label] % step, None, step)
            iterations = np.arange(1, len(curve) + 1)
            axes.plot(iterations, 100 * curve, markevery=marked, **style.line_style(palette[label]))
        style.set_excess_sse_axis(axes, list(curves.values()))
        return figure

    caption = (
        "The SSE at each iteration of each method's best trial. Methods that do not iterate with k "
        "clusters are omitted."
    )
    return LazyFigure("descent", caption, draw)
