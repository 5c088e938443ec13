"""Saving figures as SVG and PDF, on several cores where that is safe."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from io import BytesIO

from matplotlib.backends.backend_pdf import FigureCanvasPdf
from matplotlib.backends.backend_svg import FigureCanvasSVG

from kmbench.report.blocks import Figure
from kmbench.report.figures import style
from kmbench.report.figures.font import without_basic_font
from kmbench.report.figures.style import Drawing

Sketch = Callable[[], Drawing | None]  # draws a figure, unless there is nothing to show

_MOST_PROCESSES = 8  # a page has too few figures to repay more

_inherited: list[Sketch] = []  # in a forked process


def render(drawn: Drawing) -> Figure:
    """Save a drawing as SVG and PDF, with no date in either."""
    svg = BytesIO()
    no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    FigureCanvasSVG(drawn.figure).print_svg(svg, metadata=no_metadata)
    drawn.figure.set_layout_engine("none")  # layout is slow, so the PDF reuses the SVG's
    pdf = BytesIO()
    FigureCanvasPdf(drawn.figure).print_pdf(pdf, metadata={"CreationDate": None})
    return Figure(drawn.name, drawn.caption, without_basic_font(svg.getvalue()), pdf.getvalue())


def render_all(sketches: Sequence[Sketch], cores: int) -> list[Figure | None]:
    """Draw and render each sketch. With several cores, no other thread may be at work.

    A new process would take longer to load matplotlib than to draw, so this one is forked. Only
    Linux does that safely."""
    processes = min(cores, len(sketches), _MOST_PROCESSES)
    with style.drawing():
        if processes < 2 or sys.platform != "linux":
            return list(map(_rendered, sketches))
        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(processes, fork, _inherited.extend, (sketches,)) as pool:
            # Backwards, since the slowest figures tend to come last.
            return list(pool.map(_render_inherited, reversed(range(len(sketches)))))[::-1]


def _rendered(sketch: Sketch) -> Figure | None:
    drawn = sketch()
    return render(drawn) if drawn else None


def _render_inherited(place: int) -> Figure | None:
    return _rendered(_inherited[place])


def warm_up() -> None:
    """Render a figure, so that the fonts and all that loads late are there for the next."""
    with style.drawing():
        figure = style.new_figure(1)
        figure.text(0, 0, "kmbench")
        render(Drawing(figure, "", ""))
