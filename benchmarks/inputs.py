"""Input conversion, beside the simplest pass that another library makes over the same input."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

import bitmine
from benchmarks.harness import (
    TableRow,
    check_equal,
    format_ratio,
    format_seconds,
    measure_peak_megabytes,
    measure_time,
    read_baskets,
)
from bitmine import Transactions


def compare_times(
    name: str, convert: Callable[[], Any], peer: str, run_peer: Callable[[], Any]
) -> TableRow:
    convert()  # Compiles.
    own, other = (measure_time(job, budget_seconds=2).seconds for job in (convert, run_peer))
    return {
        "input": name,
        "bitmine, s": format_seconds(own),
        "beside": peer,
        "its time, s": format_seconds(other),
        "bitmine takes": format_ratio(own / other),
    }


def measure_onehot() -> Iterator[TableRow]:
    by_rows = np.random.default_rng(0).integers(5, size=(1_000_000, 200), dtype=np.uint8) == 0
    by_columns = pd.DataFrame(np.ascontiguousarray(by_rows.T).T, copy=False)
    tables = {
        "pandas, laid out by columns": by_columns,
        "pandas, laid out by rows": pd.DataFrame(by_rows, copy=False),
        "Arrow": pa.Table.from_pandas(by_columns),
    }
    read = partial(np.count_nonzero, by_rows)
    for name, table in tables.items():
        check_equal(name, Transactions(table).item_counts().sum(), read())
        yield compare_times(name, partial(Transactions, table), "`np.count_nonzero`", read)


def measure_baskets() -> Iterator[TableRow]:
    import fim

    for name in ("retail", "T10I4D100K", "BMS-WebView-1", "connect"):
        numbers = read_baskets(name)
        words = [[f"item {item}" for item in basket] for basket in numbers]
        for kind, lists in (("ints", numbers), ("strings", words)):
            # At this support pyfim reads the baskets and finds nothing.
            load = partial(fim.eclat, lists, supp=100, report="#")
            yield compare_times(
                f"{name}, {kind}", partial(Transactions, lists), "pyfim's loading", load
            )


def make_order_lines(line_count: int) -> pd.DataFrame:
    """Ten lines an order and 3 items for every 200 lines, of which a few are popular."""
    rng = np.random.default_rng(0)
    orders = np.sort(rng.integers(line_count // 10, size=line_count))
    items = (rng.random(line_count) ** 3 * (line_count * 3 // 200)).astype(np.int64)
    return pd.DataFrame({"order": orders, "item": items})


def cast_to_text(frame: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame({name: pa.array(frame[name]).cast("string").to_pandas() for name in frame})


def measure_long() -> Iterator[TableRow]:
    lines = make_order_lines(5_000_000)
    shuffled = lines.sample(frac=1, random_state=0, ignore_index=True)
    frames = {
        "int keys, in order": lines,
        "int keys, shuffled": shuffled,
        "int keys far apart, shuffled": shuffled * 1_000_003,
        "text keys, in order": cast_to_text(lines),
        "text keys, shuffled": cast_to_text(shuffled),
    }
    for name, frame in frames.items():
        convert = partial(Transactions.from_long, frame, "order", "item")
        yield compare_times(
            name, convert, "`pd.factorize` of both columns", partial(factorize_all, frame)
        )


def factorize_all(frame: pd.DataFrame) -> list[Any]:
    return [pd.factorize(column) for _, column in frame.items()]


def measure_memory() -> Iterator[TableRow]:
    def convert_long(frame: pd.DataFrame) -> Transactions:
        return Transactions.from_long(frame, "order", "item")

    def mine(frame: pd.DataFrame) -> pd.DataFrame:
        return bitmine.closed_itemsets(convert_long(frame), min_count=20)

    lines = make_order_lines(20_000_000)
    for name, frame in {"int keys": lines, "text keys": cast_to_text(lines)}.items():
        yield {
            "input": name,
            "`from_long`, MB": f"{measure_peak_megabytes(partial(convert_long, frame)):,.0f}",
            "with mining at count 20, MB": f"{measure_peak_megabytes(partial(mine, frame)):,.0f}",
        }


TABLES = {
    "onehot": measure_onehot,
    "baskets": measure_baskets,
    "long": measure_long,
    "memory": measure_memory,
}
