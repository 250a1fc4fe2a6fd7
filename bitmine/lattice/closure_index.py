"""The closure of any itemset: of the closed itemsets that contain it, the most frequent."""

import numpy as np

from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.matching import SetIndex
from bitmine.jit import VECTOR_BITS
from bitmine.lattice.kernels.supersets import (
    NOT_FOUND,
    InvertedIndex,
    find_first_supersets,
    index_itemsets,
)
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import group_by_key
from bitmine.primitives.ranges import split_range
from bitmine.runtime import ExecutionContext, allocate_aligned
from bitmine.runtime.chunks import split_into_chunks

# An item in at most one of this many itemsets gets a list, which is then faster than a bitset.
_SETS_PER_LIST_ENTRY = 256
# Costs in units of one step of a query's scan: a vector of the bitsets, or an entry of a list.
_HASH_COST_PER_SET = 16
_PROJECTION_COST, _PROJECTION_COST_PER_ITEM, _PROJECTION_COST_PER_CODE = 50_000, 10, 4


class ClosureIndex:
    """An inverted index of closed itemsets, which must be ordered by descending support."""

    def __init__(self, closed: FlatSets, item_count: int, context: ExecutionContext) -> None:
        chunks, counts = split_into_chunks(closed.set_count), np.zeros(item_count, np.int64)
        for chunk in chunks:
            np.add.at(counts, closed.get_codes(chunk), 1)
        has_bitset = counts * _SETS_PER_LIST_ENTRY > closed.set_count
        shape = int(has_bitset.sum()), get_bitset_word_count(closed.set_count)
        list_lengths = np.where(has_bitset, 0, counts)
        # The index may outlive the context, so it is checked against the budget but not charged.
        context.reserve_memory(byte_count := 8 * shape[0] * shape[1] + 4 * int(list_lengths.sum()))
        context.release_memory(byte_count)
        list_starts = list_lengths.cumsum() - list_lengths
        starts = np.where(has_bitset, (has_bitset.cumsum() - 1) * shape[1], ~list_starts)
        bitsets, lists = allocate_aligned(shape, np.uint64), np.empty(list_lengths.sum(), np.int32)
        bitsets.fill(0)
        self._closed = closed
        self._index = InvertedIndex(np.zeros_like(counts), starts, bitsets, lists)
        for chunk in chunks:
            index_itemsets(closed.get_bounds(chunk), closed.codes, chunk.start, self._index)

    def find_closure(self, codes: np.ndarray) -> int:
        """Like `find_closures`, for one itemset whose codes may repeat and be in any order."""
        row, scratch = np.empty(1, np.int64), np.empty(2 * len(codes), np.int64)
        find_first_supersets(self._index, np.array([0, len(codes)]), codes, scratch, row)
        return int(row[0])

    def find_closures(self, sets: FlatSets, context: ExecutionContext) -> np.ndarray:
        """Return the row of each non-empty itemset's closure, or -1 if it is not frequent.

        A scan is linear in the number of closed itemsets. So of many queries, the closed ones are
        looked up by hash, and those that share their rarest item scan only its projection.
        """
        closed, counts = self._closed, self._index.occurrence_counts
        scan_cost = 1 + closed.set_count // VECTOR_BITS
        if sets.set_count * scan_cost <= max(
            _PROJECTION_COST, _HASH_COST_PER_SET * closed.set_count
        ):
            return self._scan(sets, context)
        context.reserve_memory(32 * sets.set_count + 8 * len(sets.codes))
        rows = SetIndex(closed, context).find(sets)
        queries = np.flatnonzero(rows == NOT_FOUND).astype(np.int32)
        offsets, codes = take_sets(sets, queries, context)
        keys = counts << 32 | np.arange(len(counts))
        rarest_items = np.minimum.reduceat(keys[codes], offsets[:-1]).astype(np.int32)
        offsets, queries = group_by_key(rarest_items, queries, len(counts))
        code_counts = counts * (4 + len(closed.codes) / max(1, closed.set_count))
        costs = _PROJECTION_COST_PER_CODE * code_counts + _PROJECTION_COST_PER_ITEM * len(counts)
        is_projected = np.diff(offsets) * np.minimum(scan_cost, counts) > costs + _PROJECTION_COST
        is_projected &= 2 * counts < closed.set_count

        def scan_projection(item: int) -> None:
            child_context = context.create_child_context(thread_count=1)
            occurrences, group = (
                self._get_occurrences(item),
                queries[offsets[item] : offsets[item + 1]],
            )
            projection = take_sets(closed, occurrences, child_context)
            index = ClosureIndex(projection, len(counts), child_context)
            found = index._scan(take_sets(sets, group, child_context), child_context)
            rows[group] = np.append(occurrences, NOT_FOUND)[found]

        context.map_tasks(scan_projection, np.flatnonzero(is_projected).tolist())
        others = queries[~is_projected.repeat(np.diff(offsets))]
        rows[others] = self._scan(take_sets(sets, others, context), context)
        return rows

    def _get_occurrences(self, item: int) -> np.ndarray:
        counts, starts, bitsets, lists = self._index
        if starts[item] < 0:
            return lists[~starts[item] :][: counts[item]]
        bitset = bitsets[starts[item] // bitsets.shape[1]].view(np.uint8)
        return np.flatnonzero(np.unpackbits(bitset, bitorder="little").view(bool))

    def _scan(self, sets: FlatSets, context: ExecutionContext) -> np.ndarray:
        rows = np.empty(sets.set_count, np.int64)

        def scan_chunk(span: tuple[int, int]) -> None:
            bounds = sets.get_bounds(chunk := slice(*span))
            scratch = np.empty(2 * np.diff(bounds).max(), np.int64)
            find_first_supersets(self._index, bounds, sets.codes, scratch, rows[chunk])

        query_cost = 64 + self._index.bitsets.shape[1]
        context.map_tasks(scan_chunk, list(split_range(sets.set_count, query_cost)))
        return rows
