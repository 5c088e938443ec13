"""The figures "time-by-n", "time-by-d" and "time-by-k": how a trial's time scales."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import Palette, colour
from kmbench.report.notes import TimingCaveats
from kmbench.stats.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZE_TITLES = {"n": "Samples (n)", "d": "Features (d)", "k": "Clusters (k)"}
_MAX_TICKS = 6


def time_by_size_figure(
    comparisons: Sequence[Comparison], palette: Palette, size: str
) -> LazyFigure | None:
    """Plot the quartiles of the time against one of SIZE_TITLES, if the comparisons sweep it."""
    sweep = _longest_sweep(comparisons, size)
    if len(sweep) < 2:
        return None
    caveats = TimingCaveats(comparisons)
    names = caveats.short_marked_labels(comparisons[0].rows)
    palette = {name: palette[label] for label, name in names.items()}
    sizes = np.array(list(sweep))
    quartiles = {
        name: np.transpose([each.rows[label].quartiles("seconds") for each in sweep.values()])
        for label, name in names.items()
    }
    if not np.nansum(list(quartiles.values())) > 0:
        return None

    def draw() -> "Figure":
        figure = style.figure_with_legend(list(quartiles), palette)
        axes = figure.add_subplot(xlabel=SIZE_TITLES[size], ylabel="Time per trial (ms)")
        for name, seconds in quartiles.items():
            low, median, high = 1000 * seconds
            axes.fill_between(sizes, low, high, color=colour(palette[name]), alpha=0.15, lw=0)
            axes.plot(sizes, median, **style.line_style(palette[name]))
        style.set_log_scale(axes, "x")
        style.set_log_scale(axes, "y")
        if len(sizes) <= _MAX_TICKS:
            axes.set_xticks(sizes)
        return figure

    first, *_, last = sweep.values()
    caption = f"The median and quartiles of the time per trial, from {first.title} to {last.title}."
    return caveats.with_key(LazyFigure(f"time-by-{size}", caption, draw))


def _longest_sweep(comparisons: Sequence[Comparison], size: str) -> dict[int, Comparison]:
    """Return the largest set of comparisons that differ only in this size, in ascending order."""
    sweeps: dict[object, dict[int, Comparison]] = defaultdict(dict)
    for each in comparisons:
        data = each.data
        sizes = {"n": len(data.samples), "d": data.n_features, "k": each.k}
        value = sizes.pop(size)
        family = re.sub(rf"(?<=[\[,]){size}=\d+", "", data.name)  # without a generator's setting
        sweeps[family, data.pipeline, *sizes.values()][value] = each
    return dict(sorted(max(sweeps.values(), key=len).items()))
