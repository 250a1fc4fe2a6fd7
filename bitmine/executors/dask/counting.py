"""The level-wise search on a cluster: the client generates candidates, and workers count them."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from bitmine.algorithms.levelwise.backends import CountingBackend, Device, create_backend
from bitmine.algorithms.levelwise.driver import LevelwiseSearch
from bitmine.algorithms.levelwise.kernels.records import Candidates, LevelItemsets
from bitmine.algorithms.levelwise.levels import create_itemsets
from bitmine.algorithms.levelwise.ranked_database import RankedDatabase
from bitmine.algorithms.problem import Collector, Problem
from bitmine.executors.dask.partitions import sum_results
from bitmine.executors.dask.workers import Future
from bitmine.planning.planner import choose_partition_representation
from bitmine.primitives.csr import CsrArrays
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import TransactionDatabase

# A running task cannot be cancelled, so a batch should take at most this long per partition.
_MAX_BATCH_NANOSECONDS = 1e9
_BATCH_SIZE_RANGE = 1 << 10, 1 << 19
_ROWS_PER_NANOSECOND = 256
# An itemset that occurs in one row of a partition has that whole row as its closure there.
_MAX_CLOSURE_BATCH_ENTRIES = 1 << 22


def count_on_partitions(
    problem: Problem,
    collector: Collector,
    context: ExecutionContext,
    device: Device,
    closures: bool = True,
) -> dict[str, Any]:
    create_partitioned_backend = functools.partial(PartitionedBackend, device=device)
    search = LevelwiseSearch(problem, collector, context, create_partitioned_backend, closures)
    return search.run_levels() | {"cluster": {"route": "partitions"}}


class _BackendSettings(NamedTuple):
    """What a worker needs to create a local back end for one partition."""

    ranked_items: np.ndarray  # The partition's item id for each rank.
    device: Device
    max_memory: int

    def create_backend(
        self, partition: TransactionDatabase
    ) -> tuple[CountingBackend, ExecutionContext]:
        context = ExecutionContext(max_memory=self.max_memory, n_jobs=1, progress=False)
        database = RankedDatabase(partition, self.ranked_items, context)
        representation = choose_partition_representation(partition)
        return create_backend(database, self.device, representation), context


class PartitionedBackend:
    """A `CountingBackend` that sends each batch to all partitions, and combines their results."""

    name = "partitions"
    tasks_per_thread = 0
    mask_words = 0

    def __init__(self, database: RankedDatabase, device: Device) -> None:
        source: Any = database.source  # A `DistributedDatabase`.
        self._pool, self._context = source.pool, database.context
        items = np.sort(database.positions)
        self._futures: list[Future]
        self._futures, sizes = (
            source.project_items(items, self._context) if len(items) else ([], [])
        )
        ranked_items = items.searchsorted(database.positions)
        self._settings = _BackendSettings(ranked_items, device, self._pool.max_memory)
        max_row_count = max((size.row_count for size in sizes), default=0)
        self.count_cost = 3.0 + max_row_count / _ROWS_PER_NANOSECOND
        self.batch_size = int(np.clip(_MAX_BATCH_NANOSECONDS / self.count_cost, *_BATCH_SIZE_RANGE))
        mean_row_length = (database.entry_count + 1) / database.row_count
        self._closure_batch_size = 1 + int(_MAX_CLOSURE_BATCH_ENTRIES / mean_row_length)

    def count_candidates(self, candidates: Candidates) -> np.ndarray:
        return self._map_reduce(_count_in_partition, candidates, sum_results)

    def compute_closures(self, itemsets: LevelItemsets) -> Iterator[CsrArrays]:
        for start in range(0, len(itemsets.sets), self._closure_batch_size):
            sets = itemsets.sets[start : start + self._closure_batch_size]
            _, entries = self._map_reduce(_compute_partial_closures, sets, _intersect_closures)
            offsets = entries.searchsorted(np.arange(len(sets) + 1) << 32)
            yield CsrArrays(offsets, entries.astype(np.int32))

    def _map_reduce(
        self, function: Callable[..., Any], batch: Any, combine: Callable[..., Any]
    ) -> Any:
        request = self._pool.send_value((batch, self._settings))
        results = [self._pool.submit_task(function, future, request) for future in self._futures]
        combined = self._pool.reduce_results(combine, results)
        del results  # Dask then frees each one as soon as it is combined.
        return self._pool.wait_for_result(combined, self._context)


def _count_in_partition(
    partition: TransactionDatabase, request: tuple[Candidates, _BackendSettings]
) -> np.ndarray:
    candidates, settings = request
    return settings.create_backend(partition)[0].count_candidates(candidates)


class _PartialClosures(NamedTuple):
    """The closures of a batch in some partitions. An itemset that does not occur has no entries."""

    has_occurrences: np.ndarray
    entries: np.ndarray  # itemset_index << 32 | item, ascending.


def _compute_partial_closures(
    partition: TransactionDatabase, request: tuple[np.ndarray, _BackendSettings]
) -> _PartialClosures:
    sets, settings = request
    backend, context = settings.create_backend(partition)
    # An itemset has the support of its extension by its own last item.
    candidates = Candidates(sets, np.arange(len(sets) + 1), sets[:, -1].copy())
    counts = backend.count_candidates(candidates)
    indices = np.flatnonzero(counts)
    itemsets = create_itemsets(sets[indices], counts[indices], backend.mask_words, context)
    entries = [np.empty(0, np.int64)]
    for offsets, items in backend.compute_closures(itemsets) if len(indices) else ():
        chunk_indices, indices = np.split(indices, [len(offsets) - 1])
        entries.append(np.repeat(chunk_indices << 32, np.diff(offsets)) | items[: offsets[-1]])
    return _PartialClosures(counts > 0, np.concatenate(entries))


def _intersect_closures(*closures: _PartialClosures) -> _PartialClosures:
    """Keep the entries that all the partitions in which the itemset occurs have."""
    partition_counts = np.sum([closure.has_occurrences for closure in closures], axis=0)
    all_entries = np.concatenate([closure.entries for closure in closures])
    entries, entry_counts = np.unique(all_entries, return_counts=True)
    is_shared = entry_counts == partition_counts[entries >> 32]
    return _PartialClosures(partition_counts > 0, entries[is_shared])
