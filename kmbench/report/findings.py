"""The sentences that state a benchmark's findings, at the start of its report."""

from collections.abc import Iterator, Sequence
from math import isnan

import pandas as pd

from kmbench.core.result import Row
from kmbench.errors import counted
from kmbench.report import units
from kmbench.report.formatting import decimals, listed, p_value, percent
from kmbench.report.notes import HOW_TO_RESAMPLE, too_few_trials
from kmbench.stats.comparison import Comparison, by_measure, rows_of
from kmbench.stats.intervals import ALPHA, MIN_SUBSAMPLES, MIN_TRIALS, ROUNDING
from kmbench.stats.measures import Measure
from kmbench.stats.ranking import Ranking, mean_ranks, ranking_of
from kmbench.stats.verdicts import BestRows, best_rows, by_pipeline

_TIMING_CAVEAT = (
    "The methods run different code, so their times reflect the implementations as well as the "
    "algorithms."
)


def finding(group: Sequence[Comparison], summary: pd.DataFrame) -> str:
    """Return the finding for one data set and k, under one pipeline or several.

    `summary` holds the lines of summary.csv for the group's rows."""
    first, title = group[0], _title_of(group)
    if not summary["trials"].any():
        return f"On {title}, every trial failed."
    if (best := best_rows(group)) is None:
        return f"On {title}, no method has a comparable {first.measure.title}."
    sentences = [f"On {title}, {_best_average(group, best)}."]
    if below := below_majority(title, rows_of(group)):
        sentences = [below, f"Among them, {_best_average(group, best)}."]
    elif first.measure.counts_correct_samples:
        sentences.append(f"The majority-class baseline is {percent(first.data.majority_accuracy)}.")
    if len(summary) > 1:
        sentences.append(_significance(best, group))
    if len(group) == 1 and len(summary) > 2:  # of two methods, the previous sentence says it all
        sentences += _baseline_sentences(first, summary)
    if failed := int(summary["failed"].sum()):
        sentences.append(f"The averages exclude {counted(failed, 'failed trial')}.")
    return " ".join([*sentences, *timing_caveat(group)])


def seeds_and_samples(comparisons: Sequence[Comparison]) -> str:
    """Return the explanation of verdicts that are based on subsamples, if there are any."""
    tested = [x for x in comparisons if x.measure.judged_on_subsamples and len(x.rows) > 1]
    if not any(row.subsample_count >= MIN_SUBSAMPLES for row in rows_of(tested)):
        return ""
    return (
        "To estimate what would hold for new samples, each method was also refitted to random "
        "halves of the samples. More seeds do not increase the sample size, so a difference that "
        'is clear across seeds can still be "undecided" (not significant) for new samples.'
    )


def measure_failures(rows: Sequence[Row]) -> str:
    """Return a sentence if a user's measure has failed in any trial."""
    if not (count := sum(row.measure_failures for row in rows)):
        return ""
    return (
        f"A user-defined measure failed in {counted(count, 'trial')}, which its means exclude. "
        "The table of failed trials lists the error messages."
    )


def timing_caveat(comparisons: Sequence[Comparison]) -> list[str]:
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
        f"On {title}, every method is less accurate than the majority-class baseline "
        f"({percent(majority)}), which puts all samples in one cluster."
    )


def _best_names(group: Sequence[Comparison], best: BestRows) -> list[str]:
    return [f"{x.title} after {x.data.pipeline}" if len(group) > 1 else x.title for x in best.rows]


def _best_average(group: Sequence[Comparison], best: BestRows) -> str:
    """Return a clause that names the best methods and gives their average."""
    measure, names = group[0].measure, _best_names(group, best)
    value = units.with_unit(measure)(best.average)
    if measure.counts_correct_samples:
        samples = group[0].data.n_labelled
        value += f" ({round(best.average * samples, 1):,g} of {samples:,} samples)"
    average = f"{measure.average} {measure.title}"
    if len(rows_of(group)) == 1:
        return f"the {average} of {names[0]} is {value}"
    extreme = "highest" if measure.direction > 0 else "lowest"
    return f"{listed(names)} {'share' if names[1:] else 'has'} the {extreme} {average}, {value}"


def _are(names: Sequence[str]) -> str:
    """Return the subject and verb of a clause, as in "a and b are" or "no method is"."""
    return f"{listed(names or ['no method'])} {'are' if names[1:] else 'is'}"


def _better_and_worse(measure: Measure) -> tuple[str, str]:
    if measure.counts_correct_samples:
        return "more accurate", "less accurate"
    return ("faster", "slower") if measure.is_time else ("better", "worse")


def _needs_more_trials(group: Sequence[Comparison]) -> bool:
    measure = group[0].measure
    return not (measure.judged_on_subsamples or measure.is_time) and too_few_trials(group)


