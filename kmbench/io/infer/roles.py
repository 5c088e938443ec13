"""Infer a table's orientation and the roles of its rows and columns.

These rules decide only what neither the user nor the format specifies; see docs/data.md.
"""

import re
from collections import Counter

import numpy as np

from kmbench.errors import InputError, counted, listing, option
from kmbench.io.file_options import NONE, FileOptions, Orientation
from kmbench.io.infer import vocabulary
from kmbench.io.infer.sanity_checks import (
    MAX_CLASSES,
    count_class_codes,
    is_single_sample,
    quantity_patterns,
    row_number_columns,
)
from kmbench.io.lookup import find_name, unknown_name_error
from kmbench.io.sample_sheet import SampleSheet
from kmbench.io.table import ALL, Metadata, RawTable, Role

MIN_ROWS_FOR_REPEATS = 5  # in a shorter table, class labels need not repeat
INSPECTED_ROWS = slice(20_000)  # the rows from which a column's role is inferred
SUMMED_VALUES = slice(50)  # the part of a row or column that is tested for being a total
SUMMED_COLUMNS = 8  # a sum that holds in this many columns is not a coincidence

_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?")


def orientation(table: RawTable, sheet: SampleSheet | None, options: FileOptions) -> Orientation:
    """Return whether the samples are in rows or in columns. Raise InputError if that is unclear.

    The evidence is the format, the options, the ids in the sample sheet and the labels. The table's
    shape is never evidence.
    """
    if table.samples_in and options.samples_in not in (None, table.samples_in):
        raise InputError(
            f"this file declares that its samples are in {table.samples_in}; remove the option "
            f"{option('samples_in')}"
        )
    if known := table.samples_in or options.samples_in:
        return known
    if _is_tool_output(table):
        return "columns"
    j = id_column(table, sheet, options, samples_in="rows")
    row_ids = table.row_ids if j is None else table.column(j)
    if sheet:
        in_rows, in_columns = _evidence_from_sheet(table, row_ids, sheet)
        rows_are_samples = bool(sheet.count_matches(row_ids))
    else:
        in_rows, in_columns = _evidence_from_labels(table, row_ids, options)
        rows_are_samples = in_rows or bool(_label_columns(table))
    rows_are_genes = _columns_named(table, vocabulary.gene_id) and not rows_are_samples
    if rows_are_genes and (options.columns or quantity_patterns(table)):
        return "columns"
    if in_rows != in_columns:
        return "rows" if in_rows else "columns"
    annotations = _columns_named(table, vocabulary.gene_annotation)
    if annotations and is_single_sample(_candidate_samples(table)):
        return "columns"  # check_column_names then rejects the file with a more useful message
    raise _orientation_error(table, row_ids, sheet)


def _orientation_error(
    table: RawTable, row_ids: list[str] | None, sheet: SampleSheet | None
) -> InputError:
    rows = counted(len(table.rows), "row") + (f" ({listing(row_ids, 3)})" if row_ids else "")
    columns = counted(len(table.columns), "column")
    columns += f" ({listing(table.column_names, 3)})" if table.header else ""
    set_option = f"set {option('samples_in', 'rows')} or {option('samples_in', 'columns')}"
    if sheet:
        size = counted(len(sheet.columns[0]), "row")
        example = listing(cells[-1] for cells in sheet.columns[:3])
        advice = (
            f"{sheet.name} ({size}, such as {example}) matches either both or neither of them, so "
            f"check that file, or {set_option}"
        )
    else:
        advice = f"{set_option}, or name the class labels with {option('label_column')}"
    return InputError(f"cannot tell whether the samples are the {rows} or the {columns}; {advice}")


def _is_tool_output(table: RawTable) -> bool:
    """Return whether the table was written by featureCounts, HTSeq, STAR or Affymetrix software."""
    if table.is_matrix:
        return False
    header = [name.lower() for name in table.header or []]
    ends = table.column(0, slice(4)) + table.column(0, slice(-5, None))
    calls = [j for j in _columns_named(table, vocabulary.detection_call) if table.is_text[j]]
    return (
        (header[:1] == ["geneid"] and "length" in header)
        or len(set(filter(vocabulary.alignment_summary, ends))) > 1
        or (len(calls) > 1 and set(table.column(calls[0])) <= set("APM"))
    )


