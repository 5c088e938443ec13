"""Blocks as LaTeX that needs only pdflatex and booktabs, and longtable for long tables."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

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

_OPENING = r"""% Compile this file as it is, or \input it in a document that loads booktabs.
% Load longtable too if a table is longer than a page.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\kmbenchopen{}\def\kmbenchclose{}
\else
  \def\kmbenchopen{\documentclass{article}\usepackage{booktabs,longtable}%
    \textwidth=6.5in \oddsidemargin=0in \textheight=9in \topmargin=-0.5in \begin{document}}
  \def\kmbenchclose{\end{document}}
\fi
\kmbenchopen
\begingroup
\newenvironment{kmbenchtable}{\par\bigskip\small\noindent\tabular}{\endtabular\par\smallskip}
% A long table is a plain one if longtable is not loaded, or in two columns, where that fails.
\newenvironment{kmbenchlong}{\kmbenchtable}{\endkmbenchtable}
\def\kmbenchwidest#1{}\def\kmbenchendhead{}
\ifdefined\longtable\ifdim\columnwidth=\textwidth
  \renewenvironment{kmbenchlong}{\par\small\LTpost=\smallskipamount\longtable[l]}{\endlongtable}
  \def\kmbenchwidest#1{#1\kill}\def\kmbenchendhead{\endhead}
\fi\fi"""
_CLOSING = r"\endgroup\kmbenchclose"
_FLOATS_OPENING = r"% \input this file in a document that loads booktabs and graphicx."
_SHRINK_TO_FIT = (
    r"\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\box0}}\fi\fi"
)
_LINE_WIDTH = 96  # characters of small type across the page
_COLUMN_GAP = 3  # characters
_MIN_COLUMN_WIDTH = 12  # characters; below that, text would wrap at every word
_MAX_UNBROKEN_ROWS = 25  # about half a page; a longer table may break across pages
_HEADING_WIDTH = {"l": 22, "r": 9}  # characters at which a heading wraps, by alignment
_FLOAT_WIDTH = 160  # characters; a wider table would have to shrink until it could not be read
_FLOAT_ROWS = 45  # rows that fit on a page
_SPECIAL = {
    **{char: "\\" + char for char in "&%$#_{}"},
    **{char: "{" + char + "}" for char in "[]*`"},  # TeX would parse these with a preceding command
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "\N{EN DASH}": r"\textendash{}",
    "\N{EM DASH}": r"\textemdash{}",
    "\N{LEFT SINGLE QUOTATION MARK}": r"\textquoteleft{}",
    "\N{RIGHT SINGLE QUOTATION MARK}": r"\textquoteright{}",
    "\N{LEFT DOUBLE QUOTATION MARK}": r"\textquotedblleft{}",
    "\N{RIGHT DOUBLE QUOTATION MARK}": r"\textquotedblright{}",
    "\N{NO-BREAK SPACE}": "~",
    "Δ": r"$\Delta$",
    "†": r"$^\dagger$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    **{raised: f"$^{{{char}}}$" for char, raised in zip("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", strict=True)},
}
_ACCENTED = re.compile("[A-Za-z][\u0300-\u0303\u0308\u030a\u030c\u0327]")
_GREEK = re.compile(r"GREEK SMALL LETTER (?!OMICRON)(\w+)")


def escape(text: str) -> str:
    """Return LaTeX that shows this text literally. Unsupported characters become code points."""
    composed = unicodedata.normalize("NFC", printable(text))
    return re.sub("-(?=-)", "-{}", "".join(map(_escape_character, composed)))


def _escape_character(char: str) -> str:
    if char.isascii() or char in _SPECIAL:
        return _SPECIAL.get(char, char)
    accented = char < "\u0180" and _ACCENTED.fullmatch(unicodedata.normalize("NFD", char))
    if accented or char in "ßæÆøØłŁµ°":
        return char
    if "\u03b1" <= char <= "\u03c9" and (greek := _GREEK.fullmatch(unicodedata.name(char))):
        return f"$\\{greek[1].lower().replace('lamda', 'lambda')}$"
    return f"(U+{ord(char):04X})"  # pdflatex would fail on this character


def _wrapped_columns(table: Table) -> dict[int, float]:
    """Return the fraction of the line width for each text column that has to wrap, by its index."""
    widths = table.widths(_COLUMN_GAP)
    available = _LINE_WIDTH - sum(widths[table.text_columns :])
    fractions = {}
    narrowest_first = sorted(range(table.text_columns), key=widths.__getitem__)
    for done, index in enumerate(narrowest_first):
        allowed = max(available // (table.text_columns - done), _MIN_COLUMN_WIDTH)
        if widths[index] > allowed:
            fractions[index] = (allowed - _COLUMN_GAP) / _LINE_WIDTH
        available -= min(widths[index], allowed)
    return fractions


def _heading(text: str, alignment: str) -> str:
    lines = textwrap.wrap(text, _HEADING_WIDTH[alignment], break_long_words=False)
    stacked = r"\\".join(map(escape, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{stacked}\end{{tabular}}"


def _cell(text: str) -> str:
    if isinstance(text, Strong):
        return rf"\textbf{{{escape(text)}}}"
    return rf"\textit{{{escape(text)}}}" if isinstance(text, Emphasis) else escape(text)


def _row(cells: Sequence[str], wrapped: Mapping[int, float]) -> str:
    texts = list(map(_cell, cells))
    for index, fraction in wrapped.items():
        texts[index] = (
            rf"\parbox[t]{{{fraction:.2f}\linewidth}}{{\raggedright {texts[index]}\strut}}"
        )
    return " & ".join(texts)


def _tabular(table: Table, wrapped: Mapping[int, float]) -> tuple[str, str, list[str]]:
    """Return a table's column specification, its line of headings, and its lines of cells."""
    alignments = "l" * table.text_columns + "r" * (len(table.columns) - table.text_columns)
    headings = " & ".join(map(_heading, table.columns, alignments)) + r" \\ \midrule"
    return alignments, headings, [_row(row, wrapped) + r" \\" for row in table.rows]


