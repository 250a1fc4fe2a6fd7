"""Candidate generation in batches, and Hash-Close's filter with its cost model."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from bitmine.algorithms.levelwise.backends import CountingBackend, HorizontalBackend
from bitmine.algorithms.levelwise.kernels.candidates import (
    MAX_BUCKET_VALUE,
    PAIR_COUNTER_PADDING,
    count_pairs,
    hash_subsets,
    join_siblings,
)
from bitmine.algorithms.levelwise.kernels.records import (
    TIME_SLICE_COST,
    Candidates,
    HashBuckets,
    Level,
)
from bitmine.algorithms.levelwise.ranked_database import (
    BufferPool,
    IndexRange,
    RankedDatabase,
    partition_by_cost,
)
from bitmine.primitives.sorting import allocate_bitmap_set

MAX_BUCKET_COUNT = 1 << 30
NO_BUCKETS = HashBuckets(np.empty(0, np.int64), 0, np.empty(0, np.bool_))

_MAX_DEFAULT_BUCKET_COUNT = 1 << 22  # A larger table has too many cache misses.
# Estimated nanoseconds.
_PAIR_COST, _SUBSET_COST, _ENTRY_COST, _SETUP_COST, _JOIN_COST = 2.5, 6.0, 45.0, 50_000.0, 3.0


class CountedBatch(NamedTuple):
    candidates: Candidates
    counts: np.ndarray
    filtered_count: int  # Joins that hashing eliminated.


class CandidateGenerator(Protocol):
    def generate_batch(self, parents: IndexRange, min_count: int, batch_size: int) -> CountedBatch:
        """Return about `batch_size` candidates, which extend one or more of the first `parents`."""


class SiblingJoin:
    """Joins siblings, filters them by `buckets` unless it is empty, and counts them."""

    def __init__(
        self, level: Level, join_offsets: np.ndarray, buckets: HashBuckets, backend: CountingBackend
    ) -> None:
        self._level, self._join_offsets = level, join_offsets
        self._buckets, self._backend = buckets, backend

    def generate_batch(self, parents: IndexRange, min_count: int, batch_size: int) -> CountedBatch:
        start, stop = parents
        first_joins, all_joins = self._join_offsets[[start + 1, stop]] - self._join_offsets[start]
        capacity = min(all_joins, max(batch_size, first_joins))
        buffer = _allocate_candidates(self._level, (start, min(stop, start + batch_size)), capacity)
        prefix_count, filtered_count = join_siblings(
            self._level, start, min_count, self._buckets, buffer
        )
        candidates = _truncate_candidates(buffer, prefix_count)
        if not len(candidates.items):
            return CountedBatch(candidates, np.empty(0, np.int64), filtered_count)
        return CountedBatch(candidates, self._backend.count_candidates(candidates), filtered_count)


class PairCounter:
    """Counts pairs by scanning the transactions, and generates only the frequent ones."""

    def __init__(self, level: Level, join_offsets: np.ndarray, database: RankedDatabase) -> None:
        self._level, self._join_offsets = level, join_offsets
        self._transactions = database.transactions
        self._item_count = item_count = database.item_count
        self._scratch_pool = BufferPool(
            lambda: (
                database.context.allocate_zeros(item_count + PAIR_COUNTER_PADDING, np.int64),
                database.context.allocate(item_count + 1, np.int32),
                allocate_bitmap_set(item_count),
            )
        )

    def generate_batch(self, parents: IndexRange, min_count: int, batch_size: int) -> CountedBatch:
        buffer = _allocate_candidates(self._level, parents, batch_size + self._item_count)
        counts = np.empty(len(buffer.items), np.int64)
        with self._scratch_pool.acquire_buffer() as scratch:
            prefix_count = count_pairs(self._transactions, min_count, buffer, counts, scratch)
        candidates, start = _truncate_candidates(buffer, prefix_count), parents[0]
        join_count = int(self._join_offsets[start + prefix_count] - self._join_offsets[start])
        pair_count = len(candidates.items)
        return CountedBatch(candidates, counts[:pair_count], max(0, join_count - pair_count))


def _allocate_candidates(level: Level, parents: IndexRange, capacity: int) -> Candidates:
    prefixes = level.itemsets.sets[slice(*parents)]
    return Candidates(prefixes, np.zeros(len(prefixes) + 1, np.int64), np.empty(capacity, np.int32))


def _truncate_candidates(candidates: Candidates, prefix_count: int) -> Candidates:
    prefixes, offsets, items = candidates
    return Candidates(
        prefixes[:prefix_count], offsets[: prefix_count + 1], items[: offsets[prefix_count]]
    )


def compute_max_pair_count(join_count: int, count_cost: float, entry_count: int) -> float:
    """Return how many pairs of entries can be scanned in the time of counting each join."""
    saved_cost = join_count * (_JOIN_COST + count_cost) - _estimate_scan_setup_cost(entry_count)
    return saved_cost / _PAIR_COST


def _estimate_scan_setup_cost(entry_count: int) -> float:
    return _SETUP_COST + _ENTRY_COST * entry_count


class HashFilter:
    """Decides for each level whether to hash it, and builds its bit vector of frequent buckets."""

    def __init__(
        self, database: RankedDatabase, bucket_count: int | None, large: int | None
    ) -> None:
        self._database = database
        self._bucket_count = bucket_count
        self._large = large or 0
        self._is_user_configured = bucket_count is not None or large is not None
        self._is_stopped = False
        self._fixed_cost = _estimate_scan_setup_cost(database.entry_count)

    def should_count_pairs(self, join_count: int, backend: CountingBackend) -> bool:
        """Return whether to generate the pairs with a `PairCounter`."""
        if self._bucket_count is not None:
            return False
        # The horizontal back end's projections would visit every pair of every row anyway.
        if self._is_user_configured or isinstance(backend, HorizontalBackend):
            return True
        entry_count = self._database.entry_count
        max_pair_count = compute_max_pair_count(join_count, backend.count_cost, entry_count)
        is_active = np.ones(self._database.item_count, bool)
        return self._count_row_subsets(is_active, 2, max_pair_count) is not None

    def find_frequent_buckets(
        self, level: Level, join_count: int, min_count: int, backend: CountingBackend
    ) -> HashBuckets:
        """Return the bit vector for the joins of `level`, or `NO_BUCKETS`."""
        database, length = self._database, level.itemsets.sets.shape[1] + 1
        # The subset test removes most joins anyway, and hashing only some of the others.
        max_cost = join_count * (_JOIN_COST + backend.count_cost / 4) / 2 - self._fixed_cost
        if self._is_user_configured:
            max_cost = math.inf if length == 2 else max_cost + TIME_SLICE_COST
        if self._is_stopped or max_cost < 0 or (length == 2 and not self._bucket_count):
            return NO_BUCKETS
        is_active = np.zeros(database.item_count, bool)
        is_active[level.itemsets.sets] = True
        subset_counts = self._count_row_subsets(is_active, length, max_cost / _SUBSET_COST)
        if subset_counts is None:
            return NO_BUCKETS
        bucket_count = self._bucket_count or self._choose_bucket_count(subset_counts, min_count)
        if not bucket_count:
            return NO_BUCKETS
        buckets = count_buckets(database, is_active, length, bucket_count, subset_counts)
        is_frequent = database.context.allocate(bucket_count, np.bool_)
        np.greater_equal(buckets.values, min(min_count, MAX_BUCKET_VALUE), out=is_frequent)
        self.record_frequent_bucket_count(int(np.count_nonzero(is_frequent)))
        return buckets._replace(values=is_frequent)

    def record_frequent_bucket_count(self, bucket_count: int) -> None:
        self._is_stopped |= bucket_count <= self._large

    def _count_row_subsets(
        self, is_active: np.ndarray, length: int, max_total: float
    ) -> np.ndarray | None:
        """Return each row's number of subsets of active items, or None if they cost too much."""
        database, context = self._database, self._database.context
        row_count, entry_count = (
            database.row_count,
            int(database.occurrence_counts[is_active].sum()),
        )
        # The total is smallest if all rows have the same length.
        if row_count * min(math.comb(entry_count // row_count, length), 1 << 200) > max_total:
            return None
        # Hashing is optional, so it may take at most half of the free memory.
        if not self._is_user_configured and not context.can_allocate(
            2 * (32 * row_count + 8 * database.entry_count)
        ):
            return None
        subset_counts = context.allocate(row_count, np.float64)
        subset_counts.fill(1)
        context.reserve_memory(temporary_bytes := 32 * row_count + 4 * entry_count)
        row_lengths = np.diff(database.source.to_csr(database.positions[is_active]).offsets)
        for index in range(length):
            subset_counts *= np.maximum(row_lengths - index, 0) / (index + 1)
        context.release_memory(temporary_bytes)
        # One kernel call hashes a whole row, so a long row would delay cancellation.
        if subset_counts.sum() > max_total or subset_counts.max() >= 4 * TIME_SLICE_COST:
            return None
        return subset_counts

    def _choose_bucket_count(self, subset_counts: np.ndarray, min_count: int) -> int:
        """Return a table size, or 0 if no table that fits would have many infrequent buckets."""
        context = self._database.context
        max_frequent_count = subset_counts.mean() * self._database.source.total_weight / min_count
        bucket_count = min(int(8 * max_frequent_count) + 64, _MAX_DEFAULT_BUCKET_COUNT) | 1
        is_within_budget = context.can_allocate(8 * bucket_count * context.thread_count)
        return bucket_count if is_within_budget and 3 * max_frequent_count < bucket_count else 0


def count_buckets(
    database: RankedDatabase,
    is_active: np.ndarray,
    length: int,
    bucket_count: int,
    subset_counts: np.ndarray,
) -> HashBuckets:
    """Count every row's subsets of `length` active items by bucket.

    `subset_counts` has each row's number of such subsets, and is overwritten.
    """
    # For up to nine items this is the paper's function, which concatenates their decimal numbers.
    radix = 10 if database.source.item_count < 10 else 1_327_217_909
    keys = np.where(is_active, (database.positions.astype(np.int64) + 1) % bucket_count, -1)
    context, transactions = database.context, database.transactions
    table_pool = BufferPool(lambda: context.allocate_zeros(bucket_count, np.uint32))

    def hash_rows(rows: IndexRange) -> None:
        scratch = np.empty(database.item_count + 1, np.int64), np.empty((length, 2), np.int64)
        with table_pool.acquire_buffer() as table:
            hash_subsets(transactions, *rows, HashBuckets(keys, radix, table), *scratch)

    cumulative_costs = np.cumsum(subset_counts, out=subset_counts)
    cumulative_costs *= _SUBSET_COST
    cumulative_costs += transactions.rows.offsets[1:]
    task_count = int(cumulative_costs[-1] / TIME_SLICE_COST)
    context.map_tasks(hash_rows, partition_by_cost(cumulative_costs, task_count))
    total, *other_tables = table_pool.free_buffers
    for table in other_tables:  # A saturating addition, without a temporary array.
        np.invert(total, out=total)
        total -= np.minimum(table, total, out=table)
        np.invert(total, out=total)
        context.check_cancelled()
    return HashBuckets(keys, radix, total)
