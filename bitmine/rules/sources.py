"""The sources of itemsets for rules: transactions, or a complete table of itemsets."""

import contextlib
import weakref
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bitmine.algorithms.collectors import ListCollector
from bitmine.algorithms.problem import Problem
from bitmine.errors import IncompleteTable, ResultTooLarge
from bitmine.executors import Executor, map_rows, run_search, sum_rows
from bitmine.itemsets.flat import FlatSets, take_sets
from bitmine.itemsets.frame import get_complete_sets
from bitmine.itemsets.matching import SetIndex
from bitmine.mining.thresholds import resolve_min_count
from bitmine.primitives.csr import CsrArrays, get_entry_rows, group_by_key
from bitmine.rules.family import (
    ItemsetFamily,
    create_empty_family,
    expand_closed_itemsets,
    flag_subsets,
    merge_families,
    restrict_sets,
)
from bitmine.rules.leverage_bounds import AntecedentItemSearch
from bitmine.rules.query import RuleConstraints, RuleQuery
from bitmine.runtime import ExecutionContext
from bitmine.runtime.chunks import split_into_chunks
from bitmine.transactions import Transactions
from bitmine.transactions.database import MAX_TOTAL_WEIGHT, TransactionDatabase

# Fewer duplicate items cost little, although the number of their pairs is quadratic.
_MIN_DUPLICATE_COUNT = 256
_MAX_TRIAL_CLOSED_COUNT = 1 << 18
_MAX_BITS_PER_ENTRY = 64


class RuleSource(ABC):
    """Item statistics, and the itemsets that a query needs."""

    labels: pd.Index
    total: int  # The number of transactions.
    support_counts: np.ndarray
    parent_ids: np.ndarray | None = None

    @abstractmethod
    def resolve_min_count(self, min_support: float | None, min_count: int | None) -> int:
        """Return the support count that a rule needs."""

    def build_family(self, query: RuleQuery, context: ExecutionContext) -> ItemsetFamily:
        """Return a superset of the itemsets, or the generators, within the rules of `query`."""
        queries = [replace(query, constraints=part) for part in self._partition(query.constraints)]
        families = [self._build_part(part, context) for part in queries]
        return merge_families(families, len(self.labels), context)

    def find_duplicate_items(
        self, items: np.ndarray, context: ExecutionContext
    ) -> np.ndarray | None:
        """For each of `items`, return the index in `items` of the first with the same tidset.

        Return None if there cannot be `_MIN_DUPLICATE_COUNT` items with one tidset.
        """
        if len(items) < _MIN_DUPLICATE_COUNT:
            return None
        if np.unique_counts(self.support_counts[items]).counts.max() < _MIN_DUPLICATE_COUNT:
            return None
        context = context.create_child_context()  # Its reservations end with this call.
        rows = self._get_rows(context)
        if rows is None or np.diff(rows.offsets).max() < _MIN_DUPLICATE_COUNT:
            return None
        context.reserve_memory(12 * len(rows.items) + 64 * len(self.labels))
        offsets, row_ids = group_by_key(rows.items, get_entry_rows(rows), len(self.labels))
        return SetIndex(take_sets(FlatSets(offsets, row_ids.view(np.uint32)), items)).firsts

    @abstractmethod
    def _get_rows(self, context: ExecutionContext) -> CsrArrays | None:
        """Return rows in which duplicate items have equal occurrences, or None if not local."""

    @abstractmethod
    def _build_part(self, query: RuleQuery, context: ExecutionContext) -> ItemsetFamily:
        """Like `build_family`, by one search."""

    def _partition(self, constraints: RuleConstraints) -> list[RuleConstraints]:
        """Partition the consequent items into groups, each of which is searched separately.

        A rule with a single consequent has at most one item that is no antecedent item, but a miner
        would combine any number of them. So each group has about one such item per transaction.
        """
        antecedent_flags, consequent_flags, has_single_consequent, max_len = constraints
        if not antecedent_flags.any() or not consequent_flags.any():
            return []
        is_consequent_only = consequent_flags & ~antecedent_flags
        if not has_single_consequent or max_len <= 2 or not is_consequent_only.any():
            return [constraints]
        supports = self.support_counts * is_consequent_only / self.total
        groups = np.where(is_consequent_only, supports.cumsum() - supports, 0).astype(np.int64)
        return [
            constraints._replace(consequent_flags=consequent_flags & (groups == group))
            for group in np.unique(groups[consequent_flags])
        ]


def create_source(source: Any, executor: Executor) -> RuleSource:
    has_itemsets = isinstance(source, pd.DataFrame) and "itemsets" in source.columns
    if has_itemsets and not pd.api.types.is_numeric_dtype(source["itemsets"]):
        return ItemsetTableSource(source)
    return TransactionSource(executor.read_transactions(source), executor)