def _evidence_from_sheet(
    table: RawTable, row_ids: list[str] | None, sheet: SampleSheet
) -> tuple[bool, bool]:
    """Return whether the sample sheet fits the rows, and whether it fits the columns."""
    header = table.take(ALL, ~table.is_text).header or []
    header = [name for name in header if name not in sheet.first_row]
    in_rows, in_columns = (sheet.count_matches(ids) / len(ids or [0]) for ids in (row_ids, header))
    if in_rows or in_columns:  # a few ids such as 1 and 2 may match by chance
        return in_rows > 2 * in_columns, in_columns > 2 * in_rows
    n_rows, n_columns = _candidate_samples(table).shape
    return bool(sheet.rows_by_position(n_rows)), bool(sheet.rows_by_position(n_columns))


def lists_samples(sheet: SampleSheet, table: RawTable, options: FileOptions) -> bool:
    """Return whether a sheet has ids of the table's samples, and is not a copy of the table."""
    header = table.take(ALL, ~table.is_text).header or []
    if 2 * len(set(header) & set(sheet.first_row)) > len(header) > 0:
        return False
    j = id_column(table, sheet, options, samples_in="rows")
    ids: dict[str, list[list[str] | None]] = {
        "rows": [table.row_ids if j is None else table.column(j), *table.row_metadata.values()],
        "columns": [
            [n for n in header if n not in sheet.first_row],
            *table.column_metadata.values(),
        ],
    }
    known = table.samples_in or options.samples_in
    return any(map(sheet.count_matches, ids[known] if known else ids["rows"] + ids["columns"]))


def _evidence_from_labels(
    table: RawTable, row_ids: list[str] | None, options: FileOptions
) -> tuple[bool, bool]:
    """Return whether there are labels for the rows, and whether there are any for the columns."""
    wanted = None if options.label_column == NONE else options.label_column
    in_rows, in_columns = (
        find_name(wanted or table.label, list(metadata)) is not None
        for metadata in (table.row_metadata, table.column_metadata)
    )
    if in_rows or in_columns:
        return in_rows, in_columns
    row_names = [] if table.is_matrix else (row_ids or []) + table.column(0)
    if wanted is None:
        # A column "class" beside gene names classifies the genes.
        in_rows = _describes_samples(table) and not _columns_named(table, vocabulary.gene_id)
        return in_rows, bool(vocabulary.label.mask(row_names).any())
    if table.find(wanted) is not None:
        return True, False
    if str(wanted).isdecimal() or find_name(wanted, row_names) is None:
        known = [*table.column_names, *table.row_metadata, *table.column_metadata]
        raise unknown_name_error("label_column", wanted, known)
    return False, True


def _describes_samples(table: RawTable) -> bool:
    """Return whether some columns show that the rows are samples.

    Such columns are class labels (even empty ones), a grouping variable that the user keeps, or x
    and y coordinates.
    """
    labels = _columns_named(table, vocabulary.label)
    return (
        bool(_label_columns(table))
        or any(not any(table.column(j, INSPECTED_ROWS)) for j in labels)
        or any(table.is_kept[labels + _columns_named(table, vocabulary.grouping)])
        or {"x", "y"} <= set(table.header or [])
    )


