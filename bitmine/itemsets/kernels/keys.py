"""Sort keys for the result order.

Each set maps to a bit string, and a greater string sorts earlier: its count, its inverted length,
then its items in an Elias-Fano code. Item `j`, minus `j`, is split into high and low bits, and
writes a 1 and its inverted low bits at bit offset `high + j * (low_bits + 1)`. For dense sets that
is their bit mask. A key is an inverted window of that string, above a row index.
"""

import numpy as np

from bitmine.itemsets.kernels.gather import PREFETCH_DISTANCE
from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    bit_length,
    get_lane_indices,
    inline_function,
    kernel,
    load_widened,
    pointer,
    prefetch,
    select_lanes,
    shift_lanes,
    shift_right,
    sum_lanes,
)

# The fields of a layout, which is an int64 array.
MIN_COUNT, COUNT_BITS, LENGTH_BITS, ITEM_BITS = range(4)


@inline_function
def _extract_field(value: int, bit_count: int, bit_offset: int) -> int:
    """Return the bits of a field that starts at `bit_offset` in a 64-bit window."""
    if bit_count == 0 or not -bit_count < bit_offset < 64:
        return 0
    aligned = value << (64 - bit_count)
    return shift_right(aligned, bit_offset) if bit_offset >= 0 else aligned << -bit_offset


@inline_function
def _find_first_item(items: Pointer, length: int, low_bits: int, bit_offset: int) -> int:
    low, high = 0, length
    while low < high:
        index = (low + high) >> 1
        if ((items[index] - index) >> low_bits) + index * (low_bits + 1) < bit_offset:
            low = index + 1
        else:
            high = index
    return low


@inline_function
def _encode_item_window(
    codes: np.ndarray, start: int, length: int, low_bits: int, bit_offset: int
) -> int:
    low_mask = (1 << low_bits) - 1
    window = index = 0
    stop = length
    if length > 4 * VECTOR_WORDS:  # A window holds at most 64 items of a long set.
        index = _find_first_item(pointer(codes) + start, length, low_bits, -bit_offset - low_bits)
        stop = min(length, index + 65)
    while index < stop:
        ranks = get_lane_indices() + index
        items = (
            load_widened(pointer(codes) + start + index, length - index, len(codes) - start - index)
            - ranks
        )
        fields = select_lanes((items & low_mask) ^ (2 * low_mask + 1), ~(ranks >= length), 0)
        ends = (items >> low_bits) + ((ranks + 1) & 0xFFFFFFFF) * (low_bits + 1)
        window |= sum_lanes(shift_lanes(fields, ~ends + (65 - bit_offset)))
        index += VECTOR_WORDS
    return window


@kernel
def write_keys(
    offsets: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    layout: np.ndarray,
    rows: np.ndarray,
    keys: np.ndarray,
    window: tuple[int, int, int],
) -> bool:
    """OR a window of each row's bit string into `keys`. Return whether any string may be longer.

    `window` is its bit offset in the string, its width, and its left shift in the key. `rows` and
    `keys` may be the same array. No buffer needs padding.
    """
    depth, bit_count, shift = window
    bounds, row_data, fields = pointer(offsets), pointer(rows), pointer(layout)
    min_count, count_bits = fields[MIN_COUNT], fields[COUNT_BITS]
    length_bits, item_bits = fields[LENGTH_BITS], fields[ITEM_BITS]
    items_offset = count_bits + length_bits - depth
    max_length = 0
    for index in range(len(rows)):
        prefetch(bounds, row_data[min(index + 2 * PREFETCH_DISTANCE, len(rows) - 1)])
        prefetch(pointer(codes), bounds[row_data[min(index + PREFETCH_DISTANCE, len(rows) - 1)]])
        row = row_data[index]
        start, length = bounds[row], bounds[row + 1] - bounds[row]
        # Only sets of one length are compared by their items, unless the length is left out.
        low_bits = max(0, item_bits - min(bit_length(length), length_bits) - 1)
        low_bits &= 31  # No change, but it tells LLVM that products are narrow.
        bits = _encode_item_window(codes, start, length, low_bits, items_offset)
        bits |= _extract_field(~length, length_bits, count_bits - depth)
        if depth < count_bits:
            bits |= _extract_field(pointer(counts)[row] - min_count, count_bits, -depth)
        pointer(keys)[index] |= shift_right(~bits, 64 - bit_count) << shift
        max_length = max(max_length, length)
    return items_offset + max_length * (item_bits + 5) > bit_count


@kernel
def select_ties(keys: np.ndarray, index_bits: int, slots: np.ndarray, groups: np.ndarray) -> int:
    """Count the sorted keys that equal a neighbour above their `index_bits` low bits.

    Their `slots` are moved to the front, and `groups` is overwritten with their run numbers.
    """
    key_data, slot_data, group_data = pointer(keys), pointer(slots), pointer(groups)
    tie_count = group = 0
    equals_previous = False
    for index in range(len(keys)):
        equals_next = (
            index + 1 < len(keys) and (key_data[index] ^ key_data[index + 1]) >> index_bits == 0
        )
        slot_data[tie_count] = slot_data[index]
        group_data[tie_count] = group
        tie_count += equals_previous | equals_next
        group += equals_previous > equals_next
        equals_previous = equals_next
    return tie_count
