"""A config, validated in full before anything runs."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from kmbench.core.method import Method
from kmbench.data.steps import Step, parse_step
from kmbench.errors import InputError, unknown
from kmbench.plugins.catalogue import Catalogue
from kmbench.runner.dataset_specs import (
    ClusterCount,
    DatasetSpec,
    dataset_specs_of,
    with_short_names,
)
from kmbench.runner.yaml_document import Place, YamlDocument
from kmbench.shipped_files import CONFIGS
from kmbench.stats.measures import find_measure
from kmbench.validation import declared_by, validate, validate_value

MAX_ROWS = 10_000  # data sets x pipelines x algorithms x values of k
MAX_TRIALS = 20_000_000  # over all rows
MAX_RESAMPLES = 10_000

TrialCount = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Settings:
    """The keys that hold one value."""

    trials: TrialCount = 100
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    timeout: Annotated[float, Field(gt=0, le=1_000_000)] | None = None
    baseline: str | None = None  # by default the first row
    measure: str | None = None  # by default accuracy or, without labels, SSE
    resamples: Annotated[int, Field(ge=0, le=MAX_RESAMPLES)] | None = None  # by default if cheap
    tolerance: Annotated[float, Field(ge=0)] | None = None  # the largest gap of a success
    prove: Annotated[float, Field(ge=0, le=1_000_000)] | None = None  # seconds for each lower bound


_SETTINGS = declared_by(Settings)
_KEYS = ("dataset", "preprocess", "algorithm", "algorithms", "k", *_SETTINGS)


@dataclass(frozen=True)
class AlgorithmSpec:
    """An algorithm of the config, with one value for each parameter."""

    label: str
    method: Method
    trials: int
    place: Place = ()

    def as_config(self) -> dict[str, Any]:
        named = {"name": self.method.name, "label": self.label, "trials": self.trials}
        # A list inside a list is one value, not a sweep.
        return named | {
            name: [value] if isinstance(value, list | tuple) else value
            for name, value in self.method.parameters.items()
        }


@dataclass(frozen=True)
class Config:
    name: str
    suite: list[DatasetSpec]
    pipelines: dict[str, list[Step]]
    entries: list[AlgorithmSpec]
    ks: list[int]  # for the data sets without their own; if empty, their numbers of classes
    settings: Settings
    document: YamlDocument

    def as_config(self) -> dict[str, Any]:
        """Return the config with its sweeps spelt out and its defaults filled in."""
        return {
            "dataset": [member.as_config() for member in self.suite],
            "k": self.ks[0] if len(self.ks) == 1 else self.ks or None,
            "algorithms": [entry.as_config() for entry in self.entries],
            "preprocess": {
                name: [step.as_config() for step in steps] for name, steps in self.pipelines.items()
            },
            **vars(self.settings),
        }


def shipped_configs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(CONFIGS.glob("*.yaml"))}


def locate(config: str | Path) -> Path:
    """Return the file at a path, or the shipped config of that name."""
    path = Path(config)
    if path.exists() and not path.is_dir():
        return path
    shipped = shipped_configs()
    name = path.name.removesuffix(".yaml")
    if path.parent in (Path(), Path("configs")) and name in shipped:
        return shipped[name]
    raise InputError(f"{config}: no such file, and {unknown('shipped config', name, shipped)}")


def load_config(
    config: str | Path | Mapping[str, Any], plugins: Iterable[str | Path] = (), **overrides: Any
) -> Config:
    """Read a file, a shipped config or a dict. `overrides` replace its own `Settings`."""
    overrides = _checked_settings(overrides)
    if isinstance(config, Mapping):
        document, name, base = YamlDocument("config", dict(config)), "config", Path()
    else:
        path = locate(config)
        document, base = YamlDocument.read(path), path.parent
        name = path.stem.strip(". ") or "config"  # it names a folder, so it cannot be ".."

    algorithms_key = _check_keys(document)
    with document.at():
        own = _checked_settings({key: document.content.get(key) for key in _SETTINGS})
    catalogue, default_trials = Catalogue(plugins), Settings(**own).trials

    def entries_of(item: Any, place: Place) -> Iterator[AlgorithmSpec]:
        for single in _by_name(item):
            yield from _sweep(single, place, catalogue, default_trials, overrides.get("trials"))

    suite = _suite(document, base)
    ks = _gather(document, "k", lambda item, _: [validate_value(ClusterCount, item, "k")], int)
    entries = _gather(document, algorithms_key, entries_of, lambda entry: entry.label)
    own.setdefault("baseline", entries[0].label)
    settings = Settings(**own | overrides)
    loaded = Config(name, suite, _pipelines(document), entries, ks, settings, document)
    _check_whole(loaded)
    return loaded


def _checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    values = validate(_SETTINGS, {key: value for key, value in given.items() if value is not None})
    if "measure" in values:
        values["measure"] = find_measure(values["measure"]).name
    return values


def _check_keys(document: YamlDocument) -> str:
    """Refuse unknown and missing keys. Returns the key under which the algorithms stand."""
    if not isinstance(document.content, dict):
        raise document.error("a config needs lines such as 'dataset: iris' and 'algorithm: kmeans'")
    for key in document.content:
        if key not in _KEYS:
            raise document.error(unknown("key", key, _KEYS), key)
    given = {key for key, value in document.content.items() if value is not None}
    if {"algorithm", "algorithms"} <= given:
        raise document.error("give 'algorithm' or 'algorithms', not both", "algorithms")
    algorithms_key = "algorithm" if "algorithm" in given else "algorithms"
    for key in ("dataset", algorithms_key):
        if key not in given:
            raise document.error(f"{key!r} is missing", key)
    return algorithms_key


def _check_whole(config: Config) -> None:
    """Refuse what is wrong only in combination."""
    labels, baseline = [entry.label for entry in config.entries], config.settings.baseline
    if baseline not in labels:
        raise config.document.error(f"baseline: {unknown('row', baseline, labels)}", "baseline")
    counts_of_k = [len(member.ks or config.ks) or 1 for member in config.suite]
    for member, count in zip(config.suite, counts_of_k, strict=True):
        if member.best_sse and (len(member.best_sse) != count or len(config.pipelines) > 1):
            message = "best_sse needs one value for each k, and a config with one pipeline"
            raise config.document.error(f"{member.source.name}: {message}", "dataset")
    tables = sum(counts_of_k) * len(config.pipelines)
    with config.document.at():
        _require_few_rows(tables * len(labels))
        require_few_trials(tables * sum(entry.trials for entry in config.entries))


def _gather(
    document: YamlDocument,
    key: str,
    expand: Callable[[Any, Place], Iterable[Item]],
    name_of: Callable[[Item], object],
) -> list[Item]:
    """Return what the items under `key` expand to, refusing a name that comes twice."""
    found: dict[object, Item] = {}
    for place, item in _items(document, key):
        with document.at(*place):
            for value in expand(item, place):
                if (name := name_of(value)) in found:
                    hint = "; give each its own label" if isinstance(value, AlgorithmSpec) else ""
                    raise InputError(f"{key}: {name!r} comes twice{hint}")
                found[name] = value
                _require_few_rows(len(found))
    return list(found.values())


def _suite(document: YamlDocument, base: Path) -> list[DatasetSpec]:
    """Return the data sets. One may come again with other values of k."""
    found: dict[object, DatasetSpec] = {}
    for place, item in _items(document, "dataset"):
        with document.at(*place):
            for member in dataset_specs_of(item, base):
                key = member.source.name if member.named else member.source.origin
                joined = found[key].joined_with(member) if key in found else member
                if joined is None:
                    raise InputError(f"dataset: {member.source.name!r} comes twice")
                found[key] = joined
                _require_few_rows(len(found))
    return with_short_names(list(found.values()))


def _items(document: YamlDocument, key: str) -> list[tuple[Place, Any]]:
    """Return the items under a key, with their places."""
    given = document.content.get(key)
    if isinstance(given, list | tuple) and not given:
        raise document.error(f"{key}: the list is empty", key)
    return _placed(given, key)


def _placed(value: Any, *place: str) -> list[tuple[Place, Any]]:
    """Return a list's items with their places. One value stands for a list of one."""
    if isinstance(value, list | tuple):
        return [((*place, index), item) for index, item in enumerate(value)]
    return [] if value is None else [(place, value)]


