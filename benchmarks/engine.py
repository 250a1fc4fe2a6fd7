"""CHARM against pyfim: public files, synthetic worst cases and other itemset families."""

import functools
import statistics
from collections.abc import Iterable, Iterator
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
    measure_peak_megabytes,
    measure_time,
    read_baskets,
)
from benchmarks.peers import (
    Baskets,
    PeerTiming,
    measure_fastest_pyfim,
    run_in_child_process,
    run_pyfim,
    to_baskets,
)
from benchmarks.shapes import SHAPES, make_clickstream, make_tall_categorical

# Counts at which pyfim needs about a second, as far as a file allows: to count the maximal sets,
# to count the frequent ones, and to return those.
FAMILY_COUNTS = {
    "chess": (950, 700, 1_565),
    "connect": (9_000, 11_000, 50_861),
    "mushroom": (1, 1, 477),
    "accidents_10k": (900, 700, 1_747),
    "pumsb_2k": (1_150, 1_000, 1_422),
    "T40I10D100K_10k": (45, 18, 49),
    "BMS-WebView-1": (12, 29, 35),
    "T10I4D100K": (4, 3, 6),
    "retail": (3, 3, 6),
    "online_retail": (55, 50, 50),
    "colon": (17, 17, 19),
    "adult": (2, 1, 86),
}
SPARSE_COUNTS = [("T10I4D100K", 100), ("retail", 45)]
ENGINE_OPTIONS = {"sort": False, "n_jobs": 1}


@functools.cache
def measure_closed_peer(name: str) -> PeerTiming:
    return measure_fastest_pyfim(read_baskets(name), FIMI_MIN_COUNTS[name])


def count_non_universal(result: pd.DataFrame) -> int:
    """Count the itemsets with support below 1; pyfim omits the others."""
    return int((result["support"] < 1).sum())


def append_geometric_mean(rows: Iterator[tuple[TableRow, float]]) -> Iterator[TableRow]:
    ratios = []
    for row, value in rows:
        ratios.append(value)
        yield row | {"ratio": format_ratio(value)}
    mean = format_ratio(statistics.geometric_mean(ratios))
    yield dict.fromkeys(row, "") | {"data": "geometric mean", "ratio": mean}


def format_comparison(
    name: str, count: int, set_count: str, elapsed_seconds: float, peer: PeerTiming
) -> tuple[TableRow, float]:
    row = {
        "data": name,
        "count": f"{count:,}",
        "itemsets": set_count,
        "bitmine, s": format_seconds(elapsed_seconds),
    }
    return row | {
        "pyfim, s": f"{format_seconds(peer.seconds)} ({peer.variant})"
    }, peer.seconds / elapsed_seconds


def compare_with_peer(
    name: str, data: Any, count: int, peer: PeerTiming, miner: Any
) -> tuple[TableRow, float]:
    elapsed_seconds, result = measure_time(lambda: miner(data, min_count=count, **ENGINE_OPTIONS))
    check_equal(name, count_non_universal(result), peer.set_count)
    return format_comparison(name, count, f"{len(result):,}", elapsed_seconds, peer)


def measure_peer_listing(variant: str, baskets: Baskets, count: int, family: str) -> float:
    listing = functools.partial(run_pyfim, variant, baskets, count, family, "a")
    return run_in_child_process(lambda: measure_time(listing, 1).seconds)


def measure_files(cases: Iterable[tuple[str, int]]) -> Iterator[tuple[TableRow, float]]:
    """Alternate between the two sides, so that a slow period of the machine affects both."""
    for name, count in cases:
        baskets = read_baskets(name)
        data, peer = bm.Transactions(baskets), measure_fastest_pyfim(baskets, count)
        mine = functools.partial(bm.closed_itemsets, data, min_count=count, **ENGINE_OPTIONS)
        set_count = len(result := mine())
        check_equal(name, count_non_universal(result), peer.set_count)
        del result  # Its memory must be free during the timed runs.
        # One run does not reliably show which variant is the fastest on a short search.
        variants = sorted({peer.variant, *["eclat", "fpgrowth"] * (peer.seconds < 0.3)})
        peer_jobs = [
            functools.partial(run_pyfim, variant, baskets, threshold, "closed")
            for variant in variants
            for threshold in (count, len(baskets) + 1)  # The second only loads the data.
        ]
        rounds = [
            [measure_time(job, 4, 0.6).seconds for job in (mine, *peer_jobs)]
            for _ in range(3 if peer.seconds > 1.5 else 5)
        ]
        seconds, *peer_times = np.min(rounds, axis=0)
        peer_seconds, variant = min(
            zip(np.subtract(peer_times[::2], peer_times[1::2]), variants, strict=True)
        )
        peer = PeerTiming(variant, peer_seconds, peer.set_count)
        yield format_comparison(name, count, f"{set_count:,}", seconds, peer)


def measure_small_results() -> Iterator[tuple[TableRow, float]]:
    for name in FIMI_MIN_COUNTS:
        baskets = read_baskets(name)
        data = bm.Transactions(baskets)
        count = int(bm.closed_itemsets(data, top_k=20_000)["count"].iloc[-1])
        yield compare_with_peer(
            name, data, count, measure_fastest_pyfim(baskets, count), bm.closed_itemsets
        )


