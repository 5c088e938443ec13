"""From a file to a Dataset: the user's word first, then the format's, then the rules of `roles`."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset, encode, numbered
from kmbench.errors import InputError, listing, option, unknown
from kmbench.io import roles, sanity_checks
from kmbench.io.cells import TextCells
from kmbench.io.file_options import NONE, FileOptions, as_list
from kmbench.io.formats import read_table
from kmbench.io.sample_sheet import Sheet
from kmbench.io.table import ALL, Facts, Lookup, Table, choose, find_name
from kmbench.numerics.matrices import Matrix, check_cells, to_dense

MOST_FACTS = 200  # of the columns left out, so many are held as text; `columns` may leave thousands


def load_file(name: str, path: Path, options: FileOptions) -> Dataset:
    """Return the data set in a file. Its matrix is sparse if the file's is."""
    try:
        if options.labels and path.samefile(options.labels):
            raise InputError(
                f"{option('labels')} must be another file; "
                f"for a column, use {option('label_column')}"
            )
        table = read_table(path, options)
        if 0 in table.shape:
            raise InputError("there is a header, but no data" if table.header else "no data")
        sheet = _read_sheet(Path(options.labels)) if options.labels else None
        return _Loader(table, sheet, options).dataset(name)
    except InputError as error:
        raise InputError(f"{path.name}: {error}", error.key) from error.__cause__


def _read_sheet(path: Path) -> Sheet:
    options = FileOptions(header=True, table=1)
    try:
        table = read_table(path, options, blanks_separate=False)
        # Lines that repeat are classes, such as "liver tumour", whose blanks separate nothing.
        lines = [*(table.header or []), *table.column(0)]
        if len(table.columns) == 1 and len(set(lines)) == len(lines):
            table = read_table(path, options)
    except InputError as error:
        raise InputError(f"its labels, {path.name}: {error}") from error
    return Sheet.of(path.name, table)


