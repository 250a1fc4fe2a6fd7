"""Executors, which run an execution plan on local threads or on a Dask cluster.

A public call opens one executor with `create_executor`, and gets its database from it. The other
functions here then run wherever that database is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from bitmine.algorithms.problem import Collector, Problem, restrict_to_included_items
from bitmine.executors import local
from bitmine.executors.dask import executor as cluster
from bitmine.executors.dask.executor import DaskExecutor
from bitmine.executors.dask.transactions import DaskTransactions, is_dask_frame
from bitmine.executors.local import LocalExecutor
from bitmine.planning import AlgorithmChoice, choose_plan, drop_dominated_items
from bitmine.runtime import ExecutionContext
from bitmine.transactions.database import TransactionDatabase

type Executor = LocalExecutor | DaskExecutor


def create_executor(
    data: Any, client: Any, max_memory: int | None, progress: bool | None
) -> Executor:
    """Return the executor of one public call, to be used as a context manager."""
    if client is None and not is_dask_frame(data) and not isinstance(data, DaskTransactions):
        return LocalExecutor()
    return DaskExecutor(client, max_memory, progress)


def run_search(
    problem: Problem,
    collector: Collector,
    context: ExecutionContext,
    algorithm: AlgorithmChoice = "auto",
    closures: bool = True,
) -> dict[str, Any]:
    """Plan `problem`, pass its itemsets to `collector`, and return statistics as JSON values.

    With `closures=False`, generators are emitted without their closures.
    """
    restricted = restrict_to_included_items(problem, context)
    if restricted is None:
        return {}
    restricted = drop_dominated_items(restricted, context)
    plan = choose_plan(restricted, context, algorithm)
    executor = local if isinstance(problem.database, TransactionDatabase) else cluster
    statistics = executor.execute_plan(plan, restricted, collector, context, closures)
    return {"plan": plan.to_metadata()} | statistics


def map_rows(
    function: Callable[..., TransactionDatabase],
    database: Any,
    item_groups: list[np.ndarray],
    **constants: Any,
) -> Any:
    """Apply `function(database, item_groups, **constants)`, which filters or reweights rows."""
    if isinstance(database, TransactionDatabase):
        return function(database, item_groups, **constants)
    return database.map_rows(function, item_groups, **constants)


def sum_rows(function: Callable[..., int], database: Any, item_groups: list[np.ndarray]) -> int:
    """Return `function(database, item_groups)`, which must be a sum over the rows."""
    if isinstance(database, TransactionDatabase):
        return function(database, item_groups)
    return database.sum_rows(function, item_groups)
