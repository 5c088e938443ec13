"""The files that `cluster` writes beside its stored result."""

from collections.abc import Iterator, Mapping

from kmbench.clustering.report import methods_paragraph, report_of
from kmbench.core.result import Result
from kmbench.report.csv import csv_files
from kmbench.report.page import Export, page_files
from kmbench.store.folder import MODEL, Content

_TABLES = ("assignments", "sweep", "markers", "crosstabs", "associations")
CLUSTER_TABLES = (*(f"{name}.csv" for name in _TABLES), MODEL)


def cluster_files(
    result: Result, export: Export, jobs: int | None
) -> Iterator[Mapping[str, Content]]:
    """Yield the files of the tables, and then those of the page."""
    if export:
        yield csv_files({f"{name}.csv": result.tables[name] for name in _TABLES})
    if export == "page":
        from kmbench.clustering.cluster_figures import figures_of

        blocks = [*report_of(result, figures_of(result, jobs)), methods_paragraph(result)]
        title = f"kmbench: clusters in {result.manifest['name']}"
        yield page_files(title, blocks, [result.manifest])
