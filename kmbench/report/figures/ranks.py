"""The figure "ranks": the critical-difference diagram of Demšar (2006)."""

from typing import TYPE_CHECKING

import numpy as np

from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import INK, Palette, colour
from kmbench.report.notes import timing_caveats
from kmbench.stats.ranking import Ranking, critical_difference

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LINE_HEIGHT = 0.19  # inches for each name


def ranks_figure(ranking: Ranking, palette: Palette) -> LazyFigure:
    """Plot the mean ranks, and join those that differ by less than the critical difference."""
    caveats = timing_caveats(ranking.comparisons, ranking.measure)
    names = caveats.short_marked_labels(list(ranking.table.index))
    ranks, studies = ranking.table["rank"].to_numpy(), len(ranking.studies)
    difference = critical_difference(len(names), studies)
    count, half = max(len(ranks), 2), (len(ranks) + 1) // 2
    # A bar runs to the last algorithm within the difference. Bars inside another are omitted.
    last = np.searchsorted(ranks, ranks + difference) - 1
    bars = [(i, j) for i, j in enumerate(last) if j > max(i, last[i - 1] if i else 0)]

    def draw() -> "Figure":
        top = 0.5 * len(bars) + 1  # the names begin this many lines below the axis
        figure = style.new_figure(0.7 + _LINE_HEIGHT * (top + half + 1))
        axes = figure.add_subplot(yticks=[], xlim=(1, count), ylim=(top + half + 0.6, 0))
        axes.spines[["left", "bottom"]].set_visible(False)
        axes.spines["top"].set_visible(True)
        axes.xaxis.set(ticks_position="top", label_position="top")
        axes.set_xlabel(f"Mean rank over {studies} data sets (1 is best)")
        axes.locator_params("x", nbins=7, integer=True)
        margin = 0.02 * (count - 1)
        for position, ((label, name), rank) in enumerate(zip(names.items(), ranks, strict=True)):
            left = position < half
            edge, outwards = (1, -margin) if left else (count, margin)
            line = position if left else count - 1 - position
            x, y = edge + 2 * outwards, top + line
            shade = colour(palette[label])
            axes.plot([rank, rank, edge + outwards], [0, y, y], color=shade, lw=1, clip_on=False)
            axes.text(x, y, style.shorten(name), ha="right" if left else "left", va="center")
        for line, ends in enumerate(bars, 1):
            span = ranks[list(ends)] + [-margin / 3, margin / 3]  # so that a tie has a visible bar
            axes.plot(span, [0.5 * line] * 2, color=INK, lw=2.5, clip_on=False)
        y = top + half + 0.4
        if difference <= count - 1:  # otherwise the scale bar is longer than the axis
            axes.plot([1, 1 + difference], [y, y], "|-", color=INK, lw=1, clip_on=False)
        axes.text(1 - 2 * margin, y, f"CD = {difference:.2f}", ha="right", va="center")
        return figure

    caption = (
        "Critical-difference diagram. A bar joins algorithms whose mean ranks differ by less than "
        "the critical difference (CD) of Nemenyi's test, at the 5% level."
    )
    note = f"The algorithms are ranked by {ranking.measure.title}."
    if studies < len(ranking.comparisons):
        note += " Variants of one data set are averaged, and count once."
    return caveats.with_key(LazyFigure("ranks", caption, draw).with_notes(note))
