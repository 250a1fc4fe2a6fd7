"""The collector that counts itemsets by support count and length, without storing them."""

import threading
from itertools import accumulate

import numpy as np

from bitmine.algorithms.collectors.buffered import NO_LENGTH_LIMIT
from bitmine.algorithms.collectors.kernels import (
    LENGTH_SHIFT,
    SLOT_SIZE,
    insert_cells,
    rehash_cells,
)
from bitmine.itemsets.flat import FlatSets
from bitmine.primitives.csr import compute_offsets
from bitmine.primitives.hash_table import EMPTY_SLOT
from bitmine.primitives.sorting import argsort_integers
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import CHUNK_SIZE, allocate_array

INITIAL_SLOT_COUNT, MAX_SLOT_COUNT = 1 << 10, 1 << 22
MIN_MERGE_CELL_COUNT = 1 << 17
_MAX_SPARSE_SLOT_COUNT = 1 << 20  # Up to this size the load factor is 1/4, for short probes.
# These include the temporary arrays of merging cells and of building the result.
_BYTES_PER_CELL, _BYTES_PER_ROW = 128, 64

type CellTable = tuple[np.ndarray, int]  # A hash table, and the number of cells that it can add.


class HistogramCollector:
    """Counts itemsets in cells, keyed by (support count, length, perfect extension count).

    An itemset with `e` perfect extensions represents the `2 ** e` itemsets that add any of them.
    Each thread counts in a hash table of its own. Full tables are merged into a sorted array.
    """

    max_len_at_min_count = NO_LENGTH_LIMIT

    def __init__(
        self, min_count: int, min_len: int, max_len: int, context: ExecutionContext
    ) -> None:
        self.min_count = min_count
        self._min_len, self._max_len, self._context = min_len, max_len, context
        self._cell_arrays = [np.empty((4, 0), np.int64)]  # The first one is merged.
        self._unmerged_count = 0
        self._free_tables: list[CellTable] = []
        self._lock = threading.RLock()

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        self.add_hypercubes(sets.get_lengths(), np.zeros(len(counts), np.int64), counts)

    def add_hypercubes(
        self, lengths: np.ndarray, extension_counts: np.ndarray, counts: np.ndarray
    ) -> None:
        with self._lock:
            tables = self._free_tables
            table, free_count = tables.pop() if tables else self._create_table(INITIAL_SLOT_COUNT)
        start = 0
        while start < len(counts):
            if not free_count:
                table, free_count = self._replace_full_table(table)
            start, free_count = insert_cells(
                counts, lengths, extension_counts, start, table, free_count
            )
        with self._lock:
            self._free_tables.append((table, free_count))

    def add_cells(self, cells: np.ndarray) -> None:
        """Add an array in the format of `merge_cells`, such as another collector's."""
        with self._lock:
            self._store_cells(cells)
            merged_count = self._cell_arrays[0].shape[1]
            if self._unmerged_count > max(MIN_MERGE_CELL_COUNT, merged_count) or (
                not self._context.can_allocate(_BYTES_PER_CELL * self._unmerged_count)
            ):
                self.merge_cells()

    def merge_cells(self) -> np.ndarray:
        """Return all cells, in ascending order of their keys, as an int64 array of four rows.

        The rows are support counts, lengths, perfect extension counts and numbers of itemsets.
        """
        with self._lock:
            while self._free_tables:
                self._store_cells(_extract_cells(self._free_tables.pop()[0]))
            cells = np.concatenate(self._cell_arrays, axis=1)
            merged = _sum_duplicate_cells(cells)
            self._context.release_memory(_BYTES_PER_CELL * (cells.shape[1] - merged.shape[1]))
            self._cell_arrays, self._unmerged_count = [merged], 0
            return merged

    def build_result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return lengths, support counts and numbers of itemsets, in result order.

        The numbers are Python integers if their sum exceeds int64.
        """
        context = self._context
        counts, lengths, extension_counts, set_counts = self.merge_cells()
        max_added = np.minimum(extension_counts, self._max_len)
        first_rows, row_counts, row_lengths = _assign_rows(counts, lengths, max_added, context)
        # A binomial coefficient has up to one bit per extension, and is held in four copies.
        is_big = extension_counts > 62
        context.reserve_memory(int(max_added[is_big] @ (extension_counts[is_big] / 2)))
        groups = [
            (_compute_binomials(extension_count, self._max_len), indices)
            for extension_count, indices in _group_indices_by_value(extension_counts).items()
        ]
        total = sum(sum(binomials) * int(set_counts[cells].sum()) for binomials, cells in groups)
        totals = np.zeros(len(row_counts), np.int64 if total < 2**63 else object)
        for binomials, cells in groups:
            multipliers = np.array(binomials, totals.dtype)[:, None]
            for chunk in np.array_split(cells, 1 + len(cells) * len(binomials) // CHUNK_SIZE):
                context.check_cancelled()
                rows = np.arange(len(binomials))[:, None] + first_rows[chunk]
                np.add.at(totals, rows.ravel(), (multipliers * set_counts[chunk]).ravel())
        selected = np.flatnonzero((self._min_len <= row_lengths) & (row_lengths <= self._max_len))
        totals = totals[selected]
        if totals.dtype == object and totals.sum() < 2**63:
            totals = totals.astype(np.int64)
        return row_lengths[selected], row_counts[selected], totals

    def _store_cells(self, cells: np.ndarray) -> None:
        self._context.reserve_memory(_BYTES_PER_CELL * cells.shape[1])
        self._cell_arrays.append(cells)
        self._unmerged_count += cells.shape[1]

    def _create_table(self, slot_count: int) -> CellTable:
        table = allocate_array(slot_count * SLOT_SIZE, np.int64, self._context)
        table.fill(EMPTY_SLOT)
        return table.reshape(slot_count, SLOT_SIZE), _get_cell_capacity(slot_count)

    def _replace_full_table(self, table: np.ndarray) -> CellTable:
        """Double `table` if every thread could do so and later merge it; otherwise empty it."""
        slot_count, context = len(table), self._context
        if slot_count < MAX_SLOT_COUNT and context.can_allocate(
            8 * table.nbytes * context.thread_count
        ):
            larger_table, capacity = self._create_table(2 * slot_count)
            rehash_cells(table, larger_table)
            return larger_table, capacity - _get_cell_capacity(slot_count)
        self.add_cells(_extract_cells(table))
        table.fill(EMPTY_SLOT)
        return table, _get_cell_capacity(slot_count)


def _assign_rows(
    counts: np.ndarray, lengths: np.ndarray, max_added: np.ndarray, context: ExecutionContext
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each sorted cell's first result row, and each row's support count and length.

    A cell covers the lengths `lengths` to `lengths + max_added`. Overlapping intervals of one
    support count are merged into a run of rows.
    """
    stride = int((lengths + max_added).max(initial=0)) + 1  # Separates the counts' intervals.
    starts = np.cumsum(np.diff(counts, prepend=0) > 0) * stride + lengths
    ends = np.maximum.accumulate(starts + max_added)
    is_run_start = starts > np.append(-1, ends[:-1])
    first_cells = np.flatnonzero(is_run_start)
    run_sizes = ends[np.append(first_cells, len(starts))[1:] - 1] - starts[first_cells] + 1
    context.reserve_memory(_BYTES_PER_ROW * int(run_sizes.sum()))
    order = np.argsort(-counts[first_cells], kind="stable")
    first_cells, run_sizes = first_cells[order], run_sizes[order]
    row_minus_length = np.empty_like(first_cells)  # Constant within a run.
    row_minus_length[order] = compute_offsets(run_sizes)[:-1] - lengths[first_cells]
    row_lengths = np.arange(run_sizes.sum()) - row_minus_length[order].repeat(run_sizes)
    first_rows = row_minus_length[np.cumsum(is_run_start) - 1] + lengths
    return first_rows, counts[first_cells].repeat(run_sizes), row_lengths


