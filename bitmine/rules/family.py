"""The itemset family from which rules are generated, and its expansion from closed itemsets."""

import threading
from typing import NamedTuple

import numpy as np

from bitmine.itemsets.flat import FlatSets, concat_sets, get_code_dtype, recode_items, take_sets
from bitmine.itemsets.matching import SetIndex, count_items_among, factorize_first_indices
from bitmine.primitives.hash_table import EMPTY_SLOT, get_slot_count
from bitmine.rules.kernels.expansion import (
    ExpansionOutput,
    ExpansionScratch,
    compact_occurrences,
    extend_itemsets,
    find_parents,
    insert_itemsets,
    intern_suffixes,
)
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array, map_strided, split_into_chunks

_MAX_OCCURRENCES_PER_CALL, _MIN_OCCURRENCES_PER_CALL = 1 << 17, 1 << 12
_WORKSPACE_BYTES_PER_OCCURRENCE = 128  # A thread's buffers, and the temporaries of a batch.


class ItemsetFamily(NamedTuple):
    """Up to some length, either all frequent itemsets, or the generators with their closures.

    The closure of generator `i` is itemset `closure_indices[i]` of `closures`. Sharing them keeps
    the size linear for a long basket, each of whose items is a generator of the whole basket.
    """

    sets: FlatSets
    counts: np.ndarray
    closures: FlatSets | None = None
    closure_indices: np.ndarray = np.empty(0, np.int64)

    @property
    def byte_count(self) -> int:
        arrays = *self.sets, self.counts, *(self.closures or ()), self.closure_indices
        return sum(array.nbytes for array in arrays)


def create_empty_family(item_count: int) -> ItemsetFamily:
    no_sets = matrix_to_sets(np.empty((0, 0), get_code_dtype(item_count)))
    return ItemsetFamily(no_sets, np.empty(0, np.int64))


def matrix_to_sets(matrix: np.ndarray) -> FlatSets:
    """Return the rows of `matrix` as itemsets."""
    return FlatSets(np.arange(len(matrix) + 1) * matrix.shape[1], matrix.ravel())


def flag_subsets(sets: FlatSets, item_flags: np.ndarray, context: ExecutionContext) -> np.ndarray:
    """Return, for each itemset, whether all its items are flagged."""
    return count_items_among(sets, np.flatnonzero(~item_flags), len(item_flags), context) == 0


def restrict_sets(sets: FlatSets, item_flags: np.ndarray, context: ExecutionContext) -> FlatSets:
    """Return the itemsets without the items that are not flagged."""
    item_ids = np.where(item_flags, np.arange(len(item_flags)), -1)
    return recode_items(sets, item_ids, len(item_flags), context)


def merge_families(
    parts: list[ItemsetFamily], item_count: int, context: ExecutionContext
) -> ItemsetFamily:
    """Return the union of families that were mined on overlapping subsets of the items."""
    parts = [part for part in parts if len(part.counts)]
    if len(parts) < 2:
        return parts[0] if parts else create_empty_family(item_count)
    context.reserve_memory(sum(64 * len(part.counts) for part in parts))
    sets = concat_sets([part.sets for part in parts], context)
    first_indices = SetIndex(sets, context).firsts
    distinct = np.flatnonzero(first_indices == np.arange(len(first_indices)))
    counts = np.concatenate([part.counts for part in parts])[distinct]
    if parts[0].closures is None:
        return ItemsetFamily(take_sets(sets, distinct, context), counts)
    # A part has each closure only within its own items, so the parts' closures are united.
    closure_parts = [part.closures for part in parts if part.closures is not None]
    starts = np.cumsum([0, *(closures.set_count for closures in closure_parts[:-1])])
    indices = [part.closure_indices + start for part, start in zip(parts, starts, strict=True)]
    order = np.argsort(first_indices, kind="stable")
    offsets = first_indices[order].searchsorted(np.append(distinct, len(order)))
    combinations = FlatSets(offsets, np.concatenate(indices)[order].astype(np.uint32))
    closure_indices, unique = factorize_first_indices(SetIndex(combinations, context).firsts)
    combinations = take_sets(combinations, unique, context)
    closures = take_sets(concat_sets(closure_parts, context), combinations.codes, context)
    closures = FlatSets(closures.offsets[combinations.offsets], closures.codes)
    closures = recode_items(closures, np.arange(item_count), item_count, context)
    return ItemsetFamily(take_sets(sets, distinct, context), counts, closures, closure_indices)


