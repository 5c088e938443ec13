"""`kmbench inspect`: what was understood of a file, as the comments of a config that runs."""

import re
from typing import TYPE_CHECKING, Any

from kmbench.cli.console import out, say
from kmbench.cli.options import with_option_group
from kmbench.cli.reading import DataFile, Reading
from kmbench.errors import advice_for, listing

if TYPE_CHECKING:
    from kmbench.data import Dataset
    from kmbench.data.recipes import Preprocessed


@with_option_group
@advice_for("command")
def inspect(file: DataFile, reading: Reading) -> None:
    """Show what kmbench understands of a file, and print a config to start from.

    Example: kmbench inspect counts.tsv --labels samples.csv > study.yaml
    """
    from kmbench.data.recipes import preprocess

    source = reading.source(file)
    data = source.load()
    preprocessed = preprocess(data)
    unicode = out.encoding == "utf-8"  # configs are UTF-8, and ASCII passes for that
    escape = repr if unicode else ascii
    for line in _findings(data, preprocessed):
        say("# " + "".join(escape(c)[1:-1] for c in line))
    dataset = source.as_config()
    if isinstance(dataset, dict):
        del dataset["name"]
    config = {"dataset": dataset, **_experiment(data, preprocessed)}
    say("\n" + _as_yaml(config, unicode))


def _as_yaml(config: dict[str, Any], unicode: bool) -> str:
    import yaml

    class Dumper(yaml.SafeDumper):
        """Quotes text such as 12e3, which is a number in YAML 1.2 though not to PyYAML."""

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(""), list("-+.0123456789"))
    text = yaml.dump(config, Dumper=Dumper, sort_keys=False, allow_unicode=unicode, width=10**6)
    return text.rstrip()


def _findings(data: "Dataset", preprocessed: "Preprocessed") -> list[str]:
    import numpy as np

    from kmbench.data.fitted import ExpressionNormaliser
    from kmbench.numerics.matrices import stored_values, to_dense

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
    if profiles := preprocessed.fitted_step(ExpressionNormaliser):
        lines.append(f"Scale:      gene expression, as {profiles.scale.name}")
    for name, count in (("Missing", np.isnan(values).sum()), ("Infinite", np.isinf(values).sum())):
        if count:
            lines.append(f"{name + ':':<11} {count:,}")
    if data.categories:
        lines.append(f"Categories: {listing(data.features[j] for j in data.categories)}")
    if data.annotations is not None:
        levels = {name: len(set(cells)) for name, cells in data.annotations.items()}
        groupings = [name for name in levels if 1 < levels[name] < len(data.samples)]
        shown = [
            f"{name} ({levels[name]} values)" for name in sorted(groupings, key=levels.__getitem__)
        ]
        if shown:
            lines.append(f"Could be the label_column: {listing(shown, 20)}")
    return lines


def _experiment(data: "Dataset", preprocessed: "Preprocessed") -> dict[str, Any]:
    """Return settings that suit these data, and under which they run."""
    X = preprocessed.prepared.X
    distinct_samples = len({hash((row + 0.0).tobytes()) for row in X})  # + 0.0 makes -0.0 0.0
    preprocess = [step.as_config() for step in preprocessed.steps]
    return {
        **({"preprocess": preprocess} if preprocess else {}),
        "k": min(2 if data.y is None else len(set(data.y)), distinct_samples),
        "trials": 100,
        "algorithms": ["kmeans", "kmeans++"],
    }
