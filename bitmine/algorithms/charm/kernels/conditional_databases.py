"""Sparse input: one small conditional database per item of the root class.

It has the transactions that contain the item. Column 0 is the item, the next columns are the
frequent suffix items, and the last are the frequent prefix items, which form the pre-set. So no
long, sparse tidset is scanned, and no infrequent pair is intersected (section 4.4 of the paper).

The sizes become known in stages, so a capacity check follows each stage's allocations.
"""

from typing import NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels.bit_sliced_counters import (
    count_items_bit_sliced,
    get_counter_words,
    get_frequent_bits,
)
from bitmine.algorithms.charm.kernels.database import RowList, get_bitmap_words
from bitmine.algorithms.charm.kernels.database_builder import (
    BuilderScratch,
    WeightedTransactions,
    allocate_builder_scratch,
    append_columns,
    build_database,
    merge_transactions,
)
from bitmine.algorithms.charm.kernels.indexing import get_first_dense_rank
from bitmine.algorithms.charm.kernels.occurrences import (
    SIGNATURE_MASK,
    ItemEntries,
    Occurrences,
    allocate_entries,
    count_suffix_entries,
    filter_long_transactions,
    gather_prefix_items,
    gather_suffix_items,
    get_record_offset,
    has_common_prefix_item,
    merge_prefix_bitmaps,
    select_prefixes,
)
from bitmine.algorithms.charm.kernels.records import (
    ClassFrame,
    SearchContext,
)
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    bit_length,
    cast_pointer,
    get_lane_indices,
    inline_function,
    load_vector,
    popcount,
    store_vector,
)
from bitmine.primitives.arena import allocate_words, has_capacity
from bitmine.primitives.arrays import fill_elements
from bitmine.primitives.bitset import append_set_bits, set_bit

COUNTER_PADDING = 16  # In words: the 16-bit item counters are read 64 at a time.
_MAX_COUNTER = (1 << 16) - 1
_MAX_RANKS_PER_ENTRY = 16  # With more, scanning the entries is faster than scanning the counters.
# With fewer transactions or more extensions, too few transactions are equal for merging to pay.
_MIN_MERGED_TRANSACTIONS, _MAX_MERGED_EXTENSIONS = 64, 128
_MIN_ENTRY_ESTIMATE = 1 << 16  # So that small databases always have their pre-set columns.


class ConditionalScratch(NamedTuple):
    """The state of one conditional database under construction."""

    support: int  # Of the conditioning item.
    first_dense_rank: int
    column_ranks: Pointer  # By column.
    item_counters: Pointer
    dense_mask: Pointer  # One word: the selected bits of the dense bitmaps.
    dense_bitmaps: Pointer  # This and the next two are by transaction.
    signatures: Pointer
    identity: Pointer  # 0, 1, 2 and so on, one per transaction.
    workspace: Pointer
    builder: BuilderScratch


@inline_function
def build_conditional_database(
    context: SearchContext,
    frame: ClassFrame,
    occurrences: Occurrences,
    item_count: int,
    column_ranks: Pointer,
    item_counters: Pointer,
) -> bool:
    """Write the database to the body of `frame`, and the rank of each column to `column_ranks`.

    Return False if the item is subsumed, or a buffer is too small.
    """
    arena, traits = context.scratch, context.traits
    rank, count = occurrences.rank, occurrences.transaction_count
    first_dense_rank = get_first_dense_rank(item_count)
    transactions = WeightedTransactions(
        count,
        allocate_words(arena, count),
        allocate_words(arena, count),
        allocate_words(arena, count),
        1,
    )
    scratch = ConditionalScratch(
        frame.support,
        first_dense_rank,
        column_ranks,
        item_counters,
        allocate_words(arena, 1),
        allocate_words(arena, count),
        allocate_words(arena, count),
        allocate_words(arena, count),
        allocate_words(arena, get_counter_words(count, 1, frame.support)),
        allocate_builder_scratch(context, count),
    )
    if not has_capacity(arena):
        return False
    context.status.estimated_cycles += 400 + 60 * count
    for position in range(count * context.parameters.stores_tid_sums):
        transactions.tid_sums[position] = get_record_offset(occurrences, position) + 1
    entry_count, has_long_list = count_suffix_entries(occurrences)
    if has_long_list:
        occurrences = filter_long_transactions(
            context, occurrences, item_counters, scratch.workspace
        )
        entry_count, _ = count_suffix_entries(occurrences)
    # Properties 1 and 3 remove the item from the root class if an earlier item contains it.
    dense_prefix_mask = (1 << max(0, rank - first_dense_rank)) - 1
    if traits.prunes_non_closed and has_common_prefix_item(
        context, occurrences, dense_prefix_mask, column_ranks
    ):
        context.statistics.subsumed += 1
        return False

    column_ranks[0] = rank
    fill_elements(transactions.bitmaps, count, 1)
    for position in range(0, count, VECTOR_WORDS):
        store_vector(scratch.identity, position, get_lane_indices() + position)
        store_vector(scratch.builder.merged_indices, position, get_lane_indices() + position)
    transactions, extension_count = _add_suffix_columns(
        context, occurrences, entry_count, transactions, scratch
    )
    if not has_capacity(arena):
        return False
    if extension_count == 1 and not traits.expands_every_node:  # No row will be read.
        transactions.weights[0] = count = 1
        transactions = WeightedTransactions(
            1, transactions.weights, transactions.tid_sums, transactions.bitmaps, 1
        )
    should_merge = count > _MIN_MERGED_TRANSACTIONS and extension_count <= _MAX_MERGED_EXTENSIONS
    if should_merge and not traits.counts_pre_set:
        transactions = merge_transactions(context, transactions, extension_count, scratch.builder)
    column_count, omitted_rank_count = extension_count, 0
    if traits.counts_pre_set or (traits.uses_pre_set and extension_count > 1):
        scratch.dense_mask[0] = dense_prefix_mask
        transactions, column_count, omitted_rank_count = _add_prefix_columns(
            context, occurrences, transactions, extension_count, scratch
        )
    if not has_capacity(arena):
        return False
    # Maximality depends on the supports of pre-set items, so merged rows must agree on those too.
    if should_merge and traits.counts_pre_set and not omitted_rank_count:
        transactions = merge_transactions(context, transactions, column_count, scratch.builder)
    return build_database(
        context,
        frame,
        transactions,
        extension_count,
        column_count,
        omitted_rank_count,
        scratch.builder,
    )


