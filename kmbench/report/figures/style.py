"""The style of the figures: colours, markers, matplotlib settings, legends and axes."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from rich.cells import cell_len

from kmbench.report import blocks
from kmbench.report.formatting import rounded

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

WIDTH = 7.0  # inches: the text width of a page, or both columns of a journal
LINE_WIDTH = 80  # characters that fit across a figure, beside the names of its rows
NAME_WIDTH = 34  # characters; enough for an algorithm with one parameter, and its mark
_MIN_EXCESS = 1e-3  # per cent; an axis that ended lower would magnify rounding errors
_NAME_GAP = 0.06  # inches between a row and its name
INK = "#222222"
GREY = "#777777"
FAINT = "#bbbbbb"
# Okabe and Ito's colours, then Paul Tol's. Twenty cannot all be told apart, so markers vary too.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#332288"),
    *("#999933", "#882255", "#44aa99", "#aa4499", "#117733", "#cc6677", "#777777", "#663333"),
    *("#6699cc", "#997700", "#225555", "#ee3377"),
)
MARKERS = "os^DvPX<>*d"  # a pentagon or a hexagon would look like the circle
# The shipped configs' algorithms have the same colour and marker on every page.
_FIXED_ORDER = (
    *("kmeans", "global-kmeans", "efficient-kmeans", "xmeans", "kmeans++", "xmeans-free"),
    *("hartigan", "hk-ensemble", "hk-divisive", "hk-agglomerative", "epcahk", "consensus"),
    *("orclus", "proclus", "fast-global-kmeans", "global-kmeans++", "swap-kmeans", "kmedoids"),
    *("fuzzy-cmeans", "rough-kmeans"),
)
_SETTINGS = {
    "font.size": 8.5,
    "text.color": INK,
    "text.parse_math": False,  # a name such as $x$ stays text
    "axes.titlesize": 8.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed position avoids measuring the ticks at each draw
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 5),
    "figure.constrained_layout.h_pad": 0.07,
    "figure.constrained_layout.w_pad": 0.07,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "pdf.fonttype": 42,  # TrueType: publishers refuse the default, Type 3
    "svg.fonttype": "none",  # text stays text, so the browser's fonts show any script
    "svg.hashsalt": "kmbench",  # the same figure gives the same file
}

Palette = Mapping[str, int]  # for each algorithm's label, the index of its colour and marker


@contextmanager
def drawing(subset_font: bool = True) -> Iterator[None]:
    """Apply kmbench's matplotlib settings in place of the user's own."""
    import matplotlib as mpl

    from kmbench.report.figures.font import font_families

    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(_SETTINGS)  # type: ignore[arg-type]
        if subset_font:
            mpl.rcParams["font.family"] = font_families()
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def palette_for(labels: Iterable[str]) -> Palette:
    """Give each algorithm its fixed colour and marker, or else the next that are free."""
    distinct = dict.fromkeys(labels)
    fixed = {label: index for index, label in enumerate(_FIXED_ORDER) if label in distinct}
    free = (index for index in count() if index not in fixed.values())
    return {label: fixed[label] if label in fixed else next(free) for label in distinct}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def shorten(text: object, width: int = NAME_WIDTH) -> str:
    """Shorten a name to about `width` Latin letters.

    The middle is elided, since the labels of a sweep differ at the end."""
    text = blocks.printable(text)
    if cell_len(text) <= width:
        return text
    half = max(1, width * len(text) // cell_len(text) // 2)
    return f"{text[: half - 1]}…{text[-half:]}"


def evenly_spaced(size: int, limit: int) -> np.ndarray:
    """Return at most `limit` evenly spaced indices below `size`."""
    return np.linspace(0, size - 1, min(size, limit)).round().astype(int)


def new_figure(height: float) -> "Figure":
    """Return an empty figure of this height in inches."""
    from matplotlib.figure import Figure

    return Figure((WIDTH, height), dpi=72, layout="constrained")


def name_rows(axes: "Axes", names: Sequence[str], size: float | None = None) -> None:
    """Name the rows at y = 0, 1, ..., from the top down."""
    from matplotlib.transforms import ScaledTranslation

    axes.yaxis.set_visible(False)  # plain text is much faster to draw than tick labels
    gap = ScaledTranslation(-_NAME_GAP, 0, axes.figure.dpi_scale_trans)
    beside = axes.get_yaxis_transform() + gap
    for y, name in enumerate(names):
        axes.text(0, y, name, transform=beside, size=size, ha="right", va="center_baseline")
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.spines["left"].set_visible(False)


def side_legend(
    axes: "Axes", handles: Sequence["Artist"], names: Sequence[str], limit: int
) -> None:
    """Put a legend of at most `limit` lines to the right; the last counts what is left out."""
    if len(names) > limit:
        handles = [*handles[: limit - 1], legend_handle(linestyle="none")]
        names = [*names[: limit - 1], f"{len(names) - limit + 1} more"]
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1), borderpad=0)


def legend_handle(**properties: Any) -> "Artist":
    """Return an empty line with these properties, as an entry of a legend."""
    from matplotlib.lines import Line2D

    return Line2D([], [], **properties)


def line_style(index: int, marker_size: float = 4.5) -> dict[str, Any]:
    """Return an algorithm's line and marker. When the markers repeat, they are hollow."""
    face = "white" if index // len(MARKERS) % 2 else colour(index)
    return {
        "color": colour(index),
        "marker": marker(index),
        "mfc": face,
        "ms": marker_size,
        "lw": 1.2,
    }


