import re
import runpy
from pathlib import Path

import pytest

import kmbench
from tests.test_tutorials import PAGES as RUN_AS_A_WHOLE

ROOT = Path(__file__).parent.parent
PAGES = {
    page: page.read_text("utf-8")
    for page in [
        ROOT / "README.md",
        ROOT / "datasets/README.md",
        *sorted(ROOT.glob("docs/**/*.md")),
    ]
}


def examples(language, skip=()):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page, text in PAGES.items()
        if page not in skip
        for number, code in enumerate(re.findall(f"```{language}\n(.*?)```", text, re.DOTALL))
    ]


@pytest.mark.parametrize("config", examples("yaml"))
def test_a_config_runs(config, tmp_path):
    (tmp_path / "example.yaml").write_text(config, "utf-8")
    assert set(kmbench.run(tmp_path / "example.yaml", trials=2).trials.status) == {"ok"}


@pytest.mark.parametrize("code", examples("python", skip=RUN_AS_A_WHOLE))
def test_python_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (script := tmp_path / "example.py").write_text(code, "utf-8")
    runpy.run_path(str(script), run_name="__main__")  # the test fails if the example raises


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)# ]+)", PAGES[page])
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_page_names_only_files_that_exist():
    files = [path.as_posix() for path in (ROOT / "kmbench").rglob("*")]
    named = re.findall(
        r"`([\w/]+\.(?:py|toml))`", (ROOT / "docs/architecture.md").read_text("utf-8")
    )
    assert len(named) > 100
    assert [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
