"""The executor that runs a plan on a Dask cluster."""

from dataclasses import replace
from typing import Any, Self

from bitmine.algorithms import Charm, HashClose
from bitmine.algorithms.charm.algorithm import build_search_options
from bitmine.algorithms.charm.reductions import emit_included_itemset
from bitmine.algorithms.problem import Collector, Problem
from bitmine.errors import ResultTooLarge
from bitmine.executors import local
from bitmine.executors.dask.counting import count_on_partitions
from bitmine.executors.dask.database import ClientDatabase, DistributedDatabase
from bitmine.executors.dask.subtrees import search_subtrees
from bitmine.executors.dask.transactions import DaskTransactions, is_dask_frame
from bitmine.executors.dask.workers import WorkerPool
from bitmine.planning import ExecutionPlan
from bitmine.runtime import ExecutionContext
from bitmine.runtime.arguments import validate_optional_integer
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.database import TransactionDatabase

# The partitions, their concatenation, and CHARM's two representations, with space for the search.
_DATABASE_COPIES_PER_WORKER = 6
# With fewer rows per item, counting a candidate takes less time than sending it.
_MIN_DISTRIBUTED_ROWS = 1 << 15


class DaskExecutor:
    """Keeps the data of one public call on a cluster. On exit, it cancels the call's tasks."""

    def __init__(self, client: Any, max_memory: int | None, progress: bool | None) -> None:
        self._max_memory = validate_optional_integer("max_memory", max_memory)
        self._progress = progress
        self._search_pool = None if client is None else WorkerPool(client, self._max_memory)
        self._reader_pool: WorkerPool | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for pool in filter(None, (self._search_pool, self._reader_pool)):
            pool.cancel_tasks()

    def read_transactions(self, data: Any) -> Transactions:
        """Return `data` as `Transactions`, or as their client-side proxy."""
        if is_dask_frame(data):
            client = self._search_pool and self._search_pool.client
            data = DaskTransactions(data, client=client, progress=self._progress)
            self._reader_pool = data.database.pool
        if not isinstance(data, DaskTransactions):
            return as_transactions(data)
        if self._search_pool is None:
            self._search_pool = WorkerPool(data.database.pool.client, self._max_memory)
        proxy: Any = data._bind_to_pool(self._search_pool)
        return proxy

    def distribute_database(self, database: TransactionDatabase) -> Any:
        """Return a proxy for `database` whose problems `run_search` solves on the cluster."""
        if self._search_pool is None or isinstance(database, DistributedDatabase):
            return database
        return ClientDatabase(self._search_pool, database)


def execute_plan(
    plan: ExecutionPlan,
    problem: Problem,
    collector: Collector,
    context: ExecutionContext,
    closures: bool = True,
) -> dict[str, Any]:
    """Pass the itemsets of `problem` to `collector`, and return the statistics of the search."""
    database: Any = problem.database
    if isinstance(plan.algorithm, HashClose):
        max_entries = _MIN_DISTRIBUTED_ROWS * len(problem.items)
        if fetched := database.fetch_database(problem.items, max_entries, context):
            problem = replace(problem, database=fetched)
            statistics = local.execute_plan(plan, problem, collector, context, closures)
            return statistics | {"cluster": {"route": "client"}}
    if not isinstance(plan.algorithm, Charm):
        return count_on_partitions(problem, collector, context, plan.algorithm.device, closures)
    emit_included_itemset(problem, collector)
    if len(problem.items) <= len(problem.include):
        return {}
    projection = database.project_items(problem.items, context)
    byte_count = _DATABASE_COPIES_PER_WORKER * projection.total_size.get_byte_count(
        len(problem.items)
    )
    if byte_count <= database.pool.max_memory:
        options = build_search_options(plan.algorithm, plan.representation, plan.tuning)
        return search_subtrees(
            options,
            database.pool,
            database.concatenate_partitions(projection),
            problem,
            collector,
            context,
        )
    if problem.family == "maximal":
        raise ResultTooLarge(
            f"To find maximal itemsets each worker needs {byte_count:,} bytes for the database, "
            f"and may use {database.pool.max_memory:,}. The other families have no such limit."
        )
    # The included itemset has been emitted above.
    problem = replace(problem, min_len=max(problem.min_len, len(problem.include) + 1))
    return count_on_partitions(problem, collector, context, "cpu")
