"""Support counting for given itemsets. An empty `weights` array means that every weight is 1."""

from typing import NamedTuple

import numpy as np

from bitmine.jit import (
    VECTOR_WORDS,
    Pointer,
    broadcast,
    count_trailing_zeros,
    inline_function,
    kernel,
    load_vector,
    pointer,
    popcount_lanes,
    store_vector,
    sum_lanes,
)


class HybridTidsets(NamedTuple):
    """The tidset of each item, as a bitset or as a sorted list."""

    bitset_indices: np.ndarray  # The item's row of `bits`, or -1 if it has a list.
    bits: np.ndarray
    offsets: np.ndarray  # The item's range of `tids`.
    tids: np.ndarray
    all_rows: np.ndarray  # The bitset of the empty itemset.
    weights: np.ndarray


@inline_function
def compute_tidset_support(bitset: Pointer, word_count: int, weights: np.ndarray) -> int:
    if len(weights) == 0:
        lanes = broadcast(bitset, 0)
        for block in range(0, word_count, VECTOR_WORDS):
            lanes += popcount_lanes(load_vector(bitset, block))
        return sum_lanes(lanes)
    support = 0
    for word_index in range(word_count):
        word = bitset[word_index]
        while word:
            support += pointer(weights)[word_index * 64 + count_trailing_zeros(word)]
            word &= word - 1
    return support


@kernel
def compute_bitset_supports(bits: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Write the support count of the tidset `bits[i]` to `counts[i]`."""
    item_count, word_count = bits.shape
    for item in range(item_count):
        bitset = pointer(bits) + item * word_count
        pointer(counts)[item] = compute_tidset_support(bitset, word_count, weights)


@inline_function
def _find_shortest_list(tidsets: HybridTidsets, items: Pointer, length: int) -> int:
    """Return the item with the shortest tid list, or -1 if all items have bitsets."""
    offsets, best_item, best_size = pointer(tidsets.offsets), -1, 1 << 62
    for index in range(length):
        size = offsets[items[index] + 1] - offsets[items[index]]
        if pointer(tidsets.bitset_indices)[items[index]] < 0 and size < best_size:
            best_item, best_size = items[index], size
    return best_item


@inline_function
def _contains_tid(tidsets: HybridTidsets, item: int, tid: int) -> bool:
    bitset_index = pointer(tidsets.bitset_indices)[item]
    if bitset_index >= 0:
        word = pointer(tidsets.bits)[bitset_index * len(tidsets.all_rows) + (tid >> 6)]
        return (word >> (tid & 63)) & 1 != 0
    tids, first = pointer(tidsets.tids), pointer(tidsets.offsets)[item]
    size = pointer(tidsets.offsets)[item + 1] - first
    while size > 1:
        half = size >> 1
        first += half if tids[first + half] <= tid else 0
        size -= half
    return tids[first] == tid


@inline_function
def _intersect_item_bitsets(
    tidsets: HybridTidsets, items: Pointer, length: int, cover: Pointer
) -> None:
    word_count, left = len(tidsets.all_rows), pointer(tidsets.all_rows)
    for index in range(max(length, 1)):
        right = left
        if length:
            bitset_index = pointer(tidsets.bitset_indices)[items[index]]
            right = pointer(tidsets.bits) + bitset_index * word_count
        for block in range(0, word_count, VECTOR_WORDS):
            store_vector(cover, block, load_vector(left, block) & load_vector(right, block))
        left = cover


@kernel
def count_itemset_supports(
    tidsets: HybridTidsets,
    offsets: np.ndarray,
    codes: np.ndarray,
    counts: np.ndarray,
    covers: np.ndarray,
) -> None:
    """Add the support count of each itemset of the CSR arrays `offsets` and `codes` to `counts`.

    `covers` has one zeroed bitset per itemset and receives its tidset, or is one bitset of scratch.
    """
    word_count, weights = len(tidsets.all_rows), tidsets.weights
    stride = word_count if len(covers) > 1 else 0
    for itemset in range(len(counts)):
        items = pointer(codes) + pointer(offsets)[itemset]
        length = pointer(offsets)[itemset + 1] - pointer(offsets)[itemset]
        cover = pointer(covers) + itemset * stride
        rarest = _find_shortest_list(tidsets, items, length)
        if rarest < 0:
            _intersect_item_bitsets(tidsets, items, length, cover)
            pointer(counts)[itemset] += compute_tidset_support(cover, word_count, weights)
            continue
        for entry in range(pointer(tidsets.offsets)[rarest], pointer(tidsets.offsets)[rarest + 1]):
            tid, index = pointer(tidsets.tids)[entry], 0
            while index < length and (
                items[index] == rarest or _contains_tid(tidsets, items[index], tid)
            ):
                index += 1
            if index == length:
                cover[tid >> 6] |= 1 << (tid & 63)
                pointer(counts)[itemset] += pointer(weights)[tid] if len(weights) else 1
