"""A config, validated in full before anything runs."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import Field

from kmbench.benchmark.dataset_specs import (
    ClusterCount,
    DatasetSpec,
    dataset_specs_of,
    with_short_names,
)
from kmbench.core.method import Method, MethodDefinition
from kmbench.core.result import describe_parameters
from kmbench.core.seeding import Seeding
from kmbench.data.steps import Step, parse_step, pipeline_name
from kmbench.errors import InputError, suggestion, unknown
from kmbench.plugins.adapters import UserMeasure
from kmbench.plugins.catalogue import Catalogue, PluginFiles
from kmbench.shipped_files import CONFIGS
from kmbench.validation import as_list_or_value, declared_by, validate, validate_value
from kmbench.yaml_document import KeyPath, YamlDocument

MAX_ROWS = 10_000  # data sets x pipelines x algorithms x values of k
MAX_TRIALS = 20_000_000  # over all rows; a trial with `n_init` counts once for each start
MAX_RESAMPLES = 10_000

TrialCount = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
Item = TypeVar("Item")


@dataclass(frozen=True)
class Settings:
    """The config keys that hold a single value."""

    trials: TrialCount = 100
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    timeout: Annotated[float, Field(gt=0, le=1_000_000)] | None = None
    baseline: str | None = None  # by default the first row
    measure: str | None = None  # by default accuracy or, without labels, SSE
    resamples: Annotated[int, Field(ge=0, le=MAX_RESAMPLES)] | None = None  # None: see plan.py
    tolerance: Annotated[float, Field(ge=0)] | None = None  # the largest gap of a successful trial
    prove: Annotated[float, Field(ge=0, le=1_000_000)] | None = None  # seconds for each lower bound


_SETTINGS = declared_by(Settings)
_KEYS = ("dataset", "preprocess", "algorithm", "algorithms", "k", *_SETTINGS)


@dataclass(frozen=True)
class AlgorithmSpec:
    """An algorithm of the config, with one value for each parameter."""

    label: str
    method: Method
    trials: int
    key_path: KeyPath = ()
    title: str = ""  # the label in reports, with every parameter that differs from its default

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
    datasets: list[DatasetSpec]
    pipelines: dict[str, list[Step]]
    algorithms: list[AlgorithmSpec]
    ks: list[int]  # for the data sets without their own; if empty, their numbers of classes
    settings: Settings
    document: YamlDocument
    user_measures: list[UserMeasure]

    def as_config(self) -> dict[str, Any]:
        """Return the config with its sweeps expanded and its defaults filled in."""
        return {
            "dataset": [spec.as_config() for spec in self.datasets],
            "k": self.ks[0] if len(self.ks) == 1 else self.ks or None,
            "algorithms": [algorithm.as_config() for algorithm in self.algorithms],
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
    raise InputError(f"{config}: no such file or shipped config; {suggestion(name, shipped)}")


def config_name(config: str | Path) -> str:
    """Return the name of a config file, which is also that of its default output folder."""
    return locate(config).stem.strip(". ") or "config"  # a folder cannot be called ".."


def load_config(
    config: str | Path | Mapping[str, Any], plugins: PluginFiles = (), **overrides: Any
) -> Config:
    """Read a file, a shipped config or a dict. `overrides` replace its own `Settings`."""
    catalogue = Catalogue(plugins)
    chosen = [*map(catalogue.measure_name, _as_list(overrides.pop("measure", None)))]
    overrides = _checked_settings(overrides)
    if isinstance(config, Mapping):
        document, name, base = YamlDocument("config", dict(config)), "config", Path()
    elif not isinstance(config, str | os.PathLike):
        raise InputError(
            "a config must be a dict, a path or the name of a shipped config, not "
            f"{type(config).__name__}; for data in memory, write "
            'kmbench.run({"dataset": X, "k": 3, "algorithms": ["kmeans"]})'
        )
    else:
        path = locate(config)
        document, name, base = YamlDocument.read(path), config_name(path), path.parent

    algorithms_key = _check_keys(document)
    with document.at():
        # The first measure decides the verdicts, and any others only add columns.
        named = _as_list(document.content.get("measure"))
        measures = [*chosen, *map(catalogue.measure_name, named)]
        given = {key: document.content.get(key) for key in _SETTINGS}
        own = _checked_settings(given | {"measure": next(iter(measures), None)})
    default_trials = Settings(**own).trials

    def algorithms_of(item: Any, key_path: KeyPath) -> Iterator[AlgorithmSpec]:
        for single in _split_by_name(item):
            yield from _sweep(single, key_path, catalogue, default_trials, overrides.get("trials"))

    datasets = _dataset_specs(document, base)
    ks = _expand_items(
        document, "k", lambda item, _: [validate_value(ClusterCount, item, "k")], int
    )
    algorithms = _expand_items(
        document, algorithms_key, algorithms_of, lambda algorithm: algorithm.label
    )
    titles = Counter(algorithm.title for algorithm in algorithms)
    algorithms = [x if titles[x.title] == 1 else replace(x, title=x.label) for x in algorithms]
    own.setdefault("baseline", algorithms[0].label)
    settings = Settings(**own | overrides)
    pipelines, user_measures = _pipelines(document), catalogue.user_measures(measures)
    loaded = Config(name, datasets, pipelines, algorithms, ks, settings, document, user_measures)
    _check_combinations(loaded)
    return loaded


def _checked_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    return validate(_SETTINGS, {key: value for key, value in given.items() if value is not None})


def _as_list(value: Any) -> list[Any]:
    return [item for _, item in _with_key_paths(value)]


def _check_keys(document: YamlDocument) -> str:
    """Reject unknown and missing keys, and return the key that holds the algorithms."""
    if not isinstance(document.content, dict):
        raise document.error(
            "a config must consist of keys and values, such as 'dataset: iris' and 'algorithm: "
            "kmeans'"
        )
    for key in document.content:
        if key not in _KEYS:
            raise document.error(unknown("key", key, _KEYS), key)
    given = {key for key, value in document.content.items() if value is not None}
    if {"algorithm", "algorithms"} <= given:
        raise document.error("give 'algorithm' or 'algorithms', not both", "algorithms")
    algorithms_key = "algorithm" if "algorithm" in given else "algorithms"
    for key in ("dataset", algorithms_key):
        if key not in given:
            raise document.error(f"the key {key!r} is required", key)
    return algorithms_key


def _check_combinations(config: Config) -> None:
    """Reject values that are valid alone but not in combination."""
    labels = [algorithm.label for algorithm in config.algorithms]
    baseline = config.settings.baseline
    if baseline not in labels:
        raise config.document.error(unknown("baseline algorithm", baseline, labels), "baseline")
    counts_of_k = [len(spec.ks or config.ks) or 1 for spec in config.datasets]
    for spec, count in zip(config.datasets, counts_of_k, strict=True):
        if spec.best_sse and (len(spec.best_sse) != count or len(config.pipelines) > 1):
            message = "best_sse needs one value for each k, and only one preprocessing pipeline"
            raise config.document.error(f"{spec.source.name}: {message}", "dataset")
    tables = sum(counts_of_k) * len(config.pipelines)
    with config.document.at():
        _check_row_limit(tables * len(labels))
        require_few_trials(tables * sum(x.trials * x.method.n_init for x in config.algorithms))


def _expand_items(
    document: YamlDocument,
    key: str,
    expand: Callable[[Any, KeyPath], Iterable[Item]],
    name_of: Callable[[Item], object],
) -> list[Item]:
    """Expand the items under `key`, and reject a repeated name."""
    found: dict[object, Item] = {}
    for key_path, item in _items(document, key):
        with document.at(*key_path):
            for value in expand(item, key_path):
                if (name := name_of(value)) in found:
                    hint = "; give each its own label" if isinstance(value, AlgorithmSpec) else ""
                    raise InputError(f"{key}: {name!r} is listed twice{hint}")
                found[name] = value
                _check_row_limit(len(found))
    return list(found.values())


def _dataset_specs(document: YamlDocument, base: Path) -> list[DatasetSpec]:
    """Return the data sets. A data set may be repeated with other values of k."""
    found: dict[object, DatasetSpec] = {}
    for key_path, item in _items(document, "dataset"):
        with document.at(*key_path):
            for spec in dataset_specs_of(item, base):
                key = spec.source.name if spec.named else spec.source.origin
                joined = found[key].joined_with(spec) if key in found else spec
                if joined is None:
                    raise InputError(f"dataset: {spec.source.name!r} is listed twice")
                found[key] = joined
                _check_row_limit(len(found))
    return with_short_names(list(found.values()))


def _items(document: YamlDocument, key: str) -> list[tuple[KeyPath, Any]]:
    """Return the items under a key, with their key paths."""
    given = document.content.get(key)
    if key == "dataset" and isinstance(given, np.ndarray):
        return [((key,), given)]
    with document.at(key):
        items = _with_key_paths(given, key)
    if given is not None and not items:
        raise document.error(f"{key}: the list is empty", key)
    return items


def _with_key_paths(value: Any, *key_path: str) -> list[tuple[KeyPath, Any]]:
    """Return a list's items with their key paths. A single value counts as a list of one."""
    if isinstance(value := as_list_or_value(value), list):
        return [((*key_path, index), item) for index, item in enumerate(value)]
    return [] if value is None else [(key_path, value)]


