"""The eigenvalues of many small symmetric matrices, with a matrix in each lane of the vectors.

LAPACK takes one matrix at a time, and on a small one mostly waits for its own divisions. The steps
are LAPACK's too: Householder's reduction, then Reinsch's rational QL. No lane affects another.

`lower` (d (d + 1) / 2 x DOUBLES) has the matrices' lower triangles, row after row.
"""

from typing import Any

import numpy as np

from kmbench.engine.jit import inline, kernel
from kmbench.engine.simd import (
    DOUBLES,
    broadcast,
    if_less,
    lanes_not_less,
    load,
    maximum,
    minimum,
    multiply_add,
    sqrt,
    store,
)

_ROUNDING = 1e-16  # of an entry, in a matrix whose trace is 1
_NEGLIGIBLE_SQUARE = 1e-60  # changes no eigenvalue, and keeps a divisor from zero
_MAX_SWEEPS = 30  # for one eigenvalue, which usually takes two or three
_ALL_LANES = (1 << DOUBLES) - 1


@inline
def row_start(t: int) -> int:
    """Return where row t begins in `lower`."""
    return t * (t + 1) // 2


@inline
def _with_sign_of(other: Any, magnitude: Any) -> Any:
    zero = broadcast(0.0)
    return if_less(other, zero, zero - magnitude, magnitude)


@inline
def _reflect(lower: np.ndarray, size: int, scale: Any, product: np.ndarray) -> None:
    """Reflect the first `size` rows and columns by I - scale v v', where v is the next row.

    `product` (d x DOUBLES) is working memory."""
    v, end = row_start(size) * DOUBLES, size * DOUBLES
    for t in range(0, end, DOUBLES):
        row, v_t = row_start(t // DOUBLES) * DOUBLES, load(lower, v + t)
        total = load(lower, row + t) * v_t
        for u in range(0, t, DOUBLES):  # each entry stands for its mirror image too
            entry = load(lower, row + u)
            total = multiply_add(entry, load(lower, v + u), total)
            store(product, u, multiply_add(entry, v_t, load(product, u)))
        store(product, t, total)
    along = broadcast(0.0)
    for t in range(0, end, DOUBLES):
        along = multiply_add(load(product, t), load(lower, v + t), along)
    along = along * scale * broadcast(0.5)
    for t in range(0, end, DOUBLES):
        row, v_t = row_start(t // DOUBLES) * DOUBLES, load(lower, v + t)
        w_t = (along * v_t - load(product, t)) * scale
        store(product, t, w_t)
        for u in range(0, t + 1, DOUBLES):
            entry = multiply_add(v_t, load(product, u), load(lower, row + u))
            store(lower, row + u, multiply_add(w_t, load(lower, v + u), entry))


@kernel(allocates=False)
def _tridiagonalise(lower: np.ndarray, diagonal: np.ndarray, squares: np.ndarray) -> None:
    """Fill diagonal and the off-diagonal's squares (both d x DOUBLES). Overwrites `lower`."""
    for t in range(len(diagonal) - 1, -1, -1):
        first, own = row_start(t) * DOUBLES, (row_start(t) + t) * DOUBLES
        squared = broadcast(0.0)
        for at in range(first, own, DOUBLES):
            squared = multiply_add(load(lower, at), load(lower, at), squared)
        if t > 1:
            last = load(lower, own - DOUBLES)
            length = _with_sign_of(last, sqrt(squared))
            store(lower, own - DOUBLES, last + length)
            scale = broadcast(1.0) / (squared + last * length)
            scale = if_less(squared, broadcast(_NEGLIGIBLE_SQUARE), broadcast(0.0), scale)
            _reflect(lower, t, scale, diagonal)
        store(diagonal, t * DOUBLES, load(lower, own))
        if t > 0:
            store(squares, (t - 1) * DOUBLES, squared)


@inline
def _pivot(value: Any) -> Any:
    """Return the value, or one as good if it is too near zero to divide by."""
    return if_less(value * value, broadcast(_NEGLIGIBLE_SQUARE), broadcast(_ROUNDING), value)


@inline
def _sweep(diagonal: np.ndarray, squares: np.ndarray, top: int) -> None:
    """Make a QL step on the rows from flat index `top` on, in the lanes where that row is open."""
    coupling, settled = load(squares, top), broadcast(_ROUNDING**2)
    half_gap = (load(diagonal, top + DOUBLES) - load(diagonal, top)) * broadcast(0.5)
    root = _with_sign_of(half_gap, sqrt(half_gap * half_gap + coupling))
    shift = load(diagonal, top) - coupling / (half_gap + root)  # Wilkinson's
    pivot = corner = _pivot(load(diagonal, diagonal.size - DOUBLES) - shift)
    sine_squared = broadcast(0.0)
    for below in range(diagonal.size - DOUBLES, top, -DOUBLES):
        entry = load(diagonal, below - DOUBLES) - shift
        square = load(squares, below - DOUBLES) + broadcast(_NEGLIGIBLE_SQUARE)
        rest = pivot * corner
        new = sine_squared * (rest + square)
        store(squares, below, if_less(settled, coupling, new, load(squares, below)))
        reciprocal = broadcast(1.0) / (rest + square)
        sine_squared = square * reciprocal
        new = corner + sine_squared * (corner + entry) + shift
        store(diagonal, below, if_less(settled, coupling, new, load(diagonal, below)))
        pivot = _pivot(entry - square / pivot)
        corner = pivot * rest * reciprocal
    store(squares, top, if_less(settled, coupling, sine_squared * pivot * corner, coupling))
    store(diagonal, top, if_less(settled, coupling, corner + shift, load(diagonal, top)))


@kernel(allocates=False)
def fill_eigenvalues(lower: np.ndarray, values: np.ndarray, squares: np.ndarray) -> None:
    """Fill values (d x DOUBLES) with the eigenvalues, least first, of matrices of trace about 1.

    `lower` is overwritten, and `squares` (d x DOUBLES) is working memory."""
    _tridiagonalise(lower, values, squares)
    for top in range(0, values.size, DOUBLES):
        for _ in range(_MAX_SWEEPS if top + DOUBLES < values.size else 0):
            if lanes_not_less(broadcast(_ROUNDING**2), load(squares, top)) == _ALL_LANES:
                break
            _sweep(values, squares, top)
        value = load(values, top)
        for at in range(0, top, DOUBLES):  # an insertion sort
            earlier = load(values, at)
            store(values, at, minimum(earlier, value))
            value = maximum(earlier, value)
        store(values, top, value)
