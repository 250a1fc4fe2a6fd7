"""Allocation of arrays that are aligned for vector loads."""

import itertools
import math
import mmap

import numpy as np
from numpy.typing import DTypeLike

CACHE_LINE, HUGE_PAGE = 64, 2 << 20
# glibc always maps a block of this size separately, so freeing it returns its pages to the system.
MIN_MAPPED_BYTES = 32 << 20
# Page-aligned arrays that are traversed together would compete for the same cache sets.
_page_offsets = itertools.cycle(range(0, 4096, 5 * CACHE_LINE))


def allocate_aligned(
    shape: int | tuple[int, ...], dtype: DTypeLike, alignment: int = CACHE_LINE
) -> np.ndarray:
    """Return an uninitialised array whose buffer is aligned and padded to `alignment` bytes."""
    page_offset = next(_page_offsets) if alignment > CACHE_LINE else 0
    byte_count = page_offset + get_array_bytes(shape, dtype)
    buffer = np.empty(byte_count + -byte_count % alignment + alignment, np.uint8)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % alignment + page_offset)


def allocate_mapped(shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an array in a mapping of its own, whose pages are released as soon as it is freed."""
    try:
        pages = mmap.mmap(-1, get_array_bytes(shape, dtype), access=mmap.ACCESS_COPY)
    except OSError as error:
        raise MemoryError(str(error)) from None
    return np.ndarray(shape, dtype, pages)


def get_array_bytes(shape: int | tuple[int, ...], dtype: DTypeLike) -> int:
    element_count = math.prod(map(int, shape)) if isinstance(shape, tuple) else int(shape)
    return element_count * np.dtype(dtype).itemsize