def _list_restrictive_sides(constraints: RuleConstraints) -> list[np.ndarray]:
    """Return the flags of each side that excludes an item. A rule's rows have an item of each."""
    sides = constraints.antecedent_flags, constraints.consequent_flags
    return [flags for flags, other in (sides, sides[::-1]) if (other & ~flags).any()]


class TransactionSource(RuleSource):
    def __init__(self, transactions: Transactions, executor: Executor) -> None:
        self._transactions, self.labels = transactions, transactions.items
        self.parent_ids = getattr(transactions, "parent_ids", None)  # Dask data has no taxonomy.
        self._database = executor.distribute_database(transactions.database)
        self.total, self.support_counts = self._database.total_weight, self._database.support_counts

    def resolve_min_count(self, min_support: float | None, min_count: int | None) -> int:
        return resolve_min_count(min_support, min_count, self.total)

    def create_item_search(
        self, query: RuleQuery, min_leverage: float, context: ExecutionContext
    ) -> AntecedentItemSearch | None:
        """Return the search for a query with one consequent, if the data is local and dense."""
        database, (antecedent_flags, consequent_flags, _, _) = self._database, query.constraints
        if not isinstance(database, TransactionDatabase):
            return None
        is_frequent = database.support_counts >= query.min_count
        items = np.flatnonzero(antecedent_flags & ~consequent_flags & is_frequent)
        entry_count = int(database.occurrence_counts[items].sum())
        if database.row_count * len(items) > _MAX_BITS_PER_ENTRY * entry_count:
            return None
        with contextlib.suppress(ResultTooLarge):
            return AntecedentItemSearch(database, items, query, min_leverage, context)
        return None

    def _get_rows(self, context: ExecutionContext) -> CsrArrays | None:
        if not isinstance(database := self._transactions.database, TransactionDatabase):
            return None
        context.reserve_memory(4 * int(database.occurrence_counts.sum()))
        return database.get_all_rows()

    def _build_part(self, query: RuleQuery, context: ExecutionContext) -> ItemsetFamily:
        constraints = query.constraints
        database, shift = self._encode_dual_weights(constraints)
        if shift and isinstance(database, TransactionDatabase):
            context.reserve_memory(weight_bytes := 8 * database.row_count)
            weakref.finalize(database, context.release_memory, weight_bytes)
        min_count = query.min_count << shift
        is_allowed = constraints.antecedent_flags | constraints.consequent_flags
        items = np.flatnonzero(is_allowed & (database.support_counts >= min_count))
        if len(items) < 2:
            return create_empty_family(len(self.labels))
        max_len = min(constraints.max_len, len(items))
        problem = Problem(database, "frequent", items, min_count, 1, max_len, ())
        if query.kind == "all" and constraints.max_len > 2:
            family = _mine_family(problem, context)
        else:
            family = self._mine_generators(problem, context)
        counts = family.counts
        return family._replace(counts=(counts >> shift) + (counts & ((1 << shift) - 1)))

    def _mine_generators(self, problem: Problem, context: ExecutionContext) -> ItemsetFamily:
        """Return the generators. Up to length 2, this may be all frequent itemsets instead."""
        item_count, max_len = len(self.labels), problem.max_len
        closed_problem = replace(problem, family="closed", max_len=len(problem.items))
        closed = None
        if max_len == len(problem.items):  # The fastest, but `max_len` cannot prune it.
            closed = _mine_family(closed_problem, context)
        elif (duplicates := self.find_duplicate_items(problem.items, context)) is not None:
            # A length-limited search lists every pair of duplicate items, or a closure per item.
            pair_count = int((np.bincount(duplicates) ** 2).sum()) - len(duplicates)
            if pair_count >= _MIN_DUPLICATE_COUNT**2:
                trial_context = context.create_child_context()
                trial_context.max_results = min(pair_count // 8, _MAX_TRIAL_CLOSED_COUNT)
                with contextlib.suppress(ResultTooLarge):
                    closed = _mine_family(closed_problem, trial_context)
        if closed is not None:
            return expand_closed_itemsets(
                closed, item_count, max_len, context, generators_only=True
            )
        if max_len == 2:  # Pairs cost less than their closures.
            return _mine_family(problem, context)
        return _mine_family(replace(problem, family="generators"), context)

    def _encode_dual_weights(self, constraints: RuleConstraints) -> tuple[Any, int]:
        """Shift left the weight of each row that can contain a rule; return the database and shift.

        A support count then packs two counts: in those rows, which the miner prunes by, and in the
        others. Closures and generators are unchanged.
        """
        database = self._database
        sides = [np.flatnonzero(flags) for flags in _list_restrictive_sides(constraints)]
        if not sides:
            return database, 0
        other_weight = sum_rows(_sum_irrelevant_weights, database, sides)
        shift = other_weight.bit_length()
        total_weight = ((database.total_weight - other_weight) << shift) + other_weight
        if not other_weight or total_weight > MAX_TOTAL_WEIGHT:
            return database, 0
        return map_rows(_shift_relevant_weights, database, sides, shift=shift), shift


def _mine_family(problem: Problem, context: ExecutionContext) -> ItemsetFamily:
    collector = ListCollector(problem.database.item_count, problem.min_count, context)
    run_search(problem, collector, context)
    sets, counts, closures = collector.build_result()
    if closures is None:
        return ItemsetFamily(sets, counts)
    return ItemsetFamily(sets, counts, closures, np.arange(len(counts)))


def _sum_irrelevant_weights(database: TransactionDatabase, sides: list[np.ndarray]) -> int:
    is_irrelevant = ~_flag_relevant_rows(database, sides)
    if database.weights is None:
        return int(np.count_nonzero(is_irrelevant))
    return int(database.weights.sum(where=is_irrelevant))


def _shift_relevant_weights(
    database: TransactionDatabase, sides: list[np.ndarray], shift: int
) -> TransactionDatabase:
    weights = np.where(_flag_relevant_rows(database, sides), 1 << shift, 1)
    if database.weights is not None:
        weights *= database.weights
    return database.with_weights(weights)


def _flag_relevant_rows(database: TransactionDatabase, sides: list[np.ndarray]) -> np.ndarray:
    all_offsets = (database.to_csr(items).offsets for items in sides)
    return np.logical_and.reduce([offsets[1:] > offsets[:-1] for offsets in all_offsets])


def get_row_weights(database: TransactionDatabase) -> np.ndarray:
    return np.ones(database.row_count, np.int64) if database.weights is None else database.weights


class ItemsetTableSource(RuleSource):
    def __init__(self, frame: pd.DataFrame) -> None:
        table = get_complete_sets(frame, ("closed", "frequent"))
        self._sets, self._counts, self.labels, self._metadata = table
        self.total = self._metadata["n_transactions"]
        self.support_counts = np.zeros(len(self.labels), np.int64)
        for rows in split_into_chunks(len(self._counts)):
            bounds = self._sets.get_bounds(rows)
            codes = self._sets.codes[bounds[0] : bounds[-1]]
            np.maximum.at(self.support_counts, codes, self._counts[rows].repeat(np.diff(bounds)))

    def resolve_min_count(self, min_support: float | None, min_count: int | None) -> int:
        table_count = self._metadata["min_count"]
        if min_support is None and min_count is None:
            return table_count
        count = resolve_min_count(min_support, min_count, self.total)
        if count < table_count:
            raise IncompleteTable(
                f"Rules of count {count:,} need itemsets of that count, but this table was mined "
                f"at {table_count:,}. Mine it again, or pass the transactions."
            )
        return count

    def _get_rows(self, context: ExecutionContext) -> CsrArrays:
        context.reserve_memory(4 * len(self._sets.codes))
        return CsrArrays(self._sets.offsets, self._sets.codes.astype(np.int32))

    def _build_part(self, query: RuleQuery, context: ExecutionContext) -> ItemsetFamily:
        sets, constraints, item_count = self._sets, query.constraints, len(self.labels)
        context.reserve_memory(byte_count := 32 * sets.set_count + 2 * sets.codes.nbytes)
        is_allowed = constraints.antecedent_flags | constraints.consequent_flags
        is_selected = self._counts >= query.min_count
        if sides := _list_restrictive_sides(constraints):
            intersects_sides = [~flag_subsets(sets, ~flags, context) for flags in sides]
            is_rule_superset = np.logical_and.reduce([is_selected, *intersects_sides])
            is_in_superset = np.zeros(item_count, bool)
            is_in_superset[sets.codes[is_rule_superset.repeat(sets.get_lengths())]] = True
            is_allowed &= is_in_superset
        is_closed = self._metadata["family"] == "closed"
        if not is_closed:
            is_selected &= sets.get_lengths() <= constraints.max_len
            is_selected &= flag_subsets(sets, is_allowed, context)
        rows = np.flatnonzero(is_selected & (np.count_nonzero(is_allowed) > 1))
        family = ItemsetFamily(take_sets(sets, rows, context), self._counts[rows])
        if is_closed:
            family = family._replace(sets=restrict_sets(family.sets, is_allowed, context))
            max_len, generators_only = constraints.max_len, query.kind != "all"
            family = expand_closed_itemsets(
                family,
                item_count,
                max_len,
                context,
                generators_only=generators_only or max_len == 2,
            )
        context.release_memory(byte_count)
        return family
