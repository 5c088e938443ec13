"""Signs that numbers are not what they were taken for. These decide nothing: they stop and ask."""

import re
import unicodedata
from collections import Counter, defaultdict
from fnmatch import fnmatchcase

import numpy as np

from kmbench.errors import InputError, listing, option
from kmbench.io import vocabulary
from kmbench.io.file_options import NONE, FileOptions
from kmbench.io.sample_sheet import Sheet, how_to_drop, is_gap
from kmbench.io.table import ALL, Table

MOST_CLASSES = 30
ENOUGH_ROWS = 12  # for a pattern in a column not to be chance
ENOUGH_NAMELESS_ROWS = 5  # without a header, ids and classes are the more likely
NEIGHBOURS = 60  # a suspect column is compared with so many others
MOSTLY_DISTINCT = 0.85  # ids may repeat a little
OTHER_SCALE = 100  # samples of one kind do not differ by such a factor
FEWER_LEVELS = 2.5  # class codes have so many times fewer values than measurements


def refuse_false_samples(
    table: Table, whole: Table, sheet: Sheet | None, options: FileOptions
) -> None:
    """Stop unless the columns of `table`, taken from `whole`, can be a sample each."""
    if table.is_matrix or options.columns or (sheet and sheet.lists(table.names)):
        return
    is_star = not table.header and table.shape[1] == 3 and "N_unmapped" in (whole.row_ids or [])[:1]
    patterns = families(whole)
    if not patterns and (is_star or is_one_sample(table)):
        raise InputError(
            f"this is one sample's file, or a long table, and its columns ({listing(table.names)}) "
            "are not samples; merge the samples into one table with a column for each, "
            f"or name the columns that are samples with {option('columns')}"
        )
    if patterns := patterns or _lone_family(table):
        choices = " or ".join(option("columns", pattern) for pattern in patterns[:8])
        raise InputError(
            f"the columns hold several quantities; choose one with {choices}, or leave some out "
            f"with {option('drop')} (if every column of numbers is a sample, set "
            f"{option('columns', '*')})"
        )
    if table.row_ids is None and options.id_column != NONE:
        _refuse_hidden_ids(table, are_expected=table.header is not None)


def is_one_sample(table: Table) -> bool:
    """Return whether every column is named for a quantity, and some by that alone, as TPM is."""
    names = table.names
    return all(map(vocabulary.has_quantity, names)) and any(map(vocabulary.bare_quantity, names))


def _members(table: Table) -> dict[str, dict[str, int]]:
    """Return each start and end of the numeric columns' names as a pattern, with its columns by
    their stems: {"LFQ *": {"intensity A": 3, ...}, ...}."""
    members: dict[str, dict[str, int]] = defaultdict(dict)
    for j in np.flatnonzero(~table.is_text).tolist() if table.header else []:
        name = table.names[j]
        for mark in re.finditer(r"[ _.:-]+", name):
            members[name[: mark.end()] + "*"][name[mark.end() :]] = j
            members["*" + name[mark.start() :]][name[: mark.start()]] = j
    return {pattern: stems for pattern, stems in members.items() if len(stems) > 1}


def _lone_family(table: Table) -> list[str]:
    """Return the widest pattern that names a quantity, as `*.raw` does, unless all names fit it."""
    members = _members(table)
    named = filter(vocabulary.has_quantity, members)
    widest = max(named, key=lambda pattern: len(members[pattern]), default=None)
    return [widest] if widest and len(members[widest]) < len(set(table.names)) else []


