"""Saving figures as SVG and PDF, in parallel."""

import threading
from collections.abc import Callable, Sequence
from io import BytesIO

from joblib.externals.loky import BrokenProcessPool
from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.backends.backend_svg import FigureCanvasSVG

from kmbench.errors import InputError
from kmbench.parallel import parallel_map, worker_count
from kmbench.report.blocks import Figure
from kmbench.report.figures import style
from kmbench.report.figures.font import without_basic_font
from kmbench.report.figures.style import Drawing

Sketch = Callable[[], Drawing | None]  # draws a figure, unless there is nothing to show

MAX_WORKERS = 8  # a page has too few figures to need more

_drawing = threading.Lock()  # matplotlib's settings are global, and the backend may use threads


def render(drawn: Drawing) -> Figure:
    """Save a drawing as SVG and PDF, with no date in either."""
    svg = BytesIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(drawn.figure).print_svg(svg, metadata=no_metadata)
    drawn.figure.set_layout_engine("none")  # layout is slow, so the PDF reuses the SVG's
    pdf = BytesIO()
    FigureCanvasPdf(drawn.figure).print_pdf(pdf, metadata={"CreationDate": None})
    return Figure(drawn.name, drawn.caption, without_basic_font(svg.getvalue()), pdf.getvalue())


def render_all(sketches: Sequence[Sketch], jobs: int | None) -> list[Figure | None]:
    """Draw and render each sketch, in joblib's worker processes."""
    workers = min(worker_count(jobs), MAX_WORKERS) if len(sketches) > 1 else 1
    # In reverse order, since the slowest figures tend to come last.
    calls = reversed(list(enumerate(sketches)))
    try:
        figures = dict(parallel_map(_render_numbered, calls, workers, "processes"))
    except BrokenProcessPool:
        raise InputError(
            "the tables are saved, but a process died while drawing the page"
        ) from None
    return [figures[number] for number in range(len(sketches))]


def _render_numbered(number: int, sketch: Sketch) -> tuple[int, Figure | None]:
    with _drawing, style.drawing():
        drawn = sketch()
        return number, render(drawn) if drawn else None