def _allocate_slots(entry_count: int, context: ExecutionContext) -> np.ndarray:
    slots = allocate_array(get_slot_count(entry_count), np.int32, context)
    slots.fill(EMPTY_SLOT)
    return slots


class ParentIndex:
    """A hash table of distinct itemsets, in which the parents of other itemsets are looked up."""

    def __init__(self, sets: FlatSets, context: ExecutionContext) -> None:
        self._sets = sets.offsets, sets.codes
        self._slots = _allocate_slots(sets.set_count, context)
        for rows in split_into_chunks(sets.set_count):
            context.check_cancelled()
            insert_itemsets(self._sets, self._slots, rows.start, rows.stop)

    def find_parents(self, sets: FlatSets, rows: slice, out: np.ndarray) -> None:
        """For each code of these rows, write the index of its itemset without it, or -1."""
        find_parents(self._sets, self._slots, (*sets,), out, rows.start, rows.stop)


def expand_closed_itemsets(
    closed: ItemsetFamily,
    item_count: int,
    max_len: int,
    context: ExecutionContext,
    *,
    generators_only: bool,
) -> ItemsetFamily:
    """Return the subsets, or only the generators, of `closed` that have up to `max_len` items."""
    if not len(closed.sets.codes):
        return create_empty_family(item_count)
    context.reserve_memory(32 * len(closed.counts))
    order = np.argsort(-closed.counts)
    closed = ItemsetFamily(take_sets(closed.sets, order, context), closed.counts[order])
    expander = _LevelExpander(closed, item_count, context)
    level, set_parts, index_parts = [expander.root], list[FlatSets](), []
    while level and len(set_parts) < max_len:
        children = map_strided(expander.extend_batch, level, context)
        level = [batch for batches in children for batch in batches]
        if level:
            set_parts.append(matrix_to_sets(np.concatenate([batch.items for batch in level])))
            index_parts.append(np.concatenate([batch.get_closure_indices() for batch in level]))
            if generators_only:
                expander.generator_index = ParentIndex(set_parts[-1], context)
                expander.generator_counts = closed.counts[index_parts[-1]]
            if generators_only and len(set_parts) == 1:
                expander.item_counts = np.zeros(item_count, np.int64)
                expander.item_counts[set_parts[0].codes] = expander.generator_counts
    indices = np.concatenate(index_parts)
    family = ItemsetFamily(concat_sets(set_parts, context), closed.counts[indices])
    if generators_only:
        return family._replace(closures=closed.sets, closure_indices=indices)
    return family


class _ExpansionBatch(NamedTuple):
    """Itemsets of one length, with their occurrences in the closed itemsets."""

    items: np.ndarray  # One row per itemset.
    spans: np.ndarray  # One row per itemset: its start and stop in `occurrences`.
    occurrences: np.ndarray

    def get_closure_indices(self) -> np.ndarray:
        return self.occurrences[self.spans[:, 0], 1]

    def select_rows(self, is_selected: np.ndarray) -> "_ExpansionBatch":
        items, spans = (array.compress(is_selected, axis=0) for array in (self.items, self.spans))
        return _ExpansionBatch(items, spans, self.occurrences)


