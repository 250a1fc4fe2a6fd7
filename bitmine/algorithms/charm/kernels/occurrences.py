"""Sparse input: the transactions that contain one item, and the scan of LCM's occurrence deliver.

The *prefix* of such a transaction is its listed items of lower rank than that item, and the
*suffix* is those of higher rank.
"""

from typing import NamedTuple

import numpy as np

from bitmine.algorithms.charm.kernels.indexing import (
    DENSE_BITMAP,
    LONG_LIST,
    SIGNATURE_BITS,
    WEIGHT,
    TransactionIndex,
    finish_record,
    get_list,
    get_list_length,
    get_max_record_words,
)
from bitmine.algorithms.charm.kernels.records import SearchContext
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    broadcast,
    cast_pointer,
    copy_half_vector,
    get_lane_count,
    inline_function,
    load_vector,
    pointer,
    prefetch,
    select_lanes,
    shift_right,
    store_vector,
    sum_lanes,
)
from bitmine.primitives.arena import allocate_words, has_capacity
from bitmine.primitives.arrays import copy_elements, get_lane_mask
from bitmine.primitives.sorted_array import find_lower_bound_padded, find_sorted
from bitmine.primitives.sorting import sort_distinct

SIGNATURE_MASK = (1 << SIGNATURE_BITS) - 1
PREFETCH_DISTANCE = 48
_SAMPLE_SIZE = 8
_ENTRIES_PER_LOOKUP = 8  # A binary search costs as much as scanning this many entries.


class Occurrences(NamedTuple):
    """The transactions that contain the item `rank`, in the formats of `TransactionIndex`."""

    rank: int
    transaction_count: int
    words: Pointer  # One per transaction. `PREFETCH_DISTANCE` more must be readable.
    records: Pointer
    rank_type: Pointer


class ItemEntries(NamedTuple):
    """(rank, transaction) pairs, flat so that loops do not branch on the end of a transaction."""

    entry_count: int
    ranks: Pointer
    transactions: Pointer
    start_rank: int  # The range of ranks that can occur.
    stop_rank: int


@inline_function
def get_occurrences(index: TransactionIndex, rank: int) -> Occurrences:
    offsets = pointer(index.occurrence_offsets) + rank
    words = pointer(index.occurrences) + offsets[0]
    return Occurrences(
        rank, offsets[1] - offsets[0], words, pointer(index.records), pointer(index.codes)
    )


@inline_function
def get_record_offset(occurrences: Occurrences, position: int) -> int:
    return shift_right(occurrences.words[position], 32)


@inline_function
def _get_record(occurrences: Occurrences, position: int) -> Pointer:
    return occurrences.records + get_record_offset(occurrences, position)


@inline_function
def _prefetch_record(occurrences: Occurrences, position: int) -> None:
    prefetch(_get_record(occurrences, position), 0)
    prefetch(_get_record(occurrences, position), VECTOR_WORDS)


@inline_function
def _get_list(occurrences: Occurrences, position: int) -> tuple[Pointer, int]:
    record, rank_type = _get_record(occurrences, position), occurrences.rank_type
    return get_list(record, rank_type), get_list_length(record, rank_type)


@inline_function
def _get_suffix(occurrences: Occurrences, position: int) -> tuple[Pointer, int]:
    ranks, length = _get_list(occurrences, position)
    suffix_length = occurrences.words[position] >> SIGNATURE_BITS & LONG_LIST
    if suffix_length == LONG_LIST:
        suffix_length = length - _find_suffix(ranks, length, occurrences.rank)
    return ranks + (length - suffix_length), suffix_length


@inline_function
def _find_suffix(ranks: Pointer, length: int, rank: int) -> int:
    start = find_lower_bound_padded(ranks, 0, length, rank)
    return start + ((start < length) & (ranks[start] == rank))


@inline_function
def _get_prefix(occurrences: Occurrences, position: int) -> tuple[Pointer, int]:
    ranks, length = _get_list(occurrences, position)
    return ranks, find_lower_bound_padded(ranks, 0, length, occurrences.rank)


@inline_function
def count_suffix_entries(occurrences: Occurrences) -> tuple[int, bool]:
    """Return the total length of the suffixes, and whether a list is long."""
    totals, long_lanes = broadcast(occurrences.words, 0), 0
    for position in range(0, occurrences.transaction_count, VECTOR_WORDS):
        lengths = load_vector(occurrences.words, position) >> SIGNATURE_BITS & LONG_LIST
        lanes = get_lane_mask(occurrences.words, occurrences.transaction_count - position)
        lengths = select_lanes(lengths, lanes, 0)
        totals += lengths
        long_lanes |= lengths == LONG_LIST
    entry_count = 0 if long_lanes else sum_lanes(totals)
    for position in range(occurrences.transaction_count if long_lanes else 0):
        _, length = _get_suffix(occurrences, position)
        entry_count += length
    return entry_count, long_lanes != 0


