"""The reader of format version 1."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kmbench.core.result import KEYS, DatasetInfo, MethodInfo, Result, Row
from kmbench.core.trials import Fit, Trials
from kmbench.store import version2
from kmbench.store.archive import Archive

JOURNAL = "journal.sqlite"  # a second copy of the trials, which has no checksums
_CLUSTER_TEXT_COLUMNS = {
    "assignments": ["sample"],
    "sweep": [],
    "markers": ["feature"],
    "crosstabs": ["column", "value"],
}


def is_archive(archive: Archive) -> bool:
    """Return whether an archive is of version 1, whose arrays have numbers instead of names."""
    return "0" in archive.names()


def decode_result(index: Mapping[str, Any]) -> Result:
    """Return the result of `run`, from the index of its archive."""
    columns = {
        column["name"]: _decode_column(column)
        for column in index["trials"]
        if column["name"] not in KEYS
    }
    datasets = {
        (case["dataset"], case["preprocess"]): _dataset(case, index["manifest"])
        for case in index["cases"]
    }
    starts = np.flatnonzero(columns["trial"] == 0).tolist()
    rows = []
    for stored, start, stop in zip(index["rows"], starts, [*starts[1:], None], strict=True):
        dataset, pipeline, label, k = stored["row"]
        method = stored["method"]
        best = Fit(method["labels"], history=method["history"], notes=method["notes"])
        trials = Trials(
            {name: values[start:stop] for name, values in columns.items()},
            {} if method["best_trial"] is None else {method["best_trial"]: best},
        )
        data = datasets[dataset, pipeline]
        ran_as = _ran_as(method["name"], data, index["manifest"])
        silhouette = stored["silhouette"]
        rows.append(Row(data, label, k, _method(method), trials, Trials({}), silhouette, ran_as))
    return Result(index["manifest"], rows)


def _decode_column(column: Mapping[str, Any]) -> np.ndarray:
    if "texts" in column:
        return np.array([*column["texts"], None], object)[column["values"]]  # -1 is missing
    return column["values"].astype(float)


def _dataset(case: Mapping[str, Any], manifest: Mapping[str, Any]) -> DatasetInfo:
    renamed = {"name": case["dataset"], "pipeline": case["preprocess"], "plot": case["sketch"]}
    return version2.decode_dataset({**case, **renamed}, manifest)


def _method(stored: Mapping[str, Any]) -> MethodInfo:
    name, parameters = stored["name"], stored["parameters"]
    start = parameters.get("init")
    return MethodInfo(
        name,
        parameters,
        uses_defaults=stored["stock"],
        deterministic=stored["deterministic"],
        chooses_k=name == "xmeans" and bool(parameters["k_min"] or parameters["k_max"]),
        start=start if isinstance(start, str) else None,
    )


def _ran_as(name: str, data: DatasetInfo, manifest: Mapping[str, Any]) -> str:
    if name in manifest["plugins"]:
        return "plug-in"
    if name[0].isupper():
        return "scikit-learn"
    reduced = data.n_features > len(data.samples) and name not in ("auto", "proclus")
    return "compiled, reduced" if reduced else "compiled"


def read_cluster_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Return the tables of `cluster`, which version 1 stored only as CSV files."""
    return {
        name: pd.read_csv(
            folder / f"{name}.csv",
            converters=dict.fromkeys(texts, str),
            float_precision="round_trip",
        )
        for name, texts in _CLUSTER_TEXT_COLUMNS.items()
    }