def _by_name(item: Any) -> list[Any]:
    """Return an algorithm's mapping once for each name, if its `name` is a list."""
    if not (isinstance(item, Mapping) and isinstance(names := item.get("name"), list) and names):
        return [item]
    if "label" in item and len(names) > 1:
        raise InputError("label: several names cannot share one", key="label")
    return [{**item, "name": name} for name in names]


def _sweep(
    item: Any, place: Place, catalogue: Catalogue, default_trials: int, forced_trials: int | None
) -> Iterator[AlgorithmSpec]:
    """Yield an entry for each combination of the values that an algorithm's lists hold."""
    given = dict(item) if isinstance(item, Mapping) else {"name": item}
    name = given.pop("name", None)
    if not isinstance(name, str):
        raise InputError("write an algorithm as 'kmeans', or as '{name: kmeans, init: forgy}'")
    unconfigured = catalogue.find(name)
    label = given.pop("label", name)
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"label: should be a name, not {label!r}", key="label")
    trials = validate_value(TrialCount, given.pop("trials", default_trials), "trials")

    swept = {key: values for key, values in given.items() if isinstance(values, list)}
    for key, values in swept.items():
        if not values:
            raise InputError(f"{key}: the list is empty", key=key)
    _require_few_rows(math.prod(map(len, swept.values())))
    for combination in itertools.product(*swept.values()):
        chosen = dict(zip(swept, combination, strict=True))
        method = unconfigured.configure(given | chosen)
        for key, value in chosen.items():
            if isinstance(value, list) and isinstance(method.parameters.get(key), np.ndarray):
                raise InputError(f"{key}: centres can be given only in Python, as an array", key)
        suffix = ",".join(f"{key}={value}" for key, value in chosen.items())
        count = 1 if method.deterministic else forced_trials or trials
        yield AlgorithmSpec(f"{label}[{suffix}]" if chosen else label, method, count, place)


