"""Saving and loading a `Result`, and the index of a comparison."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kmbench.core.result import DatasetInfo, MethodInfo, PlotData, Result, Row
from kmbench.core.trials import Trials
from kmbench.errors import InputError
from kmbench.store import version1
from kmbench.store.archive import (
    FORMAT_VERSION,
    Archive,
    Damaged,
    as_damage,
    decode_table,
    decode_trials,
    encode_table,
    encode_trials,
    write_archive,
)
from kmbench.store.folder import (
    ARCHIVE,
    CHECKPOINTS,
    COMPARISON,
    MANIFEST,
    MODEL,
    PRIVATE,
    Content,
    OutputFolder,
)

INDEX = "index"  # the part of the archive that describes the result; the others hold trials


class TrialRange(NamedTuple):
    """The first `size` of the trials that are stored under `key`."""

    key: str
    size: int
    seeds_per_subsample: int = 0  # for trials on draws of the samples

    def of(self, stored: Trials) -> Trials:
        """Return these trials, from all that are stored under the key, in order."""
        trials = stored if len(stored) == self.size else stored.take(np.arange(self.size))
        if not (self.seeds_per_subsample and self.size):
            return trials
        resample, trial = np.divmod(trials.columns["trial"], self.seeds_per_subsample)
        return Trials({**trials.columns, "resample": resample, "trial": trial}, trials.fits)


NO_TRIALS = TrialRange("", 0)


def result_files(
    result: Result,
    selections: Sequence[tuple[TrialRange, TrialRange]],
    stored: Mapping[str, Trials],
) -> dict[str, Content]:
    """Return the archive and the manifest. `selections` says where in `stored` each row's trials
    and resamples lie, and then each proof's, so that no trial is written twice."""
    datasets = list(dict.fromkeys(row.data for row in result.rows))
    places = {data: place for place, data in enumerate(datasets)}
    rows = [
        _encode_row(row, places[row.data], trials, resamples)
        for row, (trials, resamples) in zip([*result.rows, *result.proofs], selections, strict=True)
    ]
    index = {
        "manifest": result.manifest,
        "datasets": list(map(_encode_dataset, datasets)),
        "rows": rows[: len(result.rows)],
        "proofs": rows[len(result.rows) :],
        "tables": {name: encode_table(table) for name, table in result.tables.items()},
    }
    parts = {INDEX: index} | {key: encode_trials(stored[key]) for key in sorted(stored)}
    files: dict[str, Content] = {ARCHIVE: partial(write_archive, parts=parts)}
    if result.model:  # in a file of its own, which can be shared without the samples
        model = {"manifest": {"format_version": FORMAT_VERSION}, "model": result.model}
        files[MODEL] = partial(write_archive, parts={INDEX: model})
    return files | manifest_file(result.manifest)


def manifest_file(facts: Mapping[str, Any]) -> dict[str, Content]:
    return {MANIFEST: _json({"format_version": FORMAT_VERSION, **facts})}


def read_model(path: Path) -> dict[str, Any] | None:
    """Return the model in a folder or a file, if there is one. Raises Damaged."""
    path = path / MODEL if path.is_dir() else path
    if not (path.is_file() and path.suffix == ".npz"):
        return None
    with closing(Archive(path)) as archive:
        index = archive.read(INDEX)
    with as_damage():
        version = int(index["manifest"]["format_version"])
    _refuse_newer(version, path)
    return index.get("model")


def read_result(folder: Path) -> Result:
    """Return the result stored in a folder, of any released format."""
    path = folder / ARCHIVE
    manifest = _read_manifest(folder / MANIFEST)
    try:
        if not path.is_file() and version1.is_cluster_folder(manifest):
            path = folder
            with as_damage():
                return version1.read_cluster_folder(folder, manifest)
        if not path.is_file() and any((folder / PRIVATE).glob(CHECKPOINTS)):
            raise InputError(f"the run in {folder} has not finished; its command carries it on")
        if not path.is_file():
            raise InputError(f"{folder} holds no result of kmbench ({ARCHIVE} is missing)")
        with closing(Archive(path)) as archive:
            return _decode(archive, path)
    except Damaged:
        raise InputError(f"{path} is damaged; run the command that wrote it again") from None