def families(table: Table) -> list[str]:
    """Return patterns for families of columns that measure different things of the same samples.

    Families share their stems, as `Intensity *` and `LFQ intensity *` share A and B. So do
    `WT_*` and `KO_*`; but those differ neither by a word for a quantity nor in scale."""
    members = _members(table)
    by_stems = defaultdict(list)
    for pattern, stems in members.items():
        by_stems[frozenset(stems)].append(pattern)
    groups = [patterns for patterns in by_stems.values() if len(patterns) > 1]
    if not groups:
        return []
    sizes = np.nan_to_num(abs(table.numbers(slice(200), ALL)), posinf=0).mean(axis=0)
    by_scale = []
    for patterns in sorted(groups, key=lambda each: -len(members[each[0]])):
        words = [set(re.findall(r"[a-z]+", pattern.lower())) for pattern in patterns]
        scales = [np.median(sizes[list(members[pattern].values())]) for pattern in patterns]
        if any(map(vocabulary.has_quantity, set.union(*words) - set.intersection(*words))):
            return [_shortest(pattern, table.names) for pattern in patterns]
        if max(scales) > OTHER_SCALE * min(scales) > 0:
            by_scale.append(patterns)
    return by_scale[0] if by_scale else []


def _shortest(pattern: str, names: list[str]) -> str:
    """Return `*Signal` for `*.Signal`, if that matches no more."""
    short = re.sub(r"^\*[ _.:-]+", "*", pattern)
    return (
        short if all(fnmatchcase(n, short) == fnmatchcase(n, pattern) for n in names) else pattern
    )


def refuse_false_features(table: Table, y: np.ndarray | None, options: FileOptions) -> None:
    """Stop if a column that the user has not vouched for looks like ids, row numbers or classes."""
    if table.is_matrix or len(table.columns) < 2:
        return
    if options.id_column != NONE:
        if table.row_ids is None:
            _refuse_hidden_ids(table)
        _refuse(table, counters(table), "only counts the rows")
    if y is not None:
        _refuse(table, _coded_classes(table, y), "is the classes in code, and would give them away")
    elif options.label_column != NONE and not table.is_text.any():
        _refuse_hidden_classes(table)


def counters(table: Table) -> np.ndarray:
    """Return a mask of the columns that run 1, 2, 3 or 0, 1, 2 all the way down."""
    if table.is_matrix or len(table.rows) < ENOUGH_ROWS:
        return np.zeros(len(table.columns), bool)
    found = ~table.is_text
    for rows in (slice(2), ALL):
        found[found] = _counts_up(table.numbers(rows, found))
    return found


def class_count(values: np.ndarray) -> int:
    """Return how many classes these values would be codes for, or 0 if they could not be."""
    levels = np.unique(values[~np.isnan(values)])
    are_few = 2 <= len(levels) <= min(MOST_CLASSES, values.size / 2)
    return len(levels) if are_few and (levels == levels.round()).all() else 0


def class_names(labels: list[str], samples: list[str], na_is_a_class: bool) -> np.ndarray:
    """Return the labels as classes. Stop at a missing one, or at two spellings of one class."""
    composed = {label: unicodedata.normalize("NFC", label) for label in set(labels)}
    labels = [composed[label] for label in labels]
    sizes = Counter(labels)
    gaps = set(filter(is_gap, sizes))
    # NA is R's missing value, unless it stands among codes such as EU or no class is larger.
    codes = [name for name in sizes if len(name) == 2 and name == name.upper()]
    if codes == ["NA"] and sizes["NA"] < max(sizes.values()) and not na_is_a_class:
        gaps.add("NA")
    if blank := [sample for sample, label in zip(samples, labels, strict=True) if label in gaps]:
        marks = f" (only {listing(map(repr, sorted(gaps)))})" if any(gaps) else ""
        drop = f"{how_to_drop(blank)}, " if len(blank) < len(labels) else ""
        raise InputError(
            f"these samples have no label{marks}: {listing(map(repr, blank))}; give them one, "
            f"{drop}or set {option('label_column', NONE)}"
        )
    spellings = defaultdict(list)
    for name in sizes:
        key = " ".join(unicodedata.normalize("NFKC", name).split())
        key = re.sub(r"^(-?\d+)\.0+$", r"\1", key).rstrip(".")
        is_genotype = re.fullmatch(r"(?i)(.)\1", key)  # AA and Aa do differ
        spellings[key if is_genotype else key.casefold()].append(name)
    if slips := [" and ".join(map(ascii, names)) for names in spellings.values() if len(names) > 1]:
        raise InputError(f"{listing(slips)} look like one class; spell them alike")
    return np.array(labels)


