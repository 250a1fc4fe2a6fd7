"""Mining with a taxonomy, where no result may contain an item together with its own ancestor."""

from dataclasses import replace

import numpy as np

from bitmine.algorithms.collectors import NO_LENGTH_LIMIT
from bitmine.algorithms.problem import Collector, ForwardingCollector, Problem
from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.matching import count_items_among
from bitmine.transactions.taxonomy import compute_max_depth, remove_ancestors


class AncestorFilter(ForwardingCollector):
    """A collector that passes on the itemsets of `problem`, which is searched as `search_problem`.

    A closed or maximal itemset contains all ancestors of its items, which are removed before the
    constraints are applied. An itemset of another family is dropped if it has one.
    """

    def __init__(self, problem: Problem, parent_ids: np.ndarray, collector: Collector) -> None:
        super().__init__(collector)
        self._problem, self._parent_ids = problem, parent_ids
        self._shortens_sets = problem.family in ("closed", "maximal")
        factor = 1 + compute_max_depth(parent_ids) * self._shortens_sets
        max_len = min(factor * problem.max_len, len(problem.items))
        self.search_problem = replace(problem, max_len=max_len, top_k=0)

    @property
    def max_len_at_min_count(self) -> int:
        return NO_LENGTH_LIMIT if self._shortens_sets else self._collector.max_len_at_min_count

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        problem, reduced = self._problem, remove_ancestors(sets, self._parent_ids)
        lengths = reduced.get_lengths()
        if self._shortens_sets:
            include = np.array(problem.include, np.int64)
            is_kept = count_items_among(reduced, include, len(self._parent_ids)) == len(include)
            is_kept &= (problem.min_len <= lengths) & (lengths <= problem.max_len)
        else:
            is_kept = lengths == sets.get_lengths()
        if len(rows := np.flatnonzero(is_kept)):
            closures = closures and remove_ancestors(take_sets(closures, rows), self._parent_ids)
            self._collector.add(take_sets(reduced, rows), counts[rows], closures)
