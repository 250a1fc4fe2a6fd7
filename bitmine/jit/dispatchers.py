"""Numba dispatchers that use the reduced pipeline and the kernel cache."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

from numba import types
from numba.core.registry import CPUDispatcher

from bitmine.jit.cache import KernelCache
from bitmine.jit.pipeline import InlineFunctionPipeline, KernelPipeline, ShortLoopsPipeline

_PIPELINE_OPTIONS = {"nopython": True, "no_rewrites": True}


@contextlib.contextmanager
def _defer_interrupts() -> Iterator[None]:
    """Handle SIGINT after the block. An exception inside llvmlite can cause a double free."""
    handler, deferred = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield  # No Python signal handler runs on this thread.
        return
    signal.signal(signal.SIGINT, lambda *arguments: deferred.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if deferred:
            handler(*deferred[0])


class _KernelDispatcher(CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        with _defer_interrupts():
            return super().compile(sig)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # Numba would compile the callee again for each literal argument.
        return super().get_call_template(tuple(types.unliteral(arg) for arg in args), kws)


class _InlineDispatcher(_KernelDispatcher):
    def __call__(self, *args: Any) -> Any:
        return self.py_func(*args)

    def add_overload(self, cres: Any) -> None:
        # Numba identifies an overload by its entry point. There is none, so use a unique key.
        cres = cres._replace(entry_point=object())
        self.targetctx.insert_user_function(cres.entry_point, cres.fndesc, [cres.library])
        self.overloads[tuple(cres.signature.args)] = cres


def create_kernel(
    function: Callable[..., Any], options: dict[str, Any], optimize_loops: bool
) -> CPUDispatcher:
    dispatcher = _KernelDispatcher(
        function,
        targetoptions=options | _PIPELINE_OPTIONS,
        pipeline_class=KernelPipeline if optimize_loops else ShortLoopsPipeline,
    )
    dispatcher._cache = KernelCache(function)
    return dispatcher


def create_inline_function(function: Callable[..., Any], options: dict[str, Any]) -> CPUDispatcher:
    options = options | _PIPELINE_OPTIONS | {"no_cpython_wrapper": True}
    return _InlineDispatcher(function, targetoptions=options, pipeline_class=InlineFunctionPipeline)
