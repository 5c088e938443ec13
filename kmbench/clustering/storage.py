"""The stored forms of the results of `cluster` and `predict`: manifest.json and result.npz.

The keys in this file define the stored format, so they must not change when a class or a field is
renamed."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import kmbench
from kmbench.clustering.associations import association_warnings
from kmbench.clustering.choose_k import Recommendation
from kmbench.clustering.model_storage import read_model
from kmbench.clustering.null_test import NullTest
from kmbench.clustering.predict import Prediction
from kmbench.clustering.result import (
    ClusterPlotData,
    ClusterResult,
    DataSummary,
    PlottedSamples,
    Procedure,
)
from kmbench.clustering.shift import Shift
from kmbench.clustering.survival import Survival
from kmbench.store import version1, version2
from kmbench.store.archive import (
    FORMAT_VERSION,
    Damaged,
    as_damage,
    decode_fields,
    decode_table,
    encode_fields,
    encode_table,
)
from kmbench.store.folder import ARCHIVE, MANIFEST
from kmbench.store.results import (
    open_result,
    read_manifest,
    reporting_damage,
)

# Each mapping is from the keys of manifest.json to field names.
_SURVIVAL_FIELDS = {
    "time": "time_column",
    "status": "status_column",
    "event_codes": "event_codes",
    "censored_codes": "censored_codes",
    "omitted": "n_omitted",
    "chi_squared": "statistic",
    "dof": "dof",
    "p": "p",
}
_SHIFT_FIELDS = {
    "adjust": "adjust",
    "ratio": "ratio",
    "detected": "detected",
    "centred": "centred",
    "batch": "batch",
}
_PREDICTION_FIELDS = {
    "name": "name",
    "clustered": "clustered",
    "k": "k",
    "first_sizes": "first_sizes",
    "features_found": "features_found",
    "features_used": "features_used",
    "reproduced": "reproduced",
    "read": "description",
    "notes": "notes",
    "warnings": "warnings",
    "subject": "subject",
}


def _encode_survival(survival: Survival | None) -> dict[str, Any] | None:
    return encode_fields(survival, _SURVIVAL_FIELDS) if survival else None


def _decode_survival(
    manifest: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]
) -> Survival | None:
    stored = manifest.get("survival")
    return stored and decode_fields(stored, Survival, _SURVIVAL_FIELDS, curves=tables["survival"])


def cluster_manifest(
    result: ClusterResult, config: Mapping[str, Any], provenance: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the content of manifest.json. `config` holds the options as the user gave them."""
    data, procedure, plot_data = result.data, result.procedure, result.plot_data
    assert procedure and plot_data
    return {
        "format_version": FORMAT_VERSION,
        "command": "cluster",
        "name": data.name,
        "config": {**config, "resamples": procedure.n_subsamples, "k_max_tried": procedure.k_max},
        **provenance,
        "k": result.k,
        "recommended_k": result.recommendation.k,
        "sureness": result.recommendation.confidence,
        "runners_up": result.recommendation.runners_up,
        "reasons": result.recommendation.reasons,
        "warnings": result.warnings,
        "p_no_clusters": result.null_test.p,
        "null_clouds": result.null_test.n_simulations,
        "drawn_samples": procedure.subsample_size,
        "read": data.description,
        "clustered": procedure.shape,
        "scale": data.scale,
        "preprocess": data.recipe,
        "preprocessing": data.preprocessing,
        "done": procedure.preprocessing,
        "steps": data.steps,
        "depths": data.depths,
        "marker_scale": procedure.marker_scale,
        "marker_samples": procedure.n_marker_samples,
        "explained": plot_data.explained_variance_ratio.tolist(),
        "known_class": data.class_column,
        "drawn_columns": plot_data.categories,
        "subject": procedure.subject,
        "subjects": procedure.n_subjects,
        "survival": _encode_survival(result.survival),
    }


