"""The result of a benchmark, with its summary and its report."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from kmbench.benchmark.document import compare_report, notebook_report, run_report
from kmbench.core.result import Result, Row, succeeded
from kmbench.core.trials import Trials
from kmbench.papers.claims import paper_columns
from kmbench.report.blocks import Block
from kmbench.report.figures.rendering import draw_named
from kmbench.report.tables.main_table import main_tables
from kmbench.stats.comparison import Comparison, by_measure, comparisons_of
from kmbench.stats.measures import MEASURES, find_measure, measures_of, require_measurable
from kmbench.stats.summary import summarise

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class BenchmarkResult(Result):
    """A `Result` with the statistics that compare its rows."""

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(result.manifest, result.rows, result.proofs, result.figure_data)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The table of summary.csv: one row for each data set, pipeline, k and algorithm."""
        return summarise(self).join(paper_columns(self))

    @cached_property
    def report(self) -> list[Block]:
        """The findings, tables and figures, as the blocks that the writers take."""
        return run_report(self, self.summary)

    def main_table(self) -> pd.DataFrame:
        """Return the cells of the main table as text, with its caption in `attrs["caption"]`.

        Its rows are the data sets and the mean ranks, and its columns are the algorithms. If
        unlabelled data has another measure, the index gains a level that names the measure."""
        tables = list(main_tables(self.comparisons, self.manifest["name"]))
        frames = [
            pd.DataFrame(
                [list(map(str, cells[1:])) for cells in table.rows],
                pd.Index([cells[0] for cells in table.rows], name=table.columns[0]),
                table.columns[1:],
            )
            for table in tables
        ]
        names = [measure.name for measure, _ in by_measure(self.comparisons)]
        frame = pd.concat(frames, keys=names, names=["Measure"]) if len(frames) > 1 else frames[0]
        sentences = [text for table in tables for text in (table.title, *table.notes)]
        frame.attrs["caption"] = " ".join(sentences)
        return frame

    def figure(self, name: str) -> "Figure":
        """Return a figure of the report, such as "accuracy", "time" or "ranks"."""
        return draw_named(self.report, name)

    def _repr_html_(self) -> str:
        from kmbench.report.writers.html import notebook_html

        return notebook_html(notebook_report(self, self.report))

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
        name = find_measure(measure, measures_of(self.manifest)).name
        require_measurable(name, any(row.data.classes for row in self.rows))
        config = self.manifest["config"] | {"measure": name}
        return replace(self, manifest=self.manifest | {"config": config})


def report_of_several(results: Iterable[BenchmarkResult]) -> list[Block]:
    """Return the report of `compare`."""
    return compare_report({result: result.summary for result in results})
