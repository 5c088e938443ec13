"""Survival by cluster: the times and status codes, Kaplan-Meier curves and the log-rank test."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from kmbench.core.dataset import Dataset
from kmbench.data.fitted import sheet_column
from kmbench.errors import InputError, listing
from kmbench.io.lookup import find_name

_EVENT = re.compile(r"1:.*|dead|deceased|died|death|event|relapsed?|recurred|progressed")
_CENSORED = re.compile(r"0:.*|alive|living|censored|no event|disease.?free|lost to follow.?up")
_YES, _NO = {"1", "true", "t", "yes", "y"}, {"0", "false", "f", "no", "n"}
# In a column with such a name, 1 or "yes" may mean that there was no event.
_NEGATED_NAME = re.compile(
    r"cens|cnsr|alive|living|survived|survivor|free(?!.?surv)", re.IGNORECASE
)
# Missing times are informative if their fraction differs this much between events and censorings.
MAX_MISSING_DIFFERENCE, MIN_MISSING_TIMES = 0.5, 3


@dataclass(frozen=True)
class Outcome:
    """Right-censored times. Both arrays have an entry for each sample, and NaN if it is missing."""

    time_column: str
    status_column: str
    event_codes: list[str]  # the values of the status column that mark an event
    censored_codes: list[str]  # its other values
    times: np.ndarray
    events: np.ndarray  # 1 for an event, and 0 for censoring


@dataclass(frozen=True, eq=False)
class Survival:
    """The survival of the clusters. The subjects are the samples, unless a column groups them."""

    time_column: str
    status_column: str
    event_codes: list[str]
    censored_codes: list[str]
    n_omitted: int  # subjects without a time, a status or a cluster
    statistic: float | None  # chi-squared; None if no test is possible
    dof: int
    p: float | None
    curves: pd.DataFrame  # cluster, time, at_risk, events, censored and survival


def read_outcome(data: Dataset, time: str, status: str) -> Outcome:
    """Read two sample sheet columns. `status` is a name, or NAME=CODES to state the events."""
    status, event_code = split_status(data, status)
    time_text, codes = sheet_column(data, time), sheet_column(data, status)
    times = pd.to_numeric(time_text, errors="coerce").to_numpy(float, na_value=np.nan)
    if len(invalid := time_text[~(np.isfinite(times) & (times >= 0))].dropna()):
        raise InputError(
            f"the survival times in {time_text.name!r} must be non-negative numbers, "
            f"but the column holds {listing(map(repr, invalid.unique()), 3)}"
        )
    values = sorted(codes.dropna().unique())
    event_codes = _event_codes(str(codes.name), values, event_code)
    events = np.where(codes.isna(), np.nan, codes.isin(event_codes))
    if np.isnan(times + events).all():
        raise InputError(
            f"no sample has both a time in {time_text.name!r} and a status in {codes.name!r}; "
            "check these columns of the sample sheet"
        )
    censored_codes = [value for value in values if value not in event_codes]
    names = str(time_text.name), str(codes.name)
    outcome = Outcome(*names, event_codes, censored_codes, times, events)
    _require_times_for_both_statuses(outcome)
    return outcome


def _require_times_for_both_statuses(outcome: Outcome) -> None:
    """Raise InputError if omitting the samples without a time would bias the curves."""
    missing = (
        pd.Series(np.isnan(outcome.times)).groupby(outcome.events).agg(["sum", "size", "mean"])
    )
    worst = missing.loc[status := missing["mean"].idxmax()]
    if np.ptp(missing["mean"]) > MAX_MISSING_DIFFERENCE and worst["sum"] >= MIN_MISSING_TIMES:
        samples = "samples with an event" if status else "censored samples"
        raise InputError(
            f"{worst['sum']:,.0f} of the {worst['size']:,.0f} {samples} have no time in "
            f"{outcome.time_column!r}, and omitting them would bias the survival curves. Give one "
            "column that holds the time of the event or, for a censored sample, of the last "
            "follow-up"
        )


def split_status(data: Dataset, status: str) -> tuple[str, str | None]:
    """Return the name of the status column, and the codes of events if `status` states them."""
    names = [] if data.annotations is None else list(map(str, data.annotations))
    if "=" not in status or find_name(status, names) is not None:
        return status, None
    name, _, code = status.rpartition("=")
    return name, code


def _event_codes(column: str, values: list[str], stated: str | None) -> list[str]:
    """Return the values that mark an event. Raises InputError if the coding is ambiguous."""
    keys = {value: _normalised(value) for value in values}
    found = set(keys.values())
    if stated is not None:
        events = {_normalised(stated)} & found or set(map(_normalised, stated.split(",")))
        is_known = events <= found
    elif all(_EVENT.fullmatch(key) or _CENSORED.fullmatch(key) for key in found):
        events, is_known = set(filter(_EVENT.fullmatch, found)), True
    else:
        events = {"2"} if found == {"1", "2"} else _YES  # 1 and 2 are read as in R's Surv()
        is_known = (found == {"1", "2"} or found <= _YES | _NO) and not _NEGATED_NAME.search(column)
    if not is_known:
        raise InputError(
            f"cannot tell which value of the status column {column!r} marks an event: it holds "
            f"{listing(map(repr, values))}. Name the time column first and the status column "
            f"second, and write it as '{column}=VALUE', where VALUE marks an event; "
            "separate several such values with commas"
        )
    return [value for value in values if keys[value] in events]


def _normalised(code: str) -> str:
    """Return a code in lower case, without the number before a known word, as in "1:DECEASED"."""
    key = re.sub(r"\.0+$", "", code.strip().lower())
    word = key.partition(":")[2]
    return word if _EVENT.fullmatch(word) or _CENSORED.fullmatch(word) else key


def analyse_survival(outcome: Outcome, labels: np.ndarray, subjects: np.ndarray) -> Survival:
    """Compare the survival of the clusters, counting each subject once.

    A subject belongs to the most frequent cluster of its samples that have an outcome. The earlier
    sample wins a tie."""
    from statsmodels.duration.survfunc import survdiff

    columns = {"subject": subjects, "cluster": labels, "time": outcome.times}
    table = pd.DataFrame(columns | {"event": outcome.events}).dropna().query("cluster >= 0")
    votes = table.groupby(["subject", "cluster"])["time"].transform("size")
    table = table.iloc[np.argsort(-votes.to_numpy(), kind="stable")].drop_duplicates("subject")

    # A cluster with nobody at risk at the first event has no information, so R omits it too.
    first_event = table["time"][table["event"] == 1].min()
    tested = table[table.groupby("cluster")["time"].transform("max") >= first_event]
    statistic, p, dof = None, None, max(tested["cluster"].nunique() - 1, 0)
    if dof:
        with suppress(np.linalg.LinAlgError):  # everybody at risk has the event at the same time
            statistic = float(survdiff(tested["time"], tested["event"], tested["cluster"])[0])
            p = float(chdtrc(dof, statistic))  # statsmodels rounds a small p-value to 0
    n_omitted = len(np.unique(subjects)) - len(table)
    names = outcome.time_column, outcome.status_column, outcome.event_codes, outcome.censored_codes
    return Survival(*names, n_omitted, statistic, dof, p, _kaplan_meier(table))


def _kaplan_meier(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cluster and each time at which it has an event or a censoring."""
    from scipy.stats import CensoredData, ecdf

    rows = []
    for cluster, members in table.groupby("cluster"):
        curve = ecdf(CensoredData.right_censored(members["time"], members["event"] == 0)).sf
        counts = members.groupby("time")["event"].agg(["size", "sum"]).astype(int)
        at_risk = counts["size"][::-1].cumsum()[::-1]
        columns = at_risk, counts["sum"], counts["size"] - counts["sum"]
        values = zip(counts.index, *columns, curve.evaluate(counts.index), strict=True)
        rows += [(cluster, *each) for each in values]
    return pd.DataFrame(
        rows, columns=["cluster", "time", "at_risk", "events", "censored", "survival"]
    )
