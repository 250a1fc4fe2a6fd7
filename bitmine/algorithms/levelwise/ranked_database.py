"""The level-wise search's view of a database: its frequent items, numbered by rank."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from bitmine.algorithms.levelwise.kernels.horizontal import OCCURRENCE_PADDING, transpose_rows
from bitmine.algorithms.levelwise.kernels.records import RankedTidsets, RankedTransactions
from bitmine.algorithms.problem import Problem, select_containing_rows
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.primitives.csr import CsrArrays, compute_offsets
from bitmine.primitives.ranges import split_range
from bitmine.primitives.sorted_array import SEARCH_PADDING
from bitmine.primitives.sorting import argsort_integers
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import allocate_array
from bitmine.transactions.database import (
    NO_WEIGHTS,
    TransactionDatabase,
    VerticalBitmap,
)

type IndexRange = tuple[int, int]

_BYTES_PER_ITEM = 64  # For the search's per-item arrays that are not allocated through the context.


class RankedDatabase:
    """Item `i` is the item at `positions[i]` of `source`. Both layouts are built on demand."""

    def __init__(
        self, source: TransactionDatabase, positions: np.ndarray, context: ExecutionContext
    ) -> None:
        context.reserve_memory(_BYTES_PER_ITEM * len(positions))
        weakref.finalize(self, context.release_memory, _BYTES_PER_ITEM * len(positions))
        self.source = source
        self.positions = positions
        self.context = context
        self.item_count = len(positions)
        self.row_count = source.row_count
        self.word_count = get_bitset_word_count(source.row_count)
        self.occurrence_counts = source.occurrence_counts[positions]
        self.entry_count = int(self.occurrence_counts.sum())
        self.plane_count = 1 if source.weights is None else int(source.weights.max()).bit_length()

    def build_tidsets(self) -> RankedTidsets:
        planes = self._build_weight_planes()
        if isinstance(self.source, VerticalBitmap):
            return RankedTidsets(self.source.bits, self.positions * self.word_count, planes)
        words = self.context.allocate((self.item_count, self.word_count), np.uint64)
        self.source.to_bitsets(self.positions, out=words)
        return RankedTidsets(words, np.arange(self.item_count) * self.word_count, planes)

    def _build_weight_planes(self) -> np.ndarray:
        planes = self.context.allocate((self.plane_count, self.word_count), np.uint64)
        planes.fill(2**64 - 1)  # The tidsets' padding is zero, so this padding is never counted.
        if (weights := self.source.weights) is not None:
            for start, stop in split_range(self.row_count, element_cost=64, multiple=8):
                for bit, plane in enumerate(planes.view(np.uint8)):
                    packed = np.packbits(weights[start:stop] & (1 << bit) != 0, bitorder="little")
                    plane[start // 8 : start // 8 + len(packed)] = packed
                self.context.check_cancelled()
        return planes

    @functools.cached_property
    def transactions(self) -> RankedTransactions:
        """The horizontal layout. Transposing the rows twice sorts them by rank."""
        offsets = compute_offsets(self.occurrence_counts)
        occurrences = CsrArrays(offsets, self._allocate_entries(OCCURRENCE_PADDING))
        self.context.reserve_memory(8 * self.row_count + 4 * self.entry_count)
        rows = self.source.to_csr(self.positions)
        self._transpose(rows, occurrences)
        offsets = rows.offsets
        del rows
        self.context.release_memory(4 * self.entry_count)
        weakref.finalize(offsets, self.context.release_memory, 8 * self.row_count)
        rows = CsrArrays(offsets, self._allocate_entries(SEARCH_PADDING))
        self._transpose(occurrences, rows)
        weights = self.source.weights
        return RankedTransactions(rows, occurrences, NO_WEIGHTS if weights is None else weights)

    def _allocate_entries(self, padding: int) -> np.ndarray:
        entries = self.context.allocate(self.entry_count + padding, np.int32)
        entries[self.entry_count :] = 0
        return entries

    def _transpose(self, rows: CsrArrays, out: CsrArrays) -> None:
        cursors = allocate_array(len(out.offsets), np.int64, self.context)
        cursors[:] = out.offsets
        for start, stop in partition_by_cost(rows.offsets[1:], self.entry_count >> 21):
            transpose_rows(rows, start, stop, cursors, out.items)
            self.context.check_cancelled()


def create_ranked_databases(
    problem: Problem, context: ExecutionContext, keeps_item_order: bool = False
) -> tuple[RankedDatabase, RankedDatabase | None]:
    """Return the database to search, and any other one in which an itemset must also be frequent.

    Closed and frequent itemsets that contain `include` are mined in the transactions that contain
    it. Whether an itemset is a generator depends on all transactions, so those need both databases.
    Ranks ascend with the occurrence count, which keeps projections small, or with the item id.
    """
    source = containing = problem.database
    items = np.asarray(problem.items, np.int64)
    if problem.include:
        containing = select_containing_rows(source, problem.include, context)
        items = items[containing.support_counts[items] >= problem.min_count]
        if problem.family != "generators":
            source = containing
        if problem.family == "frequent":  # `ItemsetReporter` adds them to every itemset.
            items = np.setdiff1d(items, problem.include)
    order = argsort_integers(source.occurrence_counts[items])
    positions = items if keeps_item_order else items[order]
    other = None if containing is source else RankedDatabase(containing, positions, context)
    return RankedDatabase(source, positions, context), other


def partition_by_cost(cumulative_costs: np.ndarray, range_count: int) -> list[IndexRange]:
    """Split the indices of `cumulative_costs` into at most `range_count` ranges of equal cost."""
    if range_count < 2:
        return [(0, len(cumulative_costs))]
    targets = np.arange(1, range_count) * (cumulative_costs[-1] / range_count)
    # With another dtype, `searchsorted` would convert a copy of `cumulative_costs`.
    bounds = cumulative_costs.searchsorted(np.ceil(targets).astype(cumulative_costs.dtype)) + 1
    bounds = np.minimum(bounds, len(cumulative_costs))
    return list(pairwise(np.unique([0, *bounds, len(cumulative_costs)]).tolist()))


class BufferPool[Buffer]:
    """Scratch buffers, of which one is created for each concurrent user."""

    def __init__(self, create_buffer: Callable[[], Buffer]) -> None:
        self.free_buffers: list[Buffer] = []
        self._create_buffer = create_buffer

    @contextlib.contextmanager
    def acquire_buffer(self) -> Iterator[Buffer]:
        try:
            buffer = self.free_buffers.pop()
        except IndexError:
            buffer = self._create_buffer()
        yield buffer
        self.free_buffers.append(buffer)
