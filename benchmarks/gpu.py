"""A-Close on a GPU against A-Close on all cores and the default plan. It needs `bitmine[cuda]`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import bitmine as bm
from benchmarks.harness import TableRow, check_equal, format_ratio, format_seconds, measure_time
from bitmine.algorithms import AClose
from bitmine.algorithms.levelwise.cuda import load_kernel_module

SEGMENT_COUNT = 12
# The kind of table, its rows and items, and the values of `min_support`.
WORKLOADS = [
    ("survey", 100_000, 150, [0.02]),
    ("survey", 1_000_000, 150, [0.02]),
    ("survey", 10_000_000, 150, [0.04, 0.02, 0.012]),
    ("uniform", 1_000_000, 600, [0.05]),
    ("uniform", 10_000_000, 150, [0.02]),
]


def generate_transactions(kind: str, row_count: int, item_count: int) -> bm.Transactions:
    """In a survey, each of 12 segments has its own probability per item. Otherwise all are 0.3."""
    rng = np.random.default_rng(77)
    probabilities = rng.beta(0.3, 1.2, (item_count, SEGMENT_COUNT)).astype(np.float32)
    segments = rng.integers(SEGMENT_COUNT, size=row_count)
    table = np.empty((item_count, row_count), bool)

    def fill_column(item: int) -> None:
        values = np.random.default_rng([77, item]).random(row_count, np.float32)
        np.less(values, probabilities[item][segments] if kind == "survey" else 0.3, out=table[item])

    with ThreadPoolExecutor() as pool:
        list(pool.map(fill_column, range(item_count)))
    return bm.Transactions(table.T)


def measure_speedup() -> Iterator[TableRow]:
    try:
        load_kernel_module()
    except (ImportError, ValueError) as error:
        print(f"Skipped: {error}")
        return
    for kind, row_count, item_count, min_supports in WORKLOADS:
        data = generate_transactions(kind, row_count, item_count)
        for min_support in min_supports:
            mine = partial(bm.closed_itemsets, data, min_support, progress=False)
            gpu, cpu, default = (
                measure_time(partial(mine, algorithm=algorithm), repeat_count=3)
                for algorithm in (AClose(device="cuda"), AClose(), "auto")
            )
            check_equal(kind, gpu.result.equals(cpu.result), True)
            yield {
                "table": f"{kind} {row_count:,} x {item_count}",
                "min support": str(min_support),
                "closed sets": f"{len(gpu.result):,}",
                "default plan, s": format_seconds(default.seconds),
                "A-Close on all cores, s": format_seconds(cpu.seconds),
                "A-Close on the GPU, s": format_seconds(gpu.seconds),
                "speed-up over A-Close": format_ratio(cpu.seconds / gpu.seconds),
            }


TABLES = {"speedup": measure_speedup}
