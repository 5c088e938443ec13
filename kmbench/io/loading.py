"""Load a file as a Dataset.

The user's options take precedence over what the format declares, and both take precedence over
the rules in `infer`. Each step takes a RawTable and returns a new one. The steps remove ids,
labels and annotations from the table until only measurements remain.
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from kmbench.core.dataset import Dataset, RowNumbers, encode_categories
from kmbench.errors import InputError, counted, listing, option
from kmbench.io.file_options import NONE, FileOptions, as_list
from kmbench.io.formats.readers import read_table, worksheet_names
from kmbench.io.formats.tenx import select_feature_type
from kmbench.io.infer import roles, sanity_checks, vocabulary
from kmbench.io.lookup import NameIndex, choose, find_name, unknown_name_error
from kmbench.io.sample_sheet import Join, SampleSheet
from kmbench.io.table import ALL, Metadata, RawTable
from kmbench.io.text_cells import TextCells
from kmbench.numerics.matrices import Matrix, check_cells, to_dense

# The `columns` option may exclude thousands of columns, which are too many to store as strings.
MAX_METADATA_COLUMNS = 200


def load_file(name: str, path: Path, options: FileOptions) -> Dataset:
    """Return the data set in a file. Its matrix is sparse if the file's matrix is sparse."""
    try:
        if options.labels and path.samefile(options.labels) and len(worksheet_names(path)) < 2:
            raise InputError(
                f"{option('labels')} names the data file itself; to take the class labels from one "
                f"of its columns, use {option('label_column')} instead"
            )
        table = read_table(path, options)
        if 0 in table.shape:
            raise InputError("the file has no data" + (" below its header" if table.header else ""))
        sheet = read_sheet(Path(options.labels), table, options) if options.labels else None
        return to_dataset(name, table, sheet, options)
    except InputError as error:
        raise InputError(f"{path.name}: {error}", error.key) from error.__cause__


def read_sheet(path: Path, data: RawTable, options: FileOptions) -> SampleSheet:
    """Return the sample sheet or the list of labels in a file.

    In a workbook with several worksheets, this is the only one that lists the samples of `data`.
    """
    if len(names := worksheet_names(path)) < 2:
        return _read_sheet(path, path.name, names[0] if names else 1)
    matching = {}
    for name in names:
        with suppress(InputError):  # a worksheet of notes need not be a table
            sheet = _read_sheet(path, f"worksheet {name!r} of {path.name}", name)
            if roles.lists_samples(sheet, data, options):
                matching[name] = sheet
    if len(matching) == 1:
        return matching.popitem()[1]
    raise InputError(
        f"{'several' if matching else 'none'} of the worksheets of {path.name} "
        f"({listing(map(repr, matching or names), 20)}) match the ids in the data; save the "
        f"worksheet that describes the samples as a separate file, and give that file as "
        f"{option('labels')}"
    )


def _read_sheet(path: Path, name: str, part: str | int) -> SampleSheet:
    options = FileOptions(header=True, table=part)
    try:
        table = read_table(path, options, split_on_spaces=False)
        # Repeated lines are class labels such as "liver tumour", whose spaces are not separators.
        lines = [*(table.header or []), *table.column(0)]
        if len(table.columns) == 1 and len(set(lines)) == len(lines):
            table = read_table(path, options)
    except InputError as error:
        raise InputError(f"in the labels file {path.name}: {error}") from error
    if len(table.columns) == 1 and isinstance(table.cells, TextCells) and table.rows.size:
        # In a plain list, an empty row below the first label may be a missing label.
        is_empty = table.cells.n_filled == 0
        start = np.flatnonzero(~is_empty[: table.rows[0]]).max(initial=0)
        is_empty[: start + 1] = False
        table = replace(table, rows=np.union1d(table.rows, np.flatnonzero(is_empty)))
    return SampleSheet.from_table(name, table)


