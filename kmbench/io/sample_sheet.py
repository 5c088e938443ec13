"""Sample sheets and label files, and how their rows are joined to the samples."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Self

from kmbench.core.dataset import numbered
from kmbench.errors import InputError, counted, listing, option
from kmbench.io.file_options import Column
from kmbench.io.infer import vocabulary
from kmbench.io.lookup import find_name
from kmbench.io.table import RawTable

# An id column has over this fraction of the distinct values of the most varied column.
MIN_DISTINCT_FRACTION = 0.8

_FILE_EXTENSION = re.compile(
    r"(([._]?aligned\.[\w.]+|[._]sort(ed)?)?\.([bs]am|cel(\.gz)?)|\.(raw|mzml|wiff))$"
)


@dataclass(frozen=True)
class SampleSheet:
    """The columns of a sample sheet, as strings.

    Each column includes its first cell, because only the join shows whether that is a header.
    """

    name: str
    columns: list[list[str]]

    @classmethod
    def from_table(cls, name: str, table: RawTable) -> Self:
        columns = table.cells.text(table.rows, table.columns).T.tolist()
        if table.header:
            columns = [
                [heading, *cells] for heading, cells in zip(table.header, columns, strict=True)
            ]
        if table.row_ids:
            columns.insert(0, ["id", *table.row_ids] if table.header else table.row_ids)
        if len(columns[0]) == 1:  # all the labels are on one line
            columns = [[cells[0] for cells in columns]]
        return cls(name, columns)

    @property
    def first_row(self) -> list[str]:
        return [cells[0] for cells in self.columns]

    @cached_property
    def _id_columns(self) -> dict[int, set[str]]:
        """The normalised ids in each column that is varied enough to hold ids."""
        distinct = [set(map(normalise_id, cells)) - {""} for cells in self.columns]
        threshold = MIN_DISTINCT_FRACTION * max(map(len, distinct))
        return {
            j: ids for j, ids in enumerate(distinct) if len(ids) > threshold and len(distinct) > 1
        }

    def count_matches(self, ids: list[str] | None) -> int:
        """Return how many of these ids the best-matching column contains."""
        columns = self._id_columns.values()
        return max(
            (sum(key in known for key in _join_keys(ids or [], known)) for known in columns),
            default=0,
        )

    def lists_all(self, ids: list[str]) -> bool:
        """Return whether one column contains all of these ids."""
        return any(known.issuperset(map(normalise_id, ids)) for known in self._id_columns.values())

    def has_row_count(self, count: int) -> bool:
        """Return whether the sheet has `count` rows, with or without a header."""
        if len(self.columns[0]) == count:
            return not any(map(vocabulary.label, self.first_row))
        is_header = all(cells[0] not in cells[1:] for cells in self.columns)
        return (
            len(self.columns[0]) == count + 1
            and is_header
            and not is_missing_label(self.first_row[-1])
        )

    def join_by_position(self, retained: list[bool]) -> dict[str, list[str]]:
        """Return the columns by name, with one cell for each retained sample.

        `retained` marks the samples that were not dropped. The sheet may list all the samples or
        only the retained ones.
        """
        counts = [count for count in {len(retained), sum(retained)} if self.has_row_count(count)]
        if len(counts) != 1:
            size = counted(len(self.columns[0]), "row")
            advice = "; the first row is ambiguous, so use the header `class`" if counts else ""
            raise InputError(
                f"{self.name} has {size}, including any header, for {sum(retained)} samples{advice}"
            )
        header = len(self.columns[0]) - counts[0]
        if len(self.columns) > 1 and any(_is_shuffled(cells[header:]) for cells in self.columns):
            raise InputError(
                f"{self.name} numbers the samples out of order, and the table has no ids to "
                "match; add ids to the table, or take the numbers out of the sheet"
            )
        rows = [header + i for i in range(counts[0]) if counts[0] < len(retained) or retained[i]]
        return self._select_rows(rows, bool(header))

    def join_by_id(
        self, ids: list[str], id_column: Column | None
    ) -> tuple[dict[str, list[str]], str, list[str]]:
        """Return the columns by name in the order of `ids`, the key column, and the unused ids."""
        key = find_name(id_column, self.first_row) if isinstance(id_column, str) else None
        if key is None:
            key = max(range(len(self.columns)), key=lambda j: self._id_score(j, ids))
        rows = self._match_rows(ids, self.columns[key])
        named = self._select_rows(rows, header=0 not in rows)
        used = {0, *rows}
        unused = [name for row, name in enumerate(self.columns[key]) if name and row not in used]
        return named, list(named)[key], unused

    def _id_score(self, j: int, ids: list[str]) -> tuple[int, int, bool, bool]:
        """Score column j as the join key.

        Ties favour longer ids and named columns, because row numbers may match by chance.
        """
        known, name = set(map(normalise_id, self.columns[j])), self.first_row[j]
        found = known.intersection(_join_keys(ids, known))
        return len(found), sum(map(len, found)), bool(vocabulary.sample_id(name)), bool(name)

    def _match_rows(self, ids: list[str], sheet_ids: list[str]) -> list[int]:
        """Return the sheet's row for each id. Raise InputError unless each id has one match."""
        keys = sample_ids = ids
        if not set(ids) <= set(sheet_ids):
            sample_ids, sheet_ids = list(map(normalise_id, ids)), list(map(normalise_id, sheet_ids))
            keys = _join_keys(ids, set(sheet_ids))
        in_table, in_sheet = Counter(sample_ids), Counter(sheet_ids)
        repeated = [in_table[key] > 1 for key in sample_ids]
        for problem, invalid, remedy in (
            ("have no row in", [not in_sheet[key] for key in keys], "add them"),
            ("repeat in", [in_sheet[key] > 1 for key in keys], "keep one row for each"),
            ("repeat, so cannot be joined to", repeated, "make them unique"),
        ):
            if names := list(dict.fromkeys(compress(ids, invalid))):
                raise InputError(
                    f"these sample ids {problem} {self.name}: {listing(map(repr, names))}; {remedy}"
                    + (f", or {drop_advice(names)}" if len(names) < len(set(ids)) else "")
                )
        row_of = {key: row for row, key in enumerate(sheet_ids)}
        return [row_of[key] for key in keys]

    def _select_rows(self, rows: list[int], header: bool) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for number, cells in enumerate(self.columns, 1):
            usable = header and cells[0] and cells[0] not in named
            named[cells[0] if usable else f"column {number}"] = [cells[row] for row in rows]
        return named