def id_column(
    table: RawTable, sheet: SampleSheet | None, options: FileOptions, samples_in: Orientation | None
) -> int | None:
    """Return the column that identifies the rows, or None if none is better than `row_ids`."""
    if options.id_column == NONE:
        return None
    if (chosen := table.find(options.id_column)) is not None:
        return chosen
    candidates = np.flatnonzero(table.has_role(Role.ID)).tolist()
    rows_are_samples = samples_in == "rows"
    sheet = sheet if rows_are_samples else None
    if not table.is_matrix:
        pattern = vocabulary.sample_id if rows_are_samples else vocabulary.gene_or_row_id
        named = _columns_named(table, pattern)
        if sheet and len(sheet.columns) > 1 and sheet.first_row[0] in (table.header or []):
            named.append((table.header or []).index(sheet.first_row[0]))
        # Continuous values are ids only where ids are needed: in a join, or to name features.
        fractions = {
            j: _distinct_fraction(table, j)
            for j in named
            if _may_hold_names(table, j)
            or (sheet and sheet.count_matches(table.column(j)))
            or (not rows_are_samples and table.column_names[j].lower().endswith("id"))
        }
        candidates += sorted(
            (j for j in fractions if fractions[j] > 0.5), key=lambda j: -fractions[j]
        )
        # A first column of gene symbols may have a few duplicates.
        text_columns = np.flatnonzero(table.is_text & ~table.has_role(Role.CATEGORY))[:5].tolist()
        candidates += [j for j in text_columns if _distinct_fraction(table, j) >= (1 if j else 0.8)]
        candidates += [0] if _starts_with_index(table) else []
        if not rows_are_samples:  # a gene's name repeats for each of its probes or transcripts
            repeating = [*fractions, *text_columns[:1]]
            candidates += [j for j in repeating if _distinct_fraction(table, j) > 0.1]
        labels = [*_label_columns(table), table.find(table.label)]
        labels += [] if sheet else [table.find(options.label_column)]
        candidates = [j for j in candidates if j not in labels and not table.is_kept[j]]
    if sheet:
        found = {j: sheet.count_matches(table.column(j)) for j in candidates}
        baseline = sheet.count_matches(table.row_ids) if table.row_ids else -1
        return max((j for j in found if found[j] > baseline), key=found.__getitem__, default=None)
    return None if table.row_ids and rows_are_samples else next(iter(candidates), None)


def id_field(table: RawTable, sheet: SampleSheet | None) -> str | None:
    """Return the row metadata field that should replace the sample ids, if there is one.

    A field is used if the samples have no ids, or if only that field matches the sample sheet.
    """
    metadata, ids = table.row_metadata, table.row_ids
    if ids is None and (name := next(filter(vocabulary.sample_id, metadata), None)):
        return name
    if sheet and not sheet.count_matches(ids):
        for name, values in metadata.items():
            # A field with repeated values, such as ages, may match a few numeric ids by chance.
            required = 1 if len(set(values)) == len(values) else len(values)
            if sheet.count_matches(values) >= required:
                return name
    return None


def label_of_table(table: RawTable) -> str | None:
    """Return the column or metadata field whose name marks it as the labels, if there is one."""
    columns = _named_as_labels(table) if table.is_transposed else _label_columns(table)
    fields = [(table.column_names[j], table.column(j)) for j in columns]
    fields += [field for field in table.row_metadata.items() if vocabulary.label(field[0])]
    is_typed = table.cells.is_typed
    candidates = [name for name, cells in fields if len(_class_sizes(cells, is_typed)) > 1]
    if len(candidates) > 1:
        choices = listing(option("label_column", name) for name in candidates)
        raise InputError(f"several columns could hold the class labels; choose one with {choices}")
    return next(iter(candidates), None)


def label_of_sheet(metadata: Metadata) -> str | None:
    """Return the only field that can hold class labels, or else the only one named like labels."""
    sizes = {name: _class_sizes(cells) for name, cells in metadata.items()}
    usable = [name for name in metadata if name.lower() != "batch" and len(sizes[name]) > 1]
    repeating = [name for name in usable if max(sizes[name]) > 1]
    if any(sum(sizes[name]) >= MIN_ROWS_FOR_REPEATS for name in usable):
        usable = repeating
    by_name = (list(filter(pattern, usable)) for pattern in (vocabulary.label, vocabulary.grouping))
    return next((names[0] for names in (usable, *by_name, repeating) if len(names) == 1), None)


def _class_sizes(labels: list[str], is_typed: bool = False) -> list[int]:
    missing = vocabulary.missing_labels(labels, is_typed)
    return [size for label, size in Counter(labels).items() if label not in missing]


