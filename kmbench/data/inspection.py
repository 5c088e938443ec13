"""What `kmbench inspect` reports: a description of a data set, and a config to start from."""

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
    lines = [
        data.describe(),
        f"Samples:    {listing(data.samples, 4)}",
        f"Features:   {listing(data.features, 4)}",
    ]
    numbers = np.delete(data.X, list(data.categories), axis=1) if data.categories else data.X
    values = stored_values(numbers)
    if (finite := np.isfinite(values)).any():
        low = values.min(where=finite, initial=np.inf)
        high = values.max(where=finite, initial=-np.inf)
        first = listing(f"{value:g}" for value in to_dense(numbers[:1, :4])[0])
        kind = "Values:" if values is numbers else "Non-zeros:"
        lines.append(f"{kind:<11} {low:g} to {high:g}; the first sample starts {first}")
    if normaliser := preprocessed.fitted_step(ExpressionNormaliser):
        lines.append(f"Scale:      gene expression, as {normaliser.scale.name}")
    for name, count in (("Missing", np.isnan(values).sum()), ("Infinite", np.isinf(values).sum())):
        if count:
            lines.append(f"{name + ':':<11} {count:,}")
    if data.categories:
        lines.append(f"Categories: {listing(data.features[j] for j in data.categories)}")
    if data.annotations is not None:
        levels = {name: len(set(cells) - {""}) for name, cells in data.annotations.items()}
        groupings = [name for name in levels if 1 < levels[name] < len(data.samples)]
        shown = [
            f"{name} ({levels[name]} values)" for name in sorted(groupings, key=levels.__getitem__)
        ]
        if shown:
            lines.append(f"Could be the label_column: {listing(shown, 20)}")
    return lines


def _suggested_settings(data: Dataset, preprocessed: Preprocessed) -> dict[str, Any]:
    """Return the keys of a config that suit the data."""
    X = preprocessed.prepared.X
    distinct_samples = len({hash((row + 0.0).tobytes()) for row in X})  # + 0.0 makes -0.0 0.0
    steps = [step.as_config() for step in preprocessed.steps]
    return {
        **({"preprocess": steps} if steps else {}),
        "k": min(2 if data.y is None else len(set(data.y) - {""}), distinct_samples),
        "trials": 100,
        "algorithms": ["kmeans", "kmeans++"],
    }
