"""The rules for kernels, and their cache."""

import ast
import importlib
import inspect
import os
import pkgutil
import re
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from numba.extending import is_jitted

import kmbench
from kmbench.engine.jit import kernel
from kmbench.engine.rows import squared_distance
from kmbench.engine.simd import load

PACKAGE = Path(kmbench.__file__).parent
PUBLIC_NUMBA = re.compile(
    r"numba\.(types(\.\w+)?|extending\.(is_jitted|get_cython_function_address))"
)

FACTOR = 0x12345678  # easy to find in machine code
SCRIPT = f"""
from kmbench.engine.jit import deferred, kernel
from kmbench.engine.numba_internals import on_compile

@kernel(allocates=False)
def product(x):
    return x * {FACTOR}

@deferred
def zero(x):
    return 0

@deferred
def never_reached(x):
    return x.cannot_be_compiled

@kernel
def scaled(x):
    return product(x) + int(zero(x) if x > 0 else never_reached(x))

on_compile(lambda: print("compiled"))
print(scaled(3), scaled(0.5))
"""
CACHED = f"{3 * FACTOR} {0.5 * FACTOR}\n"
COMPILED = "compiled\n" + CACHED


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_one_package_holds_the_use_of_numbas_internals():
    users = {"numba": set(), "llvmlite": set()}
    for path in PACKAGE.rglob("*.py"):
        for name in imported_names(path):
            library = name.partition(".")[0]
            if library in users and not PUBLIC_NUMBA.fullmatch(name):
                users[library].add(
                    path.parent.name if "internals" in path.parent.name else path.name
                )
    assert users == {"numba": {"numba_internals"}, "llvmlite": {"numba_internals", "simd.py"}}


def foreign_callees(caller):
    """Return the kernels that the caller uses from outside its own file and the engine."""
    function = caller.py_func
    names = [
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(ast.parse(inspect.getsource(function)))
        if isinstance(node, ast.Name | ast.Attribute)
    ]
    values = [function.__globals__.get(name) for name in names]
    modules = [value for value in values if isinstance(value, ModuleType)]
    values += [vars(module).get(name) for module in modules for name in names]
    return {
        callee.__name__
        for callee in filter(is_jitted, values)
        if callee.__module__ != function.__module__
        and not callee.__module__.startswith("kmbench.engine.")
    }


def test_a_kernel_calls_only_kernels_of_its_own_file_or_of_the_engine():
    kernels = set()
    for found in pkgutil.walk_packages(kmbench.__path__, "kmbench."):
        source = Path(found.module_finder.find_spec(found.name).origin).read_text(encoding="utf-8")
        if "engine.jit" in source:
            kernels.update(filter(is_jitted, vars(importlib.import_module(found.name)).values()))
    assert squared_distance in kernels
    assert {each: callees for each in kernels if (callees := foreign_callees(each))} == {}


@kernel
def foreign_kernel():
    return 1


@kernel
def rule_breaker():
    return foreign_kernel()


def test_a_call_into_another_file_would_be_noticed(monkeypatch):
    assert not foreign_callees(rule_breaker)
    monkeypatch.setattr(foreign_kernel, "__module__", "kmbench.methods.other")
    assert foreign_callees(rule_breaker) == {"foreign_kernel"}


def test_what_only_kernels_can_call_raises_in_python():
    X = np.ones((2, 8))
    with pytest.raises(TypeError, match="only another kernel"):
        squared_distance(X, 0, X, 1)
    with pytest.raises(NotImplementedError):
        load(X, 0)


def start_python(*arguments, **variables):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_disabling_the_compiler_is_refused_with_the_reason(tmp_path):
    command = "-m", "kmbench", "run", "leukemia50", "--out", str(tmp_path / "out")
    process = start_python(*command, NUMBA_DISABLE_JIT="1")
    output, _ = process.communicate()
    assert process.returncode == 2
    assert "NUMBA_DISABLE_JIT is set" in output
    assert "Traceback" not in output