class _LevelExpander:
    """Extends the batches of one level, on any thread."""

    def __init__(self, closed: ItemsetFamily, item_count: int, context: ExecutionContext) -> None:
        self._closed_counts, self._item_count, self._context = closed.counts, item_count, context
        self._thread_state = threading.local()
        sets, suffix_count = closed.sets, 1
        slots = _allocate_slots(len(sets.codes), context)
        suffixes, heads = self._allocate_pairs(len(sets.codes) + 1), np.empty(sets.set_count, "i4")
        for rows in split_into_chunks(sets.set_count):
            context.check_cancelled()
            chunk = sets.get_bounds(rows), sets.codes
            suffix_count = intern_suffixes(chunk, slots, suffixes, suffix_count, heads[rows])
        self._suffixes = suffixes[:suffix_count]
        occurrences = np.column_stack((heads, np.arange(len(heads), dtype=np.int32)))
        no_items, span = np.empty((1, 0), sets.codes.dtype), np.array([[0, len(heads)]], np.int32)
        self.root = _ExpansionBatch(no_items, span, occurrences)
        # The previous level. If it is set, only generators are kept.
        self.generator_index: ParentIndex | None = None
        self.generator_counts = self.item_counts = np.empty(0, np.int64)

    def extend_batch(self, batch: _ExpansionBatch) -> list[_ExpansionBatch]:
        if self.generator_index is not None:
            # An extension is a generator only if it lowers the support, and the last is lowest.
            last_counts = self._closed_counts[batch.occurrences[batch.spans[:, 1] - 1, 1]]
            batch = batch.select_rows(
                last_counts < self._closed_counts[batch.get_closure_indices()]
            )
        scratch, out = self._get_buffers()
        batches, start = [], 0
        while start < len(batch.spans):
            self._context.check_cancelled()
            parent_count, child_count = extend_itemsets(
                self._suffixes,
                batch.occurrences,
                batch.spans[start:],
                self._closed_counts,
                self.item_counts,
                scratch,
                out,
            )
            parents, items = out.children[:child_count, :2].T
            prefixes = batch.items.take(start + parents, axis=0)
            sets = np.column_stack((prefixes, items.astype(prefixes.dtype)))
            children = _ExpansionBatch(sets, out.children[:child_count, 2:].copy(), out.occurrences)
            if self.generator_index is not None:
                is_generator = self._flag_generators(children, self.generator_index)
                children = children.select_rows(is_generator)
            if len(children.items):
                batches.append(self._store_batch(children))
            start += parent_count
        return batches

    def _store_batch(self, batch: _ExpansionBatch) -> _ExpansionBatch:
        """Return `batch` with its own copy of the occurrences that it uses."""
        self._context.add_results(len(batch.items))
        # The batch and its copy in the level, with offsets, indices and counts.
        self._context.reserve_memory(2 * batch.items.nbytes + 40 * len(batch.items))
        occurrence_count = int((batch.spans[:, 1] - batch.spans[:, 0]).sum())
        occurrences = self._context.allocate((occurrence_count, 2), np.int32)
        source, target = batch.occurrences.view(np.int64), occurrences.view(np.int64)
        compact_occurrences(source, batch.spans, target)
        return batch._replace(occurrences=occurrences)

    def _flag_generators(self, batch: _ExpansionBatch, index: ParentIndex) -> np.ndarray:
        parents = np.empty(batch.items.shape, np.int32)
        index.find_parents(matrix_to_sets(batch.items), slice(0, len(parents)), parents.ravel())
        counts = self._closed_counts[batch.get_closure_indices()]
        return ((self.generator_counts[parents] > counts[:, None]) & (parents >= 0)).all(axis=1)

    def _get_buffers(self) -> tuple[ExpansionScratch, ExpansionOutput]:
        if not hasattr(self._thread_state, "buffers"):
            suffix_count, item_count = len(self._suffixes), self._item_count
            capacity = _MAX_OCCURRENCES_PER_CALL
            # Together, the threads' workspaces take at most an eighth of a small budget.
            bytes_per_occurrence = 8 * _WORKSPACE_BYTES_PER_OCCURRENCE * self._context.thread_count
            while capacity > _MIN_OCCURRENCES_PER_CALL and self._context.has_memory_limit_below(
                capacity * bytes_per_occurrence
            ):
                capacity //= 2
            self._context.reserve_memory(12 * suffix_count + 24 * item_count)
            scratch = ExpansionScratch(
                last_visits=np.zeros(suffix_count, np.int32),
                visit_count=np.zeros(1, np.int64),
                reached=self._allocate_pairs(suffix_count),
                item_cursors=np.zeros(item_count, np.int64),
            )
            out = ExpansionOutput(
                children=np.empty((capacity + item_count, 4), np.int32),
                occurrences=np.empty((capacity + suffix_count, 2), np.int32),
                max_occurrences=capacity,
            )
            self._thread_state.buffers = scratch, out
        return self._thread_state.buffers

    def _allocate_pairs(self, pair_count: int) -> np.ndarray:
        return allocate_array(2 * pair_count, np.int32, self._context).reshape(-1, 2)
