"""The cache of compiled kernels on disk."""

import hashlib
import inspect
import os
import pickle
import re
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core import caching, compiler, config, registry, serialize
from numba.core.runtime import rtsys
from platformdirs import user_cache_path

from kmbench.engine.numba_internals.interrupts import postponing_interrupts

_MAX_UNUSED_SECONDS = 30 * 24 * 60 * 60  # several installed versions may share the cache
# NUMBA_CACHE_DIR may also hold other programs' files, so only these names are ever removed.
_OWN_FOLDER = re.compile(r"[0-9a-f]{16}")
_OWN_FILE = re.compile(r".+-[0-9a-f]{24}\.nbc|[0-9a-f]{32}\.tmp")


def _cache_folder() -> Path:
    """Return the folder for this version of the engine, whose code any kernel may contain."""
    engine = Path(__file__).parent.parent
    sources = b"".join(path.read_bytes() for path in sorted(engine.rglob("*.py")))
    root = Path(config.CACHE_DIR or user_cache_path("kmbench"))
    return root / hashlib.sha256(sources).hexdigest()[:16]


_CACHE_FOLDER = _cache_folder()
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def _clean_up() -> None:
    """Mark this version's folder as used and remove long-unused ones, once in each process."""
    with suppress(OSError):  # the folder may be missing or read-only
        os.utime(_CACHE_FOLDER)
    with suppress(OSError):
        for folder in _CACHE_FOLDER.parent.iterdir():
            if _OWN_FOLDER.fullmatch(folder.name) and not folder.is_symlink():
                _remove_if_unused(folder)


def _remove_if_unused(folder: Path) -> None:
    with suppress(OSError):  # another process may be removing it, or it may hold other files
        if time.time() - folder.stat().st_mtime > _MAX_UNUSED_SECONDS:
            own_files = [path for path in folder.iterdir() if _OWN_FILE.fullmatch(path.name)]
            for path in own_files:
                path.unlink()
            if own_files:
                folder.rmdir()


def _checksum(path: Path, payload: bytes) -> bytes:
    """Return a digest of the payload and the file name, so that a renamed file is rejected."""
    return hashlib.sha256(path.name.encode() + payload).digest()


class Callee(NamedTuple):
    """A kernel with the types of its arguments, in a form that any process can look up."""

    module: str
    name: str
    arguments: tuple[Any, ...]

    def load(self) -> Any:
        """Return the kernel's code, from the cache or newly compiled."""
        return getattr(sys.modules[self.module], self.name).as_callee(self.arguments)

    @postponing_interrupts()
    def address(self) -> int:
        code = self.load()
        return code.library.get_pointer_to_function(code.fndesc.llvm_func_name)


class CheckedCache(caching.NullCache):
    """The disk cache of one kernel: a file for each signature, which starts with a checksum.

    Numba's own cache passes damaged code to LLVM, which aborts the process, and concurrent
    processes race to rewrite its index. This cache has no index, and treats a damaged file as a
    cache miss.
    """

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        self._function = function
        self._role = role  # "entry" for calls from Python, or "callee" for those from kernels

    @cached_property
    def _source(self) -> bytes | None:
        """The contents of the kernel's source file, or None if they do not determine its code."""
        if self._function.__closure__ is None:
            with suppress(OSError):  # code typed at a prompt has no file
                return Path(inspect.getfile(self._function)).read_bytes()
        return None

    def key(self, signature: Any) -> str:
        """Return a hexadecimal key for this signature's code that is the same in every process."""
        processor = registry.cpu_target.target_context.codegen().magic_tuple()
        line = self._function.__code__.co_firstlineno
        metadata = self._role, line, signature, processor, numba.__version__, sys.version
        source = self._source or uuid.uuid4().bytes
        return hashlib.sha256(source + repr(metadata).encode()).hexdigest()[:24]

    def _path(self, signature: Any) -> Path:
        name = f"{self._function.__module__}.{self._function.__name__}"
        return _CACHE_FOLDER / f"{name}-{self.key(signature)}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None if its file is missing or damaged."""
        _clean_up()
        path = self._path(signature)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(path, payload):
            return None
        rtsys.initialize(context)  # numba's cache would also load the whole compiler, which is slow
        callees, code = pickle.loads(payload)
        for callee in callees:  # their symbols must exist before this code is loaded
            callee.load()
        return compiler.CompileResult._rebuild(context, *code)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store the compiled kernel atomically, so that no process can read a partial file."""
        if self._source is None or compiled.library.has_dynamic_globals:
            return  # dynamic globals are addresses that are valid only in this process
        path = self._path(signature)
        payload = serialize.dumps((compiled.library.callees, compiled._reduce()))
        temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
        with suppress(OSError):  # if the folder is not writeable, every process compiles
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                temporary.write_bytes(_checksum(path, payload) + payload)
                temporary.replace(path)
            finally:
                temporary.unlink(missing_ok=True)
