"""The regression check of `kmbench check`: a new run against stored reference tables.

On another CPU, rounding can lead single trials to another local optimum, as if they had a new
seed. A mean may therefore move by a few standard errors. Where all the trials agree, that
tolerance leaves only rounding errors."""

import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

import kmbench
from kmbench.core.result import KEYS, Result
from kmbench.errors import InputError
from kmbench.shipped_files import REFERENCE
from kmbench.stats.intervals import standard_deviation
from kmbench.stats.measures import measures_of

CHECKED = ("k_found", "correct", "ari", "sse", "iterations")
STANDARD_ERRORS = 4
ROUNDING = 1e-6
MAX_FAILURES_LISTED = 5

_KEYS = list(KEYS)
# The prefixes of the two columns of a user's measure, whose own name could be `sse_sd`.
_MEAN, _DEVIATION = "mean:", "sd:"
ReferenceValues = dict[tuple[str, str, str, int], dict[str, float]]  # by row and column


class CheckOutcome(NamedTuple):
    status: Literal["ok", "accepted", "DIFFERS", "FAILED"]
    messages: list[str]  # those of the failed trials, the values that differ, and any notes

    @property
    def passed(self) -> bool:
        return self.status in ("ok", "accepted")


def reference_folder(chosen: Path | None, accept: bool) -> Path:
    """Return the folder of the reference tables: the chosen one, or else the shipped one."""
    if accept and not chosen and REFERENCE.is_relative_to(Path(kmbench.__file__).parent):
        raise InputError("--accept would change the installed package; add --reference DIR")
    return chosen or REFERENCE


def check_result(result: Result, reference: Path, accept: bool = False) -> CheckOutcome:
    """Compare a result with its reference table.

    With `accept`, the result then replaces the table, unless a trial failed."""
    differences = [] if accept and not reference.exists() else list(_differences(result, reference))
    failures = list(result.trials["message"].dropna().unique())
    if failures:
        return CheckOutcome("FAILED", failures[:MAX_FAILURES_LISTED] + differences)
    if accept:
        _write_reference(result, reference)
        return CheckOutcome("accepted", differences)
    notes = [
        f"the measure {name} is not checked, because the reference lacks it; add it with --accept"
        for name in _unrecorded_measures(result, reference)
    ]
    return CheckOutcome("DIFFERS" if differences else "ok", differences + notes)


def _user_measures(result: Result) -> list[str]:
    return [name for name, each in measures_of(result.manifest).items() if each.user_defined]


def _unrecorded_measures(result: Result, reference: Path) -> list[str]:
    rows = _read(reference).values() if reference.is_file() else ()
    return [x for x in _user_measures(result) if any(_MEAN + x not in row for row in rows)]


def _deviation_column(mean_column: str) -> str:
    if mean_column in CHECKED:
        return f"{mean_column}_sd"
    return _DEVIATION + mean_column.removeprefix(_MEAN)


def _write_reference(result: Result, reference: Path) -> None:
    if reference.exists():
        _read(reference)  # refuses to replace any other kind of file
    reference.parent.mkdir(parents=True, exist_ok=True)
    draft = reference.with_name(f".{reference.name}.draft")
    draft.write_bytes(_reference_csv(result))
    draft.replace(reference)


def _reference_csv(result: Result) -> bytes:
    """Return each row's successful trials, and each measure's mean and standard deviation."""
    columns = {name: name for name in CHECKED} | {x: _MEAN + x for x in _user_measures(result)}
    groups = result.trials.astype(dict.fromkeys(columns, float)).groupby(_KEYS, sort=False)
    table = pd.DataFrame({"trials": groups["sse"].count()})
    for name, column in columns.items():
        mean = groups[name].mean()
        deviation = groups[name].agg(lambda values: standard_deviation(values.to_numpy()))
        deviation[deviation <= 1e-12 * mean.abs()] = 0  # only rounding errors
        table[column] = mean
        table[_deviation_column(column)] = deviation.map("{:.3g}".format)
    return table.to_csv(float_format="%.10g", lineterminator="\n").encode()


def _differences(result: Result, reference: Path) -> Iterator[str]:
    """Yield a line for each value outside its tolerance, and for each added or removed row."""
    if not reference.is_file():
        yield f"there is no reference table {reference}"
        return
    old, new = _read(reference), _rows(_reference_csv(result))
    for row in old | new:
        dataset, pipeline, algorithm, k = row
        title = f"{algorithm} on {dataset} ({pipeline}, k = {k})"
        if row not in old or row not in new:
            yield f"{title}: it is missing from the {'reference' if row in new else 'new run'}"
            continue
        for name in ("trials", *_mean_columns(old[row])):
            shown = name.removeprefix(_MEAN)
            if name not in new[row]:
                yield f"{title}: the measure {shown} is missing from the new run"
                continue
            before, now = old[row][name], new[row][name]
            allowed = 0 if name == "trials" else _tolerance(name, old[row], new[row])
            if not (abs(now - before) <= allowed or (math.isnan(before) and math.isnan(now))):
                change = f"{shown} was {before:.10g} and is now {now:.10g}"
                yield f"{title}: {change} (tolerance {allowed:.2g})"


def _mean_columns(columns: Iterable[str]) -> list[str]:
    """Return the checked columns of a table: the built-in measures, and then the user's."""
    return [*CHECKED, *(name for name in columns if name.startswith(_MEAN))]


def _tolerance(name: str, old: dict[str, float], new: dict[str, float]) -> float:
    if name == "iterations" and old["trials"] == 1:  # a tie can change the path to the same result
        return max(2, old[name] / 2)
    errors = (row[_deviation_column(name)] / math.sqrt(max(row["trials"], 1)) for row in (old, new))
    return STANDARD_ERRORS * math.hypot(*errors) + ROUNDING * abs(old[name]) + 1e-12


def _read(reference: Path) -> ReferenceValues:
    try:
        return _rows(reference.read_bytes())
    except (KeyError, ValueError) as error:
        raise InputError(f"{reference} is not a reference table: {error}") from None


def _rows(csv: bytes) -> ReferenceValues:
    table = pd.read_csv(io.BytesIO(csv), converters=dict.fromkeys(_KEYS[:-1], str))
    means = _mean_columns(table.columns)
    numbers = ["trials", *means, *map(_deviation_column, means)]
    return table.set_index(_KEYS)[numbers].astype(float).to_dict("index")
