"""The choice of a default output folder, so that no result from different inputs is replaced.

A result's manifest lists its inputs. A default folder is reused only if the new run has all of
them; otherwise the run goes to NAME-2, NAME-3 and so on."""

import hashlib
import itertools
import json
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from kmbench.store.folder import PRIVATE, TRANSIENT, OutputFolder
from kmbench.store.results import claim_folder, command_that_wrote, stored_manifest

Role = Literal["data", "model", "config"]

_PENDING = "inputs.json"  # in the private folder: the inputs of a run that has no manifest yet
_SELECTING_OPTIONS = ("table", "columns", "drop")  # these choose a part of a file


@dataclass(frozen=True)
class Input:
    """Something that a result was computed from."""

    role: Role
    location: str  # the resolved path of a file, or the name of something built in
    sha256: str | None = None  # the hash of a file's content
    selection: str = ""  # the part of the file that was read

    @classmethod
    def of_file(cls, role: Role, path: str | os.PathLike, selection: str = "") -> Self:
        path = Path(path).resolve()
        # A 10x folder is identified by its matrix.
        file = min(path.glob("[!.]*.mtx*"), default=path) if path.is_dir() else path
        return cls(role, str(path), _digest(file), selection)

    @classmethod
    def of_dataset(cls, name: str, entry: str | Mapping[str, Any]) -> Self:
        """Return the input that one entry of a config's `dataset` stands for."""
        if isinstance(entry, Mapping) and "path" in entry:
            return cls.of_file("data", entry["path"], _selection(entry))
        return cls("data", name)

    def matches(self, other: "Input") -> bool:
        """Return whether this is the same input, possibly edited or moved, but not both."""
        is_copy = self.sha256 is not None and self.sha256 == other.sha256
        same_kind = (self.role, self.selection) == (other.role, other.selection)
        return same_kind and (is_copy or self.location == other.location)


def inputs_entry(inputs: Iterable[Input]) -> dict[str, Any]:
    """Return the entry of a manifest that lists the inputs."""
    return {"inputs": list(map(asdict, inputs))}


@dataclass
class DefaultOutput:
    """A value for `out` that lets kmbench choose the folder. It then records the choice."""

    parent: Path
    chosen: Path | None = None
    notes: list[str] = field(default_factory=list)  # messages that explain an unusual choice


Output = str | Path | DefaultOutput


def claim_output(
    out: Output, name: str, command: str, inputs: Sequence[Input], exports: Sequence[str]
) -> OutputFolder:
    """Return the folder that the user named, or the default folder that is based on `name`."""
    if isinstance(out, DefaultOutput):
        return _DefaultFolder(out, name, command, inputs, exports)
    return claim_folder(Path(out), command, exports)