@dataclass
class _Loader:
    """Takes ids, labels and annotations out of `table`, until measurements alone are left.

    The table keeps the file's orientation; `turned` says that its columns are the samples."""

    table: Table
    sheet: Sheet | None
    options: FileOptions
    turned: bool = False

    @property
    def ids(self) -> list[str] | None:
        return self.table.header if self.turned else self.table.row_ids

    @property
    def facts(self) -> Facts:
        """What is known of the samples."""
        return self.table.column_facts if self.turned else self.table.row_facts

    def dataset(self, name: str) -> Dataset:
        self.table = self.table.with_fixed_types()
        whole = self.table = replace(self.table, kept=self._kept_columns())
        self._name_by_id_column()
        self._drop()
        self.turned = roles.orientation(self.table, self.sheet, self.options) == "columns"
        self._take_row_ids()
        if self.turned:
            self._leave_samples()
        if fact := roles.id_fact(self.facts, self.ids, self.sheet):
            self._name_samples(fact, self.turned)
        if self.sheet:
            self._join(self.sheet, whole)
        label = self._take_label()
        kept_genes = self._kept_genes(whole)
        if self.turned:
            aside = roles.not_genes(self.table)
            aside[kept_genes] = False
            self._set_aside(aside, rows=True)
        elif self.options.columns:
            self._set_aside(~self.table.is_kept)
        else:
            self._set_aside(roles.not_features(self.table, self.options))

        table = self.table
        samples = self.ids or numbered(table.shape[self.turned])
        y = None
        if label is not None:
            is_typed = not self.sheet and not isinstance(table.cells, TextCells)
            names = table.names if self.turned else table.row_names
            y = sanity_checks.class_names(self.facts[label], names, is_typed)
        if not self.turned:
            sanity_checks.refuse_false_features(table, y, self.options)
        X, levels = self._matrix()
        features = table.row_names if self.turned else table.names
        about_features = table.row_facts if self.turned else table.column_facts
        table = table.noting("repeated ids", [id for id, n in Counter(samples).items() if n > 1])
        return Dataset(
            name,
            X,
            y,
            samples,
            features,
            annotations=_frame(self.facts, samples),
            feature_annotations=_frame(about_features, features),
            categories=levels,
            notes=(f"samples in {'columns' if self.turned else 'rows'}", *table.notes),
        )

    def _kept_columns(self) -> frozenset[int]:
        """Return what `keep` and `columns` name. A pattern in `columns` takes numbers alone."""
        table = self.table
        kept = [j for entry in as_list(self.options.keep) for j in table.find_all(entry)]
        for entry in as_list(self.options.columns):
            if not (found := table.find_all(entry)):
                raise InputError(unknown("column", entry, table.names), "columns")
            is_pattern = table.find(entry) is None
            kept += [j for j in found if not (is_pattern and table.is_text[j])]
        return frozenset(table.columns[kept].tolist())

    def _kept_genes(self, whole: Table) -> list[int]:
        """Return the rows that `keep` names. Refuse an entry that names no column either."""
        genes = Lookup((self.table.row_ids or []) if self.turned else [])
        for entry in as_list(self.options.keep):
            if not (whole.find_all(entry) or genes.find(entry)):
                raise InputError(unknown("column to keep", entry, [*whole.names, *genes]), "keep")
        return [i for entry in as_list(self.options.keep) for i in genes.find(entry)]

    def _name_by_id_column(self) -> None:
        """Obey an `id_column` that names a fact. Refuse one that names nothing."""
        table, wanted = self.table, self.options.id_column
        if wanted in (None, NONE) or table.find(wanted) is not None:
            return
        for turned, facts in ((False, table.row_facts), (True, table.column_facts)):
            if (found := find_name(wanted, list(facts))) is not None:
                self._name_samples(list(facts)[found], turned)
        elsewhere = [*table.row_facts, *table.column_facts]
        elsewhere += self.sheet.first_row if self.sheet else []
        if str(wanted).isdecimal() or find_name(wanted, elsewhere) is None:
            raise InputError(unknown("id_column", wanted, table.names + elsewhere), "id_column")

    def _name_samples(self, fact: str, turned: bool) -> None:
        table = self.table.noting("ids", [fact])
        if turned:
            self.table = replace(table, header=table.column_facts[fact])
        else:
            self.table = replace(table, row_ids=table.row_facts[fact])

    def _drop(self) -> None:
        """Leave out what `drop` names. A name goes before a number, unless it is given as one."""
        table = self.table
        if not (entries := as_list(self.options.drop)):
            return
        row_names = Lookup(table.row_ids or [], [f"row {i + 1}" for i in table.rows])
        for turned in (False, True):  # which is not known yet
            if (j := roles.id_column(table, self.sheet, self.options, turned)) is not None:
                row_names.add(table.column(j))
        rows, columns = np.zeros(len(table.rows), bool), np.zeros(len(table.columns), bool)
        dropped = []
        for entry in entries:
            is_row = isinstance(entry, str) and entry in row_names and entry not in table.lookup
            if not is_row and (found := table.find_all(entry)):
                columns[found] = True
                dropped += [table.names[j] for j in found]
            elif found := row_names.find(entry):
                rows[found] = True
                dropped.append(str(entry))
            else:
                known = [*table.names, *row_names]
                raise InputError(unknown("column to drop", entry, known), "drop")
        if rows.all() or columns.all():
            raise InputError(f"{option('drop')} leaves nothing")
        self.table = table.take(~rows, ~columns).noting("dropped", dropped)

    def _take_row_ids(self) -> None:
        table = self.table
        if not self.turned and find_name(self.options.id_column, list(table.row_facts)) is not None:
            return
        if (j := roles.id_column(table, self.sheet, self.options, self.turned)) is not None:
            self.table = replace(table, row_ids=table.column(j))
            self._remove(np.arange(len(table.columns)) == j)
            self.table = self.table.noting("ids", [] if self.turned else [table.names[j]])

    def _leave_samples(self) -> None:
        """Set aside the columns that are no samples."""
        whole = self.table
        aside = ~whole.is_kept if self.options.columns else roles.not_samples(whole, self.sheet)
        self._set_aside(aside)
        sanity_checks.refuse_false_samples(self.table, whole, self.sheet, self.options)
        # A sheet may know the sample of "LFQ intensity A" as "A".
        patterns = [str(entry) for entry in as_list(self.options.columns)]
        if len(patterns) == 1 and patterns[0].count("*") == 1 and self.sheet:
            before, after = patterns[0].split("*")
            stems = [name.removeprefix(before).removesuffix(after) for name in self.table.names]
            self._add_facts({patterns[0]: [stem.strip(" _.:-") for stem in stems]})

    def _join(self, sheet: Sheet, whole: Table) -> None:
        """Add the sheet's columns to the facts, and make one of them the table's label."""
        if self.ids and len(sheet.columns) > 1:
            columns, key, unused = sheet.by_id(self.ids, self.options.id_column)
        else:
            kept = np.isin(whole.rows, self.table.rows)
            if self.turned:
                samples = whole.columns[~roles.not_samples(whole, sheet)]
                kept = np.isin(np.union1d(samples, self.table.columns), self.table.columns)
            columns, key, unused = sheet.by_position(kept.tolist()), None, []
        wanted = self.options.label_column
        others = {name: cells for name, cells in columns.items() if name != key}
        joined = f"{sheet.name} joined by {'position' if key is None else 'id'}"
        if wanted is None:
            label = roles.label_of_sheet(others)
            joined += "" if label else f" ({option('label_column')} may name {listing(others)})"
        elif find_name(wanted, list(columns)) is not None or str(wanted).isdecimal():
            label = choose(f"label_column of {sheet.name}", wanted, list(columns), [])
        else:
            label = None
        self._add_facts(others | ({label: columns[label]} if label else {}))
        table = replace(self.table, label=label, notes=(*self.table.notes, joined))
        self.table = table.noting("ids in the sheet alone", unused)

    def _take_label(self) -> str | None:
        """Return the fact that holds the classes, moving it out of the cells if it is there."""
        table, wanted = self.table, self.options.label_column
        if wanted == NONE:
            return None
        if wanted is None or (self.sheet and table.label):
            wanted = table.label
        if wanted is None and not self.sheet:
            wanted = roles.label_of_table(table, self.facts, self.turned)
        if wanted is None:
            return None
        facts = list(self.facts)
        lines = (table.row_ids if self.turned else table.header) or []  # the names of the cells
        fact = find_name(wanted, facts)
        line = find_name(wanted, lines) if self.turned else table.find(wanted)
        if fact is None and line is None:
            if wanted == table.label:
                raise InputError(f"{wanted} does not have one label for each sample")
            raise InputError(unknown("label_column", wanted, facts + lines), "label_column")
        # A column that the sheet repeats would give the classes away as a feature.
        is_repeated = self.sheet and wanted in lines and not table.is_matrix
        if line is not None and (fact is None or is_repeated):
            wanted = (lines if self.turned else table.names)[line]
            count = len(table.rows if self.turned else table.columns)
            self._set_aside(np.arange(count) == line, rows=self.turned, note=False)
        label = str(wanted) if fact is None else facts[fact]
        self.table = self.table.noting("labels", [label])
        return label

    def _set_aside(self, aside: np.ndarray, rows: bool = False, note: bool = True) -> None:
        """Move these columns, or rows, from the cells to the facts."""
        table, places = self.table, np.flatnonzero(aside).tolist()
        names = (table.row_ids or []) if rows else table.names
        if rows:
            facts = {names[i]: table.row(i) for i in places}
            self.table = replace(table, column_facts={**facts, **table.column_facts})
        else:
            facts = {names[j]: table.column(j) for j in places[:MOST_FACTS]}
            self.table = replace(table, row_facts={**facts, **table.row_facts})
        self._remove(aside, rows)
        self.table = self.table.noting("left out", [names[i] for i in places if note])

    def _remove(self, mask: np.ndarray, rows: bool = False) -> None:
        """Take these columns, or rows, out of the table. Refuse to take them all."""
        if mask.all():
            names = listing(self.table.row_names if rows else self.table.names)
            raise InputError(
                f"no measurements are left beside the ids, labels and annotations ({names}); "
                f"name any with {option('keep')}"
            )
        self.table = self.table.take(~mask) if rows else self.table.take(ALL, ~mask)

    def _add_facts(self, facts: Facts) -> None:
        if self.turned:
            self.table = replace(self.table, column_facts={**self.facts, **facts})
        else:
            self.table = replace(self.table, row_facts={**self.facts, **facts})

    def _matrix(self) -> tuple[Matrix, dict[int, list[str]]]:
        """Return samples x features, and the names behind the codes in categorical features."""
        table = self.table
        if self.turned or not table.is_text.any():
            return table.cells.measurements(table, self.turned), {}
        check_cells(table.shape[0] * table.shape[1])
        X, levels = np.empty(table.shape), {}
        if (numeric := table.take(ALL, ~table.is_text)).columns.size:
            X[:, ~table.is_text] = to_dense(table.cells.measurements(numeric, False))
        gaps = ("", "?", "NA") if isinstance(table.cells, TextCells) else ("",)
        for j in np.flatnonzero(table.is_text).tolist():
            cells = [None if cell in gaps else cell for cell in table.column(j)]
            if table.is_kept[j] and table.columns[j] not in table.roles:
                with suppress(ValueError):  # numbers that were saved as text
                    X[:, j] = np.array(cells, float)
                    continue
            X[:, j], levels[j] = encode(cells)
        return X, levels


def _frame(facts: Facts, index: list[str]) -> pd.DataFrame | None:
    return pd.DataFrame(facts, pd.Index(index, object), dtype=object) if facts else None
