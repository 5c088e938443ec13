"""Vector (SIMD) operations for the few loops that the compiler vectorises poorly.

A vector holds DOUBLES float64 values, or SINGLES float32 or int32 values, one in each lane. Vectors
of floats also support + - * and /. Arrays must be C-ordered, and are addressed by flat index
without bounds checks.

Each function emits portable LLVM instructions with llvmlite's IR builder, so it compiles for any
CPU. A kernel calls it without the first argument: `load(X, index)`.
"""

import platform
from collections.abc import Iterable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types

from kmbench.engine.numba_internals import VECTOR_BITS, Vector, vector_operation

DOUBLES = VECTOR_BITS // 64  # lanes in a vector of float64
SINGLES = VECTOR_BITS // 32  # lanes in a vector of float32 or int32

_IS_ARM = platform.machine().lower() in ("arm64", "aarch64")

_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_UNALIGNED = 1  # the alignment, in bytes, that loads and stores may assume

_returns_array_vector = vector_operation(lambda array, *_: Vector(array.dtype))
_returns_doubles = vector_operation(lambda *_: Vector(types.float64))
_returns_integer = vector_operation(lambda *_: types.int64)
_returns_same_vector = vector_operation(lambda vector, *_: vector)
_returns_lane = vector_operation(lambda vector, *_: vector.dtype)
_returns_nothing = vector_operation(lambda *_: types.void)


def _lanes(element: ir.Type) -> int:
    """Return how many values of this type fill a vector."""
    return DOUBLES if element == ir.DoubleType() else SINGLES


def _shuffle(builder: Any, a: Any, b: Any, order: Iterable[int]) -> Any:
    """Return the lanes of the concatenation of a and b that `order` lists."""
    indices = list(order)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT32, len(indices))(indices))


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, _INT32(0))
    return _shuffle(builder, first, first, [0] * lanes)


def _address(builder: Any, data: Any, index: Any, lanes: int | None = None) -> Any:
    """Return a pointer to the vector, by default a full one, that starts at data[index]."""
    element = data.type.pointee
    vector = ir.VectorType(element, lanes or _lanes(element))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _call_llvm(builder: Any, name: str, result: ir.Type, *values: Any) -> Any:
    """Call one of LLVM's intrinsic functions."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(builder.module.declare_intrinsic(name, fnty=signature), values)


def _suffix(vector: ir.VectorType) -> str:
    """Return the name of a vector type in LLVM's intrinsics, such as v8f64."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _mask_of_first(builder: Any, count: Any, lanes: int) -> Any:
    """Return a vector of booleans, of which the first `count` are true."""
    if lanes > DOUBLES:  # so that the comparison fits one register
        count = builder.trunc(count, _INT32)
    numbers = ir.VectorType(count.type, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, _broadcast(builder, count, lanes))


@_returns_array_vector
def load(builder: Any, data: Any, index: Any) -> Any:
    """Return the vector that starts at data.flat[index]."""
    return builder.load(_address(builder, data, index), align=_UNALIGNED)


def _load_masked(builder: Any, address: Any, count: Any) -> Any:
    kind = address.type.pointee
    mask = _mask_of_first(builder, count, kind.count)
    name = f"llvm.masked.load.{_suffix(kind)}.p0"
    return _call_llvm(builder, name, kind, address, _INT32(_UNALIGNED), mask, kind(None))


@_returns_array_vector
def load_first(builder: Any, data: Any, index: Any, count: Any) -> Any:
    """Load at most `count` values starting at data.flat[index]. The other lanes are zero."""
    return _load_masked(builder, _address(builder, data, index), count)


@_returns_doubles
def load_doubles(builder: Any, data: Any, index: Any) -> Any:
    """Like `load`, but convert float32 data to float64."""
    values = builder.load(_address(builder, data, index, DOUBLES), align=_UNALIGNED)
    return builder.fpext(values, ir.VectorType(ir.DoubleType(), DOUBLES))