def _split_by_name(item: Any) -> list[Any]:
    """Return an algorithm's mapping once for each name, if its `name` is a list."""
    names = as_list_or_value(item.get("name")) if isinstance(item, Mapping) else None
    if not (isinstance(names, list) and names):
        return [item]
    if "label" in item and len(names) > 1:
        raise InputError(
            "several algorithms cannot share one label; list them separately", key="label"
        )
    return [{**item, "name": name} for name in names]


def _sweep(
    item: Any,
    key_path: KeyPath,
    catalogue: Catalogue,
    default_trials: int,
    forced_trials: int | None,
) -> Iterator[AlgorithmSpec]:
    """Yield a specification for each combination of the values that an algorithm's lists hold."""
    given = dict(item) if isinstance(item, Mapping) else {"name": item}
    name = given.pop("name", None)
    if not isinstance(name, str):
        raise InputError("write an algorithm as 'kmeans', or as '{name: kmeans, init: forgy}'")
    unconfigured = catalogue.find(name)
    label = given.pop("label", name)
    if not isinstance(label, str) or not label.strip():
        raise InputError(f"label should be a name, not {label!r}", key="label")
    trials = validate_value(TrialCount, given.pop("trials", default_trials), "trials")

    for key, value in given.items():
        if not _takes_as_one_value(unconfigured, key, value):
            given[key] = as_list_or_value(value)
    swept = {key: values for key, values in given.items() if isinstance(values, list)}
    for key, values in swept.items():
        if not values:
            raise InputError(f"{key}: the list is empty", key=key)
    _check_row_limit(math.prod(map(len, swept.values())))
    for combination in itertools.product(*swept.values()):
        chosen = dict(zip(swept, combination, strict=True))
        method = unconfigured.configure(given | chosen)
        for key, value in chosen.items():
            if isinstance(value, list) and isinstance(method.parameters.get(key), np.ndarray):
                raise InputError(
                    f"{key}: initial centres can be given only in Python, as an array", key
                )
        # A label that the user has chosen is shown as it is.
        changed = method.changed_parameters if label == name else {}
        shown = chosen | {key: value for key, value in changed.items() if key not in chosen}
        count = 1 if method.deterministic else forced_trials or trials
        yield AlgorithmSpec(
            _with_parameters(label, chosen), method, count, key_path, _with_parameters(label, shown)
        )


