"""CHARM on a cluster: the client schedules subtrees, and workers search them in time slices.

A time slice is a pure function that returns its results together with its unfinished tasks. If its
worker fails, Dask runs it again, and no itemset is lost or emitted twice.
"""

import time
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bitmine.algorithms.charm.algorithm import prepare_search
from bitmine.algorithms.charm.decoders import HashSubsumptionDecoder, OutputDecoder, create_decoder
from bitmine.algorithms.charm.kernels.indexing import LIST_PADDING
from bitmine.algorithms.charm.kernels.records import SearchOutput
from bitmine.algorithms.charm.search_input import (
    SearchInput,
    SearchOptions,
    SearchTask,
    SubtreeTask,
)
from bitmine.algorithms.charm.worker import SearchWorker, merge_statistics
from bitmine.algorithms.collectors import HistogramCollector
from bitmine.algorithms.problem import Collector, Problem, recode_problem
from bitmine.executors.dask.partitions import create_empty_database
from bitmine.executors.dask.workers import Future, InFlightTasks, WorkerPool
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import TransactionDatabase

# A time slice is short while there are fewer tasks than worker threads. Otherwise it is long, to
# amortise Dask's per-task overhead.
_SHORT_SLICE_SECONDS, _LONG_SLICE_SECONDS = 0.02, 0.5
# It is extended where the client could not keep up with the slices or with the task data.
_MAX_SLICES_PER_SECOND = 64
_TASK_BYTES_PER_SECOND = 20e6
# A running slice can be neither split nor cancelled, so it is a small part of the elapsed time.
_MAX_ELAPSED_FRACTION = 1 / 4
_MAX_SLICE_SECONDS = 4.0

_SPLITS_PER_SLICE = 4
_MAX_TASKS_PER_SLICE = 4
_SMALL_TASK_BYTES = 1 << 22  # Larger tasks are not created or sent before a worker needs them.
_MAX_RESULT_BYTES = 1 << 24
_MAX_BEST_FIRST_RESULT_BYTES = 1 << 20  # The threshold can rise only between slices.


class PreparedSearch(NamedTuple):
    """The data that is sent to each worker once."""

    search_input: SearchInput
    problem: Problem  # Its database has no rows.


class TimeSliceRequest(NamedTuple):
    tasks: list[SearchTask]
    parameters: np.ndarray  # With the collector's current thresholds.
    counts_only: bool
    seconds: float
    max_result_bytes: int
    split_count: int  # How often to split the task that is running when the slice ends.
    max_memory: int


class TimeSliceResult(NamedTuple):
    outputs: list[SearchOutput]
    histogram_cells: np.ndarray  # Used if `counts_only`.
    unfinished_tasks: list[SearchTask]
    progress_fraction: float
    statistics: dict[str, int]
    seconds: float


def search_subtrees(
    options: SearchOptions,
    pool: WorkerPool,
    projected_database: Future,
    problem: Problem,
    collector: Collector,
    context: ExecutionContext,
) -> dict[str, Any]:
    """Search `projected_database`, which has `problem.items` renumbered from 0."""
    empty_database = create_empty_database(len(problem.items))
    problem, collector = recode_problem(problem, empty_database, collector)
    prepared = pool.submit_task(
        prepare_on_worker,
        projected_database,
        options=options,
        problem=problem,
        max_memory=pool.max_memory,
    )
    search_input = pool.wait_for_result(pool.submit_task(_strip_database, prepared), context)
    with InFlightTasks(pool, prepared, context) as in_flight:
        scheduler = SubtreeScheduler(search_input, problem, collector, in_flight, context)
        return {"route": options.representation, **scheduler.run_tasks()}


