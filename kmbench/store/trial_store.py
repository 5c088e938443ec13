"""The store of finished trials, so that a later run need not repeat them.

A finished run keeps its trials in result.npz. During a run, each batch is appended to a checkpoint
file in the same format. Saving the result removes the checkpoints, so a checkpoint file indicates
an interrupted run."""

import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, suppress
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kmbench.core.trials import Trials
from kmbench.store import version1
from kmbench.store.archive import (
    Archive,
    Damaged,
    as_damage,
    decode_trials,
    encode_trials,
    write_archive,
)
from kmbench.store.folder import ARCHIVE, CHECKPOINTS, Content, OutputFolder
from kmbench.store.results import INDEX, archive_file, manifest_file

# The prefix of the key of trials that ran a user's code. That code may depend on anything, so it is
# impossible to tell whether its trials are stale.
PLUGIN_PREFIX = "plugin-"
_LENGTH_BYTES = 8  # before each batch in a checkpoint file


class TrialStore:
    """Scored trials by key. Without a folder, they are kept only in memory."""

    def __init__(self, folder: OutputFolder | None = None) -> None:
        self._folder = folder
        self._batches: dict[str, list[Trials]] = defaultdict(list)
        self._checkpoint = f"checkpoint-{uuid.uuid4().hex}"

    @classmethod
    def open(cls, folder: OutputFolder, *, fresh: bool, reuse: Collection[str]) -> "TrialStore":
        """Load the undamaged trials in a folder.

        Of a finished run's plug-in trials, only those whose keys are in `reuse` are loaded."""
        store = cls(folder)
        if fresh:
            store._remove_checkpoints()
            return store
        if (folder.path / ARCHIVE).is_file():
            store._load(folder.path / ARCHIVE, reuse)
        for path in sorted(folder.private.glob(CHECKPOINTS), key=lambda x: x.stat().st_mtime_ns):
            for batch in _batches_in(path):
                store._load(batch, None)
        return store

    def get(self, key: str) -> Trials:
        """Return the trials under a key, in order. If a number repeats, the later trial wins."""
        if not self._batches.get(key):
            return Trials({"trial": np.empty(0)})
        trials = Trials.concatenate(self._batches[key])
        backwards = trials.columns["trial"][::-1]
        order = len(trials) - 1 - np.unique(backwards, return_index=True)[1]
        if len(self._batches[key]) > 1 or not np.array_equal(order, np.arange(len(trials))):
            self._batches[key] = [trials.take(order)]
        return self._batches[key][0]

    def put(self, key: str, trials: Trials) -> None:
        """Replace the trials under a key."""
        self._batches[key] = [trials] if len(trials) else []

    def add(self, key: str, batch: Trials) -> None:
        """Keep a batch that has just finished, so that it survives an interruption."""
        self._batches[key].append(batch)
        if self._folder:
            buffer = BytesIO()
            write_archive(buffer, {key: encode_trials(batch)}, compress=False)
            content = buffer.getvalue()
            length = len(content).to_bytes(_LENGTH_BYTES, "little")
            self._folder.append_private(self._checkpoint, length + content)

    def save(self, index: Mapping[str, Any], exports: Iterable[Mapping[str, Content]]) -> None:
        """Replace the folder's result with these trials and their index, and write the `exports`.

        The index describes the result, and has its manifest under the key "manifest"."""
        if self._folder:
            trials = {key: self.get(key) for key, batches in self._batches.items() if batches}
            files = {ARCHIVE: archive_file(index, trials)} | manifest_file(index["manifest"])
            self._folder.write_parts(chain([files], exports))
            self._remove_checkpoints()

    def _load(self, file: Path | BinaryIO, reuse: Collection[str] | None) -> None:
        with suppress(Damaged), closing(Archive(file)) as archive:
            if version1.is_archive(archive):  # its trials lack columns, so they are run again
                return
            for key in set(archive.names()) - {INDEX}:
                if reuse is None or key in reuse or not key.startswith(PLUGIN_PREFIX):
                    with suppress(Damaged), as_damage():
                        trials = decode_trials(archive.read(key))
                        self._batches[key].append(trials)

    def _remove_checkpoints(self) -> None:
        if self._folder:
            for pattern in CHECKPOINTS, f"{version1.JOURNAL}*":
                for path in self._folder.private.glob(pattern):
                    path.unlink()


def _batches_in(checkpoint: Path) -> Iterator[BinaryIO]:
    """Yield the batches of a checkpoint file, up to where an interruption cut it short."""
    size = checkpoint.stat().st_size
    with checkpoint.open("rb") as file:
        while 0 < (length := int.from_bytes(file.read(_LENGTH_BYTES), "little")) <= size:
            content = file.read(length)
            if len(content) == length:
                yield BytesIO(content)
