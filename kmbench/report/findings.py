"""The sentences that state a benchmark's findings, at the start of its report."""

from collections.abc import Iterator, Sequence
from math import isnan

import pandas as pd

from kmbench.core.result import Row
from kmbench.errors import counted
from kmbench.report import units
from kmbench.report.formatting import decimals, listed, p_value, percent, tally
from kmbench.report.notes import HOW_TO_RESAMPLE, too_few_trials
from kmbench.stats.comparison import Comparison, rows_of
from kmbench.stats.intervals import ALPHA, MIN_SUBSAMPLES, MIN_TRIALS, ROUNDING
from kmbench.stats.ranking import Ranking
from kmbench.stats.verdicts import VERDICTS, BestRows, best_rows, by_pipeline

_TIMING_CAVEAT = "The rows did not all run alike, so their times compare implementations too."


def finding(group: Sequence[Comparison], summary: pd.DataFrame) -> str:
    """Return the finding for one data set and k, under one pipeline or several.

    `summary` holds the lines of summary.csv for the group's rows."""
    first, title = group[0], _title_of(group)
    if not summary["trials"].any():
        return f"On {title}, every trial failed."
    if (best := best_rows(group)) is None:
        return f"On {title}, no row's {first.measure.title} can be compared."
    average = f"{first.measure.average} {first.measure.title}"
    lead = f"the best {average} is {_best_average_and_rows(group, best)}"
    if below := below_majority(title, rows_of(group)):
        sentences = [below, f"Among them, {lead}."]
    elif first.measure.counts_correct_samples:
        majority = percent(first.data.majority_accuracy)
        sentences = [f"On {title}, {lead}; always guessing the largest class scores {majority}."]
    else:
        sentences = [f"On {title}, {lead}."]
    if len(summary) > 1:
        sentences.append(_significance(best, group))
    if len(group) == 1:
        sentences += _baseline_sentences(first, summary)
    if failed := int(summary["failed"].sum()):
        sentences.append(f"The means leave out {counted(failed, 'failed trial')}.")
    return " ".join([*sentences, *_timing_caveat(group)])


def measure_failures(rows: Sequence[Row]) -> str:
    """Return a sentence if a user's measure has failed in any trial."""
    if not (count := sum(row.measure_failures for row in rows)):
        return ""
    return (
        f"A user-defined measure failed in {counted(count, 'trial')}, which its means leave out. "
        "The table of failed trials has the messages."
    )