def _pipelines(document: YamlDocument) -> dict[str, list[Step]]:
    def steps(listed: Any, *place: str) -> list[Step]:
        parsed = []
        for inner, item in _placed(listed, "preprocess", *place):
            with document.at(*inner):
                parsed.append(parse_step(item))
        return parsed

    given = document.content.get("preprocess")
    if not (isinstance(given, Mapping) and given):
        only = steps(given or None)
        return {pipeline_name(only): only}
    for name, listed in given.items():
        if not isinstance(listed, list | tuple | None):
            advice = f"steps go in a list, as in 'preprocess: [{{{name}: {listed}}}]'"
            raise document.error(f"{advice} or '{name}: [{listed}]'", "preprocess", name)
        if name == "none" and listed:  # the papers' figures stand only beside untouched data
            message = "only a pipeline without steps may be called 'none'"
            raise document.error(message, "preprocess", name)
    return {str(name): steps(listed, name) for name, listed in given.items()}


def pipeline_name(steps: Iterable[Step]) -> str:
    return "+".join(step.name for step in steps) or "none"


def _require_few_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"the sweep makes at least {count:,} rows; the limit is {MAX_ROWS:,}")


def require_few_trials(count: int) -> None:
    if count > MAX_TRIALS:
        raise InputError(f"it asks for {count:,} trials in all; the limit is {MAX_TRIALS:,}")
