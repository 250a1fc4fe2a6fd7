"""Bucket sort of itemsets by rank, which is `(max_count - count, length)` as one integer.

Most itemsets have low counts, so the last ranks have a bucket each. Earlier buckets widen as the
gaps between floating-point numbers do, which keeps them few enough for a cursor per thread.

A group is a range of sets of one length that is not yet sorted. `starts` contains the offset of
each set in `codes`, and sorting permutes only `starts`.
"""

from typing import NamedTuple

import numpy as np

from bitmine.itemsets.kernels.gather import copy_set
from bitmine.jit import (
    Pointer,
    bit_length,
    copy_memory,
    get_lane_count,
    inline_function,
    kernel,
    load_vector,
    pointer,
    prefetch,
    select_lanes,
    store_vector,
)

# The int64 fields of a group: its first set, its size, its common prefix length, its sets' length.
FIRST, SIZE, PREFIX_LENGTH, LENGTH = range(4)
GROUP_FIELDS = 4
MAX_LANE_COUNT = 32  # The padding of `codes`, and half the length of `lanes`.
_MAX_INSERTION_SORT_SIZE = 6


class BucketLayout(NamedTuple):
    max_count: int  # Rounded up, so that `max_rank` is all ones.
    length_bits: int
    max_rank: int
    mantissa_bits: int
    max_shift: int  # A bucket has at most `2 ** max_shift` ranks.
    last_bucket: int


@inline_function
def get_rank(layout: BucketLayout, count: int, length: int) -> int:
    return (layout.max_count - count) << layout.length_bits | length


@inline_function
def get_bucket(layout: BucketLayout, rank: int) -> int:
    distance = layout.max_rank - rank
    shift = min(bit_length(distance >> layout.mantissa_bits), layout.max_shift)
    return layout.last_bucket - (shift << (layout.mantissa_bits - 1)) - (distance >> shift)


@kernel
def scatter_sets(
    offsets: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    layout: BucketLayout,
    cursors: np.ndarray,
    out: np.ndarray,
) -> None:
    """Advance each set's bucket in `cursors`, which has a row and a code cursor per bucket.

    Unless `out` is empty, also write to it at the code cursor: the low bits of the set's rank as
    one code, and then the set. Up to a vector past the set is overwritten.
    """
    bounds = pointer(offsets)
    for row in range(len(counts)):
        start, length = bounds[row], bounds[row + 1] - bounds[row]
        rank = get_rank(layout, pointer(counts)[row], length)
        cursor = pointer(cursors) + 2 * get_bucket(layout, rank)
        out_offset = cursor[1]
        cursor[0], cursor[1] = cursor[0] + 1, out_offset + length + 1
        if len(out):
            target = pointer(out) + out_offset
            prefetch(target, length + 2 * MAX_LANE_COUNT)
            target[0] = rank
            copy_set(target + 1, pointer(codes) + start, length, len(codes) - start)


@inline_function
def _count_ranks(
    codes: Pointer,
    segment: Pointer,
    ranks: Pointer,
    length_mask: int,
    cursors: Pointer,
    starts: Pointer,
    lists_starts: bool,
) -> None:
    """Advance the cursor of each set's rank, from `ranks[0]` to `ranks[1]`, in one segment."""
    set_count, offset, first_rank, index_mask = (
        segment[0],
        segment[1],
        ranks[0],
        ranks[1] - ranks[0] - 1,
    )
    if index_mask == 0:  # The lengths are equal, so no load depends on the previous one.
        first, stride = cursors[0], 1 + (first_rank & length_mask)
        for row in range(set_count * lists_starts):
            starts[first + row] = offset + row * stride + 1
        cursors[0] = first + set_count
        return
    for _ in range(set_count):
        index = codes[offset] & index_mask
        if lists_starts:
            starts[cursors[index]] = offset + 1
        cursors[index] += 1
        offset += 1 + ((first_rank + index) & length_mask)


@kernel
def group_by_rank(
    codes: np.ndarray,
    segments: np.ndarray,
    first_bucket: int,
    bucket_ranks: np.ndarray,
    layout: BucketLayout,
    scratch: np.ndarray,
    out: tuple[np.ndarray, np.ndarray, np.ndarray],
    groups: np.ndarray,
) -> int:
    """Counting-sort some buckets by rank, and return the number of `groups`, one for each rank.

    `codes` is the output of `scatter_sets`. `segments` has a row per thread, with each bucket's set
    count and start in `codes`. `bucket_ranks` has the first rank of each bucket from `first_bucket`
    on, and the last one's end. `scratch` has an element per rank of a bucket. `out` is (starts,
    lengths, counts) by set.
    """
    start_array, lengths, counts = out
    items, starts, cursors = pointer(codes), pointer(start_array), pointer(scratch)
    length_mask, stop, group_count = ~(-1 << layout.length_bits), 0, 0
    for bucket in range(len(bucket_ranks) - 1):
        ranks = pointer(bucket_ranks) + bucket
        segment = pointer(segments) + 2 * (first_bucket + bucket)
        for index in range(ranks[1] - ranks[0]):
            cursors[index] = 0
        for offset in range(0, segments.size, segments.shape[1]):
            _count_ranks(items, segment + offset, ranks, length_mask, cursors, starts, False)
        for rank in range(ranks[0], ranks[1]):
            size, cursors[rank - ranks[0]] = cursors[rank - ranks[0]], stop
            if size:
                length, count = rank & length_mask, layout.max_count - (rank >> layout.length_bits)
                group = pointer(groups) + GROUP_FIELDS * group_count
                group[FIRST], group[SIZE], group[PREFIX_LENGTH], group[LENGTH] = (
                    stop,
                    size,
                    0,
                    length,
                )
                for row in range(stop, stop + size):
                    pointer(lengths)[row], pointer(counts)[row] = length, count
                stop, group_count = stop + size, group_count + 1
        for offset in range(0, segments.size, segments.shape[1]):
            _count_ranks(items, segment + offset, ranks, length_mask, cursors, starts, True)
    return group_count


