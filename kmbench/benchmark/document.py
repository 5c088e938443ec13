"""The order of a benchmark's report: the findings first, then the tables and figures."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count

import pandas as pd

from kmbench.core.result import Result
from kmbench.errors import counted
from kmbench.optimum import report as optimum
from kmbench.papers import report as papers
from kmbench.papers.claims import Judgement, judge, paper_cell, replicated_rows
from kmbench.papers.figure import replication_figure
from kmbench.report import findings
from kmbench.report.blocks import Block, Lines, PaperTable, Section, Text, nonempty, walk
from kmbench.report.figures.selection import comparison_figures, overview_figures, ranking_figures
from kmbench.report.figures.style import palette_for
from kmbench.report.formatting import listed
from kmbench.report.tables import overview, per_dataset
from kmbench.report.tables.main_table import main_tables
from kmbench.report.tables.verdict_tables import baseline_table, pipelines_table
from kmbench.stats.comparison import Comparison, comparisons_of, rows_of
from kmbench.stats.measures import Measure, measures_of
from kmbench.stats.ranking import ranking_of
from kmbench.stats.summary import details_of
from kmbench.stats.verdicts import by_pipeline

MAX_LEADING_FINDINGS = 3  # more are moved to a folded section
MAX_UNFOLDED = 3  # sections of one kind; more are folded, and so printed only with --verbose
MIN_OVERLAP = 2 / 3  # the Jaccard index of two configs' algorithms, for them to share tables


def run_report(result: Result, summary: pd.DataFrame) -> list[Block]:
    """Return the report of one config. `summary` is its table of summary.csv."""
    comparisons = comparisons_of([result])
    summary = summary.assign(algorithm=[row.title for row in result.rows])
    measures = measures_of(result.manifest).values()
    positions = {row: position for position, row in enumerate(result.rows)}

    def summary_of(group: Sequence[Comparison]) -> pd.DataFrame:
        return summary.iloc[[positions[row] for row in rows_of(group)]]

    groups, ranking = by_pipeline(comparisons), ranking_of(comparisons)
    palette = palette_for(label for each in comparisons for label in each.rows)
    all_findings = [findings.finding(group, summary_of(group)) for group in groups]
    too_many = len(groups) > MAX_LEADING_FINDINGS
    leads = _sweep_ranges(comparisons) if too_many else all_findings

    across: list[Block] = []
    if len(comparisons) > 1:
        across += overview.average_tables(comparisons)
        if ranking:
            leads = [findings.ranking_conclusion(ranking), *leads]
            across += [overview.ranks_table(ranking), *ranking_figures(ranking, palette)]
        across += overview_figures(comparisons, palette)

    pipelines = [pipelines_table(group, summary_of(group)) for group in groups if len(group) > 1]
    sections, details = [], details_of(result)
    for comparison in comparisons:
        lines = summary_of([comparison])
        published = dict(zip(comparison.rows, lines["paper_correct"], strict=True))
        blocks = _comparison_tables(comparison, lines, details, measures)
        shown = result.figure_data.get(comparison.key, {})
        blocks += comparison_figures(comparison, comparisons, palette, published, shown)
        sections.append(Section(_heading(comparison), blocks, len(comparisons) > MAX_UNFOLDED))

    judgements, replicated = judge(comparisons), replicated_rows(comparisons)
    evidence = nonempty(papers.accuracy_table(replicated), *papers.evidence_tables(judgements))
    return nonempty(
        Text(papers.optimum_conclusion([result], comparisons), lead=True),
        *(Text(text, lead=True) for text in leads),
        Text(findings.measure_failures(result.rows), lead=True),
        *_warnings([result]),
        Text(optimum.new_records(comparisons), lead=True),
        Text(findings.seeds_and_samples(comparisons)),
        optimum.optimum_table(comparisons),
        Section("Overview", across),
        Section("Main table", list(main_tables(comparisons, result.manifest["name"])), folded=True),
        Section("Pipelines", pipelines, folded=len(pipelines) > MAX_UNFOLDED),
        Section("Findings", [Lines(all_findings)] if too_many else [], folded=True),
        *sections,
        Section("The papers", nonempty(papers.claims_table(judgements)), verbose_only=True),
        Section("Evidence for the verdicts on the papers", evidence, folded=True),
        overview.failures_table([result]),
    )


def notebook_report(result: Result, report: Sequence[Block]) -> list[Block]:
    """Return the part of a run's report that a notebook shows: findings, main table, failures."""
    tables = [block for block, _ in walk(report) if isinstance(block, PaperTable)]
    leads = [block for block in report if isinstance(block, Text)]
    return nonempty(*leads, *tables, overview.failures_table([result]))


def compare_report(summaries: Mapping[Result, pd.DataFrame]) -> list[Block]:
    """Return the report of several configs, given each result with its summary: what was
    reproduced, the papers' tables, a table of the other configs, and folded details."""
    results = list(summaries)
    comparisons = comparisons_of(results)
    judgements, replicated = judge(comparisons), replicated_rows(comparisons)
    others = {x: summaries[x] for x in results if not _only_replicates_the_paper(x)}
    folded = bool(replicated) or len(results) > MAX_UNFOLDED
    claims = nonempty(papers.claims_table(judgements), *papers.evidence_tables(judgements))
    proofs = (
        Text(papers.optimum_conclusion(results, comparisons), lead=True),
        Text(optimum.new_records(comparisons), lead=True),
        replace(optimum.optimum_table(comparisons), verbose_only=folded),
    )
    explanation = "" if judgements else findings.seeds_and_samples(comparisons)
    configs = overview.configs_table(others), *_warnings(results), Text(explanation)
    replication = replication_report(comparisons)
    return nonempty(
        *(block for block in replication if isinstance(block, Text)),
        *([replication_figure(replicated)] if replicated else []),
        *(block for block in replication if not isinstance(block, Text)),
        Section("The papers' claims", _claims_summary(judgements)),
        Section("Optimal partitions", nonempty(*proofs)),
        Section("Other benchmarks" if replicated else "Overview", nonempty(*configs)),
        *_pooled_sections(_related_groups(summaries), folded),
        Section("All the claims, with their evidence", claims, folded=True),
        overview.failures_table(results),
    )


