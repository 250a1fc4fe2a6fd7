"""Mining with `by="value"`: itemsets in the order of their value, such as revenue."""

from typing import Any

import numpy as np
import pandas as pd

from bitmine.algorithms.collectors import ScoredCollector
from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.frame import build_itemset_frame
from bitmine.mining.collection import collect_itemsets
from bitmine.mining.query import ItemsetQuery
from bitmine.planning import AlgorithmChoice
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_choice
from bitmine.transactions import Transactions
from bitmine.transactions.database import TransactionDatabase
from bitmine.transactions.values import (
    build_bound_tables,
    build_value_lists,
    compute_value_bounds,
    compute_values,
    require_values,
)

_RECORD_DTYPE = np.dtype([("score", "f8"), ("count", "i8")])
_MIN_CHUNK_SIZE = 64
_PILOT_FACTOR = 4


def validate_ranking(by: object, constraints: dict[str, Any]) -> None:
    """Validate the `by` argument of a miner, given its other arguments."""
    validate_choice("by", by, ("count", "value"))
    limits = (constraints[name] for name in ("min_support", "min_count", "max_len"))
    if by == "value" and all(limit is None for limit in limits):
        raise ValueError(
            "by='value' needs min_count, min_support or max_len; all are None. Without one, the "
            "highest values are those of long itemsets in one or two transactions."
        )


class ValueCollector(ScoredCollector):
    """Scores itemsets by value. Under `top_k`, it sums only those whose bound can reach the top."""

    def __init__(
        self, query: ItemsetQuery, transactions: Transactions, context: ExecutionContext
    ) -> None:
        super().__init__(query.top_k, query.min_count, _RECORD_DTYPE, context)
        entry_values, database = require_values(transactions), transactions.database
        is_frequent = query.find_frequent_items(database)
        self._lists = build_value_lists(entry_values, database, is_frequent, context)
        self._tables = (
            None if query.top_k is None else build_bound_tables(entry_values, self._lists, context)
        )
        self.stop_count = np.inf  # An earlier search has added the itemsets with this support.
        self.summed_count = 0

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        context = self._context.create_child_context(thread_count=1)
        if self._tables is None:
            self._sum_and_store(sets, counts, np.arange(len(counts)), context)
            return
        bounds = compute_value_bounds(self._tables, sets, counts, context)
        indices = np.flatnonzero((bounds >= self.min_score) & (counts < self.stop_count))
        # The highest bounds come first, since their values are likely to raise `min_score`.
        indices, chunk_size = indices[np.argsort(-bounds[indices])], _MIN_CHUNK_SIZE
        while len(indices):
            self._sum_and_store(sets, counts, indices[:chunk_size], context)
            indices, chunk_size = indices[chunk_size:], 2 * chunk_size
            indices = indices[bounds[indices] >= self.min_score]

    def _sum_and_store(
        self, sets: FlatSets, counts: np.ndarray, indices: np.ndarray, context: ExecutionContext
    ) -> None:
        records = np.empty(len(indices), _RECORD_DTYPE)
        records["score"] = compute_values(self._lists, take_sets(sets, indices, context), context)
        records["count"] = counts[indices]
        self.store_sets(sets, indices, records)
        with self._lock:
            self.summed_count += len(indices)


def mine_by_value(
    query: ItemsetQuery,
    transactions: Transactions,
    database: TransactionDatabase,
    algorithm: AlgorithmChoice,
    context: ExecutionContext,
) -> pd.DataFrame:
    """Return the frame of `query` with a `value` column. The search runs on `database`."""
    collector = ValueCollector(query, transactions, context)
    search = query._replace(top_k=None)  # To the search, `top_k` would mean the most frequent.
    if query.top_k is not None:
        # The search finds frequent items late. A short one at a higher threshold finds their
        # itemsets first, whose values then rule out most others.
        min_count, total_weight = query.min_count, database.total_weight
        pilot_count = min(
            _PILOT_FACTOR * min_count, min_count + (total_weight - min_count) // _PILOT_FACTOR
        )
        if pilot_count > min_count:
            pilot, collector.min_count = search._replace(min_count=pilot_count), pilot_count
            collect_itemsets(pilot, database, algorithm, collector, context)
            collector.min_count, collector.stop_count = min_count, pilot_count
            context.progress_fraction = 0.0
    statistics = collect_itemsets(search, database, algorithm, collector, context)
    statistics |= {"summed": collector.summed_count}
    sets, records = collector.build_result()
    metadata = query.to_metadata(database.total_weight)
    frame = build_itemset_frame(
        sets,
        records["count"].copy(),
        transactions.items,
        metadata | {"by": "value", "algorithm": str(algorithm), "stats": statistics},
        context,
        sort=False,
        complete=query.top_k is None and not query.has_constraints,
    )
    frame["value"] = records["score"]
    return frame
