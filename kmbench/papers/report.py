"""The tables and sentences that compare the papers' results and claims with the runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from kmbench.core.result import Result, Row
from kmbench.errors import counted
from kmbench.optimum import report as optimum
from kmbench.papers.claims import (
    CLAIM_MEASURES,
    CLAIM_VERDICTS,
    ClaimVerdict,
    Judgement,
    paper_cell,
    papers,
)
from kmbench.report import units
from kmbench.report.blocks import Table
from kmbench.report.findings import below_majority
from kmbench.report.formatting import listed, rounded, span, whole, with_interval
from kmbench.stats.comparison import Comparison

Replicated = Mapping[str, Mapping[str, Row]]  # by data set and algorithm

RECONSTRUCTED = (
    "Kumar & Wasan do not say how they selected their leukemia genes. Both leukemia data sets are "
    "reconstructions, which may explain a disagreement with their paper."
)
_TESTS = "Across seeds", "Across subsamples"
NOT_RESAMPLED = "does not apply"
_VERDICT_RULE = (
    "A claim is supported or contradicted if the 95% interval of the difference excludes zero and "
    "the difference is not negligible (for accuracy, at least one sample). The test across seeds "
    "holds for these samples only. The test across subsamples estimates whether a difference in "
    "accuracy would hold for new samples."
)


def _caveats(names: Sequence[str]) -> list[str]:
    return [RECONSTRUCTED] if any(name.startswith("leukemia-") for name in names) else []


def accuracy_table(replicated: Replicated) -> Table:
    """Return the first paper's counts beside ours."""
    lines = []
    for dataset, rows in replicated.items():
        for name, row in rows.items():
            if cell := paper_cell(row):
                data = f"{dataset} ({len(row.data.samples)})"
                ours = f"{row.mean('correct'):.1f}", span(*row.usual_range("correct"), whole, "-")
                lines.append((data, name, str(cell.correct), *ours, "yes" if cell.within else "no"))
    headings = ["Data set (samples)", "Algorithm", "Paper", "kmbench mean", "5-95% range"]
    note = (
        "A count is reproduced if it lies in the 5-95% range of kmbench's trials (runs with "
        "different random seeds). As in the paper, kmeans starts from a random partition."
    )
    title = "Accuracy: number of correctly clustered samples"
    return Table(title, [*headings, "Reproduced"], lines, [note, *_caveats(list(replicated))], 2)


def convergence_table(replicated: Replicated) -> Table:
    """Return our total iterations beside the order that the first paper gives."""
    order = papers()["convergence"]
    names = [name for name in order if any(name in rows for rows in replicated.values())]
    columns = {"Algorithm": names, "Speed in the paper": [order[name] for name in names]}
    for dataset, rows in replicated.items():
        means = {name: rounded(row.mean("total_iterations")) for name, row in rows.items()}
        columns[dataset] = [means.get(name, "") for name in names]
    note = (
        "The paper ranks the methods by speed of convergence, but gives no numbers. kmbench counts "
        "all the iterations of a trial, including a method's intermediate runs."
    )
    return Table.of("Convergence: mean iterations per trial in kmbench", columns, [note], 2)


def replication_conclusion(replicated: Replicated) -> str:
    """Return the sentences on which of the first paper's counts are reproduced."""
    outside: dict[str, list[str]] = {}  # the data sets, by algorithm
    for dataset, rows in replicated.items():
        for name, row in rows.items():
            is_outside = (cell := paper_cell(row)) and not cell.within
            outside.setdefault(name, []).extend([dataset] if is_outside else [])
    if not outside:
        return ""
    total, missed = sum(map(len, replicated.values())), sum(map(len, outside.values()))
    extent = "" if not missed else "not " if missed == total else "partly "
    sentences = [
        f"Kumar & Wasan's accuracy results are {extent}reproduced: {total - missed} of "
        f"{counted(total, 'published value')} lie within the 5-95% range of kmbench's trials."
    ]
    if 0 < missed < total:
        if reproduced := [name for name, datasets in outside.items() if not datasets]:
            sentences.append(f"All the values for {listed(reproduced)} are reproduced.")
        misses = [f"{name} (on {listed(each)})" for name, each in outside.items() if each]
        sentences.append(f"Those for {' and '.join(misses)} are not.")
    sentences += [below_majority(name, list(rows.values())) for name, rows in replicated.items()]
    return " ".join(filter(None, sentences))


def optimum_conclusion(results: Sequence[Result], comparisons: Sequence[Comparison]) -> str:
    """Return what is proved, and where the first paper reports a higher count than the optimum."""
    sentences = [optimum.conclusion(results, comparisons)]
    for each in (each for each in comparisons if each.is_proved):
        counts = [cell.correct for cell in map(paper_cell, each.rows.values()) if cell]
        if max(counts, default=0) > each.value_at_lowest_sse("correct"):
            sentences.append(
                f"The paper's higher count for {each.title}, {max(counts)}, therefore cannot be "
                "the result of better optimisation."
            )
    return " ".join(sentences)


