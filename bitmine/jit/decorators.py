"""The decorators that define compiled code, and all compile options.

On a tested Numba version they use the reduced pipeline and the cache of this package, which extend
Numba's internal classes. On any other version they use Numba's public decorators, which give the
same results but compile several times more slowly.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Any, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

from bitmine.jit.fingerprint import compute_build_digest, compute_code_digest

TESTED_NUMBA_VERSIONS = ("0.68.",)
IS_TESTED_NUMBA = numba.__version__.startswith(TESTED_NUMBA_VERSIONS)
if IS_TESTED_NUMBA:
    from bitmine.jit import dispatchers

# Without Numba's runtime (NRT), arrays have no reference counts and kernels cannot allocate.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

if hasattr(os, "register_at_fork"):
    # A child would otherwise inherit a lock that is held by a thread that it does not have.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Define an entry point for Python. It is compiled on its first call, and releases the GIL."""
    return cast(Function, _create_entry_point(function, optimize_loops=True))


def short_loops_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Define a `kernel` without automatic loop unrolling and vectorisation."""
    return cast(Function, _create_entry_point(function, optimize_loops=False))


def inline_function[Function: Callable[..., Any]](function: Function) -> Function:
    """Define a function that LLVM inlines into kernels. Called from Python, it is interpreted."""
    return cast(Function, _create_inline_function(function, forceinline=True))


def macro[Function: Callable[..., Any]](function: Function) -> Function:
    """Define a function that is inlined before type inference.

    Unlike an `inline_function`, it can return a reference to a record, which Numba would copy.
    """
    return cast(Function, _create_inline_function(function, inline="always"))


@contextlib.contextmanager
def measure_compilation() -> Iterator[Callable[[], float]]:
    """Yield a function that returns the seconds spent compiling or loading kernels in the block."""
    timer = event.TimingListener()
    with event.install_listener("numba:compiler_lock", timer):
        yield lambda: timer.duration if timer.done else 0.0


def _create_entry_point(function: Callable[..., Any], optimize_loops: bool) -> Any:
    options = {**_OPTIONS, "nogil": True}
    if IS_TESTED_NUMBA:
        return dispatchers.create_kernel(function, options, optimize_loops)
    # Numba's cache key omits imported modules and compile flags, but includes the qualified name.
    function.__qualname__ += f"_{compute_code_digest(function.__module__)}{compute_build_digest()}"
    dispatcher = numba.njit(**options)(function)
    with contextlib.suppress(RuntimeError):  # No cache directory is writable.
        dispatcher.enable_caching()
    return dispatcher


def _create_inline_function(function: Callable[..., Any], **inline_options: object) -> Any:
    options = _OPTIONS | inline_options
    if IS_TESTED_NUMBA:
        return dispatchers.create_inline_function(function, options)
    return register_jitable(**options)(function)
