"""What `kmbench inspect` reports: a description of a data set, and a config to start from."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kmbench.core.dataset import Dataset
from kmbench.data.fitted import ExpressionNormaliser
from kmbench.data.recipes import Preprocessed, preprocess
from kmbench.data.sources import Source
from kmbench.errors import listing
from kmbench.numerics.matrices import stored_values, to_dense


class Inspection(NamedTuple):
    description: list[str]  # lines of text
    config: dict[str, Any]


def inspect_source(source: Source) -> Inspection:
    """Load a data set, describe it, and suggest a config that runs on it."""
    data = source.load()
    preprocessed = preprocess(data)
    dataset = source.as_config()
    if isinstance(dataset, dict):
        del dataset["name"]
    config = {"dataset": dataset, **_suggested_settings(data, preprocessed)}
    return Inspection(_describe(data, preprocessed), config)


def _describe(data: Dataset, preprocessed: Preprocessed) -> list[str]:
    """Return the summary of the data, a line for each note on reading it, and its properties."""
    properties = {
        "Sample ids": listing(data.samples, 4),
        "Feature names": listing(data.features, 4),
        **_describe_values(data),
        "Categorical features": listing(data.features[j] for j in data.categories),
    }
    if normaliser := preprocessed.fitted_step(ExpressionNormaliser):
        properties["Kind of data"] = f"gene expression ({normaliser.scale.name})"
    properties["Possible label columns"] = listing(_grouping_columns(data), 20)
    return [
        replace(data, notes=()).describe(),
        *(f"  - {note}" for note in data.notes),
        *(f"{name}: {text}" for name, text in properties.items() if text),
    ]


def _describe_values(data: Dataset) -> dict[str, str]:
    """Return the range of the numeric features, and the counts of missing and infinite values."""
    numbers = np.delete(data.X, list(data.categories), axis=1) if data.categories else data.X
    values = stored_values(numbers)
    properties = {}
    if (finite := np.isfinite(values)).any():
        low = values.min(where=finite, initial=np.inf)
        high = values.max(where=finite, initial=-np.inf)
        first = listing(f"{value:g}" for value in to_dense(numbers[:1, :4])[0])
        name = "Values" if values is numbers else "Non-zero values"
        properties[name] = f"{low:g} to {high:g}; the first sample starts with {first}"
    for name, count in (("Missing", np.isnan(values).sum()), ("Infinite", np.isinf(values).sum())):
        if count:
            properties[f"{name} values"] = f"{count:,}"
    return properties


def _grouping_columns(data: Dataset) -> list[str]:
    """Return the metadata columns that divide the samples into groups, with the fewest first."""
    if data.annotations is None:
        return []
    levels = {name: len(set(cells) - {""}) for name, cells in data.annotations.items()}
    names = [name for name in levels if 1 < levels[name] < len(data.samples)]
    return [f"{name} ({levels[name]} classes)" for name in sorted(names, key=levels.__getitem__)]


def _suggested_settings(data: Dataset, preprocessed: Preprocessed) -> dict[str, Any]:
    """Return the keys of a config that suit the data."""
    n_classes = 2 if data.y is None else len(set(data.y) - {""})
    steps = [step.as_config() for step in preprocessed.steps]
    return {
        **({"preprocess": steps} if steps else {}),
        "k": _count_distinct(preprocessed.prepared.X, n_classes),
        "trials": 100,
        "algorithms": ["kmeans", "kmeans++"],
    }


def _count_distinct(X: np.ndarray, limit: int) -> int:
    """Return the number of distinct rows, or `limit` if there are more."""
    seen: set[bytes] = set()
    for row in X:
        if len(seen) == limit:
            break
        seen.add((row + 0.0).tobytes())  # adding 0.0 turns -0.0 into 0.0
    return len(seen)
