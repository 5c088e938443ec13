"""Resolving a config's `dataset` entry to built-in sets, generators, files or data in memory."""

import glob
import itertools
import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from kmbench.core.dataset import Dataset, RowNumbers, default_names
from kmbench.data.builtin import BUILTIN, STUDIES
from kmbench.data.generators import GENERATORS
from kmbench.errors import InputError, advice_for, counted, listing, option, unknown
from kmbench.io.file_options import FileOptions
from kmbench.validation import declared_by, summary, validate

ALL_STUDIES = "cancer-13"
UNNAMED = "data"  # the name of data in memory that the user has not named
MAX_SWEEP = 10_000  # data sets from one generator


@dataclass(frozen=True)
class Source:
    """A built-in set, a generator, a file or data in memory, with checked options."""

    name: str
    origin: str | Path | Dataset
    options: dict[str, Any] = field(default_factory=dict)

    def load(self) -> Dataset:
        """Return the data set in float64. Its matrix is sparse if the file's is."""
        return self.load_without_copy().as_float64()

    def load_without_copy(self) -> Dataset:
        """Return the data set. A float32 matrix stays float32, and may be memory-mapped."""
        if isinstance(self.origin, Dataset):
            if self.name == self.origin.name:
                return self.origin
            return replace(self.origin, name=self.name, study=self.name, builtin=False)
        if isinstance(self.origin, Path):
            from kmbench.io.loading import load_file

            return load_file(self.name, self.origin, FileOptions(**self.options))
        if self.origin in GENERATORS:
            X, codes = GENERATORS[self.origin](**self.options)
            samples, features = RowNumbers(len(X)), default_names(X.shape[1], "x")
            labels = np.array(default_names(codes.max() + 1))[codes]
            return Dataset(self.name, X, labels, samples, features, builtin=True)
        return replace(BUILTIN[self.origin][1](), name=self.name, builtin=True)

    def as_config(self) -> str | dict[str, Any]:
        if isinstance(self.origin, Dataset):
            n, d = self.origin.X.shape
            shape = f"in memory: {counted(n, 'sample')}, {counted(d, 'feature')}"
            return {"data": shape, "name": self.name, **self.options}
        if isinstance(self.origin, Path):
            return {"path": str(self.origin), "name": self.name, **self.options}
        return {"name": self.origin, **self.options} if self.options else self.origin


def builtin_names() -> dict[str, str]:
    return {
        **{name: description for name, (description, _) in BUILTIN.items()},
        ALL_STUDIES: "All 13 microarray studies above that are named by author and year",
        **{name: summary(generator) for name, generator in GENERATORS.items()},
    }


def resolve(entry: object, base: Path) -> list[Source]:
    """Return the sources that a name, path or mapping stands for. Paths are relative to `base`."""
    if isinstance(entry, str | os.PathLike | Dataset) or hasattr(entry, "shape"):
        entry = {_key_for(entry, base): entry}
    if not isinstance(entry, Mapping):
        raise InputError(f"a data set must be a name, a path or a mapping, not {entry!r}")
    options = {key: value for key, value in entry.items() if value is not None}
    name, path = options.pop("name", None), options.pop("path", None)
    if "data" in options:
        if path is not None:
            raise InputError("give `data` or `path`, not both", "data")
        return [_memory_source(name, options)]
    if path is not None:
        files = _matching_files(path, base)
        labels = _paired_labels(path, files, options.get("labels"), base)
        if name is not None and len(labels) > 1:
            raise InputError(f"{path} matches {len(labels):,} files, which cannot share one `name`")
        return [_file_source(file, name, options | own, base) for file, own in labels.items()]
    if name is None:
        keys = ", ".join(map(str, entry)) or "nothing"
        raise InputError(
            f"a data set needs a `path` or the `name` of built-in data; this entry has {keys}"
        )
    if str(name).lower() not in builtin_names():
        raise InputError(unknown("data set", name, builtin_names()))
    name = name.lower()
    if name in GENERATORS:
        return _sweep(name, options)
    if options:
        raise InputError(
            f"{name} is a built-in data set, so these options do not apply: "
            f"{', '.join(map(str, options))}"
        )
    return [Source(each, each) for each in (STUDIES if name == ALL_STUDIES else [name])]


@advice_for("python")
def load_dataset(name_or_path: Any, *, sparse: bool = False, **options: Any) -> Dataset:
    """Return a built-in data set, a file or data in memory, with the options of `dataset`.

    `X` is a dense array; with `sparse=True`, a file's sparse matrix stays sparse. Missing values
    stay NaN and categories stay codes until preprocessing imputes or encodes them.
    """
    source = one_source(name_or_path, **options)
    data = source.load()
    if isinstance(source.origin, Path) and isinstance(data.X, np.ndarray):
        data = replace(data, X=np.require(data.X, requirements="W"))  # a mapped file is read-only
    return data if sparse else data.dense(remedy=f"load it with {option('sparse', True)}")


def one_source(name_or_path: Any, **options: Any) -> Source:
    source, *others = resolve({_key_for(name_or_path, Path()): name_or_path, **options}, Path())
    if others:
        names = ", ".join(each.name for each in (source, *others))
        raise InputError(
            f"{name_or_path} stands for {len(others) + 1} data sets; choose one of {names}"
        )
    return source


def _key_for(entry: object, base: Path) -> str:
    """Return "name", "path" or "data" for an entry without a key. Built-in names come first."""
    if not isinstance(entry, str):
        return "path" if isinstance(entry, os.PathLike) else "data"
    if entry.lower() in builtin_names():
        return "name"
    return "path" if set(entry) & set("./\\*") or (base / entry[:200]).exists() else "name"