def to_dataset(
    name: str, table: RawTable, sheet: SampleSheet | None, options: FileOptions
) -> Dataset:
    """Return the data set in a table, joined to its sample sheet."""
    original = _mark_kept_columns(table.with_fixed_types(), options)
    table = _apply_id_option(original, sheet, options)
    table = _apply_drop_option(table, sheet, options)
    orientation = roles.orientation(table, sheet, options)
    table = _extract_row_ids(replace(table, samples_in=orientation), sheet, options)
    if orientation == "columns":
        table = _select_sample_columns(table, sheet, options)
        table = (table if table.is_matrix else select_feature_type(table)).transpose()

    # From here on, rows are samples and columns are features.
    if id_field := roles.id_field(table, sheet):
        table = _with_row_ids(table, id_field)
    is_listed = np.zeros(len(table.rows), bool)  # whether the sheet names the sample
    if sheet:
        join = _join(table, original, sheet, options)
        table = _add_sheet(table, join, sheet, options)
        is_listed |= np.array(join.columns[join.key]) != "" if join.key else False
    table = _extract_labels(table, sheet, options)
    table = _select_features(table, original, options)
    table, y = _clean_labels(table, sheet, options)

    is_retained = np.ones(len(table.rows), bool)
    if options.unlabelled == "drop":
        is_retained = is_listed if y is None else y != ""
        if not is_retained.any():
            raise InputError(
                f"no sample has a class label, so {option('unlabelled', 'drop')} would remove them "
                "all; leave that option out"
            )
    if orientation == "rows":
        sanity_checks.check_features(table, y, options)
    X, categories = _matrix(table)
    if orientation == "columns" and not (table.is_matrix or options.columns):
        is_kept = np.isin(table.rows, list(original.kept))
        sanity_checks.check_sample_values(X, table, exempt=is_listed | is_kept | ~is_retained)
    if not table.is_matrix and (table.header or not table.cells.is_typed):  # not a bare array
        sanity_checks.check_feature_values(X, table)
    samples, features = table.row_ids or RowNumbers(len(table.rows)), table.column_names
    repeated = [id for id, count in Counter(table.row_ids).items() if count > 1]
    table = table.with_note("repeated sample ids", repeated)
    data = Dataset(
        name,
        X,
        y,
        samples,
        features,
        annotations=_metadata_frame(table.row_metadata, samples),
        feature_annotations=_metadata_frame(table.column_metadata, features),
        categories=categories,
        notes=(f"samples in {orientation}", *table.notes),
    )
    if is_retained.all():
        return data
    note = f"dropped {counted(int((~is_retained).sum()), 'unlabelled sample')}"
    return replace(data.take(np.flatnonzero(is_retained)), notes=(*data.notes, note))


# Steps in the file's orientation


def _mark_kept_columns(table: RawTable, options: FileOptions) -> RawTable:
    """Mark the columns that `keep` and `columns` name.

    A pattern in `columns` matches only numeric columns.
    """
    kept = [j for entry in as_list(options.keep) for j in table.find_all(entry)]
    for entry in as_list(options.columns):
        if not (found := table.find_all(entry)):
            raise unknown_name_error("columns", entry, table.column_names)
        is_pattern = table.find(entry) is None
        kept += [j for j in found if not (is_pattern and table.is_text[j])]
    return replace(table, kept=frozenset(table.columns[kept].tolist()))


def _apply_id_option(table: RawTable, sheet: SampleSheet | None, options: FileOptions) -> RawTable:
    """Use the metadata field that `id_column` names as the ids. Reject an unknown name."""
    wanted = options.id_column
    if wanted in (None, NONE) or table.find(wanted) is not None:
        return table
    row_fields, column_fields = list(table.row_metadata), list(table.column_metadata)
    fields = row_fields + column_fields + (sheet.first_row if sheet else [])
    if str(wanted).isdecimal() or find_name(wanted, fields) is None:
        raise unknown_name_error("id_column", wanted, table.column_names + fields)
    if (found := find_name(wanted, row_fields)) is not None:
        table = _with_row_ids(table, row_fields[found])
    if (found := find_name(wanted, column_fields)) is not None:
        field = column_fields[found]
        table = replace(table, header=table.column_metadata[field]).with_note("id column", [field])
    return table