@inline_function
def _intersect_with_prefix(
    ranks: Pointer, length: int, occurrences: Occurrences, position: int
) -> int:
    """Keep those of the ascending `ranks` that are in one prefix, and return their number."""
    (items, end), offset, common_count = _get_list(occurrences, position), 0, 0
    for index in range(length):
        rank = ranks[common_count] = ranks[index]
        while (
            offset + get_lane_count(items) < end and items[offset + get_lane_count(items)] <= rank
        ):
            offset += get_lane_count(items)
        is_equal = load_vector(items, offset) == rank
        common_count += is_equal & get_lane_mask(items, end - offset) != 0
    return common_count


@inline_function
def has_common_prefix_item(
    context: SearchContext, occurrences: Occurrences, dense_prefix_mask: int, workspace: Pointer
) -> bool:
    """Return whether an item is in every prefix. `workspace` needs space for one prefix."""
    position, signature = 0, SIGNATURE_MASK
    while dense_prefix_mask | signature and position < occurrences.transaction_count:
        if dense_prefix_mask:
            dense_prefix_mask &= _get_record(occurrences, position)[DENSE_BITMAP]
        signature &= occurrences.words[position]
        position += 1
    if dense_prefix_mask or not signature:
        return dense_prefix_mask != 0
    shortest, common_count = occurrences.rank_type, occurrences.rank + 1
    for position in range(min(occurrences.transaction_count, _SAMPLE_SIZE)):
        prefix, length = _get_prefix(occurrences, position)
        if length < common_count:
            shortest, common_count = prefix, length
    # Items with equal tidsets tend to be adjacent. Testing one keeps long transactions linear.
    if common_count > LONG_LIST and _is_in_every_list(occurrences, shortest[common_count - 1]):
        return True
    common = cast_pointer(workspace, shortest)
    copy_elements(shortest, common, common_count)
    for position in range(occurrences.transaction_count):
        if common_count == 0:
            return False
        context.status.estimated_cycles += 20 + 8 * common_count
        common_count = _intersect_with_prefix(common, common_count, occurrences, position)
    return common_count > 0


@inline_function
def _is_in_every_list(occurrences: Occurrences, rank: int) -> bool:
    for position in range(occurrences.transaction_count):
        ranks, length = _get_list(occurrences, position)
        if find_sorted(ranks, 0, length, rank) < 0:
            return False
    return True


@inline_function
def allocate_entries(
    context: SearchContext, rank_type: Pointer, entry_count: int, start_rank: int, stop_rank: int
) -> ItemEntries:
    context.status.estimated_cycles += 8 * entry_count
    ranks = cast_pointer(allocate_words(context.scratch, (entry_count + 1) >> 1), rank_type)
    transactions = cast_pointer(allocate_words(context.scratch, (entry_count + 1) >> 1), np.int32)
    return ItemEntries(entry_count, ranks, transactions, start_rank, stop_rank)


@inline_function
def _write_entries(
    entries: ItemEntries, offset: int, ranks: Pointer, length: int, transaction: int
) -> None:
    index = 0
    while True:
        copy_half_vector(ranks + index, entries.ranks + (offset + index))
        store_vector(
            entries.transactions, offset + index, broadcast(entries.transactions, transaction)
        )
        index += get_lane_count(ranks) >> 1
        if index >= length:
            return


@inline_function
def gather_suffix_items(
    occurrences: Occurrences, entries: ItemEntries, weights: Pointer, dense_bitmaps: Pointer
) -> None:
    """Fill `entries` with the suffixes, and the other two with a value per transaction."""
    offset = 0
    for position in range(occurrences.transaction_count):
        _prefetch_record(occurrences, position + PREFETCH_DISTANCE)  # At the end, of the next item.
        record = _get_record(occurrences, position)
        suffix, length = _get_suffix(occurrences, position)
        weights[position], dense_bitmaps[position] = record[WEIGHT], record[DENSE_BITMAP]
        _write_entries(entries, offset, suffix, length, position)
        offset += length


@inline_function
def merge_prefix_bitmaps(
    occurrences: Occurrences, merged_indices: Pointer, dense_bitmaps: Pointer, signatures: Pointer
) -> None:
    """Intersect `dense_bitmaps` per merged transaction in place, and so write `signatures`."""
    merged_count = 0
    for position in range(occurrences.transaction_count):
        index = merged_indices[position]
        is_first = index == merged_count
        merged_count += is_first
        dense_bitmaps[index] = dense_bitmaps[position] & (dense_bitmaps[index] | -is_first)
        signatures[index] = occurrences.words[position] & (signatures[index] | -is_first)


