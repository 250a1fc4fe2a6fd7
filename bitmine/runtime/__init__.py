"""The execution context of a call: threads, cancellation, resource limits and progress."""

from bitmine.runtime.context import DEFAULT_MAX_RESULTS, ExecutionContext
from bitmine.runtime.memory import allocate_aligned
from bitmine.runtime.system import get_available_memory

__all__ = ["DEFAULT_MAX_RESULTS", "ExecutionContext", "allocate_aligned", "get_available_memory"]
