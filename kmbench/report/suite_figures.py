"""The numbers behind the figures that span data sets."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from kmbench.report import units
from kmbench.report.figures import suite
from kmbench.report.figures.rendering import Sketch
from kmbench.report.figures.style import Drawing, Palette
from kmbench.report.notes import TimingCaveats, definition, short_labels, unlike_in
from kmbench.stats.comparison import Comparison, by_measure
from kmbench.stats.measures import MEASURES
from kmbench.stats.ranking import Ranking, critical_difference

_AXES = {"n": "Samples (n)", "d": "Features (d)", "k": "Clusters (k)"}


def ranks(ranking: Ranking, palette: Palette) -> Drawing:
    unlike = unlike_in(ranking.comparisons, ranking.measure)
    names, palette = _named(list(ranking.table.index), unlike, palette)
    studies = len(ranking.studies)
    drawing = suite.critical_difference(
        ranking.table["rank"].rename(names).to_dict(),
        palette,
        difference=critical_difference(len(names), studies),
        studies=studies,
    )
    return drawing.noting(f"Ranks go by {ranking.measure.title}.", unlike.note)


def sketches(comparisons: Sequence[Comparison], palette: Palette) -> Iterator[Sketch]:
    unlike = TimingCaveats(comparisons)
    names, palette = _named(list(comparisons[0].rows), unlike, palette)
    yield partial(_frontier, comparisons, names, palette, unlike.note)
    for size in _AXES:
        if len(sweep := _longest_sweep(comparisons, size)) > 1:
            yield partial(_scaling, sweep, size, names, palette, unlike.note)


def _named(
    labels: list[str], unlike: TimingCaveats, palette: Palette
) -> tuple[dict[str, str], Palette]:
    """Return each label's name in a figure, and the palette by those names."""
    names = {label: short + unlike.mark(label) for label, short in short_labels(labels).items()}
    return names, {name: palette[label] for label, name in names.items()}


def _frontier(
    comparisons: Sequence[Comparison], names: dict[str, str], palette: Palette, note: str
) -> Drawing | None:
    measure, group = by_measure(comparisons)[0]
    if measure.in_units:  # a cost, or the SSE, which has no mean across data sets
        measure = MEASURES["gap"]
    points = {}
    for label, name in names.items():
        seconds = np.array([each.rows[label].median("seconds") for each in group])
        quality = np.mean([each.average(each.rows[label], measure) for each in group])
        if (seconds > 0).all() and not np.isnan(quality):
            points[name] = np.exp(np.log(seconds).mean()), units.factor(measure) * quality
    if len(points) < 2 or len({each.data.name for each in group}) < 2:
        return None
    title = units.heading(measure, "mean")
    drawing = suite.frontier(points, palette, axis_title=title, direction=measure.direction)
    return drawing.noting(definition(group, measure), note)


def _scaling(
    sweep: dict[int, Comparison], size: str, names: dict[str, str], palette: Palette, note: str
) -> Drawing | None:
    quartiles = {
        name: np.transpose([each.rows[label].quartiles("seconds") for each in sweep.values()])
        for label, name in names.items()
    }
    if not np.nansum(list(quartiles.values())) > 0:
        return None
    drawing = suite.scaling(np.array(list(sweep)), quartiles, palette, axis_title=_AXES[size])
    first, *_, last = sweep.values()
    span = f"From {first.title} to {last.title}."
    return drawing._replace(name=f"time-by-{size}").noting(span, note)


def _longest_sweep(comparisons: Sequence[Comparison], size: str) -> dict[int, Comparison]:
    """Return the most comparisons that differ only in n, d or k, by its rising value."""
    sweeps: dict[object, dict[int, Comparison]] = defaultdict(dict)
    for each in comparisons:
        data = each.data
        sizes = {"n": len(data.samples), "d": data.n_features, "k": each.k}
        value = sizes.pop(size)
        family = re.sub(rf"(?<=[\[,]){size}=\d+", "", data.name)  # less a generator's setting
        sweeps[family, data.pipeline, *sizes.values()][value] = each
    return dict(sorted(max(sweeps.values(), key=len).items()))
