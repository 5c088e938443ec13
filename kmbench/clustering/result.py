"""`ClusterResult`: everything that the report and the figures of `cluster` are made from."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kmbench.clustering.choose_k import Recommendation
from kmbench.clustering.markers import leading_markers
from kmbench.clustering.model import Model
from kmbench.clustering.null_test import NullTest
from kmbench.clustering.survival import Survival
from kmbench.errors import counted
from kmbench.report.blocks import Table, Text, walk

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TOP_MARKERS = 5  # for each cluster, in the summary
TABLES = ("assignments", "sweep", "markers", "crosstabs", "associations")


@dataclass(frozen=True)
class DataSummary:
    """The input data and its preprocessing."""

    name: str
    description: str  # one line that describes the data as it was read
    scale: str | None  # the kind of expression values; None for other data
    depths: dict[str, list[float]]  # the minimum, median and maximum of each measure of depth
    class_column: str | None  # the column of the sample sheet that holds the known classes
    recipe: str
    steps: list[Any]  # as in a config
    preprocessing: str  # a sentence that describes the preprocessing and the reason for it


@dataclass(frozen=True)
class Procedure:
    """The details that the paragraph for a Methods section states."""

    version: str  # of kmbench
    seed: int
    shape: str  # the numbers of samples and features, in words
    preprocessing: str  # a phrase in the past tense
    algorithm: str | None  # None for the default search
    parameters: dict[str, Any]  # of the algorithm; empty if they are all the defaults
    k_max: int
    n_subsamples: int
    subsample_size: int
    marker_scale: str  # in words
    n_marker_samples: int
    subject: str | None  # the column of the sample sheet that identifies the subjects
    n_subjects: int | None


@dataclass(frozen=True, eq=False)
class PlottedSamples:
    """The samples that a figure shows, in order of cluster."""

    # Row numbers in `assignments`. A scatter plot stores the first row of each sample's cluster.
    rows: np.ndarray
    codes: np.ndarray  # samples x plotted columns of the sample sheet: indices of the categories


@dataclass(frozen=True, eq=False)
class ClusterPlotData:
    """Subsampled data, stored so that the figures can be redrawn without the data file."""

    categories: dict[str, list[str]]  # of each plotted column of the sample sheet
    scatter_samples: PlottedSamples
    components: np.ndarray  # scatter samples x leading principal components
    explained_variance_ratio: np.ndarray  # of each component
    heat_map_samples: PlottedSamples
    marker_names: list[str]
    marker_values: np.ndarray  # heat-map samples x markers: z-scores, averaged over several samples
    consensus: dict[int, np.ndarray]  # for k and its runners-up: heat-map samples x the same


@dataclass(frozen=True, eq=False, repr=False)
class ClusterResult:
    """The clusters of a data set, with the evidence for them.

    `summary` describes each cluster, `tables` holds the CSV files as DataFrames, and `manifest`
    holds the content of manifest.json. The optional fields are None in a result of format 1."""

    k: int  # the recommended k, unless the user chose another
    recommendation: Recommendation
    null_test: NullTest
    warnings: list[str]
    data: DataSummary
    assignments: pd.DataFrame
    sweep: pd.DataFrame
    markers: pd.DataFrame
    crosstabs: pd.DataFrame
    associations: pd.DataFrame | None = None
    procedure: Procedure | None = None
    plot_data: ClusterPlotData | None = None
    survival: Survival | None = None
    model: Model | None = None  # also None if model.npz is missing or damaged
    manifest: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The content of each CSV file, by the file's name without its suffix."""
        tables = {name: table for name in TABLES if (table := getattr(self, name)) is not None}
        return tables | ({"survival": self.survival.curves} if self.survival else {})

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each cluster, with its `size`, `mean_confidence` and `top_markers`."""
        summary = summarise_clusters(self.assignments[self.assignments["cluster"] >= 0])
        return summary.assign(top_markers=list(map(self._top_markers, summary["cluster"])))

    def _top_markers(self, cluster: int) -> str:
        """Return text such as "high: ESR1, GATA3; low: FOXC1", which names each gene once."""
        markers = self.markers[self.markers["cluster"] == cluster]
        markers = leading_markers(markers, prefer_high=bool(self.data.scale))
        names = markers["feature"].astype(str)
        if "symbol" in markers:  # which format 1 lacks
            names = names.mask(markers["symbol"] != "", markers["symbol"])
        # Several probes can measure one gene. The first is the strongest.
        top = markers.assign(name=names).drop_duplicates("name").head(TOP_MARKERS)
        levels = {"high": top["name"][top["effect"] > 0], "low": top["name"][top["effect"] < 0]}
        return "; ".join(
            f"{level}: {', '.join(each)}" for level, each in levels.items() if len(each)
        )

    def figure(self, name: str) -> "Figure":
        """Return a figure of the report, such as "pca", "curves", "markers" or "consensus"."""
        from kmbench.clustering.figures import cluster_figures
        from kmbench.report.figures.rendering import draw_named

        return draw_named(cluster_figures(self), name)

    def _repr_html_(self) -> str:
        """Return the report's opening paragraphs and its first table, for a notebook."""
        from kmbench.clustering.report import cluster_report
        from kmbench.report.writers.html import notebook_html

        blocks = cluster_report(self)
        tables = [block for block, _ in walk(blocks) if isinstance(block, Table)]
        return notebook_html([*(each for each in blocks if isinstance(each, Text)), *tables[:1]])

    def __repr__(self) -> str:
        return (
            f"<ClusterResult {self.data.name!r}: {counted(len(self.assignments), 'sample')}, "
            f"k = {self.k} (recommended: {self.recommendation.k}, "
            f"with {self.recommendation.confidence} confidence)>"
        )


def summarise_clusters(assignments: pd.DataFrame) -> pd.DataFrame:
    """Return the `size` and the `mean_confidence` of each `cluster` in a table of assignments."""
    confidences = assignments.groupby("cluster")["confidence"]
    return confidences.agg(size="size", mean_confidence="mean").reset_index()
