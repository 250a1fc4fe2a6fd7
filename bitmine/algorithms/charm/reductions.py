"""Reductions of a problem to a smaller one. Each is also the collector that maps results back."""

from dataclasses import replace

import numpy as np

from bitmine.algorithms.charm.decoders import ItemMapping
from bitmine.algorithms.charm.root_database import transpose_bits
from bitmine.algorithms.collectors import NO_LENGTH_LIMIT
from bitmine.algorithms.problem import Collector, ForwardingCollector, Problem
from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import VerticalBitmap


def emit_included_itemset(problem: Problem, collector: Collector) -> None:
    """Emit `problem.include` if it is a result: CHARM emits only its proper supersets.

    Every transaction of `problem.database` must contain the included items.
    """
    database, length = problem.database, len(problem.include)
    if not problem.min_len <= length <= problem.max_len:
        return
    closure_length = np.count_nonzero(
        database.support_counts[problem.items] == database.total_weight
    )
    superset_length = {"closed": closure_length, "maximal": len(problem.items)}
    if superset_length.get(problem.family, length) == length:
        codes = np.array(problem.include, get_code_dtype(database.item_count))
        collector.add(FlatSets(np.array([0, length]), codes), np.array([database.total_weight]))


class TranspositionReduction:
    """Mines closed sets of transactions, which correspond one-to-one to closed itemsets.

    Transposition swaps support and length, so `min_count` no longer prunes but `min_len` does.
    """

    max_len_at_min_count = NO_LENGTH_LIMIT

    def __init__(self, problem: Problem, collector: Collector, context: ExecutionContext) -> None:
        database, item_count = problem.database, len(problem.items)
        self._weights = database.weights
        self._mapping = ItemMapping(database.row_count, False, problem, collector, context)
        row_bitmaps = self._mapping.bitmaps
        transpose_bits(database.to_bitsets(problem.items).view(np.int64), row_bitmaps, context)
        self.min_count = problem.min_len
        transposed = VerticalBitmap(
            row_bitmaps[:, : get_bitset_word_count(item_count)].astype(np.uint64, "C"), item_count
        )
        rows = np.flatnonzero(transposed.support_counts >= self.min_count)
        self.problem = Problem(transposed, "closed", rows, self.min_count, 1, len(rows), ())

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        weights = sets.get_lengths()
        if self._weights is not None:
            weights = np.add.reduceat(self._weights[sets.codes], sets.offsets[:-1])
        self._mapping.emit_batch(sets, counts, weights)


def find_representative_items(
    problem: Problem, context: ExecutionContext, max_distinct_count: int
) -> np.ndarray | None:
    """Return, for each of `problem.items`, the first item with the same tidset.

    Return None as soon as there are more than `max_distinct_count` distinct tidsets.
    """
    database, items = problem.database, problem.items
    tidsets = context.allocate((len(items), get_bitset_word_count(database.row_count)), np.uint64)
    database.to_bitsets(items, tidsets)
    items_by_tidset: dict[bytes, int] = {}
    representatives = np.empty(len(items), np.int64)
    for index, tidset in enumerate(tidsets):
        representatives[index] = items_by_tidset.setdefault(tidset.tobytes(), items[index])
        if len(items_by_tidset) > max_distinct_count:
            return None
        context.check_cancelled()
    return representatives


class DuplicateItemReduction(ForwardingCollector):
    """Mines one item per distinct tidset: a closed itemset has all such duplicates or none."""

    def __init__(self, problem: Problem, collector: Collector, context: ExecutionContext) -> None:
        super().__init__(collector)
        representatives = find_representative_items(problem, context, len(problem.items))
        assert representatives is not None
        items, groups, self._group_sizes = np.unique(
            representatives, return_inverse=True, return_counts=True
        )
        self._mapping = ItemMapping(len(items), True, problem, collector, context)
        indices = np.arange(len(representatives))
        np.bitwise_xor.at(self._mapping.bitmaps, (groups, indices >> 6), 1 << (indices & 63))
        self._item_groups = np.zeros(problem.database.item_count, np.uint16)
        self._item_groups[items] = np.arange(len(items))
        # The length constraints become bounds on the number of groups. `include` is implied,
        # because every transaction contains those items.
        sizes = np.sort(self._group_sizes)
        min_len = 1 + int(sizes[::-1].cumsum().searchsorted(problem.min_len))
        max_len = max(min_len, int(sizes.cumsum().searchsorted(problem.max_len, "right")))
        self.problem = replace(
            problem, items=items, min_len=min_len, max_len=max_len, include=(), top_k=0
        )

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        groups = FlatSets(sets.offsets, self._item_groups.take(sets.codes))
        lengths = np.add.reduceat(self._group_sizes.take(groups.codes), sets.offsets[:-1])
        self._mapping.emit_batch(groups, lengths, counts)
