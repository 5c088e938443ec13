"""Reaching the deferred kernels ahead of time, so that no timed trial waits for one."""

from functools import cache

import numpy as np

from kmbench.engine.arrays import kernel_input
from kmbench.engine.diameter import farthest_pair
from kmbench.engine.direct import MAX_SAMPLES, NARROW_FEATURES, is_small
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import lloyd_from
from kmbench.engine.packing import WIDE_FEATURES
from kmbench.engine.plus_plus import plus_plus
from kmbench.engine.rows import copy_row

# With these, loops are cut into tasks and k-means++ screens its candidates. With so many
# centres, wide data has a bound for each.
_FEATURES = 48
_SMALL_FEATURES = 32  # the most that small data of MAX_SAMPLES has
_CENTRES = MAX_SAMPLES


def warm_up_deferred(X: np.ndarray) -> None:
    """Load the deferred kernels that X (n x d) may reach, though a few of its rows would not."""
    if is_small.py_func(X):
        _reach_with(MAX_SAMPLES, _SMALL_FEATURES)
        return
    _reach_with(MAX_SAMPLES + 1, NARROW_FEATURES)  # a method may project wide data too
    if X.shape[1] > NARROW_FEATURES:
        _reach_with(MAX_SAMPLES + 1, _FEATURES)
    if X.shape[1] >= WIDE_FEATURES:
        _reach_with(MAX_SAMPLES + 1, WIDE_FEATURES)


@cache
def _reach_with(n: int, d: int) -> None:
    X = kernel_input(np.arange(n).repeat(d).reshape(n, d))
    _seed_and_fit(X, np.zeros(1, np.uint64), np.empty((_CENTRES, d)))
    if not is_small.py_func(X):
        farthest_pair(X, np.arange(n), np.full(n, np.inf))


@kernel
def _seed_and_fit(X: np.ndarray, stream: np.ndarray, centres: np.ndarray) -> None:
    plus_plus(X, stream, centres, 2)
    copy_row(centres, 0, centres, 1)  # which leaves a cluster empty
    lloyd_from(X, centres, None)