def _decode(archive: Archive, path: Path) -> Result:
    index = archive.read(INDEX)
    with as_damage():
        version = int(index["manifest"]["format_version"])
    _refuse_newer(version, path)

    def select(selection: TrialRange) -> Trials:
        if not selection.size:
            return Trials({})
        return selection.of(decode_trials(archive.read(selection.key)))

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
        )

    with as_damage():
        if version == 1:
            return version1.decode_result(index)
        datasets = list(map(_decode_dataset, index["datasets"]))
        rows, proofs = (
            [decode_row(row, datasets) for row in index[part]] for part in ("rows", "proofs")
        )
        tables = {name: decode_table(table) for name, table in index["tables"].items()}
    model = None
    with suppress(Damaged):  # which costs only `predict`
        model = read_model(path.parent)
    return Result(index["manifest"], rows, tables, proofs, model)


def claim_folder(path: Path, command: str, exports: Iterable[str] = ()) -> OutputFolder:
    """Return the folder for a command's output. Refuses at once if that would replace the output
    of another command, or a file of the user's. `exports` are the files beside the store."""
    earlier = _command_that_wrote(path)
    if earlier not in (None, command):
        raise InputError(f"{path} holds a result of 'kmbench {earlier}'; choose another --out")
    folder = OutputFolder(path, holds_result=earlier is not None)
    folder.require_free(
        [*([COMPARISON] if command == "compare" else [ARCHIVE, MANIFEST]), *exports]
    )
    return folder


def _command_that_wrote(folder: Path) -> str | None:
    """Return the command's name, or None if the folder holds no output of kmbench."""
    if "results" in _read_manifest(folder / COMPARISON):
        return "compare"
    manifest = _read_manifest(folder / MANIFEST)
    if not manifest and (folder / ARCHIVE).is_file():
        with suppress(Damaged), closing(Archive(folder / ARCHIVE)) as archive, as_damage():
            manifest = archive.read(INDEX)["manifest"]
    return manifest.get("command", "run") if "versions" in manifest else None


def comparison_index(names: Sequence[str]) -> dict[str, Content]:
    """Return the file that names the subfolders that a comparison is drawn from."""
    return {COMPARISON: _json({"format_version": FORMAT_VERSION, "results": list(names)})}


def compared_folders(folder: Path) -> list[Path]:
    """Return the subfolders of a comparison; none if the folder holds no comparison."""
    if not (folder / COMPARISON).is_file():
        return []
    names = _read_manifest(folder / COMPARISON).get("results")
    if not isinstance(names, list):
        raise InputError(f"{folder / COMPARISON} is damaged")
    present = [path.name for path in folder.iterdir()]
    if missing := [name for name in names if name not in present]:
        raise InputError(f"{folder} lacks {missing[0]!r}, one of the results that it compares")
    return [folder / name for name in names]


def _read_manifest(path: Path) -> dict[str, Any]:
    """Return a JSON file of kmbench's; nothing if it is absent, damaged or someone else's."""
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
            f"this one reads up to version {FORMAT_VERSION}, so upgrade it"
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
    }


def _encode_method(method: MethodInfo) -> dict[str, Any]:
    return {
        "name": method.name,
        "parameters": method.parameters,
        "uses_defaults": method.uses_defaults,
        "deterministic": method.deterministic,
        "chooses_k": method.chooses_k,
        "start": method.start,
    }


def _decode_method(stored: Mapping[str, Any]) -> MethodInfo:
    return MethodInfo(
        name=stored["name"],
        parameters=stored["parameters"],
        uses_defaults=stored["uses_defaults"],
        deterministic=stored["deterministic"],
        chooses_k=stored["chooses_k"],
        start=stored["start"],
    )


def _encode_dataset(data: DatasetInfo) -> dict[str, Any]:
    return {
        "name": data.name,
        "pipeline": data.pipeline,
        "builtin": data.builtin,
        "study": data.study,
        "n_features": data.n_features,
        "samples": data.samples,
        "classes": data.classes,
        "plot": {
            "components": data.plot.components,
            "explained": data.plot.explained,
            "features": data.plot.features,
            "values": data.plot.values,
        },
    }


def _decode_dataset(stored: Mapping[str, Any]) -> DatasetInfo:
    plot = stored["plot"]
    return DatasetInfo(
        name=stored["name"],
        pipeline=stored["pipeline"],
        builtin=stored["builtin"],
        study=stored["study"],
        n_features=stored["n_features"],
        samples=stored["samples"],
        classes=stored["classes"],
        plot=PlotData(plot["components"], plot["explained"], plot["features"], plot["values"]),
    )


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=2).encode() + b"\n"
