"""The stored form of the model: model.npz.

Each mapping in this file is from stored keys to field names. The keys define the stored format, so
they must not change when a class or a field is renamed."""

from pathlib import Path

from kmbench.clustering.model import Model
from kmbench.clustering.reference import Reference
from kmbench.clustering.result import (
    ClusterResult,
)
from kmbench.data.fitted import (
    ExpressionNormaliser,
    FeatureScaler,
    FeatureSelector,
    FittedPCA,
    Imputer,
    InfinityClipper,
)
from kmbench.data.steps import Step
from kmbench.store.archive import FORMAT_VERSION, as_damage, decode_fields, encode_fields
from kmbench.store.folder import MODEL, Content
from kmbench.store.results import (
    archive_file,
    read_index,
)

_MODEL_FIELDS = {
    "name": "name",
    "features": "features",
    "categories": "categories",
    "kind": "scale",
    "negative": "negative_fraction",
    "fitted": "steps",
    "space": "output_features",
    "centres": "centres",
    "variance": "variance",
}
_FORMAT_2_FIELDS = {"farthest": "max_squared_distance", "least_explained": "min_r_squared"}
_FORMAT_3_FIELDS = {
    "other_ids": "other_ids",
    "zero_probabilities": "zero_probabilities",
    "batch": "batch",
    "reference": "reference",
}
_REFERENCE_FIELDS = {
    "features": "features",
    "sizes": "sizes",
    "means": "means",
    "loadings": "loadings",
    "noise": "noise",
    "normalised": "is_normalised",
    "misfit_means": "misfit_means",
    "misfit_deviations": "misfit_deviations",
    "quantiles": "quantiles",
}
_STEP_FIELDS: dict[str, tuple[type, dict[str, str]]] = {
    "Step": (Step, {"name": "name", "parameters": "parameters"}),
    "Selection": (FeatureSelector, {"features": "features", "kept": "kept", "step": "step"}),
    "Bounds": (InfinityClipper, {"features": "features", "lows": "lows", "highs": "highs"}),
    "Filling": (Imputer, {"features": "features", "fills": "fill_values", "rule": "strategy"}),
    "Rescaling": (
        FeatureScaler,
        {
            "features": "features",
            "lows": "lows",
            "spans": "spans",
            "means": "means",
            "deviations": "deviations",
            "note": "note",
        },
    ),
    "Projection": (
        FittedPCA,
        {"features": "features", "means": "means", "axes": "axes", "explained": "explained"},
    ),
    "Profiles": (
        ExpressionNormaliser,
        {
            "features": "features",
            "kind": "kind",
            "level": "level",
            "offset": "offset",
            "kept": "kept",
            "amounts": "relative_abundances",
            "means": "means",
            "variances": "variances",
        },
    ),
}


def model_file(result: ClusterResult) -> dict[str, Content]:
    """Return model.npz. It is a separate file so that it can be shared without the samples."""
    if not (result.model and result.model.reference):
        return {}
    names = {step_type: name for name, (step_type, _) in _STEP_FIELDS.items()}
    steps = []
    for step in result.model.steps:
        name = names[type(step)]
        steps.append([name, encode_fields(step, _STEP_FIELDS[name][1])])
    model = encode_fields(result.model, _MODEL_FIELDS | _FORMAT_3_FIELDS)
    model |= {
        "fitted": steps,
        "reference": encode_fields(result.model.reference, _REFERENCE_FIELDS),
    }
    return {MODEL: archive_file({"manifest": {"format_version": FORMAT_VERSION}, "model": model})}


def read_model(path: Path) -> Model | None:
    """Return the model in a folder or a file, or None if there is none. Raises Damaged."""
    path = path / MODEL if path.is_dir() else path
    if not (path.is_file() and path.suffix == ".npz"):
        return None
    if not (stored := read_index(path).get("model")):
        return None
    with as_damage():
        steps = [decode_fields(step, *_STEP_FIELDS[name]) for name, step in stored["fitted"]]
        if "reference" not in stored:
            return decode_fields(stored, Model, _MODEL_FIELDS | _FORMAT_2_FIELDS, steps=steps)
        reference = decode_fields(stored["reference"], Reference, _REFERENCE_FIELDS)
        fields = _MODEL_FIELDS | _FORMAT_3_FIELDS
        return decode_fields(stored, Model, fields, steps=steps, reference=reference)
