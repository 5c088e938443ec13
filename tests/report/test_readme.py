"""benchmarks/readme.py, on a real run."""

import kmbench
from benchmarks import readme
from kmbench.store.folder import OutputFolder
from kmbench.store.results import comparison_index

MARKS = ["reproduction", "optimum"], ["accuracy", "claims", "reproduction"]


def test_the_marked_parts_are_written(tmp_path):
    out, pages = tmp_path / "results", [tmp_path / "README.md", tmp_path / "docs" / "papers.md"]
    pages[1].parent.mkdir()
    for page, names in zip(pages, MARKS, strict=True):
        marked = (f"<!-- {name} -->old<!-- /{name} -->" for name in names)
        page.write_text("\n".join(["top", *marked]), encoding="utf-8")
    with OutputFolder(out) as folder:
        folder.write(comparison_index(["leukemia3859"]))
    kmbench.run("leukemia3859", trials=1000, jobs=1, out=out / "leukemia3859")
    readme.main(out, tmp_path)
    short, full = (page.read_text(encoding="utf-8") for page in pages)
    assert short.startswith("top\n")
    assert ">old" not in short + full
    assert "partly reproduced" in short
    assert "| global-kmeans | 65 | 70.0 | 70 | no |" in full
    assert "| k-means++ is more accurate than k-means | contradicted | undecided |" in full
    assert "of the five" in full
    assert "of the five" not in short
