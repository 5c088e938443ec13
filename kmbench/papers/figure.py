"""The figure "replication": the first paper's accuracies beside those of the runs."""

from typing import TYPE_CHECKING

from kmbench.papers.claims import paper_cell
from kmbench.papers.report import Replicated
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures import style
from kmbench.report.figures.style import GREY, INK, colour

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def replication_figure(replicated: Replicated) -> LazyFigure:
    """Plot the published accuracies and the range of the trials, with a panel for each data set."""
    names = list(dict.fromkeys(name for rows in replicated.values() for name in rows))
    points: dict[str, list[tuple[int, bool, list[float]]]] = {}
    majority = {}
    for dataset, rows in replicated.items():
        for name, row in rows.items():
            if cell := paper_cell(row):
                counts = cell.correct, row.mean("correct"), *row.usual_range("correct")
                percentages = [100 * count / row.data.n_labelled for count in counts]
                points.setdefault(dataset, []).append((names.index(name), cell.within, percentages))
                majority[dataset] = 100 * row.data.majority_accuracy

    def draw() -> "Figure":
        figure = style.new_figure(1.3 + 0.3 * len(names))
        panels = figure.subplots(1, len(points), sharex=True, squeeze=False)[0]
        for axes, (dataset, lines) in zip(panels, points.items(), strict=True):
            axes.set(title=dataset, xlabel="Accuracy (%)")
            for y, within, (published, mean, low, high) in lines:
                axes.axhline(y, color=style.FAINT, lw=0.3, zorder=0)
                axes.hlines(y, low, high, colour(5), lw=6, label="kmbench, 5-95% of trials")
                axes.plot(mean, y, "|", color=INK, ms=13, mew=1.4, label="kmbench, mean")
                label = "paper, reproduced" if within else "paper, not reproduced"
                face = "white" if within else colour(1)
                axes.plot(published, y, "D" if within else "X", c=INK, mfc=face, label=label)
            axes.axvline(majority[dataset], color=GREY, ls="--", lw=0.8, label="majority class")
            style.name_rows(axes, names if axes is panels[0] else [""] * len(names))
        legend = {
            label: handle
            for axes in panels
            for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
        }
        labels = sorted(legend)
        figure.legend([legend[x] for x in labels], labels, loc="outside lower center", ncols=3)
        return figure

    caption = (
        "The accuracies that Kumar & Wasan published, and those of kmbench across random seeds. A "
        "published value is reproduced if it lies in the 5-95% range of the trials."
    )
    return LazyFigure("replication", caption, draw)
