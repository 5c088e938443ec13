"""The figure "time": the expected best SSE under a time budget, and accuracy against time."""

from typing import TYPE_CHECKING

import numpy as np

from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import Palette
from kmbench.report.notes import TimingCaveats
from kmbench.stats.budgets import budget_range, excess_within
from kmbench.stats.comparison import Comparison
from kmbench.stats.reference import sse_at_k

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BUDGETS_PER_CURVE = 40


def time_figure(comparison: Comparison, palette: Palette) -> LazyFigure | None:
    """Plot the SSE against the budget and, for labelled data, accuracy against a trial's time."""
    if not (powers := budget_range(comparison)):
        return None
    caveats, labelled = TimingCaveats([comparison]), comparison.labelled
    palette = caveats.mark_keys(palette)
    curves, points = {}, {}
    for name, row in caveats.mark_keys(comparison.rows).items():
        seconds = row.median("seconds")
        if seconds > 0 and (labelled or sse_at_k(row).size):
            budgets = np.geomspace(seconds, 10 ** powers[1], _BUDGETS_PER_CURVE)
            curves[name] = 1000 * budgets, excess_within(row, comparison.lowest_sse, budgets)
            points[name] = 1000 * seconds, 100 * row.mean("accuracy")

    def draw() -> "Figure":
        figure = style.figure_with_legend(list(curves), palette)
        panels = figure.subplots(1, 2 if labelled else 1, squeeze=False)[0]
        for name, (milliseconds, excess) in curves.items():
            line = style.line_style(palette[name])
            first = np.flatnonzero(np.isfinite(excess))[:1]
            panels[-1].plot(milliseconds, 100 * excess, markevery=first, **line)
            if labelled:
                panels[0].plot(*points[name], **line)
        panels[-1].set_xlabel("Time budget (ms)")
        style.set_excess_sse_axis(panels[-1], [excess for _, excess in curves.values()])
        if labelled:
            panels[0].set(xlabel="Median time per trial (ms)", ylabel="Mean accuracy (%)")
            panels[0].locator_params("y", nbins=6)
        for axes in panels:
            style.set_log_scale(axes, "x")
        return figure

    caption = (
        "The expected lowest SSE if a method is restarted until the time budget is spent. Each "
        "curve starts at the time of one trial."
    )
    if labelled:
        caption = f"Left: The mean accuracy against the median time per trial. Right: {caption}"
    return caveats.with_key(LazyFigure("time", caption, draw))