def measure_list_input() -> Iterator[tuple[TableRow, float]]:
    for name, count in FIMI_MIN_COUNTS.items():
        baskets, variant = read_baskets(name), measure_closed_peer(name).variant
        bitmine_value = measure_time(
            functools.partial(bm.closed_itemsets, baskets, min_count=count)
        ).seconds
        peer_value = measure_peer_listing(variant, baskets, count, "closed")
        yield (
            {
                "data": name,
                "bitmine, s": format_seconds(bitmine_value),
                "pyfim, s": format_seconds(peer_value),
            },
            peer_value / bitmine_value,
        )


def measure_shapes() -> Iterator[tuple[TableRow, float]]:
    for name, make_shape in SHAPES.items():
        table, count = make_shape()
        baskets, data = to_baskets(table), bm.Transactions(table)
        peer = measure_fastest_pyfim(baskets, count)
        row, value = compare_with_peer(name, data, count, peer, bm.closed_itemsets)
        bitmine_value = measure_peak_megabytes(
            functools.partial(bm.count_itemsets, data, min_count=count, n_jobs=1)
        )
        peer_value = measure_peak_megabytes(
            functools.partial(run_pyfim, peer.variant, baskets, count, "closed")
        )
        yield row | {"MB to count: bitmine, pyfim": f"{bitmine_value:.0f}, {peer_value:.0f}"}, value


def measure_maximal() -> Iterator[tuple[TableRow, float]]:
    for name, (count, _, _) in FAMILY_COUNTS.items():
        baskets = read_baskets(name)
        peer = measure_fastest_pyfim(baskets, count, "maximal")
        yield compare_with_peer(name, bm.Transactions(baskets), count, peer, bm.maximal_itemsets)


def measure_counting() -> Iterator[tuple[TableRow, float]]:
    for name, (_, count, _) in FAMILY_COUNTS.items():
        baskets = read_baskets(name)
        peer, data = measure_fastest_pyfim(baskets, count, "frequent"), bm.Transactions(baskets)
        query = {"min_count": count, "kind": "frequent", "n_jobs": 1}
        elapsed_seconds, cells = measure_time(
            functools.partial(bm.count_itemsets, data, **query), 3, 1.0
        )
        set_count = sum(cells["n_itemsets"][cells["count"] < len(baskets)].tolist())
        check_equal(name, f"{set_count:.6e}", f"{peer.set_count:.6e}")  # pyfim gives floats.
        yield format_comparison(name, count, f"{set_count:.2g}", elapsed_seconds, peer)


def measure_frequent() -> Iterator[tuple[TableRow, float]]:
    for name, (_, _, count) in FAMILY_COUNTS.items():
        baskets = read_baskets(name)
        peer = measure_fastest_pyfim(baskets, count, "frequent")
        peer = peer._replace(seconds=measure_peer_listing(peer.variant, baskets, count, "frequent"))
        yield compare_with_peer(name, baskets, count, peer, bm.frequent_itemsets)


def measure_top_k() -> Iterator[TableRow]:
    for name in FIMI_MIN_COUNTS:
        mine = functools.partial(bm.closed_itemsets, bm.Transactions(read_baskets(name)), n_jobs=1)
        elapsed_seconds, best = measure_time(functools.partial(mine, top_k=1000), 20)
        count = int(best["count"].iloc[-1])
        threshold_seconds = measure_time(functools.partial(mine, min_count=count), 20).seconds
        row = {
            "data": name,
            "last count": f"{count:,}",
            "`top_k=1000`, s": format_seconds(elapsed_seconds),
        }
        yield row | {
            "at that count, s": format_seconds(threshold_seconds),
            "cost": format_ratio(elapsed_seconds / threshold_seconds),
        }


def measure_scaling() -> Iterator[TableRow]:
    for make_shape, row_count in ((make_clickstream, 300_000), (make_tall_categorical, 100_000)):
        measurements = []
        for table, count in (make_shape(row_count), make_shape(10 * row_count)):
            data = bm.Transactions(table)
            mine = functools.partial(bm.closed_itemsets, data, min_count=count, **ENGINE_OPTIONS)
            measurements.append((measure_time(mine, 3).seconds, measure_peak_megabytes(mine)))
        (small_time, small_memory), (time, memory) = measurements
        row = {
            "data": make_shape.__name__.removeprefix("make_"),
            "rows": f"{row_count:,} to {10 * row_count:,}",
        }
        yield row | {
            "time": format_ratio(time / small_time),
            "memory": format_ratio(memory / small_memory),
        }


TABLES = {
    "files": lambda: append_geometric_mean(measure_files(FIMI_MIN_COUNTS.items())),
    "sparse": lambda: append_geometric_mean(measure_files(SPARSE_COUNTS)),
    "few": lambda: append_geometric_mean(measure_small_results()),
    "lists": lambda: append_geometric_mean(measure_list_input()),
    "shapes": lambda: append_geometric_mean(measure_shapes()),
    "maximal": lambda: append_geometric_mean(measure_maximal()),
    "counting": lambda: append_geometric_mean(measure_counting()),
    "frequent": lambda: append_geometric_mean(measure_frequent()),
    "top_k": measure_top_k,
    "growth": measure_scaling,
}
