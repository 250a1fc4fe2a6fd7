"""Interactive latency: other pandas libraries, small tables, start-up and Ctrl-C."""

import compileall
import functools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import bitmine as bm
from benchmarks.harness import (
    TableRow,
    check_equal,
    encode_onehot,
    format_ratio,
    format_seconds,
    measure_time,
    read_baskets,
)
from benchmarks.shapes import make_clickstream, make_tall_categorical

ONEHOT_MIN_SUPPORTS = {"chess": 0.6, "mushroom": 0.1, "T10I4D100K": 0.002, "adult": 0.01}
EMPTY_FUNCTION = "import pandas, numba; numba.njit(lambda: None)()"
FIRST_CALLS = {
    "one-hot frame": "bm.closed_itemsets(pandas.DataFrame({'a': [True], 'b': [True]}), 0.5)",
    "lists": "bm.closed_itemsets([['a', 'b'], ['a']], 0.5)",
    "sparse lists": "bm.closed_itemsets([[i, i + 1] for i in range(5000)], min_count=1)",
}


def measure_libraries() -> Iterator[TableRow]:
    import rusket
    from mlxtend.frequent_patterns import fpgrowth

    for name, support in ONEHOT_MIN_SUPPORTS.items():
        frame = encode_onehot(read_baskets(name)).rename(columns=str)
        bitmine_value, result = measure_time(
            functools.partial(bm.frequent_itemsets, frame, support)
        )
        row = {"data": name, "support": str(support), "itemsets": f"{len(result):,}"}
        row["bitmine, s"] = format_seconds(bitmine_value)
        for peer, miner in {"mlxtend": fpgrowth, "rusket": rusket.fpgrowth}.items():
            peer_value, peer_result = measure_time(
                functools.partial(miner, frame, support), budget_seconds=2.0
            )
            check_equal(f"{name} by {peer}", len(result), len(peer_result))
            row[f"ratio to {peer}"] = format_ratio(peer_value / bitmine_value)
        yield row


def measure_small_tables() -> Iterator[TableRow]:
    from mlxtend.frequent_patterns import apriori, fpgrowth

    six_rows = encode_onehot(bm.datasets.charm_example())
    table = pd.DataFrame(np.random.default_rng(0).random((20_000, 12)) < 0.4)
    groups = [group for _, group in table.groupby(table.index // 20)]
    cases = {"a six-row table": ([six_rows], 0.5, 200), "1,000 groups of 20 rows": (groups, 0.2, 3)}

    def measure_miner(
        miner: Any, frames: list[pd.DataFrame], support: float, repeat_count: int
    ) -> float:
        return measure_time(
            lambda: [miner(frame, support) for frame in frames], repeat_count
        ).seconds

    for name, case in cases.items():
        bitmine_value = measure_miner(bm.frequent_itemsets, *case)
        peer_value = min(measure_miner(miner, *case) for miner in (apriori, fpgrowth))
        row = {"data": name, "bitmine, s": format_seconds(bitmine_value)}
        yield row | {
            "mlxtend at its best, s": format_seconds(peer_value),
            "ratio": format_ratio(peer_value / bitmine_value),
        }


def measure_startup() -> Iterator[TableRow]:
    def measure_process(code: str, cache_directory: str, repeat_count: int) -> float:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache_directory}
        run = functools.partial(
            subprocess.run, cwd=cache_directory, env=variables, check=True, capture_output=True
        )
        return measure_time(
            lambda: run([sys.executable, "-c", code]), repeat_count, budget_seconds=10
        ).seconds

    for name, call in FIRST_CALLS.items():
        with tempfile.TemporaryDirectory() as cache_directory:
            # The installed package's own cache would be read, so the processes import a copy.
            ignore = shutil.ignore_patterns("*.nbc")
            shutil.copytree(bm.__path__[0], f"{cache_directory}/bitmine", ignore=ignore)
            compileall.compile_dir(cache_directory, quiet=1)  # As an installer does.
            code = f"import pandas, bitmine as bm; {call}"
            cold_seconds, warm_seconds = (
                measure_process(code, cache_directory, 1),
                measure_process(code, cache_directory, 5),
            )
            baseline_seconds = measure_process(EMPTY_FUNCTION, cache_directory, 5)
        row = {
            "input": name,
            "first ever, s": format_seconds(cold_seconds),
            "later, s": format_seconds(warm_seconds),
        }
        yield row | {
            "pandas and Numba alone, s": format_seconds(baseline_seconds),
            "cost": format_ratio(warm_seconds / baseline_seconds),
        }


def measure_interrupt_latency(job: Callable[[], Any], delay: float) -> float:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    interrupt_time = time.perf_counter() + delay
    try:
        timer.start()
        while True:
            job()
    except KeyboardInterrupt:
        return time.perf_counter() - interrupt_time


def measure_interrupts() -> Iterator[TableRow]:
    cases = {"40 rows with 2^40 closed sets": (~np.eye(40, dtype=bool), 1)}
    cases |= {"clickstream": make_clickstream(), "tall_categorical": make_tall_categorical()}
    for name, (table, count) in cases.items():
        data = bm.Transactions(table)
        bm.closed_itemsets(data, 0.9 if count == 1 else 0.001)
        job = functools.partial(bm.closed_itemsets, data, min_count=count)
        latencies = [measure_interrupt_latency(job, delay) for delay in np.linspace(0.02, 0.6, 15)]
        yield {"data": name, "longest wait of 15, s": format_seconds(max(latencies))}


TABLES = {
    "libraries": measure_libraries,
    "small": measure_small_tables,
    "start": measure_startup,
    "interrupts": measure_interrupts,
}
