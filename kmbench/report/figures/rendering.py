"""Drawing figures and saving them as SVG and PDF, in joblib's worker processes."""

import gc
import threading
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from importlib import import_module
from io import BytesIO
from typing import TYPE_CHECKING

from joblib.externals.loky import BrokenProcessPool

from kmbench.errors import InputError, listing
from kmbench.parallel import parallel_map, preloading, worker_count
from kmbench.report.blocks import Block, LazyFigure, walk
from kmbench.report.figures import style

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_WORKERS = 8  # a page has too few figures to need more
_PRELOADED_MODULES = (
    "matplotlib.backends.backend_pdf",
    "matplotlib.backends.backend_svg",
    "kmbench.report.figures.font",
)

_drawing = threading.Lock()  # matplotlib's settings are global, and the backend may use threads


def render(lazy: LazyFigure) -> dict[str, bytes]:
    """Draw a figure, and return its files by suffix. They hold no date, so they are repeatable."""
    from matplotlib.backends.backend_pdf import FigureCanvasPdf
    from matplotlib.backends.backend_svg import FigureCanvasSVG

    from kmbench.report.figures.font import without_basic_font

    svg, pdf = BytesIO(), BytesIO()
    with _drawing, style.drawing():
        figure = lazy.draw()
        no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(svg, metadata=no_metadata)
        figure.set_layout_engine("none")  # layout is slow, so the PDF reuses that of the SVG
        FigureCanvasPdf(figure).print_pdf(pdf, metadata={"CreationDate": None})
    return {"svg": without_basic_font(svg.getvalue()), "pdf": pdf.getvalue()}


def draw_named(blocks: Iterable[Block], name: str) -> "Figure":
    """Draw one figure of a report for the user, who may then edit, save or display it."""
    figures = {each.name: each for each, _ in walk(blocks) if isinstance(each, LazyFigure)}
    if name not in figures:
        raise InputError(f"there is no figure {name!r}; choose from {listing(figures, 100)}")
    with _drawing, style.drawing(subset_font=False):
        figure = figures[name].draw()
        figure.draw_without_rendering()  # creates the ticks while the style applies
    # Jupyter displays a figure by itself only after pyplot has been imported.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def _png(figure: "Figure") -> bytes:
    png = BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return png.getvalue()


def render_all(figures: Sequence[LazyFigure], jobs: int | None) -> dict[str, dict[str, bytes]]:
    """Render the figures in parallel, and return their files by name and suffix."""
    workers = _worker_count(jobs) if len(figures) > 1 else 1
    calls = [(figure,) for figure in reversed(figures)]  # the slowest figures tend to come last
    try:
        rendered = dict(parallel_map(_render_named, calls, workers, "processes"))
    except BrokenProcessPool:
        raise InputError(
            "the tables are saved, but a process died while drawing the figures; "
            "run the command again to write the page"
        ) from None
    return {figure.name: rendered[figure.name] for figure in figures}


def preloading_workers(jobs: int | None, *modules: str) -> AbstractContextManager[None]:
    """Return a context in which the workers of `render_all` prepare in the background.

    They load matplotlib, the font, and any further `modules` that the figures need."""
    return preloading(partial(_preload, modules), _worker_count(jobs))


def _worker_count(jobs: int | None) -> int:
    return min(worker_count(jobs), MAX_WORKERS)


def _render_named(figure: LazyFigure) -> tuple[str, dict[str, bytes]]:
    return figure.name, render(figure)


def _preload(modules: Sequence[str]) -> None:
    for module in (*_PRELOADED_MODULES, *modules):
        import_module(module)
    with _drawing, style.drawing():  # which subsets the font
        pass
    gc.freeze()  # so that no later garbage collection visits these modules