@inline_function
def _add_suffix_columns(
    context: SearchContext,
    occurrences: Occurrences,
    entry_count: int,
    transactions: WeightedTransactions,
    scratch: ConditionalScratch,
) -> tuple[WeightedTransactions, int]:
    """Return the transactions with columns for the frequent suffix items, and the column count."""
    rank, first_dense_rank = occurrences.rank, scratch.first_dense_rank
    is_listed = rank < first_dense_rank
    entries = allocate_entries(
        context, occurrences.rank_type, entry_count, rank + 1, first_dense_rank
    )
    if not has_capacity(context.scratch):
        return transactions, 1
    gather_suffix_items(occurrences, entries, transactions.weights, scratch.dense_bitmaps)
    scratch.dense_mask[0] = -1 if is_listed else -2 << (rank - first_dense_rank)
    dense_rows = _get_word_rows(transactions, scratch.dense_bitmaps, scratch)
    column_count = _select_frequent_items(context, entries, dense_rows, 1, scratch)
    transactions = _write_columns(
        context, transactions, entries, dense_rows, 1, column_count, scratch
    )
    return transactions, column_count


@inline_function
def _add_prefix_columns(
    context: SearchContext,
    occurrences: Occurrences,
    transactions: WeightedTransactions,
    extension_count: int,
    scratch: ConditionalScratch,
) -> tuple[WeightedTransactions, int, int]:
    """Add the frequent prefix items. Also return the column count and `omitted_rank_count`."""
    rank, merged_indices = occurrences.rank, scratch.builder.merged_indices
    positions, signatures, mask = scratch.builder.pending_indices, occurrences.words, SIGNATURE_MASK
    if transactions.transaction_count < occurrences.transaction_count:
        # After merging, most signatures are empty. An item is frequent only if its bit is.
        signatures = scratch.signatures
        merge_prefix_bitmaps(occurrences, merged_indices, scratch.dense_bitmaps, signatures)
        mask &= _find_frequent_bits(
            context, _get_word_rows(transactions, signatures, scratch), scratch
        )
    position_count, entry_count = select_prefixes(
        occurrences, merged_indices, signatures, mask, positions
    )
    entries = allocate_entries(
        context, occurrences.rank_type, entry_count, 0, scratch.first_dense_rank
    )
    if not has_capacity(context.scratch):
        return transactions, extension_count, 0
    entries = gather_prefix_items(
        occurrences, merged_indices, positions, position_count, entries, scratch.workspace
    )
    dense_rows = _get_word_rows(transactions, scratch.dense_bitmaps, scratch)
    column_count = _select_frequent_items(context, entries, dense_rows, extension_count, scratch)
    listed_count = column_count - extension_count - popcount(scratch.dense_mask[0])
    max_bits = context.parameters.max_pre_set_bits_per_entry * (
        entries.entry_count + _MIN_ENTRY_ESTIMATE
    )
    omits_listed = context.traits.counts_pre_set & (dense_rows.row_count * listed_count > max_bits)
    column_count -= listed_count * omits_listed
    transactions = _write_columns(
        context, transactions, entries, dense_rows, extension_count, column_count, scratch
    )
    return transactions, column_count, rank * omits_listed


