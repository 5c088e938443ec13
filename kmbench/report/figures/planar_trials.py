"""The figure "trials": typical and worst trials on data with two features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from kmbench.core.result import Row, typical_and_worst
from kmbench.core.trials import Fit
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.partitions import group_means
from kmbench.report.figures.style import COLOURS, FAINT, GREY, INK
from kmbench.report.formatting import formatter
from kmbench.report.notes import short_labels
from kmbench.stats.comparison import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_ROWS = 12  # their panels fill a page
MAX_POINTS = 1200  # in a panel; more would hide each other and enlarge the files
_MAX_PANELS_AT_FULL_SIZE = 4
# Black is for the centres, and grey for outliers.
_CLUSTER_COLOURS = [each for each in COLOURS if each not in ("#000000", GREY)]
_START: dict[str, Any] = {"marker": "o", "ms": 4, "mfc": "white", "mec": INK, "mew": 0.7, "ls": ""}
_FINAL: dict[str, Any] = {"marker": "X", "ms": 6, "mfc": INK, "mec": "white", "mew": 0.4, "ls": ""}


def planar_trials_figure(comparison: Comparison) -> LazyFigure | None:
    """Plot the median and the worst trial of the first rows, if the result has kept their fits."""
    panels = list(_panels(comparison))
    if not panels:
        return None
    points, features = comparison.data.plot.values, comparison.data.plot.features
    shown = np.random.default_rng(0).permutation(len(points))[:MAX_POINTS]

    def draw() -> "Figure":
        columns = 2 if len(panels) <= _MAX_PANELS_AT_FULL_SIZE else 4
        lines = -(-len(panels) // columns)
        low, high = points.min(axis=0), points.max(axis=0)
        margin = np.where(high > low, 0.07 * (high - low), 1)
        low, high = low - margin, high + margin
        width, height = high - low
        aspect = float(np.clip(height / width, 0.4, 1.2))  # equal scales, unless that is extreme
        figure = style.new_figure(0.75 + lines * (0.42 + aspect * (style.WIDTH - 0.9) / columns))
        for index, (title, fit) in enumerate(panels):
            if fit is None:
                continue
            axes = figure.add_subplot(lines, columns, index + 1, box_aspect=aspect)
            axes.set_title(title, size=7.5)
            axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
            _draw_samples(axes, points[shown], fit.labels[shown], size=3 if columns == 2 else 1.8)
            _draw_centres(axes, points, fit)
            axes.locator_params(nbins=3)
            axes.yaxis.set_major_formatter("{x:.10g}")  # an offset would overlap the title
            axes.tick_params(labelsize=7)
            if index % columns:
                axes.set_yticks([])
            else:
                axes.set_ylabel(style.shorten(features[1], 16))
            if index + columns < len(panels):
                axes.set_xticks([])
            else:
                axes.set_xlabel(style.shorten(features[0], 16))
        handles = [style.legend_handle(label="final centre", **_FINAL)]
        if any(fit and fit.start is not None for _, fit in panels):
            handles.insert(0, style.legend_handle(label="start", **_START))
        figure.legend(handles=handles, loc="outside lower right", ncols=2, borderpad=0)
        return figure

    caption = (
        "Each method's typical (median) and worst trial, by its own objective. Lines lead from the "
        "starts to the final centres, and outliers are grey. CI is the centroid index."
    )
    if len(shown) < len(points):
        caption += f" {len(shown):,} samples are drawn."
    return LazyFigure("trials", caption, draw)


def _panels(comparison: Comparison) -> Iterator[tuple[str, Fit | None]]:
    """Yield two titles and fits for each row. With a single trial, the second fit is None."""
    for label, name in list(short_labels(comparison.rows).items())[:MAX_ROWS]:
        row = comparison.rows[label]
        shown = typical_and_worst(row.trials)
        kinds = ["typical", "worst"] if row.count > 1 else ["one trial", ""]
        if shown and all(trial in row.trials.fits for trial in shown):
            for kind, trial in zip(kinds, shown, strict=True):
                title = f"{style.shorten(name, 26)}\n{kind}{_scores(comparison, row, trial)}"
                yield title, row.trials.fits[trial] if kind else None


def _scores(comparison: Comparison, row: Row, trial: int) -> str:
    """Return a trial's gap and its centroid index as text, omitting what is unknown."""
    [position] = np.flatnonzero(row.values("trial") == trial)
    gap = comparison.reference.trial_gaps(row)[position]
    index = row.values("centroid_index")[position]
    return formatter(", gap {:z.1%}")(gap) + formatter(", CI {:.0f}")(index)


def _draw_samples(axes: "Axes", points: np.ndarray, labels: np.ndarray, size: float) -> None:
    """Draw each sample as a zero-length stroke, so that each colour is one path in the file."""
    from matplotlib.collections import PathCollection
    from matplotlib.path import Path

    colours = [*_CLUSTER_COLOURS, FAINT]
    codes = np.where(labels < 0, len(_CLUSTER_COLOURS), labels % len(_CLUSTER_COLOURS))
    used = np.unique(codes)
    paths = []
    for code in used:
        group = points[codes == code]
        paths.append(Path(group.repeat(2, axis=0), np.tile([Path.MOVETO, Path.LINETO], len(group))))
        paths[-1].should_simplify = False
    edges = [colours[code] for code in used]
    dots = PathCollection(paths, edgecolors=edges, facecolors="none", lw=size, capstyle="round")
    dots.set_snap(False)
    axes.add_collection(dots, autolim=False)


def _draw_centres(axes: "Axes", points: np.ndarray, fit: Fit) -> None:
    from matplotlib.collections import LineCollection

    clusters = np.unique(fit.labels)
    final = group_means(points, fit.labels)[clusters >= 0]
    if fit.start is not None:
        moves = np.stack([fit.start[clusters[clusters >= 0]], final], axis=1)
        axes.add_collection(LineCollection(list(moves), colors=INK, lw=0.6), autolim=False)
        axes.plot(*fit.start.T, **_START)
    axes.plot(*final.T, **_FINAL)
