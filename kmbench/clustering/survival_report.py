"""The survival section of the reports of `cluster` and `predict`: its text, table and figure."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kmbench.clustering.associations import SIGNIFICANCE_LEVEL
from kmbench.clustering.survival import Survival
from kmbench.errors import counted
from kmbench.report.blocks import Block, LazyFigure, Table, Text
from kmbench.report.figures import style
from kmbench.report.formatting import listed, whole

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MIN_EVENTS_PER_CLUSTER = 5  # on average; with fewer, the chi-squared approximation is rough
CURVES_HEIGHT, ROW_HEIGHT = 2.8, 0.17  # inches


def survival_blocks(survival: Survival | None, subject: str | None) -> Iterator[Block]:
    """Yield the test, how the columns were read, and each cluster's events and median."""
    if survival is None:
        return
    curves, unit = survival.curves, "subject" if subject else "sample"
    totals = curves.groupby("cluster").agg(size=("at_risk", "max"), events=("events", "sum"))
    test = "The log-rank test was not possible: it needs events, and two or more clusters at risk."
    if survival.p is not None:
        verb = "differs" if survival.p < SIGNIFICANCE_LEVEL else "does not differ"
        test = (
            f"Survival {verb} significantly between the clusters (log-rank test: "
            f"p = {survival.p:.3g}, chi-squared = {survival.statistic:.2f} on "
            f"{counted(survival.dof, 'degree')} of freedom)."
        )
        if totals["events"].mean() < MIN_EVENTS_PER_CLUSTER:
            test += " There are few events, so this p-value is approximate."
    status, codes = f"the status column {survival.status_column!r}", survival.event_codes
    coding = f"No value in {status} was read as an event."
    if codes:
        censored = listed(survival.censored_codes) if survival.censored_codes else "no value"
        coding = (
            f"In {status}, kmbench read {listed(codes)} as an event, and {censored} as censored."
        )
    counting = "Each sample was counted as a separate patient; if that is wrong, use --subject."
    if subject:
        counting = (
            f"Each subject (column {subject!r}) was counted once, in the most frequent cluster "
            "among that subject's samples."
        )
    omitted = (
        f"The analysis omits {counted(survival.n_omitted, unit)} with no assigned cluster, or "
        "with a missing time or status."
    )
    yield Text(" ".join([test, coding, counting, *[omitted] * bool(survival.n_omitted)]))
    medians = {cluster: _median(curve) for cluster, curve in curves.groupby("cluster")}
    columns = {
        "Cluster": map(str, totals.index),
        f"{unit.capitalize()}s": map(whole, totals["size"]),
        "Events": map(whole, totals["events"]),
        "Median survival": [
            "not reached" if np.isnan(each) else f"{each:g}" for each in medians.values()
        ],
    }
    if len(totals):
        yield Table.of(f"Survival by cluster (time: {survival.time_column})", columns)


def _median(curve: pd.DataFrame) -> float:
    """Return the median time as R does: the midpoint, if the curve is flat at 0.5."""
    drops = curve[curve["events"] > 0]
    reached = drops["time"][drops["survival"] <= 0.5 + 1e-9].min()
    passed = drops["time"][drops["survival"] < 0.5 - 1e-9].min()
    return reached if np.isnan(passed) else (reached + passed) / 2


def survival_figures(survival: Survival | None) -> Iterator[LazyFigure]:
    """Yield the Kaplan-Meier curves, above a table of the numbers at risk."""
    if survival is None or survival.curves.empty:
        return
    curves = dict(list(survival.curves.groupby("cluster")))
    end = survival.curves["time"].max() or 1

    def draw() -> "Figure":
        from matplotlib.ticker import MaxNLocator

        heights = [CURVES_HEIGHT, ROW_HEIGHT * len(curves)]
        figure = style.new_figure(sum(heights) + 1)
        axes, table = figure.subplots(2, height_ratios=heights)
        ticks = [tick for tick in MaxNLocator(7).tick_values(0, end) if 0 <= tick <= end]
        for row, (cluster, curve) in enumerate(curves.items()):
            shade, censored = style.colour(cluster), curve[curve["censored"] > 0]
            steps = np.r_[0, curve["time"]], np.r_[1, curve["survival"]]
            axes.step(*steps, where="post", color=shade, lw=1.2, label=f"Cluster {cluster}")
            axes.plot(censored["time"], censored["survival"], "|", color=shade, ms=4, mew=0.7)
            for tick in ticks:
                at_risk = np.append(curve["at_risk"], 0)[curve["time"].searchsorted(tick)]
                table.text(
                    tick, row, whole(at_risk), color=shade, ha="center", va="center_baseline"
                )
        limits, label = (-0.04 * end, 1.04 * end), style.shorten(survival.time_column, 60)
        axes.set(xlim=limits, xticks=ticks, xlabel=f"Time ({label})", ylim=(0, 1.03))
        axes.set(ylabel="Survival probability")
        if survival.p is not None:
            axes.set_title(f"Log-rank p = {survival.p:.3g}")
        handles, names = axes.get_legend_handles_labels()
        style.side_legend(axes, handles, names, limit=15)
        table.set(xlim=limits, xticks=[], frame_on=False, title="Number at risk")
        style.name_rows(table, [f"Cluster {cluster}" for cluster in curves])
        return figure

    caption = "Kaplan-Meier curves by cluster. Tick marks show censored observations."
    yield LazyFigure("survival", caption, draw)