def _counts_up(X: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return np.isin(X[0], (0, 1)) & (np.diff(X, axis=0) == 1).all(axis=0)


def _coded_classes(table: Table, y: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that are the classes once more, as codes from 0 or 1."""
    _, firsts, codes = np.unique(y, return_index=True, return_inverse=True)
    if len(y) < ENOUGH_ROWS or not 2 <= len(firsts) <= MOST_CLASSES:
        return np.zeros(len(table.columns), bool)
    found = ~table.is_text & _counts_up(np.sort(table.numbers(np.sort(firsts), ALL), axis=0))
    X = table.numbers(ALL, found)
    found[found] = (X[firsts[codes]] == X).all(axis=0)
    return found


def _refuse(table: Table, suspects: np.ndarray, fault: str) -> None:
    if names := [table.names[j] for j in np.flatnonzero(suspects & ~table.is_kept)]:
        each = " each" if len(names) > 1 else ""
        raise InputError(
            f"{listing(map(repr, names))}{each} {fault}; set {option('drop', names)}, "
            f"or {option('keep', names)} to cluster on it"
        )


def _refuse_hidden_ids(table: Table, are_expected: bool = False) -> None:
    """Stop if the first column is distinct whole numbers that rise, or are unlike the rest."""
    n = len(table.rows)
    if n < (ENOUGH_ROWS if table.header else ENOUGH_NAMELESS_ROWS) or table.is_text[0]:
        return
    first = table.numbers(ALL, [0])[:, 0]
    others = abs(table.numbers(slice(500), np.flatnonzero(~table.is_text)[1:NEIGHBOURS]))
    others = others[np.isfinite(others)]
    distinct = len(np.unique(first))
    are_whole = np.isfinite(first).all() and (first == abs(first.round())).all()
    if not (are_whole and distinct >= MOSTLY_DISTINCT * n and others.size):
        return
    is_numbering = np.ptp(first) < 1.3 * n  # perhaps shuffled, perhaps with gaps
    is_huge = first.min() >= 1000 and np.median(first) > OTHER_SCALE * np.quantile(others, 0.9)
    rises = (np.diff(first) > 0).all()
    among_fractions = not table.header and (others != others.round()).mean() > 0.8
    stands_out = is_numbering or is_huge or (n >= ENOUGH_ROWS and (rises or among_fractions))
    if stands_out or (are_expected and distinct == n):
        _ask(table, 0, "ids", "id_column")


def _refuse_hidden_classes(table: Table) -> None:
    """Stop if the last column, or a sorted first one, has far fewer values than the others."""
    n, d = table.shape
    if table.header and n < ENOUGH_ROWS:
        return
    for j in (d - 1, 0):
        column = table.numbers(ALL, [j])[:, 0]
        classes = class_count(column)
        if not classes or (table.header and j == 0 and (np.diff(column) < 0).any()):
            continue
        others = np.sort(table.numbers(ALL, np.delete(np.arange(d), j)[:NEIGHBOURS]), axis=0)
        levels = 1 + (others[1:] > others[:-1]).sum(axis=0)
        # Among thousands of counts some have few values by chance; so all others must have more.
        stands_out = FEWER_LEVELS * classes <= (np.median if d <= NEIGHBOURS else np.min)(levels)
        is_even = 2 * classes * np.unique(column, return_counts=True)[1].min() >= n
        if stands_out or (is_even and j and not table.header and n >= 100):  # as in UCI's files
            _ask(table, j, "class codes", "label_column")


def _ask(table: Table, j: int, what: str, key: str) -> None:
    if not table.is_kept[j]:
        name = table.header[j] if table.header and table.header[j] else int(table.columns[j]) + 1
        raise InputError(
            f"column {name} looks like {what}, not a measurement; set {option(key, name)}, "
            f"or {option(key, NONE)} to cluster on it"
        )
