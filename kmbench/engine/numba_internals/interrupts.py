"""Safe handling of Ctrl-C while a kernel runs, returns or is being compiled."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils, compiler_machinery, lowering, pythonapi, typed_passes


class _CleanUpLower(lowering.Lower):
    """Generates code that releases a kernel's arrays when a Python exception passes through it.

    Numba's own code returns at once, and leaks them. Each variable has a stack slot that is null
    unless it holds a reference, so one block can release all the slots.
    """

    @property
    def _disable_sroa_like_opt(self) -> bool:
        return self.context.enable_nrt  # the optimisation keeps some variables out of the slots

    def lower_function_body(self) -> Any:
        entry = super().lower_function_body()
        if self.context.enable_nrt:
            self._release_on_exception()
        return entry

    def _release_on_exception(self) -> None:
        builder = self.builder
        exits = [block for block in self.function.blocks if _may_return_exception(block)]
        if not exits:
            return
        clean_up = self.function.append_basic_block("clean_up")
        builder.position_at_end(clean_up)
        status = builder.phi(callconv.errcode_t)
        for block in exits:
            status.add_incoming(block.instructions.pop().return_value, block)
            block.terminator = None
            ir.IRBuilder(block).branch(clean_up)
        # After a `raise` in compiled code, numba's optimiser leaves the reference counts too low.
        with builder.if_then(builder.icmp_signed("==", status, callconv.RETCODE_EXC)):
            for name, slot in self.varmap.items():
                self.decref(self.typeof(name), builder.load(slot))
        builder.ret(status)


def _may_return_exception(block: ir.Block) -> bool:
    """Return whether the block ends by returning a status that may mean a Python exception."""
    if not isinstance(block.terminator, ir.Ret):
        return False
    status = block.terminator.return_value
    return not isinstance(status, ir.Constant) or status == callconv.RETCODE_EXC


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class CleanUpLowering(typed_passes.NativeLowering):
    """The compiler pass that generates code with `_CleanUpLower`."""

    _name = "kmbench_lowering"
    lowering_class = _CleanUpLower


class InterruptiblePythonAPI(pythonapi.PythonAPI):
    def from_native_return(self, kind: Any, value: Any, environment: Any) -> Any:
        """Raise a pending Ctrl-C first: the conversion runs Python code, which must not raise."""
        check = self._get_function(ir.FunctionType(ir.IntType(32), []), "PyErr_CheckSignals")
        raised = cgutils.is_not_null(self.builder, self.builder.call(check, []))
        with cgutils.if_unlikely(self.builder, raised):
            if self.context.enable_nrt:
                self.context.nrt.decref(self.builder, kind, value)
            self.builder.ret(self.get_null_object())
        return super().from_native_return(kind, value, environment)


class _PostponingHandler:
    """A signal handler that records Ctrl-C, and calls the original handler on request."""

    def __init__(self, original: Callable[..., Any]) -> None:
        self._original = original
        self._pending = False

    def __call__(self, number: int, frame: Any) -> None:
        self._pending = True

    def deliver(self) -> None:
        if self._pending:
            self._pending = False
            self._original(signal.SIGINT, None)


@contextmanager
def postponing_interrupts() -> Iterator[None]:
    """Postpone Ctrl-C until this context ends, or until a nested one begins or ends.

    An exception in the middle of a call to LLVM can leave its objects half built or freed twice,
    which crashes the process. The boundaries between kernels are safe, and are frequent.
    """
    original = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(original):
        yield
    elif isinstance(original, _PostponingHandler):
        original.deliver()
        yield
        original.deliver()
    else:
        handler = _PostponingHandler(original)
        signal.signal(signal.SIGINT, handler)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, original)
        handler.deliver()
