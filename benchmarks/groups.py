"""Group comparisons and itemsets by value: speed on online_retail, and false discoveries."""

from collections.abc import Iterator
from functools import cache, partial

import numpy as np
import pandas as pd

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    check_equal,
    format_ratio,
    format_seconds,
    get_data_directory,
    measure_time,
)

_NOISE_TABLE_COUNT = 400


@cache
def read_online_retail() -> bm.Transactions:
    """Return the invoices, in which cancellations have a negative revenue."""
    lines = pd.read_csv(get_data_directory() / "real" / "online_retail.csv.gz")
    lines["revenue"] = lines["Quantity"] * lines["UnitPrice"]
    lines["quarter"] = pd.to_datetime(lines["InvoiceDate"]).dt.to_period("Q")
    attributes = ["Country", "quarter", "CustomerID"]
    return bm.Transactions.from_long(
        lines, "InvoiceNo", "StockCode", value="revenue", attributes=attributes
    )


def measure_values() -> Iterator[TableRow]:
    transactions = read_online_retail()
    for label, query in (
        ("`min_count=50`", {"min_count": 50}),
        ("`min_count=50`, without postage", {"min_count": 50, "exclude": ["DOT", "POST"]}),
        ("`min_count=100`", {"min_count": 100}),
    ):
        mine_closed = partial(bm.closed_itemsets, transactions, min_len=2, **query)
        closed = measure_time(mine_closed, 3)
        top = measure_time(partial(mine_closed, top_k=20, by="value"), 3)
        yield {
            "query": label,
            "closed sets": f"{len(closed.result):,}",
            "mining them, s": format_seconds(closed.seconds),
            "sets summed": f"{top.result.attrs['bitmine']['stats']['summed']:,}",
            "top 20 by value, s": format_seconds(top.seconds),
            "ratio": format_ratio(top.seconds / closed.seconds),
        }
        values = np.sort(transactions.sum_values(closed.result["itemsets"]))[::-1]
        check_equal(label, top.result["value"].tolist(), values[:20].tolist())


def measure_comparisons() -> Iterator[TableRow]:
    transactions = read_online_retail()
    for by, query in (
        ("Country", {"min_support": 0.02, "min_count": 20}),
        ("Country", {"top_k": 3}),
        ("quarter", {"min_support": 0.01}),
        ("CustomerID", {"min_support": 0.5, "min_count": 10}),
    ):
        seconds, result = measure_time(partial(bm.compare_groups, transactions, by, **query), 3)
        yield {
            "by": by,
            "groups": f"{result.attrs['bitmine']['n_groups']:,}",
            "query": f"`{', '.join(f'{name}={value}' for name, value in query.items())}`",
            "results": f"{len(result):,}",
            "s": format_seconds(seconds),
        }


def measure_false_discoveries() -> Iterator[TableRow]:
    random = np.random.default_rng(0)
    for row_count, item_count, density, group_count in ((500, 10, 0.4, 2), (4000, 40, 0.1, 6)):
        false_count = found_count = 0
        for _ in range(_NOISE_TABLE_COUNT):
            onehot = random.random((row_count, item_count)) < density
            labels = random.integers(group_count, size=row_count)
            compare = partial(bm.compare_groups, by=labels, min_support=0.02)
            false_count += len(compare(onehot)) > 0
            onehot[(labels == 0) & (random.random(row_count) < 0.3), :2] = True
            found_count += bool((compare(onehot).query("group == 0")["itemsets"] == {0, 1}).any())
        yield {
            "rows x items, density": f"{row_count:,} x {item_count}, {density}",
            "groups": str(group_count),
            "tables with any difference": f"{false_count / _NOISE_TABLE_COUNT:.1%}",
            "planted pair found": f"{found_count / _NOISE_TABLE_COUNT:.1%}",
        }


TABLES = {
    "values": measure_values,
    "comparisons": measure_comparisons,
    "error_rates": measure_false_discoveries,
}