class _DefaultFolder(OutputFolder):
    """An output folder whose path is final once it is locked."""

    def __init__(
        self,
        output: DefaultOutput,
        name: str,
        command: str,
        inputs: Sequence[Input],
        exports: Sequence[str],
    ) -> None:
        self._output = output
        self._usual = output.parent / name
        self._command = command
        self._inputs = inputs
        self._exports = exports
        self._claim()

    def __enter__(self) -> Self:
        # Another command may take the folder while this one reads its data, or awaits the lock.
        while True:
            self._claim()
            super().__enter__()
            if self._choose() == self.path:
                break
            self.__exit__()
        with self._reporting_os_errors():
            pending = json.dumps(inputs_entry(self._inputs))
            (self.private / _PENDING).write_text(pending, encoding="utf-8")
        self._output.chosen = self.path
        if self.path != self._usual and self._usual.exists():
            self._output.notes.append(
                f"{self._usual} holds a result from different inputs, so this result is saved "
                f"in {self.path}."
            )
        return self

    def _claim(self) -> None:
        folder = claim_folder(self._choose(), self._command, self._exports)
        super().__init__(folder.path, folder.holds_result)

    def _choose(self) -> Path:
        """Return the folder that shares the most inputs with this run, or else a vacant one."""
        reusable, occupied = {}, set()
        for path in self._existing_candidates():
            earlier = _stored_inputs(path)
            command = command_that_wrote(path)
            if earlier or command:
                occupied.add(path)
            if earlier and command in (None, self._command) and self._has_all(earlier):
                locations = {each.location for each in earlier}
                same_places = sum(each.location in locations for each in self._inputs)
                reusable[path] = same_places, len(earlier)
        if reusable:
            return max(reusable, key=reusable.__getitem__)
        return next(
            path for path in map(self._candidate, itertools.count(1)) if path not in occupied
        )

    def _has_all(self, earlier: Sequence[Input]) -> bool:
        return all(any(map(each.matches, self._inputs)) for each in earlier)

    def _candidate(self, number: int) -> Path:
        return self._usual if number == 1 else Path(f"{self._usual}-{number}")

    def _existing_candidates(self) -> list[Path]:
        # The file system decides whether names that differ in letter case are one folder.
        suffixes = (re.search(r"-([0-9]+)\Z", path.name) for path in self._usual.parent.glob("*"))
        numbers = {1} | {int(suffix[1]) for suffix in suffixes if suffix}
        return [path for path in map(self._candidate, sorted(numbers)) if path.is_dir()]

    def _commit(self, drafts: Mapping[str, Path], keep: Iterable[str]) -> None:
        """Copy the earlier result first if one of its data files has been edited since."""
        earlier = _stored_inputs(self.path) if command_that_wrote(self.path) else []
        contents = {each.sha256 for each in self._inputs if each.sha256}
        files = {each.location for each in self._inputs if each.sha256 and each.role != "config"}
        if any(each.location in files and each.sha256 not in contents for each in earlier):
            copies = (Path(f"{self.path}-previous-{number}") for number in itertools.count(1))
            copy = next(path for path in copies if not os.path.lexists(path))
            ignored = shutil.ignore_patterns(*TRANSIENT, _PENDING)
            shutil.copytree(
                self.path, copy, symlinks=True, ignore=ignored, copy_function=shutil.copy
            )
            self._output.notes.append(
                f"The input may have changed since the earlier result in {self.path} was "
                f"computed, so that result is kept in {copy}."
            )
        super()._commit(drafts, keep)


def _stored_inputs(folder: Path) -> list[Input]:
    """Return the inputs of a folder's result or unfinished run; none if they are unknown."""
    manifest = stored_manifest(folder)
    with suppress(OSError, LookupError, TypeError, ValueError):
        record = manifest or json.loads((folder / PRIVATE / _PENDING).read_bytes())
        if "inputs" in record:
            return [Input(**each) for each in record["inputs"]]
        return _inputs_of_earlier_format(record)
    return []


def _inputs_of_earlier_format(manifest: Mapping[str, Any]) -> list[Input]:
    """Formats 1 and 2 record the paths of the data files, but not the hashes of their content."""
    entries = manifest["config"]["dataset"]
    files = {
        entry["name"]: Input("data", str(Path(entry["path"]).resolve()), None, _selection(entry))
        for entry in (entries if isinstance(entries, list) else [entries])
        if isinstance(entry, Mapping) and "path" in entry
    }
    names = dict.fromkeys(data["dataset"] for data in manifest["data"])
    return [files.get(name, Input("data", name)) for name in names]


def _selection(entry: Mapping[str, Any]) -> str:
    """Return a description of the part of a file that a config's entry reads."""
    options = {key: entry.get(key) for key in _SELECTING_OPTIONS}
    if entry.get("unlabelled") == "drop":  # the labels then decide which samples are read
        options["labelled by"] = _digest(Path(entry.get("labels") or "")), entry.get("label_column")
    return ", ".join(f"{key}={value}" for key, value in options.items() if value)


def _digest(file: Path) -> str | None:
    """Return the hash of a file's content. The readers report a file that cannot be read."""
    with suppress(OSError), file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
    return None
