"""The files of a stored result, the stored form of a benchmark, and the index of a comparison."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kmbench.core.dataset import RowNumbers
from kmbench.core.result import DatasetInfo, MethodInfo, Result, Row
from kmbench.core.trials import Trials
from kmbench.errors import InputError
from kmbench.store import version1, version2
from kmbench.store.archive import (
    FORMAT_VERSION,
    Archive,
    Damaged,
    as_damage,
    decode_trials,
    encode_trials,
    small_integers,
    write_archive,
)
from kmbench.store.folder import (
    ARCHIVE,
    CHECKPOINTS,
    COMPARISON,
    MANIFEST,
    PRIVATE,
    Content,
    OutputFolder,
)

INDEX = "index"  # the part of the archive that describes the result; the others hold trials


class TrialRange(NamedTuple):
    """The first `size` of the trials that are stored under `key`."""

    key: str
    size: int
    seeds_per_subsample: int = 0  # 0 for trials on all the samples

    def of(self, stored: Trials) -> Trials:
        """Return these trials, from all that are stored under the key, in order."""
        trials = stored if len(stored) == self.size else stored.take(np.arange(self.size))
        if not (self.seeds_per_subsample and self.size):
            return trials
        resample, trial = np.divmod(trials.columns["trial"], self.seeds_per_subsample)
        return Trials({**trials.columns, "resample": resample, "trial": trial}, trials.fits)


NO_TRIALS = TrialRange("", 0)


def result_index(result: Result, ranges: Sequence[tuple[TrialRange, TrialRange]]) -> dict[str, Any]:
    """Return the index of a benchmark's archive.

    `ranges` locates the trials and the subsample trials of each row, and then of each proof. Rows
    refer to stored trials, so that no trial is written twice."""
    datasets = list(dict.fromkeys(row.data for row in result.rows))
    positions = {data: position for position, data in enumerate(datasets)}
    rows = [
        _encode_row(row, positions[row.data], trials, resamples)
        for row, (trials, resamples) in zip([*result.rows, *result.proofs], ranges, strict=True)
    ]
    return {
        "manifest": result.manifest,
        "datasets": list(map(_encode_dataset, datasets)),
        "rows": rows[: len(result.rows)],
        "proofs": rows[len(result.rows) :],
        "figure_data": list(result.figure_data.items()),
    }


def archive_file(index: Mapping[str, Any], trials: Mapping[str, Trials] | None = None) -> Content:
    """Return the content of an archive that holds an index and any trials, by their keys."""
    parts = {key: encode_trials(each) for key, each in sorted((trials or {}).items())}
    return partial(write_archive, parts={INDEX: index} | parts)


def manifest_file(manifest: Mapping[str, Any]) -> dict[str, Content]:
    return {MANIFEST: _json({"format_version": FORMAT_VERSION, **manifest})}


def read_index(path: Path) -> dict[str, Any]:
    """Return the index of an archive. Raises Damaged, or InputError if its format is newer."""
    with closing(Archive(path)) as archive:
        return _checked_index(archive, path)


@contextmanager
def open_result(folder: Path) -> Iterator[tuple[Archive, dict[str, Any]]]:
    """Yield the archive in a folder, and its index. Damage is reported as an InputError."""
    path = folder / ARCHIVE
    if not path.is_file() and any((folder / PRIVATE).glob(CHECKPOINTS)):
        raise InputError(f"the run in {folder} is unfinished; repeat its command to resume it")
    if not path.is_file():
        raise InputError(
            f"{folder} holds no result of kmbench ({ARCHIVE} is missing); give the output folder "
            "of an earlier command"
        )
    with reporting_damage(path), closing(Archive(path)) as archive:
        yield archive, _checked_index(archive, path)


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn Damaged into an InputError that names the path."""
    try:
        yield
    except Damaged:
        raise InputError(f"{path} is damaged; repeat the command that wrote it") from None


def _checked_index(archive: Archive, path: Path) -> dict[str, Any]:
    index = archive.read(INDEX)
    with as_damage():
        version = int(index["manifest"]["format_version"])
    _refuse_newer(version, path)
    return index


def read_result(folder: Path) -> Result:
    """Return the benchmark result that is stored in a folder, in any released format."""
    with open_result(folder) as (archive, index), as_damage():
        if index["manifest"]["format_version"] == 1:
            return version1.decode_result(index)
        return _decode_result(archive, index)


def _decode_result(archive: Archive, index: Mapping[str, Any]) -> Result:
    def select(trials: TrialRange) -> Trials:
        if not trials.size:
            return Trials({})
        return trials.of(decode_trials(archive.read(trials.key)))

    def decode_row(row: dict[str, Any], datasets: Sequence[DatasetInfo]) -> Row:
        return Row(
            data=datasets[row["data"]],
            label=row["label"],
            k=row["k"],
            method=_decode_method(row["method"]),
            trials=select(TrialRange(*row["trials"])),
            resamples=select(TrialRange(*row["resamples"])),
            silhouette=row["silhouette"],
            ran_as=row["ran_as"],
            known_sse=row["known_sse"],
            title=row.get("title", ""),  # format 2 lacks it
        )

    manifest = index["manifest"]
    if manifest["format_version"] == 2:
        datasets = [version2.decode_dataset(stored, manifest) for stored in index["datasets"]]
    else:
        datasets = list(map(_decode_dataset, index["datasets"]))
    rows, proofs = ([decode_row(row, datasets) for row in index[key]] for key in ("rows", "proofs"))
    figure_data = {tuple(key): shown for key, shown in index.get("figure_data", ())}
    return Result(manifest, rows, proofs, figure_data)


