"""Assigning new samples: matching their features, categories and scale with those of the model."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kmbench.clustering.model import Model, scale_of
from kmbench.clustering.sample_checks import count_missing_and_zeros
from kmbench.core.dataset import Dataset, class_codes, numbered
from kmbench.data.expression import Scale
from kmbench.data.fitted import InfinityClipper
from kmbench.data.recipes import MIN_GENES
from kmbench.errors import InputError, counted, listing, option
from kmbench.numerics.matrices import stored_values, with_values
from kmbench.stats.measures import score

MIN_FOUND_FRACTION = 0.5  # of the genes that the model uses; a narrow table needs all its features
MAX_MISSING_FRACTION = 0.5  # a sample that lacks more would consist mostly of imputed values
MAX_NEGATIVE_DIFFERENCE = 0.3  # the fractions below zero differ by more if only one file is centred

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+$")


@dataclass(frozen=True)
class Prediction:
    """The clusters of new samples."""

    assignments: pd.DataFrame  # sample, cluster (-1 if it fits none) and confidence
    clustered: str  # the name of the data set that the model came from
    k: int
    features_found: int  # of those that the model uses
    features_used: int
    classes: np.ndarray | None  # the known classes, which do not affect the assignments
    description: str  # one line on the data that was read

    @property
    def agreement(self) -> dict[str, float] | None:
        """The ARI and the accuracy against the known classes. An unassigned sample is an error."""
        if self.classes is None:
            return None
        scores = score(self.assignments["cluster"].to_numpy()[None], class_codes(self.classes))
        return {name: float(scores[name][0]) for name in ("ari", "accuracy")}


def classify(model: Model, data: Dataset) -> Prediction:
    """Assign each sample to a cluster of the model, or -1."""
    aligned, found = align_features(data, model)
    labels, confidence = model.classify(aligned)
    used = np.flatnonzero(pd.Index(aligned.features).isin(model.used_features))
    mostly_missing = count_missing_and_zeros(aligned.take_features(used))[
        0
    ] > MAX_MISSING_FRACTION * len(used)
    labels[mostly_missing], confidence[mostly_missing] = -1, 0
    table = pd.DataFrame({"sample": data.samples, "cluster": labels, "confidence": confidence})
    return Prediction(
        assignments=table,
        clustered=model.name,
        k=len(model.centres),
        features_found=found,
        features_used=len(model.used_features),
        classes=data.y,
        description=data.describe(),
    )


def align_features(data: Dataset, model: Model) -> tuple[Dataset, int]:
    """Return the data with the model's features in its order, and the number of used ones found.

    Raises InputError if too few features match, or if the values are on another scale."""
    matched = data if data.features == model.features else _match_features(data, model)
    used, present = model.used_features, set(matched.features)
    absent = [name for name in used if name not in present]
    needed = len(used) if len(model.features) < MIN_GENES else MIN_FOUND_FRACTION * len(used)
    if (found := len(used) - len(absent)) < needed:
        raise InputError(
            f"{data.name} has {found:,} of the {counted(len(used), 'feature')} that the model "
            f"uses, and needs {np.ceil(needed):,.0f}. It lacks {listing(absent, 4)}; its own are "
            f"{listing(data.features, 4)}. Use the same kind of ids, and check "
            f"{option('samples_in')}"
        )
    if model.scale:
        _require_same_scale(matched, model)
    values = stored_values(matched.X)
    if (
        not any(isinstance(step, InfinityClipper) for step in model.steps)
        and np.isinf(values).any()
    ):
        matched = replace(
            matched, X=with_values(matched.X, np.where(np.isinf(values), np.nan, values))
        )
    return _recode_categories(matched, model), found


def _match_features(data: Dataset, model: Model) -> Dataset:
    """Match features by id, or by the annotation column that shares the most ids with the model."""
    candidates = [data.features]
    if (annotations := data.feature_annotations) is not None and list(
        annotations.index
    ) == data.features:
        candidates += [list(map(str, column)) for _, column in annotations.items()]
    if data.features == numbered(len(data.features)):  # no ids, and not as many as the model's
        candidates = candidates[1:] or [[]]
    wanted = _id_positions(model.features)
    indices = max(map(_id_positions, candidates), key=lambda each: len(each.keys() & wanted.keys()))
    shared = [key for key in wanted if key in indices]
    taken = data.take_features(np.array([indices[key] for key in shared], int))
    return replace(taken, features=[model.features[wanted[key]] for key in shared])


def _id_positions(ids: list[str]) -> dict[str, int]:
    """Return the position of each unique id, without its Ensembl version."""
    keys = [_ENSEMBL_VERSION.sub(r"\1", id) for id in ids]
    counts = Counter(keys)
    return {key: position for position, key in enumerate(keys) if counts[key] == 1}


def _require_same_scale(data: Dataset, model: Model) -> None:
    kind, negative = scale_of(data)
    expected, given = Scale(model.scale), Scale(kind)  # type: ignore[arg-type]
    negative_difference = abs(negative - model.negative_fraction)
    if expected.is_linear != given.is_linear:
        difference = f"holds {given.name}, but {model.name} held {expected.name}"
    elif not expected.is_linear and negative_difference > MAX_NEGATIVE_DIFFERENCE:
        difference = (
            f"has {negative:.0%} negative values and {model.name} had "
            f"{model.negative_fraction:.0%}, so only one of them is centred or standardised"
        )
    else:
        return
    raise InputError(f"{data.name} {difference}; give values that were processed in the same way")


def _recode_categories(data: Dataset, model: Model) -> Dataset:
    """Return the data with the model's codes for its categories. A new category is missing."""
    known = {model.features[j]: levels for j, levels in model.categories}
    if not (known or data.categories):
        return data
    X, categories = data.dense().X.copy(), {}
    for j, name in enumerate(data.features):
        if (name in known) != (j in data.categories):
            was = "categories" if name in known else "numbers"
            raise InputError(f"{data.name}: {name!r} should hold {was}, as it did in {model.name}")
        if name in known:
            indices = {level: code for code, level in enumerate(known[name])}
            codes = np.array(
                [*(indices.get(level, np.nan) for level in data.categories[j]), np.nan]
            )
            X[:, j], categories[j] = codes[np.nan_to_num(X[:, j], nan=-1).astype(int)], known[name]
    return replace(data, X=X, categories=categories)
