"""Operations and types that kernels need and numba lacks, including a type for vector registers."""

import mmap
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import typeof, types
from numba.core import callconv, cgutils, codegen, config, imputils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

_CACHE_LINE_BYTES = 64
_HUGE_BYTES = 2**22  # NumPy also requests huge pages from this size on
# A bound kernel is the address of a function with this signature, and that of its arguments.
_BOUND_SIGNATURE = types.float64(types.intp, types.intp, types.intp)
_BOUND = types.UniTuple(types.intp, 2)

_CPU_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
# On CPUs with 128-bit registers, LLVM splits each operation in two.
VECTOR_BITS = 512 if "+avx512f" in _CPU_FEATURES else 256


def _c_array(
    context: Any, builder: Any, kind: types.Array, data: Any, shape: list[Any], owner: Any = None
) -> Any:
    """Return a C-ordered array over this memory."""
    array = context.make_array(kind)(context, builder)
    strides = [cgutils.intp_t(as_dtype(kind.dtype).itemsize)]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(data, array.data.type)
    populate_array(array, data, shape, strides, strides[-1], owner)
    return array._getvalue()


def _ask_for_huge_pages(builder: Any, data: Any, size: Any) -> None:
    """Request huge pages from Linux, since faulting in small pages is slower than filling them."""
    word, integer = cgutils.intp_t, ir.IntType(32)
    with cgutils.if_unlikely(builder, builder.icmp_signed(">=", size, word(_HUGE_BYTES))):
        kind = ir.FunctionType(integer, [word, word, integer])
        madvise = cgutils.get_or_insert_function(builder.module, kind, "madvise")
        page = builder.and_(builder.ptrtoint(data, word), word(-mmap.PAGESIZE))
        builder.call(madvise, [page, size, integer(mmap.MADV_HUGEPAGE)])


def _allocation(shape: types.Type, dtype: types.NumberClass, zeroed: bool) -> Any:
    """Return the signature and the code of `empty` or `zeros`."""
    lengths = types.UniTuple(types.intp, len(shape)) if isinstance(shape, types.BaseTuple) else None
    kind = types.Array(dtype.dtype, len(lengths) if lengths else 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dimensions = cgutils.unpack_tuple(builder, values[0]) if lengths else [values[0]]
        size = cgutils.intp_t(as_dtype(kind.dtype).itemsize)
        for dimension in dimensions:
            size = builder.mul(size, dimension)
        owner = context.nrt.meminfo_alloc_aligned(builder, size, _CACHE_LINE_BYTES)
        data = context.nrt.meminfo_data(builder, owner)
        if hasattr(mmap, "MADV_HUGEPAGE"):
            _ask_for_huge_pages(builder, data, size)
        if zeroed:
            cgutils.memset(builder, data, size, 0)
        return _c_array(context, builder, kind, data, dimensions, owner)

    return kind(lengths or types.intp, dtype), generate


@intrinsic
def empty(typing_context: Any, shape: types.Type, dtype: types.NumberClass) -> Any:
    """Like `np.empty`, but aligned to a cache line and much faster to compile.

    Loading a vector that spans two cache lines takes twice as long.
    """
    return _allocation(shape, dtype, zeroed=False)


@intrinsic
def zeros(typing_context: Any, shape: types.Type, dtype: types.NumberClass) -> Any:
    """Like `empty`, but filled with zeros."""
    return _allocation(shape, dtype, zeroed=True)


@intrinsic
def copy_into(typing_context: Any, source: types.Array, target: types.Array) -> Any:
    """Copy a C-ordered array to another of the same size and dtype.

    A slice assignment would take seconds to compile.
    """
    if source.dtype != target.dtype or {source.layout, target.layout} != {"C"}:
        return None  # numba reports that no signature matches

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        old = context.make_array(source)(context, builder, values[0])
        new = context.make_array(target)(context, builder, values[1])
        cgutils.raw_memmove(builder, new.data, old.data, old.nitems, old.itemsize)
        return context.get_dummy_value()

    return types.none(source, target), generate


@intrinsic
def read_only(typing_context: Any, array: types.Array) -> Any:
    """Return the array, typed as read-only. This is `arrays.kernel_input` for kernels."""
    result = array.copy(readonly=True)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return imputils.impl_ret_borrowed(context, builder, result, values[0])

    return result(array), generate


def global_array(symbol: str, array: np.ndarray) -> Any:
    """Return a function that gives kernels access to this array, which must never be freed.

    Numba would otherwise compile in a copy of the array, or an address that cannot be cached.
    """
    binding.add_symbol(symbol, array.ctypes.data)
    kind = typeof(array)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = builder.module.globals.get(symbol) or ir.GlobalVariable(
            builder.module, ir.ArrayType(ir.IntType(8), array.nbytes), symbol
        )
        return _c_array(context, builder, kind, memory, list(map(cgutils.intp_t, array.shape)))

    return intrinsic(lambda typing_context: (kind(), generate))


def c_function(symbol: str, address: int) -> Any:
    """Return a function through which kernels call a C function without arguments or result."""
    binding.add_symbol(symbol, address)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [])
        return context.get_dummy_value()

    return intrinsic(lambda typing_context: (types.none(), generate))


