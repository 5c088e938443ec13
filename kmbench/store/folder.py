"""The output folder, with a lock, atomic writes, and protection for the user's own files."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Self, TypeVar

from filelock import FileLock, Timeout

from kmbench.errors import InputError

Content = bytes | Callable[[BinaryIO], None]  # a function streams content that is large
Item = TypeVar("Item")

ARCHIVE = "result.npz"
MANIFEST = "manifest.json"
MODEL = "model.npz"
COMPARISON = "comparison.json"
PRIVATE = ".kmbench"
CHECKPOINTS = "checkpoint-*"  # in the private folder, until a run is complete
STORED_RESULT = (ARCHIVE, MANIFEST, MODEL, COMPARISON)  # all other files are made from these
_LOCK = "lock"
_STAGING = "staging"
TRANSIENT = (_LOCK, _STAGING, CHECKPOINTS)  # in the private folder, and not part of a result
_PAGE = "report.html"
_OPTIONAL_EXPORTS = (_PAGE, "resamples.csv", "associations.csv")


class OutputFolder:
    """A context manager that locks the folder. A ledger holds the hash of each file written, so
    that a file which the user has added or edited is never overwritten.

    `holds_result` is true if the folder contains kmbench's output. If its ledger is damaged, or
    was not copied with it, its files are moved to the private folder before they are replaced."""

    def __init__(self, path: str | Path, holds_result: bool = False) -> None:
        self.path = Path(path)
        self.private = self.path / PRIVATE
        self._ledger = self.private / "written.json"
        self._lock = FileLock(self.private / _LOCK, timeout=0)
        self.holds_result = holds_result

    def __enter__(self) -> Self:
        with self._reporting_os_errors():
            self.private.mkdir(parents=True, exist_ok=True)
            for path in self.private, *self.private.iterdir():
                _refuse_link(path)
            try:
                self._lock.acquire()
            except Timeout:
                raise InputError(
                    f"another run is writing to {self.path}; wait for it, or choose another --out"
                ) from None
        return self

    def __exit__(self, *error: object) -> None:
        self._lock.release()

    def require_free(self, names: Iterable[str]) -> list[Path]:
        """Raise InputError if writing any of these names would replace a user's file.

        Returns the files that kmbench probably wrote but that do not match the ledger, such as a
        damaged archive. They must be backed up before they are replaced."""
        written, unverified = self._written(), []
        for name in names:
            path = self.path / name
            if path.parent != self.path:
                _refuse_link(path.parent)
            if os.path.lexists(path.parent) and not path.parent.is_dir():
                raise InputError(f"{path.parent} is not a folder; choose another --out")
            if not os.path.lexists(path) or (digest := _digest(path)) in written.get(name, ()):
                continue
            if not (digest and name in written and (name in STORED_RESULT or not written[name])):
                raise InputError(
                    f"{path} was not written by kmbench, or has been edited since, so it will "
                    "not be overwritten; move the file, or choose another --out"
                )
            unverified.append(path)
        return unverified

    def write(self, files: Mapping[str, Content]) -> None:
        """Replace kmbench's earlier files with these, or change nothing if that fails."""
        self.write_parts([files])

    def write_parts(self, parts: Iterable[Mapping[str, Content]], keep: Iterable[str] = ()) -> None:
        """Write the files of all the parts together, and remove kmbench's other files, apart from
        those in `keep`, so that the folder describes one result.

        If making a part fails, those before it are still written, so that a failed figure does
        not lose the tables."""
        staging = self.private / _STAGING
        drafts: dict[str, Path] = {}
        failures: list[Exception] = []
        try:
            with self._reporting_os_errors():
                shutil.rmtree(staging, ignore_errors=True)
                staging.mkdir()
            for part in _until_failure(parts, failures):
                with self._reporting_os_errors():
                    for name, content in part.items():
                        drafts[name] = _write_draft(staging / str(len(drafts)), content)
            with self._reporting_os_errors():
                if drafts or not failures:
                    self._commit(drafts, keep)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        if failures:
            raise failures[0]

    def _commit(self, drafts: Mapping[str, Path], keep: Iterable[str]) -> None:
        old = self._written()
        new = {name: [_digest(draft)] for name, draft in drafts.items()}
        kept = {name: old[name] for name in keep if name in old}
        changed = [name for name in new if [_digest(self.path / name)] != new[name]]
        obsolete = [name for name in old.keys() - new.keys() - kept.keys() if self._is_inside(name)]
        removed = [name for name in obsolete if _digest(self.path / name) in old[name]]
        backed_up = self.require_free(changed)
        backed_up += self._probable_exports(name for name in obsolete if not old[name])
        for path in *backed_up, *(self.path / name for name in changed + removed):
            _require_replaceable(path)

        for path in backed_up:
            path.replace(self.private / f"replaced-{_digest(path)[:8]}-{path.name}")
        # An interruption between the renames leaves both old and new files, so record both hashes.
        self._record(old | {name: old.get(name, []) + new[name] for name in new})
        for name in removed:
            (self.path / name).unlink()
        if any(name.startswith("figures/") for name in removed):
            with suppress(OSError):  # it stays if it holds other files
                (self.path / "figures").rmdir()
        for name in changed:
            (self.path / name).parent.mkdir(exist_ok=True)
            drafts[name].replace(self.path / name)
        self._record(kept | new)

    def append_private(self, name: str, content: bytes) -> None:
        with self._reporting_os_errors(), (self.private / name).open("ab") as file:
            file.write(content)

    def _is_inside(self, name: str) -> bool:
        path = self.path / name
        return path.is_file() and self.path.resolve() in path.resolve().parents

    def _probable_exports(self, names: Iterable[str]) -> list[Path]:
        """Return those of these files, which have no hashes, that kmbench probably wrote.

        A figure is recognised by its name in the page."""
        paths = {name: self.path / name for name in names}
        page = (self.path / _PAGE).read_bytes() if paths and self._is_inside(_PAGE) else b""
        return [
            path
            for name, path in paths.items()
            if name in _OPTIONAL_EXPORTS
            or (name.startswith("figures/") and b'alt="%s"' % os.fsencode(path.stem) in page)
        ]

    def _written(self) -> dict[str, list[str]]:
        """Return the ledger: for each file, the hashes of the versions that kmbench wrote.

        If the ledger is lost, a result's files have no hashes, since they may have been edited."""
        try:
            ledger = json.loads(self._ledger.read_bytes())
            return {name: list(digests) for name, digests in ledger.items()}
        except (FileNotFoundError, NotADirectoryError, AttributeError, TypeError, ValueError):
            present = (
                [*self.path.glob("*"), *self.path.glob("figures/*")] if self.holds_result else []
            )
            return {path.relative_to(self.path).as_posix(): [] for path in present}

    def _record(self, written: Mapping[str, list[str]]) -> None:
        draft = self._ledger.with_suffix(".draft")
        draft.write_text(json.dumps(written), encoding="utf-8")
        draft.replace(self._ledger)

    @contextmanager
    def _reporting_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            path = error.filename2 or error.filename or self.path
            raise InputError(f"cannot write to {path}: {error.strerror or error}") from None


def _refuse_link(path: Path) -> None:
    if path.is_symlink():
        raise InputError(
            f"{path} is a symbolic link, and kmbench writes only inside its output folder; "
            "remove the link, or choose another --out"
        )


def _require_replaceable(path: Path) -> None:
    """Windows cannot replace a file that another program has open. Renaming the file to its own
    name fails for the same reason, and changes nothing."""
    try:
        with suppress(FileNotFoundError):
            path.replace(path)
    except PermissionError:
        raise InputError(
            f"cannot replace {path}; close it in any other program, and run the command again"
        ) from None


def _until_failure(items: Iterable[Item], failures: list[Exception]) -> Iterator[Item]:
    """Yield the items. If making one fails, end there and add its error to `failures`."""
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def _write_draft(draft: Path, content: Content) -> Path:
    with draft.open("wb") as file:
        if callable(content):
            content(file)
        else:
            file.write(content)
    return draft


def _digest(path: Path) -> str:
    """Return the hash of a plain file, or "" for anything else."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
