"""The heat map of the markers, under bars for the clusters and the sample sheet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from rich.cells import cell_len

from kmbench.report.figures import style
from kmbench.report.figures.partitions import Grouping, standardised
from kmbench.report.figures.style import INK, Drawing, colour

FONT, SMALL_FONT = 6.5, 6  # points; journals ask for at least 6
LINE = 0.115  # inches for a line of that font
NARROWEST_NAMED = 0.105  # inches that a sample's column needs for its name
LETTER = 0.058  # and, generously, for a letter
LIMIT = 2.5  # standard deviations at which the colours end
KEY_WIDTH = 1.35  # inches
NAME_WIDTH = 22  # letters
COLOUR_BAR = 0.6  # inches of the key's height


def draw(
    values: np.ndarray,
    features: Sequence[str],
    samples: Sequence[str],
    bars: Sequence[tuple[str, Grouping]],
) -> Drawing:
    """Draw `values` (samples x features), whose samples are in order of the first bar's groups."""
    rows = [
        style.shorten(name, NAME_WIDTH) for name in (*(name for name, _ in bars), "", *features)
    ]
    key = _key_lines(bars, most=max(len(rows) - 6, 24))
    # The sizes follow from the text, so the slow automatic layout is not needed.
    left = 0.1 + LETTER * max(map(cell_len, rows))
    width = style.WIDTH - left - KEY_WIDTH - 0.1
    fit = len(samples) * NARROWEST_NAMED <= width
    named = [style.shorten(name, NAME_WIDTH) for name in samples] if fit else []
    bottom = 0.1 + LETTER * max(map(cell_len, named), default=0)
    body = max(LINE * len(rows), LINE * len(key) + COLOUR_BAR)
    figure = style.new_figure(height := bottom + body + 0.05)
    figure.set_layout_engine("none")

    def place(x: float, y: float, width: float, tall: float) -> Axes:
        box = x / style.WIDTH, y / height, width / style.WIDTH, tall / height
        return figure.add_axes(box, frame_on=False, xticks=[], yticks=[])

    axes = place(left, bottom, width, body)
    right, top = len(samples) - 0.5, len(bars) + 0.5
    shades = np.array([to_rgb(colour(index)) for index in range(len(style.COLOURS))])
    codes = np.array(
        [groups.codes + shift for (_, groups), shift in zip(bars, _shifts(bars), strict=True)]
    )
    like_cells: dict[str, Any] = {"aspect": "auto", "interpolation": "none"}
    axes.imshow(shades[codes % len(shades)], extent=(-0.5, right, top - 1, -0.5), **like_cells)
    extent = -0.5, right, len(rows) - 0.5, top
    scores = standardised(values).T
    image = axes.imshow(scores, "RdBu_r", vmin=-LIMIT, vmax=LIMIT, extent=extent, **like_cells)
    axes.hlines(np.arange(1, len(bars)) - 0.5, -0.5, right, color="white", lw=1)
    axes.vlines(np.flatnonzero(np.diff(codes[0])) + 0.5, top, len(rows) - 0.5, color=INK, lw=0.6)
    style.name_rows(axes, rows, size=FONT)
    axes.set_xticks(range(len(named)), named, rotation=90, size=SMALL_FONT)
    axes.tick_params(length=0, pad=2)

    key_left = style.WIDTH - KEY_WIDTH
    _draw_key(place(key_left, bottom + body - LINE * len(key), KEY_WIDTH, LINE * len(key)), key)
    strip = place(key_left + 0.05, bottom + 0.32, KEY_WIDTH - 0.3, 0.08)
    bar = figure.colorbar(image, strip, orientation="horizontal", ticks=[-2, 0, 2])
    bar.ax.tick_params(labelsize=FONT, length=2)
    bar.set_label("z-score", size=FONT, labelpad=1)
    caption = "The features that are highest in each cluster, over the samples."
    return Drawing(figure, "markers", caption)


def _shifts(bars: Sequence[tuple[str, Grouping]]) -> list[int]:
    """Return each bar's first colour, so that no two bars share colours while some are left."""
    return np.cumsum([0, *(len(groups.names) for _, groups in bars[:-1])]).tolist()


def _key_lines(bars: Sequence[tuple[str, Grouping]], most: int) -> list[tuple[str, int | None]]:
    """Return about `most` lines of the key: each one's text and colour, or None for a title."""
    sizes = np.array([len(groups.names) for _, groups in bars])
    longest = sizes.max()
    while longest > 4 and sizes.clip(max=longest).sum() + len(bars) > most:
        longest -= 1
    lines: list[tuple[str, int | None]] = []
    for (title, groups), shift in zip(bars, _shifts(bars), strict=True):
        shown = groups.names[:longest]
        left_out = len(groups.names) - len(shown)
        lines.append(
            (
                style.shorten(title, 14 if left_out else 20) + f" (+{left_out})" * bool(left_out),
                None,
            )
        )
        lines += [(name, shift + code) for code, name in enumerate(shown)]
    return lines


def _draw_key(axes: Axes, lines: Sequence[tuple[str, int | None]]) -> None:
    axes.set(xlim=(0, 1), ylim=(len(lines) - 0.5, -0.5))
    for y, (text, shade) in enumerate(lines):
        x, weight = (0, "bold") if shade is None else (0.12, "normal")
        axes.text(x, y, text, size=FONT, weight=weight, va="center", family="sans-serif")
    swatches = [(y, colour(shade)) for y, (_, shade) in enumerate(lines) if shade is not None]
    ys, colours = zip(*swatches, strict=True)
    axes.scatter([0.05] * len(ys), ys, 25, list(colours), marker="s", linewidths=0)
