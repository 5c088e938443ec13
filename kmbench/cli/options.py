"""The options that several commands share."""

import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from kmbench.report.page import Export
    from kmbench.store.default_folder import DefaultOutput

RESULTS = Path("results")

Jobs = Annotated[
    int | None,
    Option("--jobs", "-j", help="The number of parallel workers; by default one for each core."),
]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugin",
        metavar="FILE",
        help="A Python file with your own algorithms, seedings or measures.",
    ),
]
Fresh = Annotated[
    bool, Option("--fresh", help="Discard the stored trials, and run them all again.")
]
NoFigures = Annotated[bool, Option("--no-figures", help="Do not write report.html and figures/.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Print all the tables of the report.")]
MeasureName = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The measure by which to compare the algorithms, such as accuracy or sse.",
    ),
]


@dataclass(frozen=True)
class RunArguments:
    """How to run a config."""

    jobs: Jobs = None
    trials: Annotated[
        int | None, Option(help="The number of trials for each algorithm; overrides the config.")
    ] = None
    seed: Annotated[int | None, Option(help="The random seed; overrides the config.")] = None
    measure: MeasureName = None
    resamples: Annotated[
        int | None,
        Option(help="The number of random half-samples for the significance tests; 0 for none."),
    ] = None
    plugin: Plugins = None
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Run the trials on the Dask cluster at this address."),
    ] = None
    fresh: Fresh = False
    reuse: Annotated[
        bool,
        Option("--reuse", help="Reuse the stored trials of plug-ins, which otherwise run again."),
    ] = False
    no_figures: NoFigures = False
    verbose: Verbose = False

    def keywords(self) -> dict[str, Any]:
        """Return the options as the keyword arguments of `kmbench.run`."""
        keywords = dict(vars(self))
        del keywords["verbose"]
        keywords["plugins"] = keywords.pop("plugin") or ()
        keywords["export"] = export_for(keywords.pop("no_figures"))
        return keywords


def output_for(out: Path | None) -> "Path | DefaultOutput":
    """Return the folder given with --out, or else let kmbench choose one in results/."""
    from kmbench.store.default_folder import DefaultOutput

    return out or DefaultOutput(RESULTS)


def export_for(no_figures: bool) -> "Export":
    return "tables" if no_figures else "page"


def with_option_group(command: Callable[..., None]) -> Callable[..., None]:
    """Expose each field of a command's dataclass parameter to Typer as an option."""
    parameters = dict(inspect.signature(command).parameters)
    [group] = [each for each in parameters.values() if is_dataclass(each.annotation)]
    del parameters[group.name]
    fields = inspect.signature(group.annotation).parameters

    @wraps(command)
    def wrapper(**values: Any) -> None:
        values[group.name] = group.annotation(**{name: values.pop(name) for name in fields})
        command(**values)

    vars(wrapper)["__signature__"] = inspect.Signature([*parameters.values(), *fields.values()])
    return wrapper


def preloading_for_figures(
    no_figures: bool, jobs: int | None, *modules: str
) -> AbstractContextManager[None]:
    """Let the workers import what the figures need, while this process does the other work."""
    from kmbench.report.figures.rendering import preloading_workers

    return nullcontext() if no_figures else preloading_workers(jobs, *modules)
