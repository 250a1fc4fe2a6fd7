"""Client-side proxies for a `TransactionDatabase` whose rows are searched on the workers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bitmine.executors.dask import partitions
from bitmine.executors.dask.partitions import ItemStatistics, PartitionSize
from bitmine.executors.dask.workers import Future, WorkerPool
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import TransactionDatabase

type ItemGroups = list[np.ndarray]

_MAX_MERGED_ENTRIES = 1 << 23
_MERGE_BYTES_PER_ENTRY = 64  # Allows for other threads that merge at the same time.


class ProjectedPartitions(NamedTuple):
    """Partitions on the workers that have a subset of the items, renumbered from 0."""

    futures: list[Future]
    sizes: list[PartitionSize]

    @property
    def total_size(self) -> PartitionSize:
        return PartitionSize(*map(sum, zip((0, 0), *self.sizes, strict=True)))


class DistributedDatabase(ABC):
    """Has the counts of a `TransactionDatabase`, but not its rows."""

    weights = None

    def __init__(self, pool: WorkerPool, statistics: ItemStatistics | TransactionDatabase) -> None:
        self.pool = pool
        self.row_count, self.total_weight = statistics.row_count, statistics.total_weight
        self.support_counts = statistics.support_counts
        self.occurrence_counts = statistics.occurrence_counts
        self.item_count = len(statistics.support_counts)
        self._cached_projection: tuple[np.ndarray, ProjectedPartitions] | None = None

    def select_containing(self, items: tuple[int, ...]) -> "DistributedDatabase":
        return self.map_rows(partitions.select_containing_rows, list(np.array(items)[:, None]))

    @abstractmethod
    def map_rows(
        self, function: Callable[..., TransactionDatabase], groups: ItemGroups, **constants: Any
    ) -> "DistributedDatabase":
        """See `bitmine.executors.map_rows`."""

    @abstractmethod
    def sum_rows(self, function: Callable[..., int], groups: ItemGroups) -> int:
        """See `bitmine.executors.sum_rows`."""

    @abstractmethod
    def fetch_database(
        self, items: np.ndarray, max_entries: int, context: ExecutionContext
    ) -> TransactionDatabase | None:
        """Return a local database with at least `items`, or None if they exceed `max_entries`."""

    @abstractmethod
    def _project(self, items: np.ndarray, context: ExecutionContext) -> ProjectedPartitions: ...

    def project_items(self, items: np.ndarray, context: ExecutionContext) -> ProjectedPartitions:
        """Return the projection on ascending `items`, in enough partitions for all threads."""
        if self._cached_projection is None or not np.array_equal(self._cached_projection[0], items):
            self._cached_projection = None  # Frees the previous one on the workers first.
            self._cached_projection = items, self._project(items, context)
        return self._cached_projection[1]

    def concatenate_partitions(self, projection: ProjectedPartitions) -> Future:
        return self.pool.submit_task(
            partitions.concatenate_partitions,
            *projection.futures,
            max_merged_entries=self._max_merged_entries,
        )

    @property
    def _max_merged_entries(self) -> int:
        return min(_MAX_MERGED_ENTRIES, self.pool.max_memory // _MERGE_BYTES_PER_ENTRY)


class ClientDatabase(DistributedDatabase):
    """A database in the client's memory, of which only the searched items are sent."""

    def __init__(self, pool: WorkerPool, database: TransactionDatabase) -> None:
        super().__init__(pool, database)
        self._database = database

    def map_rows(
        self, function: Callable[..., TransactionDatabase], groups: ItemGroups, **constants: Any
    ) -> DistributedDatabase:
        return ClientDatabase(self.pool, function(self._database, groups, **constants))

    def sum_rows(self, function: Callable[..., int], groups: ItemGroups) -> int:
        return function(self._database, groups)

    def fetch_database(
        self, items: np.ndarray, max_entries: int, context: ExecutionContext
    ) -> TransactionDatabase | None:
        return self._database if self.occurrence_counts[items].sum() <= max_entries else None

    def _project(self, items: np.ndarray, context: ExecutionContext) -> ProjectedPartitions:
        databases = partitions.partition_database(self._database, items, self.pool.thread_count)
        sizes = partitions.concatenate_lists(*map(partitions.measure_partition, databases))
        return ProjectedPartitions(list(map(self.pool.send_value, databases)), sizes)