def _significance(best: BestRows, group: Sequence[Comparison]) -> str:
    """Return a sentence on whether the best rows are significantly better than the others."""
    measure, rows = group[0].measure, rows_of(group)
    noun = "pipeline-method combination" if len(group) > 1 else "method"
    others, beaten = len(rows) - len(best.rows), best.verdicts.count("better")
    if not others:
        return f"All the {noun}s are tied."
    if not best.verdicts:
        return f"No other {noun} has a comparable result."
    if set(best.verdicts) == {"untested"}:
        if all(row.subsample_count >= MIN_SUBSAMPLES for row in rows if row.count):
            return "Significance was not tested, because trials on the subsamples failed."
        return f"Significance was not tested; to test it, set {HOW_TO_RESAMPLE}."
    if not beaten and _needs_more_trials(group):
        return f"A significance test needs at least {MIN_TRIALS} trials of each method."
    # Only the first of several tied rows is tested.
    subject, (better, _) = _best_names(group, best)[0], _better_and_worse(measure)
    rest = f"the {others:,} other {noun}s" if others > 1 else f"the other {noun}"
    if not beaten:
        return f"{subject} is not significantly {better} than {'any of ' * (others > 1)}{rest}."
    share = "" if beaten == others else f"{beaten:,} of "
    return f"{subject} is significantly {better} than {share}{rest}."


def _baseline_sentences(comparison: Comparison, summary: pd.DataFrame) -> Iterator[str]:
    """Yield the sentences that name the methods which differ significantly from the baseline."""
    ahead, behind, untested = (
        list(summary["algorithm"][summary["verdict"] == verdict])
        for verdict in ("better", "worse", "untested")
    )
    baseline, (better, worse) = comparison.baseline, _better_and_worse(comparison.measure)
    if len(untested) == len(summary) - 1:
        return
    if ahead or behind:
        yield (
            f"Compared with {baseline}, {_are(ahead)} significantly {better}, and "
            f"{_are(behind)} significantly {worse}."
        )
    elif not _needs_more_trials([comparison]):
        yield f"No method differs significantly from {baseline}."
    if untested:
        yield f"{listed(untested)} could not be tested."


def sweep_range(comparisons: Sequence[Comparison]) -> str:
    """Return a sentence on the range of results in a sweep over k or pipelines on one data set."""
    measure = comparisons[0].measure
    # The SSE decreases with k, so it cannot be compared across a sweep.
    subject, write = "The silhouette of the best trial", decimals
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
    return f"{subject} ranges from {write(scores[low])} ({low}) to {write(scores[high])} ({high})."


def ranking_conclusion(ranking: Ranking) -> str:
    """Return the sentences on the best mean rank across studies, and on the rank tests."""
    table, first = ranking.table, _first_ranked(ranking.table["rank"])
    sentences = [
        f"Across {len(ranking.studies)} data sets, {listed(first)} "
        f"{'share' if first[1:] else 'has'} the best mean rank by {ranking.measure.title}: "
        f"{table['rank'].iloc[0]:.2f}, on a scale from 1 (best) to {len(table)}.",
        *timing_caveat(ranking.comparisons),
    ]
    if not ranking.testable:
        sentences.append("There are too few data sets for a significance test of the ranks.")
        return " ".join(sentences)
    if not isnan(p := ranking.friedman_p):
        differ = "differ" if p < ALPHA else "do not differ"
        sentences.append(f"The ranks {differ} significantly (Friedman test, p = {p_value(p)}).")
    differing = table[table["p"] < ALPHA]
    ahead = differing["wins"] > differing["losses"]
    sentences.append(
        f"Compared with {ranking.baseline}, {_are(list(differing.index[ahead]))} significantly "
        f"better, and {_are(list(differing.index[~ahead]))} significantly worse (Wilcoxon "
        "signed-rank test with Holm's correction)."
    )
    return " ".join(sentences)


def _first_ranked(ranks: pd.Series) -> list[str]:
    return list(ranks.index[ranks == ranks.min()])


def best_methods(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the methods with the best average or, across several tables, the best mean rank."""
    if len(comparisons) == 1:
        best = best_rows(comparisons)
        return _best_names(comparisons, best) if best else []
    if ranking := ranking_of(comparisons):
        return _first_ranked(ranking.table["rank"])
    return _first_ranked(mean_ranks(by_measure(comparisons)[0][1]))


def one_line_summary(comparisons: Sequence[Comparison]) -> str:
    """Return a clause that names a config's best methods, which `compare` prints as it proceeds."""
    if not (names := best_methods(comparisons)):
        return "no method has a comparable result"
    return f"{listed(names)} rank{'' if names[1:] else 's'} first by {comparisons[0].measure.title}"
