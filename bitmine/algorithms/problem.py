"""The input of a search, and the collector interface that receives its output."""

import weakref
from dataclasses import dataclass, replace
from typing import Literal, Protocol, runtime_checkable

import numpy as np

from bitmine.itemsets.flat import FlatSets, get_code_dtype
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import HorizontalDatabase, TransactionDatabase, VerticalBitmap

Family = Literal["closed", "frequent", "maximal", "generators"]
# One tidset bitmap per item over all transactions, or one item list per transaction.
Representation = Literal["dense", "sparse"]


@dataclass(frozen=True)
class Problem:
    """Find the non-empty itemsets of `family` that reach `min_count` and satisfy the constraints.

    The family is that of `database` projected on `items`. The constraints only select among its
    members, and never truncate one.
    """

    database: TransactionDatabase
    family: Family
    items: np.ndarray  # Ascending ids of the items that are frequent and not excluded.
    min_count: int
    min_len: int
    max_len: int  # At most len(items).
    include: tuple[int, ...]  # An ascending subset of `items`.
    best_first: bool = False  # The collector's threshold rises, so high supports should come first.
    top_k: int = 0  # If not 0, an upper bound on the number of results.


class Collector(Protocol):
    """Receives the results of a search in batches, in any order and from any thread."""

    @property
    def min_count(self) -> int:
        """Itemsets below this support are discarded. Under `top_k` it rises during the search."""

    @property
    def max_len_at_min_count(self) -> int:
        """The maximum length at a support of exactly `min_count`. Read it after `min_count`."""

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        """Copy distinct itemsets that satisfy the constraints. Generators come with closures."""


@runtime_checkable
class CountingCollector(Collector, Protocol):
    """A collector that only counts, so that frequent itemsets need not be enumerated for it."""

    def add_hypercubes(
        self, lengths: np.ndarray, perfect_extension_counts: np.ndarray, counts: np.ndarray
    ) -> None:
        """Count each itemset with every subset of its perfect extensions."""


class ForwardingCollector:
    """The base of a collector that transforms results for `collector`, whose thresholds it has."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    @property
    def min_count(self) -> int:
        return self._collector.min_count

    @property
    def max_len_at_min_count(self) -> int:
        return self._collector.max_len_at_min_count


def restrict_to_included_items(problem: Problem, context: ExecutionContext) -> Problem | None:
    """Return `problem` on the transactions that contain `include`, or None if they are too few.

    Generators are left unchanged, because their minimality depends on all transactions.
    """
    if not problem.include or problem.family == "generators":
        return problem
    database = select_containing_rows(problem.database, problem.include, context)
    items = problem.items[database.support_counts[problem.items] >= problem.min_count]
    if len(items) < problem.min_len:
        return None
    max_len = min(problem.max_len, len(items))
    return replace(problem, database=database, items=items, max_len=max_len)


def select_containing_rows(
    database: TransactionDatabase, items: tuple[int, ...], context: ExecutionContext
) -> TransactionDatabase:
    """Call `select_containing`, and charge its temporary arrays and its copy to `context`."""
    if not isinstance(database, VerticalBitmap | HorizontalDatabase):  # It is on a cluster.
        return database.select_containing(items)
    row_count = int(database.occurrence_counts[list(items)].min())  # An upper bound.
    if row_count == database.row_count:
        return database
    copy_bytes = 16 * row_count
    if isinstance(database, VerticalBitmap):
        copy_bytes += 8 * database.item_count * get_bitset_word_count(row_count)
    else:
        copy_bytes += 4 * int(np.minimum(database.occurrence_counts, row_count).sum())
    bitset_bytes = 8 * len(items) * get_bitset_word_count(database.row_count)
    temporary_bytes = 16 * database.row_count + bitset_bytes
    context.reserve_memory(copy_bytes + temporary_bytes)
    selection = database.select_containing(items)
    context.release_memory(temporary_bytes)
    weakref.finalize(selection, context.release_memory, copy_bytes)
    return selection


def recode_problem(
    problem: Problem, projection: TransactionDatabase, collector: Collector
) -> tuple[Problem, Collector]:
    """Restate `problem` on `projection`, whose item `i` is `problem.items[i]`.

    Return the new problem, and a collector that restores the original ids for `collector`.
    """
    items, item_count = problem.items, problem.database.item_count
    include = tuple(items.searchsorted(problem.include).tolist())
    recoded = replace(problem, database=projection, items=np.arange(len(items)), include=include)
    if len(items) == item_count or isinstance(collector, CountingCollector):
        return recoded, collector
    return recoded, _RecodingCollector(collector, items.astype(get_code_dtype(item_count)))


class _RecodingCollector(ForwardingCollector):
    def __init__(self, collector: Collector, original_ids: np.ndarray) -> None:
        super().__init__(collector)
        self._original_ids = original_ids

    def add(self, sets: FlatSets, counts: np.ndarray, closures: FlatSets | None = None) -> None:
        self._collector.add(FlatSets(sets.offsets, self._original_ids.take(sets.codes)), counts)