def _apply_drop_option(
    table: RawTable, sheet: SampleSheet | None, options: FileOptions
) -> RawTable:
    """Remove the rows and columns that `drop` names.

    A string of digits is a name if a row or column has that name, and otherwise a column number.
    """
    if not (entries := as_list(options.drop)):
        return table
    row_index = NameIndex(table.row_ids or [], [f"row {i + 1}" for i in table.rows])
    for orientation in ("rows", "columns"):  # the orientation is not known yet
        if (j := roles.id_column(table, sheet, options, orientation)) is not None:
            row_index.add(table.column(j))
    rows, columns = np.zeros(len(table.rows), bool), np.zeros(len(table.columns), bool)
    dropped = []
    for entry in entries:
        is_row = isinstance(entry, str) and entry in row_index and entry not in table.column_index
        if not is_row and (found := table.find_all(entry)):
            columns[found] = True
            dropped += [table.column_names[j] for j in found]
        elif found := row_index.find(entry):
            rows[found] = True
            dropped.append(str(entry))
        else:
            known = [*table.column_names, *row_index]
            raise unknown_name_error("drop", entry, known, "row or column")
    if rows.all() or columns.all():
        raise InputError(f"{option('drop')} removes every row or every column of the table")
    return table.take(~rows, ~columns).with_note("dropped as requested", dropped)


def _extract_row_ids(table: RawTable, sheet: SampleSheet | None, options: FileOptions) -> RawTable:
    """Move the column that identifies the rows, if there is one, to `row_ids`."""
    rows_are_samples = table.samples_in == "rows"
    if rows_are_samples and find_name(options.id_column, list(table.row_metadata)) is not None:
        return table
    if (j := roles.id_column(table, sheet, options, table.samples_in)) is None:
        return table
    if rows_are_samples:
        table = table.with_note("id column", [table.column_names[j]])
    table = replace(table, row_ids=table.column(j))
    return _remove_columns(table, np.arange(len(table.columns)) == j)


def _select_sample_columns(
    table: RawTable, sheet: SampleSheet | None, options: FileOptions
) -> RawTable:
    """Move the columns that are not samples to the metadata, in a table with samples in columns."""
    excluded = ~table.is_kept if options.columns else roles.non_sample_columns(table, sheet)
    samples = _exclude_columns(table, excluded, MAX_METADATA_COLUMNS)
    sanity_checks.check_column_names(samples, table, sheet, options)
    # The sample sheet may list the sample in the column "LFQ intensity A" as "A".
    patterns = [str(entry) for entry in as_list(options.columns)]
    if len(patterns) == 1 and patterns[0].count("*") == 1 and sheet:
        prefix, suffix = patterns[0].split("*")
        stems = [name.removeprefix(prefix).removesuffix(suffix) for name in samples.column_names]
        stems = [stem.strip(" _.:-") for stem in stems]
        if sheet.count_matches(stems) and not sheet.count_matches(samples.header):
            note = f"sample ids taken from the * in {patterns[0]!r}"
            samples = replace(samples, header=stems, notes=(*samples.notes, note))
    return samples


# Steps with samples in rows. `original` is the whole table, in the file's orientation.


def _join(table: RawTable, original: RawTable, sheet: SampleSheet, options: FileOptions) -> Join:
    if table.row_ids and len(sheet.columns) > 1 and options.join != "position":
        return sheet.join_by_id(table.row_ids, options)
    all_samples = original.rows
    if table.is_transposed:
        all_samples = original.columns[~roles.non_sample_columns(original, sheet)]
    retained = np.isin(np.union1d(all_samples, table.rows), table.rows)
    return sheet.join_by_position(retained.tolist(), options)