def _timing_caveat(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the caveat, in a list, if the times of different implementations are compared."""
    timed = by_pipeline([each for each in comparisons if each.measure.is_time])
    kinds = ({row.ran_as for row in rows_of(group) if row.count} for group in timed)
    return [_TIMING_CAVEAT] if any(len(each) > 1 for each in kinds) else []


def _title_of(group: Sequence[Comparison]) -> str:
    """Return a group's title, which names a pipeline only if it has just one."""
    title = group[0].title
    return title.replace(f", {group[0].data.pipeline}", "", 1) if len(group) > 1 else title


def below_majority(title: str, rows: Sequence[Row]) -> str:
    """Return a sentence if every row's mean accuracy is below the majority-class baseline."""
    means = [row.mean("accuracy") for row in rows if row.count]
    majority = rows[0].data.majority_accuracy
    if not (means and all(mean < majority - ROUNDING for mean in means)):
        return ""
    return (
        f"On {title}, every method is below the majority class: always guessing it scores "
        f"{percent(majority)}."
    )


def _best_average_and_rows(group: Sequence[Comparison], best: BestRows) -> str:
    def name(row: Row) -> str:
        return f"{row.title} after {row.data.pipeline}" if len(group) > 1 else row.title

    average = units.with_unit(group[0].measure)(best.average)
    return f"{average}, by {listed([name(row) for row in best.rows])}"


def _significance(best: BestRows, group: Sequence[Comparison]) -> str:
    """Return a sentence on whether the best rows are significantly better than the others."""
    measure, rows = group[0].measure, rows_of(group)
    noun = "pair of pipeline and method" if len(group) > 1 else "method"
    where = "on new samples" if measure.judged_on_subsamples else "over seeds"
    where = "in time" if measure.is_time else where
    others, beaten = len(rows) - len(best.rows), best.verdicts.count("better")
    if not others:
        return f"None stands out: every {noun} has that {measure.average}."
    if not best.verdicts:
        return f"No other {noun} can be compared."
    if set(best.verdicts) == {"untested"}:
        subsampled = all(row.subsample_count >= MIN_SUBSAMPLES for row in rows if row.count)
        advice = ", since trials on the draws failed" if subsampled else f"; set {HOW_TO_RESAMPLE}"
        return f"Whether that holds {where} is untested{advice}."
    if beaten == others:
        return f"That stands out: it is better than the rest {where}."
    if beaten:
        return f"That is reliably better than {beaten:,} of the other {others:,} {where}."
    if where == "over seeds" and too_few_trials(group):
        return f"To tell whether that holds over seeds takes {MIN_TRIALS} trials."
    return f"None stands out: no {noun} is reliably behind that {where}."


def _baseline_sentences(comparison: Comparison, summary: pd.DataFrame) -> Iterator[str]:
    baseline = comparison.baseline
    if verdicts := tally(list(summary["verdict"]), *VERDICTS):
        yield f"Against {baseline}: {verdicts}."
    low, high = comparison.rows[baseline].usual_range("correct")
    if comparison.measure.counts_correct_samples and high > low:
        yield (
            f"The seed alone moves {baseline} between {low:,.0f} and {high:,.0f} correct samples "
            f"of {comparison.data.n_labelled:,} (5th to 95th percentile)."
        )


def sweep_range(comparisons: Sequence[Comparison]) -> str:
    """Return a sentence on the range of results in a sweep over k or pipelines on one data set."""
    measure = comparisons[0].measure
    subject, write = "The silhouette", decimals  # the SSE decreases with k, so it cannot be used
    if not measure.from_labels:
        subject, write = units.name(measure, measure.average), units.with_unit(measure)
    scores = {
        f"{label} on {each.title}": score
        for each in comparisons
        for label, row in each.rows.items()
        if not isnan(score := row.silhouette if measure.from_labels else each.average(row))
    }
    if not scores:
        return ""
    low, high = (pick(scores, key=scores.__getitem__) for pick in (min, max))
    return f"{subject} runs from {write(scores[low])} ({low}) to {write(scores[high])} ({high})."


def ranking_conclusion(ranking: Ranking) -> str:
    """Return the sentences on the best mean rank across studies, and on the rank tests."""
    table, studies = ranking.table, f"{len(ranking.studies)} studies"
    text = (
        f"Over {studies}, the best mean rank by {ranking.measure.title}, "
        f"{table['rank'].iloc[0]:.2f} among {len(table)} algorithms, is that of "
        f"{_first_ranked(ranking)}. "
    )
    text += "".join(f"{each} " for each in _timing_caveat(ranking.comparisons))
    if not ranking.testable:
        return text + f"That is too few studies for a test against {ranking.baseline} to decide."
    if not isnan(ranking.friedman_p):
        text += f"Friedman's test gives p = {p_value(ranking.friedman_p)}. "
    differing = table[table["p"] < ALPHA]
    ahead = differing["wins"] > differing["losses"]
    sides = {"better": list(differing.index[ahead]), "worse": list(differing.index[~ahead])}
    found = [f"{listed(names)} {side}" for side, names in sides.items() if names]
    return text + (
        f"Against {ranking.baseline}, Wilcoxon's test with Holm's correction finds "
        f"{', and '.join(found) or 'no difference'}."
    )


def _first_ranked(ranking: Ranking) -> str:
    ranks = ranking.table["rank"]
    return listed(list(ranks.index[ranks == ranks.iloc[0]]))


def one_line_summary(
    comparisons: Sequence[Comparison], summary: pd.DataFrame, ranking: Ranking | None
) -> str:
    """Return one line that summarises a whole config, for the report of `compare`."""
    parts = []
    first = comparisons[0]
    if ranking:
        parts.append(f"best mean rank, {_first_ranked(ranking)}")
    elif len(comparisons) == 1 and (best := best_rows(comparisons)):
        average = f"{first.measure.average} {first.measure.title}"
        parts.append(f"best {average} {_best_average_and_rows(comparisons, best)}")
    if verdicts := tally(list(summary["verdict"]), *VERDICTS):
        parts.append(f"against {first.baseline}: {verdicts}")
    if verdicts := tally(list(summary.get("pipeline_verdict", [])), *VERDICTS):
        parts.append(f"against the pipeline {first.data.pipeline}: {verdicts}")
    if failed := int(summary["failed"].sum()):
        parts.append(counted(failed, "failed trial"))
    if _timing_caveat(comparisons):
        parts.append("unlike implementations")
    return "; ".join(parts) or counted(len(summary), "row")
