"""A second file of classes, or a sample sheet, and how its rows meet the samples."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from kmbench.core.dataset import numbered
from kmbench.errors import InputError, counted, listing, option
from kmbench.io import vocabulary
from kmbench.io.file_options import Column
from kmbench.io.table import Table, find_name

MOSTLY_DISTINCT = 0.8  # of the most varied column's count; with fewer, a column holds classes

_FILE_ENDING = re.compile(
    r"(([._]?aligned\.[\w.]+|[._]sort(ed)?)?\.([bs]am|cel(\.gz)?)|\.(raw|mzml|wiff))$"
)


@dataclass(frozen=True)
class Sheet:
    """Columns of text. Whether their first cells are a header shows only beside the samples."""

    name: str
    columns: list[list[str]]

    @classmethod
    def of(cls, name: str, table: Table) -> Self:
        columns = table.cells.text(table.rows, table.columns).T.tolist()
        if table.header:
            columns = [[top, *cells] for top, cells in zip(table.header, columns, strict=True)]
        if table.row_ids:
            columns.insert(0, ["id", *table.row_ids] if table.header else table.row_ids)
        if len(columns[0]) == 1:  # all on one line
            columns = [[cells[0] for cells in columns]]
        return cls(name, columns)

    @property
    def first_row(self) -> list[str]:
        return [cells[0] for cells in self.columns]

    @cached_property
    def _id_columns(self) -> dict[int, set[str]]:
        """The loose ids in each column that could hold ids."""
        distinct = [set(map(loose_id, cells)) - {""} for cells in self.columns]
        least = MOSTLY_DISTINCT * max(map(len, distinct))
        return {j: ids for j, ids in enumerate(distinct) if len(ids) > least and len(distinct) > 1}

    def matches(self, ids: list[str] | None) -> int:
        """Return how many of these ids the sheet names."""
        columns = self._id_columns.values()
        return max(
            (sum(key in known for key in _keys(ids or [], known)) for known in columns), default=0
        )

    def lists(self, ids: list[str]) -> bool:
        """Return whether each of these ids has a row of its own."""
        return any(known.issuperset(map(loose_id, ids)) for known in self._id_columns.values())

    def fits(self, count: int) -> bool:
        """Return whether the sheet has `count` rows, with or without a header."""
        if len(self.columns[0]) == count:
            return not any(map(vocabulary.label, self.first_row))
        is_header = all(cells[0] not in cells[1:] for cells in self.columns)
        return len(self.columns[0]) == count + 1 and is_header and not is_gap(self.first_row[-1])

    def by_position(self, kept: list[bool]) -> dict[str, list[str]]:
        """Return the columns by name. They may list the dropped samples, or only those `kept`."""
        counts = [count for count in {len(kept), sum(kept)} if self.fits(count)]
        if len(counts) != 1:
            size = counted(len(self.columns[0]), "row")
            doubt = "; if it has a header, call that `class`, and if not, add one" * bool(counts)
            raise InputError(
                f"{self.name} has {size}, any header included, for {sum(kept)} samples{doubt}"
            )
        header = len(self.columns[0]) - counts[0]
        if len(self.columns) > 1 and any(_is_shuffled(cells[header:]) for cells in self.columns):
            raise InputError(
                f"{self.name} numbers the samples out of order, and the table has no ids to "
                "match; add ids to the table, or take the numbers out of the sheet"
            )
        rows = [header + i for i in range(counts[0]) if counts[0] < len(kept) or kept[i]]
        return self._named(rows, bool(header))

    def by_id(
        self, ids: list[str], id_column: Column | None
    ) -> tuple[dict[str, list[str]], str, list[str]]:
        """Return the columns by name in the order of `ids`, the ids' column, and the unused ids."""
        key = find_name(id_column, self.first_row) if isinstance(id_column, str) else None
        if key is None:
            key = max(range(len(self.columns)), key=lambda j: self._merit(j, ids))
        rows = self._rows(ids, self.columns[key])
        named = self._named(rows, header=0 not in rows)
        used = {0, *rows}
        unused = [name for row, name in enumerate(self.columns[key]) if name and row not in used]
        return named, list(named)[key], unused

    def _merit(self, j: int, ids: list[str]) -> tuple[int, int, bool, bool]:
        """Rank a column as the ids. A nameless one of row numbers may match by chance."""
        known, name = set(map(loose_id, self.columns[j])), self.first_row[j]
        found = known.intersection(_keys(ids, known))
        return len(found), sum(map(len, found)), bool(vocabulary.sample_id(name)), bool(name)

    def _rows(self, ids: list[str], sheet_ids: list[str]) -> list[int]:
        keys = own = ids
        if not set(ids) <= set(sheet_ids):
            own, sheet_ids = list(map(loose_id, ids)), list(map(loose_id, sheet_ids))
            keys = _keys(ids, set(sheet_ids))
        here, there = Counter(own), Counter(sheet_ids)
        for fault, faulty, remedy in (
            ("have no row in", [not there[key] for key in keys], "add them"),
            ("repeat in", [there[key] > 1 for key in keys], "keep one row for each"),
            ("repeat, so cannot be joined to", [here[key] > 1 for key in own], "make them unique"),
        ):
            if names := list(dict.fromkeys(id for id, bad in zip(ids, faulty, strict=True) if bad)):
                raise InputError(
                    f"these sample ids {fault} {self.name}: {listing(map(repr, names))}; {remedy}"
                    + (f", or {how_to_drop(names)}" if len(names) < len(set(ids)) else "")
                )
        row_of = {key: row for row, key in enumerate(sheet_ids)}
        return [row_of[key] for key in keys]

    def _named(self, rows: list[int], header: bool) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for number, cells in enumerate(self.columns, 1):
            usable = header and cells[0] and cells[0] not in named
            named[cells[0] if usable else f"column {number}"] = [cells[row] for row in rows]
        return named


