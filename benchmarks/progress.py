"""The error of the progress bar's remaining time."""

import contextlib
import io
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np

import bitmine as bm
from benchmarks.harness import TableRow, format_ratio, format_seconds, read_baskets
from benchmarks.planner import generate_survey, generate_uniform
from bitmine.runtime.progress import estimate_remaining_seconds

_ELAPSED_FRACTIONS = (0.1, 0.25, 0.5)
_SEARCHES: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
    "chess": (partial(read_baskets, "chess"), {"min_count": 300}),
    "connect": (partial(read_baskets, "connect"), {"min_count": 2000}),
    "accidents_10k": (partial(read_baskets, "accidents_10k"), {"min_count": 200}),
    "T40I10D100K_10k": (partial(read_baskets, "T40I10D100K_10k"), {"min_count": 4}),
    "online_retail": (partial(read_baskets, "online_retail"), {"min_count": 28}),
    "colon": (partial(read_baskets, "colon"), {"min_count": 12}),
    "uniform, 1,000,000 x 150": (
        partial(generate_uniform, 1_000_000, 150, 0.3),
        {"min_support": 0.02, "max_len": 3},
    ),
    "survey, 500,000 x 150": (partial(generate_survey, 500_000), {"min_support": 0.015}),
}


def record_estimates(job: Callable[[], Any]) -> tuple[float, list[tuple[float, float, float]]]:
    """Return the seconds of `job`, and the arguments of each estimate that its bar showed."""
    target = "bitmine.runtime.progress.estimate_remaining_seconds"
    with (
        mock.patch(target, wraps=estimate_remaining_seconds) as estimator,
        contextlib.redirect_stderr(io.StringIO()),
    ):
        start_time = time.monotonic()
        job()
        seconds = time.monotonic() - start_time
    return seconds, [call.args for call in estimator.call_args_list]


def measure_remaining_time() -> Iterator[TableRow]:
    for name, (load_data, query) in _SEARCHES.items():
        count = partial(bm.count_itemsets, bm.Transactions(load_data()), n_jobs=1, progress=True)
        record_estimates(partial(count, **query | {"max_len": 2}))  # It loads the kernels.
        seconds, estimates = record_estimates(partial(count, **query))
        row = {"data": name, "seconds": format_seconds(seconds)}
        row["cost model"] = format_ratio(estimates[0][0] / seconds)
        elapsed_seconds = np.array([elapsed for _, elapsed, _ in estimates])
        for fraction in _ELAPSED_FRACTIONS:
            index = abs(elapsed_seconds - fraction * seconds).argmin()
            shown = estimate_remaining_seconds(*estimates[index])
            actual = seconds - elapsed_seconds[index]
            row[f"at {fraction:.0%}"] = "none" if shown is None else format_ratio(shown / actual)
        yield row


TABLES = {"remaining": measure_remaining_time}
