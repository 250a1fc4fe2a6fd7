"""The further threads of one parallel region."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable


class ThreadTree:
    """Threads that start each other, as a binary tree, since a start blocks until the thread runs.

    Each calls `worker`, and passes any exception to `record_failure`.
    """

    def __init__(
        self, worker: Callable[[], None], record_failure: Callable[[BaseException], None]
    ) -> None:
        self._worker, self._record_failure = worker, record_failure
        self._threads: list[threading.Thread] = []
        self._permits: deque[int] = deque()  # One per thread that may start. A pop is atomic.
        self._is_finished = False

    def start_threads(self, thread_count: int) -> None:
        self._permits.extend(range(thread_count))
        self._start_children(1)

    def join_threads(self) -> None:
        """Start no more threads, and wait for the others. Ctrl-C is recorded as a failure."""
        self._is_finished = True
        self._permits.clear()
        # A thread is listed and started by an earlier one, which has then been joined.
        for thread in self._threads:
            while thread.is_alive():
                try:
                    thread.join()
                except KeyboardInterrupt as interrupt:
                    self._record_failure(interrupt)
        self._threads.clear()  # A thread that failed to start would form a reference cycle.

    def _start_children(self, child_count: int) -> None:
        with contextlib.suppress(IndexError, RuntimeError):  # No permit, or the process's limit.
            for _ in range(child_count):
                self._permits.pop()
                thread = threading.Thread(target=self._run_thread, name="bitmine")
                self._threads.append(thread)
                thread.start()

    def _run_thread(self) -> None:
        if self._is_finished:  # If Ctrl-C interrupted its start, this thread will not be joined.
            return
        try:
            self._start_children(2)
            self._worker()
        except BaseException as error:
            self._record_failure(error)
