"""Sorts of integers: by radix, and for kernels in place, by ranking and through a bitmap."""

import numpy as np

from bitmine.jit import (
    Pointer,
    broadcast,
    compare_lanes_greater,
    count_trailing_zeros,
    extract_lane,
    get_lane_count,
    inline_function,
    load_vector,
    pointer,
)
from bitmine.primitives.bitset import append_set_bits, set_bit

_MAX_RANK_SORT_LENGTH = 96
_MIN_RADIX_SORT_LENGTH = 500


def argsort_integers(keys: np.ndarray) -> np.ndarray:
    """Return the stable order of integers. NumPy sorts by radix only if they have 16 bits."""
    if len(keys) > _MIN_RADIX_SORT_LENGTH and keys.max() - (min_key := keys.min()) < 1 << 16:
        keys = (keys - min_key).astype(np.uint16)
    return keys.argsort(kind="stable")


@inline_function
def shell_sort(values: Pointer, length: int) -> None:
    """Sort in place, without padding. For up to 9 elements this is an insertion sort."""
    gap = 1
    while gap * 9 < length:
        gap = 3 * gap + 1
    while gap:
        for unsorted_index in range(gap, length):
            value, index = values[unsorted_index], unsorted_index
            while index >= gap and values[index - gap] > value:
                values[index] = values[index - gap]
                index -= gap
            values[index] = value
        gap //= 3


@inline_function
def sort_distinct(source: Pointer, target: Pointer, length: int) -> None:
    """Sort distinct non-negative integers into `target`, by merging rank-sorted runs.

    `source` needs one vector of padding, and is overwritten.
    """
    run_length, start = length, 0
    while run_length > _MAX_RANK_SORT_LENGTH:
        run_length = (run_length + 1) >> 1
    while start < length:
        _sort_by_rank(source + start, target + start, min(run_length, length - start))
        start += run_length
    while run_length < length:
        for index in range(length):
            source[index] = target[index]
        for start in range(0, length, 2 * run_length):
            stop = min(2 * run_length, length - start)
            _merge_runs(source + start, min(run_length, stop), stop, target + start)
        run_length *= 2


@inline_function
def _sort_by_rank(source: Pointer, target: Pointer, length: int) -> None:
    """Write each value at its rank, the number of smaller values, which is counted branch-free."""
    for start in range(0, length, get_lane_count(source)):
        values, ranks = load_vector(source, start), broadcast(source, 0)
        for index in range(length):
            ranks += compare_lanes_greater(values, source[index])
        for lane in range(min(get_lane_count(source), length - start)):
            target[extract_lane(ranks, lane)] = source[start + lane]


@inline_function
def _merge_runs(source: Pointer, middle: int, stop: int, target: Pointer) -> None:
    """Merge the sorted runs `source[:middle]` and `source[middle:stop]` into `target`."""
    is_reversed = source[stop - 1] < source[0]
    if is_reversed or middle == stop or source[middle - 1] < source[middle]:
        rotation = middle * is_reversed  # The runs do not overlap, as with nested items.
        for index in range(stop):
            target[index] = source[rotation + index - stop * (rotation + index >= stop)]
        return
    left, right = 0, middle
    for index in range(stop):
        takes_left = (right == stop) | ((left < middle) & (source[left] < source[right]))
        target[index] = source[right + (left - right) * takes_left]
        left += takes_left
        right += not takes_left


def allocate_bitmap_set(value_limit: int) -> np.ndarray:
    """Return an empty set of integers in `range(value_limit)`, as a two-level bitmap.

    The first 1/65 of the array has one bit per word of the rest, which has one bit per value.
    """
    return np.zeros(65 * (value_limit // 4096 + 1), np.int64)


@inline_function
def insert_value(bitmap_set: np.ndarray, value: int) -> None:
    set_bit(pointer(bitmap_set), value >> 6)
    set_bit(pointer(bitmap_set) + len(bitmap_set) // 65, value)


@inline_function
def extract_sorted_values(bitmap_set: np.ndarray, out: Pointer) -> int:
    """Write the values to `out` in ascending order, clear the set, and return their number."""
    summary = pointer(bitmap_set)
    words = summary + len(bitmap_set) // 65
    length = 0
    for summary_index in range(len(bitmap_set) // 65):
        nonzero_words = summary[summary_index]
        summary[summary_index] = 0
        while nonzero_words:
            word = 64 * summary_index + count_trailing_zeros(nonzero_words)
            length = append_set_bits(words[word], 64 * word, out, length)
            words[word] = 0
            nonzero_words &= nonzero_words - 1
    return length
