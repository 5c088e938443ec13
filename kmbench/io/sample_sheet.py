"""Sample sheets and label files, and how their rows are joined to the samples."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

import numpy as np

from kmbench.core.dataset import default_names
from kmbench.errors import InputError, counted, listing, option
from kmbench.io.file_options import FileOptions
from kmbench.io.infer import vocabulary
from kmbench.io.lookup import NameIndex, find_name
from kmbench.io.table import RawTable
from kmbench.io.text_cells import TextCells

# An id column has over this fraction of the distinct values of the most varied column.
MIN_DISTINCT_FRACTION = 0.8

_FILE_EXTENSION = re.compile(
    r"(([._]?aligned\.[\w.]+|[._]sort(ed)?)?\.([bs]am|cel(\.gz)?)|\.(raw|mzml|wiff))$"
)


class Join(NamedTuple):
    """A sample sheet's columns by name, with one cell for each sample of the table."""

    columns: dict[str, list[str]]  # the cells are empty for a sample that the sheet lacks
    key: str | None = None  # the column of ids, or None in a join by position
    unused_ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class SampleSheet:
    """The columns of a sample sheet, as strings.

    Each column includes its first cell, because only the join shows whether that is a header.
    """

    name: str
    columns: list[list[str]]
    declares_classes: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def from_table(cls, name: str, table: RawTable) -> Self:
        text = table.cells.text(table.rows, table.columns)
        if isinstance(table.cells, TextCells) and len(table.columns) > 1 and table.rows.size:
            # An id such as 1.001 must keep its spelling, or it would no longer match the data.
            is_id = [not each or vocabulary.sample_id(each) for each in table.header or [""]]
            numeric = np.flatnonzero(~table.is_text & ~np.array(is_id))
            plain = table.cells.plain_text(table.rows, table.columns[numeric])
            changed = [
                table.column_names[j] for j in numeric[(plain != text[:, numeric]).any(axis=0)]
            ]
            table = table.with_note("decimal commas or thousands separators in", changed)
            text[:, numeric] = plain
        columns = text.T.tolist()
        if table.header:
            columns = [
                [heading, *cells] for heading, cells in zip(table.header, columns, strict=True)
            ]
        if table.row_ids:
            columns.insert(0, ["id", *table.row_ids] if table.header else table.row_ids)
        if len(columns[0]) == 1:  # all the labels are on one line
            columns = [[cells[0] for cells in columns]]
        notes = tuple(f"{name}: {note}" for note in table.notes)
        return cls(name, columns, table.declares_classes, notes)

    @property
    def first_row(self) -> list[str]:
        return [cells[0] for cells in self.columns]

    @cached_property
    def _id_columns(self) -> list[set[str]]:
        """The normalised ids in each column that is varied enough to hold ids."""
        distinct = [set(map(normalise_id, set(cells))) - {""} for cells in self.columns]
        threshold = MIN_DISTINCT_FRACTION * max(map(len, distinct))
        return [ids for ids in distinct if len(ids) > threshold and len(distinct) > 1]

    def count_matches(self, ids: list[str] | None) -> int:
        """Return how many of these ids the best-matching column contains."""
        counts = (
            sum(key in known for key in _join_keys(ids or [], known)) for known in self._id_columns
        )
        return max(counts, default=0)

    @property
    def _is_first_row_unique(self) -> bool:
        return all(cells[0] not in cells[1:] for cells in self.columns)

    @property
    def _has_named_header(self) -> bool:
        """Whether the first row is certainly a header, because it has a name such as "class"."""
        names = self.first_row
        is_grouping = self._is_first_row_unique and any(map(vocabulary.grouping, names))
        return is_grouping or any(map(vocabulary.label, names))

    def rows_by_position(self, count: int) -> list[int] | None:
        """Return the rows that hold `count` samples, or None if the sheet has another length.

        An empty row is a missing label if the count requires it, and is otherwise skipped.
        """
        every_row = list(range(len(self.columns[0])))
        filled = [row for row in every_row if any(cells[row] for cells in self.columns)]
        may_have_header = self._is_first_row_unique and not vocabulary.missing(self.first_row[-1])
        for rows in (every_row, every_row[: max(filled, default=0) + 1], filled):
            if len(rows) == count and not self._has_named_header:
                return rows
            if len(rows) == count + 1 and may_have_header:
                return rows[1:]
        return None

    def join_by_position(self, retained: list[bool], options: FileOptions) -> Join:
        """Join the rows to the samples in order.

        `retained` marks the samples that were not dropped. The sheet may list all the samples or
        only the retained ones.
        """
        fits = list(filter(None, map(self.rows_by_position, {len(retained), sum(retained)})))
        if len(fits) != 1:
            n_rows = sum(map(any, zip(*self.columns, strict=True)))
            size = f"{counted(n_rows, 'row')}, including any header,"
            if self._has_named_header:
                size = f"labels for {counted(n_rows - 1, 'sample')},"
            advice = "list one row for each sample"
            if fits:
                advice = "its first row could be a header or a label, so add the header `class`"
            raise InputError(
                f"{self.name} has {size} but the data has {counted(sum(retained), 'sample')}; "
                f"{advice}"
            )
        rows = fits[0]
        for cells in self.columns if len(self.columns) > 1 and options.join != "position" else []:
            if _are_ids([cells[row] for row in rows], cells[0]):
                raise InputError(
                    f"{self.name} has sample ids such as {cells[rows[0]]!r}, but no ids were found "
                    f"in the data; name the data's id column with {option('id_column')}, or set "
                    f"{option('join', 'position')} if both list the samples in the same order"
                )
        has_header = rows[0] > 0
        if len(rows) == len(retained):
            rows = [row for row, is_retained in zip(rows, retained, strict=True) if is_retained]
        return Join(self._select_rows([*rows], has_header))

    def join_by_id(self, ids: list[str], options: FileOptions) -> Join:
        """Join each sample to the row with its id. Raise InputError if no sample has a row."""
        wanted = options.id_column
        key = find_name(wanted, self.first_row) if isinstance(wanted, str) else None
        if key is None:
            key = max(range(len(self.columns)), key=lambda j: self._id_score(j, ids))
        sheet_ids = self.columns[key]
        rows = self._match_rows(ids, sheet_ids, options)
        has_header = 0 not in rows and not self._starts_with_sample(key)
        used = {*rows, 0 if has_header else None}
        unused = tuple(name for row, name in enumerate(sheet_ids) if name and row not in used)
        if set(rows) == {None}:
            raise unmatched_error(ids[0], self.name, next(iter(unused), ""))
        named = self._select_rows(rows, has_header)
        return Join(named, list(named)[key], unused)

    def _id_score(self, j: int, ids: list[str]) -> tuple[int, int, bool, bool, int]:
        """Score column j as the join key.

        Ties favour longer ids and named columns, because row numbers may match by chance.
        """
        known, name = set(map(normalise_id, self.columns[j])) - {""}, self.first_row[j]
        found = known.intersection(_join_keys(ids, known))
        is_named = bool(found and name)
        return len(found), sum(map(len, found)), vocabulary.sample_id(name), is_named, len(known)

    def _starts_with_sample(self, key: int) -> bool:
        """Return whether the first row, whose id matches no sample, resembles the rows below."""
        first, *others = (
            re.sub(r"\d+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", name)))
            for name in self.columns[key][:200]
        )
        has_values = "0" in first or any(cells[0] in cells[1:] for cells in self.columns)
        return first in others and has_values and not vocabulary.any_id(self.first_row[key])

    def _match_rows(
        self, ids: list[str], sheet_ids: list[str], options: FileOptions
    ) -> list[int | None]:
        """Return each id's row, or None if it has none. Raise InputError for an ambiguous match."""
        exact, normalised = NameIndex(sheet_ids), NameIndex(list(map(normalise_id, sheet_ids)))
        keys = _join_keys(ids, set(normalised) - {""}, options.join == "prefix")
        matches = [
            exact.get(name) or normalised.get(key, []) if name else []
            for name, key in zip(ids, keys, strict=True)
        ]
        if repeated := [name for name, rows in zip(ids, matches, strict=True) if len(rows) > 1]:
            if len(set(repeated)) < len(repeated):
                raise InputError(
                    f"the sample ids in the data repeat ({listing(map(repr, repeated))}), and each "
                    f"matches several rows of {self.name}; give each sample a unique id"
                )
            raise InputError(
                f"these sample ids match more than one row of {self.name}: "
                f"{listing(map(repr, repeated))}; keep one row for each sample"
            )
        uses = Counter(chain.from_iterable(matches))
        shared = next((row for row, count in uses.items() if count > 1), None)
        if shared is not None and options.join != "prefix":
            names = [name for name, rows in zip(ids, matches, strict=True) if rows == [shared]]
            raise InputError(
                f"the samples {listing(map(repr, names))} all match the row {sheet_ids[shared]!r} "
                f"of {self.name}; give each sample its own id and row, or set "
                f"{option('join', 'prefix')} if samples that share a row have the same class"
            )
        return [rows[0] if rows else None for rows in matches]

    def _select_rows(self, rows: list[int | None], header: bool) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for number, cells in enumerate(self.columns, 1):
            usable = header and cells[0] and cells[0] not in named
            selected = ["" if row is None else cells[row] for row in rows]
            named[cells[0] if usable else f"column {number}"] = selected
        return named


