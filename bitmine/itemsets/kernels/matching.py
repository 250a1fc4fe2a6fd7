"""Hashing, lookup and comparison of itemsets. No buffer needs padding.

A set is given by `offsets` and `codes`, as in `FlatSets`, separately or as an `ArrayPair`.
"""

import numpy as np

from bitmine.itemsets.kernels.gather import PREFETCH_DISTANCE
from bitmine.jit import (
    Pointer,
    get_lane_count,
    get_lane_indices,
    inline_function,
    kernel,
    load_packed,
    pointer,
    shift_right,
    sum_lanes,
)
from bitmine.primitives.arrays import are_elements_equal
from bitmine.primitives.csr import ArrayPair, get_csr_pointers
from bitmine.primitives.hash_table import (
    EMPTY_SLOT,
    HASH_MULTIPLIER,
    find_slot,
    mix_hash,
    prefetch_slot,
)
from bitmine.primitives.sorted_array import count_common

# A slot stores a row index in its low bits, below a non-negative tag taken from the set's hash.
_ROW_BITS = 40


@inline_function
def _hash_set(codes: np.ndarray, start: int, stop: int) -> int:
    """The NH hash: a sum of products of salted half words. Saved digests depend on its values."""
    salts = (get_lane_indices() + 1) * HASH_MULTIPLIER
    salts = (salts ^ (salts >> 31)) * HASH_MULTIPLIER
    state = stop - start
    while start < stop:
        words = load_packed(pointer(codes) + start, stop - start, len(codes) - start) + salts
        state += sum_lanes((words & 0xFFFFFFFF) * (words >> 32))
        start += get_lane_count(pointer(codes))
        if start >= stop:
            break
        state = mix_hash(state)
    return state


@kernel
def digest_sets(
    offsets: np.ndarray, codes: np.ndarray, counts: np.ndarray, scratch: np.ndarray
) -> int:
    """Sum the hashes of the (set, count) pairs. `scratch` needs one word for each pair."""
    bounds, count_data, hashes = pointer(offsets), pointer(counts), pointer(scratch)
    for row in range(len(counts)):
        hashes[row] = _hash_set(codes, bounds[row], bounds[row + 1])
    total = 0
    for row in range(len(counts)):  # A separate loop, so that it is vectorised.
        total += mix_hash(mix_hash(mix_hash(hashes[row]) + count_data[row]))
    return total


@inline_function
def _is_same_set(slot: Pointer, key: tuple[int, Pointer, Pointer, Pointer, int]) -> bool:
    tag, indexed_offsets, indexed_codes, items, length = key
    row = slot[0] ^ tag
    return (
        row >> _ROW_BITS == 0
        and indexed_offsets[row + 1] - indexed_offsets[row] == length
        and are_elements_equal(indexed_codes + indexed_offsets[row], items, length)
    )


@kernel
def match_sets(
    indexed: ArrayPair,
    slots: np.ndarray,
    queries: ArrayPair,
    first_row: int,
    out: np.ndarray,
    insert: bool,
) -> None:
    """Write to `out` the row in `indexed` of each of `queries` from `first_row` on, or -1.

    `slots` is a hash table with one word per slot. To fill it, pass `indexed` as `queries` with
    `insert`. The codes of both must have the same dtype.
    """
    indexed_offsets, indexed_codes = get_csr_pointers(indexed)
    offsets, codes = queries
    bounds, results = pointer(offsets) + first_row, pointer(out)
    for index in range(len(out)):
        results[index] = mix_hash(_hash_set(codes, bounds[index], bounds[index + 1]))
    for index in range(len(out)):
        later_hash = results[min(index + PREFETCH_DISTANCE, len(out) - 1)]
        prefetch_slot(pointer(slots), len(slots), 1, later_hash)
        tag = shift_right(results[index], _ROW_BITS + 1) << _ROW_BITS
        items, length = pointer(codes) + bounds[index], bounds[index + 1] - bounds[index]
        key = (tag, indexed_offsets, indexed_codes, items, length)
        slot = find_slot(pointer(slots), len(slots), 1, results[index], _is_same_set, key)
        if insert and slot[0] == EMPTY_SLOT:
            slot[0] = tag | (first_row + index)
        results[index] = -1 if slot[0] == EMPTY_SLOT else slot[0] ^ tag


@kernel
def count_marked(
    offsets: np.ndarray, codes: np.ndarray, is_marked: np.ndarray, out: np.ndarray
) -> None:
    """Write to `out` the sum of `is_marked[item]` over each set's items."""
    bounds = pointer(offsets)
    for row in range(len(out)):
        total = 0
        for index in range(bounds[row], bounds[row + 1]):
            total += pointer(is_marked)[pointer(codes)[index]]
        pointer(out)[row] = total


@kernel
def count_shared(left: ArrayPair, right: ArrayPair, out: np.ndarray) -> None:
    """Write to `out` the size of the intersection of each row's `left` and `right` set."""
    left_offsets, left_codes = get_csr_pointers(left)
    right_offsets, right_codes = get_csr_pointers(right)
    for row in range(len(out)):
        left_start, right_start = left_offsets[row], right_offsets[row]
        pointer(out)[row] = count_common(
            left_codes + left_start,
            left_offsets[row + 1] - left_start,
            right_codes + right_start,
            right_offsets[row + 1] - right_start,
        )


@kernel
def mark_cells(
    offsets: np.ndarray, codes: np.ndarray, column_offsets: np.ndarray, cells: np.ndarray
) -> None:
    """Set the flat element `column_offsets[item] + row` of `cells` for each item of each row."""
    bounds = pointer(offsets)
    for row in range(len(offsets) - 1):
        for index in range(bounds[row], bounds[row + 1]):
            pointer(cells)[pointer(column_offsets)[pointer(codes)[index]] + row] = True
