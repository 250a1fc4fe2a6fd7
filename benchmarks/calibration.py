"""Fit the planner's unit costs for this processor's vector unit, and rewrite `unit_costs.py`.

Run `python -m benchmarks.calibration`. BITMINE_JOBS sets the number of processes.
"""

from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from scipy.optimize import least_squares

from benchmarks import query_grid
from benchmarks.query_grid import CpuTiming, GridQuery
from bitmine.algorithms.collectors import ListCollector, TopKCollector
from bitmine.algorithms.problem import Collector, Problem
from bitmine.executors.local import execute_plan
from bitmine.jit.processor import get_vector_unit
from bitmine.planning import ExecutionPlan, unit_costs
from bitmine.planning.comparison import Strategy, estimate_all_levels
from bitmine.planning.cost_model import OperationCounts, derive_unit_costs
from bitmine.planning.statistics import estimate_duplicate_groups
from bitmine.runtime import ExecutionContext

_FITTED_PLANS = ("charm_dense", "charm_sparse", "levelwise_dense", "levelwise_sparse")
# Errors that all strategies of one query share do not change the choice, so they weigh less.
_SHARED_ERROR_WEIGHT = 0.4
_PRIOR_WEIGHT = 0.5  # Keeps the cost of an operation that seldom matters near its present value.
# These would otherwise absorb the time of the itemsets that an estimate missed.
_FIXED_COSTS = ("charm_setup", "levelwise_setup", "levels", "reported_itemsets")
# These are from `planner.workloads`: the grid's tables fit the cache, and its sorts are not timed.
_FIXED_COSTS += ("uncached_vectors", "unordered_pairs")
_MODULE_TEMPLATE = '''\
"""Nanoseconds per operation, by `VectorUnit`. `python -m benchmarks.calibration` writes this."""

FITTED_UNIT_COSTS: dict[tuple[int, bool], dict[str, float]] = {{
{}}}
'''


class Observation(NamedTuple):
    operation_counts: OperationCounts
    timing: CpuTiming


def run_search(problem: Problem, plan: ExecutionPlan) -> None:
    context = ExecutionContext(n_jobs=1, max_memory=query_grid.MAX_MEMORY, progress=False)
    collector: Collector = ListCollector(problem.database.item_count, problem.min_count, context)
    if problem.best_first:
        collector = TopKCollector(problem.top_k, problem.min_count, context)
    execute_plan(plan, problem, collector, context)


def count_operations(problem: Problem, plan: ExecutionPlan) -> OperationCounts:
    strategy = Strategy(plan.algorithm, plan.representation)
    return dict(estimate_all_levels(problem, strategy).operation_counts)


def has_duplicate_items(problem: Problem) -> bool:
    """The model estimates such a problem only after its duplicates are merged."""
    if problem.family == "frequent" or problem.database.row_count * len(problem.items) > 1 << 28:
        return False
    return 4 * len(estimate_duplicate_groups(problem)[0]) <= len(problem.items)


def observe_query(seed: int) -> list[Observation]:
    """Time each strategy on the last search of a query, without the steps that all plans share."""
    query = query_grid.generate_query(seed)
    with mock.patch("bitmine.executors.local.execute_plan", wraps=execute_plan) as executor:
        timing = query_grid.measure_cpu_time(partial(query_grid.run_query, query), 1.0)
    if timing.is_timeout or not executor.called:
        return []
    default, problem, *_ = executor.call_args.args
    if default.reduction or has_duplicate_items(problem):
        return []
    names = query_grid.list_applicable_plans(GridQuery(query.data, problem.family, {}))
    plans = {name: query_grid.PLANS[name] for name in names if name in _FITTED_PLANS}
    if problem.best_first and problem.family != "generators":
        plans = {name: plan for name, plan in plans.items() if plan.algorithm == default.algorithm}
    # The default's strategy is first, so that it sets a short timeout for the others.
    names = sorted(
        plans,
        key=lambda name: (
            plans[name].algorithm != default.algorithm,
            plans[name].representation != default.representation,
        ),
    )
    timings = query_grid.measure_jobs(
        {name: partial(run_search, problem, plans[name]) for name in names}
    )
    return [Observation(count_operations(problem, plans[name]), timings[name]) for name in names]


def fit_unit_costs(
    searches: list[list[Observation]], prior_costs: dict[str, float]
) -> dict[str, float]:
    """Minimise the errors of log time. A timeout is a lower bound."""
    observations = [observation for search in searches for observation in search]
    groups = np.repeat(np.arange(len(searches)), list(map(len, searches)))
    counts = np.array([[row[0].get(name, 0) for name in prior_costs] for row in observations])
    seconds, is_timeout = np.array([row.timing for row in observations]).T
    measured_counts = np.bincount(groups, 1 - is_timeout).clip(1)
    # A long search weighs more: it matters more, and is measured more precisely.
    weights = np.interp(
        np.log10([min(row.timing for row in search).seconds for search in searches]),
        [-3, -0.5],
        [0.5, 2],
    )
    priors = np.log(list(prior_costs.values()))
    prior_weights = np.where(np.isin(list(prior_costs), _FIXED_COSTS), 1e3, _PRIOR_WEIGHT)

    def compute_residuals(log_costs: np.ndarray) -> np.ndarray:
        errors = np.log(counts @ np.exp(log_costs) / (1e9 * seconds))
        shared = np.bincount(groups, errors * (1 - is_timeout)) / measured_counts
        errors -= shared[groups]
        errors = np.where(is_timeout, np.minimum(errors, 0), errors)
        return np.r_[
            weights[groups] * errors,
            _SHARED_ERROR_WEIGHT * weights * shared,
            prior_weights * (log_costs - priors),
        ]

    costs = np.exp(least_squares(compute_residuals, priors, loss="soft_l1", f_scale=0.3).x)
    return {name: float(f"{cost:.2g}") for name, cost in zip(prior_costs, costs, strict=True)}


def write_unit_costs(costs: dict[str, float]) -> None:
    """Replace the costs of this processor's vector unit, and keep those of the others."""
    lines = []
    fitted_costs = unit_costs.FITTED_UNIT_COSTS | {tuple(get_vector_unit()): costs}
    for unit, unit_cost_table in sorted(fitted_costs.items()):
        entries = [f'        "{name}": {cost},\n' for name, cost in unit_cost_table.items()]
        lines += [f"    {unit}: {{\n", *entries, "    },\n"]
    Path(unit_costs.__file__).write_text(_MODULE_TEMPLATE.format("".join(lines)), "utf-8")


def main() -> None:
    searches = list(
        filter(None, query_grid.map_in_processes(observe_query, query_grid.CALIBRATION_SEEDS))
    )
    prior_costs = derive_unit_costs(get_vector_unit())
    costs = fit_unit_costs(searches, prior_costs)
    for name, cost in costs.items():
        print(f"{name}: {prior_costs[name]:g} -> {cost:g}")
    write_unit_costs(costs)
    print(f"Fitted {len(searches)} searches for {get_vector_unit()}: {unit_costs.__file__}")


if __name__ == "__main__":
    main()
