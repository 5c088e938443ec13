"""The sentences that a report leads with."""

from collections.abc import Iterator, Sequence
from math import isnan

from kmbench.core.result import Row
from kmbench.errors import counted
from kmbench.report import units
from kmbench.report.blocks import decimals, formatter, listed, percent, tally
from kmbench.report.notes import HOW_TO_RESAMPLE, too_few_trials
from kmbench.report.tables import Line
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import ALPHA, MIN_SUBSAMPLES, MIN_TRIALS, ROUNDING
from kmbench.stats.ranking import Ranking
from kmbench.stats.verdicts import VERDICTS, BestRows, best_rows, by_pipeline

_UNLIKE = "The rows did not all run alike, so their times compare implementations too."

p_value = formatter("{:.2g}")


def finding(group: Sequence[Comparison], lines: Sequence[Line]) -> str:
    """Return the answer for one data set and k, under one pipeline or several."""
    first, title = group[0], _title_of(group)
    if not any(line["trials"] for line in lines):
        return f"On {title}, every trial failed."
    if (best := best_rows(group)) is None:
        return f"On {title}, no row's {first.measure.title} can be compared."
    lead = f"the best {first.measure.average} {first.measure.title} is {_best_by(group, best)}"
    if below := below_majority(title, _rows_of(group)):
        sentences = [below, f"Among them, {lead}."]
    elif first.measure.name == "accuracy":
        majority = percent(first.data.majority_accuracy)
        sentences = [f"On {title}, {lead}; always guessing the largest class scores {majority}."]
    else:
        sentences = [f"On {title}, {lead}."]
    if len(lines) > 1:
        sentences.append(_standing(best, group))
    if len(group) == 1:
        sentences += _about_the_baseline(first, lines)
    if failed := sum(line["failed"] for line in lines):
        sentences.append(f"The means leave out {counted(failed, 'failed trial')}.")
    return " ".join([*sentences, *_caveat(group)])


def _caveat(comparisons: Sequence[Comparison]) -> list[str]:
    """Return a sentence for a finding about the times of unlike rows, or else none."""
    timed = by_pipeline([each for each in comparisons if each.measure.is_time])
    kinds = ({row.ran_as for row in _rows_of(group) if row.count} for group in timed)
    return [_UNLIKE] if any(len(each) > 1 for each in kinds) else []


def _rows_of(group: Sequence[Comparison]) -> list[Row]:
    return [row for each in group for row in each.rows.values()]


def _title_of(group: Sequence[Comparison]) -> str:
    """Return a group's title, which names a pipeline only if it has just one."""
    title = group[0].title
    return title.replace(f", {group[0].data.pipeline}", "", 1) if len(group) > 1 else title


def below_majority(title: str, rows: Sequence[Row]) -> str:
    """Return a sentence if all these rows of one data set are below its majority class."""
    means = [row.mean("accuracy") for row in rows if row.count]
    majority = rows[0].data.majority_accuracy
    if not (means and all(mean < majority - ROUNDING for mean in means)):
        return ""
    return (
        f"On {title}, every method is below the majority class: always guessing it scores "
        f"{percent(majority)}."
    )


def _best_by(group: Sequence[Comparison], best: BestRows) -> str:
    def name(row: Row) -> str:
        return f"{row.label} after {row.data.pipeline}" if len(group) > 1 else row.label

    average = units.amount(group[0].measure)(best.average)
    return f"{average}, by {listed([name(row) for row in best.rows])}"


def _standing(best: BestRows, group: Sequence[Comparison]) -> str:
    """Return whether the best rows' lead can be relied on."""
    measure, rows = group[0].measure, _rows_of(group)
    noun = "pair of pipeline and method" if len(group) > 1 else "method"
    where = "on new samples" if measure.judged_on_subsamples else "over seeds"
    where = "in time" if measure.is_time else where
    others, beaten = len(rows) - len(best.rows), best.verdicts.count("better")
    if not others:
        return f"None stands out: every {noun} has that {measure.average}."
    if not best.verdicts:
        return f"No other {noun} can be compared."
    if set(best.verdicts) == {"untested"}:
        drawn = all(row.subsample_count >= MIN_SUBSAMPLES for row in rows if row.count)
        advice = ", since trials on the draws failed" if drawn else f"; set {HOW_TO_RESAMPLE}"
        return f"Whether that holds {where} is untested{advice}."
    if beaten == others:
        return f"That stands out: it is better than the rest {where}."
    if beaten:
        return f"That is reliably better than {beaten:,} of the other {others:,} {where}."
    if where == "over seeds" and too_few_trials(group):
        return f"To tell whether that holds over seeds takes {MIN_TRIALS} trials."
    return f"None stands out: no {noun} is reliably behind that {where}."


def _about_the_baseline(comparison: Comparison, lines: Sequence[Line]) -> Iterator[str]:
    baseline = comparison.baseline
    if verdicts := tally([line["verdict"] for line in lines], *VERDICTS):
        yield f"Against {baseline}: {verdicts}."
    low, high = comparison.rows[baseline].usual_range("correct")
    if comparison.measure.name == "accuracy" and high > low:
        yield (
            f"The seed alone moves {baseline} between {low:,.0f} and {high:,.0f} correct samples "
            f"of {len(comparison.data.samples):,} (5th to 95th percentile)."
        )


def extremes(comparisons: Sequence[Comparison]) -> str:
    """Return how far a sweep over k or pipelines moves the result on one data set."""
    measure = comparisons[0].measure
    what, write = "The silhouette", decimals  # the SSE itself falls with k
    if not measure.from_labels:
        what, write = units.name(measure, measure.average), units.amount(measure)
    scores = {
        f"{label} on {each.title}": score
        for each in comparisons
        for label, row in each.rows.items()
        if not isnan(score := row.silhouette if measure.from_labels else each.average(row))
    }
    if not scores:
        return ""
    low, high = (pick(scores, key=scores.__getitem__) for pick in (min, max))
    return f"{what} runs from {write(scores[low])} ({low}) to {write(scores[high])} ({high})."


def conclusion(ranking: Ranking) -> str:
    """Return what a ranking across studies shows."""
    table, studies = ranking.table, f"{len(ranking.studies)} studies"
    text = (
        f"Over {studies}, the best mean rank by {ranking.measure.title}, "
        f"{table['rank'].iloc[0]:.2f} among {len(table)} algorithms, is that of "
        f"{_first_ranked(ranking)}. "
    )
    text += "".join(f"{each} " for each in _caveat(ranking.comparisons))
    if not ranking.decidable:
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


def one_line(
    comparisons: Sequence[Comparison], lines: Sequence[Line], ranking: Ranking | None
) -> str:
    """Return the gist of a whole config."""
    parts = []
    first = comparisons[0]
    if ranking:
        parts.append(f"best mean rank, {_first_ranked(ranking)}")
    elif len(comparisons) == 1 and (best := best_rows(comparisons)):
        average = f"{first.measure.average} {first.measure.title}"
        parts.append(f"best {average} {_best_by(comparisons, best)}")
    if verdicts := tally([line["verdict"] for line in lines], *VERDICTS):
        parts.append(f"against {first.baseline}: {verdicts}")
    if verdicts := tally([line.get("pipeline_verdict", "") for line in lines], *VERDICTS):
        parts.append(f"against the pipeline {first.data.pipeline}: {verdicts}")
    if failed := sum(line["failed"] for line in lines):
        parts.append(counted(failed, "failed trial"))
    if _caveat(comparisons):
        parts.append("unlike implementations")
    return "; ".join(parts) or counted(len(lines), "row")
