"""Threads within a fit, and Ctrl-C."""

import gc
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest

from kmbench import estimators
from kmbench.engine import thread_limits, threads
from kmbench.engine.arrays import kernel_input
from kmbench.engine.jit import inline, kernel
from kmbench.engine.lloyd import new_state
from kmbench.engine.numba_internals import empty, stack_address
from kmbench.engine.numba_internals.interrupts import postponing_interrupts
from kmbench.engine.progress import progress_listener
from kmbench.engine.sharing import parallel_sum
from kmbench.engine.simd import atomic_add, atomic_load


@pytest.fixture
def use_threads(monkeypatch):
    def use(count):
        blas = SimpleNamespace(num_threads=count, filepath="", set_num_threads=lambda count: None)
        monkeypatch.setattr(thread_limits, "_blas_libraries", lambda: [blas])
        monkeypatch.setattr(threads, "_MIN_WORK_PER_THREAD", 1)

    return use


def overlapping(n, d):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, d)) + rng.normal(size=(30, d))[rng.integers(30, size=n)] / 2


@inline
def meet(arrivals, stacks, start, stop):
    """Two of these tasks can finish only if they run concurrently."""
    stacks[start] = stack_address()
    atomic_add(arrivals, 0, 1)
    for _ in range(10**10):
        if atomic_load(arrivals, 0) == 2:
            return 1
    return 0


@kernel
def meeting(arrivals, stacks):
    return parallel_sum(meet, (arrivals, stacks), 2, 1, 1)


def test_a_worker_runs_a_task_at_the_same_time_as_the_submitter():
    stacks = np.zeros(2, np.uint64)
    with threads.thread_team(2):
        assert meeting(np.zeros(1, np.int64), stacks) == 2
    assert stacks[0] != stacks[1]


@kernel
def allocate(size, start, stop):
    return len(empty(size, np.uint8)) if start == 3 else 0


@kernel
def allocating(size):
    return parallel_sum(allocate, (size,), 5, 1, 1)


def test_a_failed_allocation_in_a_task_raises_memory_error():
    assert allocating(7) == 7
    with pytest.raises(MemoryError):
        allocating(2**62)


@kernel
def fail_at(failing, arrivals, stacks, start, stop):
    if len(arrivals):
        meet(arrivals, stacks, start, stop)
    if start == failing:
        raise ValueError("this task failed")
    return -np.inf


@kernel
def failing_loop(failing, arrivals, step):
    return parallel_sum(fail_at, (failing, arrivals, empty(2, np.uint64)), 2, step, 1)


@pytest.mark.parametrize("count, step, failing", [(1, 2, 0), (1, 1, 1), (2, 1, 0), (2, 1, 1)])
def test_the_exception_of_a_task_reaches_the_caller(count, step, failing):
    with threads.thread_team(count):
        with pytest.raises(ValueError, match="this task failed"):
            failing_loop(failing, np.zeros(count - 1, np.int64), step)
        assert failing_loop(-1, np.zeros(count - 1, np.int64), step) == -np.inf


@pytest.mark.parametrize(
    "estimator, n, d",
    [
        (estimators.KMeans(30), 20_001, 70),
        (estimators.KMeans(30, n_init=5), 3001, 40),
        (estimators.KMeans(3, init="partition"), 400, 3000),
        (estimators.GlobalKMeans(3), 100, 5),
        (estimators.FuzzyCMeans(70, max_iter=3), 3000, 5),
        (estimators.RoughKMeans(70, max_iter=3), 3000, 5),
        (estimators.PROCLUS(20, patience=2), 3000, 5),
        (estimators.ORCLUS(3, subspace_dim=3, starts=1), 3000, 5),
        (estimators.KMeans(30), 30_001, 2),
        (estimators.KMeans(9, init="maximin"), 20_001, 7),
        (estimators.KMeans(9, init="kmeans-parallel"), 20_001, 7),
        (estimators.KMedoids(9), 1500, 5),
        (estimators.KMedoids(4, method="pam"), 700, 5),
        (estimators.ConsensusKMeans(4, members=4), 1500, 5),
    ],
    ids=str,
)
def test_threads_change_no_result(use_threads, estimator, n, d):
    X = overlapping(n, d)
    results = []
    for count in 1, 3:
        use_threads(count)
        fit = estimator.set_params(random_state=0).fit(X)
        results.append((fit.labels_.tolist(), fit.total_iter_, fit.inertia_))
    assert results[0] == results[1]


def test_fits_in_several_threads_do_not_disturb_one_another(use_threads):
    X = overlapping(6000, 40)

    def labels(seed):
        return estimators.KMeans(20, random_state=seed).fit(X).labels_.tolist()

    use_threads(1)
    expected = list(map(labels, range(6)))
    use_threads(2)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(labels, range(6))) == expected


ENDLESS = [
    (estimators.SwapKMeans(20, effort=1e6), 1),
    (estimators.SwapKMeans(20, effort=1e6, n_init=2), 2),
    (estimators.GlobalKMeans(500), 2),
    (estimators.FuzzyCMeans(20, tol=0, max_iter=10**9), 2),
]


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs signal.pthread_kill")
@pytest.mark.parametrize("estimator, count", ENDLESS, ids=str)
def test_ctrl_c_ends_a_fit(use_threads, estimator, count):
    X = overlapping(5000, 8)
    use_threads(count)
    estimators.SwapKMeans(2).fit(X), estimators.GlobalKMeans(2, candidates="sampled").fit(X)
    estimators.FuzzyCMeans(20, max_iter=1).fit(X)
    threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("kmbench")]


@kernel
def state_after_ctrl_c(X, sent):
    while not atomic_load(sent, 0):
        pass
    return new_state(X, 1, None)


def test_ctrl_c_just_before_a_kernel_returns_is_raised_as_such():
    X, sent = kernel_input(np.ones((3, 2))), np.ones(1, np.int64)
    state_after_ctrl_c(X, sent)
    sent[0] = 0

    def interrupt():
        signal.raise_signal(signal.SIGINT)
        sent[0] = 1

    threading.Timer(0.05, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        state_after_ctrl_c(X, sent)


def test_an_interrupted_fit_releases_its_memory(use_threads):
    X, model = overlapping(5000, 8), estimators.KMeans(20, n_init=10_000)
    estimators.KMeans(20).fit(X)
    use_threads(1)

    def interrupt(share):
        raise KeyboardInterrupt

    tracemalloc.start()  # numba allocates through Python's allocator
    for _ in range(3):
        with progress_listener(interrupt), suppress(KeyboardInterrupt):
            model.fit(X)
    gc.collect()
    leaked, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not hasattr(model, "labels_")
    assert leaked < X.nbytes / 10


def test_ctrl_c_during_compilation_waits_for_the_next_kernel():
    handler, steps = signal.getsignal(signal.SIGINT), []
    with pytest.raises(KeyboardInterrupt), postponing_interrupts():
        for _ in range(3):
            signal.raise_signal(signal.SIGINT)
        steps.append("finished this kernel")
        with postponing_interrupts():
            steps.append("began the next kernel")
    assert steps == ["finished this kernel"]
    assert signal.getsignal(signal.SIGINT) is handler