def non_sample_columns(table: RawTable, sheet: SampleSheet | None) -> np.ndarray:
    """Return a mask of the gene annotations and totals, in a table with samples in columns."""
    # A column named "start" or "end" is a sample if the sample sheet lists it.
    listed = {cell for cells in sheet.columns for cell in cells[1:]} if sheet else set()
    is_listed = np.array([name in listed for name in table.column_names])
    excluded = table.is_text | (_gene_annotation_columns(table) & ~is_listed)
    if not table.is_matrix:
        if table.columns[0] == 0 and table.row_ids and _starts_with_index(table):
            excluded[0] = True  # R's row names, where another column was chosen as the ids
        measured = np.flatnonzero(~excluded)
        if _is_sum(table.numbers(SUMMED_VALUES, measured).T):
            excluded[measured[-1]] = True
    return excluded & ~table.is_kept


def non_gene_columns(table: RawTable) -> np.ndarray:
    """Return a mask of the text, alignment summaries and groupings in a transposed table."""
    names = table.header or [""] * len(table.columns)
    excluded = vocabulary.alignment_summary.mask(names)
    if not table.is_matrix:
        excluded[_named_as_labels(table)] = True
        for j in np.flatnonzero(vocabulary.grouping.mask(names)):
            values = table.numbers(ALL, [j])[:, 0]
            excluded[j] = np.isnan(values).all() or count_class_codes(values)
    if table.header:
        excluded |= table.cells.text_columns(table.rows, table.columns)
    return excluded


def non_feature_columns(table: RawTable, options: FileOptions) -> np.ndarray:
    """Return a mask of the columns that are neither numeric nor categorical features."""
    excluded = np.zeros(len(table.columns), bool)
    excluded[_named_as_labels(table)] = True
    has_coordinates = {"x", "X"} & set(table.column_names)
    for j in _columns_named(table, vocabulary.grouping):
        if not table.is_text[j] and not (has_coordinates and table.column_names[j].lower() == "y"):
            excluded[j] = count_class_codes(table.numbers(ALL, [j]))
    identifiers = _columns_named(table, vocabulary.date)
    if options.id_column != NONE:
        identifiers += _columns_named(table, vocabulary.sample_id)
        identifiers += [0] if _starts_with_index(table) else []
    excluded[[j for j in identifiers if _may_hold_names(table, j)]] = True
    for j in _columns_named(table, vocabulary.total):
        others = ~table.is_text & ~excluded & (np.arange(len(excluded)) != j)
        parts = table.numbers(SUMMED_VALUES, others), table.numbers(SUMMED_VALUES, [j])
        excluded[j] = _is_sum(np.hstack(parts).T)
    if not table.is_matrix:
        blank = np.flatnonzero(~table.is_text & np.isnan(table.numbers([0], ALL)[0]))
        excluded[blank] |= (table.cells.text(table.rows, table.columns[blank]) == "").all(axis=0)

    # Text columns are annotations, unless they outnumber the other features.
    categories = table.has_role(Role.CATEGORY)
    undeclared = table.is_text & ~np.isin(table.columns, list(table.roles)) & ~excluded
    categorical = [j for j in np.flatnonzero(undeclared).tolist() if _is_categorical(table, j)]
    if len(categorical) > max((~table.is_text & ~excluded).sum() + categories.sum(), 1):
        categories[categorical] = True
    return (excluded | table.is_text) & ~table.is_kept & ~categories


def last_row_is_sum(table: RawTable) -> bool:
    """Return whether the last row is the sum of the others.

    In a small table a sum may arise by chance, so the row must also have an unusual name or an
    empty cell.
    """
    last = table.numbers([-1], SUMMED_VALUES)[0]
    X = table.numbers(ALL, np.flatnonzero(np.isfinite(last) & (last != 0))[:SUMMED_COLUMNS])
    if not _is_sum(X, min_cells=0):
        return False
    *names, name = table.column(0)
    has_odd_name = np.isnan(last[0]) and vocabulary.breaks_pattern(name, names)
    return _is_sum(X) or has_odd_name or "" in table.row(-1)