@_returns_doubles
def load_first_doubles(builder: Any, data: Any, index: Any, count: Any) -> Any:
    """Like `load_first`, but convert float32 data to float64."""
    values = _load_masked(builder, _address(builder, data, index, DOUBLES), count)
    return builder.fpext(values, ir.VectorType(ir.DoubleType(), DOUBLES))


@_returns_array_vector
def load_broadcast(builder: Any, data: Any, index: Any) -> Any:
    """Return a vector with data.flat[index] in every lane."""
    scalar = builder.load(builder.gep(data, [index]))
    return _broadcast(builder, scalar, _lanes(scalar.type))


@_returns_array_vector
def load_broadcast_pair(builder: Any, data: Any, index: Any) -> Any:
    """Like `load_broadcast`, for a pair of int16 that `multiply_add_pairs` will take.

    If LLVM sees the pair's two halves, NEON multiplies by each without broadcasting it first.
    """
    word = builder.load(builder.gep(data, [index]))
    if not _IS_ARM:
        return _broadcast(builder, word, SINGLES)
    pair = builder.bitcast(word, ir.VectorType(_INT16, 2))
    pairs = _shuffle(builder, pair, pair, [0, 1] * SINGLES)
    return builder.bitcast(pairs, ir.VectorType(word.type, SINGLES))


@_returns_nothing
def store(builder: Any, data: Any, index: Any, vector: Any) -> None:
    """Store the vector starting at data.flat[index]."""
    if vector.type.element != _INT32:
        # Where some lanes keep their old value, LLVM would otherwise choose a slow masked store.
        name = f"llvm.arithmetic.fence.{_suffix(vector.type)}"
        vector = _call_llvm(builder, name, vector.type, vector)
    builder.store(vector, _address(builder, data, index), align=_UNALIGNED)


def _store_masked(builder: Any, address: Any, count: Any, vector: Any) -> None:
    lanes = vector.type.count
    # On most CPUs a masked store is much slower, and it stalls the loads that follow.
    with builder.if_else(builder.icmp_signed(">=", count, count.type(lanes))) as (whole, part):
        with whole:
            builder.store(vector, address, align=_UNALIGNED)
        with part:
            mask = _mask_of_first(builder, count, lanes)
            name = f"llvm.masked.store.{_suffix(vector.type)}.p0"
            _call_llvm(builder, name, ir.VoidType(), vector, address, _INT32(_UNALIGNED), mask)


@_returns_nothing
def store_first(builder: Any, data: Any, index: Any, count: Any, vector: Any) -> None:
    """Store at most `count` lanes of the vector starting at data.flat[index]."""
    _store_masked(builder, _address(builder, data, index), count, vector)


@_returns_nothing
def store_as_pairs(builder: Any, data: Any, index: Any, count: Any, a: Any, b: Any) -> None:
    """Convert two float64 vectors of integers to int16, and store at most `count` pairs.

    Each pair occupies one element of the float32 array.
    """
    both = _shuffle(builder, a, b, range(2 * DOUBLES))
    integers = builder.fptosi(both, ir.VectorType(_INT32, 2 * DOUBLES))
    short = builder.trunc(integers, ir.VectorType(_INT16, 2 * DOUBLES))
    pairs = builder.bitcast(short, ir.VectorType(ir.FloatType(), DOUBLES))
    _store_masked(builder, _address(builder, data, index, DOUBLES), count, pairs)


@_returns_nothing
def prefetch(builder: Any, data: Any, index: Any) -> None:
    """Prefetch data.flat[index] into the cache. An index out of range is harmless."""
    address = builder.gep(data, [index])
    for_reading = _INT32(0)
    second_level = _INT32(2)
    data_cache = _INT32(1)
    _call_llvm(
        builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, second_level, data_cache
    )


