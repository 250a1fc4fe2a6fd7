"""Sequential patterns against rusket, the cost of closure and gap checks, and scaling."""

import gzip
import statistics
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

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

PLAIN_QUERIES = [("sign", 146), ("sign", 73), ("bms1", 36), ("leviathan", 117), ("kosarak10k", 20)]
CONSTRAINED_QUERIES: list[tuple[str, int, dict[str, Any]]] = [
    ("sign", 146, {"closed": True}),
    ("sign", 292, {"closed": True}),
    ("kosarak10k", 20, {"closed": True}),
    ("leviathan", 117, {"closed": True}),
    ("bms1", 36, {"closed": True}),
    ("online_retail_customers", 87, {"closed": True}),
    ("leviathan", 29, {"max_gap": 1}),
    ("sign", 37, {"max_gap": 3}),
    ("sign", 4, {"max_gap": 3, "closed": True}),
    ("online_retail_customers", 87, {"max_gap": 2}),
]


def read_lists(name: str) -> list[list[int]]:
    """Read a file whose events have one item each."""
    with gzip.open(get_data_directory() / "sequences" / f"{name}.spmf.gz") as lines:
        return [[item for item in map(int, line.split()) if item >= 0] for line in lines]


def generate_clickstreams(sequence_count: int) -> list[list[int]]:
    """Return visits of 8 clicks on average to 50,000 pages, whose popularity follows Zipf's law."""
    random = np.random.default_rng(0)
    offsets = np.append(0, random.geometric(1 / 8, sequence_count).cumsum()).tolist()
    weights = np.cumsum(1 / np.arange(1, 50_001) ** 1.1)
    pages = weights.searchsorted(random.random(offsets[-1]) * weights[-1]).tolist()
    return [pages[start:stop] for start, stop in pairwise(offsets)]


def compare_with_rusket() -> Iterator[TableRow]:
    import rusket

    speedups = []
    for name, min_count in PLAIN_QUERIES:
        lists = read_lists(name)
        mine = partial(bm.find_sequential_patterns, lists, min_count=min_count, progress=False)
        default, serial = measure_time(mine), measure_time(partial(mine, n_jobs=1))
        peer = measure_time(rusket.PrefixSpan(lists, min_count).mine, 3, budget_seconds=1.5)
        check_equal(name, len(default.result), len(peer.result))
        check_equal(name, default.result["count"].sum(), peer.result["support"].sum())
        speedups.append((peer.seconds / default.seconds, peer.seconds / serial.seconds))
        yield {
            "Data": name,
            "Count": str(min_count),
            "Patterns": f"{len(default.result):,}",
            "rusket, s": format_seconds(peer.seconds),
            "bitmine, s": format_seconds(default.seconds),
            "Speedup": format_ratio(speedups[-1][0]),
            "On one thread": format_ratio(speedups[-1][1]),
        }
    means = [
        format_ratio(statistics.geometric_mean(column)) for column in zip(*speedups, strict=True)
    ]
    empty_cells = dict.fromkeys(["Count", "Patterns", "rusket, s", "bitmine, s"], "")
    yield {"Data": "Geometric mean", **empty_cells, "Speedup": means[0], "On one thread": means[1]}


def compare_with_plain_search() -> Iterator[TableRow]:
    for name, min_count, conditions in CONSTRAINED_QUERIES:
        sequences = bm.read_sequences(get_data_directory() / "sequences" / f"{name}.spmf.gz")
        mine = partial(bm.find_sequential_patterns, sequences, progress=False)
        constrained = measure_time(partial(mine, min_count=min_count, **conditions))
        visited_count = constrained.result.attrs["bitmine"]["stats"]["nodes"]
        # The lowest threshold at which a plain search visits no more patterns.
        plain_count = mine(top_k=visited_count)["count"].min() + 1
        plain = measure_time(partial(mine, min_count=plain_count))
        yield {
            "Data": name,
            "Query": ", ".join(
                f"{k}={v}" for k, v in {"min_count": min_count, **conditions}.items()
            ),
            "Patterns": f"{len(constrained.result):,}",
            "Visited": f"{visited_count:,}",
            "Time, s": format_seconds(constrained.seconds),
            "Plain patterns": f"{len(plain.result):,}",
            "Time / plain time": format_ratio(constrained.seconds / plain.seconds),
        }


def measure_scaling() -> Iterator[TableRow]:
    for sequence_count in (10_000, 100_000, 1_000_000):
        lists = generate_clickstreams(sequence_count)
        mine = partial(bm.find_sequential_patterns, lists, 0.002, progress=False)
        timing = measure_time(mine, budget_seconds=3.0)
        yield {
            "Sequences": f"{sequence_count:,}",
            "Patterns": f"{len(timing.result):,}",
            "Time, s": format_seconds(timing.seconds),
            "Peak memory, MB": f"{measure_peak_megabytes(mine):,.0f}",
        }


TABLES = {
    "rusket": compare_with_rusket,
    "constraints": compare_with_plain_search,
    "scaling": measure_scaling,
}
