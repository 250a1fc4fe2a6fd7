"""The map and reduce functions that workers apply to the partitions of a database."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bitmine.itemsets.flat import FlatSets, recode_items, take_sets
from bitmine.itemsets.labels import get_vocabulary
from bitmine.itemsets.matching import SetIndex, factorize_first_indices
from bitmine.itemsets.ordering import compute_result_order
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import CsrArrays
from bitmine.runtime import ExecutionContext
from bitmine.transactions.concatenation import concatenate_databases
from bitmine.transactions.database import (
    HorizontalDatabase,
    TransactionDatabase,
    VerticalBitmap,
    choose_representation,
)
from bitmine.transactions.labeled import ONE_HOT, LabeledDatabase, factorize_labels


class Partition(NamedTuple):
    """A subset of the rows. An item has the same key in all partitions, but not the same id."""

    database: TransactionDatabase
    keys: pd.Index


class ItemStatistics(NamedTuple):
    keys: pd.Index
    support_counts: np.ndarray
    occurrence_counts: np.ndarray
    row_count: int
    total_weight: int


class PartitionSize(NamedTuple):
    row_count: int
    entry_count: int

    def get_byte_count(self, item_count: int) -> int:
        """Return the size of the weights and of the smaller representation."""
        bitmap_bytes = 8 * item_count * get_bitset_word_count(self.row_count)
        return 8 * self.row_count + min(bitmap_bytes, 4 * self.entry_count + 8 * self.row_count)


def get_item_statistics(partition: Partition) -> ItemStatistics:
    database = partition.database
    counts = database.support_counts, database.occurrence_counts
    return ItemStatistics(partition.keys, *counts, database.row_count, database.total_weight)


def sum_item_statistics(*statistics: ItemStatistics) -> ItemStatistics:
    keys, support_counts, occurrence_counts, row_counts, weights = zip(*statistics, strict=True)
    item_ids, all_keys = factorize_labels([key for index in keys for key in index.tolist()], True)
    sums = np.zeros((2, len(all_keys)), np.int64)
    for total, counts in zip(sums, (support_counts, occurrence_counts), strict=True):
        np.add.at(total, item_ids, np.concatenate(counts))
    return ItemStatistics(all_keys, sums[0], sums[1], sum(row_counts), sum(weights))


def apply_to_partition(
    partition: Partition, call: tuple[Callable[..., Any], list[pd.Index]]
) -> Any:
    """Apply a function to the database and to groups of keys, as the ids that `partition` has."""
    function, key_groups = call
    item_groups = [get_vocabulary(partition.keys).find(keys.tolist()) for keys in key_groups]
    return function(partition.database, [items[items >= 0] for items in item_groups])


def transform_partition(partition: Partition, call: Any) -> Partition:
    return partition._replace(database=apply_to_partition(partition, call))


def sum_results(*results: Any) -> Any:
    return sum(results)


def concatenate_lists[Element](*lists: list[Element]) -> list[Element]:
    return list(itertools.chain(*lists))


def measure_partition(database: TransactionDatabase) -> list[PartitionSize]:
    return [PartitionSize(database.row_count, int(database.occurrence_counts.sum()))]


def select_containing_rows(
    database: TransactionDatabase, item_groups: list[np.ndarray]
) -> TransactionDatabase:
    """Select the rows with all the items. A group has one item, or none if `database` lacks it."""
    items = np.concatenate(item_groups)
    if len(items) < len(item_groups):
        return create_empty_database(database.item_count)
    return database.select_containing(tuple(items))


def project_partition(partition: Partition, keys: pd.Index) -> TransactionDatabase:
    """Keep the items with `keys`, renumbered in that order, and merge duplicate rows."""
    new_item_ids = get_vocabulary(keys).find(partition.keys.tolist())
    return _merge_duplicate_rows(partition.database, new_item_ids, len(keys))


def concatenate_partitions(
    *databases: TransactionDatabase, max_merged_entries: int
) -> TransactionDatabase:
    """Concatenate databases with the same items, and merge duplicate rows if they are small."""
    if len(databases) == 1:
        return databases[0]
    keys = pd.RangeIndex(databases[0].item_count)
    labeled_databases = (LabeledDatabase(database, keys, None, ONE_HOT) for database in databases)
    database = concatenate_databases(labeled_databases).database
    if database.occurrence_counts.sum() > max_merged_entries:
        return database
    return _merge_duplicate_rows(database, np.arange(len(keys)), len(keys))


def _merge_duplicate_rows(
    database: TransactionDatabase, new_item_ids: np.ndarray, item_count: int
) -> TransactionDatabase:
    """Recode the items, dropping those with the id -1, and return the distinct non-empty rows.

    The rows are sorted. Tasks refer to row indices, so a database that is recomputed after a
    worker's failure must have the same row order, which Dask's shuffles do not preserve.
    """
    items = np.flatnonzero(new_item_ids >= 0)
    if not database.occurrence_counts[items].any():
        return create_empty_database(item_count)
    context = ExecutionContext(n_jobs=1, progress=False)
    offsets, entries = database.to_csr(items)
    rows = recode_items(FlatSets(offsets, entries.view(np.uint32)), new_item_ids[items], item_count)
    row_groups, first_indices = factorize_first_indices(SetIndex(rows).firsts)
    weights = np.bincount(row_groups, database.weights).astype(np.int64)
    rows = take_sets(rows, first_indices, context)
    order = compute_result_order(rows, np.zeros(rows.set_count, np.int64), context)
    order = order[rows.get_lengths()[order] > 0]
    rows = take_sets(rows, order, context)
    lists = CsrArrays(rows.offsets, rows.codes.astype(np.int32))
    merged = HorizontalDatabase.from_raw_lists(lists, item_count)
    return choose_representation(merged).with_weights(weights[order])


def restore_item_ids(
    database: TransactionDatabase, items: np.ndarray, item_count: int
) -> TransactionDatabase:
    """Invert a projection: item `i` of `database` becomes `items[i]`, among `item_count` items."""
    rows = database.to_csr(np.arange(database.item_count))
    restored = HorizontalDatabase.from_raw_lists(rows, item_count, items)
    return restored if database.weights is None else restored.with_weights(database.weights)


def create_empty_database(item_count: int) -> TransactionDatabase:
    rows = CsrArrays(np.zeros(1, np.int64), np.empty(0, np.int32))
    return HorizontalDatabase(rows, np.zeros(item_count, np.int64))


def partition_database(
    database: TransactionDatabase, items: np.ndarray, partition_count: int
) -> list[TransactionDatabase]:
    """Project `database` on `items`, and split it into at most `partition_count` row ranges."""
    stride = 64 * get_bitset_word_count(-(-database.row_count // partition_count))
    bounds = [*range(0, database.row_count, stride), database.row_count]
    partitions: list[TransactionDatabase] = []
    if isinstance(database, VerticalBitmap):
        for start, stop in itertools.pairwise(bounds):
            words = slice(start // 64, start // 64 + get_bitset_word_count(stop - start))
            partitions.append(VerticalBitmap(database.bits[items, words], stop - start))
    else:
        all_offsets, entries = database.to_csr(items)
        for start, stop in itertools.pairwise(bounds):
            offsets = all_offsets[start : stop + 1]
            rows = CsrArrays(offsets - offsets[0], entries[offsets[0] : offsets[-1]])
            partition = HorizontalDatabase.from_raw_lists(rows, len(items))
            partitions.append(choose_representation(partition))
    if database.weights is None:
        return partitions
    pairs = zip(partitions, np.split(database.weights, bounds[1:-1]), strict=True)
    return [partition.with_weights(weights) for partition, weights in pairs]