def _memory_source(name: object, options: dict[str, Any]) -> Source:
    from kmbench.data.in_memory import load_from_memory

    data, labels = options.pop("data"), options.pop("labels", None)
    if isinstance(data, str | os.PathLike):
        raise InputError(
            "`data` takes an array or a data frame in Python; for a file, use `path`", "data"
        )
    own_name = data.name if isinstance(data, Dataset) else UNNAMED
    name = str(name or own_name)
    options = validate(declared_by(FileOptions), options, name, "option")
    try:
        return Source(name, load_from_memory(name, data, labels, FileOptions(**options)), options)
    except InputError as error:
        raise InputError(f"{name}: {error}", error.key) from None


def _sweep(generator: str, options: dict[str, Any]) -> list[Source]:
    """Return a source for each combination of the values that the options' lists hold."""
    lists = {key: value if isinstance(value, list) else [value] for key, value in options.items()}
    if not 0 < (count := math.prod(map(len, lists.values()))) <= MAX_SWEEP:
        raise InputError(
            f"the lists of values expand to {count:,} data sets; the number must be from 1 to "
            f"{MAX_SWEEP:,}"
        )
    declared, sources = declared_by(GENERATORS[generator]), []
    for values in itertools.product(*lists.values()):
        chosen = validate(declared, dict(zip(lists, values, strict=True)), generator, "option")
        settings = ",".join(f"{key}={value}" for key, value in chosen.items())
        name = f"{generator}[{settings}]" if chosen else generator
        sources.append(Source(name, generator, chosen))
    return sources


def _matching_files(path: object, base: Path) -> list[Path]:
    """Return the file of this name or, failing that, those that match it as a pattern."""
    try:
        return [_existing_path(path, base)]
    except InputError:
        if not set(str(path)) & set("*?[") or not isinstance(path, str | os.PathLike):
            raise
    pattern = os.path.expanduser(str(path).replace("\\", "/"))  # noqa: PTH111
    found = glob.glob(pattern, root_dir=base, recursive=True)  # noqa: PTH207 (it may be absolute)
    if not found:
        raise InputError(f"no file matches the pattern {base / pattern}")
    return [(base / each).absolute() for each in sorted(found, key=_natural_sort_key)]


def _paired_labels(
    path: object, files: list[Path], labels: object, base: Path
) -> dict[Path, dict[str, Path]]:
    """Return each data file's own `labels` option, which is empty unless `labels` is a pattern.

    A data file and its labels are paired by the text that each * matches.
    """
    if "*" not in str(labels):
        return {file: {} for file in files}
    label_files = {
        _starred_parts(labels, file, base): file for file in _matching_files(labels, base)
    }
    paired = {}
    # The pattern of the data may match the label files too, as *.txt matches a-labels.txt.
    for file in [file for file in files if file not in label_files.values()] or files:
        if (parts := _starred_parts(path, file, base)) not in label_files:
            raise InputError(
                f"{file.name} has no labels file: in none of the files that {labels} matches "
                f"({listing(each.name for each in label_files.values())}) does * stand for the "
                "same text",
                "labels",
            )
        paired[file] = {"labels": label_files[parts]}
    return paired


def _starred_parts(pattern: object, file: Path, base: Path) -> tuple[str, ...]:
    """Return the parts of a file's path that the asterisks of its glob pattern match."""
    full = (base / Path(str(pattern).replace("\\", "/")).expanduser()).absolute()
    wildcards = {"**/": "((?:.*/)?)", "*": "([^/]*)", "?": "."}
    regex = "".join(
        wildcards.get(token, f"(?:{re.escape(token)}|.)" if len(token) > 1 else re.escape(token))
        for token in re.findall(r"\*\*/|\[[^]]+\]|.", full.as_posix())
    )
    match = re.fullmatch(regex, file.as_posix(), re.IGNORECASE)
    return match.groups() if match else (file.name,)


def _natural_sort_key(name: str) -> str:
    """Return a key by which s2 sorts before s10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name)


def _file_source(file: Path, name: object, options: dict[str, Any], base: Path) -> Source:
    if (labels := options.get("labels")) is not None:
        try:
            options["labels"] = str(_existing_path(labels, base))
        except InputError as error:
            if not isinstance(labels, str | os.PathLike) or Path(labels).suffix:
                raise
            advice = option("label_column", str(labels))
            raise InputError(
                f"{error}; for a column of {file.name}, set {advice} instead"
            ) from None
    for key in options.keys() & {"samples_in", "decimal", "unlabelled", "join"}:
        options[key] = str(options[key]).lower()
    options = validate(declared_by(FileOptions), options, file.name, "option")
    return Source(str(name or file.name), file, options)


def _existing_path(path: object, base: Path) -> Path:
    if not isinstance(path, str | os.PathLike):
        if np.iterable(path) and not isinstance(path, Mapping):
            raise InputError(
                "`labels` must be a path when the data is a file; to use labels in memory, first "
                "load the data with kmbench.load_dataset"
            )
        raise InputError(f"expected the path of a file, not {path!r}")
    try:
        # Configs written on Windows have backslashes.
        for spelling in (path, str(path).replace("\\", "/")):
            file = base / Path(spelling).expanduser()
            if file.is_file() or file.is_dir():
                return file.absolute()
    except (OSError, RuntimeError) as error:
        raise InputError(f"cannot open {path}: {error}") from None
    raise InputError(f"{file} is not a file" if file.exists() else f"no such file: {file}")
