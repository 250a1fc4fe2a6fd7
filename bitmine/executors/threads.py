"""A work-sharing scheduler that runs any `ResumableSearch` on the threads of a context."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable

from bitmine.runtime.context import POLL_INTERVAL_SECONDS, ExecutionContext
from bitmine.runtime.resumable import ResumableSearch

_REPORT_INTERVAL_SECONDS = 0.1  # Computing the progress holds the GIL.


def run_on_threads[Task, Worker: ResumableSearch](
    tasks: Iterable[Task],
    create_worker: Callable[[], Worker],
    context: ExecutionContext,
    max_threads: int | None = None,
) -> list[Worker]:
    """Run `tasks` to completion, starting them in order, and return the workers that were used.

    Each thread calls `create_worker` before its first task. A busy worker splits its task whenever
    another thread is idle. Cancellation and progress are handled between time slices.
    """
    scheduler = _ThreadScheduler(tasks, create_worker, context)
    context.run_on_workers(scheduler.run_worker, max_threads)
    return scheduler.workers


class _ThreadScheduler[Task, Worker: ResumableSearch]:
    def __init__(
        self, tasks: Iterable[Task], create_worker: Callable[[], Worker], context: ExecutionContext
    ) -> None:
        self.workers: list[Worker] = []
        self._task_queue = deque(tasks)
        self._create_worker, self._context = create_worker, context
        self._queue_changed = threading.Condition(threading.Lock())
        self._unfinished_count = len(self._task_queue)
        self._idle_count = 0
        self._remaining_progress: dict[Worker, float] = {}  # Of the busy workers.

    def run_worker(self) -> None:
        worker = None
        while (task := self._wait_for_task()) is not None:
            if worker is None:
                self.workers.append(worker := self._create_worker())
            self._run_task(worker, task)
            with self._queue_changed:
                self._unfinished_count -= 1
                if not self._unfinished_count:
                    self._queue_changed.notify_all()

    def _run_task(self, worker: Worker, task: Task) -> None:
        context = self._context
        worker.load_task(task)
        remaining_progress = self._remaining_progress[worker] = worker.get_remaining_progress()
        report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS
        while worker.run_time_slice():
            context.check_cancelled()
            context.start_threads_if_due()
            if self._has_idle_workers() or time.monotonic() > report_time:
                context.add_progress(remaining_progress - worker.get_remaining_progress())
                while self._has_idle_workers() and (split := worker.split_task()) is not None:
                    self._submit_task(split)
                remaining_progress = worker.get_remaining_progress()
                self._remaining_progress[worker] = remaining_progress
                report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS
        del self._remaining_progress[worker]
        worker.flush_results()
        context.add_progress(remaining_progress)

    def _has_idle_workers(self) -> bool:
        return self._idle_count > len(self._task_queue)

    def _request_split(self) -> None:
        """Interrupt only the worker with the most work: each interruption contends for the GIL."""
        remaining_progress = self._remaining_progress.copy()
        if remaining_progress:
            max(remaining_progress, key=remaining_progress.__getitem__).request_yield()

    def _submit_task(self, task: Task) -> None:
        with self._queue_changed:
            self._task_queue.append(task)
            self._unfinished_count += 1
            self._queue_changed.notify()

    def _wait_for_task(self) -> Task | None:
        """Return the next task, or None when all tasks are finished."""
        while True:
            self._context.check_cancelled()
            self._context.start_threads_if_due()
            self._context.add_progress(0.0)
            with self._queue_changed:
                if not self._task_queue and self._unfinished_count:
                    self._idle_count += 1
                    self._request_split()
                    self._queue_changed.wait(POLL_INTERVAL_SECONDS)
                    self._idle_count -= 1
                if self._task_queue:
                    return self._task_queue.popleft()
                if not self._unfinished_count:
                    return None
