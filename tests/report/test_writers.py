"""Blocks in the terminal, in Markdown, in LaTeX and on the page."""

import re
import shutil
import subprocess
from html.parser import HTMLParser
from io import StringIO

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from kmbench.report.blocks import Code, LazyFigure, Lines, Section, Table, Text, printable
from kmbench.report.writers.html import html
from kmbench.report.writers.latex import latex
from kmbench.report.writers.markdown import grid, markdown
from kmbench.report.writers.terminal import renderables

AWKWARD = ['"><b>x', "a_b%&", "$x$", "a|b", "[red]y", "*z", "\\input{z}#^~", "TNF\u03b1 é 中"]
BLOCKS = [
    Text("<script>\x1b[31m\nboom", lead=True),
    Lines(AWKWARD),
    Lines([]),
    *(Section(name, [Table(name, [name, "n"], [[name, "1"]], [name])]) for name in AWKWARD),
    Table("Empty", ["a", "b"], []),
    Table("Long", ["name", "n"], [["word " * 40, str(row)] for row in range(60)]),
]


def shown(blocks):
    console = Console(file=StringIO(), width=80)
    for renderable in renderables(blocks):
        console.print(renderable)
    return console.file.getvalue()


def test_names_stay_text_in_the_terminal():
    text = shown(BLOCKS)
    assert "\n".join(AWKWARD) in text
    assert all(text.count(name) == 6 for name in AWKWARD)
    assert "\x1b" not in text


def test_folded_sections_are_left_out_of_the_terminal():
    assert "inner" not in shown([Section("more", [Text("inner")], folded=True)])


def test_notes_can_be_left_out_of_the_terminal_alone():
    blocks = [Table.of("T", {"a": ["x"], "b": ["1"]}, ["aside"], terminal_notes=False)]
    assert "aside" not in shown(blocks)
    assert "aside" in markdown(blocks)
    assert "aside" in latex(blocks)
    assert ("p", "aside") in Page(blocks).texts


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(1, 120), st.lists(st.integers(1, 60), min_size=1, max_size=14))
def test_no_number_is_cut_at_80_columns(label, headings):
    numbers = [f"{1000.5 + index}" for index in range(len(headings))]
    columns = ["Algorithm", *("h" * width for width in headings)]
    text = shown([Table("Wide", columns, [["x" * label, *numbers]])])
    assert set(numbers) <= set(text.split())
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text


def inline_texts(source):
    """Return the text of each cell or item, having checked that none of it became markup."""
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(source)
    inlines = [token.children for token in tokens if token.type == "inline"]
    assert {part.type for parts in inlines for part in parts} <= {"text"}
    return ["".join(part.content for part in parts) for parts in inlines]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(AWKWARD) | st.text("ab1 \n\\`*_[]()<>|$~#&;:!-.", min_size=1))
def test_markdown_cells_stay_text(name):
    table = Table("", ["name", "n"], [[name, "1"]])
    assert inline_texts(grid(table)) == ["name", "n", printable(name).strip(), "1"]


def test_lines_are_a_list_in_markdown():
    assert markdown([Lines(["a", "b"])]) == "- a\n- b\n"
    lines = [*AWKWARD, "12. x", "3)", "- y", "1.5 z"]
    assert inline_texts(markdown([Lines(lines)])) == lines


def pdflatex(folder, name):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]
    return done.stdout


def test_latex_compiles_alone_and_breaks_a_long_table_across_pages(tmp_path):
    (tmp_path / "tables.tex").write_text(latex(BLOCKS), encoding="utf-8")
    log = pdflatex(tmp_path, "tables.tex")
    assert int(re.search(r"\((\d+) pages", log)[1]) >= 4
    assert "Overfull" not in log


@pytest.mark.parametrize(
    ("columns", "packages"),
    [
        ("onecolumn", "booktabs"),
        ("onecolumn", "booktabs,longtable"),
        ("twocolumn", "booktabs,longtable"),
    ],
)
def test_latex_can_be_input_twice_in_a_paper(tmp_path, columns, packages):
    (tmp_path / "tables.tex").write_text(latex(BLOCKS), encoding="utf-8")
    preamble = rf"\documentclass[{columns}]{{article}}\usepackage{{{packages}}}"
    body = r"\begin{document}\input{tables}\input{tables}\typeout{AFTER}\end{document}"
    (tmp_path / "paper.tex").write_text(preamble + body, encoding="utf-8")
    assert "AFTER" in pdflatex(tmp_path, "paper.tex")


class Page(HTMLParser):
    """The page's tags, its links, and each piece of text with the tag before it."""

    def __init__(self, blocks):
        super().__init__()
        self.tags = []
        self.links = []
        self.texts = []
        self.tags_by_id = {}
        self.feed(html("Title", blocks, {"f": b"svg"}))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        self.tags_by_id |= {value: tag for name, value in attributes if name == "id"}

    def handle_data(self, data):
        if data.strip() and "body" in self.tags:
            self.texts.append((self.tags[-1], data))


def test_the_page_stands_alone_and_names_stay_text():
    blocks = [*BLOCKS, Code("<b>"), LazyFigure("f", "<b>", None)]
    page = Page(blocks)
    for tag in ("li", "a", "h2", "h3", "th", "td", "p"):
        assert {(tag, name) for name in AWKWARD} <= set(page.texts)
    assert not {"b", "script"} & set(page.tags)
    assert all(re.match(r"data:|#section-\d+$", link) for link in page.links)
    assert "data:image/svg+xml;base64,c3Zn" in page.links


def test_the_contents_follow_the_findings_and_headings_nest():
    inner = Section("Inner", [Section("Innermost", [])])
    page = Page([Text("Answer", lead=True), Section("Open", [inner]), Section("Shut", [], True)])
    assert page.texts == [
        *(("h1", "Title"), ("p", "Answer"), ("h2", "Contents"), ("a", "Open"), ("a", "Shut")),
        *(("h2", "Open"), ("h3", "Inner"), ("h4", "Innermost"), ("h2", "Shut")),
    ]
    targets = [page.tags_by_id[link[1:]] for link in page.links if link.startswith("#")]
    assert targets == ["section", "div"]  # the div is inside the fold


def test_one_section_needs_no_contents():
    assert "nav" not in Page([Section("Only", [])]).tags
