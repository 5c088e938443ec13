"""The reader of the parts of format version 2 that differ from version 3."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kmbench.core.disclosure import z_scores_of_own_pool
from kmbench.core.result import DatasetInfo, PlotData
from kmbench.store.archive import decode_table

_CSV_TABLES = ("assignments", "sweep", "markers", "crosstabs", "associations")
_CONSENSUS_PREFIX = "consensus "  # followed by k


def decode_dataset(stored: Mapping[str, Any], manifest: Mapping[str, Any]) -> DatasetInfo:
    """Return a data set of `run`. Version 2 stored the plotted features of every sample."""
    plot, key = stored["plot"], (stored["name"], stored["pipeline"])
    first, variance_ratio = plot["components"][:, 0], plot["explained"][0]
    is_planar = stored["n_features"] == len(plot["features"]) == 2
    plane = (plot["features"], plot["values"]) if is_planar else None
    hashes = {(each["dataset"], each["preprocess"]): each["sha256"] for each in manifest["data"]}
    unchanged = ("name", "pipeline", "builtin", "study", "n_features", "samples", "classes")
    return DatasetInfo(
        **{name: stored[name] for name in unchanged},
        sha256=hashes[key],
        total_sse=float(first @ first / variance_ratio) if variance_ratio > 0 else 0.0,
        plot=PlotData(rows=np.arange(len(first)), plane=plane, **plot),
    )


def upgrade_cluster_index(index: Mapping[str, Any]) -> dict[str, Any]:
    """Return the index of a result of `cluster` in the layout of version 3.

    Version 2 stored the data of the figures as further tables, and the algorithm in the rows of a
    benchmark."""
    tables = {
        name: decode_table(table)
        for name, table in index["tables"].items()
        if name not in _CSV_TABLES
    }
    # The first column holds row numbers in `assignments`, and the others the sample sheet's codes.
    scatter, heat_map = tables["plotted"].to_numpy(int), tables["mapped"].to_numpy(int)
    clusters = decode_table(index["tables"]["assignments"])["cluster"].to_numpy()[heat_map[:, 0]]
    algorithm: dict[str, Any] = {"name": None, "parameters": {}}
    if index["manifest"]["config"]["algorithm"] not in (None, "auto"):
        method = index["rows"][-1]["method"]
        parameters = {} if method["uses_defaults"] else method["parameters"]
        algorithm = {"name": method["name"], "parameters": parameters}
    return {
        "manifest": index["manifest"],
        "tables": {name: index["tables"][name] for name in _CSV_TABLES},
        "algorithm": algorithm,
        "plot_data": {
            "scatter_rows": scatter[:, 0],
            "scatter_codes": scatter[:, 1:],
            "components": tables["components"].to_numpy(),
            "heat_map_rows": heat_map[:, 0],
            "heat_map_codes": heat_map[:, 1:],
            "marker_names": list(tables["marker_values"]),
            "marker_values": z_scores_of_own_pool(tables["marker_values"].to_numpy(), clusters),
            "consensus": [
                (int(name.removeprefix(_CONSENSUS_PREFIX)), table.to_numpy())
                for name, table in tables.items()
                if name.startswith(_CONSENSUS_PREFIX)
            ],
        },
    }
