"""A numba type for the CPU's vector registers."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_CPU_FEATURES = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
# On CPUs with 128-bit registers, LLVM splits each operation in two.
VECTOR_BITS = 512 if "+avx512f" in _CPU_FEATURES else 256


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
