"""Loading the methods' kernels before any trial is timed, and compiling them on two cores."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from kmbench.core.method import Method
from kmbench.core.problem import Problem
from kmbench.engine.direct import MAX_SAMPLES
from kmbench.process import Died, Process

Case = tuple[Method, Problem, int]  # the last is k
COMPILING_SECONDS = 1.5  # loading cached kernels takes less than this


def warm_up(cases: Sequence[Case], cores: int) -> None:
    """Warm each method up. If that means compiling, a child meanwhile begins at the other end,
    and leaves its kernels in the cache."""
    own = [case for case in cases if not case[0].external_code]
    done = threading.Event()
    helper = threading.Thread(target=_compile_beside, args=(own[:0:-1], done), daemon=True)
    if cores > 1 and len({method.name for method, _, _ in own}) > 1:
        helper.start()
    try:
        _warm_up_each(cases)
    finally:
        done.set()


def _warm_up_each(cases: Sequence[Case]) -> None:
    for method, problem, k in cases:
        method.warm_up(problem, k)


def _compile_beside(cases: Sequence[Case], done: threading.Event) -> None:
    if done.wait(COMPILING_SECONDS):
        return
    child = Process()

    def stop_when_done() -> None:
        done.wait()
        child.kill()

    threading.Thread(target=stop_when_done, daemon=True).start()
    with suppress(Died):
        for method, problem, k in cases:
            # Enough rows to reach the kernels of large data, if the whole would.
            child.call(_warm_up_each, [(method, Problem(problem.coords[: MAX_SAMPLES + 1]), k)])
    child.close()
