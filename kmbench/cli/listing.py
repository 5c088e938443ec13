"""`kmbench list`: the names that a config may use."""

from collections.abc import Mapping
from enum import StrEnum
from inspect import Parameter
from typing import Annotated

from typer import Argument

from kmbench.cli.console import out
from kmbench.cli.options import Plugins
from kmbench.report.blocks import printable


class ListKind(StrEnum):
    algorithms = "algorithms"
    seedings = "seedings"
    datasets = "datasets"
    steps = "steps"
    configs = "configs"


_HEADINGS = {
    ListKind.algorithms: ("Algorithms", "Description (parameter=default)"),
    ListKind.seedings: ("Seedings", "How the initial centres are chosen (parameter=default)"),
    ListKind.datasets: ("Data sets", "Description (option=default)"),
    ListKind.steps: ("Steps", "Preprocessing that the step applies"),
    ListKind.configs: ("Configs", "Description"),
}


def list_names(
    kind: Annotated[
        ListKind | None, Argument(case_sensitive=False, help="What to list; by default everything.")
    ] = None,
    plugin: Plugins = None,
) -> None:
    """List the available algorithms, seedings, data sets, preprocessing steps and configs.

    Example: kmbench list algorithms
    """
    from rich.table import Table

    for each in [kind] if kind else ListKind:
        table = Table(box=None, pad_edge=False)
        name_heading, description_heading = _HEADINGS[each]
        table.add_column(name_heading, no_wrap=True, style="bold")
        table.add_column(description_heading, overflow="fold")
        for name, description in _descriptions(each, plugin).items():
            table.add_row(printable(name), "\n".join(map(printable, description.splitlines())))
        out.print(table, "")


def _descriptions(kind: ListKind, plugin: Plugins) -> dict[str, str]:
    """Return a description of each name of this kind."""
    from kmbench.data.generators import GENERATORS
    from kmbench.data.sources import builtin_names
    from kmbench.data.steps import step_names
    from kmbench.plugins.catalogue import Catalogue
    from kmbench.validation import declared_by

    if kind == ListKind.datasets:
        options = {name: declared_by(generator) for name, generator in GENERATORS.items()}
        return {
            name: _describe(text, options.get(name, {})) for name, text in builtin_names().items()
        }
    if kind == ListKind.steps:
        return step_names()
    if kind == ListKind.configs:  # each begins with a comment that says what it is for
        from kmbench.benchmark.config import shipped_configs

        texts = {name: path.read_text(encoding="utf-8") for name, path in shipped_configs().items()}
        return {name: text.partition("\n")[0].lstrip("# ") for name, text in texts.items()}
    catalogue = Catalogue(plugin or ())
    if kind == ListKind.seedings:
        return {
            name: _describe(each.summary, each.declared)
            for name, each in catalogue.seedings.items()
        }
    return {
        name: _describe(method.summary, method.definition.declared)
        for name, method in catalogue.all_methods().items()
    }


def _describe(summary: str, declared: Mapping[str, Parameter]) -> str:
    """Return a summary, with a line for the parameters and their defaults if there are any."""
    parameters = ", ".join(
        name if each.default is each.empty else f"{name}={each.default}"
        for name, each in declared.items()
    )
    return f"{summary}\n({parameters})".strip() if parameters else summary
