"""Dask: the speed-up of more workers, and what a cluster costs beside local threads."""

import contextlib
import heapq
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    check_equal,
    format_ratio,
    format_seconds,
    measure_time,
    read_baskets,
)
from bitmine.algorithms.charm.search_input import SearchOptions
from bitmine.algorithms.collectors import HistogramCollector
from bitmine.executors.dask.subtrees import (
    PreparedSearch,
    SubtreeScheduler,
    TimeSliceResult,
    prepare_on_worker,
)
from bitmine.mining.query import parse_query
from bitmine.runtime import ExecutionContext, get_available_memory
from tests.cluster.helpers import start_local_cluster

_MIN_SECONDS = 10


@contextlib.contextmanager
def _start_cluster(worker_count: int) -> Iterator[Any]:
    """Start a cluster that is configured as docs/cluster.md advises."""
    untrimmed = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
    with dask.config.set(untrimmed), start_local_cluster(worker_count) as client:
        yield client


class _SimulatedCluster:
    """A fake `InFlightTasks`: runs each task locally, and charges it to a simulated thread.

    The client pays `overhead` for each task, one at a time, and a worker pays it again.
    """

    def __init__(self, prepared: PreparedSearch, thread_count: int, overhead: float) -> None:
        self.thread_count, self.capacity = thread_count, 2 * thread_count
        self.memory_per_thread = get_available_memory() // 2
        self.clock = 0.0
        self._prepared, self._overhead = prepared, overhead
        self._idle_times = [0.0] * thread_count
        self._completions: list[tuple[float, int, TimeSliceResult]] = []
        self._task_ids = itertools.count()

    def __len__(self) -> int:
        return len(self._completions)

    def submit_task(self, function: Callable[..., TimeSliceResult], **constants: Any) -> None:
        result = function(self._prepared, **constants)
        self.clock += self._overhead / 2
        end = max(self._idle_times[0], self.clock) + self._overhead + result.seconds
        heapq.heapreplace(self._idle_times, end)
        heapq.heappush(self._completions, (end, next(self._task_ids), result))

    def poll_results(self) -> list[TimeSliceResult]:
        end, _, result = heapq.heappop(self._completions)
        self.clock = max(self.clock, end) + self._overhead / 2
        return [result]


def _simulate_search(
    data: bm.Transactions, min_count: int, thread_count: int, overhead: float
) -> Any:
    """Return the itemset count, the statistics and the simulated seconds."""
    query = parse_query("closed", data, None, min_count=min_count)
    problem = query.build_problem(data.database)
    prepared = prepare_on_worker(
        data.database, SearchOptions("dense"), problem, get_available_memory()
    )
    context = ExecutionContext(progress=False)
    histogram = HistogramCollector(min_count, 1, problem.max_len, context)
    cluster = _SimulatedCluster(prepared, thread_count, overhead)
    stats = SubtreeScheduler(
        prepared.search_input, problem, histogram, cluster, context
    ).run_tasks()
    return int(histogram.build_result()[2].sum()), stats["cluster"], cluster.clock


def _warm_up(data: bm.Transactions, client: Any) -> None:
    for _ in range(3):
        bm.count_itemsets(data, 0.35, client=client)


def _measure_search(data: bm.Transactions, min_count: int, client: Any) -> Any:
    """Return the itemset count, the statistics, the seconds, and the client's time per task."""
    start_time, start_cpu_time = time.perf_counter(), time.process_time()
    counted = bm.count_itemsets(data, min_count=min_count, client=client)
    stats = counted.attrs["bitmine"]["stats"]["cluster"]
    overhead = (time.process_time() - start_cpu_time) / stats["tasks"]
    return int(counted["n_itemsets"].sum()), stats, time.perf_counter() - start_time, overhead


def measure_scaling() -> Iterator[TableRow]:
    data = bm.Transactions(read_baskets("chess"))
    with _start_cluster(1) as client:
        _warm_up(data, client)
        for min_count in 160, 80, 1:
            expected_count, stats, baseline_seconds, _ = _measure_search(data, min_count, client)
            if baseline_seconds >= _MIN_SECONDS:
                break

    def format_row(
        worker_count: int,
        method: str,
        actual_count: int,
        stats: Any,
        elapsed: float,
        reference_seconds: float,
    ) -> TableRow:
        check_equal(f"{worker_count} workers", actual_count, expected_count)
        return {
            "closed sets": f"{actual_count:,}",
            "workers": str(worker_count),
            "method": method,
            "tasks": f"{stats['tasks']:,}",
            "seconds": format_seconds(elapsed),
            "speed-up": format_ratio(reference_seconds / elapsed),
        }

    yield format_row(1, "measured", expected_count, stats, baseline_seconds, baseline_seconds)
    with _start_cluster(2) as client:
        _warm_up(data, client)
        *result, overhead = _measure_search(data, min_count, client)
        startup_seconds = measure_time(
            partial(bm.count_itemsets, data, 0.95, client=client)
        ).seconds
    yield format_row(2, "measured", *result, baseline_seconds)
    _warm_up(data, None)
    reference_seconds = None
    for worker_count in 2, 16, 128:
        actual_count, stats, elapsed = _simulate_search(data, min_count, worker_count, overhead)
        # Tasks may run faster here than on a worker, so one worker's time is estimated alike.
        reference_seconds = (
            reference_seconds or startup_seconds + stats["task_seconds"] + overhead * stats["tasks"]
        )
        yield format_row(
            worker_count,
            "estimate",
            actual_count,
            stats,
            startup_seconds + elapsed,
            reference_seconds,
        )


def measure_overhead() -> Iterator[TableRow]:
    chess = bm.Transactions(read_baskets("chess"))
    with _start_cluster(2) as client, tempfile.TemporaryDirectory() as directory:
        _warm_up(chess, client)
        for seed in range(10):
            table = bm.datasets.synthetic_onehot(500_000, seed=seed)
            table.to_parquet(Path(directory, f"{seed}.parquet"))

        def mine_parquet(client: Any = None, n_jobs: int = -1) -> pd.DataFrame:
            data = (dd if client else pd).read_parquet(directory)
            return bm.closed_itemsets(data, 0.001, client=client, n_jobs=n_jobs)

        for name, job in {
            "chess at 0.9": partial(bm.closed_itemsets, chess, 0.9),
            "chess at 0.3": partial(bm.closed_itemsets, chess, 0.3, sort=False),
            "chess at 0.2, counted": partial(bm.count_itemsets, chess, 0.2),
            "5 million baskets in Parquet, at 0.001": mine_parquet,
        }.items():
            local, distributed = (
                measure_time(partial(job, **settings), 3, 6.0)
                for settings in ({"n_jobs": 2}, {"client": client})
            )
            check_equal(name, len(distributed.result), len(local.result))
            yield {
                "closed sets of": name,
                "two threads, s": format_seconds(local.seconds),
                "two workers, s": format_seconds(distributed.seconds),
            }


TABLES = {"scaling": measure_scaling, "cost": measure_overhead}