class SubtreeScheduler:
    """Holds the tasks that no worker has, and passes the workers' output to the collector."""

    def __init__(
        self,
        search_input: SearchInput,
        problem: Problem,
        collector: Collector,
        in_flight: InFlightTasks,
        context: ExecutionContext,
    ) -> None:
        self._task_queue: deque[SearchTask] = deque(search_input.tasks)
        self._queued_bytes = _get_task_bytes(search_input.tasks)
        self._parameters = search_input.parameters.copy()
        self._in_flight, self._context = in_flight, context
        self._decoder = create_decoder(search_input, problem, collector, context)
        # Under hash subsumption, a candidate is no result until all candidates are known.
        is_final = not isinstance(self._decoder, HashSubsumptionDecoder)
        is_histogram = isinstance(collector, HistogramCollector)
        self._histogram: Any = collector if is_final and is_histogram else None
        self._max_result_bytes = (
            _MAX_BEST_FIRST_RESULT_BYTES if problem.best_first else _MAX_RESULT_BYTES
        )
        self._statistics = merge_statistics([])
        self._slice_count, self._worker_seconds = 0, 0.0

    def run_tasks(self) -> dict[str, Any]:
        """Submit time slices until no task is queued or in flight, and return the statistics."""
        while self._task_queue or len(self._in_flight):
            while self._task_queue and len(self._in_flight) < self._in_flight.capacity:
                self._in_flight.submit_task(run_time_slice, request=self._build_request())
            for result in self._in_flight.poll_results():
                self._process_result(result)
        statistics = self._statistics | self._decoder.finish()
        cluster = {"route": "subtrees", "tasks": self._slice_count}
        return statistics | {
            "peak_bytes": self._context.peak_bytes,
            "cluster": cluster | {"task_seconds": self._worker_seconds},
        }

    def _build_request(self) -> TimeSliceRequest:
        capacity, thread_count = self._in_flight.capacity, self._in_flight.thread_count
        queued_count = len(self._task_queue)
        task_count = queued_count + len(self._in_flight)
        are_small = self._queued_bytes <= _SMALL_TASK_BYTES * queued_count // _MAX_TASKS_PER_SLICE
        needs_tasks = task_count < (3 * thread_count if are_small else capacity)
        batch_size = 1 + are_small * max(0, task_count - capacity) // thread_count
        batch_size = min(batch_size, _MAX_TASKS_PER_SLICE, queued_count)
        tasks = [self._task_queue.popleft() for _ in range(batch_size)]
        byte_count = _get_task_bytes(tasks)
        self._queued_bytes -= byte_count
        split_bytes = (1 + _SPLITS_PER_SLICE) * task_count * byte_count // batch_size
        should_split = needs_tasks and self._context.can_allocate(split_bytes)
        seconds = self._get_slice_seconds(task_count) + byte_count / _TASK_BYTES_PER_SECOND
        self._decoder.update_thresholds(self._parameters[0])
        return TimeSliceRequest(
            tasks=tasks,
            parameters=self._parameters.copy(),
            counts_only=self._histogram is not None,
            seconds=min(seconds, _MAX_SLICE_SECONDS),
            max_result_bytes=min(self._max_result_bytes, self._context.max_memory // 8 // capacity),
            split_count=_SPLITS_PER_SLICE if should_split else 0,
            max_memory=self._in_flight.memory_per_thread,
        )

    def _get_slice_seconds(self, task_count: int) -> float:
        thread_count = self._in_flight.thread_count
        minimum = max(_SHORT_SLICE_SECONDS, min(task_count, thread_count) / _MAX_SLICES_PER_SECOND)
        if task_count < thread_count:
            return minimum
        elapsed_seconds = self._worker_seconds / thread_count
        return max(minimum, min(_LONG_SLICE_SECONDS, _MAX_ELAPSED_FRACTION * elapsed_seconds))

    def _process_result(self, result: TimeSliceResult) -> None:
        self._task_queue.extendleft(reversed(result.unfinished_tasks))
        self._queued_bytes += _get_task_bytes(result.unfinished_tasks)
        for output in result.outputs:
            self._context.check_cancelled()
            self._decoder.update_thresholds(self._parameters[0])
            self._decoder.decode_batch(output, len(output.supports), self._parameters)
        if self._histogram is not None:
            self._histogram.add_cells(result.histogram_cells)
        self._context.add_progress(result.progress_fraction)
        self._statistics = merge_statistics([self._statistics, result.statistics])
        self._slice_count += 1
        self._worker_seconds += result.seconds


def _get_task_bytes(tasks: Iterable[SearchTask]) -> int:
    return sum(task.arena_words.nbytes for task in tasks if isinstance(task, SubtreeTask))


# The functions below run on the workers.


def prepare_on_worker(
    database: TransactionDatabase, options: SearchOptions, problem: Problem, max_memory: int
) -> PreparedSearch:
    with ExecutionContext(max_memory=max_memory, n_jobs=1, progress=False) as context:
        search_input = prepare_search(replace(problem, database=database), options, context)
    return PreparedSearch(search_input, problem)


def _strip_database(prepared: PreparedSearch) -> SearchInput:
    return prepared.search_input.drop_database()


class _OutputRecorder(OutputDecoder):
    """Stores the kernel's output unchanged, for the client to decode."""

    def __init__(self) -> None:
        self.outputs: list[SearchOutput] = []
        self.byte_count = 0

    def update_thresholds(self, parameters: np.void) -> None:
        """Do nothing: the client updates the thresholds between time slices."""

    def decode_batch(self, output: SearchOutput, set_count: int, parameters: np.ndarray) -> None:
        code_count = output.offsets[set_count] + LIST_PADDING  # Decoders read whole vectors.
        sizes = set_count + 1, code_count, set_count, set_count, set_count
        copy = SearchOutput(
            *(array[:size].copy() for array, size in zip(output, sizes, strict=True))
        )
        self.outputs.append(copy)
        self.byte_count += sum(array.nbytes for array in copy)


def run_time_slice(prepared: PreparedSearch, request: TimeSliceRequest) -> TimeSliceResult:
    start_time = time.perf_counter()
    search_input, problem = (
        prepared.search_input._replace(parameters=request.parameters),
        prepared.problem,
    )
    context = ExecutionContext(max_memory=request.max_memory, n_jobs=1, progress=False)
    decoder: OutputDecoder
    decoder = recorder = _OutputRecorder()
    histogram = HistogramCollector(problem.min_count, 1, problem.max_len, context)
    if request.counts_only:
        decoder = create_decoder(search_input, problem, histogram, context)
    worker = SearchWorker(search_input, decoder, context)
    task_queue, progress_fraction = deque(request.tasks), 0.0

    def is_expired() -> bool:
        is_late = time.perf_counter() > start_time + request.seconds
        return is_late or recorder.byte_count > request.max_result_bytes

    while task_queue:
        worker.load_task(task_queue.popleft())
        progress_fraction += worker.get_remaining_progress()
        while worker.run_time_slice() and not is_expired():
            pass
        if is_expired():
            break
    worker.flush_results()
    progress_fraction -= worker.get_remaining_progress()
    splits = [task for _ in range(request.split_count) if (task := worker.split_task()) is not None]
    return TimeSliceResult(
        outputs=recorder.outputs,
        histogram_cells=histogram.merge_cells(),
        unfinished_tasks=[*worker.suspend_tasks(), *splits, *task_queue],
        progress_fraction=progress_fraction,
        statistics=worker.get_statistics(),
        seconds=time.perf_counter() - start_time,
    )
