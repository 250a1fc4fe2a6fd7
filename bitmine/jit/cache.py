"""The on-disk compile cache.

Numba's own cache misses edits to a callee in another file, ignores compile flags, shares one index
between processes, cannot read a read-only directory, and executes corrupted files. This cache has
one file per compiled signature: a SHA-256 checksum, followed by the pickled compile result. The
file name contains digests of everything that the machine code depends on.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, serialize
from numba.misc.appdirs import user_cache_dir

from bitmine.jit.fingerprint import compute_build_digest, compute_code_digest, compute_digest

_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def get_cache_directories() -> list[Path]:
    """Return the directories to search. A new file is written to the first writable one."""
    package_directory = Path(__file__).parents[1]
    # Installations must not share a directory, or each would delete the other's files as stale.
    subdirectory = f"bitmine-{compute_digest(str(package_directory))}"
    configured = [Path(numba.config.CACHE_DIR, subdirectory)] if numba.config.CACHE_DIR else []
    user_directory = Path(user_cache_dir("numba", appauthor=False), subdirectory)
    return [*configured, package_directory / "__pycache__" / "kernels", user_directory]


@functools.cache
def _print_compile_notice() -> None:
    print("bitmine: compiling for this machine; later runs skip this.", file=sys.stderr, flush=True)


class KernelCache(caching.NullCache):
    """Numba's cache interface for the overloads of one kernel."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._kernel_name = f"{function.__module__}.{function.__name__}".strip("<>")
        self._code_digest = compute_code_digest(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        file_name = self._get_file_name(sig, target_context.codegen())
        for directory in get_cache_directories():
            try:
                content = (directory / file_name).read_bytes()
            except OSError:
                continue
            checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        _print_compile_notice()
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:
            raise TypeError(f"kernel {self._kernel_name} embeds an address of this process")
        payload = serialize.dumps(cres._reduce())
        file_name = self._get_file_name(sig, cres.codegen)
        for directory in get_cache_directories():
            with contextlib.suppress(OSError):
                _write_atomically(directory / file_name, hashlib.sha256(payload).digest() + payload)
                for path in directory.glob(f"{self._kernel_name}-*"):
                    if self._code_digest not in path.name:
                        path.unlink(missing_ok=True)
                return

    def _get_file_name(self, signature: Any, codegen: Any) -> str:
        build_digest = compute_digest((signature, codegen.magic_tuple(), compute_build_digest()))
        return f"{self._kernel_name}-{self._code_digest}-{build_digest}.nbc"


def _write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
