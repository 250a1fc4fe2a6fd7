"""Timings of pyfim's fastest algorithm for each query."""

import multiprocessing
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.harness import measure_time

Baskets = list[list[int]]
_VARIANTS = ("fpgrowth", "eclat", "carpenter")
_MAX_CARPENTER_ROWS = 200
_TIMEOUT_SECONDS = 8.0


class PeerTiming(NamedTuple):
    variant: str
    seconds: float
    set_count: int


def to_baskets(table: sparse.csr_array) -> Baskets:
    return [row.tolist() for row in np.split(table.indices, table.indptr[1:-1])]


def run_in_child_process(job: Callable[[], Any], timeout: float | None = None) -> Any:
    """Return the result of `job` in a forked process, or None after `timeout`."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=lambda: writer.send(job()))
    child.start()
    writer.close()
    result = reader.recv() if reader.poll(timeout) else None
    child.kill()
    child.join()
    return result


def run_pyfim(variant: str, baskets: Baskets, count: int, family: str, report: str = "#") -> Any:
    import fim

    target = {"closed": "c", "frequent": "s", "maximal": "m"}[family]
    return getattr(fim, variant)(baskets, target=target, supp=-count, report=report)


def measure_fastest_pyfim(baskets: Baskets, count: int, family: str = "closed") -> PeerTiming:
    """Return the variant that counts the itemsets fastest, and its time excluding input parsing."""

    def measure_once(variant: str) -> float:
        return measure_time(lambda: run_pyfim(variant, baskets, count, family), 1).seconds

    use_carpenter = len(baskets) <= _MAX_CARPENTER_ROWS and family != "frequent"
    best_variant, best_seconds = "", _TIMEOUT_SECONDS
    for variant in _VARIANTS[::-1] if use_carpenter else _VARIANTS[:2]:
        elapsed_seconds = run_in_child_process(
            lambda variant=variant: measure_once(variant), 1.2 * best_seconds
        )
        if elapsed_seconds is not None and elapsed_seconds < best_seconds:
            best_variant, best_seconds = variant, elapsed_seconds
    if not best_variant:
        raise SystemExit(f"no variant of pyfim ends within {_TIMEOUT_SECONDS} s")
    load_seconds = measure_time(
        lambda: run_pyfim(best_variant, baskets, len(baskets) + 1, family), 2
    ).seconds
    elapsed_seconds, spectrum = measure_time(
        lambda: run_pyfim(best_variant, baskets, count, family), 2, budget_seconds=1.0
    )
    # pyfim omits the set of the items that are in every row.
    set_count = sum(n for (_, support), n in dict(spectrum).items() if support < len(baskets))
    return PeerTiming(
        best_variant, min(elapsed_seconds, best_seconds) - load_seconds, round(set_count)
    )
