"""Classifying a new file, once its features, categories and scale are in line with the model's."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kmbench.clustering.model import Model, scale_of
from kmbench.clustering.sample_checks import cell_counts
from kmbench.core.dataset import Dataset, numbered
from kmbench.data.expression import Scale
from kmbench.data.fitted import InfinityClipper
from kmbench.data.recipes import FEWEST_GENES
from kmbench.errors import InputError, counted, listing, option
from kmbench.numerics.matrices import stored_values, with_values
from kmbench.stats.measures import score

FEWEST_FOUND = 0.5  # of the genes that the model uses; a narrow table must have all its features
MOST_MISSING = 0.5  # a sample with a larger share of gaps is mostly the model's own fills
CENTRED = 0.3  # the shares of negative values differ by more if only one file is centred

_ENSEMBL_VERSION = re.compile(r"^(ENS[A-Z]*\d+)\.\d+$")


@dataclass(frozen=True)
class Prediction:
    assignments: pd.DataFrame  # sample, cluster (-1 if it fits none) and confidence
    clustered: str  # the name of the data set that the model came from
    k: int
    features_found: int  # of those that the model uses
    features_used: int
    classes: np.ndarray | None  # the samples' known classes, which have no part in the answer

    @property
    def agreement(self) -> dict[str, float] | None:
        """The ARI and the accuracy against the known classes. A sample of no cluster is wrong."""
        if self.classes is None:
            return None
        scores = score(self.assignments["cluster"].to_numpy()[None], pd.factorize(self.classes)[0])
        return {name: float(scores[name][0]) for name in ("ari", "accuracy")}


def classify(model: Model, data: Dataset) -> Prediction:
    aligned, found = in_line(data, model)
    labels, confidence = model.classify(aligned)
    used = np.flatnonzero(pd.Index(aligned.features).isin(model.used_features))
    too_empty = cell_counts(aligned.take_features(used))[0] > MOST_MISSING * len(used)
    labels[too_empty], confidence[too_empty] = -1, 0
    table = pd.DataFrame({"sample": data.samples, "cluster": labels, "confidence": confidence})
    return Prediction(
        table, model.name, len(model.centres), found, len(model.used_features), data.y
    )


def in_line(data: Dataset, model: Model) -> tuple[Dataset, int]:
    """Return the data with the features that the model knows, under its names and in its order;
    and how many of those that it uses were found. Raises InputError if they cannot be compared."""
    matched = data if data.features == model.features else _matched(data, model)
    used, present = model.used_features, set(matched.features)
    lacking = [name for name in used if name not in present]
    needed = len(used) if len(model.features) < FEWEST_GENES else FEWEST_FOUND * len(used)
    if (found := len(used) - len(lacking)) < needed:
        raise InputError(
            f"{data.name} has {found:,} of the {counted(len(used), 'feature')} that the model "
            f"uses, and needs {np.ceil(needed):,.0f}. It lacks {listing(lacking, 4)}; its own are "
            f"{listing(data.features, 4)}. Use the same kind of ids, and check "
            f"{option('samples_in')}"
        )
    if model.kind:
        _require_same_scale(matched, model)
    values = stored_values(matched.X)
    if (
        not any(isinstance(step, InfinityClipper) for step in model.fitted)
        and np.isinf(values).any()
    ):
        matched = replace(
            matched, X=with_values(matched.X, np.where(np.isinf(values), np.nan, values))
        )
    return _recoded(matched, model), found


def _matched(data: Dataset, model: Model) -> Dataset:
    """Match by the file's ids, or by the column about its features that has more of the model's."""
    candidates = [data.features]
    if (facts := data.feature_annotations) is not None and list(facts.index) == data.features:
        candidates += [list(map(str, column)) for _, column in facts.items()]
    if data.features == numbered(len(data.features)):  # no ids, and not as many as the model's
        candidates = candidates[1:] or [[]]
    wanted = _places(model.features)
    places = max(map(_places, candidates), key=lambda each: len(each.keys() & wanted.keys()))
    shared = [key for key in wanted if key in places]
    taken = data.take_features(np.array([places[key] for key in shared], int))
    return replace(taken, features=[model.features[wanted[key]] for key in shared])


def _places(ids: list[str]) -> dict[str, int]:
    """Return the position of each id that comes only once, less any Ensembl version."""
    keys = [_ENSEMBL_VERSION.sub(r"\1", id) for id in ids]
    counts = Counter(keys)
    return {key: place for place, key in enumerate(keys) if counts[key] == 1}


def _require_same_scale(data: Dataset, model: Model) -> None:
    kind, negative = scale_of(data)
    ours, theirs = Scale(model.kind), Scale(kind)  # type: ignore[arg-type]
    if ours.is_amounts != theirs.is_amounts:
        difference = f"holds {theirs.name}, but {model.name} held {ours.name}"
    elif not ours.is_amounts and abs(negative - model.negative) > CENTRED:
        difference = (
            f"has {negative:.0%} negative values and {model.name} had {model.negative:.0%}, "
            "so only one of them is centred or standardised"
        )
    else:
        return
    raise InputError(f"{data.name} {difference}; give values that were processed in the same way")


def _recoded(data: Dataset, model: Model) -> Dataset:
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
            places = {level: code for code, level in enumerate(known[name])}
            codes = np.array([*(places.get(level, np.nan) for level in data.categories[j]), np.nan])
            X[:, j], categories[j] = codes[np.nan_to_num(X[:, j], nan=-1).astype(int)], known[name]
    return replace(data, X=X, categories=categories)
