"""Expansion of closed itemsets into their subsets, and the lookup of each itemset's parents.

An itemset's support is that of its first superset, with the closed itemsets by descending support.
An itemset is extended only by later items, so of each superset it needs only the suffix after its
own last item, and of equal suffixes only the first. An occurrence is a pair of a suffix index and
a closed itemset index.

A parent is a subset with one item less. An itemset's hash is a sum over its items, so a parent's
hash takes one subtraction.
"""

from typing import NamedTuple

import numpy as np

from bitmine.jit import Pointer, inline_function, kernel, pointer, shift_right
from bitmine.primitives.csr import ArrayPair, get_csr_pointers
from bitmine.primitives.hash_table import (
    EMPTY_SLOT,
    HASH_MULTIPLIER,
    find_empty_slot,
    find_slot,
    mix_hash,
    prefetch_slot,
)

_STEPS_PER_CALL = 1 << 21
_PRUNED = 1 << 62  # The cursor of an item that gives no child.


class ExpansionScratch(NamedTuple):
    last_visits: np.ndarray  # int32 per suffix, initially 0: the last visit that reached it
    visit_count: np.ndarray  # One int64, initially 0.
    reached: np.ndarray  # int32, capacity for one occurrence per suffix
    item_cursors: np.ndarray  # int64 per item, zero between visits


class ExpansionOutput(NamedTuple):
    """Beyond `max_occurrences` rows, these have one per item and one per suffix."""

    children: np.ndarray  # int32 rows: parent index, item, start and stop in `occurrences`
    occurrences: np.ndarray  # int32
    max_occurrences: int


@inline_function
def _hash_item(item: int) -> int:
    """Return 40 bits, so that a sum over an itemset does not overflow."""
    return shift_right(mix_hash((item + 1) * HASH_MULTIPLIER), 24)


@inline_function
def _hash_itemset(items: Pointer, length: int) -> int:
    hash_value = 0
    for index in range(length):
        hash_value += _hash_item(items[index])
    return hash_value


@inline_function
def _is_parent(slot: Pointer, key: tuple[Pointer, Pointer, Pointer, int, int]) -> bool:
    offsets, codes, child_items, length, omitted_index = key
    start = offsets[slot[0]]
    if offsets[slot[0] + 1] - start != length:
        return False
    difference = 0
    for index in range(length):
        difference |= codes[start + index] ^ child_items[index + (index >= omitted_index)]
    return difference == 0


@kernel
def insert_itemsets(sets: ArrayPair, slots: np.ndarray, start: int, stop: int) -> None:
    """Insert the indices `start:stop` of the distinct `sets` into the hash table `slots`."""
    offsets, codes = get_csr_pointers(sets)
    for index in range(start, stop):
        hash_value = _hash_itemset(codes + offsets[index], offsets[index + 1] - offsets[index])
        find_empty_slot(pointer(slots), len(slots), 1, hash_value)[0] = index


@kernel
def find_parents(
    indexed: ArrayPair, slots: np.ndarray, sets: ArrayPair, out: np.ndarray, start: int, stop: int
) -> None:
    """For each code of `sets[start:stop]`, find its itemset without that item in `indexed`.

    `slots` is the hash table of `indexed`. `out`, aligned with the codes, gets the index or -1.
    """
    indexed_offsets, indexed_codes = get_csr_pointers(indexed)
    (offsets, codes), table = get_csr_pointers(sets), pointer(slots)
    for set_index in range(start, stop):
        items, parents = codes + offsets[set_index], pointer(out) + offsets[set_index]
        length = offsets[set_index + 1] - offsets[set_index]
        hash_value = _hash_itemset(items, length)
        for index in range(length):
            prefetch_slot(table, len(slots), 1, hash_value - _hash_item(items[index]))
        for index in range(length):
            key = indexed_offsets, indexed_codes, items, length - 1, index
            parent_hash = hash_value - _hash_item(items[index])
            parents[index] = find_slot(table, len(slots), 1, parent_hash, _is_parent, key)[0]


@inline_function
def _is_same_suffix(slot: Pointer, key: tuple[Pointer, int, int]) -> bool:
    suffixes, item, rest = key
    return suffixes[2 * slot[0]] == item and suffixes[2 * slot[0] + 1] == rest