def _group_indices_by_value(values: np.ndarray) -> dict[int, np.ndarray]:
    offsets = compute_offsets(np.bincount(values))
    order = argsort_integers(values)
    distinct_values = np.diff(offsets).nonzero()[0].tolist()
    return {value: order[offsets[value] : offsets[value + 1]] for value in distinct_values}


def _compute_binomials(n: int, max_k: int) -> list[int]:
    """Return C(n, k) for k from 0 to min(n, max_k)."""
    k_values = range(1, min(n, max_k) + 1)
    return list(accumulate(k_values, lambda previous, k: previous * (n + 1 - k) // k, initial=1))


def _get_cell_capacity(slot_count: int) -> int:
    return slot_count // (4 if slot_count <= _MAX_SPARSE_SLOT_COUNT else 2)


def _extract_cells(table: np.ndarray) -> np.ndarray:
    counts, sizes, set_counts = table.compress(table[:, 0] != EMPTY_SLOT, axis=0).T
    return np.stack([counts, sizes >> LENGTH_SHIFT, sizes & ((1 << LENGTH_SHIFT) - 1), set_counts])


def _sum_duplicate_cells(cells: np.ndarray) -> np.ndarray:
    """Return the distinct cells in ascending order, with their sums. This overwrites `cells`."""
    bit_widths = [int(maximum).bit_length() for maximum in cells.max(axis=1, initial=0)]
    if sum(bit_widths) < 64:  # Sorting one packed key is several times as fast as `lexsort`.
        keys = np.zeros(cells.shape[1], np.int64)
        for field, bit_width in zip(cells, bit_widths, strict=True):
            keys <<= bit_width
            keys |= field
        keys.sort()
        for field, bit_width in zip(cells[::-1], bit_widths[::-1], strict=True):
            np.bitwise_and(keys, (1 << bit_width) - 1, out=field)
            keys >>= bit_width
    else:
        cells = cells.take(np.lexsort(cells[::-1]), axis=1)
    is_distinct = (cells[:-1, 1:] != cells[:-1, :-1]).any(axis=0)
    if is_distinct.all():
        return cells
    starts = np.flatnonzero(np.append(True, is_distinct))
    return np.vstack([cells[:-1].take(starts, axis=1), np.add.reduceat(cells[-1], starts)])
