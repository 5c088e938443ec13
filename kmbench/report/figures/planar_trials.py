"""The figure "trials": typical and worst trials on data with two features."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from kmbench.core.disclosure import rounded
from kmbench.core.result import PlotData, Row, typical_and_worst
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.partitions import means_by_code
from kmbench.report.figures.pca_scatter import scatter_points
from kmbench.report.figures.style import COLOURS, FAINT, GREY, INK
from kmbench.report.formatting import formatter
from kmbench.report.notes import definition, short_labels
from kmbench.stats.comparison import Comparison
from kmbench.stats.measures import MEASURES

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


class PlottedTrial(TypedDict):
    """What one panel shows. Its keys, and those of `PlanarData`, are part of the stored format."""

    trial: int
    labels: np.ndarray  # of the plotted points
    clusters: np.ndarray  # the labels of the non-empty clusters
    centres: np.ndarray  # those clusters x 2
    start: np.ndarray | None  # k x 2


class PlanarData(TypedDict):
    """What the figure shows."""

    features: list[str]
    points: np.ndarray  # points x 2
    trials: dict[str, list[PlottedTrial]]  # by the label of the row: its median and its worst trial


def planar_trials_data(comparison: Comparison, plot: PlotData) -> PlanarData | None:
    """Return the median and the worst trial of the first rows, if their fits have been kept."""
    if plot.plane is None:
        return None
    features, samples = plot.plane
    shown, points = scatter_points(samples, MAX_POINTS)

    def plotted(row: Row, trial: int) -> PlottedTrial:
        fit = row.trials.fits[trial]
        labels = fit.labels[plot.rows]
        clusters = np.unique(labels)
        centres = rounded(means_by_code(samples, labels)[clusters >= 0], np.ptp(samples, axis=0))
        return PlottedTrial(
            trial=trial,
            labels=labels[shown],
            clusters=clusters[clusters >= 0],
            centres=centres,
            start=fit.start,
        )

    trials = {}
    for label, row in list(comparison.rows.items())[:MAX_ROWS]:
        chosen = typical_and_worst(row.trials)
        if chosen and all(trial in row.trials.fits for trial in chosen):
            trials[label] = [plotted(row, trial) for trial in chosen]
    return PlanarData(features=features, points=points, trials=trials) if trials else None


def planar_trials_figure(comparison: Comparison, data: PlanarData) -> LazyFigure:
    """Plot the samples, the starts and the final centres of each trial in `data`."""
    panels = list(_panels(comparison, data))
    points, features = data["points"], data["features"]

    def draw() -> "Figure":
        columns = 2 if len(panels) <= _MAX_PANELS_AT_FULL_SIZE else 4
        lines = -(-len(panels) // columns)
        drawn = np.vstack([points, *(fit["centres"] for _, fit in panels if fit)])
        low, high = drawn.min(axis=0), drawn.max(axis=0)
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
            _draw_samples(axes, points, fit["labels"], size=3 if columns == 2 else 1.8)
            _draw_centres(axes, fit)
            axes.locator_params(nbins=3)
            axes.yaxis.set_major_formatter("{x:.10g}")  # an offset would overlap the title
            axes.tick_params(labelsize=7)
            if index % columns:
                axes.set_yticks([])
            else:
                axes.set_ylabel(style.shorten(features[1], 16))
            if any(below for _, below in panels[index + columns :: columns]):
                axes.set_xticks([])
            else:
                axes.set_xlabel(style.shorten(features[0], 16))
        handles = [style.legend_handle(label="final centre", **_FINAL)]
        if any(fit and fit["start"] is not None for _, fit in panels):
            handles.insert(0, style.legend_handle(label="initial centre", **_START))
        figure.legend(handles=handles, loc="outside lower right", ncols=2, borderpad=0)
        return figure

    caption = (
        "Each method's typical (median) and worst trial, ranked by its own objective. Colours "
        "show the clusters, and any outliers are grey. Lines lead from the initial to the final "
        "centres."
    )
    if comparison.labelled:
        caption += " CI is the centroid index: the number of misplaced clusters."
    if len(points) < len(comparison.data.samples):
        caption += f" {len(points):,} samples are shown."
    return LazyFigure("trials", caption, draw).with_notes(definition([comparison], MEASURES["gap"]))


def _panels(comparison: Comparison, data: PlanarData) -> Iterator[tuple[str, PlottedTrial | None]]:
    """Yield two titles and trials for each row. With a single trial, the second is None."""
    names = short_labels(comparison.rows)
    for label, fits in data["trials"].items():
        row, name = comparison.rows[label], style.shorten(names[label], 26)
        kinds = ["typical", "worst"] if row.count > 1 else ["one trial", ""]
        for kind, fit in zip(kinds, fits, strict=True):
            yield f"{name}\n{kind}{_scores(comparison, row, fit['trial'])}", fit if kind else None


def _scores(comparison: Comparison, row: Row, trial: int) -> str:
    """Return a trial's gap and its centroid index as text, omitting what is unknown."""
    [position] = np.flatnonzero(row.values("trial") == trial)
    gap = comparison.reference.trial_gaps(row)[position]
    index = row.values("centroid_index")[position]
    return formatter(", gap {:z.1%}")(gap) + formatter(", CI {:.0f}")(index)


def _draw_samples(axes: "Axes", points: np.ndarray, labels: np.ndarray, size: float) -> None:
    """Draw each sample as a very short stroke, so that each colour is one path in the file."""
    from matplotlib.collections import PathCollection
    from matplotlib.path import Path

    colours = [*_CLUSTER_COLOURS, FAINT]
    codes = np.where(labels < 0, len(_CLUSTER_COLOURS), labels % len(_CLUSTER_COLOURS))
    used = np.unique(codes)
    length = 1e-5 * np.ptp(axes.get_xlim())  # the Agg backend skips a stroke of zero length
    stroke = np.array([[0, 0], [length, 0]])
    paths = []
    for code in used:
        group = points[codes == code]
        vertices = (group[:, None] + stroke).reshape(-1, 2)
        paths.append(Path(vertices, np.tile([Path.MOVETO, Path.LINETO], len(group))))
        paths[-1].should_simplify = False
    edges = [colours[code] for code in used]
    dots = PathCollection(paths, edgecolors=edges, facecolors="none", lw=size, capstyle="round")
    dots.set_snap(False)
    axes.add_collection(dots, autolim=False)


def _draw_centres(axes: "Axes", fit: PlottedTrial) -> None:
    from matplotlib.collections import LineCollection

    if (start := fit["start"]) is not None:
        moves = np.stack([start[fit["clusters"]], fit["centres"]], axis=1)
        axes.add_collection(LineCollection(list(moves), colors=INK, lw=0.6), autolim=False)
        axes.plot(*start.T, **_START)
    axes.plot(*fit["centres"].T, **_FINAL)
