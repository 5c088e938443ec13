"""Lloyd's passes from the samples' inner products: a shortcut for few samples with many features.

A sample's distance to a mean follows from its product with the cluster's sum. A move changes those
products by one row of the Gram matrix, so a pass takes n k steps where coordinates take n k d. Any
run that meets a near tie or an empty cluster is given up, and left to `lloyd`.

`gram` (n x n) has the products of the samples, less the first one.
"""

from typing import NamedTuple

import numpy as np

from kmbench.engine.arrays import round_up
from kmbench.engine.jit import inline, kernel
from kmbench.engine.numba_internals import empty, zeros
from kmbench.engine.rows import add_row
from kmbench.engine.screen_scores import rank
from kmbench.engine.simd import DOUBLES, broadcast, lanes_not_less, load, multiply_add, store

GIVEN_UP = 0  # in place of a number of passes
_NEAR_TIE = 1e-9  # as a share of the scatter: far more than the rounding in a squared distance


class Products(NamedTuple):
    """A partition's state. Arrays over the samples are padded to whole vectors."""

    with_sums: np.ndarray  # k x n: of each cluster's sum with each sample
    squares: np.ndarray  # k: of each cluster's sum with itself
    sizes: np.ndarray  # k
    own: np.ndarray  # n: the labels, as floats
    nearest: np.ndarray  # n: what they are to become
    weights: np.ndarray  # 2 x k: a score is the first + the second times the product
    movers: np.ndarray  # n: room for their indices
    scatter: float  # the Gram matrix's trace


@kernel
def new_products(gram: np.ndarray, k: int) -> Products:
    n = len(gram)
    width = round_up(n, DOUBLES)
    scatter = 0.0
    for i in range(n):
        scatter += gram[i, i]
    return Products(
        with_sums=empty((k, width), np.float64),
        squares=empty(k, np.float64),
        sizes=empty(k, np.float64),
        own=zeros(width, np.float64),
        nearest=empty(width, np.float64),
        weights=empty((2, k), np.float64),
        movers=empty(n, np.uint64),
        scatter=scatter,
    )


@inline
def _add(gram: np.ndarray, i: int, products: Products, j: int, sign: float) -> None:
    """Add sample i to cluster j or, with a sign of -1, take it out."""
    cluster, sample = np.uint64(j), np.uint64(i)
    with_sum = products.with_sums[cluster, sample]
    products.squares[cluster] += 2 * sign * with_sum + gram[sample, sample]
    products.sizes[cluster] += sign
    add_row(products.with_sums, j, gram, i, sign, 0, len(gram))


@inline
def _weigh(products: Products) -> float:
    """Set the weights. Return `lloyd`'s `explained`, or NaN if a cluster is empty."""
    explained = 0.0
    for j in range(len(products.sizes)):
        reciprocal = 1 / products.sizes[j] if products.sizes[j] else np.nan
        explained += products.squares[j] * reciprocal
        products.weights[0, j] = products.squares[j] * reciprocal * reciprocal
        products.weights[1, j] = -2 * reciprocal
    return explained


@inline
def _list_movers(products: Products, n: int) -> int:
    """List the samples that another mean is nearer to. Return their number, or -1 at a near tie."""
    with_sums, _, sizes, own, nearest, weights, movers, scatter = products
    infinity, margin = broadcast(np.inf), broadcast(_NEAR_TIE * scatter)
    count = 0
    for start in range(0, n, DOUBLES):
        ranking = infinity, infinity, infinity
        for j in range(len(sizes)):
            product = load(with_sums, j * len(own) + start)
            score = multiply_add(product, broadcast(weights[1, j]), broadcast(weights[0, j]))
            ranking = rank(ranking, score, broadcast(np.float64(j)))
        best, first, second = ranking
        samples = (1 << min(n - start, DOUBLES)) - 1  # a bit for each lane that has one
        if lanes_not_less(first + margin, second) & samples:
            return -1
        store(nearest, start, best)
        change = best - load(own, start)
        moving = lanes_not_less(change * change, broadcast(1.0))
        for lane in range(min(n - start, DOUBLES) if moving else 0):
            movers[np.uint64(count)] = start + lane
            count += moving >> lane & 1
    return count


@kernel(allocates=False)
def passes_by_products(
    gram: np.ndarray, labels: np.ndarray, explained: np.ndarray, products: Products
) -> int:
    """Carry on from the labels (n) of a first pass until they settle, and fill `explained`.

    Return the passes, the first included, or GIVEN_UP. There are at most len(explained)."""
    for at in range(0, products.with_sums.size, DOUBLES):
        store(products.with_sums, at, broadcast(0.0))
    for j in range(len(products.sizes)):
        products.squares[j] = products.sizes[j] = 0.0
    for i in range(len(gram)):
        products.own[i] = labels[i]
        _add(gram, i, products, np.int64(labels[i]), 1.0)
    for made in range(1, len(explained)):
        explained[made - 1] = explained[made] = _weigh(products)
        count = _list_movers(products, len(gram))
        if count < 0 or np.isnan(explained[made]):
            break
        if count == 0:
            return made + 1
        for i in products.movers[:count]:
            _add(gram, np.int64(i), products, np.int64(labels[i]), -1.0)
            labels[i] = products.own[i] = products.nearest[i]
            _add(gram, np.int64(i), products, np.int64(labels[i]), 1.0)
    return GIVEN_UP
