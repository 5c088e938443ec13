"""Checks for signs that a table was misread.

A failed check raises an InputError that names the option to set. It never changes the table.
"""

import re
import unicodedata
from collections import defaultdict
from fnmatch import fnmatchcase

import numpy as np

from kmbench.errors import InputError, listing, option
from kmbench.io.file_options import NONE, FileOptions
from kmbench.io.infer import vocabulary
from kmbench.io.infer.unlike_features import unlike_features
from kmbench.io.infer.unlike_samples import unlike_samples
from kmbench.io.sample_sheet import SampleSheet
from kmbench.io.table import ALL, RawTable

MAX_CLASSES = 30
MIN_ROWS = 12  # in fewer rows, a pattern could arise by chance
MIN_ROWS_WITHOUT_HEADER = 5  # without a header, undeclared ids are more likely
COMPARED_COLUMNS = 60  # the number of columns that a suspect column is compared with
MIN_DISTINCT_FRACTION = 0.85  # a few ids may be repeated
SCALE_RATIO = 100  # measurements of one quantity differ in scale by less than this factor
LEVEL_RATIO = 2.5  # features have at least this many times more distinct values than labels


def check_column_names(
    table: RawTable, all_columns: RawTable, sheet: SampleSheet | None, options: FileOptions
) -> None:
    """Raise InputError if the columns of `table` are named as quantities and not as samples.

    `all_columns` is the same table before its annotation columns were removed.
    """
    is_listed = sheet and sheet.count_matches(table.column_names) == len(table.columns)
    if table.is_matrix or options.columns or is_listed:
        return
    is_star = (
        not table.header and table.shape[1] == 3 and "N_unmapped" in (all_columns.row_ids or [])[:1]
    )
    patterns = quantity_patterns(all_columns)
    if not patterns and (is_star or is_single_sample(table)):
        raise InputError(
            f"the columns ({listing(table.column_names)}) look like quantities and not like "
            "samples, as in the output for a single sample or a table in long format; merge the "
            "samples into a table with one column for each, or name the sample columns with "
            f"{option('columns')}"
        )
    if patterns:
        choices = " or ".join(option("columns", pattern) for pattern in patterns[:8])
        raise InputError(
            "the table seems to have several quantities for each sample; choose one with "
            f"{choices}, or set {option('columns', '*')} if every numeric column is a separate "
            "sample"
        )
    if table.row_ids is None and options.id_column != NONE:
        _check_undeclared_ids(table, ids_expected=table.header is not None)


def check_sample_values(X: np.ndarray, table: RawTable, exempt: np.ndarray) -> None:
    """Raise InputError if one of the file's columns is plainly unlike the samples.

    X and `table` have the samples in rows. `exempt` marks the samples that need no check.
    """
    suspects = np.flatnonzero(unlike_samples(X, table.row_ids) & ~exempt).tolist()
    if names := [table.row_names[i] for i in suspects]:
        examples = listing(f"{value:g}" for value in X[suspects[0], :3])
        raise InputError(
            f"the values in {listing(map(repr, names))} do not resemble those of the other samples "
            f"({names[0]!r} starts with {examples}); set {option('drop', names)} to exclude "
            f"annotation columns, or {option('keep', names)} to include them as samples"
        )


def check_feature_values(X: np.ndarray, table: RawTable) -> None:
    """Raise InputError if a few features lie far outside the scale that all the others share."""
    suspects = np.flatnonzero(unlike_features(X) & ~table.is_kept & ~table.is_text).tolist()
    if names := [table.column_names[j] for j in suspects]:
        examples = listing(f"{value:.10g}" for value in X[:3, suspects[0]])
        raise InputError(
            f"the values of {listing(map(repr, names))} are far larger than those of the other "
            f"features ({names[0]!r} starts with {examples}); set {option('drop', names)} to "
            f"exclude sample metadata, or {option('keep', names)} to cluster on these values"
        )


def is_single_sample(table: RawTable) -> bool:
    """Return whether the columns are quantities of one sample, such as TPM and FPKM.

    Every name must contain a quantity, and at least one name must be only a quantity.
    """
    names = table.column_names
    return all(map(vocabulary.has_quantity, names)) and any(map(vocabulary.bare_quantity, names))


def _columns_by_pattern(table: RawTable) -> dict[str, dict[str, int]]:
    """Group the numeric columns by the prefixes and suffixes that their names share.

    Each glob pattern maps the stems that it matches to column indices, for example
    {"LFQ *": {"intensity A": 3, ...}, ...}.
    """
    by_pattern: dict[str, dict[str, int]] = defaultdict(dict)
    for j in np.flatnonzero(~table.is_text).tolist() if table.header else []:
        name = table.column_names[j]
        for mark in re.finditer(r"[ _.:-]+", name):
            by_pattern[name[: mark.end()] + "*"][name[mark.end() :]] = j
            by_pattern["*" + name[mark.start() :]][name[: mark.start()]] = j
    return {pattern: stems for pattern, stems in by_pattern.items() if len(stems) > 1}


