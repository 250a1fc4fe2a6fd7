"""Sparse input: the index of transactions from which conditional databases are built.

An item is represented by its rank in the search order. As in LCM version 3, the last 64 ranks,
which are the most frequent by default, are stored as a bitmap, and only the others as a list.

A transaction is a record of consecutive words, so that reading it takes one cache miss: its weight,
its bitmap, and then the length of its list and the list. Those have the dtype of the item codes.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    bit_length,
    cast_pointer,
    count_trailing_zeros,
    get_lane_count,
    inline_function,
    pointer,
    prefetch,
    shift_right,
    short_loops_kernel,
)
from bitmine.primitives.arrays import are_elements_equal, copy_elements
from bitmine.primitives.hash_table import HASH_MULTIPLIER, get_home_index, prefetch_slot
from bitmine.primitives.sorting import sort_distinct

LIST_PADDING = 32  # One vector of ranks.
_PREFETCH_DISTANCE = 16


WEIGHT, DENSE_BITMAP = 0, 1  # Bit `i` is the rank `get_first_dense_rank(item_count) + i`.
_HEADER_WORDS = 2
MAX_RECORD_WORDS = 1 << 32
SIGNATURE_BITS = 24
LONG_LIST = 255  # An occurrence in a list of this length or more has it as its suffix length.


class TransactionIndex(NamedTuple):
    records: np.ndarray  # The distinct transactions, with ascending lists, and `LIST_PADDING`.
    occurrence_offsets: np.ndarray  # By rank.
    # `record offset << 32 | suffix length << SIGNATURE_BITS | signature`. The suffix is the listed
    # items of higher rank, and the signature is a Bloom filter of those of lower rank.
    occurrences: np.ndarray
    codes: np.ndarray  # By rank.
    supports: np.ndarray  # By rank.


class InputTransactions(NamedTuple):
    offsets: np.ndarray
    items: np.ndarray
    weights: np.ndarray  # Empty if all are 1.
    ranks: np.ndarray  # By item; -1 for one that is not searched.


class RecodedTransactions(NamedTuple):
    """A batch of transactions as in `TransactionIndex`, but unsorted and unmerged."""

    records: np.ndarray
    hashes: np.ndarray  # In the upper 32 bits.


@inline_function
def get_first_dense_rank(item_count: int) -> int:
    return max(0, item_count - 64)


@inline_function
def get_max_record_words(transaction_count: int, listed_count: int, rank_bytes: int) -> int:
    """Return the padded size of the records of transactions with `listed_count` listed items."""
    return (
        (_HEADER_WORDS + 1) * transaction_count
        + (listed_count * rank_bytes >> 3)
        + 2 * VECTOR_WORDS
    )


@inline_function
def get_list(record: Pointer, rank_type: Pointer) -> Pointer:
    """Return the listed ranks of a transaction. `rank_type` is any pointer to codes."""
    return cast_pointer(record + _HEADER_WORDS, rank_type) + 1


@inline_function
def get_list_length(record: Pointer, rank_type: Pointer) -> int:
    return cast_pointer(record + _HEADER_WORDS, rank_type)[0]


@inline_function
def finish_record(record: Pointer, rank_type: Pointer, length: int) -> int:
    """Write the length of the list, and clear the words' remainder. Return the record's size."""
    elements = cast_pointer(record + _HEADER_WORDS, rank_type)
    elements[0] = length
    elements[length + 1] = elements[length + 2] = elements[length + 3] = 0
    return _get_record_words(rank_type, length)


@inline_function
def _get_record_words(rank_type: Pointer, length: int) -> int:
    return _HEADER_WORDS + 1 + (length >> bit_length(get_lane_count(rank_type)) - 4)


@short_loops_kernel
def recode_transactions(
    source: InputTransactions, start: int, index: TransactionIndex, out: RecodedTransactions
) -> None:
    """Fill `out` with the transactions from `start` on. Only the shape of `index` is read."""
    offsets, source_items = pointer(source.offsets) + start, pointer(source.items)
    ranks, record, rank_type = pointer(source.ranks), pointer(out.records), pointer(index.codes)
    first_dense_rank = get_first_dense_rank(index.supports.size)
    for position in range(out.hashes.size):
        listed, length = get_list(record, rank_type), 0
        dense_bitmap = hash_value = 0
        for offset in range(offsets[position], offsets[position + 1]):
            rank = listed[length] = ranks[source_items[offset]]
            length += (rank >= 0) & (rank < first_dense_rank)
            dense_bitmap |= (rank >= first_dense_rank) << ((rank - first_dense_rank) & 63)
            hash_value += (rank + 1) * (rank + 1)
        record[WEIGHT] = pointer(source.weights)[start + position] if source.weights.size else 1
        record[DENSE_BITMAP] = dense_bitmap
        hash_value ^= dense_bitmap * HASH_MULTIPLIER
        hash_value ^= shift_right(hash_value, 29)
        pointer(out.hashes)[position] = hash_value * HASH_MULTIPLIER & ~0xFFFFFFFF
        record += finish_record(record, rank_type, length)


@short_loops_kernel
def append_distinct_transactions(
    batch: RecodedTransactions, index: TransactionIndex, slots: np.ndarray, end: int
) -> int:
    """Append `batch` to the first `end` words of `index.records`, and return the new end.

    `slots` is a direct-mapped cache of `hash | record offset + 1`, initially zero. A duplicate that
    it finds only adds its weight.
    """
    record, stored, rank_type = pointer(batch.records), pointer(index.records), pointer(index.codes)
    hashes, batch_size = pointer(batch.hashes), batch.hashes.size
    for position in range(batch_size):
        # Prefetch a slot, and later the record to which it refers.
        upcoming_hash = hashes[min(position + 2 * _PREFETCH_DISTANCE, batch_size - 1)]
        prefetch_slot(pointer(slots), slots.size, 1, upcoming_hash)
        upcoming_hash = hashes[min(position + _PREFETCH_DISTANCE, batch_size - 1)]
        match = pointer(slots)[get_home_index(upcoming_hash, slots.size)] ^ upcoming_hash
        prefetch(stored, min(match & ~(-1 << 62), end))
        length = get_list_length(record, rank_type)
        slot = pointer(slots) + get_home_index(hashes[position], slots.size)
        match, word_count = (slot[0] ^ hashes[position]) - 1, _get_record_words(rank_type, length)
        if (
            0 <= match < end
            and get_list_length(stored + match, rank_type) == length
            and are_elements_equal(record + 1, stored + (match + 1), word_count - 1)
        ):
            stored[match + WEIGHT] += record[WEIGHT]
        else:
            copy_elements(record, stored + end, word_count)
            slot[0] = hashes[position] | end + 1
            end += word_count
        record += word_count
    return end


@short_loops_kernel
def count_occurrences(
    index: TransactionIndex, counts: np.ndarray, start: int, stop: int, workspace: np.ndarray
) -> None:
    """Sort the lists of the records in the words `start:stop`, and add their items to `counts`.

    The int32 `workspace` needs space for the longest list and `LIST_PADDING`.
    """
    rank_type, unsorted = pointer(index.codes), pointer(workspace)
    dense_counts = pointer(counts) + get_first_dense_rank(index.supports.size)
    while start < stop:
        record = pointer(index.records) + start
        ranks, length = get_list(record, rank_type), get_list_length(record, rank_type)
        for offset in range(length):
            rank = unsorted[offset] = ranks[offset]
            pointer(counts)[rank] += 1
        dense_bitmap = record[DENSE_BITMAP]
        while dense_bitmap:
            dense_counts[count_trailing_zeros(dense_bitmap)] += 1
            dense_bitmap &= dense_bitmap - 1
        sort_distinct(unsorted, ranks, length)
        start += _get_record_words(rank_type, length)


@short_loops_kernel
def write_occurrences(index: TransactionIndex, cursors: np.ndarray, start: int, stop: int) -> None:
    """Write the occurrences of the records in the words `start:stop`, at each rank's cursor."""
    rank_type, first_dense_rank = pointer(index.codes), get_first_dense_rank(index.supports.size)
    while start < stop:
        record = pointer(index.records) + start
        ranks, length = get_list(record, rank_type), get_list_length(record, rank_type)
        occurrence = start << 32 | min(length, LONG_LIST) << SIGNATURE_BITS
        for offset in range(length):
            rank = ranks[offset]
            occurrence -= (length < LONG_LIST) << SIGNATURE_BITS
            _append_occurrence(index, pointer(cursors) + rank, occurrence)
            occurrence |= 1 << ((rank & 31) * SIGNATURE_BITS >> 5)
        dense_bitmap = record[DENSE_BITMAP]
        while dense_bitmap:
            rank = first_dense_rank + count_trailing_zeros(dense_bitmap)
            _append_occurrence(index, pointer(cursors) + rank, occurrence)
            dense_bitmap &= dense_bitmap - 1
        start += _get_record_words(rank_type, length)


@inline_function
def _append_occurrence(index: TransactionIndex, cursor: Pointer, occurrence: int) -> None:
    offset = cursor[0]
    cursor[0], pointer(index.occurrences)[offset] = offset + 1, occurrence
    prefetch(pointer(index.occurrences), offset + VECTOR_WORDS)
