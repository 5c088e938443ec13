"""Progress within one long trial."""

import numpy as np
import pytest

from kmbench.benchmark.api import run_plan
from kmbench.benchmark.config import load_config
from kmbench.benchmark.plan import make_plan
from kmbench.engine.progress import listening, track
from kmbench.runner import execute


def test_nested_loops_divide_the_whole():
    heard = []
    with listening(heard.append):
        for _ in track(range(2)):
            list(track(iter("ab"), most=4))
    assert heard == [0, 0, 1 / 8, 1 / 2, 1 / 2, 5 / 8]


class Heard(Exception):
    pass


@pytest.mark.parametrize("in_child", [{}, {"timeout": 1000}])
def test_a_single_trial_shows_progress_long_before_it_ends(monkeypatch, in_child):
    monkeypatch.setattr(execute, "PROGRESS_SECONDS", 0.01)
    data = {"name": "blobs", "n": 20_000, "d": 2, "k": 8}
    config = {"dataset": data, "k": 2, "algorithm": "global-kmeans", "resamples": 0, **in_child}
    heard = []

    def progress(done, total):
        heard.append(done / total)
        if done:
            raise Heard

    with pytest.raises(Heard):
        run_plan(make_plan(load_config(config)), None, execute.Execution(1), progress=progress)
    assert 0 < np.max(heard) < 1