def _takes_as_one_value(method: Method, key: str, value: Any) -> bool:
    """Return whether a plug-in's parameter accepts this value whole, as with feature weights."""
    parts: list[MethodDefinition | Seeding] = [method.definition, *method.seedings.values()]
    for part in parts:
        if part.external_code and key in part.declared:
            with suppress(InputError):
                validate_value(part.declared[key].annotation, value, key)
                return True
    return False


def _with_parameters(label: str, parameters: Mapping[str, Any]) -> str:
    return f"{label}[{describe_parameters(parameters)}]" if parameters else label


def _pipelines(document: YamlDocument) -> dict[str, list[Step]]:
    def steps(listed: Any, *key_path: str) -> list[Step]:
        parsed = []
        for inner, item in _with_key_paths(listed, "preprocess", *key_path):
            with document.at(*inner):
                parsed.append(parse_step(item))
        return parsed

    given = document.content.get("preprocess")
    if not (isinstance(given, Mapping) and given):
        only = steps(given or None)
        return {pipeline_name(only): only}
    for name, listed in given.items():
        if not isinstance(listed, list | tuple | None):
            advice = (
                f"preprocessing steps must be in a list, as in 'preprocess: [{{{name}: {listed}}}]'"
            )
            raise document.error(
                f"{advice}, or '{name}: [{listed}]' if {name} is the name of a pipeline",
                "preprocess",
                name,
            )
        if name == "none" and listed:  # "none" marks data that can be compared with the papers
            message = "only a pipeline without steps may be called 'none'"
            raise document.error(message, "preprocess", name)
    return {str(name): steps(listed, name) for name, listed in given.items()}


def _check_row_limit(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(
            f"the config has at least {count:,} combinations of data set, pipeline, algorithm and "
            f"k; the limit is {MAX_ROWS:,}"
        )


def require_few_trials(count: int) -> None:
    if count > MAX_TRIALS:
        raise InputError(
            f"the config asks for {count:,} trials in total; the limit is {MAX_TRIALS:,}"
        )
