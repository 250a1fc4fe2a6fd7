"""The interface between a depth-first search and the executors that schedule it."""

from typing import Protocol


class ResumableSearch[Task](Protocol):
    """One worker of a search that can be paused, split and moved to another worker.

    A task is a self-contained, picklable part of the search space. Except for `request_yield`, the
    methods are called by one thread at a time.
    """

    def load_task(self, task: Task) -> None:
        """Make `task` the current task. The previous one must be finished."""

    def run_time_slice(self) -> bool:
        """Search for a few milliseconds, and return whether the current task has work left."""

    def request_yield(self) -> None:
        """Make the running time slice return early. Any thread may call this."""

    def split_task(self) -> Task | None:
        """Remove about half of the remaining work and return it, or None if it is indivisible."""

    def suspend_tasks(self) -> list[Task]:
        """Return all the remaining work as tasks. This worker must not be used to continue it."""

    def flush_results(self) -> None:
        """Pass buffered results to the collector."""

    def get_remaining_progress(self) -> float:
        """Return the fraction of the whole search that the current task has left."""