def _add_sheet(table: RawTable, join: Join, sheet: SampleSheet, options: FileOptions) -> RawTable:
    """Add the sample sheet's columns to the metadata, and choose one of them as the labels."""
    columns, key, unused_ids = join
    wanted = options.label_column
    fields = {name: cells for name, cells in columns.items() if name != key}
    note = f"{sheet.name} joined by {'row order' if key is None else 'sample id'}"
    if wanted is None:
        label = roles.label_of_sheet(fields)
        if label is None:
            choices = listing(fields)
            note += f" (to use class labels, set {option('label_column')} to one of: {choices})"
    elif find_name(wanted, list(columns)) is not None or str(wanted).isdecimal():
        label = choose("sample sheet column", wanted, list(columns), [])
    else:
        label = None
    metadata = {**table.row_metadata, **fields, **({label: columns[label]} if label else {})}
    table = replace(
        table, row_metadata=metadata, label=label, notes=(*table.notes, *sheet.notes, note)
    )
    if key is not None:
        pairs = zip(table.row_names, columns[key], strict=True)
        table = table.with_note(
            "samples missing from the sample sheet", [name for name, id in pairs if not id]
        )
    return table.with_note("ids found only in the sample sheet", unused_ids)


def _extract_labels(table: RawTable, sheet: SampleSheet | None, options: FileOptions) -> RawTable:
    """Set `label` to the metadata field that holds the class labels, or to None.

    If the labels are one of the columns, that column is moved to the metadata.
    """
    wanted = options.label_column
    if wanted == NONE:
        return replace(table, label=None)
    if wanted is None or (sheet and table.label):
        wanted = table.label
    if wanted is None and not sheet:
        wanted = roles.label_of_table(table)
    if wanted is None:
        return table
    fields, header = list(table.row_metadata), table.header or []
    field, j = find_name(wanted, fields), table.find(wanted)
    if field is None and j is None:
        if wanted == table.label:
            raise InputError(
                f"the class labels in {wanted!r} do not match the number of samples; correct them, "
                f"or set {option('label_column', NONE)}"
            )
        raise unknown_name_error("label_column", wanted, fields + header)
    # A copy of the sample sheet's label column would leak the classes into the features.
    is_copy = sheet and wanted in header and not table.is_matrix
    if j is not None and field is None:
        wanted = table.column_names[j]
        table = _move_to_metadata(table, np.arange(len(table.columns)) == j)
    elif j is not None and field is not None and is_copy:
        labels = table.row_metadata[fields[field]]
        if not roles.is_continuous(table, j) or roles.is_constant_in_classes(table, j, labels):
            table = _exclude_columns(table, np.arange(len(table.columns)) == j)
    label = str(wanted) if field is None else fields[field]
    return replace(table, label=label).with_note("label column", [label])


def _clean_labels(
    table: RawTable, sheet: SampleSheet | None, options: FileOptions
) -> tuple[RawTable, np.ndarray | None]:
    """Return the table and its class labels, in which an unlabelled sample has the label ""."""
    if table.label is None:
        return table, None
    cells = table.row_metadata[table.label]
    is_declared = (sheet or table).declares_classes
    is_typed = table.cells.is_typed and not sheet
    missing = {""} if is_declared else vocabulary.missing_labels(cells, is_typed)
    cleaned = {
        cell: unicodedata.normalize("NFC", cell)
        for cell in dict.fromkeys(cells)
        if cell not in missing
    }
    classes = list(dict.fromkeys(cleaned.values()))
    if len(classes) < 2 and options.label_column is None:
        note = "label column ignored, because it has fewer than two classes"
        return table.with_note(note, [table.label]), None
    if not classes:
        raise InputError(
            f"every value of the label column {table.label!r} is missing; choose another column, "
            f"or set {option('label_column', NONE)}"
        )
    if not is_declared:
        sanity_checks.check_spellings(classes)
    labels = [cleaned.get(cell, "") for cell in cells]
    table = replace(table, row_metadata={**table.row_metadata, table.label: labels})
    return table.with_note("read as a missing label", sorted(missing - {""})), np.array(labels)


