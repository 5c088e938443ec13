"""The figures' font, subset to its most common characters.

Each PDF embeds the glyphs that it uses. Subsetting the full font takes as long as drawing.
"""

import atexit
import shutil
from functools import cache
from pathlib import Path
from tempfile import mkdtemp

from fontTools import subset
from matplotlib import font_manager

_FULL = "DejaVu Sans"  # comes with matplotlib, as its first "sans-serif"
_BASIC = "DejaVu Sans Basic"
_CHARACTERS = [*range(0x20, 0x7F), *range(0xC0, 0x100), *map(ord, "\N{MINUS SIGN}…†")]
_NAMES = {1: _BASIC, 2: "Regular"}  # the family and the style, by their OpenType name IDs


def font_families() -> list[str]:
    """Return the families in which to look for each character, in turn.

    The first has no bold, so bold text must name "sans-serif" alone."""
    path = Path(_folder(), "basic.ttf")
    if not path.exists():  # the system may delete temporary files during a long run
        _write_basic_font(path)
        font_manager.fontManager.addfont(path)
    return [_BASIC, "sans-serif"]


@cache
def _folder() -> str:
    folder = mkdtemp(prefix="kmbench-")
    # Windows cannot delete the font while matplotlib has it open.
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def without_basic_font(svg: bytes) -> bytes:
    """Return an SVG that does not name the subset font, which no editor or browser has."""
    return svg.replace(f"font-family: '{_BASIC}', ".encode(), b"font-family: ")


def _write_basic_font(path: Path) -> None:
    options = subset.Options(legacy_kern=True, hinting=False, name_IDs=[*_NAMES, 0, 6])
    options.drop_tables += ["GPOS", "GSUB", "GDEF", "MATH", "FFTM"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with subset.load_font(font_manager.findfont(_FULL), options) as font:
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=_CHARACTERS)
        subsetter.subset(font)
        for record in font["name"].names:
            record.string = _NAMES.get(record.nameID, record.string)
        font.save(path)
