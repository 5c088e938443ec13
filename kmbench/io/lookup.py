"""Find the row, column or part of a file that an option names."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from kmbench.errors import InputError, listing, option, unknown
from kmbench.io.file_options import Column


class NameIndex(dict[str, list[int]]):
    """A mapping from each name to its positions in one or more parallel lists of names."""

    def __init__(self, *lists: list[str]) -> None:
        for names in lists:
            self.add(names)

    def add(self, names: list[str]) -> None:
        for position, name in enumerate(names):
            self.setdefault(name, []).append(position)

    def find(self, entry: Column) -> list[int]:
        """Return the positions of a name, or else of the names that match it as a glob pattern."""
        wanted = str(entry).strip()
        if wanted in self or not {"*", "?"} & set(wanted):
            return self.get(wanted, [])
        pattern = wanted.replace("[", "[[]")
        return [position for name in self if fnmatchcase(name, pattern) for position in self[name]]


def find_name(name: Column | None, names: Sequence[str]) -> int | None:
    """Return the position of a name. An exact match takes precedence over one that ignores case."""
    if name is None:
        return None
    wanted = str(name).strip()
    if wanted in names:
        return names.index(wanted)
    folded = [each.casefold() for each in names]
    return folded.index(wanted.casefold()) if wanted.casefold() in folded else None


def unknown_name_error(
    key: str, name: Column, known: list[str], kind: str = "column"
) -> InputError:
    """Return the error for an option `key` whose value is not among the `known` names."""
    return InputError(f"{option(key)}: {unknown(kind, name, known)}", key)


def choose(kind: str, wanted: Column | None, names: list[str], likely: list[str]) -> str:
    """Return the entry of `names` that `wanted` selects by name or by number.

    If `wanted` is None, return the only `likely` entry, or ask the user to set `table`.
    `kind` describes the entries in error messages, for example "worksheet".
    """
    if wanted is None:
        if len(likely := likely or names) == 1:
            return likely[0]
        choices = listing((option("table", name) for name in likely), 20)
        raise InputError(f"the file has more than one {kind}; choose one with {choices}")
    if (found := find_name(wanted, names)) is not None:
        return names[found]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(unknown(kind, wanted, names))