def _select_features(table: RawTable, original: RawTable, options: FileOptions) -> RawTable:
    """Move the columns that are not features to the metadata. Reject an unknown name in `keep`."""
    genes = NameIndex(table.column_names if table.is_transposed else [])
    keep = as_list(options.keep)
    for entry in keep:
        if not (original.find_all(entry) or genes.find(entry)):
            known = [*original.column_names, *genes]
            raise unknown_name_error("keep", entry, known)
    if table.is_transposed:
        kept = table.columns[[j for entry in keep for j in genes.find(entry)]]
        table = replace(table, kept=frozenset(kept.tolist()))
        return _exclude_columns(table, roles.non_gene_columns(table) & ~table.is_kept)
    excluded = ~table.is_kept if options.columns else roles.non_feature_columns(table, options)
    return _exclude_columns(table, excluded, MAX_METADATA_COLUMNS)


def _matrix(table: RawTable) -> tuple[Matrix, dict[int, list[str]]]:
    """Return X, of shape (samples, features), and the categories of each categorical feature."""
    if not table.is_text.any():
        return table.cells.measurements(table), {}
    check_cells(table.shape[0] * table.shape[1])
    X, categories = np.empty(table.shape), {}
    if (numeric := table.take(ALL, ~table.is_text)).columns.size:
        X[:, ~table.is_text] = to_dense(table.cells.measurements(numeric))
    for j in np.flatnonzero(table.is_text).tolist():
        column = table.column(j)
        missing = {""} if table.cells.is_typed else vocabulary.missing_markers(column)
        cells = [None if cell in missing else cell for cell in column]
        if table.is_kept[j] and table.columns[j] not in table.roles:
            with suppress(ValueError):  # the column may hold numbers that were saved as text
                X[:, j] = np.array(cells, float)
                continue
        X[:, j], categories[j] = encode_categories(cells)
    return X, categories


# Operations that several steps share


def _with_row_ids(table: RawTable, field: str) -> RawTable:
    return replace(table, row_ids=table.row_metadata[field]).with_note("id column", [field])


def _exclude_columns(table: RawTable, mask: np.ndarray, limit: int | None = None) -> RawTable:
    """Move columns to the metadata, as `_move_to_metadata` does, and name them in a note."""
    names = [table.column_names[j] for j in np.flatnonzero(mask)]
    note = f"not used as {'features' if table.samples_in == 'rows' else 'samples'}"
    return _move_to_metadata(table, mask, limit).with_note(note, names)


def _move_to_metadata(table: RawTable, mask: np.ndarray, limit: int | None = None) -> RawTable:
    """Remove the masked columns, and store the first `limit` of them as row metadata."""
    moved = {table.column_names[j]: table.column(j) for j in np.flatnonzero(mask)[:limit].tolist()}
    return _remove_columns(replace(table, row_metadata={**moved, **table.row_metadata}), mask)


def _remove_columns(table: RawTable, mask: np.ndarray) -> RawTable:
    """Remove the masked columns. Raise InputError if no column would remain."""
    if mask.all():
        raise InputError(
            "the table has no measurements, because its remaining columns "
            f"({listing(table.column_names)}) were read as ids, labels or annotations; name any "
            f"that are measurements with {option('keep')}"
        )
    return table.take(ALL, ~mask)


def _metadata_frame(metadata: Metadata, index: Sequence[str]) -> pd.DataFrame | None:
    return pd.DataFrame(metadata, pd.Index(index, object), dtype=object) if metadata else None
