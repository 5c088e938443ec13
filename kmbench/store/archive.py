"""The format of result.npz and of checkpoints: NumPy arrays and JSON in a zip, with no pickles.

An archive is a set of named parts. A part is a JSON text, in which each array is replaced by the
name of the member that holds it. Every member has a checksum, so damage affects only one part.

Later releases must open what this one writes. A change to this format, or to the keys in
store/results.py, clustering/storage.py or clustering/model_storage.py, needs a new FORMAT_VERSION
and a reader for the old version."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from kmbench.core.trials import Fit, Trials

FORMAT_VERSION = 3


class Damaged(Exception):
    """A part of an archive is missing, or fails its checksum."""


def write_archive(file: BinaryIO, parts: Mapping[str, Any], compress: bool = True) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(file, "w", method, compresslevel=1) as archive:
        for name, content in parts.items():
            for member, array in _as_members(name, content).items():
                with archive.open(f"{member}.npy", "w", force_zip64=True) as stream:
                    np.save(stream, array, allow_pickle=False)


def _as_members(name: str, content: Any) -> dict[str, np.ndarray]:
    members: dict[str, np.ndarray] = {}

    def add_member(array: np.ndarray) -> dict[str, str]:
        member = f"{name}.{len(members)}"
        members[member] = array
        return {"$array": member}

    text = json.dumps(content, default=add_member).encode()
    return members | {name: np.frombuffer(text, np.uint8)}


class Archive:
    """Reads the parts of an archive. Raises Damaged if a part is missing or corrupt."""

    def __init__(self, file: Path | BinaryIO) -> None:
        with as_damage():
            self._zip = zipfile.ZipFile(file)

    def close(self) -> None:
        self._zip.close()

    def names(self) -> list[str]:
        members = (member.removesuffix(".npy") for member in self._zip.namelist())
        return [member for member in members if "." not in member]

    def read(self, name: str) -> Any:
        def restore(item: dict[str, Any]) -> Any:
            return self._array(item["$array"]) if item.keys() == {"$array"} else item

        with as_damage():
            return json.loads(self._array(name).tobytes(), object_hook=restore)

    def _array(self, member: str) -> np.ndarray:
        # Read to the end first, because only then is the checksum compared.
        return np.load(BytesIO(self._zip.read(f"{member}.npy")), allow_pickle=False)


@contextmanager
def as_damage() -> Iterator[None]:
    """Turn the many errors with which zipfile, zlib, NumPy and json report damage into Damaged."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        raise Damaged(str(error)) from error


def encode_trials(trials: Trials) -> dict[str, Any]:
    """Return scored trials as plain values and a few arrays."""
    texts = {name: values for name, values in trials.columns.items() if values.dtype == object}
    numbers = {name: values for name, values in trials.columns.items() if name not in texts}
    fits = trials.fits.values()
    return {
        "columns": list(numbers),
        "numbers": np.array(list(numbers.values()), np.float64),
        "texts": {name: values.tolist() for name, values in texts.items()},
        "kept": list(trials.fits),
        "labels": small_integers([fit.labels for fit in fits]),
        "histories": [None if fit.history is None else fit.history.tolist() for fit in fits],
        "starts": [None if fit.start is None else fit.start.tolist() for fit in fits],
        "notes": [list(fit.notes) for fit in fits],
    }


def small_integers(rows: Sequence[np.ndarray]) -> np.ndarray:
    """Return rows of integers from -1 upwards as one array of the smallest type that holds them."""
    largest = max((int(row.max(initial=0)) for row in rows), default=0)
    return np.array(rows, np.min_scalar_type(-largest - 1))


def decode_trials(stored: Mapping[str, Any]) -> Trials:
    columns = dict(zip(stored["columns"], stored["numbers"], strict=True))
    columns |= {name: np.array(values, object) for name, values in stored["texts"].items()}
    parts = (stored[name] for name in ("kept", "labels", "histories", "starts", "notes"))
    fits = {
        position: Fit(
            labels.astype(np.int32), history=_array(history), start=_array(start), notes=notes
        )
        for position, labels, history, start, notes in zip(*parts, strict=True)
    }
    return Trials(columns, fits)


def _array(values: list[Any] | None) -> np.ndarray | None:
    return None if values is None else np.array(values)


def encode_fields(record: object, fields: Mapping[str, str]) -> dict[str, Any]:
    """Return a record's fields by their stored keys. `fields` maps each key to a field name."""
    return {key: getattr(record, field) for key, field in fields.items()}


def decode_fields(
    stored: Mapping[str, Any], record_type: type, fields: Mapping[str, str], **decoded: Any
) -> Any:
    """Invert `encode_fields`. The keywords give fields that need decoding of their own."""
    return record_type(**{field: stored[key] for key, field in fields.items()} | decoded)


def encode_table(table: pd.DataFrame) -> dict[str, Any]:
    if set(table.dtypes) == {np.dtype(float)}:
        return {"columns": table.columns.tolist(), "matrix": table.to_numpy()}
    values = [
        column.to_numpy() if pd.api.types.is_numeric_dtype(column) else column.tolist()
        for _, column in table.items()
    ]
    return {"columns": table.columns.tolist(), "values": values}


def decode_table(stored: Mapping[str, Any]) -> pd.DataFrame:
    cells = stored["matrix"] if "matrix" in stored else dict(enumerate(stored["values"]))
    return pd.DataFrame(cells).set_axis(stored["columns"], axis="columns")
