"""Which figures the page of `kmbench cluster` gets, and the numbers that each is drawn from."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from kmbench.clustering import figures as clusters
from kmbench.clustering import marker_map
from kmbench.clustering.associations import CLUSTERS, LEVEL, WEAK
from kmbench.core.result import Result
from kmbench.report.blocks import Figure
from kmbench.report.figures import partitions, style
from kmbench.report.figures.partitions import Grouping
from kmbench.report.figures.rendering import Sketch, render_all

CURVES = {"silhouette": "Silhouette", "stability": "Stability", "score": "Score", "sse": "SSE"}
LEVELS_OF_SPLITS = 8  # values of k in the figure of splits, which ends just past the chosen one


def figures_of(result: Result, jobs: int | None = 1) -> dict[str, Figure]:
    return {each.name: each for each in render_all(list(_sketches(result)), jobs) if each}


def _sketches(result: Result) -> Iterator[Sketch]:
    facts, tables = result.manifest, result.tables
    k, sweep, assignments = facts["k"], tables["sweep"], tables["assignments"]
    yield from _scatter_plots(result)
    scores = {title: sweep[column].to_numpy(float) for column, title in CURVES.items()}
    yield partial(clusters.curves, sweep["k"].to_numpy(), scores, k)

    ks = [each for each in sweep["k"] if 1 < each <= max(k + 2, LEVELS_OF_SPLITS)]
    if len(ks) > 1:
        levels = {each: assignments[f"k{each}"].to_numpy() for each in ks[-LEVELS_OF_SPLITS:]}
        yield partial(clusters.splits, levels, k)
    if k == 1:
        return
    mapped = assignments.iloc[tables["mapped"][0]]
    matrices = {
        each: (tables[f"consensus {each}"].to_numpy(), mapped[f"k{each}"].to_numpy())
        for each in sweep["k"]
        if f"consensus {each}" in tables
    }
    yield partial(clusters.consensus, matrices, k, n_samples=(assignments["cluster"] >= 0).sum())
    if (values := tables["marker_values"]).size:
        bars = _groupings(result, tables["mapped"])
        yield partial(
            marker_map.draw, values.to_numpy(), list(values), list(mapped["sample"]), bars
        )


def _groupings(result: Result, samples: pd.DataFrame) -> list[tuple[str, Grouping]]:
    """Return the samples' clusters, and then their values in the sheet's drawn columns."""
    labels = result.tables["assignments"]["cluster"].to_numpy()[samples[0]]
    groupings = [("Cluster", Grouping.of_clusters(labels))]
    for place, (name, levels) in enumerate(result.manifest["drawn_columns"].items(), 1):
        names = [style.shorten(level, 24) for level in levels]
        groupings.append((name, Grouping(samples[place].to_numpy(int), names)))
    return groupings


def _scatter_plots(result: Result) -> Iterator[Sketch]:
    """Draw the components by cluster and by class, and then by each associated column."""
    facts, ties = result.manifest, result.tables["associations"]
    components, explained = result.tables["components"].to_numpy(), np.array(facts["explained"])
    if len(explained) == 1:
        components, explained = np.pad(components, [(0, 0), (0, 1)]), np.append(explained, 0)
    (_, by_cluster), *others = _groupings(result, result.tables["plotted"])
    columns = dict(others)
    panels = {"Clusters": by_cluster}
    if (name := facts["known_class"]) in columns:
        panels[f"Known classes ({style.shorten(name)})"] = columns.pop(name)
    yield partial(partitions.scatter, components, explained, panels)

    ties = ties[(ties["adjusted_p"] < LEVEL) & (ties["strength"] >= WEAK)]
    ties = ties[ties["column"].isin(list(columns))]
    panels, pairs = {}, []
    for name, own in ties.groupby("column", sort=False):
        closest = [int(target[2:]) - 1 for target in own["with"] if target != CLUSTERS]
        panels[str(name)] = columns[name]
        pairs.append(sorted(list(dict.fromkeys([*closest, 0, 1]))[:2]))
    if panels:
        caption = "The samples by each associated column, on the components that go with it most."
        draw = partial(partitions.scatter, components, explained, panels, pairs)
        yield lambda: draw()._replace(name="pca-sheet", caption=caption)