class PartitionedDatabase(DistributedDatabase):
    """A database whose rows were read by the workers."""

    def __init__(self, pool: WorkerPool, futures: list[Future], statistics: ItemStatistics) -> None:
        super().__init__(pool, statistics)
        self.futures, self.statistics = futures, statistics

    def map_rows(
        self, function: Callable[..., TransactionDatabase], groups: ItemGroups, **constants: Any
    ) -> DistributedDatabase:
        function = partial(function, **constants)
        futures = self._map_partitions(partitions.transform_partition, function, groups)
        statistics = aggregate_item_statistics(self.pool, futures, None)
        return PartitionedDatabase(self.pool, futures, statistics)

    def sum_rows(self, function: Callable[..., int], groups: ItemGroups) -> int:
        futures = self._map_partitions(partitions.apply_to_partition, function, groups)
        total = self.pool.reduce_results(partitions.sum_results, futures)
        return self.pool.wait_for_result(total, None)

    def _map_partitions(
        self, task: Callable[..., Any], function: Callable[..., Any], groups: ItemGroups
    ) -> list[Future]:
        call = self.pool.send_value((function, [self.statistics.keys[items] for items in groups]))
        return [self.pool.submit_task(task, future, call) for future in self.futures]

    def fetch_database(
        self, items: np.ndarray, max_entries: int, context: ExecutionContext
    ) -> TransactionDatabase | None:
        projection = self.project_items(items, context)
        entry_count = projection.total_size.entry_count
        max_entries = min(max_entries, self._max_merged_entries)
        if entry_count > max_entries or not context.can_allocate(32 * entry_count):
            return None
        database = self.pool.wait_for_result(self.concatenate_partitions(projection), context)
        return partitions.restore_item_ids(database, items, self.item_count)

    def _project(self, items: np.ndarray, context: ExecutionContext) -> ProjectedPartitions:
        pool = self.pool
        keys = pool.send_value(self.statistics.keys[items])
        futures = [pool.submit_task(partitions.project_partition, x, keys) for x in self.futures]
        # Adjacent small partitions are merged repeatedly, since removing duplicates shrinks them.
        while True:
            sizes = [pool.submit_task(partitions.measure_partition, future) for future in futures]
            all_sizes = pool.reduce_results(partitions.concatenate_lists, sizes)
            projection = ProjectedPartitions(futures, pool.wait_for_result(all_sizes, context))
            entries_per_thread = -(-projection.total_size.entry_count // pool.thread_count)
            groups = _group_partitions(
                projection, min(self._max_merged_entries, entries_per_thread)
            )
            if len(groups) == len(futures):
                return projection
            futures = [
                self.concatenate_partitions(group) if len(group.futures) > 1 else group.futures[0]
                for group in groups
            ]


def aggregate_item_statistics(
    pool: WorkerPool, futures: list[Future], context: ExecutionContext | None
) -> ItemStatistics:
    statistics = [pool.submit_task(partitions.get_item_statistics, future) for future in futures]
    total = pool.reduce_results(partitions.sum_item_statistics, statistics)
    return pool.wait_for_result(total, context, statistics)


def _group_partitions(
    projection: ProjectedPartitions, max_entries: int
) -> list[ProjectedPartitions]:
    """Group adjacent non-empty partitions. A group of several has at most `max_entries` entries."""
    groups: list[ProjectedPartitions] = []
    free_entries = 0
    for future, size in zip(*projection, strict=True):
        if size.entry_count > free_entries:
            groups.append(ProjectedPartitions([], []))
            free_entries = max(max_entries, size.entry_count)
        if size.entry_count:
            groups[-1].futures.append(future)
            groups[-1].sizes.append(size)
            free_entries -= size.entry_count
    return groups
