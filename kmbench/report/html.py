"""Blocks as one page that needs no other file, script or network."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import jinja2
import yaml

from kmbench.report.blocks import Block, Code, Figure, Lines, Section, Text, printable, walk


@cache
def template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True)
    environment.filters.update(printable=printable, base64=lambda data: b64encode(data).decode())
    source = Path(__file__).with_name("page.html.j2").read_text(encoding="utf-8")
    return environment.from_string(source)


def html_files(title: str, blocks: Sequence[Block]) -> dict[str, bytes]:
    """Return report.html and the files of its figures, by path."""
    # The contents follow the opening prose, so that the page opens on the answer.
    opening = list(takewhile(lambda block: isinstance(block, Text | Lines | Figure), blocks))
    body = blocks[len(opening) :]
    page = template().render(title=title, opening=opening, body=body)
    files = {"report.html": page.encode()}
    for block, _ in walk(blocks):
        if isinstance(block, Figure):
            files[f"figures/{block.name}.svg"] = block.svg
            files[f"figures/{block.name}.pdf"] = block.pdf
    return files


def as_yaml(title: str, facts: Mapping[str, Any]) -> Section:
    """Return a folded section that shows a config or a manifest."""
    text = yaml.safe_dump(dict(facts), sort_keys=False, allow_unicode=True, default_flow_style=None)
    return Section(title, [Code(text)], folded=True)