def unmatched_error(sample: str, source: str, source_id: str) -> InputError:
    """Return the error for a join in which no id matches, with one id from each side."""
    return InputError(
        f"none of the sample ids was found in {source}: the data has ids such as {sample!r}, and "
        f"{source} has ids such as {source_id!r}; make the ids agree, or set "
        f"{option('join', 'position')} if both list the same samples in the same order"
    )


def normalise_id(name: str) -> str:
    """Undo the changes that R, aligners and spreadsheets make to an id.

    For example, X39 matches 39, a.1 matches a-1, and out/a.bam matches a.
    """
    name, is_file = _FILE_EXTENSION.subn("", name.casefold())
    name = re.split(r"[/\\]", name)[-1] if is_file else name.removesuffix(".0")
    name = re.sub(r"^\[\d+\] ", "", name)  # Spectronaut numbers its runs
    return re.sub(r"\W", ".", re.sub(r"^x?0*(?=\d)", "", name))


def _join_keys(ids: list[str], known: set[str], always_by_prefix: bool = False) -> list[str]:
    """Return the normalised ids, or their prefixes if none of the ids is in `known`.

    An id is replaced by its only known prefix, as a TCGA barcode starts with the patient's id.
    Numeric prefixes are ignored, because they would match by chance.
    """
    keys = list(map(normalise_id, ids))
    if not (always_by_prefix or known.isdisjoint(keys)):
        return keys

    def known_prefix(key: str) -> str:
        prefixes = [key[: mark.start()] for mark in re.finditer(r"[._]", key)]
        found = [each for each in prefixes if each in known and not each.isdecimal()]
        # An id such as sample_1 must not match the header "sample".
        is_usable = len(found) == 1 and key not in known and not vocabulary.any_id(found[0])
        return found[0] if is_usable else key

    return list(map(known_prefix, keys))


def _are_ids(cells: list[str], heading: str) -> bool:
    """Return whether a column identifies the samples by something other than their order."""
    orders = default_names(len(cells)), ["0", *default_names(len(cells) - 1)]
    if cells in orders or len(set(cells)) < len(cells):
        return False
    is_text = all(re.search(r"[^\d.,eE+-]", cell) for cell in cells)
    return is_text or not heading or vocabulary.sample_id(heading) or set(cells) in map(set, orders)
