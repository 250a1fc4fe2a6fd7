"""Running a query with the collector that it needs: for all its itemsets, or for the top k."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from bitmine.algorithms.collectors import (
    ListCollector,
    MiningResult,
    TopKCollector,
    create_packed_collector,
)
from bitmine.algorithms.problem import Collector
from bitmine.executors import run_search
from bitmine.mining.ancestor_filter import AncestorFilter
from bitmine.mining.query import ItemsetQuery
from bitmine.planning import AlgorithmChoice, supports_best_first
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import TransactionDatabase

_RANK_GROWTH_FACTOR = 4
_PROBE_ITEM_COUNT, _MIN_PROBE_SUPPORT = 64, 0.02


def collect_itemsets(
    query: ItemsetQuery,
    database: TransactionDatabase,
    algorithm: AlgorithmChoice,
    collector: Collector,
    context: ExecutionContext,
    best_first: bool = False,
    closures: bool = True,
) -> dict[str, Any]:
    """Pass the itemsets of `query` to `collector`, and return the statistics of the search.

    With `closures=False`, generators are passed without their closures.
    """
    problem = query.build_problem(database)
    if problem is None:
        return {}
    if query.parent_ids is not None:
        collector = AncestorFilter(problem, query.parent_ids, collector)
        problem = collector.search_problem
    problem = replace(problem, best_first=best_first)
    return run_search(problem, collector, context, algorithm, closures)


def find_all_itemsets(
    query: ItemsetQuery,
    database: TransactionDatabase,
    algorithm: AlgorithmChoice,
    sort: bool,
    context: ExecutionContext,
) -> tuple[MiningResult, dict[str, Any], bool]:
    """Return the itemsets, the statistics, and whether the itemsets are already sorted."""
    problem = query.build_problem(database)
    packed = create_packed_collector(problem, context) if sort and problem is not None else None
    collector = packed or ListCollector(database.item_count, query.min_count, context)
    statistics = collect_itemsets(query, database, algorithm, collector, context)
    return collector.build_result(), statistics, packed is not None


def find_top_itemsets(
    query: ItemsetQuery,
    database: TransactionDatabase,
    algorithm: AlgorithmChoice,
    context: ExecutionContext,
) -> tuple[MiningResult, dict[str, Any]]:
    """Return the first `query.top_k` itemsets in result order, and the statistics.

    The search is repeated at descending thresholds until it has `top_k` results. A threshold that
    proves too high costs less than the final one.
    """
    assert query.top_k is not None
    if query.family == "maximal":  # Maximality depends on the threshold, so it must not change.
        thresholds: Iterator[int] = iter(())
    elif supports_best_first(algorithm, query.family):
        thresholds = _estimate_thresholds(query, query.top_k, database)
    else:
        thresholds = _probe_thresholds(query, query.top_k, database, context)
    while True:
        min_count = max(query.min_count, next(thresholds, 1))
        collector = TopKCollector(query.top_k, min_count, context)
        attempt = query._replace(min_count=min_count)
        statistics = collect_itemsets(attempt, database, algorithm, collector, context, True)
        result = collector.build_result()
        if min_count == query.min_count or len(result.counts) == query.top_k:
            return result, statistics
        context.result_count, context.progress_fraction = 0, 0.0


def _estimate_thresholds(
    query: ItemsetQuery, top_k: int, database: TransactionDatabase
) -> Iterator[int]:
    """Yield descending thresholds that are likely to leave `top_k` itemsets, from item supports."""
    counts = np.sort(np.delete(database.support_counts, query.exclude))[::-1]
    thresholds = []
    if not query.has_constraints:
        # Items with the same closure can invalidate the first threshold, but not the second:
        # distinct supports imply distinct closures.
        thresholds += counts[top_k - 1 : top_k].tolist()
        thresholds += counts[np.diff(counts, prepend=-1) != 0][top_k - 1 : top_k].tolist()
    # In dense data a few items form all the top itemsets, and the others need not be indexed.
    if len(counts) > _PROBE_ITEM_COUNT:
        first, second, last = counts[[0, 1, _PROBE_ITEM_COUNT - 1]].tolist()
        total_weight = database.total_weight
        if last > _MIN_PROBE_SUPPORT * total_weight and first * second > last * total_weight:
            thresholds.append(last)
    yield from sorted(set(thresholds), reverse=True)


def _probe_thresholds(
    query: ItemsetQuery, top_k: int, database: TransactionDatabase, context: ExecutionContext
) -> Iterator[int]:
    """Yield descending thresholds, each admitting a few times as many itemsets as the previous.

    They are for algorithms that find high supports late, and come from best-first searches.
    """
    # Generators within `max_len` may have longer closures, so there frequent itemsets are counted.
    is_closed = query.max_len is None and query.family != "frequent"
    probe = query._replace(family="closed" if is_closed else "frequent", min_len=1)
    rank, threshold = top_k, database.total_weight + 1
    while threshold > query.min_count:
        child_context = context.create_child_context()
        result, _ = find_top_itemsets(probe._replace(top_k=rank), database, "auto", child_context)
        if len(result.counts) < rank:
            return
        if result.counts[-1] < threshold:
            rank, threshold = rank * _RANK_GROWTH_FACTOR, int(result.counts[-1])
        else:  # Exponentially many itemsets may have the same support.
            threshold -= 1 + threshold // 8
        yield threshold