def quantity_patterns(table: RawTable) -> list[str]:
    """Return patterns for groups of columns that hold different quantities of the same samples.

    Such groups share their stems, as `Intensity *` and `LFQ intensity *` share A and B. Replicates
    such as `WT_*` and `KO_*` share stems too, so the groups must also differ in the name of a
    quantity or in scale.
    """
    by_pattern = _columns_by_pattern(table)
    by_stems = defaultdict(list)
    for pattern, stems in by_pattern.items():
        by_stems[frozenset(stems)].append(pattern)
    groups = [patterns for patterns in by_stems.values() if len(patterns) > 1]
    if not groups:
        return []
    magnitudes = np.nan_to_num(abs(table.numbers(slice(200), ALL)), posinf=0).mean(axis=0)
    by_scale = []
    for patterns in sorted(groups, key=lambda each: -len(by_pattern[each[0]])):
        words = [set(re.findall(r"[a-z]+", pattern.lower())) for pattern in patterns]
        scales = [np.median(magnitudes[list(by_pattern[pattern].values())]) for pattern in patterns]
        if any(map(vocabulary.has_quantity, set.union(*words) - set.intersection(*words))):
            return [_shorten_pattern(pattern, table.column_names) for pattern in patterns]
        if max(scales) > SCALE_RATIO * min(scales) > 0:
            by_scale.append(patterns)
    return by_scale[0] if by_scale else []


def _shorten_pattern(pattern: str, names: list[str]) -> str:
    """Shorten a pattern such as `*.Signal` to `*Signal`, if both match the same names."""
    short = re.sub(r"^\*[ _.:-]+", "*", pattern)
    return (
        short if all(fnmatchcase(n, short) == fnmatchcase(n, pattern) for n in names) else pattern
    )


def check_features(table: RawTable, y: np.ndarray | None, options: FileOptions) -> None:
    """Raise InputError if a feature looks like ids, row numbers or class labels.

    Columns that the user names in `keep` or `columns` are exempt.
    """
    if table.is_matrix or len(table.columns) < 2:
        return
    if options.id_column != NONE:
        if table.row_ids is None:
            _check_undeclared_ids(table)
        _reject_columns(table, row_number_columns(table), "the row numbers")
    if y is not None:
        _reject_columns(
            table,
            _encoded_label_columns(table, y),
            "a numeric copy of the class labels, which would leak them into the features",
        )
    elif options.label_column != NONE and not table.is_text.any():
        _check_undeclared_labels(table)


def row_number_columns(table: RawTable) -> np.ndarray:
    """Return a mask of the columns that hold the row numbers, starting from 0 or 1."""
    if table.is_matrix or len(table.rows) < MIN_ROWS:
        return np.zeros(len(table.columns), bool)
    found = ~table.is_text
    for rows in (slice(2), ALL):
        found[found] = _is_consecutive(table.numbers(rows, found))
    return found


def count_class_codes(values: np.ndarray) -> int:
    """Return the number of distinct values if they could be class codes, and otherwise 0."""
    levels = np.unique(values[~np.isnan(values)])
    are_few = 2 <= len(levels) <= min(MAX_CLASSES, values.size / 2)
    return len(levels) if are_few and (levels == levels.round()).all() else 0


def spelling_variants(labels: list[str]) -> list[str]:
    """Return a phrase for each set of labels that differ only in case, spaces or a final point."""
    spellings = defaultdict(list)
    for name in labels:
        key = " ".join(unicodedata.normalize("NFKC", name).split())
        key = re.sub(r"^(-?\d+)\.0+$", r"\1", key).rstrip(".")
        is_genotype = re.fullmatch(r"(?i)(.)\1", key)  # AA and Aa are different classes
        spellings[key if is_genotype else key.casefold()].append(name)
    return [" and ".join(map(ascii, names)) for names in spellings.values() if len(names) > 1]


def check_spellings(classes: list[str]) -> None:
    """Raise InputError if two classes look like spellings of one."""
    if variants := spelling_variants(classes):
        raise InputError(
            f"the class labels {listing(variants)} look like spellings of the same class; use one "
            "spelling for each class"
        )


def _is_consecutive(X: np.ndarray) -> np.ndarray:
    """Return a mask of the columns of X that hold consecutive integers from 0 or 1."""
    with np.errstate(invalid="ignore"):
        return np.isin(X[0], (0, 1)) & (np.diff(X, axis=0) == 1).all(axis=0)


