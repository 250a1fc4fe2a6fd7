"""Operations on the itemset column against a column of frozensets; sorting; and the lattice."""

import gc
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import bitmine as bm
from benchmarks.harness import (
    FIMI_MIN_COUNTS,
    TableRow,
    check_equal,
    format_ratio,
    format_seconds,
    measure_time,
    read_baskets,
)

Job = Callable[[pd.DataFrame], Any]


def _define_jobs(itemset: frozenset) -> dict[str, tuple[Job, Job | None]]:
    """Return each job, with its frozenset equivalent where that differs."""
    item, candidates = min(itemset), [frozenset(itemset), frozenset(list(itemset)[:1])]
    return {
        "`sets.contains`": (
            lambda frame: frame[frame["itemsets"].sets.contains(item)],
            lambda frame: frame[frame["itemsets"].apply(lambda items: item in items)],
        ),
        "`sets.join`": (
            lambda frame: frame["itemsets"].sets.join(", "),
            lambda frame: frame["itemsets"].apply(lambda items: ", ".join(map(str, items))),
        ),
        "`sets.rename`": (
            lambda frame: frame["itemsets"].sets.rename(str),
            lambda frame: frame["itemsets"].apply(lambda items: frozenset(map(str, items))),
        ),
        "`>= {...}`": (lambda frame: frame[frame["itemsets"] >= itemset], None),
        "`isin`": (lambda frame: frame[frame["itemsets"].isin(candidates)], None),
        "`apply(len)`": (lambda frame: frame["itemsets"].apply(len), None),
        "`apply(sorted)`": (lambda frame: frame["itemsets"].apply(sorted), None),
        "`apply` of a lambda": (
            lambda frame: frame["itemsets"].apply(lambda items: item in items),
            None,
        ),
        "`explode`": (lambda frame: frame["itemsets"].explode(), None),
        "`value_counts`": (lambda frame: frame["itemsets"].value_counts(), None),
        "`sort_values`": (
            lambda frame: frame.sort_values("itemsets"),
            lambda frame: frame.sort_values(
                "itemsets", key=lambda c: c.map(lambda items: (len(items), *sorted(items)))
            ),
        ),
        "`merge`": (lambda frame: frame.merge(frame.iloc[::2], on="itemsets"), None),
        "`_repr_html_`": (lambda frame: frame._repr_html_(), None),
    }


def benchmark_column() -> Iterator[TableRow]:
    baskets = bm.Transactions(read_baskets("mushroom"))
    tables = [bm.closed_itemsets(baskets, top_k=100), bm.closed_itemsets(baskets, min_count=1)]
    peer_tables = [
        table.assign(itemsets=table["itemsets"].array.to_frozensets()) for table in tables
    ]
    gc.freeze()  # Otherwise garbage collection of the frozensets would slow down both sides.
    for name, (job, peer_job) in _define_jobs(frozenset(tables[0]["itemsets"][20])).items():
        row = {"job": name}
        for table, peer_table in zip(tables, peer_tables, strict=True):
            measured = measure_time(lambda: job(table), budget_seconds=1)  # noqa: B023
            peer = measure_time(lambda: (peer_job or job)(peer_table), budget_seconds=1)  # noqa: B023
            if not isinstance(measured.result, str):
                check_equal(name, len(measured.result), len(peer.result))
            row[f"{len(table):,} rows, ms"] = format_seconds(1e3 * measured.seconds)
            row[f"against {len(table):,} frozensets"] = format_ratio(
                peer.seconds / measured.seconds
            )
        yield row
    gc.unfreeze()


def benchmark_ordering() -> Iterator[TableRow]:
    for name in ("chess", "retail"):
        baskets = bm.Transactions(read_baskets(name))
        mine = partial(bm.closed_itemsets, baskets, min_count=FIMI_MIN_COUNTS[name])
        unsorted, ordered = (measure_time(partial(mine, sort=sort), 3) for sort in (False, True))
        set_count = len(ordered.result)
        yield {
            "data": name,
            "closed sets": f"{set_count:,}",
            "`sort=False`, s": format_seconds(unsorted.seconds),
            "sorted, s": format_seconds(ordered.seconds),
            "sorting, ns a set": f"{1e9 * (ordered.seconds - unsorted.seconds) / set_count:.0f}",
        }


def _generate_queries(closed: pd.DataFrame) -> list[list[Any]]:
    """Return subsets of closed sets, and as many unions of two, which are mostly infrequent."""
    random = np.random.default_rng(0)
    sets = closed["itemsets"].take(random.integers(len(closed), size=1000))
    parts = [[item for item in items if random.random() < 0.7] or list(items) for items in sets]
    return parts + [list({*a, *b}) for a, b in zip(parts, parts[::-1], strict=True)]


def _time_count(lattice: bm.Lattice, itemset: list[Any]) -> float:
    start_time = time.perf_counter()
    lattice.count(itemset)
    return time.perf_counter() - start_time


def benchmark_lattice() -> Iterator[TableRow]:
    cases = {"mushroom": 1_200, "chess": 1_300, "accidents_10k": 1_650, "T10I4D100K": 4}
    for name, min_count in cases.items():
        yield {"data": name} | _time_lattice(bm.Transactions(read_baskets(name)), min_count)


def _time_lattice(baskets: bm.Transactions, min_count: int) -> TableRow:
    closed = bm.closed_itemsets(baskets, min_count=min_count)
    queries = _generate_queries(closed)

    def build_lattice() -> bm.Lattice:
        lattice = bm.Lattice(closed)
        lattice.count(queries[0])
        return lattice

    build_time, lattice = measure_time(build_lattice, 2)
    counts = baskets.count_many(queries)
    check_equal(
        "counts", list(map(lattice.count, queries)), [c if c >= min_count else None for c in counts]
    )
    times = 1e6 * np.array([_time_count(lattice, query) for query in queries])
    edges, expanded = measure_time(lattice.edges, 2), measure_time(lattice.expand, 2)
    mined = bm.frequent_itemsets(baskets, min_count=min_count, sort=False)
    check_equal(
        "frequent sets", *(frame.attrs["bitmine"]["digest"] for frame in (expanded.result, mined))
    )
    return {
        "closed sets": f"{len(closed):,}",
        "build, s": format_seconds(build_time),
        "`count`, mean µs": f"{times.mean():.0f}",
        "99th percentile": f"{np.percentile(times, 99):.0f}",
        "edges": f"{len(edges.result):,}",
        "`edges`, s": format_seconds(edges.seconds),
        "frequent sets": f"{len(mined):,}",
        "`expand`, s": format_seconds(expanded.seconds),
    }


TABLES = {"column": benchmark_column, "ordering": benchmark_ordering, "lattice": benchmark_lattice}