@_returns_nothing
def transpose(
    builder: Any, source: Any, starts: Any, offset: Any, target: Any, index: Any, stride: Any
) -> None:
    """Transpose a lanes x lanes square.

    Its rows are read from source.flat[starts[row] + offset], and its columns are written to
    target.flat[index + column * stride]."""
    lanes = _lanes(source.type.pointee)
    half = lanes // 2
    firsts = [builder.load(builder.gep(starts, [_INT32(row)])) for row in range(lanes)]
    addresses = [_address(builder, source, builder.add(first, offset)) for first in firsts]
    rows = [builder.load(address, align=_UNALIGNED) for address in addresses]
    # Interleaving the upper rows with the lower ones, log2(lanes) times over, transposes them.
    interleaved = [lane + side for lane in range(lanes) for side in (0, lanes)]
    for _ in range(half.bit_length()):
        rows = [
            _shuffle(builder, rows[row], rows[row + half], order)
            for row in range(half)
            for order in (interleaved[:lanes], interleaved[lanes:])
        ]
    for column, values in enumerate(rows):
        position = builder.add(index, builder.mul(stride, stride.type(column)))
        builder.store(values, _address(builder, target, position), align=_UNALIGNED)


@vector_operation(Vector)
def broadcast(builder: Any, scalar: Any) -> Any:
    """Return a vector with the scalar in every lane."""
    return _broadcast(builder, scalar, _lanes(scalar.type))


@vector_operation(lambda vector: Vector(types.float32))
def as_floats(builder: Any, vector: Any) -> Any:
    """Return an int32 vector as float32."""
    return builder.sitofp(vector, ir.VectorType(ir.FloatType(), SINGLES))


@vector_operation(lambda vector: Vector(types.int32))
def as_integers(builder: Any, vector: Any) -> Any:
    """Return a float32 vector as int32, rounded towards zero."""
    return builder.fptosi(vector, ir.VectorType(_INT32, SINGLES))


@_returns_same_vector
def as_pairs(builder: Any, a: Any, b: Any) -> Any:
    """Convert two float32 vectors of integers to int16, and return a pair of them in each lane."""
    words = ir.VectorType(_INT32, SINGLES)
    low = builder.and_(builder.fptosi(a, words), words([0xFFFF] * SINGLES))
    high = builder.shl(builder.fptosi(b, words), words([16] * SINGLES))
    return builder.bitcast(builder.or_(low, high), a.type)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.add(a, b) if a.type.element == _INT32 else builder.fadd(a, b)


