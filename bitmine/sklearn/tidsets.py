"""Intersection sizes and weighted sums over the tidsets of candidate features."""

import numpy as np

from bitmine.errors import ResultTooLarge
from bitmine.itemsets.flat import FlatSets, recode_items, take_sets
from bitmine.primitives.csr import CsrArrays
from bitmine.runtime import ExecutionContext
from bitmine.transactions import Transactions
from bitmine.transactions.counting import SupportCounter
from bitmine.transactions.database import HorizontalDatabase, VerticalBitmap

_BYTES_PER_ENTRY = 12  # An int32 each in the rows, a selection of them, and its inverted index.


class FeatureTidsets:
    """The tidsets of candidate itemsets. They are computed on demand, to bound the memory."""

    def __init__(
        self, candidates: FlatSets, transactions: Transactions, context: ExecutionContext
    ) -> None:
        database, items = transactions.database, np.unique(candidates.codes)
        byte_count = _BYTES_PER_ENTRY * int(database.occurrence_counts[items].sum())
        if not context.can_allocate(byte_count):
            raise ResultTooLarge(
                f"The {database.row_count:,} rows of the candidates' {len(items):,} items do not "
                "fit in memory. Lower max_candidates."
            )
        context.reserve_memory(byte_count)
        self._candidates, self._counter, self._context = candidates, transactions.counter, context
        self._item_count = len(items)
        self._rows = FlatSets(*database.to_csr(items))
        new_ids = items.searchsorted(np.arange(database.item_count))
        self._recoded_candidates = recode_items(candidates, new_ids, len(items))
        self.counts = self._counter.count(candidates, context)

    def count_intersections(self, candidate: int) -> np.ndarray:
        """Return the size of every tidset's intersection with that of `candidate`."""
        bitset = self._compute_bitsets([candidate])
        return self._count_in_rows(np.unpackbits(bitset.view(np.uint8), bitorder="little"))

    def count_pairwise_intersections(self, rows: list[int], columns: list[int]) -> np.ndarray:
        """Return the matrix of intersection sizes between two short lists of candidates."""
        database = VerticalBitmap(self._compute_bitsets([*rows, *columns]), self._rows.set_count)
        pairs = np.moveaxis(np.mgrid[: len(rows), len(rows) : database.item_count], 0, -1)
        sets = FlatSets(np.arange(0, pairs.size + 1, 2), pairs.ravel())
        return SupportCounter(database).count(sets, self._context).reshape(len(rows), -1)

    def sum_values(self, values: np.ndarray) -> np.ndarray:
        """Sum one non-negative integer per row over each tidset, one bit plane at a time."""
        sums = np.zeros(len(self.counts))
        for bit in range(int(values.max()).bit_length()):
            sums += self._count_in_rows(values >> bit & 1) << bit
        return sums

    def _compute_bitsets(self, candidates: list[int]) -> np.ndarray:
        sets = take_sets(self._candidates, np.array(candidates))
        return self._counter.covers(sets, self._context)

    def _count_in_rows(self, is_selected: np.ndarray) -> np.ndarray:
        """Count the candidates in a database of only the selected rows, whose bitsets are short."""
        rows = CsrArrays(*take_sets(self._rows, np.flatnonzero(is_selected != 0), self._context))
        counter = SupportCounter(HorizontalDatabase.from_raw_lists(rows, self._item_count))
        return counter.count(self._recoded_candidates, self._context)
