"""Write the generated parts of README.md and docs/papers.md from stored results.

Run `kmbench compare --all` first. Usage: python benchmarks/readme.py [RESULTS_DIR [CHECKOUT]]
"""

import re
import sys
from pathlib import Path

import kmbench
from kmbench.papers import report as papers
from kmbench.papers.claims import judge, replicated_rows
from kmbench.report.blocks import Table
from kmbench.report.writers.markdown import escape, grid
from kmbench.stats.comparison import comparisons_of
from kmbench.store.results import compared_folders

REQUIRED_CONFIG = "leukemia3859"


def fill(path: Path, **parts: str) -> None:
    """Replace the text between <!-- name --> and <!-- /name -->."""
    text = path.read_text(encoding="utf-8")
    for name, part in parts.items():
        marked = re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", text, re.DOTALL)
        if not marked:
            sys.exit(f"{path} has no <!-- {name} --> and <!-- /{name} --> marks")
        text = f"{text[: marked.start(1)]}\n{part.strip()}\n{text[marked.end(1) :]}"
    path.write_text(text, encoding="utf-8")


def with_notes(table: Table) -> str:
    return f"{grid(table)}\n\n{escape(' '.join(table.notes))}"


def main(folder: Path = Path("results"), checkout: Path = Path(__file__).parents[1]) -> None:
    results = {part.name: kmbench.load_result(part) for part in compared_folders(folder)}
    if REQUIRED_CONFIG not in results:
        sys.exit(f"{folder} does not hold the results of `kmbench compare --all`")
    comparisons = comparisons_of(list(results.values()))
    judgements, replicated = judge(comparisons), replicated_rows(comparisons)
    conclusion = papers.claims_conclusion(judgements)
    fill(
        checkout / "README.md",
        reproduction=escape(papers.replication_conclusion(replicated)),
        optimum=escape(papers.optimum_conclusion(list(results.values()), comparisons)),
    )
    fill(
        checkout / "docs" / "papers.md",
        accuracy=with_notes(papers.accuracy_table(replicated)),
        claims=f"{grid(papers.claims_table(judgements))}\n\n{escape(conclusion)}",
        reproduction=with_notes(papers.convergence_table(replicated)),
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
