"""The cost model: estimated single-thread nanoseconds of a strategy.

A cost is a sum of operation counts times the unit costs of the processor's vector unit.
`python -m benchmarks.calibration` fits those, and writes them to `unit_costs.py`.
"""

import functools
from abc import ABC, abstractmethod
from collections import Counter

import numpy as np

from bitmine.algorithms.problem import Problem
from bitmine.jit.processor import VectorUnit, get_vector_unit
from bitmine.planning.statistics import DatabaseStatistics, LevelSample
from bitmine.planning.unit_costs import FITTED_UNIT_COSTS
from bitmine.transactions.database import HorizontalDatabase

type OperationCounts = dict[str, float]

# Operations on vectors whose time is that of their instructions, rather than of cache misses.
_LOGIC_OPERATIONS = ("row_vectors",)
_POPCOUNT_OPERATIONS = (
    "charm_vectors",
    "deep_charm_vectors",
    "maximal_vectors",
    "levelwise_vectors",
)
_POPCOUNT_EMULATION_FACTOR = 2.0
# In a short database, per closed itemset: searching items, or searching rows and decoding them.
_NODE_COST, _NODE_COST_PER_ITEM = 100.0, 1.0
_TRANSPOSED_SETUP_COST, _TRANSPOSED_NODE_COST = 1e5, 150.0


@functools.cache
def derive_unit_costs(unit: VectorUnit) -> dict[str, float]:
    """Return the costs fitted on `unit`, or else scale those of the most similar fitted unit."""

    def compute_speedups(fitted: tuple[int, bool]) -> tuple[float, float]:
        register_bits, has_popcount = fitted
        logic_speedup = unit.register_bits / register_bits
        popcount_factor = _POPCOUNT_EMULATION_FACTOR ** (unit.has_popcount - has_popcount)
        return logic_speedup, logic_speedup * popcount_factor

    nearest = min(FITTED_UNIT_COSTS, key=lambda fitted: abs(np.log(compute_speedups(fitted))).sum())
    logic_speedup, popcount_speedup = compute_speedups(nearest)
    speedups = dict.fromkeys(_LOGIC_OPERATIONS, logic_speedup)
    speedups |= dict.fromkeys(_POPCOUNT_OPERATIONS, popcount_speedup)
    return {name: cost / speedups.get(name, 1) for name, cost in FITTED_UNIT_COSTS[nearest].items()}


def compute_cost(operation_counts: OperationCounts) -> float:
    unit_costs = derive_unit_costs(get_vector_unit())
    return float(sum(unit_costs[name] * count for name, count in operation_counts.items()))


class CostEstimate(ABC):
    """The cost of one strategy: its set-up and its candidate pairs, and each level added since."""

    def __init__(self, problem: Problem, statistics: DatabaseStatistics) -> None:
        self._problem, self._statistics = problem, statistics
        self.level_count = 0
        self.operation_counts: Counter[str] = Counter()
        self.cost = 0.0
        top_k = problem.top_k * problem.best_first
        self._add_counts(self._count_root() | {"top_k_itemsets": top_k})

    def add_level(self, level: LevelSample) -> None:
        self._add_counts(self._count_level(level))
        self.level_count += 1

    def _add_counts(self, operation_counts: OperationCounts) -> None:
        self.operation_counts.update(operation_counts)
        self.cost += compute_cost(operation_counts)

    @property
    def _is_last_frequent_level(self) -> bool:
        """Whether the children of the next level to add are only reported, by either algorithm."""
        is_last = self.level_count + 1 == self._statistics.level_count
        return is_last and self._problem.family == "frequent"

    @abstractmethod
    def _count_root(self) -> OperationCounts:
        """Count the operations that need no sample."""

    @abstractmethod
    def _count_level(self, level: LevelSample) -> OperationCounts:
        """Count the operations for the nodes of length `level_count + 1` and their children."""

    def _count_conversion_to_bitsets(self) -> OperationCounts:
        database, statistics = self._problem.database, self._statistics
        if not isinstance(database, HorizontalDatabase):
            return {}
        return {
            "entries_to_bitsets": len(database.rows.items),
            "written_bitset_words": statistics.item_count * statistics.row_count / 64,
        }

    def _count_conversion_to_lists(self, item_count: int, entry_count: int) -> OperationCounts:
        database = self._problem.database
        if isinstance(database, HorizontalDatabase):
            return {"recoded_entries": len(database.rows.items)}
        return {
            "entries_from_bitsets": entry_count,
            "unpacked_words": database.row_count * -(-item_count // 64),
        }


def estimate_short_database_costs(
    problem: Problem, closed_counts: np.ndarray, lengths: np.ndarray
) -> tuple[float, float]:
    """Return the cost of CHARM without and with transposition.

    `closed_counts` and `lengths` come from `estimate_closed_row_sets`. `min_count`, `max_len` and
    `top_k` prune only the search over items, and `min_len` only the search over rows.
    """
    database, items, item_count = problem.database, problem.items, len(problem.items)
    mean_weight = (
        database.support_counts[items].sum(dtype=float) / database.occurrence_counts[items].sum()
    )
    min_row_count = int(np.ceil(problem.min_count / mean_weight))
    is_short_enough = lengths <= problem.max_len + np.sqrt(lengths)
    node_count = (closed_counts * is_short_enough)[min_row_count - 1 :].sum()
    if problem.top_k:
        too_short = closed_counts[lengths + np.sqrt(lengths) < problem.min_len].sum()
        node_count = min(node_count, too_short + 2 * problem.top_k)
    node_count += min(item_count, closed_counts.sum())
    transposed_count = closed_counts[lengths + 2 * np.sqrt(lengths) >= problem.min_len].sum()
    return (
        node_count * (_NODE_COST + _NODE_COST_PER_ITEM * item_count),
        _TRANSPOSED_SETUP_COST + transposed_count * _TRANSPOSED_NODE_COST,
    )
