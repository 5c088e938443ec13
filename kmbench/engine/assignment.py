"""The assignment step: each sample's nearest centre, by the way that suits the data's shape.

Small data goes whole to `direct`. Other data skips what its `bounds` rule out, by `hamerly` or,
with many features, by `elkan`.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.bounds import Bounds, Pass, new_bounds, void_bounds
from kmbench.engine.direct import (
    NARROW_FEATURES,
    as_columns,
    assign_small,
    is_small,
    new_rounded,
    round_centres,
)
from kmbench.engine.elkan import assign_by_elkan
from kmbench.engine.hamerly import assign_by_hamerly, assign_narrow
from kmbench.engine.jit import deferred, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.packing import origin_shape, pack_samples, packed_shape
from kmbench.engine.progress import checkpoint
from kmbench.engine.screen_scores import new_screen, screening_work

_SMALL_PASS_WORK = 2000  # what the least of passes takes


class Workspace(NamedTuple):
    """The data as the assignment step reads it."""

    samples: np.ndarray  # packed; for small data, its columns; for narrow data, nothing
    origin: np.ndarray  # of the packing
    rounded: np.ndarray  # for those two, room for the centres in float32


@kernel
def new_workspace(X: np.ndarray, k: int) -> Workspace:
    """Return what is needed to assign this X, and no other, to k centres."""
    n, d = X.shape
    origin = empty(origin_shape(d), np.float64)
    if is_small(X):
        return Workspace(as_columns(X), origin, new_rounded(k, d))
    if d <= NARROW_FEATURES:
        return Workspace(empty((0, 0), np.float32), origin, new_rounded(k, d))
    samples = empty(packed_shape(n, d), np.float32)
    pack_samples(X, origin, samples)
    return Workspace(samples, origin, samples)


@deferred
def _assign_packed(
    X: np.ndarray,
    centres: np.ndarray,
    labels: np.ndarray,
    bounds: Bounds,
    samples: np.ndarray,
    origin: np.ndarray,
) -> float:
    job = Pass(X, samples, centres, new_screen(centres, origin), labels, bounds)
    work = screening_work(len(centres), X.shape[1])
    if bounds.lower.shape[1] > 1:
        return assign_by_elkan(job, work)
    return assign_by_hamerly(job, work)


@kernel(allocates=False)
def assign_within_bounds(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, bounds: Bounds, workspace: Workspace
) -> int:
    """Set labels (n) to the nearest centres (k x d), and renew the bounds.

    Return the number of distances evaluated. One that float64 repeats counts once.
    """
    samples, origin, rounded = workspace
    small = is_small(X)
    if not small and X.shape[1] > NARROW_FEATURES:
        return int(_assign_packed(X, centres, labels, bounds, samples, origin))
    round_centres(centres, rounded)
    if not small:
        return int(assign_narrow(X, centres, labels, bounds, rounded))
    assign_small(X, centres, labels, bounds.upper, bounds.lower, samples, rounded)
    checkpoint(len(centres) * X.size + _SMALL_PASS_WORK)
    return len(X) * len(centres)


@kernel
def assign_afresh(
    X: np.ndarray, centres: np.ndarray, workspace: Workspace
) -> tuple[np.ndarray, Bounds]:
    """Return the labels (n), and one lower bound for each sample, from all n x k distances."""
    labels, bounds = zeros(len(X), np.int32), new_bounds(len(X), len(centres), 1)
    void_bounds(bounds)
    assign_within_bounds(X, centres, labels, bounds, workspace)
    return labels, bounds
