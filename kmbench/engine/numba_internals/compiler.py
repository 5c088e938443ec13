"""A numba pipeline that compiles each kernel only once.

By default, numba copies a function into every caller, where it is optimised and translated to
machine code again at each level of calls. Here kernels are linked by their symbols instead.
"""

import gc
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Literal

from numba import types
from numba.core import cgutils, codegen, compiler, config, event, imputils, registry
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import models, register_model

from kmbench.engine.numba_internals.cache import Callee, CheckedCache
from kmbench.engine.numba_internals.interrupts import (
    CleanUpLowering,
    InterruptiblePythonAPI,
    postponing_interrupts,
)
from kmbench.engine.numba_internals.intrinsics import call_at, emit_python_call
from kmbench.errors import InputError

# No kernel has the closures, comprehensions, `with` blocks or parallel loops that these handle.
_UNUSED_PASSES = {
    *("WithLifting", "InlineClosureLikes", "MakeFunctionToJitFunction", "InlineInlinables"),
    *("LiteralUnroll", "LiteralPropagationSubPipelinePass", "NopythonRewrites"),
}


class _Library(codegen.JITCodeLibrary):
    """The code of one kernel, which links to the kernels that it calls."""

    def __init__(self, name: str, vectorised: bool) -> None:
        super().__init__(registry.cpu_target.target_context.codegen(), name)
        self._vectorised = vectorised
        self.callees: list[Callee] = []
        self.enable_object_caching()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            # The wrapper that converts Python arguments is slow to optimise, and gains nothing.
            if function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
            elif function.blocks and not self._vectorised:
                function.attributes.add("optsize")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Skip per-function optimisation, because the module passes repeat it."""
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Run one round of optimisation passes instead of numba's two.

        Numba's first round removes reference counting so that loops can be vectorised. The hot
        loops here are in non-allocating kernels, which count no references.
        """
        manager = self._codegen._module_pass_manager()
        # In numba 0.61, the pass manager comes without a builder.
        passes, *builder = manager if isinstance(manager, tuple) else [manager]
        passes.run(self._final_module, *builder)


class _InlineLibrary(_Library):
    """Code that exists only to be copied into its callers, and is optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _Compiler(compiler.Compiler):
    """Numba's compiler, with a `_Library` or an `_InlineLibrary` as its output."""

    # Replaces the per-process counter in the code's symbol, so that all processes use one symbol.
    symbol_number: int | None = None

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (CleanUpLowering if step.__name__ == "NativeLowering" else step, title)
            for step, title in pipeline.passes
            if step.__name__ not in _UNUSED_PASSES
        ]
        pipeline.finalize()
        return [pipeline]

    def _compile_bytecode(self) -> Any:
        identity = self.state.func_id
        identity.unique_id = self.symbol_number or identity.unique_id
        kind = _InlineLibrary if self.state.flags.forceinline else _Library
        self.state.library = kind(identity.func_qualname, identity.func.vectorised)
        self.state.targetctx.get_python_api = partial(InterruptiblePythonAPI, self.state.targetctx)
        collecting = gc.isenabled()
        gc.disable()  # the compiler's many small objects trigger collections that free little
        try:
            return super()._compile_bytecode()
        finally:
            if collecting:
                gc.enable()


class _Kernel(registry.CPUDispatcher):
    """A function that is compiled, or loaded from the cache, when it is first called.

    Numba's dispatcher handles calls from Python. Other kernels call the code from `as_callee`,
    which omits the wrapper for Python objects, since that takes longer to compile than most
    kernels.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, locals={}, targetoptions=options, pipeline_class=_Compiler)
        self._cache = CheckedCache(function, "entry")
        self._callee_cache = CheckedCache(function, "callee")
        self._callees: dict[Any, Any] = {}

    @postponing_interrupts()
    def compile(self, signature: Any) -> Any:
        if config.DISABLE_JIT:
            raise InputError(
                "NUMBA_DISABLE_JIT is set, but kmbench's kernels use vector instructions and "
                "cannot run uncompiled. Unset it, or set it to 0."
            )
        return super().compile(signature)

    @cached_property
    def _numba_type_(self) -> types.Callable:
        return _KernelType(self)

    @postponing_interrupts()
    @global_compiler_lock
    def as_callee(self, arguments: tuple[types.Type, ...]) -> Any:
        """Return the compiled code that other kernels call with arguments of these types."""
        if arguments not in self._callees:
            self._callees[arguments] = self._load_or_compile(arguments)
        return self._callees[arguments]

    def _load_or_compile(self, arguments: tuple[types.Type, ...]) -> Any:
        compiled = self._callee_cache.load_overload(arguments, self.targetctx)
        if compiled is None:
            compiled = self._compile_callee(arguments)
            self._callee_cache.save_overload(arguments, compiled)
        return compiled

    def _compile_callee(self, arguments: tuple[types.Type, ...], result: Any = None) -> Any:
        flags = compiler.Flags()
        self.targetdescr.options.parse_as_flags(flags, self.targetoptions)
        flags.no_cpython_wrapper = True
        flags.no_compile = flags.forceinline
        pipeline = _Compiler(self.typingctx, self.targetctx, None, arguments, result, flags, {})
        pipeline.symbol_number = int(self._callee_cache.key(arguments), 16)
        with event.trigger_event("numba:compile", data={"dispatcher": self}):
            return pipeline.compile_extra(self.py_func)

    def signature_for(self, arguments: tuple[types.Type, ...]) -> Any:
        return self.as_callee(arguments).signature

    def emit_call(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit a call to this kernel in the code of another kernel."""
        compiled = self.as_callee(signature.args)
        self._link(compiled, context.active_code_library)
        return context.call_internal(builder, compiled.fndesc, signature, values)

    def _link(self, compiled: Any, caller: _Library) -> None:
        caller.callees.append(Callee(self.__module__, self.__name__, compiled.signature.args))


