"""With an empty cache, a second core compiles the end of Lloyd's loop while a fit is at its start.

Numba compiles on one thread, so that takes a child process. It leaves its kernels in the cache.
"""

import os
import threading
from contextlib import closing, suppress

import numpy as np

from kmbench.engine.arrays import kernel_input
from kmbench.engine.assignment import new_workspace
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import Outcome, lloyd, new_state, update_centres
from kmbench.engine.numba_internals import begin_cache, on_compile
from kmbench.engine.trial_arrays import TrialArrays, new_trial_arrays, record
from kmbench.process import Died, Process, core_count


def arrange_head_start() -> None:
    """Have the child start when this process first compiles a kernel."""
    on_compile(_start_child)


def _start_child() -> None:
    # Workers, joblib's and kmbench's own, are held to one thread. They have no core to spare.
    if begin_cache() and os.environ.get("OMP_NUM_THREADS") != "1" and core_count(None) > 1:
        with suppress(OSError):
            threading.Thread(target=_wait_for, args=(Process(),), daemon=True).start()


def _wait_for(child: Process) -> None:
    with closing(child), suppress(Died):
        child.call(_compile)


def _compile() -> None:
    _run_lloyd(kernel_input(np.eye(1)), new_trial_arrays(np.zeros(1), 1))


@kernel
def _run_lloyd(X: np.ndarray, arrays: TrialArrays) -> None:
    state = new_state(X, 1)
    # Last things first, so that the two processes meet in the middle.
    update_centres(X, state, 1)
    record(arrays, 0, X, state, Outcome(1, True, 0))
    lloyd(X, state, new_workspace(X, 1), None, 1)
