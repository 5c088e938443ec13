"""The figures' font, cut down to its commonest characters.

Each PDF embeds the glyphs that it uses. Picking them from the whole font takes as long as drawing.
"""

import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools import subset
from matplotlib import font_manager
from platformdirs import user_cache_path

_WHOLE = "DejaVu Sans"  # comes with matplotlib, as its first "sans-serif"
_BASIC = "DejaVu Sans Basic"
_CHARACTERS = [*range(0x20, 0x7F), *range(0xC0, 0x100), *map(ord, "\N{MINUS SIGN}…†")]
_NAMES = {1: _BASIC, 2: "Regular"}  # the family and the style, by their numbers in a font


@cache
def font_families() -> list[str]:
    """Return the families in which to look for each character, in turn. Bold text must name
    "sans-serif" alone."""
    path = user_cache_path("kmbench") / f"basic-font-{mpl.__version__}.ttf"
    with suppress(OSError):  # with nowhere to write, the whole font serves
        _write_basic_font(path)
        font_manager.fontManager.addfont(path)
        return [_BASIC, "sans-serif"]
    return ["sans-serif"]


def without_basic_font(svg: bytes) -> bytes:
    """Return an SVG that does not ask for that font, which no editor or browser has."""
    return svg.replace(f"font-family: '{_BASIC}', ".encode(), b"font-family: ")


def _write_basic_font(path: Path) -> None:
    """Write it in one step, since other processes may be reading it."""
    options = subset.Options(legacy_kern=True, hinting=False, name_IDs=[*_NAMES, 0, 6])
    options.drop_tables += ["GPOS", "GSUB", "GDEF", "MATH", "FFTM"]
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{uuid.uuid4().hex}.tmp")
    with subset.load_font(font_manager.findfont(_WHOLE), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=_CHARACTERS)
        subsetter.subset(font)
        for record in font["name"].names:
            record.string = _NAMES.get(record.nameID, record.string)
        font.save(unfinished)
    unfinished.replace(path)