class Script:
    """A program with three kernels in two signatures each, and a cache of its own."""

    def __init__(self, folder):
        self.path = folder / "script.py"
        self.cache = folder / "cache"
        self.path.write_text(SCRIPT)

    def start(self):
        return start_python(str(self.path), NUMBA_CACHE_DIR=str(self.cache))

    def run(self):
        return self.start().communicate()[0]

    def cached_files(self):
        return [path for path in self.cache.rglob("*") if path.is_file()]


@pytest.fixture(scope="module")
def warm_script(tmp_path_factory):
    script = Script(tmp_path_factory.mktemp("warm"))
    assert script.run() == COMPILED
    assert len(script.cached_files()) == 6
    return script


DAMAGE = {
    "truncated": lambda own, other: own[: len(own) // 2],
    "overwritten": lambda own, other: own[:300] + bytes(256) + own[556:],
    "swapped": lambda own, other: other,
    # This still unpickles and loads, and would multiply by 7.
    "other code": lambda own, other: own.replace(FACTOR.to_bytes(4, "little"), b"\7\0\0\0"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_rebuilt_silently(warm_script, damage):
    files = warm_script.cached_files()
    intact = [path.read_bytes() for path in files]
    damaged = list(map(DAMAGE[damage], intact, reversed(intact)))
    if damaged == intact:
        pytest.skip("this CPU's instructions do not hold the factor in one piece")
    for path, content in zip(files, damaged, strict=True):
        path.write_bytes(content)
    assert warm_script.run() == COMPILED


def test_a_cached_caller_finds_a_callee_that_another_process_compiled_again(warm_script):
    for path in warm_script.cached_files():
        if ".product-" in path.name:
            path.unlink()
    assert warm_script.run() == COMPILED
    assert warm_script.run() == CACHED


def test_processes_can_rebuild_the_cache_together(warm_script):
    for path in warm_script.cached_files():
        path.write_bytes(b"")
    processes = [warm_script.start() for _ in range(3)]
    outputs = {process.communicate()[0] for process in processes}
    assert outputs - {CACHED} == {COMPILED}
    assert warm_script.run() == CACHED
    assert len(warm_script.cached_files()) == 6


def test_only_kmbenchs_own_files_are_removed_from_long_unused_folders(tmp_path):
    script = Script(tmp_path)
    assert script.run() == COMPILED
    (current,) = script.cache.iterdir()
    own = f"module.kernel-{'0' * 24}.nbc"
    folders = {  # the days since its last use, its files, and the files that must remain
        "a" * 16: (31, [own, f"{'0' * 32}.tmp"], None),
        "b" * 16: (29, [own], [own]),
        "c" * 16: (31, [own, "module.f-3.py312.1.nbc"], ["module.f-3.py312.1.nbc"]),
        "another-program": (31, [own], [own]),
    }
    for name, (days, files, _) in folders.items():
        (script.cache / name).mkdir()
        for file in files:
            (script.cache / name / file).touch()
        os.utime(script.cache / name, (time.time() - days * 86400,) * 2)
    os.utime(current, (0, 0))
    assert script.run() == CACHED
    assert time.time() - current.stat().st_mtime < 86400
    remaining = {
        each.name: [path.name for path in each.iterdir()] for each in script.cache.iterdir()
    }
    del remaining[current.name]
    assert remaining == {name: kept for name, (_, _, kept) in folders.items() if kept}


def test_an_edited_kernel_is_compiled_again(tmp_path):
    script = Script(tmp_path)
    assert script.run() == COMPILED
    script.path.write_text(SCRIPT.replace(str(FACTOR), "2"))
    assert script.run() == "compiled\n6 1.0\n"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    script = Script(tmp_path)
    script.cache.write_text("a file, where the folder should be")
    assert script.run() == COMPILED
