"""Digests of everything that a kernel's machine code depends on, for cache keys.

They are computed from code objects, so they also work in frozen applications without source files.
"""

import functools
import hashlib
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType
from typing import Any

import llvmlite
import numba


def compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


@functools.cache
def compute_build_digest() -> str:
    """Return a digest of the interpreter version, the compiler versions and the compile flags."""
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    flags = numba.config.BOUNDSCHECK, numba.config.OPT, numba.config.DEBUGINFO_DEFAULT
    return compute_digest((versions, flags))


@functools.cache
def compute_code_digest(module_name: str) -> str:
    """Return a digest of a module and of the bitmine modules that it imports, transitively.

    Call this at import time: after an upgrade, a running process still executes the old code.
    """
    digests, pending = {}, [module_name]
    while pending:
        if (name := pending.pop()) not in digests:
            digests[name], imported_names = _inspect_module(name)
            pending += imported_names
    return compute_digest(sorted(digests.items()))


@functools.cache
def _inspect_module(name: str) -> tuple[str, list[str]]:
    """Return the digest of a module's code, and the bitmine modules imported at its top level."""
    module: Any = sys.modules[name]
    loader = module.__loader__
    if not hasattr(loader, "get_code"):  # An import hook, such as pytest's.
        loader = SourceFileLoader(name, module.__file__)
    code = loader.get_code(name)
    names = [name for name in code.co_names if name.startswith("bitmine.")]
    submodule_names = [f"{package}.{name}" for package in names for name in code.co_names]
    imported_names = [name for name in names + submodule_names if name in sys.modules]
    return compute_digest(_normalize_constant(code)), imported_names


def _normalize_constant(value: object) -> object:
    """Return a value whose `repr` depends on neither file paths nor the hash seed."""
    if isinstance(value, CodeType):
        constants = [_normalize_constant(constant) for constant in value.co_consts]
        return value.co_code, value.co_names, value.co_varnames, constants
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