def _inline_table(table: Table) -> Iterator[str]:
    """Yield the lines of a table. A long one repeats its title and headings on each page."""
    wrapped = _wrapped_columns(table)
    alignments, headings, rows = _tabular(table, wrapped)
    title = rf"\parbox[b]{{\linewidth}}{{\normalsize\bfseries {escape(table.title)}\strut}}"
    head = [rf"\multicolumn{{1}}{{@{{}}l}}{{\rlap{{{title}}}}} \\ \toprule", headings]
    environment = "kmbenchtable"
    if len(rows) > _MAX_UNBROKEN_ROWS or (wrapped and rows):
        environment = "kmbenchlong"
        # Without this hidden row, longtable needs a second run to align headings and cells.
        widest = [max(column, key=len) for column in zip(*table.rows, strict=True)]
        head = [rf"\kmbenchwidest{{{_row(widest, wrapped)}}}", *head, r"\kmbenchendhead"]
    yield rf"\begin{{{environment}}}{{{alignments}}}"
    yield from (*head, *rows)
    yield rf"\bottomrule\end{{{environment}}}"
    yield from (rf"{{\footnotesize\noindent {escape(note)}\par}}" for note in table.notes)


def _floating_table(table: PaperTable) -> Iterator[str]:
    """Yield the lines of a table as one float, or as several if it is too large for a page."""
    caption = rf"\caption{{{escape(table.title)}}}\label{{{table.label}}}"
    for part in table.split(_FLOAT_WIDTH, _COLUMN_GAP):
        alignments, headings, rows = _tabular(part, {})
        if table.summary_rows:
            rows[-table.summary_rows] = r"\midrule " + rows[-table.summary_rows]
        for first in range(0, len(rows), _FLOAT_ROWS):
            yield from (r"\begin{table*}[tp]\centering", caption)
            yield r"\smallskip\footnotesize\tabcolsep=4pt"
            yield rf"\sbox0{{\begin{{tabular}}{{@{{}}{alignments}@{{}}}}\toprule"
            yield from (headings, *rows[first : first + _FLOAT_ROWS])
            yield from (r"\bottomrule\end{tabular}}%", _SHRINK_TO_FIT, r"\usebox0\par")
            yield from (rf"\smallskip {escape(note)}\par" for note in table.notes)
            yield r"\end{table*}"
            caption = rf"\caption{{Table~\ref{{{table.label}}}, continued.}}"


def floats(tables: Iterable[PaperTable]) -> str:
    """Return the tables as floats, in a file to input in a paper."""
    lines = [line for table in tables for line in _floating_table(table)]
    return "\n".join([_FLOATS_OPENING, *lines, ""])


def latex(blocks: Iterable[Block]) -> str:
    """Return the blocks as a file to compile or to input. Figures and code are left out."""
    lines = [_OPENING]
    for block, depth in walk(blocks):
        match block:
            case Section():
                lines.append(rf"\{'sub' * min(depth, 2)}section*{{{escape(block.title)}}}")
            case Text():
                lines.append(rf"\par\medskip\noindent {escape(block.text)}\par")
            case Lines() if block.lines:
                items = (rf"\item {escape(line)}" for line in block.lines)
                lines += [r"\begin{itemize}", *items, r"\end{itemize}"]
            case PaperTable():
                lines.append(rf"\par\medskip\noindent {escape(block.title)}\par")
                for part in replace(block, title="").split(_LINE_WIDTH, _COLUMN_GAP):
                    lines += _inline_table(part)
            case Table():
                for part in block.split(_LINE_WIDTH, _COLUMN_GAP):
                    lines += _inline_table(part)
    return "\n".join([*lines, _CLOSING, ""])
