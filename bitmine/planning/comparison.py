"""The comparison of strategies by estimated cost, in a small part of the search's time."""

import math
from itertools import islice
from typing import NamedTuple

from bitmine.algorithms import AClose, Charm, HashClose
from bitmine.algorithms.problem import Problem, Representation
from bitmine.jit import VECTOR_BITS
from bitmine.planning.charm_costs import DenseCharmCost, SparseCharmCost
from bitmine.planning.cost_model import CostEstimate, compute_cost
from bitmine.planning.levelwise_costs import DenseLevelwiseCost, SparseLevelwiseCost
from bitmine.planning.statistics import (
    PLANNING_SAMPLE,
    DatabaseStatistics,
    LevelSample,
    SampleSize,
    compute_statistics,
    estimate_distinct_fraction,
    estimate_triple_count,
    sample_levels,
)
from bitmine.runtime import ExecutionContext

type Algorithm = Charm | AClose | HashClose

MIN_COST_PER_SAMPLED_LEVEL = 5_000_000  # Sampling a level takes about a tenth of this.
_MIN_COST_PER_OPTIONAL_LEVEL = 70_000_000  # For a level that will seldom change the choice.
MAX_LEVELWISE_DENSE_ITEMS = 1 << 14  # The first level's closure masks are quadratic in it.
_MAX_LEVELS, _MAX_REPRESENTATION_LEVELS = 40, 3
_MAX_SPARSE_LEVELWISE_RATIO = 0.7
_LEVEL_MEMORY_MARGIN = 16
_MAX_BOUNDED_ITEMS = 9  # With at most this many items, every level is small, even if unsampled.
_MIN_DISTINCT_FRACTION, _MIN_COST_PER_SAMPLED_ENTRY = 0.05, 3500
_MIN_COST_FOR_DISTINCT_SAMPLE = 2_000_000
# With fewer bitmap rows, deep levels cost CHARM about the same in both representations, and less
# than the level-wise search.
_MIN_TALL_ROWS = 1 << 16


class Strategy(NamedTuple):
    algorithm: Algorithm
    representation: Representation

    def create_estimate(self, problem: Problem, statistics: DatabaseStatistics) -> CostEstimate:
        is_dense = self.representation == "dense"
        if isinstance(self.algorithm, Charm):
            return (DenseCharmCost if is_dense else SparseCharmCost)(problem, statistics)
        return (DenseLevelwiseCost if is_dense else SparseLevelwiseCost)(problem, statistics)


type Estimates = dict[Strategy, CostEstimate]


def choose_strategy(
    problem: Problem, algorithms: list[Algorithm], context: ExecutionContext, max_cost: float
) -> tuple[Strategy, float]:
    """Return the cheapest strategy and its cost. The estimate ends once that exceeds `max_cost`.

    Any but the first of `algorithms` is chosen only if no level can be far larger than estimated.
    """
    statistics = compute_statistics(problem)
    if statistics.level_count > 1 and statistics.bitmap_row_count < _MIN_TALL_ROWS:
        algorithms = algorithms[:1]
    estimates = {
        strategy: strategy.create_estimate(problem, statistics)
        for algorithm in algorithms
        for strategy in _list_strategies(algorithm, statistics, context)
    }
    fallbacks = {key: value for key, value in estimates.items() if key.algorithm is algorithms[0]}
    levels, is_complete = _sample_until_decided(problem, statistics, estimates, fallbacks, max_cost)
    # The level-wise search stores whole levels, and is far slower than CHARM on deep ones.
    level_size = max((level.weights @ level.child_counts for level in levels[:-1]), default=0)
    level_bytes = _LEVEL_MEMORY_MARGIN * level_size * (64 + statistics.item_count / 8)
    are_levels_bounded = is_complete or statistics.item_count <= _MAX_BOUNDED_ITEMS
    if not (are_levels_bounded and context.can_allocate(int(level_bytes))):
        estimates = fallbacks
    best = _find_cheapest(estimates, levels)

    # Sparse CHARM merges equal rows. They are estimated only if that could change the choice.
    sparse, cost = Strategy(algorithms[0], "sparse"), estimates[best].cost
    may_merge = isinstance(estimates.get(sparse), SparseCharmCost) and best != sparse
    sampled_entry_count = statistics.entry_count / math.sqrt(statistics.row_count)
    if may_merge and cost > max(
        _MIN_COST_FOR_DISTINCT_SAMPLE, _MIN_COST_PER_SAMPLED_ENTRY * sampled_entry_count
    ):
        optimistic = statistics._replace(distinct_fraction=_MIN_DISTINCT_FRACTION)
        if SparseCharmCost(problem, optimistic).cost < 0.85 * cost:
            statistics = statistics._replace(distinct_fraction=estimate_distinct_fraction(problem))
            estimates[sparse] = SparseCharmCost(problem, statistics)
            best = _find_cheapest(estimates, levels)
    return best, estimates[best].cost


