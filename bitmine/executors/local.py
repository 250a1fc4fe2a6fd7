"""The executor that runs a plan in this process, on the threads of the context."""

from functools import partial
from typing import Any, Self

from bitmine.algorithms import Charm
from bitmine.algorithms.charm.algorithm import build_search_options, prepare_search
from bitmine.algorithms.charm.decoders import create_decoder
from bitmine.algorithms.charm.reductions import (
    DuplicateItemReduction,
    TranspositionReduction,
    emit_included_itemset,
)
from bitmine.algorithms.charm.worker import SearchWorker, merge_statistics
from bitmine.algorithms.problem import Collector, Problem
from bitmine.executors.threads import run_on_threads
from bitmine.planning import ExecutionPlan, estimate_duration
from bitmine.runtime import ExecutionContext
from bitmine.transactions import Transactions, as_transactions
from bitmine.transactions.database import TransactionDatabase


class LocalExecutor:
    """Keeps the data of one public call in this process."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def read_transactions(self, data: Any) -> Transactions:
        return as_transactions(data)

    def distribute_database(self, database: TransactionDatabase) -> TransactionDatabase:
        return database


def execute_plan(
    plan: ExecutionPlan,
    problem: Problem,
    collector: Collector,
    context: ExecutionContext,
    closures: bool = True,
) -> dict[str, Any]:
    """Pass the itemsets of `problem` to `collector`, and return the statistics of the search."""
    context.set_duration_estimator(partial(estimate_duration, problem, plan))
    if not isinstance(plan.algorithm, Charm):
        return plan.algorithm.search(
            problem, collector, context, closures=closures, representation=plan.representation
        )
    statistics: dict[str, Any] = {"route": plan.representation}
    if plan.reduction == "transpose":
        collector = transposition = TranspositionReduction(problem, collector, context)
        problem, statistics["route"] = transposition.problem, "transposed"
    elif plan.reduction == "merge_duplicate_items":
        collector = merge = DuplicateItemReduction(problem, collector, context)
        statistics["copies"] = len(problem.items) - len(merge.problem.items)
        problem = merge.problem
    else:
        emit_included_itemset(problem, collector)
    options = build_search_options(plan.algorithm, plan.representation, plan.tuning)
    search_input = prepare_search(problem, options, context)
    decoder = create_decoder(search_input, problem, collector, context)
    workers = run_on_threads(
        search_input.tasks,
        lambda: SearchWorker(search_input, decoder, context),
        context,
        plan.max_threads,
    )
    statistics |= (
        merge_statistics([worker.get_statistics() for worker in workers]) | decoder.finish()
    )
    return statistics | {"peak_bytes": context.peak_bytes}
