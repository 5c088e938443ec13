"""Limits on the threads of the engine, BLAS and OpenMP."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from kmbench.engine import thread_limits
from kmbench.engine.jit import kernel
from kmbench.engine.sharing import team_size
from kmbench.engine.thread_limits import single_threaded
from kmbench.engine.threads import limit_blas_during_team, thread_map, thread_team, threads_for

MUCH_WORK = 1e12


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


needs_blas = pytest.mark.skipif(not blas_threads(), reason="threadpoolctl finds no BLAS")


@kernel
def current_team_size():
    return team_size()


@pytest.fixture
def no_libraries(monkeypatch):
    """Simulate eight cores, and a BLAS that threadpoolctl cannot see."""
    nothing = thread_limits._libraries().select(user_api="none")
    monkeypatch.setattr(thread_limits, "_libraries", lambda rescan=False: nothing)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(
    "value, expected", [("1", 1), ("3", 3), ("2,4", 2), ("99", 8), ("", 8), ("0", 8), ("all", 8)]
)
def test_omp_num_threads_applies_without_blas(no_libraries, monkeypatch, value, expected):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert threads_for(MUCH_WORK) == expected


def test_single_threaded_limits_every_thread_without_blas(no_libraries):
    with thread_team(2), ThreadPoolExecutor(1) as pool:
        with single_threaded():
            assert pool.submit(threads_for, MUCH_WORK).result() == 1
            assert pool.submit(current_team_size).result() == 1
        assert (threads_for(MUCH_WORK), current_team_size()) == (8, 2)
    assert single_threaded()(threads_for)(MUCH_WORK) == 1


def test_thread_pools_do_not_nest(no_libraries):
    with thread_map(2) as map_on_threads:
        assert list(map_on_threads(threads_for, [MUCH_WORK] * 2)) == [1, 1]


@needs_blas
@pytest.mark.parametrize("limit", [single_threaded, limit_blas_during_team])
def test_overlapping_limits_are_lifted_when_the_last_one_ends(limit):
    with threadpool_limits(2), thread_team(2):
        before, first, second = blas_threads(), limit(), limit()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


LATE_IMPORT = """
from threadpoolctl import threadpool_info
from kmbench.engine.thread_limits import single_threaded

with single_threaded():
    import sklearn.utils._openmp_helpers
    with single_threaded():
        assert all(each["num_threads"] == 1 for each in threadpool_info())
"""


def test_a_nested_limit_covers_libraries_that_were_loaded_in_between():
    subprocess.run([sys.executable, "-c", LATE_IMPORT], check=True)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_keeps_only_the_limits_of_its_own_thread(no_libraries):
    entered, forked = threading.Event(), threading.Event()

    def hold_limit():
        with single_threaded(), thread_team(2):
            entered.set()
            forked.wait()

    current_team_size()
    threading.Thread(target=hold_limit).start()
    entered.wait()
    with single_threaded(), thread_team(2):
        child = os.fork()
        inside = threads_for(MUCH_WORK)
    if child == 0:
        os._exit((inside, threads_for(MUCH_WORK), current_team_size()) != (1, 8, 1))
    forked.set()
    assert os.waitpid(child, 0)[1] == 0
