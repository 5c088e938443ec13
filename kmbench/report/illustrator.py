"""Which figures a report gets, and the numbers that each is drawn from."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isnan
from typing import NamedTuple

import numpy as np

from kmbench.benchmark.document import Suite
from kmbench.core.result import Row, typical_and_worst
from kmbench.errors import counted
from kmbench.papers.claims import paper_cell
from kmbench.report import suite_figures, units
from kmbench.report.blocks import Block, Figure, Illustration, Section, formatter, walk
from kmbench.report.figures import partitions, plane, style, trials
from kmbench.report.figures.rendering import Sketch, render_all
from kmbench.report.figures.style import Drawing, Palette
from kmbench.report.notes import TimingCaveats, short_labels, unlike_in
from kmbench.stats.budgets import budget_range, excess_within
from kmbench.stats.comparison import Comparison, sse_at_k
from kmbench.stats.ranking import Ranking

MOST_WITH_ALL_FIGURES = 3  # sets of tables
MOST_WITH_ONE_FIGURE = 16  # these get the spread over trials alone
MOST_PLANAR = 4  # sets of tables whose typical and worst trials are drawn
MOST_ROWS_IN_THE_PLANE = 12  # their panels fill a page
MOST_ROWS = 60  # in one figure
SLUG_LENGTH = 40
BUDGETS_DRAWN = 40


def illustrated(blocks: Sequence[Block], jobs: int | None = 1) -> list[Block]:
    """Return the blocks with figures in place of each `Illustration`."""
    subjects = [block.subject for block, _ in walk(blocks) if isinstance(block, Illustration)]
    wanted = list(_wanted(subjects))
    rendered = render_all([each.sketch for each in wanted], jobs)
    figures: dict[int, list[Figure]] = defaultdict(list)
    for each, figure in zip(wanted, rendered, strict=True):
        if figure:
            figures[id(each.subject)].append(replace(figure, name=each.naming.format(figure.name)))
    return list(_filled_in(blocks, figures))


class _Wanted(NamedTuple):
    subject: object  # of the `Illustration` that it goes to
    sketch: Sketch
    naming: str = "{}"  # of its files, from the drawing's own name


def _wanted(subjects: Sequence[object]) -> Iterator[_Wanted]:
    comparisons = [each for each in subjects if isinstance(each, Comparison)]
    rankings = [each for each in subjects if isinstance(each, Ranking)]
    labels = [label for each in comparisons for label in each.rows]
    palette = style.palette_for([*labels, *(x for each in rankings for x in each.table.index)])
    for number, ranking in enumerate(rankings, 1):
        if len(ranking.table) <= MOST_ROWS:
            naming = "{}" if number == 1 else f"{{}}-{number}"
            yield _Wanted(ranking, partial(suite_figures.ranks, ranking, palette), naming)
    for suite in (each for each in subjects if isinstance(each, Suite)):
        if len(suite.comparisons[0].rows) <= MOST_ROWS:
            for sketch in suite_figures.sketches(suite.comparisons, palette):
                yield _Wanted(suite, sketch)
    planar = [each for each in comparisons if each.data.planar][:MOST_PLANAR]
    for number, each in enumerate(comparisons, 1):
        naming = f"{number}-{_slug(each.title)}-{{}}" if len(comparisons) > 1 else "{}"
        for sketch in _sketches(each, palette, len(comparisons), planar):
            yield _Wanted(each, sketch, naming)


def _slug(title: str) -> str:
    """Return a title as part of a file's name: plain letters, digits and hyphens."""
    letters = (
        char for char in unicodedata.normalize("NFD", title) if not unicodedata.combining(char)
    )
    return re.sub("[^a-z0-9]+", "-", "".join(letters).lower())[:SLUG_LENGTH].strip("-")


def _filled_in(blocks: Sequence[Block], figures: dict[int, list[Figure]]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Illustration):
            yield from figures.get(id(block.subject), [])
        elif isinstance(block, Section):
            yield replace(block, blocks=list(_filled_in(block.blocks, figures)))
        else:
            yield block


def _sketches(
    comparison: Comparison, palette: Palette, tables: int, planar: Sequence[Comparison]
) -> Iterator[Sketch]:
    if comparison in planar:
        yield partial(_in_the_plane, comparison)
    if tables > MOST_WITH_ONE_FIGURE or len(comparison.rows) > MOST_ROWS:
        return
    yield partial(_spread, comparison, palette)
    if tables <= MOST_WITH_ALL_FIGURES:
        yield partial(trials.descent, _descents(comparison), palette)
        yield partial(_against_time, comparison, palette)
        yield from _partitions(comparison, palette)


