"""Parallel passes over long arrays, in chunks that are short enough for prompt cancellation."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import DTypeLike

from bitmine.primitives.csr import compute_offsets
from bitmine.runtime.context import ExecutionContext
from bitmine.runtime.memory import CACHE_LINE, HUGE_PAGE, get_array_bytes

CHUNK_SIZE = 1 << 15
_MAX_CHUNK_SIZE, _MIN_CHUNK_COUNT = 8 * CHUNK_SIZE, 32
# Shorter than the default, because building one result takes several passes.
_THREAD_START_DELAY_SECONDS = 0.0003


def split_into_chunks(row_count: int, context: ExecutionContext | None = None) -> list[slice]:
    """Return one or more consecutive slices that cover all rows, for the threads of `context`."""
    chunk_size = _get_chunk_size(row_count, context)
    starts = range(0, row_count or 1, chunk_size)
    return [slice(start, min(start + chunk_size, row_count)) for start in starts]


def _get_chunk_size(row_count: int, context: ExecutionContext | None) -> int:
    """Return `CHUNK_SIZE`, or more for many threads, since each chunk holds the GIL for a moment.

    For one or two threads, it matters more that a chunk fits the cache.
    """
    if context is None or context.thread_count <= 2:
        return CHUNK_SIZE
    chunk_size = row_count // max(_MIN_CHUNK_COUNT, 2 * context.thread_count)
    return max(CHUNK_SIZE, min(chunk_size, _MAX_CHUNK_SIZE))


def split_by_cost(cumulative_costs: np.ndarray, task_cost: int, start: int = 0) -> list[slice]:
    """Split the elements from index `start` on into slices that cost about `task_cost` each.

    `cumulative_costs` has the cost before each element, and then the total, as CSR offsets do.
    """
    bounds = [0, len(cumulative_costs) - 1]
    if cumulative_costs[-1] - cumulative_costs[0] > task_cost:
        targets = np.arange(cumulative_costs[0] + task_cost, cumulative_costs[-1], task_cost)
        bounds = sorted({*bounds, *cumulative_costs.searchsorted(targets).tolist()})
    return [slice(start + low, start + high) for low, high in pairwise(bounds)]


def split_groups_into_chunks(
    group_offsets: np.ndarray, context: ExecutionContext | None = None
) -> list[slice]:
    """Return consecutive slices of groups that contain about a chunk of rows each."""
    if len(group_offsets) < 2:
        return []
    return split_by_cost(group_offsets, _get_chunk_size(int(group_offsets[-1]), context))


def map_strided[Task, Result](
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    context: ExecutionContext | None,
    are_long: bool = False,
) -> list[Result]:
    """Like `context.map_tasks`, for tasks that write consecutive ranges of new memory.

    Concurrent tasks are far apart: if two threads fault on one huge page, both zero a page.
    """
    if len(tasks) == 1:
        return [function(tasks[0])]
    context = context or ExecutionContext(progress=False)
    stride = -(-len(tasks) // context.thread_count)
    order = sorted(range(len(tasks)), key=lambda index: index % stride)
    delay_seconds = 0.0 if are_long else _THREAD_START_DELAY_SECONDS
    results = context.map_tasks(function, [tasks[index] for index in order], 0.0, delay_seconds)
    results_by_index = dict(zip(order, results, strict=True))
    return [results_by_index[index] for index in range(len(tasks))]


def map_chunks[Result](
    function: Callable[[slice], Result], row_count: int, context: ExecutionContext | None = None
) -> list[Result]:
    return map_strided(function, split_into_chunks(row_count, context), context)


def allocate_thread_cursors(
    cursor_count: int, row_count: int, context: ExecutionContext
) -> np.ndarray:
    """Return one row of zeroed bucket cursors per thread of a parallel counting sort."""
    thread_count = min(context.thread_count, 1 + row_count // max(CHUNK_SIZE, 4 * cursor_count))
    cursors = allocate_array(thread_count * cursor_count, np.int64, context)
    cursors.fill(0)
    return cursors.reshape(thread_count, cursor_count)


def convert_counts_to_cursors(thread_counts: np.ndarray) -> np.ndarray:
    """Replace each thread's size of each bucket by its start, and return the buckets' offsets."""
    offsets = compute_offsets(thread_counts.sum(axis=0))
    ends = offsets[1:]
    for counts in thread_counts[::-1]:
        ends = np.subtract(ends, counts, out=counts)
    return offsets


def map_per_thread(
    function: Callable[[slice, np.ndarray], object],
    row_count: int,
    thread_cursors: np.ndarray,
    context: ExecutionContext,
) -> None:
    """Call `function` on each chunk with a row of `thread_cursors` that no other thread uses.

    A chunk gets the same row in every call with the same `row_count` and `thread_cursors`.
    """
    chunks = split_into_chunks(row_count, context)

    def process_chunks(thread_index: int) -> None:
        for chunk in chunks[thread_index :: len(thread_cursors)]:
            context.check_cancelled()
            context.start_threads_if_due()
            function(chunk, thread_cursors[thread_index])

    context.map_tasks(process_chunks, range(len(thread_cursors)), 0.0, _THREAD_START_DELAY_SECONDS)


def allocate_array(length: int, dtype: DTypeLike, context: ExecutionContext | None) -> np.ndarray:
    """Return an uninitialised array, charged to the budget if it is longer than one chunk.

    Large arrays are aligned to huge pages, which NumPy requests on Linux and which fault faster.
    """
    if context is None or length <= CHUNK_SIZE:
        return np.empty(length, dtype)
    is_large = 2 * get_array_bytes(length, dtype) >= HUGE_PAGE
    return context.allocate(length, dtype, HUGE_PAGE if is_large else CACHE_LINE)
