"""Blocks as a self-contained HTML page, which needs no script or network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import jinja2

from kmbench.report.blocks import Block, LazyFigure, Lines, Text, printable

_NOTEBOOK_STYLE = (
    ".kmbench .strong, .kmbench .lead { font-weight: bold } .kmbench .words { text-align: left } "
    ".kmbench .emphasis { font-style: italic } "
    ".kmbench .note { font-size: 85% } .kmbench .scroll { overflow-x: auto }"
)


def html(title: str, blocks: Sequence[Block], svgs: Mapping[str, bytes]) -> str:
    """Return the page. `svgs` holds the rendered figures by name."""
    # The table of contents follows the opening paragraphs, so that the findings come first.
    opening = list(takewhile(lambda block: isinstance(block, Text | Lines | LazyFigure), blocks))
    return _template().render(title=title, opening=opening, body=blocks[len(opening) :], svgs=svgs)


def notebook_html(blocks: Sequence[Block]) -> str:
    """Return text and tables as a fragment for a notebook, which supplies most of the style."""
    macros: Any = _template().make_module({"title": "", "opening": [], "body": []})
    # The two other classes keep MathJax from typesetting names that contain dollar signs.
    opening = '<div class="kmbench tex2jax_ignore mathjax_ignore">'
    return f"{opening}<style>{_NOTEBOOK_STYLE}</style>{macros.show(blocks, 4, 'kmbench')}</div>"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters.update(printable=printable, base64=lambda data: b64encode(data).decode())
    source = Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")
    return environment.from_string(source)