def figure_with_legend(labels: Sequence[str], palette: Palette, lines: bool = True) -> "Figure":
    """Return a figure tall enough for the legend of these algorithms at its right."""
    figure = new_figure(max(2.6, 0.3 + 0.2 * len(labels)))
    line: dict[str, Any] = {} if lines else {"linestyle": "none"}
    handles = [legend_handle(**line, **line_style(palette[label])) for label in labels]
    names = [shorten(label) for label in labels]
    figure.legend(handles, names, loc="outside right upper")
    return figure


def with_footnote(figure: "Figure", text: str) -> "Figure":
    """Add a line of small text at the bottom left of a figure, and return the figure."""
    figure.set_figheight(figure.get_figheight() + 0.2)
    figure.supxlabel(text, x=0.01, ha="left", size=7.5)
    return figure


def set_log_scale_from_zero(axes: "Axes", values: np.ndarray) -> None:
    """Make the y axis logarithmic over the range of the positive values, and linear below."""
    highest = np.floor(np.log10(values.max()))
    lowest = np.clip(np.floor(np.log10(values[values > 0].min())), highest - 4, highest - 1)
    _set_symlog_ticks(axes, 10 ** np.arange(lowest, highest + 1), values.max())
    if values.min():  # otherwise the axis starts just below zero
        axes.set_ylim(bottom=values.min() - max(abs(values.min()) / 3, 10**lowest / 5))


def _set_symlog_ticks(axes: "Axes", ticks: np.ndarray, largest: float) -> None:
    axes.set_yscale("symlog", linthresh=ticks[0], linscale=0.7)
    axes.minorticks_off()
    axes.set_yticks([0, *ticks], ["0", *map(rounded, ticks)])
    axes.set_ylim(-0.2 * ticks[0], 1.5 * largest)


def set_excess_sse_axis(axes: "Axes", curves: Sequence[np.ndarray]) -> None:
    """Set up the y axis for `curves` of relative excess SSE, which are plotted in per cent.

    The axis is linear near 0 and logarithmic above, as the values span orders of magnitude."""
    axes.set_ylabel("Excess over the lowest SSE (%)")
    largest = np.fmax.reduce(100 * np.concatenate(curves), initial=_MIN_EXCESS)
    power = np.floor(np.log10(largest))
    _set_symlog_ticks(axes, 10 ** np.arange(power - 2, power + 1), largest)


def set_log_scale(axes: "Axes", side: Literal["x", "y"]) -> None:
    """Make an axis logarithmic, with a few ticks in plain numbers."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    axes.set(**{f"{side}scale": "log"})
    axes.minorticks_off()
    axis = axes.xaxis if side == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if high / low < 10:  # LogLocator would fall back to so many linear ticks that they overlap
        axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    else:
        few_decades = high / low < 100  # so fewer than two powers of ten may be in view
        axis.set_major_locator(LogLocator(subs=(1, 3) if few_decades else (1,), numticks=7))
    axis.set_major_formatter("{x:,.12g}")
