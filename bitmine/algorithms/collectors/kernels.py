"""The kernels of the packed collector and of the histogram collector.

A packed itemset is one word. It is a bit mask in which the first item has the highest bit, or a
number with one non-zero digit per item, the first item being the most significant. The result order
is ascending by rank, which is `(max_count - count, length)`, and then by inverted mask or number.
A sort key is the low `KEY_BITS` bits of those fields. Rows whose higher bits are equal form a
segment, and are sorted apart from the others.

A slot of a histogram's hash table is (support count, sizes, number of itemsets), where
`sizes = length << LENGTH_SHIFT | perfect extension count`.
"""

from typing import NamedTuple

import numpy as np

from bitmine.itemsets.kernels.buckets import BucketLayout, get_bucket, get_rank
from bitmine.jit import (
    Pointer,
    bit_length,
    count_trailing_zeros,
    inline_function,
    kernel,
    pointer,
    popcount,
    prefetch,
    short_loops_kernel,
)
from bitmine.primitives.hash_table import (
    EMPTY_SLOT,
    HASH_MULTIPLIER,
    find_empty_slot,
    find_slot,
    prefetch_slot,
)

KEY_BITS = 63
_LENGTH_BITS = KEY_BITS.bit_length()
SLOT_SIZE, LENGTH_SHIFT = 3, 32
_MAX_CACHED_SLOT_COUNT, _PREFETCH_DISTANCE = 1 << 14, 24


class PackedKeyLayout(NamedTuple):
    itemset_bits: int
    digit_bits: int  # 0 for bit masks.
    buckets: BucketLayout


@short_loops_kernel
def write_masks(
    offsets: np.ndarray,
    codes: np.ndarray,
    prefix_lengths: np.ndarray,
    counts: np.ndarray,
    code_masks: np.ndarray,
    prefix_sums: np.ndarray,
    out_counts: np.ndarray,
    out_masks: np.ndarray,
) -> tuple[int, int]:
    """Write each set's prefix with every subset of its other items to `out_masks` and `out_counts`.

    `code_masks` has each code's bit. `prefix_sums` is scratch that is longer than any set. Return
    the total and the maximum length of the written itemsets.
    """
    set_offsets, sums = pointer(offsets), pointer(prefix_sums)
    written_count = code_count = max_length = window_start = window_stop = 0
    for row in range(len(counts)):
        # Masks are differences of prefix sums, because a loop per set would be mispredicted.
        if set_offsets[row + 1] > window_stop:
            window_start = set_offsets[row]
            window_stop = min(window_start + len(prefix_sums) - 1, len(codes))
            total = sums[0] = 0
            for index in range(window_stop - window_start):
                total += pointer(code_masks)[pointer(codes)[window_start + index]]
                sums[index + 1] = total
        start, count, subset = set_offsets[row] - window_start, pointer(counts)[row], 0
        prefix = sums[start + pointer(prefix_lengths)[row]] - sums[start]
        extensions = (sums[set_offsets[row + 1] - window_start] - sums[start]) ^ prefix
        max_length = max(max_length, popcount(prefix | extensions))
        while True:
            pointer(out_masks)[written_count] = prefix | subset
            pointer(out_counts)[written_count] = count
            written_count += 1
            code_count += popcount(prefix | subset)
            subset = (subset - extensions) & extensions
            if not subset:
                break
    return code_count, max_length


@short_loops_kernel
def write_digits(
    offsets: np.ndarray,
    codes: np.ndarray,
    code_digits: np.ndarray,
    digit_bits: int,
    out: np.ndarray,
) -> None:
    """Write each set to `out` as the number whose digits are `code_digits[code]`."""
    for row in range(len(out)):
        number = 0
        for index in range(pointer(offsets)[row], pointer(offsets)[row + 1]):
            number = number << digit_bits | pointer(code_digits)[pointer(codes)[index]]
        pointer(out)[row] = number


@short_loops_kernel
def compute_keys(
    itemsets: np.ndarray, counts: np.ndarray, layout: PackedKeyLayout, sizes: np.ndarray
) -> None:
    """Overwrite each packed itemset with its key, and its count with its bucket.

    Add it to `sizes`, which has a row count and a code count per bucket.
    """
    itemset_bits, digit_bits, buckets = layout
    inversion_mask = 0 if digit_bits else ~(-1 << itemset_bits)
    reciprocal = (1 << 16) // max(1, digit_bits)  # Rounded down, since the quotient is rounded up.
    for row in range(len(itemsets)):
        itemset = pointer(itemsets)[row]
        length = popcount(itemset)
        if digit_bits:
            length = (bit_length(itemset) * reciprocal + 0xFFFF) >> 16
        rank = get_rank(buckets, pointer(counts)[row], length)
        key = rank << itemset_bits | itemset ^ inversion_mask
        pointer(itemsets)[row] = key & ~(-1 << KEY_BITS)
        pointer(counts)[row] = get_bucket(buckets, rank) << _LENGTH_BITS | length
    # In one loop, each load of a size would wait for the previous bucket's long computation.
    for row in range(len(itemsets)):
        bucket, length = (
            pointer(counts)[row] >> _LENGTH_BITS,
            pointer(counts)[row] & ~(-1 << _LENGTH_BITS),
        )
        pointer(counts)[row] = bucket
        pointer(sizes)[2 * bucket] += 1
        pointer(sizes)[2 * bucket + 1] += length


