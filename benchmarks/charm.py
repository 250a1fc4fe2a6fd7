"""The experiments of the CHARM paper, and the effect of each added strategy."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

import bitmine as bm
from benchmarks.harness import (
    FIMI_MIN_COUNTS,
    TableRow,
    Timing,
    format_ratio,
    format_seconds,
    measure_time,
    read_baskets,
)
from bitmine.algorithms import Charm
from bitmine.algorithms.charm.search_input import SearchTuning
from bitmine.planning import ExecutionPlan

# The paper's lowest support, longest pattern and levels searched, from its Table 1.
TABLE_1 = {
    "chess": (0.2, 23, 17),
    "connect": (0.1, 29, 12),
    "mushroom": (0.00075, 21, 11),
    "BMS-WebView-1": (0.0001, 154, 11),
    "T10I4D100K": (0.00025, 11, 11),
}
SUPPORTS = {
    "chess": 0.5,
    "connect": 0.6,
    "mushroom": 0.01,
    "pumsb_2k": 0.75,
    "BMS-WebView-1": 0.0006,
    "T10I4D100K": 0.0005,
    "T40I10D100K_10k": 0.01,
}
BARS = " ▁▂▃▄▅▆▇█"


PLAIN_SEARCH = SearchTuning(use_zeta_transform=False, use_compressed_classes=False)


@functools.cache
def read_transactions(name: str) -> bm.Transactions:
    return bm.Transactions(read_baskets(name))


def measure_search(
    data: bm.Transactions, support: float, algorithm: Charm | ExecutionPlan
) -> Timing:
    query = {"algorithm": algorithm, "sort": False, "n_jobs": 1, "max_results": None}
    return measure_time(lambda: bm.closed_itemsets(data, support, **query), budget_seconds=1.0)


def get_statistics(timing: Timing) -> dict[str, Any]:
    return timing.result.attrs["bitmine"]["stats"]


def get_plan(timing: Timing) -> ExecutionPlan:
    """Return a plan for CHARM with the representation that the timed search used."""
    return ExecutionPlan(Charm(), get_statistics(timing)["route"])


def measure_strategies() -> Iterator[TableRow]:
    tunings = {
        "no zeta transform": SearchTuning(use_zeta_transform=False),
        "no compressed classes": SearchTuning(use_compressed_classes=False),
        "no small classes": SearchTuning(use_small_classes=False),
    }
    for name, min_count in FIMI_MIN_COUNTS.items():
        data = read_transactions(name)
        support = (min_count - 0.5) / data.database.total_weight
        default = measure_search(data, support, Charm())
        row = {"data": name, "default, s": format_seconds(default.seconds)}
        for column, tuning in tunings.items():
            plan = dataclasses.replace(get_plan(default), tuning=tuning)
            row[column] = format_ratio(
                measure_search(data, support, plan).seconds / default.seconds
            )
        yield row


def count_levels() -> Iterator[TableRow]:
    for name, (support, paper_length, paper_depth) in TABLE_1.items():
        algorithm = Charm(subsumption="hash")  # It expands every node, so no level is hidden.
        result = bm.closed_itemsets(
            read_transactions(name), support, algorithm=algorithm, sort=False
        )
        yield {
            "data": name,
            "support": f"{100 * support:g}%",
            "closed sets": f"{len(result):,}",
            "longest (paper)": f"{result['length'].max()} ({paper_length})",
            "levels (paper)": f"{result.attrs['bitmine']['stats']['depth']} ({paper_depth})",
        }


def count_lengths() -> Iterator[TableRow]:
    supports = SUPPORTS | {name: row[0] for name, row in TABLE_1.items()}
    for name, support in supports.items():
        histogram = bm.count_itemsets(read_transactions(name), support)
        set_counts = np.bincount(histogram["length"], histogram["n_itemsets"])[1:]
        heights = np.ceil(8 * set_counts[:30] / set_counts.max()).astype(int)
        yield {
            "data": name,
            "support": f"{100 * support:g}%",
            "mode": str(set_counts.argmax() + 1),
            "sets by length, 1 to 30": f"`{''.join(BARS[height] for height in heights)}`",
        }


def measure_replication() -> Iterator[TableRow]:
    for name, support in SUPPORTS.items():
        baskets = read_baskets(name)
        base_seconds = measure_search(read_transactions(name), support, Charm()).seconds
        row = {"data": name, "once, s": format_seconds(base_seconds)}
        for factor in (2, 4, 8, 16):
            seconds = measure_search(bm.Transactions(baskets * factor), support, Charm()).seconds
            row[f"{factor} times"] = format_ratio(seconds / base_seconds)
        yield row


def measure_ordering() -> Iterator[TableRow]:
    for name, support in SUPPORTS.items():
        measure = functools.partial(measure_search, read_transactions(name), support)
        base_seconds = measure(Charm()).seconds
        row = {"data": name, "increasing, s": format_seconds(base_seconds)}
        for order in ("pair-weight", "lexicographic", "decreasing"):
            row[order] = format_ratio(measure(Charm(order=order)).seconds / base_seconds)
        yield row


def measure_diffsets() -> Iterator[TableRow]:
    for name, support in SUPPORTS.items():
        measure = functools.partial(measure_search, read_transactions(name), support)
        plan = dataclasses.replace(get_plan(measure(Charm())), tuning=PLAIN_SEARCH)
        tidsets, diffsets, hashed = (
            measure(dataclasses.replace(plan, algorithm=charm))
            for charm in (Charm("tidset"), Charm("diffset"), Charm("tidset", "hash"))
        )
        statistics = get_statistics(tidsets), get_statistics(diffsets)
        yield {
            "data": name,
            "as lists, tidsets / diffsets": format_ratio(
                statistics[0]["peak_tids"] / statistics[1]["peak_tids"]
            ),
            "as bits, peak MB": " / ".join(f"{run['peak_bytes'] / 1e6:.0f}" for run in statistics),
            "tidsets, s": format_seconds(tidsets.seconds),
            "time of diffsets": format_ratio(diffsets.seconds / tidsets.seconds),
            "time of the hash table": format_ratio(hashed.seconds / tidsets.seconds),
        }


TABLES = {
    "strategies": measure_strategies,
    "levels": count_levels,
    "lengths": count_lengths,
    "replication": measure_replication,
    "ordering": measure_ordering,
    "diffsets": measure_diffsets,
}