def drop_advice(names: list[str]) -> str:
    """Return advice on dropping these samples, which lists them unless they are many."""
    return f"leave them out with {option('drop', names if len(names) <= 20 else None)}"


def is_missing_label(label: str) -> bool:
    """Return whether a label marks a missing value. `validate_labels` decides on "NA"."""
    return label.lower() in ("", "?", "n/a", "#n/a", "<na>", "nan")


def normalise_id(name: str) -> str:
    """Undo the changes that R, aligners and spreadsheets make to an id.

    For example, X39 matches 39, a.1 matches a-1, and out/a.bam matches a.
    """
    name, is_file = _FILE_EXTENSION.subn("", name.casefold())
    name = re.split(r"[/\\]", name)[-1] if is_file else name.removesuffix(".0")
    name = re.sub(r"^\[\d+\] ", "", name)  # Spectronaut numbers its runs
    return re.sub(r"\W", ".", re.sub(r"^x?0*(?=\d)", "", name))


def _join_keys(ids: list[str], known: set[str]) -> list[str]:
    """Return the normalised ids, or their prefixes if none of the ids is in `known`.

    An id is replaced by its only known prefix, as a TCGA barcode starts with the patient's id.
    Numeric prefixes are ignored, because they would match by chance.
    """
    keys = list(map(normalise_id, ids))
    if not known.isdisjoint(keys):
        return keys

    def known_prefix(key: str) -> str:
        prefixes = [key[: mark.start()] for mark in re.finditer(r"[._]", key)]
        found = [each for each in prefixes if each in known and not each.isdecimal()]
        return found[0] if len(found) == 1 else key

    prefixes = list(map(known_prefix, keys))
    # The prefixes must differ, or every id such as sample_1 would match the header "sample".
    return prefixes if len(set(prefixes)) > 1 else keys


def _is_shuffled(cells: list[str]) -> bool:
    """Return whether the cells are a permutation of the row numbers, starting from 0 or 1."""
    orders = numbered(len(cells)), ["0", *numbered(len(cells) - 1)]
    return any(cells != order and set(cells) == set(order) for order in orders)
