"""The reader of format version 2, which differs from version 3 only in the results of `cluster`."""

from collections.abc import Mapping
from typing import Any

from kmbench.store.archive import decode_table

_CSV_TABLES = ("assignments", "sweep", "markers", "crosstabs", "associations")
_CONSENSUS_PREFIX = "consensus "  # followed by k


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
            "marker_values": tables["marker_values"].to_numpy(),
            "consensus": [
                (int(name.removeprefix(_CONSENSUS_PREFIX)), table.to_numpy())
                for name, table in tables.items()
                if name.startswith(_CONSENSUS_PREFIX)
            ],
        },
    }
