"""The two papers' figures and claims, which are data in papers.toml, judged from the runs."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kmbench.core.result import Result, Row
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import Interval
from kmbench.stats.measures import MEASURES, SHARE_LOWEST_SSE, Measure
from kmbench.stats.verdicts import Difference, Measured, Verdict, compare, measured

Selector = str | dict[str, Any]

# What a claim can be about: the measures, and a few more that only the papers speak of.
CLAIM_MEASURES = MEASURES | {
    "iterations": replace(MEASURES["iterations"], better="lower"),
    "reached": SHARE_LOWEST_SSE,
    "spread": Measure(
        "spread",
        "spread in accuracy",
        ".1f",
        "%",
        better="lower",
        margin=MEASURES["accuracy"].margin,
        extremes=lambda row, mean: (0, 0.5),
    ),
}
# From the verdict on a pair of rows to that on a claim, the least favourable first.
_OF_AN_ADVANTAGE: dict[Verdict, str] = {
    "worse": "contradicted",
    "equal": "no difference",
    "untested": "untested",
    "undecided": "undecided",
    "better": "supported",
}
_OF_NO_DIFFERENCE: dict[Verdict, str] = {
    "worse": "contradicted",
    "better": "contradicted",
    "untested": "untested",
    "undecided": "undecided",
    "equal": "supported",
}
CLAIM_VERDICTS = ("supported", "contradicted", "no difference", "undecided", "untested")


@cache
def papers() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Cell(NamedTuple):
    """A cell of the first paper's tables, and where it falls among our trials."""

    correct: int
    percent: float
    within: bool  # our 5th to 95th percentile
    verdict: str


def paper_cell(row: Row) -> Cell | None:
    """Return the paper's cell for this row, if the row repeats the paper's experiment."""
    printed = papers()["figures"].get(row.data.name, {}).get(row.method.name)
    if not (printed and row.count and row.method.uses_defaults and _as_published(row)):
        return None
    count, percent = printed
    low, high = row.usual_range("correct")
    within = bool(low <= count <= high)
    verdict = "outside" if not within else "reproduced" if low == high else "consistent"
    return Cell(count, percent, within, verdict)


def paper_columns(result: Result) -> pd.DataFrame:
    """Return the columns of summary.csv that hold the paper's figures."""
    cells = [paper_cell(row) for row in result.rows]
    columns = {
        "paper_correct": [cell.correct if cell else np.nan for cell in cells],
        "paper_accuracy": [cell.percent / 100 if cell else np.nan for cell in cells],
        "paper_within_range": [cell.within if cell else None for cell in cells],
    }
    return pd.DataFrame(columns)


def repeated_rows(comparisons: Sequence[Comparison]) -> dict[str, dict[str, Row]]:
    """Return the fullest row for each cell of the first paper that was repeated, by data set and
    algorithm, in the paper's order."""
    rows = [row for each in comparisons for row in each.rows.values() if paper_cell(row)]
    fullest = {(row.data.name, row.method.name): row for row in sorted(rows, key=lambda r: r.count)}
    tables = {
        dataset: {name: fullest[dataset, name] for name in cells if (dataset, name) in fullest}
        for dataset, cells in papers()["figures"].items()
    }
    return {dataset: table for dataset, table in tables.items() if table}


def _as_published(row: Row) -> bool:
    """False for a user's data, and for the first paper's under another k or any preprocessing."""
    untouched = (row.data.pipeline, row.k) == ("none", 2)
    return row.data.builtin and (untouched or row.data.name not in papers()["figures"])


@dataclass(frozen=True)
class Claim:
    """papers.toml explains the fields."""

    paper: str
    text: str
    measure: str
    better: list[Selector]
    than: list[Selector]
    data: list[str]
    than_on: str = ""
    same: bool = False
    main: bool = False


class Finding(NamedTuple):
    """A verdict on a claim, and the pair of rows that suits the claim least."""

    verdict: str  # one of CLAIM_VERDICTS
    ours: Row
    rival: Row
    difference: Interval


class Judgement(NamedTuple):
    claim: Claim
    comparison: Comparison
    on_these_samples: Finding
    on_new_samples: Finding | None  # None for a property of the data at hand, such as its SSE


def judge(comparisons: Sequence[Comparison]) -> list[Judgement]:
    """Judge each claim, wherever all the methods that it names have run."""
    usable = [each for each in comparisons if all(map(_as_published, each.rows.values()))]
    judgements: list[Judgement] = []
    for claim in (Claim(**fields) for fields in papers()["claims"]):
        for pattern, comparison in product(claim.data, usable):
            homes = (each for each in usable if each.data.name == claim.than_on)
            other = next(homes, None) if claim.than_on else comparison
            if other and re.fullmatch(pattern, comparison.data.name):
                judgements += _judge_on(claim, comparison, other)
    return judgements


def _judge_on(claim: Claim, comparison: Comparison, other: Comparison) -> Iterator[Judgement]:
    ours, rivals = (_measured(each, claim.measure) for each in (comparison, other))
    pairs = []
    for better, than in product(claim.better, claim.than):
        candidates = product(_select(better, ours), _select(than, rivals))
        pair = next((pair for pair in candidates if _differ_only_in(better, *pair)), None)
        if pair is None:
            return
        pairs.append((*pair, compare(*pair, len(claim.better) * len(claim.than))))
    resampled = CLAIM_MEASURES[claim.measure].judged_on_subsamples
    yield Judgement(
        claim,
        comparison,
        _least_favourable(claim, pairs, on_new_samples=False),
        _least_favourable(claim, pairs, on_new_samples=True) if resampled else None,
    )


def _measured(comparison: Comparison, measure: str) -> list[Measured]:
    values_of = _deviations_of_accuracy if measure == "spread" else None
    return list(measured(comparison, CLAIM_MEASURES[measure], values_of).values())


def _deviations_of_accuracy(row: Row) -> np.ndarray:
    accuracy = row.values("accuracy")
    return abs(accuracy - np.median(accuracy)) if row.count else accuracy


def _select(selector: Selector, rows: Sequence[Measured]) -> list[Measured]:
    """Return the rows that a claim's selector names, the one with the most trials first."""
    wanted = {"name": selector, "uses_defaults": True} if isinstance(selector, str) else selector
    found = []
    for each in rows:
        facts = each.row.method.parameters | vars(each.row.method)
        if each.row.count and all(facts.get(key) == value for key, value in wanted.items()):
            found.append(each)
    return sorted(found, key=lambda each: -each.row.count)


def _differ_only_in(selector: Selector, a: Measured, b: Measured) -> bool:
    """Two settings of one method must differ in nothing but what the claim is about."""
    if isinstance(selector, str):
        return True
    ours, theirs = a.row.method.parameters, b.row.method.parameters
    return all(ours[name] == theirs[name] for name in (ours.keys() & theirs) - selector.keys())


def _least_favourable(
    claim: Claim, pairs: Sequence[tuple[Measured, Measured, Difference]], on_new_samples: bool
) -> Finding:
    words = _OF_NO_DIFFERENCE if claim.same else _OF_AN_ADVANTAGE
    ranked = []
    for a, b, difference in pairs:
        verdict = difference.verdict if on_new_samples else difference.verdict_over_seeds
        interval = difference.resampled if on_new_samples else difference.over_seeds
        support = -abs(interval.value) if claim.same else a.measure.direction * interval.value
        finding = Finding(words[verdict], a.row, b.row, interval)
        ranked.append(((list(words).index(verdict), support), finding))
    return min(ranked, key=lambda each: each[0])[1]
