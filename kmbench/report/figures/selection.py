"""Which figures a benchmark's report includes, and the names of their files."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import Any

import numpy as np

from kmbench.core.result import PlotData, Row
from kmbench.report.blocks import LazyFigure
from kmbench.report.figures.centres import centres_data, centres_figure
from kmbench.report.figures.confusion import confusion_figure
from kmbench.report.figures.descent import descent_figure
from kmbench.report.figures.frontier import frontier_figure
from kmbench.report.figures.heat_map import heat_map_data, heat_map_figure
from kmbench.report.figures.partitions import Grouping, distinct_partitions
from kmbench.report.figures.pca_scatter import pca_figure, scatter_data
from kmbench.report.figures.planar_trials import planar_trials_data, planar_trials_figure
from kmbench.report.figures.ranks import ranks_figure
from kmbench.report.figures.spread import spread_figure
from kmbench.report.figures.style import Palette
from kmbench.report.figures.time_budget import time_figure
from kmbench.report.figures.time_by_size import SIZE_TITLES, time_by_size_figure
from kmbench.stats.comparison import Comparison
from kmbench.stats.ranking import Ranking

# A comparison is one data set, pipeline and k.
MAX_COMPARISONS_WITH_ALL_FIGURES = 3
MAX_COMPARISONS_WITH_SPREAD = 16
MAX_PLANAR_COMPARISONS = 4  # whose typical and worst trials are plotted
MAX_ROWS = 60  # in one figure
MAX_SLUG_LENGTH = 40


def figure_data(
    comparison: Comparison, comparisons: Sequence[Comparison], plot: PlotData
) -> dict[str, Any]:
    """Return the plotted data of one of a report's `comparisons`, by the name of the figure."""
    shown: dict[str, Any] = {}
    if comparison in [each for each in comparisons if each.data.planar][:MAX_PLANAR_COMPARISONS]:
        shown["trials"] = planar_trials_data(comparison, plot)
    if len(comparisons) <= MAX_COMPARISONS_WITH_ALL_FIGURES and len(comparison.rows) <= MAX_ROWS:
        shown |= _best_trial_data(comparison, plot)
    return {name: data for name, data in shown.items() if data}


def comparison_figures(
    comparison: Comparison,
    comparisons: Sequence[Comparison],
    palette: Palette,
    published_correct: Mapping[str, float],
    shown: Mapping[str, Any],
) -> list[LazyFigure]:
    """Return the figures of one of a report's `comparisons`. `shown` is its `figure_data`."""
    if comparison.data.plot:  # a result in format 1 or 2, which has no stored `figure_data`
        shown = figure_data(comparison, comparisons, comparison.data.plot)
    candidates: list[LazyFigure | None] = []
    if "trials" in shown:
        candidates.append(planar_trials_figure(comparison, shown["trials"]))
    if len(comparisons) <= MAX_COMPARISONS_WITH_SPREAD and len(comparison.rows) <= MAX_ROWS:
        candidates.append(spread_figure(comparison, palette, published_correct))
        if len(comparisons) <= MAX_COMPARISONS_WITH_ALL_FIGURES:
            candidates += [descent_figure(comparison, palette), time_figure(comparison, palette)]
            candidates += _best_trial_figures(comparison, palette, shown)
    prefix = ""
    if len(comparisons) > 1:
        prefix = f"{comparisons.index(comparison) + 1}-{_slug(comparison.title)}-"
    return [replace(figure, name=prefix + figure.name) for figure in candidates if figure]


def overview_figures(comparisons: Sequence[Comparison], palette: Palette) -> list[LazyFigure]:
    """Return the figures of time across the comparisons of one result."""
    if len(comparisons[0].rows) > MAX_ROWS:
        return []
    by_size = [time_by_size_figure(comparisons, palette, size) for size in SIZE_TITLES]
    return [figure for figure in (frontier_figure(comparisons, palette), *by_size) if figure]


def ranking_figures(ranking: Ranking, palette: Palette, number: int = 1) -> list[LazyFigure]:
    """Return the diagram of a report's ranking with this number, unless it has too many rows."""
    if len(ranking.table) > MAX_ROWS:
        return []
    figure = ranks_figure(ranking, palette)
    return [figure if number == 1 else replace(figure, name=f"{figure.name}-{number}")]


def _best_labels(comparison: Comparison) -> dict[str, np.ndarray]:
    """Return the labels of each row's best trial, ordered by the rows' scores, best first."""

    def best_first(row: Row) -> tuple[float, bool, float]:
        score = comparison.measure.direction * comparison.average(row)
        loss = np.inf if isnan(score) else -float(f"{score:.9g}")
        return loss, row.best("k_found") != row.k, float(f"{row.best('sse'):.9g}")

    ordered = sorted(comparison.rows.values(), key=best_first)
    return {row.title: row.best_fit.labels for row in ordered if row.best_fit}


def _best_trial_data(comparison: Comparison, plot: PlotData) -> dict[str, Any]:
    names = comparison.data.classes
    classes = Grouping.of_classes([names[row] for row in plot.rows.tolist()]) if names else None
    labels = {label: each[plot.rows] for label, each in _best_labels(comparison).items()}
    if not (partitions := distinct_partitions(labels, classes)):
        return {}
    panels = {f"Clusters of {partitions[0].title()}": partitions[0].clusters}
    if classes:
        panels["Classes"] = classes
    groups, kind = (classes, "class") if classes else (partitions[0].clusters, "cluster")
    return {
        "pca": scatter_data(plot.components, plot.explained, panels),
        "heat-map": heat_map_data(plot.values, plot.features, groups, kind),
        "centres": centres_data(plot.values, partitions),
    }


def _best_trial_figures(
    comparison: Comparison, palette: Palette, shown: Mapping[str, Any]
) -> Iterator[LazyFigure | None]:
    """Yield the figures of the best trials' partitions."""
    data = comparison.data
    if scatter := shown.get("pca"):
        panels = {title: Grouping(*fields) for title, fields in scatter["panels"].items()}
        components, explained = scatter["components"], scatter["explained"]
        yield pca_figure(components, explained, panels, n_samples=len(data.samples))
    if data.classes:
        classes = Grouping.of_classes(data.classes)
        partitions = distinct_partitions(_best_labels(comparison), classes)
        yield confusion_figure(partitions, classes, palette)
    if "heat-map" in shown:
        yield heat_map_figure(shown["heat-map"])
    if "centres" in shown:
        yield centres_figure(shown["centres"])


def _slug(title: str) -> str:
    """Return a title as part of a file name: ASCII letters, digits and hyphens."""
    letters = (
        char for char in unicodedata.normalize("NFD", title) if not unicodedata.combining(char)
    )
    return re.sub("[^a-z0-9]+", "-", "".join(letters).lower())[:MAX_SLUG_LENGTH].strip("-")
