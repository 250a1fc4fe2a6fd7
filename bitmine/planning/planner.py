"""`choose_plan`, which chooses the strategy of a search."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bitmine.algorithms import AClose, Charm, HashClose
from bitmine.algorithms.charm.reductions import find_representative_items
from bitmine.algorithms.charm.search_input import DEFAULT_TUNING, SearchTuning
from bitmine.algorithms.problem import Family, Problem, Representation
from bitmine.itemsets.matching import count_earlier_duplicates
from bitmine.planning.comparison import (
    MAX_LEVELWISE_DENSE_ITEMS,
    MIN_COST_PER_SAMPLED_LEVEL,
    Algorithm,
    Strategy,
    choose_strategy,
    estimate_all_levels,
)
from bitmine.planning.cost_model import estimate_short_database_costs
from bitmine.planning.statistics import (
    SampleSize,
    estimate_closed_row_sets,
    estimate_duplicate_groups,
)
from bitmine.primitives.bitset import get_bitset_word_count
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_choice
from bitmine.transactions.database import TransactionDatabase, VerticalBitmap, is_dense

type Reduction = Literal["transpose", "merge_duplicate_items"]
type AlgorithmChoice = Algorithm | ExecutionPlan | Literal["auto"]

_ALGORITHMS: dict[str, AlgorithmChoice] = {
    "auto": "auto",
    "charm": Charm(),
    "a-close": AClose(),
    "hash-close": HashClose(),
}
# Up to this size, bitmaps are never much slower, and estimating costs would take too long.
_SMALL_DATABASE_BITS, _SMALL_ITEM_COUNT = 1 << 22, 1 << 10
_MIN_TRANSPOSED_ITEMS, _MAX_TRANSPOSED_ROWS = 128, 256
_MIN_MERGED_ITEMS, _MAX_LEVELWISE_GROUP_SIZE = 32, 64
_MAX_DISTINCT_ITEMS, _MIN_DUPLICATION_FACTOR = 1 << 13, 4
_MERGE_SETUP_COST = 1_000_000
_MIN_COST_PER_THREAD = 500_000
_DURATION_SAMPLE = SampleSize(node_count=64, row_count=1 << 16)


@dataclass(frozen=True)
class ExecutionPlan:
    """How an executor runs a search. No field affects the result."""

    algorithm: Algorithm
    representation: Representation = "dense"
    reduction: Reduction | None = None  # For CHARM, and not for frequent itemsets.
    max_threads: int | None = None  # For CHARM. By default, those of the context.
    estimated_seconds: float | None = None  # On one thread.
    tuning: SearchTuning = DEFAULT_TUNING  # For CHARM.

    def to_metadata(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "tuning"}
        return fields | {"algorithm": repr(self.algorithm)}


def parse_algorithm(value: object, family: Family) -> AlgorithmChoice:
    """Validate the `algorithm` argument of a miner of `family`."""
    if isinstance(value, str):
        validate_choice("algorithm", value, _ALGORITHMS)
        choice = _ALGORITHMS[value]
    elif isinstance(value, Charm | AClose | HashClose | ExecutionPlan):
        choice = value
    else:
        raise TypeError(f"algorithm must be a name, or settings such as Charm(), not {value!r}")
    algorithm = choice.algorithm if isinstance(choice, ExecutionPlan) else choice
    if family == "generators" and isinstance(algorithm, Charm):
        raise ValueError("CHARM does not find generators: pass algorithm='hash-close' or 'a-close'")
    if family == "maximal" and isinstance(algorithm, AClose | HashClose):
        raise ValueError(f"{value!r} does not find {family} itemsets: pass algorithm='charm'")
    return choice


def supports_best_first(choice: AlgorithmChoice, family: Family) -> bool:
    """Return whether the search finds high supports first, so that a rising threshold prunes it."""
    algorithm = choice.algorithm if isinstance(choice, ExecutionPlan) else choice
    if isinstance(algorithm, Charm):
        return algorithm.subsumption == "path" and algorithm.order == "increasing"
    return algorithm == "auto" and family != "generators"


def choose_plan(
    problem: Problem, context: ExecutionContext, choice: AlgorithmChoice = "auto"
) -> ExecutionPlan:
    """Return the plan with the lowest estimated cost. An explicit algorithm or plan is kept."""
    if isinstance(choice, ExecutionPlan):
        return choice
    is_local = isinstance(problem.database, TransactionDatabase)
    algorithms = _list_algorithms(problem, choice, is_local)
    reduction: Reduction | None = None
    transposed_cost = math.inf
    if isinstance(algorithms[0], Charm) and is_local and problem.family != "frequent":
        may_transpose = problem.family == "closed" and _is_short_and_wide(problem)
        if groups := _find_duplicate_groups(problem, context):
            if len(algorithms) > 1 and _are_closures_too_long(problem, groups[1]):
                problem, algorithms, may_transpose = (
                    replace(problem, max_len=1),
                    algorithms[1:],
                    False,
                )
            else:
                problem, algorithms = _keep_distinct_items(problem, groups[0]), algorithms[:1]
                reduction = "merge_duplicate_items"
        if may_transpose:
            transposed_cost = _estimate_transposition(problem, is_merged=reduction is not None)
    algorithm, cost = algorithms[0], None
    representation: Representation = "dense"
    # A costly transposition is compared with the sample's estimate, which allows for correlation.
    is_compared = MIN_COST_PER_SAMPLED_LEVEL < transposed_cost < math.inf
    if is_compared or (transposed_cost == math.inf and not _is_small(problem, context)):
        (algorithm, representation), cost = choose_strategy(
            problem, algorithms, context, transposed_cost
        )
    if transposed_cost < (cost or math.inf):
        seconds = transposed_cost / 1e9
        return ExecutionPlan(algorithms[0], "dense", "transpose", context.thread_count, seconds)
    # A cost may be far too low, unless the search is limited to pairs.
    max_threads = context.thread_count
    if cost is not None and problem.max_len <= 2:
        max_threads = min(max_threads, 1 + int(cost / _MIN_COST_PER_THREAD))
    return ExecutionPlan(algorithm, representation, reduction, max_threads, cost and cost / 1e9)


def estimate_duration(problem: Problem, plan: ExecutionPlan) -> float:
    """Return the seconds of `plan` on one thread. Unlike `choose_plan`, sample every level."""
    if plan.reduction == "transpose":
        return plan.estimated_seconds or 0.0
    if plan.reduction == "merge_duplicate_items":
        problem = _keep_distinct_items(problem, estimate_duplicate_groups(problem)[0])
    strategy = Strategy(plan.algorithm, plan.representation)
    return estimate_all_levels(problem, strategy, _DURATION_SAMPLE).cost / 1e9


def choose_partition_representation(partition: TransactionDatabase) -> Representation:
    """Return the level-wise back end for a cluster's partition: that of its storage, if it fits."""
    is_narrow = partition.item_count <= MAX_LEVELWISE_DENSE_ITEMS
    return "dense" if is_narrow and isinstance(partition, VerticalBitmap) else "sparse"