def replication_report(comparisons: Sequence[Comparison]) -> list[Block]:
    """Return the first paper's tables, and the sentences on whether they reproduce."""
    replicated = replicated_rows(comparisons)
    tables = nonempty(papers.accuracy_table(replicated), papers.convergence_table(replicated))
    return nonempty(
        Text(papers.replication_conclusion(replicated), lead=True),
        Section("Kumar & Wasan's tables", tables),
    )


def _warnings(results: Iterable[Result]) -> list[Block]:
    warnings = (warning for each in results for warning in each.manifest.get("warnings", ()))
    return [Text(f"Warning: {warning}") for warning in dict.fromkeys(warnings)]


def _claims_summary(judgements: Sequence[Judgement]) -> list[Block]:
    return nonempty(
        Text(papers.claims_conclusion(judgements), lead=True),
        Text(findings.seeds_and_samples([each.comparison for each in judgements])),
        papers.main_claims_table(judgements),
    )


def _sweep_ranges(comparisons: Sequence[Comparison]) -> list[str]:
    """Return a sentence for each data set of a sweep, if there are few data sets."""
    names = dict.fromkeys(each.data.name for each in comparisons)
    if len(names) > MAX_LEADING_FINDINGS:
        return []
    return [findings.sweep_range([x for x in comparisons if x.data.name == name]) for name in names]


def _heading(comparison: Comparison) -> str:
    data, k = comparison.data, f"k = {comparison.k}"
    shape = f"{counted(len(data.samples), 'sample')}, {counted(data.n_features, 'feature')}"
    if 0 < data.n_labelled < len(data.samples):
        shape += f", scored on {counted(data.n_labelled, 'labelled sample')}"
    return f"{comparison.title}: {shape}" + ("" if comparison.title.endswith(k) else f", {k}")


def _comparison_tables(
    comparison: Comparison,
    summary: pd.DataFrame,
    details: Sequence[str],
    measures: Iterable[Measure],
) -> list[Block]:
    if not summary["trials"].any():
        return [Text("Every trial failed; see the table of failed trials.")]
    # These two tables are secondary if the measure is agreement with the classes.
    search = [
        per_dataset.gap_and_success_table(comparison, summary),
        per_dataset.costs_table(summary),
    ]
    shown, folded = ([], search) if comparison.measure.judged_on_subsamples else (search, [])
    shown = [replace(table, verbose_only=True) for table in shown]
    further = nonempty(
        per_dataset.other_scores_table(summary, measures),
        *folded,
        per_dataset.equal_budgets_table(comparison),
        per_dataset.details_table(summary, details),
    )
    return nonempty(
        per_dataset.accuracy_table(comparison, summary)
        if comparison.labelled
        else per_dataset.quality_table(summary),
        per_dataset.convergence_table(comparison, summary),
        *shown,
        *([baseline_table(comparison, summary)] if len(summary) > 1 else []),
        Section("Further scores and equal budgets", further, folded=True),
    )


def _only_replicates_the_paper(result: Result) -> bool:
    """Return whether the paper's tables already show each algorithm of a config."""
    shown = {(row.data, row.method.name) for row in result.rows if paper_cell(row)}
    return all((row.data, row.method.name) in shown for row in result.rows)


def one_line(result: Result) -> str:
    """Return the line that `compare` prints when a config has finished."""
    summary = findings.one_line_summary(comparisons_of([result]))
    return f"Finished the config {result.manifest['name']}: {summary}."


def _related_groups(summaries: Mapping[Result, pd.DataFrame]) -> list[list[Result]]:
    """Group the configs that have the same measure and mostly the same algorithms."""

    def are_related(a: Result, b: Result) -> bool:
        first, second = ({row.title for row in result.rows} for result in (a, b))
        same_measure = set(summaries[a]["measure"]) == set(summaries[b]["measure"])
        return same_measure and len(first & second) >= MIN_OVERLAP * len(first | second)

    groups: list[list[Result]] = []
    for result in summaries:
        if group := next((each for each in groups if are_related(each[0], result)), None):
            group.append(result)
        else:
            groups.append([result])
    return groups


def _pooled_sections(groups: Sequence[Sequence[Result]], folded: bool) -> Iterator[Section]:
    """Yield, for each group of related configs, the tables and ranks across its data sets."""
    pooled = [comparisons_of(group) for group in groups]
    rankings = [ranking_of(comparisons) for comparisons in pooled]
    palette = palette_for(label for each in rankings if each for label in each.table.index)
    numbers = count(1)
    for group, comparisons, ranking in zip(groups, pooled, rankings, strict=True):
        blocks: list[Block] = [*overview.average_tables(comparisons)]
        if ranking:
            blocks.insert(0, Text(findings.ranking_conclusion(ranking), lead=True))
            blocks.append(overview.ranks_table(ranking))
            blocks += ranking_figures(ranking, palette, next(numbers))
        blocks.append(overview.total_iterations_table(comparisons))
        title = listed([result.manifest["name"] for result in group])
        yield Section(title, nonempty(*blocks), folded)
