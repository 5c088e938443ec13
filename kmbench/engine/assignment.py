"""The assignment step: finding each sample's nearest centre, by a method that suits the data.

On small data, `direct` computes all distances. On other data, `bounds` rule out most distances,
with Hamerly's algorithm or, for many features, Elkan's.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.bounds import Assignment, Bounds, new_bounds, reset_bounds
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
from kmbench.engine.screen import new_screen, screening_work

_SMALL_STEP_WORK = 2000  # the fixed overhead of a step on small data, in the units of `checkpoint`


class Workspace(NamedTuple):
    """The data in the form that the assignment step reads."""

    samples: np.ndarray  # packed rows; columns for small data; empty for narrow data
    origin: np.ndarray  # the origin of the packed rows
    rounded: np.ndarray  # space for the centres in float32, for small and narrow data


@kernel
def new_workspace(X: np.ndarray, k: int) -> Workspace:
    """Return the workspace for assigning X to k centres. It is valid only for this X."""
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
    assignment = Assignment(X, samples, centres, new_screen(centres, origin), labels, bounds)
    work = screening_work(len(centres), X.shape[1])
    if bounds.lower.shape[1] > 1:
        return assign_by_elkan(assignment, work)
    return assign_by_hamerly(assignment, work)


@kernel(allocates=False)
def assign_within_bounds(
    X: np.ndarray, centres: np.ndarray, labels: np.ndarray, bounds: Bounds, workspace: Workspace
) -> int:
    """Set the labels (n) to the nearest of the centres (k x d), and update the bounds.

    Return the number of distances evaluated. A distance that is recomputed in float64 counts once.
    """
    samples, origin, rounded = workspace
    small = is_small(X)
    if not small and X.shape[1] > NARROW_FEATURES:
        return int(_assign_packed(X, centres, labels, bounds, samples, origin))
    round_centres(centres, rounded)
    if not small:
        return int(assign_narrow(X, centres, labels, bounds, rounded))
    assign_small(X, centres, labels, bounds.upper, bounds.lower, samples, rounded)
    checkpoint(len(centres) * X.size + _SMALL_STEP_WORK)
    return len(X) * len(centres)


@kernel
def assign_without_bounds(
    X: np.ndarray, centres: np.ndarray, workspace: Workspace
) -> tuple[np.ndarray, Bounds]:
    """Compute all n x k distances. Return the labels (n), and bounds in Hamerly's form."""
    labels, bounds = zeros(len(X), np.int32), new_bounds(len(X), len(centres), 1)
    reset_bounds(bounds)
    assign_within_bounds(X, centres, labels, bounds, workspace)
    return labels, bounds
