"""The search for the first superset of an itemset, in an inverted index of itemsets."""

from typing import NamedTuple

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    count_trailing_zeros,
    inline_function,
    kernel,
    load_vector,
    pointer,
)
from bitmine.primitives.bitset import set_bit
from bitmine.primitives.sorting import shell_sort

NOT_FOUND = -1


class InvertedIndex(NamedTuple):
    """The itemsets that contain each item: a bitset for a common item, a sorted list otherwise."""

    occurrence_counts: np.ndarray  # int64 per item
    starts: np.ndarray  # int64 per item: its first word in `bitsets`, or ~(its start in `lists`)
    bitsets: np.ndarray  # uint64, one padded row per common item
    lists: np.ndarray  # int32


@kernel
def index_itemsets(
    offsets: np.ndarray, codes: np.ndarray, first_row: int, index: InvertedIndex
) -> None:
    """Add itemsets, numbered from `first_row`, to `index`, whose counts and bitsets start as 0."""
    bounds, counts = pointer(offsets), pointer(index.occurrence_counts)
    for set_index in range(len(offsets) - 1):
        row = first_row + set_index
        for offset in range(bounds[set_index], bounds[set_index + 1]):
            item = pointer(codes)[offset]
            start = pointer(index.starts)[item]
            if start >= 0:
                set_bit(pointer(index.bitsets) + start, row)
            else:
                pointer(index.lists)[~start + counts[item]] = row
            counts[item] += 1


@inline_function
def _find_first_common_bit(
    words: Pointer, word_count: int, starts: Pointer, item_count: int
) -> int:
    """Return the first bit that is set in all bitsets at `starts`."""
    # After four bitsets a vector is nearly always zero, so that branch is predicted well.
    last = item_count - 1
    first, second = words + starts[0], words + starts[min(1, last)]
    third, fourth = words + starts[min(2, last)], words + starts[min(3, last)]
    for block in range(0, word_count, VECTOR_WORDS):
        rows = load_vector(first, block) & load_vector(second, block)
        rows &= load_vector(third, block) & load_vector(fourth, block)
        index = 4
        while index < item_count and rows != 0:
            rows &= load_vector(words, starts[index] + block)
            index += 1
        if rows != 0:
            word, bits = block + count_trailing_zeros(rows != 0), -1
            for index in range(item_count):
                bits &= words[starts[index] + word]
            return 64 * word + count_trailing_zeros(bits)
    return NOT_FOUND


@inline_function
def _scan_list(index: InvertedIndex, items: Pointer, cursors: Pointer, item_count: int) -> int:
    """Return the first row in the list of `items[0]` that has all items. Advances `cursors`."""
    words, lists = pointer(index.bitsets), pointer(index.lists)
    counts, starts = pointer(index.occurrence_counts), pointer(index.starts)
    for entry in range(~cursors[0], ~cursors[0] + counts[items[0]]):
        row, matched = lists[entry], 1
        while matched < item_count:
            if cursors[matched] >= 0:
                if words[cursors[matched] + (row >> 6)] >> (row & 63) & 1 == 0:
                    break
            else:
                cursor, stop = ~cursors[matched], ~starts[items[matched]] + counts[items[matched]]
                while cursor < stop and lists[cursor] < row:
                    cursor += 1
                if cursor == stop:
                    return NOT_FOUND
                cursors[matched] = ~cursor
                if lists[cursor] > row:
                    break
            matched += 1
        if matched == item_count:
            return row
    return NOT_FOUND


@kernel
def find_first_supersets(
    index: InvertedIndex,
    offsets: np.ndarray,
    codes: np.ndarray,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write to `out` the first row that contains each non-empty itemset, or `NOT_FOUND`.

    `scratch` is overwritten, and needs two int64 per item of the longest itemset.
    """
    bounds, counts, items = pointer(offsets), pointer(index.occurrence_counts), pointer(scratch)
    for query in range(len(out)):
        item_count = bounds[query + 1] - bounds[query]
        starts = items + item_count
        for position in range(item_count):
            item = pointer(codes)[bounds[query] + position]
            items[position] = counts[item] << 32 | item
        shell_sort(items, item_count)  # The rarest items are the most selective.
        for position in range(item_count):
            items[position] &= 0xFFFFFFFF
            starts[position] = pointer(index.starts)[items[position]]
        if starts[0] < 0:
            row = _scan_list(index, items, starts, item_count)
        else:
            word_count = index.bitsets.shape[1]
            row = _find_first_common_bit(pointer(index.bitsets), word_count, starts, item_count)
        pointer(out)[query] = row
