"""A wrapper of a Dask client that waits cancellably, and leaves no task behind."""

import contextlib
import math
import pickle
import queue
import time
import uuid
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from bitmine.runtime import ExecutionContext, get_available_memory
from bitmine.runtime.memory import CACHE_LINE, allocate_aligned

type Future = Any

_POLL_INTERVAL_SECONDS = 0.05
_WORKER_INFO_TTL_SECONDS = 1.0
_REDUCTION_FAN_IN = 8
_TASKS_PER_THREAD = 2  # One task runs while the next is in transit.


class SerializedPayload:
    """A value that is opaque to Dask, and whose arrays are deserialised aligned and writable.

    Plain unpickling leaves arrays unaligned or read-only, which would slow or recompile a kernel.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _deserialize_payload, self._serialize()

    def __sizeof__(self) -> int:
        header, buffers = self._serialize()
        return len(header) + sum(map(len, buffers))

    def _serialize(self) -> tuple[bytes, list[np.ndarray]]:
        import cloudpickle  # Labels may be of a class that only the user's notebook defines.

        buffers: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        return header, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers]


def _deserialize_payload(header: bytes, buffers: list[np.ndarray]) -> SerializedPayload:
    return SerializedPayload(pickle.loads(header, buffers=map(_copy_aligned, buffers)))


def _copy_aligned(buffer: np.ndarray) -> np.ndarray:
    # The last vector that a kernel loads may extend past the end.
    copy = allocate_aligned(len(buffer) + CACHE_LINE, np.uint8)[: len(buffer)]
    copy[:] = buffer
    return copy


class WorkerPool:
    """The workers of a client, and the futures that one public call has submitted to them."""

    def __init__(self, client: Any, max_memory: int | None = None) -> None:
        self.client = _validate_client(client)
        self._max_memory = max_memory
        self._futures: weakref.WeakValueDictionary[int, Future] = weakref.WeakValueDictionary()
        self._worker_info: dict[str, dict[str, Any]] = {}
        self._worker_info_time = -math.inf

    @property
    def threads_by_address(self) -> dict[str, int]:
        """The thread count of each worker. Workers may join and leave during a call."""
        return {address: info["nthreads"] for address, info in self._get_worker_info().items()}

    @property
    def thread_count(self) -> int:
        return max(1, sum(self.threads_by_address.values()))

    @property
    def max_memory(self) -> int:
        """The memory budget on each worker: at most half of the lowest worker limit."""
        limits = [info["memory_limit"] for info in self._get_worker_info().values()]
        budget = (min(filter(None, limits), default=0) or get_available_memory()) // 2
        return min(budget, self._max_memory or budget)

    def _get_worker_info(self) -> dict[str, dict[str, Any]]:
        if time.monotonic() > self._worker_info_time + _WORKER_INFO_TTL_SECONDS:
            self._worker_info = self.client.scheduler_info(n_workers=-1)["workers"]
            self._worker_info_time = time.monotonic()
        return self._worker_info

    def submit_task(
        self,
        function: Callable[..., Any],
        *inputs: Future,
        address: str | None = None,
        **constants: Any,
    ) -> Future:
        """Run `function` on the results of `inputs` and on `constants`, preferably at `address`."""
        import dask

        placement = {} if address is None else {"workers": [address], "allow_other_workers": True}
        key = f"bitmine_{function.__name__.strip('_')}-{uuid.uuid4().hex}"
        # Scattered data is lost with its worker, whereas Dask can recompute a task's constants.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 62}):
            call = SerializedPayload((function, constants))
            future = self.client.submit(_run_task, call, *inputs, key=key, **placement)
        return self.track_future(future)

    def send_value(self, value: Any) -> Future:
        return self.submit_task(_receive_value, value=value)

    def track_future(self, future: Future) -> Future:
        self._futures[id(future)] = future
        return future

    def reduce_results(self, combine: Callable[..., Any], futures: Sequence[Future]) -> Future:
        """Combine results on the workers, by a tree reduction that preserves their order."""
        while len(futures) > 1:
            futures = [
                self.submit_task(combine, *futures[start : start + _REDUCTION_FAN_IN])
                for start in range(0, len(futures), _REDUCTION_FAN_IN)
            ]
        return futures[0]

    def wait_for_result(
        self, future: Future, context: ExecutionContext | None, subtasks: Sequence[Future] = ()
    ) -> Any:
        """Return the result of `future`. The finished `subtasks` are the progress of `context`."""
        completed: queue.SimpleQueue[Future] = queue.SimpleQueue()
        future.add_done_callback(completed.put)
        while not _poll_completed_futures(completed, context):
            if subtasks and context is not None:
                context.result_count = sum(subtask.done() for subtask in subtasks)
                context.progress_fraction = context.result_count / len(subtasks)
        return future.result().value

    def cancel_tasks(self, futures: Iterable[Future] | None = None) -> None:
        """Cancel `futures`, by default all that are tracked, and free their results."""
        futures = list(self._futures.values() if futures is None else futures)
        if futures and self.client.status == "running":
            self.client.cancel(futures)


class InFlightTasks:
    """Tasks that share one large input, balanced over the workers.

    Dask's own scheduling would keep all of them on the worker that has the input.
    """

    def __init__(self, pool: WorkerPool, shared_input: Future, context: ExecutionContext) -> None:
        self._pool, self._shared_input, self._context = pool, shared_input, context
        self._worker_addresses: dict[Future, str | None] = {}
        self._task_counts: Counter[str | None] = Counter()
        self._completed: queue.SimpleQueue[Future] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.cancel_tasks(self._worker_addresses)

    def __len__(self) -> int:
        return len(self._worker_addresses)

    @property
    def capacity(self) -> int:
        return _TASKS_PER_THREAD * self.thread_count

    @property
    def thread_count(self) -> int:
        return self._pool.thread_count

    @property
    def memory_per_thread(self) -> int:
        return self._pool.max_memory // max(self._pool.threads_by_address.values(), default=1)

    def submit_task(self, function: Callable[..., Any], **constants: Any) -> None:
        threads = self._pool.threads_by_address
        address = min(threads, key=lambda key: self._task_counts[key] / threads[key], default=None)
        future = self._pool.submit_task(function, self._shared_input, address=address, **constants)
        self._worker_addresses[future] = address
        self._task_counts[address] += 1
        future.add_done_callback(self._completed.put)

    def poll_results(self) -> list[Any]:
        """Return the results that arrive within the poll interval. Each is returned once."""
        futures = _poll_completed_futures(self._completed, self._context)
        payloads = self._pool.client.gather(futures) if futures else []
        for future in futures:
            self._task_counts[self._worker_addresses.pop(future)] -= 1
        return [payload.value for payload in payloads]


def _poll_completed_futures(
    completed: "queue.SimpleQueue[Future]", context: ExecutionContext | None
) -> list[Future]:
    if context is not None:
        context.check_cancelled()
        context.add_progress(0.0)
    futures = []
    with contextlib.suppress(queue.Empty):
        futures.append(completed.get(timeout=_POLL_INTERVAL_SECONDS))
        while True:
            futures.append(completed.get_nowait())
    return futures


def _validate_client(client: Any) -> Any:
    """Return `client`, or Dask's current client if it is None."""
    if client is not None and not hasattr(client, "submit"):
        raise TypeError(f"client must be a dask.distributed.Client, not {client!r}")
    from distributed import Client

    if client is None:
        try:
            client = Client.current()
        except ValueError:
            raise ValueError(
                "A Dask frame is mined on a cluster: pass client=dask.distributed.Client(), "
                "or data.compute() if the table fits in memory."
            ) from None
    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"client must be a synchronous dask.distributed.Client, not {client!r}")
    if client.status in ("closing", "closed"):
        raise ValueError("The client is closed.")
    return client


def _run_task(call: SerializedPayload, *inputs: SerializedPayload) -> SerializedPayload:
    function, constants = call.value
    return SerializedPayload(function(*(payload.value for payload in inputs), **constants))


def _receive_value(value: Any) -> Any:
    return value
