import sys
from pathlib import Path

import pytest

from kmbench.engine import head_start
from kmbench.engine.numba_internals import cache
from kmbench.process import Process


@pytest.mark.parametrize(
    "folder, limit, children", [("new", "2", 1), ("new", "1", 0), ("file/new", "2", 0)]
)
def test_one_child_starts_if_the_cache_is_new_and_a_core_is_spare(
    tmp_path, monkeypatch, folder, limit, children
):
    started = []
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "_CACHE_FOLDER", tmp_path / folder)
    monkeypatch.setattr(head_start, "Process", lambda: started.append(1))
    monkeypatch.setattr(head_start, "_wait_for", lambda child: None)
    monkeypatch.setattr(head_start, "core_count", lambda jobs: 2)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    head_start._start_child()
    head_start._start_child()
    assert len(started) == children


def test_the_child_runs_though_the_import_path_holds_a_path_object(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("notebooks")])
    child = Process()
    try:
        assert child.call(head_start._compile) is None
    finally:
        child.close()
