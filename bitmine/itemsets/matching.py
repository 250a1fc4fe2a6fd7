"""Lookup, comparison and row-wise set operations for `FlatSets` with the same labels."""

import numpy as np

from bitmine.itemsets.flat import FlatSets, concat_sets, recode_items, take_sets
from bitmine.itemsets.kernels.matching import count_marked, count_shared, match_sets
from bitmine.itemsets.ordering import compute_result_order
from bitmine.primitives.csr import compute_offsets
from bitmine.primitives.hash_table import EMPTY_SLOT
from bitmine.primitives.sorting import argsort_integers
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, map_chunks, split_into_chunks


class SetIndex:
    """A hash index of sets. `firsts[row]` is the first row that contains the same set."""

    def __init__(self, sets: FlatSets, context: ExecutionContext | None = None) -> None:
        self._sets, self._context = (sets.offsets, sets.codes), context
        slot_count = 1 << (3 * sets.set_count // 2 + 64).bit_length()
        self._slots = allocate_array(slot_count, np.int64, context)
        self._slots.fill(EMPTY_SLOT)
        self.firsts = allocate_array(sets.set_count, np.int64, context)
        for rows in split_into_chunks(sets.set_count):
            match_sets(self._sets, self._slots, self._sets, rows.start, self.firsts[rows], True)

    def find(self, sets: FlatSets) -> np.ndarray:
        """Return the first indexed row that equals each of `sets`, or -1."""
        queries = (sets.offsets, sets.codes.astype(self._sets[1].dtype, copy=False))
        found = allocate_array(sets.set_count, np.int64, self._context)

        def find_chunk(rows: slice) -> None:
            match_sets(self._sets, self._slots, queries, rows.start, found[rows], False)

        map_chunks(find_chunk, sets.set_count, self._context)
        return found


def factorize_first_indices(firsts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's group number and the distinct rows, given `SetIndex.firsts`."""
    is_first = firsts == np.arange(len(firsts))
    return (np.cumsum(is_first) - 1).take(firsts), np.flatnonzero(is_first)


def count_earlier_duplicates(keys: np.ndarray) -> np.ndarray:
    """Return, for each index, the number of lower indices with an equal integer key."""
    order = argsort_integers(keys)
    sorted_keys, counts = keys[order], np.empty_like(order)
    counts[order] = np.arange(len(keys)) - sorted_keys.searchsorted(sorted_keys)
    return counts


def compute_dense_ranks(sets: FlatSets) -> np.ndarray:
    """Return each set's rank among the distinct sets, by length and then by item ids."""
    group_numbers, distinct_rows = factorize_first_indices(SetIndex(sets).firsts)
    if len(distinct_rows) < sets.set_count:
        sets = take_sets(sets, distinct_rows)
    order = compute_result_order(sets, np.zeros(sets.set_count, np.int64))
    ranks = np.empty(sets.set_count, np.int64)
    ranks[order] = np.arange(sets.set_count)
    return ranks.take(group_numbers)


def count_items_among(
    sets: FlatSets, item_ids: np.ndarray, item_count: int, context: ExecutionContext | None = None
) -> np.ndarray:
    """Return how many of each set's items are in `item_ids`."""
    is_marked, out = (
        np.zeros(item_count, np.uint8),
        allocate_array(sets.set_count, np.int64, context),
    )
    is_marked[item_ids] = 1

    def count_chunk(rows: slice) -> None:
        count_marked(sets.get_bounds(rows), sets.codes, is_marked, out[rows])

    map_chunks(count_chunk, len(out), context)
    return out


def count_shared_items(left: FlatSets, right: FlatSets) -> np.ndarray:
    """Return the size of the intersection of each row's two sets."""

    def count_chunk(rows: slice) -> None:
        left_bounds, right_bounds = left.get_bounds(rows), right.get_bounds(rows)
        count_shared((left_bounds, left.codes), (right_bounds, right.codes), out[rows])

    out = np.empty(left.set_count, np.int64)
    map_chunks(count_chunk, len(out))
    return out


def compute_union(left: FlatSets, right: FlatSets, item_count: int) -> FlatSets:
    interleaved_rows = np.arange(2 * left.set_count).reshape(2, -1).T.ravel()
    codes = take_sets(concat_sets([left, right]), interleaved_rows).codes
    unsorted = FlatSets(left.offsets + right.offsets, codes)
    return recode_items(unsorted, np.arange(item_count), item_count)


def compute_intersection(left: FlatSets, right: FlatSets, item_count: int) -> FlatSets:
    return _select_codes(left, _find_shared_codes(left, right, item_count))


def compute_difference(left: FlatSets, right: FlatSets, item_count: int) -> FlatSets:
    return _select_codes(left, ~_find_shared_codes(left, right, item_count))


def _find_shared_codes(left: FlatSets, right: FlatSets, item_count: int) -> np.ndarray:
    """Return, for each element of `left.codes`, whether the same row of `right` contains it."""
    row_keys = np.arange(left.set_count) * item_count
    left_keys, right_keys = (
        row_keys.repeat(sets.get_lengths()) + sets.codes for sets in (left, right)
    )
    return np.append(right_keys, -1)[right_keys.searchsorted(left_keys)] == left_keys


def _select_codes(sets: FlatSets, is_selected: np.ndarray) -> FlatSets:
    return FlatSets(compute_offsets(is_selected)[sets.offsets], sets.codes[is_selected])
