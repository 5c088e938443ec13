"""The packed copy of large data, which all the trials of `kmeans` in a process share."""

import tempfile
import threading
from time import perf_counter
from weakref import WeakKeyDictionary

import numpy as np

from kmbench.core.problem import Problem
from kmbench.engine.assignment import Workspace, new_workspace
from kmbench.engine.direct import NARROW_FEATURES
from kmbench.engine.jit import kernel
from kmbench.engine.packing import origin_shape, pack, packed_shape
from kmbench.memory import available_memory
from kmbench.methods.common.stages import charge_reuse, is_sharing

MIN_SHARED_VALUES = 2**23
# A packed copy that needs a larger fraction of the available memory is kept in a temporary file.
MAX_MEMORY_FRACTION = 0.25
_ORIGIN_SAMPLES = 16  # the mean of this many samples approximates the centre of the data

_lock = threading.Lock()
_shared: WeakKeyDictionary[Problem, tuple[Workspace, float]] = WeakKeyDictionary()


@kernel(allocates=False)
def _shapes(n: int, d: int) -> tuple[tuple[int, int], tuple[int, int]]:
    return packed_shape(n, d), origin_shape(d)


def packed_bytes(problem: Problem) -> int:
    """Return the size of a packed copy of the data, or 0 if the data is too narrow to be packed."""
    n, d = problem.compact.shape
    (rows, words), _ = _shapes(n, d)
    return 4 * rows * words if d > NARROW_FEATURES else 0


def is_shared(problem: Problem) -> bool:
    """Return whether the trials of a run share one packed copy of this data."""
    return problem.compact.size >= MIN_SHARED_VALUES and packed_bytes(problem) > 0


def workspace_for(problem: Problem, k: int) -> Workspace:
    """Return the workspace of Lloyd's algorithm. Each trial is charged the time of packing."""
    if not (is_sharing() and is_shared(problem)):
        return new_workspace(problem.compact, k)
    began = perf_counter()
    with _lock:
        if problem not in _shared:
            _shared.clear()  # a run proceeds from one data set to the next
            _shared[problem] = _packed(problem), perf_counter() - began
        workspace, seconds = _shared[problem]
    charge_reuse(seconds - (perf_counter() - began))
    return workspace


def _packed(problem: Problem) -> Workspace:
    X = problem.compact
    n, d = X.shape
    shape, shape_of_origin = _shapes(n, d)
    if packed_bytes(problem) < MAX_MEMORY_FRACTION * available_memory():
        samples = np.empty(shape, np.float32)
    else:
        with tempfile.TemporaryFile() as file:
            # On a full disk, writing zeros raises an error, but filling a sparse file would crash.
            for start in range(0, shape[0], 2**14):
                file.write(bytes(4 * shape[1] * min(2**14, shape[0] - start)))
            file.flush()
            samples = np.asarray(np.memmap(file, np.float32, "r+", shape=shape))
    origin = np.zeros(shape_of_origin)
    origin[0, :d] = X[np.arange(_ORIGIN_SAMPLES) * n // _ORIGIN_SAMPLES].mean(0, np.float64)
    pack(X, origin, samples)
    return Workspace(samples, origin, samples)