@intrinsic
def stack_address(typing_context: Any) -> Any:
    """Return an address on the calling thread's stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, cgutils.intp_t), cgutils.intp_t)

    return types.uintp(), generate


def emit_python_call(context: Any, builder: Any, function: Callable[..., int], *values: Any) -> Any:
    """Emit a call to a picklable Python function of integers. Its exceptions propagate."""
    python = context.get_python_api(builder)
    lock = python.gil_ensure()
    callable_ = python.unserialize(python.serialize_object(function))
    arguments = list(map(python.long_from_longlong, values))
    returned = python.call_function_objargs(callable_, arguments)
    for each in callable_, *arguments:
        python.decref(each)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, returned)):
        python.gil_release(lock)
        context.call_conv.return_exc(builder)
    number = python.long_as_longlong(returned)
    python.decref(returned)
    python.gil_release(lock)
    return number


def python_call(function: Callable[[int], int]) -> Any:
    """Return a function through which kernels call this Python function, with the GIL held."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_python_call(context, builder, function, *values)

    return intrinsic(lambda typing_context, number: (types.int64(types.int64), generate))


def call_at(context: Any, builder: Any, address: Any, signature: Any, values: Any) -> Any:
    """Emit a call to the kernel at this address. Return its status and its result."""
    result, arguments = signature.return_type, signature.args
    kind = context.call_conv.get_function_type(result, arguments)
    function = builder.inttoptr(address, kind.as_pointer())
    return context.call_conv.call_function(builder, function, result, arguments, values)


@intrinsic
def bind(typing_context: Any, task: Any, arguments: types.BaseTuple) -> Any:
    """Return two addresses through which any thread can call `task(*arguments, start, stop)`.

    They are valid until the calling kernel returns, provided that it keeps the arguments alive.
    """
    call = task.get_call_type(typing_context, (*arguments, types.intp, types.intp), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = cgutils.alloca_once_value(builder, values[1])
        convention = context.call_conv
        kind = convention.get_function_type(_BOUND_SIGNATURE.return_type, _BOUND_SIGNATURE.args)
        function = ir.Function(builder.module, kind, builder.module.get_unique_name("bound"))
        function.linkage = "internal"
        body = ir.IRBuilder(function.append_basic_block())
        address, start, stop = convention.get_arguments(function)
        first = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, stored.type)))
        result = task.kernel.emit_call(context, body, call, [*first, start, stop])
        if call.return_type == types.none:
            result = context.get_constant(types.float64, 0)
        else:
            result = context.cast(body, result, call.return_type, types.float64)
        convention.return_value(body, result)
        addresses = [builder.ptrtoint(each, cgutils.intp_t) for each in (function, stored)]
        return context.make_tuple(builder, _BOUND, addresses)

    return _BOUND(task, arguments), generate


def _emit_bound_call(context: Any, builder: Any, bound: Any, start: Any, stop: Any) -> Any:
    function, arguments = cgutils.unpack_tuple(builder, bound)
    return call_at(context, builder, function, _BOUND_SIGNATURE, [arguments, start, stop])


@intrinsic
def call_bound(typing_context: Any, bound: Any, start: Any, stop: Any) -> Any:
    """Call the task that `bind` returned, and return its result as a float."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        status, result = _emit_bound_call(context, builder, *values)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.float64(_BOUND, types.intp, types.intp), generate


@intrinsic
def try_call_bound(typing_context: Any, bound: Any, start: Any, stop: Any) -> Any:
    """Like `call_bound`, but return the result, an error code and the address of the exception.

    The code is 0 if the task succeeded. Any thread can pass the last two to `raise_if_failed`.
    """
    returned = types.Tuple([types.float64, types.intp, types.intp])

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        status, result = _emit_bound_call(context, builder, *values)
        word = cgutils.intp_t
        code = builder.select(status.is_error, builder.sext(status.code, word), word(0))
        exception = builder.ptrtoint(status.excinfoptr, word)
        return context.make_tuple(builder, returned, [result, code, exception])

    return returned(_BOUND, types.intp, types.intp), generate


@intrinsic
def raise_if_failed(typing_context: Any, code: Any, exception: Any) -> Any:
    """Raise the exception that `try_call_bound` caught, unless the error code is 0."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, values[0])):
            status = context.call_conv._get_return_status(
                builder,
                builder.trunc(values[0], callconv.errcode_t),
                builder.inttoptr(values[1], callconv.excinfo_ptr_t),
            )
            context.call_conv.return_status_propagate(builder, status)
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), generate


class Vector(types.Type):
    """The numba type of a vector register that holds numbers of one dtype."""

    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        lanes = VECTOR_BITS // vector.dtype.bitwidth
        super().__init__(manager, vector, ir.VectorType(element, lanes))


def vector_operation(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Return a decorator that makes `emit(builder, *values)` callable in kernels as `emit(...)`.

    `result_type` maps the arguments' numba types to the result's. `emit` writes LLVM code with
    llvmlite's builder, and gets each array, which must be C-ordered, as a pointer to its data.
    """

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            arguments = cgutils.unpack_tuple(builder, packed[0])
            for position, kind in enumerate(signature.args[0]):
                if isinstance(kind, types.Array):
                    array = context.make_array(kind)(context, builder, arguments[position])
                    arguments[position] = array.data
            value = emit(builder, *arguments)
            return context.get_dummy_value() if signature.return_type == types.void else value

        def resolve(typing_context: Any, *kinds: Any) -> Any:
            if any(kind.layout != "C" for kind in kinds if isinstance(kind, types.Array)):
                return None  # numba reports that no signature matches
            return result_type(*kinds)(types.StarArgTuple.from_types(kinds)), generate

        resolve.__name__ = emit.__name__
        resolve.__doc__ = emit.__doc__
        return intrinsic(resolve)

    return define


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    """Define a Python operator on two vectors of the same type as this LLVM instruction."""

    @type_callable(symbol)
    def resolve(typing_context: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) and a == b else None

    @lower_builtin(symbol, Vector, Vector)
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*values)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
