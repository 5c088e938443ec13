"""Run the README, the tutorials and the Python reference, and check the output that they show.

docs/contributing.md describes the markup. `make docs` updates the pages instead of failing."""

import doctest
import os
import re
import runpy
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from difflib import SequenceMatcher, unified_diff
from io import StringIO
from pathlib import Path

import pytest

from kmbench.cli import console, invoke
from kmbench.plugins import declare

DOCS = Path(__file__).parent.parent / "docs"
REFERENCE = (
    DOCS.parent / "README.md",
    *(DOCS / f"{name}.md" for name in ("python", "plugins", "cluster")),
)
PAGES = [*sorted(DOCS.glob("tutorials/*.md")), *REFERENCE]
UPDATING = bool(os.environ.get("KMBENCH_UPDATE_DOCS"))

BLOCK = re.compile(r'^```(\w+)(?: title="(\S+)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
STEP = re.compile(r"^(\$ .*\n|>>> .*\n(?:\.\.\. .*\n)*)((?:(?!\$ |>>> ).*\n)*)", re.MULTILINE)
FIGURE = re.compile(r'!\[.*\]\((\S+) "(\S+)"\)')


def matches(shown, printed):
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


def run_step(prompted, namespace):
    """Run a shell command or a Python statement, and return its standard output."""
    with redirect_stdout(printed := StringIO()):
        match shlex.split(prompted) if prompted.startswith("$") else None:
            case None:
                statement = re.sub(r"(?m)^.{4}", "", prompted)
                exec(compile(statement, "<page>", "single"), namespace)
            case ["$", "kmbench", *arguments]:
                assert invoke(arguments) == 0
            case ["$", "python", script]:
                runpy.run_path(script, run_name="__main__")
            case ["$", "cat", file]:
                print(Path(file).read_text("utf-8"))
            case _:
                pytest.fail(f"the tests cannot run {prompted}")
    return re.sub(r"(?m) +$", "", printed.getvalue()).strip("\n")


def updated(shown, printed):
    """Return the output that a page should show. Paragraphs that it elides stay elided."""
    paragraphs = printed.split("\n\n")

    def closest(old):
        if any(matches(old, new) for new in paragraphs):
            return old
        return max(paragraphs, key=lambda x: SequenceMatcher(None, old.split(), x.split()).ratio())

    candidates = "\n\n".join(map(closest, shown.split("\n\n"))), shown, printed
    return next(each for each in candidates if matches(each, printed))


def run_page(text):
    """Run a page's blocks in the current folder, and return the page with their real output."""
    namespace = {"__name__": "__main__"}

    def step(match):
        output = updated(match[2].strip("\n"), run_step(match[1], namespace))
        return match[1] + (output and f"{output}\n")

    def block(match):
        language, file, content = match.groups()
        if file:
            Path(file).write_text(content, "utf-8")
        elif language == "python":
            exec(content, namespace)
        elif language in ("console", "pycon"):
            return f"```{language}\n{STEP.sub(step, content)}```"
        return match[0]

    return BLOCK.sub(block, text)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(console.out, "_width", 80)
    monkeypatch.setattr(declare, "in_script", {})
    monkeypatch.setattr(sys, "path", [*sys.path])  # a plug-in file adds its folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_shows_real_output(page):
    shown = page.read_text("utf-8")
    real = run_page(shown)
    for copy, original in FIGURE.findall(shown):
        assert Path(original).is_file()
        if UPDATING:
            shutil.copyfile(original, page.parent / copy)
    if UPDATING:
        page.write_text(real, "utf-8", newline="\n")
    else:
        difference = "\n".join(unified_diff(shown.split("\n"), real.split("\n")))
        assert not difference, f"{page.name} is out of date; run `make docs`\n{difference}"


def test_outdated_output_is_replaced_and_elisions_are_kept():
    page = (
        "```pycon\n>>> print('n = 2', 'long', 'in 3 s', sep='\\n\\n')\n{}\n\n...\n\nin ... s\n```"
    )
    assert run_page(page.format("n = 1")) == page.format("n = 2")
