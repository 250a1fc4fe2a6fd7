"""A-Close and Hash-Close beside pyfim's Apriori, and the Hash-Close paper's experiments."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    Timing,
    check_equal,
    format_ratio,
    format_seconds,
    measure_time,
    read_baskets,
)
from bitmine.algorithms import AClose, HashClose

APRIORI_WORKLOADS = [
    ("chess", 1_918, AClose()),
    ("connect", 54_046, AClose()),
    ("retail", 45, HashClose()),
    ("T10I4D100K", 100, HashClose()),
]
# The paper's three files, two of them as samples, and two that are sparser.
MIN_COUNTS = {
    "pumsb_2k": (1_700, 1_500, 1_400),
    "T40I10D100K_10k": (200, 100, 60),
    "connect": (54_046, 40_000, 27_000),
    "T10I4D100K": (500, 100, 20),
    "retail": (177, 45, 18),
}
TABLE_SIZES = (1 << 10, 1 << 14, 1 << 17, 1 << 20, 1 << 23)
MAX_LARGE = 1 << 30  # As `large`, this limits hashing to the pairs.


def create_job(data: Any, min_count: int, algorithm: Any, **query: Any) -> Callable[[], Any]:
    query |= {"min_count": min_count, "algorithm": algorithm, "n_jobs": 1}
    return partial(bm.closed_itemsets, data, **query)


def measure_interleaved(*jobs: Callable[[], Any]) -> list[Timing]:
    """Return each job's minimum time. Alternating them spreads the machine's noise over all."""
    rounds = [[measure_time(each, budget_seconds=0.05) for each in jobs] for _ in range(5)]
    return [min(times, key=lambda timing: timing.seconds) for times in zip(*rounds, strict=True)]


def format_pair_count(timing: Timing) -> str:
    return f"{timing.result.attrs['bitmine']['stats']['levels'][1]['candidates']:,}"


def compare_with_apriori() -> Iterator[TableRow]:
    import fim

    for name, min_count, algorithm in APRIORI_WORKLOADS:
        baskets = read_baskets(name)
        own, peer = measure_interleaved(
            create_job(baskets, min_count, algorithm),
            partial(fim.apriori, baskets, "c", -min_count, report="#"),
        )
        check_equal(name, len(own.result), sum(peer.result.values()))
        yield {
            "data": name,
            "min count": f"{min_count:,}",
            "closed sets": f"{len(own.result):,}",
            "algorithm": type(algorithm).__name__,
            "bitmine, s": format_seconds(own.seconds),
            "pyfim, s": format_seconds(peer.seconds),
            "speed-up": format_ratio(peer.seconds / own.seconds),
        }


def compare_across_thresholds() -> Iterator[TableRow]:
    for name, counts in MIN_COUNTS.items():
        data = bm.Transactions(read_baskets(name))
        for min_count in counts:
            unhashed, hashed, pairs_only = measure_interleaved(
                create_job(data, min_count, AClose()),
                create_job(data, min_count, HashClose()),
                create_job(data, min_count, AClose(), max_len=2),
            )
            check_equal(name, hashed.result.equals(unhashed.result), True)
            yield {
                "data": name,
                "min count": f"{min_count:,}",
                "A-Close's pairs": format_pair_count(unhashed),
                "Hash-Close's pairs": format_pair_count(hashed),
                "A-Close, s": format_seconds(unhashed.seconds),
                "of which up to pairs": f"{pairs_only.seconds / unhashed.seconds:.0%}",
                "Hash-Close, s": format_seconds(hashed.seconds),
                "speed-up": format_ratio(unhashed.seconds / hashed.seconds),
            }


def compare_table_sizes() -> Iterator[TableRow]:
    for name, min_count in (("T40I10D100K_10k", 100), ("retail", 45)):
        data = bm.Transactions(read_baskets(name))
        algorithms = {
            "none: A-Close": AClose(),
            **{f"{size:,}": HashClose(size, MAX_LARGE) for size in TABLE_SIZES},
            "one for each pair": HashClose(large=MAX_LARGE),
        }
        timings = measure_interleaved(
            *(create_job(data, min_count, each) for each in algorithms.values())
        )
        for label, timing in zip(algorithms, timings, strict=True):
            yield {
                "data": name,
                "min count": f"{min_count:,}",
                "buckets": label,
                "candidate pairs": format_pair_count(timing),
                "time, s": format_seconds(timing.seconds),
            }


TABLES = {
    "apriori": compare_with_apriori,
    "support": compare_across_thresholds,
    "buckets": compare_table_sizes,
}
