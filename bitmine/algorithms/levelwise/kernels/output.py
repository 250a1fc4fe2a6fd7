"""Output kernels: deduplication of closures, and recoding of ranks as item positions.

A slot of the closure hash table is (offset in `arena`, hash). The int32 `arena` stores each closure
as its length followed by its items.
"""

import numpy as np

from bitmine.algorithms.levelwise.kernels.records import Candidates
from bitmine.jit import Pointer, inline_function, kernel, pointer, short_loops_kernel
from bitmine.primitives.arrays import are_elements_equal
from bitmine.primitives.csr import ArrayPair, CsrArrays, get_csr_pointers
from bitmine.primitives.hash_table import (
    EMPTY_SLOT,
    find_empty_slot,
    find_slot,
    mix_hash,
    prefetch_slot,
)
from bitmine.primitives.sorting import extract_sorted_values, insert_value

SLOT_SIZE = 2
_PREFETCH_DISTANCE = 8


@kernel
def recode_sets(
    sets: CsrArrays,
    indices: np.ndarray,
    positions: np.ndarray,
    added_positions: np.ndarray,
    bitmap_set: np.ndarray,
    out: ArrayPair,
) -> None:
    """Write the `sets` at `indices` to `out`, as sorted `positions[item]` plus `added_positions`.

    `bitmap_set` is empty scratch. The first offset of `out` must be set.
    """
    offsets, (out_offsets, out_codes) = pointer(sets.offsets), get_csr_pointers(out)
    for row in range(len(indices)):
        index = pointer(indices)[row]
        for entry in range(offsets[index], offsets[index + 1]):
            insert_value(bitmap_set, pointer(positions)[pointer(sets.items)[entry]])
        for entry in range(len(added_positions)):
            insert_value(bitmap_set, pointer(added_positions)[entry])
        length = extract_sorted_values(bitmap_set, out_codes + out_offsets[row])
        out_offsets[row + 1] = out_offsets[row] + length


@short_loops_kernel
def recode_candidates(
    candidates: Candidates,
    counts: np.ndarray,
    min_count: int,
    positions: np.ndarray,
    prefixes: np.ndarray,
    codes: np.ndarray,
) -> int:
    """Write the candidates that reach `min_count` to the rows of `codes`, and return their number.

    An itemset is its row of `prefixes`, which has sorted positions, with `positions[item]`.
    `counts` is compacted to match. `codes` needs one row per candidate.
    """
    offsets, items = pointer(candidates.offsets), pointer(candidates.items)
    prefix_length, set_count = prefixes.shape[1], 0
    for row in range(len(prefixes)):
        prefix = pointer(prefixes) + row * prefix_length
        for candidate in range(offsets[row], offsets[row + 1]):
            count = pointer(counts)[candidate]
            if count < min_count:
                continue
            itemset = pointer(codes) + set_count * (prefix_length + 1)
            position = pointer(positions)[items[candidate]]
            for index in range(prefix_length):
                itemset[index], position = (
                    min(prefix[index], position),
                    max(prefix[index], position),
                )
            itemset[prefix_length], pointer(counts)[set_count] = position, count
            set_count += 1
    return set_count


@kernel
def hash_closures(closures: CsrArrays, indices: np.ndarray, out: np.ndarray) -> None:
    """Write a 64-bit hash of each of the `closures` at `indices` to `out`."""
    offsets = pointer(closures.offsets)
    for row in range(len(indices)):
        index, hash_value = pointer(indices)[row], 0
        for entry in range(offsets[index], offsets[index + 1]):
            hash_value = mix_hash(hash_value + pointer(closures.items)[entry] + 1)
        pointer(out)[row] = hash_value


@inline_function
def _is_same_closure(slot: Pointer, key: tuple[int, Pointer, int, Pointer]) -> bool:
    hash_value, items, length, arena = key
    if slot[1] != hash_value or arena[slot[0]] != length:
        return False
    return are_elements_equal(arena + (slot[0] + 1), items, length)


@short_loops_kernel
def insert_closures(
    closures: CsrArrays,
    indices: np.ndarray,
    hashes: np.ndarray,
    table: np.ndarray,
    arena: np.ndarray,
    arena_size: int,
) -> tuple[int, int]:
    """Insert the `closures` at `indices`, and move the indices of the new ones to the front.

    `table` and `arena` must have capacity for all. Return the number of new closures, and the new
    `arena_size`.
    """
    offsets, slots, stored, new_count = pointer(closures.offsets), pointer(table), pointer(arena), 0
    for row in range(len(indices)):
        later_row = min(row + _PREFETCH_DISTANCE, len(indices) - 1)
        prefetch_slot(slots, len(table), SLOT_SIZE, pointer(hashes)[later_row])
        index, hash_value = pointer(indices)[row], pointer(hashes)[row]
        items, length = (
            pointer(closures.items) + offsets[index],
            offsets[index + 1] - offsets[index],
        )
        key = hash_value, items, length, stored
        slot = find_slot(slots, len(table), SLOT_SIZE, hash_value, _is_same_closure, key)
        if slot[0] == EMPTY_SLOT:
            slot[0], slot[1], stored[arena_size] = arena_size, hash_value, length
            for entry in range(length):
                stored[arena_size + 1 + entry] = items[entry]
            arena_size += 1 + length
            pointer(indices)[new_count] = index
            new_count += 1
    return new_count, arena_size


@kernel
def rehash_closures(slots: np.ndarray, out: np.ndarray) -> None:
    """Insert the occupied `slots` into the larger table `out`."""
    for index in range(len(slots)):
        old_slot = pointer(slots) + SLOT_SIZE * index
        if old_slot[0] != EMPTY_SLOT:
            slot = find_empty_slot(pointer(out), len(out), SLOT_SIZE, old_slot[1])
            slot[0], slot[1] = old_slot[0], old_slot[1]
