"""Blocks as GitHub Flavored Markdown."""

import re
from collections.abc import Iterable, Sequence

from kmbench.report.blocks import (
    Block,
    Emphasis,
    Lines,
    PaperTable,
    Section,
    Strong,
    Table,
    Text,
    printable,
    walk,
)

# Inline markup, text that would become a link or an emoji, and list or heading markers.
_MARKUP = re.compile(r"[\\`*_\[\]<>|$~#@]|&(?=\S)|:(?=\S)|(?<=www)\.|^[-+=](?![\d.])")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)]( |$))")  # the "12" of "12. ", which would start a list


def escape(text: str) -> str:
    """Return Markdown that shows this text literally."""
    text = _MARKUP.sub(r"\\\g<0>", printable(text).strip())
    return _LIST_NUMBER.sub(r"\g<0>\\", text)


def _cell(text: str) -> str:
    stars = "**" if isinstance(text, Strong) else "*" if isinstance(text, Emphasis) else ""
    return stars + escape(text) + stars


def grid(table: Table) -> str:
    """Return a table's headings and rows, without its title and notes."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(_cell, cells)) + " |"

    rule = "|---" * table.text_columns + "|--:" * (len(table.columns) - table.text_columns) + "|"
    return "\n".join([line(table.columns), rule, *map(line, table.rows)])


def markdown(blocks: Iterable[Block]) -> str:
    """Return the blocks as a document. Figures and code are left out."""
    parts = []
    for block, depth in walk(blocks):
        match block:
            case Section():
                parts.append(f"{'#' * (depth + 2)} {escape(block.title)}")
            case Text():
                parts.append(escape(block.text))
            case Lines() if block.lines:
                parts.append("\n".join(f"- {escape(line)}" for line in block.lines))
            case PaperTable():
                parts += [escape(block.title), grid(block), *map(escape, block.notes)]
            case Table():
                parts += [f"**{escape(block.title)}**", grid(block), *map(escape, block.notes)]
    return "\n\n".join(parts) + "\n"
