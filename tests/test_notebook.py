"""The example notebook, run in a Jupyter kernel."""

import ast
from pathlib import Path

import nbformat
from nbclient import NotebookClient

import kmbench

ROOT = Path(__file__).parent.parent
NOTEBOOK = ROOT / "examples/benchmark.ipynb"


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def test_the_notebook_shows_a_finding_a_table_and_a_figure(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    result, table, figure = (cell.outputs[-1].data for cell in code_cells(notebook)[-3:])
    assert result["text/plain"] == (
        "<BenchmarkResult 'config': 10 data sets, 8 algorithms, 800 trials>"
    )
    assert "best mean rank by imbalance" in result["text/html"]
    assert 'class="strong"' in result["text/html"] and "Failed" not in result["text/html"]
    assert "nearest-sample[n_init=10]" in table["text/html"] and "Mean rank" in table["text/html"]
    assert "image/png" in figure


def test_the_manual_shows_the_notebooks_code():
    manual = (ROOT / "docs/python.md").read_text("utf-8")
    cells = code_cells(nbformat.read(NOTEBOOK, as_version=4))
    assert [cell.source for cell in cells if cell.source not in manual] == []


def test_dir_and_the_stub_for_editors_list_the_public_names():
    stub = ast.parse(Path(kmbench.__file__).with_suffix(".pyi").read_text("utf-8"))
    imported = {node.names[0].asname for node in stub.body if isinstance(node, ast.ImportFrom)}
    assert imported == set(dir(kmbench)) - {"__version__"}
    assert all(getattr(kmbench, name) for name in imported)
