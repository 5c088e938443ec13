"""The table and sentences that compare the lowest SSE found with its bound and `best_sse`."""

from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from math import isfinite

from kmbench.core.result import Result
from kmbench.report.blocks import Table
from kmbench.report.formatting import listed, percent, whole
from kmbench.stats.comparison import Comparison
from kmbench.stats.intervals import ROUNDING
from kmbench.stats.reference import HOW_TO_PROVE, gap_above, sse_at_k

MAX_NAMED_DATASETS = 4  # with more, the opening sentence gives only a count
SSE_DIGITS = 8  # enough to show the gap of a proof


def optimality(comparison: Comparison) -> str:
    """Return how close the lowest SSE found is to the optimum. The gap is rounded up."""
    if comparison.is_proved:
        return "optimal (proved)"
    gap = gap_above(comparison.lowest_found, comparison.lower_bound)
    if not isfinite(gap):
        return "no bound within the time limit"
    return f"within {Context(2, ROUND_CEILING).create_decimal(100 * gap):f}% of the optimum"


def optimum_table(comparisons: Sequence[Comparison]) -> Table:
    """Return a table with a line for each comparison that has a lower bound."""
    bounded = [each for each in comparisons if each.proof]
    round_down = Context(SSE_DIGITS, ROUND_FLOOR).create_decimal
    columns = {
        "Data set": [each.title for each in bounded],
        "Optimality": [optimality(each) for each in bounded],
        "Lowest SSE": [f"{each.lowest_found:.{SSE_DIGITS}g}" for each in bounded],
        "Lower bound": [f"{float(round_down(x.lower_bound)):.{SSE_DIGITS}g}" for x in bounded],
        "Correct samples": [whole(each.value_at_lowest_sse("correct")) for each in bounded],
        "Accuracy": [percent(each.value_at_lowest_sse("accuracy")) for each in bounded],
    }
    notes = ["No partition into k clusters has an SSE below the lower bound."]
    if any(each.labelled for each in bounded):
        notes.append("The accuracy is that of the partition with the lowest SSE.")
    if unreached := [each.title for each in bounded if not _reached_by_a_trial(each)]:
        notes.append(f"On {listed(unreached)}, the solver found a lower SSE than any trial.")
    if refuted := [each.title for each in bounded if _refutes_best_sse(each)]:
        notes.append(
            f"On {listed(refuted)}, the config's best_sse must be wrong: it is below the bound."
        )
    return Table.of("Lowest SSE found and its lower bound", columns, notes, text_columns=2)


def conclusion(results: Sequence[Result], comparisons: Sequence[Comparison]) -> str:
    """Return where the optimum is proved and what it scores, or how to install the solver."""
    if any(result.manifest["config"].get("prove") and not result.proofs for result in results):
        return f"Proving that the lowest SSE is optimal needs a solver; run {HOW_TO_PROVE}."
    bounded = [each for each in comparisons if each.proof]
    proved = [each for each in bounded if each.is_proved]
    if len(bounded) > MAX_NAMED_DATASETS:
        return (
            f"The lowest SSE found is proved optimal in {len(proved)} of the {len(bounded)} "
            "combinations of data set, preprocessing and k."
        )
    sentences = []
    if proved:
        titles = listed([each.title for each in proved])
        sentences.append(
            f"On {titles}, the lowest sum of squared errors (SSE) found is proved optimal."
        )
        if scores := [
            f"{whole(x.value_at_lowest_sse('correct'))} of {x.data.n_labelled:,} samples "
            f"on {x.title}"
            for x in proved
            if x.labelled
        ]:
            sentences.append(f"The optimal partition correctly clusters {listed(scores)}.")
    for each in bounded:
        if not isfinite(gap_above(each.lowest_found, each.lower_bound)):
            sentences.append(f"On {each.title}, the solver found no lower bound in the time given.")
        elif not each.is_proved:
            sentences.append(f"On {each.title}, the lowest SSE found is {optimality(each)}.")
    return " ".join(sentences)


def new_records(comparisons: Sequence[Comparison]) -> str:
    """Return a sentence if the lowest SSE found is anywhere below the config's `best_sse`."""
    beaten = [
        f"{each.title} ({each.lowest_found:.{SSE_DIGITS}g} against {given.sse:.{SSE_DIGITS}g})"
        for each in comparisons
        if (given := each.best_sse) and each.lowest_found < given.sse * (1 - given.precision)
    ]
    return (
        f"The lowest SSE found is below the config's best_sse on {listed(beaten)}."
        if beaten
        else ""
    )


def _reached_by_a_trial(comparison: Comparison) -> bool:
    reached = comparison.lowest_found * (1 + ROUNDING)
    return any((sse_at_k(row) <= reached).any() for row in comparison.rows.values())


def _refutes_best_sse(comparison: Comparison) -> bool:
    given = comparison.best_sse
    return given is not None and given.sse * (1 + given.precision) < comparison.lower_bound