def claims_conclusion(judgements: Sequence[Judgement]) -> str:
    """Return the sentences that count the verdicts on the claims."""
    if not judgements:
        return ""
    claims = counted(len({each.claim.text for each in judgements}), "claim")
    text = (
        f"kmbench tested {claims} from the papers, each on one or more data sets, which makes "
        f"{counted(len(judgements), 'test')}. Across random seeds, the verdicts are: "
        f"{_verdict_counts([each.on_these_samples for each in judgements])}."
    )
    if new := [each.on_new_samples for each in judgements if each.on_new_samples]:
        text += (
            f" The {counted(len(new), 'test')} of accuracy also have verdicts for new samples: "
            f"{_verdict_counts(new)}."
        )
    return text


def _verdict_counts(outcomes: Sequence[ClaimVerdict]) -> str:
    counts = Counter(each.verdict for each in outcomes)
    names = {each: each for each in CLAIM_VERDICTS} | {"no difference": "with no difference"}
    return listed([f"{counts[each]} {name}" for each, name in names.items() if counts[each]], 5)


def main_claims_table(judgements: Sequence[Judgement]) -> Table:
    """Return, for each main claim, the numbers of data sets that support and contradict it."""
    verdicts: dict[str, list[str]] = {}
    for each in judgements:
        if each.claim.main:
            verdicts.setdefault(each.claim.text, []).append(each.on_these_samples.verdict)
    lines = [
        (text, *(f"{found.count(x)} of {len(found)}" for x in ("supported", "contradicted")))
        for text, found in verdicts.items()
    ]
    note = (
        "Each count is a number of data sets, out of those that the claim concerns. On the others, "
        "the difference is negligible or not significant. These tests apply to the given samples "
        "only."
    )
    if any("H-K" in text for text in verdicts):
        note += " Plain H-K is hierarchical k-means, which Paithankar & Tidke's model extends."
    title = "The papers' main claims, tested across random seeds"
    return Table(title, ["Claim", "Supported", "Contradicted"], lines, [note])


def claims_table(judgements: Sequence[Judgement]) -> Table:
    """Return a line for each claim and group of data sets with the same verdicts."""
    data_names: dict[tuple[str, str, str], list[str]] = {}
    for each in judgements:
        new = each.on_new_samples.verdict if each.on_new_samples else NOT_RESAMPLED
        outcome = each.claim.text, each.on_these_samples.verdict, new
        data_names.setdefault(outcome, []).append(_data_name(each, judgements))
    texts = [text for text, _, _ in data_names]
    several = len({each.comparison for each in judgements}) > 1
    columns = {
        "Claim": _without_repeats(texts),
        "Data sets": [", ".join(names) for names in data_names.values()] if several else [],
        _TESTS[0]: [own for _, own, _ in data_names],
        _TESTS[1]: [new for _, _, new in data_names],
    }
    notes = [_VERDICT_RULE, *_caveats([each.comparison.data.name for each in judgements])]
    return Table.of("The papers' claims", columns, notes, text_columns=1 + several)


def evidence_tables(judgements: Sequence[Judgement]) -> Iterator[Table]:
    """Yield, for each paper, the least favourable comparison behind each verdict."""
    headings = ["Claim", "Measure", "Data set", *(f"{x} (95% interval)" for x in _TESTS)]
    note = "Each cell gives the verdict, and the difference that is least favourable to the claim."
    for paper in dict.fromkeys(each.claim.paper for each in judgements):
        own = [each for each in judgements if each.claim.paper == paper]
        texts = _without_repeats([each.claim.text for each in own])
        lines = [
            (
                text,
                _measure_name(each) if text else "",
                each.comparison.title,
                _evidence(each, each.on_these_samples),
                _evidence(each, each.on_new_samples),
            )
            for text, each in zip(texts, own, strict=True)
        ]
        yield Table(paper, headings, lines, [note, _VERDICT_RULE], text_columns=len(headings))


def _measure_name(judgement: Judgement) -> str:
    measure = CLAIM_MEASURES[judgement.claim.measure]
    return measure.title + {"%": " (percentage points)", "ms": " (ms)", "": ""}[measure.unit]


def _evidence(judgement: Judgement, outcome: ClaimVerdict | None) -> str:
    if outcome is None:
        return ""
    write = units.number(CLAIM_MEASURES[judgement.claim.measure], "+")
    if not (difference := with_interval(*outcome.difference, write)):
        return outcome.verdict
    rows = outcome.claimed_better, outcome.competitor
    first, second = (row.data.name if judgement.claim.than_on else row.title for row in rows)
    return f"{outcome.verdict}: {first} minus {second} is {difference}"


def _data_name(judgement: Judgement, judgements: Sequence[Judgement]) -> str:
    """Return the data set's name, with its pipeline and k only where the name is ambiguous."""
    name = judgement.comparison.data.name
    same_name = {each.comparison for each in judgements if each.comparison.data.name == name}
    return name if len(same_name) == 1 else f"({judgement.comparison.title})"


def _without_repeats(texts: Sequence[str]) -> list[str]:
    return [
        text if text != before else "" for before, text in zip(["", *texts], texts, strict=False)
    ]
