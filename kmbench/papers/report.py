"""The tables and sentences that compare the papers' results and claims with the runs."""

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
from kmbench.report.formatting import listed, rounded, span, tally, whole, with_interval
from kmbench.stats.comparison import Comparison

Replicated = Mapping[str, Mapping[str, Row]]  # by data set and algorithm

RECONSTRUCTED = (
    "The paper does not say how it chose its leukemia genes. Both sets are reconstructions, and a "
    "verdict on them can turn on that."
)
NOT_RESAMPLED = "does not apply"
_AGREEMENT = {
    "reproduced": "the same",
    "consistent": "within our range",
    "outside": "outside our range",
}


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
                lines.append((data, name, str(cell.correct), *ours, _AGREEMENT[cell.verdict]))
    headings = ["Data (samples)", "Algorithm", "Paper", "kmbench mean", "kmbench 5-95%"]
    note = "As in the paper, kmeans starts from a random partition. Our range is over seeds."
    title = "Accuracy: samples correctly clustered"
    return Table(title, [*headings, "The paper is"], lines, [note, *_caveats(list(replicated))], 2)


def convergence_table(replicated: Replicated) -> Table:
    """Return our total iterations beside the order that the first paper gives."""
    order = papers()["convergence"]
    names = [name for name in order if any(name in rows for rows in replicated.values())]
    columns = {"Algorithm": names, "Paper": [order[name] for name in names]}
    for dataset, rows in replicated.items():
        means = {name: rounded(row.mean("total_iterations")) for name, row in rows.items()}
        columns[dataset] = [means.get(name, "") for name in names]
    note = "The paper gives only an order. Our counts include discarded runs."
    return Table.of("Convergence: kmbench's iterations in a trial", columns, [note], 2)


def replication_conclusion(replicated: Replicated) -> str:
    """Return the sentences on whether the first paper's tables reproduce."""
    cells = [(name, paper_cell(row)) for rows in replicated.values() for name, row in rows.items()]
    outside = [name for name, cell in cells if cell and not cell.within]
    if not cells:
        return ""
    extent = "reproduce" if not outside else "reproduce in part"
    if len(outside) == len(cells):
        extent = "do not reproduce"
    text = (
        f"Kumar & Wasan's tables {extent}: {len(cells) - len(outside)} of their "
        f"{counted(len(cells), 'count')} lie within the range that the seed alone gives"
    )
    if 0 < len(outside) < len(cells):
        text += f"; the others are those of {listed(list(dict.fromkeys(outside)))}"
    below = [below_majority(name, list(rows.values())) for name, rows in replicated.items()]
    return " ".join(filter(None, [*below, f"{text}."]))


def optimum_conclusion(results: Sequence[Result], comparisons: Sequence[Comparison]) -> str:
    """Return what is proved, and where the first paper reports a higher count than the optimum."""
    sentences = [optimum.conclusion(results, comparisons)]
    for each in (each for each in comparisons if each.is_proved):
        counts = [cell.correct for cell in map(paper_cell, each.rows.values()) if cell]
        if max(counts, default=0) > each.value_at_lowest_sse("correct"):
            sentences.append(
                f"So a better optimiser cannot be what scored the paper's {max(counts)} on "
                f"{each.title}."
            )
    return " ".join(sentences)


def claims_conclusion(judgements: Sequence[Judgement]) -> str:
    if not judgements:
        return ""
    own = tally([each.on_these_samples.verdict for each in judgements], *CLAIM_VERDICTS)
    text = f"The papers' claims, once for each data set, on the papers' own samples: {own}."
    new = [each.on_new_samples.verdict for each in judgements if each.on_new_samples]
    if new:
        text += f" Those about accuracy, on new samples: {tally(new, *CLAIM_VERDICTS)}."
    if 2 * new.count("undecided") > len(new):
        text += " So few samples cannot settle most of them."
    return text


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
        "Data": [", ".join(names) for names in data_names.values()] if several else [],
        "On these samples": [own for _, own, _ in data_names],
        "On new samples": [new for _, _, new in data_names],
    }
    note = (
        "A claim is supported or contradicted when the difference is at least a margin, such as "
        "one sample, and its 95% interval excludes zero. Only accuracy is tested on new samples."
    )
    notes = [note, *_caveats([each.comparison.data.name for each in judgements])]
    return Table.of("The papers' claims", columns, notes, text_columns=1 + several)


def evidence_tables(judgements: Sequence[Judgement]) -> Iterator[Table]:
    """Yield, for each paper, the least favourable comparison behind each verdict."""
    headings = ["Claim", "Data", "On these samples (95% interval)", "On new samples (95% interval)"]
    for paper in dict.fromkeys(each.claim.paper for each in judgements):
        own = [each for each in judgements if each.claim.paper == paper]
        texts = _without_repeats([each.claim.text for each in own])
        lines = [
            (
                text,
                each.comparison.title,
                _evidence(each, each.on_these_samples),
                _evidence(each, each.on_new_samples),
            )
            for text, each in zip(texts, own, strict=True)
        ]
        yield Table(paper, headings, lines, _caveats([x.comparison.data.name for x in own]), 4)


def _evidence(judgement: Judgement, outcome: ClaimVerdict | None) -> str:
    if outcome is None:
        return ""
    measure = CLAIM_MEASURES[judgement.claim.measure]
    write = units.number(measure, "+")
    unit = {"%": f"points of {measure.title}", "ms": "ms", "": f"in {measure.title}"}[measure.unit]
    if not (difference := with_interval(*outcome.difference, write)):
        return outcome.verdict
    other_data = judgement.claim.than_on
    competitor = outcome.competitor.title + (f" on {other_data}" if other_data else "")
    pair = f"{outcome.claimed_better.title} against {competitor}"
    return f"{outcome.verdict}: {pair}, {difference} {unit}"


def _data_name(judgement: Judgement, judgements: Sequence[Judgement]) -> str:
    """Return the data set's name, with its pipeline and k only where the name is ambiguous."""
    name = judgement.comparison.data.name
    same_name = {each.comparison for each in judgements if each.comparison.data.name == name}
    return name if len(same_name) == 1 else f"({judgement.comparison.title})"


def _without_repeats(texts: Sequence[str]) -> list[str]:
    return [
        text if text != before else "" for before, text in zip(["", *texts], texts, strict=False)
    ]
