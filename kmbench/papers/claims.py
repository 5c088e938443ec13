"""The two papers' published results and claims, read from claims.toml and tested on the runs."""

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
from kmbench.stats.verdicts import Difference, RowScores, Verdict, compare, row_scores

Selector = str | dict[str, Any]

# The measures that a claim can refer to, including a few that only the papers use.
CLAIM_MEASURES = MEASURES | {
    "iterations": replace(MEASURES["iterations"], better="lower"),
    "reached": SHARE_LOWEST_SSE,
    "work": replace(
        MEASURES["distances"],
        name="work",
        title="distance count multiplied by the number of features",
    ),
    "spread": Measure(
        "spread",
        "mean absolute deviation of accuracy",
        ".1f",
        "%",
        better="lower",
        margin=MEASURES["accuracy"].margin,
        extremes=lambda row, mean: (0, 0.5),
    ),
}
# From the verdict on a pair of rows to that on a claim, the least favourable first.
_SUPERIORITY_VERDICTS: dict[Verdict, str] = {
    "worse": "contradicted",
    "equal": "no difference",
    "untested": "untested",
    "undecided": "undecided",
    "better": "supported",
}
_EQUIVALENCE_VERDICTS: dict[Verdict, str] = {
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


class PaperCell(NamedTuple):
    """A cell of the first paper's tables, and where it falls among our trials."""

    correct: int
    percent: float
    within: bool  # whether it lies between the 5th and 95th percentiles of our trials


def paper_cell(row: Row) -> PaperCell | None:
    """Return the paper's cell for this row, if the row replicates the paper's experiment."""
    published = papers()["figures"].get(row.data.name, {}).get(row.method.name)
    if not (published and row.count and row.method.uses_defaults and _as_published(row)):
        return None
    count, percent = published
    low, high = row.usual_range("correct")
    return PaperCell(count, percent, bool(low <= count <= high))


def paper_columns(result: Result) -> pd.DataFrame:
    """Return the columns of summary.csv that hold the paper's figures."""
    cells = [paper_cell(row) for row in result.rows]
    columns = {
        "paper_correct": [cell.correct if cell else np.nan for cell in cells],
        "paper_accuracy": [cell.percent / 100 if cell else np.nan for cell in cells],
        "paper_within_range": [cell.within if cell else None for cell in cells],
    }
    return pd.DataFrame(columns)


def replicated_rows(comparisons: Sequence[Comparison]) -> dict[str, dict[str, Row]]:
    """Return the row with the most trials for each replicated cell of the first paper, by data set
    and algorithm, in the paper's order."""
    rows = [row for each in comparisons for row in each.rows.values() if paper_cell(row)]
    largest = {(row.data.name, row.method.name): row for row in sorted(rows, key=lambda r: r.count)}
    tables = {
        dataset: {name: largest[dataset, name] for name in cells if (dataset, name) in largest}
        for dataset, cells in papers()["figures"].items()
    }
    return {dataset: table for dataset, table in tables.items() if table}


def _as_published(row: Row) -> bool:
    """Return whether the row uses built-in data and, if that is the first paper's, k = 2 with no
    preprocessing."""
    unchanged = (row.data.pipeline, row.k) == ("none", 2)
    return row.data.builtin and (unchanged or row.data.name not in papers()["figures"])


@dataclass(frozen=True)
class Claim:
    """A claim of one of the papers. claims.toml explains the fields."""

    paper: str
    text: str
    measure: str
    better: list[Selector]
    than: list[Selector]
    data: list[str]
    than_on: str = ""
    same: bool = False
    main: bool = False


class ClaimVerdict(NamedTuple):
    """A verdict on a claim, and the pair of rows that is least favourable to the claim."""

    verdict: str  # one of CLAIM_VERDICTS
    claimed_better: Row
    competitor: Row
    difference: Interval


class Judgement(NamedTuple):
    """The verdicts on one claim for one comparison."""

    claim: Claim
    comparison: Comparison
    on_these_samples: ClaimVerdict
    on_new_samples: ClaimVerdict | None  # None for a property of the given data, such as its SSE


def judge(comparisons: Sequence[Comparison]) -> list[Judgement]:
    """Judge each claim, wherever all the methods that it names have run."""
    usable = [each for each in comparisons if all(map(_as_published, each.rows.values()))]
    judgements: list[Judgement] = []
    for claim in (Claim(**fields) for fields in papers()["claims"]):
        for pattern, comparison in product(claim.data, usable):
            matching = (each for each in usable if each.data.name == claim.than_on)
            other = next(matching, None) if claim.than_on else comparison
            if other and re.fullmatch(pattern, comparison.data.name):
                judgements += _judge_on(claim, comparison, other)
    return judgements


def _judge_on(claim: Claim, comparison: Comparison, other: Comparison) -> Iterator[Judgement]:
    scores, other_scores = (_claim_scores(each, claim.measure) for each in (comparison, other))
    pairs = []
    for better, than in product(claim.better, claim.than):
        candidates = product(_select(better, scores), _select(than, other_scores))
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


def _claim_scores(comparison: Comparison, measure: str) -> list[RowScores]:
    values_of = {"spread": _deviations_of_accuracy, "work": _work}.get(measure)
    return list(row_scores(comparison, CLAIM_MEASURES[measure], values_of).values())


def _work(row: Row) -> np.ndarray:
    return row.values("distances") * row.data.n_features


def _deviations_of_accuracy(row: Row) -> np.ndarray:
    accuracy = row.values("accuracy")
    return abs(accuracy - np.median(accuracy)) if row.count else accuracy


def _select(selector: Selector, rows: Sequence[RowScores]) -> list[RowScores]:
    """Return the rows that a claim's selector names, the one with the most trials first."""
    wanted = {"name": selector, "uses_defaults": True} if isinstance(selector, str) else selector
    found = []
    for each in rows:
        attributes = each.row.method.parameters | vars(each.row.method)
        if each.row.count and all(attributes.get(key) == value for key, value in wanted.items()):
            found.append(each)
    return sorted(found, key=lambda each: -each.row.count)


def _differ_only_in(selector: Selector, a: RowScores, b: RowScores) -> bool:
    """Return whether two configurations differ only in the parameters that the selector names."""
    if isinstance(selector, str):
        return True
    first, second = ({"n_init": 1} | each.row.method.parameters for each in (a, b))
    return all(first[name] == second[name] for name in (first.keys() & second) - selector.keys())


def _least_favourable(
    claim: Claim, pairs: Sequence[tuple[RowScores, RowScores, Difference]], on_new_samples: bool
) -> ClaimVerdict:
    claim_verdicts = _EQUIVALENCE_VERDICTS if claim.same else _SUPERIORITY_VERDICTS
    ranked = []
    for a, b, difference in pairs:
        verdict = difference.verdict if on_new_samples else difference.verdict_across_seeds
        interval = difference.resampled if on_new_samples else difference.across_seeds
        support = -abs(interval.value) if claim.same else a.measure.direction * interval.value
        finding = ClaimVerdict(claim_verdicts[verdict], a.row, b.row, interval)
        ranked.append(((list(claim_verdicts).index(verdict), support), finding))
    return min(ranked, key=lambda each: each[0])[1]
