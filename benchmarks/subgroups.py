"""Subgroup discovery beside pysubgroup, and on a large table."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    check_equal,
    format_ratio,
    format_seconds,
    get_data_directory,
    measure_peak_megabytes,
    measure_time,
)

TOP_K = 100


def find_with_pysubgroup(
    frame: pd.DataFrame, target: str, size_exponent: float, max_len: int, algorithm: str
) -> float:
    """Return the quality of the last subgroup, on bitmine's scale."""
    import pysubgroup as ps

    is_binary = frame[target].nunique() == 2
    task = ps.SubgroupDiscoveryTask(
        frame,
        ps.BinaryTarget(target, 1) if is_binary else ps.NumericTarget(target),
        [
            ps.EqualitySelector(name, value)
            for name in frame.columns.drop(target)
            for value in frame[name].unique()
        ],
        result_set_size=TOP_K,
        depth=max_len,
        qf=ps.StandardQF(size_exponent) if is_binary else ps.StandardQFNumeric(size_exponent),
    )
    search = ps.DFS(ps.BitSetRepresentation) if algorithm == "DFS" else getattr(ps, algorithm)()
    quality = search.execute(task).to_descriptions()[-1][0]
    return quality if is_binary else quality / len(frame) ** size_exponent


def compare_with_pysubgroup() -> Iterator[TableRow]:
    adult = pd.read_csv(get_data_directory() / "real" / "adult_binned.csv.gz")
    mushrooms = pd.read_csv(get_data_directory() / "real" / "mushrooms.csv")
    mushrooms["target"] = (mushrooms.pop(mushrooms.columns[0]) == "p").astype(int)
    jobs = [
        ("adult", adult.drop(columns="hours_value"), "target", 1, 3),
        ("adult", adult.drop(columns="hours_value"), "target", 0.5, 4),
        ("adult", adult.drop(columns=["hours", "target"]), "hours_value", 0.5, 3),
        ("mushrooms", mushrooms, "target", 0.5, 4),
    ]
    for name, frame, target, size_exponent, max_len in jobs:
        query = {"top_k": TOP_K, "min_count": 1, "size_exponent": size_exponent, "max_len": max_len}
        own = measure_time(partial(bm.find_subgroups, frame, target, selection="top", **query))
        peer_frame = frame.astype(dict.fromkeys(frame.columns.drop(target), object))
        algorithms = ["DFS", "Apriori"] + ["DFSNumeric"] * (target == "hours_value")
        peers = {
            algorithm: measure_time(
                partial(
                    find_with_pysubgroup, peer_frame, target, size_exponent, max_len, algorithm
                ),
                1,
            )
            for algorithm in algorithms
        }
        fastest = min(peers, key=lambda algorithm: peers[algorithm].seconds)
        check_equal(name, round(own.result["quality"].iloc[-1], 8), round(peers[fastest].result, 8))
        yield {
            "Table": name,
            "Target": "binary" if target == "target" else "numeric",
            "`size_exponent`, `max_len`": f"{size_exponent}, {max_len}",
            "bitmine, s": format_seconds(own.seconds),
            "pysubgroup, s": f"{format_seconds(peers[fastest].seconds)} ({fastest})",
            "Speed-up": format_ratio(peers[fastest].seconds / own.seconds),
        }


def measure_large_table(row_count: int = 1_000_000) -> Iterator[TableRow]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(row_count, 6))).add_prefix("x")
    for index in range(8):
        frame[f"c{index}"] = pd.array(list("abcdefghij"), "str").take(
            rng.integers(3 + index, size=row_count)
        )
    signal = (
        (frame["x0"] > 1) * (frame["c1"] == "a") + 0.3 * frame["x2"] + rng.normal(size=row_count)
    )
    encoding = measure_time(partial(bm.Transactions.from_categorical, frame, bins=4), 2)
    for name, target in {"binary": signal > 1, "numeric": signal}.items():
        search = partial(bm.find_subgroups, frame, target.to_numpy())
        seconds = measure_time(search, 2).seconds
        yield {
            "Target": name,
            "Seconds": format_seconds(seconds),
            "Time / `from_categorical`": format_ratio(seconds / encoding.seconds),
            "Peak memory / frame": format_ratio(
                measure_peak_megabytes(search) * 1e6 / frame.memory_usage(deep=True).sum()
            ),
        }


TABLES = {"peer": compare_with_pysubgroup, "large": measure_large_table}
