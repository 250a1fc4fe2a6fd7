"""The value of an itemset: the sum of its own items' values in the rows that contain it."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from bitmine.itemsets.flat import FlatSets, find_used_items
from bitmine.primitives.csr import compute_offsets, get_entry_rows, group_by_key
from bitmine.primitives.ranges import split_range
from bitmine.primitives.sorted_array import SEARCH_PADDING
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import map_chunks
from bitmine.transactions.database import NO_WEIGHTS, TransactionDatabase
from bitmine.transactions.kernels.values import (
    BoundTables,
    ValueLists,
    add_pair_values,
    bound_itemset_values,
    sum_itemset_values,
)
from bitmine.transactions.labeled import EntryValues

_BYTES_PER_ENTRY = 48  # The lists, the cumulative sums, and the temporaries that build them.
_MAX_PAIR_ITEMS = 512
_MAX_PAIRS_PER_ENTRY = 64  # Keeps the time for the pair table linear in the size of the data.


def require_values(transactions: object) -> EntryValues:
    """Return the `entry_values` of `transactions`, or raise if there are none."""
    entry_values = getattr(transactions, "entry_values", None)
    if entry_values is None:
        raise ValueError(
            "The transactions have no values. Read a long table with value=COLUMN, as in "
            "Transactions.from_long or read_transactions."
        )
    return entry_values


def build_value_lists(
    entry_values: EntryValues,
    database: TransactionDatabase,
    is_indexed: np.ndarray,
    context: ExecutionContext,
) -> ValueLists:
    """Return a list for each item, which is empty unless the mask `is_indexed` has the item."""
    rows, values = entry_values
    entry_count = int(database.occurrence_counts[is_indexed].sum())
    context.reserve_memory(5 * len(values) + _BYTES_PER_ENTRY * entry_count)
    entries = np.flatnonzero(is_indexed[rows.items])
    offsets, order = group_by_key(
        rows.items[entries], np.arange(entry_count, dtype=np.int32), database.item_count
    )
    entries = entries[order]
    tids = np.pad(get_entry_rows(rows)[entries], (0, SEARCH_PADDING))
    weights = NO_WEIGHTS if database.weights is None else database.weights
    lists = ValueLists(offsets, tids, values[entries], weights)
    with np.errstate(over="ignore"):
        if np.isinf(2 * (np.abs(lists.values) * _get_weights(lists, tids[:entry_count])).sum()):
            raise ValueError("The sum of the values overflows float64. Use a larger unit.")
    return lists


def sum_values(
    entry_values: EntryValues,
    database: TransactionDatabase,
    sets: FlatSets,
    context: ExecutionContext,
) -> np.ndarray:
    """Index the items of `sets`, and return the value of each set."""
    is_used = find_used_items(sets, database.item_count, context)
    lists = build_value_lists(entry_values, database, is_used, context)
    values = context.allocate(sets.set_count, np.float64)

    def sum_chunk(rows: slice) -> None:
        bounds = sets.get_bounds(rows)
        values[rows] = compute_values(
            lists, FlatSets(bounds - bounds[0], sets.get_codes(rows)), context
        )

    map_chunks(sum_chunk, sets.set_count, context)
    return values


def compute_values(lists: ValueLists, sets: FlatSets, context: ExecutionContext) -> np.ndarray:
    """Return the value of each set, on the calling thread. `lists` must have the sets' items."""
    kernel = partial(sum_itemset_values, lists, sets.offsets, sets.codes.astype(np.int32))
    return _run_time_slices(kernel, sets.set_count, context)


def compute_value_bounds(
    tables: BoundTables, sets: FlatSets, counts: np.ndarray, context: ExecutionContext
) -> np.ndarray:
    """Return an upper bound on the value of each set, from its positive support in `counts`."""
    codes, counts = sets.codes.astype(np.int32), np.ascontiguousarray(counts, np.int64)
    kernel = partial(bound_itemset_values, tables, sets.offsets, codes, counts)
    return _run_time_slices(kernel, sets.set_count, context)


def build_bound_tables(
    entry_values: EntryValues, lists: ValueLists, context: ExecutionContext
) -> BoundTables:
    """Return the tables for the items of `lists`."""
    cumulative_values = lists.values.clip(0)
    cumulative_weights = np.empty(len(lists.values) if len(lists.weights) else 0, np.int64)
    for start, stop in pairwise(np.unique(lists.offsets).tolist()):
        values = cumulative_values[start:stop]
        if len(lists.weights):
            order = values.argsort()[::-1]
            weights = lists.weights[lists.tids[start:stop][order]]
            weights.cumsum(out=cumulative_weights[start:stop])
            values[:] = (values[order] * weights).cumsum()
        else:
            values[:] = np.sort(values)[::-1].cumsum()
        context.check_cancelled()
    pair_table = _build_pair_table(entry_values, lists, context)
    return BoundTables(lists.offsets, cumulative_values, cumulative_weights, *pair_table)


def _build_pair_table(
    entry_values: EntryValues, lists: ValueLists, context: ExecutionContext
) -> tuple[np.ndarray, np.ndarray]:
    """Return `pair_indices` and `pair_values`, for as many frequent items as the limits allow."""
    rows, values = entry_values
    list_lengths = np.diff(lists.offsets)
    items = np.argsort(-list_lengths)[: min(_MAX_PAIR_ITEMS, np.count_nonzero(list_lengths))]
    entry_rows = get_entry_rows(rows)
    while True:
        pair_indices = np.full(len(list_lengths), -1, np.int32)
        pair_indices[items] = np.arange(len(items))
        entries = np.flatnonzero((pair_indices >= 0)[rows.items])
        lengths = np.bincount(entry_rows[entries])
        pair_count = int(lengths @ lengths)
        if pair_count <= _MAX_PAIRS_PER_ENTRY * len(values):
            break
        items = items[: len(items) // 2]
    offsets, codes = compute_offsets(lengths), pair_indices[rows.items[entries]]
    weighted_values = values[entries].clip(0) * _get_weights(lists, entry_rows[entries])
    pair_values = context.allocate_zeros((len(items), len(items)), np.float64)
    for start, stop in split_range(len(lengths), pair_count // (1 + len(lengths))):
        add_pair_values(offsets[start : stop + 1], codes, weighted_values, pair_values)
        context.check_cancelled()
    return pair_indices, pair_values


def _get_weights(lists: ValueLists, tids: np.ndarray) -> np.ndarray | int:
    return lists.weights[tids] if len(lists.weights) else 1


def _run_time_slices(
    kernel: Callable[[np.ndarray, int], int], set_count: int, context: ExecutionContext
) -> np.ndarray:
    out, start = np.empty(set_count), 0
    while start < set_count:
        start = kernel(out, start)
        context.check_cancelled()
    return out