def _encoded_label_columns(table: RawTable, y: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that repeat the labels as integer codes from 0 or 1."""
    table, y = table.take(y != ""), y[y != ""]
    _, first_rows, codes = np.unique(y, return_index=True, return_inverse=True)
    if len(y) < MIN_ROWS or not 2 <= len(first_rows) <= MAX_CLASSES:
        return np.zeros(len(table.columns), bool)
    one_per_class = table.numbers(np.sort(first_rows), ALL)
    found = ~table.is_text & _is_consecutive(np.sort(one_per_class, axis=0))
    X = table.numbers(ALL, found)
    found[found] = (X[first_rows[codes]] == X).all(axis=0)
    return found


def _reject_columns(table: RawTable, suspects: np.ndarray, content: str) -> None:
    if names := [table.column_names[j] for j in np.flatnonzero(suspects & ~table.is_kept)]:
        subject = "column {} holds" if len(names) == 1 else "each of the columns {} holds"
        raise InputError(
            f"{subject.format(listing(map(repr, names)))} {content}; set {option('drop', names)} "
            f"to exclude it, or {option('keep', names)} to use it as a feature"
        )


def _check_undeclared_ids(table: RawTable, ids_expected: bool = False) -> None:
    """Reject a first column of distinct integers that increase or differ from the other columns.

    If `ids_expected`, as for the genes below a header of samples, distinct integers are enough.
    `unlike_samples` misses such ids when they are distributed like the counts.
    """
    n = len(table.rows)
    if n < (MIN_ROWS if table.header else MIN_ROWS_WITHOUT_HEADER) or table.is_text[0]:
        return
    if _starts_with_fractions(table, 0):
        return
    first = table.numbers(ALL, [0])[:, 0]
    others = abs(table.numbers(slice(500), np.flatnonzero(~table.is_text)[1:COMPARED_COLUMNS]))
    others = others[np.isfinite(others)]
    distinct = len(np.unique(first))
    are_integers = np.isfinite(first).all() and (first == abs(first.round())).all()
    if not (are_integers and distinct >= MIN_DISTINCT_FRACTION * n and others.size):
        return
    is_numbering = np.ptp(first) < 1.3 * n  # the numbers may be shuffled, and some may be absent
    is_huge = first.min() >= 1000 and np.median(first) > SCALE_RATIO * np.quantile(others, 0.9)
    is_increasing = (np.diff(first) > 0).all()
    among_fractions = not table.header and (others != others.round()).mean() > 0.8
    stands_out = is_numbering or is_huge or (n >= MIN_ROWS and (is_increasing or among_fractions))
    if stands_out or (ids_expected and distinct == n):
        _ask_for_role(table, 0, "ids", "id_column")


def _check_undeclared_labels(table: RawTable) -> None:
    """Reject a last column, or a sorted first column, with far fewer values than the others."""
    n, d = table.shape
    if table.header and n < MIN_ROWS:
        return
    for j in (d - 1, 0):
        if _starts_with_fractions(table, j):
            continue
        column = table.numbers(ALL, [j])[:, 0]
        classes = count_class_codes(column)
        if not classes or (table.header and j == 0 and (np.diff(column) < 0).any()):
            continue
        others = np.sort(table.numbers(ALL, np.delete(np.arange(d), j)[:COMPARED_COLUMNS]), axis=0)
        levels = 1 + (others[1:] > others[:-1]).sum(axis=0)
        # In a wide table some columns have few values by chance, so compare with the minimum.
        reference = np.median(levels) if d <= COMPARED_COLUMNS else levels.min()
        stands_out = LEVEL_RATIO * classes <= reference
        is_balanced = 2 * classes * np.unique(column, return_counts=True)[1].min() >= n
        # Files of the UCI repository have no header, and their last column holds the labels.
        if stands_out or (is_balanced and j and not table.header and n >= 100):
            _ask_for_role(table, j, "class labels", "label_column")


def _starts_with_fractions(table: RawTable, j: int) -> bool:
    """Return whether the first rows rule out integers in column j, so that the rest is not read."""
    values = table.numbers(slice(MIN_ROWS), [j])
    return bool((values > np.floor(values)).any())


def _ask_for_role(table: RawTable, j: int, role: str, key: str) -> None:
    if not table.is_kept[j]:
        name = table.header[j] if table.header and table.header[j] else int(table.columns[j]) + 1
        raise InputError(
            f"column {name!r} looks like {role} and not like a measurement; set "
            f"{option(key, name)} to use it as such, or {option(key, NONE)} to cluster on its "
            "values"
        )