def _reduce(builder: Any, vector: Any, combine: Any) -> Any:
    """Reduce the lanes to one value by repeatedly combining the two halves."""
    while (lanes := vector.type.count) > 1:
        low = _shuffle(builder, vector, vector, range(lanes // 2))
        high = _shuffle(builder, vector, vector, range(lanes // 2, lanes))
        vector = combine(low, high)
    return builder.extract_element(vector, _INT32(0))


@_returns_lane
def lane_of(builder: Any, vector: Any, lane: Any) -> Any:
    return builder.extract_element(vector, lane)


@_returns_lane
def sum_lanes(builder: Any, vector: Any) -> Any:
    return _reduce(builder, vector, partial(_add, builder))


@_returns_lane
def min_lane(builder: Any, vector: Any) -> Any:
    return _reduce(builder, vector, partial(_minimum, builder))


@_returns_same_vector
def sum_lanes_of_four(builder: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return a vector whose first four lanes hold the sums of the lanes of a, b, c and d."""
    lanes = a.type.count

    def add_halves(x: Any, y: Any, order: list[int]) -> Any:
        """In each group of four lanes, add the lanes in `order` to those two positions later."""
        low = [four + lane for four in range(0, lanes, 4) for lane in order]
        high = [lane + 2 for lane in low]
        return _add(builder, _shuffle(builder, x, y, low), _shuffle(builder, x, y, high))

    alternating, in_pairs = [0, lanes, 1, lanes + 1], [0, 1, lanes, lanes + 1]
    vector = add_halves(add_halves(a, b, alternating), add_halves(c, d, alternating), in_pairs)
    half = lanes
    while (half := half // 2) >= 4:
        upper = _shuffle(builder, vector, vector, [half + lane % half for lane in range(lanes)])
        vector = _add(builder, vector, upper)
    return vector


@_returns_same_vector
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction where the CPU has it."""
    return _call_llvm(builder, f"llvm.fmuladd.{_suffix(a.type)}", a.type, a, b, c)


def _every_other(builder: Any, vector: Any, first: int) -> Any:
    return _shuffle(builder, vector, vector, range(first, vector.type.count, 2))


def _widening_product(builder: Any, a: Any, b: Any) -> Any:
    """Return the int32 products of two int16 vectors."""
    long = ir.VectorType(_INT32, a.type.count)
    return builder.mul(builder.sext(a, long), builder.sext(b, long))


@vector_operation(lambda *_: Vector(types.int32))
def multiply_add_pairs(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """Return the int32 sums plus a0 * b0 + a1 * b1, where each lane of a and b holds two int16.

    LLVM recognises one form as x86's `pmaddwd`, which adds adjacent products, and the other as
    NEON's `smlal`, which adds each product to a lane of its own. Both are exact.
    """
    a, b = (builder.bitcast(each, ir.VectorType(_INT16, 2 * SINGLES)) for each in (a, b))
    if _IS_ARM:
        for first in 0, 1:
            factors = _every_other(builder, a, first), _every_other(builder, b, first)
            sums = builder.add(sums, _widening_product(builder, *factors))
        return sums
    products = _widening_product(builder, a, b)
    even, odd = _every_other(builder, products, 0), _every_other(builder, products, 1)
    return builder.add(sums, builder.add(even, odd))


@_returns_same_vector
def rint(builder: Any, a: Any) -> Any:
    """Round each lane to the nearest integer."""
    return _call_llvm(builder, f"llvm.rint.{_suffix(a.type)}", a.type, a)


@_returns_same_vector
def sqrt(builder: Any, a: Any) -> Any:
    """Return the square root of each lane."""
    return _call_llvm(builder, f"llvm.sqrt.{_suffix(a.type)}", a.type, a)


@_returns_same_vector
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `np.where(a < b, then, otherwise)`."""
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_returns_same_vector
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Return the minimum in each lane, or b where either value is NaN."""
    return _minimum(builder, a, b)


@_returns_same_vector
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Return the maximum in each lane, or b where either value is NaN."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _as_bits(builder: Any, booleans: Any) -> Any:
    return builder.zext(builder.bitcast(booleans, ir.IntType(booleans.type.count)), ir.IntType(64))


@_returns_integer
def lanes_not_less(builder: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane in which a < b does not hold."""
    return _as_bits(builder, builder.fcmp_unordered(">=", a, b))


@_returns_integer
def unequal_lanes(builder: Any, a: Any, b: Any) -> Any:
    """Return an integer with a bit set for each lane in which two vectors of integers differ."""
    return _as_bits(builder, builder.icmp_signed("!=", a, b))


# Instructions on scalars that numba lacks.


@vector_operation(lambda *_: types.float64)
def fused_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c for float64 scalars, with a single rounding even on CPUs without FMA."""
    return builder.fma(a, b, c)


@_returns_integer
def count_ones(builder: Any, mask: Any) -> Any:
    """Return how many bits of an int64 are set."""
    return builder.ctpop(mask)


@_returns_integer
def atomic_load(builder: Any, data: Any, index: Any) -> Any:
    """Atomically read data.flat[index], an int64 that other threads write."""
    return builder.load_atomic(builder.gep(data, [index]), "seq_cst", align=8)


@_returns_integer
def atomic_add(builder: Any, data: Any, index: Any, change: Any) -> Any:
    """Atomically add to data.flat[index], an int64, and return its previous value."""
    return builder.atomic_rmw("add", builder.gep(data, [index]), change, "seq_cst")