def prediction_manifest(prediction: Prediction, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the content of a prediction's manifest.json."""
    return {
        "format_version": FORMAT_VERSION,
        "command": "predict",
        **encode_fields(prediction, _PREDICTION_FIELDS),
        "config": config,
        "shift": encode_fields(prediction.shift, _SHIFT_FIELDS),
        "agreement": prediction.agreement,
        "survival": _encode_survival(prediction.survival),
        "versions": {"kmbench": kmbench.__version__},
    }


def prediction_index(prediction: Prediction) -> dict[str, Any]:
    """Return the index of a prediction's result.npz."""
    return {
        "manifest": prediction.manifest,
        "tables": {name: encode_table(table) for name, table in prediction.tables.items()},
        "classes": None if prediction.classes is None else prediction.classes.tolist(),
        "plotted_rows": prediction.plotted_rows,
        "components": prediction.components,
        "explained": prediction.explained_variance_ratio,
    }


def read_prediction(folder: Path) -> Prediction:
    """Return the result that `predict` stored in a folder."""
    with open_result(folder) as (_, index), as_damage():
        manifest, classes = index["manifest"], index["classes"]
        tables = {name: decode_table(table) for name, table in index["tables"].items()}
        return decode_fields(
            manifest,
            Prediction,
            _PREDICTION_FIELDS,
            assignments=tables["assignments"],
            shift=decode_fields(manifest["shift"], Shift, _SHIFT_FIELDS),
            classes=None if classes is None else np.array(classes),
            survival=_decode_survival(manifest, tables),
            plotted_rows=index["plotted_rows"],
            components=index["components"],
            explained_variance_ratio=index["explained"],
            manifest=manifest,
        )


def cluster_index(result: ClusterResult) -> dict[str, Any]:
    """Return the index of result.npz: the manifest, and all that the manifest leaves out."""
    procedure, plot_data = result.procedure, result.plot_data
    assert procedure and plot_data
    return {
        "manifest": result.manifest,
        "tables": {name: encode_table(table) for name, table in result.tables.items()},
        "algorithm": {"name": procedure.algorithm, "parameters": procedure.parameters},
        "plot_data": {
            "scatter_rows": plot_data.scatter_samples.rows,
            "scatter_codes": plot_data.scatter_samples.codes,
            "components": plot_data.components,
            "heat_map_rows": plot_data.heat_map_samples.rows,
            "heat_map_codes": plot_data.heat_map_samples.codes,
            "marker_names": plot_data.marker_names,
            "marker_values": plot_data.marker_values,
            "consensus": list(plot_data.consensus.items()),
        },
    }


def read_cluster_result(folder: Path) -> ClusterResult:
    """Return the result that `cluster` stored in a folder, in any released format."""
    manifest = read_manifest(folder / MANIFEST)
    if manifest.get("format_version") == 1 and not (folder / ARCHIVE).is_file():
        with reporting_damage(folder), as_damage():
            return _decode_findings(manifest, version1.read_cluster_tables(folder))
    with open_result(folder) as (_, index), as_damage():
        manifest = index["manifest"]
        if manifest["format_version"] == 2:
            index = version2.upgrade_cluster_index(index)
        tables = {name: decode_table(table) for name, table in index["tables"].items()}
        result = replace(
            _decode_findings(manifest, tables),
            procedure=_decode_procedure(manifest, index["algorithm"]),
            plot_data=_decode_plot_data(manifest, index["plot_data"]),
        )
    with suppress(Damaged):  # only `predict` needs the model
        result = replace(result, model=read_model(folder))
    return result


def _decode_findings(manifest: dict[str, Any], tables: Mapping[str, pd.DataFrame]) -> ClusterResult:
    """Return the fields that every format has. The defaults are for keys that format 1 lacks."""
    warnings = manifest.get("warnings", [])
    if manifest["format_version"] == 2:  # which did not store this warning
        warnings = warnings + association_warnings(tables["associations"], manifest["known_class"])
    return ClusterResult(
        k=manifest["k"],
        recommendation=Recommendation(
            k=manifest["recommended_k"],
            confidence=manifest["sureness"],
            reasons=manifest.get("reasons", []),
            runners_up=manifest.get("runners_up", []),
        ),
        null_test=NullTest(
            p=manifest["p_no_clusters"],
            alpha=manifest["config"]["alpha"],
            n_simulations=manifest.get("null_clouds", 0),
        ),
        warnings=warnings,
        data=DataSummary(
            name=manifest["data"][0]["dataset"],
            description=manifest.get("read") or manifest["data"][0]["read"],
            scale=manifest.get("scale"),
            depths=manifest.get("depths", {}),
            class_column=manifest.get("known_class"),
            recipe=manifest["preprocess"],
            steps=manifest.get("steps", []),
            preprocessing=manifest["preprocessing"],
        ),
        assignments=tables["assignments"],
        sweep=tables["sweep"],
        markers=tables["markers"],
        crosstabs=tables["crosstabs"],
        associations=tables.get("associations"),
        survival=_decode_survival(manifest, tables),
        manifest=manifest,
    )


def _decode_procedure(manifest: Mapping[str, Any], algorithm: Mapping[str, Any]) -> Procedure:
    return Procedure(
        version=manifest["versions"]["kmbench"],
        seed=manifest["config"]["seed"],
        shape=manifest["clustered"],
        preprocessing=manifest["done"],
        algorithm=algorithm["name"],
        parameters=algorithm["parameters"],
        k_max=manifest["config"]["k_max_tried"],
        n_subsamples=manifest["config"]["resamples"],
        subsample_size=manifest["drawn_samples"],
        marker_scale=manifest["marker_scale"],
        n_marker_samples=manifest["marker_samples"],
        subject=manifest.get("subject"),
        n_subjects=manifest.get("subjects"),
    )


def _decode_plot_data(manifest: Mapping[str, Any], stored: Mapping[str, Any]) -> ClusterPlotData:
    return ClusterPlotData(
        categories=manifest["drawn_columns"],
        scatter_samples=PlottedSamples(stored["scatter_rows"], stored["scatter_codes"]),
        components=stored["components"],
        explained_variance_ratio=np.array(manifest["explained"]),
        heat_map_samples=PlottedSamples(stored["heat_map_rows"], stored["heat_map_codes"]),
        marker_names=stored["marker_names"],
        marker_values=stored["marker_values"],
        consensus=dict(stored["consensus"]),
    )
