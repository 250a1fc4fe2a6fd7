"""Collectors that store every itemset, in arrays that become the result's columns."""

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.primitives.ranges import split_range
from bitmine.runtime.context import POLL_INTERVAL_SECONDS, ExecutionContext
from bitmine.runtime.memory import HUGE_PAGE, MIN_MAPPED_BYTES, allocate_aligned

NO_LENGTH_LIMIT = 1 << 62
# The support and length columns are built after the search, but reserved during it.
DERIVED_BYTES_PER_SET = 16
_SMALL_BUFFER_BYTES = 1 << 16
_PREFERRED_GROWTH_BYTES = 1 << 30


class MiningResult(NamedTuple):
    sets: FlatSets
    counts: np.ndarray
    closures: FlatSets | None


class GrowableBuffer:
    """An array that grows in large steps. Its unwritten capacity occupies no physical memory."""

    def __init__(self, dtype: DTypeLike, context: ExecutionContext, zero_count: int = 0) -> None:
        self.array = np.zeros(zero_count, dtype)
        self.size = zero_count
        self._context = context

    def exceeds_capacity(self, length: int) -> bool:
        return self.size + length > len(self.array)

    def grow(self, length: int) -> None:
        """Reallocate for `length` more elements. No view of the buffer may be in use."""
        old, dtype = self.array, self.array.dtype
        byte_count = (self.size + length) * dtype.itemsize
        if byte_count > _SMALL_BUFFER_BYTES:
            free_bytes = self._context.max_memory - self._context.reserved_bytes
            growth_bytes = min(max(3 * byte_count, _PREFERRED_GROWTH_BYTES), free_bytes // 3)
            byte_count += max(growth_bytes, byte_count // 8, MIN_MAPPED_BYTES)
        elif self.size > 1:
            byte_count *= 4
        if byte_count >= HUGE_PAGE:
            self.array = allocate_aligned(byte_count // dtype.itemsize, dtype, HUGE_PAGE)
        else:
            self.array = np.empty(byte_count // dtype.itemsize, dtype)
        # The old array is freed from its end as it is copied, so the data is resident only once.
        for start, stop in reversed(list(split_range(self.size, dtype.itemsize))):
            self.array[start:stop] = old[start:stop]
            if start:
                old = _truncate_in_place(old, start)
                self._context.check_cancelled()

    def reserve_range(self, length: int) -> np.ndarray:
        self.size += length
        return self.array[self.size - length : self.size]

    def shrink_to_fit(self) -> np.ndarray:
        """Free the unused capacity, and return the elements. No view may be in use."""
        self.array = _truncate_in_place(self.array, self.size)
        return self.array


def _truncate_in_place(array: np.ndarray, length: int) -> np.ndarray:
    """Return `array[:length]` and free the rest. This invalidates `array` and its views."""
    if (allocation := array.base) is None:
        array.resize(length, refcheck=False)
        return array
    start = array.ctypes.data - allocation.ctypes.data
    allocation.resize(start + length * array.itemsize, refcheck=False)
    return allocation[start:].view(array.dtype)


class BufferedCollector:
    """A base class whose threads reserve buffer ranges under a lock, and fill them concurrently."""

    max_len_at_min_count = NO_LENGTH_LIMIT

    def __init__(self, min_count: int, context: ExecutionContext) -> None:
        self.min_count = min_count
        self._context = context
        self._counts = GrowableBuffer(np.int64, context)
        self._lock = threading.Lock()
        self._write_locks: list[threading.Lock] = []  # Each is held until its ranges are written.

    @contextlib.contextmanager
    def _reserve_ranges(
        self, set_count: int, other_requests: list[tuple[GrowableBuffer, int]]
    ) -> Iterator[tuple[list[np.ndarray], list[int]]]:
        """Yield views and start indices: for `set_count` counts, then for each (buffer, length)."""
        requests = [(self._counts, set_count), *other_requests]
        byte_count = sum(buffer.array.itemsize * length for buffer, length in requests)
        self._context.reserve_memory(byte_count + DERIVED_BYTES_PER_SET * set_count)
        with (write_lock := threading.Lock()):
            with self._lock:
                for buffer, length in requests:
                    if buffer.exceeds_capacity(length):
                        self._wait_for_writers()
                        buffer.grow(length)
                starts = [buffer.size for buffer, _ in requests]
                views = [buffer.reserve_range(length) for buffer, length in requests]
                self._write_locks = [
                    lock for lock in (write_lock, *self._write_locks) if lock.locked()
                ]
            yield views, starts

    def _wait_for_writers(self) -> None:
        while self._write_locks:
            while not self._write_locks[-1].acquire(timeout=POLL_INTERVAL_SECONDS):
                self._context.check_cancelled()
            self._write_locks.pop()


class ListCollector(BufferedCollector):
    """Stores itemsets as lists of item codes, in order of arrival.

    With `are_results=False` they do not count towards `max_results`.
    """

    def __init__(
        self, item_count: int, min_count: int, context: ExecutionContext, are_results: bool = True
    ) -> None:
        super().__init__(min_count, context)
        self._are_results = are_results
        code_dtype = get_code_dtype(item_count)
        # The offsets and codes of the itemsets, and of their closures.
        self._csr_buffers = [
            (GrowableBuffer(np.int64, context, zero_count=1), GrowableBuffer(code_dtype, context))
            for _ in range(2)
        ]

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        columns = [sets] if closures is None else [sets, closures]
        requests = []
        for column, (offsets, codes) in zip(columns, self._csr_buffers, strict=False):
            requests += [(offsets, len(counts)), (codes, len(column.codes))]
        if self._are_results:
            self._context.add_results(len(counts))
        with self._reserve_ranges(len(counts), requests) as (views, starts):
            views[0][:] = counts
            for column, code_start, offset_view, code_view in zip(
                columns, starts[2::2], views[1::2], views[2::2], strict=True
            ):
                np.add(column.offsets[1:], code_start, out=offset_view)
                code_view[:] = column.codes

    def build_result(self) -> MiningResult:
        self._context.release_memory(DERIVED_BYTES_PER_SET * self._counts.size)
        sets, closures = (
            FlatSets(offsets.shrink_to_fit(), codes.shrink_to_fit())
            for offsets, codes in self._csr_buffers
        )
        counts = self._counts.shrink_to_fit()
        return MiningResult(sets, counts, closures if closures.set_count else None)
