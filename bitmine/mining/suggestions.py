"""Suggested arguments for a result that is too large or empty, each found by a short search."""

import sys
import threading
from collections.abc import Iterator

import numpy as np

from bitmine.algorithms.collectors import NO_LENGTH_LIMIT
from bitmine.algorithms.problem import Family
from bitmine.errors import ResultTooLarge
from bitmine.itemsets.flat import FlatSets
from bitmine.mining.collection import collect_itemsets, find_top_itemsets
from bitmine.mining.query import ItemsetQuery
from bitmine.mining.thresholds import format_support
from bitmine.runtime import ExecutionContext
from bitmine.runtime.context import DeadlineExceededError
from bitmine.transactions.database import TransactionDatabase

_TIMEOUT_SECONDS = 2.0
_MAX_SUGGESTED_RESULTS = 1_000_000
_BYTES_PER_ITEMSET = 128  # Including its result columns and its sort keys.


class _ThresholdEstimator:
    """A collector that raises its threshold until the itemsets that reach it fit the limits."""

    max_len_at_min_count = NO_LENGTH_LIMIT

    def __init__(self, min_count: int, max_results: int, max_bytes: int) -> None:
        self.min_count = min_count
        self._limits = np.array([[max_results], [max_bytes]])
        self._counts: np.ndarray = np.empty(0, np.int64)  # Distinct and descending.
        self._sizes: np.ndarray = np.empty((2, 0))  # The itemsets and the bytes of each count.
        self._lock = threading.Lock()

    @property
    def itemset_count(self) -> int:
        return int(self._sizes[0].sum())

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        byte_counts = _BYTES_PER_ITEMSET + 4.0 * sets.codes.itemsize * sets.get_lengths()
        with self._lock:
            negated_counts, groups = np.unique(-np.r_[self._counts, counts], return_inverse=True)
            sizes = np.c_[self._sizes, [np.ones(len(counts)), byte_counts]]
            totals = np.array([np.bincount(groups, row) for row in sizes])
            exceeds_limit = (totals.cumsum(axis=1) > self._limits).any(axis=0)
            if exceeds_limit.any():
                min_count = 1 - int(negated_counts[exceeds_limit.argmax()])
                self.min_count = max(self.min_count, min_count)
            is_frequent = -negated_counts >= self.min_count
            self._counts, self._sizes = -negated_counts[is_frequent], totals[:, is_frequent]


def add_suggestions(
    message: str, query: ItemsetQuery, database: TransactionDatabase, context: ExecutionContext
) -> ResultTooLarge:
    """Return an error with `message`, followed by arguments under which `query` would fit."""
    suggestions = _generate_suggestions(query, database, context)
    return ResultTooLarge(f"{message} Try {'; or '.join(suggestions)}.")


def _generate_suggestions(
    query: ItemsetQuery, database: TransactionDatabase, context: ExecutionContext
) -> Iterator[str]:
    # At any threshold, maximal itemsets are a subset of the closed, and generators of the frequent.
    family: Family = "closed" if query.family in ("closed", "maximal") else "frequent"
    estimate = _estimate_threshold(query._replace(family=family), database, context)
    if estimate and estimate.itemset_count and estimate.min_count > query.min_count:
        support = format_support(estimate.min_count, database.total_weight)
        size = f"{'' if family == query.family else 'at most '}{estimate.itemset_count:,}"
        yield f"min_support={support} (min_count={estimate.min_count}), which gives {size} itemsets"
    else:
        yield "a higher min_support"
    if query.family == "frequent":
        estimate = _estimate_threshold(query._replace(family="closed"), database, context)
        if estimate and estimate.itemset_count and estimate.min_count == query.min_count:
            yield f"closed_itemsets, a lossless summary of size {estimate.itemset_count:,}"
    if query.top_k is None:
        yield f"top_k={min(1000, context.max_results or 1000)} for the most frequent"
    yield "max_len= or exclude=; or a higher limit"


def _estimate_threshold(
    query: ItemsetQuery, database: TransactionDatabase, context: ExecutionContext
) -> _ThresholdEstimator | None:
    max_results = min(_MAX_SUGGESTED_RESULTS, context.max_results or _MAX_SUGGESTED_RESULTS)
    estimator = _ThresholdEstimator(query.min_count, max_results, context.max_memory // 2)
    query = query._replace(top_k=None)
    try:
        with context.create_child_context(timeout_seconds=_TIMEOUT_SECONDS) as child_context:
            collect_itemsets(query, database, "auto", estimator, child_context, best_first=True)
    except (DeadlineExceededError, ResultTooLarge):
        return None
    return estimator


def explain_empty_result(
    query: ItemsetQuery, database: TransactionDatabase, context: ExecutionContext
) -> None:
    """Print the highest support among the itemsets that satisfy the other constraints."""
    family: Family = "frequent" if query.family in ("frequent", "generators") else "closed"
    top_query = query._replace(family=family, min_count=1, top_k=1)
    try:
        with context.create_child_context(timeout_seconds=_TIMEOUT_SECONDS) as child_context:
            result, _ = find_top_itemsets(top_query, database, "auto", child_context)
    except (DeadlineExceededError, ResultTooLarge):
        return
    if len(result.counts) and (count := int(result.counts[0])) < query.min_count:
        total_weight = database.total_weight
        support = format_support(count, total_weight)
        reason = f"The best support is {support} ({count:,} of {total_weight:,} transactions)."
    elif query.has_constraints:
        reason = "None satisfies min_len, max_len and include."
    else:
        reason = "The data has no items to mine."
    print(f"bitmine: no itemsets found. {reason}", file=sys.stderr)
