"""Bounds on the distances from samples to centres, with which most distances are skipped."""

from typing import NamedTuple

import numpy as np

from kmbench.engine.direct import is_small
from kmbench.engine.jit import inline, kernel, vectorised
from kmbench.engine.numba_internals import empty
from kmbench.engine.packing import WIDE_FEATURES
from kmbench.engine.screen import TILE, Screen
from kmbench.engine.simd import SINGLES, broadcast, load, minimum, store_first

# Elkan's bounds are used when k d^3 reaches this value: from k = 256 at 128 features, k = 32 at
# 256, and k = 4 at 512. Below it they gain little or nothing (see docs/engine.md).
_MIN_ELKAN_SIZE = 2.0**29
# Up to this many bounds (128 MB) are always allowed. Beyond that, the bounds must not take more
# memory than the data would in float32.
_ALWAYS_ALLOWED_BOUNDS = 2**25


class Bounds(NamedTuple):
    """Float32 bounds on distances (not squared)."""

    upper: np.ndarray  # n: on the distance to the sample's own centre
    # Elkan's form is tiles x k x TILE, and bounds the distance to each other centre. Hamerly's form
    # is tiles x 1 x TILE, and bounds the distance to the nearest other centre.
    lower: np.ndarray
    drift: np.ndarray  # k: how far each centre has moved since the bounds were last updated


class Assignment(NamedTuple):
    """The arrays that all the tasks of an assignment step on packed samples share."""

    X: np.ndarray
    samples: np.ndarray  # the packed rows of X
    centres: np.ndarray
    screen: Screen
    labels: np.ndarray
    bounds: Bounds


@inline
def bounds_per_sample(X: np.ndarray, k: int) -> int:
    """Return how many lower bounds a sample has in a run of several iterations: 1 or k."""
    n, d = X.shape
    is_faster = d >= WIDE_FEATURES and k * float(d) * d * d >= _MIN_ELKAN_SIZE and not is_small(X)
    fits = k <= d or n * k <= _ALWAYS_ALLOWED_BOUNDS
    return k if is_faster and fits else 1


@kernel
def new_bounds(n: int, k: int, per_sample: int) -> Bounds:
    """Return uninitialised bounds. Call `reset_bounds` before using them."""
    lower = empty(((n + TILE - 1) // TILE, per_sample, TILE), np.float32)
    return Bounds(empty(n, np.float32), lower, empty(k, np.float32))


@vectorised
def reset_bounds(bounds: Bounds) -> None:
    """Reset the bounds so that they rule out no centre."""
    for i in range(len(bounds.upper)):
        bounds.upper[i] = np.inf
    for index in range(bounds.lower.size):
        bounds.lower.flat[index] = 0
    for j in range(len(bounds.drift)):
        bounds.drift[j] = 0


@inline
def lower_index(lower: np.ndarray, i: int, column: int) -> int:
    """Return the flat index of one of sample i's lower bounds."""
    return (i // TILE * lower.shape[1] + column) * TILE + i % TILE


@inline
def reset_sample_bounds(bounds: Bounds, i: int) -> None:
    """Reset the bounds of sample i, so that the next iteration compares it with every centre."""
    bounds.upper[i] = np.inf
    for column in range(bounds.lower.shape[1]):
        bounds.lower.flat[lower_index(bounds.lower, i, column)] = 0


@kernel(allocates=False)
def min_lower_bounds(lower: np.ndarray, minima: np.ndarray) -> None:
    """Fill minima (n) with a lower bound on each sample's distance to any centre but its own."""
    for i in range(0, len(minima), SINGLES):
        bound = broadcast(np.float32(np.inf))
        for column in range(lower.shape[1]):
            bound = minimum(load(lower, lower_index(lower, i, column)), bound)
        store_first(minima, i, len(minima) - i, bound)