def _is_sum(X: np.ndarray, min_cells: int = 20) -> bool:
    """Return whether the last row of X is the sum of the others, in too many cells for chance."""
    if len(X) < 4:
        return False
    X = np.where(np.isinf(X), np.nan, X)[:, np.isfinite(X[-1])]
    if np.count_nonzero(X[-1]) < 2 or X.size < min_cells:
        return False
    return np.allclose(X[-1], np.nansum(X[:-1], axis=0), rtol=1e-4, atol=0)


def _columns_named(table: RawTable, pattern: vocabulary.NamePattern) -> list[int]:
    """Return the columns whose names match, or none if the format declares all to be features."""
    return [] if table.is_matrix else np.flatnonzero(pattern.mask(table.header or [])).tolist()


def _named_as_labels(table: RawTable) -> list[int]:
    return [j for j in _columns_named(table, vocabulary.label) if not is_continuous(table, j)]


def _label_columns(table: RawTable) -> list[int]:
    """Return the columns whose names and values both suggest class labels."""
    return [
        j
        for j in _columns_named(table, vocabulary.label)
        if _may_hold_names(table, j) and not table.is_kept[j]
        if _distinct_fraction(table, j) < 1 or len(table.rows) < MIN_ROWS_FOR_REPEATS
    ]


def _gene_annotation_columns(table: RawTable) -> np.ndarray:
    """Return a mask of the columns that are gene annotations by name, or are row numbers."""
    mask = row_number_columns(table)
    for pattern in (vocabulary.gene_id, vocabulary.gene_annotation, vocabulary.total):
        mask[_columns_named(table, pattern)] = True
    # These are test statistics in limma's and edgeR's output. Elsewhere, B may be a sample.
    if "logFC" in table.column_names:
        mask[1:] |= mask[:-1] & np.isin(table.column_names[1:], ("t", "B", "F", "LR"))
    return mask


def _candidate_samples(table: RawTable) -> RawTable:
    return table.take(ALL, ~table.is_text & ~_gene_annotation_columns(table))


def _starts_with_index(table: RawTable) -> bool:
    """Return whether the first column is the unnamed index that pandas and R write."""
    is_unnamed = table.header is not None and not table.header[0]
    return is_unnamed and _may_hold_names(table, 0) and _distinct_fraction(table, 0) > 0.5


def _may_hold_names(table: RawTable, j: int) -> bool:
    """Return whether column j may hold ids or labels.

    A column named "NO" or "index" holds neither if it is empty or has fractional values.
    """
    if table.is_text[j]:
        return True
    is_nan = np.isnan(table.numbers(INSPECTED_ROWS, [j])[:, 0])
    if table.column_names[j].lower().endswith(("id", "sample")) and is_nan.any():
        non_numeric = table.column(j, np.flatnonzero(is_nan))
        if not all(map(vocabulary.missing, non_numeric)):  # ids such as 1.10 and 1.10b
            return True
    return not (is_continuous(table, j) or is_nan.all())


def is_continuous(table: RawTable, j: int) -> bool:
    """Return whether column j is numeric and has fractional values."""
    values = table.numbers(INSPECTED_ROWS, [j])
    return not table.is_text[j] and bool((values > np.floor(values)).any())


def is_constant_in_classes(table: RawTable, j: int, labels: list[str]) -> bool:
    """Return whether column j has a single value within each class."""
    missing = vocabulary.missing_labels(labels)
    pairs = {pair for pair in zip(labels, table.column(j), strict=True) if pair[0] not in missing}
    return len(pairs) == len(dict(pairs))


def _is_categorical(table: RawTable, j: int) -> bool:
    """Return whether a text column is categorical, rather than dates, remarks or free text."""
    cells = table.column(j, INSPECTED_ROWS)
    missing = vocabulary.missing_markers(cells)
    levels = set(cells) - missing
    if all(map(_DATE.fullmatch, levels)) or 2 * sum(map(cells.count, missing)) >= len(cells):
        return False
    return len(levels) < len(cells) and len(levels) <= max(MAX_CLASSES, len(cells) / 10)


def _distinct_fraction(table: RawTable, j: int) -> float:
    cells = table.column(j, INSPECTED_ROWS)
    return len(set(cells)) / len(cells)
