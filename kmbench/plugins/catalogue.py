"""Every method, seeding and measure that a config may name, whether built-in or a plug-in."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from kmbench.core.method import Method
from kmbench.core.seeding import Seeding
from kmbench.errors import InputError, unknown
from kmbench.methods import registry
from kmbench.plugins import declare, discovery
from kmbench.plugins.adapters import UserMeasure
from kmbench.plugins.declare import PluginKind
from kmbench.stats.measures import MEASURES, find_measure

PluginFiles = str | Path | Iterable[str | Path]

_PLUGIN_HINT = "(to use a plug-in, add --plugin FILE)"


class Catalogue:
    """The built-in names, and the plug-ins of given files, the running script and packages."""

    def __init__(self, files: PluginFiles = ()) -> None:
        in_files: discovery.Plugins = {}
        file_of: dict[tuple[PluginKind, str], Path] = {}
        for path in map(Path, [files] if isinstance(files, str | Path) else files):
            for key, plugin in discovery.from_file(path).items():
                if not file_of.setdefault(key, path).samefile(path):
                    raise InputError(
                        f"both {file_of[key]} and {path} declare {key[1]!r}; rename one of the two"
                    )
                in_files[key] = plugin
        self.seedings: Mapping[str, Seeding] = _Lookup("seeding", registry.seedings(), in_files)
        self._methods: Mapping[str, Method] = _Lookup("algorithm", registry.methods(), in_files)
        self._measures: Mapping[str, UserMeasure] = _Lookup("measure", {}, in_files)
        self._measures_in_files = [name for kind, name in in_files if kind == "measure"]

    def find(self, name: str) -> Method:
        """Return a method with default parameters. Its `init` may name any seeding here."""
        if name not in self._methods:
            raise InputError(f"{unknown('algorithm', name, sorted(self._methods))} {_PLUGIN_HINT}")
        return Method(self._methods[name].definition, self.seedings)

    def measure_name(self, name: object) -> str:
        """Return the name of a built-in or a user's measure. Raise InputError if it is unknown."""
        if str(name).lower() in MEASURES:
            return find_measure(name).name
        if str(name) not in self._measures:
            known = [*(key for key, each in MEASURES.items() if each.better), *self._measures]
            raise InputError(f"{unknown('measure', name, known)} {_PLUGIN_HINT}", key="measure")
        return str(name)

    def user_measures(self, named: Iterable[str]) -> list[UserMeasure]:
        """Return the user's measures that a run computes: those named, and all in the files.

        The script's other measures are left out, since a notebook keeps every declaration."""
        names = dict.fromkeys([*named, *self._measures_in_files])
        return [self._measures[name] for name in names if name not in MEASURES]

    def all_methods(self) -> dict[str, Method]:
        """Return every method by name, with default parameters."""
        return {name: self.find(name) for name in self._methods}


class _Lookup(Mapping[str, Any]):
    """The methods, the seedings or the measures, by name.

    Installed plug-ins are imported only if a name is found nowhere else, or all are listed, so
    that a broken package affects no other method."""

    def __init__(
        self, kind: PluginKind, built_in: Mapping[str, Any], in_files: discovery.Plugins
    ) -> None:
        self._kind = kind
        self._built_in = built_in
        self._in_files = in_files

    def __getitem__(self, name: str) -> Any:
        if name in self._built_in:
            return self._built_in[name]
        key = self._kind, name
        return self._in_files.get(key) or discovery.from_script(key) or discovery.installed()[key]

    def __iter__(self) -> Iterator[str]:
        plugins = discovery.installed() | self._in_files | declare.in_script
        yield from self._built_in
        yield from (name for kind, name in plugins if kind == self._kind)

    def __len__(self) -> int:
        return sum(1 for _ in self)