@kernel
def intern_suffixes(
    sets: ArrayPair, slots: np.ndarray, suffixes: np.ndarray, suffix_count: int, heads: np.ndarray
) -> int:
    """Append the new suffixes of `sets` to `suffixes` and `slots`; return the new `suffix_count`.

    A row of `suffixes` is an item and the index of the suffix after it. Row 0 is the empty suffix.
    `heads` gets the index of the suffix that is each whole itemset.
    """
    offsets, codes = get_csr_pointers(sets)
    rows = pointer(suffixes)
    for set_index in range(len(heads)):
        rest = 0
        for index in range(offsets[set_index + 1] - 1, offsets[set_index] - 1, -1):
            item = codes[index]
            hash_value, key = _hash_item(item) + rest, (rows, item, rest)
            slot = find_slot(pointer(slots), len(slots), 1, hash_value, _is_same_suffix, key)
            if slot[0] == EMPTY_SLOT:
                slot[0] = suffix_count
                rows[2 * suffix_count], rows[2 * suffix_count + 1] = item, rest
                suffix_count += 1
            rest = slot[0]
        pointer(heads)[set_index] = rest
    return suffix_count


@inline_function
def _visit_suffixes(
    suffixes: Pointer, occurrences: Pointer, start: int, stop: int, scratch: ExpansionScratch
) -> int:
    """List each suffix within `occurrences[start:stop]` once, and return their number.

    Each suffix decrements the cursor of its first item.
    """
    last_visits, reached = pointer(scratch.last_visits), pointer(scratch.reached)
    pointer(scratch.visit_count)[0] += 1
    visit, reached_count = pointer(scratch.visit_count)[0], 0
    for index in range(start, stop):
        suffix, closed_index = occurrences[2 * index], occurrences[2 * index + 1]
        while suffix and last_visits[suffix] != visit:
            last_visits[suffix] = visit
            reached[2 * reached_count], reached[2 * reached_count + 1] = suffix, closed_index
            reached_count += 1
            pointer(scratch.item_cursors)[suffixes[2 * suffix]] -= 1
            suffix = suffixes[2 * suffix + 1]
    return reached_count


@kernel
def extend_itemsets(
    suffixes: np.ndarray,
    occurrences: np.ndarray,
    spans: np.ndarray,
    closed_counts: np.ndarray,
    item_counts: np.ndarray,
    scratch: ExpansionScratch,
    out: ExpansionOutput,
) -> tuple[int, int]:
    """Extend itemsets by each later item, by occurrence deliver, until `out` is full.

    A row of `spans` is one itemset's start and stop in `occurrences`. Return the numbers of
    itemsets processed and of children written.

    `closed_counts` and `item_counts` are int64 supports. Unless `item_counts` is empty,
    a child with the support of its parent or of its new item is pruned: it is no generator.
    """
    rows, reached = pointer(suffixes), pointer(scratch.reached)
    cursors, children = pointer(scratch.item_cursors), pointer(out.children)
    supports, can_prune = pointer(closed_counts), len(item_counts) > 0
    parent = child_count = occurrence_count = step_count = 0
    while (
        parent < len(spans)
        and occurrence_count <= out.max_occurrences
        and step_count < _STEPS_PER_CALL
    ):
        span = pointer(spans) + 2 * parent
        parent_support = supports[pointer(occurrences)[2 * span[0] + 1]]
        reached_count = _visit_suffixes(rows, pointer(occurrences), span[0], span[1], scratch)
        for index in range(reached_count):
            suffix = reached[2 * index]
            item = rows[2 * suffix]
            if can_prune and cursors[item] < 0:  # The first occurrence is the child's closure.
                support = supports[reached[2 * index + 1]]
                if support >= min(parent_support, pointer(item_counts)[item]):
                    cursors[item] = _PRUNED
            if cursors[item] == _PRUNED:
                continue
            if cursors[item] < 0:  # Turn the negated count into the child's write position.
                child = children + 4 * child_count
                child[0], child[1] = parent, item
                child[2], child[3] = occurrence_count, occurrence_count - cursors[item]
                cursors[item], occurrence_count = occurrence_count, child[3]
                child_count += 1
            occurrence = pointer(out.occurrences) + 2 * cursors[item]
            occurrence[0], occurrence[1] = rows[2 * suffix + 1], reached[2 * index + 1]
            cursors[item] += 1
        for index in range(reached_count):
            cursors[rows[2 * reached[2 * index]]] = 0
        parent, step_count = parent + 1, step_count + reached_count
    return parent, child_count


@kernel
def compact_occurrences(source: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    """Copy the `spans` of the int64 `source` to `out`, without gaps, and update `spans`."""
    bounds, length = pointer(spans), 0
    for row in range(len(spans)):
        start, stop = bounds[2 * row], bounds[2 * row + 1]
        bounds[2 * row], bounds[2 * row + 1] = length, length + stop - start
        for index in range(start, stop):
            pointer(out)[length] = pointer(source)[index]
            length += 1
