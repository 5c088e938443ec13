"""The data sets of a config, with their values of k and `best_sse` and their names in reports."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from kmbench.data.generators import GENERATORS
from kmbench.data.sources import Source, resolve
from kmbench.errors import InputError
from kmbench.validation import as_list_or_value, validate_value

ClusterCount = Annotated[int, Field(ge=1, lt=2**63)]
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")


@dataclass(frozen=True)
class DatasetSpec:
    """A data set of a config."""

    source: Source
    ks: Sequence[int] = ()  # if empty, the config's values apply
    best_sse: Sequence[float] = ()  # empty, or one for each k; NaN where it is unknown
    named: bool = True  # False for a file, or data in memory, without a `name` in the config

    def as_config(self) -> str | dict[str, Any]:
        config = self.source.as_config()
        best_sse = [None if np.isnan(sse) else sse for sse in self.best_sse]
        own = {"k": list(self.ks), "best_sse": best_sse if any(best_sse) else []}
        own = {key: values for key, values in own.items() if values}
        if not own:
            return config
        return (config if isinstance(config, dict) else {"name": config}) | own

    def joined_with(self, other: "DatasetSpec") -> "DatasetSpec | None":
        """Merge two entries that name the same data at different k. Otherwise return None."""
        if self.source != other.source or not (self.ks and other.ks) or {*self.ks} & {*other.ks}:
            return None
        ours, theirs = (each.best_sse or [np.nan] * len(each.ks) for each in (self, other))
        return replace(self, ks=[*self.ks, *other.ks], best_sse=[*ours, *theirs])


def dataset_specs_of(item: Any, base: Path) -> list[DatasetSpec]:
    """Return the data sets that one item of `dataset` stands for."""
    ks: list[int] = []
    best_sse: list[float] = []
    if isinstance(item, Mapping):
        item = {
            key: value if key in ("data", "labels") else as_list_or_value(value)
            for key, value in item.items()
        }
        # A generator's `k` is its number of classes, so it stays among the options.
        if item.keys() & {"path", "data"} or str(item.get("name")).lower() not in GENERATORS:
            ks = _listed(ClusterCount, item.pop("k", None), "k")
        given = _listed(PositiveFloat | None, item.pop("best_sse", None), "best_sse")
        best_sse = [sse or np.nan for sse in given]
    sources = resolve(item, base)
    if len(set(ks)) < len(ks):
        raise InputError("k: a value is listed twice", key="k")
    if best_sse and len(sources) > 1:
        message = f"best_sse applies to one data set, but this entry has {len(sources):,}"
        raise InputError(message, key="best_sse")
    has_name = isinstance(item, Mapping) and item.get("name") is not None
    return [
        DatasetSpec(source, ks, best_sse, named=has_name or isinstance(source.origin, str))
        for source in sources
    ]


def _listed(annotation: Any, given: Any, key: str) -> list[Any]:
    values = given if isinstance(given, list) else [] if given is None else [given]
    return [validate_value(annotation, value, key) for value in values]


def with_short_names(specs: Sequence[DatasetSpec]) -> list[DatasetSpec]:
    """Name each unnamed file by the shortest of `s1`, `s1.csv.gz` and its path that is unique.

    Unnamed data in memory is numbered if necessary: `data-1`, `data-2` and so on."""
    choices = [_names_for(spec, number) for number, spec in enumerate(specs, 1)]
    uses = Counter(name for names in choices for name in set(names))
    short = [next((name for name in names if uses[name] == 1), names[-1]) for names in choices]
    return [
        replace(spec, source=replace(spec.source, name=name))
        for spec, name in zip(specs, short, strict=True)
    ]


def _names_for(spec: DatasetSpec, number: int) -> list[str]:
    if spec.named:
        return [spec.source.name]
    if not isinstance(path := spec.source.origin, Path):
        return [spec.source.name, f"{spec.source.name}-{number}"]
    unpacked = path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path
    stem = path.name if path.is_dir() else unpacked.stem
    return [stem, path.name, f"{path.parent.name}/{stem}", path.as_posix()]
