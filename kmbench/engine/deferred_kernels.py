"""Loading the deferred kernels in advance, so that no timed trial includes their compilation."""

from functools import cache

import numpy as np

from kmbench.engine.arrays import kernel_input
from kmbench.engine.diameter import farthest_pair
from kmbench.engine.direct import MAX_SMALL_SAMPLES, NARROW_FEATURES, is_small
from kmbench.engine.jit import kernel
from kmbench.engine.lloyd import lloyd_from
from kmbench.engine.packing import WIDE_FEATURES
from kmbench.engine.plusplus import kmeans_plusplus
from kmbench.engine.rows import copy_row

_FEATURES = 48  # enough that loops are split into tasks, and k-means++ screens its candidates
_SMALL_FEATURES = 32  # the maximum for which MAX_SMALL_SAMPLES samples count as small data
_CENTRES = MAX_SMALL_SAMPLES  # enough that wide data uses Elkan's bounds


def warm_up_deferred(X: np.ndarray) -> None:
    """Load the deferred kernels that a fit on X (n x d) may call but a small subset would not."""
    if is_small.py_func(X):
        _warm_up_shape(MAX_SMALL_SAMPLES, _SMALL_FEATURES)
        return
    # Methods may project wide data to few features.
    _warm_up_shape(MAX_SMALL_SAMPLES + 1, NARROW_FEATURES)
    if X.shape[1] > NARROW_FEATURES:
        _warm_up_shape(MAX_SMALL_SAMPLES + 1, _FEATURES)
    if X.shape[1] >= WIDE_FEATURES:
        _warm_up_shape(MAX_SMALL_SAMPLES + 1, WIDE_FEATURES)


@cache
def _warm_up_shape(n: int, d: int) -> None:
    X = kernel_input(np.arange(n).repeat(d).reshape(n, d))
    _seed_and_fit(X, np.zeros(1, np.uint64), np.empty((_CENTRES, d)))
    if not is_small.py_func(X):
        farthest_pair(X, np.arange(n), np.full(n, np.inf))


@kernel
def _seed_and_fit(X: np.ndarray, stream: np.ndarray, centres: np.ndarray) -> None:
    kmeans_plusplus(X, None, stream, centres, 2)
    copy_row(centres, 0, centres, 1)  # a duplicate centre leaves a cluster empty
    lloyd_from(X, centres, None)