def estimate_all_levels(
    problem: Problem, strategy: Strategy, size: SampleSize = PLANNING_SAMPLE
) -> CostEstimate:
    """Return an estimate that is not cut short to save time."""
    statistics = compute_statistics(problem)
    if isinstance(strategy.algorithm, Charm) and strategy.representation == "sparse":
        statistics = statistics._replace(distinct_fraction=estimate_distinct_fraction(problem))
    estimate = strategy.create_estimate(problem, statistics)
    for level in islice(sample_levels(problem, statistics, size), _MAX_LEVELS):
        estimate.add_level(level)
    return estimate


def _sample_until_decided(
    problem: Problem,
    statistics: DatabaseStatistics,
    estimates: Estimates,
    fallbacks: Estimates,
    max_cost: float,
) -> tuple[list[LevelSample], bool]:
    """Sample levels while they can change the choice and cost little beside the search.

    Also return whether the last level was reached.
    """
    levels: list[LevelSample] = []
    sampler, candidate_count = sample_levels(problem, statistics), None
    candidate_cost = 1 + compute_cost({"charm_vectors": statistics.bitmap_row_count / VECTOR_BITS})
    while len(levels) < _MAX_LEVELS:
        best = _find_cheapest(estimates, levels)
        # An incomplete estimate leaves only `fallbacks`, so their cost sets the budget.
        fallback = _find_cheapest(fallbacks, levels)
        cost = fallbacks[fallback].cost
        is_short = cost < _MIN_COST_PER_OPTIONAL_LEVEL * (len(levels) + 1)
        is_decided = is_short and _is_representation_decided(fallback, statistics)
        if best in fallbacks:
            is_decided |= len(levels) >= _MAX_REPRESENTATION_LEVELS
        else:  # The sparse level-wise search saves time only on pairs, so it must save much there.
            is_decided &= best.representation == "sparse" and statistics.level_count > 1
            is_decided &= estimates[best].cost > _MAX_SPARSE_LEVELWISE_RATIO * cost
        if cost > max_cost or (is_decided and max_cost == math.inf):
            break
        if candidate_count is None:
            candidate_count = estimate_triple_count(statistics) * (statistics.level_count > 1)
        forecast = cost + candidate_count * candidate_cost
        if forecast < MIN_COST_PER_SAMPLED_LEVEL * (len(levels) + 1):
            break
        if (level := next(sampler, None)) is None:
            return levels, True
        levels.append(level)
        if not (candidate_count := level.next_candidate_count):
            return levels, True
    return levels, statistics.level_count <= 1


def _is_representation_decided(strategy: Strategy, statistics: DatabaseStatistics) -> bool:
    """For CHARM, deeper levels favour the sparse representation, and only in a tall database."""
    is_tall = statistics.bitmap_row_count >= _MIN_TALL_ROWS
    may_become_sparse = is_tall and strategy.representation == "dense"
    return isinstance(strategy.algorithm, Charm) and not may_become_sparse


def _find_cheapest(estimates: Estimates, levels: list[LevelSample]) -> Strategy:
    """Return the cheapest strategy. Costs only grow, so the others need not have all `levels`."""
    while True:
        strategy, estimate = min(estimates.items(), key=lambda item: item[1].cost)
        if estimate.level_count == len(levels):
            return strategy
        estimate.add_level(levels[estimate.level_count])


def _list_strategies(
    algorithm: Algorithm, statistics: DatabaseStatistics, context: ExecutionContext
) -> list[Strategy]:
    """Return the strategies that fit the memory budget, or else the smaller one."""
    item_count = statistics.item_count
    if isinstance(algorithm, Charm):
        dense_bytes = statistics.bitmap_row_count * item_count / 4
    elif item_count <= MAX_LEVELWISE_DENSE_ITEMS:
        dense_bytes = statistics.row_count * item_count / 8 + item_count**2 / 4
    else:
        return [Strategy(algorithm, "sparse")]
    sizes = {
        Strategy(algorithm, "dense"): dense_bytes,
        Strategy(algorithm, "sparse"): 16 * statistics.entry_count + 24 * statistics.row_count,
    }
    feasible = [key for key, size in sizes.items() if context.can_allocate(int(3 * size))]
    return feasible or [min(sizes, key=sizes.__getitem__)]