@inline_function
def _get_word_rows(
    transactions: WeightedTransactions, words: Pointer, scratch: ConditionalScratch
) -> RowList:
    return RowList(
        transactions.transaction_count, scratch.identity, transactions.weights, words, 1, True
    )


@inline_function
def _find_frequent_bits(context: SearchContext, rows: RowList, scratch: ConditionalScratch) -> int:
    """Return the frequent columns of rows that have one word each."""
    min_count = context.parameters.min_count
    return get_frequent_bits(
        count_items_bit_sliced(rows, 1, scratch.support, min_count, scratch.workspace), 0
    )


@inline_function
def _select_frequent_items(
    context: SearchContext,
    entries: ItemEntries,
    dense_rows: RowList,
    column_count: int,
    scratch: ConditionalScratch,
) -> int:
    """Append the frequent items of `scratch.dense_mask` and of `entries` to the column ranks.

    Return the new column count. Infrequent items are removed from `scratch.dense_mask`.
    """
    min_count, ranks, dense_mask = (
        context.parameters.min_count,
        scratch.column_ranks,
        scratch.dense_mask,
    )
    if dense_mask[0]:
        dense_mask[0] &= _find_frequent_bits(context, dense_rows, scratch)
    column_count = append_set_bits(dense_mask[0], scratch.first_dense_rank, ranks, column_count)
    if not entries.entry_count:
        return column_count
    # 16-bit counters stay in the cache. Large weights are scaled down and rounded up, which may
    # select an infrequent item but never misses a frequent one.
    shift, weights = max(0, bit_length(min_count) - 16), dense_rows.weights
    if shift:
        weights = scratch.workspace
    for row in range(dense_rows.row_count if shift else 0):
        weights[row] = ((dense_rows.weights[row] - 1) >> shift) + 1
    counters, scaled_min_count = cast_pointer(scratch.item_counters, np.uint16), min_count >> shift
    if scratch.support > _MAX_COUNTER:
        for entry in range(entries.entry_count):
            rank = entries.ranks[entry]
            counters[rank] = min(
                counters[rank] + weights[entries.transactions[entry]], _MAX_COUNTER
            )
    else:
        for entry in range(entries.entry_count):
            counters[entries.ranks[entry]] += weights[entries.transactions[entry]]
    counters[ranks[0]] = 0
    if entries.stop_rank - entries.start_rank > _MAX_RANKS_PER_ENTRY * entries.entry_count:
        for entry in range(entries.entry_count):
            rank = ranks[column_count] = entries.ranks[entry]
            column_count += counters[rank] >= scaled_min_count
            counters[rank] = 0
        return column_count
    for rank in range(entries.start_rank, entries.stop_rank, 64):
        frequent_bits = load_vector(counters, rank) >= scaled_min_count
        frequent_bits |= (load_vector(counters, rank + 32) >= scaled_min_count) << 32
        fill_elements(counters + rank, 64, 0)
        column_count = append_set_bits(frequent_bits, rank, ranks, column_count)
    return column_count


@inline_function
def _write_columns(
    context: SearchContext,
    source: WeightedTransactions,
    entries: ItemEntries,
    dense_rows: RowList,
    start: int,
    stop: int,
    scratch: ConditionalScratch,
) -> WeightedTransactions:
    """Return `source` with the columns `start:stop` set, in wider bitmaps if necessary."""
    count, bitmaps, stride = source.transaction_count, source.bitmaps, get_bitmap_words(stop)
    if stride > source.stride:
        bitmaps = allocate_words(context.scratch, count * stride)
        if not has_capacity(context.scratch):
            return source
        fill_elements(bitmaps, count * stride, 0)
        for word in range(source.stride):
            for index in range(count):
                bitmaps[index * stride + word] = source.bitmaps[index * source.stride + word]
    target = WeightedTransactions(count, source.weights, source.tid_sums, bitmaps, stride)
    start = append_columns(dense_rows, scratch.dense_mask, target, start)
    # An item without a column maps to column 0, which is set in every transaction.
    columns_by_rank = cast_pointer(scratch.item_counters, np.int32)
    for column in range(start, stop):
        columns_by_rank[scratch.column_ranks[column]] = column
    for entry in range(entries.entry_count if start < stop else 0):
        set_bit(
            bitmaps + entries.transactions[entry] * stride, columns_by_rank[entries.ranks[entry]]
        )
    for column in range(start, stop):
        columns_by_rank[scratch.column_ranks[column]] = 0
    return target