class _InlineKernel(_Kernel):
    """A kernel that is copied into its callers, and has no code of its own."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"{self.__name__} is an @inline kernel: only another kernel can call it")

    def _load_or_compile(self, arguments: tuple[types.Type, ...]) -> Any:
        return self._compile_callee(arguments)

    def _link(self, compiled: Any, caller: _Library) -> None:
        caller.add_linking_library(compiled.library)
        caller.callees += compiled.library.callees


class _DeferredKernel(_Kernel):
    """A kernel that returns a float, and is compiled only when a caller first reaches it."""

    def _compile_callee(self, arguments: tuple[types.Type, ...], result: Any = None) -> Any:
        return super()._compile_callee(arguments, types.float64)

    def signature_for(self, arguments: tuple[types.Type, ...]) -> Any:
        return types.float64(*arguments)

    def emit_call(self, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = builder.module.get_unique_name("address")
        address = cgutils.add_global_variable(builder.module, cgutils.intp_t, name)
        address.linkage = "internal"
        address.initializer = cgutils.intp_t(0)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, builder.load(address))):
            callee = Callee(self.__module__, self.__name__, signature.args)
            builder.store(emit_python_call(context, builder, callee.address), address)
        status, result = call_at(context, builder, builder.load(address), signature, values)
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result


class _KernelType(types.Callable, types.Dummy):
    """The numba type of a kernel that another kernel calls. Arguments must be positional."""

    def __init__(self, kernel: _Kernel) -> None:
        self.kernel = kernel
        super().__init__(f"kernel({kernel.__module__}.{kernel.__name__})")

    @property
    def key(self) -> _Kernel:
        return self.kernel

    def get_call_type(self, context: Any, args: Any, kwargs: Any) -> Any:
        # With literal types, each constant that a caller passes would compile another copy.
        return self.kernel.signature_for(tuple(map(types.unliteral, args)))

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        key = self.kernel, signature.args
        registry.cpu_target.target_context.insert_func_defn(
            [(self.kernel.emit_call, key, signature.args)]
        )
        return key


register_model(_KernelType)(models.OpaqueModel)


@imputils.lower_constant(_KernelType)
def _kernel_constant(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.get_dummy_value()


_KERNELS = {"linked": _Kernel, "inline": _InlineKernel, "deferred": _DeferredKernel}


def make_kernel(
    function: Any,
    kind: Literal["linked", "inline", "deferred"],
    *,
    allocates: bool,
    vectorised: bool = False,
) -> Any:
    """Return `function` as a cached kernel that releases the GIL and divides as NumPy does.

    Unless the kernel is `vectorised`, LLVM optimises it for size, which compiles much faster.
    """
    function.vectorised = vectorised
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "_nrt": allocates,  # numba's run time, which allocates arrays and counts references
        "forceinline": kind == "inline",
        "no_cfunc_wrapper": True,
    }
    return _KERNELS[kind](function, options)


class _FirstCompileListener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._called = False

    def on_start(self, started: event.Event) -> None:
        if not self._called and isinstance(started.data["dispatcher"], _Kernel):
            self._called = True
            self._callback()

    def on_end(self, ended: event.Event) -> None:
        pass


def on_compile(callback: Callable[[], None]) -> None:
    """Call `callback` once, the first time that a kernel is compiled rather than loaded."""
    event.register("numba:compile", _FirstCompileListener(callback))
