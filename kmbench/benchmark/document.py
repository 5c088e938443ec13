"""The report of a result, or of several, as blocks: the answer first, then the tables."""

from collections.abc import Sequence
from typing import NamedTuple

from kmbench.benchmark.result import BenchmarkResult
from kmbench.core.result import Row
from kmbench.errors import counted
from kmbench.optimum import report as optimum
from kmbench.papers import report as papers
from kmbench.papers.claims import judge, paper_cell, repeated_rows
from kmbench.report import findings, overview, tables, verdicts
from kmbench.report.blocks import Block, Illustration, Lines, Section, Text, listed, nonempty
from kmbench.report.main_table import main_tables
from kmbench.report.tables import Line
from kmbench.stats.comparison import Comparison, comparisons_of
from kmbench.stats.ranking import Ranking, ranking_of
from kmbench.stats.summary import details_of
from kmbench.stats.verdicts import by_pipeline

MOST_FINDINGS = 3  # that may lead a report
MOST_UNFOLDED = 3  # sets of tables; beyond these, the overview has to do in the terminal
RELATED = 2 / 3  # the share of their algorithms that two configs must have in common


class Suite(NamedTuple):
    """All the comparisons of one result: the subject of the figures that span them."""

    comparisons: Sequence[Comparison]


def report_of(result: BenchmarkResult) -> list[Block]:
    comparisons, lines = result.comparisons, _lines(result)
    groups = by_pipeline(comparisons)
    ranking = ranking_of(comparisons)
    answers = [findings.finding(group, _lines_of(group, lines)) for group in groups]
    leads = answers if len(groups) <= MOST_FINDINGS else _extremes(comparisons)
    if ranking:
        leads = [findings.conclusion(ranking), *leads]

    pipelines = [
        verdicts.against_first_pipeline(group, _lines_of(group, lines))
        for group in groups
        if len(group) > 1
    ]
    details = details_of(result)
    sections = [
        Section(
            f"{each.title}: {_shape(each)}",
            _tables_of(each, _lines_of([each], lines), details),
            folded=len(comparisons) > MOST_UNFOLDED,
        )
        for each in comparisons
    ]
    across = [*_overview(comparisons, ranking), Illustration(Suite(comparisons))]
    judgements, repeated = judge(comparisons), repeated_rows(comparisons)
    evidence = nonempty(papers.accuracy(repeated), *papers.evidence(judgements))
    return nonempty(
        Text(papers.about_the_optimum([result], comparisons), lead=True),
        *(Text(text, lead=True) for text in leads),
        Text(optimum.records(comparisons), lead=True),
        optimum.table(comparisons),
        Section("Overview", across if len(comparisons) > 1 else []),
        Section("Main table", list(main_tables(comparisons, result.manifest["name"])), folded=True),
        Section("Pipelines", pipelines, folded=len(pipelines) > MOST_UNFOLDED),
        Section("Findings", [Lines(answers)] if len(groups) > MOST_FINDINGS else [], folded=True),
        *sections,
        Section("The papers", nonempty(papers.claims(judgements))),
        Section("The evidence on the papers", evidence, folded=True),
        overview.failures([result]),
    )


def report_of_several(results: Sequence[BenchmarkResult]) -> list[Block]:
    """Return the first paper's tables, a line for each other config, and the folded detail."""
    comparisons = comparisons_of(results)
    judgements, repeated = judge(comparisons), repeated_rows(comparisons)
    others = [result for result in results if not _only_repeats_the_paper(result)]
    brief = not repeated and len(results) <= MOST_UNFOLDED
    families = []
    for family in _families(results):
        pooled = comparisons_of(family)
        ranking = ranking_of(pooled)
        lead = Text(findings.conclusion(ranking) if ranking else "", lead=True)
        blocks = nonempty(lead, *_overview(pooled, ranking), overview.convergence(pooled))
        title = listed([result.manifest["name"] for result in family])
        families.append(Section(title, blocks, folded=not brief))
    claims = nonempty(papers.claims(judgements), *papers.evidence(judgements))
    return nonempty(
        Text(papers.conclusion(repeated), lead=True),
        Section(
            "Kumar & Wasan's tables",
            nonempty(papers.accuracy(repeated), papers.convergence(repeated)),
        ),
        Text(papers.about_the_optimum(results, comparisons), lead=True),
        Text(optimum.records(comparisons), lead=True),
        Section("The optimum", nonempty(optimum.table(comparisons)), folded=not brief),
        Text(papers.claims_conclusion(judgements), lead=True),
        Lines([_one_line(result) for result in others]),
        *families,
        Section("The papers' claims", claims, folded=True),
        overview.failures(results),
    )


