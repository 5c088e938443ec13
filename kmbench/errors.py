"""The error for bad input, and helpers for writing its messages."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from typing import Any, Literal

Interface = Literal["config", "command", "python"]
_interface: ContextVar[Interface] = ContextVar("interface", default="config")


class InputError(ValueError):
    """Bad data, config or option. The command prints the message and exits with status 2.

    `key` names the config key or parameter at fault, so that its line can be found."""

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


@contextmanager
def advice_for(interface: Interface) -> Iterator[None]:
    """Make `option` use the syntax of this interface, within a block or a decorated function.

    The outermost interface applies, so a command that calls the Python API names its options."""
    outer = _interface.get()
    token = _interface.set(interface if outer == "config" else outer)
    try:
        yield
    finally:
        _interface.reset(token)


def option(key: str, value: Any = None) -> str:
    """Return an option as the user would type it: `id_column: 1`, `--id-column 1`, `id_column=1`.

    Without a value, return its name alone."""
    interface = _interface.get()
    name = "--" + key.replace("_", "-") if interface == "command" else key
    if value is None:
        return f"`{name}`"
    if interface == "config":
        return f"`{name}: {_as_yaml(value)}`"
    if interface == "python":
        literal = value if isinstance(value, bool) else json.dumps(value, ensure_ascii=False)
        return f"`{name}={literal}`"
    if isinstance(value, bool):
        return f"`{name}`" if value else f"`--no-{name[2:]}`"
    if key == "preprocess":  # one list in YAML, where other options are repeated
        value = _as_yaml(value)
    values = value if isinstance(value, list) else [value]
    return "`" + " ".join(f"{name} {shlex.quote(str(each))}" for each in values) + "`"


def _as_yaml(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_yaml, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_as_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|null)$)[A-Za-z][\w.-]*", value):
        return value
    return json.dumps(value, ensure_ascii=False)


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Return a message for a name that is not among `known`, with the closest known name."""
    return f"unknown {kind} {name!r}; {suggestion(name, known)}"


def suggestion(name: object, known: Iterable[str]) -> str:
    """Suggest the known name that is closest to `name`, or else list the known names."""
    by_lower = {valid.lower(): valid for valid in known}
    if nearest := get_close_matches(str(name).lower(), by_lower, n=1):
        return f"did you mean {by_lower[nearest[0]]!r}?"
    return f"choose from {listing(by_lower.values(), 30)}" if by_lower else "there are none"


def counted(count: int, noun: str, plural: str = "") -> str:
    """Return a count with its noun, as in "1 sample" or "2,000 samples"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], limit: int = 6) -> str:
    """Return the first few names, and how many more there are. A name with a comma is quoted."""
    names = list(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    shown = (repr(n) if ", " in n and n[0] not in "'\"" else n for n in map(str, names[:limit]))
    return ", ".join(shown) + more
