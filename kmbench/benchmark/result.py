"""The result of a benchmark, with its summary and its report."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from kmbench.benchmark.document import compare_report, run_report
from kmbench.core.result import Result, Row, succeeded
from kmbench.core.trials import Trials
from kmbench.papers.claims import paper_columns
from kmbench.report.blocks import Block
from kmbench.stats.comparison import Comparison, comparisons_of
from kmbench.stats.measures import MEASURES, find_measure, require_measurable
from kmbench.stats.summary import summarise


class BenchmarkResult(Result):
    """A `Result` with the statistics that compare its rows."""

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(result.manifest, result.rows, result.proofs)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A line for each row of the tables, as in summary.csv."""
        return summarise(self).join(paper_columns(self))

    @cached_property
    def report(self) -> list[Block]:
        """The findings, tables and figures, as the blocks that the writers take."""
        return run_report(self, self.summary)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return comparisons_of([self])

    @cached_property
    def _comparison_of(self) -> dict[Row, Comparison]:
        return {row: each for each in self.comparisons for row in each.rows.values()}

    def _trials_of(self, row: Row) -> Trials:
        """Return a row's trials, with the measures that depend on the other rows."""
        columns = dict(row.trials.columns)
        for name, measure in MEASURES.items():
            if measure.from_reference:
                columns[name] = np.full(len(row.trials), np.nan)
                columns[name][succeeded(row.trials)] = self._comparison_of[row].values(row, measure)
        return Trials(columns)

    def by_measure(self, measure: str) -> Self:
        """Return the same trials, with verdicts and ranks based on another measure."""
        name = find_measure(measure).name
        require_measurable(name, any(row.data.classes for row in self.rows))
        config = self.manifest["config"] | {"measure": name}
        return replace(self, manifest=self.manifest | {"config": config})


def report_of_several(results: Iterable[BenchmarkResult]) -> list[Block]:
    """Return the report of `compare`."""
    return compare_report({result: result.summary for result in results})
