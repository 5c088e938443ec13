"""The little of the data that the figures of `cluster` need, as tables that are stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kmbench.clustering.markers import Comparable
from kmbench.numerics.matrices import to_dense

MOST_PLOTTED = 1500  # samples; more would hide each other
MOST_MAPPED = 300  # in the heat maps
MOST_MARKERS = 50


@dataclass(frozen=True)
class Pictured:
    """The samples that figures may show: the rows of `values`, among all the clustered ones."""

    rows: np.ndarray
    values: Comparable
    labels: np.ndarray  # of all the clustered samples, like the next two
    confidences: np.ndarray
    lines: np.ndarray  # in `assignments`

    def tables(
        self,
        components: np.ndarray,
        markers: pd.DataFrame,
        columns: Mapping[str, pd.Series],
        votes: Mapping[int, np.ndarray],
    ) -> dict[str, pd.DataFrame]:
        """Return the tables. `columns` are the sheet's, and `votes` those of the leading ks."""
        plotted, mapped = self.rows[self._some(MOST_PLOTTED)], self.rows[self._some(MOST_MAPPED)]
        tables = {
            "plotted": self._about(plotted, columns),
            "components": pd.DataFrame(components[plotted]),
            "mapped": self._about(mapped, columns),
            "marker_values": self._marker_values(markers),
        }
        for k, each in votes.items():
            own = each[:, mapped]
            tables[f"consensus {k}"] = pd.DataFrame((own[:, :, None] == own[:, None]).mean(axis=0))
        return tables

    @cached_property
    def _by_cluster(self) -> np.ndarray:
        return np.lexsort((-self.confidences[self.rows], self.labels[self.rows]))

    def _some(self, limit: int) -> np.ndarray:
        """Return at most so many positions in `rows`, in order of cluster and evenly spread."""
        size = len(self.rows)
        return self._by_cluster[np.linspace(0, size - 1, min(size, limit)).round().astype(int)]

    def _about(self, rows: np.ndarray, columns: Mapping[str, pd.Series]) -> pd.DataFrame:
        """Return the samples' lines in `assignments`, and then their codes in each column."""
        codes = [column.cat.codes.to_numpy()[rows] for column in columns.values()]
        return pd.DataFrame(dict(enumerate([self.lines[rows], *codes])))

    def _marker_values(self, markers: pd.DataFrame) -> pd.DataFrame:
        """Return the mapped samples' values of the features that are highest in each cluster."""
        raised = markers[markers["effect"] > 0]
        in_turn = raised.iloc[np.argsort(raised.groupby("cluster").cumcount(), kind="stable")]
        shown = in_turn[~in_turn.index.duplicated()].head(MOST_MARKERS)
        shown = shown.sort_values("cluster", kind="stable")
        names = shown["symbol"].where(shown["symbol"] != "", shown["feature"])
        values = self.values.data.X[self._some(MOST_MAPPED)][:, shown.index]
        return pd.DataFrame(to_dense(values), columns=names.tolist())
