"""The execution context: one call's threads, cancellation, memory budget and progress."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from bitmine.errors import ResultTooLarge
from bitmine.runtime.arguments import validate_integer, validate_optional_integer
from bitmine.runtime.memory import (
    CACHE_LINE,
    MIN_MAPPED_BYTES,
    allocate_aligned,
    allocate_mapped,
    get_array_bytes,
)
from bitmine.runtime.progress import ProgressBar
from bitmine.runtime.system import get_available_memory, get_cpu_count
from bitmine.runtime.thread_tree import ThreadTree

DEFAULT_MAX_RESULTS = 50_000_000
POLL_INTERVAL_SECONDS = 0.02  # The longest wait between two cancellation checks.
# Querying the system's limits, or starting a thread, takes longer than a small call does.
_ALWAYS_AVAILABLE_BYTES = 8 << 20
_THREAD_START_DELAY_SECONDS = 0.001
# Each thread has buffers of its own, so a small budget is given to fewer threads.
_MIN_BYTES_PER_THREAD = 8 << 20
_MIN_RELEASED_BYTES = 1 << 20


class CancelledError(Exception):
    """Unwinds a worker thread after another one has failed."""


class DeadlineExceededError(Exception):
    """The timeout of a child context has expired."""


class ExecutionContext:
    """The resources of one public call, which passes this object to everything that it runs.

    Kernels return to Python every few milliseconds, and the caller then calls `check_cancelled`.
    There Ctrl-C, a deadline or another thread's exception stops every thread. Threads exist only
    within `run_on_workers`, so none is left running or inherited by a fork.
    """

    def __init__(
        self,
        *,
        max_results: int | None = None,
        max_memory: int | None = None,
        n_jobs: int = -1,
        progress: bool | None = None,
        result_name: str = "itemsets",
    ) -> None:
        self.max_results = validate_optional_integer("max_results", max_results)
        self._max_memory = validate_optional_integer("max_memory", max_memory)
        self._parent: ExecutionContext | None = None
        self.thread_count = _resolve_thread_count(n_jobs)
        if self._max_memory is not None:
            self.thread_count = min(self.thread_count, self._get_max_thread_count())
        self.result_count = 0
        self.reserved_bytes = 0
        self.peak_bytes = 0
        self.progress_fraction = 0.0
        self._result_name = result_name
        self._progress_bar = ProgressBar(progress, result_name)
        self._calling_thread_id = threading.get_ident()
        self._lock = threading.RLock()
        self._failure: BaseException | None = None
        self._pending_threads: tuple[ThreadTree, int] | None = None  # With the thread count.
        self._thread_start_time = 0.0
        self._deadline = math.inf
        self._shares_progress = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._progress_bar.close()
        if isinstance(error, MemoryError):
            raise ResultTooLarge(f"Memory ran out after {self._format_result_count()}.") from None

    def create_child_context(
        self,
        thread_count: int | None = None,
        timeout_seconds: float = math.inf,
        shares_progress: bool = False,
    ) -> "ExecutionContext":
        """Return a context for an auxiliary computation, which is cancelled with this one.

        It has its own result count, and may use the memory not reserved in this one. Its progress
        is added to this one's only with `shares_progress`.
        """
        child = ExecutionContext(n_jobs=thread_count or self.thread_count, progress=False)
        child._parent, child._deadline = self, time.monotonic() + timeout_seconds
        child._shares_progress = shares_progress
        return child

    # Memory budget

    @property
    def max_memory(self) -> int:
        """The budget in bytes. By default, half of what the process may use."""
        if self._parent is not None:
            return self._parent.max_memory
        if self._max_memory is None:
            self._max_memory = (get_available_memory() + self.reserved_bytes) // 2
        return self._max_memory

    def can_allocate(self, byte_count: int) -> bool:
        """Return whether `byte_count` more bytes fit the budget."""
        total_bytes = self.reserved_bytes + byte_count
        if self._parent is not None:
            return self._parent.can_allocate(total_bytes)
        if self._max_memory is None and total_bytes <= _ALWAYS_AVAILABLE_BYTES:
            return True
        return total_bytes <= self.max_memory

    def has_memory_limit_below(self, byte_count: int) -> bool:
        """Return whether the budget is known to be at most `byte_count`, without a system query."""
        if self._parent is not None:
            return self._parent.has_memory_limit_below(byte_count)
        return self._max_memory is not None and self._max_memory <= byte_count

    def reserve_memory(self, byte_count: int) -> None:
        """Charge bytes to the budget before allocating them, or raise `ResultTooLarge`."""
        with self._lock:
            if not self.can_allocate(byte_count):
                raise ResultTooLarge(
                    f"The search needs more than max_memory={self.max_memory:,} bytes; "
                    f"it stopped after {self._format_result_count()}."
                )
            self.reserved_bytes += byte_count
            self.peak_bytes = max(self.peak_bytes, self.reserved_bytes)

    def release_memory(self, byte_count: int) -> None:
        with self._lock:
            self.reserved_bytes -= byte_count

    def allocate(
        self, shape: int | tuple[int, ...], dtype: DTypeLike, alignment: int = CACHE_LINE
    ) -> np.ndarray:
        """Return an uninitialised aligned array, charged to the budget until it is freed."""
        byte_count = get_array_bytes(shape, dtype)
        self.reserve_memory(byte_count)
        # The allocator keeps smaller freed blocks resident, which matters under a small budget.
        if _MIN_RELEASED_BYTES <= byte_count < MIN_MAPPED_BYTES and self.has_memory_limit_below(
            32 * byte_count
        ):
            array = allocate_mapped(shape, dtype)
        else:
            array = allocate_aligned(shape, dtype, alignment)
        weakref.finalize(array.base, self.release_memory, byte_count)
        return array

    def allocate_zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        array = self.allocate(shape, dtype)
        array.fill(0)
        return array

    # Result limit and progress

    def add_results(self, result_count: int) -> None:
        """Count results against `max_results`."""
        with self._lock:
            self.result_count += result_count
            self.check_result_count(self.result_count)

    def check_result_count(self, result_count: int) -> None:
        """Raise `ResultTooLarge` if `result_count` exceeds `max_results`."""
        if self.max_results is not None and result_count > self.max_results:
            raise ResultTooLarge(
                f"There are more than max_results={self.max_results:,} {self._result_name}."
            )

    def add_progress(self, fraction: float) -> None:
        """Add to the completed fraction. On the calling thread, also redraw the progress bar."""
        with self._lock:
            self.progress_fraction += fraction
        if self._parent is not None:
            self._parent.add_progress(fraction * self._shares_progress)
        elif threading.get_ident() == self._calling_thread_id:
            self._progress_bar.update(self.progress_fraction, self.result_count)

    def set_duration_estimator(self, estimate_seconds: Callable[[], float]) -> None:
        """Give the progress bar a function that estimates the duration on one thread."""
        thread_count = self.thread_count
        self._progress_bar.set_duration_estimator(lambda: estimate_seconds() / thread_count)

    # Threads and cancellation

    def check_cancelled(self) -> None:
        """Raise if another thread has failed or the deadline has passed. Thread-safe."""
        if self._failure is not None:
            raise CancelledError
        if self._parent is not None:
            self._parent.check_cancelled()
            if time.monotonic() > self._deadline:
                raise DeadlineExceededError

    def run_on_workers(
        self,
        worker: Callable[[], None],
        max_threads: int | None = None,
        thread_start_delay_seconds: float = _THREAD_START_DELAY_SECONDS,
    ) -> None:
        """Run `worker` on the calling thread and on further threads, and join them.

        `worker` must call `start_threads_if_due` regularly, and must complete all the work on any
        number of threads. The first exception of any thread is raised here.
        """
        threads = ThreadTree(worker, self._record_failure)
        extra_count = min(self.thread_count, max_threads or self.thread_count) - 1
        self._pending_threads = (threads, extra_count) if extra_count else None
        self._thread_start_time = time.monotonic() + thread_start_delay_seconds
        try:
            worker()
        except BaseException as error:
            self._record_failure(error)
        self._pending_threads = None
        threads.join_threads()
        failure, self._failure = self._failure, None
        if failure is not None:
            try:
                raise failure
            finally:
                del failure  # A reference cycle through the traceback would keep the arrays alive.

    def start_threads_if_due(self) -> None:
        """Start the further threads of `run_on_workers` once their delay has passed."""
        if (
            threading.get_ident() != self._calling_thread_id
            or self._pending_threads is None
            or time.monotonic() < self._thread_start_time
        ):
            return
        (threads, extra_count), self._pending_threads = self._pending_threads, None
        if extra_count > 1:
            extra_count = min(extra_count, self._get_max_thread_count() - 1)
        threads.start_threads(extra_count)

    def map_tasks[Task, Result](
        self,
        function: Callable[[Task], Result],
        tasks: Sequence[Task],
        progress_fraction: float = 0.0,
        thread_start_delay_seconds: float = _THREAD_START_DELAY_SECONDS,
    ) -> list[Result]:
        """Apply `function` to each short task on the worker threads, preserving the order.

        The tasks together add `progress_fraction` to the progress.
        """
        if len(tasks) == 1:
            self.check_cancelled()
            self.add_progress(progress_fraction)
            return [function(tasks[0])]
        results: list[Any] = [None] * len(tasks)
        unclaimed_indices = iter(range(len(tasks)))

        def run_tasks() -> None:
            while True:
                self.check_cancelled()
                self.start_threads_if_due()
                with self._lock:
                    index = next(unclaimed_indices, None)
                if index is None:
                    return
                results[index] = function(tasks[index])
                self.add_progress(progress_fraction / len(tasks))

        self.run_on_workers(run_tasks, max(1, len(tasks)), thread_start_delay_seconds)
        return results

    def _get_max_thread_count(self) -> int:
        return max(1, self.max_memory // _MIN_BYTES_PER_THREAD)

    def _record_failure(self, error: BaseException) -> None:
        with self._lock:
            if self._failure is None or isinstance(error, KeyboardInterrupt):
                self._failure = error

    def _format_result_count(self) -> str:
        return f"{self.result_count:,} {self._result_name}"


def _resolve_thread_count(n_jobs: int) -> int:
    """As in scikit-learn, -1 is every processor that the process may use, and -2 all but one."""
    n_jobs = validate_integer("n_jobs", n_jobs, minimum=-(1 << 20))
    if n_jobs == 0:
        raise ValueError("n_jobs must be a number of threads, or -1 for all cores, not 0")
    return n_jobs if n_jobs > 0 else max(1, get_cpu_count() + 1 + n_jobs)