@short_loops_kernel
def scatter_keys(
    keys: np.ndarray, buckets: np.ndarray, cursors: np.ndarray, out: np.ndarray
) -> None:
    """Write each key to `out[cursors[2 * bucket]]`, and advance that cursor."""
    for row in range(len(keys)):
        cursor = pointer(cursors) + 2 * pointer(buckets)[row]
        index = cursor[0]
        prefetch(pointer(out), index + 8)
        pointer(out)[index], cursor[0] = pointer(keys)[row], index + 1


@short_loops_kernel
def decode_keys(
    keys: np.ndarray,
    layout: PackedKeyLayout,
    segment_ends: np.ndarray,
    item_codes: np.ndarray,
    span: tuple[int, int, int],
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Decode sorted `keys` into `out`, which is (offsets, codes, counts).

    `span` is the start row, the stop row and the start row's code offset. `item_codes` has the code
    of each bit or digit.
    """
    (itemset_bits, digit_bits, buckets), (start, stop, code_offset) = layout, span
    max_count, length_bits = buckets.max_count, buckets.length_bits
    offsets, codes, counts = out
    segment = 0
    for row in range(start, stop):
        while row >= pointer(segment_ends)[segment]:
            segment += 1
        key = pointer(keys)[row]
        rank = segment << (KEY_BITS - itemset_bits) | key >> itemset_bits
        code_offset = index = code_offset + (rank & ~(-1 << length_bits))
        pointer(offsets)[row + 1] = code_offset
        pointer(counts)[row] = max_count - (rank >> length_bits)
        if digit_bits:
            number = key & ~(-1 << itemset_bits)
            while number:
                index -= 1
                pointer(codes)[index] = pointer(item_codes)[number & ~(-1 << digit_bits)]
                number >>= digit_bits
        else:
            mask = ~key & ~(-1 << itemset_bits)
            while mask:
                index -= 1
                pointer(codes)[index] = pointer(item_codes)[count_trailing_zeros(mask)]
                mask &= mask - 1


@inline_function
def _hash_cell(count: int, sizes: int) -> int:
    return count + sizes * HASH_MULTIPLIER


@inline_function
def _is_same_cell(slot: Pointer, key: tuple[int, int]) -> bool:
    return (slot[0] ^ key[0]) | (slot[1] ^ key[1]) == 0


@kernel
def insert_cells(
    counts: np.ndarray,
    lengths: np.ndarray,
    extension_counts: np.ndarray,
    start: int,
    table: np.ndarray,
    free_count: int,
) -> tuple[int, int]:
    """Count the itemsets from index `start` in `table`, until it has `free_count` new cells.

    Return the next index, and the remainder of `free_count`.
    """
    slots, slot_count = pointer(table), len(table)
    for index in range(start, len(counts)):
        if not free_count:
            return index, free_count
        if slot_count > _MAX_CACHED_SLOT_COUNT:
            ahead = min(index + _PREFETCH_DISTANCE, len(counts) - 1)
            sizes = pointer(lengths)[ahead] << LENGTH_SHIFT | pointer(extension_counts)[ahead]
            prefetch_slot(slots, slot_count, SLOT_SIZE, _hash_cell(pointer(counts)[ahead], sizes))
        count = pointer(counts)[index]
        sizes = pointer(lengths)[index] << LENGTH_SHIFT | pointer(extension_counts)[index]
        hash_value = _hash_cell(count, sizes)
        slot = find_slot(slots, slot_count, SLOT_SIZE, hash_value, _is_same_cell, (count, sizes))
        if slot[0] == EMPTY_SLOT:
            slot[0], slot[1], slot[2] = count, sizes, 0
            free_count -= 1
        slot[2] += 1
    return len(counts), free_count


@kernel
def rehash_cells(table: np.ndarray, out: np.ndarray) -> None:
    """Insert the cells of `table` into the larger, empty table `out`."""
    for index in range(len(table)):
        cell = pointer(table) + SLOT_SIZE * index
        if cell[0] != EMPTY_SLOT:
            slot = find_empty_slot(pointer(out), len(out), SLOT_SIZE, _hash_cell(cell[0], cell[1]))
            slot[0], slot[1], slot[2] = cell[0], cell[1], cell[2]
