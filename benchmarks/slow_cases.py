"""Queries that are slow without special handling, each against a related query as its baseline."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import bitmine as bm
from benchmarks.harness import TableRow, format_ratio, format_seconds, measure_time, read_baskets

Job = Callable[[], Any]
Case = tuple[str, Job, str, Job]  # A title and a job, and the same for its baseline.


def _list_top_k_cases() -> Iterator[Case]:
    chess, connect = (bm.Transactions(read_baskets(name)) for name in ("chess", "connect"))
    generators = partial(bm.generators, connect, top_k=1000, n_jobs=1)
    title = "`generators(top_k=1000, max_len=2)` on connect"
    yield title, partial(generators, max_len=2), "no `max_len`", generators
    for name, data in (("chess", chess), ("connect", connect)):
        rules = partial(bm.association_rules, data, top_k=10, n_jobs=1)
        title = f"`association_rules(top_k=10)` on {name}"
        yield title, rules, "`max_len=3`", partial(rules, max_len=3)


def _list_long_basket_cases() -> Iterator[Case]:
    long, short = ([list(range(length)), [0, 1], [1, 2]] for length in (20_000, 5_000))
    queries: list[tuple[Callable[..., Any], dict[str, int]]] = [
        (miner, {"top_k": 10} | include)
        for miner in (bm.closed_itemsets, bm.frequent_itemsets, bm.generators)
        for include in ({}, {"include": 7})
    ]
    queries += [(bm.association_rules, {"top_k": 10})]
    queries += [(bm.association_rules, {"min_count": 1, "consequent": 0})]
    for miner, query in queries:
        arguments = ", ".join(f"{name}={value}" for name, value in query.items())
        long_job, short_job = (partial(miner, data, n_jobs=1, **query) for data in (long, short))
        title = f"`{miner.__name__}({arguments})`, a basket of 20,000 items"
        yield title, long_job, "5,000 items", short_job


def _list_wide_table_cases() -> Iterator[Case]:
    import polars as pl

    flags = np.random.default_rng(0).random((100, 20_000)) < 0.1
    frame = pd.DataFrame(flags).add_prefix("item ")
    tables = {"Arrow": pa.table(frame).replace_schema_metadata(), "Polars": pl.from_pandas(frame)}
    for name, table in tables.items():
        title, job = (
            f"`Transactions` of a 100 x 20,000 {name} table",
            partial(bm.Transactions, table),
        )
        yield title, job, "pandas", partial(bm.Transactions, frame)
        yield title, job, "its `to_pandas()` alone", table.to_pandas


def _list_apply_cases() -> Iterator[Case]:
    column = bm.closed_itemsets(read_baskets("mushroom"), min_count=1)["itemsets"]

    def apply_lambda(itemsets: pd.Series) -> pd.Series:
        return itemsets.apply(lambda items: 1 in items)

    yield (
        f"`apply` of a lambda on {len(column):,} itemsets",
        partial(apply_lambda, column),
        "`to_frozensets()`, then `apply`",
        lambda: apply_lambda(pd.Series(column.array.to_frozensets())),
    )


def measure_slow_cases() -> Iterator[TableRow]:
    case_lists = (
        _list_top_k_cases,
        _list_long_basket_cases,
        _list_wide_table_cases,
        _list_apply_cases,
    )
    for list_cases in case_lists:
        for title, job, baseline_title, baseline_job in list_cases():
            seconds, baseline_seconds = (
                measure_time(each, budget_seconds=1).seconds for each in (job, baseline_job)
            )
            yield {
                "query": title,
                "s": format_seconds(seconds),
                "baseline": baseline_title,
                "baseline, s": format_seconds(baseline_seconds),
                "times the baseline's time": format_ratio(seconds / baseline_seconds),
            }


TABLES = {"queries": measure_slow_cases}