def _spread(comparison: Comparison, palette: Palette) -> Drawing | None:
    """Draw the comparison's measure over the trials."""
    measure, scale = comparison.measure, units.factor(comparison.measure)
    majority, paper = None, {}
    if measure.name == "accuracy":
        majority = scale * comparison.data.majority_accuracy
        paper = {
            label: scale * cell.correct / len(row.data.samples)
            for label, row in comparison.rows.items()
            if (cell := paper_cell(row))
        }
    unlike = unlike_in([comparison], measure)
    values = {label: scale * comparison.values(row) for label, row in comparison.rows.items()}
    drawing = trials.spread(
        unlike.keyed(values),
        unlike.keyed(palette),
        name=measure.name,
        axis_title=units.heading(measure),
        title=comparison.title,
        majority=majority,
        paper=paper,
    )
    return drawing and drawing.noting(unlike.note)


def _against_time(comparison: Comparison, palette: Palette) -> Drawing | None:
    unlike = TimingCaveats([comparison])
    drawing = trials.against_time(unlike.keyed(_timings(comparison)), unlike.keyed(palette))
    return drawing and drawing.noting(unlike.note)


def _in_the_plane(comparison: Comparison) -> Drawing | None:
    """Draw the first rows' typical and worst trials, if the result has kept them."""
    panels = []
    for label, name in list(short_labels(comparison.rows).items())[:MOST_ROWS_IN_THE_PLANE]:
        row = comparison.rows[label]
        shown = typical_and_worst(row.trials)
        kinds = ["typical", "worst"] if row.count > 1 else ["one trial", ""]
        if shown and all(trial in row.trials.fits for trial in shown):
            for kind, trial in zip(kinds, shown, strict=True):
                title = f"{style.shorten(name, 26)}\n{kind}{_outcome(comparison, row, trial)}"
                panels.append(plane.Panel(title, row.trials.fits[trial] if kind else None))
    plot = comparison.data.plot
    return plane.typical_and_worst(plot.values, plot.features, panels) if panels else None


def _outcome(comparison: Comparison, row: Row, trial: int) -> str:
    """Return a trial's gap and its centroid index, as far as they are known."""
    [place] = np.flatnonzero(row.values("trial") == trial)
    gap, index = comparison.gaps(row)[place], row.values("centroid_index")[place]
    return formatter(", gap {:z.1%}")(gap) + formatter(", CI {:.0f}")(index)


def _descents(comparison: Comparison) -> dict[str, np.ndarray]:
    """Return each best trial's SSE by iteration, as a share above the lowest."""
    lowest, descents = comparison.lowest_sse, {}
    for label, row in comparison.rows.items():
        history = row.best_fit.history if row.best_fit else None
        if history is None or not (len(history) and lowest > 0):
            continue
        # Efficient k-means, for one, iterates at another k, where SSE does not compare.
        if row.best("k_found") == comparison.k and history.min() >= lowest * (1 - 1e-6):
            descents[label] = np.maximum(history / lowest - 1, 0)
    return descents


def _timings(comparison: Comparison) -> dict[str, trials.Timing]:
    if not (powers := budget_range(comparison)):
        return {}
    timings = {}
    for label, row in comparison.rows.items():
        seconds = row.mean("seconds")
        if seconds > 0 and (comparison.labelled or sse_at_k(row).size):
            budgets = np.geomspace(seconds, 10 ** powers[1], BUDGETS_DRAWN)
            excess = excess_within(row, comparison.lowest_sse, budgets)
            accuracy = row.mean("accuracy") if comparison.labelled else None
            timings[label] = trials.Timing(seconds, budgets, excess, accuracy)
    return timings


def _partitions(comparison: Comparison, palette: Palette) -> Iterator[Sketch]:
    """Draw the best trials, that of the winner by the comparison's measure first."""
    data, plot = comparison.data, comparison.data.plot

    def standing(row: Row) -> tuple[float, bool, float]:
        merit = comparison.measure.direction * comparison.average(row)
        behind = np.inf if isnan(merit) else -float(f"{merit:.9g}")
        return behind, row.best("k_found") != row.k, float(f"{row.best('sse'):.9g}")

    ordered = sorted(comparison.rows.values(), key=standing)
    labels = {row.label: row.best_fit.labels for row in ordered if row.best_fit}
    classes = partitions.Grouping.of_classes(data.classes) if data.classes else None
    found = partitions.distinct_partitions(labels, classes)
    if not found:
        return
    panels = {f"Clusters of {found[0].title()}": found[0].clusters}
    if classes:
        panels["Classes"] = classes
    yield partial(partitions.scatter, plot.components, plot.explained, panels)
    if classes:
        yield partial(partitions.confusion, found, classes, palette)
    shown, kind = counted(len(plot.features), "feature"), "class" if classes else "cluster"
    caption = f"The {shown} of most variance, over the samples by {kind}."
    groups = classes or found[0].clusters
    yield partial(
        partitions.heat_map, plot.values, plot.features, groups, name="heat-map", caption=caption
    )
    yield partial(partitions.centres, plot.values, found)
