"""The choice of strategy: from a problem's statistics to one `ExecutionPlan`."""

from bitmine.planning.comparison import Algorithm
from bitmine.planning.planner import (
    AlgorithmChoice,
    ExecutionPlan,
    choose_plan,
    drop_dominated_items,
    estimate_duration,
    parse_algorithm,
    supports_best_first,
)

__all__ = [
    "Algorithm",
    "AlgorithmChoice",
    "ExecutionPlan",
    "choose_plan",
    "drop_dominated_items",
    "estimate_duration",
    "parse_algorithm",
    "supports_best_first",
]
