"""The figure of a measure's distribution over the trials, named after the measure."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from kmbench.report import units
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import GREY, INK, Palette, colour
from kmbench.report.notes import timing_caveats
from kmbench.stats.comparison import Comparison
from kmbench.stats.measures import Measure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BINS = 80  # across the axis; trials closer than this would overlap, so they share a disc
_OTHER_FIGURES = re.compile(
    "|trials|descent|time(-by-.)?|pca|confusion|heat-map|centres|ranks|frontier",
    re.IGNORECASE,
)


def spread_figure(
    comparison: Comparison, palette: Palette, published_correct: Mapping[str, float]
) -> LazyFigure | None:
    """Plot the comparison's measure in each trial, with one row for each algorithm.

    `published_correct` holds a paper's counts of correctly clustered samples by label, or NaN."""
    measure, data = comparison.measure, comparison.data
    scale, axis_title, title = units.factor(measure), units.heading(measure), comparison.title
    caveats = timing_caveats([comparison], measure)
    values = {}
    for label, row in comparison.rows.items():
        row_values = scale * comparison.values(row)
        if (finite := row_values[np.isfinite(row_values)]).size:
            values[label] = finite
    if not values:
        return None
    names = [style.shorten(name) for name in caveats.mark_keys(values)]
    averages, statistic = list(map(measure.average_of, values.values())), measure.average
    majority, published = None, np.full(len(values), np.nan)
    if measure.counts_correct_samples:
        majority = scale * data.majority_accuracy
        published[:] = [scale * published_correct[label] / data.n_labelled for label in values]

    def draw() -> "Figure":
        figure = style.new_figure(1.15 + 0.3 * len(values))
        axes = figure.add_subplot(xlabel=axis_title, title=style.shorten(title, 50))
        axes.locator_params("x", nbins=7, steps=[1, 2, 5, 10])
        style.name_rows(axes, names)
        bin_width = np.ptp(np.concatenate(list(values.values()))) / _BINS or 1
        for y, (label, trials) in enumerate(values.items()):
            _, bins, counts = np.unique(
                (trials / bin_width).round(), return_inverse=True, return_counts=True
            )
            x = np.bincount(bins, trials) / counts
            areas = 4 + 260 * counts / len(trials)
            axes.scatter(x, np.full(len(x), y), areas, colour(palette[label]), alpha=0.7, lw=0)
        rows = range(len(values))
        axes.plot(averages, rows, "|", color=INK, ms=15, mew=1.4, label=statistic)
        if not np.isnan(published).all():
            axes.plot(published, rows, "D", mec=INK, mfc="white", ms=5, label="paper")
        if majority is not None:
            axes.axvline(majority, label="majority class", color=GREY, ls="--", lw=0.8)
        figure.legend(loc="outside lower right", ncols=3, borderpad=0, markerscale=0.8)
        return figure

    caption = (
        f"{axis_title.removesuffix(' (%)')} across random seeds on this data set. The area of a "
        "disc shows the proportion of the method's trials with that value."
    )
    return caveats.with_key(LazyFigure(_figure_name(measure), caption, draw))


def _figure_name(measure: Measure) -> str:
    """Return the measure's name as a file name that no other figure has."""
    name = re.sub(r"\W+", "-", measure.name, flags=re.ASCII)[:40].strip("-")
    return f"measure-{name}".strip("-") if _OTHER_FIGURES.fullmatch(name) else name
