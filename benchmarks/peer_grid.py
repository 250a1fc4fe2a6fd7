"""The held-out queries of the grid that pyfim can express, against its fastest variant."""

import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import bitmine as bm
from benchmarks import query_grid
from benchmarks.harness import TableRow, format_ratio
from benchmarks.peers import run_in_child_process
from bitmine.transactions.database import TransactionDatabase

type Baskets = list[tuple[int, ...]] | dict[tuple[int, ...], int]

_SEEDS = query_grid.HELD_OUT_SEEDS[:200]
_TARGETS = {"closed": "c", "frequent": "s", "maximal": "m", "generators": "g"}
_MIN_PEER_SECONDS, _MAX_SECONDS = 0.05, 10.0
_MAX_SPEEDUP = 1.5  # A variant is stopped once it is this much slower than bitmine.
_MAX_PEER_WEIGHT, _MAX_CARPENTER_ROWS = 2**31 - 1, 300
_RESULT_KINDS = ("itemsets", "counts by length and support")


def _to_baskets(database: TransactionDatabase) -> Baskets:
    """Return tuples of items. Weights become a dict by tuple, which is how pyfim takes them."""
    offsets, items = database.get_all_rows()
    entries = tuple(np.arange(database.item_count).astype(object)[items])
    baskets = [entries[start:stop] for start, stop in pairwise(offsets.tolist())]
    if database.weights is None:
        return baskets
    weights: Counter[tuple[int, ...]] = Counter()
    for basket, weight in zip(baskets, database.weights.tolist(), strict=True):
        weights[basket] += weight
    return dict(weights)


def _run_bitmine(baskets: Baskets, family: str, arguments: dict[str, int], is_listed: bool) -> Any:
    weights = list(baskets.values()) if isinstance(baskets, dict) else None
    data = bm.Transactions(list(baskets), weights=weights)
    miner = query_grid.MINERS[family] if is_listed else partial(bm.count_itemsets, kind=family)
    return miner(data, n_jobs=1, **arguments)


def _list_peer_jobs(
    baskets: Baskets, family: str, arguments: dict[str, int], is_listed: bool
) -> list[Callable[[], Any]]:
    import fim

    variants = [fim.fpgrowth, fim.eclat, fim.apriori]
    if family in ("closed", "maximal") and len(baskets) <= _MAX_CARPENTER_ROWS:
        variants.append(fim.carpenter)
    options = {"target": _TARGETS[family], "supp": -arguments["min_count"]}
    options |= {"zmin": arguments.get("min_len", 1), "report": "a" if is_listed else "#"}
    options |= {"zmax": arguments["max_len"]} if "max_len" in arguments else {}
    return [partial(variant, baskets, **options) for variant in variants]


def _measure_in_child(job: Callable[[], Any], baskets: Baskets, timeout_seconds: float) -> float:
    """Return the CPU seconds of `job` in a forked process, or `timeout_seconds` if that is less."""

    def measure_job() -> float:
        sum(map(len, baskets))  # Writing reference counts copies pages, which must not be timed.
        signal.signal(signal.SIGPROF, signal.SIG_DFL)  # The timer then ends the process.
        signal.setitimer(signal.ITIMER_PROF, timeout_seconds)
        start_time = time.thread_time()
        result = job()  # Freeing it is not part of the job.
        seconds = time.thread_time() - start_time
        signal.setitimer(signal.ITIMER_PROF, 0)
        del result
        return min(seconds, timeout_seconds)

    try:
        return run_in_child_process(measure_job)
    except EOFError:
        return timeout_seconds


def _compare_query(seed: int) -> list[tuple[float, float]]:
    """Return the seconds of bitmine and of pyfim, for each of `_RESULT_KINDS`."""
    data, family, arguments = query_grid.generate_query(seed)
    is_expressible = family in _TARGETS and not arguments.keys() & {"top_k", "include"}
    if not is_expressible or data.database.total_weight > _MAX_PEER_WEIGHT:
        return []
    baskets, comparisons = _to_baskets(data.database), []
    for kind, is_listed in zip(_RESULT_KINDS, (True, False), strict=True):
        job = partial(_run_bitmine, baskets, family, arguments, is_listed)
        seconds = peer_seconds = _MAX_SECONDS
        for _ in range(3):  # Both sides are measured again while pyfim seems faster.
            seconds = min(seconds, query_grid.measure_cpu_time(job, _MAX_SECONDS).seconds)
            peer_seconds = min(peer_seconds, max(1.2 * _MIN_PEER_SECONDS, _MAX_SPEEDUP * seconds))
            for peer_job in _list_peer_jobs(baskets, family, arguments, is_listed):
                peer_seconds = _measure_in_child(peer_job, baskets, peer_seconds)
            if peer_seconds <= _MIN_PEER_SECONDS or peer_seconds >= seconds:
                break
        else:
            message = f"seed {seed}, {kind}: bitmine {seconds:.2g} s, pyfim {peer_seconds:.2g} s"
            print(message, file=sys.stderr)
        comparisons.append((seconds, peer_seconds))
    return comparisons


def measure_against_pyfim(seeds: range = _SEEDS) -> Iterator[TableRow]:
    comparisons = np.array(list(filter(None, query_grid.map_in_processes(_compare_query, seeds))))
    for kind, (seconds, peer_seconds) in zip(
        _RESULT_KINDS, comparisons.transpose(1, 2, 0), strict=True
    ):
        speedups = (peer_seconds / seconds)[peer_seconds > _MIN_PEER_SECONDS]
        is_bound = speedups.min() >= 0.999 * _MAX_SPEEDUP
        yield {
            "result": kind,
            "queries": str(len(seconds)),
            "pyfim over 50 ms": str(len(speedups)),
            "of those, bitmine slower": str(np.count_nonzero(speedups < 1)),
            "lowest speed-up": "at least " * int(is_bound) + format_ratio(speedups.min()),
        }


TABLES = {"pyfim": measure_against_pyfim}
