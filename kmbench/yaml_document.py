"""A config's YAML as plain values, each with its line. Scalars follow YAML 1.2: `no` is text,
`010` is ten and `1e-4` is a number."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from kmbench.errors import InputError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 100_000  # once aliases are expanded

KeyPath = tuple[str | int, ...]

_TOO_DEEP = f"the config is nested more than {MAX_DEPTH} levels deep"
_TEXT_KEYS = {"name", "label", "baseline", "path", "labels"}  # `label: 1.10` keeps its zero
_PLAIN_TAGS = {f"tag:yaml.org,2002:{kind}" for kind in ("str", "seq", "map")}
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
# Text pasted from a web page has no-break spaces where YAML needs plain ones.
_BLANKS = re.compile(rb"(?:^|(?<=[:,-]))(?: |\xc2\xa0)+", re.MULTILINE)
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{3}){0,9}")
_DECIMAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


@dataclass
class YamlDocument:
    """A config's content, and the line of each value in it."""

    name: str
    content: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "YamlDocument":
        try:
            with path.open("rb") as file:
                return cls.parse(str(path), file.read(MAX_BYTES + 1))
        except OSError as error:
            raise cls(str(path)).error(str(error.strerror)) from None

    @classmethod
    def parse(cls, name: str, text: bytes) -> "YamlDocument":
        document = cls(name)
        try:
            if len(text) > MAX_BYTES:
                raise document.error(f"a config may be at most {MAX_BYTES // 1024} KB")
            text = _BLANKS.sub(lambda run: run[0].replace(b"\xc2\xa0", b" "), text)
            root = yaml.compose(text, yaml.BaseLoader)
        except RecursionError:
            raise document.error(_TOO_DEEP) from None
        except yaml.reader.ReaderError as error:
            raise document.error(
                f"the file is not UTF-8 text ({error.reason}); save it as UTF-8"
            ) from None
        except yaml.MarkedYAMLError as error:
            document.lines[()] = error.problem_mark.line + 1
            problem = ", ".join(filter(None, [error.context, error.problem]))
            hint = "; use spaces, not tabs" if "'\\t'" in problem else ""
            raise document.error(f"invalid YAML: {problem}{hint}") from None
        if root is not None:
            document.content = document._convert(root, ())
        return document

    def error(self, message: str, *key_path: str | int) -> InputError:
        """Return an error that names the file and the line of a value, or its key in a dict."""
        while self.lines and key_path and key_path not in self.lines:
            key_path = key_path[:-1]
        if key_path in self.lines:
            return InputError(f"{self.name}, line {self.lines[key_path]}: {message}")
        return InputError(": ".join([self.name, *map(str, key_path[:1]), message]))

    @contextmanager
    def at(self, *key_path: str | int) -> Iterator[None]:
        """Add the location of this value, or of its key at fault, to the errors raised inside."""
        try:
            yield
        except InputError as error:
            inner = (*key_path, error.key or "")
            raise self.error(str(error), *(inner if inner in self.lines else key_path)) from None

    def _convert(self, node: yaml.Node, key_path: KeyPath) -> Any:
        if key_path:
            self.lines.setdefault(key_path, node.start_mark.line + 1)
        if len(key_path) > MAX_DEPTH:
            raise self.error(_TOO_DEEP, *key_path)
        if len(self.lines) > MAX_VALUES:
            raise self.error(
                f"the config has over {MAX_VALUES:,} values once its aliases are expanded"
            )
        if node.tag not in _PLAIN_TAGS:
            raise self.error(f"YAML tags such as {node.tag} are not allowed in a config", *key_path)
        if isinstance(node, yaml.SequenceNode):
            return [
                self._convert(item, (*key_path, index)) for index, item in enumerate(node.value)
            ]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, key_path)
        if isinstance(node, yaml.ScalarNode) and node.style:
            return node.value
        value = _scalar(node.value)
        return (
            node.value if value is not None and key_path and key_path[-1] in _TEXT_KEYS else value
        )

    def _mapping(self, node: yaml.MappingNode, key_path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self.error("a key must be a single name", *key_path)
            inner = (*key_path, key.value)
            first = self.lines.get(inner)
            self.lines[inner] = key.start_mark.line + 1
            if key.value in mapping:
                raise self.error(f"{key.value!r} is given twice, first on line {first}", *inner)
            mapping[key.value] = self._convert(value, inner)
        inherited = mapping.pop("<<", {})
        if not isinstance(inherited, dict):
            raise self.error("the value of '<<' must be a single mapping", *key_path, "<<")
        return inherited | mapping


def _scalar(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text.lower(), text)
