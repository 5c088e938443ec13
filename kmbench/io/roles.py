"""Every inference about what a table's rows and columns are, as docs/data.md states them.

A rule here settles only what neither the user nor the format has."""

import re

import numpy as np

from kmbench.errors import InputError, counted, listing, option, unknown
from kmbench.io import vocabulary
from kmbench.io.cells import TextCells
from kmbench.io.file_options import NONE, FileOptions, Side
from kmbench.io.sample_sheet import Sheet
from kmbench.io.sanity_checks import MOST_CLASSES, class_count, counters, families, is_one_sample
from kmbench.io.table import ALL, Facts, Role, Table, find_name

FEW_ROWS = 5  # with fewer, classes need not repeat
HEAD = slice(20_000)  # the rows by which a column of text is judged
SUMMED_COLUMNS = 8  # a total that is right in so many is no accident

_DATE = re.compile(r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?")


def orientation(table: Table, sheet: Sheet | None, options: FileOptions) -> Side:
    """Return where the samples lie: by the format, the user, matching ids or the labels.

    The table's shape is never evidence."""
    if table.samples_in and options.samples_in not in (None, table.samples_in):
        raise InputError(
            f"this format has samples in {table.samples_in}; remove {option('samples_in')}"
        )
    if known := table.samples_in or options.samples_in:
        return known
    if _is_tool_output(table):
        return "columns"
    j = id_column(table, sheet, options, turned=False)
    row_ids = table.row_ids if j is None else table.column(j)
    if sheet:
        in_rows, in_columns = _sides_by_sheet(table, row_ids, sheet)
        rows_are_known = bool(sheet.matches(row_ids))
    else:
        in_rows, in_columns = _sides_by_labels(table, row_ids, options)
        rows_are_known = in_rows or bool(_label_columns(table))
    is_of_genes = _named(table, vocabulary.gene_id) and not rows_are_known
    if is_of_genes and (options.columns or families(table)):
        return "columns"
    if in_rows != in_columns:
        return "rows" if in_rows else "columns"
    if _named(table, vocabulary.gene_fact) and is_one_sample(_could_be_samples(table)):
        return "columns"  # to be refused as such, without a question first
    down, across = (
        f"{count:,} {what}" + (f" ({listing(names, 3)})" if names else "")
        for count, what, names in zip(
            table.shape, ("rows", "columns"), (row_ids, table.header), strict=True
        )
    )
    sides = f"Set {option('samples_in', 'rows')} or {option('samples_in', 'columns')}"
    if sheet:
        size = counted(len(sheet.columns[0]), "row")
        advice = f"{sheet.name} ({size}) fits both or neither. {sides}"
    else:
        advice = f"{sides}, or name the classes with {option('label_column')}"
    raise InputError(f"are the samples the {down} or the {across}? {advice}")


def _is_tool_output(table: Table) -> bool:
    """Return whether the table is from featureCounts, HTSeq, STAR or Affymetrix."""
    if table.is_matrix:
        return False
    header = [name.lower() for name in table.header or []]
    ends = table.column(0, slice(4)) + table.column(0, slice(-5, None))
    calls = [j for j in _named(table, vocabulary.call) if table.is_text[j]]
    return (
        (header[:1] == ["geneid"] and "length" in header)
        or len(set(filter(vocabulary.tally, ends))) > 1
        or (len(calls) > 1 and set(table.column(calls[0])) <= set("APM"))
    )


def _sides_by_sheet(table: Table, row_ids: list[str] | None, sheet: Sheet) -> tuple[bool, bool]:
    header = table.take(ALL, ~table.is_text).header or []
    header = [name for name in header if name not in sheet.first_row]
    in_rows, in_columns = (sheet.matches(ids) / len(ids or [0]) for ids in (row_ids, header))
    if in_rows or in_columns:  # a few ids such as 1 and 2 may match by chance
        return in_rows > 2 * in_columns, in_columns > 2 * in_rows
    return sheet.fits(len(table.rows)), sheet.fits(len(_could_be_samples(table).columns))


def _sides_by_labels(
    table: Table, row_ids: list[str] | None, options: FileOptions
) -> tuple[bool, bool]:
    wanted = None if options.label_column == NONE else options.label_column
    in_rows, in_columns = (
        find_name(wanted or table.label, list(facts)) is not None
        for facts in (table.row_facts, table.column_facts)
    )
    if in_rows or in_columns:
        return in_rows, in_columns
    row_names = [] if table.is_matrix else (row_ids or []) + table.column(0)
    if wanted is None:
        # A column "class" beside gene names classifies the genes.
        in_rows = _describes_samples(table) and not _named(table, vocabulary.gene_id)
        return in_rows, bool(vocabulary.label.among(row_names).any())
    if table.find(wanted) is not None:
        return True, False
    if str(wanted).isdecimal() or find_name(wanted, row_names) is None:
        known = [*table.names, *table.row_facts, *table.column_facts]
        raise InputError(unknown("label_column", wanted, known))
    return False, True


def _describes_samples(table: Table) -> bool:
    """Return whether some columns can be no samples: the classes, even if left blank, a grouping
    that the user keeps, or coordinates."""
    labels = _named(table, vocabulary.label)
    return (
        bool(_label_columns(table))
        or any(not any(table.column(j, HEAD)) for j in labels)
        or any(table.is_kept[labels + _named(table, vocabulary.grouping)])
        or {"x", "y"} <= set(table.header or [])
    )


def id_column(table: Table, sheet: Sheet | None, options: FileOptions, turned: bool) -> int | None:
    """Return the column that names the rows, or None if there is none better than `row_ids`."""
    if options.id_column == NONE:
        return None
    if (chosen := table.find(options.id_column)) is not None:
        return chosen
    candidates = np.flatnonzero(table.having(Role.ID)).tolist()
    sheet = None if turned else sheet
    if not table.is_matrix:
        named = _named(table, vocabulary.gene_or_row_id if turned else vocabulary.sample_id)
        if sheet and len(sheet.columns) > 1 and sheet.first_row[0] in (table.header or []):
            named.append((table.header or []).index(sheet.first_row[0]))
        shares = {j: _share_distinct(table, j) for j in named if _holds_names(table, j)}
        candidates += sorted((j for j in shares if shares[j] > 0.5), key=lambda j: -shares[j])
        # Gene symbols in a first column may repeat a little.
        texts = np.flatnonzero(table.is_text & ~table.having(Role.CATEGORY))[:5].tolist()
        candidates += [j for j in texts if _share_distinct(table, j) >= (1 if j else 0.8)]
        candidates += [0] if _starts_with_index(table) else []
        labels = [*_label_columns(table), table.find(table.label)]
        labels += [] if sheet else [table.find(options.label_column)]
        candidates = [j for j in candidates if j not in labels and not table.is_kept[j]]
    if sheet:
        found = {j: sheet.matches(table.column(j)) for j in candidates}
        to_beat = sheet.matches(table.row_ids) if table.row_ids else -1
        return max((j for j in found if found[j] > to_beat), key=found.__getitem__, default=None)
    return None if table.row_ids and not turned else next(iter(candidates), None)


def id_fact(facts: Facts, ids: list[str] | None, sheet: Sheet | None) -> str | None:
    """Return a fact that should name the samples: they have no ids, or a sheet goes by it."""
    if ids is None and (name := next(filter(vocabulary.sample_id, facts), None)):
        return name
    if sheet and not sheet.matches(ids):
        return next(
            (name for name in facts if sheet.matches(facts[name]) == len(facts[name])), None
        )
    return None


def label_of_table(table: Table, facts: Facts, turned: bool) -> str | None:
    """Return the one column, row or fact that is called the classes, if there is one."""
    if turned:
        names = [] if table.is_matrix else table.row_ids or []
        called = [names[i] for i in np.flatnonzero(vocabulary.label.among(names))]
    else:
        called = [table.names[j] for j in _label_columns(table)]
    called += [name for name in facts if vocabulary.label(name) and len(set(facts[name])) > 1]
    if len(called) > 1:
        choices = listing(option("label_column", name) for name in called)
        raise InputError(f"several columns could be the classes; choose from {choices}")
    return next(iter(called), None)


def label_of_sheet(facts: Facts) -> str | None:
    """Return the one column that can hold classes, or else the one that is called so."""
    usable = [name for name in facts if name.lower() != "batch"]
    repeating = [name for name in usable if len(set(facts[name])) < len(facts[name])]
    if usable and len(facts[usable[0]]) >= FEW_ROWS:
        usable = repeating
    called = (list(filter(test, usable)) for test in (vocabulary.label, vocabulary.grouping))
    return next((names[0] for names in (usable, *called, repeating) if len(names) == 1), None)


def not_samples(table: Table, sheet: Sheet | None) -> np.ndarray:
    """Return a mask of the columns that describe the genes, where samples are in columns."""
    # A sample may be called "Pos" or "end", if the sheet says so.
    listed = {cell for cells in sheet.columns for cell in cells[1:]} if sheet else set()
    is_listed = np.array([name in listed for name in table.names])
    aside = table.is_text | (_gene_facts(table) & ~is_listed)
    measured = np.flatnonzero(~aside)
    if not table.is_matrix and _is_sum(table.numbers(slice(50), measured).T):
        aside[measured[-1]] = True
    return aside & ~table.is_kept


def not_genes(table: Table) -> np.ndarray:
    """Return a mask of the rows of text, tallies or groupings, where samples are in columns."""
    names = table.row_ids or [""] * len(table.rows)
    aside = vocabulary.tally.among(names)
    if not table.is_matrix:
        aside |= vocabulary.label.among(names)
        for i in np.flatnonzero(vocabulary.grouping.among(names)):
            values = table.numbers([i], ALL)[0]
            aside[i] = np.isnan(values).all() or class_count(values)
    if isinstance(table.cells, TextCells) and table.row_ids:
        aside |= table.cells.rows_of_text(table.rows, table.columns)
    return aside


def not_features(table: Table, options: FileOptions) -> np.ndarray:
    """Return a mask of the columns that are neither measurements nor categorical features."""
    aside = np.zeros(len(table.columns), bool)
    aside[_named(table, vocabulary.label)] = True
    has_coordinates = {"x", "X"} & set(table.names)
    for j in _named(table, vocabulary.grouping):
        if not table.is_text[j] and not (has_coordinates and table.names[j].lower() == "y"):
            aside[j] = class_count(table.numbers(ALL, [j]))
    stamps = _named(table, vocabulary.date)
    if options.id_column != NONE:
        stamps += _named(table, vocabulary.sample_id) + ([0] if _starts_with_index(table) else [])
    aside[[j for j in stamps if _holds_names(table, j)]] = True
    for j in _named(table, vocabulary.total):
        others = ~table.is_text & ~aside & (np.arange(len(aside)) != j)
        parts = table.numbers(slice(50), others), table.numbers(slice(50), [j])
        aside[j] = _is_sum(np.hstack(parts).T)
    if not table.is_matrix:
        blank = np.flatnonzero(~table.is_text & np.isnan(table.numbers([0], ALL)[0]))
        aside[blank] |= (table.cells.text(table.rows, table.columns[blank]) == "").all(axis=0)

    # Text is annotation beside numbers; where it outweighs them, it is what there is to cluster.
    categories = table.having(Role.CATEGORY)
    undeclared = table.is_text & ~np.isin(table.columns, list(table.roles)) & ~aside
    could_be = [j for j in np.flatnonzero(undeclared).tolist() if _holds_categories(table, j)]
    if len(could_be) > max((~table.is_text & ~aside).sum() + categories.sum(), 1):
        categories[could_be] = True
    return (aside | table.is_text) & ~table.is_kept & ~categories


def last_row_is_sum(table: Table) -> bool:
    """Return whether the last row adds up the others, and in a small table also stands apart."""
    last = table.numbers([-1], slice(50))[0]
    X = table.numbers(ALL, np.flatnonzero(np.isfinite(last) & (last != 0))[:SUMMED_COLUMNS])
    if not _is_sum(X, fewest_cells=0):
        return False
    *names, name = table.column(0)
    has_odd_name = np.isnan(last[0]) and vocabulary.is_unlike(name, names)
    return _is_sum(X) or has_odd_name or "" in table.row(-1)


def _is_sum(X: np.ndarray, fewest_cells: int = 20) -> bool:
    """Return whether the last row of X adds up the others, in too many places for chance."""
    if len(X) < 4:
        return False
    X = np.where(np.isinf(X), np.nan, X)[:, np.isfinite(X[-1])]
    if np.count_nonzero(X[-1]) < 2 or X.size < fewest_cells:
        return False
    return np.allclose(X[-1], np.nansum(X[:-1], axis=0), rtol=1e-4, atol=0)


def _named(table: Table, kind: vocabulary.Names) -> list[int]:
    """Return the columns whose names are of a kind, unless all are declared measurements."""
    return [] if table.is_matrix else np.flatnonzero(kind.among(table.header or [])).tolist()


def _label_columns(table: Table) -> list[int]:
    """Return the columns that are called classes and hold something like them."""
    return [
        j
        for j in _named(table, vocabulary.label)
        if _holds_names(table, j) and not table.is_kept[j]
        if _share_distinct(table, j) < 1 or len(table.rows) < FEW_ROWS
    ]


def _gene_facts(table: Table) -> np.ndarray:
    """Return a mask of the columns that in a table of genes are not samples, whatever they hold."""
    facts = counters(table)
    for test in (vocabulary.gene_id, vocabulary.gene_fact, vocabulary.total):
        facts[_named(table, test)] = True
    if "logFC" in table.names:  # limma's and edgeR's statistics; elsewhere, B may be a sample
        facts[1:] |= facts[:-1] & np.isin(table.names[1:], ("t", "B", "F", "LR"))
    return facts


def _could_be_samples(table: Table) -> Table:
    return table.take(ALL, ~table.is_text & ~_gene_facts(table))


def _starts_with_index(table: Table) -> bool:
    """Return whether the first column is the nameless index that pandas and R write."""
    is_nameless = table.header is not None and not table.header[0]
    return is_nameless and _holds_names(table, 0) and _share_distinct(table, 0) > 0.5


def _holds_names(table: Table, j: int) -> bool:
    """Return False for a column such as "NO" or "index" that has fractions, or nothing."""
    if table.is_text[j] or table.names[j].lower().endswith(("id", "sample")):
        return True
    values = table.numbers(HEAD, [j])
    return not (values > np.floor(values)).any() and not np.isnan(values).all()


def _holds_categories(table: Table, j: int) -> bool:
    """Return False for dates, remarks that most rows lack, and text that hardly repeats."""
    cells = table.column(j, HEAD)
    levels = set(cells) - {""}
    if all(map(_DATE.fullmatch, levels)) or 2 * cells.count("") >= len(cells):
        return False
    return len(levels) < len(cells) and len(levels) <= max(MOST_CLASSES, len(cells) / 10)


def _share_distinct(table: Table, j: int) -> float:
    cells = table.column(j, HEAD)
    return len(set(cells)) / len(cells)