def _lines(result: BenchmarkResult) -> dict[Row, Line]:
    records = result.summary.to_dict("records")
    return {row: {**line, "row": row} for row, line in zip(result.rows, records, strict=True)}


def _lines_of(comparisons: Sequence[Comparison], lines: dict[Row, Line]) -> list[Line]:
    return [lines[row] for each in comparisons for row in each.rows.values()]


def _extremes(comparisons: Sequence[Comparison]) -> list[str]:
    """Return a sentence for each data set of a sweep, if there are few."""
    names = dict.fromkeys(each.data.name for each in comparisons)
    if len(names) > MOST_FINDINGS:
        return []
    return [findings.extremes([x for x in comparisons if x.data.name == name]) for name in names]


def _overview(comparisons: Sequence[Comparison], ranking: Ranking | None) -> list[Block]:
    ranks: list[Block] = [overview.ranks(ranking), Illustration(ranking)] if ranking else []
    return [*overview.matrices(comparisons), *ranks]


def _shape(comparison: Comparison) -> str:
    data, k = comparison.data, f"k = {comparison.k}"
    shape = f"{counted(len(data.samples), 'sample')}, {counted(data.n_features, 'feature')}"
    return shape if comparison.title.endswith(k) else f"{shape}, {k}"


def _tables_of(
    comparison: Comparison, lines: Sequence[Line], details: Sequence[str]
) -> list[Block]:
    # Those who judge by the classes have the accuracy; the others want these two at once.
    search = [tables.search(comparison, lines), tables.costs(lines)]
    shown, hidden = ([], search) if comparison.measure.judged_on_subsamples else (search, [])
    further = nonempty(
        tables.other_scores(lines),
        *hidden,
        tables.budgets(comparison),
        tables.details(lines, details),
    )
    return nonempty(
        tables.accuracy(comparison, lines) if comparison.labelled else tables.quality(lines),
        tables.convergence(comparison, lines),
        *shown,
        *([verdicts.against_baseline(comparison, lines)] if len(lines) > 1 else []),
        tables.notes(comparison),
        Section("Further scores and equal budgets", further, folded=True),
        Illustration(comparison),
    )


def _only_repeats_the_paper(result: BenchmarkResult) -> bool:
    """Return whether the paper's tables already show each algorithm of a config."""
    shown = {(row.data, row.method.name) for row in result.rows if paper_cell(row)}
    return all((row.data, row.method.name) in shown for row in result.rows)


def _one_line(result: BenchmarkResult) -> str:
    comparisons, lines = result.comparisons, list(_lines(result).values())
    gist = findings.one_line(comparisons, lines, ranking_of(comparisons))
    return f"{result.manifest['name']}: {gist}"


def _families(results: Sequence[BenchmarkResult]) -> list[list[BenchmarkResult]]:
    """Group the configs that have much the same algorithms and one measure, and so fill a table."""

    def are_related(a: BenchmarkResult, b: BenchmarkResult) -> bool:
        ours, theirs = ({row.label for row in result.rows} for result in (a, b))
        same_measure = set(a.summary["measure"]) == set(b.summary["measure"])
        return same_measure and len(ours & theirs) >= RELATED * len(ours | theirs)

    families: list[list[BenchmarkResult]] = []
    for result in results:
        if family := next((each for each in families if are_related(each[0], result)), None):
            family.append(result)
        else:
            families.append([result])
    return families