def _list_algorithms(
    problem: Problem, choice: Algorithm | Literal["auto"], is_local: bool
) -> list[Algorithm]:
    """Return the algorithms to compare. The first is the one for small databases."""
    if choice != "auto":
        return [choice]
    if problem.family == "generators":
        return [HashClose()]
    # Only CHARM prunes by maximality, and distributes its search.
    if problem.family == "maximal" or not is_local:
        return [Charm()]
    return [Charm()] if problem.best_first else [Charm(), HashClose()]


def _is_small(problem: Problem, context: ExecutionContext) -> bool:
    database, item_count = problem.database, len(problem.items)
    plane_count = (database.total_weight // database.row_count).bit_length()
    bit_count = plane_count * database.row_count * max(item_count, 32)
    is_small = item_count <= _SMALL_ITEM_COUNT and bit_count <= _SMALL_DATABASE_BITS
    return is_small and context.can_allocate(2 * bit_count)  # 16 times the bitmaps' bytes.


def _is_short_and_wide(problem: Problem) -> bool:
    row_count, item_count = problem.database.row_count, len(problem.items)
    return row_count <= _MAX_TRANSPOSED_ROWS and item_count >= max(
        _MIN_TRANSPOSED_ITEMS, 2 * row_count
    )


def _estimate_transposition(problem: Problem, is_merged: bool) -> float:
    """Return the cost of mining the transposed database, or inf if that saves no time."""
    closed_counts, lengths = estimate_closed_row_sets(problem)
    cost, transposed_cost = estimate_short_database_costs(problem, closed_counts, lengths)
    cost += _MERGE_SETUP_COST * is_merged
    return float(transposed_cost) if transposed_cost < cost else math.inf


def _get_max_distinct_count(problem: Problem, context: ExecutionContext) -> int:
    """Return the most distinct tidsets for which merging is faster, or 0 if there are more."""
    database, item_count = problem.database, len(problem.items)
    if item_count < _MIN_MERGED_ITEMS or not isinstance(database, TransactionDatabase):
        return 0
    occurrence_counts = database.occurrence_counts[problem.items]
    max_distinct_count = min(item_count // _MIN_DUPLICATION_FACTOR, _MAX_DISTINCT_ITEMS)
    if (
        not is_dense(database.row_count, item_count, int(occurrence_counts.sum()))
        and database.row_count > _MAX_TRANSPOSED_ROWS
    ) or len(set(occurrence_counts.tolist())) > max_distinct_count:
        return 0
    tidset_bytes = 8 * item_count * get_bitset_word_count(database.row_count)
    return max_distinct_count * context.can_allocate(2 * tidset_bytes)


def _find_duplicate_groups(
    problem: Problem, context: ExecutionContext
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return `estimate_duplicate_groups`, or None if merging the groups saves no time."""
    if not (max_distinct_count := _get_max_distinct_count(problem, context)):
        return None
    items, group_sizes = estimate_duplicate_groups(problem)
    # After merging, `min_len` and `max_len` prune less, unless the groups have similar sizes.
    entry_count = problem.database.occurrence_counts[problem.items].sum()
    is_pruning = problem.max_len <= 2 or problem.max_len < entry_count / problem.database.row_count
    is_pruning |= problem.min_len > group_sizes.max()
    is_uneven = group_sizes.max() >= 2 * group_sizes.min()
    if len(items) > max_distinct_count or (is_pruning and is_uneven):
        return None
    return items, group_sizes


def _are_closures_too_long(problem: Problem, group_sizes: np.ndarray) -> bool:
    """Return whether a level-wise search ends after the single items, whose closures are cheap."""
    return problem.max_len <= group_sizes.min() and group_sizes.max() <= _MAX_LEVELWISE_GROUP_SIZE


def _keep_distinct_items(problem: Problem, items: np.ndarray) -> Problem:
    """Return about the problem that CHARM solves after merging duplicates of `items`."""
    min_len, max_len = (
        max(1, length * len(items) // len(problem.items))
        for length in (problem.min_len, problem.max_len)
    )
    return replace(problem, items=items, min_len=min_len, max_len=max_len, include=())


def drop_dominated_items(problem: Problem, context: ExecutionContext) -> Problem:
    """Remove the items that cannot occur among the first `top_k` frequent itemsets."""
    items, top_k = problem.items, problem.top_k
    if problem.family != "frequent" or not 0 < top_k < len(items):
        return problem
    if problem.include:  # All rows have these items, so the others form a problem of their own.
        other_items, min_len = np.setdiff1d(items, problem.include), problem.min_len
        other = replace(
            problem, items=other_items, min_len=max(1, min_len - len(problem.include)), include=()
        )
        items = np.union1d(drop_dominated_items(other, context).items, problem.include)
    elif problem.min_len == 1:  # Each item of an itemset precedes it in the result order.
        order = np.argsort(-problem.database.support_counts[items], kind="stable")
        items = items[np.sort(order[:top_k])]
    elif (max_distinct_count := _get_max_distinct_count(problem, context)) and (
        representatives := find_representative_items(problem, context, max_distinct_count)
    ) is not None:
        # A result has at most `min_len + top_k` items, and replacing an item by an unused earlier
        # duplicate gives an earlier result.
        items = items[count_earlier_duplicates(representatives) < problem.min_len + 2 * top_k]
    return replace(problem, items=items, max_len=min(problem.max_len, len(items)))
