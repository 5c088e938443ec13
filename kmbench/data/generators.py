"""Seeded synthetic data. Each generator returns a matrix and class codes."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from kmbench.errors import InputError
from kmbench.numerics.matrices import check_cells

Generated = tuple[np.ndarray, np.ndarray]
Spread = Annotated[float, Field(ge=0, le=1e6)]

_CANDIDATES = 30  # for each centre of `gaussians`: enough to separate them without forming a grid


def blobs(
    n: PositiveInt = 500,
    d: PositiveInt = 8,
    k: PositiveInt = 4,
    sd: Spread = 1.0,
    outliers: NonNegativeInt = 0,
    seed: NonNegativeInt = 0,
) -> Generated:
    """Synthetic spherical Gaussian clusters, with optional outliers.

    The last `outliers` of the n points are scattered over five times the centres' range. They
    take the class of the nearest centre, so that the number of classes stays k.
    """
    rng, classes = _rng_and_classes(n, d, k, seed)
    if outliers > n - k:
        raise InputError(f"outliers is a number of samples, and can be at most n - k = {n - k}")
    centres = rng.uniform(-10, 10, (k, d))
    X = rng.normal(centres[classes], sd)
    for i in range(n - outliers, n):
        X[i] = rng.uniform(-50, 50, d)
        classes[i] = np.square(centres - X[i]).sum(axis=1).argmin()
    return X, classes


def gaussians(
    n: PositiveInt = 1500,
    d: PositiveInt = 2,
    k: Annotated[int, Field(ge=2, le=1000)] = 15,
    overlap: Annotated[float, Field(ge=0, le=0.4)] = 0.01,
    imbalance: Annotated[float, Field(ge=1, le=1e6)] = 1.0,
    seed: NonNegativeInt = 0,
) -> Generated:
    """Synthetic Gaussian clusters with a given overlap and imbalance of sizes.

    `overlap` is the fraction of points that lie nearer to another centre than to their own. The
    largest cluster has `imbalance` times the points of the smallest.
    """
    rng, _ = _rng_and_classes(n, d, k, seed)
    centres = rng.uniform(0, 100, (1, d))
    while len(centres) < k:  # each is the candidate farthest from the existing centres
        candidates = rng.uniform(0, 100, (_CANDIDATES, d))
        distances = [np.square(centres - each).sum(axis=1).min() for each in candidates]
        centres = np.vstack([centres, candidates[np.argmax(distances)]])
    shares = np.cumsum(np.geomspace(1, imbalance, k))
    sizes = 1 + np.diff(np.round((n - k) * shares / shares[-1]), prepend=0).astype(int)
    classes = rng.permutation(np.arange(k).repeat(sizes))
    noise = rng.standard_normal((n, d))
    # For each point, find the reciprocal of the smallest standard deviation at which its scaled
    # noise crosses the bisector between its own centre and another.
    crossing_rate = np.empty(n)
    for own, members in enumerate(np.split(np.argsort(classes), np.cumsum(sizes)[:-1])):
        steps = np.delete(centres, own, axis=0) - centres[own]
        crossing_rate[members] = (
            noise[members] @ (2 * steps.T / np.square(steps).sum(axis=1))
        ).max(1)
    limit = np.quantile(crossing_rate, 1 - overlap) * (1 + 1e-9)
    return centres[classes] + noise / (limit if limit > 0 else abs(crossing_rate).max()), classes


def moons(n: PositiveInt = 500, sd: Spread = 0.06, seed: NonNegativeInt = 0) -> Generated:
    """Synthetic interlocking half circles, which k-means cannot separate."""
    rng, classes = _rng_and_classes(n, 2, 2, seed)
    arc = _on_circle(rng.uniform(0, np.pi, n))
    return rng.normal(np.where(classes[:, None] == 0, arc, [1, 0.5] - arc), sd), classes


def rings(
    n: PositiveInt = 500, k: PositiveInt = 2, sd: Spread = 0.08, seed: NonNegativeInt = 0
) -> Generated:
    """Synthetic concentric circles of radius 1 to k."""
    rng, classes = _rng_and_classes(n, 2, k, seed)
    directions = _on_circle(rng.uniform(0, 2 * np.pi, n))
    return rng.normal((1 + classes[:, None]) * directions, sd), classes


def _on_circle(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def subspaces(
    n: PositiveInt = 450,
    d: Annotated[int, Field(gt=0, le=5000)] = 10,
    k: PositiveInt = 3,
    subspace_dim: PositiveInt = 4,
    sd: Spread = 0.05,
    seed: NonNegativeInt = 0,
) -> Generated:
    """Synthetic overlapping clusters, each compact in its own rotated subspace.

    Each cluster has the standard deviation `sd` on `subspace_dim` axes, and 1 on the others.
    """
    rng, classes = _rng_and_classes(n, d, k, seed)
    if subspace_dim > d:
        raise InputError(f"subspace_dim ({subspace_dim}) cannot exceed d ({d})")
    X = rng.standard_normal((n, d))
    X[:, :subspace_dim] *= sd
    for cluster in range(k):
        rotation = np.linalg.qr(rng.standard_normal((d, d))).Q
        X[cluster::k] = X[cluster::k] @ rotation.T + rng.uniform(-0.5, 0.5, d)
    return X, classes


def counts(
    n: PositiveInt = 60,
    d: PositiveInt = 2000,
    k: PositiveInt = 3,
    markers: Annotated[float, Field(ge=0, le=1)] = 0.05,
    fold: Annotated[float, Field(ge=1, le=1000)] = 3.0,
    dispersion: Annotated[float, Field(ge=1e-6, le=100)] = 0.2,
    seed: NonNegativeInt = 0,
) -> Generated:
    """Synthetic RNA-seq counts, with marker genes for each class.

    The counts are negative binomial, and the library sizes span a factor of ten. In each class the
    fraction `markers` of the genes is `fold` times higher or lower.
    """
    rng, classes = _rng_and_classes(n, d, k, seed)
    direction = rng.choice([-1, 0, 1], (k, d), p=[markers / 2, 1 - markers, markers / 2])
    profiles = rng.lognormal(3, 1.8, d) * float(fold) ** direction
    means = profiles[classes] * 10 ** rng.uniform(-0.5, 0.5, (n, 1))
    return rng.negative_binomial(1 / dispersion, 1 / (1 + dispersion * means)), classes


def _rng_and_classes(n: int, d: int, k: int, seed: int) -> tuple[np.random.Generator, np.ndarray]:
    check_cells(n * d)
    if k > n:
        raise InputError(f"the number of classes (k = {k}) cannot exceed that of samples (n = {n})")
    return np.random.default_rng(seed), np.arange(n) % k


GENERATORS: dict[str, Callable[..., Generated]] = {
    "blobs": blobs,
    "gaussians": gaussians,
    "moons": moons,
    "rings": rings,
    "subspaces": subspaces,
    "counts": counts,
}
