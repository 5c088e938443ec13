"""Finding plug-ins in a file, in installed packages and in the running script."""

import ast
import hashlib
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from kmbench.errors import InputError
from kmbench.plugins import declare
from kmbench.plugins.adapters import adapt
from kmbench.plugins.declare import Declaration, Declarations, PluginKind

ENTRY_POINTS = "kmbench.algorithms"

Plugins = dict[tuple[PluginKind, str], Any]  # a Method, a Seeding or a UserMeasure


def from_file(path: Path) -> Plugins:
    """Return what a file declares."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    return _execute(str(path.resolve()), source)


def from_script(key: tuple[PluginKind, str]) -> Any:
    """Return what the running script has declared under this kind and name, or None."""
    plugin = declare.in_script.get(key)
    return _ByValue(plugin, plugin.id)() if plugin else None


@cache
def installed() -> Plugins:
    """Return what installed packages offer through their entry points."""
    from importlib.metadata import entry_points

    seen: Declarations = {}
    plugins: Plugins = {}
    for entry in entry_points(group=ENTRY_POINTS):
        with _loading(f"the installed plug-in {entry.value}") as declared:
            target = entry.load()
            known = (seen | declared | declare.in_script).values()
            if entry.attr and all(plugin.function is not target for plugin in known):
                declare.algorithm(entry.name)(target)
        seen |= declared
        code = _package_hash(entry.module.partition(".")[0])
        plugins |= {key: _ByValue(plugin, code)() for key, plugin in declared.items()}
    return plugins


def _package_hash(name: str) -> str:
    package = sys.modules[name]
    files = [
        file for folder in getattr(package, "__path__", []) for file in Path(folder).rglob("*.py")
    ]
    sources = sorted(file.read_bytes() for file in files or [Path(str(package.__file__))])
    return hashlib.sha256(b"\0".join(sources)).hexdigest()


@dataclass(frozen=True)
class _ByValue:
    """The `load` of a plug-in with no file of its own. It is pickled with its function."""

    plugin: Declaration
    code: str

    def __call__(self) -> Any:
        return adapt(self.plugin, self.code, self)

    def __reduce__(self) -> tuple[Any, ...]:
        from joblib import wrap_non_picklable_objects

        # `adapt` has already evaluated the annotations, whose names a worker could not resolve.
        try:
            pickled = pickle.dumps(wrap_non_picklable_objects(self.plugin, keep_wrapper=False))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(
                f"the {self.plugin.kind} {self.plugin.name} uses an object that cannot be sent to "
                f"a worker process ({error}); create that object inside the function"
            ) from None
        return _received, (pickled, self.code)


@cache  # so that a function keeps whatever it has compiled or loaded
def _received(pickled: bytes, code: str) -> _ByValue:
    return _ByValue(pickle.loads(pickled), code)


@contextmanager
def _loading(origin: str) -> Iterator[Declarations]:
    """Collect the declarations of a user's code as it loads. Raise InputError if it fails."""
    try:
        with declare.collecting() as declared:
            yield declared
        for plugin in declared.values():
            _ = plugin.declared  # a wrong annotation should fail here, with the file's name
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", line {frame.lineno}" for frame in frames if frame.filename == origin]
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        raise InputError(f"{origin}{''.join(lines[-1:])}: {kind}{error}") from error


@cache
def _execute(path: str, source: bytes) -> Plugins:
    """Run a file's source as a module. The file itself need not exist on this machine."""
    code = hashlib.sha256(source).hexdigest()
    module = ModuleType(f"kmbench_plugin_{code[:12]}")
    module.__file__ = path
    sys.modules[module.__name__] = module
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)  # like a script, it may import the modules in its folder
    with _loading(path) as declared:
        tree = ast.parse(source, path)
        _refuse_shadowed_imports(Path(path), tree)
        exec(compile(tree, path, "exec"), vars(module))
        if not declared:
            raise InputError(
                "the file declares no plug-in; decorate a function with "
                '@kmbench.algorithm("NAME"), @kmbench.seeding("NAME") or @kmbench.measure("NAME")'
            )
    return {
        key: adapt(plugin, code, partial(_from_source, path, source, key))
        for key, plugin in declared.items()
    }


def _from_source(path: str, source: bytes, key: tuple[PluginKind, str]) -> Any:
    return _execute(path, source)[key]


def _refuse_shadowed_imports(path: Path, tree: ast.Module) -> None:
    """Raise InputError if the file imports a module in its folder that another module shadows."""
    imported = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imported.append(node.module)
    for name in {each.partition(".")[0] for each in imported} - sys.stdlib_module_names:
        for sibling in path.with_name(f"{name}.py"), path.parent / name / "__init__.py":
            if sibling != path and sibling.is_file():
                spec = find_spec(name)
                if spec and spec.origin and not sibling.samefile(spec.origin):
                    raise InputError(
                        f"another module called {name!r} hides {sibling}; rename that file"
                    )