def claim_folder(path: Path, command: str, exports: Iterable[str] = ()) -> OutputFolder:
    """Return the folder for a command's output. `exports` names the files beside the result.

    Raises InputError if writing would replace another command's output or a user's file."""
    earlier = command_that_wrote(path)
    if earlier not in (None, command):
        raise InputError(f"{path} holds a result of 'kmbench {earlier}'; choose another --out")
    folder = OutputFolder(path, holds_result=earlier is not None)
    folder.require_free(
        [*([COMPARISON] if command == "compare" else [ARCHIVE, MANIFEST]), *exports]
    )
    return folder


def command_that_wrote(folder: Path) -> str | None:
    """Return the command's name, or None if the folder holds no output of kmbench."""
    if "results" in read_manifest(folder / COMPARISON):
        return "compare"
    manifest = stored_manifest(folder)
    return manifest.get("command", "run") if "versions" in manifest else None


def stored_manifest(folder: Path) -> dict[str, Any]:
    """Return manifest.json or, if that is absent or damaged, the archive's copy; else nothing."""
    manifest = read_manifest(folder / MANIFEST)
    if not manifest and (folder / ARCHIVE).is_file():
        with suppress(Damaged), closing(Archive(folder / ARCHIVE)) as archive, as_damage():
            manifest = archive.read(INDEX)["manifest"]
    return manifest


def comparison_index(names: Sequence[str]) -> dict[str, Content]:
    """Return the file that names the subfolders that a comparison consists of."""
    return {COMPARISON: _json({"format_version": FORMAT_VERSION, "results": list(names)})}


def compared_folders(folder: Path) -> list[Path]:
    """Return the subfolders of a comparison; none if the folder holds no comparison."""
    if not (folder / COMPARISON).is_file():
        return []
    names = read_manifest(folder / COMPARISON).get("results")
    if not isinstance(names, list):
        raise InputError(f"{folder / COMPARISON} is damaged; repeat 'kmbench compare'")
    present = [path.name.casefold() for path in folder.iterdir()]  # a file system may ignore case
    if missing := [name for name in names if str(name).casefold() not in present]:
        raise InputError(
            f"{folder} lacks {missing[0]!r}, the subfolder of one of the compared results; "
            "restore it, or repeat 'kmbench compare'"
        )
    return [folder / name for name in names]


def read_manifest(path: Path) -> dict[str, Any]:
    """Return the content of a JSON file; empty if it is absent, damaged or not from kmbench."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return {}
    if not (isinstance(content, dict) and isinstance(content.get("format_version"), int)):
        return {}
    _refuse_newer(content["format_version"], path)
    return content


def _refuse_newer(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, from a newer kmbench; "
            f"this kmbench reads versions up to {FORMAT_VERSION}, so upgrade kmbench to open it"
        )


# The keys below are the stored format. They do not change when a class or a field is renamed.
def _encode_row(row: Row, data: int, trials: TrialRange, resamples: TrialRange) -> dict[str, Any]:
    return {
        "data": data,
        "label": row.label,
        "k": row.k,
        "method": _encode_method(row.method),
        "trials": trials,
        "resamples": resamples,
        "silhouette": row.silhouette,
        "ran_as": row.ran_as,
        "known_sse": row.known_sse,
        "title": row.title,
    }


def _encode_method(method: MethodInfo) -> dict[str, Any]:
    return {
        "name": method.name,
        "parameters": method.parameters,
        "uses_defaults": method.uses_defaults,
        "deterministic": method.deterministic,
        "chooses_k": method.chooses_k,
        "start": method.start,
        "changed": method.changed,
    }


def _decode_method(stored: Mapping[str, Any]) -> MethodInfo:
    return MethodInfo(
        name=stored["name"],
        parameters=stored["parameters"],
        uses_defaults=stored["uses_defaults"],
        deterministic=stored["deterministic"],
        chooses_k=stored["chooses_k"],
        start=stored["start"],
        changed=stored.get("changed", ""),  # format 2 lacks it
    )


def _encode_dataset(data: DatasetInfo) -> dict[str, Any]:
    return {
        "name": data.name,
        "pipeline": data.pipeline,
        "builtin": data.builtin,
        "study": data.study,
        "n_features": data.n_features,
        # Samples whose names are their row numbers are stored as a count.
        "samples": len(data.samples) if isinstance(data.samples, RowNumbers) else data.samples,
        "classes": None if data.classes is None else _encode_classes(data.classes),
        "sha256": data.sha256,
        "total_sse": data.total_sse,
    }


def _encode_classes(classes: Sequence[str]) -> dict[str, Any]:
    codes, names = pd.factorize(np.array(classes, object))
    return {"names": names.tolist(), "codes": small_integers([codes])[0]}


def _decode_dataset(stored: Mapping[str, Any]) -> DatasetInfo:
    samples, classes = stored["samples"], stored["classes"]
    return DatasetInfo(
        name=stored["name"],
        pipeline=stored["pipeline"],
        builtin=stored["builtin"],
        study=stored["study"],
        n_features=stored["n_features"],
        samples=RowNumbers(samples) if isinstance(samples, int) else samples,
        classes=classes and np.array(classes["names"], object)[classes["codes"]].tolist(),
        sha256=stored["sha256"],
        total_sse=stored["total_sse"],
    )


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