@inline_function
def select_prefixes(
    occurrences: Occurrences,
    merged_indices: Pointer,
    signatures: Pointer,
    mask: int,
    positions: Pointer,
) -> tuple[int, int]:
    """List in `positions` the transactions whose merged signature has a bit of `mask`.

    Return their number, and an upper bound on the total length of their prefixes.
    """
    selected_count = entry_count = 0
    for position in range(occurrences.transaction_count if mask else 0):
        positions[selected_count] = position
        selected_count += signatures[merged_indices[position]] & mask != 0
    for index in range(selected_count):
        _, length = _get_list(occurrences, positions[index])
        entry_count += length
    return selected_count, entry_count


@inline_function
def gather_prefix_items(
    occurrences: Occurrences,
    merged_indices: Pointer,
    positions: Pointer,
    position_count: int,
    entries: ItemEntries,
    spans: Pointer,
) -> ItemEntries:
    """Return `entries` with the intersection of the prefixes of each merged transaction.

    Only the transactions in `positions` are read. The intersection overwrites the first prefix,
    and `occurrences.rank` fills the entries that are removed. `spans` receives a start and a length
    per merged transaction.
    """
    offset, last_index = 0, -1
    for index in range(position_count):
        position = positions[index]
        span = spans + 2 * merged_indices[position]
        if merged_indices[position] > last_index:
            _, suffix_length = _get_suffix(occurrences, position)
            prefix, length = _get_list(occurrences, position)
            length -= suffix_length + (occurrences.rank < entries.stop_rank)
            last_index = merged_indices[position]
            _write_entries(entries, offset, prefix, length, last_index)
            span[0], span[1] = offset, length
            offset += length
        elif span[1]:
            ranks = entries.ranks + span[0]
            common_count = _intersect_with_prefix(ranks, span[1], occurrences, position)
            for dropped in range(common_count, span[1]):
                ranks[dropped] = occurrences.rank
            span[1] = common_count
    return ItemEntries(
        offset, entries.ranks, entries.transactions, 0, min(occurrences.rank, entries.stop_rank)
    )


@inline_function
def filter_long_transactions(
    context: SearchContext, occurrences: Occurrences, item_counters: Pointer, is_long: Pointer
) -> Occurrences:
    """Return `occurrences` without infrequent items, if that avoids scanning long transactions.

    While those weigh less than `min_count`, a frequent item must occur in the short ones too. So
    the short ones give the candidates, which are looked up in the others. `is_long` is overwritten.
    """
    rank, transaction_count = occurrences.rank, occurrences.transaction_count
    words, rank_type = occurrences.words, occurrences.rank_type
    min_count, long_entry_count, short_entry_count = context.parameters.min_count, 0, 0
    for position in range(transaction_count):
        (_, length), weight = (
            _get_list(occurrences, position),
            _get_record(occurrences, position)[WEIGHT],
        )
        is_long[position] = length >= LONG_LIST and min_count > weight
        if is_long[position]:
            min_count -= weight
            long_entry_count += length
        else:
            short_entry_count += length
    if long_entry_count < 2 * short_entry_count:
        return occurrences
    scratch, max_kept_count = context.scratch, long_entry_count // _ENTRIES_PER_LOOKUP
    unsorted = allocate_words(scratch, short_entry_count)
    candidates = allocate_words(scratch, short_entry_count)
    new_words = allocate_words(scratch, transaction_count + PREFETCH_DISTANCE)
    records = allocate_words(scratch, get_max_record_words(transaction_count, max_kept_count, 4))
    if not has_capacity(scratch):
        return occurrences
    candidate_count = 0
    for sign in (1, -1):  # The second pass restores the counters to zero.
        for position in range(transaction_count):
            items, length = _get_list(occurrences, position)
            weight = sign * _get_record(occurrences, position)[WEIGHT]
            for offset in range(0 if is_long[position] else length):
                item = unsorted[candidate_count] = items[offset]
                previous = item_counters[item]
                item_counters[item] = previous + weight
                candidate_count += (previous < min_count) & (item_counters[item] >= min_count)
    context.status.estimated_cycles += 4 * short_entry_count
    if candidate_count * transaction_count > max_kept_count:
        return occurrences
    sort_distinct(unsorted, candidates, candidate_count)
    offset = 0
    for position in range(transaction_count):
        original, record = _get_record(occurrences, position), records + offset
        (items, length), kept, kept_count = (
            _get_list(occurrences, position),
            get_list(record, rank_type),
            0,
        )
        for index in range(candidate_count):
            kept[kept_count] = candidates[index]
            kept_count += find_sorted(items, 0, length, candidates[index]) >= 0
        record[WEIGHT], record[DENSE_BITMAP] = original[WEIGHT], original[DENSE_BITMAP]
        new_words[position] = (
            offset << 32 | LONG_LIST << SIGNATURE_BITS | words[position] & SIGNATURE_MASK
        )
        offset += finish_record(record, rank_type, kept_count)
    context.status.estimated_cycles += 40 * candidate_count * transaction_count
    return Occurrences(rank, transaction_count, new_words, records, rank_type)
