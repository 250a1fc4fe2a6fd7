"""The planner: workloads on which a fixed strategy loses, and the default against forced plans."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import bitmine as bm
from benchmarks import query_grid
from benchmarks.harness import TableRow, format_ratio, format_seconds, measure_time, read_baskets


class Workload(NamedTuple):
    run_default: Callable[[], Any]
    run_baseline: Callable[[], Any]
    baseline_name: str
    required_speedup: float


def generate_uniform(row_count: int, item_count: int, density: float) -> np.ndarray:
    return np.random.default_rng(0).random((row_count, item_count), np.float32) < density


def generate_survey(row_count: int) -> np.ndarray:
    """Each row belongs to one of 12 latent classes, which has a probability for each item."""
    rng = np.random.default_rng(77)
    class_probabilities = rng.beta(0.3, 1.2, (150, 12)).astype(np.float32)
    classes = rng.integers(12, size=row_count)
    matrix = np.empty((150, row_count), bool)
    for column, probabilities in zip(matrix, class_probabilities, strict=True):
        np.less(rng.random(row_count, np.float32), probabilities[classes], out=column)
    return matrix.T


TALL_QUERIES: dict[str, tuple[Callable[[], np.ndarray], str, dict[str, Any]]] = {
    "tall_closed": (
        partial(generate_uniform, 1_000_000, 150, 0.3),
        "closed",
        {"min_support": 0.02, "max_len": 3},
    ),
    "tall_frequent": (
        partial(generate_uniform, 1_000_000, 100, 0.3),
        "frequent",
        {"min_support": 0.02, "max_len": 3},
    ),
    "tall_survey": (partial(generate_survey, 2_000_000), "closed", {"min_support": 0.04}),
}


def _build_tall(name: str) -> Workload:
    generate_matrix, family, query = TALL_QUERIES[name]
    data, miner = bm.Transactions(generate_matrix()), query_grid.MINERS[family]
    baseline = partial(bm.closed_itemsets, data, algorithm="a-close", **query)
    return Workload(partial(miner, data, **query), baseline, "A-Close", 0.8)


def _build_pairs(baskets: list[list[int]], min_count: int) -> Workload:
    """Both sides start from Python lists, on one thread. pyfim only counts the itemsets."""
    import fim

    default = partial(bm.frequent_itemsets, baskets, min_count=min_count, max_len=2, n_jobs=1)
    baseline = partial(fim.apriori, baskets, supp=-min_count, zmax=2, report="#")
    return Workload(default, baseline, "pyfim", 2.0)


def _build_short_wide() -> Workload:
    mine = partial(bm.closed_itemsets, generate_uniform(23, 4000, 0.4), min_count=2)
    return Workload(partial(mine, max_len=2000), mine, "no `max_len`", 0.5)


def _build_large_weights() -> Workload:
    matrix = generate_uniform(200_000, 60, 0.3)
    weights = np.random.default_rng(0).integers(1, 10**6, len(matrix))
    default, baseline = (
        partial(bm.closed_itemsets, bm.Transactions(matrix, weights=row_weights), 0.02)
        for row_weights in (weights, None)
    )
    return Workload(default, baseline, "no weights", 0.1)


def _build_lattice_queries() -> Workload:
    data = bm.Transactions(read_baskets("T10I4D100K"))
    closed = bm.closed_itemsets(data, min_count=4)
    recount = partial(data.count_many, closed["itemsets"])
    return Workload(
        lambda: bm.Lattice(closed).count_many(closed["itemsets"]), recount, "recounting", 1.0
    )


WORKLOADS: dict[str, Callable[[], Workload]] = {
    **{name: partial(_build_tall, name) for name in TALL_QUERIES},
    "retail_pairs": lambda: _build_pairs(read_baskets("online_retail"), 2),
    "wide_pairs": lambda: _build_pairs(
        [row.nonzero()[0].tolist() for row in generate_uniform(20_000, 1000, 0.1)], 10
    ),
    "short_wide_with_max_len": _build_short_wide,
    "large_weights": _build_large_weights,
    "lattice_queries": _build_lattice_queries,
}


def measure_workloads() -> Iterator[TableRow]:
    for name, build_workload in WORKLOADS.items():
        workload = build_workload()
        default, baseline = (measure_time(job, 3, 2.0).seconds for job in workload[:2])
        yield {
            "workload": name,
            "default, s": format_seconds(default),
            "baseline, s": f"{format_seconds(baseline)} ({workload.baseline_name})",
            "speed-up": format_ratio(baseline / default),
            "target": format_ratio(workload.required_speedup),
        }


def _measure_held_out_query(seed: int) -> tuple[float, float]:
    """Return the seconds of the default, and of the best forced plan; inf if all time out."""
    query = query_grid.generate_query(seed)
    timings = query_grid.measure_plans(query)
    default = timings.pop("default")
    best_name = min(timings, key=timings.__getitem__)
    best = timings[best_name]
    if default.seconds > 1.5 * best.seconds:
        print(
            f"seed {seed}: default {default.seconds:.2g} s, {best_name} {best.seconds:.2g} s",
            file=sys.stderr,
        )
    return default.seconds, np.inf if default.is_timeout and best.is_timeout else best.seconds


def measure_grid(seeds: range = query_grid.HELD_OUT_SEEDS) -> Iterator[TableRow]:
    """Summarise the ratio of the default's time to the best forced plan's."""
    default, best = np.transpose(query_grid.map_in_processes(_measure_held_out_query, seeds))
    is_finished = np.isfinite(best)
    for name, is_selected in {
        "all": is_finished,
        "over 20 ms": is_finished & (best > 0.02),
    }.items():
        ratios = (default / best)[is_selected]
        yield {
            "queries": f"{name} ({len(ratios)})",
            "median": format_ratio(float(np.median(ratios))),
            "within 1.5x": f"{np.mean(ratios <= 1.5):.1%}",
            "within 3x": f"{np.mean(ratios <= 3):.1%}",
            "worst": format_ratio(ratios.max()),
        }


TABLES = {"workloads": measure_workloads, "grid": measure_grid}