def how_to_drop(names: list[str]) -> str:
    """Return advice to leave these out, spelt in full unless they are many."""
    return f"leave them out with {option('drop', names if len(names) <= 20 else None)}"


def is_gap(label: str) -> bool:
    """Return whether a label is a mark for none. NA, which may be a class, is judged apart."""
    return label.lower() in ("", "?", "n/a", "#n/a", "<na>", "nan")


def loose_id(name: str) -> str:
    """Return an id less what R, aligners and spreadsheets do to it: X39, a.1 for a-1, out/a.bam."""
    name, is_file = _FILE_ENDING.subn("", name.casefold())
    name = re.split(r"[/\\]", name)[-1] if is_file else name.removesuffix(".0")
    name = re.sub(r"^\[\d+\] ", "", name)  # Spectronaut numbers its runs
    return re.sub(r"\W", ".", re.sub(r"^x?0*(?=\d)", "", name))


def _keys(ids: list[str], known: set[str]) -> list[str]:
    """Return the loose ids. If none is known, return the one known id that each starts with, as
    a TCGA barcode starts with its patient's. Bare numbers would match by chance, and do not."""
    keys = list(map(loose_id, ids))
    if not known.isdisjoint(keys):
        return keys

    def start(key: str) -> str:
        starts = [key[: mark.start()] for mark in re.finditer(r"[._]", key)]
        found = [each for each in starts if each in known and not each.isdecimal()]
        return found[0] if len(found) == 1 else key

    starts = list(map(start, keys))
    return starts if len(set(starts)) > 1 else keys  # or sample_1 would match a header "sample"


def _is_shuffled(cells: list[str]) -> bool:
    """Return whether the cells are row numbers, from 0 or 1, in another order."""
    orders = numbered(len(cells)), ["0", *numbered(len(cells) - 1)]
    return any(cells != order and set(cells) == set(order) for order in orders)
