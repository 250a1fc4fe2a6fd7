"""Shared benchmark utilities: public data sets, time and memory measurement, formatting."""

import ctypes
import gc
import gzip
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from bitmine.compat import TransactionEncoder
from bitmine.jit import measure_compilation

# Each FIMI file, with a min_count at which it has between 0.2 and 5 million closed sets.
FIMI_MIN_COUNTS = {
    "chess": 959,
    "connect": 13_512,
    "mushroom": 1,
    "accidents_10k": 1_500,
    "pumsb_2k": 1_200,
    "T40I10D100K_10k": 40,
    "BMS-WebView-1": 18,
    "T10I4D100K": 5,
    "retail": 4,
    "online_retail": 50,
    "colon": 15,
    "adult": 20,
}

TableRow = dict[str, str]


class Timing(NamedTuple):
    seconds: float
    result: Any


def get_data_directory() -> Path:
    if "BITMINE_DATA" not in os.environ:
        raise SystemExit(
            "Set BITMINE_DATA to the directory that contains fimi/; see docs/performance.md."
        )
    return Path(os.environ["BITMINE_DATA"])


def read_baskets(name: str) -> list[list[int]]:
    with gzip.open(get_data_directory() / "fimi" / f"{name}.dat.gz") as lines:
        return [list(map(int, line.split())) for line in lines]


def encode_onehot(baskets: list[list[Any]]) -> pd.DataFrame:
    encoder = TransactionEncoder()
    return pd.DataFrame(encoder.fit_transform(baskets), columns=encoder.columns_)


def measure_time(
    job: Callable[[], Any], repeat_count: int = 5, budget_seconds: float = 4.0
) -> Timing:
    """Return the minimum time of `repeat_count` runs, or of fewer once `budget_seconds` is spent.

    A run that compiles or loads a kernel is discarded.
    """
    times: list[float] = []
    while len(times) < repeat_count and sum(times) < budget_seconds:
        result = None  # Freeing the last result is not part of the job.
        with measure_compilation() as get_compile_seconds:
            start_time = time.perf_counter()
            result = job()
            elapsed_seconds = time.perf_counter() - start_time
        if not get_compile_seconds():
            times.append(elapsed_seconds)
    return Timing(min(times), result)


def measure_peak_megabytes(job: Callable[[], Any]) -> float:
    """Return the peak increase in resident memory during a warm run of `job`. Linux only."""

    def read_status_kilobytes(field: str) -> int:
        return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0])

    job()
    gc.collect()
    pa.default_memory_pool().release_unused()  # Otherwise the job reuses cached blocks.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    initial_kilobytes = read_status_kilobytes("VmRSS")
    job()
    return (read_status_kilobytes("VmHWM") - initial_kilobytes) * 1024 / 1e6


def check_equal(name: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise SystemExit(f"{name}: bitmine returns {actual}, but the peer returns {expected}")


def format_seconds(value: float) -> str:
    return f"{value:.3g}"


def format_ratio(value: float) -> str:
    return f"{value:,.0f}x" if value >= 100 else f"{value:.{1 if value >= 3 else 2}f}x"