@inline_function
def _insertion_sort(items: Pointer, starts: Pointer, size: int, item_count: int) -> None:
    for row in range(1, size):
        start, index = starts[row], row
        while index:
            current, other, column = items + start, items + starts[index - 1], 0
            while column < item_count - 1 and current[column] == other[column]:
                column += 1
            if current[column] >= other[column]:
                break
            starts[index] = starts[index - 1]
            index -= 1
        starts[index] = start


@kernel
def write_group_keys(
    codes: np.ndarray,
    starts: np.ndarray,
    groups: np.ndarray,
    keys: np.ndarray,
    lanes: np.ndarray,
    digits: np.ndarray,
) -> int:
    """Sort the small groups, write a key for each set of the others, and return the key count.

    A key is a set's next items as a mixed-radix number, above the set's index in the group. Each
    column's radix is its range within the group. Groups have disjoint key ranges. `starts` and
    `groups` are updated. `lanes` and `digits` (64 pairs of column and radix) are scratch buffers.
    """
    items, key_data, digit_data = pointer(codes), pointer(keys), pointer(digits)
    lane_count = get_lane_count(items)
    key_bits = 62 - bit_length(len(starts))
    key_count = 0
    for record_index in range(len(groups)):
        group = pointer(groups) + GROUP_FIELDS * record_index
        current, size, column = pointer(starts) + group[FIRST], group[SIZE], group[PREFIX_LENGTH]
        length = group[LENGTH]
        if size <= _MAX_INSERTION_SORT_SIZE or column == length:
            _insertion_sort(
                items + column, current, size if column < length else 0, length - column
            )
            group[SIZE] = 0
            continue
        digit_count, min_value, remaining_range, lane = 0, 0, 1 << key_bits, lane_count
        while column < length:
            if lane == lane_count:
                minimum = maximum = load_vector(items, current[0] + column)
                for row in range(size):
                    block = load_vector(items, current[row] + column)
                    minimum = select_lanes(minimum, block >= minimum, block)
                    maximum = select_lanes(block, block >= maximum, maximum)
                store_vector(pointer(lanes), 0, minimum)
                store_vector(pointer(lanes), lane_count, maximum)
                lane = 0
            radix = pointer(lanes)[lane_count + lane] - pointer(lanes)[lane] + 1
            if radix > remaining_range:
                break
            digit_data[2 * digit_count], digit_data[2 * digit_count + 1] = column, radix
            digit_count += radix > 1
            min_value = min_value * radix + pointer(lanes)[lane] * (radix > 1)
            remaining_range //= radix
            column, lane = column + 1, lane + 1
        group[PREFIX_LENGTH] = column
        index_bits, base = bit_length(size - 1), key_count << (key_bits + 1)
        for row in range(size):
            value, row_items = 0, items + current[row]
            for digit in range(digit_count):
                value = value * digit_data[2 * digit + 1] + row_items[digit_data[2 * digit]]
            key_data[key_count + row] = base + ((value - min_value) << index_bits) + row
        key_count += size
    return key_count


@kernel
def apply_sorted_keys(
    keys: np.ndarray, groups: np.ndarray, starts: np.ndarray, scratch: np.ndarray, ties: np.ndarray
) -> int:
    """Permute `starts` by the sorted `keys`, and return the number of groups written to `ties`.

    Each run of equal keys is such a group. `scratch` needs the length of `starts`.
    """
    key_data, tie_count = pointer(keys), 0
    for record_index in range(len(groups)):
        group = pointer(groups) + GROUP_FIELDS * record_index
        current, size = pointer(starts) + group[FIRST], group[SIZE]
        if size == 0:
            continue
        copy_memory(pointer(scratch), current, size)
        index_bits, first = bit_length(size - 1), 0
        for row in range(size):
            current[row] = pointer(scratch)[key_data[row] & ((1 << index_bits) - 1)]
            if row + 1 == size or (key_data[row] ^ key_data[row + 1]) >> index_bits:
                if row > first:
                    tie = pointer(ties) + GROUP_FIELDS * tie_count
                    tie[FIRST], tie[SIZE] = group[FIRST] + first, row + 1 - first
                    tie[PREFIX_LENGTH], tie[LENGTH] = group[PREFIX_LENGTH], group[LENGTH]
                    tie_count += 1
                first = row + 1
        key_data += size
    return tie_count
