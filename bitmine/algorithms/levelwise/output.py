"""Reporting of frequent itemsets, generators or distinct closures to the collector."""

import threading
from collections.abc import Iterator

import numpy as np

from bitmine.algorithms.levelwise.backends import CountingBackend
from bitmine.algorithms.levelwise.kernels.output import (
    SLOT_SIZE,
    hash_closures,
    insert_closures,
    recode_candidates,
    recode_sets,
    rehash_closures,
)
from bitmine.algorithms.levelwise.kernels.records import Candidates, LevelItemsets
from bitmine.algorithms.levelwise.levels import take_itemsets
from bitmine.algorithms.levelwise.ranked_database import RankedDatabase
from bitmine.algorithms.problem import Collector, Problem
from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.primitives.csr import CsrArrays
from bitmine.primitives.hash_table import EMPTY_SLOT
from bitmine.primitives.ranges import split_range
from bitmine.primitives.sorting import allocate_bitmap_set
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array


class ItemsetReporter:
    """Reports the results that meet a problem's constraints. Closures need a `closure_backend`."""

    def __init__(
        self,
        problem: Problem,
        collector: Collector,
        database: RankedDatabase,
        closure_backend: CountingBackend | None,
    ) -> None:
        self._problem, self._collector = problem, collector
        self._database, self._closure_backend = database, closure_backend
        self._reported_closures = ClosureHashSet(database.context)
        # The search for frequent itemsets omits the included items.
        included = problem.include if problem.family == "frequent" else ()
        self._added_positions = np.array(included, np.int64)
        self._is_included = None
        if problem.include and problem.family == "generators":
            self._is_included = np.isin(database.positions, problem.include)

    def report_included_itemset(self) -> None:
        """Report `include` itself if it is a frequent itemset that the search omits."""
        counts, length = np.array([self._database.source.total_weight]), len(self._added_positions)
        if length and self._select_results(length, counts)[0]:
            empty_set = CsrArrays(np.zeros(2, np.int64), np.empty(0, np.int32))
            self._collector.add(self._recode(empty_set, np.zeros(1, np.int64)), counts)

    def report_batch(self, itemsets: LevelItemsets) -> np.ndarray | int:
        """Report a batch. Return, per itemset, the minimum length of a result from a superset."""
        if self._problem.family == "closed":
            return self._report_closures(itemsets) + 1
        length, missing_counts = itemsets.sets.shape[1] + len(self._added_positions), 0
        is_selected = self._select_results(length, itemsets.counts)
        if self._is_included is not None:
            included_counts = self._is_included[itemsets.sets].sum(axis=1)
            missing_counts = len(self._problem.include) - included_counts
            is_selected &= missing_counts == 0
        if is_selected.any():
            self._report_itemsets(itemsets, is_selected)
        return length + np.maximum(missing_counts, 1)

    def is_last_frequent_level(self, length: int) -> bool:
        """Return whether candidates of `length` items need neither pruning nor storage."""
        is_last = length + len(self._added_positions) == self._problem.max_len
        return is_last and self._problem.family == "frequent"

    def report_candidates(self, candidates: Candidates, counts: np.ndarray) -> int:
        """Report the last level of frequent itemsets, overwriting `counts`. Return their number."""
        positions, length = self._database.positions, self._problem.max_len
        prefixes = np.empty((len(candidates.prefixes), length - 1), np.int64)
        prefixes[:, : len(self._added_positions)] = self._added_positions
        prefixes[:, len(self._added_positions) :] = positions[candidates.prefixes]
        prefixes.sort()
        codes = np.empty((len(counts), length), get_code_dtype(self._problem.database.item_count))
        min_count = self._collector.min_count + (length > self._collector.max_len_at_min_count)
        if set_count := recode_candidates(
            candidates, counts, min_count, positions, prefixes, codes
        ):
            offsets = np.arange(0, set_count * length + 1, length)
            self._collector.add(FlatSets(offsets, codes[:set_count].ravel()), counts[:set_count])
        return set_count

    def _report_closures(self, generators: LevelItemsets) -> np.ndarray:
        """Report the new closures, and return the lengths of all."""
        all_lengths = np.empty(len(generators.sets), np.int64)
        for rows, closures in self._compute_closures(generators):
            lengths = all_lengths[rows] = closures.offsets[1:] - closures.offsets[:-1]
            counts = generators.counts[rows]
            is_selected = self._select_results(lengths, counts)
            # A closed generator is the only generator of its closure, so it needs no lookup.
            indices = (is_selected & (lengths > generators.sets.shape[1])).nonzero()[0]
            if len(indices):
                is_selected[indices] = False
                is_selected[self._reported_closures.insert_new(closures, indices)] = True
            if len(indices := is_selected.nonzero()[0]):
                self._collector.add(self._recode(closures, indices), counts[indices])
        return all_lengths

    def _report_itemsets(self, itemsets: LevelItemsets, is_selected: np.ndarray) -> None:
        top_k, length = self._problem.top_k, itemsets.sets.shape[1]
        if self._closure_backend is not None and 0 < top_k < len(is_selected):
            # Closures can be long, so only those of the batch's first `top_k` are computed.
            indices = is_selected.nonzero()[0]
            positions = np.sort(self._database.positions[itemsets.sets[indices]], axis=1)
            order = np.lexsort((*positions.T[::-1], -itemsets.counts[indices]))
            indices = np.sort(indices[order[:top_k]])
            itemsets = take_itemsets(itemsets, indices, self._database.context)
            is_selected = is_selected[indices]
        has_closures = self._closure_backend is not None
        chunks = self._compute_closures(itemsets) if has_closures else [(slice(None), None)]
        for rows, closures in chunks:
            if len(indices := is_selected[rows].nonzero()[0]):
                items = itemsets.sets[rows].ravel()
                self._collector.add(
                    self._recode(CsrArrays(np.arange(0, len(items) + 1, length), items), indices),
                    itemsets.counts[rows][indices],
                    None if closures is None else self._recode(closures, indices),
                )

    def _compute_closures(self, itemsets: LevelItemsets) -> Iterator[tuple[slice, CsrArrays]]:
        assert self._closure_backend is not None
        stop = 0
        for closures in self._closure_backend.compute_closures(itemsets):
            start, stop = stop, stop + len(closures.offsets) - 1
            yield slice(start, stop), closures
            self._database.context.check_cancelled()

    def _select_results(self, lengths: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
        # In this order of loads, a concurrent rise of the threshold cannot reject a result.
        min_count, max_tied_length = self._collector.min_count, self._collector.max_len_at_min_count
        has_valid_length = (lengths >= self._problem.min_len) & (lengths <= self._problem.max_len)
        return has_valid_length & (counts >= min_count + (lengths > max_tied_length))

    def _recode(self, sets: CsrArrays, indices: np.ndarray) -> FlatSets:
        database, item_count = self._database, self._problem.database.item_count
        capacity = int(sets.offsets[-1]) + len(indices) * len(self._added_positions)
        offsets = np.zeros(len(indices) + 1, np.int64)
        codes = allocate_array(capacity, get_code_dtype(item_count), database.context)
        bitmap_set = allocate_bitmap_set(item_count)
        recode_sets(
            sets, indices, database.positions, self._added_positions, bitmap_set, (offsets, codes)
        )
        return FlatSets(offsets, codes[: offsets[-1]])


class ClosureHashSet:
    """A thread-safe set of closures, which are compared in full when their hashes are equal."""

    def __init__(self, context: ExecutionContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._table = np.full((256, SLOT_SIZE), EMPTY_SLOT, np.int64)
        self._arena = np.empty(1024, np.int32)
        self._closure_count = self._arena_size = 0

    def insert_new(self, closures: CsrArrays, indices: np.ndarray) -> np.ndarray:
        """Insert the `closures` at `indices`, overwriting it. Return the new ones' indices."""
        entry_count = int((closures.offsets[indices + 1] - closures.offsets[indices]).sum())
        hashes = np.empty(len(indices), np.int64)
        hash_closures(closures, indices, hashes)
        with self._lock:
            self._grow_arena(self._arena_size + entry_count + len(indices))
            self._grow_table(self._closure_count + len(indices))
            new_count, self._arena_size = insert_closures(
                closures, indices, hashes, self._table, self._arena, self._arena_size
            )
            self._closure_count += new_count
        return indices[:new_count]

    def _grow_arena(self, size: int) -> None:
        if size > len(self._arena):
            arena = self._context.allocate(2 * size, np.int32)
            for start, stop in split_range(self._arena_size):
                arena[start:stop] = self._arena[start:stop]
                self._context.check_cancelled()
            self._arena = arena

    def _grow_table(self, closure_count: int) -> None:
        slot_count = 1 << (3 * closure_count // 2).bit_length()
        if slot_count > len(self._table):
            table = self._context.allocate((slot_count, SLOT_SIZE), np.int64)
            for start, stop in split_range(slot_count, element_cost=4):
                table[start:stop] = EMPTY_SLOT
                self._context.check_cancelled()
            for start, stop in split_range(len(self._table), element_cost=8):
                rehash_closures(self._table[start:stop], table)
                self._context.check_cancelled()
            self._table = table
